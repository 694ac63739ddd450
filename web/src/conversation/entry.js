// What every message and call of the conversation has: its state, and a button that selects it.

import { go } from "../common/address.js";
import { button, fill, h } from "../common/dom.js";
import { badge } from "../common/words.js";
import { flagsOf } from "../history/marks.js";
import { STEP } from "../history/scene.js";

/** @param {Scene} scene @param {number} seq */
export function detailsButton(scene, seq) {
  const label = `Details of ${scene.describe(seq)}, event ${seq}`;
  return button("Details", () => go({ step: scene.hash(seq) }), {
    class: "link details",
    "aria-label": label,
  });
}

/**
 * An element for an event's state and flags, and the function that brings it and `entry` up to
 * date.
 * @param {HTMLElement} entry @param {number} seq
 */
export function marksFor(entry, seq) {
  const element = h("span", { class: "marks-of-step" });
  const update = (/** @type {Reading} */ reading) => {
    const { moment, selected, fault } = reading;
    const state = moment.scene.has(seq, STEP) ? moment.state(seq) : "unreviewed";
    fill(element, flagsOf(reading, seq), state !== "unreviewed" && badge(state));
    entry.classList.toggle("selected", seq === selected);
    for (const reach of ["used", "seen"]) entry.classList.toggle(reach, fault?.of(seq) === reach);
  };
  return { element, update };
}
