//! The events of a conversation so far, and where each of its agents has got to.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::action::NamedFiles;
use crate::event::own::GapCause;
use crate::event::{Kind, Timestamp};
use crate::import::formats::common::edges::SiblingCalls;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::event::{Origin, ParsedEvent};

/// The id of the agent that a person talks to.
pub(in crate::import::formats) const MAIN_AGENT: &str = "";

/// The record that a step comes from, its time, and whose step it is.
#[derive(Clone, Copy)]
pub(in crate::import::formats) struct AgentRecord<'a> {
    pub(in crate::import::formats) origin: Origin<'a>,
    pub(in crate::import::formats) agent: &'a str,
}

impl<'a> AgentRecord<'a> {
    pub(in crate::import::formats) fn new(
        record: &'a JsonRecord,
        time: Option<Timestamp>,
        agent: &'a str,
    ) -> Self {
        Self { origin: Origin { record, time }, agent }
    }
}

/// The events of one session, as far as they have been read.
///
/// Each method takes a `key`, which must name the same thing at every import, and nothing else in
/// the session. A step whose key has been used is left out, since clients repeat records.
#[derive(Default)]
pub(in crate::import::formats) struct Conversation {
    pub(super) events: Vec<ParsedEvent>,
    /// The position in `events` of each event that has a key.
    pub(super) positions: HashMap<String, usize>,
    pub(super) agents: HashMap<String, Agent>,
    /// The calls with each of the source's ids. Some models give every call the same one.
    pub(super) calls: HashMap<String, Vec<OpenCall>>,
    /// The subagents that have been given work and have not finished it, by their ids.
    pub(super) delegations: Vec<Delegation>,
    pub(super) gaps: Vec<NotedGap>,
    /// The subagents that have steps of their own.
    pub(super) found_subagents: HashSet<String>,
    pub(super) step_count: usize,
    pub(super) permission_mode: Option<String>,
    pub(super) rewriting: Rewriting,
}

/// Where one agent has got to.
#[derive(Default)]
pub(super) struct Agent {
    /// The keys of the steps that its next step follows.
    pub(super) frontier: Vec<String>,
    /// The key of the response that its next call belongs to.
    pub(super) response: Option<String>,
    pub(super) siblings: SiblingCalls,
    pub(super) folder: Option<String>,
    pub(super) branch: Option<String>,
    /// Whether it has gone back to an earlier point since its last prompt.
    pub(super) has_gone_back: bool,
}

/// Something that the source lacks, or that was not understood.
pub(super) struct NotedGap {
    pub(super) place: JsonRecord,
    pub(super) time: Option<Timestamp>,
    pub(super) cause: GapCause,
    pub(super) about: String,
}

/// A point in an agent's conversation, to which it can [go back](Conversation::go_back).
#[derive(Clone, Default)]
pub(in crate::import::formats) struct Point(pub(super) Vec<String>);

/// How a client changes what it has already written.
#[derive(Clone, Copy, Default)]
pub(in crate::import::formats) struct Rewriting {
    /// Whether it deletes the steps that a rewind abandons. Otherwise, a step that has gone from the
    /// source may live on in a summary, so that new steps still follow it.
    pub(in crate::import::formats) deletes_abandoned_steps: bool,
    /// Whether its keys are only positions, so that one can come to name another step.
    pub(in crate::import::formats) has_positional_keys: bool,
}

/// A call that has been added, as its result needs it.
pub(super) struct OpenCall {
    pub(super) key: String,
    pub(super) agent: String,
    pub(super) time: Option<Timestamp>,
    pub(super) files: NamedFiles,
    /// Whether it gives work to a subagent that has not been named.
    pub(super) lacks_subagent: bool,
    pub(super) is_answered: bool,
}

/// A piece of work that a subagent has not finished.
pub(super) struct Delegation {
    pub(super) agent: String,
    pub(super) parent: String,
    /// The key of the call that gave it.
    pub(super) call: Option<String>,
    pub(super) is_in_background: bool,
    /// Its steps that no step of its parent follows yet, each with its time.
    pub(super) unfollowed: VecDeque<(Option<Timestamp>, String)>,
}

impl Conversation {
    /// An empty conversation, of a client that changes its files in this way.
    pub(in crate::import::formats) fn new(rewriting: Rewriting) -> Self {
        Self { rewriting, ..Self::default() }
    }

    /// Whether an event with this key has been added.
    pub(in crate::import::formats) fn has(&self, key: &str) -> bool {
        self.positions.contains_key(key)
    }

    /// How many steps have been added.
    pub(in crate::import::formats) fn step_count(&self) -> usize {
        self.step_count
    }

    /// Adds any step, after all that its agent has done.
    pub(in crate::import::formats) fn step(&mut self, at: AgentRecord<'_>, step: ParsedEvent) {
        if self.has(&step.key) {
            return;
        }
        let mut deps = self.take_steps_of_subagents(at);
        let agent = self.agent(at.agent);
        let is_rewind =
            step.kind() == Kind::TaskAssigned && std::mem::take(&mut agent.has_gone_back);
        deps.extend(std::mem::replace(&mut agent.frontier, vec![step.key.clone()]));
        self.push_step(at, step.after(deps).set("rewind", is_rewind.then_some(true)));
    }

    /// Notes where the agent works from now on, unless it is known to be there.
    pub(in crate::import::formats) fn place(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        folder: String,
        branch: Option<String>,
    ) {
        let is_known = self.placed_agent(at.agent).is_some_and(|agent| {
            agent.folder.as_ref() == Some(&folder) && (branch.is_none() || branch == agent.branch)
        });
        if !is_known {
            let agent = self.agent(at.agent);
            (agent.folder, agent.branch) = (Some(folder.clone()), branch.clone());
            self.push(at.origin.working_in(key, at.agent, folder, branch));
        }
    }

    /// Notes the client's setting for what may run without asking, which later calls are given.
    pub(in crate::import::formats) fn set_permission_mode(&mut self, mode: Option<String>) {
        self.permission_mode = mode;
    }

    /// The point that `agent` has reached.
    pub(in crate::import::formats) fn point(&self, agent: &str) -> Point {
        Point(self.agents.get(agent).map(|agent| agent.frontier.clone()).unwrap_or_default())
    }

    /// Makes `agent` go on from `point`. Its next prompt is a rewind, if that abandons any step.
    pub(in crate::import::formats) fn go_back(&mut self, agent: &str, point: &Point) {
        let agent = self.agent(agent);
        if agent.frontier != point.0 {
            agent.frontier.clone_from(&point.0);
            (agent.response, agent.has_gone_back) = (None, true);
        }
    }

    /// Makes the next prompt of `agent` a rewind, where the source has deleted the abandoned steps.
    pub(in crate::import::formats) fn note_rewind(&mut self, agent: &str) {
        self.agent(agent).has_gone_back = true;
    }

    /// Makes the next step of `agent` follow `point` as well, as a summary of abandoned steps does.
    pub(in crate::import::formats) fn also_follow(&mut self, agent: &str, point: &Point) {
        self.agent(agent).frontier.extend(point.0.iter().cloned());
    }

    /// Keeps the whole record, which is of a known type and is no step.
    pub(in crate::import::formats) fn keep(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        record_type: &str,
    ) {
        self.push(at.origin.source_record(record_type, key));
    }

    /// Keeps the whole record, which is of a type that the importer does not know, and counts it.
    pub(in crate::import::formats) fn keep_unknown(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        record_type: &str,
    ) {
        if !self.has(key) {
            self.keep(at, key, record_type);
            self.gap(at, GapCause::RecordNotUnderstood, record_type);
        }
    }

    /// Notes that something is missing. `about` goes into the log itself, so it must be no content.
    pub(in crate::import::formats) fn gap(
        &mut self,
        at: AgentRecord<'_>,
        cause: GapCause,
        about: &str,
    ) {
        let place = at.origin.record.with_json("");
        self.gaps.push(NotedGap { place, time: at.origin.time, cause, about: about.to_owned() });
    }

    /// The agent with this id, which is added if it is not known.
    pub(super) fn agent(&mut self, id: &str) -> &mut Agent {
        self.agents.entry(id.to_owned()).or_default()
    }

    /// The agent `id` if its folder is known, or else the main agent, whose folder it shares.
    pub(super) fn placed_agent(&self, id: &str) -> Option<&Agent> {
        let own = self.agents.get(id).filter(|agent| agent.folder.is_some());
        own.or_else(|| self.agents.get(MAIN_AGENT))
    }

    /// Adds a step that has its edges, once its agent's frontier has been moved past it.
    pub(super) fn push_step(&mut self, at: AgentRecord<'_>, step: ParsedEvent) {
        self.step_count += 1;
        self.note_progress(at, step.kind());
        self.push(step.set("agent_id", at.agent));
    }

    /// Adds an event, unless its key has been used.
    pub(super) fn push(&mut self, event: ParsedEvent) {
        if !event.key.is_empty() {
            if self.has(&event.key) {
                return;
            }
            self.positions.insert(event.key.clone(), self.events.len());
        }
        self.events.push(event);
    }
}
