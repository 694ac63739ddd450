// A session as a conversation. It draws a stretch of it, and more as the reader comes to either
// end.

import { NotedSteps } from "../common/address.js";
import { Latest, fill, h, iconButton, takeFocus } from "../common/dom.js";
import { dayOf, problem } from "../common/words.js";
import { ListPlace } from "../history/place.js";
import { blocksOf } from "./blocks.js";
import { callsEntry } from "./calls.js";
import { answeredEntry, messageEntry, noteEntry } from "./message.js";

/** How many blocks are drawn on each side of the reader's place, and added at a time. */
const STRETCH = 30;

export class ConversationView {
  earlier = h("div", { class: "quiet list-end" });
  list = h("div");
  later = h("div", { class: "quiet list-end" });
  scroller = h("div", { class: "scroll" }, h("div", {}, this.earlier, this.list, this.later));
  jumps = h(
    "div",
    { class: "jumps" },
    iconButton("top", "Go to the start", () => this.jumpTo(0)),
    iconButton("bottom", "Go to the end", () => this.jumpTo(-1)),
  );
  element = h("div", { class: "conversation" }, this.jumps, this.scroller);
  place = new ListPlace(this.scroller);
  placeTracker = this.place.placeTracker;
  folds = { blocks: new NotedSteps("unfold"), calls: new NotedSteps("calls") };
  latest = new Latest();
  /** @type {Block[]} */
  blocks = [];
  /** The blocks that are drawn: from `start`, up to `end`. */
  range = { start: 0, end: STRETCH };
  /**
   * What has been drawn, so that it keeps what the reader opened in it.
   * @type {Map<string, Entry>}
   */
  entries = new Map();
  /** @type {Reading | undefined} */
  reading;
  /** Where to go once the blocks are drawn. @type {Target | null} */
  target = null;

  constructor() {
    const onSight = (/** @type {IntersectionObserverEntry[]} */ ends) => {
      for (const { target, isIntersecting } of ends) {
        if (isIntersecting && !this.target)
          this.extend(target === this.earlier ? -STRETCH : STRETCH);
      }
    };
    this.ends = new IntersectionObserver(onSight, { root: this.scroller, rootMargin: "400px" });
  }

  /** @param {Reading} reading */
  async show(reading) {
    const { moment, cards } = reading;
    if (cards !== this.reading?.cards) this.entries.clear();
    if (moment !== this.reading?.moment) this.blocks = blocksOf(moment);
    this.reading = reading;
    for (const fold of Object.values(this.folds)) fold.read(moment.scene);
    const target = this.placeTracker.target(reading);
    if (target) this.aimAt(target);
    await this.draw();
  }

  /**
   * Sees to it that the next drawing has the target, or what is shown in its place.
   * @param {Target} target
   */
  aimAt({ seq, isPlace }) {
    const { blocks, range, reading } = this;
    if (!reading || !blocks.length) return;
    // A step that is not shown is found by the call that it ran inside, or by what came next.
    const shown =
      reading.moment.holders(seq).findLast((up) => !reading.moment.scene.run(up)) ?? seq;
    const found = blocks.findIndex(({ events }) => events[events.length - 1] >= shown);
    const index = found < 0 ? blocks.length - 1 : found;
    const { events } = blocks[index];
    this.target = {
      seq: events.find((event) => event >= shown) ?? events[events.length - 1],
      isPlace,
    };
    if (index < range.start || index >= range.end)
      this.range = { start: Math.max(0, index - STRETCH), end: index + STRETCH };
    const isInside = events.length > 1 && (!isPlace || this.target.seq !== events[0]);
    if (isInside) this.folds.blocks.set(reading.moment.scene, [events[0]], true);
  }

  /**
   * Draws `count` more blocks after those that are drawn, or if it is negative, before them.
   * @param {number} count
   */
  async extend(count) {
    const { start, end } = this.range;
    if (count < 0 ? start === 0 : end >= this.blocks.length) return;
    this.range =
      count < 0 ? { start: Math.max(0, start + count), end } : { start, end: end + count };
    await this.draw();
  }

  /** @param {number} index */
  async jumpTo(index) {
    this.aimAt({ seq: this.blocks.at(index)?.events[0] ?? 0, isPlace: true });
    await this.draw();
    takeFocus(this.scroller);
    this.place.save();
  }

  /**
   * Differs whenever the block would be drawn otherwise.
   * @param {Moment} moment @param {Block} block
   */
  keyOf(moment, { events, kind }) {
    return `${kind} ${events} ${events.flatMap((seq) => moment.amendmentsOf(seq))}`;
  }

  /**
   * The entry of each block, which is made if it is new.
   * @param {Reading} reading @param {Block[]} blocks
   */
  async entriesOf(reading, blocks) {
    const keys = blocks.map((block) => this.keyOf(reading.moment, block));
    const known = keys.map((key) => this.entries.get(key));
    const said = blocks
      .filter(({ kind }, at) => kind !== "calls" && !known[at])
      .map(({ events }) => events[0]);
    const cards = await reading.cards.amended(reading.moment, said);
    const make = (/** @type {Block} */ block) => {
      if (block.kind === "calls") return callsEntry(reading, block, this.folds);
      const card = cards[said.indexOf(block.events[0])];
      if (block.kind === "answered")
        return answeredEntry(callsEntry(reading, block, this.folds), card);
      return block.kind === "note" ? noteEntry(reading, card) : messageEntry(reading, card);
    };
    return new Map(blocks.map((block, at) => [keys[at], known[at] ?? make(block)]));
  }

  async draw() {
    const [{ reading, blocks }, isLatest] = [this, this.latest.ask()];
    if (!reading) return;
    const start = Math.max(0, Math.min(this.range.start, blocks.length - STRETCH));
    const shown = blocks.slice(start, this.range.end);
    const entries = await this.entriesOf(reading, shown).catch(
      (/** @type {Error} */ error) => error,
    );
    if (!isLatest()) return;
    if (entries instanceof Error) return fill(this.later, problem(entries));
    const isSame =
      [...entries.keys()].join() === [...this.entries.keys()].join() && this.list.hasChildNodes();
    [this.entries, this.range.start] = [entries, start];
    this.place.keepWhile(() => {
      for (const entry of entries.values()) entry.update(reading);
      if (!isSame) this.drawBlocks(reading.moment.scene, shown);
      this.drawEnds();
    });
    if (this.target) {
      const entry = [...this.list.querySelectorAll(`[data-seq="${this.target.seq}"]`)].at(
        this.target.isPlace ? 0 : -1,
      );
      this.place.goTo(entry ?? null, this.target);
    }
    this.target = null;
    // Observing anew reports an end that is still in sight.
    this.ends.disconnect();
    for (const end of [this.earlier, this.later]) this.ends.observe(end);
  }

  /** @param {Scene} scene @param {Block[]} shown */
  drawBlocks(scene, shown) {
    const firstTimed = shown.find(({ events }) => !Number.isNaN(scene.day(events[0])));
    const day = (/** @type {Block} */ block) =>
      (block.startsDay || block === firstTimed) &&
      h("p", { class: "day" }, `${dayOf(scene.times[block.events[0]])} (UTC)`);
    const parts = [...this.entries.values()].map(({ element }, at) => [day(shown[at]), element]);
    fill(
      this.list,
      parts,
      !shown.length && h("p", { class: "quiet" }, "Nothing has been said or done at this moment."),
    );
  }

  drawEnds() {
    const { blocks, range, reading } = this;
    const end = reading?.moment.isHead ? "End of the record" : "End of the record at this moment";
    fill(this.earlier, range.start > 0 && "Loading…");
    fill(this.later, range.end < blocks.length ? "Loading…" : blocks.length > 0 && end);
  }
}
