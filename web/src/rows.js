// Events as the rows of a table, for the timeline and for what a search found.

import { button, h } from "./dom.js";
import { FAILED, STEP, UNTIMED } from "./scene.js";
import { badge, span, utc } from "./words.js";

/**
 * What each was about is filled in when it comes.
 * @param {Source} source @param {import("./scene.js").Moment} moment @param {number[]} events
 * @param {number} selected @param {(seq: number) => void} select
 */
export function eventTable(source, moment, events, selected, select) {
  const { scene } = moment;
  const gists = new Map(events.map((seq) => [seq, h("span", { class: "gist" })]));
  source.cards(scene.session, events, true).then(
    (cards) =>
      cards.forEach((card) => gists.get(card.seq)?.append(card.about ?? card.details.join(", "))),
    () => {},
  );
  const row = (/** @type {number} */ seq) => {
    const [isStep, duration] = [scene.has(seq, STEP), scene.data.durations[seq]];
    const classes = [
      seq === selected && "selected",
      !isStep && "remark",
      isStep && !moment.isLive(seq) && "gone",
    ];
    return h(
      "tr",
      { class: classes.filter(Boolean).join(" "), onclick: () => select(seq) },
      h(
        "td",
        { class: "quiet", title: utc(scene.times[seq]) },
        scene.has(seq, UNTIMED) ? "" : utc(scene.times[seq]).slice(11, 19),
      ),
      h(
        "td",
        { class: "quiet" },
        (isStep || scene.agent(seq)) && scene.agentLabel(scene.agent(seq)),
      ),
      h("td", {}, isStep && badge(moment.state(seq))),
      h(
        "td",
        {},
        button(scene.describe(seq), () => {}, {
          class: "link",
          "data-key": seq,
          "aria-current": seq === selected && "true",
        }),
        isStep && !moment.isLive(seq) && h("span", { class: "flag" }, "no longer live"),
        scene.has(seq, FAILED) && h("span", { class: "flag error" }, "error"),
        gists.get(seq),
      ),
      h("td", { class: "quiet number" }, duration > 0 && span(duration)),
    );
  };
  const heads = ["UTC", "Agent", "State", "Event", "Took"].map((it) =>
    h("th", { scope: "col" }, it),
  );
  return h(
    "table",
    { class: "events" },
    h("thead", {}, h("tr", {}, heads)),
    h("tbody", {}, events.map(row)),
  );
}
