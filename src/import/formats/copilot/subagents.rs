//! Subagents, whose events lie among those of the main agent.

use super::known_subagents::Subagents;
use super::reader::{CopilotReader, SourceEvent};
use crate::import::formats::conversation::{AgentRecord, MAIN_AGENT, Subagent};

impl CopilotReader {
    pub(super) fn read_subagent_start(
        &mut self,
        SourceEvent { at, data, .. }: &SourceEvent<'_>,
        own_id: Option<String>,
    ) {
        let call_id = data.name("toolCallId").unwrap_or_else(|| "subagent".to_owned());
        let call = self.calls.get(MAIN_AGENT, &call_id).map(|call| {
            call.has_subagent = true;
            (call.id.clone(), call.agent.clone(), call.is_for_background)
        });
        // It is known already if its call returned before this event was written.
        let known = self.subagents.ids.get(&call_id).filter(|_| call.is_none()).cloned();
        let id = known.clone().or(own_id.clone()).unwrap_or_else(|| call_id.clone());
        for source_id in own_id.into_iter().chain([call_id]) {
            self.subagents.ids.insert(source_id, id.clone());
        }
        self.state(&id).model = data.name("model");
        if known.is_some() {
            return;
        }
        let is_in_background =
            call.as_ref().is_none_or(|(.., is_for_background)| *is_for_background)
                || data.name("executionMode").is_some_and(|mode| mode == "background");
        let (call, parent) = call.map(|(id, agent, _)| (id, agent)).unzip();
        let subagent = Subagent {
            id,
            call,
            agent_type: data.name("agentType").or_else(|| data.name("agentName")),
            model: data.name("model"),
            is_in_background,
        };
        self.give_work(
            AgentRecord { agent: parent.as_deref().unwrap_or(MAIN_AGENT), ..*at },
            subagent,
        );
    }

    /// Starts the subagent of a call that has returned before any event of that subagent.
    pub(super) fn start_unannounced_subagent(
        &mut self,
        at: AgentRecord<'_>,
        source_id: &str,
        call: &str,
    ) {
        self.subagents.ids.insert(source_id.to_owned(), call.to_owned());
        let (id, call) = (call.to_owned(), Some(call.to_owned()));
        self.give_work(at, Subagent { id, call, is_in_background: true, ..Subagent::default() });
    }

    /// Gives new work to a subagent that acts although it has none, as it does when it is written to.
    pub(super) fn ensure_working(&mut self, at: AgentRecord<'_>) {
        if at.agent != MAIN_AGENT && !self.subagents.working.contains(at.agent) {
            let parent = self.subagents.parents.get(at.agent).cloned().unwrap_or_default();
            let subagent =
                Subagent { id: at.agent.to_owned(), is_in_background: true, ..Subagent::default() };
            self.give_work(AgentRecord { agent: &parent, ..at }, subagent);
        }
    }

    /// `at` is the parent's record.
    fn give_work(&mut self, at: AgentRecord<'_>, subagent: Subagent) {
        let Subagents { parents, working, foreground, background, .. } = &mut self.subagents;
        parents.insert(subagent.id.clone(), at.agent.to_owned());
        working.insert(subagent.id.clone());
        if let Some(call) = subagent.call.clone().filter(|_| !subagent.is_in_background) {
            background.remove(&subagent.id);
            foreground.insert(call, subagent.id.clone());
        } else {
            background.insert(subagent.id.clone());
        }
        self.conversation.start_subagent(at, subagent);
    }

    /// Makes a subagent's later messages follow its parent, and the agent that last wrote to any.
    pub(super) fn follow_sender(&mut self, agent: &str) {
        if agent == MAIN_AGENT || self.subagents.prompted.insert(agent.to_owned()) {
            return;
        }
        for sender in self.subagents.parents.get(agent).into_iter().chain(&self.subagents.sender) {
            let point = self.conversation.point(sender);
            self.conversation.also_follow(agent, &point);
        }
    }

    pub(super) fn read_subagent_end(&mut self, event: &SourceEvent<'_>, is_success: bool) {
        let SourceEvent { at, key, data } = event;
        let of_call = data.name("toolCallId").and_then(|id| self.subagents.ids.get(&id).cloned());
        let agent =
            of_call.filter(|_| at.agent == MAIN_AGENT).unwrap_or_else(|| at.agent.to_owned());
        if let message @ Some(_) = data.text("error") {
            let at = AgentRecord { agent: &agent, ..*at };
            self.conversation.error(at, &format!("{key}:error"), "subagent_failed", message);
        }
        self.finish_in_background(event, key, &agent, is_success);
    }

    pub(super) fn read_notification(&mut self, event: &SourceEvent<'_>) {
        let SourceEvent { at, key, data } = event;
        let about = data.object("kind");
        if let Some(agent) =
            about.name("agentId").and_then(|id| self.subagents.ids.get(&id).cloned())
        {
            let is_success = about.name("status").is_none_or(|status| status == "completed");
            self.finish_in_background(event, &format!("{key}:returned"), &agent, is_success);
        }
        self.state(at.agent).is_notified = true;
        self.conversation.context(*at, key, "notification", data.text("content"));
    }

    /// Ends the work of `agent`, if that is in the background. Other work ends with its call.
    fn finish_in_background(
        &mut self,
        event: &SourceEvent<'_>,
        key: &str,
        agent: &str,
        is_success: bool,
    ) {
        if self.subagents.background.remove(agent) {
            self.subagents.working.remove(agent);
            self.conversation.finish_subagent(event.at, key, agent, Some(is_success), None);
        }
    }
}
