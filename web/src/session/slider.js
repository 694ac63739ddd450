// Replays the log.

import { address, go, slide } from "../common/address.js";
import { copyLinkButton } from "../common/copy_link.js";
import { button, fill, h, iconButton } from "../common/dom.js";
import { figure, signOf } from "../common/words.js";
import { dateAndTimeOf } from "../history/marks.js";
import { STEP } from "../history/scene.js";

const BEAT = 450;
const MAX_BEATS = 120;
const MARK_PLACES = 90;

/**
 * The sign and look of an event that is marked on the track.
 * @param {Scene} scene @param {number} seq
 */
function markOf(scene, seq) {
  const [type, title] = [scene.type(seq), scene.title(seq)];
  if (type === "session_forked") return { sign: "↳", look: "fork", rank: 3 };
  if (type === "repair_applied") return { sign: "±", look: "fork", rank: 2 };
  if (type !== "verdict_recorded" || title === "not_pipeline_step") return null;
  return { sign: signOf(title), look: title, rank: title === "trusted" ? 1 : 4 };
}

export class Slider {
  /** The moments worth stopping at. @type {number[]} */
  stops = [];
  /** @type {Moment | undefined} */
  moment;
  timer = 0;

  constructor() {
    const oninput = () => {
      const wanted = this.range.valueAsNumber;
      this.pause();
      this.moveTo(wanted);
    };
    this.range = h("input", { type: "range", min: 0, "aria-label": "Moment in the log", oninput });
    this.marks = h("div", { class: "marks", "aria-hidden": "true" });
    this.controls = h("div", { class: "controls" });
    this.caption = h("div", { class: "caption" });
    this.element = h(
      "section",
      { class: "slider", "aria-label": "Replay" },
      this.controls,
      h("div", { class: "track" }, this.marks, this.range),
      this.caption,
      // The latest moment is named too, since the session may go on.
      copyLinkButton("this moment", () => ({ at: String(this.moment?.at ?? "") })),
    );
  }

  /** @param {Moment} moment */
  show(moment) {
    const { scene, at, isHead } = moment;
    if (scene !== this.moment?.scene) this.survey(scene);
    this.moment = moment;
    this.range.max = String(scene.length - 1);
    this.range.value = String(at);
    this.range.setAttribute("aria-valuetext", `Event ${at}: ${scene.describe(at)}`);
    const toggle = this.timer
      ? iconButton("pause", "Pause", () => this.pause())
      : iconButton("play", "Replay", () => this.play());
    toggle.dataset.key = "play";
    fill(
      this.controls,
      iconButton("back", "Previous stop", () => this.hop(-1)),
      toggle,
      iconButton("forward", "Next stop", () => this.hop(1)),
    );
    fill(
      this.caption,
      h(
        "div",
        {},
        h("strong", {}, scene.describe(at)),
        h(
          "span",
          { class: "quiet" },
          `${figure(at + 1)} of ${figure(scene.length)} · ${dateAndTimeOf(scene, at)}`,
        ),
      ),
      button("Latest", () => slide({ at: undefined }), { "aria-disabled": String(isHead) }),
    );
  }

  /** @param {Scene} scene */
  survey(scene) {
    const [head, places] = [scene.moment(), new Map()];
    this.stops = [];
    for (let seq = 0; seq < scene.length; seq++) {
      const mark = markOf(scene, seq);
      const place = Math.round((seq / Math.max(1, scene.length - 1)) * MARK_PLACES);
      if (
        mark ||
        (scene.has(seq, STEP) && head.isLive(seq) && head.isMain(seq)) ||
        scene.type(seq) === "run_finished"
      )
        this.stops.push(seq);
      if (!mark) continue;
      // A fork comes hard on the verdict that led to it, and both should show.
      const free =
        mark.rank > 1 && places.get(place)?.rank > 1 && places.get(place).sign !== mark.sign
          ? place + 1
          : place;
      if (mark.rank > (places.get(free)?.rank ?? 0)) places.set(free, { ...mark, seq });
    }
    const marks = [...places].map(([place, { sign, look, seq }]) => {
      const mark = h(
        "span",
        { class: look, title: scene.describe(seq), onclick: () => this.moveTo(seq) },
        sign,
      );
      mark.style.left = `${(place / MARK_PLACES) * 100}%`;
      return mark;
    });
    fill(this.marks, marks);
  }

  /** @param {number} wanted */
  moveTo(wanted) {
    if (!this.moment) return;
    const { scene, at } = this.moment;
    const to = scene.snap(wanted, wanted < at);
    if (to === at) return;
    // Only the move away from the latest moment is one to go back from. The address knows of a move
    // before it is drawn.
    (address().at ? slide : go)({
      at: to === scene.length - 1 ? undefined : String(to),
      from: undefined,
    });
  }

  /** @param {number} count */
  hop(count) {
    const at = this.moment?.at ?? 0;
    const from =
      count > 0
        ? this.stops.findLastIndex((seq) => seq <= at)
        : this.stops.findLastIndex((seq) => seq < at) + 1;
    this.moveTo(this.stops[from + count] ?? (count > 0 ? Infinity : 0));
  }

  play() {
    if (this.moment?.isHead) this.moveTo(this.stops[0] ?? 0);
    const stride = Math.ceil(this.stops.length / MAX_BEATS) || 1;
    this.timer = setInterval(
      () => (this.moment?.isHead || !this.element.isConnected ? this.pause() : this.hop(stride)),
      BEAT,
    );
    if (this.moment) this.show(this.moment);
  }

  pause() {
    if (!this.timer) return;
    clearInterval(this.timer);
    this.timer = 0;
    if (this.moment) this.show(this.moment);
  }
}
