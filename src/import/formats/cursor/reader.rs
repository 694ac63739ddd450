//! Makes the steps of a session from its transcripts.
//!
//! A step's key is the number of its message. Ends of turns are not counted, since Cursor deletes
//! each when the next turn starts.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::entry::{AssistantMessage, Body, Entry, ToolCall, ToolResult, UserMessage};
use super::files::is_text_form;
use super::{lines, text};
use crate::error::Result;
use crate::event::own::GapCause;
use crate::import::file::{FileGroup, TranscriptFile};
use crate::import::formats::common::folders::project_around;
use crate::import::formats::conversation::{
    AgentRecord, Call, CallEnd, CallResult, Conversation, MAIN_AGENT, Prompt, Response, Rewriting,
    Subagent, ToolAction,
};
use crate::import::input::records::read_start;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// How the key of a turn's end starts.
const TURN_END: &str = "end:";

/// Gives `sink` the events of a session.
pub(super) fn read(
    group: &FileGroup,
    sink: &mut SessionSink<'_>,
    report: &mut ImportReport,
) -> Result<()> {
    let last_steps = &sink.ledger().last_step_of_agent;
    // That the end of a turn has gone shows no rewind.
    let deletes_abandoned_steps =
        !last_steps.get(MAIN_AGENT).is_some_and(|key| key.starts_with(TURN_END));
    let mut reader = Reader::new(deletes_abandoned_steps);
    let main = fullest(group, report)?;
    let calls = main.iter().flat_map(|(_, entries)| calls_in(entries));
    let asked: HashSet<_> = calls.filter_map(ToolCall::task).collect();
    for file in group.subagents() {
        let Some(subagent) = &file.subagent else { continue };
        reader.add_tasks(&subagent.id, entries_of(&file.path, report)?, &asked);
    }
    if let Some((file, entries)) = main {
        reader.read_main(file, &entries);
    }
    // The log has the call of a subagent that a rewind has left behind, and all of its steps.
    reader.add_unclaimed_tasks(|id| {
        !last_steps.contains_key(id) || sink.is_old(&format!("agent:{id}"))
    });
    reader.conversation.write_to(sink, report)
}

/// The conversation in a file that has no subagents beside it.
pub(super) fn read_alone(file: &TranscriptFile, report: &mut ImportReport) -> Result<Conversation> {
    let mut reader = Reader::new(false);
    reader.read_main(file, &entries_of(&file.path, report)?);
    Ok(reader.conversation)
}

fn entries_of(path: &Path, report: &mut ImportReport) -> Result<Vec<Entry>> {
    if is_text_form(&read_start(path)?) { text::read(path) } else { lines::read(path, report) }
}

/// The transcript with the most prompts, and then calls. Cursor can keep one in both forms.
fn fullest<'a>(
    group: &'a FileGroup,
    report: &mut ImportReport,
) -> Result<Option<(&'a TranscriptFile, Vec<Entry>)>> {
    let mut all = Vec::new();
    for file in group.transcripts() {
        all.push((file, entries_of(&file.path, report)?));
    }
    all.sort_by_cached_key(|(file, entries)| {
        let prompts = entries.iter().filter(|entry| prompt_of(entry).is_some()).count();
        let is_json = file.path.extension().is_none_or(|extension| extension != "txt");
        (prompts, calls_in(entries).count(), is_json, entries.len(), file.path.clone())
    });
    let fullest = all.pop();
    for (file, _) in all {
        report.warn(&file.path, None, "passed over: another transcript of its session holds more");
    }
    Ok(fullest)
}

fn prompt_of(entry: &Entry) -> Option<&String> {
    match &entry.body {
        Body::User(message) => message.prompt.as_ref(),
        _ => None,
    }
}

fn calls_in(entries: &[Entry]) -> impl Iterator<Item = &ToolCall> {
    entries.iter().flat_map(|entry| match &entry.body {
        Body::Assistant(message) => &message.calls[..],
        _ => &[],
    })
}

struct Reader {
    conversation: Conversation,
    /// For each subagent, the parts of its transcript that are still to be added. Each is one task.
    tasks: BTreeMap<String, VecDeque<Vec<Entry>>>,
    /// The subagents that were given each prompt. Nothing else ties one to its call.
    subagents_by_prompt: HashMap<String, VecDeque<String>>,
    counts: HashMap<String, Counts>,
    /// How many transcripts are being read, one inside another.
    depth: usize,
}

/// How much of one agent's transcript has been added.
#[derive(Clone, Copy, Default)]
struct Counts {
    messages: usize,
    other_records: usize,
}

/// The calls of an agent's last message that have no result, by the source's id or else by tool.
type OpenCalls = BTreeMap<String, VecDeque<String>>;

impl Reader {
    fn new(deletes_abandoned_steps: bool) -> Self {
        let rewriting = Rewriting { deletes_abandoned_steps, has_positional_keys: true };
        Self {
            conversation: Conversation::new(rewriting),
            tasks: BTreeMap::new(),
            subagents_by_prompt: HashMap::default(),
            counts: HashMap::default(),
            depth: 0,
        }
    }

    /// Notes the transcript of the subagent `id`. A new task starts at each prompt that a call `asked`,
    /// unless Cursor has only repeated it.
    fn add_tasks(&mut self, id: &str, entries: Vec<Entry>, asked: &HashSet<String>) {
        if self.tasks.contains_key(id) {
            return;
        }
        let (mut tasks, mut current) = (VecDeque::from([Vec::new()]), None);
        for entry in entries {
            if let Some(prompt) = prompt_of(&entry)
                && current
                    .as_ref()
                    .is_none_or(|current| current != prompt && asked.contains(prompt))
            {
                let subagents = self.subagents_by_prompt.entry(prompt.clone()).or_default();
                subagents.push_back(id.to_owned());
                tasks.extend(current.replace(prompt.clone()).map(|_| Vec::new()));
            }
            if let Some(task) = tasks.back_mut() {
                task.push(entry);
            }
        }
        self.tasks.insert(id.to_owned(), tasks);
    }

    fn read_main(&mut self, file: &TranscriptFile, entries: &[Entry]) {
        let mut paths = calls_in(entries).filter_map(ToolCall::path);
        let folder =
            file.project.as_ref().and_then(|it| paths.find_map(|p| project_around(it, &p)));
        if let Some((folder, first)) = folder.zip(entries.first()) {
            let at = AgentRecord::new(&first.record, file.started, MAIN_AGENT);
            self.conversation.place(at, "place", folder, None);
        }
        self.read(MAIN_AGENT, entries);
    }

    fn read(&mut self, agent: &str, entries: &[Entry]) {
        let prefix = if agent == MAIN_AGENT { String::new() } else { format!("{agent}/") };
        let mut counts = self.counts.get(agent).copied().unwrap_or_default();
        let mut open = OpenCalls::new();
        for Entry { record, body } in entries {
            let at = AgentRecord::new(record, None, agent);
            if !matches!(body, Body::Result(_) | Body::Unknown { .. }) {
                // The transcript goes on only after a message's calls are over.
                let mut ids: Vec<_> = std::mem::take(&mut open).into_values().flatten().collect();
                ids.sort();
                for id in ids {
                    self.conversation.result(at, &id, CallResult::default());
                }
            }
            counts.messages += usize::from(matches!(body, Body::User(_) | Body::Assistant(_)));
            let key = format!("{prefix}m{}", counts.messages);
            match body {
                Body::User(message) => self.add_user_message(record, agent, &key, message),
                Body::Assistant(message) => open = self.add_response(at, &key, message),
                Body::Result(ToolResult { call, output, is_error }) => {
                    let output = output.clone();
                    if let Some(id) = open.get_mut(call).and_then(VecDeque::pop_front) {
                        let end = is_error.map_or(CallEnd::NotRecorded, |is_error| {
                            if is_error { CallEnd::Failed } else { CallEnd::Succeeded }
                        });
                        let result = CallResult { end, output, ..CallResult::default() };
                        self.conversation.result(at, &id, result);
                    } else if output.is_some() {
                        counts.other_records += 1;
                        let key = format!("{prefix}record:{}", counts.other_records);
                        self.conversation.context(at, &key, "result_without_call", output);
                    }
                }
                Body::TurnEnd { error: None, .. } => {}
                Body::TurnEnd { error, is_aborted: true } => {
                    self.conversation.interruption(at, &format!("{TURN_END}{key}"), error.clone());
                }
                Body::TurnEnd { error, .. } => {
                    let key = format!("{TURN_END}{key}");
                    self.conversation.error(at, &key, "turn_failed", error.clone());
                }
                Body::Unknown { record_type } => {
                    counts.other_records += 1;
                    let key = format!("{prefix}record:{}", counts.other_records);
                    self.conversation.keep_unknown(at, &key, record_type);
                }
            }
        }
        self.counts.insert(agent.to_owned(), counts);
    }

    fn add_user_message(
        &mut self,
        record: &JsonRecord,
        agent: &str,
        key: &str,
        message: &UserMessage,
    ) {
        let at = AgentRecord::new(record, message.time, agent);
        let (text, context) = (message.prompt.clone(), message.context.clone());
        if text.is_some() {
            self.conversation.prompt(at, key, Prompt { text, context, is_mid_turn: false });
        } else {
            self.conversation.context(at, key, "notification", context);
        }
    }

    fn add_response(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        message: &AssistantMessage,
    ) -> OpenCalls {
        let (text, thinking) = (Some(message.text.clone()), Some(message.thinking.clone()));
        let response = Response { text, thinking, is_inferred: true, ..Response::default() };
        self.conversation.response(at, key, response);
        let (mut open, mut delegations) = (OpenCalls::new(), Vec::new());
        for (number, call) in (1..).zip(&message.calls) {
            let (id, action) = (format!("{key}.{number}"), call.action());
            if matches!(action, ToolAction::Delegate) {
                delegations.push((id.clone(), call));
            }
            let source_id = call.id.as_ref().unwrap_or(&call.name);
            open.entry(source_id.clone()).or_default().push_back(id.clone());
            let (name, input) = (call.name.clone(), Some(call.input.clone()));
            self.conversation.call(at, Call { id, name, input, action, is_run_by_server: false });
        }
        for (id, call) in delegations {
            self.add_subagent_of(at, id, call);
        }
        open
    }

    /// Adds the subagent of `call`, with its steps if its transcript is there.
    fn add_subagent_of(&mut self, at: AgentRecord<'_>, call_id: String, call: &ToolCall) {
        const MAX_DEPTH: usize = 16;
        let arguments = call.arguments();
        let prompt = call.task().filter(|_| self.depth < MAX_DEPTH);
        let found = prompt.and_then(|it| self.subagents_by_prompt.get_mut(&it)?.pop_front());
        let is_in_background = arguments.is_true("run_in_background");
        if found.is_none() && is_in_background {
            self.conversation.gap(at, GapCause::SubagentNotFound, &call_id);
        }
        let id = found.unwrap_or_else(|| call_id.clone());
        let agent_type = arguments.name("subagent_type").filter(|name| !name.contains(['\n', '{']));
        let subagent = Subagent {
            id: id.clone(),
            call: Some(call_id),
            agent_type,
            model: None,
            is_in_background,
        };
        self.conversation.start_subagent(at, subagent);
        if let Some(task) = self.tasks.get_mut(&id).and_then(VecDeque::pop_front) {
            self.depth += 1;
            self.read(&id, &task);
            self.depth -= 1;
        }
    }

    /// Adds the tasks that no call accounts for, of the subagents that have begun or are `wanted`.
    fn add_unclaimed_tasks(&mut self, is_wanted: impl Fn(&str) -> bool) {
        while let Some((id, tasks)) = self.tasks.pop_first() {
            let entries: Vec<_> = tasks.into_iter().flatten().collect();
            let Some(first) = entries.first() else { continue };
            if !self.counts.contains_key(&id) {
                if !is_wanted(&id) {
                    continue;
                }
                let at = AgentRecord::new(&first.record, None, MAIN_AGENT);
                self.conversation.gap(at, GapCause::SubagentWithoutCall, &id);
                self.conversation
                    .start_subagent(at, Subagent { id: id.clone(), ..Subagent::default() });
            }
            self.read(&id, &entries);
        }
    }
}
