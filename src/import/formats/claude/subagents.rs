//! Joins subagents to the calls that start them, and to the steps that use their results.
//!
//! The edges run: call → `agent_spawned` → its steps → `result_received` → the parent's next step.

use super::call_details::is_launch_in_background;
use super::files::prompt_digest;
use super::known::{Agent, Caller, MAIN_AGENT, TurnIndex};
use super::reader::{ClaudeReader, CurrentRecord};
use super::record_types::is_progress_tick;
use crate::error::Result;
use crate::event::own::GapCause;
use crate::event::{Digest, Kind, Timestamp};
use crate::import::file::{SubagentFile, TranscriptFile};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::event::{Origin, ParsedEvent};

impl Agent {
    /// Whether `record`, the next in the agent's file, can be read now.
    ///
    /// A further prompt is the start of other work, which has to wait for the call that gives it.
    fn is_ready_for(&self, record: &JsonRecord) -> bool {
        let has_new_work = self.caller.as_ref().is_some_and(|caller| !caller.is_followed);
        !self.is_prompted || has_new_work || !is_prompt(&record.fields())
    }
}

impl ClaudeReader<'_, '_> {
    /// The id of the agent that wrote a record. A subagent that is seen for the first time is spawned.
    ///
    /// `known` is the subagent whose file the record is in.
    pub(super) fn agent_of_record(
        &mut self,
        origin: Origin<'_>,
        record: &RawObject<'_>,
        parent_turn: Option<TurnIndex>,
        known: Option<&str>,
    ) -> Result<String> {
        let id = match known {
            Some(id) => id.to_owned(),
            None if !record.is_true("isSidechain") => return Ok(MAIN_AGENT.to_owned()),
            // Early versions wrote subagents into the parent's file, with no id but their root's.
            None => record
                .name("agentId")
                .or_else(|| parent_turn.map(|turn| self.known.turns[turn].agent.clone()))
                .filter(|id| id != MAIN_AGENT)
                .or_else(|| record.name("uuid"))
                .unwrap_or_else(|| "sidechain".to_owned()),
        };
        let agent = self.agent(&id);
        if !agent.is_spawned
            && agent.caller.is_none()
            && let Some(call) = self.unassigned_call_with_prompt(record)
        {
            self.assign(&id, &call)?;
        }
        self.spawn(origin, &id)?;
        Ok(id)
    }

    /// The key of a call that gave the prompt in `record`, and that has no subagent yet.
    fn unassigned_call_with_prompt(&self, record: &RawObject<'_>) -> Option<String> {
        let is_unassigned = |call: &&String| {
            self.known.calls[*call].task.as_ref().is_some_and(|task| task.subagent.is_none())
        };
        self.known.calls_by_prompt.get(&prompt_digest(record)?)?.iter().find(is_unassigned).cloned()
    }

    /// Notes that the call `call_key` gave work to the subagent `id`, and opens the subagent's files.
    pub(super) fn assign(&mut self, id: &str, call_key: &str) -> Result<()> {
        let is_known = self.agent(id).caller.as_ref().is_some_and(|caller| caller.key == call_key);
        if !is_known && let Some(call) = self.known.calls.get_mut(call_key) {
            if let Some(task) = &mut call.task {
                task.subagent = Some(id.to_owned());
            }
            let parent = call.agent.clone();
            let agent = self.agent(id);
            agent.parent = parent;
            agent.caller = Some(Caller { key: call_key.to_owned(), is_followed: false });
        }
        self.open_files_of(id)
    }

    fn open_files_of(&mut self, id: &str) -> Result<()> {
        let is_of_agent = |file: &mut &TranscriptFile| {
            file.subagent.as_ref().is_some_and(|subagent| subagent.id == id)
        };
        let files: Vec<_> = self.unopened_files.extract_if(.., is_of_agent).collect();
        for file in files {
            self.subagent_records.add(id.to_owned(), self.sink.open(&file.path)?);
            self.agent(id).file = file.subagent.clone();
            for cause in [GapCause::SubagentNotFound, GapCause::SubagentInPart] {
                self.sink.fill_gap(cause, id, self.report)?;
            }
        }
        Ok(())
    }

    /// Emits the `agent_spawned` of subagent `id`, unless that has been done.
    fn spawn(&mut self, origin: Origin<'_>, id: &str) -> Result<()> {
        let agent = self.agent(id);
        if agent.is_spawned {
            return Ok(());
        }
        agent.is_spawned = true;
        let call_key = agent.caller.as_mut().map(|caller| {
            caller.is_followed = true;
            caller.key.clone()
        });
        let parent = agent.parent.clone();
        let type_in_file = agent.file.as_ref().and_then(|file| file.agent_type.clone());
        let task = call_key
            .as_ref()
            .and_then(|key| self.known.calls.get(key)?.task.clone())
            .unwrap_or_default();
        let key = format!("agent:{id}");
        if self.is_apart_from_parent(&key, call_key.as_deref()) {
            self.sink.note_unlinked(origin, id, self.report)?;
        }
        let spawned = origin
            .event(Kind::AgentSpawned, &key)
            .set("agent_id", id)
            .set("parent_agent", parent)
            .set("agent_type", task.agent_type.or(type_in_file))
            .set("model", task.model);
        let mut deps = self.take_deps_in_workflow(id, &key);
        deps.extend(call_key);
        self.emit(spawned.after(deps))?;
        let last_step = self.sink.ledger().last_step_of_agent.get(id).cloned();
        self.push_turn(id, [key].into_iter().chain(last_step).collect());
        Ok(())
    }

    /// Whether only one of a subagent and its parent is in the log, whose steps cannot gain edges.
    fn is_apart_from_parent(&self, spawn_key: &str, call_key: Option<&str>) -> bool {
        let is_call_new =
            call_key.and_then(|key| self.sink.entry(key)).is_some_and(|call| !call.is_old);
        let came_before_parent = is_call_new && self.sink.entry(spawn_key).is_some();
        let comes_after_parent = self.main_transcript.is_none()
            && self.sink.ledger().last_step_of_agent.contains_key(MAIN_AGENT)
            && !self.sink.is_old(&format!("{spawn_key}:prompt"));
        came_before_parent || comes_after_parent
    }

    /// Spawns a subagent at the time of its call, in case it is known only by its result.
    fn spawn_at_call(&mut self, origin: Origin<'_>, id: &str) -> Result<()> {
        let call = self
            .known
            .agents
            .get(id)
            .and_then(|agent| self.known.calls.get(&agent.caller.as_ref()?.key));
        self.spawn(Origin { time: call.and_then(|call| call.time).or(origin.time), ..origin }, id)
    }

    /// Notes a gap if the subagent `id` has no file, and the log has had none.
    fn note_missing_transcript(&mut self, origin: Origin<'_>, id: &str) -> Result<()> {
        let agent = self.agent(id);
        let (has_own_records, is_copied) =
            (agent.file.is_some() || agent.is_prompted, agent.is_copied);
        if is_copied && self.agent(id).file.is_none() {
            return self.sink.note_gap(origin, GapCause::SubagentInPart, id, self.report).map(drop);
        }
        if !has_own_records
            && self.sink.entry(&format!("agent:{id}:prompt")).is_none()
            && self.sink.note_gap(origin, GapCause::SubagentNotFound, id, self.report)?
        {
            let message = format!(
                "no transcript of subagent {id} was found, so only its task and result are recorded"
            );
            self.report.warn(&origin.record.file, Some(origin.record.line), message);
        }
        Ok(())
    }

    /// The key for the prompt in the current record.
    ///
    /// A subagent's first is keyed by the subagent: it is in two files, and not always under one id.
    pub(super) fn prompt_key(&mut self, current: &CurrentRecord<'_>) -> String {
        let is_first = !std::mem::replace(&mut self.agent(&current.agent).is_prompted, true);
        if is_first && current.agent != MAIN_AGENT {
            format!("agent:{}:prompt", current.agent)
        } else {
            current.id.clone()
        }
    }

    /// Finds the subagent that a call gives work to, if it gives work to any.
    ///
    /// `addressed` is an agent that the call names, and `prompt` is set for a call that starts one.
    pub(super) fn match_call_to_subagent(
        &mut self,
        current: &CurrentRecord<'_>,
        call_key: &str,
        addressed: Option<String>,
        prompt: Option<Digest>,
    ) -> Result<()> {
        if let Some(id) = addressed.filter(|id| *id != current.agent && self.is_spawned(id)) {
            self.run_in_background(&id);
            return self.assign(&id, call_key);
        }
        if let Some(id) = self.unopened_subagent_of(call_key, prompt) {
            return self.assign(&id, call_key);
        }
        if let Some(prompt) = prompt {
            self.known.calls_by_prompt.entry(prompt).or_default().push(call_key.to_owned());
        }
        Ok(())
    }

    /// The id of the subagent whose unopened file names this call, or alone has its prompt.
    fn unopened_subagent_of(&self, call_key: &str, prompt: Option<Digest>) -> Option<String> {
        let files = self.unopened_files.iter().filter_map(|file| file.subagent.as_ref());
        if let Some(file) = files.clone().find(|file| file.call.as_deref() == Some(call_key)) {
            return Some(file.id.clone());
        }
        let prompt = prompt?;
        let has_prompt = |file: &&SubagentFile| file.call.is_none() && file.prompt == Some(prompt);
        let mut with_prompt = files.filter(has_prompt);
        // A prompt that two files share does not tell which is this call's. Its result will.
        match (with_prompt.next(), with_prompt.next()) {
            (Some(only), None) => Some(only.id.clone()),
            _ => None,
        }
    }

    fn is_spawned(&self, id: &str) -> bool {
        self.known.agents.get(id).is_some_and(|agent| agent.is_spawned)
    }

    pub(super) fn run_in_background(&mut self, id: &str) {
        if !self.known.background_agents.iter().any(|running| running == id) {
            self.known.background_agents.push(id.to_owned());
        }
    }

    /// Reads the result of a call that started a subagent.
    ///
    /// It takes `output` if the subagent has finished, since it is then the subagent's, not the call's.
    pub(super) fn read_task_result(
        &mut self,
        current: &CurrentRecord<'_>,
        call_key: &str,
        success: bool,
        output: &mut Option<String>,
    ) -> Result<()> {
        let details = current.fields.object("toolUseResult");
        let assigned =
            self.known.calls.get(call_key).and_then(|call| call.task.as_ref()?.subagent.clone());
        let id = details.name("agentId").or(assigned);
        let Some(id) = id.or_else(|| success.then(|| call_key.to_owned())) else {
            return Ok(());
        };
        self.assign(&id, call_key)?;
        self.read_subagents_before(current)?;
        if is_launch_in_background(&details) {
            self.run_in_background(&id);
            // Its file may be about to appear.
            if !self.sink.is_running {
                self.note_missing_transcript(current.origin, &id)?;
            }
            return self.spawn_at_call(current.origin, &id);
        }
        let result = current
            .origin
            .event(Kind::ResultReceived, format!("{call_key}:returned"))
            .set("status", if success { "completed" } else { "failed" })
            .set("duration_ms", details.count("totalDurationMs"))
            .content("output", output.take());
        self.finish_subagent(current, &id, result)
    }

    /// Reads injected `text`, in case it is the notice that a background subagent has finished.
    pub(super) fn read_task_notification(
        &mut self,
        current: &CurrentRecord<'_>,
        text: &str,
    ) -> Result<()> {
        let tag = |name: &str| {
            let (_, rest) = text.split_once(&format!("<{name}>"))?;
            Some(rest.split_once('<')?.0.trim()).filter(|value| value.len() <= 64)
        };
        match tag("task-id").filter(|_| text.contains("<task-notification>")) {
            Some(id) if let Some(run) = self.workflow_of_task(id) => {
                self.finish_workflow(current, &run, &current.id, tag("status"))
            }
            Some(id) if self.is_spawned(id) => {
                let key = format!("{}:returned", current.id);
                let result = current.origin.event(Kind::ResultReceived, key);
                self.finish_subagent(current, id, result.set("status", tag("status")))
            }
            _ => Ok(()),
        }
    }

    /// Emits the `result` of subagent `id` after all its steps, and makes the parent follow it.
    pub(super) fn finish_subagent(
        &mut self,
        current: &CurrentRecord<'_>,
        id: &str,
        result: ParsedEvent,
    ) -> Result<()> {
        // Clocks are not exact, so read on to the end of this piece of work, whatever its times.
        while let Some(record) = self.next_record_of(id)? {
            self.read_in_order(&record, &record.fields(), Some(id))?;
        }
        self.note_missing_transcript(current.origin, id)?;
        self.spawn_at_call(current.origin, id)?;
        self.agent(id).returned_at = current.origin.time;
        self.known.background_agents.retain(|running| running != id);
        let key = result.key.clone();
        let subagent_turn = self.last_turn(id);
        let mut deps = self.known.turns[subagent_turn].frontier.clone();
        deps.extend(self.take_deps_on_other_agents(id));
        let is_new = self.sink.emit(result.set("agent_id", id).after(deps), self.report)?;
        if std::mem::take(&mut self.agent(id).has_new_steps) && !is_new {
            self.sink.note_unlinked(current.origin, id, self.report)?;
        }
        self.push_turn(id, vec![key.clone()]);
        for parent_turn in [current.turn, self.last_turn(&current.agent)] {
            self.known.turns[parent_turn].frontier.push(key.clone());
        }
        Ok(())
    }

    /// The next record of the work that subagent `id` is doing now.
    fn next_record_of(&mut self, id: &str) -> Result<Option<JsonRecord>> {
        let agent = self.known.agents.get(id);
        let is_ready = |record: &JsonRecord| agent.is_none_or(|agent| agent.is_ready_for(record));
        self.subagent_records.next_of(&id.to_owned(), self.report, is_ready)
    }

    /// Reads a `progress` record, in which some versions copy a subagent's record.
    pub(super) fn read_progress(&mut self, current: &CurrentRecord<'_>) -> Result<()> {
        let data = current.fields.object("data");
        match data.kind().as_str() {
            "agent_progress" | "skill_progress" => {}
            kind if is_progress_tick(kind) => return Ok(()),
            kind => {
                let record_type = format!("progress/{kind}");
                return self.sink.keep_record(
                    current.origin,
                    &record_type,
                    &current.id,
                    false,
                    self.report,
                );
            }
        }
        let call_key = current.fields.name("parentToolUseID");
        let Some(id) = data.name("agentId").or(call_key.clone()) else {
            return Ok(());
        };
        self.assign(&id, &call_key.unwrap_or_default())?;
        self.read_subagents_before(current)?;
        self.agent(&id).is_copied = true;
        let copy = data.object("message");
        match copy.kind().as_str() {
            // The subagent's own file has its prompts, under other ids.
            "user" if !has_tool_result(&copy) && self.agent(&id).file.is_some() => Ok(()),
            "user" | "assistant" => self.read_record(current.origin.record, &copy, Some(&id)),
            _ => Ok(()),
        }
    }

    /// Reads what the subagents did before the current record. If that has no time, it reads only
    /// their records that have none.
    pub(super) fn read_subagents_before(&mut self, current: &CurrentRecord<'_>) -> Result<()> {
        self.read_subagents_until(Some(current.origin.time.unwrap_or(Timestamp::EPOCH)))
    }

    /// Reads what the subagents did up to `until`; with no limit, all of it.
    pub(super) fn read_subagents_until(&mut self, until: Option<Timestamp>) -> Result<()> {
        loop {
            let is_ready = |id: &String, record: &JsonRecord| {
                self.known.agents.get(id).is_none_or(|agent| agent.is_ready_for(record))
            };
            match self.subagent_records.next_until(until, self.report, is_ready)? {
                Some((id, record)) => self.read_in_order(&record, &record.fields(), Some(&id))?,
                None => return Ok(()),
            }
        }
    }

    /// Reads the subagents that are still running, and then those that no call accounts for.
    pub(super) fn read_remaining_subagents(&mut self) -> Result<()> {
        self.unopened_files.sort_by_key(|file| file.started);
        self.read_subagents_until(None)?;
        // A subagent's call may be about to reach its parent's file.
        if self.sink.is_mid_turn {
            return Ok(());
        }
        while let Some(subagent) =
            self.unopened_files.first().and_then(|file| file.subagent.as_ref())
        {
            if self.main_transcript.is_some() && !is_clients_own(subagent) {
                let record = JsonRecord::placeholder(&self.unopened_files[0].path);
                let origin = Origin { record: &record, time: None };
                self.sink.note_gap(
                    origin,
                    GapCause::SubagentWithoutCall,
                    &subagent.id,
                    self.report,
                )?;
            }
            self.open_files_of(&subagent.id)?;
            self.read_subagents_until(None)?;
        }
        Ok(())
    }
}

/// Whether the client ran the agent for itself: to warm a cache, compact, or suggest a prompt.
fn is_clients_own(subagent: &SubagentFile) -> bool {
    const ID_PREFIXES: [&str; 3] = ["acompact-", "aprompt_suggestion-", "aside_question-"];
    subagent.prompt == Some(Digest::of(b"Warmup"))
        || ID_PREFIXES.iter().any(|prefix| subagent.id.starts_with(prefix))
}

fn is_prompt(record: &RawObject<'_>) -> bool {
    record.kind() == "user"
        && !record.is_true("isMeta")
        && !record.is_true("isCompactSummary")
        && !has_tool_result(record)
}

fn has_tool_result(record: &RawObject<'_>) -> bool {
    let blocks = record.object("message").items("content");
    blocks.iter().any(|block| block.object().has("tool_use_id"))
}
