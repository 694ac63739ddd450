// The side panel: the selected event, or else where the session stands.

import { forkDialog, judgeDialog } from "./actions.js";
import { go } from "./address.js";
import { section } from "./content.js";
import { Latest, button, fill, h, iconButton } from "./dom.js";
import { evidenceOf } from "./evidence.js";
import { PART_EDGE, REUSED, STATEMENT, STEP, UNTIMED } from "./scene.js";
import { indicatorOf } from "./sessions.js";
import { badge, counted, isBad, problem, span, utc } from "./words.js";

const MAX_LINKS = 8;

/** @typedef {import("./scene.js").Moment} PanelMoment */

/** @param {PanelMoment} moment @param {number[]} steps */
function stepList(moment, steps) {
  const { scene } = moment;
  const link = (/** @type {number} */ step) =>
    h(
      "li",
      {},
      button(
        [
          badge(moment.state(step)),
          h("span", {}, scene.title(step)),
          h("code", {}, scene.hash(step).slice(0, 8)),
        ],
        () => go({ step: scene.hash(step) }),
      ),
    );
  const more =
    steps.length > MAX_LINKS &&
    h("li", { class: "quiet small" }, `and ${counted(steps.length - MAX_LINKS, "more step")}`);
  return steps.length > 0 && h("ul", { class: "steps" }, steps.slice(0, MAX_LINKS).map(link), more);
}

/** Why it has its state, and what that does to others. @param {PanelMoment} moment @param {number} step */
function reasons(moment, step) {
  const { scene } = moment;
  const [state, sides] = [moment.state(step), moment.reach(step)];
  const where = (/** @type {number} */ side, /** @type {(seq: number) => boolean} */ test) => {
    const found = [];
    for (let seq = 0; seq <= moment.at; seq++)
      if (sides[seq] === side && test(seq)) found.push(seq);
    return found;
  };
  const causes = where(-1, (seq) => moment.rootCauses.includes(seq));
  const bad = causes.length ? causes : where(-1, (seq) => isBad(moment.state(seq)));
  const ground =
    moment.isHead && scene.isWhole ? scene.data.subjects[scene.data.grounds[step]] : undefined;
  const downstream = where(1, (seq) => moment.isLive(seq) && moment.state(seq) === "tainted");
  return [
    section(causes.length ? "Root cause" : "Tainted by", stepList(moment, bad)),
    state === "provisional" &&
      section(
        "Waits for a verdict on",
        stepList(
          moment,
          where(-1, (seq) => moment.state(seq) === "unreviewed"),
        ),
      ),
    ground !== undefined &&
      ground !== step &&
      section("Covered by the verdict on", stepList(moment, [ground])),
    isBad(state) &&
      section(`Taints ${counted(downstream.length, "step")}`, stepList(moment, downstream)),
  ];
}

/** @param {PanelMoment} moment @param {number} step */
function neighbours(moment, step) {
  const { scene } = moment;
  const [used, parts, users] = /** @type {number[][]} */ ([[], [], []]);
  scene.eachUpstream(step, (up, kind) =>
    kind === PART_EDGE ? !scene.has(up, STATEMENT) && parts.push(up) : used.push(up),
  );
  for (let later = step + 1; later <= moment.at; later++) {
    scene.eachUpstream(later, (up) => up === step && moment.isLive(later) && users.push(later));
  }
  return [
    section("Used", stepList(moment, used)),
    section("Helpers", stepList(moment, parts)),
    section("Used by", stepList(moment, users)),
  ];
}

/** The latest first. Each leads to its own moment. @param {PanelMoment} moment */
function turningPoints({ scene, at }) {
  const entries = [];
  for (let seq = at; seq >= 0 && entries.length < MAX_LINKS; seq--) {
    const [type, title, subject] = [scene.type(seq), scene.title(seq), scene.data.subjects[seq]];
    const isVerdict = type === "verdict_recorded" && title !== "not_pipeline_step";
    if (!isVerdict && type !== "session_forked" && type !== "repair_applied") continue;
    const label = isVerdict
      ? [badge(title), h("span", {}, scene.title(subject))]
      : [
          h("span", { class: "flag" }, type === "session_forked" ? "fork" : "repair"),
          h("span", {}, scene.describe(seq)),
        ];
    const visit = () =>
      go({
        at: seq === scene.length - 1 ? undefined : String(seq),
        step: scene.hash(isVerdict ? subject : seq),
      });
    entries.push(
      h("li", {}, button([label, h("code", {}, utc(scene.times[seq]).slice(11, 19))], visit)),
    );
  }
  return entries.length > 0 && h("ul", { class: "steps" }, entries);
}

export class Panel {
  element = h("aside", { "aria-label": "Details", tabindex: -1 });
  latest = new Latest();
  selected = -1;
  canWrite = false;
  /** @type {Overview | undefined} */
  overview;

  /** @param {Source} source @param {() => Promise<void>} reload */
  constructor(source, reload) {
    this.source = source;
    this.reload = reload;
  }

  /** @param {PanelMoment} moment @param {number} seq */
  async show(moment, seq) {
    const [isLatest, isNew] = [this.latest.ask(), seq !== this.selected];
    const hadKeyboard = this.element.contains(document.activeElement);
    let parts;
    try {
      parts = seq < 0 ? this.standing(moment) : await this.details(moment, seq);
    } catch (error) {
      parts = problem(error);
    }
    // What has not changed is left alone, with its scrolling and its selected text.
    const fresh = h("div", {}, parts);
    if (!isLatest() || (!isNew && fresh.textContent === this.element.textContent)) return;
    this.selected = seq;
    fill(this.element, fresh);
    if (isNew) this.element.scrollTop = 0;
    if (hadKeyboard && !this.element.contains(document.activeElement)) this.element.focus();
  }

  /** @param {PanelMoment} moment */
  standing(moment) {
    const { resume_from: boundary, boundary_candidate: candidate } = moment.scene.data;
    const [isNow, hasFault] = [moment.isHead && moment.scene.isWhole, moment.rootCauses.length > 0];
    const indicators = this.overview?.indicators.filter((it) => it.value) ?? [];
    return [
      h("h2", {}, moment.isHead ? "Where it stands" : "Where it stood"),
      h(
        "p",
        { class: "quiet" },
        hasFault
          ? "Select a step to see what it rests on, and what it taints."
          : "No live step has been judged failed or suspect.",
      ),
      section(
        moment.rootCauses.length > 1 ? "Root causes" : "Root cause",
        stepList(moment, moment.rootCauses),
      ),
      isNow &&
        boundary !== null &&
        section(hasFault ? "Resume from" : "Last trusted step", stepList(moment, [boundary])),
      isNow &&
        hasFault &&
        candidate !== null &&
        section("A boundary, once it is trusted with its upstream", stepList(moment, [candidate])),
      section("Latest verdicts, repairs and forks", turningPoints(moment)),
      isNow &&
        indicators.length > 0 &&
        section(
          "Indicators",
          h(
            "dl",
            { class: "facts" },
            indicators.map((it) => [h("dt", {}, it.label), h("dd", {}, indicatorOf(it))]),
          ),
        ),
    ];
  }

  /** @param {PanelMoment} moment @param {number} seq */
  async details(moment, seq) {
    const { scene } = moment;
    const close = iconButton("close", "Close the details", () => go({ step: undefined }));
    const heading = h("header", {}, h("h2", {}, scene.describe(seq)), close);
    if (seq > moment.at) {
      return [
        heading,
        h("p", { class: "quiet" }, "At this moment it has not been recorded yet."),
        button("Go to its moment", () => go({ at: String(seq) })),
      ];
    }
    const { sections, record, details, outcome } = await evidenceOf(this.source, moment, seq);
    const [isStep, duration, subject] = [
      scene.has(seq, STEP),
      scene.data.durations[seq],
      scene.data.subjects[seq],
    ];
    const flags = [
      moment.rootCauses.includes(seq) && "root cause",
      scene.has(seq, REUSED) && "reused",
      isStep && !moment.isLive(seq) && "no longer live",
    ];
    const facts = [
      ["Event", `${scene.hash(seq).slice(0, 12)} · ${scene.type(seq)}`],
      ["Agent", scene.agent(seq) && scene.agentLabel(scene.agent(seq))],
      ["Time", !scene.has(seq, UNTIMED) && utc(scene.times[seq])],
      ["Outcome", [outcome, duration > 0 && `took ${span(duration)}`].filter(Boolean).join(", ")],
      ["Details", isStep && details.join(", ")],
    ];
    return [
      heading,
      isStep &&
        h(
          "div",
          { class: "row" },
          badge(moment.state(seq)),
          flags.map((it) => it && h("span", { class: "flag" }, it)),
          this.canWrite && this.actions(moment, seq),
        ),
      h(
        "dl",
        { class: "facts" },
        facts.map(([label, text]) => text && [h("dt", {}, label), h("dd", {}, text)]),
      ),
      subject >= 0 && section("About", stepList(moment, [subject])),
      isStep && reasons(moment, seq),
      sections,
      isStep && neighbours(moment, seq),
      record,
    ];
  }

  /** @param {PanelMoment} moment @param {number} step */
  actions(moment, step) {
    if (!moment.isHead)
      return h("span", { class: "end quiet small" }, "Go to Latest to judge or fork");
    return h(
      "span",
      { class: "end" },
      button("Judge…", () => judgeDialog(this.source, moment, step, this.reload)),
      moment.isLive(step) &&
        button("Fork here…", () => forkDialog(this.source, moment, step), {
          class: moment.state(step) === "trusted" && "primary",
        }),
    );
  }
}
