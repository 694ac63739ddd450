//! What needs attention in a session: failures that were left unresolved, claims of success that a
//! check contradicts, and a person's corrections.
//!
//! `steps` lists the live steps. `attempts` says what each call tried and how that went, with the
//! help of `command_line`, `programs`, `extent` and `output`. `failures` follows those through the
//! session. `wording` reads replies and prompts, for it and for `corrections`.

mod answer;
mod attempts;
mod command_line;
mod corrections;
mod extent;
mod failures;
#[cfg(test)]
pub(crate) mod fuzz;
mod output;
mod pattern;
mod programs;
mod steps;
mod wording;

pub(crate) use self::answer::{
    CorrectionBasis, ExpectedFailures, QuotedStep, SignalKind, Signals, UnresolvedFailure,
};
use self::answer::{ExpectedReason, QUOTE_WIDTH};
use self::attempts::{Attempt, AttemptReader, Failure, Goal};
use self::failures::FailureTracker;
use self::output::CallOutput;
use self::steps::{RecordedStep, Role, StepReader, live_steps};
use self::wording::ReplyWords;
use super::description::describe;
use super::gaps::gaps_of;
use crate::error::Result;
use crate::event::{Kind, Outcome};
use crate::fold::Graph;
use crate::session::OpenSession;
use crate::store::Store;
use crate::text::{counted, one_line};

/// The signals among the live steps of `session`, inherited ones included.
pub(crate) fn signals_of(store: &Store, session: &OpenSession) -> Result<Signals> {
    let folders = describe(&session.history, &mut store.content())?.folders;
    let steps = live_steps(session, &folders)?;
    let mut reader = StepReader::new(&session.graph, store.content());
    let mut signals = follow_failures(&steps, &mut reader)?.finish(&reader);
    signals.corrections = corrections::corrections(&steps, &mut reader)?;
    signals.is_conversation = is_conversation(&steps, &mut reader)?;
    signals.unread_steps = reader.unread_count();
    if signals.unread_steps > 0 {
        signals.limits.push(format!(
            "the content of {} was not kept or was erased, so a failure, a claim or a correction there does not show",
            counted(signals.unread_steps, "step")
        ));
    }
    signals.limits.extend(gaps_of(session));
    Ok(signals)
}

/// Whether a model answered, and the text of a prompt is there. Some records hold no prompts: those
/// count if the agent spoke and ran commands, and no content is missing.
fn is_conversation(steps: &[RecordedStep], reader: &mut StepReader<'_>) -> Result<bool> {
    let mut has_prompt = false;
    for prompt in steps.iter().filter(|step| step.role == Role::Prompt) {
        has_prompt |= reader.text(prompt)?.is_some();
    }
    let is_of_agent = |step: &RecordedStep| match step.role {
        Role::Call => step.input.is_some() && reader.graph.effects(step.seq).runs_commands(),
        role => role == Role::ClientPrompt,
    };
    let replies = || steps.iter().filter(|step| step.role == Role::Reply);
    let has_words = replies().any(|reply| reply.text.is_some()) && reader.unread_count() == 0;
    Ok((has_prompt && replies().next().is_some()) || (has_words && steps.iter().any(is_of_agent)))
}

/// Goes through `steps` in order, and follows each failure.
fn follow_failures(steps: &[RecordedStep], reader: &mut StepReader<'_>) -> Result<FailureTracker> {
    let graph = reader.graph;
    let (mut failures, mut attempts) = (FailureTracker::default(), AttemptReader::default());
    let enclosing = graph.enclosing();
    let calls = || steps.iter().filter(|step| step.role == Role::Call);
    let starts_agent =
        |call: &RecordedStep| graph.effects(call.seq).names().any(|it| it == "agent");
    let has_delegating_calls = calls().any(starts_agent);
    let has_subagent_calls = calls().any(|call| !graph.agent(call.seq).is_empty());
    for (at, step) in steps.iter().enumerate() {
        let whole = enclosing.get(step.seq as usize).copied().flatten();
        match step.role {
            Role::Prompt | Role::ClientPrompt if step.starts_turn() => failures.start_turn(),
            Role::Interruption if graph.has_failed(step.seq) => {
                failures.add_expected(ExpectedReason::Stopped, &[step.seq]);
            }
            Role::Call if starts_agent(step) && was_interrupted(graph, &steps[at..]) => {
                failures.add_expected(ExpectedReason::Stopped, &[step.seq]);
            }
            Role::Call => {
                let attempt = attempts.read(step, reader)?;
                let is_unseen = (starts_agent(step) && !has_subagent_calls)
                    || (reader.is_unread(step.seq) && graph.effects(step.seq).runs_commands());
                if is_unseen {
                    failures.add_unseen_work();
                }
                failures.add_attempt(step, attempt, reader);
            }
            Role::Reply if !graph.has_failed(step.seq) => {
                if step.text.is_some() && failures.has_failing_check() {
                    let reply = ReplyWords::new(&reader.text(step)?.unwrap_or_default());
                    failures.add_reply(step, &reply, ends_turn(graph, &steps[at..]), reader);
                }
                failures.reach(&Goal::ModelAnswer);
            }
            // The call that started the subagent, or the step that this is part of, stands for it.
            _ if graph.kind(step.seq) == Kind::ResultReceived && has_delegating_calls => {}
            _ if whole.is_some_and(|whole| graph.has_failed(whole)) => {}
            _ if graph.has_failed(step.seq) => {
                let attempt = failed_step(step, whole.is_some(), reader)?;
                failures.add_attempt(step, attempt, reader);
            }
            _ if graph.outcome(step.seq) == Some(Outcome::Succeeded) => {
                failures.reach(&Goal::Named(graph.name(step.seq).to_owned()));
            }
            _ => {}
        }
    }
    Ok(failures)
}

/// The attempt of a step that failed and is no call. `is_handled` says that it is part of a step
/// that did not fail.
fn failed_step(
    step: &RecordedStep,
    is_handled: bool,
    reader: &mut StepReader<'_>,
) -> Result<Attempt> {
    let failure = match step.role {
        _ if is_handled => Failure::Expected(ExpectedReason::WorkedAround),
        Role::Error { is_recoverable: Some(true) } => {
            Failure::Expected(ExpectedReason::WorkedAround)
        }
        Role::Error { is_recoverable: None } | Role::Reply => Failure::Missed(Goal::ModelAnswer),
        _ => Failure::Missed(Goal::Named(reader.graph.name(step.seq).to_owned())),
    };
    let output = CallOutput::new(&reader.text(step)?.unwrap_or_default());
    let error = output.error_line().map(|line| one_line(line, QUOTE_WIDTH));
    Ok(Attempt { failure: Some(failure), error, ..Attempt::default() })
}

/// Whether the first of `steps` failed because a person interrupted it.
fn was_interrupted(graph: &Graph, steps: &[RecordedStep]) -> bool {
    let Some((call, later)) = steps.split_first() else { return false };
    let is_next = |step: &&RecordedStep| {
        graph.agent(step.seq).is_empty() && !matches!(step.role, Role::Call | Role::Other)
    };
    graph.has_failed(call.seq)
        && later.iter().find(is_next).is_some_and(|step| step.role == Role::Interruption)
}

/// Whether the first of `steps` is the lead agent's last word before the person's next.
fn ends_turn(graph: &Graph, steps: &[RecordedStep]) -> bool {
    let Some((reply, later)) = steps.split_first() else { return false };
    let is_leads = |step: &RecordedStep| graph.agent(step.seq).is_empty();
    let goes_on = |step: &RecordedStep| {
        is_leads(step) && matches!(step.role, Role::Call | Role::Reply | Role::Interruption)
    };
    is_leads(reply) && !later.iter().take_while(|step| !step.starts_turn()).any(goes_on)
}
