// How a step stands to others: why it has its state, what it taints, and its edges.

import { h } from "../common/dom.js";
import { section } from "../common/parts.js";
import { counted, isBad } from "../common/words.js";
import { FaultReach } from "../history/fault.js";
import { PART_EDGE, STATEMENT } from "../history/scene.js";
import { stepList } from "./step_list.js";

const UNSEEN_USES =
  "A use that repeats no text and names no file, such as a decision or a paraphrase, leaves no sign.";

/**
 * What shows that `step` used a fault, and from which step.
 * @param {Scene} scene @param {FaultReach} fault @param {number} step
 */
function evidenceFor(scene, fault, step) {
  const user = fault.users.get(step);
  if (!user) return "it only saw this fault, with no sign of use";
  const through = scene.title(user.through);
  return user.evidence
    ? `used ${user.evidence}, from ${through}`
    : `follows ${through}; the log has no evidence either way`;
}

/**
 * The steps that a fault reached.
 * @param {Reading} reading
 * @param {number[]} downstream The live ones.
 */
function spreadOf(reading, downstream) {
  const { moment, fault } = reading;
  const { scene } = moment;
  if (!fault) {
    const tainted = downstream.filter((step) => moment.state(step) === "tainted");
    return section(`Taints ${counted(tainted.length, "step")}`, stepList(reading, tainted));
  }
  const isUncounted = (/** @type {number} */ step) =>
    scene.has(step, STATEMENT) && moment.state(step) !== "tainted";
  const steps = downstream.filter((step) => !isUncounted(step));
  const statements = downstream.filter((step) => isUncounted(step) && fault.of(step) === "used");
  const [used, seen] = ["used", "seen"].map((reach) =>
    steps.filter((step) => fault.of(step) === reach),
  );
  return [
    section(
      `Used by ${counted(used.length, "step")}`,
      stepList(reading, used, (step) => evidenceFor(scene, fault, step)),
    ),
    // They need no verdict, and are so not counted.
    section(
      "Statements that used it",
      stepList(reading, statements, (step) => evidenceFor(scene, fault, step)),
    ),
    seen.length > 0 &&
      section(
        `Only seen by ${counted(seen.length, "step")}`,
        h(
          "details",
          {},
          h("summary", {}, "They came later, with no sign of use"),
          h("p", { class: "quiet small" }, UNSEEN_USES),
          stepList(reading, seen),
        ),
      ),
  ];
}

/** Why the selected step has its state, and what that does to others. @param {Reading} reading */
export async function reasonsOf(reading) {
  const { moment, selected: step, cards } = reading;
  const [{ scene }, state, sides] = [moment, moment.state(step), moment.sidesOf(step)];
  const where = (/** @type {number} */ side, /** @type {(seq: number) => boolean} */ test) => {
    const found = [];
    for (let seq = 0; seq <= moment.at; seq++)
      if (sides[seq] === side && test(seq)) found.push(seq);
    return found;
  };
  const causes = where(-1, (seq) => moment.rootCauses.includes(seq));
  const faults = causes.length ? causes : where(-1, (seq) => isBad(moment.state(seq)));
  const users = faults.length === 1 && !reading.fault && (await cards.faultUsers(scene, faults[0]));
  const evidence = users && evidenceFor(scene, new FaultReach(moment, faults[0], users), step);
  const ground =
    moment.isHead && scene.isWhole ? scene.data.subjects[scene.data.grounds[step]] : undefined;
  return [
    section(
      causes.length ? "Root cause" : "Faults before it",
      stepList(reading, faults, evidence ? () => `This step: ${evidence}` : undefined),
    ),
    state === "provisional" &&
      section(
        "Waits for a verdict on",
        stepList(
          reading,
          where(-1, (seq) => moment.state(seq) === "unreviewed"),
        ),
      ),
    ground !== undefined &&
      ground !== step &&
      section("Covered by the verdict on", stepList(reading, [ground])),
    isBad(state) &&
      spreadOf(
        reading,
        where(1, (seq) => moment.isLive(seq)),
      ),
  ];
}

/** The selected step's own edges. @param {Reading} reading */
export function neighboursOf(reading) {
  const { moment, selected: step } = reading;
  const { scene } = moment;
  const [before, parts, after] = /** @type {number[][]} */ ([[], [], []]);
  scene.eachUpstream(step, (up, kind) =>
    kind === PART_EDGE ? !scene.has(up, STATEMENT) && parts.push(up) : before.push(up),
  );
  for (let later = step + 1; later <= moment.at; later++) {
    scene.eachUpstream(later, (up) => up === step && moment.isLive(later) && after.push(later));
  }
  return [
    section("Follows", stepList(reading, before)),
    section("Ran inside it", stepList(reading, parts)),
    section("Leads to", stepList(reading, after)),
  ];
}
