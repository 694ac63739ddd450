// What a fork kept, served and redid, and what came out differently.

import { stepLink } from "../common/address.js";
import { fill, h } from "../common/dom.js";
import { flag, longList, quiet, section } from "../common/parts.js";
import { badge, counted, figure, problem } from "../common/words.js";
import { changeDetails } from "../common/opened.js";
import { expandable } from "../content/long.js";
import { drawPatch } from "../content/patch.js";
import { gistsOf } from "../history/marks.js";
import { ENTRY, STATEMENT } from "../history/scene.js";
import { drawDifference } from "./difference.js";

const FIRST_GROUPS = 12;
const FIRST_CHANGED = 20;
/** So many changed steps are opened from the start. */
const OPENED_CHANGES = 3;

/** Each fate's heading, and what it means. @param {string[]} sessions The earlier and the later. */
function meaningsOf([earlier, later]) {
  return {
    kept: ["Kept", `inherited from ${earlier}`],
    served: ["Served", `taken from the log of ${earlier}, and not run`],
    redone: ["Redone", "run again"],
    added: ["New", `only in ${later}`],
    dropped: ["Dropped", `only in ${earlier}`],
  };
}

/**
 * The side that has the step, preferring the later, and its `seq` there.
 * @param {Reading[]} sides @param {StepFate} step
 * @returns {[Reading, number]}
 */
function homeOf(sides, { before, after }) {
  return after === null ? [sides[0], before ?? 0] : [sides[1], after];
}

/**
 * Whether it is a statement, or a function such as `main`.
 * @param {Reading[]} sides @param {StepFate} step
 */
function isBetweenStages(sides, step) {
  const [{ moment }, seq] = homeOf(sides, step);
  return moment.scene.has(seq, STATEMENT | ENTRY);
}

/** @param {Reading} side @param {number} seq */
function linkToStep({ moment: { scene } }, seq) {
  return stepLink(scene.session, scene.hash(seq), scene.title(seq));
}

/**
 * The calls of one function become one entry, with their number.
 * @param {Reading[]} sides @param {StepFate[]} steps @param {(step: StepFate) => Child} remark
 */
function fateList(sides, steps, remark) {
  const keyOf = (/** @type {StepFate} */ step) => {
    const [{ moment }, seq] = homeOf(sides, step);
    return `${moment.scene.run(seq) ? moment.scene.title(seq) : seq} ${h("span", {}, remark(step)).textContent}`;
  };
  return longList("fate-list", [...Map.groupBy(steps, keyOf).values()], FIRST_GROUPS, (groups) => {
    const homes = groups.map(([first]) => homeOf(sides, first));
    const gists = gistsOf(
      homes[0]?.[0] ?? sides[1],
      homes.map(([, seq]) => seq),
    );
    return groups.map((group, at) => {
      const [side, seq] = homes[at];
      const about =
        group.length > 1
          ? quiet(`× ${figure(group.length)}`)
          : !side.moment.scene.run(seq) && gists[at];
      return h("span", { class: "line-of-step" }, linkToStep(side, seq), about, remark(group[0]));
    });
  });
}

/** @param {Reading[]} sides @param {StepFate} step @param {Child} gist @param {boolean} isOpen */
function drawChangedStep(sides, step, gist, isOpen) {
  const [earlier, later] = sides.map((side) => side.moment.scene);
  const [before, after, body] = [step.before ?? 0, step.after ?? 0, h("div")];
  const load = async (/** @type {Extent} */ extent) => {
    const difference = await sides[1].cards.source.difference(
      earlier.session,
      later.session,
      before,
      after,
      extent,
    );
    const absent = {
      body: h("p", { class: "quiet" }, "This file does not hold the data."),
      isLong: false,
      isCut: false,
    };
    return difference ? drawDifference(difference) : absent;
  };
  const links = [
    stepLink(earlier.session, earlier.hash(before), `Open in ${earlier.session}`),
    stepLink(later.session, later.hash(after), `Open in ${later.session}`),
  ];
  const name = later.hash(after).slice(0, 12);
  const ontoggle = () => {
    if (body.hasChildNodes()) return;
    fill(body, quiet("Loading…"));
    load("start").then(
      (start) =>
        fill(
          body,
          expandable(
            name,
            start,
            () => load("all"),
            () => "That is not all of it. Each step’s panel offers its whole data.",
          ),
          h("p", { class: "row small" }, links),
        ),
      (error) => fill(body, problem(error)),
    );
  };
  const origin = step.has_equal_inputs && flag("same inputs, other output", "tainted");
  const summary = h("summary", {}, h("strong", {}, later.title(after)), gist, origin);
  const details = changeDetails(name, isOpen, summary, body);
  details.addEventListener("toggle", ontoggle);
  return details;
}

/** @param {Reading[]} sides @param {StepFate[]} changed */
function changedData(sides, changed) {
  const { moment } = sides[1];
  // The stages come first, then the statements between them, and then what ran inside, which can be
  // much.
  const rankOf = (/** @type {StepFate} */ step) => {
    const depth = moment
      .holders(step.after ?? 0)
      .filter((up) => !moment.scene.has(up, STATEMENT | ENTRY)).length;
    return 2 * depth + Number(isBetweenStages(sides, step));
  };
  const ordered = changed.toSorted((a, b) => rankOf(a) - rankOf(b));
  return longList("files", ordered, FIRST_CHANGED, (some) => {
    const gists = gistsOf(
      sides[1],
      some.map((step) => step.after ?? 0),
    );
    return some.map((step, at) =>
      drawChangedStep(
        sides,
        step,
        !moment.scene.run(step.after ?? 0) || !moment.isMain(step.after ?? 0) ? gists[at] : null,
        ordered.indexOf(step) < OPENED_CHANGES,
      ),
    );
  });
}

/** @param {Fates["code"]} code */
function changedCode(code) {
  const files = code.map(({ path, patch }) => {
    const isOneSided = /^@@ (-0,0 |\S+ \+0,0 )/.test(patch ?? "");
    const summary = h(
      "summary",
      {},
      h("strong", {}, path),
      isOneSided && quiet("ran on one side only"),
    );
    const body =
      patch === null ? h("p", { class: "quiet" }, "Its text is not here.") : drawPatch(patch);
    return changeDetails(path, !isOneSided, summary, body);
  });
  return [files.filter((it) => it.open), files.filter((it) => !it.open)];
}

/** A list of steps for each fate. @param {Reading[]} sides @param {StepFate[]} steps */
function fateColumns(sides, steps) {
  const sessions = sides.map(({ moment }) => moment.scene.session);
  /** What a run in the fork did with each step of the parent. */
  const sequels = new Map(
    steps.filter(({ fate }) => fate !== "kept").map(({ before, fate }) => [before, fate]),
  );
  const remark = (/** @type {StepFate} */ { fate, before, output }) => {
    if (output.startsWith("changed")) return flag("differs", "tainted");
    if (fate === "kept") return sequels.has(before) && quiet(`then ${sequels.get(before)}`);
    return fate === "redone" && flag(output === "same" ? "same output" : "output not compared");
  };
  return Object.entries(meaningsOf(sessions)).map(([fate, [heading, meaning]]) => {
    const own = steps.filter(
      (step) => step.fate === fate && (fate === "served" || !isBetweenStages(sides, step)),
    );
    const isShown = own.length > 0 || ["kept", "served", "redone"].includes(fate);
    return (
      isShown &&
      section(
        `${heading}: ${figure(own.length)}`,
        h("p", { class: "quiet small" }, meaning),
        fateList(sides, own, remark),
      )
    );
  });
}

/** @param {Reading[]} sides @param {StepFate[]} steps */
function changedTrust(sides, steps) {
  const statesOf = (/** @type {StepFate} */ { before, after }) =>
    before === null || after === null
      ? []
      : [sides[0].moment.state(before), sides[1].moment.state(after)];
  const changed = steps.filter(
    (step) => new Set(statesOf(step)).size > 1 && !isBetweenStages(sides, step),
  );
  return fateList(sides, changed, (step) => [
    badge(statesOf(step)[0]),
    " → ",
    badge(statesOf(step)[1]),
  ]);
}

/** @param {Fates} fates @param {Reading[]} sides The earlier and the later. */
export function drawFates({ shared_events: shared, code, steps: all }, sides) {
  // Either session may have grown since its history was loaded.
  const steps = all.filter(
    ({ before, after }) =>
      (before ?? 0) <= sides[0].moment.at && (after ?? 0) <= sides[1].moment.at,
  );
  const changed = steps.filter((step) => step.output === "changed");
  // The lists of fates leave these out, so they are counted apart.
  const between = changed.filter((step) => isBetweenStages(sides, step)).length;
  const counts = [
    changed.length > between && counted(changed.length - between, "step"),
    between > 0 && counted(between, "statement"),
  ];
  const outcome = changed.length
    ? `The data of ${counts.filter(Boolean).join(" and ")} differs.`
    : "No recorded output differs.";
  return [
    h("p", { class: "lead" }, `They share ${counted(shared, "event")}. ${outcome}`),
    h("div", { class: "columns" }, fateColumns(sides, steps)),
    section("Changed code", changedCode(code)),
    section("Changed data", changedData(sides, changed)),
    section("Changed trust", changedTrust(sides, steps)),
  ];
}
