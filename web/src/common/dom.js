// Builds elements. A string only ever becomes a text node or an attribute's value.

import { withControlsSpelt } from "./control_characters.js";

/**
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>}
 *   Attributes
 */

/** @param {Child[]} children @returns {(Node | string)[]} */
function present(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return present(child);
    if (!child) return [];
    return typeof child === "string" ? withControlsSpelt(child) : child;
  });
}

/**
 * @template {Element} T
 * @param {T} element @param {Attributes} attributes @param {Child[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0 || value === "") element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Attributes} attributes @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag @param {Attributes} attributes @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces what `parent` holds. The keyboard stays on the element with the same `data-key`.
 * @param {Element} parent @param {Child[]} children
 */
export function fill(parent, ...children) {
  const active = document.activeElement;
  const key = parent.contains(active) && active?.getAttribute("data-key");
  parent.replaceChildren(...present(children));
  if (key) focusKey(parent, key);
}

/** @param {Element} parent @param {string} key */
export function focusKey(parent, key) {
  const found = parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (found instanceof HTMLElement || found instanceof SVGElement)
    found.focus({ preventScroll: true });
}

/**
 * Moves the keyboard to an element that is no control, so that Tab goes on from there.
 * @param {HTMLElement} element
 */
export function takeFocus(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/** Whether the page is laid out for a phone. The styles have the same width. */
export function isNarrow() {
  return matchMedia("(width < 820px)").matches;
}

/** Offers `data` as a file. @param {Blob} data @param {string} name */
export function download(data, name) {
  const href = URL.createObjectURL(data);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href));
}

/** @param {Child} label @param {() => void} onclick @param {Attributes} attributes */
export function button(label, onclick, attributes = {}) {
  const key = attributes["aria-label"] ?? (typeof label === "string" && label);
  return h("button", { type: "button", "data-key": key, onclick, ...attributes }, label);
}

const ICONS = {
  logo: "M2 8h4l3-4.5h5M6 8l3 4.5h5",
  play: "M5 3l8 5-8 5z",
  pause: "M5.5 3v10M10.5 3v10",
  back: "M4 3v10M12 3L6 8l6 5z",
  forward: "M12 3v10M4 3l6 5-6 5z",
  theme: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 2v12M8 5h5M8 8h6M8 11h5",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  plus: "M3 8h10M8 3v10",
  minus: "M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  link: "M6.5 9.5l3-3M7 4.5l1-1a3.2 3.2 0 014.5 4.5l-1 1M9 11.5l-1 1A3.2 3.2 0 013.5 8l1-1",
  check: "M3 8.5l3.5 3.5L13 4.5",
  top: "M3 3h10M4 11l4-4 4 4",
  bottom: "M3 13h10M4 5l4 4 4-4",
  arrow: "M6 4l4 4-4 4",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
};

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  return svg(
    "svg",
    { class: `icon ${name}-icon`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );
}

/** @param {keyof typeof ICONS} name @param {string} label @param {() => void} onclick */
export function iconButton(name, label, onclick) {
  return button(icon(name), onclick, { class: "plain", "aria-label": label, title: label });
}

/** Lets a slow answer find out that a later question has been asked. */
export class Latest {
  count = 0;

  ask() {
    const mine = ++this.count;
    return () => mine === this.count;
  }
}
