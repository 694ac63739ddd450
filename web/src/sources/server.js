// The store, by way of the server.

import { Scene } from "../history/scene.js";
import { authorization } from "./sign_in.js";

/**
 * What to say in place of the API's words, by the status of the answer.
 * @type {Record<number, string[] | undefined>}
 */
const REFUSALS = {
  401: [
    "This browser is not signed in.",
    "Open the link that `agentlog view` or `agentlog serve` printed, in any tab. This page then loads by itself.",
  ],
  403: [
    "This browser may only read.",
    "To judge or fork, open a link from `agentlog view` without `--read-only`.",
  ],
};

/** @param {string} path @param {object} [body] */
async function send(path, body) {
  const headers = authorization();
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer.", { cause: "`agentlog view` starts it again." });
  });
  if (response.ok) return response;
  // A proxy in front of the server has errors of its own, which are no JSON.
  const other = { error: { message: `The server answered with the status ${response.status}.` } };
  const { error } = await response.json().catch(() => other);
  const [message, cause] = REFUSALS[response.status] ?? [error.message, error.hint];
  throw new Error(message, { cause });
}

/**
 * @param {string} path
 * @param {Record<string, string | number | undefined>} query Empty values are left out.
 */
async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const parameters = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return (await send(`${path}?${parameters}`)).json();
}

/** @returns {Store} */
export function serverSource() {
  const api = (/** @type {string} */ session) => `v1/sessions/${encodeURIComponent(session)}`;
  const viewer = (/** @type {string} */ session) => `viewer/${encodeURIComponent(session)}`;
  return {
    file: null,
    canWrite: async () => (await get("viewer/role")).can_write,
    version: (session) => get(`${session ? viewer(session) : "viewer"}/version`),
    scene: async (session, at = "") =>
      new Scene(await get(`${viewer(session)}/scene`, /^\d{1,9}$/.test(at) ? { at } : {})),
    heads: (session) => get(`${viewer(session)}/heads`),
    indicators: (session) => get(`${viewer(session)}/indicators`),
    verification: (session) => get(`${api(session)}/verification`),
    cards: (session, events, extent) =>
      get(`${viewer(session)}/cards`, { events: events.join(), extent }),
    search: (session, text) => get(`${viewer(session)}/search`, { text }),
    faultUsers: (session, fault) => get(`${viewer(session)}/fault-users`, { fault }),
    forkTree: (session) => get(`${viewer(session)}/fork-tree`),
    fates: (earlier, later) => get(`${viewer(later)}/fates`, { earlier }),
    difference: (earlier, later, before, after, extent) =>
      get(`${viewer(later)}/difference`, { earlier, before, after, extent }),
    async bytes(session, hash, name) {
      return (
        await send(`${api(session)}/events/${hash}/content/${encodeURIComponent(name)}`)
      ).blob();
    },
    post: async (session, route, body) => (await send(`${viewer(session)}/${route}`, body)).json(),
    changes: (session) => get(`${api(session)}/changes`),
    sessions: (filter) => get("viewer/sessions", filter),
    standings: (sessions) => get("viewer/standings", { sessions: sessions.join() }),
    searchStore: (query) => get("v1/search", query),
    actions: (filter) => get("v1/actions", filter),
    cost: (query) => get("viewer/cost", query),
    blame: (query) => get("viewer/blame", query),
  };
}
