// A prompt, a reply, or a note such as that of a gap in the record.

import { h } from "../common/dom.js";
import { flag } from "../common/parts.js";
import { drawItem, drawWords } from "../content/item.js";
import { itemOf } from "../content/step.js";
import { gistOf, timeOf } from "../history/marks.js";
import { CLIENT_COMMAND, INJECTED, INTERRUPTION, REPLY } from "../history/scene.js";
import { detailsButton, marksFor } from "./entry.js";

/**
 * Who spoke, and on what occasion.
 * @param {Scene} scene @param {Card} card @param {boolean} isReply
 */
function speakerOf(scene, { seq, data = {} }, isReply) {
  const name = isReply
    ? String(data.model ?? "Model")
    : scene.has(seq, CLIENT_COMMAND)
      ? "Command"
      : "Prompt";
  return [
    h("strong", {}, name),
    scene.agent(seq) && flag(scene.agentLabel(scene.agent(seq))),
    scene.type(seq) === "message_queued" && flag("never reached the model", "error"),
    !isReply && scene.has(seq, INJECTED) && flag("not typed by a person"),
    data.mid_turn === true && flag("sent while it worked"),
  ];
}

/**
 * A command to the client, or its output, without the tags in which Claude Code records it. The
 * panel has it as it was recorded.
 * @param {Item | undefined} item
 */
function withoutTags(item) {
  if (!item?.view || !("text" in item.view)) return item;
  const text = item.view.text
    .replace(/<command-message>[^<]*<\/command-message>/, "")
    .replace(/\s*<command-args>/, " ")
    .replace(/<\/?(?:command|local-command|bash)-[a-z]+>/g, "");
  return { ...item, view: { text } };
}

/** @param {Reading} reading @param {Card} card With its amendments. @returns {Entry} */
export function messageEntry({ cards, moment: { scene } }, card) {
  const { seq } = card;
  const element = h("div", { class: "exchange", "data-seq": seq });
  const marks = marksFor(element, seq);
  const [text, thinking, input] = ["text", "thinking", "input"].map((name) => itemOf(card, name));
  // A recorded model call has both what was newly said to the model, and its reply.
  const prompt =
    itemOf(card, "prompt") ?? (scene.has(seq, CLIENT_COMMAND) ? withoutTags(text) : undefined);
  const reply = scene.has(seq, REPLY) ? text : undefined;
  const message = (/** @type {Item} */ item, /** @type {boolean} */ isReply) => {
    const isLast = isReply || !reply;
    const tools = [
      isLast && marks.element,
      h("span", { class: "end" }, timeOf(scene, seq), isLast && detailsButton(scene, seq)),
    ];
    return h(
      "article",
      { class: `message ${isReply ? "reply" : "prompt"}` },
      h("div", { class: "row" }, speakerOf(scene, card, isReply), tools),
      isReply &&
        thinking?.view &&
        h(
          "details",
          { class: "thinking" },
          h("summary", {}, "Thinking"),
          drawWords(cards, thinking),
        ),
      isReply &&
        !prompt &&
        input &&
        h(
          "details",
          { class: "thinking" },
          h("summary", {}, "What it was sent"),
          drawItem(cards, input, ""),
        ),
      drawWords(cards, item, isReply ? card.reply : undefined),
    );
  };
  element.append(
    ...(prompt ? [message(prompt, false)] : []),
    ...(reply ? [message(reply, true)] : []),
  );
  return { element, update: marks.update };
}

/** @param {Reading} reading @param {Card} card @returns {Entry} */
export function noteEntry({ moment: { scene } }, card) {
  const { seq } = card;
  const isInterruption = scene.has(seq, INTERRUPTION);
  const look = scene.type(seq) === "error_occurred" && !isInterruption ? "error" : "tainted";
  const element = h("div", { class: `row note ${look}`, "data-seq": seq });
  const marks = marksFor(element, seq);
  const title = h(
    "strong",
    {},
    isInterruption ? "A person interrupted the agent" : scene.describe(seq),
  );
  const gist = h("span", { class: "quiet" }, !isInterruption && gistOf(scene, card));
  element.append(
    title,
    gist,
    marks.element,
    h("span", { class: "end" }, timeOf(scene, seq), detailsButton(scene, seq)),
  );
  return { element, update: marks.update };
}

/**
 * A call, and after it any words that a person gave as its result.
 * @param {Entry} call @param {Card} card
 * @returns {Entry}
 */
export function answeredEntry(call, { said, outcome }) {
  const speaker = h(
    "div",
    { class: "row" },
    h("strong", {}, outcome === "ok" ? "Answer" : "Reason for refusing"),
  );
  const words =
    said &&
    h(
      "div",
      { class: "exchange" },
      h("article", { class: "message prompt" }, speaker, h("p", { class: "prose" }, said)),
    );
  return { element: h("div", {}, call.element, words), update: call.update };
}
