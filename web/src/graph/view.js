// The execution graph: what is opened, where the camera looks, and the keyboard.

import { NotedSteps, address } from "../common/address.js";
import { Latest, button, fill, focusKey, h, iconButton, isNarrow, svg } from "../common/dom.js";
import { figure } from "../common/words.js";
import { PlaceTracker } from "../history/place.js";
import { ENTRY, STATEMENT, STEP } from "../history/scene.js";
import { tabOf } from "./box.js";
import { Camera } from "./camera.js";
import { drawGraph } from "./drawing.js";
import { gistsOfBoxes } from "./labels.js";
import { layOut } from "./layout.js";
import { outlineOf } from "./outline.js";

/** @type {Record<string, number[] | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const CAMERA_SETTLE_MS = 150;

/**
 * An agent's long chain of calls reads best downward, and so does anything on a narrow screen.
 * @param {Scene} scene
 */
function flowsDownward(scene) {
  return scene.hasModelCalls || isNarrow();
}

export class GraphView {
  placeTracker = new PlaceTracker();
  /** The step that the drawn boxes lie around, or -1 until the reader has chosen one. */
  focus = -1;
  /** @type {Map<number, Gist>} */
  gists = new Map();
  latest = new Latest();
  /** @type {{ reading: Reading, outline: Outline, layout: Layout, shape: string } | undefined} */
  shown;
  isDownward = false;
  timer = 0;

  /**
   * @param {(scene: Scene, step: number) => void} select
   * @param {boolean} isInset Whether it is one part of a page that scrolls, and has no part in the
   *   address.
   */
  constructor(select, isInset) {
    this.select = select;
    this.opened = new NotedSteps(isInset ? undefined : "open");
    this.spread = new NotedSteps(isInset ? undefined : "spread");
    this.world = svg("g");
    const arrow = {
      id: "arrow",
      markerWidth: 8,
      markerHeight: 8,
      refX: 6,
      refY: 4,
      orient: "auto",
      markerUnits: "userSpaceOnUse",
    };
    const canvas = svg(
      "svg",
      {
        role: "group",
        "aria-label": "Execution graph. Arrow keys move, Enter selects, and Space opens a step.",
        onclick: (event) => this.act(event, Boolean(event.target.closest(".tab"))),
        onkeydown: (event) => this.press(event),
        onfocusin: (event) =>
          event.target.matches(":focus-visible") && this.reveal(this.nodeAt(event)?.step),
      },
      svg("defs", {}, svg("marker", arrow, svg("path", { d: "M1 1L7 4L1 7z" }))),
      this.world,
    );
    this.camera = new Camera(canvas, this.world, isInset, () => this.notePlace());
    this.pager = h("div", { class: "pager" });
    const tools = [
      iconButton("plus", "Zoom in", () => this.camera.zoom(1.25)),
      iconButton("minus", "Zoom out", () => this.camera.zoom(0.8)),
      iconButton("fit", "Fit the whole graph", () =>
        this.camera.move((camera) => camera.framing()),
      ),
    ];
    this.element = h(
      "div",
      { class: "graph" },
      canvas,
      this.pager,
      h("div", { class: "zoom" }, tools),
    );
    new ResizeObserver(() => this.aim()).observe(this.element);
  }

  /** @param {Reading} given */
  show(given) {
    const { moment } = given;
    const reading = {
      ...given,
      selected: given.selected >= 0 && moment.scene.has(given.selected, STEP) ? given.selected : -1,
    };
    const isFirst = !this.placeTracker.last;
    const target = this.placeTracker.target(reading);
    for (const steps of [this.opened, this.spread]) steps.read(moment.scene);
    if (reading.selected >= 0 && reading.selected !== this.shown?.reading.selected) {
      const stages = moment
        .holders(reading.selected)
        .filter((step) => !moment.scene.has(step, STATEMENT | ENTRY));
      this.opened.set(moment.scene, stages, true);
    }
    if (target) this.focus = target.seq;
    // A place in the address would take a link elsewhere.
    if (target && address().from) this.placeTracker.note(target.seq);
    if (isFirst || target?.isPlace) this.camera.isFree = false;
    this.isDownward = flowsDownward(moment.scene);
    this.arrange(reading, Boolean(target) || isFirst);
  }

  /**
   * Shows one side of a comparison, downward, so that steps stand beside their partners.
   * @param {Reading} reading @param {number} focus
   */
  showComparison(reading, focus) {
    [this.focus, this.isDownward] = [focus, true];
    this.arrange(reading, true);
  }

  /**
   * Lays the graph out again if its shape has changed.
   * @param {Reading} reading
   * @param {boolean} seeksFocus Otherwise, what is in the middle of the canvas stays there.
   */
  arrange(reading, seeksFocus) {
    const [{ moment }, { camera, shown: before }] = [reading, this];
    const usual = moment.rootCauses.find((step) => moment.isLive(step)) ?? 0;
    const choices = {
      opened: this.opened.steps,
      spread: this.spread.steps,
      focus: this.focus < 0 ? usual : this.focus,
    };
    const outline = outlineOf(reading, choices);
    const shape = JSON.stringify([
      this.isDownward,
      outline.nodes.map((it) => [it.step, it.isOpen, it.members.length > 1, it.ordinal]),
      outline.files,
      outline.edges,
    ]);
    const layout =
      before?.shape === shape ? before.layout : layOut(moment.scene, outline, this.isDownward);
    const anchor = seeksFocus ? outline.focus : camera.middleStep();
    if (reading.cards !== before?.reading.cards) this.gists = new Map();
    [this.shown, camera.layout] = [{ reading, outline, layout, shape }, layout];
    this.draw();
    this.loadGists(reading, outline);

    const [from, to] = [before?.layout.boxes.get(anchor), layout.boxes.get(anchor)];
    if (from && to && (camera.isFree || layout === before?.layout)) {
      camera.shift((from.x - to.x) * camera.scale, (from.y - to.y) * camera.scale);
      if (seeksFocus && (camera.isFree || anchor === reading.selected)) camera.reveal(to);
      else if (seeksFocus) this.aim();
    } else {
      camera.isFree = false;
      this.aim();
    }
  }

  /** @param {Reading} reading @param {Outline} outline */
  async loadGists(reading, outline) {
    const isLatest = this.latest.ask();
    // The page says elsewhere that the log cannot be read.
    const gists = await gistsOfBoxes(reading, outline.nodes).catch(() => this.gists);
    if (!isLatest() || JSON.stringify([...gists]) === JSON.stringify([...this.gists])) return;
    this.gists = gists;
    this.draw();
  }

  draw() {
    if (!this.shown) return;
    const { reading, outline, layout } = this.shown;
    const [[before, earlier], [after, later]] = [outline.earlier, outline.later];
    const closeAll = () => {
      for (const noted of [this.opened, this.spread])
        noted.set(reading.moment.scene, [...noted.steps], false);
      this.turnTo(outline.focus);
      focusKey(this.world, String(this.shown?.outline.focus));
    };
    fill(this.world, drawGraph(reading, outline, layout, this.gists));
    fill(
      this.pager,
      !outline.nodes.length && h("span", { class: "quiet" }, "No step is live at this moment."),
      before > 0 &&
        button(`${figure(before)} earlier`, () => this.turnTo(earlier), {
          "data-key": "earlier",
        }),
      after > 0 &&
        button(`${figure(after)} later`, () => this.turnTo(later), { "data-key": "later" }),
      this.opened.steps.size + this.spread.steps.size > 0 && button("Close all", closeAll),
    );
  }

  /** Frames the graph, or if the reader has moved the camera, sees that a box is in sight. */
  aim() {
    const { camera, shown } = this;
    if (shown && !camera.isFree)
      camera.place(camera.framing(shown.layout.boxes.get(shown.outline.focus)));
    else if (shown)
      this.reveal(
        shown.layout.boxes.has(shown.reading.selected)
          ? shown.reading.selected
          : camera.middleStep(),
      );
  }

  notePlace() {
    clearTimeout(this.timer);
    const save = () =>
      this.element.isConnected &&
      this.camera.middleStep() >= 0 &&
      this.placeTracker.note(this.camera.middleStep());
    this.timer = setTimeout(save, CAMERA_SETTLE_MS);
  }

  /** @param {number | undefined} step */
  reveal(step) {
    const box = this.shown?.layout.boxes.get(step ?? NaN);
    if (box) this.camera.reveal(box);
  }

  /** @param {number} step */
  turnTo(step) {
    this.focus = step;
    if (this.shown) this.arrange(this.shown.reading, true);
    this.placeTracker.note(step);
  }

  /** @param {Event} event */
  nodeAt({ target }) {
    const key = target instanceof Element && target.closest(".box")?.getAttribute("data-key");
    return this.shown?.outline.nodes.find((node) => String(node.step) === key);
  }

  /** @param {Event} event @param {boolean} opens */
  act(event, opens) {
    if (!this.shown) return;
    const [node, { scene }] = [this.nodeAt(event), this.shown.reading.moment];
    const id =
      event.target instanceof Element && event.target.closest(".file")?.getAttribute("data-file");
    const file = this.shown.outline.files.find((it) => String(it.id) === id);
    if (file) this.select(scene, file.step);
    if (!node) return;
    if (node.stack !== undefined) this.spread.set(scene, [node.stack], true);
    else if (opens && tabOf(scene, node)) this.opened.set(scene, [node.step], !node.isOpen);
    else return this.select(scene, node.step);
    this.turnTo(node.step);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const [node, arrow, boxes] = [this.nodeAt(event), ARROWS[event.key], this.shown?.layout.boxes];
    const here = node && boxes?.get(node.step);
    if (!boxes || !here || !(arrow || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    if (!arrow) return this.act(event, event.key === " ");
    let [nearest, least] = [-1, Infinity];
    for (const [step, box] of boxes) {
      const dx = box.x + box.width / 2 - here.x - here.width / 2;
      const dy = box.y + box.height / 2 - here.y - here.height / 2;
      const ahead = dx * arrow[0] + dy * arrow[1];
      const distance = ahead + 3 * Math.abs(dx * arrow[1] + dy * arrow[0]);
      if (step >= 0 && ahead > 1 && distance < least) [nearest, least] = [step, distance];
    }
    if (nearest < 0) return;
    focusKey(this.world, String(nearest));
    this.reveal(nearest);
  }
}
