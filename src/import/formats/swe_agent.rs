//! SWE-agent's `.traj`: each step of `trajectory` is one model call and one tool call.

use std::path::Path;

use super::ImportReport;
use super::document::Thread;
use super::item::{CONTEXT_ADDED, Item, Origin};
use super::raw::{Object, Raw};
use super::survey::{Format, Survey};
use super::transcript::Entry;
use crate::event::{Kind, Usage};

pub(super) fn detect(path: &Path, record: &Object<'_>) -> Option<Survey> {
    record.get("trajectory").filter(|steps| steps.json().starts_with('['))?;
    ["history", "environment", "info"].iter().find(|field| record.has(field))?;
    let mut survey = Survey::new(path, Format::SweAgent, record.name("instance_id"), record);
    survey.client_version = record.object("info").name("swe_agent_version");
    Some(survey)
}

pub(super) fn parse(entry: &Entry, document: &Object<'_>, _: &mut ImportReport) -> Vec<Item> {
    let (origin, mut thread) = (Origin { entry, time: None }, Thread::default());
    let history: Vec<_> = document.items("history").into_iter().map(Raw::object).collect();
    let is_answer = |message: &Object<'_>| {
        message.name("role").is_some_and(|role| role == "assistant") && !message.is_true("is_demo")
    };
    for (number, message) in (1..).zip(history.iter().take_while(|it| !is_answer(it))) {
        thread.follow(said_to_model(origin, format!("opening{number}"), message));
    }
    let mut answers = history.iter().filter(|message| is_answer(message));
    let steps = document.items("trajectory");
    let in_step = answers.clone().count() == steps.len();
    for (number, step) in (1..).zip(steps) {
        let (step, key) = (step.object(), format!("step{number}"));
        let action = step.text("action");
        // Call ids repeat, and the history can hold answers that were refused.
        let mut rest = answers.clone();
        let answer = rest.find(|answer| in_step || answer.text("action") == action);
        if answer.is_some() {
            answers = rest;
        }
        let function = answer.and_then(|answer| {
            answer.items("tool_calls").first()?.object().object("function").name("name")
        });
        let response = step.text("response").or_else(|| step.text("thought"));
        thread.follow(origin.step(Kind::LlmCalled, &key).content("text", response));
        let tool = function.or_else(|| Some(command_name(action.as_deref()?)?.to_owned()));
        let call = origin.step(Kind::ToolCalled, format!("{key}:call")).set("tool_name", tool);
        let millis = step.number("execution_time").map(|seconds| (seconds * 1e3).round() as u64);
        let call = call.set("duration_ms", millis).returned(None).content("input", action);
        thread.follow(call.content("output", step.text("observation")));
    }
    close(origin, &document.object("info"), thread)
}

/// A first word that is a path, an assignment or a comment would be content.
fn command_name(action: &str) -> Option<&str> {
    let word = action.split_whitespace().next()?;
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    Some(if is_plain && word.len() <= 40 { word } else { "bash" })
}

pub(super) fn said_to_model(origin: Origin<'_>, key: String, message: &Object<'_>) -> Item {
    let text = message.text("content");
    match message.name("role").as_deref() {
        Some("user") if !message.is_true("is_demo") => {
            origin.step(Kind::TaskAssigned, key).content("prompt", text)
        }
        _ => origin
            .custom(CONTEXT_ADDED, key)
            .set("context_type", "instructions")
            .content("text", text),
    }
}

/// Adds what `info` says of the whole run: its tokens, and how it ended.
pub(super) fn close(origin: Origin<'_>, info: &Object<'_>, thread: Thread) -> Vec<Item> {
    let (mut items, stats) = (thread.items, info.object("model_stats"));
    let [input, output] = ["tokens_sent", "tokens_received"].map(|name| stats.count(name));
    let is_metered = items.iter().any(|item| item.data.contains_key("usage"));
    let first = items.iter().find(|item| Kind::of(&item.event) == Kind::LlmCalled);
    // Zeros are what a run writes that did not count.
    if let Some(first) = first.filter(|_| input.max(output) > Some(0) && !is_metered) {
        let usage = Usage::from_buckets([input, output, None, None]);
        items.push(origin.amendment(&first.key, "").set("usage", usage).set("usage_of_run", true));
    }
    if let Some(exit) = info.name("exit_status").map(|exit| exit.to_ascii_lowercase()) {
        let status = match exit.as_str() {
            "submitted" => "completed",
            _ if exit.starts_with("submitted") => "partial",
            _ => "failed",
        };
        let ended = origin.step(Kind::SessionEnded, "ended").set("status", status);
        let ended = ended.set("untimed", origin.time.is_none().then_some(true));
        items.push(
            ended.content("reason", Some(exit)).content("submission", info.text("submission")),
        );
    }
    items
}
