// One box of the graph: a step, a stack of steps, or a file.

import { svg } from "../common/dom.js";
import {
  clipped,
  clippedInMiddle,
  counted,
  figure,
  folderAndName,
  signOf,
  wordOf,
} from "../common/words.js";
import { FAILED, PROCESS, REFUSED, REUSED, STATEMENT } from "../history/scene.js";
import { hasGist } from "./labels.js";

/** About how wide a character is, in the name, the second line and the notes. */
const NAME_LETTER = 7.4;
const GIST_LETTER = 6.4;
const NOTE_LETTER = 5.9;

/** @param {Reading} reading @param {OutlineNode} node */
function notesOf({ moment, fault }, { step, members }) {
  const [{ scene }, state] = [moment, moment.state(step)];
  const isSingle = members.length === 1 && step <= moment.at;
  const notes = [
    scene.has(step, STATEMENT) && state === "not_pipeline_step" ? "statement" : wordOf(state),
    moment.rootCauses.includes(step) ? "root cause" : fault?.phrase(step),
    isSingle && scene.has(step, PROCESS) && "process",
    isSingle && scene.has(step, REUSED) && "reused",
    isSingle && (scene.has(step, REFUSED) ? "refused" : scene.has(step, FAILED) && "error"),
  ];
  return notes.filter(Boolean).join(" · ");
}

/**
 * It does not depend on the state, so that a verdict moves nothing.
 * @param {Scene} scene @param {OutlineNode} node @param {boolean} isDownward
 */
export function boxSize(scene, node, isDownward) {
  const least = isDownward ? (scene.run(node.step) ? 230 : 330) : hasGist(scene, node) ? 200 : 164;
  const width = Math.max(
    least,
    44 + [...clippedInMiddle(scene.title(node.step), 30)].length * NAME_LETTER,
  );
  return { width, height: hasGist(scene, node) ? 60 : 46 };
}

/** @param {FileBox} file */
export function fileSize({ name }) {
  return {
    width: 36 + [...clippedInMiddle(folderAndName(name)[1], 28)].length * GIST_LETTER,
    height: 26,
  };
}

/**
 * What the box's tab says, if it can be opened or closed.
 * @param {Scene} scene @param {OutlineNode} node
 */
export function tabOf(scene, { step, members, isOpen, helpers }) {
  if (members.length > 1) return `× ${figure(members.length)}`;
  if (isOpen || !helpers) return isOpen ? "− close" : "";
  return scene.run(step) && !scene.has(step, PROCESS)
    ? `+ ${counted(helpers, "helper")}`
    : `+ ${figure(helpers)} inside`;
}

/**
 * A path loses its start, so that the file's name stays.
 * @param {Gist} gist
 * @param {number} width In characters.
 */
function fitted({ text, isPath }, width) {
  const letters = [...text];
  return isPath && letters.length > width
    ? `…${letters.slice(1 - width).join("")}`
    : clipped(text, width);
}

/**
 * @param {Reading} reading @param {OutlineNode} node @param {Box} box
 * @param {{ light: string, isTabStop: boolean, gist: Gist | undefined }} look
 */
export function drawBox(reading, node, box, { light, isTabStop, gist }) {
  const [{ scene }, { width, height }] = [reading.moment, box];
  const [title, notes, tab] = [scene.title(node.step), notesOf(reading, node), tabOf(scene, node)];
  const [state, tabWidth] = [reading.moment.state(node.step), 14 + tab.length * 5.8];
  const relation = { up: "upstream", down: "downstream" }[light];
  const lines = {
    name: clippedInMiddle(title, 30),
    notes: (notes.includes("the file ") ? clippedInMiddle : clipped)(
      notes,
      Math.floor((width - 14) / NOTE_LETTER),
    ),
    gist: gist && fitted(gist, Math.floor((width - 20) / GIST_LETTER)),
  };
  return svg(
    "g",
    {
      class: `box ${state} ${light}`,
      transform: `translate(${box.x} ${box.y})`,
      role: "button",
      tabindex: isTabStop ? 0 : -1,
      "data-key": node.step,
      // The name is the text that can be seen, for those who speak it. The title has it whole.
      "aria-label": [lines.name, lines.notes, lines.gist, tab, relation].filter(Boolean).join(", "),
      "aria-pressed": String(light === "selected"),
      "aria-expanded": tab ? String(node.isOpen) : null,
    },
    svg("title", {}, [title, gist?.text, notes].filter(Boolean).join("\n")),
    node.members.length > 1 && svg("rect", { class: "body", x: 4, y: -4, width, height, rx: 9 }),
    svg("rect", { class: "ring", x: -4, y: -4, width: width + 8, height: height + 8, rx: 12 }),
    svg("rect", { class: "body", width, height, rx: 9 }),
    svg("circle", { class: "disc", cx: 18, cy: 16, r: 8.5 }),
    svg("text", { class: "sign", x: 18, y: 19.8 }, signOf(state)),
    svg("text", { class: "name", x: 32, y: 20.5 }, `${lines.name} `),
    svg("text", { class: "notes", x: 11, y: height - 9 }, `${lines.notes} `),
    lines.gist && svg("text", { class: "gist", x: 11, y: 36.5 }, `${lines.gist} `),
    tab &&
      svg(
        "g",
        { class: "tab", transform: `translate(${width - tabWidth - 6} -11)` },
        svg("rect", { width: tabWidth, height: 18, rx: 9 }),
        svg("text", { x: tabWidth / 2, y: 12.5 }, tab),
      ),
  );
}

/** @param {FileBox} file @param {Box} box @param {string} light */
export function drawFileBox({ id, name }, { x, y, width, height }, light) {
  return svg(
    "g",
    {
      class: `file ${light}`,
      transform: `translate(${x} ${y})`,
      role: "img",
      "aria-label": `file ${name}`,
      "data-file": id,
    },
    svg("title", {}, name),
    svg("rect", { width, height, rx: 4 }),
    svg("path", { d: "M9 7h6l3 3v9H9zM15 7v3h3" }),
    svg("text", { x: 25, y: 17 }, clippedInMiddle(folderAndName(name)[1], 28)),
  );
}
