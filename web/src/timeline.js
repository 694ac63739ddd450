// What each agent did, in order.

import { button, fill, h } from "./dom.js";
import { drawLanes } from "./lanes.js";
import { eventTable } from "./rows.js";
import { ENTRY, STATEMENT, STEP } from "./scene.js";
import { figure } from "./words.js";

const ROWS_A_PAGE = 100;
const TOLD = [
  "verdict_recorded",
  "session_forked",
  "repair_applied",
  "content_erased",
  "agentlog.gap",
];

/** A stage or a call, and not a helper or a statement. @param {import("./scene.js").Moment} moment @param {number} step */
export function isMain(moment, step) {
  const isMinor = (/** @type {number} */ seq) => moment.scene.has(seq, STATEMENT | ENTRY);
  let up = moment.holder(step);
  while (up >= 0 && isMinor(up)) up = moment.holder(up);
  return up < 0 && !isMinor(step);
}

export class TimelineView {
  element = h("div", { class: "timeline" });
  /** The page that the user turned to; it holds until the selection or the moment moves. */
  turned = { page: -1, since: "" };

  /** @param {Source} source @param {(seq: number) => void} select */
  constructor(source, select) {
    this.source = source;
    this.select = select;
  }

  /** @param {import("./scene.js").Moment} moment @param {number} selected */
  show(moment, selected) {
    const { scene } = moment;
    const events = [];
    for (let seq = 0; seq <= moment.at; seq++) {
      const isListed = scene.has(seq, STEP)
        ? moment.isLive(seq) && isMain(moment, seq)
        : TOLD.includes(scene.type(seq));
      if (isListed || seq === selected) events.push(seq);
    }
    const since = `${selected} ${moment.isHead || moment.at}`;
    const row = events.includes(selected)
      ? events.indexOf(selected)
      : moment.isHead
        ? 0
        : events.length - 1;
    const isTurned = this.turned.since === since && this.turned.page >= 0;
    const page = isTurned ? this.turned.page : Math.max(0, Math.floor(row / ROWS_A_PAGE));
    const last = Math.ceil(events.length / ROWS_A_PAGE) - 1;
    const turn = (/** @type {string} */ label, /** @type {number} */ to) =>
      button(
        label,
        () => {
          this.turned.page = to;
          this.show(moment, selected);
          this.element.querySelector(".scroll")?.scrollTo(0, 0);
        },
        { disabled: to < 0 || to > last || to === page },
      );
    const shown = events.slice(page * ROWS_A_PAGE, (page + 1) * ROWS_A_PAGE);
    const steps = events.filter((seq) => scene.has(seq, STEP));
    const scrolled = this.element.querySelector(".scroll")?.scrollTop ?? 0;
    const list = h(
      "div",
      { class: "scroll" },
      eventTable(this.source, moment, shown, selected, this.select),
    );
    const range = `${figure(page * ROWS_A_PAGE + 1)}–${figure(page * ROWS_A_PAGE + shown.length)} of ${figure(events.length)}`;
    fill(
      this.element,
      steps.length > 0 && drawLanes(moment, steps, selected, this.select),
      list,
      last > 0 &&
        h(
          "div",
          { class: "pages" },
          turn("First", 0),
          turn("Previous", page - 1),
          h("span", { class: "quiet" }, range),
          turn("Next", page + 1),
          turn("Last", last),
        ),
    );
    list.scrollTop = scrolled;
    if (this.turned.since !== since) {
      list.querySelectorAll("tbody tr")[row % ROWS_A_PAGE]?.scrollIntoView({ block: "nearest" });
      this.turned = { page: -1, since };
    }
  }
}
