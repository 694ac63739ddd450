// The list of sessions, each fork under its parent.

import { address, linkTo } from "../common/address.js";
import { h } from "../common/dom.js";
import { flag, quiet, recordTable } from "../common/parts.js";
import {
  badge,
  counted,
  dayOf,
  figure,
  folderAndName,
  notices,
  tally,
  toTheMinute,
} from "../common/words.js";
import { moreRows } from "./filters.js";

const MAX_INDENT = 6;

/** When it was last at work. Empty if its source has no times. @param {SessionRow} row */
function lastTime(row) {
  return row.ended_at ?? row.started_at ?? row.forked_at ?? "";
}

/**
 * Each root with its forks, the latest first, or each session by its cost.
 * @param {SessionRow[]} rows @param {Address} place
 */
export function inOrder(rows, place) {
  if (place.sort === "cost")
    return rows.toSorted((a, b) => (b.cost?.usd ?? 0) - (a.cost?.usd ?? 0));
  /** @type {{ last: string, rows: SessionRow[] }[]} */
  const trees = [];
  for (const row of rows) {
    // A filter can leave a fork without its parent.
    if (!trees.at(-1)?.rows.some((other) => other.session_id === row.parent))
      trees.push({ last: "", rows: [] });
    const tree = trees[trees.length - 1];
    tree.rows.push(row);
    if (lastTime(row) > tree.last) tree.last = lastTime(row);
  }
  return trees.sort((a, b) => b.last.localeCompare(a.last)).flatMap((tree) => tree.rows);
}

/**
 * Gives a link to a session by its title, or by its id if it has none.
 * @param {SessionRows} listing
 */
export function sessionLinks({ sessions }) {
  const titles = new Map(sessions.map((row) => [row.session_id, row.title]));
  return (/** @type {string} */ session) =>
    linkTo({ session }, titles.get(session) ?? session, { class: "title", title: session });
}

/** @param {string[]} errors */
export function unreadableNotices(errors) {
  return errors.map((text) =>
    h("div", { class: "notice bad" }, h("strong", {}, "Left out, as it cannot be read: "), text),
  );
}

/** @param {SessionRow} row */
function drawDates({ started_at: first, ended_at: last, forked_at: forked }) {
  const start = first ?? forked;
  if (!start) return quiet("no times recorded");
  const end =
    last &&
    toTheMinute(last) !== toTheMinute(start) &&
    (dayOf(last) === dayOf(start) ? toTheMinute(last).slice(11) : toTheMinute(last));
  return [toTheMinute(start), end && h("div", { class: "quiet small" }, `to ${end}`)];
}

/** @param {Standing} standing */
function drawStanding(standing) {
  if ("error" in standing)
    return [badge("failed", "unreadable"), h("div", { class: "small" }, standing.error)];
  const { counts, root_cause: cause, has_gaps: hasGaps } = standing;
  return h(
    "div",
    { class: "row" },
    tally(counts),
    hasGaps && flag("gaps", "tainted"),
    cause && quiet(`root cause: ${cause}`),
  );
}

/** @param {SessionRow} row @param {Standing} standing @param {boolean} isIndented */
function sessionRow(row, standing, isIndented) {
  const { session_id: session, title, project, cost } = row;
  const notes = [
    title && session,
    row.client,
    row.parent && `fork of ${row.parent}`,
    row.is_archived && "archived",
  ];
  const name = h(
    "div",
    {},
    linkTo({ session }, title ?? session, { class: "title" }),
    h("div", { class: "quiet small" }, notes.filter(Boolean).join(" · ")),
  );
  name.style.paddingLeft = `${isIndented ? Math.min(row.depth, MAX_INDENT) * 14 : 0}px`;
  return h(
    "tr",
    { "data-place": row.session_id },
    h("th", { scope: "row" }, name),
    h(
      "td",
      {},
      project &&
        linkTo({ ...address(), project, rows: undefined }, folderAndName(project)[1], {
          title: project,
          "data-key": null,
        }),
      row.branch && h("div", { class: "quiet small one-line", title: row.branch }, row.branch),
    ),
    h("td", { class: "time" }, drawDates(row)),
    h("td", { class: "number", "data-unit": "events" }, figure(row.events)),
    h("td", { class: "number", title: cost?.text }, cost?.calls ? cost.short : ""),
    h("td", {}, drawStanding(standing)),
  );
}

/**
 * @param {SessionRows} listing
 * @param {Standing[]} standings One for each row to show.
 * @param {Address} place
 */
export function drawSessions({ sessions, older, unreadable, warnings }, standings, place) {
  const rows = inOrder(sessions, place).slice(0, standings.length);
  const order = (/** @type {string} */ label, /** @type {string | undefined} */ sort) =>
    linkTo({ ...place, sort }, label, {
      class: "choice",
      "aria-current": sort === place.sort && "true",
    });
  const headings = ["Session", "Project", "When (UTC)", "Events", "Cost", "Live steps"];
  return [
    unreadableNotices(unreadable),
    notices(warnings),
    h(
      "div",
      { class: "row lead" },
      h("h2", {}, counted(sessions.length + older, "session")),
      h("span", { class: "end" }, order("Latest first", undefined), order("Dearest first", "cost")),
    ),
    rows.length > 0 &&
      recordTable(
        "sessions",
        headings,
        rows.map((row, at) => sessionRow(row, standings[at], place.sort !== "cost")),
      ),
    moreRows(rows.length, sessions.length + older),
    rows.some((row) => /[~+]/.test(row.cost?.short ?? "")) &&
      h(
        "p",
        { class: "quiet small" },
        "A cost with + is at least that much, and one with ~ is an estimate.",
      ),
  ];
}
