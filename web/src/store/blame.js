// A file, with the step, the session and the prompt behind each line.

import { stepLink } from "../common/address.js";
import { h } from "../common/dom.js";
import { flag, quiet } from "../common/parts.js";
import { badge, counted, figure, notices } from "../common/words.js";
import { chosenSessions, moreRows, rowLimit } from "./filters.js";
import { sessionLinks } from "./sessions.js";

const LINES_A_PAGE = 2000;

/**
 * Who wrote some lines.
 * @param {CitedStep} step @param {BlamedLine} line @param {(session: string) => Child} link
 */
function drawWriter(step, line, link) {
  const prompt = step.prompt?.text;
  return [
    h(
      "div",
      { class: "row" },
      badge(step.state),
      stepLink(step.session_id, step.hash, step.name),
      step.reach && flag(step.reach === "used" ? "used a fault" : "only saw a fault"),
      !step.live && flag("no longer live"),
      line.matched === "reformatted" && flag("reformatted since"),
      line.from_snapshot && flag("seen after the step"),
      step.model && quiet(step.model),
    ),
    h("div", { class: "one-line small" }, link(step.session_id)),
    prompt && h("div", { class: "one-line quiet small", title: prompt }, `“${prompt}”`),
  ];
}

/** @param {BlamePage} blame @param {SessionRows} listing @param {Address} place */
function drawBlame({ file, lines, texts, steps, limits, warnings }, listing, place) {
  const [link, byHash] = [sessionLinks(listing), new Map(steps.map((step) => [step.hash, step]))];
  const shown = lines.slice(0, rowLimit(place, LINES_A_PAGE));
  const originOf = (/** @type {BlamedLine | undefined} */ line) =>
    line && `${line.hash} ${line.matched} ${line.from_snapshot}`;
  /** @type {[HTMLElement, HTMLElement][]} */
  const stretches = [];
  shown.forEach((line, at) => {
    if (originOf(line) !== originOf(shown[at - 1])) {
      const step = byHash.get(line.hash ?? "");
      const writer = step
        ? drawWriter(step, line, link)
        : h("span", { class: "quiet small" }, "No recorded step");
      stretches.push([
        h("div", { class: `writer ${step?.state ?? "nobody"}` }, h("div", {}, writer)),
        h("div", { class: "lines" }),
      ]);
    }
    const text =
      texts[at] === null ? h("code", { class: "quiet" }, "(withheld)") : h("code", {}, texts[at]);
    stretches[stretches.length - 1][1].append(
      h("span", { class: "quiet number", "data-place": line.line }, String(line.line)),
      text,
    );
  });
  const written = lines.filter((line) => line.hash).length;
  return [
    h(
      "div",
      { class: "row lead" },
      h("h2", {}, file),
      quiet(
        `${figure(written)} of ${counted(lines.length, "line")} by ${counted(steps.length, "recorded step")}`,
      ),
    ),
    notices([...new Set([...limits.map((limit) => limit.text), ...warnings])]),
    texts.includes(null) &&
      notices(
        [
          "only the lines that a step wrote are shown. `agentlog view` shows the rest, on loopback and without `--read-only`",
        ],
        "Note",
      ),
    h("div", { class: "blame" }, stretches),
    moreRows(shown.length, lines.length),
  ];
}

/**
 * @param {Store} store @param {() => Promise<SessionRows>} everySession
 * @returns {Question<[BlamePage | null, SessionRows]>}
 */
export function blameQuestion(store, everySession) {
  const introduction =
    "Name a file of this project, to see which step wrote each of its lines, in which session, and after which prompt.";
  return {
    main: { key: "file", label: "File", verb: "Blame", hint: "A file's path, such as src/main.py" },
    filters: [],
    ask: (place) =>
      Promise.all([
        place.file ? store.blame({ ...chosenSessions(place), file: place.file }) : null,
        everySession(),
      ]),
    draw: ([blame, listing], place) =>
      blame ? drawBlame(blame, listing, place) : h("p", { class: "quiet lead" }, introduction),
  };
}
