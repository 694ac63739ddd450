// Cost over time, as bars.

import { h } from "../common/dom.js";
import { DAY_MS, dayOf } from "../common/words.js";

const MAX_BARS = 100;
const MAX_AXIS_LABELS = 4;

/**
 * The spans that a bar can stand for, the shortest first. `days` is the fewest that one has, and
 * `of` names the one that holds a day.
 */
const SPANS = [
  { noun: "day", days: 1, of: (/** @type {Date} */ day) => dayOf(+day) },
  {
    noun: "week",
    days: 7,
    of: (/** @type {Date} */ day) => dayOf(+day - ((day.getUTCDay() + 6) % 7) * DAY_MS),
  },
  { noun: "month", days: 28, of: (/** @type {Date} */ day) => dayOf(+day).slice(0, 7) },
  { noun: "year", days: 365, of: (/** @type {Date} */ day) => dayOf(+day).slice(0, 4) },
];

/** @param {number} usd */
function dollars(usd) {
  const digits = usd > 0 && usd < 0.01 ? { maximumSignificantDigits: 2 } : {};
  return usd.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

/**
 * The costs of the days in each span, from the first day to the last.
 * @param {CostLine[]} days In order.
 */
function barsOf(days) {
  const [first, last] = [days[0], days[days.length - 1]].map((line) => Date.parse(line.key ?? ""));
  const span = SPANS.find((it) => last - first < MAX_BARS * it.days * DAY_MS) ?? SPANS[3];
  /** @type {Map<string, ShownCost[]>} */
  const bars = new Map();
  for (let time = first; time < last; time += span.days * DAY_MS)
    bars.set(span.of(new Date(time)), []);
  for (const { key, cost } of days) {
    const name = span.of(new Date(key ?? ""));
    bars.set(name, [...(bars.get(name) ?? []), cost]);
  }
  return { noun: span.noun, bars: [...bars] };
}

/** A round number at or above `highest`. @param {number} highest */
function scaleFor(highest) {
  const power = 10 ** Math.floor(Math.log10(highest || 1));
  return power * ([1, 2, 4, 5, 8].find((factor) => factor * power >= highest) ?? 10);
}

/** @param {CostLine[]} lines One for each day that has calls. */
export function drawChart(lines) {
  const days = lines.filter((line) => line.key);
  if (!days.length) return null;
  const { noun, bars } = barsOf(days);
  const sums = bars.map(([, costs]) => costs.reduce((sum, cost) => sum + cost.usd, 0));
  const top = scaleFor(Math.max(...sums));
  const labels = bars.map(([name, costs], at) => {
    const has = (/** @type {RegExp} */ sign) => costs.some((cost) => sign.test(cost.short));
    const amount = `${has(/~/) ? "about " : ""}${dollars(sums[at])}${has(/\+|unpriced/) ? " or more" : ""}`;
    return `${noun === "week" ? "week of " : ""}${name}: ${costs.length > 1 ? amount : (costs[0]?.text ?? "no calls")}`;
  });
  const columns = bars.map(([, costs], at) => {
    const bar = h("div", { class: costs.length > 0 && (sums[at] > 0 ? "priced" : "unpriced") });
    bar.style.height = `${(sums[at] / top) * 100}%`;
    return h("div", { title: labels[at] }, bar);
  });
  const stride = Math.ceil(bars.length / MAX_AXIS_LABELS);
  const axis = bars.map(([name], at) =>
    h("div", {}, at % stride === Math.floor(stride / 2) && h("span", {}, name)),
  );
  const summary = `Cost by ${noun}. The dearest is ${labels[sums.indexOf(Math.max(...sums))]}.`;
  return h(
    "figure",
    { class: "chart" },
    h("figcaption", { class: "quiet" }, summary),
    h(
      "div",
      { class: "scale quiet small", "aria-hidden": "true" },
      [top, top / 2, 0].map((usd) => h("span", {}, dollars(usd))),
    ),
    h("div", { class: "bars", role: "img", "aria-label": summary }, columns),
    h("div", { class: "axis quiet small", "aria-hidden": "true" }, axis),
  );
}
