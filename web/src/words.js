// Figures, states and errors as people read them.

import { h } from "./dom.js";

/** Each state has a sign and a word of its own, so that colour is never all that tells them apart. */
const STATE_SIGNS = new Map([
  ["failed", "✕"],
  ["suspect", "?"],
  ["superseded", "⊘"],
  ["tainted", "▲"],
  ["unreviewed", "○"],
  ["provisional", "◐"],
  ["trusted", "✓"],
  ["not_pipeline_step", "–"],
  ["running", "…"],
]);

/** @param {string} state */
export function signOf(state) {
  return STATE_SIGNS.get(state) ?? "";
}

/** @param {string} state */
export function wordOf(state) {
  return state === "not_pipeline_step" ? "not a step" : state;
}

/** @param {string} state */
export function isBad(state) {
  return ["failed", "suspect", "superseded"].includes(state);
}

/** @param {string} state @param {string} label */
export function badge(state, label = wordOf(state)) {
  const known = STATE_SIGNS.has(state) ? state : "unreviewed";
  return h(
    "span",
    { class: `badge ${known}` },
    h("span", { "aria-hidden": "true" }, signOf(state)),
    label,
  );
}

/** The worst first. @param {Record<string, number>} counts */
export function tally(counts) {
  const states = [...STATE_SIGNS.keys()].filter((it) => counts[it] && it !== "not_pipeline_step");
  return states.map((state) => badge(state, `${figure(counts[state])} ${state}`));
}

/** @param {number} count */
export function figure(count) {
  return count.toLocaleString("en-US");
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} millis */
export function span(millis) {
  if (millis < 1000) return `${millis < 10 ? millis.toFixed(1) : Math.round(millis)} ms`;
  if (millis < 120e3) return `${(millis / 1000).toFixed(1)} s`;
  return millis < 7200e3 ? `${Math.round(millis / 60e3)} min` : `${(millis / 3600e3).toFixed(1)} h`;
}

/** @param {number} size */
export function bytes(size) {
  if (size < 1024) return counted(size, "byte");
  return size < 2 ** 20 ? `${(size / 1024).toFixed(1)} KiB` : `${(size / 2 ** 20).toFixed(1)} MiB`;
}

/** @param {number | string} time */
export function utc(time) {
  return `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

/** @param {string} text @param {number} width */
export function clipped(text, width) {
  const letters = [...text];
  return letters.length > width ? `${letters.slice(0, width - 1).join("")}…` : text;
}

/** What a message puts between backticks is set as code. @param {string} text */
export function sentence(text) {
  return text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** @param {unknown} error */
export function problem(error) {
  const hint = error instanceof Error && typeof error.cause === "string" && error.cause;
  const message = error instanceof Error ? error.message : String(error);
  return h(
    "div",
    { class: "notice bad", role: "alert" },
    h("strong", {}, sentence(message)),
    hint && h("p", {}, sentence(hint)),
  );
}

/** @param {string[]} warnings */
export function notices(warnings) {
  return warnings.map((text) =>
    h("div", { class: "notice" }, h("strong", {}, "Warning: "), sentence(text)),
  );
}
