//! Tool calls, and their results.

use serde::Serialize;
use serde_json::{Map, Value};

use super::action::ToolAction;
use super::state::{AgentRecord, Conversation, OpenCall};
use crate::event::own::GapCause;
use crate::event::{Kind, NORMALIZED_INPUT};

/// A call of a tool.
#[derive(Default)]
pub(in crate::import::formats) struct Call {
    /// The source's id for it, by which its result names it. It need not be unique.
    pub(in crate::import::formats) id: String,
    /// The tool's name, as the client has it.
    pub(in crate::import::formats) name: String,
    /// The arguments, as the source has them.
    pub(in crate::import::formats) input: Option<String>,
    pub(in crate::import::formats) action: ToolAction,
    /// Whether the model's server ran it.
    pub(in crate::import::formats) is_run_by_server: bool,
}

/// How a call ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::import::formats) enum CallEnd {
    Succeeded,
    Failed,
    /// Permission was refused, so it did not run.
    Refused,
    /// It was stopped, perhaps after it had begun. It counts as failed.
    Interrupted,
    /// It came back, and the source does not say how.
    #[default]
    NotRecorded,
}

/// Who or what allowed or refused a call.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::import::formats) enum Decider {
    Person,
    Mode,
    Rule,
    Hook,
    /// The program that runs the client, which may or may not have asked a person.
    HostProgram,
    /// A model that judges calls.
    Classifier,
    /// The client's settings, where the source does not say which.
    Settings,
}

/// What a call returned.
#[derive(Default)]
pub(in crate::import::formats) struct CallResult {
    pub(in crate::import::formats) end: CallEnd,
    /// One other than 0 makes the call a failure, even if the client says that it succeeded.
    pub(in crate::import::formats) exit_code: Option<i64>,
    pub(in crate::import::formats) output: Option<String>,
    /// All that its one file held before the call, to the byte.
    pub(in crate::import::formats) before: Option<String>,
    /// For a write, whether it made a new file, if the source says.
    pub(in crate::import::formats) is_new_file: Option<bool>,
    pub(in crate::import::formats) decided_by: Option<Decider>,
}

impl Conversation {
    /// Adds a call that the agent's last response made. Each call is to be added once.
    pub(in crate::import::formats) fn call(&mut self, at: AgentRecord<'_>, call: Call) {
        let earlier = self.calls.get(&call.id).map_or(0, Vec::len);
        let key = match earlier {
            0 => format!("call:{}", call.id),
            _ => format!("call:{}/{}", call.id, earlier + 1),
        };
        let folder = self.placed_agent(at.agent).and_then(|agent| agent.folder.clone());
        let files = call.action.files(folder.as_deref());
        let (tool, arguments) = call.action.as_standard_call().unzip();
        let normalized = arguments.filter(|arguments| !has_all(call.input.as_deref(), arguments));
        let step = at
            .origin
            .event(Kind::ToolCalled, &key)
            .set("tool_name", call.name)
            .set("acts_as", tool)
            .set("permission_mode", &self.permission_mode)
            .files("reads", &files.read, &files.all)
            .changing(&files.written)
            .in_folder(folder)
            .content("input", call.input)
            .content(NORMALIZED_INPUT, normalized.map(|it| Value::Object(it).to_string()));
        let step = if call.is_run_by_server { step.run_by_server() } else { step };
        let agent = self.agent(at.agent);
        match agent.response.clone() {
            Some(response) => {
                let mut step = agent.siblings.link(&response, step);
                // Whatever came between the response and the call may have led to it.
                agent.frontier.retain(|step| *step != response);
                let between = agent.frontier.iter().filter(|step| !step.starts_with("call:"));
                step.deps.get_or_insert_default().extend(between.cloned());
                agent.frontier.push(key.clone());
                self.push_step(at, step);
            }
            None => self.step(at, step),
        }
        self.calls.entry(call.id).or_default().push(OpenCall {
            key,
            agent: at.agent.to_owned(),
            time: at.origin.time,
            files,
            lacks_subagent: matches!(call.action, ToolAction::Delegate),
            is_answered: false,
        });
    }

    /// Notes that the model is not asked again after the latest call with this id, unless it fails.
    pub(in crate::import::formats) fn end_turn_with(&mut self, id: &str) {
        let call = self.calls.get(id).and_then(|calls| calls.last());
        if let Some(position) = call.and_then(|call| self.positions.get(&call.key)) {
            self.events[*position].data.insert("ends_turn".to_owned(), true.into());
        }
    }

    /// Whether a call with this id has been added.
    pub(in crate::import::formats) fn has_call(&self, id: &str) -> bool {
        self.calls.contains_key(id)
    }

    /// The latest call with this id that has no result.
    pub(super) fn open_call(&mut self, id: &str) -> Option<&mut OpenCall> {
        let response =
            |call: &OpenCall| self.events[*self.positions.get(&call.key)?].deps.as_ref()?.first();
        let calls = self.calls.get(id)?;
        let last = calls.iter().rposition(|call| !call.is_answered)?;
        // Among the calls of one response, results come in order.
        let is_sibling =
            |call: &OpenCall| !call.is_answered && response(call) == response(&calls[last]);
        let siblings = calls[..=last].iter().rev().take_while(|call| is_sibling(call)).count();
        self.calls.get_mut(id)?.get_mut(last + 1 - siblings)
    }

    /// Adds the result of the call `id`, and ends the subagent that worked for it in the foreground.
    ///
    /// Give a result only once it is final. A second one for the same call is left out.
    pub(in crate::import::formats) fn result(
        &mut self,
        at: AgentRecord<'_>,
        id: &str,
        mut result: CallResult,
    ) {
        if !self.has_call(id) {
            // The call is in some other file, but the model still saw what it returned.
            self.context(at, &format!("result:{id}"), "result_without_call", result.output);
            return self.gap(at, GapCause::CallNotFound, id);
        }
        let success = match (result.end, result.exit_code) {
            (CallEnd::Succeeded | CallEnd::NotRecorded, Some(code)) => Some(code == 0),
            (CallEnd::NotRecorded, None) => None,
            (end, _) => Some(end == CallEnd::Succeeded),
        };
        let Some(call) = self.open_call(id) else { return };
        let (key, time, files) = (call.key.clone(), call.time, std::mem::take(&mut call.files));
        if call.lacks_subagent && success == Some(true) {
            self.start_unknown_subagent(at, id);
        }
        if let Some(call) = self.open_call(id) {
            call.is_answered = true;
        }
        self.finish_subagents_of_call(at, &key, success, &mut result.output);
        // A write that may have happened has to taint what reads the file.
        let written = if success == Some(false) { &[][..] } else { &files.written };
        let amendment = at
            .origin
            .amendment(&key, format!("{key}:result"))
            .duration_since(time)
            .returned(success)
            .set("status", (result.end == CallEnd::Interrupted).then_some("aborted"))
            .set("exit_code", result.exit_code)
            .set("decided_by", result.decided_by)
            .set("created_file", result.is_new_file.filter(|_| success == Some(true)))
            .content("output", result.output)
            .content("before", result.before.filter(|_| files.all.len() == 1))
            .files("writes", written, &files.all)
            .with_removed(&files.removed, &files.all);
        self.push(if result.end == CallEnd::Refused { amendment.denied() } else { amendment });
    }
}

/// Whether the JSON object `input` has each of `arguments`, and no other name for a folder or a list
/// of edits, so that it can stand for them.
fn has_all(input: Option<&str>, arguments: &Map<String, Value>) -> bool {
    const MEANINGFUL: [&str; 5] = ["workdir", "working_directory", "cwd", "edits", "old_string"];
    let given: Option<Map<String, Value>> =
        input.and_then(|input| serde_json::from_str(input).ok());
    given.map_or(arguments.is_empty(), |given| {
        arguments.iter().all(|(name, value)| given.get(name) == Some(value))
            && MEANINGFUL.iter().all(|name| given.get(*name) == arguments.get(*name))
    })
}
