// What the panel shows while no step is selected: what the session is, and where it stands.

import { go, linkTo } from "../common/address.js";
import { button, h } from "../common/dom.js";
import { facts, flag, longList, section } from "../common/parts.js";
import { badge, dayOf } from "../common/words.js";
import { dateAndTimeOf, gistsOf, timeOf } from "../history/marks.js";
import { PROMPT, STEP, UNTIMED } from "../history/scene.js";
import { stepList } from "./step_list.js";

const FIRST_ENTRIES = 8;
const FIRST_PROMPTS = 12;

/** @param {Indicator} indicator */
function drawIndicator({ value, band, text }) {
  const look = band && { target: "trusted", warning: "tainted", critical: "failed" }[band];
  return h("span", { title: text }, value && look ? badge(look, value) : value);
}

/** Its time, after its day if the session has several. @param {Scene} scene @param {number} seq */
function whenOf(scene, seq) {
  const hasDay =
    !scene.has(seq, UNTIMED) && (scene.days.size > 1 || !scene.days.has(scene.day(seq)));
  return h("span", { class: "quiet end" }, hasDay && dayOf(scene.times[seq]), timeOf(scene, seq));
}

/** The latest first. Each leads to its own moment. @param {Moment} moment */
function turningPoints({ scene, at }) {
  const events = [];
  for (let seq = at; seq >= 0; seq--) {
    const type = scene.type(seq);
    const isVerdict = type === "verdict_recorded" && scene.title(seq) !== "not_pipeline_step";
    if (isVerdict || type === "session_forked" || type === "repair_applied") events.push(seq);
  }
  const entry = (/** @type {number} */ seq) => {
    const [type, subject] = [scene.type(seq), scene.data.subjects[seq]];
    const isVerdict = type === "verdict_recorded";
    const label = isVerdict
      ? [badge(scene.title(seq)), h("strong", {}, scene.title(subject))]
      : [flag(type === "session_forked" ? "fork" : "repair"), h("strong", {}, scene.describe(seq))];
    const visit = () =>
      go({
        at: seq === scene.length - 1 ? undefined : String(seq),
        step: scene.hash(isVerdict ? subject : seq),
      });
    return button(h("span", { class: "line-of-step" }, label, whenOf(scene, seq)), visit);
  };
  return longList("steps", events, FIRST_ENTRIES, (some) => some.map(entry));
}

/**
 * What the agent was asked. Each leads to its place in the conversation.
 * @param {Reading} reading
 */
function promptList(reading) {
  const [{ moment }, { scene }, prompts] = [reading, reading.moment, /** @type {number[]} */ ([])];
  for (let seq = 0; seq <= moment.at; seq++) {
    const isPrompt = scene.has(seq, PROMPT) && !scene.isOfSubagent(seq);
    if (isPrompt && moment.isLive(seq) && scene.type(seq) === "task_assigned") prompts.push(seq);
  }
  return longList("steps prompts", prompts, FIRST_PROMPTS, (some) => {
    const gists = gistsOf(reading, some);
    return some.map((seq, at) => {
      const line = h(
        "span",
        { class: "line-of-step" },
        h("span", { class: "quiet" }, String(prompts.indexOf(seq) + 1)),
        gists[at],
        whenOf(scene, seq),
      );
      return button(line, () =>
        go({ view: "conversation", find: undefined, from: scene.hash(seq) }),
      );
    });
  });
}

/** @param {Moment} moment */
function sessionFacts({ scene, at }) {
  const { flags, project, segments } = scene.data;
  // A log is not always in the order of time, as when it was imported from several files.
  let [first, last] = [-1, -1];
  for (let seq = 0; seq <= at; seq++) {
    if ((flags[seq] & (STEP | UNTIMED)) !== STEP) continue;
    if (first < 0 || scene.times[seq] < scene.times[first]) first = seq;
    if (last < 0 || scene.times[seq] >= scene.times[last]) last = seq;
  }
  const [parent] = segments[segments.findIndex(([session]) => session === scene.session) - 1] ?? [];
  return facts([
    ["Session", scene.session],
    ["Fork of", parent && linkTo({ session: parent }, parent)],
    ["Project", project],
    ["First step", first < 0 ? "no time recorded" : dateAndTimeOf(scene, first)],
    ["Last step", last !== first && dateAndTimeOf(scene, last)],
  ]);
}

/** @param {Reading} reading @param {Indicator[]} indicators */
export function drawStandingOfSession(reading, indicators) {
  const { moment } = reading;
  const { resume_from: boundary, boundary_candidate: candidate } = moment.scene.data;
  const [isNow, hasFault] = [moment.isHead && moment.scene.isWhole, moment.rootCauses.length > 0];
  const rated = indicators.filter((it) => it.value);
  const lead = hasFault
    ? "Select a fault to see what used it, and what only saw it."
    : "No live step has been judged failed or suspect.";
  return [
    h("h2", {}, moment.isHead ? "Where it stands" : "Where it stood"),
    h("p", { class: "quiet" }, lead),
    sessionFacts(moment),
    section(
      moment.rootCauses.length > 1 ? "Root causes" : "Root cause",
      stepList(reading, moment.rootCauses),
    ),
    isNow &&
      boundary !== null &&
      section(hasFault ? "Fork from" : "Last trusted step", stepList(reading, [boundary])),
    isNow &&
      hasFault &&
      candidate !== null &&
      section("A boundary, once it is trusted with its upstream", stepList(reading, [candidate])),
    section("Latest verdicts, repairs and forks", turningPoints(moment)),
    section("Prompts", promptList(reading)),
    isNow &&
      rated.length > 0 &&
      section("Indicators", facts(rated.map((it) => [it.label, drawIndicator(it)]))),
  ];
}
