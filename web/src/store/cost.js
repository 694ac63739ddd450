// What the model calls cost: over time, and by session, model, project or day.

import { linkTo } from "../common/address.js";
import { h } from "../common/dom.js";
import { quiet, recordTable } from "../common/parts.js";
import { asSentence, counted, figure, notices } from "../common/words.js";
import { drawChart } from "./chart.js";
import { chosenSessions, moreRows, rowLimit } from "./filters.js";
import { unreadableNotices } from "./sessions.js";

const GROUPINGS = { model: "Model", project: "Project", session: "Session", day: "Day" };

/** @param {Address} place */
function groupingIn(place) {
  return /** @type {keyof typeof GROUPINGS} */ (
    Object.hasOwn(GROUPINGS, place.by ?? "") ? place.by : "model"
  );
}

/**
 * What a row stands for, as a link to its sessions where there is such a page.
 * @param {CostLine} line @param {Address} place
 */
function drawCostKey({ key, title }, place) {
  if (!key) return quiet("not recorded");
  const chosen = chosenSessions(place);
  return {
    model: () => key,
    project: () => linkTo({ ...chosen, project: key, sort: "cost" }, key),
    session: () => linkTo({ session: key }, title ?? key, { class: "title" }),
    day: () => linkTo({ ...chosen, since: key, until: key, sort: "cost" }, key),
  }[groupingIn(place)]();
}

/** @param {CostPage} page @param {Address} place */
function drawCost(
  { total, days, rows, caveats, prices_date: checked, unreadable, warnings },
  place,
) {
  const [grouping, shown] = [groupingIn(place), rows.slice(0, rowLimit(place))];
  const choices = Object.entries(GROUPINGS).map(([by, label]) =>
    linkTo({ ...place, by, rows: undefined }, label, {
      class: "choice",
      "aria-current": by === grouping && "true",
    }),
  );
  const row = (/** @type {CostLine} */ line) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, drawCostKey(line, place)),
      h("td", { class: "number", "data-unit": "calls" }, figure(line.cost.calls)),
      h("td", { class: "number", title: line.cost.text }, line.cost.short),
    );
  const notes = [`the prices are list prices, last checked on ${checked}`, ...caveats];
  return [
    unreadableNotices(unreadable),
    notices(warnings),
    h(
      "div",
      { class: "row lead" },
      h("h2", {}, total.text),
      quiet(`for ${counted(total.calls, "model call")}`),
    ),
    drawChart(days),
    h("div", { class: "row lead" }, h("h2", {}, "By"), choices),
    shown.length > 0 &&
      recordTable("costs", [GROUPINGS[grouping], "Calls", "Cost"], shown.map(row)),
    moreRows(shown.length, rows.length),
    h("h2", { class: "lead" }, "What limits these figures"),
    h(
      "ul",
      { class: "bullets quiet" },
      notes.map((text) => h("li", {}, asSentence(text))),
    ),
  ];
}

/** @param {Store} store @returns {Question<CostPage>} */
export function costQuestion(store) {
  return {
    filters: [],
    ask: (place) => store.cost({ ...chosenSessions(place), by: groupingIn(place) }),
    draw: drawCost,
  };
}
