// The home page: the sessions, or what a search found in them.

import { ACTION_KINDS } from "./actions.js";
import { chosenSessions, rowLimit, valuesOf } from "./filters.js";
import { drawHits } from "./hits.js";
import { drawSessions, inOrder } from "./sessions.js";

/** The ids go in the address of the request, which must stay short. */
const STANDINGS_A_REQUEST = 50;
/** The most that the server gives. */
const MAX_HITS = 10_000;

/** @returns {Filter[]} */
function stepFilters() {
  const states = [
    "failed",
    "suspect",
    "superseded",
    "tainted",
    "unreviewed",
    "provisional",
    "trusted",
  ];
  const parts = ["prompt", "command", "path", "input", "reply", "output", "file", "other"];
  return [
    {
      key: "outcome",
      label: "Outcome",
      hint: "any",
      choices: ["failed", "refused", "succeeded", "not_recorded"],
    },
    { key: "tool", label: "Tool", hint: "any" },
    { key: "state", label: "State", hint: "any", choices: states },
    { key: "action", label: "Action", hint: "any", choices: ACTION_KINDS },
    { key: "in", label: "Look in", hint: "everything", choices: parts },
  ];
}

/** @param {Store} store @param {SessionRow[]} rows */
async function standingsOf(store, rows) {
  const standings = [];
  for (let start = 0; start < rows.length; start += STANDINGS_A_REQUEST) {
    const some = rows.slice(start, start + STANDINGS_A_REQUEST);
    standings.push(...(await store.standings(some.map((row) => row.session_id))));
  }
  return standings;
}

/**
 * @param {Store} store @param {() => Promise<SessionRows>} everySession
 * @returns {Question<{ listing: SessionRows, standings: Standing[] } | { listing: SessionRows, found: SearchResults }>}
 */
export function homeQuestion(store, everySession) {
  const filters = stepFilters();
  return {
    main: {
      key: "find",
      label: "Search all sessions",
      verb: "Search",
      hint: "Search titles, prompts, commands, outputs and paths  /",
    },
    filters,
    async ask(place) {
      const [chosen, { in: part, ...conditions }] = [
        chosenSessions(place),
        valuesOf(filters, place),
      ];
      const [isFiltered, limit] = [Object.keys(chosen).length > 0, rowLimit(place)];
      const list = () => (isFiltered ? store.sessions(chosen) : everySession());
      if (place.find || Object.keys(conditions).length) {
        const query = {
          ...chosen,
          ...conditions,
          in: part,
          text: place.find,
          limit: Math.min(limit, MAX_HITS),
        };
        const [listing, found] = await Promise.all([list(), store.searchStore(query)]);
        return { listing, found };
      }
      const listing = await (isFiltered || place.sort ? list() : store.sessions({ latest: limit }));
      return {
        listing,
        standings: await standingsOf(store, inOrder(listing.sessions, place).slice(0, limit)),
      };
    },
    draw: (answer, place) =>
      "found" in answer
        ? drawHits(answer.found, answer.listing, place)
        : drawSessions(answer.listing, answer.standings, place),
  };
}
