// A history, and one moment of it. The states are the server's: nothing here works one out.

import { DAY_MS } from "../common/words.js";

// The flags of an event, which `src/ops/viewer/flags.rs` describes.
export const STEP = 1;
export const STATEMENT = 1 << 1;
export const REUSED = 1 << 2;
export const FAILED = 1 << 3;
export const ENTRY = 1 << 4;
export const TOUCHES_FILES = 1 << 5;
export const UNTIMED = 1 << 6;
const TIMED_AT_END = 1 << 7;
export const REFUSED = 1 << 8;
export const PROMPT = 1 << 9;
export const REPLY = 1 << 10;
export const INJECTED = 1 << 11;
export const INTERRUPTION = 1 << 12;
export const CLIENT_COMMAND = 1 << 13;
export const PROCESS = 1 << 14;
export const THINKING = 1 << 15;

export const PART_EDGE = 0;
const HASH_DIGITS = 16;
const GONE = 8;
const TOLD = [
  "verdict_recorded",
  "session_forked",
  "repair_applied",
  "content_erased",
  "agentlog.gap",
];

export class Scene {
  /** @type {Map<number, number[]>} */
  remarks = new Map();
  /** @type {Map<string, string>} */
  labels = new Map();
  /** The model calls outside any run that a tool call follows. @type {Set<number>} */
  callers = new Set();
  /** The days on which its steps were taken. @type {Set<number>} */
  days = new Set();
  /** Whether any step outside a run names no agent. If so, those that name one are subagents'. */
  hasMainAgent = false;
  /** Whether any step outside a run is a model call. */
  hasModelCalls = false;
  /** @type {Moment | undefined} */
  last;

  /**
   * @param {SceneData} data
   * @param {string} session An ancestor's history ends where it was forked.
   */
  constructor(data, session = data.session_id) {
    /** @type {SceneData} */
    this.data = data;
    this.session = session;
    this.length = data.segments.find(([its]) => its === session)?.[1] ?? data.types.length;
    this.isWhole = this.length === data.types.length;
    this.times = new Float64Array(this.length);
    this.firstEdges = new Uint32Array(this.length + 1);
    for (let seq = 0, time = 0; seq < this.length; seq++) {
      this.times[seq] = time += data.gaps[seq];
      this.firstEdges[seq + 1] = this.firstEdges[seq] + data.degrees[seq];
      const subject = data.subjects[seq];
      if (subject >= 0 && !this.remarks.get(subject)?.push(seq)) this.remarks.set(subject, [seq]);
      if (this.has(seq, STEP)) this.survey(seq);
      if (this.type(seq) === "run_started")
        this.labels.set(`run ${this.run(seq)}`, this.title(seq));
      if (this.type(seq) === "agent_spawned") {
        this.labels.set(`agent ${this.agent(seq)}`, this.title(seq).replace(/^start agent ?/, ""));
      }
    }
  }

  /** Takes note of what one step says of the whole history. @param {number} step */
  survey(step) {
    if (!this.has(step, UNTIMED)) this.days.add(this.day(step));
    if (this.run(step)) return;
    this.hasMainAgent ||= !this.agent(step);
    this.hasModelCalls ||= this.type(step) === "llm_called";
    if (this.type(step) !== "tool_called") return;
    this.eachUpstream(step, (up, kind) => {
      if (kind !== PART_EDGE && this.type(up) === "llm_called") this.callers.add(up);
    });
  }

  /** The number of its day in UTC, or NaN if it has no time. @param {number} seq */
  day(seq) {
    return this.has(seq, UNTIMED) ? NaN : Math.floor(this.times[seq] / DAY_MS);
  }

  /** Whether it is no step, and is listed among the steps all the same. @param {number} seq */
  isTold(seq) {
    return TOLD.includes(this.type(seq));
  }

  /** @param {number} seq */
  isOfSubagent(seq) {
    return this.hasMainAgent && Boolean(this.agent(seq)) && !this.run(seq);
  }

  /** A path from the session's project, if it lies in that. @param {string} path */
  shortPath(path) {
    const { project } = this.data;
    const isInside =
      project && path.startsWith(project) && /^[/\\]./.test(path.slice(project.length));
    return isInside ? path.slice(project.length + 1) : path;
  }

  /** @param {number} seq */
  hash(seq) {
    return this.data.hashes.slice(seq * HASH_DIGITS, (seq + 1) * HASH_DIGITS);
  }

  /** @param {number} seq */
  type(seq) {
    return this.data.texts[this.data.types[seq]];
  }

  /** @param {number} seq */
  title(seq) {
    return this.data.texts[this.data.titles[seq]];
  }

  /** @param {number} seq */
  agent(seq) {
    return this.data.texts[this.data.agents[seq]];
  }

  /** @param {number} seq */
  run(seq) {
    return this.data.texts[this.data.runs[seq]];
  }

  /** @param {number} seq @param {number} flags */
  has(seq, flags) {
    return (this.data.flags[seq] & flags) !== 0;
  }

  /** @param {number} seq */
  parent(seq) {
    return this.data.parents[seq] < this.length ? this.data.parents[seq] : -1;
  }

  /** @param {number} seq */
  startOf(seq) {
    return this.times[seq] - (this.has(seq, TIMED_AT_END) ? this.data.durations[seq] : 0);
  }

  /** @param {string} agent */
  agentLabel(agent) {
    const role = this.labels.get(`agent ${agent}`);
    return role && role !== agent ? `${role} · ${agent.slice(-6)}` : agent || "main";
  }

  /** The event whose hash starts so, or -1. @param {string} [digits] */
  find(digits = "") {
    const [wanted, { hashes }] = [digits.slice(0, HASH_DIGITS), this.data];
    let at = wanted.length < 4 ? -1 : hashes.indexOf(wanted);
    while (at >= 0 && at % HASH_DIGITS) at = hashes.indexOf(wanted, at + 1);
    return at >= 0 && at < this.length * HASH_DIGITS ? at / HASH_DIGITS : -1;
  }

  /** @param {number} seq @param {(upstream: number, kind: number) => void} visit */
  eachUpstream(seq, visit) {
    for (let at = this.firstEdges[seq]; at < this.firstEdges[seq + 1]; at++) {
      const edge = this.data.edges[at];
      visit(seq - Math.floor(edge / 8), edge % 8);
    }
  }

  /** What happened, in a few words. @param {number} seq */
  describe(seq) {
    const [title, subject] = [this.title(seq), this.data.subjects[seq]];
    const of = subject < 0 ? "" : this.title(subject);
    switch (this.type(seq)) {
      case "verdict_recorded":
        return `${of} judged ${title}`;
      case "session_forked":
        return `forked as ${title}${of && ` at ${of}`}`;
      case "repair_applied":
        return `repair of ${of} applied`;
      case "step_amended":
        return `${of} amended`;
      case "run_started":
        return `${title} started`;
    }
    if (this.has(seq, STEP)) return title;
    return `${title.replace("agentlog.", "").replaceAll("_", " ")}${of && `: ${of}`}`;
  }

  /**
   * The nearest moment that has a frame. In a long history with many verdicts, not all do.
   * @param {number} at @param {boolean} backward
   */
  snap(at, backward = false) {
    const { frames } = this.data;
    const wanted = Math.max(0, Math.min(Number.isInteger(at) ? at : Infinity, this.length - 1));
    const index = frames.findIndex((frame) => frame.to >= wanted);
    if (frames[index].from <= wanted) return wanted;
    return backward && index > 0 ? frames[index - 1].to : frames[index].from;
  }

  /** @param {number} [wanted] By default, the head. @returns {Moment} */
  moment(wanted = NaN) {
    const at = this.snap(wanted);
    if (this.last?.at !== at) this.last = new Moment(this, at);
    return this.last;
  }
}

/** The history just after the event `at`. */
export class Moment {
  /** @param {Scene} scene @param {number} at */
  constructor(scene, at) {
    this.scene = scene;
    this.at = at;
    this.isHead = at === scene.length - 1;
    this.codes = new Uint8Array(at + 1);
    /** @type {number[]} */
    this.rootCauses = [];
    for (const frame of scene.data.frames) {
      for (const [first, count, code] of frame.changes) this.codes.fill(code, first, first + count);
      this.rootCauses = frame.root_causes.filter((step) => step <= at);
      if (frame.to >= at) break;
    }
  }

  /** @param {number} step */
  state(step) {
    return step > this.at ? "running" : this.scene.data.states[this.codes[step] % GONE];
  }

  /** @param {number} seq */
  isLive(seq) {
    return seq <= this.at && this.scene.has(seq, STEP) && this.codes[seq] < GONE;
  }

  /** The step that it ran inside, if that is live or has yet to end. @param {number} step */
  holder(step) {
    const parent = this.scene.parent(step);
    return parent > this.at || (parent >= 0 && this.isLive(parent)) ? parent : -1;
  }

  /** The steps that it ran inside, from the inside out. @param {number} step */
  holders(step) {
    const holders = [];
    for (let up = this.holder(step); up >= 0; up = this.holder(up)) holders.push(up);
    return holders;
  }

  /** Whether it is a stage or a call, and not a helper or a statement. @param {number} step */
  isMain(step) {
    const isMinor = (/** @type {number} */ seq) => this.scene.has(seq, STATEMENT | ENTRY);
    let up = this.holder(step);
    while (up >= 0 && isMinor(up)) up = this.holder(up);
    return up < 0 && !isMinor(step);
  }

  /** The verdicts, amendments, checks and repairs so far. @param {number} step */
  remarksOn(step) {
    return (this.scene.remarks.get(step) ?? []).filter((seq) => seq <= this.at);
  }

  /** Those of its remarks that amend it. @param {number} step */
  amendmentsOf(step) {
    return this.remarksOn(step).filter((seq) => this.scene.type(seq) === "step_amended");
  }

  counts() {
    /** @type {Record<string, number>} */
    const counts = {};
    for (let seq = 0; seq <= this.at; seq++) {
      if (this.isLive(seq)) counts[this.state(seq)] = (counts[this.state(seq)] ?? 0) + 1;
    }
    return counts;
  }

  /**
   * For each event: -1 if it is upstream of `step`, 1 if downstream, else 0.
   * @param {number} step
   */
  sidesOf(step) {
    const sides = new Int8Array(this.scene.length);
    for (let seq = step; seq >= 0; seq--) {
      if (seq === step || sides[seq]) this.scene.eachUpstream(seq, (up) => (sides[up] = -1));
    }
    for (let seq = step + 1; seq <= this.at; seq++) {
      this.scene.eachUpstream(seq, (up) => {
        if (up === step || sides[up] > 0) sides[seq] = 1;
      });
    }
    return sides;
  }
}
