// What a search found, in the whole history of one session.

import { address, go, linkTo } from "../common/address.js";
import { Latest, fill, h } from "../common/dom.js";
import { counted, notices, problem } from "../common/words.js";
import { eventTable } from "./rows.js";

/**
 * Says how a search in an exported file falls short of the server's.
 * @param {FileContents} contents
 */
function limitsOfFile({ included, shortened, absent }) {
  const lacks = [
    absent > 0 && `lacks ${counted(absent, "item")} of content`,
    shortened > 0 && `has only the start of ${counted(shortened, "item")}`,
  ];
  const because = lacks.filter(Boolean).join(" and ");
  const read = included
    ? `only the text that this file shows${because && `, and the file ${because}`}`
    : "only the log's own text, since this file has no content";
  return notices(
    [`it reads ${read}. \`agentlog search\` reads the whole record`],
    "This search is partial",
  );
}

export class SearchView {
  element = h("div", { class: "scroll" });
  latest = new Latest();
  /** @type {{ key: unknown[], found: ReturnType<Source["search"]> } | undefined} */
  asked;

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
  }

  /** @param {Reading} reading */
  async show(reading) {
    const [{ source }, { scene }, text = ""] = [this, reading.moment, address().find];
    const [isLatest, key] = [this.latest.ask(), [scene, text]];
    if (!this.asked?.key.every((part, at) => part === key[at]))
      this.asked = { key, found: source.search(scene.session, text) };
    try {
      const [{ events, complete }, contents] = await Promise.all([
        this.asked.found,
        source.file?.contents(),
      ]);
      const known = events.filter((seq) => seq < scene.length);
      const select = (/** @type {number} */ seq) => go({ step: scene.hash(seq), at: undefined });
      if (!isLatest()) return;
      const count = `${counted(known.length, "event")} with “${text}”${complete ? "" : ". There may be more; try a longer search."}`;
      fill(
        this.element,
        contents && limitsOfFile(contents),
        h(
          "p",
          { class: "row lead padded" },
          h("span", { role: "status" }, count),
          !source.file && linkTo({ find: text }, "Search all sessions", { class: "end" }),
        ),
        known.length > 0 && eventTable({ ...reading, moment: scene.moment() }, known, select),
      );
    } catch (error) {
      if (isLatest()) fill(this.element, problem(error));
    }
  }
}
