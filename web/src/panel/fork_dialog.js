// Starting a fork.

import { fragment, go } from "../common/address.js";
import { checkbox, field, openForm } from "../common/dialog.js";
import { button, fill, h } from "../common/dom.js";
import { longList } from "../common/parts.js";
import { counted, inWords, notices, sentence, wordOf } from "../common/words.js";

const FIRST_EFFECTS = 8;
const SESSION_NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$/;

/**
 * Why a step in each state is no place to go on from.
 * @type {Record<string, string | undefined>}
 */
const DOUBTS = {
  unreviewed: "Nobody has judged this step yet.",
  provisional:
    "This step is trusted only provisionally, since a step that led to it has no verdict.",
  tainted: "This step is tainted: it rests on a step that was judged to be a fault.",
};

/** @param {Forked} forked @param {HTMLDialogElement} dialog */
function showFork({ session_id: session, kept, redo, effects, warnings }, dialog) {
  const effect = (/** @type {Forked["effects"][0]} */ { name, kinds, hash }) => [
    `${name} (${kinds.map(inWords).join(", ")}) `,
    h("code", {}, hash.slice(0, 8)),
  ];
  const enter = () => {
    dialog.close();
    location.hash = fragment({ session });
  };
  const open = button("Open the fork", enter, { class: "primary" });
  const counts = `It keeps ${counted(kept.length, "step")}, and leaves ${counted(redo.length, "step")} to redo.`;
  fill(
    dialog,
    h("h2", {}, `Forked as ${session}`),
    h(
      "p",
      {},
      sentence(`${counts} It is now the current session, so \`agentlog run\` resumes in it.`),
    ),
    effects.length > 0 &&
      h(
        "div",
        { class: "notice" },
        h(
          "strong",
          {},
          `Not undone: ${counted(effects.length, "dropped step")} acted on the outside world, or may have`,
        ),
        longList("effects", effects, FIRST_EFFECTS, (some) => some.map(effect)),
      ),
    notices(warnings),
    h(
      "div",
      { class: "end" },
      button("Stay here", () => dialog.close()),
      open,
    ),
  );
  open.focus();
}

/**
 * Says why `step` is no boundary, and leads to the nearest one.
 * @param {Moment} moment @param {number} step @param {() => void} close
 */
function drawDoubt(moment, step, close) {
  const [{ scene }, state] = [moment, moment.state(step)];
  let nearest = step;
  while (nearest >= 0 && !(moment.isLive(nearest) && moment.state(nearest) === "trusted"))
    nearest--;
  const visit = () => {
    close();
    go({ step: scene.hash(nearest) });
  };
  const wayOn =
    nearest < 0
      ? "No step before it is trusted either. Judge one that you trust, with the steps that led to it, and fork there."
      : [
          "The nearest trusted step before it is ",
          button(scene.title(nearest), visit, { class: "link" }),
          ".",
        ];
  return h(
    "div",
    { class: "notice" },
    h("p", {}, DOUBTS[state] ?? `This step was judged “${wordOf(state)}”.`),
    h("p", {}, wayOn),
  );
}

/** @param {Store} store @param {Moment} moment @param {number} step */
export function forkDialog(store, moment, step) {
  const [{ scene }, isTrusted] = [moment, moment.state(step) === "trusted"];
  const fields = [
    h(
      "p",
      { class: "quiet" },
      "A new session keeps the work up to this step, and leaves the rest to redo.",
    ),
    field("Name", h("input", { name: "name", placeholder: "chosen for you" })),
    checkbox("keep_trusted", "Also keep later trusted steps"),
    !isTrusted && [
      drawDoubt(moment, step, () => dialog.close()),
      checkbox("force", "Fork here anyway, and record that"),
    ],
  ];
  const dialog = openForm(`Fork at ${scene.title(step)}`, fields, "Fork", async (form) => {
    const name = String(form.get("name")).trim();
    if (name && !SESSION_NAME.test(name)) {
      const cause =
        "Use up to 128 letters from A to Z, digits, dots, dashes and underscores, and start with a letter or a digit.";
      throw new Error("A session cannot have that name.", { cause });
    }
    if (!isTrusted && !form.has("force")) {
      const cause = "Choose a trusted step, or tick “Fork here anyway”.";
      throw new Error("This step is not trusted, so nothing was forked.", { cause });
    }
    const body = {
      boundary: scene.hash(step),
      name: name || null,
      keep_trusted: form.has("keep_trusted"),
      force: form.has("force"),
    };
    showFork(/** @type {Forked} */ (await store.post(scene.session, "forks", body)), dialog);
  });
}
