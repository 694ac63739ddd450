// What is recorded of a step: its verdicts, its repairs, its code and its data.

import { h } from "../common/dom.js";
import { section } from "../common/parts.js";
import { badge, sentence } from "../common/words.js";
import { drawItem, drawWords } from "../content/item.js";
import { inputsAndOutputs, itemOf } from "../content/step.js";
import { dateAndTimeOf } from "../history/marks.js";
import { STEP } from "../history/scene.js";

const MAX_REMARKS = 40;
const REPAIRS = ["repair_applied", "agentlog.repair_planned"];

/**
 * A check's rules, each with how it did.
 * @param {Reading} reading @param {Item | undefined} item
 */
function findings({ cards }, item) {
  const table = item?.view && "fields" in item.view && new Map(item.view.fields).get("findings");
  if (!table || !("rows" in table) || item.cut) return item && drawItem(cards, item);
  const finding = (/** @type {(string | null)[]} */ row) => {
    const [rule, detail, status] = ["rule", "detail", "status"].map(
      (name) => row[table.columns.indexOf(name)] ?? "",
    );
    const look =
      { passed: "trusted", failed: "failed", flagged: "suspect" }[status] ?? "unreviewed";
    return h(
      "li",
      {},
      badge(look, status),
      h("span", {}, sentence(rule), detail && h("span", { class: "quiet" }, `: ${detail}`)),
    );
  };
  return h("ul", { class: "findings" }, table.rows.map(finding));
}

/** @param {Reading} reading @param {Card} card @param {Card[]} others */
function drawVerdict(reading, card, others) {
  const [{ cards }, { scene }] = [reading, reading.moment];
  const { by, upstream, basis, evidence, copied_from } = card.data ?? {};
  const rules = itemOf(
    others.find((it) => it.hash === basis),
    "findings",
  );
  // The reason that the checks give only repeats their findings.
  const items = by === "checks" && rules?.view ? [] : card.items;
  const who = card.signer ? `${card.signer} (signed)` : String(by ?? "an unnamed judge");
  const notes = [
    upstream && "with its upstream",
    `by ${who}`,
    copied_from && "copied from an ancestor",
  ];
  return h(
    "article",
    { class: "verdict" },
    h(
      "div",
      { class: "row" },
      badge(scene.title(card.seq)),
      notes.filter(Boolean).join(", "),
      h("span", { class: "quiet small end" }, dateAndTimeOf(scene, card.seq)),
    ),
    items?.map((item) => (item.name === "reason" ? drawWords(cards, item) : drawItem(cards, item))),
    findings(reading, rules),
    Boolean(evidence) && h("pre", {}, `Evidence: ${JSON.stringify(evidence, null, 1)}`),
  );
}

/** @param {Reading} reading @param {Card} card */
function drawRepair({ cards, moment: { scene }, selected: step }, card) {
  const stage =
    scene.type(card.seq) !== "repair_applied"
      ? "Planned"
      : card.seq < step
        ? "This step ran after a repair"
        : "Applied";
  const [summary, patch] = [itemOf(card, "summary"), itemOf(card, "patch")];
  return h(
    "article",
    { class: "verdict" },
    h(
      "div",
      { class: "row" },
      h("strong", {}, stage),
      Boolean(card.data?.by) && `by ${card.data?.by}`,
    ),
    summary && drawWords(cards, summary),
    patch && drawItem(cards, patch, ""),
  );
}

/**
 * The repairs of the step itself, and the last of an earlier step that it took the place of.
 * @param {Moment} moment @param {number} step
 */
function repairsOf(moment, step) {
  const { scene } = moment;
  const own = REPAIRS.map((type) =>
    moment.remarksOn(step).filter((seq) => scene.type(seq) === type),
  );
  const isForerunner = (/** @type {number} */ other) =>
    other < step &&
    scene.title(other) === scene.title(step) &&
    scene.agent(other) === scene.agent(step);
  const earlier = [...scene.remarks]
    .filter(([other]) => isForerunner(other))
    .flatMap(([, remarks]) => remarks);
  return [
    ...earlier.filter((seq) => seq < step && scene.type(seq) === REPAIRS[0]).slice(-1),
    ...(own[0].length ? own[0] : own[1]).slice(-MAX_REMARKS),
  ];
}

/** @param {Reading} reading */
export async function evidenceOf(reading) {
  const { moment, selected: seq, cards } = reading;
  const { scene } = moment;
  const remarks = moment.remarksOn(seq).filter((it) => scene.type(it) !== "step_amended");
  const [[card], latest, repairs] = await Promise.all([
    cards.amended(moment, [seq]),
    cards.fetch(remarks.slice(-MAX_REMARKS), "start"),
    cards.fetch(repairsOf(moment, seq), "start"),
  ]);
  const [code, isVerdict] = [itemOf(card, "code"), scene.type(seq) === "verdict_recorded"];
  const verdicts = isVerdict
    ? [card]
    : latest.filter((it) => scene.type(it.seq) === "verdict_recorded").reverse();
  const { inputs, outputs } = await inputsAndOutputs(reading, card);
  const { data = {} } = card;
  const judged = section(
    "Verdicts",
    verdicts.map((verdict) => drawVerdict(reading, verdict, latest)),
    remarks.length > MAX_REMARKS &&
      h("p", { class: "quiet small" }, "Only the latest are shown. The timeline has them all."),
  );
  const sections = [
    section(
      "Repairs",
      repairs.map((repair) => drawRepair(reading, repair)),
    ),
    section("Code", code && drawItem(cards, code, data.file ? `${data.file}:${data.line}` : "")),
    section("Inputs", inputs),
    !isVerdict && section(scene.has(seq, STEP) ? "Outputs" : "Content", outputs),
  ];
  const record = h(
    "details",
    { class: "record" },
    h("summary", {}, "Recorded data"),
    h("pre", {}, `${card.hash}\n${JSON.stringify(data, null, 2)}`),
  );
  return { judged, sections, record, card };
}
