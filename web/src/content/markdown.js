// A model's reply, from the tree that the server made of its Markdown.

import { h } from "../common/dom.js";
import { wideTable } from "../common/parts.js";

/** @type {(keyof HTMLElementTagNameMap)[]} */
const PLAIN_TAGS = [
  "p",
  "blockquote",
  "pre",
  "ol",
  "ul",
  "li",
  "tr",
  "td",
  "em",
  "strong",
  "code",
  "hr",
];

/** @param {MarkdownNode} node @returns {MarkdownNode[]} */
function childrenOf(node) {
  return typeof node === "string" ? [] : node.children;
}

/** @param {MarkdownNode} node @returns {Child} */
export function drawMarkdown(node) {
  if (typeof node === "string") return node;
  const { tag, start, children } = node;
  if (tag === "table") {
    const heading = (/** @type {MarkdownNode} */ cell) =>
      h("th", { scope: "col" }, childrenOf(cell).map(drawMarkdown));
    return wideTable(
      "Table",
      childrenOf(children[0]).map(heading),
      children.slice(1).map(drawMarkdown),
    );
  }
  // A heading in a reply is no heading of the page.
  if (tag === "heading") return h("p", { class: "heading" }, children.map(drawMarkdown));
  return h(PLAIN_TAGS.find((it) => it === tag) ?? "span", { start }, children.map(drawMarkdown));
}
