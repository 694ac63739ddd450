// The execution graph: what is opened, what is lit, and the keyboard.

import { boxSize, drawBox, hasGist, tabOf } from "./box.js";
import { Camera } from "./camera.js";
import { button, fill, focusKey, h, iconButton, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { outlineOf } from "./outline.js";
import { STEP } from "./scene.js";
import { clipped, figure, isBad } from "./words.js";

/** @type {Record<string, number[] | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class GraphView {
  choices = { opened: new Set(), spread: new Set(), selected: -1, focus: -1 };
  /** @type {Map<number, string>} */
  gists = new Map();
  /** @type {{ moment: import("./scene.js").Moment, outline: Outline, layout: Layout, shape: string } | undefined} */
  shown;

  /** @param {Source} source @param {(step: number) => void} select */
  constructor(source, select) {
    this.source = source;
    this.select = select;
    this.world = svg("g");
    const head = svg("path", { d: "M1 1L7 4L1 7z" });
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
        "aria-label": "Execution graph. Arrow keys move, Enter selects, and Space opens a stage.",
        onclick: (event) => this.act(event, Boolean(event.target.closest(".tab"))),
        onkeydown: (event) => this.press(event),
      },
      svg("defs", {}, svg("marker", arrow, head)),
      this.world,
    );
    this.camera = new Camera(canvas, this.world);
    this.pager = h("div", { class: "pager" });
    const tools = [
      iconButton("plus", "Zoom in", () => this.camera.zoom(1.25)),
      iconButton("minus", "Zoom out", () => this.camera.zoom(0.8)),
      iconButton("fit", "Fit the whole graph", () => this.fit()),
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

  /** @param {import("./scene.js").Moment} moment @param {number} selected */
  show(moment, selected) {
    const { choices } = this;
    const step = selected >= 0 && moment.scene.has(selected, STEP) ? selected : -1;
    const isNew = step !== choices.selected;
    choices.selected = step;
    if (isNew) choices.focus = step;
    if (isNew && step >= 0) {
      for (let up = moment.holder(step); up >= 0; up = moment.holder(up)) choices.opened.add(up);
    }
    if (this.shown?.moment.scene !== moment.scene) this.gists.clear();
    const [before, isStill] = [this.shown?.shape, this.shown?.moment === moment];
    this.arrange(moment);
    if (!isStill || before !== this.shown?.shape) this.aim();
    if (isNew) this.reveal(step);
  }

  /** @param {import("./scene.js").Moment} moment */
  arrange(moment) {
    const usual =
      moment.rootCauses.find((it) => moment.isLive(it)) ?? (moment.isHead ? 0 : moment.at);
    const { focus } = this.choices;
    const isThere = focus >= 0 && (moment.isLive(focus) || moment.isHead);
    const outline = outlineOf(moment, { ...this.choices, focus: isThere ? focus : usual });
    const shape = JSON.stringify([
      outline.nodes.map((it) => [it.step, it.isOpen, it.members.length > 1]),
      outline.edges,
    ]);
    const layout =
      this.shown?.shape === shape
        ? this.shown.layout
        : layOut(moment.scene, outline, (node) => boxSize(moment, node));
    this.shown = { moment, outline, layout, shape };
    this.draw();
    this.loadGists(moment, outline).catch(() => {});
  }

  /** @param {import("./scene.js").Moment} moment @param {Outline} outline */
  async loadGists(moment, outline) {
    const steps = outline.nodes
      .filter((it) => hasGist(moment, it) && !this.gists.has(it.step))
      .map((it) => it.step);
    for (const step of steps) this.gists.set(step, "");
    for (const card of await this.source.cards(moment.scene.session, steps, true)) {
      this.gists.set(card.seq, card.about ?? card.details.join(", "));
    }
    if (steps.length) this.draw();
  }

  draw() {
    if (!this.shown) return;
    const [{ moment, outline, layout }, { selected }] = [this.shown, this.choices];
    const sides = layout.boxes.has(selected) && moment.reach(selected);
    const lightOf = (/** @type {OutlineNode} */ { step, members }) => {
      if (!sides) return "";
      const side = members.map((it) => sides[it]).find(Boolean) ?? 0;
      return step === selected ? "selected" : ["up", "dim", "down"][side + 1];
    };
    const lights = new Map(outline.nodes.map((node) => [node.step, lightOf(node)]));
    const groups = layout.groups.map(({ kind, label, x, y, width, height }) =>
      svg(
        "g",
        { class: `group ${kind}` },
        svg("rect", { x, y, width, height, rx: 12 }),
        svg("text", { x: x + 12, y: y + 18 }, clipped(label, Math.floor(width / 8))),
      ),
    );
    const lines = layout.lines.map(({ from, to, path }) => {
      const ends = [lights.get(from), lights.get(to)];
      const light = ["up", "down"].find((side) =>
        ends.every((it) => it === side || it === "selected"),
      );
      return svg("path", {
        class: `line ${light ?? (sides ? "dim" : "")}`,
        d: path,
        "marker-end": "url(#arrow)",
      });
    });
    const boxes = outline.nodes.map((node) => {
      const look = {
        light: lights.get(node.step) ?? "",
        isTabStop: node.step === outline.focus,
        gist: hasGist(moment, node) ? (this.gists.get(node.step) ?? "") : "",
      };
      return drawBox(moment, node, /** @type {Box} */ (layout.boxes.get(node.step)), look);
    });
    this.world.classList.toggle("taints", selected >= 0 && isBad(moment.state(selected)));
    fill(this.world, groups, lines, boxes);
    const [[before, earlier], [after, later]] = [outline.earlier, outline.later];
    fill(
      this.pager,
      !boxes.length && h("span", { class: "quiet" }, "No step is live at this moment."),
      before > 0 &&
        button(`← ${figure(before)} earlier`, () => this.turnTo(earlier), {
          "data-key": "earlier",
        }),
      after > 0 &&
        button(`${figure(after)} later →`, () => this.turnTo(later), { "data-key": "later" }),
    );
  }

  aim() {
    if (!this.shown) return;
    const { layout, outline } = this.shown;
    if (this.camera.isFree) this.reveal(outline.focus);
    else this.camera.frame(layout, layout.boxes.get(outline.focus));
  }

  fit() {
    this.camera.isFree = true;
    if (this.shown) this.camera.frame(this.shown.layout);
  }

  /** @param {number} step */
  reveal(step) {
    const box = this.shown?.layout.boxes.get(step);
    if (box) this.camera.reveal(box);
  }

  /** @param {number} step */
  turnTo(step) {
    this.choices.focus = step;
    if (this.shown) this.arrange(this.shown.moment);
    this.aim();
  }

  /** @param {Event} event */
  nodeAt({ target }) {
    const key = target instanceof Element && target.closest(".box")?.getAttribute("data-key");
    return this.shown?.outline.nodes.find((node) => String(node.step) === key);
  }

  /** @param {Event} event @param {boolean} opens */
  act(event, opens) {
    const node = this.nodeAt(event);
    if (!node) return;
    if (node.members.length > 1) node.members.forEach((step) => this.choices.spread.add(step));
    else if (!opens || !tabOf(node)) return this.select(node.step);
    else if (!this.choices.opened.delete(node.step)) this.choices.opened.add(node.step);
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
      if (ahead > 1 && distance < least) [nearest, least] = [step, distance];
    }
    focusKey(this.world, String(nearest));
    this.reveal(nearest);
  }
}
