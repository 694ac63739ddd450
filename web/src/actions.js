// Judging and forking.

import { remembered, fragment } from "./address.js";
import { button, fill, h } from "./dom.js";
import { badge, counted, notices, problem } from "./words.js";

const VERDICTS = ["trusted", "failed", "suspect", "superseded", "not_pipeline_step"];
const MAX_EFFECTS = 15;

/** @param {string} label @param {HTMLElement} control */
function field(label, control) {
  return h("label", { class: "field" }, label, control);
}

/** @param {string} name @param {string} label */
function checkbox(name, label) {
  return h("label", { class: "check" }, h("input", { type: "checkbox", name }), label);
}

/**
 * @param {string} title @param {Child} fields @param {string} verb
 * @param {(form: FormData, dialog: HTMLDialogElement) => Promise<void>} submit
 */
function ask(title, fields, verb, submit) {
  const [errors, confirm] = [h("div"), h("button", { class: "primary" }, verb)];
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    confirm.disabled = true;
    submit(new FormData(form), dialog)
      .catch((error) => fill(errors, problem(error)))
      .finally(() => (confirm.disabled = false));
  };
  const buttons = h(
    "div",
    { class: "end" },
    button("Cancel", () => dialog.close()),
    confirm,
  );
  const form = h("form", { onsubmit }, h("h2", {}, title), fields, errors, buttons);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {Source} source @param {import("./scene.js").Moment} moment @param {number} step
 * @param {() => Promise<void>} reload
 */
export function judgeDialog(source, { scene }, step, reload) {
  const choice = (/** @type {string} */ value) =>
    h(
      "label",
      { class: "check" },
      h("input", { type: "radio", name: "verdict", value, required: true }),
      badge(value),
    );
  const fields = [
    h("fieldset", {}, h("legend", {}, "Verdict"), VERDICTS.map(choice)),
    checkbox("upstream", "With trusted: also trust all upstream that has no verdict"),
    field("Reason", h("textarea", { name: "reason", rows: 3 })),
    field("Your name", h("input", { name: "by", value: remembered("judge") })),
  ];
  ask(`Judge ${scene.title(step)}`, fields, "Record the verdict", async (form, dialog) => {
    await source.post(scene.session, "verdicts", {
      subject: scene.hash(step),
      verdict: form.get("verdict"),
      upstream: form.has("upstream"),
      reason: form.get("reason") || null,
      by: remembered("judge", String(form.get("by"))) || null,
    });
    dialog.close();
    await reload();
  });
}

/** @param {Forked} forked @param {HTMLDialogElement} dialog */
function forkReport({ session_id: session, kept, redo, effects, warnings }, dialog) {
  const effect = (/** @type {Forked["effects"][0]} */ it) =>
    h("li", {}, `${it.name} (${it.kinds.join(", ")}) `, h("code", {}, it.hash.slice(0, 8)));
  const enter = () => {
    dialog.close();
    location.hash = fragment({ session });
  };
  const open = button("Open the fork", enter, { class: "primary" });
  fill(
    dialog,
    h("h2", {}, `Forked as ${session}`),
    h(
      "p",
      {},
      `It keeps ${counted(kept.length, "step")}, and leaves ${counted(redo.length, "step")} to redo. It is now the current session, so `,
      h("code", {}, "agentlog run"),
      " resumes in it.",
    ),
    effects.length > 0 &&
      h(
        "div",
        { class: "notice" },
        h(
          "strong",
          {},
          `Not undone: ${counted(effects.length, "dropped step")} acted on the outside world, or may have`,
        ),
        h("ul", {}, effects.slice(0, MAX_EFFECTS).map(effect)),
      ),
    notices(warnings),
    h(
      "div",
      { class: "end" },
      button("Stay here", () => dialog.close()),
      open,
    ),
  );
  open.focus();
}

/** @param {Source} source @param {import("./scene.js").Moment} moment @param {number} step */
export function forkDialog(source, moment, step) {
  const [{ scene }, state] = [moment, moment.state(step)];
  const fields = [
    h(
      "p",
      { class: "quiet" },
      "A new session keeps the work up to this step. This session does not change.",
    ),
    field("Name", h("input", { name: "name", placeholder: "chosen for you" })),
    checkbox("keep_trusted", "Also keep later trusted steps"),
    state !== "trusted" && checkbox("force", `It is ${state}: fork anyway, and record that`),
  ];
  ask(`Fork at ${scene.title(step)}`, fields, "Fork", async (form, dialog) => {
    const forked = await source.post(scene.session, "forks", {
      boundary: scene.hash(step),
      name: form.get("name") || null,
      keep_trusted: form.has("keep_trusted"),
      force: form.has("force"),
    });
    forkReport(/** @type {Forked} */ (forked), dialog);
  });
}
