// The fork tree, and two of its sessions side by side.

import { fragment, go } from "./address.js";
import { drawPatch, section } from "./content.js";
import { Latest, button, fill, h } from "./dom.js";
import { GraphView } from "./graph.js";
import { branch, families } from "./sessions.js";
import { badge, counted, notices, problem, tally } from "./words.js";

const MAX_CHANGES = 12;

/** Like entries become one, with their number. @template T @param {T[]} entries @param {(entry: T) => Child} draw */
function changeList(entries, draw) {
  /** @type {Map<string | null, [HTMLElement, number]>} */
  const lines = new Map();
  for (const line of entries.map((entry) => h("li", {}, draw(entry)))) {
    lines.set(line.textContent, [line, (lines.get(line.textContent)?.[1] ?? 0) + 1]);
  }
  const shown = [...lines.values()].slice(0, MAX_CHANGES);
  for (const [line, count] of shown)
    if (count > 1) line.append(h("span", { class: "quiet" }, ` × ${count}`));
  const more =
    lines.size > MAX_CHANGES && h("li", { class: "quiet" }, `and ${lines.size - MAX_CHANGES} more`);
  return (
    lines.size > 0 &&
    h(
      "ul",
      { class: "changes" },
      shown.map(([line]) => line),
      more,
    )
  );
}

/** @param {Diff} diff @param {string[]} names */
function drawDiff(diff, [a, b]) {
  const first =
    diff.first_divergence &&
    ` The first with equal inputs and another output is ${diff.first_divergence.name}.`;
  const files = diff.code.map(({ path, patch }) => {
    const isOneSided = /^@@ (-0,0 |\S+ \+0,0 )/.test(patch ?? "");
    const summary = h(
      "summary",
      {},
      path,
      isOneSided && h("span", { class: "quiet" }, " is on one side only"),
    );
    return h(
      "details",
      { open: !isOneSided },
      summary,
      drawPatch(patch ?? "Its text was not kept."),
    );
  });
  return [
    h(
      "p",
      { class: "lead" },
      `They share ${counted(diff.shared_events, "event")}. ${counted(diff.unchanged, "step")} gave the same output, and ${diff.data.length} another.`,
      first,
    ),
    section(
      "Changed code",
      files.filter((it) => it.open),
      files.filter((it) => !it.open),
    ),
    h(
      "div",
      { class: "columns" },
      section(
        "Changed trust",
        changeList(diff.trust, (it) => [it.name, " ", badge(it.from), " → ", badge(it.to)]),
      ),
      section(
        "Changed data",
        changeList(diff.data, (it) => [
          it.name,
          h("span", { class: "quiet" }, ` ${it.differences.map((its) => its.output).join(", ")}`),
        ]),
      ),
      section(
        `Only in ${a}`,
        changeList(diff.only_a, (it) => it.name),
      ),
      section(
        `Only in ${b}`,
        changeList(diff.only_b, (it) => it.name),
      ),
    ),
  ];
}

export class ForksView {
  element = h("div", { class: "forks scroll" });
  latest = new Latest();
  /** @type {[import("./scene.js").Scene?, string?]} */
  shown = [];
  /** @type {import("./scene.js").Scene | undefined} */
  other;

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
  }

  /** @param {import("./scene.js").Scene} scene */
  side(scene) {
    const open = (/** @type {number} */ step) =>
      (location.hash = fragment({ session: scene.session, step: scene.hash(step), view: "graph" }));
    const graph = new GraphView(this.source, open);
    graph.show(scene.moment(), -1);
    const heading = h(
      "header",
      { class: "row" },
      h("h2", {}, scene.session),
      !scene.isWhole && h("span", { class: "flag" }, "as it was forked"),
      tally(scene.moment().counts()),
    );
    return h(
      "section",
      { "aria-label": scene.session },
      heading,
      notices(scene.isWhole ? scene.data.warnings : []),
      graph.element,
    );
  }

  /** The other side has a log of its own to follow. */
  async refresh() {
    const [{ other }, [scene, chosen]] = [this, this.shown];
    if (!scene || !other || !this.element.isConnected) return;
    if ((await this.source.heads(other.session)) === other.data.heads) return;
    this.shown = [];
    await this.show(scene, chosen);
  }

  /** @param {import("./scene.js").Scene} scene @param {string} [chosen] */
  async show(scene, chosen) {
    if (this.shown[0] === scene && this.shown[1] === chosen) return;
    this.shown = [scene, chosen];
    const isLatest = this.latest.ask();
    try {
      const isThis = (/** @type {SessionRow} */ row) => row.session_id === scene.session;
      const family =
        families((await this.source.sessions()).sessions).find((rows) => rows.some(isThis)) ?? [];
      const other =
        chosen ?? family.find(isThis)?.parent ?? family.find((row) => !isThis(row))?.session_id;
      const pair = other && [await this.source.scene(other), scene];
      if (!isLatest()) return;
      this.other = pair ? pair[0] : undefined;
      const choice = (/** @type {string} */ id) =>
        id === scene.session || id === other
          ? h(
              "span",
              { class: "quiet small" },
              id === other ? "on the left" : other ? "on the right" : "",
            )
          : button("Compare", () => go({ with: id }), { "aria-label": `Compare with ${id}` });
      const changes = h("div");
      fill(
        this.element,
        h(
          "ul",
          { class: "tree", "aria-label": "Fork tree" },
          family.map((row) => h("li", {}, branch(row), choice(row.session_id))),
        ),
        pair
          ? h(
              "div",
              { class: "sides" },
              pair.map((it) => this.side(it)),
            )
          : h(
              "p",
              { class: "lead" },
              "This session has no forks. Select a trusted step to make one.",
            ),
        changes,
      );
      const diff = other && (await this.source.diff(scene.session, other));
      if (diff) fill(changes, drawDiff(diff, [other, scene.session]));
    } catch (error) {
      if (isLatest()) this.element.append(problem(error));
    }
  }
}
