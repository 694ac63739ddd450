// Rows of data, with a frame's index or else their numbers.

import { h } from "../common/dom.js";
import { wideTable } from "../common/parts.js";
import { counted, figure } from "../common/words.js";

/** @param {TableView} table */
function sizeOfTable({ columns, index_columns: levels, rows, shape }) {
  const part = (
    /** @type {number} */ shown,
    /** @type {number} */ all,
    /** @type {string} */ noun,
  ) => `${shown < all ? `first ${figure(shown)} of ` : ""}${counted(all, noun)}`;
  return `${part(rows.length, shape[0], "row")}, ${part(columns.length - levels, shape[1], "column")}`;
}

/** @param {TableView} table */
export function drawTable(table) {
  const { columns, index_columns: levels, rows } = table;
  const isNumeric = columns.map((_, at) =>
    rows.every((row) => /^(-?[\d.,]+(e[+-]?\d+)?)?$/.test(row[at] ?? "")),
  );
  const cell = (/** @type {string | null} */ text, /** @type {number} */ at) => {
    const look = text === null ? "quiet" : isNumeric[at] && "number";
    return h(
      at < levels ? "th" : "td",
      { class: look, scope: at < levels && "row" },
      text ?? "null",
    );
  };
  const numbered = (/** @type {Child} */ text, /** @type {string} */ scope) =>
    !levels && h("th", { scope, class: "quiet number" }, text);
  const head = columns.map((name, at) =>
    h("th", { scope: "col", class: isNumeric[at] && "number" }, name),
  );
  const body = rows.map((row, at) => h("tr", {}, numbered(String(at), "row"), row.map(cell)));
  const size = sizeOfTable(table);
  return [
    h("p", { class: "quiet small" }, size),
    wideTable(size, [numbered("#", "col"), head], body),
  ];
}
