// What the reader has opened or shown whole. It is kept in the address, for links and for redraws.

import { address, note } from "./address.js";
import { h } from "./dom.js";

const MAX_OPENED = 50;

/** A few letters that stand for `name`, which can be a long path. @param {string} name */
function shortName(name) {
  const add = (/** @type {number} */ sum, /** @type {string} */ letter) =>
    (Math.imul(sum, 65599) + letter.charCodeAt(0)) >>> 0;
  return name.split("").reduce(add, 0).toString(36);
}

function listed() {
  return address().whole?.split(".") ?? [];
}

/** @param {string} name Tells the thing from all others in its session or page. */
export function wasOpened(name) {
  return listed().includes(shortName(name));
}

/** @param {string} name @param {boolean} isOpen */
export function noteOpened(name, isOpen) {
  const short = shortName(name);
  const names = [...listed().filter((other) => other !== short), ...(isOpen ? [short] : [])];
  note({ whole: names.slice(-MAX_OPENED).join(".") });
}

/**
 * A changed file or step, which a link can open and lead to.
 * @param {string} name @param {boolean} startsOpen @param {Child[]} parts The first is the summary.
 */
export function changeDetails(name, startsOpen, ...parts) {
  const key = `details ${name}`;
  /** @type {HTMLDetailsElement} */
  const details = h(
    "details",
    {
      class: "changed-file",
      "data-place": name,
      open: startsOpen || wasOpened(key),
      ontoggle: () => !startsOpen && details.isConnected && noteOpened(key, details.open),
    },
    parts,
  );
  return details;
}
