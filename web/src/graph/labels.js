// The second line of a box, which tells it from others of its name.

import { gistOf } from "../history/marks.js";
import { PROCESS } from "../history/scene.js";

/** So many characters of a start that all siblings share are kept. */
const KEPT_OF_COMMON_START = 8;

/**
 * Whether a box has such a line: an agent's call or a process has, and one of several calls of a
 * function.
 * @param {Scene} scene @param {OutlineNode} node
 */
export function hasGist(scene, { step, members, ordinal }) {
  return members.length === 1 && (!scene.run(step) || scene.has(step, PROCESS) || Boolean(ordinal));
}

/**
 * `text`, without most of the start that it shares with `others`.
 * @param {string} text @param {string[]} others
 */
function distinctPart(text, others) {
  let common = 0;
  while (common < text.length && others.every((other) => other[common] === text[common])) common++;
  return common > 2 * KEPT_OF_COMMON_START ? `…${text.slice(common - KEPT_OF_COMMON_START)}` : text;
}

/**
 * The arguments in which a call differs from its siblings.
 * @param {Card} card @param {Card[]} siblings
 */
function differingArguments({ previews = [] }, siblings) {
  return previews.flatMap(([name, text]) => {
    const others = siblings.map(
      (sibling) => sibling.previews?.find(([its]) => its === name)?.[1] ?? "",
    );
    return others.some((other) => other !== text) ? [`${name}=${distinctPart(text, others)}`] : [];
  });
}

/** @param {Reading} reading @param {OutlineNode[]} nodes @returns {Promise<Map<number, Gist>>} */
export async function gistsOfBoxes({ cards, moment: { scene } }, nodes) {
  const described = nodes.filter((node) => hasGist(scene, node));
  const all = await cards.brief(described.map((node) => node.step));
  const nameOf = (/** @type {Card} */ { seq }) => `${scene.run(seq)} ${scene.title(seq)}`;
  const namesakes = Map.groupBy(all, nameOf);
  const gists = all.map((card, at) => {
    const { ordinal } = described[at];
    const isCall = ordinal && card.previews;
    const text = isCall
      ? differingArguments(card, namesakes.get(nameOf(card)) ?? []).join(", ")
      : ordinal && !card.about
        ? ""
        : gistOf(scene, card);
    return /** @type {const} */ ([
      card.seq,
      { text: ordinal ? `#${ordinal} ${text}` : text, isPath: Boolean(card.path) },
    ]);
  });
  return new Map(gists);
}
