//! SWE-agent's `.traj`: each step of `trajectory` is one model call and one tool call.

use std::path::Path;

use super::common::edges::StepChain;
use super::common::trajectory::import_documents;
use crate::error::Result;
use crate::event::{Kind, Usage};
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::JsonRecord;
use crate::import::output::destination::Destination;
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::report::ImportReport;

static FORMAT: Format =
    Format { is_one_run_per_file: true, has_all_text: true, ..Format::named("swe-agent") };

/// The importer of SWE-agent's trajectories.
pub(super) struct SweAgent;

impl Importer for SweAgent {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        let is_trajectory = record.get("trajectory").is_some_and(RawJson::is_array)
            && ["history", "environment", "info"].iter().any(|field| record.has(field));
        is_trajectory.then(|| TranscriptFile {
            client_version: record.object("info").name("swe_agent_version"),
            ..TranscriptFile::new(path, &FORMAT, record.name("instance_id"), record)
        })
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        import_documents(self, parse, destination, group.first(), report)
    }
}

fn parse(record: &JsonRecord, document: &RawObject<'_>, _: &mut ImportReport) -> Vec<ParsedEvent> {
    let origin = Origin { record, time: None };
    let mut chain = StepChain::default();
    let history: Vec<_> = document.items("history").into_iter().map(RawJson::object).collect();
    for (number, message) in (1..).zip(history.iter().take_while(|message| !is_answer(message))) {
        chain.push_step(opening_message(origin, format!("opening{number}"), message));
    }
    let steps = document.items("trajectory");
    let mut answers = history.iter().filter(|message| is_answer(message));
    let has_answer_per_step = answers.clone().count() == steps.len();
    for (number, step) in (1..).zip(steps) {
        let step = step.object();
        let key = format!("step{number}");
        let action = step.text("action");
        // Call ids repeat, and the history can hold answers that were refused.
        let mut later_answers = answers.clone();
        let answer =
            later_answers.find(|answer| has_answer_per_step || answer.text("action") == action);
        if answer.is_some() {
            answers = later_answers;
        }
        let response = step.text("response").or_else(|| step.text("thought"));
        chain.push_step(origin.event(Kind::LlmCalled, &key).content("text", response));
        let tool = answer.and_then(function_name).or_else(|| command_name(action.as_deref()?));
        let millis = step.number("execution_time").map(|seconds| (seconds * 1e3).round() as u64);
        let call = origin
            .event(Kind::ToolCalled, format!("{key}:call"))
            .set("tool_name", tool)
            .set("duration_ms", millis)
            .returned(None)
            .content("input", action)
            .content("output", step.text("observation"));
        chain.push_step(call);
    }
    with_run_summary(chain.events, origin, &document.object("info"))
}

/// Whether the model wrote `message` in this run, and not in a demonstration.
fn is_answer(message: &RawObject<'_>) -> bool {
    message.name("role").is_some_and(|role| role == "assistant") && !message.is_true("is_demo")
}

/// The name of the first function that an answer calls.
fn function_name(answer: &RawObject<'_>) -> Option<String> {
    answer.items("tool_calls").first()?.object().object("function").name("name")
}

/// An action's first word. It is `bash` if that word could be content, as a path could.
fn command_name(action: &str) -> Option<String> {
    let word = action.split_whitespace().next()?;
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    Some(if is_plain && word.len() <= 40 { word } else { "bash" }.to_owned())
}

/// The step for a message that comes before the model's first answer: the task, or instructions.
pub(super) fn opening_message(
    origin: Origin<'_>,
    key: String,
    message: &RawObject<'_>,
) -> ParsedEvent {
    let text = message.text("content");
    match message.name("role").as_deref() {
        Some("user") if !message.is_true("is_demo") => {
            origin.event(Kind::TaskAssigned, key).content("prompt", text)
        }
        _ => origin.context(key, "instructions", text),
    }
}

/// Adds to a run's events what `info` says of the whole run: its tokens, and how it ended.
pub(super) fn with_run_summary(
    mut events: Vec<ParsedEvent>,
    origin: Origin<'_>,
    info: &RawObject<'_>,
) -> Vec<ParsedEvent> {
    let stats = info.object("model_stats");
    let [input, output] = ["tokens_sent", "tokens_received"].map(|name| stats.count(name));
    // A run that did not count its tokens writes zeros.
    if input.max(output) > Some(0)
        && !events.iter().any(|event| event.data.contains_key("usage"))
        && let Some(first_call) = events.iter().find(|event| event.kind() == Kind::LlmCalled)
    {
        let usage = Usage::from_buckets([input, output, None, None]);
        let total = origin.amendment(&first_call.key, "").set("usage", usage);
        events.push(total.set("usage_of_run", true));
    }
    if let Some(exit_status) = info.name("exit_status") {
        let reason = exit_status.to_ascii_lowercase();
        let status = match reason.as_str() {
            "submitted" => "completed",
            _ if reason.starts_with("submitted") => "partial",
            _ => "failed",
        };
        let ended = origin
            .event(Kind::SessionEnded, "ended")
            .set("status", status)
            .set("untimed", origin.time.is_none().then_some(true))
            .content("reason", Some(reason))
            .content("submission", info.text("submission"));
        events.push(ended);
    }
    events
}
