// One history, from the file that `view -o` wrote.

import { Scene } from "./scene.js";
import { utc } from "./words.js";

const MAX_FOUND_IN_FILE = 200;

/** @param {string} id */
async function block(id) {
  // The cards come after the script, so that the first screen does not wait for them.
  if (document.readyState === "loading") {
    await new Promise((loaded) => addEventListener("DOMContentLoaded", loaded));
  }
  const text = document.getElementById(id)?.textContent;
  if (!text) throw new Error("This file has been cut short.");
  return /** @type {Card[]} */ (JSON.parse(text));
}

/** @param {unknown} value @param {string} text @returns {boolean} */
function mentions(value, text) {
  if (value && typeof value === "object")
    return Object.values(value).some((it) => mentions(it, text));
  return (
    typeof value !== "boolean" &&
    String(value ?? "")
      .toLowerCase()
      .includes(text)
  );
}

/** @param {string} json @returns {Source} */
export function fileSource(json) {
  const { scene, about } = JSON.parse(json);
  const whole = new Scene(scene);
  const { segments } = whole.data;
  /** @type {Map<number, Promise<Card[]>>} */
  const blocks = new Map();
  const card = async (/** @type {number} */ seq) => {
    const number = Math.floor(seq / about.cards_a_block);
    const cards = blocks.get(number) ?? block(`cards-${number}`);
    blocks.set(number, cards);
    return (await cards)[seq % about.cards_a_block];
  };
  const sessions = segments.map(([session, end], depth) => {
    const [parent, start] = segments[depth - 1] ?? [null, 0];
    const boundary =
      parent && whole.data.subjects[start] >= 0 ? whole.hash(whole.data.subjects[start]) : null;
    const last = {
      head: whole.hash(end - 1),
      last_at: new Date(whole.times[end - 1]).toISOString(),
    };
    return {
      session_id: session,
      parent,
      boundary,
      depth,
      events: end - start,
      source: null,
      archive: null,
      ...last,
    };
  });
  const sceneOf = (/** @type {string} */ session) => {
    if (!segments.some(([its]) => its === session))
      throw new Error(`This file has no session ${session}.`);
    return session === whole.session ? whole : new Scene(scene, session);
  };
  const holds = about.with_content ? "with content" : "without content";
  return {
    file: { session: whole.session, note: `Exported ${utc(about.written_at)}, ${holds}` },
    canWrite: async () => false,
    sessions: async () => ({ sessions, warnings: [] }),
    scene: async (session) => sceneOf(session),
    heads: async () => whole.data.heads,
    overview: async (session) =>
      session === whole.session
        ? about.overview
        : { counts: sceneOf(session).moment().counts(), root_cause: null, indicators: [] },
    verification: async () => about.verification,
    cards: (_, events) => Promise.all(events.map(card)),
    async search(session, text) {
      const [wanted, events, { length }] = [
        text.toLowerCase(),
        /** @type {number[]} */ ([]),
        sceneOf(session),
      ];
      const named = whole.find(wanted);
      for (let seq = 0; seq < length && events.length < MAX_FOUND_IN_FILE; seq++) {
        const { data, items = [] } = await card(seq);
        const parts = [whole.type(seq), data, items.map((item) => item.view)];
        if (seq === named || mentions(parts, wanted)) events.push(seq);
      }
      return { events, complete: events.length < MAX_FOUND_IN_FILE };
    },
    diff: async () => null,
    post: () => Promise.reject(new Error("A file cannot be changed.")),
  };
}
