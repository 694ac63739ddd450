//! What is known of a session while its records are read. A hook saves the recent part for the next.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::event::{Digest, Timestamp};
use crate::import::file::SubagentFile;
use crate::import::formats::common::counter::Counter;
use crate::import::formats::common::edges::SiblingCalls;
use crate::import::output::progress::Remembered;

/// The id of the agent that the user talks to.
pub(super) const MAIN_AGENT: &str = "";
/// How many of the last turns are saved, besides each agent's own last.
const SAVED_TURNS: usize = 32;

/// An index into [`Known::turns`].
pub(super) type TurnIndex = usize;

/// All that the records so far have said, as far as later ones need it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Known {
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
    /// The workflows that have been started, by the name of the folder that holds their agents.
    pub(super) workflows: BTreeMap<String, Workflow>,
    pub(super) queue: Queue,
    /// Numbers the records that have no `uuid`.
    pub(super) records_without_id: Counter,
}

/// A prompt or a response, with all that hangs on it: calls, results and injected text.
#[derive(Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) agent: String,
    /// The keys of the steps that the next step follows.
    pub(super) frontier: Vec<String>,
    pub(super) siblings: SiblingCalls,
}

/// One response of the model, which is written as several records.
#[derive(Serialize, Deserialize)]
pub(super) struct Response {
    pub(super) turn: TurnIndex,
    /// Its blocks so far, since a later record can repeat one.
    pub(super) seen_blocks: Vec<SeenBlock>,
}

/// A block of a response.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct SeenBlock {
    /// The name of its content, before that is numbered.
    pub(super) name: Box<str>,
    pub(super) text_digest: Digest,
}

/// What a tool call's result has to know about the call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ToolCall {
    pub(super) turn: TurnIndex,
    /// The agent that made the call.
    pub(super) agent: String,
    pub(super) time: Option<Timestamp>,
    /// The files that it writes, if it succeeds. They are content, and so are never saved.
    #[serde(skip)]
    pub(super) writes: Vec<String>,
    pub(super) is_answered: bool,
    /// Its tool, if that is one whose result changes what is known.
    pub(super) special: Option<SpecialTool>,
    pub(super) names_file: bool,
    /// Set for a call that starts a subagent.
    pub(super) task: Option<Box<SubagentTask>>,
}

/// What a call says about the subagent that it starts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SubagentTask {
    pub(super) agent_type: Option<String>,
    pub(super) model: Option<String>,
    /// The subagent's id, once it is known.
    pub(super) subagent: Option<String>,
}

/// What is known of the main agent, or of a subagent.
#[derive(Default, Serialize, Deserialize)]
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
    #[serde(skip)]
    pub(super) has_new_steps: bool,
    /// The turn of its latest prompt.
    pub(super) last_prompt: Option<TurnIndex>,
    /// When it last gave its result.
    pub(super) returned_at: Option<Timestamp>,
    /// The permission mode that its records last stated. A subagent with none has the main agent's.
    pub(super) permission_mode: Option<String>,
    /// The digest of the folder and branch that were last noted for it.
    pub(super) place: Option<Digest>,
    /// Whether the parent's transcript has repeated any of its records.
    pub(super) is_copied: bool,
}

/// A call that gave a subagent work.
#[derive(Serialize, Deserialize)]
pub(super) struct Caller {
    pub(super) key: String,
    /// Whether a step of the subagent follows the call yet.
    pub(super) is_followed: bool,
}

/// A tool whose result changes what is known of the session.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum SpecialTool {
    Workflow,
    EnterPlanMode,
    ExitPlanMode,
}

/// A script that starts subagents of its own.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Workflow {
    /// The key of the call that started it.
    pub(super) call: String,
    /// The id under which it reports back, if it runs in the background.
    pub(super) task_id: Option<String>,
    /// The ids of its agents that have not reported back.
    pub(super) members: Vec<String>,
    /// The keys of the steps that its next agent follows, besides the call.
    pub(super) frontier: Vec<String>,
}

/// The messages that have come while the agent was at work.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Queue {
    /// The earliest first.
    pub(super) waiting: Vec<QueuedMessage>,
    /// Those that have been given to the model within its turn, and have no step yet.
    pub(super) delivered: Vec<QueuedMessage>,
    /// How many have been taken to start the next turn, and have not been seen there yet.
    pub(super) dequeued: usize,
    /// The time of the last message, and how many have had that time.
    pub(super) last_time: (Option<Timestamp>, usize),
}

/// A message that someone typed, or that the client made, while the agent was at work.
#[derive(Serialize, Deserialize)]
pub(super) struct QueuedMessage {
    pub(super) key: String,
    /// It is content, and so is never saved.
    #[serde(skip)]
    pub(super) text: Option<String>,
    pub(super) digest: Digest,
    pub(super) time: Option<Timestamp>,
    /// The line of the last record about it.
    pub(super) line: u64,
    /// How many responses have started since it came.
    pub(super) responses_waited: usize,
}

impl Known {
    /// Forgets all but the last turns and what hangs on them.
    ///
    /// `None` if the next records are likely to need content, which cannot be saved.
    pub(super) fn keep_recent(&mut self) -> Option<Remembered> {
        let awaits_content = |call: &ToolCall| !call.is_answered && !call.writes.is_empty();
        let is_latest = |call: &ToolCall| {
            self.agents.get(&call.agent).is_some_and(|agent| agent.last_turn == Some(call.turn))
        };
        if !self.queue.delivered.is_empty()
            || self.queue.waiting.iter().any(|message| message.responses_waited < SAVED_TURNS)
            || self.calls.values().any(|call| awaits_content(call) && is_latest(call))
        {
            return None;
        }
        self.calls.retain(|_, call| !awaits_content(call));
        let mut turns: HashSet<_> =
            (self.turns.len().saturating_sub(SAVED_TURNS)..self.turns.len()).collect();
        turns.extend(self.agents.values().filter_map(|agent| agent.last_turn));
        let mut keys = self.keys_in_use(&turns);
        // A step's turn has to stay with it, or a record about the step would find only half.
        turns.extend(keys.iter().filter_map(|key| Some(self.calls.get(key)?.turn)));
        turns.extend(keys.iter().filter_map(|key| Some(self.responses.get(key)?.turn)));
        self.calls.retain(|key, _| keys.contains(key));
        self.responses.retain(|key, _| keys.contains(key));
        self.calls_by_prompt.retain(|_, calls| {
            calls.retain(|key| self.calls.contains_key(key));
            !calls.is_empty()
        });
        let forgotten = self.turn_of_record.extract_if(|_, turn| !turns.contains(turn));
        let forgotten_ids = forgotten.map(|(id, _)| id).collect();
        self.keep_turns(&turns);
        keys.extend(self.turn_of_record.keys().cloned());
        Some(Remembered { keys, forgotten_ids })
    }

    /// The keys of the steps in `turns`, and of those that running subagents will refer to.
    fn keys_in_use(&self, turns: &HashSet<TurnIndex>) -> HashSet<String> {
        let awaits_subagent = |call: &ToolCall| call.task.is_some() && !call.is_answered;
        let calls = self
            .calls
            .iter()
            .filter(|(_, call)| turns.contains(&call.turn) || awaits_subagent(call));
        let responses =
            self.responses.iter().filter(|(_, response)| turns.contains(&response.turn));
        let running = self.background_agents.iter().filter_map(|id| self.agents.get(id));
        let workflows = self.workflows.values();
        (turns.iter().flat_map(|turn| &self.turns[*turn].frontier))
            .chain(calls.map(|(key, _)| key))
            .chain(responses.map(|(key, _)| key))
            .chain(running.filter_map(|agent| Some(&agent.caller.as_ref()?.key)))
            .chain(workflows.flat_map(|workflow| workflow.frontier.iter().chain([&workflow.call])))
            .cloned()
            .collect()
    }

    /// Drops the other turns, to which only an agent's last prompt may refer, and numbers these anew.
    fn keep_turns(&mut self, kept: &HashSet<TurnIndex>) {
        let mut old_indices: Vec<_> = kept.iter().copied().collect();
        old_indices.sort_unstable();
        let renumber = |turn: &mut TurnIndex| *turn = old_indices.partition_point(|old| old < turn);
        self.turn_of_record.values_mut().for_each(renumber);
        self.calls.values_mut().for_each(|call| renumber(&mut call.turn));
        self.responses.values_mut().for_each(|response| renumber(&mut response.turn));
        for agent in self.agents.values_mut() {
            agent.last_turn.iter_mut().chain(&mut agent.last_prompt).for_each(renumber);
        }
        let mut indices = 0..;
        self.turns.retain(|_| indices.next().is_some_and(|index| kept.contains(&index)));
    }
}
