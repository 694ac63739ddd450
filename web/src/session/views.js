// The views of one session, by their names in the address.

import { go } from "../common/address.js";
import { ConversationView } from "../conversation/view.js";
import { ForksView } from "../forks/view.js";
import { GraphView } from "../graph/view.js";
import { PROMPT, REPLY } from "../history/scene.js";
import { drawActions } from "../store/actions.js";
import { drawChanges } from "./changes.js";
import { QuestionView } from "./question_view.js";
import { SearchView } from "./search.js";
import { TimelineView } from "./timeline.js";

/**
 * `tab` is its label, if it has a tab. One that `isWide` has no panel and no slider.
 * @param {Source} source @param {string} session
 * @returns {Record<string, SessionView>}
 */
export function viewsOf(source, session) {
  const select = (/** @type {Scene} */ scene, /** @type {number} */ seq) =>
    go({ step: scene.hash(seq) });
  return {
    conversation: { tab: "Conversation", view: new ConversationView() },
    graph: { tab: "Graph", view: new GraphView(select, false) },
    timeline: { tab: "Timeline", view: new TimelineView() },
    ...(!source.file && {
      changes: {
        tab: "Changes",
        isWide: true,
        view: new QuestionView(() => source.changes(session), drawChanges),
      },
      actions: {
        tab: "Actions",
        isWide: true,
        view: new QuestionView(
          () => source.actions({ session }),
          (audit, place) => drawActions(audit, place, null),
        ),
      },
    }),
    forks: { tab: "Forks", isWide: true, view: new ForksView(source) },
    found: { view: new SearchView(source) },
  };
}

/** @param {Scene} scene */
export function hasConversation(scene) {
  return scene.data.flags.some((flags) => flags & (PROMPT | REPLY));
}

/** The view that a session opens with. @param {Scene} scene */
export function usualView(scene) {
  const isTranscript = scene.data.flags.some(
    (flags, seq) => flags & (PROMPT | REPLY) && !scene.run(seq),
  );
  return isTranscript
    ? "conversation"
    : scene.hasModelCalls && !scene.data.runs.some(Boolean)
      ? "timeline"
      : "graph";
}
