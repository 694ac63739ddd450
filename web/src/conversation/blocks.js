// Sorts the events of a moment into what was said, and the calls between.

import { isBad } from "../common/words.js";
import {
  CLIENT_COMMAND,
  FAILED,
  INTERRUPTION,
  PROMPT,
  REFUSED,
  REPLY,
  STEP,
  THINKING,
} from "../history/scene.js";

/** More calls in a row go on in another block. */
const CALLS_A_BLOCK = 100;

/**
 * How the conversation shows an event, if it does.
 * @param {Moment} moment @param {number} seq
 * @returns {Block["kind"] | null}
 */
function kindOf(moment, seq) {
  const [{ scene }, type] = [moment, moment.scene.type(seq)];
  if (!scene.has(seq, STEP)) {
    return type === "agentlog.gap" || type === "session_forked"
      ? "note"
      : scene.isTold(seq)
        ? "calls"
        : null;
  }
  // The code that an agent's call ran is a part of that call.
  if (!moment.isLive(seq) || (scene.run(seq) && moment.holders(seq).some((up) => !scene.run(up))))
    return null;
  const hasWords = scene.has(seq, PROMPT | REPLY | CLIENT_COMMAND);
  if (scene.has(seq, INTERRUPTION) || (type === "error_occurred" && !scene.isOfSubagent(seq)))
    return "note";
  // A person may have said something in the result of these.
  if (scene.has(seq, REFUSED) || scene.title(seq) === "AskUserQuestion") return "answered";
  if (hasWords) return scene.isOfSubagent(seq) || type === "tool_called" ? "calls" : "message";
  // A response with no words shows in the calls that it made.
  if (scene.callers.has(seq))
    return scene.has(seq, FAILED | THINKING) || isBad(moment.state(seq)) ? "calls" : null;
  return !scene.run(seq) || type === "tool_called" || moment.isMain(seq) ? "calls" : null;
}

/** @param {Moment} moment @returns {Block[]} */
export function blocksOf(moment) {
  /** @type {Block[]} */
  const blocks = [];
  const { scene } = moment;
  let day = NaN;
  for (let seq = 0; seq <= moment.at; seq++) {
    const kind = kindOf(moment, seq);
    if (!kind) continue;
    const startsDay = !Number.isNaN(scene.day(seq)) && scene.day(seq) !== day;
    const [last, isOfSubagents] = [blocks.at(-1), scene.isOfSubagent(seq)];
    if (startsDay) day = scene.day(seq);
    const goesOn = kind === "calls" && last?.kind === kind && last.isOfSubagents === isOfSubagents;
    if (goesOn && !startsDay && last.events.length < CALLS_A_BLOCK) last.events.push(seq);
    else blocks.push({ kind, events: [seq], startsDay, isOfSubagents });
  }
  return blocks;
}
