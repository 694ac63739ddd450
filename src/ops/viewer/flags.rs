//! What the page needs to know of an event in order to place it, as bits. `web/src/history/scene.js` has the same.

use crate::event::{Event, Facts, Kind, Outcome};
use crate::fold::{Graph, Seq};

pub(super) const STEP: u16 = 1;
pub(super) const STATEMENT: u16 = 1 << 1;
const REUSED: u16 = 1 << 2;
const FAILED: u16 = 1 << 3;
/// A function such as `main`, which only holds the stages.
pub(super) const ENTRY: u16 = 1 << 4;
const TOUCHES_FILES: u16 = 1 << 5;
/// Its source gave it no time.
pub(super) const UNTIMED: u16 = 1 << 6;
/// The scanner records a step when it ends; a transcript, when it starts.
const TIMED_AT_END: u16 = 1 << 7;
/// Permission for it was refused.
const REFUSED: u16 = 1 << 8;
/// It has words that were said to a model.
const PROMPT: u16 = 1 << 9;
/// It has words that a model said.
const REPLY: u16 = 1 << 10;
/// It says that nobody typed its prompt.
const INJECTED: u16 = 1 << 11;
const INTERRUPTION: u16 = 1 << 12;
/// A command to the client, such as `/review`.
const CLIENT_COMMAND: u16 = 1 << 13;
/// A process that the tracer saw.
const PROCESS: u16 = 1 << 14;
/// It has a model's reasoning.
const THINKING: u16 = 1 << 15;

/// The flags that an amendment passes on to its step.
pub(super) const AMENDABLE: u16 = REPLY | THINKING | INJECTED;

fn combined<const N: usize>(flags: [(u16, bool); N]) -> u16 {
    flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag)).sum()
}

/// Whether the item `text` of `event` is a model's words. A model call that was served is a plain step.
pub(super) fn may_hold_reply(event: Event<'_>, facts: &Facts<'_>) -> bool {
    matches!(event.kind(), Kind::LlmCalled | Kind::StepAmended)
        || (facts.reused && facts.model.is_some())
}

/// The flags that `event` itself shows.
pub(super) fn of_event(event: Event<'_>, facts: &Facts<'_>) -> u16 {
    let (kind, has) = (event.kind(), |name| event.content_named(name).is_some());
    let is_scanned = facts.run_id.is_some() && event.data().get("stack").is_some();
    let is_context = event.type_name() == "context_added";
    combined([
        (STEP, kind.is_step()),
        (STATEMENT, facts.glue),
        (REUSED, facts.run_id.is_some() && facts.reused),
        (TOUCHES_FILES, facts.reads.or(facts.writes).is_some()),
        (UNTIMED, facts.untimed),
        (TIMED_AT_END, is_scanned || matches!(kind, Kind::ResultReceived | Kind::RunFinished)),
        (PROMPT, kind.is_step() && has("prompt")),
        (REPLY, may_hold_reply(event, facts) && has("text")),
        (
            INJECTED,
            matches!(kind, Kind::TaskAssigned | Kind::StepAmended)
                && event.marks_prompt_as_injected(),
        ),
        (THINKING, may_hold_reply(event, facts) && has("thinking")),
        (INTERRUPTION, (is_context || kind == Kind::ErrorOccurred) && event.is_interruption()),
        (CLIENT_COMMAND, is_context && event.is_client_command()),
        (PROCESS, facts.run_id.is_some() && event.data().get("is_process").is_some()),
    ])
}

/// The flags for how the event at `seq` ended, which an amendment may have changed.
pub(super) fn of_outcome(graph: &Graph, seq: Seq) -> u16 {
    combined([
        (FAILED, graph.outcome(seq) == Some(Outcome::Failed)),
        (REFUSED, graph.is_refused(seq)),
    ])
}
