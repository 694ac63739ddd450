// Folds a moment to the boxes that the graph draws.

import { isBad } from "../common/words.js";
import { ENTRY, FAILED, STATEMENT, STEP, TOUCHES_FILES } from "../history/scene.js";
import { edgesOf } from "./edges.js";
import { fileBoxesOf, throughFiles } from "./file_boxes.js";
import { stacked } from "./stacks.js";

const MAX_BOXES = 120;

/**
 * A statement, a function such as `main`, or a response that its calls stand for.
 * @param {Scene} scene @param {number} step
 */
function isMinorStep(scene, step) {
  return scene.has(step, STATEMENT | ENTRY) || scene.callers.has(step);
}

/** A minor step is drawn only if it matters. @param {Moment} moment @param {number} step */
function isNotable(moment, step) {
  const { scene } = moment;
  if (step > moment.at) return false;
  let isFirstToFail = scene.has(step, FAILED);
  if (isFirstToFail) scene.eachUpstream(step, (up) => (isFirstToFail &&= !scene.has(up, FAILED)));
  return isFirstToFail || scene.has(step, TOUCHES_FILES) || isBad(moment.state(step));
}

/**
 * Sets `standIn` to the step whose box stands for each.
 * @param {Reading} reading @param {Set<number>} opened @param {Int32Array} standIn
 */
function shownSteps({ moment, selected }, opened, standIn) {
  const { scene } = moment;
  const within = new Int32Array(scene.length).fill(-1);
  /** @type {Map<number, OutlineNode>} */
  const nodes = new Map();
  const begun = new Set();
  // A step comes after its parts, so this order meets it first.
  for (let step = scene.length - 1; step >= 0; step--) {
    if (!(step > moment.at ? scene.has(step, STEP) : moment.isLive(step))) continue;
    const [holder, isMinor] = [moment.holder(step), isMinorStep(scene, step)];
    const around = holder < 0 ? undefined : nodes.get(standIn[holder]);
    if (around && !around.isOpen && !isMinorStep(scene, around.step)) {
      standIn[step] = around.step;
      around.helpers += Number((!isMinor || !scene.run(around.step)) && step <= moment.at);
    } else {
      if (holder >= 0) within[step] = around?.isOpen ? around.step : within[holder];
      if (!isMinor || step === selected || isNotable(moment, step)) {
        standIn[step] = step;
        const isOpen = !isMinor && opened.has(step);
        nodes.set(step, { step, members: [step], within: within[step], helpers: 0, isOpen });
      }
    }
    if (step > moment.at) continue;
    for (let up = holder; up > moment.at && !begun.has(up); up = moment.holder(up)) begun.add(up);
  }
  return [...nodes.values()].filter(({ step }) => step <= moment.at || begun.has(step)).reverse();
}

/**
 * For each box that used the chosen fault, the box through which it did.
 * @param {Reading} reading @param {OutlineNode[]} nodes @param {Int32Array} standIn
 * @param {(step: number) => number | undefined} boxOf
 */
function usesOf({ moment, fault }, nodes, standIn, boxOf) {
  /** @type {[number, number][]} */
  const uses = [];
  for (const { step } of nodes) {
    let through = fault?.users.get(step)?.through;
    // The way to the fault can lead through hidden steps, and through those inside this box.
    while (through !== undefined && (standIn[through] < 0 || boxOf(through) === step))
      through = fault?.users.get(through)?.through;
    const from = through === undefined ? undefined : boxOf(through);
    // A step uses all that ran inside it, which its outline shows.
    if (from !== undefined && !moment.holders(from).includes(step)) uses.push([from, step]);
  }
  return uses;
}

/**
 * The boxes around the step `focus`.
 * @param {Reading} reading
 * @param {{ opened: Set<number>, spread: Set<number>, focus: number }} choices
 * @returns {Outline}
 */
export function outlineOf(reading, { opened, spread, focus }) {
  const { moment } = reading;
  const standIn = new Int32Array(moment.scene.length).fill(-1);
  const all = stacked(reading, shownSteps(reading, opened, standIn), spread);
  const wanted = standIn[focus] >= 0 ? standIn[focus] : focus;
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
  const boxes = new Map(nodes.flatMap((node) => node.members.map((step) => [step, node.step])));
  const boxOf = (/** @type {number} */ step) => boxes.get(standIn[step]);
  const [{ edges, back }, files] = [
    edgesOf(moment, nodes, standIn, boxOf),
    fileBoxesOf(moment, boxOf),
  ];
  return {
    nodes,
    files,
    edges: throughFiles(edges, files),
    back,
    uses: usesOf(reading, nodes, standIn, boxOf),
    focus: all[middle]?.step ?? -1,
    earlier: [start, all[start - 1]?.step],
    later: [all.length - end, all[end]?.step],
  };
}
