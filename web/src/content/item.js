// Items of content: tables as tables, patches as patches, and words as words.

import { withoutColours } from "../common/control_characters.js";
import { button, download, fill, h } from "../common/dom.js";
import { bytes, folderAndName, problem, sentence } from "../common/words.js";
import { expandable, isLongText } from "./long.js";
import { drawMarkdown } from "./markdown.js";
import { drawPatch } from "./patch.js";
import { drawTable } from "./table.js";

/** A table with more rows is shown in part at first. */
const FEW_ROWS = 8;

/** Why an item is not shown, by its state. @type {Record<string, string>} */
export const ABSENCES = {
  left_out: "Not in this file; it was exported without content.",
  not_kept: "Not kept; only its identity was recorded.",
  erased: "Erased.",
  missing: "Missing or corrupt.",
  too_large: "Too large to show here.",
  too_many: "Not shown, as this step has many files.",
};

/** @param {ItemView} view @returns {Child} */
function drawView(view) {
  if ("rows" in view) return drawTable(view);
  if ("unreadable" in view)
    return h("p", { class: "quiet" }, `It has no plain form (${view.unreadable}).`);
  if ("text" in view) return h("pre", {}, withoutColours(view.text));
  const fields = view.fields.map(([key, it]) => [h("dt", {}, key), h("dd", {}, drawView(it))]);
  return h("dl", { class: "fields" }, fields);
}

/** @param {ItemView} view @returns {boolean} */
function isLongView(view) {
  if ("rows" in view) return view.rows.length > FEW_ROWS;
  if ("fields" in view)
    return view.fields.length > FEW_ROWS || view.fields.some(([, it]) => isLongView(it));
  return "text" in view && isLongText(view.text);
}

/**
 * Says where to get an item that the page cannot show whole.
 * @param {Cards} cards @param {Item} item
 * @returns {Child}
 */
export function wholeItemOffer(cards, item) {
  const { source, session } = cards;
  if (source.file)
    return sentence("This file does not hold it whole; `agentlog cat` prints it from the store.");
  const save = async () => {
    try {
      const [{ hash }] = await cards.brief([item.seq]);
      download(
        await source.bytes(session, hash, item.name),
        folderAndName(item.file ?? item.name)[1],
      );
    } catch (error) {
      fill(offer, problem(error));
    }
  };
  const offer = h("span", {}, button(`Download all ${bytes(item.size)}`, save, { class: "link" }));
  return offer;
}

/**
 * An item's own text or data, or why it is not there.
 * @param {Cards} cards @param {Item} item
 * @param {(view: ItemView, card?: Card) => Child} draw Gets the card once all has been loaded.
 */
function drawBody(cards, item, draw) {
  if (!item.view) {
    const offer = ["too_large", "too_many"].includes(item.state) && [
      " ",
      wholeItemOffer(cards, item),
    ];
    return h("p", { class: "quiet" }, ABSENCES[item.state], offer);
  }
  const loadAll = async () => {
    const [card] = await cards.fetch([item.seq], "all");
    const all = card.items?.find((it) => it.name === item.name);
    if (!all?.view) throw new Error(ABSENCES[all?.state ?? "missing"]);
    return { body: draw(all.view, card), isLong: true, isCut: all.cut };
  };
  const start = { body: draw(item.view), isLong: isLongView(item.view), isCut: item.cut };
  const beyond = () => ["That is not all of it. ", wholeItemOffer(cards, item)];
  return expandable(`item ${item.seq} ${item.name}`, start, loadAll, beyond);
}

/** What was done to an item's bytes, if anything. @param {Item} item */
function alterationsOf({ masked, copy }) {
  return [masked && "secrets masked", copy && "erased; this is a copy without the text"].filter(
    Boolean,
  );
}

/** @param {Cards} cards @param {Item} item @param {Child} label */
export function drawItem(cards, item, label = item.file ?? item.name.replace(/^value:/, "")) {
  const draw = (/** @type {ItemView} */ view) => {
    if (!("text" in view) || !["patch", "code", "source"].includes(item.name))
      return drawView(view);
    // Code scrolls sideways, since a wrapped line would misstate its indentation.
    return item.name === "patch"
      ? drawPatch(view.text)
      : h("pre", { class: "code", tabindex: 0 }, view.text);
  };
  return labelled(
    label,
    [bytes(item.size), ...alterationsOf(item)].join(", "),
    drawBody(cards, item, draw),
  );
}

/** @param {Child} label @param {Child} aside What is said beside the label. @param {Child} body */
export function labelled(label, aside, body) {
  const heading =
    label &&
    h("p", { class: "label" }, h("strong", {}, label), h("span", { class: "quiet" }, aside));
  return h("div", { class: "item" }, heading, body);
}

/**
 * An item that somebody said or wrote, set as text.
 * @param {Cards} cards @param {Item} item
 * @param {MarkdownNode[]} [reply] Its Markdown, if a model said it.
 */
export function drawWords(cards, item, reply) {
  const draw = (/** @type {ItemView} */ view, /** @type {Card | undefined} */ whole) => {
    const markdown = whole ? whole.reply : reply;
    if (reply && markdown) return h("div", { class: "prose markdown" }, markdown.map(drawMarkdown));
    return "text" in view
      ? h("p", { class: "prose" }, withoutColours(view.text).trim())
      : drawView(view);
  };
  const alterations = alterationsOf(item).join(", ");
  return [
    drawBody(cards, item, draw),
    alterations && h("p", { class: "quiet small" }, `(${alterations})`),
  ];
}
