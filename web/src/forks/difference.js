// How the data of two paired steps differs: cell by cell, or line by line.

import { h } from "../common/dom.js";
import { flag, wideTable } from "../common/parts.js";
import { counted, figure } from "../common/words.js";
import { ABSENCES, labelled } from "../content/item.js";
import { drawPatch } from "../content/patch.js";

/**
 * What to say of content that is there, and cannot be compared.
 * @type {Record<string, string | undefined>}
 */
const UNCOMPARED = {
  binary: "It differs, and has no plain form in which to compare it.",
  in_part: "Parts of it have no plain form, and were not compared. They may differ too.",
  hidden:
    "It differs, though not in what can be shown here: perhaps in a type, a time zone, or a part with no plain form.",
};

/** @param {(string | null)[]} sides Null where a side has nothing. @returns {Child} */
function drawSides([before, after]) {
  if (before === after) return before;
  const arrow = before !== null && after !== null && " → ";
  return [
    before !== null && h("del", {}, before || "(empty)"),
    arrow,
    after !== null && h("ins", {}, after || "(empty)"),
  ];
}

/** @param {CellDifference} difference */
function drawCells({
  columns,
  other_columns: otherColumns,
  key,
  rows,
  counts,
  is_reordered: isReordered,
}) {
  const [changed, added, removed, same] = counts;
  const summary = [
    `${counted(changed, "row")} changed, ${figure(added)} added, ${figure(removed)} removed, ${figure(same)} the same`,
    isReordered && ", in another order",
    key.length
      ? [". Rows are matched by ", h("code", {}, key.join(", ")), "."]
      : ". Rows are matched by their order.",
    otherColumns > 0 && ` ${counted(otherColumns, "more column")} left out.`,
    rows.length < changed + added + removed && ` The first ${figure(rows.length)} are shown.`,
  ];
  const head = columns.map(([name, [isBefore, isAfter]]) =>
    h(
      "th",
      { scope: "col" },
      name,
      !isBefore && flag("added", "trusted"),
      !isAfter && flag("removed", "failed"),
    ),
  );
  const body = rows.map(({ positions: [before, after], cells }) => {
    const label = after === null ? `− ${before}` : before === null ? `+ ${after}` : String(after);
    const drawn = cells.map((sides) =>
      h("td", { class: sides[0] !== sides[1] && "differs" }, drawSides(sides)),
    );
    return h("tr", {}, h("th", { scope: "row", class: "quiet number" }, label), drawn);
  });
  return [
    h("p", { class: "quiet small" }, summary),
    rows.length > 0 &&
      wideTable("Rows that differ", [h("th", { scope: "col", class: "number" }, "#"), head], body),
  ];
}

/** @param {Difference} difference */
function drawPart(difference) {
  if ("rows" in difference) return drawCells(difference);
  if ("patch" in difference) return drawPatch(difference.patch);
  if ("values" in difference) return h("p", { class: "values" }, drawSides(difference.values));
  const why =
    UNCOMPARED[difference.unknown] ??
    `It differs, and cannot be compared. ${ABSENCES[difference.unknown]}`;
  return h("p", { class: "quiet" }, why);
}

/** @param {StepDifference} difference @returns {Drawn} */
export function drawDifference({ parts, cut }) {
  const none = h("p", { class: "quiet" }, "What differs was not stored, or is only how it ended.");
  const body = parts.length
    ? parts.map(([label, part]) => labelled(label, "", drawPart(part)))
    : none;
  return { body, isLong: false, isCut: cut };
}
