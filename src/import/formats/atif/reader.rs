//! Makes the events of a trajectory, following its references to other files.

use std::collections::HashSet;
use std::path::PathBuf;

use super::files;
use crate::event::own::{Gap, GapCause, SourceRecord};
use crate::event::{Kind, Usage};
use crate::import::formats::common::edges::StepChain;
use crate::import::formats::common::refusals::is_refusal;
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::report::ImportReport;

/// The deepest nesting of subagents that is read.
const MAX_DEPTH: usize = 32;
/// The type of a step that an agent's own code took, with no model call.
const ACTION_DISPATCHED: &str = "action_dispatched";

/// The events of `document`, of its continuations and of its subagents, in order.
pub(super) fn parse(
    record: &JsonRecord,
    document: &RawObject<'_>,
    report: &mut ImportReport,
) -> Vec<ParsedEvent> {
    let opened = record.file.canonicalize().into_iter().collect();
    let mut reader = TrajectoryReader { chain: StepChain::default(), report, opened };
    reader.read_agent(record, document, Agent { id: "", depth: 0 });
    reader.chain.events
}

/// Reads a trajectory, and those that it refers to.
struct TrajectoryReader<'r> {
    chain: StepChain,
    report: &'r mut ImportReport,
    /// The files that have been read, so that none is read twice.
    opened: HashSet<PathBuf>,
}

/// The agent whose trajectory is being read.
#[derive(Clone, Copy)]
struct Agent<'a> {
    /// Empty for the main agent.
    id: &'a str,
    /// How many agents lie above it.
    depth: usize,
}

/// The step of a trajectory that is being read.
#[derive(Clone, Copy)]
struct CurrentStep<'a> {
    origin: Origin<'a>,
    agent: Agent<'a>,
    key: &'a str,
}

impl CurrentStep<'_> {
    fn event(self, kind: Kind, key: impl Into<String>) -> ParsedEvent {
        self.origin.event(kind, key).set("agent_id", self.agent.id)
    }

    fn context(self, key: &str, context_type: &str, text: Option<String>) -> ParsedEvent {
        self.origin.context(key, context_type, text).set("agent_id", self.agent.id)
    }

    /// The key of the step's tool call at `index`.
    fn call_key(self, index: usize) -> String {
        format!("{}:call{}", self.key, index + 1)
    }
}

/// A subagent's trajectory that lies inside its parent's.
struct Embedded<'a> {
    id: String,
    trajectory: RawJson<'a>,
}

impl TrajectoryReader<'_> {
    /// Warns that the part of the run which the log would call `about` is left out.
    fn omit(
        &mut self,
        record: &JsonRecord,
        cause: GapCause,
        about: &str,
        message: impl std::fmt::Display,
    ) {
        let gap = Gap { cause, about: about.to_owned() };
        self.report.omit_part(gap, &record.file, None, message);
    }

    /// Reads one agent's document, and each that continues it.
    fn read_agent(&mut self, record: &JsonRecord, document: &RawObject<'_>, agent: Agent<'_>) {
        let mut continuation = self.read_document(record, document, agent, 1);
        for part in 2.. {
            let Some(record) = continuation else { break };
            continuation = self.read_document(&record, &record.fields(), agent, part);
        }
    }

    /// Reads the `part`th document of an agent, and returns the one that continues it.
    fn read_document(
        &mut self,
        record: &JsonRecord,
        document: &RawObject<'_>,
        agent: Agent<'_>,
        part: usize,
    ) -> Option<JsonRecord> {
        let prefix =
            if agent.id.is_empty() { part.to_string() } else { format!("{}/{part}", agent.id) };
        let description = document.object("agent");
        let mut unreferenced: Vec<_> = document
            .items("subagent_trajectories")
            .into_iter()
            .map(|trajectory| Embedded { id: id_of(&trajectory.object()), trajectory })
            .collect();
        for (number, step) in (1..).zip(document.items("steps")) {
            let step = step.object();
            let key = format!("{prefix}.{number}");
            let current =
                CurrentStep { origin: Origin { record, time: step.time() }, agent, key: &key };
            self.read_step(current, &step, &description, &mut unreferenced);
        }
        let kept = |key: String, data: SourceRecord, part: Option<RawJson<'_>>| {
            let event = Origin { record, time: None }.own(key, &data);
            event.content("record", part.map(|part| part.json().to_owned()))
        };
        let data =
            SourceRecord { name: description.name("name"), ..SourceRecord::of_type("agent") };
        self.chain.events.push(kept(format!("{prefix}.agent"), data, document.get("agent")));
        // Only a reference gives a subagent a place in the run, and that may come as the file grows.
        for Embedded { id, trajectory } in unreferenced {
            let message = format!(
                "no step refers to the embedded subagent {id}, so it is kept as a source record and not counted"
            );
            self.omit(record, GapCause::SubagentWithoutCall, &id, message);
            let data = SourceRecord::of_type("subagent_trajectory");
            self.chain.events.push(kept(format!("{prefix}.embedded:{id}"), data, Some(trajectory)));
        }
        let name = document.string("continued_trajectory_ref")?;
        self.open(record, &name, "continuation", &format!("after part {prefix}"))
    }

    /// The trajectory in the file that `referrer` calls `name`. If there is none, it warns of `what`,
    /// and notes a gap `about` it.
    fn open(
        &mut self,
        referrer: &JsonRecord,
        name: &str,
        what: &str,
        about: &str,
    ) -> Option<JsonRecord> {
        let problem = match files::resolve(&referrer.file, name) {
            None => "is not in the trajectory's folder".to_owned(),
            Some(path) if !self.opened.insert(path.clone()) => "has been read already".to_owned(),
            Some(path) => {
                match TranscriptReader::open(&path).and_then(|mut reader| reader.next(self.report))
                {
                    Ok(Some(record)) if record.fields().has("steps") => return Some(record),
                    Ok(_) => "is no trajectory".to_owned(),
                    Err(error) => format!("cannot be read ({error})"),
                }
            }
        };
        self.omit(
            referrer,
            GapCause::PartNotFound,
            about,
            format!("the {what} {name} {problem}, so its steps are left out"),
        );
        None
    }

    /// Reads a step: its message, its tool calls, and their results. `description` is its agent's.
    fn read_step(
        &mut self,
        current: CurrentStep<'_>,
        step: &RawObject<'_>,
        description: &RawObject<'_>,
        unreferenced: &mut Vec<Embedded<'_>>,
    ) {
        if step.is_true("is_copied_context") {
            self.chain.push_step(current.context(current.key, "copied", step.text("message")));
            return;
        }
        let message = self.message_event(current, step, description);
        self.chain.push_step(message.set("usage", usage_of(&step.object("metrics"))));
        let calls: Vec<_> = step.items("tool_calls").into_iter().map(RawJson::object).collect();
        for (index, call) in calls.iter().enumerate() {
            let event = current
                .event(Kind::ToolCalled, current.call_key(index))
                .set("tool_name", call.name("function_name"))
                .content("input", call.text("arguments"));
            self.chain.push_call(current.key, event);
        }
        self.read_results(current, step, &calls, unreferenced);
    }

    /// The event for a step's own message, whose type depends on who wrote it.
    fn message_event(
        &mut self,
        current: CurrentStep<'_>,
        step: &RawObject<'_>,
        description: &RawObject<'_>,
    ) -> ParsedEvent {
        let key = current.key;
        let message = step.text("message");
        let source = step.name("source").unwrap_or_default().trim().to_ascii_lowercase();
        match source.as_str() {
            "user" => return current.event(Kind::TaskAssigned, key).content("prompt", message),
            "agent" => {
                let event = match step.count("llm_call_count") {
                    Some(0) => current
                        .origin
                        .custom(ACTION_DISPATCHED, key)
                        .set("agent_id", current.agent.id),
                    count => current
                        .event(Kind::LlmCalled, key)
                        .set("model", step.name("model_name").or(description.name("model_name")))
                        .set("call_count", count.filter(|count| *count > 1)),
                };
                return event
                    .content("text", message)
                    .content("thinking", step.text("reasoning_content"));
            }
            "system" => {}
            _ => self.omit(
                current.origin.record,
                GapCause::RecordNotUnderstood,
                &format!("step {key}"),
                format!("step {key} has no known `source`, and is taken for the system's"),
            ),
        }
        let extra = step.object("extra");
        if !extra.has("context_management") {
            return current.context(key, "instructions", message);
        }
        current
            .event(Kind::CheckpointSaved, key)
            .set("checkpoint_type", extra.object("context_management").name("type"))
            .content("summary", message)
    }

    /// Reads a step's results, each of which amends one of `calls` or else is a step of its own.
    fn read_results(
        &mut self,
        current: CurrentStep<'_>,
        step: &RawObject<'_>,
        calls: &[RawObject<'_>],
        unreferenced: &mut Vec<Embedded<'_>>,
    ) {
        const IS_ERROR: &str = "tool_result_is_error";
        let only_call_failed = step.object("extra").flag(IS_ERROR).filter(|_| calls.len() == 1);
        let results = step.object("observation").items("results");
        let mut is_answered = vec![false; calls.len()];
        for (index, result) in results.iter().map(|result| result.object()).enumerate() {
            let key = format!("{}:result{}", current.key, index + 1);
            let call = match result.string("source_call_id") {
                None => (results.len() == calls.len() && !is_answered[index]).then_some(index),
                id => (0..calls.len())
                    .find(|call| !is_answered[*call] && calls[*call].string("tool_call_id") == id),
            };
            let output = result.text("content");
            if let Some(call) = call {
                is_answered[call] = true;
                let has_failed = result.object("extra").flag(IS_ERROR).or(only_call_failed);
                let is_denied =
                    has_failed != Some(false) && output.as_deref().is_some_and(is_refusal);
                let outcome = current
                    .origin
                    .amendment(&current.call_key(call), &key)
                    .returned(has_failed.map(|has_failed| !has_failed))
                    .content("output", output);
                self.chain.events.push(if is_denied { outcome.denied() } else { outcome });
            } else if output.is_some() {
                self.chain.push_step(current.context(&key, "observation", output));
            }
            for (number, reference) in (1..).zip(result.items("subagent_trajectory_ref")) {
                let position = format!("{}.{}.{number}", current.key, index + 1);
                let id = format!("agent-{}", position.trim_start_matches("agent-"));
                let call = call.map(|call| current.call_key(call));
                self.read_reference(current, &id, &reference.object(), unreferenced, call);
            }
        }
    }

    /// Finds the trajectory that `reference` names, and reads it as that of the subagent `id`.
    fn read_reference(
        &mut self,
        current: CurrentStep<'_>,
        id: &str,
        reference: &RawObject<'_>,
        unreferenced: &mut Vec<Embedded<'_>>,
        call: Option<String>,
    ) {
        let referrer = current.origin.record;
        let wanted = id_of(reference);
        if let Some(index) = unreferenced.iter().position(|embedded| embedded.id == wanted) {
            let document = unreferenced.remove(index).trajectory.object();
            return self.read_subagent(current, id, Some((referrer, &document)), call);
        }
        let record = match reference.string("trajectory_path") {
            Some(path) => self.open(referrer, &path, "subagent's file", id),
            None => {
                self.omit(
                    referrer,
                    GapCause::PartNotFound,
                    id,
                    format!("the subagent {wanted} is not embedded, so its steps are left out"),
                );
                None
            }
        };
        let document = record.as_ref().map(JsonRecord::fields);
        self.read_subagent(current, id, record.as_ref().zip(document.as_ref()), call);
    }

    /// Adds a subagent, with its steps if its `trajectory` was found. `call` is the key of its caller.
    ///
    /// The edges run: call → `agent_spawned` → its steps → `result_received` → the parent's next step.
    fn read_subagent(
        &mut self,
        current: CurrentStep<'_>,
        id: &str,
        trajectory: Option<(&JsonRecord, &RawObject<'_>)>,
        call: Option<String>,
    ) {
        let description =
            trajectory.map(|(_, document)| document.object("agent")).unwrap_or_default();
        let parent_frontier = self.chain.frontier.clone();
        if let Some(call) = call {
            self.chain.frontier = vec![call];
        }
        let spawned = current
            .origin
            .event(Kind::AgentSpawned, id)
            .set("agent_id", id)
            .set("parent_agent", current.agent.id)
            .set("agent_type", description.name("name"))
            .set("model", description.name("model_name"));
        self.chain.push_step(spawned);
        match trajectory {
            Some(_) if current.agent.depth >= MAX_DEPTH => {
                let message =
                    format!("subagents nested past the limit of {MAX_DEPTH} are left out");
                self.omit(current.origin.record, GapCause::RecordSkipped, id, message);
            }
            Some((record, document)) => {
                self.read_agent(record, document, Agent { id, depth: current.agent.depth + 1 });
            }
            None => {}
        }
        let origin = Origin { time: None, ..current.origin };
        let result = origin.event(Kind::ResultReceived, format!("{id}:result"));
        self.chain.push_step(result.set("agent_id", id));
        self.chain.frontier.extend(parent_frontier);
    }
}

/// The id of a trajectory, or of the one that a reference names.
fn id_of(trajectory: &RawObject<'_>) -> String {
    trajectory.name("trajectory_id").or_else(|| trajectory.name("session_id")).unwrap_or_default()
}

fn usage_of(metrics: &RawObject<'_>) -> Option<Usage> {
    Usage::from_gross_input([
        metrics.count("prompt_tokens"),
        metrics.count("completion_tokens"),
        metrics.count("cached_tokens"),
        metrics.object("extra").count("cache_creation_input_tokens"),
    ])
}
