//! Finds where a person corrected the agent, and the step that they corrected.

use super::answer::{Correction, CorrectionBasis, QuotedStep};
use super::command_line::command_text;
use super::steps::{RecordedStep, Role, StepReader};
use super::wording::{PromptWords, ReplyWords};
use crate::error::Result;
use crate::event::Effects;

/// The words after which Claude Code gives what a person said when refusing a call.
const BEFORE_REASON: [&str; 2] = ["the user said:", "following reason for the rejection:"];
/// The tools that ask for a person's view, so that to refuse one is to answer it.
const ASKING_TOOLS: [&str; 2] = ["ExitPlanMode", "AskUserQuestion"];

/// The corrections among `steps`, in order.
pub(super) fn corrections(
    steps: &[RecordedStep],
    reader: &mut StepReader<'_>,
) -> Result<Vec<Correction>> {
    let mut found = Vec::new();
    // The steps of the agent's latest turn. Several prompts in a row all follow the same one.
    let mut turn = 0..0;
    let mut has_turn_ended = false;
    for (at, step) in steps.iter().enumerate() {
        match step.role {
            Role::Prompt => {
                found.extend(in_prompt(step, &steps[turn.clone()], &steps[at + 1..], reader)?);
            }
            Role::Call if reader.graph.is_refused(step.seq) => {
                found.extend(in_refusal(step, reader)?);
            }
            _ => {}
        }
        match step.role {
            Role::Reply | Role::Call if has_turn_ended => {
                (turn, has_turn_ended) = (at..at + 1, false)
            }
            Role::Reply | Role::Call | Role::Interruption if !has_turn_ended => turn.end = at + 1,
            _ => has_turn_ended |= step.starts_turn(),
        }
    }
    // One refusal is given as the result of each call that was waiting.
    found.dedup_by(|next, first| next.said.quote == first.said.quote);
    Ok(found)
}

/// What the person said in refusing `call`, if that corrects it.
fn in_refusal(call: &RecordedStep, reader: &mut StepReader<'_>) -> Result<Option<Correction>> {
    let output = reader.text(call)?.unwrap_or_default();
    let Some((_, said)) = BEFORE_REASON.iter().find_map(|words| output.split_once(words)) else {
        return Ok(None);
    };
    let words = PromptWords::new(said);
    let basis = match words.correction(false) {
        Some(_) => CorrectionBasis::Words,
        None if ASKING_TOOLS.contains(&reader.graph.name(call.seq)) => return Ok(None),
        None if words.only_pauses() => return Ok(None),
        None => CorrectionBasis::Stopped,
    };
    let corrected = described(call, reader)?;
    Ok(Some(Correction { said: reader.quoted(call, Some(said)), corrected, basis }))
}

/// The correction that `prompt` makes to the `turn` before it, if it makes one.
fn in_prompt(
    prompt: &RecordedStep,
    turn: &[RecordedStep],
    later: &[RecordedStep],
    reader: &mut StepReader<'_>,
) -> Result<Option<Correction>> {
    let graph = reader.graph;
    let is_leads = |step: &&RecordedStep| graph.agent(step.seq).is_empty();
    let is_said_or_done = |step: &&RecordedStep| {
        step.role == Role::Call || (step.role == Role::Reply && step.text.is_some())
    };
    let last = turn.iter().filter(is_leads).rfind(is_said_or_done);
    let (Some(last), Some(text)) = (last, reader.text(prompt)?) else { return Ok(None) };
    let words = PromptWords::new(&text);
    let was_asked = reply_words(Some(last), reader)?.ends_with_question();
    let was_stopped = graph.is_refused(last.seq)
        || turn.last().is_some_and(|step| step.role == Role::Interruption);
    let mut next_turn = later.iter().filter(is_leads).take_while(|step| step.role != Role::Prompt);
    let answer = reply_words(next_turn.find(is_said_or_done), reader)?;
    let (basis, said) = match words.correction(was_asked && !was_stopped) {
        Some(said) => (CorrectionBasis::Words, said),
        None if answer.concedes_to(&words) => (CorrectionBasis::Conceded, text.clone()),
        None if was_stopped && words.objects() && !words.only_pauses() => {
            (CorrectionBasis::Stopped, text.clone())
        }
        None => return Ok(None),
    };
    let edit = if was_stopped { None } else { edit_meant(&text, &words, turn, reader)? };
    let corrected = described(edit.unwrap_or(last), reader)?;
    Ok(Some(Correction { said: reader.quoted(prompt, Some(&said)), corrected, basis }))
}

/// The words of `step` if it is a reply, and otherwise none.
fn reply_words(step: Option<&RecordedStep>, reader: &mut StepReader<'_>) -> Result<ReplyWords> {
    let text = match step.filter(|step| step.role == Role::Reply) {
        Some(reply) => reader.text(reply)?,
        None => None,
    };
    Ok(ReplyWords::new(&text.unwrap_or_default()))
}

/// The last edit in `turn` of a file that `text` names; or its last edit, if that is to be undone.
fn edit_meant<'a>(
    text: &str,
    words: &PromptWords,
    turn: &'a [RecordedStep],
    reader: &mut StepReader<'_>,
) -> Result<Option<&'a RecordedStep>> {
    let graph = reader.graph;
    let mut edits = turn.iter().rev().filter(|step| {
        graph.effects(step.seq).changes_named_files() && !graph.has_failed(step.seq)
    });
    for edit in edits.clone() {
        if reader.file_names(edit)?.iter().any(|name| name.contains('.') && text.contains(name)) {
            return Ok(Some(edit));
        }
    }
    Ok(edits.next().filter(|_| words.asks_to_undo()))
}

/// `step`, quoted by its command, its files or its words.
fn described(step: &RecordedStep, reader: &mut StepReader<'_>) -> Result<QuotedStep> {
    let tool = step.tool.as_str();
    let words = match step.role {
        Role::Call if Effects::of_tool(tool).runs_commands() => {
            reader.input(step)?.and_then(|input| command_text(tool, &input))
        }
        Role::Call => Some(reader.file_names(step)?.join(", ")),
        _ => reader.text(step)?,
    };
    Ok(reader.quoted(step, words.as_deref()))
}
