// Figures, states and errors as people read them.

import { h, isNarrow } from "./dom.js";

export const DAY_MS = 86_400_000;
/** Notices of more characters would crowd out what they are about. */
const SHORT_NOTICES = 400;

/**
 * Each state has a sign and a word of its own, so that colour is never all that tells them apart.
 */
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

/** Its day in UTC, as `2026-01-31`. @param {number | string} time */
export function dayOf(time) {
  return utc(time).slice(0, 10);
}

/** Its time of day in UTC, as `12:00:05`. @param {number | string} time */
export function clockOf(time) {
  return utc(time).slice(11, 19);
}

/** @param {number | string} time */
export function toTheMinute(time) {
  return utc(time).slice(0, 16);
}

/** A name from JSON, such as `force_push`, as words. @param {string} name */
export function inWords(name) {
  return name.replaceAll("_", " ");
}

/**
 * Like `clipped`, and cuts the middle: the end of a path or a command often tells it from others.
 * @param {string} text @param {number} width
 */
export function clippedInMiddle(text, width) {
  const [letters, kept] = [[...text], Math.floor(width / 3)];
  if (letters.length <= width) return text;
  return [...letters.slice(0, kept), "…", ...letters.slice(kept + 1 - width)].join("");
}

/** Splits a path into its folder, with the last slash, and its file's name. @param {string} path */
export function folderAndName(path) {
  const start = path.search(/[^/\\]*[/\\]*$/);
  return [path.slice(0, start), path.slice(start)];
}

/**
 * A path whose folder gives way where there is no room, and whose file's name stays.
 * @param {string} path
 */
export function drawPath(path) {
  const [folder, name] = folderAndName(path);
  return h("span", { class: "path", title: path }, h("span", {}, folder), h("span", {}, name));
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

/**
 * A message of the server starts in lower case and has no full stop, as a command prints it.
 * @param {string} text
 */
export function asSentence(text) {
  const started = /^[a-z]+[ ,]/.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
  return sentence(/[.?]$/.test(started) ? started : `${started}.`);
}

/** @param {unknown} error */
export function problem(error) {
  const hint = error instanceof Error && typeof error.cause === "string" && error.cause;
  const message = error instanceof Error ? error.message : String(error);
  return h(
    "div",
    { class: "notice bad", role: "alert" },
    h("strong", {}, asSentence(message)),
    hint && h("p", {}, asSentence(hint)),
  );
}

/**
 * One box for them all, which starts as one line if they are long. Nothing, if there are none.
 * @param {string[]} warnings
 */
export function notices(warnings, heading = "Warning") {
  const line = (/** @type {string} */ text) =>
    h("p", {}, h("strong", {}, `${heading}: `), sentence(text));
  if (warnings.join().length <= (isNarrow() ? SHORT_NOTICES / 4 : SHORT_NOTICES))
    return warnings.length > 0 && h("div", { class: "notice" }, warnings.map(line));
  const count = warnings.length > 1 ? ` (${warnings.length})` : "";
  const summary = h(
    "summary",
    { class: "one-line" },
    h("strong", {}, `${heading}${count}: `),
    h("span", {}, warnings[0]),
  );
  return h(
    "details",
    { class: "notice" },
    summary,
    warnings.map((text) => h("p", {}, sentence(text))),
  );
}
