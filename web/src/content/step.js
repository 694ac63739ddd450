// What a step was given and what it gave, for the panel and for an opened row of the conversation.

import { go } from "../common/address.js";
import { button, h } from "../common/dom.js";
import { longList } from "../common/parts.js";
import { drawPath } from "../common/words.js";
import { FAILED, REFUSED } from "../history/scene.js";
import { drawItem, labelled, wholeItemOffer } from "./item.js";
import { expandable, isLongText } from "./long.js";
import { drawPatch } from "./patch.js";

const FIRST_PATHS = 8;
const GIVEN = /^(prompt|input|request|url|path|command)/;

/** @param {Card | undefined} card @param {string} name */
export function itemOf(card, name) {
  return card?.items?.find((item) => item.name === name);
}

/**
 * What a call of a file tool asked to change.
 * @param {Reading} reading @param {Card} card @param {Edit} edit
 */
function drawEdit({ cards, moment: { scene } }, card, edit) {
  const drawn = (/** @type {Edit} */ { patch, cut }) => ({
    body: drawPatch(patch),
    isLong: isLongText(patch),
    isCut: cut,
  });
  const loadAll = async () => drawn((await cards.fetch([card.seq], "all"))[0].edit ?? edit);
  const input = itemOf(card, "input");
  const notes = [
    scene.has(card.seq, REFUSED)
      ? "refused, so not made"
      : scene.has(card.seq, FAILED) && "the call failed",
    edit.lacks_earlier_text && "the whole file; any earlier text was not recorded",
    input?.masked && "secrets masked",
    input?.copy && "erased; this is a copy without the text",
  ];
  const beyond = () => ["That is not all of it. ", input && wholeItemOffer(cards, input)];
  const label = card.path ? scene.shortPath(card.path) : "Edit";
  return labelled(
    label,
    notes.filter(Boolean).join(", "),
    expandable(`edit ${card.seq}`, drawn(edit), loadAll, beyond),
  );
}

/**
 * Each argument: whole where an earlier step gave that very value, and else its preview.
 * @param {Reading} reading @param {Argument[]} all
 */
async function drawArguments({ cards, moment }, all) {
  const { scene } = moment;
  const givers = [...new Set(all.flatMap(({ source }) => (source ? [source[0]] : [])))];
  const given = await cards.amended(moment, givers);
  return all.map(({ name, type, shape, preview, source }) => {
    const label = [name, h("span", { class: "quiet" }, ` ${type} ${shape.join(" × ")}`)];
    const card = source && given[givers.indexOf(source[0])];
    const item = card && (itemOf(card, `value:${source[1]}`) ?? itemOf(card, source[1]));
    const origin = card && [
      "from ",
      button(scene.title(card.seq), () => go({ step: scene.hash(card.seq) }), { class: "link" }),
    ];
    if (item?.view && !("unreadable" in item.view))
      return labelled(label, origin, drawItem(cards, item, ""));
    const body =
      preview === null
        ? h("p", { class: "quiet" }, "Its value was not kept.")
        : h("pre", {}, preview);
    return labelled(label, [origin, shape.length > 0 && preview !== null && " preview"], body);
  });
}

/** @param {Reading} reading @param {Card} card With its amendments. */
export async function inputsAndOutputs(reading, card) {
  const { edit, arguments: taken = [], items = [] } = card;
  const hasValues = items.some(
    (item) => item.is_value && item.view && !("unreadable" in item.view),
  );
  // The scanner's `input` and `output` are only previews of the arguments and the values.
  const shownOtherwise = [
    "code",
    card.path && (edit || itemOf(card, "input")) && "path",
    hasValues && "output",
    taken.some((it) => it.preview !== null) && "input",
  ];
  const rest = items.filter((item) => !shownOtherwise.includes(item.name));
  const isGiven = (/** @type {Item} */ item) =>
    GIVEN.test(item.name) || (item.file !== null && !item.written);
  const draw = (/** @type {Item} */ item) => drawItem(reading.cards, item);
  const written = (card.written ?? [])
    .filter((path) => path !== card.path)
    .map((path) => reading.moment.scene.shortPath(path));
  const given = rest.filter(isGiven).map(draw);
  return {
    inputs: [
      await drawArguments(reading, taken),
      edit
        ? [
            drawEdit(reading, card, edit),
            h("details", {}, h("summary", {}, "As it was sent"), given),
          ]
        : given,
    ],
    outputs: [
      rest.filter((item) => !isGiven(item)).map(draw),
      written.length > 0 &&
        labelled(
          "Files that it changed",
          "",
          longList("titles", written, FIRST_PATHS, (some) => some.map(drawPath)),
        ),
    ],
  };
}
