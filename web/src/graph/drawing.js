// Draws a laid-out graph, and lights what the selected step rests on and leads to.

import { svg } from "../common/dom.js";
import { clippedInMiddle } from "../common/words.js";
import { drawBox, drawFileBox } from "./box.js";
import { arcBetween } from "./layout.js";

/**
 * How each box is lit. For a fault: `used`, `seen`, or `dim` for the rest. For any other step:
 * `up`, `down` or `dim`. With no step selected, none is.
 * @param {Reading} reading @param {Outline} outline
 * @returns {Map<number, string>}
 */
function lightsOf({ moment, selected, fault }, { nodes, files }) {
  const sides = nodes.some((node) => node.step === selected) && moment.sidesOf(selected);
  if (!sides) return new Map();
  const lightOf = (/** @type {number[]} */ members) => {
    const side = members.map((step) => sides[step]).find(Boolean) ?? 0;
    return (side > 0 && fault?.of(members[0])) || ["up", "dim", "down"][side + 1];
  };
  const lights = new Map(
    nodes.map(({ step, members }) => [step, step === selected ? "selected" : lightOf(members)]),
  );
  for (const { id, writer, readers } of files) {
    const written = lights.get(writer ?? NaN) ?? "dim";
    const isUpstream = readers.some((reader) =>
      ["up", "selected"].includes(lights.get(reader) ?? ""),
    );
    lights.set(
      id,
      isUpstream
        ? "up"
        : written === "selected"
          ? fault
            ? "used"
            : "down"
          : written === "up"
            ? "dim"
            : written,
    );
  }
  return lights;
}

/** @param {string} path @param {string} look */
function drawLine(path, look) {
  return svg("path", { class: `line ${look}`, d: path, "marker-end": "url(#arrow)" });
}

/**
 * @param {Reading} reading @param {Outline} outline @param {Layout} layout
 * @param {Map<number, string>} lights
 */
function drawLines({ fault }, outline, { lines, boxes, isDownward }, lights) {
  // A use that is also an edge, or two edges by way of a file, is drawn along those.
  const unshown = new Map(outline.uses.map((ends) => [ends.join(), ends]));
  const lit = new Set(
    lines.map(({ from, to }) => `${from},${to}`).filter((key) => unshown.delete(key)),
  );
  for (const { id, writer, readers } of outline.files) {
    for (const reader of readers.filter((it) => unshown.delete(`${writer},${it}`)))
      lit.add(`${writer},${id}`).add(`${id},${reader}`);
  }
  const lookOf = (/** @type {number} */ from, /** @type {number} */ to) => {
    const isAll = (/** @type {string} */ side) =>
      [from, to].every((id) => [side, "selected"].includes(lights.get(id) ?? ""));
    if (!lights.size) return "";
    return lit.has(`${from},${to}`)
      ? "used"
      : (["up", ...(fault ? [] : ["down"])].find(isAll) ?? "dim");
  };
  const arc = (/** @type {[number, number]} */ [from, to], /** @type {string} */ look) =>
    drawLine(
      arcBetween(
        /** @type {Box} */ (boxes.get(from)),
        /** @type {Box} */ (boxes.get(to)),
        isDownward,
      ),
      look,
    );
  return [
    lines.map(({ from, to, path }) => drawLine(path, lookOf(from, to))),
    outline.back.map((ends) => arc(ends, lookOf(...ends))),
    [...unshown.values()].map((ends) => arc(ends, "used")),
  ];
}

/**
 * @param {Reading} reading @param {Outline} outline @param {Layout} layout
 * @param {Map<number, Gist>} gists
 */
export function drawGraph(reading, outline, layout, gists) {
  const lights = lightsOf(reading, outline);
  const boxOf = (/** @type {number} */ id) => /** @type {Box} */ (layout.boxes.get(id));
  const groups = layout.groups.map(({ kind, label, x, y, width, height }) =>
    svg(
      "g",
      { class: `group ${kind}` },
      svg("title", {}, label),
      svg("rect", { x, y, width, height, rx: 12 }),
      svg("text", { x: x + 12, y: y + 17 }, clippedInMiddle(label, Math.floor((width - 20) / 7))),
    ),
  );
  const boxes = outline.nodes.map((node) => {
    const { step, members } = node;
    const look = {
      light: lights.get(step) ?? "",
      isTabStop: step === outline.focus,
      gist: members.length > 1 ? undefined : gists.get(step),
    };
    return drawBox(reading, node, boxOf(step), look);
  });
  const files = outline.files.map((file) =>
    drawFileBox(file, boxOf(file.id), lights.get(file.id) ?? ""),
  );
  return [groups, drawLines(reading, outline, layout, lights), files, boxes];
}
