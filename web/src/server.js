// The store, by way of the server.

import { Scene } from "./scene.js";

/** @param {string} path @param {object} [body] */
async function request(path, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer.", { cause: "`agentlog view` starts it again." });
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message, { cause: answer.error.hint });
  return answer;
}

/** @param {string} session @param {string} route @param {Record<string, string>} query */
function askViewer(session, route, query = {}) {
  return request(`viewer/${encodeURIComponent(session)}/${route}?${new URLSearchParams(query)}`);
}

/** @returns {Source} */
export function serverSource() {
  const api = (/** @type {string} */ session) => `v1/sessions/${encodeURIComponent(session)}`;
  return {
    file: null,
    canWrite: async () => (await request("viewer/role")).can_write,
    sessions: () => request("v1/sessions"),
    scene: async (session, at = "") =>
      new Scene(await askViewer(session, "scene", /^\d{1,9}$/.test(at) ? { at } : {})),
    heads: (session) => askViewer(session, "heads"),
    overview: (session) => askViewer(session, "overview"),
    verification: (session) => request(`${api(session)}/verification`),
    cards: async (session, events, brief) =>
      events.length
        ? askViewer(session, "cards", { events: events.join(), brief: String(brief) })
        : [],
    search: (session, text) => askViewer(session, "search", { text }),
    diff: (session, other) => askViewer(session, "diff", { with: other }),
    post: (session, route, body) => request(`${api(session)}/${route}`, body),
  };
}
