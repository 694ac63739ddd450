//! Makes the steps of a session's messages, apart from the answers of a model.

use foldhash::HashMap;
use serde_json::json;

use super::agent::{Agent, Request};
use super::children::Children;
use super::keys::MessageKeys;
use super::session::{Message, Session, plain_id, time_at, time_in};
use crate::event::Timestamp;
use crate::import::formats::common::texts::as_paragraphs;
use crate::import::formats::conversation::{
    AgentRecord, Conversation, MAIN_AGENT, Prompt, Rewriting,
};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;

/// All the text of the message that comes before a command which a person typed.
const TYPED_COMMAND_NOTICE: &str = "The following tool was executed by the user";

/// The conversation of `session` and its descendants, for a log that has the `known` messages.
pub(super) fn read_conversation(
    session: Session,
    children: Vec<Session>,
    known: MessageKeys,
) -> Conversation {
    let rewriting = Rewriting { deletes_abandoned_steps: true, ..Rewriting::default() };
    let keys = known.of_messages(&session);
    let mut reader = Reader {
        conversation: Conversation::new(rewriting),
        children: Children::new(&session.id, children),
        known,
        last_calls: HashMap::default(),
    };
    let mut agent = Agent::new(MAIN_AGENT, session, keys);
    while reader.read_next(&mut agent) {}
    reader.read_children_until(&agent, None);
    reader.keep_title(&agent.session);
    reader.conversation
}

pub(super) struct Reader {
    pub(super) conversation: Conversation,
    pub(super) children: Children,
    pub(super) known: MessageKeys,
    /// For each subagent, the id of the last call that gave it work.
    pub(super) last_calls: HashMap<String, String>,
}

/// A message that is being read.
#[derive(Clone, Copy)]
pub(super) struct Current<'a> {
    pub(super) agent: &'a Agent,
    pub(super) message: &'a Message,
    pub(super) key: &'a str,
    /// Whether a later answer has begun, so that this can change no more.
    pub(super) is_past: bool,
}

impl<'a> Current<'a> {
    /// The message itself, at the time when it began.
    pub(super) fn start(self) -> AgentRecord<'a> {
        let time = self.message.created.or_else(|| time_at(&self.message.info.fields(), "_ts"));
        AgentRecord::new(&self.message.info, time, &self.agent.id)
    }

    /// One of its parts, at `time` if that is known.
    pub(super) fn at(self, part: &'a JsonRecord, time: Option<Timestamp>) -> AgentRecord<'a> {
        let time = time.or_else(|| time_at(&part.fields(), "_ts")).or(self.message.created);
        AgentRecord::new(part, time, &self.agent.id)
    }
}

impl Reader {
    /// Reads the next message of `agent`. False if there is none.
    pub(super) fn read_next(&mut self, agent: &mut Agent) -> bool {
        let Some(message) = agent.session.messages.get(agent.next) else { return false };
        if message.created.is_some() {
            self.read_children_until(agent, message.created);
        }
        let is_past = Some(agent.next) < agent.last_answer;
        let current = Current { agent, message, key: &agent.keys[agent.next], is_past };
        let (at, key, info) = (current.start(), current.key, message.info.fields());
        let folder =
            info.object("path").string("cwd").or(info.object("location").string("directory"));
        if let Some(folder) = folder.or(agent.session.folder.clone().filter(|_| agent.next == 0)) {
            self.conversation.place(at, &format!("{key}:place"), folder, None);
        }
        let mut request = Request::Reply;
        match message.role().as_str() {
            "assistant" => {
                self.read_answer(current, agent.request);
                agent.busy_until = message.completed();
            }
            "user" if agent.is_next_queued() => {
                for (number, part) in (1..).zip(&message.parts) {
                    let key = format!("{key}:queued{number}");
                    self.conversation.keep(current.at(part, None), &key, "queued_part");
                }
            }
            "user" => request = self.read_request(current),
            role => self.read_other(current, role, &info),
        }
        (agent.next, agent.request) = (agent.next + 1, request);
        true
    }

    /// Keeps the first title that `session` is seen with, other than the one that it starts with.
    fn keep_title(&mut self, session: &Session) {
        let title = session.title.as_ref().filter(|title| !title.starts_with("New session - "));
        let Some((title, last)) = title.zip(session.messages.last()) else { return };
        let record = last.info.with_json(json!({ "name": title }).to_string());
        let at = AgentRecord::new(&record, session.end(), MAIN_AGENT);
        self.conversation.keep(at, &format!("title:{}", plain_id(&session.id)), "session_info");
    }

    /// Reads a message in the user's name, which the client may have written.
    fn read_request(&mut self, current: Current<'_>) -> Request {
        let Current { message, key, .. } = current;
        let (mut request, mut added, mut has_file) = (Request::Reply, Vec::new(), false);
        for (number, record) in (1..).zip(&message.parts) {
            let part = record.fields();
            match part.kind().as_str() {
                "text" if part.is_true("ignored") => self.keep_part(current, number, record),
                "text" => added.extend(part.string("text").filter(|_| part.is_true("synthetic"))),
                "subtask" => request = Request::Subtask,
                "compaction" => {
                    let trigger = if part.is_true("auto") { "auto" } else { "manual" };
                    request = Request::Compaction { trigger };
                }
                "file" => {
                    has_file = true;
                    let name = part.string("filename").or_else(|| part.string("mime"));
                    added.push(format!("[file: {}]", name.unwrap_or_default()));
                }
                _ => self.keep_part(current, number, record),
            }
        }
        let (at, text, context) = (current.start(), message.typed_text(), as_paragraphs(added));
        if text.is_some() || has_file {
            let is_mid_turn =
                message.created.is_some() && message.created < current.agent.busy_until;
            self.conversation.prompt(at, key, Prompt { text, context, is_mid_turn });
        } else if context.as_deref() == Some(TYPED_COMMAND_NOTICE) {
            request = Request::TypedCommand;
        } else if let Some(text) = context
            && !self.read_report_of_subagent(current, &text)
        {
            self.conversation.context(at, key, "reminder", Some(text));
        }
        request
    }

    /// Reads a [flat message](super::flat_messages) that has no parts, or one of an unknown role.
    fn read_other(&mut self, current: Current<'_>, role: &str, info: &RawObject<'_>) {
        let (at, key) = (current.start(), current.key);
        match role {
            "shell" => {
                let output = info.string("output").or(info.object("output").string("output"));
                let command = info.string("command").unwrap_or_default();
                self.conversation.typed_command(at, key, &command, output);
            }
            "compaction" if info.name("status").as_deref() == Some("running") => {}
            "compaction" => self.read_flat_compaction(current, info),
            // A turn can fail before any answer begins, as when its model is not known.
            "idle" if info.get("error").is_some() && !current.agent.is_after_error() => {
                self.read_error(current, info);
            }
            "agent-switched" | "model-switched" | "location-switched" | "idle" => {
                self.conversation.keep(at, &format!("{key}:record"), role);
            }
            _ => {
                let role = if role.is_empty() { "message" } else { role };
                self.conversation.keep_unknown(at, &format!("{key}:record"), role);
                for (number, part) in (1..).zip(&current.message.parts) {
                    let key = format!("{key}:part{number}");
                    self.conversation.keep(current.at(part, None), &key, &part.fields().kind());
                }
            }
        }
    }

    /// Keeps a part that makes no step.
    pub(super) fn keep_part(&mut self, current: Current<'_>, number: usize, record: &JsonRecord) {
        let part = record.fields();
        let at = current.at(record, time_in(&part, "created"));
        let key = format!("{}:part{number}", current.key);
        match part.kind().as_str() {
            known @ ("agent" | "file" | "patch" | "retry" | "snapshot" | "text") => {
                self.conversation.keep(at, &key, known);
            }
            "" => self.conversation.keep_unknown(at, &key, "part"),
            unknown => self.conversation.keep_unknown(at, &key, unknown),
        }
    }
}
