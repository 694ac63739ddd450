//! Follows the tree of a session's entries, and reads those that are not messages.

use std::rc::Rc;

use foldhash::HashMap;

use super::subagent_files::SubagentFiles;
use super::usage::usage_of;
use crate::event::Timestamp;
use crate::import::formats::common::counter::Counter;
use crate::import::formats::conversation::{
    AgentRecord, Conversation, MAIN_AGENT, Point, Response,
};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;

/// The entries that no model is shown. The last three are oh-my-pi's.
#[rustfmt::skip]
const KEPT_TYPES: [&str; 11] = [
    "session", "model_change", "thinking_level_change", "custom", "label", "session_info",
    "entry_appended", "session_info_changed", "title", "mode_change", "ttsr_injection",
];

/// What `pi --mode json` prints to report progress. Its `message_end` has each message whole.
#[rustfmt::skip]
const PROGRESS_PREFIXES: [&str; 11] = [
    "agent_", "turn_", "message_start", "message_update", "tool_execution_", "queue_update",
    "auto_retry_", "summarization_retry_", "bash_execution_update", "compaction_start",
    "thinking_level_changed",
];

/// Reads the records of one file, in order.
#[derive(Default)]
pub(super) struct PiReader {
    pub(super) conversation: Conversation,
    pub(super) subagents: SubagentFiles,
    /// The agent whose file it is.
    pub(super) agent: String,
    /// The id in the conversation of the latest call with each of the source's ids.
    pub(super) calls: HashMap<String, String>,
    /// The model that was last chosen, or that last answered.
    pub(super) model: Option<String>,
    /// When the entry before this one was written, if it is a tool's result.
    pub(super) result_time: Option<Timestamp>,
    keys: Counter,
    /// Where the conversation stood after each entry, by the entry's id.
    points: HashMap<String, Rc<Point>>,
    /// Where it stands. Entries that add no step share one, since it can list very many calls.
    point: Rc<Point>,
    /// Where it stood before the first entry.
    start: Rc<Point>,
    last_id: Option<String>,
}

impl PiReader {
    pub(super) fn new(subagents: SubagentFiles) -> Self {
        Self { subagents, agent: MAIN_AGENT.to_owned(), ..Self::default() }
    }

    /// A reader of the file of the subagent `id`, which `conversation` has started.
    pub(super) fn of_subagent(id: &str, conversation: Conversation) -> Self {
        let point = Rc::new(conversation.point(id));
        Self { conversation, agent: id.to_owned(), start: point.clone(), point, ..Self::default() }
    }

    pub(super) fn read(&mut self, record: &JsonRecord) {
        let entry = record.fields();
        let kind = entry.kind();
        if PROGRESS_PREFIXES.iter().any(|prefix| kind.starts_with(prefix)) {
            return;
        }
        let message = entry.object("message");
        let agent = self.agent.clone();
        let at = AgentRecord::new(record, entry.time().or_else(|| message.time()), &agent);
        if at.origin.time.is_some() {
            self.add_subagent_files(at.origin.time);
        }
        let key = self.key(&entry, &message);
        let left = self.point.clone();
        let steps_before = self.conversation.step_count();
        self.go_to_parent(&entry);
        match kind.as_str() {
            "message" | "message_end" => self.read_message(at, &key, &message),
            "branch_summary" => {
                // Older versions give as `fromId` the entry that they went back to.
                let named = entry.name("fromId").and_then(|id| self.points.get(&id));
                for abandoned in named.into_iter().chain([&left]) {
                    self.conversation.also_follow(&agent, abandoned);
                }
                self.summary_call(at, &key, &entry, "branch_summary");
                self.conversation.context(at, &key, "branch_summary", entry.text("summary"));
            }
            _ => self.read_other_entry(at, &key, &entry),
        }
        if self.conversation.step_count() > steps_before {
            self.point = Rc::new(self.conversation.point(&agent));
        }
        let is_result = message.name("role").is_some_and(|role| role == "toolResult");
        self.result_time = at.origin.time.filter(|_| is_result);
        if let Some(id) = entry.name("id") {
            self.points.insert(id.clone(), self.point.clone());
            self.last_id = Some(id);
        }
    }

    /// An entry's key, which is made of its kind and its time.
    ///
    /// Its id only tells apart those of one time: version 1 has none, and Pi writes random ones into
    /// such a file when it resumes it. A message's own time is also in what `--mode json` prints.
    fn key(&mut self, entry: &RawObject<'_>, message: &RawObject<'_>) -> String {
        let kind = match message.name("role") {
            Some(role) if role == "hookMessage" => "custom".to_owned(),
            role => role.unwrap_or_else(|| entry.kind()),
        };
        let time = message.time().or_else(|| entry.time()).map(|time| time.millis().to_string());
        let mut key = format!("{kind}:{}", time.unwrap_or_default());
        if self.agent != MAIN_AGENT {
            key.extend(["/", &self.agent]);
        }
        // A mere count could name another entry in a fork.
        match (self.keys.next(&key), entry.name("id")) {
            (1, _) => key,
            (_, Some(id)) => self.keys.unique(&format!("{key}/{id}")),
            (count, None) => format!("{key}/{count}"),
        }
    }

    /// Goes back, if `entry` does not follow the entry before it. An unknown parent may have been lost
    /// with a bad line, so the entry then follows all that came before.
    fn go_to_parent(&mut self, entry: &RawObject<'_>) {
        let point = match entry.name("parentId") {
            parent if parent == self.last_id || !entry.has("parentId") => None,
            Some(parent) => self.points.get(&parent).cloned(),
            None => Some(self.start.clone()),
        };
        if let Some(point) = point.filter(|point| !Rc::ptr_eq(point, &self.point)) {
            self.conversation.go_back(&self.agent, &point);
            (self.point, self.result_time) = (point, None);
        }
    }

    fn read_other_entry(&mut self, at: AgentRecord<'_>, key: &str, entry: &RawObject<'_>) {
        let kind = entry.kind();
        match kind.as_str() {
            "compaction" => {
                self.summary_call(at, key, entry, "compaction");
                self.conversation.compaction(at, key, None, entry.text("summary"));
            }
            "custom_message" => {
                self.conversation.context(at, key, "extension", entry.text("content"))
            }
            "context_edit" => match entry.get("replacement") {
                Some(replacement) => {
                    let text = replacement.object().get("content").unwrap_or(replacement).text();
                    self.conversation.context(at, key, "context_edit", Some(text));
                }
                None => self.conversation.keep(at, key, &kind),
            },
            "usage" => {
                let is_warming = entry.name("kind").is_some_and(|kind| kind == "cache_warm");
                let purpose = if is_warming { "cache_warm" } else { "extension" };
                self.side_call(at, key, entry, entry.name("model"), purpose);
            }
            known if KEPT_TYPES.contains(&known) => {
                if let Some(folder) = entry.string("cwd").filter(|_| known == "session") {
                    self.conversation.place(at, &format!("{key}:place"), folder, None);
                }
                self.model = entry.name("modelId").or(self.model.take());
                self.conversation.keep(at, key, known);
            }
            unknown => self.conversation.keep_unknown(at, key, unknown),
        }
    }

    /// Adds the call that wrote a summary. Pi uses the session's model, but an extension need not.
    fn summary_call(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        entry: &RawObject<'_>,
        purpose: &'static str,
    ) {
        let model = self.model.clone().filter(|_| !entry.is_true("fromHook"));
        self.side_call(at, key, entry, model, purpose);
    }

    /// Adds a call of a model that was no answer, if `owner` has the `usage` of one.
    pub(super) fn side_call(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        owner: &RawObject<'_>,
        model: Option<String>,
        purpose: &'static str,
    ) {
        if let usage @ Some(_) = usage_of(owner) {
            let response = Response { model, usage, purpose: Some(purpose), ..Response::default() };
            self.conversation.response(at, &format!("{key}:usage"), response);
        }
    }
}
