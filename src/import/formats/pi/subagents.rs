//! The subagents that have session files of their own, as the extension `pi-subagents` gives them.
//!
//! A call names those files only once it has ended. So a subagent is joined to a call that was under
//! way when it started, which gives the same steps if the files are imported while they grow.

use super::reader::PiReader;
use super::subagent_files::{Delegation, Run};
use crate::event::Timestamp;
use crate::event::own::GapCause;
use crate::import::formats::conversation::{AgentRecord, MAIN_AGENT, Subagent};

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
