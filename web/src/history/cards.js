// The cards of one session's events, which hold their content.

import { counted } from "../common/words.js";

/** The most that the server gives at a time. */
const CARDS_A_REQUEST = 200;

/** A session's page makes a new one whenever content may have been erased, damaged or mended. */
export class Cards {
  /** @type {Map<number, Promise<Card>>} */
  briefs = new Map();
  /** @type {{ wanted: number[], cards: Promise<Card[]> } | undefined} */
  batch;

  /**
   * The last that were asked for.
   * @type {{ key: string, users: Promise<FaultUser[] | null> } | undefined}
   */
  lastFault;

  /** @param {Source} source @param {string} session */
  constructor(source, session) {
    this.source = source;
    this.session = session;
  }

  /** @param {number[]} events @param {Extent} [extent] Without one, the cards are brief. */
  async fetch(events, extent) {
    /** @type {Card[]} */
    const cards = [];
    for (let start = 0; start < events.length; start += CARDS_A_REQUEST) {
      const some = events.slice(start, start + CARDS_A_REQUEST);
      cards.push(...(await this.source.cards(this.session, some, extent)));
    }
    if (cards.length < events.length)
      throw new Error(
        `The log no longer has ${counted(events.length - cards.length, "event")} of this page.`,
      );
    for (const card of cards) for (const item of card.items ?? []) item.seq = card.seq;
    return cards;
  }

  /**
   * Enough of each event for a row. Each is asked for once, and all that one drawing needs
   * together.
   * @param {number[]} events
   */
  brief(events) {
    for (const seq of events.filter((it) => !this.briefs.has(it))) {
      const { wanted, cards } = (this.batch ??= this.nextBatch());
      const at = wanted.push(seq) - 1;
      this.briefs.set(
        seq,
        cards.then((all) => all[at]),
      );
    }
    return Promise.all(events.map((seq) => /** @type {Promise<Card>} */ (this.briefs.get(seq))));
  }

  /** A request that is sent once the running code is done. */
  nextBatch() {
    /** @type {number[]} */
    const wanted = [];
    const cards = Promise.resolve().then(() => {
      this.batch = undefined;
      return this.fetch(wanted);
    });
    cards.catch(() => wanted.forEach((seq) => this.briefs.delete(seq)));
    return { wanted, cards };
  }

  /**
   * The steps that used a fault. Null if an exported file lacks them.
   * @param {Scene} scene @param {number} fault
   */
  faultUsers(scene, fault) {
    const key = `${scene.length} ${fault}`;
    if (this.lastFault?.key !== key)
      this.lastFault = { key, users: this.source.faultUsers(this.session, fault) };
    return this.lastFault.users;
  }

  /**
   * The full card of each event, with what amendments had added to it by `moment`.
   * @param {Moment} moment @param {number[]} events @param {Extent} extent
   * @returns {Promise<Card[]>}
   */
  async amended(moment, events, extent = "start") {
    const groups = events.map((seq) => [seq, ...moment.amendmentsOf(seq)]);
    const cards = await this.fetch(groups.flat(), extent);
    return groups.map((group) => {
      const own = cards.splice(0, group.length);
      const items = own.flatMap((card) => card.items ?? []);
      return {
        ...own[0],
        data: Object.assign({}, ...own.map((card) => card.data)),
        items: [...new Map(items.map((item) => [item.name, item])).values()],
        said: own.findLast((card) => card.said)?.said,
        written: [...new Set(own.flatMap((card) => card.written ?? []))],
        details: own.flatMap((card) => card.details),
        outcome: own.findLast((card) => card.outcome)?.outcome ?? null,
        reply: own.findLast((card) => card.items?.some((item) => item.name === "text"))?.reply,
      };
    });
  }
}
