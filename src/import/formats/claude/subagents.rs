//! Joins subagents to the calls that start them, and to the steps that use their results.
//!
//! call → `agent_spawned` → the subagent's steps → `result_received` → the parent's next step.

use super::{Here, Reader};
use crate::error::Result;
use crate::event::{Digest, Kind, Timestamp};
use crate::import::item::{Item, Origin};
use crate::import::raw::Object;
use crate::import::survey::{Subagent, Survey};
use crate::import::transcript::Entry;

#[derive(Default)]
pub(super) struct Agent {
    pub(super) last_turn: Option<usize>,
    spawned: bool,
    parent: String,
    /// The latest call that gave it work, and whether its next turn has yet to follow that call.
    caller: Option<(String, bool)>,
    prompted: bool,
    /// What its own file says of it, if it has one.
    file: Option<Subagent>,
    /// Whether this import has added a step of it.
    has_new_steps: bool,
}

impl Agent {
    /// A further prompt is the start of other work, which has to wait for the call that gives it.
    fn can_take(&self, entry: &Entry) -> bool {
        !self.prompted
            || self.caller.as_ref().is_some_and(|(_, unheard)| *unheard)
            || !is_prompt(entry)
    }
}

impl Reader<'_, '_> {
    fn agent(&mut self, id: &str) -> &mut Agent {
        self.agents.entry(id.to_owned()).or_default()
    }

    pub(super) fn emit_for(&mut self, agent: &str, step: Item) -> Result<()> {
        let is_new = self.emit(step)?;
        self.agent(agent).has_new_steps |= is_new;
        Ok(())
    }

    /// Whose record this is. A subagent that has not been seen before is spawned here.
    pub(super) fn agent_of(
        &mut self,
        origin: Origin<'_>,
        record: &Object<'_>,
        parent: Option<usize>,
        known: Option<&str>,
    ) -> Result<String> {
        let agent = match known {
            Some(agent) => agent.to_owned(),
            None if !record.is_true("isSidechain") => return Ok(String::new()),
            // Early versions wrote subagents into the parent's file, with no id but their root's.
            None => (record.name("agentId").or(parent.map(|turn| self.turns[turn].agent.clone())))
                .filter(|agent| !agent.is_empty())
                .or_else(|| record.name("uuid"))
                .unwrap_or_else(|| "sidechain".to_owned()),
        };
        if !self.agent(&agent).spawned && self.agent(&agent).caller.is_none() {
            let prompt =
                record.object("message").text("content").map(|text| Digest::of(text.as_bytes()));
            let waiting =
                prompt.and_then(|prompt| self.unanswered.get(&prompt)).into_iter().flatten();
            let is_free = |call: &&String| {
                self.calls[*call].task.as_ref().is_some_and(|task| task.subagent.is_none())
            };
            if let Some(call) = waiting.into_iter().find(is_free).cloned() {
                self.assign(&agent, &call)?;
            }
        }
        self.spawn(origin, &agent)?;
        Ok(agent)
    }

    /// Notes that `call` gave work to `agent`, and starts reading the agent's file.
    fn assign(&mut self, agent: &str, call: &str) -> Result<()> {
        let is_known = self.agent(agent).caller.as_ref().is_some_and(|(known, _)| known == call);
        if let Some(made) = self.calls.get_mut(call).filter(|_| !is_known) {
            made.task.iter_mut().for_each(|task| task.subagent = Some(agent.to_owned()));
            let parent = made.agent.clone();
            let agent = self.agent(agent);
            (agent.parent, agent.caller) = (parent, Some((call.to_owned(), true)));
        }
        self.open_files_of(agent)
    }

    fn open_files_of(&mut self, agent: &str) -> Result<()> {
        let is_its = |file: &mut &Survey| file.subagent.as_ref().is_some_and(|its| its.id == agent);
        for file in self.unopened.extract_if(.., is_its).collect::<Vec<_>>() {
            self.children.add(agent.to_owned(), &file.path)?;
            self.agent(agent).file = file.subagent.clone();
        }
        Ok(())
    }

    fn spawn(&mut self, origin: Origin<'_>, id: &str) -> Result<()> {
        let agent = self.agent(id);
        if std::mem::replace(&mut agent.spawned, true) {
            return Ok(());
        }
        let call = agent.caller.as_mut().map(|(call, unheard)| {
            *unheard = false;
            call.clone()
        });
        let (parent, own_type) =
            (agent.parent.clone(), agent.file.as_ref().and_then(|file| file.agent_type.clone()));
        let task =
            call.as_ref().and_then(|call| self.calls.get(call)?.task.clone()).unwrap_or_default();
        let key = format!("agent:{id}");
        let is_new_call = |call: &String| self.sink.logged(call).is_some_and(|call| !call.is_old);
        let before_its_call =
            self.sink.logged(&key).is_some() && call.as_ref().is_some_and(is_new_call);
        // Edges cannot be added to steps that are already in the log.
        if before_its_call
            || (self.is_alone
                && self.sink.ledger().last_of_agent.contains_key("")
                && !self.sink.logged(&format!("{key}:prompt")).is_some_and(|it| it.is_old))
        {
            self.sink.note_unlinked(origin, id, self.report)?;
        }
        let spawned =
            origin.step(Kind::AgentSpawned, &key).set("agent_id", id).set("parent_agent", parent);
        let spawned =
            spawned.set("agent_type", task.agent_type.or(own_type)).set("model", task.model);
        self.emit(spawned.after(call.into_iter().collect()))?;
        let logged = self.sink.ledger().last_of_agent.get(id).cloned();
        self.push_turn(id, [key].into_iter().chain(logged).collect());
        Ok(())
    }

    /// Spawns a subagent that is known only by its result, at the time of the call.
    fn spawn_unseen(&mut self, origin: Origin<'_>, id: &str) -> Result<()> {
        if self.agent(id).file.is_none() && self.sink.logged(&format!("agent:{id}")).is_none() {
            let message = format!(
                "no transcript of subagent {id} was found, so only its task and result are recorded"
            );
            self.report.warn(&origin.entry.file, Some(origin.entry.line), message);
        }
        let call = self.agents.get(id).and_then(|agent| self.calls.get(&agent.caller.as_ref()?.0));
        self.spawn(Origin { time: call.and_then(|call| call.time).or(origin.time), ..origin }, id)
    }

    /// A subagent's first prompt is in its own file and in its parent's, not always under one id.
    pub(super) fn prompt_key(&mut self, here: &Here<'_>) -> String {
        let first = !std::mem::replace(&mut self.agent(&here.agent).prompted, true);
        if first && !here.agent.is_empty() {
            format!("agent:{}:prompt", here.agent)
        } else {
            here.id.clone()
        }
    }

    /// What an agent's next turn follows from outside: a call to it, and its background subagents.
    ///
    /// Those can be polled at any time, so each turn follows whatever they have done so far.
    pub(super) fn heard_by(&mut self, id: &str) -> Vec<String> {
        let caller = self.agent(id).caller.as_mut();
        let call = caller.and_then(|(call, unheard)| std::mem::take(unheard).then(|| call.clone()));
        let children = self.background.iter().filter_map(|child| self.agents.get(child));
        let turns = children.filter(|child| child.parent == id).filter_map(|child| child.last_turn);
        call.into_iter().chain(turns.flat_map(|turn| self.turns[turn].frontier.clone())).collect()
    }

    /// `addressed` is an agent that the call names; `prompt` is set for a call that starts one.
    pub(super) fn call_made(
        &mut self,
        here: &Here<'_>,
        call: &str,
        addressed: Option<String>,
        prompt: Option<Digest>,
    ) -> Result<()> {
        if let Some(agent) = addressed.filter(|id| {
            *id != here.agent && self.agents.get(id).is_some_and(|agent| agent.spawned)
        }) {
            self.run_in_background(&agent);
            return self.assign(&agent, call);
        }
        let mut files = self.unopened.iter().filter_map(|file| file.subagent.as_ref());
        let by_id = files.clone().find(|file| file.call.as_deref() == Some(call));
        let has_prompt =
            |file: &&Subagent| file.call.is_none() && prompt.is_some() && file.prompt == prompt;
        // A prompt that two files share does not tell which is this call's; its result will.
        let by_prompt = files.find(has_prompt).filter(|_| !files.any(|file| has_prompt(&file)));
        match (by_id.or(by_prompt).map(|file| file.id.clone()), prompt) {
            (Some(agent), _) => return self.assign(&agent, call),
            (None, Some(prompt)) => {
                self.unanswered.entry(prompt).or_default().push(call.to_owned())
            }
            (None, None) => {}
        }
        Ok(())
    }

    fn run_in_background(&mut self, agent: &str) {
        if !self.background.iter().any(|known| known == agent) {
            self.background.push(agent.to_owned());
        }
    }

    /// Takes `output` if the subagent has finished: it is then the subagent's, not the call's.
    pub(super) fn task_returned(
        &mut self,
        here: &Here<'_>,
        call: &str,
        success: bool,
        output: &mut Option<String>,
    ) -> Result<()> {
        let details = here.record.object("toolUseResult");
        let assigned = self.calls.get(call).and_then(|call| call.task.as_ref()?.subagent.clone());
        let Some(agent) =
            details.name("agentId").or(assigned).or_else(|| success.then(|| call.to_owned()))
        else {
            return Ok(());
        };
        self.assign(&agent, call)?;
        self.read_children(here.origin.time.or(Some(Timestamp::EPOCH)))?;
        if details.is_true("isAsync")
            || details.name("status").is_some_and(|status| status == "async_launched")
        {
            self.run_in_background(&agent);
            return self.spawn_unseen(here.origin, &agent);
        }
        let status = if success { "completed" } else { "failed" };
        let result = here
            .origin
            .step(Kind::ResultReceived, format!("{call}:returned"))
            .set("status", status);
        let result = result
            .set("duration_ms", details.count("totalDurationMs"))
            .content("output", output.take());
        self.receive(here, &agent, result)
    }

    /// A background subagent reports back in text that the client injects.
    pub(super) fn notice_report(&mut self, here: &Here<'_>, text: &str) -> Result<()> {
        let tag = |name: &str| {
            let (_, rest) = text.split_once(&format!("<{name}>"))?;
            Some(rest.split_once('<')?.0.trim()).filter(|value| value.len() <= 64)
        };
        let is_ours = |id: &&str| {
            text.contains("<task-notification>")
                && self.agents.get(*id).is_some_and(|agent| agent.spawned)
        };
        let Some(agent) = tag("task-id").filter(is_ours) else {
            return Ok(());
        };
        let result = here.origin.step(Kind::ResultReceived, format!("{}:returned", here.id));
        self.receive(here, agent, result.set("status", tag("status")))
    }

    fn receive(&mut self, here: &Here<'_>, agent: &str, result: Item) -> Result<()> {
        // Clocks are not exact, so read on to the end of this piece of work, whatever its times.
        while let Some(entry) = {
            let state = self.agents.get(agent);
            self.children.next_of(&agent.to_owned(), self.report, |entry| {
                state.is_none_or(|state| state.can_take(entry))
            })?
        } {
            self.record(&entry, &Object::parse(&entry.json), Some(agent))?;
        }
        self.spawn_unseen(here.origin, agent)?;
        self.background.retain(|running| running != agent);
        let (key, turn) = (result.key.clone(), self.last_turn(agent));
        let mut deps = self.turns[turn].frontier.clone();
        deps.extend(self.heard_by(agent));
        let is_new = self.emit(result.set("agent_id", agent).after(deps))?;
        if std::mem::take(&mut self.agent(agent).has_new_steps) && !is_new {
            self.sink.note_unlinked(here.origin, agent, self.report)?;
        }
        self.push_turn(agent, vec![key.clone()]);
        let last = self.last_turn(&here.agent);
        for turn in [here.turn, last] {
            self.turns[turn].frontier.push(key.clone());
        }
        Ok(())
    }

    /// Some versions copy a subagent's records into its parent's file. Other progress is noise.
    pub(super) fn progress(&mut self, here: &Here<'_>) -> Result<()> {
        let data = here.record.object("data");
        let call = here.record.name("parentToolUseID");
        let Some(agent) =
            data.name("agentId").or(call.clone()).filter(|_| data.kind() == "agent_progress")
        else {
            return Ok(());
        };
        self.assign(&agent, &call.unwrap_or_default())?;
        self.read_children(here.origin.time.or(Some(Timestamp::EPOCH)))?;
        let copy = data.object("message");
        let is_result = copy
            .object("message")
            .items("content")
            .iter()
            .any(|block| block.object().has("tool_use_id"));
        match copy.kind().as_str() {
            "user" if !is_result && self.agent(&agent).file.is_some() => Ok(()),
            "user" | "assistant" => self.record(here.origin.entry, &copy, Some(&agent)),
            _ => Ok(()),
        }
    }

    /// Reads what the subagents did up to `until`; with no limit, all of it.
    pub(super) fn read_children(&mut self, until: Option<Timestamp>) -> Result<()> {
        while let Some((agent, entry)) =
            self.children.next_until(until, self.report, |id, entry| {
                self.agents.get(id).is_none_or(|agent| agent.can_take(entry))
            })?
        {
            self.record(&entry, &Object::parse(&entry.json), Some(&agent))?;
        }
        Ok(())
    }

    /// At the end: subagents that are still running, then those that no call accounts for.
    pub(super) fn read_remaining_children(&mut self) -> Result<()> {
        self.unopened.sort_by_key(|file| file.started);
        self.read_children(None)?;
        // Its call may be about to reach the parent's file.
        if self.sink.is_mid_turn {
            return Ok(());
        }
        while let Some(agent) = self.unopened.first().and_then(|file| file.subagent.as_ref()) {
            self.open_files_of(&agent.id)?;
            self.read_children(None)?;
        }
        Ok(())
    }
}

fn is_prompt(entry: &Entry) -> bool {
    let record = Object::parse(&entry.json);
    let is_result = || {
        record
            .object("message")
            .items("content")
            .iter()
            .any(|block| block.object().has("tool_use_id"))
    };
    record.kind() == "user"
        && !record.is_true("isMeta")
        && !record.is_true("isCompactSummary")
        && !is_result()
}
