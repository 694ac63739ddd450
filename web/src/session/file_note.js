// What an exported file says of itself.

import { h } from "../common/dom.js";
import { counted, figure, sentence } from "../common/words.js";

/** @param {FileContents} contents */
export function drawFileNote({
  included,
  shortened,
  absent,
  text_fields: fields,
  has_more_text_fields: hasMore,
}) {
  const kind = !included
    ? "without content"
    : shortened + absent
      ? "with some of its content"
      : "with content";
  const held = included
    ? `It holds ${counted(included - shortened, "item")} whole and the start of ${figure(shortened)}, and lacks ${figure(absent)}.`
    : "It holds no prompts, replies, commands, code or outputs that were stored as content.";
  const named = `${fields.map((name) => `\`${name}\``).join(", ")}${hasMore ? ", and more" : ""}`;
  return h(
    "details",
    { class: "notice plain" },
    h(
      "summary",
      {},
      `This file was exported ${kind}.`,
      !included && fields.length > 0 && " It still holds names and paths.",
    ),
    h("p", {}, held),
    fields.length > 0 &&
      h(
        "p",
        {},
        sentence(`It holds all the text of the log itself, which is in these fields: ${named}.`),
      ),
    h("p", {}, "It is a picture of the record, and no proof of it."),
  );
}
