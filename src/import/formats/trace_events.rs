//! The plain `events.jsonl` trace: `{event, timestamp, session_id, task_id?, data?}`, with no ids.

use std::path::Path;

use foldhash::HashMap;
use serde_json::Value;

use super::common::counter::Counter;
use crate::error::{Error, Result, excerpt};
use crate::event::Kind;
use crate::import::file::{FileGroup, Format, TranscriptFile, stem};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::output::destination::Destination;
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

static FORMAT: Format = Format::named("trace-events");

/// If a file feeds more sessions than this, the one that was opened first is closed.
const MAX_OPEN_SESSIONS: usize = 32;

/// Text in a field whose name ends in one of these is content, however short it is.
#[rustfmt::skip]
const CONTENT_ENDINGS: [&str; 24] = [
    "prompt", "input", "output", "arguments", "args", "command", "cmd", "content", "text", "message",
    "code", "path", "paths", "file", "files", "url", "query", "stdout", "stderr", "result",
    "response", "reasoning", "diff", "email",
];

/// The importer of `events.jsonl`. Each line names its own session, so one file can feed several.
pub(super) struct TraceEvents;

impl Importer for TraceEvents {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        let is_own_log = record.has("hash") && record.has("prev");
        if record.string("event").is_none() || is_own_log {
            return None;
        }
        let session = record.name("session_id").or_else(|| session_from_folder(path));
        Some(TranscriptFile::new(path, &FORMAT, session, record))
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        destination.claim_every_session();
        for file in group.transcripts() {
            let mut sinks = OpenSinks { destination, file, open: Vec::new() };
            // What was read before a failure is kept.
            let outcome = read(file, &mut sinks, report);
            outcome.and(sinks.finish(report))?;
        }
        Ok(())
    }
}

/// The name of the folder of a file called `events.jsonl`, which is named after its session.
fn session_from_folder(path: &Path) -> Option<String> {
    if stem(path) != "events" {
        return None;
    }
    Some(path.canonicalize().ok()?.parent()?.file_name()?.display().to_string())
}

/// The sinks of the sessions that one file is feeding.
struct OpenSinks<'d, 'a> {
    destination: &'d Destination<'a>,
    file: &'d TranscriptFile,
    /// Each with the source's id for its session, in the order in which they were opened.
    open: Vec<(String, SessionSink<'a>)>,
}

impl<'a> OpenSinks<'_, 'a> {
    fn get_or_open(
        &mut self,
        session: &str,
        report: &mut ImportReport,
    ) -> Result<&mut SessionSink<'a>> {
        if let Some(index) = self.open.iter().position(|(id, _)| id == session) {
            return Ok(&mut self.open[index].1);
        }
        if self.open.len() == MAX_OPEN_SESSIONS {
            let (_, oldest) = self.open.remove(0);
            oldest.finish(report)?;
        }
        let file = TranscriptFile { session: session.to_owned(), ..self.file.clone() };
        let sink = self.destination.open_sink(&file, report)?;
        Ok(&mut self.open.push_mut((file.session, sink)).1)
    }

    fn finish(self, report: &mut ImportReport) -> Result<()> {
        self.open.into_iter().try_for_each(|(_, sink)| sink.finish(report))
    }
}

/// Reads `file`. A line that names no session belongs to that of the line before it.
fn read(
    file: &TranscriptFile,
    sinks: &mut OpenSinks<'_, '_>,
    report: &mut ImportReport,
) -> Result<()> {
    let mut reader = TranscriptReader::open(&file.path)?;
    let mut states = HashMap::<String, SessionState>::default();
    let mut session = file.session.clone();
    while let Some(record) = reader.next(report)? {
        let fields = record.fields();
        session = fields.name("session_id").unwrap_or(session);
        let sink = sinks.get_or_open(&session, report)?;
        match parse(&record, &fields).and_then(|event| Ok((sink.key_from_data(&event)?, event))) {
            Ok((data_key, mut event)) => {
                let state = states.entry(session.clone()).or_default();
                let key = format!("{data_key}:{}", state.equal_lines.next(&data_key));
                event.key = sink.available_key(&key, &event)?;
                sink.emit(state.link(event), report)?;
            }
            Err(error) => {
                report.skip(&record.file, Some(record.line), format_args!("skipped: {error}"));
            }
        }
        sink.note_omissions(report)?;
    }
    Ok(())
}

/// Makes an event of a line, with no key yet. Fields beside `data` are moved into it.
fn parse(record: &JsonRecord, fields: &RawObject<'_>) -> Result<ParsedEvent> {
    const ENVELOPE: [&str; 5] = ["event", "timestamp", "session_id", "task_id", "data"];
    let type_name =
        fields.string("event").ok_or_else(|| Error::refused("the line has no `event`"))?;
    let kind = Kind::of(&type_name);
    let has_reference = ["deps", "parts", "mark"].iter().any(|field| fields.has(field))
        || fields.object("data").has("same_as");
    if kind.is_reserved() || kind.has_subject() || has_reference {
        return Err(Error::refused(
            "it refers to other events, which only `agentlog append` can follow",
        ));
    }
    if let (Some(text), None) = (fields.get("timestamp"), fields.time()) {
        return Err(Error::refused(format!("{} is not a timestamp", excerpt(text.json()))));
    }
    if fields.get("data").is_some_and(|data| !data.json().starts_with('{')) {
        return Err(Error::refused("`data` must be an object"));
    }
    let mut event = Origin { record, time: fields.time() }.custom(&type_name, "");
    event.task_id = fields.text("task_id").map(Value::from);
    let beside_data = fields.members().filter(|(name, _)| !ENVELOPE.contains(&name.as_str()));
    for (name, raw) in beside_data.chain(fields.object("data").members()) {
        let value =
            raw.as_string().map(Value::from).or_else(|| serde_json::from_str(raw.json()).ok());
        match value {
            Some(value) if belongs_in_data(&name, &value) => {
                event.data.insert(name, value);
            }
            _ => {
                let text = raw.as_string().unwrap_or_else(|| raw.json().to_owned());
                event = event.content(&name, Some(text));
            }
        }
    }
    Ok(event)
}

/// Whether a field can stay in the log itself, or has to be treated as content.
///
/// The format should hold no content, but writers put whole prompts in it. So long or personal text
/// is content, and so is a number that a log cannot hold.
fn belongs_in_data(name: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let is_short = text.len() <= 200 && text.split_whitespace().nth(8).is_none();
            is_short && !is_content_field(name) && !text.split_whitespace().any(is_personal)
        }
        Value::Number(number) => number.as_f64().is_some_and(|number| number.abs() < 9e15),
        Value::Array(items) => items.iter().all(|item| belongs_in_data(name, item)),
        Value::Object(members) => members.iter().all(|(key, member)| {
            belongs_in_data(if is_content_field(name) { name } else { key }, member)
        }),
        Value::Null | Value::Bool(_) => true,
    }
}

/// Whether a word is an email address, a URL or a path.
///
/// A model's name has a slash too, but no file extension.
fn is_personal(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'', '`', '(', ')', ',']).trim_end_matches('.');
    let has_extension = word
        .rsplit_once('.')
        .is_some_and(|(_, ending)| ending.bytes().all(|byte| byte.is_ascii_alphabetic()));
    word.starts_with(['/', '~'])
        || word.contains("://")
        || word.contains(":\\")
        || (has_extension && word.contains(['@', '/', '\\']))
}

fn is_content_field(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CONTENT_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// What has been read of one session. Agents are named by id, and the main agent's is empty.
#[derive(Default)]
struct SessionState {
    /// Numbers the lines that have the same data.
    equal_lines: Counter,
    /// The keys of the steps that each agent's next step follows.
    frontiers: HashMap<String, Vec<String>>,
    parents: HashMap<String, String>,
    /// The agent of each type that was spawned last. Some events name an agent by its type.
    last_of_type: HashMap<String, String>,
}

impl SessionState {
    /// Gives a step its agent and its edges.
    fn link(&mut self, event: ParsedEvent) -> ParsedEvent {
        if !event.is_step() {
            return event;
        }
        let kind = event.kind();
        // In an assignment, `agent` is who gets the task. Elsewhere it is who acts.
        let named = event.string("agent").map(|name| self.agent_called(name));
        let acting = named.clone().filter(|_| kind != Kind::TaskAssigned);
        let agent = event.string("agent_id").map(str::to_owned).or(acting).unwrap_or_default();
        let previous = self.frontiers.insert(agent.clone(), vec![event.key.clone()]);
        let is_spawned = !agent.is_empty() && (previous.is_none() || kind == Kind::AgentSpawned);
        let mut deps = previous.unwrap_or_default();
        if is_spawned {
            deps.extend(self.spawn(&agent, &event));
        }
        let recipient = match kind {
            Kind::ResultReceived => self.parents.get(&agent).cloned(),
            Kind::TaskAssigned => named.filter(|named| self.frontiers.contains_key(named)),
            _ => None,
        };
        if let Some(recipient) = recipient {
            self.frontiers.entry(recipient).or_default().push(event.key.clone());
        }
        event.set("agent_id", agent).after(deps)
    }

    /// Registers the subagent that starts with `event`, and returns its parent's frontier.
    fn spawn(&mut self, agent: &str, event: &ParsedEvent) -> Vec<String> {
        let parent = event.string("parent_agent").map(|name| self.agent_called(name));
        let parent =
            parent.filter(|parent| self.frontiers.contains_key(parent)).unwrap_or_default();
        let frontier = self.frontiers.get(&parent).cloned().unwrap_or_default();
        if let Some(agent_type) = event.string("agent_type") {
            self.last_of_type.insert(agent_type.to_owned(), agent.to_owned());
        }
        self.parents.insert(agent.to_owned(), parent);
        frontier
    }

    /// The id of the agent that `name` means, which is either a type or an id.
    fn agent_called(&self, name: &str) -> String {
        self.last_of_type.get(name).map_or(name, String::as_str).to_owned()
    }
}
