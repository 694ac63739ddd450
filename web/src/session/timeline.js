// What each agent did, in order.

import { go } from "../common/address.js";
import { button, fill, h } from "../common/dom.js";
import { figure } from "../common/words.js";
import { ListPlace } from "../history/place.js";
import { STEP } from "../history/scene.js";
import { drawLanes } from "./lanes.js";
import { eventTable } from "./rows.js";

const EVENTS_A_PAGE = 100;

export class TimelineView {
  lanes = h("div");
  list = h("div", { class: "scroll" });
  pages = h("div", { class: "pages" });
  element = h("div", { class: "timeline" }, this.lanes, this.list, this.pages);
  place = new ListPlace(this.list);
  placeTracker = this.place.placeTracker;
  page = 0;

  /** @param {Reading} reading */
  show(reading) {
    const [{ moment, selected }, { scene }] = [reading, reading.moment];
    /** @type {number[]} */
    const events = [];
    for (let seq = 0; seq <= moment.at; seq++) {
      const isListed = scene.has(seq, STEP)
        ? moment.isLive(seq) && moment.isMain(seq)
        : scene.isTold(seq);
      if (isListed || seq === selected) events.push(seq);
    }
    const target = this.placeTracker.target(reading);
    const found = target ? events.findIndex((seq) => seq >= target.seq) : -1;
    const row = found < 0 ? events.length - 1 : found;
    if (target) this.page = Math.floor(row / EVENTS_A_PAGE);
    const steps = events.filter((seq) => scene.has(seq, STEP));
    fill(
      this.lanes,
      steps.length > 0 &&
        drawLanes(moment, steps, selected, (seq) => go({ step: scene.hash(seq) })),
    );
    this.place.keepWhile(() => this.drawPage(reading, events));
    if (target) this.place.goTo(this.place.entryOf(events[row]), target);
  }

  /** @param {Reading} reading @param {number[]} events */
  drawPage(reading, events) {
    const last = Math.max(0, Math.ceil(events.length / EVENTS_A_PAGE) - 1);
    const page = (this.page = Math.max(0, Math.min(this.page, last)));
    const turn = (/** @type {string} */ label, /** @type {number} */ to) => {
      const isPossible = to >= 0 && to <= last && to !== page;
      const onclick = () => {
        if (!isPossible) return;
        this.page = to;
        this.drawPage(reading, events);
        this.list.scrollTop = 0;
        this.place.save();
      };
      return button(label, onclick, { "aria-disabled": !isPossible && "true" });
    };
    const start = page * EVENTS_A_PAGE;
    const shown = events.slice(start, start + EVENTS_A_PAGE);
    const range = h(
      "span",
      { class: "quiet" },
      `${figure(start + 1)}–${figure(start + shown.length)} of ${figure(events.length)}`,
    );
    fill(
      this.list,
      eventTable(reading, shown, (seq) => go({ step: reading.moment.scene.hash(seq) })),
    );
    fill(
      this.pages,
      last > 0 && [
        turn("First", 0),
        turn("Previous", page - 1),
        range,
        turn("Next", page + 1),
        turn("Last", last),
      ],
    );
  }
}
