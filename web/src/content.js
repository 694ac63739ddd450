// Items of content: tables as tables, and patches as patches.

import { h } from "./dom.js";
import { bytes, counted, figure, sentence } from "./words.js";

/** @type {Record<string, string>} */
const ABSENCES = {
  left_out: "Not in this file; it was exported without content.",
  not_kept: "Not kept; only its identity was recorded.",
  erased: "Erased.",
  missing: "Missing or corrupt.",
  too_large: "Too large to show here; `agentlog cat` prints it.",
};

/** @param {string} patch */
export function drawPatch(patch) {
  const lookOf = (/** @type {string} */ line) =>
    /^(\+\+\+ |--- |@@)/.test(line)
      ? "quiet"
      : line[0] === "+"
        ? "added"
        : line[0] === "-"
          ? "removed"
          : "";
  const lines = patch
    .trimEnd()
    .split("\n")
    .map((line) => h("span", { class: lookOf(line) }, `${line}\n`));
  return h("pre", { class: "patch", tabindex: 0 }, lines);
}

/** @param {Extract<ItemView, { rows: unknown }>} table */
function drawTable({ columns, rows, shape }) {
  const isNumeric = columns.map((_, at) =>
    rows.every((row) => /^(-?[\d.,]+(e[+-]?\d+)?)?$/.test(row[at] ?? "")),
  );
  const cell = (/** @type {string | null} */ text, /** @type {number} */ at) =>
    h("td", { class: text === null ? "quiet" : isNumeric[at] && "number" }, text ?? "null");
  const head = h(
    "tr",
    {},
    columns.map((name, at) => h("th", { scope: "col", class: isNumeric[at] && "number" }, name)),
  );
  const table = h(
    "table",
    {},
    h("thead", {}, head),
    h(
      "tbody",
      {},
      rows.map((row) => h("tr", {}, row.map(cell))),
    ),
  );
  const part = (
    /** @type {number} */ shown,
    /** @type {number} */ all,
    /** @type {string} */ noun,
  ) => `${shown < all ? `first ${figure(shown)} of ` : ""}${counted(all, noun)}`;
  const size = `${part(rows.length, shape[0], "row")}, ${part(columns.length, shape[1], "column")}`;
  return [h("div", { class: "data", tabindex: 0 }, table), h("p", { class: "quiet small" }, size)];
}

/** @param {ItemView} view @param {string} name @returns {Child} */
export function drawView(view, name = "") {
  if ("rows" in view) return drawTable(view);
  if ("unreadable" in view)
    return h("p", { class: "quiet" }, `It has no plain form (${view.unreadable}).`);
  if ("fields" in view) {
    return h(
      "dl",
      { class: "fields" },
      view.fields.map(([key, it]) => [h("dt", {}, key), h("dd", {}, drawView(it))]),
    );
  }
  const isCode = name === "code" || name === "source";
  return [
    name === "patch"
      ? drawPatch(view.text)
      : h("pre", { class: isCode && "code", tabindex: view.text.length > 200 && 0 }, view.text),
    view.cut &&
      h("p", { class: "quiet small" }, sentence("Shortened; `agentlog cat` prints it whole.")),
  ];
}

/** @param {Item} item @param {string} label */
export function drawItem(item, label = item.file ?? item.name.replace(/^value:/, "")) {
  const copy = item.copy ? ", erased; this is a copy without the text" : "";
  const facts = `${bytes(item.size)}${item.masked ? ", secrets masked" : ""}${copy}`;
  return h(
    "div",
    { class: "item" },
    label && h("h4", {}, label, h("span", { class: "quiet" }, facts)),
    item.view
      ? drawView(item.view, item.name)
      : h("p", { class: "quiet" }, sentence(ABSENCES[item.state])),
  );
}

/** Nothing, if there is nothing to put under the heading. @param {string} heading @param {Child[]} parts */
export function section(heading, ...parts) {
  const element = h("section", {}, h("h3", {}, heading), parts);
  return element.childNodes.length > 1 && element;
}
