// Long content: its start, and a button that shows all of it.

import { button, fill, h, takeFocus } from "../common/dom.js";
import { problem } from "../common/words.js";

/** Text with more than this is shown in part at first. */
const SHORT = { lines: 14, characters: 1500 };

/** @param {string} text */
export function isLongText(text) {
  return text.length > SHORT.characters || text.split("\n", SHORT.lines + 1).length > SHORT.lines;
}

/**
 * @param {Drawn} start
 * @param {() => Promise<Drawn>} loadAll Is called if `start` was cut.
 * @param {() => Child} beyond Says where the rest is, if even that was cut.
 */
export function expandable(start, loadAll, beyond) {
  if (!start.isLong && !start.isCut) return start.body;
  const body = h("div", { class: start.isLong && "clamped" }, start.body);
  const expand = async () => {
    try {
      const all = start.isCut ? await loadAll() : start;
      if (all !== start) fill(body, all.body);
      body.classList.remove("clamped");
      takeFocus(body);
      fill(more, all.isCut && h("p", { class: "quiet small" }, beyond()));
    } catch (error) {
      fill(more, problem(error), showAll);
    }
  };
  const showAll = button("Show all", expand, { class: "link" });
  const more = h("div", { class: "more" }, showAll);
  return [body, more];
}
