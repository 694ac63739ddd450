// A session's net change: each file's first known text against its last.

import { address, linkTo, stepLink } from "../common/address.js";
import { button, download, h } from "../common/dom.js";
import { changeDetails } from "../common/opened.js";
import { flag, longList, quiet } from "../common/parts.js";
import { asSentence, counted, drawPath, figure, inWords, notices } from "../common/words.js";
import { shortened } from "../content/long.js";
import { drawPatch } from "../content/patch.js";

const FIRST_FILES = 100;
const MAX_STEP_LINKS = 30;
/** The files start opened while their patches have fewer characters in all. */
const OPENED_CHARACTERS = 60_000;

/** @param {number | null} added @param {number | null} removed */
function lineCounts(added, removed) {
  if (added === null || removed === null) return null;
  return h(
    "span",
    { class: "line-counts" },
    h("span", { class: "trusted" }, `+${figure(added)}`),
    " ",
    h("span", { class: "failed" }, `−${figure(removed)}`),
  );
}

/**
 * @param {ChangedFile} file @param {string} patch @param {string} session @param {boolean} isOpen
 */
function drawChangedFile(file, patch, session, isOpen) {
  const { path, change, certainty, doubts, steps } = file;
  const look = { exact: "trusted", likely: "provisional", doubtful: "tainted" }[certainty] ?? "";
  const summary = h(
    "summary",
    {},
    drawPath(path),
    flag(
      file.renamed_from
        ? `renamed from ${file.renamed_from}`
        : change === "unknown"
          ? "change not known"
          : change,
    ),
    flag(inWords(certainty), look),
    lineCounts(file.added, file.removed),
  );
  const links = steps
    .slice(0, MAX_STEP_LINKS)
    .map((hash, at) => stepLink(session, hash, `step ${at + 1}`));
  const hunks = patch.slice(Math.max(0, patch.search(/^@@/m)));
  return changeDetails(
    path,
    isOpen,
    summary,
    h(
      "p",
      { class: "row small" },
      links,
      steps.length > MAX_STEP_LINKS && quiet(`of ${figure(steps.length)}`),
      change !== "deleted" &&
        certainty !== "left_out" &&
        linkTo({ page: "blame", file: path }, "Blame today's file", { class: "end" }),
    ),
    doubts.map((doubt) =>
      h(
        "p",
        { class: "small" },
        asSentence(doubt.text),
        " ",
        stepLink(session, doubt.step, "See the step"),
      ),
    ),
    patch && shortened(path, drawPatch(hunks), hunks),
  );
}

/** @param {Changes} changes */
export function drawChanges(changes) {
  const { session_id: session, files, patch, root, changed_back: changedBack } = changes;
  const unclaimed = new Set(patch.split(/^(?=diff --git )/m).filter(Boolean));
  let characters = 0;
  const parts = files.map((file) => {
    const header = `diff --git a/${file.renamed_from ?? file.path} b/${file.path}\n`;
    const own = [...unclaimed].find((part) => part.startsWith(header)) ?? "";
    unclaimed.delete(own);
    return { file, own, isOpen: (characters += own.length) < OPENED_CHARACTERS };
  });
  // The file that a link leads to must be among those shown.
  const { top } = address();
  const shown =
    FIRST_FILES +
    Math.max(
      0,
      files.findIndex((file) => file.path === top),
    );
  const save = () => download(new Blob([patch]), `${session}.patch`);
  const [unobserved, pathless] = [
    changes.unobserved_steps.length,
    changes.steps_without_paths.length,
  ];
  const doubts = [
    !files.length &&
      "only the file tools of the coding agents are followed, so any other tool may have changed files",
    unobserved > 0 &&
      `${counted(unobserved, "command")} may have changed files that the record does not show`,
    pathless > 0 && `${counted(pathless, "step")} wrote files whose paths were not kept`,
  ];
  return [
    h(
      "div",
      { class: "row lead" },
      h(
        "h2",
        {},
        files.length
          ? `${counted(files.length, "file")} changed`
          : "No change to a file could be worked out",
      ),
      files.length > 0 && [lineCounts(changes.added, changes.removed), root && quiet(`in ${root}`)],
      patch && h("span", { class: "end" }, button("Download the patch", save)),
    ),
    notices(
      doubts.filter((text) => text !== false),
      "Note",
    ),
    longList("files", parts, shown, (some) =>
      some.map(({ file, own, isOpen }) => drawChangedFile(file, own, session, isOpen)),
    ),
    // Git quotes a path that has unusual characters, and then its header is not the one looked for.
    [...unclaimed].map(drawPatch),
    changedBack.length > 0 &&
      h("p", { class: "quiet lead" }, `Changed, and then changed back: ${changedBack.join(", ")}`),
  ];
}
