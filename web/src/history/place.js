// The reader's place in a view. It is kept in the address, for links and for going back.

import { address, note } from "../common/address.js";
import { firstInSight, onScrolled } from "../common/scrolling.js";

/**
 * Tells a view when to move, and where to. Closing the panel, or a history that grows, moves
 * nothing.
 */
export class PlaceTracker {
  /**
   * What the view last showed, and what the address then said of the place.
   * @type {{ reading: Reading, from?: string, at?: string } | undefined}
   */
  last;

  /**
   * Where the view should go to show `reading`. Null if it should stay.
   * @param {Reading} reading
   * @returns {Target | null}
   */
  target(reading) {
    const [{ last }, { from, at }, { moment, selected }] = [this, address(), reading];
    this.last = { reading, from, at };
    const placed = from === last?.from ? -1 : moment.scene.find(from);
    const isNewStep = selected >= 0 && selected !== last?.reading.selected;
    if (placed >= 0) return { seq: placed, isPlace: true };
    if (isNewStep) return { seq: selected, isPlace: false };
    const before = last?.reading.moment;
    const isNewMoment = before
      ? moment.at !== before.at && !(moment.isHead && before.isHead)
      : !moment.isHead;
    if (isNewMoment) return { seq: moment.at, isPlace: false };
    // The reader has gone back to before the first move.
    return last?.from && !from ? { seq: 0, isPlace: true } : null;
  }

  /** Puts in the address that the reader is at the event `seq`. @param {number} seq */
  note(seq) {
    // Just after a move of the slider the view still shows the moment before, whose place this is.
    if (!this.last || this.last.at !== address().at || seq > this.last.reading.moment.at) return;
    this.last.from = this.last.reading.moment.scene.hash(seq);
    note({ from: this.last.from });
  }

  /** For a view that was out of the page, and so has lost its scrolling. */
  forget() {
    this.last = undefined;
  }
}

/** The place in a list that scrolls. */
export class ListPlace {
  placeTracker = new PlaceTracker();

  /** @param {HTMLElement} scroller Its entries have their event in `data-seq`. */
  constructor(scroller) {
    this.scroller = scroller;
    onScrolled(scroller, () => this.save());
  }

  first() {
    return firstInSight(this.scroller, "[data-seq]");
  }

  save() {
    const seq = this.first()?.getAttribute("data-seq");
    if (seq) this.placeTracker.note(Number(seq));
  }

  /**
   * Lets `change` alter the list, and keeps the first entry in sight where it was.
   * @param {() => void} change
   */
  keepWhile(change) {
    const first = this.first();
    const [seq, top] = [
      Number(first?.getAttribute("data-seq")),
      first?.getBoundingClientRect().top,
    ];
    change();
    const entry = this.entryOf(seq);
    if (entry && top !== undefined)
      this.scroller.scrollTop += entry.getBoundingClientRect().top - top;
  }

  /** @param {number} seq */
  entryOf(seq) {
    return this.scroller.querySelector(`[data-seq="${seq}"]`);
  }

  /**
   * Puts a place at the top. Anything else is brought into sight, unless it is there.
   * @param {Element | null} entry @param {Target} target
   */
  goTo(entry, { isPlace }) {
    if (!entry) return;
    const [room, box] = [this.scroller.getBoundingClientRect(), entry.getBoundingClientRect()];
    const isInSight = box.bottom > room.top + 64 && box.top < room.bottom - 24;
    if (isPlace || !isInSight)
      entry.scrollIntoView({ block: isPlace || box.height > room.height ? "start" : "center" });
  }
}
