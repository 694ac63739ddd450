// The badge that says whether a session's files verify. It never says so for longer than it knows.

import { fill, h } from "../common/dom.js";
import { badge, clockOf, counted, utc } from "../common/words.js";

/** A result stands only this long after the files were last found unchanged. */
const FRESH_MS = 4000;
/**
 * Bytes can change with no write. So all are checked again this often, or less if that takes long.
 */
const RECHECK_MS = 15_000;
const RECHECK_FACTOR = 20;

export class Integrity {
  badge = h("span", { role: "status" }, badge("running", "Checking the log"));
  time = h("span", { class: "quiet small" });
  /** For the page to say that the record lacks something, which is no damage. */
  gaps = h("span");
  element = h("div", { class: "row integrity" }, this.badge, this.gaps, this.time);
  /** @type {Verification | undefined} */
  result;
  /** The version of the files that `result` is about. */
  version = "";
  due = 0;
  expiry = 0;

  /**
   * @param {Source} source @param {string} session
   * @param {(before: Verification | undefined) => void} onResult
   */
  constructor(source, session, onResult) {
    this.source = source;
    this.session = session;
    this.onResult = onResult;
  }

  /** Verifies the session, if its files have changed or a check is due. */
  async check() {
    try {
      const version = await this.source.version(this.session);
      if (!this.result || version !== this.version || performance.now() > this.due)
        await this.verify(version);
      const good = this.source.file ? "Log verified when exported" : "Log verified";
      this.say(this.result?.ok ? badge("trusted", good) : badge("failed", "Log damaged"));
      if (!this.source.file)
        this.expiry = setTimeout(() => this.say(badge("running", "Checking the log")), FRESH_MS);
    } catch {
      // The page says why it cannot reach the store.
      this.due = 0;
      this.say(badge("tainted", "Not verified"));
    }
  }

  /**
   * @param {string} version It was read first, so that a write during the check leads to another.
   */
  async verify(version) {
    const [before, startedAt, started] = [
      this.result,
      this.source.file?.writtenAt ?? Date.now(),
      performance.now(),
    ];
    const result = await this.source.verification(this.session);
    const pause = Math.max(RECHECK_MS, RECHECK_FACTOR * (performance.now() - started));
    Object.assign(this, { result, version, due: performance.now() + pause });
    this.time.textContent = this.source.file
      ? utc(startedAt)
      : `last checked ${clockOf(startedAt)} UTC`;
    const { present, not_kept: notKept, erased } = result.content;
    const content = `${counted(present, "item")} of content intact, ${notKept} not kept and ${erased} erased`;
    this.element.title = result.sessions
      .map((it) => `${counted(it.events, "event")} up to ${it.head}; ${content}`)
      .join();
    this.onResult(before);
  }

  /** @param {HTMLElement} status */
  say(status) {
    clearTimeout(this.expiry);
    if (status.textContent !== this.badge.textContent) fill(this.badge, status);
  }
}
