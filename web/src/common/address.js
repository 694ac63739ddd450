// The address bar holds all that a link needs: the page or session, the view, the moment, the step
// and the reader's place.

import { h } from "./dom.js";

/** How many digits of a hash name a step in a list of steps, and how many steps a list keeps. */
const LISTED_DIGITS = 10;
const MAX_LISTED = 50;

/** @returns {Address} */
export function address() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Address} place */
export function fragment(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
}

/** @param {Address} changes */
export function go(changes) {
  location.hash = fragment({ ...address(), ...changes });
}

/** Like `go`, for a move too small to go back to. @param {Address} changes */
export function slide(changes) {
  location.replace(fragment({ ...address(), ...changes }));
}

/**
 * Puts in the address what the page shows already, so that nothing is drawn again.
 * @param {Address} changes
 */
export function note(changes) {
  history.replaceState(history.state, "", fragment({ ...address(), ...changes }));
}

/** @param {Address} place @param {Child} label @param {import("./dom.js").Attributes} attributes */
export function linkTo(place, label, attributes = {}) {
  const href = fragment(place);
  return h("a", { href, "data-key": href, ...attributes }, label);
}

/**
 * A link to a step, from outside its session.
 * @param {string} session @param {string} hash @param {Child} label
 */
export function stepLink(session, hash, label) {
  return linkTo({ session, step: hash.slice(0, 16) }, label);
}

/** Some steps, such as the opened ones, that are kept in one part of the address. */
export class NotedSteps {
  /** @type {Set<number>} */
  steps = new Set();
  text = "";

  /**
   * @param {"open" | "spread" | "unfold" | "calls" | undefined} key Without one, the address is
   *   left alone.
   */
  constructor(key) {
    this.key = key;
  }

  /** Takes the steps from the address, if it has changed. @param {Scene} scene */
  read(scene) {
    const text = this.key ? (address()[this.key] ?? "") : this.text;
    if (text === this.text) return;
    const listed = text.split(".").slice(-MAX_LISTED);
    this.text = text;
    this.steps = new Set(listed.map((digits) => scene.find(digits)).filter((seq) => seq >= 0));
  }

  /** @param {Scene} scene @param {number[]} steps @param {boolean} isIn */
  set(scene, steps, isIn) {
    for (const step of steps) this.steps[isIn ? "add" : "delete"](step);
    const listed = [...this.steps].slice(-MAX_LISTED);
    this.text = listed.map((step) => scene.hash(step).slice(0, LISTED_DIGITS)).join(".");
    if (this.key) note({ [this.key]: this.text });
  }
}
