// One box of the graph.

import { svg } from "./dom.js";
import { FAILED, REUSED, STATEMENT } from "./scene.js";
import { clipped, counted, figure, signOf, wordOf } from "./words.js";

/** @typedef {import("./scene.js").Moment} BoxMoment */

/** @param {BoxMoment} moment @param {OutlineNode} node */
function linesOf(moment, { step, members }) {
  const { scene } = moment;
  const state = moment.state(step);
  const notes = [
    scene.has(step, STATEMENT) && state === "not_pipeline_step" ? "statement" : wordOf(state),
  ];
  if (moment.rootCauses.includes(step)) notes.push("root cause");
  else if (members.length === 1 && step <= moment.at) {
    if (scene.has(step, REUSED)) notes.push("reused");
    if (scene.has(step, FAILED)) notes.push("error");
  }
  return [clipped(scene.title(step), 26), notes.join(" · ")];
}

/** A transcript's steps have few names, so they also say what they were about. @param {BoxMoment} moment @param {OutlineNode} node */
export function hasGist(moment, node) {
  return !moment.scene.run(node.step) && node.members.length === 1;
}

/** It does not depend on the state, so that a verdict moves nothing. @param {BoxMoment} moment @param {OutlineNode} node */
export function boxSize(moment, node) {
  const width = Math.max(136, 44 + [...linesOf(moment, node)[0]].length * 7.4);
  return hasGist(moment, node)
    ? { width: Math.max(190, width), height: 64 }
    : { width, height: 48 };
}

/** What the box's tab says, if it can be opened or closed. @param {OutlineNode} node */
export function tabOf(node) {
  if (node.members.length > 1) return `× ${figure(node.members.length)}`;
  return node.isOpen ? "− close" : node.helpers ? `+ ${counted(node.helpers, "helper")}` : "";
}

/**
 * @param {BoxMoment} moment @param {OutlineNode} node @param {Box} box
 * @param {{ light: string, isTabStop: boolean, gist: string }} look
 */
export function drawBox(moment, node, box, { light, isTabStop, gist }) {
  const [title, notes] = linesOf(moment, node);
  const [state, tab, { width, height }] = [moment.state(node.step), tabOf(node), box];
  const tabWidth = 14 + tab.length * 5.8;
  const relation = { up: "upstream", down: "downstream" }[light];
  return svg(
    "g",
    {
      class: `box ${state} ${light}`,
      transform: `translate(${box.x} ${box.y})`,
      role: "button",
      tabindex: isTabStop ? 0 : -1,
      "data-key": node.step,
      "aria-label": [moment.scene.title(node.step), notes, tab, relation]
        .filter(Boolean)
        .join(", "),
      "aria-pressed": String(light === "selected"),
      "aria-expanded": tab ? String(node.isOpen) : null,
    },
    svg("title", {}, [moment.scene.title(node.step), gist].filter(Boolean).join("\n")),
    node.members.length > 1 && svg("rect", { class: "body", x: 4, y: -4, width, height, rx: 9 }),
    svg("rect", { class: "ring", x: -4, y: -4, width: width + 8, height: height + 8, rx: 12 }),
    svg("rect", { class: "body", width, height, rx: 9 }),
    svg("circle", { class: "disc", cx: 18, cy: 17, r: 8.5 }),
    svg("text", { class: "sign", x: 18, y: 20.8 }, signOf(state)),
    svg("text", { class: "name", x: 32, y: 21.5 }, title),
    svg("text", { class: "notes", x: 11, y: height - 11 }, notes),
    gist &&
      svg("text", { class: "gist", x: 11, y: 38 }, clipped(gist, Math.floor((width - 20) / 6.4))),
    tab &&
      svg(
        "g",
        { class: "tab", transform: `translate(${width - tabWidth - 6} ${height - 6})` },
        svg("rect", { width: tabWidth, height: 17, rx: 8.5 }),
        svg("text", { x: tabWidth / 2, y: 12 }, tab),
      ),
  );
}
