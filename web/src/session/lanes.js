// A lane for each agent, with a bar for each of its steps.

import { h, svg } from "../common/dom.js";
import { clippedInMiddle, clockOf, counted, dayOf, span, utc } from "../common/words.js";
import { FAILED, UNTIMED } from "../history/scene.js";

const LANE_WIDTH = 1000;
const MAX_LANES = 10;
/** A longer time in which no step starts or ends is drawn as this long. */
const MAX_PAUSE = 30e3;

/**
 * @param {number[]} times
 * @returns {{ place: (time: number) => number, times: Float64Array, isCut: boolean }}
 */
function timeScale(times) {
  const sorted = Float64Array.from(times).sort();
  const places = new Map();
  let [length, isCut] = [0, false];
  sorted.forEach((time, index) => {
    const pause = index ? time - sorted[index - 1] : 0;
    isCut ||= pause > MAX_PAUSE;
    places.set(time, (length += Math.min(pause, MAX_PAUSE)));
  });
  return {
    place: (time) => (places.get(time) / (length || 1)) * (LANE_WIDTH - 4),
    times: sorted,
    isCut,
  };
}

/**
 * @param {Moment} moment @param {number[]} all
 * @param {number} selected @param {(seq: number) => void} select
 */
export function drawLanes(moment, all, selected, select) {
  const { scene } = moment;
  // Where some step has no time, all are placed by their order.
  const isTimed = !all.some((step) => scene.has(step, UNTIMED));
  const ends = (/** @type {number} */ step) =>
    isTimed
      ? [scene.startOf(step), scene.startOf(step) + scene.data.durations[step]]
      : [step, step + 1];
  const { place, times, isCut } = timeScale(all.flatMap(ends));
  /** @type {Map<string, number[]>} */
  const lanes = new Map();
  for (const step of all) {
    const agent = scene.agentLabel(scene.agent(step));
    const name = lanes.has(agent) || lanes.size < MAX_LANES ? agent : "other agents";
    if (!lanes.get(name)?.push(step)) lanes.set(name, [step]);
  }
  const lane = (/** @type {[string, number[]]} */ [name, its]) => {
    // One path for each look, and one bar for each place, however many steps there are.
    /** @type {Map<string, Set<string>>} */
    const looks = new Map();
    for (const step of its) {
      const [start, end] = ends(step).map((time) => Math.round(place(time)));
      const [top, height] = scene.type(step) === "llm_called" ? [8, 6] : [3, 16];
      const marks = [
        `bar ${moment.state(step)}`,
        scene.has(step, FAILED) && "bar error",
        step === selected && "cursor",
      ];
      for (const look of marks.filter((it) => it !== false)) {
        const bar =
          look === "cursor"
            ? `M${start + 1} 0v22`
            : `M${start} ${top}h${Math.max(2, end - start - 1)}v${height}H${start}z`;
        looks.set(look, (looks.get(look) ?? new Set()).add(bar));
      }
    }
    const onclick = (/** @type {MouseEvent} */ event) => {
      const { left, width } = track.getBoundingClientRect();
      const x = ((event.clientX - left) / width) * LANE_WIDTH;
      const distance = (/** @type {number} */ step) => {
        const [start, end] = ends(step).map(place);
        return Math.max(0, start - x, x - end) + (end - start) / LANE_WIDTH;
      };
      select(its.reduce((best, step) => (distance(step) < distance(best) ? step : best)));
    };
    const rank = (/** @type {string} */ look) =>
      ["tainted", "error", "suspect", "failed", "cursor"].findIndex((it) => look.endsWith(it));
    const paths = [...looks]
      .sort(([a], [b]) => rank(a) - rank(b))
      .map(([look, bars]) => svg("path", { class: look, d: [...bars].join("") }));
    const track = svg(
      "svg",
      {
        viewBox: `0 0 ${LANE_WIDTH} 22`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": counted(its.length, "step"),
        onclick,
      },
      paths,
    );
    return [h("span", { title: name }, clippedInMiddle(name, 20)), track];
  };
  const [first, last] = [times[0], times[times.length - 1]];
  const scale = `${span(last - first)}${isCut ? ", long pauses shortened" : ""}`;
  const end = dayOf(first) === dayOf(last) ? `${clockOf(last)} UTC` : utc(last);
  const labels = isTimed ? [utc(first), scale, end] : ["In order, since the source has no times"];
  const axis = labels.map((text) => h("span", {}, text));
  return h(
    "div",
    { class: "lanes" },
    [...lanes].map(lane),
    h("div", { class: "axis quiet" }, axis),
  );
}
