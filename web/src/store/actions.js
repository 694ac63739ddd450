// What agents did to the world, and who allowed it.

import { linkTo, stepLink } from "../common/address.js";
import { h } from "../common/dom.js";
import { flag, longList, quiet, recordTable, wideTable } from "../common/parts.js";
import { counted, figure, inWords, notices, sentence, toTheMinute } from "../common/words.js";
import { shortened } from "../content/long.js";
import { chosenSessions, moreRows, rowLimit } from "./filters.js";
import { sessionLinks, unreadableNotices } from "./sessions.js";

export const ACTION_KINDS = [
  ...["push", "force_push", "delete", "discard", "install", "secret", "outside_write", "sudo"],
  ...["remote_write", "database_write", "append", "network", "unknown"],
];
const APPROVALS = ["person", "mode", "rule", "refused", "not_recorded"];
const FIRST_VIOLATIONS = 5;

/**
 * How many actions of each kind have each approval. Each count leads to its actions.
 * @param {Audit} audit @param {Address} place
 */
function drawCounts({ counts }, place) {
  const approvals = APPROVALS.filter((approval) =>
    Object.values(counts).some((row) => row[approval]),
  );
  const cell = (/** @type {string} */ action, /** @type {string | undefined} */ approval) => {
    const count = (approval ? [approval] : approvals).reduce(
      (sum, it) => sum + (counts[action][it] ?? 0),
      0,
    );
    const attributes = {
      "aria-label": `${figure(count)} ${inWords(action)}${approval ? `, approval: ${inWords(approval)}` : ""}`,
      "aria-current": action === place.action && approval === place.approval && "true",
    };
    return h(
      "td",
      { class: "number" },
      count > 0 &&
        linkTo({ ...place, action, approval, rows: undefined }, figure(count), attributes),
    );
  };
  const head = ["Action", "All", ...approvals.map(inWords)].map((text, at) =>
    h("th", { scope: "col", class: at > 0 && "number" }, text),
  );
  const rows = ACTION_KINDS.filter((kind) => counts[kind]).map((kind) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, inWords(kind)),
      [undefined, ...approvals].map((it) => cell(kind, it)),
    ),
  );
  return (
    rows.length > 0 && h("div", { class: "counts" }, wideTable("Actions by approval", head, rows))
  );
}

/** @param {Audit} audit */
function drawRules({ passed, violations, undecided }) {
  if (passed === null) return null;
  const list = (/** @type {Violation[]} */ all, /** @type {string} */ heading) =>
    all.length > 0 && [
      h("p", {}, `${heading}:`),
      longList("titles", all, FIRST_VIOLATIONS, (some) =>
        some.map((it) => [
          stepLink(it.session_id, it.hash, it.hash.slice(0, 8)),
          " ",
          sentence(it.message),
        ]),
      ),
    ];
  return h(
    "div",
    { class: `notice ${passed ? "good" : "bad"}` },
    h(
      "strong",
      {},
      passed
        ? "The audit rules hold."
        : violations.length
          ? "The audit rules are broken."
          : "The audit rules are not known to hold.",
    ),
    list(violations, counted(violations.length, "violation")),
    list(undecided, `${counted(undecided.length, "action")} that the record cannot decide`),
  );
}

/** @param {Action} action @param {((session: string) => Child) | null} link */
function actionRow(action, link) {
  const { session_id: session, command, targets, outcome } = action;
  const name = action.hash.slice(0, 12);
  const names = [...new Set(targets.map((target) => target.name))].join(", ");
  return h(
    "tr",
    { "data-place": name },
    h("td", { class: "time" }, action.untimed ? quiet("no time") : toTheMinute(action.timestamp)),
    h(
      "td",
      {},
      h(
        "div",
        { class: "row" },
        action.kinds.map((kind) => flag(inWords(kind), kind === "unknown" ? "" : "fork")),
      ),
    ),
    h(
      "td",
      {},
      h(
        "div",
        { class: "row" },
        stepLink(session, action.hash, action.tool),
        (outcome === "failed" || outcome === "refused") && flag(outcome, "error"),
        quiet(names),
      ),
      command && shortened(name, h("pre", {}, command), command),
    ),
    h("td", { title: action.approval_basis, "data-label": "Approval" }, inWords(action.approval)),
    link && h("td", {}, link(session)),
  );
}

/**
 * @param {Audit} audit @param {Address} place
 * @param {((session: string) => Child) | null} link Null within one session.
 */
export function drawActions(audit, place, link) {
  const { action: kind, approval } = place;
  const isWanted = (/** @type {Action} */ it) =>
    (kind ? it.kinds.includes(kind) : it.kinds.join() !== "unknown") &&
    (!approval || it.approval === approval);
  const wanted = audit.actions
    .filter(isWanted)
    .reverse()
    .sort((a, b) => Number(a.untimed) - Number(b.untimed));
  const shown = wanted.slice(0, rowLimit(place));
  const unknown = audit.actions.filter((it) => it.kinds.join() === "unknown").length;
  const headings = ["When (UTC)", "Action", "Call", "Approval", ...(link ? ["Session"] : [])];
  const conditions = [kind && inWords(kind), approval && `approval: ${inWords(approval)}`]
    .filter(Boolean)
    .join(", ");
  return [
    unreadableNotices(audit.limits.unreadable_sessions),
    drawRules(audit),
    notices(audit.warnings),
    drawCounts(audit, place),
    h(
      "div",
      { class: "row lead" },
      h("h2", {}, counted(wanted.length, "action"), conditions && ` (${conditions})`),
      quiet(
        `among ${counted(audit.calls, "call")}${link ? ` of ${counted(audit.sessions, "session")}` : ""}`,
      ),
      conditions
        ? linkTo({ ...place, action: undefined, approval: undefined }, "Show every kind")
        : unknown > 0 &&
            linkTo(
              { ...place, action: "unknown" },
              `and ${figure(unknown)} whose effect is not known`,
            ),
    ),
    shown.length > 0 &&
      recordTable(
        "actions",
        headings,
        shown.map((action) => actionRow(action, link)),
      ),
    moreRows(shown.length, wanted.length),
  ];
}

/**
 * @param {Store} store @param {() => Promise<SessionRows>} everySession
 * @returns {Question<[Audit, SessionRows]>}
 */
export function actionsQuestion(store, everySession) {
  return {
    filters: [
      { key: "action", label: "Action", hint: "any known", choices: ACTION_KINDS },
      { key: "approval", label: "Approval", hint: "any", choices: APPROVALS },
    ],
    ask: (place) => Promise.all([store.actions(chosenSessions(place)), everySession()]),
    draw: ([audit, listing], place) => drawActions(audit, place, sessionLinks(listing)),
  };
}
