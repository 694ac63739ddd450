// Long content: its start, and a button that shows all of it.

import { button, fill, h, takeFocus } from "../common/dom.js";
import { noteOpened, wasOpened } from "../common/opened.js";
import { problem } from "../common/words.js";

/** Text with more than this may be too high to show whole at first. */
const SHORT = { lines: 14, characters: 1200 };
/** Nothing is hidden to save less height than this. */
const SPARE_PIXELS = 60;

/** @param {string} text */
export function isLongText(text) {
  return text.length > SHORT.characters || text.split("\n", SHORT.lines + 1).length > SHORT.lines;
}

/**
 * Content that the page has whole.
 * @param {string} name @param {Child} body @param {string} text What it holds.
 */
export function shortened(name, body, text) {
  const drawn = { body, isLong: isLongText(text), isCut: false };
  return expandable(
    name,
    drawn,
    async () => drawn,
    () => null,
  );
}

/**
 * @param {string} name Is what a link knows it by.
 * @param {Drawn} start
 * @param {() => Promise<Drawn>} loadAll Is called if `start` was cut.
 * @param {() => Child} beyond Says where the rest is, if even that was cut.
 */
export function expandable(name, start, loadAll, beyond) {
  if (!start.isLong && !start.isCut) return start.body;
  const body = h("div", { class: start.isLong && "clamped" }, start.body);
  const expand = async () => {
    try {
      const all = start.isCut ? await loadAll() : start;
      if (all !== start) fill(body, all.body);
      body.classList.remove("clamped");
      fill(more, all.isCut && h("p", { class: "quiet small" }, beyond()));
    } catch (error) {
      fill(more, problem(error), showAll);
    }
  };
  const onclick = async () => {
    noteOpened(name, true);
    await expand();
    if (!showAll.isConnected) takeFocus(body);
  };
  const showAll = button("Show all", onclick, { class: "link" });
  const more = h("div", { class: "more" }, showAll);
  if (wasOpened(name)) {
    expand();
    return [body, more];
  }
  // Whether it is too high is known only once it is laid out.
  const measurer = new ResizeObserver(() => {
    if (!body.clientHeight) return;
    measurer.disconnect();
    if (body.scrollHeight > body.clientHeight + SPARE_PIXELS) return;
    body.classList.remove("clamped");
    if (!start.isCut) more.remove();
  });
  measurer.observe(body);
  return [body, more];
}
