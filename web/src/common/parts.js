// Sections, tables and lists, as every page has them.

import { button, fill, h, takeFocus } from "./dom.js";
import { figure } from "./words.js";

/** How many more entries of a list one click shows. */
const ENTRIES_A_CLICK = 500;

/**
 * Nothing, if there is nothing to put under the heading.
 * @param {string} heading @param {Child[]} parts
 */
export function section(heading, ...parts) {
  const element = h("section", {}, h("h3", {}, heading), parts);
  return element.childNodes.length > 1 && element;
}

/** The pairs whose value is there. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const entries = pairs.map(([label, value]) => value && [h("dt", {}, label), h("dd", {}, value)]);
  return h("dl", { class: "facts" }, entries);
}

/** @param {Child} text @param {string} look */
export function flag(text, look = "") {
  return h("span", { class: `flag ${look}` }, text);
}

/** @param {Child[]} text */
export function quiet(...text) {
  return h("span", { class: "quiet" }, text);
}

/**
 * A table of records. On a narrow screen each row becomes a block.
 * @param {string} name Its class. @param {Child[]} headings @param {Child} rows
 */
export function recordTable(name, headings, rows) {
  const head = headings.map((text) => h("th", { scope: "col" }, text));
  return h(
    "table",
    { class: `records ${name}` },
    h("thead", {}, h("tr", {}, head)),
    h("tbody", {}, rows),
  );
}

/**
 * A wide table, which scrolls by itself and so takes the keyboard.
 * @param {string} label @param {Child} head @param {Child} rows
 */
export function wideTable(label, head, rows) {
  const table = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows));
  return h("div", { class: "data", tabindex: 0, role: "group", "aria-label": label }, table);
}

/**
 * A list that starts with its `first` entries, and has a button for the rest. Nothing, if it is
 * empty.
 * @template T
 * @param {string} name Its class.
 * @param {T[]} entries @param {number} first
 * @param {(entries: T[]) => Child[]} draw Gives what the item of each entry holds.
 */
export function longList(name, entries, first, draw) {
  const [list, rest] = [h("ul", { class: name }), h("div", { class: "more" })];
  const extend = (/** @type {number} */ count) => {
    const start = list.children.length;
    const items = draw(entries.slice(start, start + count)).map((item) => h("li", {}, item));
    list.append(...items);
    const left = entries.length - list.children.length;
    const label =
      left > ENTRIES_A_CLICK
        ? `Show more of ${figure(entries.length)}`
        : `Show all ${figure(entries.length)}`;
    fill(rest, left > 0 && button(label, () => extend(ENTRIES_A_CLICK), { class: "link" }));
    if (start > 0) takeFocus(items[0]);
  };
  extend(first);
  return entries.length > 0 && [list, rest];
}
