// The buttons that copy a link. A link never holds the token, which is not in the address.

import { address, fragment } from "./address.js";
import { field, openDialog } from "./dialog.js";
import { button, fill, h, icon } from "./dom.js";

const CONFIRMATION_MS = 2000;

/**
 * Where the browser keeps the clipboard from the page, as it does on plain HTTP beyond loopback.
 * @param {string} link
 */
function showLink(link) {
  const text = h("input", { readonly: true, value: link });
  const close = button("Close", () => dialog.close());
  const dialog = openDialog(
    "Copy link",
    field("Copy this link", text),
    h("div", { class: "end" }, close),
  );
  text.select();
}

/**
 * @param {string} subject What the link leads to, such as "this step".
 * @param {() => Address} changes What the link has in place of the present address.
 */
export function copyLinkButton(subject, changes) {
  const label = h("span", { class: "label" }, "Copy link");
  const confirmation = h("span", { class: "unseen", role: "status" });
  let timer = 0;
  const say = (/** @type {boolean} */ isCopied) => {
    fill(element, icon(isCopied ? "check" : "link"), label);
    fill(label, isCopied ? "Copied" : "Copy link");
    fill(confirmation, isCopied && "The link is copied.");
  };
  const copy = async () => {
    const link = new URL(fragment({ ...address(), ...changes() }), location.href).href;
    try {
      await navigator.clipboard.writeText(link);
    } catch {
      return showLink(link);
    }
    say(true);
    clearTimeout(timer);
    timer = setTimeout(() => say(false), CONFIRMATION_MS);
  };
  const name = `Copy link to ${subject}`;
  const element = button([icon("link"), label], copy, {
    class: "copy",
    "aria-label": name,
    title: name,
  });
  return h("span", { class: "copier" }, element, confirmation);
}
