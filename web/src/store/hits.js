// What a search of the store found: sessions by their titles, and steps by their text.

import { stepLink } from "../common/address.js";
import { h } from "../common/dom.js";
import { flag, longList, quiet } from "../common/parts.js";
import { badge, counted, figure, folderAndName, notices, toTheMinute } from "../common/words.js";
import { moreRows } from "./filters.js";
import { sessionLinks, unreadableNotices } from "./sessions.js";

const FIRST_TITLES = 5;
/** A step with no name of its own goes by its type. */
const STEP_NAMES = new Map([
  ["llm_called", "model"],
  ["task_assigned", "prompt"],
  ["context_added", "context"],
  ["result_received", "agent finished"],
]);

/** @param {Hit} hit */
function drawHit({
  session_id: session,
  hash,
  name,
  outcome,
  state,
  part,
  excerpt,
  timestamp,
  untimed,
}) {
  const { before, matched, after } = excerpt;
  return h(
    "li",
    { "data-place": hash.slice(0, 12) },
    h(
      "div",
      { class: "row" },
      stepLink(session, hash, STEP_NAMES.get(name) ?? name),
      (outcome === "failed" || outcome === "refused") && flag(outcome, "error"),
      state && state !== "unreviewed" && badge(state),
      quiet(`in ${part}`),
      !untimed && h("span", { class: "quiet small end" }, toTheMinute(timestamp)),
    ),
    h("p", { class: "excerpt" }, before, matched && h("mark", {}, matched), after),
  );
}

/** @param {SearchResults} found @param {SessionRows} listing @param {Address} place */
export function drawHits(found, listing, place) {
  const [link, text] = [sessionLinks(listing), place.find?.toLowerCase()];
  const isNamed = (/** @type {SessionRow} */ row) =>
    [row.title, row.session_id].some((name) => text && name?.toLowerCase().includes(text));
  const isAboutSteps = place.outcome || place.tool || place.state || place.action || place.in;
  const named = isAboutSteps ? [] : listing.sessions.filter(isNamed);
  const groups = [...Map.groupBy(found.hits, (hit) => hit.session_id)].map(([session, hits]) => {
    const { project } = hits[0];
    const heading = h("h3", {}, link(session), project && quiet(folderAndName(project)[1]));
    return h("section", { class: "hits" }, heading, h("ul", {}, hits.map(drawHit)));
  });
  const where = `${figure(found.sessions_with_hits)} of ${counted(found.sessions_searched, "session")}`;
  return [
    unreadableNotices(found.unreadable),
    named.length > 0 && [
      h("h2", { class: "lead" }, `${counted(named.length, "session")} by title or id`),
      longList("titles", named, FIRST_TITLES, (rows) => rows.map((row) => link(row.session_id))),
    ],
    h("h2", { class: "lead" }, `${counted(found.total, "hit")} in ${where}`),
    notices(found.warnings, "Note"),
    groups,
    moreRows(found.hits.length, found.total),
  ];
}
