// One session: its views, its panel and its slider, all drawn from the address.

import { address, go, slide } from "../common/address.js";
import { Latest, button, fill, h } from "../common/dom.js";
import { poll } from "../common/poll.js";
import { badge, clippedInMiddle, isBad, tally } from "../common/words.js";
import { Cards } from "../history/cards.js";
import { FaultReach } from "../history/fault.js";
import { STEP } from "../history/scene.js";
import { Panel } from "../panel/panel.js";
import { Cautions } from "./cautions.js";
import { Integrity } from "./integrity.js";
import { Slider } from "./slider.js";
import { hasConversation, usualView, viewsOf } from "./views.js";

/**
 * What decides whether content that was read before may still be shown.
 * @param {Verification} verification
 */
function contentState({ ok, content }) {
  return [ok, content.erased, content.copied].join();
}

export class SessionPage {
  /** @type {Scene | undefined} */
  scene;
  /** Whether to load the history again even if it has the same head. */
  isStale = false;
  /** Why the history cannot be loaded. The frame shows that. */
  failure = "";
  view = "";
  usualView = "";
  /** The checks of the files, once they have started. @type {Promise<void> | undefined} */
  checking;
  loading = new Latest();
  drawing = new Latest();
  heading = h("h1");
  bar = h("nav", { "aria-label": "Views" });
  stage = h("div", { class: "stage" });
  slider = new Slider();

  /** @param {Source} source @param {string} session */
  constructor(source, session) {
    this.source = source;
    this.session = session;
    this.cards = new Cards(source, session);
    this.cautions = new Cautions(source);
    this.views = viewsOf(source, session);
    this.panel = new Panel(source, () => this.load());
    this.integrity = new Integrity(source, session, (before) => this.onVerified(before));
    /** @type {HTMLInputElement} */
    this.query = h("input", {
      type: "search",
      maxlength: 200,
      placeholder: "Search this session  /",
      "aria-label": "Search this session",
      onkeydown: (event) => event.key === "Enter" && go({ find: this.query.value }),
      oninput: () => !this.query.value && slide({ find: undefined }),
    });
    this.tools = this.query;
    this.setTitle(session);
    const top = h(
      "div",
      { class: "session-heading" },
      this.heading,
      this.panel.toggle,
      this.integrity.element,
    );
    this.element = h(
      "div",
      { class: "session" },
      top,
      this.bar,
      this.cautions.element,
      this.stage,
      this.panel.element,
      this.slider.element,
    );
  }

  /** @param {string} title */
  setTitle(title) {
    // A fork has the title of its parent.
    const id =
      title !== this.session &&
      h("span", { class: "quiet small" }, clippedInMiddle(this.session, 20));
    fill(this.heading, h("span", { class: "one-line", title }, title), " ", id);
    document.title = `${title} · agentlog`;
  }

  async refresh() {
    try {
      await this.load();
      this.failure = "";
    } catch (error) {
      [this.isStale, this.failure] = [true, error instanceof Error ? error.message : ""];
      throw error;
    } finally {
      this.drawWarnings();
      // It starts after the first screen, which then has the server to itself.
      const check = () => this.integrity.check();
      this.checking ??= this.source.file ? check() : poll(this.element, check, 0);
    }
  }

  /** Loads the history again if it has changed. */
  async load() {
    const { source, session, scene: before } = this;
    if (before && !this.isStale && (await source.heads(session)) === before.data.heads) {
      return this.views[this.view]?.view.refresh?.();
    }
    const isLatest = this.loading.ask();
    this.isStale = false;
    const [scene, canWrite] = await Promise.all([
      source.scene(session, address().at),
      source.canWrite(),
    ]);
    if (!isLatest() || !this.element.isConnected) return;
    this.cautions.follow(scene);
    if (this.cautions.lost) this.cards = new Cards(source, session);
    [this.scene, this.panel.canWrite] = [scene, canWrite];
    this.usualView ||= usualView(scene);
    this.setTitle((scene.isWhole && scene.data.title) || session);
    await this.show();
  }

  /** @param {Verification | undefined} before */
  onVerified(before) {
    const { result } = this.integrity;
    if (before && result && contentState(before) !== contentState(result)) {
      [this.cards, this.isStale] = [new Cards(this.source, this.session), true];
    }
    this.drawWarnings();
  }

  drawWarnings() {
    const { cautions, integrity } = this;
    cautions.draw(integrity.result, this.failure);
    fill(integrity.gaps, cautions.gaps.length > 0 && badge("tainted", "Record has gaps"));
  }

  /** What a link to this view needs, besides the address. */
  place() {
    return this.view === "found"
      ? {}
      : { view: this.view, ...this.views[this.view]?.view.placeForLink?.() };
  }

  /** @param {Moment} moment @param {number} selected */
  async faultAt(moment, selected) {
    const { scene } = moment;
    if (selected < 0 || !scene.has(selected, STEP) || !isBad(moment.state(selected))) return null;
    const users = await this.cards.faultUsers(scene, selected).catch(() => null);
    return users && new FaultReach(moment, selected, users);
  }

  /** @param {Moment} moment */
  drawBar(moment) {
    const tabs = Object.entries(this.views).map(([name, { tab }]) => {
      // With a step selected, the other view opens at that step, and else at the reader's place.
      const open = () =>
        go({ view: name, find: undefined, ...(address().step && { from: undefined }) });
      const isOffered =
        tab && (name !== "conversation" || name === this.view || hasConversation(moment.scene));
      return (
        isOffered &&
        button(tab, open, { class: "tab", "aria-current": name === this.view && "page" })
      );
    });
    const counts =
      !this.views[this.view].isWide &&
      h(
        "div",
        { class: "row end tally", role: "group", "aria-label": "Live steps" },
        tally(moment.counts()),
      );
    fill(this.bar, h("div", { class: "tabs" }, tabs), counts);
  }

  async show() {
    const [{ scene }, place, isLatest] = [this, address(), this.drawing.ask()];
    if (!scene || place.session !== this.session) return;
    const [moment, selected] = [scene.moment(Number(place.at)), scene.find(place.step)];
    const fault = await this.faultAt(moment, selected);
    if (!isLatest()) return;
    const isKnown = Object.hasOwn(this.views, place.view ?? "") && place.view !== "found";
    this.view = place.find ? "found" : (isKnown && place.view) || this.usualView;
    const { view, isWide } = this.views[this.view];
    this.drawBar(moment);
    if (document.activeElement !== this.query) this.query.value = place.find ?? "";
    Object.assign(this.element.dataset, { view: this.view, width: isWide ? "wide" : "shared" });
    if (this.stage.firstChild !== view.element) {
      fill(this.stage, view.element);
      view.placeTracker?.forget();
      view.onAttached?.();
    }
    const reading = { moment, selected, cards: this.cards, fault };
    if (!isWide) {
      this.slider.show(moment);
      this.panel.show(reading, this.view !== "graph");
    }
    await view.show(reading);
  }
}
