//! The runs that an agent's calls started, and how the agent's steps come to rest on theirs.
//!
//! A run writes its own steps into the agent's session, and names its call in `started_by_call`. If the
//! call's step is written after the run has ended, they become its parts. Otherwise, as when a
//! command is left in the background, the agent's later steps follow them.

use serde::{Deserialize, Serialize};

use super::event::ParsedEvent;
use crate::event::{Effects, Event, EventHash, Facts, Kind};

/// An event has room for this many references of each kind.
const MAX_STEPS: usize = 4000;
/// The tools that show what a command in the background has printed, in lower case.
const OUTPUT_TOOLS: [&str; 4] = ["bashoutput", "taskoutput", "wait", "write_stdin"];

/// The runs of a session that have steps which no step of the agent has taken up.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct JoinedRuns(Vec<JoinedRun>);

#[derive(Clone, Serialize, Deserialize)]
struct JoinedRun {
    run_id: String,
    call_id: String,
    has_finished: bool,
    /// Its steps that are part of no other, in log order.
    outermost: Vec<EventHash>,
    /// Those of them that no step of the agent follows yet.
    unfollowed: Vec<EventHash>,
}

/// How a step of the agent rests on the steps of runs.
#[derive(Default)]
pub(super) struct RunLinks {
    pub(super) parts: Vec<EventHash>,
    pub(super) deps: Vec<EventHash>,
    /// Whether it shows the output of its `deps`, and so used them.
    pub(super) uses_deps: bool,
}

impl JoinedRuns {
    /// Takes in an event of the log.
    pub(super) fn read(&mut self, event: Event<'_>, facts: &Facts<'_>) {
        let call_id = facts.run_id.as_ref().and_then(|_| event.data().get_str("started_by_call"));
        if let (Kind::RunStarted, Some(run_id), Some(call_id)) =
            (event.kind(), &facts.run_id, call_id)
        {
            self.0.push(JoinedRun {
                run_id: run_id.to_string(),
                call_id: call_id.into(),
                has_finished: false,
                outermost: Vec::new(),
                unfollowed: Vec::new(),
            });
        }
        if self.0.is_empty() {
            return;
        }
        if event.kind().is_step() {
            let deps: Vec<_> = event.deps().collect();
            self.note_links(&event.parts().collect::<Vec<_>>(), &deps);
        }
        if let Some(run) =
            self.0.iter_mut().find(|run| facts.run_id.as_deref() == Some(&run.run_id))
        {
            run.has_finished |= event.kind() == Kind::RunFinished;
            if event.kind().is_step() {
                run.outermost.push(event.hash());
                run.unfollowed.push(event.hash());
            }
        }
        self.0.retain(|run| !(run.has_finished && run.outermost.is_empty()));
    }

    /// Notes that a step has these `parts` and `deps`.
    fn note_links(&mut self, parts: &[EventHash], deps: &[EventHash]) {
        for run in &mut self.0 {
            run.outermost.retain(|step| !parts.contains(step));
            run.unfollowed.retain(|step| !parts.contains(step) && !deps.contains(step));
        }
    }

    /// Whether `call` shows the output of a command in the background, while a run is there.
    pub(super) fn is_shown_by(&self, call: &ParsedEvent) -> bool {
        let tool = call.string("tool_name").unwrap_or_default().to_ascii_lowercase();
        !self.0.is_empty() && OUTPUT_TOOLS.contains(&tool.as_str())
    }

    /// The links for the new step `event`, whose first key is `key`.
    ///
    /// `is_in_log` says whether the call with an id has its step already.
    pub(super) fn take_links(
        &mut self,
        event: &ParsedEvent,
        key: &str,
        is_in_log: impl Fn(&str) -> bool,
    ) -> RunLinks {
        let mut links = RunLinks { uses_deps: event.kind() == Kind::ToolCalled, ..<_>::default() };
        let shows_output = self.is_shown_by(event);
        let runs_commands = Effects::of_tool(event.standard_tool()).runs_commands();
        for run in &mut self.0 {
            // It began before the client had written its call down, so that is the next command.
            if run.call_id.is_empty() && runs_commands {
                run.call_id = key.to_owned();
            }
            if run.call_id == key && run.has_finished {
                links.parts.extend(&run.outermost);
            } else if run.call_id == key || shows_output {
                links.deps.extend(&run.outermost);
            } else if event.kind() == Kind::LlmCalled && is_in_log(&run.call_id) {
                links.deps.extend(&run.unfollowed);
            }
        }
        for steps in [&mut links.parts, &mut links.deps] {
            steps.drain(..steps.len().saturating_sub(MAX_STEPS));
        }
        self.note_links(&links.parts, &links.deps);
        links
    }
}
