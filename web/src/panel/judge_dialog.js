// Recording a verdict.

import { checkbox, field, openForm } from "../common/dialog.js";
import { h } from "../common/dom.js";
import { remembered } from "../common/storage.js";
import { badge, isBad } from "../common/words.js";

/** Each verdict, with what it says. */
const VERDICTS = {
  trusted: "It is right.",
  failed: "It is wrong, and taints what follows it.",
  suspect: "It may be wrong, and taints what follows it.",
  superseded: "Something has replaced it, and it taints what follows it.",
  not_pipeline_step: "It is no real work, and needs no verdict.",
};
const MAX_REASON = 100_000;

/**
 * @param {Store} store @param {Scene} scene @param {number} step
 * @param {() => Promise<void>} reload
 */
export function judgeDialog(store, scene, step, reload) {
  const upstream = checkbox("upstream", "Also trust every step that led to it and has no verdict");
  const contained = checkbox(
    "contained",
    "Taint only the steps that used it. A use that left no sign, such as a paraphrase, is then missed",
  );
  // Each option is offered only with the verdicts that it goes with.
  const offer = (/** @type {string} */ verdict) => {
    [upstream.hidden, contained.hidden] = [verdict !== "trusted", !isBad(verdict)];
  };
  const choices = Object.entries(VERDICTS).map(([value, meaning]) => {
    const radio = h("input", {
      type: "radio",
      name: "verdict",
      value,
      onchange: () => offer(value),
    });
    return h(
      "label",
      { class: "check" },
      radio,
      badge(value),
      h("span", { class: "quiet" }, meaning),
    );
  });
  const fields = [
    h("fieldset", {}, h("legend", {}, "Verdict"), choices),
    upstream,
    contained,
    field("Reason", h("textarea", { name: "reason", rows: 3, maxlength: MAX_REASON })),
    field("Your name", h("input", { name: "by", value: remembered("judge"), maxlength: 200 })),
  ];
  offer("");
  openForm(`Judge ${scene.title(step)}`, fields, "Record the verdict", async (form, dialog) => {
    if (!form.has("verdict")) throw new Error("Choose a verdict.");
    await store.post(scene.session, "verdicts", {
      subject: scene.hash(step),
      verdict: form.get("verdict"),
      upstream: !upstream.hidden && form.has("upstream"),
      contained: !contained.hidden && form.has("contained"),
      reason: form.get("reason") || null,
      by: remembered("judge", String(form.get("by")).trim()) || null,
    });
    dialog.close();
    await reload();
  });
}
