// The calls between two messages. Each is folded to a row, and a long run of them to one line.

import { button, fill, h, icon } from "../common/dom.js";
import { flag } from "../common/parts.js";
import { clippedInMiddle, counted, figure, problem, tally } from "../common/words.js";
import { inputsAndOutputs } from "../content/step.js";
import { gistsOf, timeOf } from "../history/marks.js";
import { FAILED, REPLY, STEP, THINKING } from "../history/scene.js";
import { detailsButton, marksFor } from "./entry.js";

/** So many calls are shown as rows from the start. */
const FEW_CALLS = 3;
const MAX_NAMES = 4;

/** @param {Scene} scene @param {number} seq */
function nameOfRow(scene, seq) {
  return scene.has(seq, THINKING) && !scene.has(seq, REPLY) ? "Thinking" : scene.describe(seq);
}

/**
 * A button that shows and hides `body`, which `fillBody` fills when it is first shown.
 * @param {Child} label @param {HTMLElement} body @param {() => void} fillBody
 * @param {import("../common/address.js").NotedSteps} opened @param {Scene} scene
 * @param {number} seq
 */
function folder(label, body, fillBody, opened, scene, seq) {
  let isFilled = false;
  const update = () => {
    const isOpen = opened.steps.has(seq);
    toggle.setAttribute("aria-expanded", String(isOpen));
    body.hidden = !isOpen;
    if (isOpen && !isFilled) fillBody();
    isFilled ||= isOpen;
  };
  const onclick = () => {
    opened.set(scene, [seq], !opened.steps.has(seq));
    update();
  };
  const toggle = button([icon("arrow"), label], onclick, {
    class: "fold line-of-step",
    "data-key": `${opened.key} ${seq}`,
  });
  return { toggle, update };
}

/**
 * @param {Reading} first @param {number} seq @param {HTMLElement} gist @param {Folds} folds
 * @returns {Entry}
 */
function callEntry(first, seq, gist, folds) {
  let reading = first;
  const [{ scene }, body] = [first.moment, h("div", { class: "call-body" })];
  const element = h("div", { class: "call", "data-seq": seq });
  const marks = marksFor(element, seq);
  const load = async () => {
    const [card] = await reading.cards.amended(reading.moment, [seq]);
    const { inputs, outputs } = await inputsAndOutputs(reading, card);
    const outcome = [card.outcome, ...card.details].filter(Boolean).join(", ");
    fill(
      body,
      inputs,
      outputs,
      h("p", { class: "quiet small" }, outcome || (!card.items?.length && "It has no content.")),
    );
  };
  const label = [
    scene.isOfSubagent(seq) && flag(clippedInMiddle(scene.agentLabel(scene.agent(seq)), 20)),
    h("strong", {}, nameOfRow(scene, seq)),
    gist,
  ];
  const fillBody = () => void load().catch((error) => fill(body, problem(error)));
  const fold = folder(label, body, fillBody, folds.calls, scene, seq);
  element.append(
    h(
      "div",
      { class: "call-line" },
      fold.toggle,
      marks.element,
      timeOf(scene, seq) ?? "",
      detailsButton(scene, seq),
    ),
    body,
  );
  const update = (/** @type {Reading} */ now) => {
    reading = now;
    marks.update(now);
    fold.update();
  };
  return { element, update };
}

/** Such as "7 steps: Read × 4, Edit × 2, Bash". @param {Scene} scene @param {Block} block */
function summaryOf(scene, { events, isOfSubagents }) {
  const names = [...Map.groupBy(events, (seq) => nameOfRow(scene, seq))].sort(
    ([, a], [, b]) => b.length - a.length,
  );
  const listed = names
    .slice(0, MAX_NAMES)
    .map(([name, all]) => (all.length > 1 ? `${name} × ${all.length}` : name));
  const agents = new Set(events.map((seq) => scene.agent(seq)));
  const isAllCalls = events.every((seq) => scene.type(seq) === "tool_called");
  const whose =
    agents.size > 1
      ? counted(agents.size, "subagent")
      : `the subagent ${scene.agentLabel(scene.agent(events[0]))}`;
  return [
    h(
      "strong",
      {},
      counted(events.length, isAllCalls ? "call" : "event"),
      isOfSubagents && ` of ${whose}`,
    ),
    h("span", { class: "gist" }, listed.join(", "), names.length > MAX_NAMES && ", …"),
  ];
}

/**
 * What a reader must not miss among folded calls.
 * @param {Reading} reading @param {number[]} events
 */
function alertsAmong({ moment, fault }, events) {
  const { scene } = moment;
  const count = (
    /** @type {(seq: number) => boolean} */ test,
    /** @type {string} */ words,
    /** @type {string} */ look,
  ) => {
    const found = events.filter(test).length;
    return found > 0 && flag(`${figure(found)} ${words}`, look);
  };
  const states = Object.groupBy(
    events.filter((seq) => scene.has(seq, STEP)),
    (seq) => moment.state(seq),
  );
  const counts = Object.entries(states).map(([state, all]) => [
    state,
    state === "unreviewed" ? 0 : all?.length,
  ]);
  return [
    count(
      (seq) => scene.has(seq, FAILED) || scene.type(seq) === "error_occurred",
      "with an error",
      "error",
    ),
    count((seq) => fault?.of(seq) === "used", "used the fault", "tainted"),
    tally(Object.fromEntries(counts)),
  ];
}

/** @param {Reading} first @param {Block} block @param {Folds} folds @returns {Entry} */
export function callsEntry(first, block, folds) {
  let reading = first;
  const [{ events }, { scene }, list] = [block, first.moment, h("div")];
  /** @type {Entry[]} */
  let rows = [];
  const fillList = () => {
    const gists = gistsOf(reading, events);
    rows = events.map((seq, at) => callEntry(reading, seq, gists[at], folds));
    rows.forEach((row) => row.update(reading));
    fill(
      list,
      rows.map((row) => row.element),
    );
  };
  const fold =
    events.length > FEW_CALLS &&
    folder(summaryOf(scene, block), list, fillList, folds.blocks, scene, events[0]);
  const alerts = h("span", { class: "marks-of-step" });
  if (!fold) fillList();
  const line =
    fold && h("div", { class: "call-line summary", "data-seq": events[0] }, fold.toggle, alerts);
  const update = (/** @type {Reading} */ now) => {
    reading = now;
    rows.forEach((row) => row.update(now));
    if (fold) fold.update();
    if (fold) fill(alerts, alertsAmong(now, events));
  };
  return { element: h("div", { class: "calls" }, line, list), update };
}
