// Events as the rows of a table, for the timeline and for what a search found.

import { button, h } from "../common/dom.js";
import { badge, clippedInMiddle, dayOf, span } from "../common/words.js";
import { flagsOf, gistsOf, timeOf } from "../history/marks.js";
import { STEP } from "../history/scene.js";

/** @param {Reading} reading @param {number[]} events @param {(seq: number) => void} select */
export function eventTable(reading, events, select) {
  const { moment, selected, fault } = reading;
  const [{ scene }, gists] = [moment, gistsOf(reading, events)];
  const headings = ["UTC", "Agent", "State", "Event", "Took"];
  let day = NaN;
  const dayRow = (/** @type {number} */ seq) => {
    if (scene.days.size < 2 || Number.isNaN(scene.day(seq)) || scene.day(seq) === day) return null;
    day = scene.day(seq);
    return h(
      "tr",
      { class: "day" },
      h("th", { colspan: headings.length, scope: "rowgroup" }, dayOf(scene.times[seq])),
    );
  };
  const row = (/** @type {number} */ seq, /** @type {number} */ at) => {
    const [isStep, duration] = [scene.has(seq, STEP), scene.data.durations[seq]];
    const classes = [
      seq === selected && "selected",
      !isStep && "remark",
      isStep && !moment.isLive(seq) && "gone",
      fault?.of(seq),
    ];
    // The click reaches the row.
    const name = button(scene.describe(seq), () => {}, {
      class: "link",
      "data-key": seq,
      "aria-current": seq === selected && "true",
    });
    return h(
      "tr",
      { class: classes.filter(Boolean).join(" "), "data-seq": seq, onclick: () => select(seq) },
      h("td", {}, timeOf(scene, seq)),
      h(
        "td",
        { class: "quiet" },
        (isStep || scene.agent(seq)) && clippedInMiddle(scene.agentLabel(scene.agent(seq)), 16),
      ),
      h("td", {}, isStep && badge(moment.state(seq))),
      h("td", {}, h("div", { class: "line-of-step" }, name, gists[at], flagsOf(reading, seq))),
      h("td", { class: "quiet number" }, duration > 0 && span(duration)),
    );
  };
  return h(
    "table",
    { class: "events" },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((text) => h("th", { scope: "col" }, text)),
      ),
    ),
    h(
      "tbody",
      {},
      events.map((seq, at) => [dayRow(seq), row(seq, at)]),
    ),
  );
}
