// Patches, in the unified format and in that of Codex.

import { h } from "../common/dom.js";

/** @param {string} patch */
export function drawPatch(patch) {
  /** Lines in a row that look alike. @type {{ look: string, text: string }[]} */
  const stretches = [];
  const lines = patch.replace(/\n$/, "").split("\n");
  // A removed line can start with `---` too, so a header is known by the two lines and the hunk
  // after it.
  const isHeader = (/** @type {number} */ at) =>
    lines[at]?.startsWith("--- ") &&
    lines[at + 1]?.startsWith("+++ ") &&
    lines[at + 2]?.startsWith("@@");
  lines.forEach((line, at) => {
    const isAboutPatch = isHeader(at) || isHeader(at - 1) || /^[^-+ ]/.test(line);
    const look = isAboutPatch ? "quiet" : ({ "+": "added", "-": "removed" }[line[0]] ?? "");
    const last = stretches.at(-1);
    if (last?.look === look) last.text += `${line}\n`;
    else stretches.push({ look, text: `${line}\n` });
  });
  return h(
    "pre",
    { class: "patch" },
    stretches.map(({ look, text }) => h("span", { class: look }, text)),
  );
}
