//! Makes the steps of a session from its chats.

use foldhash::{HashMap, HashSet};

use super::chat::{Chat, Entry};
use super::messages::{Message, Role, UserText};
use super::subagent_chats::SubagentChats;
use super::tools::{action_of, has_ended, output_of, path_of, result_of};
use crate::error::Result;
use crate::event::Timestamp;
use crate::import::file::FileGroup;
use crate::import::formats::common::folders::project_around;
use crate::import::formats::conversation::{
    AgentRecord, Call, CallEnd, CallResult, Conversation, MAIN_AGENT, Point, Response, Rewriting,
    ToolAction,
};
use crate::import::input::transcript::JsonRecord;
use crate::import::location::ProjectHint;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// What the client answers, in the model's place, to the summary of a compression.
const ANSWER_TO_SUMMARY: &str = "Got it. Thanks for the additional context!";

/// Gives `sink` the events of a session.
pub(super) fn read(
    group: &FileGroup,
    sink: &mut SessionSink<'_>,
    report: &mut ImportReport,
) -> Result<()> {
    let mut files: Vec<_> = group.transcripts().collect();
    files.sort_by_key(|file| (file.started, &file.path));
    let mut chat = Chat::default();
    for file in files {
        chat.read(file, report)?;
    }
    let mut subagents = SubagentChats::read(group, report)?;
    if sink.is_mid_turn {
        chat.keep_back_open_calls();
        subagents.keep_back_open_calls();
    }
    // If its start is new, this is another file of the session, and no rewritten one.
    let first = chat.messages().next();
    let deletes_abandoned_steps = first.is_some_and(|message| sink.is_old(&message.id));
    let mut conversation =
        Conversation::new(Rewriting { deletes_abandoned_steps, has_positional_keys: false });
    if let Some((first, folder)) = first.zip(folder_of(&chat, group)) {
        let at = AgentRecord::new(&first.record, first.time, MAIN_AGENT);
        conversation.place(at, "place", folder, None);
    }
    let mut reader = Reader::new(&mut conversation, &mut subagents, MAIN_AGENT);
    reader.read(&chat);
    reader.add_unnamed_subagents(None);
    conversation.write_to(sink, report)
}

/// The folder in which the session ran.
fn folder_of(chat: &Chat, group: &FileGroup) -> Option<String> {
    let noted = || match &group.first().project {
        Some(ProjectHint::Folder(folder)) => Some(folder.clone()),
        _ => None,
    };
    let by_hash = || {
        let hint = ProjectHint::Sha256(chat.project_hash.clone()?);
        let calls = chat.messages().flat_map(|message| &message.calls);
        calls.filter_map(|call| path_of(&call.fields())).find_map(|it| project_around(&hint, &it))
    };
    chat.messages().next()?.workspace().or_else(noted).or_else(by_hash)
}

/// Reads the chat of one agent.
pub(super) struct Reader<'a> {
    pub(super) conversation: &'a mut Conversation,
    pub(super) subagents: &'a mut SubagentChats,
    pub(super) agent: &'a str,
    /// The state before each prompt, by the prompt's id.
    turns: HashMap<String, TurnStart>,
    /// Where it had got to at each rewind. A saved chat can bring those steps back.
    abandoned: Vec<Point>,
    /// How many responses have called no tool, and so ended a turn.
    answers: usize,
    /// Whether the last response has called no tool, and only notices have followed it.
    is_after_answer: bool,
    /// The calls that have no result.
    open_calls: HashSet<String>,
    /// Those of them that give work to a subagent, each with its id.
    pub(super) open_delegations: Vec<(String, JsonRecord)>,
    /// Whether the chat has been compressed since the last response.
    is_just_compressed: bool,
    /// The summaries of its compressions.
    summaries: HashSet<String>,
    other_records: usize,
    time: Option<Timestamp>,
}

struct TurnStart {
    point: Point,
    answers: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        conversation: &'a mut Conversation,
        subagents: &'a mut SubagentChats,
        agent: &'a str,
    ) -> Self {
        Self {
            conversation,
            subagents,
            agent,
            turns: HashMap::default(),
            abandoned: Vec::new(),
            answers: 0,
            is_after_answer: false,
            open_calls: HashSet::default(),
            open_delegations: Vec::new(),
            is_just_compressed: false,
            summaries: HashSet::default(),
            other_records: 0,
            time: None,
        }
    }

    pub(super) fn read(&mut self, chat: &Chat) {
        fn as_copy(entry: &Entry) -> Option<&Message> {
            match entry {
                Entry::Message(message) if message.is_copy => Some(message),
                _ => None,
            }
        }
        for run in chat.entries.chunk_by(|a, b| as_copy(a).and(as_copy(b)).is_some()) {
            match run.first() {
                Some(Entry::Message(message)) if message.is_copy => {
                    self.add_copies(&run.iter().filter_map(as_copy).collect::<Vec<_>>());
                }
                Some(Entry::Message(message)) => self.add_message(message),
                Some(Entry::Rewind { record, target }) => self.rewind(record, target),
                Some(Entry::Other { record, record_type, is_known }) => {
                    self.other_records += 1;
                    let key = self.key(&format!("record:{}", self.other_records));
                    let at = AgentRecord::new(record, self.time, self.agent);
                    if *is_known {
                        self.conversation.keep(at, &key, record_type);
                    } else {
                        self.conversation.keep_unknown(at, &key, record_type);
                    }
                }
                None => {}
            }
        }
    }

    /// The key for one of the source's ids. Some are only times, which two agents can share.
    fn key(&self, id: &str) -> String {
        if self.agent == MAIN_AGENT { id.to_owned() } else { format!("{}/{id}", self.agent) }
    }

    fn add_message(&mut self, message: &Message) {
        self.time = message.time.or(self.time);
        let at = AgentRecord::new(&message.record, message.time, self.agent);
        let key = self.key(&message.id);
        match message.role {
            Role::User => self.add_user_message(at, &key, message),
            Role::Model => self.add_response(at, &key, message),
            Role::InPlaceOfModel => {
                let text = message.record.fields().text("content");
                self.conversation.context(at, &key, "notification", text);
            }
            Role::Notice => self.add_notice(at, &key, message.text()),
            Role::Unknown => {
                let record_type = message.record.fields().name("type");
                self.conversation.keep_unknown(
                    at,
                    &key,
                    record_type.as_deref().unwrap_or("untyped"),
                );
            }
        }
    }

    /// Adds the messages that replaced the history. Those after a summary only repeat earlier ones.
    fn add_copies(&mut self, copies: &[&Message]) {
        let Some(first) = copies.first() else { return };
        let at = AgentRecord::new(&first.record, first.time, self.agent);
        let key = self.key(&first.id);
        let is_summary = copies.get(1).is_some_and(|answer| answer.text() == ANSWER_TO_SUMMARY);
        // A list that is only shortened still starts with the summary of an earlier compression.
        if is_summary && self.summaries.insert(first.text()) {
            self.is_just_compressed = true;
            self.conversation.compaction(at, &key, None, Some(first.text()));
        } else {
            let texts = copies.iter().filter_map(|copy| copy.record.fields().text("content"));
            let text = texts.collect::<Vec<_>>().join("\n\n");
            for point in std::mem::take(&mut self.abandoned) {
                self.conversation.also_follow(self.agent, &point);
            }
            self.conversation.context(at, &key, "restored_history", Some(text));
        }
    }

    fn add_user_message(&mut self, at: AgentRecord<'_>, key: &str, message: &Message) {
        self.is_after_answer = false;
        self.add_late_results(at, message);
        match message.user_text() {
            // Nobody types to a subagent.
            Some(UserText::Prompt(prompt))
                if self.agent != MAIN_AGENT && !self.turns.is_empty() =>
            {
                self.conversation.context(at, key, "reminder", prompt.text);
            }
            Some(UserText::Prompt(prompt)) => {
                if !prompt.is_mid_turn && message.time.is_some() {
                    self.add_unnamed_subagents(message.time);
                }
                let point = self.conversation.point(self.agent);
                self.turns.insert(message.id.clone(), TurnStart { point, answers: self.answers });
                self.conversation.prompt(at, key, prompt);
            }
            Some(UserText::Command { command, output }) => {
                self.conversation.typed_command(at, key, &command, Some(output));
            }
            Some(UserText::Injected { context_type, text }) => {
                self.conversation.context(at, key, context_type, Some(text));
            }
            None => {}
        }
    }

    /// Adds the results in `message` that their calls' own records lack. Most only repeat those.
    fn add_late_results(&mut self, at: AgentRecord<'_>, message: &Message) {
        for part in message.record.fields().one_or_many("content") {
            let response = part.object().object("functionResponse");
            let Some(id) = response.name("id").map(|id| self.key(&id)) else { continue };
            if !self.conversation.has_call(&id) {
                // A command such as a skill's runs a tool that no model called.
                let key = format!("result:{id}");
                self.conversation.context(at, &key, "result_without_call", output_of(&[part]));
            } else if self.open_calls.remove(&id) {
                let end = match response.object("response").string("error").as_deref() {
                    Some("Response was lost or interrupted.") => CallEnd::Interrupted,
                    Some(_) => CallEnd::Failed,
                    None => CallEnd::NotRecorded,
                };
                self.add_unnamed_subagents(message.time);
                let result =
                    CallResult { end, output: output_of(&[part]), ..CallResult::default() };
                self.conversation.result(at, &id, result);
            }
        }
    }

    fn add_response(&mut self, at: AgentRecord<'_>, key: &str, message: &Message) {
        // Older versions add to a message the calls of later responses that have no text. The calls
        // of one response are stamped together, when the last of them ends.
        const MAX_SPREAD_MILLIS: i64 = 100;
        self.is_just_compressed = false;
        let response = message.response();
        // If a notice comes before a response's calls end, the client puts them in a new message.
        if self.is_after_answer && response.is_inferred {
            self.answers -= usize::from(!message.calls.is_empty());
        } else {
            self.answers += usize::from(message.calls.is_empty());
            self.conversation.response(at, key, response);
        }
        self.is_after_answer = message.calls.is_empty();
        let millis = |call: &JsonRecord| call.fields().time().map(|time| time.millis());
        let are_together = |a: &JsonRecord, b: &JsonRecord| {
            millis(a).zip(millis(b)).is_none_or(|(a, b)| b - a <= MAX_SPREAD_MILLIS)
        };
        let mut start = message.time;
        let batches = if message.has_scheduled_calls {
            vec![&message.calls[..]]
        } else {
            message.calls.chunk_by(are_together).collect()
        };
        for (number, calls) in batches.into_iter().enumerate() {
            if number > 0 {
                start = calls.first().and_then(|call| call.fields().time());
                let at = AgentRecord::new(&message.record, start, self.agent);
                let response = Response { is_inferred: true, ..Response::default() };
                self.conversation.response(at, &format!("{key}/{}", number + 1), response);
            }
            self.add_calls(calls, start, message);
        }
    }

    /// Adds the calls that one response made at the time `start`, and then their results.
    fn add_calls(&mut self, calls: &[JsonRecord], start: Option<Timestamp>, message: &Message) {
        let mut added = Vec::new();
        for record in calls {
            let fields = record.fields();
            let id = self.key(fields.name("id").as_ref().unwrap_or(&message.id));
            let action = action_of(&fields);
            added.push((id.clone(), matches!(action, ToolAction::Delegate), record));
            let name = fields.name("name").unwrap_or_default();
            let input = fields.get("args").map(|arguments| arguments.json().to_owned());
            let call = Call { id, name, input, action, is_run_by_server: false };
            self.conversation.call(AgentRecord::new(record, start, self.agent), call);
        }
        for (id, is_delegation, record) in added {
            let fields = record.fields();
            if !has_ended(&fields) {
                self.open_delegations.extend(is_delegation.then(|| (id.clone(), record.clone())));
                self.open_calls.insert(id);
                continue;
            }
            if is_delegation {
                self.add_subagent_of(&id, &fields, fields.time());
            }
            // A message that was made when its calls ended does not show how long they took.
            let end = fields.time().filter(|end| Some(*end) > start);
            let at = AgentRecord::new(record, end, self.agent);
            self.conversation.result(at, &id, result_of(&fields));
        }
    }

    fn add_notice(&mut self, at: AgentRecord<'_>, key: &str, text: String) {
        const OF_COMPRESSION: [&str; 2] =
            ["Context compressed from ", "IMPORTANT: This conversation approached the input token"];
        let record_type = at.origin.record.fields().kind();
        let is_of_compression = OF_COMPRESSION.iter().any(|opening| text.starts_with(opening));
        if record_type == "error" {
            let error_type = if text.contains("[API Error") { "api_error" } else { "client_error" };
            self.conversation.error(at, key, error_type, Some(text));
        } else if ["Request cancelled.", "User cancelled the request."].contains(&text.as_str()) {
            self.conversation.interruption(at, key, Some(text));
        } else if is_of_compression && !self.is_just_compressed {
            self.conversation.compaction(at, key, Some("auto"), None);
        } else {
            self.conversation.keep(at, key, &record_type);
        }
    }

    /// Goes back to before the prompt `target`, if a person asked for that.
    ///
    /// The client writes the same record when it drops a turn that failed or was stopped. Such a turn
    /// has no answer, and later steps still follow it.
    fn rewind(&mut self, record: &JsonRecord, target: &str) {
        let at = AgentRecord::new(record, self.time, self.agent);
        self.conversation.keep(at, &self.key(&format!("rewind:{target}")), "$rewindTo");
        if let Some(turn) = self.turns.get(target).filter(|turn| turn.answers < self.answers) {
            self.abandoned.push(self.conversation.point(self.agent));
            self.conversation.go_back(self.agent, &turn.point);
        }
    }
}
