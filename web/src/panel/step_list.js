// Steps as a list of buttons, each of which selects its step.

import { go } from "../common/address.js";
import { button, h } from "../common/dom.js";
import { longList } from "../common/parts.js";
import { badge } from "../common/words.js";
import { gistsOf } from "../history/marks.js";

const FIRST_STEPS = 6;

/**
 * @param {Reading} reading @param {number[]} steps
 * @param {(step: number) => Child} [remark] Gives a second line.
 */
export function stepList(reading, steps, remark) {
  const { moment } = reading;
  const { scene } = moment;
  return longList("steps", steps, FIRST_STEPS, (some) => {
    const gists = gistsOf(reading, some);
    return some.map((step, at) => {
      const line = h(
        "span",
        { class: "line-of-step" },
        badge(moment.state(step)),
        h("strong", {}, scene.title(step)),
        gists[at],
      );
      return button([line, remark && h("span", { class: "remark" }, remark(step))], () =>
        go({ step: scene.hash(step) }),
      );
    });
  });
}
