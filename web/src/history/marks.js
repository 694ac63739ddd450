// What a row says of a step besides its name: what it was about, how it ended, and when.

import { fill, h } from "../common/dom.js";
import { flag } from "../common/parts.js";
import { clockOf, drawPath, utc } from "../common/words.js";
import { FAILED, REFUSED, STEP, UNTIMED } from "./scene.js";

/** @param {Scene} scene @param {Card} card */
export function gistOf(scene, card) {
  return card.path ? scene.shortPath(card.path) : (card.about ?? card.details.join(", "));
}

/**
 * An element for each event, which says what it was about once its card has come.
 * @param {Reading} reading @param {number[]} events
 */
export function gistsOf({ cards, moment: { scene } }, events) {
  const gists = events.map(() => h("span", { class: "gist" }));
  const draw = (/** @type {Card} */ card, /** @type {number} */ at) =>
    fill(gists[at], card.path ? drawPath(gistOf(scene, card)) : gistOf(scene, card));
  // The page says elsewhere that the log cannot be read.
  cards.brief(events).then(
    (all) => all.forEach(draw),
    () => {},
  );
  return gists;
}

/**
 * Whether it was refused or failed, was dropped, or used the chosen fault.
 * @param {Reading} reading @param {number} seq
 */
export function flagsOf({ moment, fault }, seq) {
  const { scene } = moment;
  return [
    scene.has(seq, REFUSED)
      ? flag("refused", "error")
      : scene.has(seq, FAILED) && flag("error", "error"),
    scene.has(seq, STEP) && !moment.isLive(seq) && flag("no longer live"),
    fault?.of(seq) === "used" && flag(fault.phrase(seq), "tainted evidence"),
  ];
}

/**
 * Its time of day. Nothing, if its source gave it no time.
 * @param {Scene} scene @param {number} seq
 */
export function timeOf(scene, seq) {
  if (scene.has(seq, UNTIMED)) return null;
  return h("time", { class: "quiet", title: utc(scene.times[seq]) }, clockOf(scene.times[seq]));
}

/** Its date and time, or else that it has none. @param {Scene} scene @param {number} seq */
export function dateAndTimeOf(scene, seq) {
  return scene.has(seq, UNTIMED) ? "no time recorded" : utc(scene.times[seq]);
}
