// What a search found, in the whole history.

import { go } from "./address.js";
import { Latest, fill, h } from "./dom.js";
import { eventTable } from "./rows.js";
import { counted, problem } from "./words.js";

export class SearchView {
  element = h("div", { class: "scroll" });
  latest = new Latest();
  /** @type {{ key: string, found: ReturnType<Source["search"]> } | undefined} */
  asked;

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
  }

  /** @param {import("./scene.js").Scene} scene @param {string} text @param {number} selected */
  async show(scene, text, selected) {
    const [isLatest, key] = [this.latest.ask(), `${scene.length} ${text}`];
    if (this.asked?.key !== key)
      this.asked = { key, found: this.source.search(scene.session, text) };
    try {
      const { events, complete } = await this.asked.found;
      const known = events.filter((seq) => seq < scene.length);
      const select = (/** @type {number} */ seq) => go({ step: scene.hash(seq), at: undefined });
      if (!isLatest()) return;
      fill(
        this.element,
        h(
          "p",
          { class: "lead", role: "status" },
          `${counted(known.length, "event")} with “${text}”`,
          !complete && ". There may be more; try a longer search.",
        ),
        known.length > 0 && eventTable(this.source, scene.moment(), known, selected, select),
      );
    } catch (error) {
      if (isLatest()) fill(this.element, problem(error));
    }
  }
}
