// How far the reader has scrolled.

import { address, note } from "./address.js";

const SETTLE_MS = 120;
/** An entry of which no more shows is not in sight. */
const SLIVER_PIXELS = 8;

/**
 * Calls `action` whenever `scroller` has come to rest, and is still in the page.
 * @param {HTMLElement} scroller @param {() => void} action
 */
export function onScrolled(scroller, action) {
  let timer = 0;
  scroller.addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(() => scroller.isConnected && action(), SETTLE_MS);
  });
}

/**
 * The first entry in sight, below any heading that stays at the top.
 * @param {HTMLElement} scroller @param {string} entries A selector.
 */
export function firstInSight(scroller, entries) {
  const padding = parseInt(getComputedStyle(scroller).scrollPaddingTop) || 0;
  const top = scroller.getBoundingClientRect().top + padding;
  return [...scroller.querySelectorAll(entries)].find(
    (entry) => entry.getBoundingClientRect().bottom > top + SLIVER_PIXELS,
  );
}

/**
 * The reader's place on a page whose entries have their names in `data-place`. The browser's history
 * keeps it in pixels, for going back. A link names the entry, since another window has another size.
 */
export class PagePlace {
  /** @param {HTMLElement} scroller */
  constructor(scroller) {
    this.scroller = scroller;
    onScrolled(scroller, () => history.replaceState({ top: scroller.scrollTop }, ""));
  }

  /** @returns {Address} */
  forLink() {
    const entry = firstInSight(this.scroller, "[data-place]");
    const top = entry?.getBoundingClientRect().top ?? Infinity;
    // Above the first entry are headings and warnings, which a link must not skip.
    const isFirst = entry === this.scroller.querySelector("[data-place]");
    const isAbove = isFirst && top > this.scroller.getBoundingClientRect().top + SLIVER_PIXELS;
    return { top: (!isAbove && entry?.getAttribute("data-place")) || undefined };
  }

  /** Scrolls to the entry that a link named, or else to where the reader was before. */
  restore() {
    const [{ scroller }, { top }] = [this, address()];
    const entry = top && scroller.querySelector(`[data-place="${CSS.escape(top)}"]`);
    if (!entry) return void (scroller.scrollTop = history.state?.top ?? scroller.scrollTop);
    entry.scrollIntoView({ block: "start" });
    note({ top: undefined });
  }
}
