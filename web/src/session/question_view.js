// A view of one session that is the answer to one question.

import { address } from "../common/address.js";
import { AnswerView } from "../common/answer_view.js";

/** @template Answer */
export class QuestionView {
  /** @type {Reading | undefined} */
  reading;
  /** Counts the histories that it has been shown with. */
  loads = 0;

  /** @param {() => Promise<Answer>} ask @param {(answer: Answer, place: Address) => Child} draw */
  constructor(ask, draw) {
    this.answer = new AnswerView(ask, draw, null);
    this.element = this.answer.element;
  }

  onAttached() {
    this.answer.place.restore();
  }

  placeForLink() {
    return this.answer.place.forLink();
  }

  /** @param {Reading} reading */
  show(reading) {
    this.loads += Number(reading.moment.scene !== this.reading?.moment.scene);
    this.reading = reading;
    return this.answer.show(address(), String(this.loads));
  }
}
