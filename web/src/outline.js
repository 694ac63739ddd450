// Folds a moment to the boxes that the graph draws, and finds the edges between them.

import { ENTRY, FAILED, STATEMENT, STEP, TOUCHES_FILES } from "./scene.js";
import { isBad } from "./words.js";

const MAX_BOXES = 120;
const MIN_STACK = 4;
/** How many edges may pass through one hidden statement. */
const MAX_PASSED = 16;

/** @typedef {import("./scene.js").Moment} Moment */
/** @typedef {{ opened: Set<number>, spread: Set<number>, selected: number, focus: number }} Choices */

/** A statement, or a function such as `main`, is drawn only if it matters. @param {Moment} moment @param {number} step */
function isNotable(moment, step) {
  const { scene } = moment;
  if (step > moment.at) return false;
  let isFirstToFail = scene.has(step, FAILED);
  if (isFirstToFail) scene.eachUpstream(step, (up) => (isFirstToFail &&= !scene.has(up, FAILED)));
  return isFirstToFail || scene.has(step, TOUCHES_FILES) || isBad(moment.state(step));
}

/** Sets `standIn` to the step whose box stands for each. @param {Moment} moment @param {Choices} choices @param {Int32Array} standIn */
function shownSteps(moment, choices, standIn) {
  const { scene } = moment;
  const within = new Int32Array(scene.length).fill(-1);
  /** @type {Map<number, OutlineNode>} */
  const nodes = new Map();
  const begun = new Set();
  // A step comes after its parts, so this order meets it first.
  for (let step = scene.length - 1; step >= 0; step--) {
    if (!(step > moment.at ? scene.has(step, STEP) : moment.isLive(step))) continue;
    const [holder, isMinor] = [moment.holder(step), scene.has(step, STATEMENT | ENTRY)];
    const around = holder < 0 ? undefined : nodes.get(standIn[holder]);
    if (around && !around.isOpen && !scene.has(around.step, STATEMENT | ENTRY)) {
      standIn[step] = around.step;
      around.helpers += Number(!isMinor && step <= moment.at);
    } else {
      if (holder >= 0) within[step] = around?.isOpen ? around.step : within[holder];
      if (!isMinor || step === choices.selected || isNotable(moment, step)) {
        standIn[step] = step;
        const isOpen = !isMinor && choices.opened.has(step);
        nodes.set(step, { step, members: [step], within: within[step], helpers: 0, isOpen });
      }
    }
    if (step > moment.at) continue;
    for (let up = holder; up > moment.at && !begun.has(up); up = moment.holder(up)) begun.add(up);
  }
  return [...nodes.values()].filter(({ step }) => step <= moment.at || begun.has(step)).reverse();
}

/** A loop's calls become one box. @param {Moment} moment @param {OutlineNode[]} nodes @param {Choices} choices */
function stacked(moment, nodes, choices) {
  const { titles, agents, runs } = moment.scene.data;
  const isAlike = (/** @type {OutlineNode} */ a, /** @type {OutlineNode} */ b) =>
    a.within === b.within &&
    [titles, agents, runs].every((column) => column[a.step] === column[b.step]) &&
    moment.state(a.step) === moment.state(b.step) &&
    [a, b].every(
      (it) => !it.isOpen && it.step !== choices.selected && !choices.spread.has(it.step),
    );
  const boxes = [];
  for (let start = 0, end = 1; start < nodes.length; start = end++) {
    while (end < nodes.length && isAlike(nodes[start], nodes[end])) end++;
    const run = nodes.slice(start, end);
    if (run.length < MIN_STACK) boxes.push(...run);
    else boxes.push({ ...run[0], members: run.map((node) => node.step), helpers: 0 });
  }
  return boxes;
}

/** @param {Moment} moment @param {OutlineNode[]} nodes @param {Int32Array} standIn */
function edgesOf(moment, nodes, standIn) {
  const boxOf = new Map(nodes.flatMap((node) => node.members.map((step) => [step, node.step])));
  /** @type {Map<number, number[]>} */
  const passed = new Map();
  const feeds = new Map(nodes.map((node) => [node.step, /** @type {Set<number>} */ (new Set())]));
  for (let step = 0; step <= moment.at; step++) {
    const to = boxOf.get(standIn[step]);
    if (!moment.isLive(step) || (to === undefined && standIn[step] >= 0)) continue;
    /** @type {Set<number>} */
    const sources = feeds.get(to ?? -1) ?? new Set();
    moment.scene.eachUpstream(step, (up) => {
      for (const from of standIn[up] < 0 ? (passed.get(up) ?? []) : [boxOf.get(standIn[up])]) {
        if (from !== undefined && from !== to) sources.add(from);
      }
    });
    if (to === undefined && sources.size) passed.set(step, [...sources].slice(-MAX_PASSED));
  }
  return reduced(feeds);
}

/** Leaves out each edge that a longer path implies. @param {Map<number, Set<number>>} feeds */
function reduced(feeds) {
  /** @type {Map<number, Set<number>>} */
  const reached = new Map();
  /** @type {[number, number][]} */
  const edges = [];
  for (const [to, sources] of feeds) {
    const above = new Set();
    for (const from of [...sources].sort((a, b) => b - a)) {
      if (!above.has(from)) edges.push([from, to]);
      for (const box of [from, ...(reached.get(from) ?? [])]) above.add(box);
    }
    reached.set(to, above);
  }
  return edges;
}

/** @param {Moment} moment @param {Choices} choices @returns {Outline} */
export function outlineOf(moment, choices) {
  const standIn = new Int32Array(moment.scene.length).fill(-1);
  const all = stacked(moment, shownSteps(moment, choices, standIn), choices);
  const wanted = standIn[choices.focus] >= 0 ? standIn[choices.focus] : choices.focus;
  const holding = all.findIndex((node) => node.members.includes(wanted));
  const middle =
    holding >= 0
      ? holding
      : Math.max(
          0,
          all.findLastIndex((node) => node.step <= wanted),
        );
  const start = Math.max(0, Math.min(middle - MAX_BOXES / 2, all.length - MAX_BOXES));
  const nodes = all.slice(start, start + MAX_BOXES);
  const end = start + nodes.length;
  return {
    nodes,
    edges: edgesOf(moment, nodes, standIn),
    focus: all[middle]?.step ?? -1,
    earlier: [start, all[start - 1]?.step],
    later: [all.length - end, all[end]?.step],
  };
}
