// One history, from the file that `view -o` wrote.

import { Scene } from "../history/scene.js";

const MAX_FOUND_IN_FILE = 200;

/**
 * The JSON in an element that comes after the script, so that the first screen does not wait for
 * it.
 * @param {string} id
 */
async function laterPart(id) {
  if (document.readyState === "loading") {
    await new Promise((loaded) => addEventListener("DOMContentLoaded", loaded));
  }
  try {
    return JSON.parse(document.getElementById(id)?.textContent ?? "");
  } catch {
    throw new Error("This file has been cut short.", { cause: "Copy or export it again." });
  }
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

/** @param {Scene} scene @returns {ForkTree} */
function ancestorsOf(scene) {
  const { data } = scene;
  const sessions = data.segments.map(([session_id], depth) => {
    const [parent, start] = data.segments[depth - 1] ?? [null, 0];
    const step = parent ? data.subjects[start] : -1;
    return { session_id, parent, depth, boundary: step < 0 ? null : scene.hash(step) };
  });
  return { sessions, unreadable: 0 };
}

/** @param {string} json @returns {ExportedFile} */
export function fileSource(json) {
  const { scene, about } = JSON.parse(json);
  const whole = new Scene(scene);
  /** @type {Map<string, Promise<any>>} */
  const parts = new Map();
  const part = (/** @type {string} */ id) => parts.get(id) ?? parts.set(id, laterPart(id)).get(id);
  /** @type {(seq: number) => Promise<Card>} */
  const card = async (seq) =>
    (await part(`cards-${Math.floor(seq / about.cards_a_block)}`))[seq % about.cards_a_block];
  const sceneOf = (/** @type {string} */ session) => {
    if (!whole.data.segments.some(([its]) => its === session))
      throw new Error(`This file has no session ${session}.`);
    return session === whole.session ? whole : new Scene(scene, session);
  };
  const comparison = async (/** @type {string} */ earlier, /** @type {string} */ later) =>
    later === whole.session && earlier === whole.data.segments.at(-2)?.[0]
      ? (await part("appendix")).comparison
      : null;
  return {
    file: {
      session: whole.session,
      writtenAt: about.written_at,
      contents: async () => (await part("appendix")).contents,
    },
    canWrite: async () => false,
    version: async () => "",
    scene: async (session) => sceneOf(session),
    heads: async () => whole.data.heads,
    indicators: async (session) => (session === whole.session ? about.indicators : []),
    verification: async () => about.verification,
    cards: (_, events) => Promise.all(events.map(card)),
    async search(session, text) {
      const [wanted, { length }] = [text.toLowerCase(), sceneOf(session)];
      const [named, events] = [whole.find(wanted), /** @type {number[]} */ ([])];
      for (let seq = 0; seq < length && events.length < MAX_FOUND_IN_FILE; seq++) {
        const { data, items = [] } = await card(seq);
        const texts = [whole.type(seq), data, items.map((item) => item.view)];
        if (seq === named || mentions(texts, wanted)) events.push(seq);
      }
      return { events, complete: events.length < MAX_FOUND_IN_FILE };
    },
    faultUsers: async (_, fault) => (await part("appendix")).fault_users[fault] ?? null,
    forkTree: async () => ancestorsOf(whole),
    fates: async (earlier, later) => (await comparison(earlier, later))?.fates ?? null,
    difference: async (earlier, later, _, after) =>
      (await comparison(earlier, later))?.differences[after] ?? null,
  };
}
