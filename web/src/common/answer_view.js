// A view that asks the server one question, and draws the answer.

import { Latest, fill, h } from "./dom.js";
import { PagePlace } from "./scrolling.js";
import { problem } from "./words.js";

/** @template Answer */
export class AnswerView {
  body = h("div", { class: "answer" }, h("p", { class: "quiet lead" }, "Loading…"));
  latest = new Latest();
  /** The question, and the version of the files, that were last asked about. */
  asked = { question: "", version: "" };
  /** What is drawn. */
  drawn = "";

  /**
   * @param {(place: Address) => Promise<Answer>} ask
   * @param {(answer: Answer, place: Address) => Child} draw @param {Child} heading
   */
  constructor(ask, draw, heading) {
    this.element = h("div", { class: "store scroll" }, h("div", {}, heading, this.body));
    this.place = new PagePlace(this.element);
    this.ask = ask;
    this.draw = draw;
  }

  /**
   * Asks again if `address` or the files have changed. An equal answer leaves the page alone.
   * @param {Address} address @param {string} version
   */
  async show(address, version) {
    // Where the reader is, and what is opened, does not change the answer.
    const place = { ...address, top: undefined, whole: undefined };
    const [question, before] = [JSON.stringify(place), this.asked];
    if (question === before.question && version === before.version) return;
    this.asked = { question, version };
    const isLatest = this.latest.ask();
    if (question !== before.question) this.body.setAttribute("aria-busy", "true");
    try {
      const answer = await this.ask(place);
      const drawn = question + JSON.stringify(answer);
      if (!isLatest()) return;
      if (drawn !== this.drawn) fill(this.body, this.draw(answer, place));
      if (question !== before.question || !this.drawn) this.place.restore();
      this.drawn = drawn;
    } catch (error) {
      if (!isLatest()) return;
      fill(this.body, problem(error));
      this.drawn = "";
    }
    this.body.removeAttribute("aria-busy");
  }

  /** Has the next `show` ask again, as it should once a lost server is back. */
  forget() {
    this.asked = { ...this.asked, version: "lost" };
  }
}
