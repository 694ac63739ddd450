// The fork tree, and two of its sessions side by side: the earlier on the left, whichever is open.

import { address, fragment, go, linkTo } from "../common/address.js";
import { Latest, button, fill, h } from "../common/dom.js";
import { PagePlace } from "../common/scrolling.js";
import { flag, quiet } from "../common/parts.js";
import { counted, notices, problem, tally } from "../common/words.js";
import { GraphView } from "../graph/view.js";
import { Cards } from "../history/cards.js";
import { drawFates } from "./fates.js";

const MAX_TREE_INDENT = 8;

/**
 * The session to compare `session` with: its parent, or else its latest fork.
 * @param {ForkTree} tree @param {string} session
 */
function usualPartner({ sessions }, session) {
  const parent = sessions.find((row) => row.session_id === session)?.parent;
  const isThere = sessions.some((row) => row.session_id === parent);
  return isThere ? parent : sessions.findLast((row) => row.parent === session)?.session_id;
}

/** @param {ForkTree} tree @param {string} session @param {string[]} pair */
function drawTree({ sessions }, session, pair) {
  const entry = (
    /** @type {ForkTree["sessions"][0]} */ { session_id: id, parent, depth, boundary },
  ) => {
    const side = ["on the left", "on the right"][pair.indexOf(id)];
    const compare =
      id !== session &&
      button("Compare", () => go({ with: id }), { "aria-label": `Compare with ${id}` });
    const element = h(
      "li",
      {},
      depth > 0 &&
        h("span", { class: "quiet", role: "img", "aria-label": `fork of ${parent}` }, "└"),
      linkTo({ session: id }, id, { class: "title" }),
      boundary && flag(`at ${boundary.slice(0, 8)}`),
      side ? quiet(side) : compare,
    );
    element.style.paddingLeft = `${Math.max(0, Math.min(depth, MAX_TREE_INDENT) - 1) * 18}px`;
    return element;
  };
  return h("ul", { class: "tree", "aria-label": "Fork tree" }, sessions.map(entry));
}

/**
 * Each side's step at which the two part: the first that changed, or else the last that they share.
 * @param {Fates | null} fates
 */
function partingSteps(fates) {
  const steps = fates?.steps ?? [];
  const pair =
    steps.find((step) => step.output === "changed") ??
    steps.findLast((step) => step.fate === "kept");
  return [pair?.before ?? 0, pair?.after ?? 0];
}

/** @param {Reading[]} sides @param {number[]} focuses */
function drawGraphs(sides, focuses) {
  const open = (/** @type {Scene} */ scene, /** @type {number} */ step) => {
    location.hash = fragment({ session: scene.session, step: scene.hash(step), view: "graph" });
  };
  const graphs = sides.map(() => new GraphView(open, true));
  graphs[0].camera.link(graphs[1].camera);
  const parts = sides.map((side, at) => {
    const { scene } = side.moment;
    graphs[at].showComparison(side, focuses[at]);
    const heading = h(
      "div",
      { class: "row" },
      h("h2", {}, scene.session),
      !scene.isWhole && flag("as it was forked"),
      tally(side.moment.counts()),
    );
    const doubts = scene.isWhole && at === 0 ? scene.data.warnings : [];
    return h(
      "section",
      { "aria-label": scene.session },
      heading,
      notices(doubts),
      graphs[at].element,
    );
  });
  return h("div", { class: "sides" }, parts);
}

export class ForksView {
  element = h("div", { class: "forks scroll" });
  pagePlace = new PagePlace(this.element);
  latest = new Latest();
  /** @type {Reading | undefined} */
  reading;
  /** The version of the store's files when it last looked, and what it then drew. */
  seen = { version: "", drawn: "" };

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
  }

  onAttached() {
    this.pagePlace.restore();
  }

  placeForLink() {
    return this.pagePlace.forLink();
  }

  /** A fork can be made, and the other side can change, while this session stays as it is. */
  async refresh() {
    if (this.reading && (await this.source.version()) !== this.seen.version)
      await this.show(this.reading);
  }

  /** @param {Reading} reading */
  async show(reading) {
    const isLatest = this.latest.ask();
    if (reading.cards !== this.reading?.cards) this.seen.drawn = "";
    this.reading = reading;
    try {
      await this.draw(reading, isLatest);
    } catch (error) {
      this.seen.drawn = "";
      if (isLatest()) fill(this.element, problem(error));
    }
  }

  /** @param {Reading} reading @param {() => boolean} isLatest */
  async draw({ moment: { scene }, cards }, isLatest) {
    const { source } = this;
    this.seen.version = await source.version();
    const tree = await source.forkTree(scene.session);
    const ids = tree.sessions.map((row) => row.session_id);
    const chosen = ids.find((id) => id === address().with && id !== scene.session);
    const other = chosen ?? usualPartner(tree, scene.session);
    const pair = ids.filter((id) => other && (id === other || id === scene.session));
    const drawn = JSON.stringify([
      tree,
      pair,
      scene.data.heads,
      other && (await source.heads(other)),
    ]);
    if (drawn === this.seen.drawn) return;
    /** @type {(id: string) => Promise<Reading>} */
    const sideOf = async (id) => {
      const [own, its] =
        id === scene.session ? [scene, cards] : [await source.scene(id), new Cards(source, id)];
      return { moment: own.moment(), selected: -1, cards: its, fault: null };
    };
    const [sides, fates] = await Promise.all([
      Promise.all(pair.map(sideOf)),
      other ? source.fates(pair[0], pair[1]) : null,
    ]);
    if (!isLatest()) return;
    this.seen.drawn = drawn;
    const unknown = source.file
      ? "This file holds one session and its ancestors. It does not know of any other fork."
      : tree.unreadable > 0 &&
        `${counted(tree.unreadable, "session")} of the store cannot be read, and may be forks of this one.`;
    const none =
      !other &&
      !unknown &&
      "This store has no fork of this session. Select a trusted step to make one.";
    fill(
      this.element,
      drawTree(tree, scene.session, pair),
      [unknown, none].map((text) => text && h("p", { class: "lead" }, text)),
      other && drawGraphs(sides, partingSteps(fates)),
      fates
        ? drawFates(fates, sides)
        : other &&
            h("p", { class: "lead" }, "This file compares only its own session with the parent."),
    );
    if (address().top) this.pagePlace.restore();
  }
}
