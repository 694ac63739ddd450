//! The Agent Trajectory Interchange Format. A trajectory brings its continuations and subagents.

mod files;

use std::collections::HashSet;
use std::path::PathBuf;

pub(super) use self::files::{detect, drop_referenced};
use super::ImportReport;
use super::document::Thread;
use super::item::{CONTEXT_ADDED, Item, Origin};
use super::raw::{Object, Raw};
use super::transcript::{Entry, Transcript};
use crate::event::{Kind, Usage};

const MAX_DEPTH: usize = 32;
/// A step that an agent's own code took, with no model call.
const DISPATCHED: &str = "action_dispatched";

pub(super) fn parse(entry: &Entry, document: &Object<'_>, report: &mut ImportReport) -> Vec<Item> {
    let opened = entry.file.canonicalize().into_iter().collect();
    let mut reader = Reader { thread: Thread::default(), report, opened };
    reader.agent(entry, document, "", 0);
    reader.thread.items
}

struct Reader<'r> {
    thread: Thread,
    report: &'r mut ImportReport,
    opened: HashSet<PathBuf>,
}

/// A step being read.
#[derive(Clone, Copy)]
struct Here<'a> {
    origin: Origin<'a>,
    /// Empty for the main agent.
    agent: &'a str,
    depth: usize,
    key: &'a str,
}

impl Here<'_> {
    fn step(self, kind: Kind, key: impl Into<String>) -> Item {
        self.origin.step(kind, key).set("agent_id", self.agent)
    }

    fn context(self, key: impl Into<String>, context_type: &str, text: Option<String>) -> Item {
        let step = self.origin.custom(CONTEXT_ADDED, key).set("agent_id", self.agent);
        step.set("context_type", context_type).content("text", text)
    }
}

/// The embedded subagents that no step has referred to yet, with their ids.
type Embedded<'a> = Vec<(String, Raw<'a>)>;

impl Reader<'_> {
    /// Reads one agent's document, and each that continues it.
    fn agent(&mut self, entry: &Entry, document: &Object<'_>, agent: &str, depth: usize) {
        let mut next = self.document(entry, document, agent, depth, 1);
        for part in 2.. {
            let Some(entry) = next else { break };
            next = self.document(&entry, &Object::parse(&entry.json), agent, depth, part);
        }
    }

    /// Returns the document that continues this one.
    fn document(
        &mut self,
        entry: &Entry,
        document: &Object<'_>,
        agent: &str,
        depth: usize,
        part: usize,
    ) -> Option<Entry> {
        let prefix = if agent.is_empty() { part.to_string() } else { format!("{agent}/{part}") };
        let settings = document.object("agent");
        let header = Origin { entry, time: None }.source_part(
            "agent",
            format!("{prefix}.agent"),
            document.get("agent"),
        );
        let children = document.items("subagent_trajectories").into_iter();
        let mut embedded: Embedded<'_> = children.map(|it| (id_of(&it.object()), it)).collect();
        for (number, step) in (1..).zip(document.items("steps")) {
            let (step, key) = (step.object(), format!("{prefix}.{number}"));
            let here =
                Here { origin: Origin { entry, time: step.time() }, agent, depth, key: &key };
            self.step(here, &step, &settings, &mut embedded);
        }
        self.thread.items.push(header.set("name", settings.name("name")));
        // Only a reference gives one a place in the run, and that may come as the file grows.
        for (id, child) in embedded {
            let message = format!(
                "no step refers to the embedded subagent {id}, so it is kept as a source record and not counted"
            );
            self.report.warn(&entry.file, None, message);
            let (origin, key) = (Origin { entry, time: None }, format!("{prefix}.embedded:{id}"));
            self.thread.items.push(origin.source_part("subagent_trajectory", key, Some(child)));
        }
        self.open(entry, &document.string("continued_trajectory_ref")?, "continuation")
    }

    fn open(&mut self, referrer: &Entry, name: &str, what: &str) -> Option<Entry> {
        let path = files::resolve(&referrer.file, name);
        let problem = match path {
            None => "is not in the trajectory's folder".to_owned(),
            Some(path) if !self.opened.insert(path.clone()) => "has been read already".to_owned(),
            Some(path) => match Transcript::open(&path).and_then(|mut it| it.next(self.report)) {
                Ok(Some(entry)) if Object::parse(&entry.json).has("steps") => return Some(entry),
                Ok(_) => "is no trajectory".to_owned(),
                Err(error) => format!("cannot be read ({error})"),
            },
        };
        let message = format!("the {what} {name} {problem}, so its steps are left out");
        self.report.warn(&referrer.file, None, message);
        None
    }

    fn step(
        &mut self,
        here: Here<'_>,
        step: &Object<'_>,
        settings: &Object<'_>,
        embedded: &mut Embedded<'_>,
    ) {
        let (message, extra) = (step.text("message"), step.object("extra"));
        if step.is_true("is_copied_context") {
            return self.thread.follow(here.context(here.key, "copied", message));
        }
        let source = step.name("source").unwrap_or_default().trim().to_ascii_lowercase();
        if !["user", "agent", "system"].contains(&source.as_str()) {
            let message =
                format!("step {} has no known `source`, and is taken for the system's", here.key);
            self.report.warn(&here.origin.entry.file, None, message);
        }
        let item = match source.as_str() {
            "user" => here.step(Kind::TaskAssigned, here.key).content("prompt", message),
            "agent" => {
                let count = step.count("llm_call_count");
                let item = match count {
                    Some(0) => here.origin.custom(DISPATCHED, here.key).set("agent_id", here.agent),
                    _ => here
                        .step(Kind::LlmCalled, here.key)
                        .set("model", step.name("model_name").or(settings.name("model_name")))
                        .set("call_count", count.filter(|count| *count > 1)),
                };
                item.content("text", message).content("thinking", step.text("reasoning_content"))
            }
            _ if extra.has("context_management") => here
                .step(Kind::CheckpointSaved, here.key)
                .set("checkpoint_type", extra.object("context_management").name("type"))
                .content("summary", message),
            _ => here.context(here.key, "instructions", message),
        };
        self.thread.follow(item.set("usage", usage_of(&step.object("metrics"))));

        let calls: Vec<_> = step.items("tool_calls").into_iter().map(Raw::object).collect();
        let call_key = |at: usize| format!("{}:call{}", here.key, at + 1);
        for (at, call) in calls.iter().enumerate() {
            let item = here.step(Kind::ToolCalled, call_key(at));
            let item = item.set("tool_name", call.name("function_name"));
            self.thread.branch(here.key, item.content("input", call.text("arguments")));
        }
        let results = step.object("observation").items("results");
        let mut answered = vec![false; calls.len()];
        for (at, result) in results.iter().map(|result| result.object()).enumerate() {
            let key = format!("{}:result{}", here.key, at + 1);
            let call = match result.string("source_call_id") {
                None => Some(at).filter(|at| results.len() == calls.len() && !answered[*at]),
                id => (0..calls.len())
                    .find(|at| !answered[*at] && calls[*at].string("tool_call_id") == id),
            };
            let output = result.text("content");
            if let Some(call) = call {
                answered[call] = true;
                let flag = result.object("extra").flag("tool_result_is_error");
                let failed =
                    flag.or(extra.flag("tool_result_is_error").filter(|_| calls.len() == 1));
                let outcome = here.origin.amendment(&call_key(call), &key);
                self.thread
                    .items
                    .push(outcome.returned(failed.map(|it| !it)).content("output", output));
            } else if output.is_some() {
                self.thread.follow(here.context(&key, "observation", output));
            }
            for (number, reference) in (1..).zip(result.items("subagent_trajectory_ref")) {
                let id = format!("{}.{}.{number}", here.key, at + 1);
                self.referenced(here, &id, &reference.object(), embedded, call.map(call_key));
            }
        }
    }

    fn referenced(
        &mut self,
        here: Here<'_>,
        id: &str,
        reference: &Object<'_>,
        embedded: &mut Embedded<'_>,
        call: Option<String>,
    ) {
        let (wanted, path) = (id_of(reference), reference.string("trajectory_path"));
        if let Some(at) = embedded.iter().position(|(id, _)| *id == wanted) {
            let child = embedded.remove(at).1.object();
            return self.subagent(here, id, Some((here.origin.entry, &child)), call);
        }
        if path.is_none() {
            let message =
                format!("the subagent {wanted} is not embedded, so its steps are left out");
            self.report.warn(&here.origin.entry.file, None, message);
        }
        match path.and_then(|path| self.open(here.origin.entry, &path, "subagent's file")) {
            Some(entry) => {
                self.subagent(here, id, Some((&entry, &Object::parse(&entry.json))), call)
            }
            None => self.subagent(here, id, None, call),
        }
    }

    /// call → `agent_spawned` → its steps → `result_received` → the parent's next step.
    fn subagent(
        &mut self,
        here: Here<'_>,
        id: &str,
        child: Option<(&Entry, &Object<'_>)>,
        call: Option<String>,
    ) {
        let id = format!("agent-{}", id.trim_start_matches("agent-"));
        let settings = child.map(|(_, document)| document.object("agent")).unwrap_or_default();
        let outer = self.thread.frontier.clone();
        self.thread.frontier = call.map_or_else(|| outer.clone(), |call| vec![call]);
        let spawned = here.step(Kind::AgentSpawned, &id).set("agent_id", &id);
        let spawned =
            spawned.set("parent_agent", here.agent).set("agent_type", settings.name("name"));
        self.thread.follow(spawned.set("model", settings.name("model_name")));
        match child {
            Some(_) if here.depth >= MAX_DEPTH => {
                let message = "subagents nested past the limit of 32 are left out";
                self.report.warn(&here.origin.entry.file, None, message);
            }
            Some((entry, document)) => self.agent(entry, document, &id, here.depth + 1),
            None => {}
        }
        let origin = Origin { time: None, ..here.origin };
        self.thread
            .follow(origin.step(Kind::ResultReceived, format!("{id}:result")).set("agent_id", &id));
        self.thread.frontier.extend(outer);
    }
}

fn id_of(trajectory: &Object<'_>) -> String {
    trajectory.name("trajectory_id").or_else(|| trajectory.name("session_id")).unwrap_or_default()
}

fn usage_of(metrics: &Object<'_>) -> Option<Usage> {
    Usage::from_gross_input([
        metrics.count("prompt_tokens"),
        metrics.count("completion_tokens"),
        metrics.count("cached_tokens"),
        metrics.object("extra").count("cache_creation_input_tokens"),
    ])
}
