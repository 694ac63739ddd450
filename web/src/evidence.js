// What is recorded of a step: its verdicts, its repairs, its code and its data.

import { drawItem, drawView, section } from "./content.js";
import { h } from "./dom.js";
import { PART_EDGE } from "./scene.js";
import { badge, sentence, utc } from "./words.js";

const MAX_REMARKS = 40;
const MAX_FEEDERS = 3;
const REPAIRS = ["repair_applied", "agentlog.repair_planned"];
const GIVEN = /^(prompt|input|request|url|path|command)/;

/** @param {Card | undefined} card @param {string} name */
function itemOf(card, name) {
  return card?.items?.find((item) => item.name === name);
}

/** @param {Item | undefined} item */
function prose(item) {
  return (
    item &&
    (item.view && "text" in item.view
      ? h("p", { class: "prose" }, sentence(item.view.text))
      : drawItem(item))
  );
}

/** A check's rules, each with how it did. @param {Item | undefined} item */
function findings(item) {
  const table = item?.view && "fields" in item.view && new Map(item.view.fields).get("findings");
  if (!table || !("rows" in table)) return item && drawItem(item);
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

/** @param {import("./scene.js").Scene} scene @param {Card} card @param {Card[]} others */
function drawVerdict(scene, card, others) {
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
      "header",
      {},
      badge(scene.title(card.seq)),
      notes.filter(Boolean).join(", "),
      h("span", { class: "quiet small" }, utc(scene.times[card.seq])),
    ),
    items?.map((item) => (item.name === "reason" ? prose(item) : drawItem(item))),
    findings(rules),
    Boolean(evidence) &&
      drawView({ text: `Evidence: ${JSON.stringify(evidence, null, 1)}`, cut: false }),
  );
}

/** @param {import("./scene.js").Scene} scene @param {Card} card @param {number} step */
function drawRepair(scene, card, step) {
  const stage =
    scene.type(card.seq) !== "repair_applied"
      ? "Planned"
      : card.seq < step
        ? "This step ran after a repair"
        : "Applied";
  const patch = itemOf(card, "patch");
  return h(
    "article",
    { class: "verdict" },
    h("header", {}, h("strong", {}, stage), Boolean(card.data?.by) && `by ${card.data?.by}`),
    prose(itemOf(card, "summary")),
    patch && drawItem(patch, ""),
  );
}

/** The repairs of the step itself, and the last of an earlier step that it took the place of. @param {import("./scene.js").Moment} moment @param {number} step */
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

/** @param {Source} source @param {import("./scene.js").Moment} moment @param {number} seq */
export async function evidenceOf(source, moment, seq) {
  const { scene } = moment;
  const [remarks, repairs] = [moment.remarksOn(seq).slice(-MAX_REMARKS), repairsOf(moment, seq)];
  /** @type {number[]} */
  const feeders = [];
  if (scene.run(seq)) scene.eachUpstream(seq, (up, kind) => kind !== PART_EDGE && feeders.push(up));
  const wanted = new Set([seq, ...remarks, ...repairs, ...feeders.slice(-MAX_FEEDERS)]);
  const cards = await source.cards(scene.session, [...wanted], false);
  const among = (/** @type {number[]} */ events, type = "") =>
    cards.filter((it) => events.includes(it.seq) && (!type || scene.type(it.seq) === type));
  const own = [cards[0], ...among(remarks, "step_amended")];
  const items = [
    ...new Map(own.flatMap((card) => card.items ?? []).map((item) => [item.name, item])).values(),
  ];
  // The scanner's `output` is only a preview of the values.
  const hasValues = items.some(
    (item) => item.is_value && item.view && !("unreadable" in item.view),
  );
  const rest = items.filter(
    (item) => item.name !== "code" && !(item.name === "output" && hasValues),
  );
  const isGiven = (/** @type {Item} */ item) =>
    GIVEN.test(item.name) || (item.file !== null && !item.written);
  const fed = among(feeders).flatMap((card) =>
    (card.items ?? [])
      .filter((item) => item.is_value && item.view && "rows" in item.view)
      .map((item) =>
        drawItem(item, `${item.name.replace(/^value:/, "")} of ${scene.title(card.seq)}`),
      ),
  );
  const [code, isVerdict] = [itemOf(cards[0], "code"), scene.type(seq) === "verdict_recorded"];
  const verdicts = isVerdict ? own : among(remarks, "verdict_recorded").reverse();
  const data = Object.assign({}, ...own.map((card) => card.data));
  const sections = [
    section(
      "Verdicts",
      verdicts.map((card) => drawVerdict(scene, card, cards)),
    ),
    section(
      "Repairs",
      among(repairs).map((card) => drawRepair(scene, card, seq)),
    ),
    section("Code", code && drawItem(code, data.file ? `${data.file}:${data.line}` : "")),
    section(
      "Inputs",
      fed,
      rest.filter(isGiven).map((item) => drawItem(item)),
    ),
    !isVerdict &&
      section(
        scene.data.flags[seq] ? "Outputs" : "Content",
        rest.filter((item) => !isGiven(item)).map((item) => drawItem(item)),
      ),
  ];
  const record = h(
    "details",
    {},
    h("summary", {}, "Recorded data"),
    drawView({ text: `${cards[0].hash}\n${JSON.stringify(data, null, 2)}`, cut: false }),
  );
  return {
    sections,
    record,
    details: own.flatMap((card) => card.details),
    outcome: own.findLast((card) => card.outcome)?.outcome,
  };
}
