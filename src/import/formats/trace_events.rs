//! The plain `events.jsonl` trace: `{event, timestamp, session_id, task_id?, data?}`, with no ids.

use std::path::Path;

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::ImportReport;
use super::item::{Counter, Item, Origin};
use super::raw::Object;
use super::sink::Sink;
use super::survey::{Format, Group, Survey};
use super::target::Importer;
use super::transcript::{Entry, Transcript};
use crate::error::{Error, Result, excerpt};
use crate::event::Kind;

const MAX_OPEN_SESSIONS: usize = 32;

/// Text in a field whose name ends in one of these is content, however short it is.
const CONTENT_ENDINGS: [&str; 24] = [
    "prompt",
    "input",
    "output",
    "arguments",
    "args",
    "command",
    "cmd",
    "content",
    "text",
    "message",
    "code",
    "path",
    "paths",
    "file",
    "files",
    "url",
    "query",
    "stdout",
    "stderr",
    "result",
    "response",
    "reasoning",
    "diff",
    "email",
];

pub(super) fn detect(path: &Path, record: &Object<'_>) -> Option<Survey> {
    record.string("event").filter(|_| !(record.has("hash") && record.has("prev")))?;
    // Every such file is called events.jsonl, in a folder named after its session.
    let folder = || Some(path.canonicalize().ok()?.parent()?.file_name()?.display().to_string());
    let folder = || folder().filter(|_| super::survey::stem(path) == "events");
    Some(Survey::new(path, Format::TraceEvents, record.name("session_id").or_else(folder), record))
}

/// Each line names its own session, so one file can feed several.
pub(super) fn import(
    importer: &mut Importer<'_>,
    group: &Group,
    report: &mut ImportReport,
) -> Result<()> {
    importer.claim(None);
    group.transcripts().try_for_each(|survey| {
        let mut sinks = Vec::new();
        let outcome = read(importer, survey, &mut sinks, report);
        outcome.and(sinks.into_iter().try_for_each(|(_, sink)| sink.finish(report)))
    })
}

fn read<'a>(
    importer: &Importer<'a>,
    survey: &Survey,
    sinks: &mut Vec<(String, Sink<'a>)>,
    report: &mut ImportReport,
) -> Result<()> {
    let mut transcript = Transcript::open(&survey.path)?;
    let mut sessions = HashMap::<String, Links>::default();
    let mut session = survey.session.clone();
    while let Some(entry) = transcript.next(report)? {
        let record = Object::parse(&entry.json);
        session = record.name("session_id").unwrap_or(session);
        let open = sinks.iter().position(|(id, _)| *id == session);
        if open.is_none() {
            if sinks.len() == MAX_OPEN_SESSIONS {
                sinks.remove(0).1.finish(report)?;
            }
            let survey = Survey { session: session.clone(), ..survey.clone() };
            sinks.push((
                session.clone(),
                importer.sink(&importer.session_for(&survey, report)?, &survey)?,
            ));
        }
        let at = open.unwrap_or(sinks.len() - 1);
        let sink = &mut sinks[at].1;
        match item(&entry, &record).and_then(|item| Ok((sink.key_from_data(&item)?, item))) {
            Ok((key, mut item)) => {
                let links = sessions.entry(session.clone()).or_default();
                item.key =
                    sink.free_or_same(&format!("{key}:{}", links.repeats.next(&key)), &item)?;
                sink.emit(links.link(item), report)?;
            }
            Err(error) => {
                report.skip(&entry.file, Some(entry.line), format_args!("skipped: {error}"))
            }
        }
    }
    Ok(())
}

fn item(entry: &Entry, record: &Object<'_>) -> Result<Item> {
    let event = record.string("event").ok_or_else(|| Error::refused("the line has no `event`"))?;
    let kind = Kind::of(&event);
    let refers = ["deps", "parts", "mark"].iter().any(|field| record.has(field))
        || record.object("data").has("same_as");
    if kind.is_reserved() || kind.has_subject() || refers {
        return Err(Error::refused(
            "it refers to other events, which only `agentlog append` can follow",
        ));
    }
    if let (Some(text), None) = (record.get("timestamp"), record.time()) {
        return Err(Error::refused(format!("{} is not a timestamp", excerpt(text.json()))));
    }
    let mut item = Origin { entry, time: record.time() }.custom(&event, "");
    item.task_id = record.text("task_id").map(Value::from);
    if record.get("data").is_some_and(|data| !data.json().starts_with('{')) {
        return Err(Error::refused("`data` must be an object"));
    }
    let envelope = ["event", "timestamp", "session_id", "task_id", "data"];
    let beside = record.fields().filter(|(name, _)| !envelope.contains(&name.as_str()));
    let mut data = Map::new();
    for (name, raw) in beside.chain(record.object("data").fields()) {
        let value =
            raw.as_string().map(Value::from).or_else(|| serde_json::from_str(raw.json()).ok());
        match value.filter(|value| is_behaviour(&name, value)) {
            Some(value) => drop(data.insert(name, value)),
            None => {
                item.content.push((name, raw.as_string().unwrap_or_else(|| raw.json().to_owned())))
            }
        }
    }
    Ok(Item { data, ..item })
}

/// The format should hold no content, but writers put whole prompts in it. Longer text is treated
/// as content, and so is a number that a log cannot hold.
fn is_behaviour(name: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let is_short = text.len() <= 200 && text.split_whitespace().nth(8).is_none();
            is_short && !holds_content(name) && !text.split_whitespace().any(is_personal)
        }
        Value::Number(number) => number.as_f64().is_some_and(|number| number.abs() < 9e15),
        Value::Array(items) => items.iter().all(|item| is_behaviour(name, item)),
        Value::Object(members) => members.iter().all(|(key, member)| {
            is_behaviour(if holds_content(name) { name } else { key }, member)
        }),
        _ => true,
    }
}

/// An email address, a URL or a path. A model's name has a slash too, but no file's ending.
fn is_personal(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'', '`', '(', ')', ',']).trim_end_matches('.');
    let has_ending = word
        .rsplit_once('.')
        .is_some_and(|(_, ending)| ending.bytes().all(|byte| byte.is_ascii_alphabetic()));
    word.starts_with(['/', '~'])
        || word.contains("://")
        || word.contains(":\\")
        || (has_ending && word.contains(['@', '/', '\\']))
}

fn holds_content(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CONTENT_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Joins the agents of one session. The lead is the agent with no id.
#[derive(Default)]
struct Links {
    repeats: Counter,
    /// What each agent's next step follows.
    frontier: HashMap<String, Vec<String>>,
    parents: HashMap<String, String>,
    /// The agent of each type that was spawned last; some events name an agent by its type.
    by_type: HashMap<String, String>,
}

impl Links {
    fn link(&mut self, item: Item) -> Item {
        if !item.is_step() {
            return item;
        }
        let kind = Kind::of(&item.event);
        let field = |name: &str| item.data.get(name).and_then(Value::as_str).map(str::to_owned);
        let named = field("agent").map(|agent| self.by_type.get(&agent).cloned().unwrap_or(agent));
        let acting = field("agent_id").or(named.clone().filter(|_| kind != Kind::TaskAssigned));
        let agent = acting.unwrap_or_default();
        let is_new = !self.frontier.contains_key(&agent);
        let mut deps =
            self.frontier.insert(agent.clone(), vec![item.key.clone()]).unwrap_or_default();
        if !agent.is_empty() && (is_new || kind == Kind::AgentSpawned) {
            let parent = field("parent_agent")
                .map(|parent| self.by_type.get(&parent).cloned().unwrap_or(parent));
            let parent =
                parent.filter(|parent| self.frontier.contains_key(parent)).unwrap_or_default();
            deps.extend(self.frontier.get(&parent).into_iter().flatten().cloned());
            self.by_type.extend(field("agent_type").map(|agent_type| (agent_type, agent.clone())));
            self.parents.insert(agent.clone(), parent);
        }
        let hearer = match kind {
            Kind::ResultReceived => self.parents.get(&agent).cloned(),
            Kind::TaskAssigned => named.filter(|named| self.frontier.contains_key(named)),
            _ => None,
        };
        if let Some(hearer) = hearer {
            self.frontier.entry(hearer).or_default().push(item.key.clone());
        }
        item.set("agent_id", agent).after(deps)
    }
}
