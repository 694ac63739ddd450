//! mini-swe-agent: chat messages, bare or under `messages`, in which each answer runs a command.

use std::collections::VecDeque;
use std::path::Path;

use super::common::edges::StepChain;
use super::common::openai::usage_of;
use super::common::refusals::is_refusal;
use super::common::trajectory::{import_documents, import_run};
use super::swe_agent::{opening_message, with_run_summary};
use crate::error::Result;
use crate::event::{Kind, Timestamp};
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::output::destination::Destination;
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::report::ImportReport;

static FORMAT: Format =
    Format { is_one_run_per_file: true, has_all_text: true, ..Format::named("mini-swe-agent") };

/// The importer of mini-swe-agent's trajectories.
pub(super) struct MiniSweAgent;

impl Importer for MiniSweAgent {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        let is_document =
            record.name("trajectory_format").is_some_and(|name| name.starts_with("mini-swe"));
        // In a bare list, only a command's result tells it from any other chat.
        let is_result = || record.has("role") && exit_code(record).is_some();
        (is_document || is_result()).then(|| TranscriptFile {
            client_version: record.object("info").name("mini_version"),
            is_bare_list: !is_document,
            ..TranscriptFile::new(path, &FORMAT, record.name("instance_id"), record)
        })
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        let file = group.first();
        if !file.is_bare_list {
            return import_documents(self, parse, destination, file, report);
        }
        destination.claim([&file.session]);
        let mut reader = TranscriptReader::open(&file.path)?;
        let mut chat = ChatReader::default();
        while let Some(record) = reader.next(report)? {
            chat.read_message(&record, &record.fields());
        }
        import_run(destination, file.clone(), chat.chain.events, report)
    }
}

fn parse(record: &JsonRecord, document: &RawObject<'_>, _: &mut ImportReport) -> Vec<ParsedEvent> {
    let mut chat = ChatReader::default();
    for message in document.items("messages") {
        chat.read_message(record, &message.object());
    }
    let origin = Origin { record, time: chat.last_time };
    with_run_summary(chat.chain.events, origin, &document.object("info"))
}

/// Makes the events of a chat, one message at a time.
#[derive(Default)]
struct ChatReader {
    chain: StepChain,
    message_count: usize,
    has_model_answered: bool,
    /// The keys of the last answer's calls that have no result yet.
    open_calls: VecDeque<String>,
    last_time: Option<Timestamp>,
}

impl ChatReader {
    fn read_message(&mut self, record: &JsonRecord, message: &RawObject<'_>) {
        self.message_count += 1;
        let key = format!("message{}", self.message_count);
        let origin = Origin { record, time: message.object("extra").time().or(message.time()) };
        self.last_time = origin.time.or(self.last_time);
        let text = message.text("content").or_else(|| message.text("output"));
        let role = message.name("role").or_else(|| message.name("object")).unwrap_or_default();
        if role == "assistant" || role == "response" {
            self.read_answer(origin, &key, message, text);
        } else if !self.has_model_answered {
            self.chain.push_step(opening_message(origin, key, message));
        } else if let Some(call) = self.open_calls.pop_front() {
            let code = exit_code(message);
            let result = origin.amendment(&call, key).returned(code.map(|code| code == 0));
            let is_denied = code.is_none() && text.as_deref().is_some_and(is_refusal);
            let result = if is_denied { result.denied() } else { result };
            self.chain.events.push(result.set("exit_code", code).content("output", text));
        } else {
            self.chain.push_step(origin.context(key, "observation", text));
        }
    }

    /// Adds a model call, and a tool call for each command that it gave.
    fn read_answer(
        &mut self,
        origin: Origin<'_>,
        key: &str,
        message: &RawObject<'_>,
        text: Option<String>,
    ) {
        let extra = message.object("extra");
        let nested_response = extra.object("response");
        let response = if message.has("usage") { message } else { &nested_response };
        let command = |action: RawJson<'_>| action.object().text("command").or(Some(action.text()));
        let mut commands: Vec<_> = extra.items("actions").into_iter().map(command).collect();
        if commands.is_empty() {
            commands.push(text.as_deref().and_then(fenced_command).map(str::to_owned));
        }
        let step = origin
            .event(Kind::LlmCalled, key)
            .set("model", response.name("model"))
            .set("usage", usage_of(&response.object("usage")))
            .content("text", text)
            .content("thinking", message.text("reasoning_content"));
        self.chain.push_step(step);
        self.has_model_answered = true;
        self.open_calls.clear();
        for (number, command) in (1..).zip(commands) {
            let call = origin.event(Kind::ToolCalled, format!("{key}:call{number}"));
            self.open_calls.push_back(call.key.clone());
            self.chain.push_step(call.set("tool_name", "bash").content("input", command));
        }
    }
}

/// The command in an answer's block of code.
fn fenced_command(text: &str) -> Option<&str> {
    let fences = ["```bash", "```mswea_bash_command"];
    let (_, rest) = fences.iter().find_map(|fence| text.split_once(fence))?;
    Some(rest.split_once("\n```")?.0.trim())
}

/// The exit code that a message reports, if it is a command's result.
fn exit_code(message: &RawObject<'_>) -> Option<i64> {
    message.object("extra").integer("returncode").or_else(|| {
        let text = message.text("content")?;
        text.trim_start().strip_prefix("<returncode>")?.split_once('<')?.0.parse().ok()
    })
}
