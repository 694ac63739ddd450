//! The subagents that have session files of their own, as the extension `pi-subagents` gives them.
//!
//! A call names those files only once it has ended. So a subagent is joined to a call that was under
//! way when it started, which gives the same steps if the files are imported while they grow.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::files::HEADERS;
use super::reader::PiReader;
use crate::error::Result;
use crate::event::Timestamp;
use crate::event::own::GapCause;
use crate::import::file::FileGroup;
use crate::import::formats::conversation::{AgentRecord, MAIN_AGENT, Subagent};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;
use crate::import::report::ImportReport;

/// The subagents' files, and the calls that may have started them.
#[derive(Default)]
pub(super) struct SubagentFiles {
    /// Those whose steps have not been added, earliest first.
    runs: VecDeque<Run>,
    /// The calls of the last response that give work to subagents, and have no result.
    open_calls: Vec<Delegation>,
    /// The latest subagent of each call that has any.
    latest_of_call: HashMap<String, String>,
}

struct Run {
    id: String,
    started: Option<Timestamp>,
    records: Vec<JsonRecord>,
}

#[derive(Clone)]
struct Delegation {
    call: String,
    task: Option<String>,
    agent_type: Option<String>,
    /// Whether each of its subagents is given the result of the one before.
    is_chain: bool,
}

impl SubagentFiles {
    pub(super) fn read(group: &FileGroup, report: &mut ImportReport) -> Result<Self> {
        let mut runs = Vec::new();
        for file in group.subagents() {
            let Some(id) = file.subagent.as_ref().map(|it| it.id.clone()) else { continue };
            let mut records = Vec::new();
            let mut reader = HEADERS.open_session(&file.path, &id)?;
            reader.read_each(report, |record| records.push(record.clone()))?;
            runs.push(Run { id, started: file.started, records });
        }
        runs.sort_by(|a, b| (a.started, &a.id).cmp(&(b.started, &b.id)));
        Ok(Self { runs: runs.into(), ..Self::default() })
    }

    /// Notes a new response, after which no earlier call is under way.
    pub(super) fn note_response(&mut self) {
        self.open_calls.clear();
    }

    /// Notes that the call `id` gives work to subagents.
    pub(super) fn note_call(&mut self, id: &str, arguments: &RawObject<'_>) {
        // No response makes more than this. The bound keeps the searches from being quadratic.
        const MAX_OPEN_CALLS: usize = 64;
        if self.open_calls.len() < MAX_OPEN_CALLS {
            self.open_calls.push(Delegation {
                call: id.to_owned(),
                task: arguments.string("task"),
                agent_type: arguments.name("agent"),
                is_chain: arguments.has("chain"),
            });
        }
    }

    /// Notes that the call `id` has ended. Returns whether any subagent's file was joined to it.
    pub(super) fn note_result(&mut self, id: &str) -> bool {
        self.open_calls.retain(|open| open.call != id);
        self.latest_of_call.contains_key(id)
    }

    /// The open call whose task is in the first prompt of `run`, or else one that has several tasks.
    fn call_of(&self, run: &Run) -> Option<Delegation> {
        let prompt = run.records.iter().find_map(|record| {
            let message = record.fields().object("message");
            message.name("role").filter(|role| role == "user").and_then(|_| message.text("content"))
        });
        let has_task = |open: &&Delegation| {
            prompt.as_ref().zip(open.task.as_ref()).is_some_and(|(it, task)| it.contains(task))
        };
        let calls = || self.open_calls.iter();
        let other = || calls().find(|open| open.task.is_none()).or(calls().next());
        calls().find(has_task).or_else(other).cloned()
    }
}

impl PiReader {
    /// Adds the subagents that had started by the time `end`, or all that are left.
    pub(super) fn add_subagent_files(&mut self, end: Option<Timestamp>) {
        while self.subagents.runs.front().is_some_and(|run| end.is_none() || run.started <= end)
            && let Some(run) = self.subagents.runs.pop_front()
        {
            self.add_run(&run);
        }
    }

    fn add_run(&mut self, run: &Run) {
        let Some(header) = run.records.first() else { return };
        let at = AgentRecord::new(header, run.started, MAIN_AGENT);
        let mut subagent = Subagent { id: run.id.clone(), ..Subagent::default() };
        let mut previous = None;
        match self.subagents.call_of(run) {
            Some(Delegation { call, agent_type, is_chain, .. }) => {
                previous = self.subagents.latest_of_call.insert(call.clone(), run.id.clone());
                previous = previous.filter(|_| is_chain);
                (subagent.call, subagent.agent_type) = (Some(call), agent_type);
            }
            None => self.conversation.gap(at, GapCause::SubagentWithoutCall, &run.id),
        }
        self.conversation.start_subagent(at, subagent);
        if let Some(previous) = previous {
            let point = self.conversation.point(&previous);
            self.conversation.also_follow(&run.id, &point);
        }
        let mut reader = Self::of_subagent(&run.id, std::mem::take(&mut self.conversation));
        run.records.iter().for_each(|record| reader.read(record));
        self.conversation = reader.conversation;
    }
}
