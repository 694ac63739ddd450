//! Joins subagents to the calls that start them, and to the steps that use their results.
//!
//! The edges run: call → `agent_spawned` → its steps → `result_received` → the parent's next step.

use std::collections::VecDeque;

use super::state::{AgentRecord, Conversation, Delegation};
use crate::event::own::GapCause;
use crate::event::{Kind, Timestamp};

/// A subagent that is given work.
#[derive(Default)]
pub(in crate::import::formats) struct Subagent {
    pub(in crate::import::formats) id: String,
    /// The id of the call that gives it the work, which must have been added, and have no result yet.
    pub(in crate::import::formats) call: Option<String>,
    pub(in crate::import::formats) agent_type: Option<String>,
    pub(in crate::import::formats) model: Option<String>,
    /// Whether it goes on after that call has returned.
    pub(in crate::import::formats) is_in_background: bool,
}

impl Conversation {
    /// Gives work to a subagent, whose own steps are to be added next. `at` is its parent's record.
    ///
    /// Its steps may all be added at once, even those that came after its parent's next ones.
    pub(in crate::import::formats) fn start_subagent(
        &mut self,
        at: AgentRecord<'_>,
        subagent: Subagent,
    ) {
        let call = subagent.call.as_deref().and_then(|id| self.open_call(id)).map(|call| {
            let is_first = std::mem::take(&mut call.lacks_subagent);
            (call.key.clone(), call.agent.clone(), is_first)
        });
        let parent = call.as_ref().map_or(at.agent, |(_, agent, _)| agent).to_owned();
        if subagent.id == parent {
            return;
        }
        let is_known = self.agents.contains_key(&subagent.id);
        // By its call, a subagent keeps its key when an import finds a file that the last one lacked.
        let key = match &call {
            Some((call, _, true)) => format!("{call}:agent"),
            _ => format!("agent:{}", subagent.id),
        };
        let call = call.map(|(key, ..)| key);
        let causes = call.clone().map_or_else(|| self.point(&parent).0, |call| vec![call]);
        self.agent(&subagent.id).frontier.extend(causes);
        self.delegations.retain(|work| work.agent != subagent.id);
        if !is_known {
            let step = at
                .origin
                .event(Kind::AgentSpawned, key)
                .set("parent_agent", &parent)
                .set("agent_type", subagent.agent_type)
                .set("model", subagent.model);
            self.step(AgentRecord { agent: &subagent.id, ..at }, step);
        }
        self.delegations.push(Delegation {
            agent: subagent.id,
            parent,
            is_in_background: subagent.is_in_background || call.is_none(),
            call,
            unfollowed: VecDeque::new(),
        });
    }

    /// Starts a subagent for the call `id`, of which the source has only the task and the result.
    pub(super) fn start_unknown_subagent(&mut self, at: AgentRecord<'_>, id: &str) {
        let Some(call) = self.open_call(id) else { return };
        let (name, time) = (call.key.trim_start_matches("call:").to_owned(), call.time);
        let subagent = Subagent { id: name, call: Some(id.to_owned()), ..Subagent::default() };
        self.start_subagent(AgentRecord::new(at.origin.record, time, at.agent), subagent);
    }

    /// Ends the work of the subagent `id`, if it has any. Its parent's next step follows all of it.
    ///
    /// The result of its call does this for a subagent that is not in the background.
    pub(in crate::import::formats) fn finish_subagent(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        id: &str,
        success: Option<bool>,
        output: Option<String>,
    ) {
        let Some(work) = self.delegations.extract_if(.., |work| work.agent == id).next() else {
            return;
        };
        if !self.found_subagents.contains(id) {
            let about = work.call.as_deref().map_or(id, |call| call.trim_start_matches("call:"));
            self.gap(at, GapCause::SubagentNotFound, about);
        }
        let status = success.map(|success| if success { "completed" } else { "failed" });
        let step = at.origin.event(Kind::ResultReceived, key).set("status", status);
        self.step(AgentRecord { agent: id, ..at }, step.content("output", output));
        self.agent(&work.parent).frontier.push(key.to_owned());
    }

    /// Ends the subagents that worked in the foreground for the call with this key. The last of them
    /// takes `output`, since that is its report.
    pub(super) fn finish_subagents_of_call(
        &mut self,
        at: AgentRecord<'_>,
        call: &str,
        success: Option<bool>,
        output: &mut Option<String>,
    ) {
        let is_for_call =
            |work: &&Delegation| !work.is_in_background && work.call.as_deref() == Some(call);
        let ids: Vec<_> =
            self.delegations.iter().filter(is_for_call).map(|work| work.agent.clone()).collect();
        for (number, id) in (1..).zip(&ids) {
            let key = match number {
                1 => format!("{call}:returned"),
                _ => format!("{call}:returned/{number}"),
            };
            self.finish_subagent(at, &key, id, success, output.take_if(|_| number == ids.len()));
        }
    }

    /// Notes that the agent has taken a step of this kind, which its parent may come to see.
    pub(super) fn note_progress(&mut self, at: AgentRecord<'_>, kind: Kind) {
        if matches!(kind, Kind::AgentSpawned | Kind::ResultReceived) {
            return;
        }
        let Some(work) = self.delegations.iter_mut().find(|work| work.agent == at.agent) else {
            return;
        };
        let latest = self.agents.get(at.agent).and_then(|agent| agent.frontier.last());
        work.unfollowed.extend(latest.map(|key| (at.origin.time, key.clone())));
        let call = work.call.as_deref().map(|call| call.trim_start_matches("call:"));
        self.found_subagents.extend(call.into_iter().chain([at.agent]).map(str::to_owned));
    }

    /// The steps that the agent's unfinished subagents had taken by now, and that it does not follow
    /// yet. It can ask after them at any time.
    pub(super) fn take_steps_of_subagents(&mut self, at: AgentRecord<'_>) -> Vec<String> {
        // Each step follows the ones before it, apart from the calls of one response.
        const MAX_STEPS_EACH: usize = 64;
        let mut steps = Vec::new();
        for work in self.delegations.iter_mut().filter(|work| work.parent == at.agent) {
            let is_past =
                |time: &Option<Timestamp>| at.origin.time.is_none() || *time <= at.origin.time;
            let count = work.unfollowed.iter().take_while(|(time, _)| is_past(time)).count();
            let past = work.unfollowed.drain(..count).map(|(_, key)| key);
            steps.extend(past.skip(count.saturating_sub(MAX_STEPS_EACH)));
        }
        steps
    }
}
