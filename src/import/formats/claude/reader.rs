//! Reads the files of one session, and forms its steps into turns.

use std::path::Path;

use super::known::{Agent, Known, Turn, TurnIndex};
use crate::error::Result;
use crate::event::Kind;
use crate::import::file::{FileGroup, TranscriptFile};
use crate::import::formats::common::edges::SiblingCalls;
use crate::import::input::json::RawObject;
use crate::import::input::merged::MergedTranscripts;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// Reads the files of one session into a sink.
pub(super) struct ClaudeReader<'r, 's> {
    pub(super) sink: &'r mut SessionSink<'s>,
    pub(super) report: &'r mut ImportReport,
    /// The source's id for the session.
    pub(super) session: &'r str,
    /// The main agent's file. `None` if there are only subagents' files, without their parent's.
    pub(super) main_transcript: Option<&'r Path>,
    pub(super) known: Known,
    /// The files of the subagents that no call has been found for yet.
    pub(super) unopened_files: Vec<&'r TranscriptFile>,
    /// The files of the subagents that have been started.
    pub(super) subagent_records: MergedTranscripts<String>,
    /// The results that wait for their calls.
    pub(super) early_results: Vec<EarlyResult>,
}

/// A record with a tool's result that was written before the record with its call.
pub(super) struct EarlyResult {
    pub(super) record: JsonRecord,
    pub(super) subagent: Option<String>,
    /// The keys of the calls that it answers.
    pub(super) calls: Vec<String>,
    /// Its id, and those of the records since that descend from it.
    pub(super) descendants: Vec<String>,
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
    /// A reader at the start of the session, or where the last hook's stopped.
    pub(super) fn new(
        group: &'r FileGroup,
        sink: &'r mut SessionSink<'s>,
        report: &'r mut ImportReport,
    ) -> Result<Self> {
        let (opened, unopened_files): (Vec<_>, _) =
            group.subagents().partition(|file| sink.has_opened(&file.path));
        let mut subagent_records = MergedTranscripts::new();
        for file in opened {
            let id = file.subagent.as_ref().map(|subagent| subagent.id.clone());
            subagent_records.add(id.unwrap_or_default(), sink.open(&file.path)?);
        }
        Ok(Self {
            known: sink.take_reader_state()?,
            sink,
            report,
            session: &group.first().session,
            main_transcript: group.transcripts().last().map(|file| &*file.path),
            unopened_files,
            subagent_records,
            early_results: Vec::new(),
        })
    }

    /// Leaves what it knows for the next hook, if there will be one.
    pub(super) fn leave_state(mut self) {
        if self.sink.wants_reader_state()
            && self.early_results.is_empty()
            && let Some(remembered) = self.known.keep_recent()
        {
            self.sink.leave_reader_state(&self.known, remembered);
        }
    }

    /// The agent with this id, which is added if it is not known.
    pub(super) fn agent(&mut self, id: &str) -> &mut Agent {
        self.known.agents.entry(id.to_owned()).or_default()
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
        if let Some(turn) = self.known.agents.get(agent).and_then(|agent| agent.last_turn) {
            return turn;
        }
        let last_step = self.sink.ledger().last_step_of_agent.get(agent).cloned();
        self.push_turn(agent, last_step.into_iter().collect())
    }

    /// Starts a turn, which becomes the agent's latest.
    pub(super) fn push_turn(&mut self, agent: &str, frontier: Vec<String>) -> TurnIndex {
        let turn = self.known.turns.len();
        self.known.turns.push(Turn {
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
        let mut deps = self.known.turns[current.turn].frontier.clone();
        // Only a user goes back to an earlier turn. Elsewhere, a branch in the records is an
        // artefact, and an edge too many is safer than one too few.
        if step.kind() != Kind::TaskAssigned {
            let last = self.last_turn(&current.agent);
            deps.extend(self.known.turns[last].frontier.iter().cloned());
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
        let frontier = &mut self.known.turns[current.turn].frontier;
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
        let running =
            self.known.background_agents.iter().filter_map(|agent| self.known.agents.get(agent));
        for turn in running.filter(|agent| agent.parent == id).filter_map(|agent| agent.last_turn) {
            deps.extend(self.known.turns[turn].frontier.iter().cloned());
        }
        deps
    }
}
