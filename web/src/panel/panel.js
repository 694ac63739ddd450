// The side panel: the selected event, or else where the session stands.

import { address, go } from "../common/address.js";
import { copyLinkButton } from "../common/copy_link.js";
import { Latest, button, fill, focusKey, h, iconButton } from "../common/dom.js";
import { facts, flag, section } from "../common/parts.js";
import { badge, problem, span } from "../common/words.js";
import { dateAndTimeOf } from "../history/marks.js";
import { REUSED, STEP } from "../history/scene.js";
import { evidenceOf } from "./evidence.js";
import { forkDialog } from "./fork_dialog.js";
import { judgeDialog } from "./judge_dialog.js";
import { neighboursOf, reasonsOf } from "./relations.js";
import { drawStandingOfSession } from "./standing.js";
import { stepList } from "./step_list.js";

/** Its text, without what is filled in later. @param {HTMLElement} element */
function settledText(element) {
  const copy = /** @type {HTMLElement} */ (element.cloneNode(true));
  copy.querySelectorAll(".gist").forEach((gist) => gist.remove());
  return copy.textContent;
}

export class Panel {
  element = h("aside", { "aria-label": "Details", tabindex: 0 });
  /** On a narrow screen the panel is closed while no step is selected, and this opens it. */
  toggle = button("Summary", () => this.setOpen(!this.element.classList.contains("open")), {
    class: "summary-toggle",
  });
  latest = new Latest();
  canWrite = false;
  /** What is drawn. @type {{ reading: Reading, text: string | null } | undefined} */
  drawn;
  /**
   * The control that selected the step, to which the keyboard goes back.
   * @type {string | null | undefined}
   */
  opener;
  /** @type {{ scene: Scene, indicators: Indicator[] } | undefined} */
  rated;

  /** @param {Source} source @param {() => Promise<void>} reload */
  constructor(source, reload) {
    this.source = source;
    this.reload = reload;
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    this.element.classList.toggle("open", isOpen);
    this.toggle.setAttribute("aria-expanded", String(isOpen));
  }

  /**
   * @param {Reading} reading
   * @param {boolean} takesKeyboard Whether a newly selected step moves the keyboard here, as it
   *   should from a long list.
   */
  async show(reading, takesKeyboard) {
    const [{ selected, cards }, before, isLatest] = [reading, this.drawn, this.latest.ask()];
    const isNew = selected !== before?.reading.selected;
    if (isNew) this.setOpen(Boolean(address().step));
    const parts = await (selected < 0 ? this.standing(reading) : this.details(reading)).catch(
      problem,
    );
    const fresh = h("div", {}, parts);
    const text = settledText(fresh);
    // What has not changed is left alone, with its scrolling and all that the reader opened.
    if (!isLatest() || (!isNew && text === before.text && cards === before.reading.cards)) return;
    const active = document.activeElement;
    const hadKeyboard = this.element.contains(active);
    this.drawn = { reading, text };
    fill(this.element, fresh);
    if (isNew) this.element.scrollTop = 0;
    if (isNew && selected >= 0 && !hadKeyboard) this.opener = active?.getAttribute("data-key");
    const isOpenedByKey =
      isNew && selected >= 0 && takesKeyboard && active?.matches("button:focus-visible");
    if (isOpenedByKey || (hadKeyboard && !this.element.contains(document.activeElement)))
      this.element.focus();
    if (isNew && selected < 0 && hadKeyboard && this.opener) focusKey(document.body, this.opener);
  }

  /** @param {Reading} reading */
  async standing(reading) {
    const { scene } = reading.moment;
    const known = this.rated?.indicators ?? [];
    // They take a pass over the log, for which the first screen does not wait.
    if (this.rated?.scene !== scene) {
      this.rated = { scene, indicators: known };
      const onRated = (/** @type {Indicator[]} */ indicators) => {
        if (this.rated?.scene === scene) this.rated.indicators = indicators;
        if (this.drawn && this.drawn.reading.selected < 0 && !address().step)
          this.show(this.drawn.reading, false);
      };
      this.source.indicators(scene.session).then(onRated, () => {});
    }
    const isUnknown = Boolean(address().step);
    return [
      isUnknown && problem("This link names a step that the session does not have."),
      drawStandingOfSession(reading, known),
    ];
  }

  /** @param {Reading} reading */
  async details(reading) {
    const { moment, selected: seq } = reading;
    const { scene } = moment;
    const copy = copyLinkButton("this step", () => ({ from: undefined }));
    const close = iconButton("close", "Close the details", () => go({ step: undefined }));
    const heading = h(
      "div",
      { class: "panel-heading" },
      h("h2", {}, scene.describe(seq)),
      copy,
      close,
    );
    if (seq > moment.at) {
      const visit = button("Go to its moment", () => go({ at: String(seq) }));
      return [
        heading,
        h("p", { class: "quiet" }, "At this moment it has not been recorded yet."),
        visit,
      ];
    }
    const [isStep, duration, subject] = [
      scene.has(seq, STEP),
      scene.data.durations[seq],
      scene.data.subjects[seq],
    ];
    const [{ judged, sections, record, card }, reasons] = await Promise.all([
      evidenceOf(reading),
      isStep && reasonsOf(reading),
    ]);
    const flags = [
      moment.rootCauses.includes(seq) && flag("root cause"),
      scene.has(seq, REUSED) && flag("reused"),
      !moment.isLive(seq) && flag("no longer live"),
    ];
    return [
      heading,
      isStep &&
        h(
          "div",
          { class: "row" },
          badge(moment.state(seq)),
          flags,
          this.canWrite && this.actions(reading),
        ),
      facts([
        ["Event", `${scene.hash(seq).slice(0, 12)} · ${scene.type(seq)}`],
        ["Agent", scene.agent(seq) && scene.agentLabel(scene.agent(seq))],
        ["Time", dateAndTimeOf(scene, seq)],
        [
          "Outcome",
          [card.outcome, duration > 0 && `took ${span(duration)}`].filter(Boolean).join(", "),
        ],
        ["Details", card.details.join(", ")],
      ]),
      subject >= 0 && section("About", stepList(reading, [subject])),
      judged,
      reasons,
      sections,
      isStep && neighboursOf(reading),
      record,
    ];
  }

  /** @param {Reading} reading */
  actions({ moment, selected: step }) {
    const { source } = this;
    if (source.file) return null;
    if (!moment.isHead)
      return h("span", { class: "end quiet small" }, "Go to Latest to judge or fork");
    const fork = button("Fork here…", () => forkDialog(source, moment, step), {
      class: moment.state(step) === "trusted" && "primary",
    });
    return h(
      "span",
      { class: "end" },
      button("Judge…", () => judgeDialog(source, moment.scene, step, this.reload)),
      moment.isLive(step) && fork,
    );
  }
}
