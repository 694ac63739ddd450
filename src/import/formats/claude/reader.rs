//! What is known of a session while its records are read, and how its steps form turns.

use foldhash::HashMap;

use crate::error::Result;
use crate::event::{Digest, Kind, Timestamp};
use crate::import::file::{FileGroup, SubagentFile, TranscriptFile};
use crate::import::formats::common::counter::Counter;
use crate::import::formats::common::edges::SiblingCalls;
use crate::import::input::json::RawObject;
use crate::import::input::merged::MergedTranscripts;
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// The id of the agent that the user talks to.
pub(super) const MAIN_AGENT: &str = "";

/// An index into [`ClaudeReader::turns`].
pub(super) type TurnIndex = usize;

/// Reads the files of one session into a sink.
pub(super) struct ClaudeReader<'r, 's> {
    pub(super) sink: &'r mut SessionSink<'s>,
    pub(super) report: &'r mut ImportReport,
    /// The source's id for the session.
    pub(super) session: &'r str,
    /// Whether there are only subagents' files, without their parent's.
    pub(super) lacks_main_transcript: bool,
    pub(super) turns: Vec<Turn>,
    /// The turn of each record, by its id.
    pub(super) turn_of_record: HashMap<String, TurnIndex>,
    /// The model's responses, by key.
    pub(super) responses: HashMap<String, Response>,
    /// The tool calls, by key.
    pub(super) calls: HashMap<String, ToolCall>,
    /// The main agent and its subagents, by id.
    pub(super) agents: HashMap<String, Agent>,
    /// The subagents that run beside their parents and have not reported back.
    pub(super) background_agents: Vec<String>,
    /// The calls that start a subagent whose file is not known, by the digest of their prompt.
    pub(super) calls_by_prompt: HashMap<Digest, Vec<String>>,
    /// The files of the subagents that no call has been found for yet.
    pub(super) unopened_files: Vec<&'r TranscriptFile>,
    /// The files of the subagents that have been started.
    pub(super) subagent_records: MergedTranscripts<String>,
    /// Numbers the records that have no `uuid`.
    pub(super) records_without_id: Counter,
}

/// A prompt or a response, with all that hangs on it: calls, results and injected text.
pub(super) struct Turn {
    pub(super) agent: String,
    /// The keys of the steps that the next step follows.
    pub(super) frontier: Vec<String>,
    pub(super) siblings: SiblingCalls,
}

/// One response of the model, which is written as several records.
pub(super) struct Response {
    pub(super) turn: TurnIndex,
    /// Numbers its blocks of each type.
    pub(super) blocks: Counter,
    /// The digests of its blocks so far, since a later record can repeat one.
    pub(super) seen_blocks: Vec<Digest>,
}

/// What a tool call's result has to know about the call.
#[derive(Clone, Default)]
pub(super) struct ToolCall {
    pub(super) turn: TurnIndex,
    /// The agent that made the call.
    pub(super) agent: String,
    pub(super) time: Option<Timestamp>,
    /// The files that it writes, if it succeeds.
    pub(super) writes: Vec<String>,
    pub(super) names_file: bool,
    /// Set for a call that starts a subagent.
    pub(super) task: Option<SubagentTask>,
}

/// What a call says about the subagent that it starts.
#[derive(Clone, Default)]
pub(super) struct SubagentTask {
    pub(super) agent_type: Option<String>,
    pub(super) model: Option<String>,
    /// The subagent's id, once it is known.
    pub(super) subagent: Option<String>,
}

/// What is known of the main agent, or of a subagent.
#[derive(Default)]
pub(super) struct Agent {
    pub(super) last_turn: Option<TurnIndex>,
    /// Whether its `agent_spawned` has been emitted.
    pub(super) is_spawned: bool,
    /// The agent that made the call in `caller`.
    pub(super) parent: String,
    /// The latest call that gave it work.
    pub(super) caller: Option<Caller>,
    /// Whether its first prompt has been read.
    pub(super) is_prompted: bool,
    /// What its own file says of it, if it has one.
    pub(super) file: Option<SubagentFile>,
    /// Whether this import has added a step of it since its last result.
    pub(super) has_new_steps: bool,
}

/// A call that gave a subagent work.
pub(super) struct Caller {
    pub(super) key: String,
    /// Whether a step of the subagent follows the call yet.
    pub(super) is_followed: bool,
}

/// The record that is being read.
pub(super) struct CurrentRecord<'a> {
    pub(super) origin: Origin<'a>,
    pub(super) fields: &'a RawObject<'a>,
    /// Its `uuid`, or if it has none, its position among the records of its type.
    pub(super) id: String,
    pub(super) agent: String,
    /// The turn of its parent record, or else its agent's last.
    pub(super) turn: TurnIndex,
}

impl CurrentRecord<'_> {
    /// A step of the record's agent.
    pub(super) fn step(&self, kind: Kind, key: &str) -> ParsedEvent {
        self.with_ids(self.origin.event(kind, key))
    }

    /// Adds the ids of the record and of its agent to `step`.
    pub(super) fn with_ids(&self, step: ParsedEvent) -> ParsedEvent {
        step.set("agent_id", &self.agent).set("record_id", self.fields.name("uuid"))
    }
}

impl<'r, 's> ClaudeReader<'r, 's> {
    pub(super) fn new(
        group: &'r FileGroup,
        sink: &'r mut SessionSink<'s>,
        report: &'r mut ImportReport,
    ) -> Self {
        Self {
            sink,
            report,
            session: &group.first().session,
            lacks_main_transcript: group.transcripts().next().is_none(),
            turns: Vec::new(),
            turn_of_record: HashMap::default(),
            responses: HashMap::default(),
            calls: HashMap::default(),
            agents: HashMap::default(),
            background_agents: Vec::new(),
            calls_by_prompt: HashMap::default(),
            unopened_files: group.subagents().collect(),
            subagent_records: MergedTranscripts::new(),
            records_without_id: Counter::default(),
        }
    }

    /// The agent with this id, which is added if it is not known.
    pub(super) fn agent(&mut self, id: &str) -> &mut Agent {
        self.agents.entry(id.to_owned()).or_default()
    }

    pub(super) fn emit(&mut self, event: ParsedEvent) -> Result<()> {
        self.sink.emit(event, self.report).map(drop)
    }

    /// Emits a step of `agent`, and notes whether it was new.
    pub(super) fn emit_step(&mut self, agent: &str, step: ParsedEvent) -> Result<()> {
        let is_new = self.sink.emit(step, self.report)?;
        self.agent(agent).has_new_steps |= is_new;
        Ok(())
    }

    /// An agent's latest turn. If it has had none, one is started after its last step in the log.
    pub(super) fn last_turn(&mut self, agent: &str) -> TurnIndex {
        if let Some(turn) = self.agents.get(agent).and_then(|agent| agent.last_turn) {
            return turn;
        }
        let last_step = self.sink.ledger().last_step_of_agent.get(agent).cloned();
        self.push_turn(agent, last_step.into_iter().collect())
    }

    /// Starts a turn, which becomes the agent's latest.
    pub(super) fn push_turn(&mut self, agent: &str, frontier: Vec<String>) -> TurnIndex {
        let turn = self.turns.len();
        self.turns.push(Turn {
            agent: agent.to_owned(),
            frontier,
            siblings: SiblingCalls::default(),
        });
        self.agent(agent).last_turn = Some(turn);
        turn
    }

    /// Emits a step that starts a turn, and returns that turn.
    pub(super) fn start_turn(
        &mut self,
        current: &CurrentRecord<'_>,
        step: ParsedEvent,
    ) -> Result<TurnIndex> {
        let mut deps = self.turns[current.turn].frontier.clone();
        // Only a user goes back to an earlier turn. Elsewhere, a branch in the records is an
        // artefact, and an edge too many is safer than one too few.
        if step.kind() != Kind::TaskAssigned {
            let last = self.last_turn(&current.agent);
            deps.extend(self.turns[last].frontier.iter().cloned());
        }
        deps.extend(self.take_deps_on_other_agents(&current.agent));
        let key = step.key.clone();
        self.emit_step(&current.agent, step.after(deps))?;
        Ok(self.push_turn(&current.agent, vec![key]))
    }

    /// Emits a step that joins the current record's turn, after all else in it.
    pub(super) fn extend_turn(
        &mut self,
        current: &CurrentRecord<'_>,
        step: ParsedEvent,
    ) -> Result<()> {
        let frontier = &mut self.turns[current.turn].frontier;
        let deps = std::mem::replace(frontier, vec![step.key.clone()]);
        self.emit_step(&current.agent, current.with_ids(step).after(deps))
    }

    /// The steps of other agents that the next turn of agent `id` follows.
    ///
    /// One is the call that gave it work, if no step follows that yet. The others are the latest of
    /// its background subagents, which it can poll at any time.
    pub(super) fn take_deps_on_other_agents(&mut self, id: &str) -> Vec<String> {
        let mut deps = Vec::new();
        if let Some(caller) = &mut self.agent(id).caller
            && !caller.is_followed
        {
            caller.is_followed = true;
            deps.push(caller.key.clone());
        }
        let running = self.background_agents.iter().filter_map(|agent| self.agents.get(agent));
        for turn in running.filter(|agent| agent.parent == id).filter_map(|agent| agent.last_turn) {
            deps.extend(self.turns[turn].frontier.iter().cloned());
        }
        deps
    }
}
