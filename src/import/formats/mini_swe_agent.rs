//! mini-swe-agent: chat messages, bare or under `messages`, in which each answer runs a command.

use std::collections::VecDeque;
use std::path::Path;

use super::document::{self, Thread};
use super::item::{CONTEXT_ADDED, Item, Origin};
use super::raw::{Object, Raw};
use super::survey::{Format, Survey};
use super::target::Importer;
use super::transcript::{Entry, Transcript};
use super::{ImportReport, swe};
use crate::error::Result;
use crate::event::{Kind, Timestamp, Usage};

const RETURN_CODE: &str = "<returncode>";

pub(super) fn detect(path: &Path, record: &Object<'_>) -> Option<Survey> {
    let is_document = record.name("trajectory_format").is_some_and(|it| it.starts_with("mini-swe"));
    // In a bare list, only a command's result tells it from any other chat.
    let is_result = || record.has("role") && exit_code(record).is_some();
    (is_document || is_result()).then(|| Survey {
        client_version: record.object("info").name("mini_version"),
        is_list: !is_document,
        ..Survey::new(path, Format::MiniSweAgent, record.name("instance_id"), record)
    })
}

pub(super) fn import(
    importer: &mut Importer<'_>,
    file: &Survey,
    report: &mut ImportReport,
) -> Result<()> {
    if !file.is_list {
        return document::import(importer, file, report, parse);
    }
    importer.claim(Some(vec![&file.session]));
    let (mut transcript, mut chat) = (Transcript::open(&file.path)?, Chat::default());
    while let Some(entry) = transcript.next(report)? {
        chat.message(&entry, &Object::parse(&entry.json));
    }
    document::import_run(importer, file.clone(), chat.thread.items, report)
}

fn parse(entry: &Entry, document: &Object<'_>, _: &mut ImportReport) -> Vec<Item> {
    let mut chat = Chat::default();
    document.items("messages").into_iter().for_each(|it| chat.message(entry, &it.object()));
    swe::close(Origin { entry, time: chat.last_time }, &document.object("info"), chat.thread)
}

#[derive(Default)]
struct Chat {
    thread: Thread,
    messages: usize,
    has_answered: bool,
    unanswered: VecDeque<String>,
    last_time: Option<Timestamp>,
}

impl Chat {
    fn message(&mut self, entry: &Entry, message: &Object<'_>) {
        self.messages += 1;
        let (key, extra) = (format!("message{}", self.messages), message.object("extra"));
        let origin = Origin { entry, time: extra.time().or(message.time()) };
        self.last_time = origin.time.or(self.last_time);
        let text = message.text("content").or_else(|| message.text("output"));
        let role = message.name("role").or_else(|| message.name("object")).unwrap_or_default();
        if role == "assistant" || role == "response" {
            return self.answer(origin, &key, message, text);
        }
        if !self.has_answered {
            return self.thread.follow(swe::said_to_model(origin, key, message));
        }
        match self.unanswered.pop_front() {
            Some(call) => {
                let code = exit_code(message);
                let result = origin.amendment(&call, key).returned(code.map(|code| code == 0));
                self.thread.items.push(result.set("exit_code", code).content("output", text));
            }
            None => {
                let step = origin.custom(CONTEXT_ADDED, key).set("context_type", "observation");
                self.thread.follow(step.content("text", text));
            }
        }
    }

    fn answer(
        &mut self,
        origin: Origin<'_>,
        key: &str,
        message: &Object<'_>,
        text: Option<String>,
    ) {
        let extra = message.object("extra");
        let response = extra.object("response");
        let response = if message.has("usage") { message } else { &response };
        let command = |action: Raw<'_>| action.object().text("command").or(Some(action.text()));
        let mut commands: Vec<_> = extra.items("actions").into_iter().map(command).collect();
        if commands.is_empty() {
            commands.push(text.as_deref().and_then(fenced).map(str::to_owned));
        }
        let step = origin.step(Kind::LlmCalled, key).set("model", response.name("model"));
        let step = step.set("usage", usage_of(&response.object("usage"))).content("text", text);
        self.thread.follow(step.content("thinking", message.text("reasoning_content")));
        (self.has_answered, self.unanswered) = (true, VecDeque::new());
        for (number, command) in (1..).zip(commands) {
            let call = origin.step(Kind::ToolCalled, format!("{key}:call{number}"));
            self.unanswered.push_back(call.key.clone());
            self.thread.follow(call.set("tool_name", "bash").content("input", command));
        }
    }
}

fn fenced(text: &str) -> Option<&str> {
    let fences = ["```bash", "```mswea_bash_command"];
    let (_, rest) = fences.iter().find_map(|fence| text.split_once(fence))?;
    Some(rest.split_once("\n```")?.0.trim())
}

fn exit_code(message: &Object<'_>) -> Option<i64> {
    message.object("extra").integer("returncode").or_else(|| {
        let text = message.text("content")?;
        text.trim_start().strip_prefix(RETURN_CODE)?.split_once('<')?.0.parse().ok()
    })
}

fn usage_of(usage: &Object<'_>) -> Option<Usage> {
    let cached = |details| usage.object(details).count("cached_tokens");
    Usage::from_gross_input([
        usage.count("prompt_tokens").or(usage.count("input_tokens")),
        usage.count("completion_tokens").or(usage.count("output_tokens")),
        cached("prompt_tokens_details").or(cached("input_tokens_details")),
        usage.count("cache_creation_input_tokens"),
    ])
}
