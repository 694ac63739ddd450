//! Joins the agents of a workflow to the call that started it, and to the steps after it.
//!
//! Their files are in `subagents/workflows/<run>/`, and only the call's result names the run. The
//! script can give one agent's result to another, so each follows all that the others did before it.

use super::known::Workflow;
use super::reader::{ClaudeReader, CurrentRecord};
use crate::error::Result;
use crate::event::Kind;
use crate::event::own::{GapCause, SourceRecord};

/// The first word of `text` that is the id of a run.
fn run_in(text: &str) -> Option<String> {
    let mut words =
        text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_-".contains(letter));
    words.find(|word| word.starts_with("wf_") && word.len() <= 64).map(str::to_owned)
}

impl ClaudeReader<'_, '_> {
    /// Reads the result of the call `key`, which started a workflow.
    pub(super) fn read_workflow_result(
        &mut self,
        current: &CurrentRecord<'_>,
        key: &str,
        output: &str,
    ) -> Result<()> {
        let details = current.fields.object("toolUseResult");
        let Some(run) = details.name("runId").or_else(|| run_in(output)) else { return Ok(()) };
        let labelled =
            || output.split_once("Task ID:")?.1.split_whitespace().next().map(str::to_owned);
        let task_id = details.name("taskId").or_else(labelled);
        let is_in_background =
            task_id.is_some() && details.name("status").is_none_or(|status| status != "completed");
        let workflow = self.known.workflows.entry(run.clone()).or_default();
        *workflow = Workflow { call: key.to_owned(), task_id, ..std::mem::take(workflow) };
        self.open_new_workflow_agents()?;
        self.read_subagents_before(current)?;
        if is_in_background { Ok(()) } else { self.finish_workflow(current, &run, key, None) }
    }

    /// Opens the files that have appeared for the workflows that have been started.
    pub(super) fn open_new_workflow_agents(&mut self) -> Result<()> {
        let files = self.unopened_files.iter().filter_map(|file| file.subagent.as_ref());
        let members: Vec<_> =
            files.filter_map(|file| Some((file.id.clone(), file.workflow.clone()?))).collect();
        for (id, run) in members {
            let Some(workflow) = self.known.workflows.get_mut(&run) else { continue };
            workflow.members.push(id.clone());
            let call = workflow.call.clone();
            self.assign(&id, &call)?;
            self.run_in_background(&id);
            self.sink.fill_gap(GapCause::SubagentNotFound, &run, self.report)?;
        }
        Ok(())
    }

    /// The steps of the other agents of its workflow that the agent `id` follows as it is spawned.
    ///
    /// `spawn_key` then stands for all of those, so that each step is followed only once.
    pub(super) fn take_deps_in_workflow(&mut self, id: &str, spawn_key: &str) -> Vec<String> {
        let known = &mut self.known;
        let run = known.agents.get(id).and_then(|agent| agent.file.as_ref()?.workflow.as_ref());
        let Some(workflow) = run.and_then(|run| known.workflows.get_mut(run)) else {
            return Vec::new();
        };
        let last_turns =
            workflow.members.iter().filter_map(|member| known.agents.get(member)?.last_turn);
        let mut latest: Vec<_> =
            last_turns.flat_map(|turn| known.turns[turn].frontier.clone()).collect();
        let mut deps: Vec<_> = workflow.frontier.last().cloned().into_iter().collect();
        deps.extend(latest.iter().filter(|key| !workflow.frontier.contains(key)).cloned());
        latest.push(spawn_key.to_owned());
        workflow.frontier = latest;
        deps
    }

    /// The run of the workflow that reports back under `task_id`.
    pub(super) fn workflow_of_task(&self, task_id: &str) -> Option<String> {
        let mut workflows = self.known.workflows.iter();
        let (run, _) =
            workflows.find(|(_, workflow)| workflow.task_id.as_deref() == Some(task_id))?;
        Some(run.clone())
    }

    /// Emits a result for each agent of the workflow `run`, which has ended with `status`.
    ///
    /// `key` is that of the call or the record which says so.
    pub(super) fn finish_workflow(
        &mut self,
        current: &CurrentRecord<'_>,
        run: &str,
        key: &str,
        status: Option<&str>,
    ) -> Result<()> {
        let members = self
            .known
            .workflows
            .get(run)
            .map(|workflow| workflow.members.clone())
            .unwrap_or_default();
        if members.is_empty() && self.sink.entry(&format!("workflow:{run}")).is_none() {
            return self.sink.warn_of_gap(
                current.origin,
                GapCause::SubagentNotFound,
                run,
                self.report,
            );
        }
        for id in &members {
            let result = current.origin.event(Kind::ResultReceived, format!("{key}:returned:{id}"));
            self.finish_subagent(current, id, result.set("workflow_status", status))?;
        }
        // This tells a later import that the agents are in the log, even if their files have gone.
        self.emit(
            current.origin.own(format!("workflow:{run}"), &SourceRecord::of_type("workflow")),
        )?;
        if let Some(workflow) = self.known.workflows.get_mut(run) {
            (workflow.members, workflow.frontier) = (Vec::new(), Vec::new());
        }
        Ok(())
    }
}
