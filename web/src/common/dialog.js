// Modal dialogs.

import { button, fill, h } from "./dom.js";
import { problem } from "./words.js";

/** @param {string} title @param {Child[]} parts */
export function openDialog(title, ...parts) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, parts);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * A dialog with a form. If `submit` throws, the error is shown and the form stays as it was filled
 * in.
 * @param {string} title @param {Child} fields @param {string} verb
 * @param {(form: FormData, dialog: HTMLDialogElement) => Promise<void>} submit
 */
export function openForm(title, fields, verb, submit) {
  const [errors, confirm] = [h("div"), h("button", { class: "primary" }, verb)];
  let isBusy = false;
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    submit(new FormData(form), dialog)
      .catch((error) => fill(errors, problem(error)))
      .finally(() => (isBusy = false));
  };
  const cancel = button("Cancel", () => dialog.close());
  const form = h(
    "form",
    { onsubmit },
    h("h2", {}, title),
    fields,
    errors,
    h("div", { class: "end" }, cancel, confirm),
  );
  const dialog = openDialog(title, form);
  return dialog;
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/** @param {string} name @param {string} label */
export function checkbox(name, label) {
  return h("label", { class: "check" }, h("input", { type: "checkbox", name }), label);
}
