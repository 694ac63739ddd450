// The list of sessions, each fork under its parent.

import { sessionLink } from "./address.js";
import { button, fill, h } from "./dom.js";
import { badge, counted, figure, notices, tally, utc } from "./words.js";

const SESSIONS_A_PAGE = 40;
const MAX_INDENT = 8;

/** @param {Overview["indicators"][0]} indicator */
export function indicatorOf({ value, band, text }) {
  const look = band && { target: "trusted", warning: "tainted", critical: "failed" }[band];
  return h("span", { title: text }, value && look ? badge(look, value) : (value ?? "–"));
}

/** Each root with its forks, the one last written first. @param {SessionRow[]} rows */
export function families(rows) {
  /** @type {{ last: string, rows: SessionRow[] }[]} */
  const all = [];
  for (const row of rows) {
    if (!row.depth || !all.length) all.push({ last: "", rows: [] });
    const family = all[all.length - 1];
    family.rows.push(row);
    if (row.last_at > family.last) family.last = row.last_at;
  }
  return all.sort((a, b) => b.last.localeCompare(a.last)).map((family) => family.rows);
}

/** @param {SessionRow} row */
export function branch(row) {
  const notes = [
    row.boundary && `at ${row.boundary.slice(0, 8)}`,
    row.source?.format,
    row.archive && "archived",
  ];
  const twig =
    row.depth > 0 && h("span", { class: "quiet", "aria-label": `fork of ${row.parent}` }, "└ ");
  const name = h(
    "span",
    { class: "branch" },
    twig,
    sessionLink(row.session_id),
    notes.map((it) => it && h("span", { class: "flag" }, it)),
  );
  name.style.paddingLeft = `${Math.max(0, Math.min(row.depth, MAX_INDENT) - 1) * 18}px`;
  return name;
}

export class SessionsPage {
  /** @type {Awaited<ReturnType<Source["sessions"]>>} */
  listing = { sessions: [], warnings: [] };
  /** By head. @type {Map<string, Promise<Overview>>} */
  overviews = new Map();
  queue = Promise.resolve();
  limit = SESSIONS_A_PAGE;
  session = undefined;

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
    this.filter = h("input", {
      type: "search",
      placeholder: "Filter sessions  /",
      "aria-label": "Filter sessions",
      oninput: () => this.draw(),
    });
    this.tools = h("div", { class: "tools" }, h("span", { class: "end" }), this.filter);
    this.element = h("main", { class: "sessions scroll" });
  }

  async refresh() {
    const listing = await this.source.sessions();
    if (this.element.firstChild && JSON.stringify(listing) === JSON.stringify(this.listing)) return;
    this.listing = listing;
    this.draw();
  }

  show() {}

  /** They are asked for one at a time, since each reads a whole log. @param {SessionRow} row @param {string} heads */
  overviewOf(row, heads) {
    const key = `${row.session_id} ${heads}`;
    const overview =
      this.overviews.get(key) ?? this.queue.then(() => this.source.overview(row.session_id));
    this.overviews.set(key, overview);
    this.queue = Promise.allSettled([this.queue, overview]).then(() => {});
    return overview;
  }

  draw() {
    const wanted = this.filter.value.toLowerCase();
    const rows = families(this.listing.sessions)
      .flatMap((family) => family.map((row) => ({ row, family })))
      .filter(({ row }) => row.session_id.toLowerCase().includes(wanted));
    const line = (/** @type {{ row: SessionRow, family: SessionRow[] }} */ { row, family }) => {
      const [trust, cells] = [h("td", {}, "…"), Array.from({ length: 5 }, () => h("td"))];
      // A parent's verdict can change the states of its forks.
      this.overviewOf(
        row,
        row.depth ? family.map((it) => it.head.slice(0, 8)).join() : row.head,
      ).then(
        ({ counts, root_cause: cause, indicators }) => {
          fill(
            trust,
            h(
              "div",
              { class: "row" },
              tally(counts),
              cause && h("span", { class: "quiet" }, `root cause: ${cause}`),
            ),
          );
          indicators.forEach((it, at) => fill(cells[at], indicatorOf(it)));
        },
        (error) => fill(trust, badge("failed", "unreadable"), " ", error.message),
      );
      return h(
        "tr",
        {},
        h("th", { scope: "row" }, branch(row)),
        trust,
        cells,
        h("td", { class: "number" }, figure(row.events)),
        h("td", { class: "quiet" }, utc(row.last_at).slice(0, 16)),
      );
    };
    const heads = [
      "Session",
      "Live steps",
      "Agent success",
      "Tools per agent",
      "Iterations",
      "Tokens",
      "Time",
      "Events",
      "Last event (UTC)",
    ];
    const more = () => {
      this.limit += SESSIONS_A_PAGE;
      this.draw();
    };
    fill(
      this.element,
      h("h1", {}, counted(rows.length, "session")),
      notices(this.listing.warnings),
      h(
        "table",
        {},
        h(
          "thead",
          {},
          h(
            "tr",
            {},
            heads.map((it) => h("th", { scope: "col", class: it === "Events" && "number" }, it)),
          ),
        ),
        h("tbody", {}, rows.slice(0, this.limit).map(line)),
      ),
      rows.length > this.limit && button("Show more", more),
    );
  }
}
