//! Finds the files in which an extension keeps the sessions of subagents.

use super::files::HEADERS;
use crate::error::Result;
use crate::event::Timestamp;
use crate::import::file::FileGroup;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;
use crate::import::report::ImportReport;
use foldhash::HashMap;
use std::collections::VecDeque;

/// The subagents' files, and the calls that may have started them.
#[derive(Default)]
pub(super) struct SubagentFiles {
    /// Those whose steps have not been added, earliest first.
    pub(super) runs: VecDeque<Run>,
    /// The calls of the last response that give work to subagents, and have no result.
    pub(super) open_calls: Vec<Delegation>,
    /// The latest subagent of each call that has any.
    pub(super) latest_of_call: HashMap<String, String>,
}

pub(super) struct Run {
    pub(super) id: String,
    pub(super) started: Option<Timestamp>,
    pub(super) records: Vec<JsonRecord>,
}

#[derive(Clone)]
pub(super) struct Delegation {
    pub(super) call: String,
    pub(super) task: Option<String>,
    pub(super) agent_type: Option<String>,
    /// Whether each of its subagents is given the result of the one before.
    pub(super) is_chain: bool,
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
    pub(super) fn call_of(&self, run: &Run) -> Option<Delegation> {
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
