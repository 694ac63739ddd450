// One session: its views, its panel and its slider, all drawn from the address.

import { address, go, slide } from "./address.js";
import { Latest, button, fill, h } from "./dom.js";
import { ForksView } from "./forks.js";
import { GraphView } from "./graph.js";
import { Panel } from "./panel.js";
import { SearchView } from "./search.js";
import { Slider } from "./slider.js";
import { TimelineView } from "./timeline.js";
import { badge, counted, notices, problem, tally } from "./words.js";

const VIEWS = { graph: "Graph", timeline: "Timeline", forks: "Forks" };

export class SessionPage {
  /** @type {import("./scene.js").Scene | undefined} */
  scene;
  usualView = "graph";
  latest = new Latest();
  /** @type {string[]} */
  damage = [];

  /** @param {Source} source @param {string} session */
  constructor(source, session) {
    this.source = source;
    this.session = session;
    const select = (/** @type {number} */ seq) => go({ step: this.scene?.hash(seq) });
    this.graph = new GraphView(source, select);
    this.timeline = new TimelineView(source, select);
    this.forks = new ForksView(source);
    this.found = new SearchView(source);
    this.panel = new Panel(source, () => this.refresh());
    this.slider = new Slider();
    this.seal = h("span", { role: "status" });
    const onkeydown = (/** @type {KeyboardEvent} */ event) =>
      event.key === "Enter" && go({ find: this.query.value || undefined });
    const oninput = () => !this.query.value && slide({ find: undefined });
    this.query = h("input", {
      type: "search",
      maxlength: 200,
      placeholder: "Search events and content  /",
      "aria-label": "Search events and content",
      onkeydown,
      oninput,
    });
    this.tools = h(
      "div",
      { class: "tools" },
      h("span", { class: "quiet" }, "/"),
      h("h1", {}, session),
      this.seal,
      h("span", { class: "end" }),
      this.query,
    );
    this.bar = h("nav", { "aria-label": "Views" });
    this.warnings = h("div", { class: "warnings" });
    this.stage = h("div", { class: "stage" });
    this.element = h(
      "main",
      { class: "session" },
      this.bar,
      this.warnings,
      this.stage,
      this.panel.element,
      this.slider.element,
    );
  }

  async refresh() {
    try {
      await this.load();
    } catch (error) {
      // What is on the screen can no longer be vouched for, and is loaded again when it can be.
      if (this.scene) this.scene.data.heads = "";
      fill(this.seal, badge("tainted", "Not verified"));
      throw error;
    }
  }

  /** Loads the history again if it has changed. */
  async load() {
    const { source, session } = this;
    const heads = this.scene && (await source.heads(session));
    if (this.scene && heads === this.scene.data.heads) return this.forks.refresh();
    const isLatest = this.latest.ask();
    const [scene, canWrite] = await Promise.all([
      source.scene(session, address().at),
      source.canWrite(),
    ]);
    if (!isLatest()) return;
    if (!this.scene && !scene.data.runs.some(Boolean) && scene.data.texts.includes("llm_called"))
      this.usualView = "timeline";
    [this.scene, this.panel.canWrite] = [scene, canWrite];
    fill(this.seal, badge("running", "verifying"));
    this.show();
    const [verification, overview] = await Promise.all([
      source.verification(session),
      source.overview(session).catch(() => undefined),
    ]);
    if (!isLatest()) return;
    const good = source.file ? "Log verified when exported" : "Log verified";
    fill(this.seal, verification.ok ? badge("trusted", good) : badge("failed", "Log damaged"));
    this.seal.title = verification.sessions
      .map((it) => `${counted(it.events, "event")} and their content checked, up to ${it.head}`)
      .join();
    [this.damage, this.panel.overview] = [verification.damage, overview];
    this.drawWarnings(verification.warnings);
    if (address().session === session && scene.find(address().step) < 0)
      this.panel.show(scene.moment(Number(address().at)), -1);
  }

  /** @param {string[]} more */
  drawWarnings(more) {
    const doubts = this.scene?.isWhole ? this.scene.data.warnings : [];
    fill(this.warnings, this.damage.map(problem), notices([...new Set([...doubts, ...more])]));
  }

  show() {
    const { scene } = this;
    const place = address();
    if (!scene || place.session !== this.session) return;
    const [moment, selected] = [scene.moment(Number(place.at)), scene.find(place.step)];
    const view = place.find
      ? "found"
      : Object.hasOwn(VIEWS, place.view ?? "")
        ? place.view
        : this.usualView;
    const tabs = Object.entries(VIEWS).map(([name, label]) =>
      button(label, () => go({ view: name, find: undefined }), {
        class: "tab",
        "aria-current": name === view && "page",
      }),
    );
    fill(
      this.bar,
      tabs,
      h(
        "div",
        { class: "row end", "aria-label": "Live steps" },
        view !== "forks" && tally(moment.counts()),
      ),
    );
    if (document.activeElement !== this.query) this.query.value = place.find ?? "";
    if (!this.warnings.firstChild) this.drawWarnings([]);
    this.element.dataset.view = view;
    const { element } =
      view === "found"
        ? this.found
        : view === "forks"
          ? this.forks
          : view === "timeline"
            ? this.timeline
            : this.graph;
    if (this.stage.firstChild !== element) fill(this.stage, element);
    if (view === "forks") return void this.forks.show(scene, place.with);
    if (place.find) this.found.show(scene, place.find, selected);
    else (view === "timeline" ? this.timeline : this.graph).show(moment, selected);
    this.slider.show(moment);
    this.panel.show(moment, selected);
  }
}
