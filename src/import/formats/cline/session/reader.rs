//! Makes steps of the messages in a session's documents.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::tools::{action_of, is_in_background, result_of};
use crate::event::Timestamp;
use crate::event::own::GapCause;
use crate::import::formats::cline::{between, time_of, usage_in};
use crate::import::formats::common::anthropic::blocks_of;
use crate::import::formats::conversation::{
    AgentRecord, Call, Conversation, MAIN_AGENT, Prompt, Response, Rewriting, Subagent, ToolAction,
};
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::JsonRecord;

/// A subagent that lies deeper is read as if no call had started it.
const MAX_DEPTH: usize = 16;
/// How the texts start that Cline puts in a user's message, and that nobody typed.
const NOT_TYPED: [&str; 4] = [
    "[TASK RESUMPTION]",
    "[SYSTEM]",
    "The user approved switching to act mode. Continue",
    END_OF_TASK,
];
/// What follows the messages that Cline has copied from a task of an older version.
const END_OF_TASK: &str = "Warning: this is a legacy conversation,";

/// The state of the reading of one session.
pub(super) struct SessionReader<'a> {
    conversation: Conversation,
    /// The subagents' documents that have not been read, oldest first.
    unread: Vec<Option<SubagentDocument<'a>>>,
    /// The positions in `unread` of the documents with each first prompt, and of each agent's.
    by_prompt: HashMap<String, VecDeque<usize>>,
    by_agent: HashMap<String, VecDeque<usize>>,
    seen_messages: HashSet<String>,
    /// For each agent, how many of its responses since its last prompt have had no tokens. `None`
    /// once one has had some.
    responses_without_usage: HashMap<String, Option<u64>>,
    depth: usize,
}

struct SubagentDocument<'a> {
    agent: &'a str,
    record: &'a JsonRecord,
    started: Option<Timestamp>,
    prompt: String,
}

/// The `text` or `thinking` of a message, as `kind` says.
fn text_of(message: &RawObject<'_>, kind: &str) -> Option<String> {
    let text = |block: RawJson<'_>| match block.as_string() {
        Some(text) => (kind == "text").then_some(text),
        None => Some(block.object()).filter(|block| block.kind() == kind)?.string(kind),
    };
    let texts: Vec<_> = blocks_of(message).into_iter().filter_map(text).collect();
    (!texts.is_empty()).then(|| texts.join("\n"))
}

/// What was typed, without the element that Cline puts around it.
fn typed_text(text: &str) -> &str {
    let inside =
        |tag: &str| between(text, &format!("<{tag}"), &format!("</{tag}>"))?.split_once('>');
    let typed = inside("user_input").or_else(|| inside("user_command")).map_or(text, |it| it.1);
    let notice = typed.trim_start().strip_prefix("<mode_notice>");
    notice.and_then(|it| it.split_once("</mode_notice>")).map_or(typed, |it| it.1).trim()
}

/// Keeps `json` as a record of its own. One that is not `is_known` is counted.
fn keep(
    steps: &mut Conversation,
    at: AgentRecord<'_>,
    key: &str,
    kind: &str,
    json: &str,
    is_known: bool,
) {
    let record = at.origin.record.with_json(json);
    let at = AgentRecord::new(&record, at.origin.time, at.agent);
    if is_known { steps.keep(at, key, kind) } else { steps.keep_unknown(at, key, kind) }
}

impl<'a> SessionReader<'a> {
    /// A reader for a session with these documents of subagents, each with its agent's id.
    pub(super) fn new(subagents: &'a [(String, JsonRecord)]) -> Self {
        let describe = |(agent, record): &'a (String, JsonRecord)| {
            let first = record.fields().items("messages").first()?.object();
            let prompt = typed_text(&text_of(&first, "text").unwrap_or_default()).to_owned();
            Some(SubagentDocument { agent, record, started: time_of(&first), prompt })
        };
        let mut documents: Vec<_> = subagents.iter().filter_map(describe).collect();
        documents.sort_by_key(|document| document.started);
        let mut by_prompt = HashMap::<_, VecDeque<_>>::default();
        let mut by_agent = by_prompt.clone();
        for (position, document) in documents.iter().enumerate() {
            by_prompt.entry(document.prompt.clone()).or_default().push_back(position);
            by_agent.entry(document.agent.to_owned()).or_default().push_back(position);
        }
        let rewriting = Rewriting { deletes_abandoned_steps: true, ..Rewriting::default() };
        Self {
            conversation: Conversation::new(rewriting),
            unread: documents.into_iter().map(Some).collect(),
            by_prompt,
            by_agent,
            seen_messages: HashSet::default(),
            responses_without_usage: HashMap::default(),
            depth: 0,
        }
    }

    /// Reads the main agent's document, with the two files beside it, which may be empty.
    pub(super) fn read_lead(
        &mut self,
        record: &JsonRecord,
        manifest: &RawObject<'_>,
        compaction: &RawObject<'_>,
    ) {
        let document = record.fields();
        let messages = document.items("messages");
        let started = messages.first().and_then(|first| time_of(&first.object()));
        let mut at = AgentRecord::new(record, started, MAIN_AGENT);
        if let Some(folder) = manifest.string("cwd") {
            let branch = manifest.object("metadata").object("git").string("branch");
            self.conversation.place(at, "place", folder, branch);
        }
        if let Some(prompt) = document.string("system_prompt") {
            keep(&mut self.conversation, at, "system_prompt", "system_prompt", &prompt, true);
        }
        let copied = messages.iter().position(|message| {
            message.json().contains(END_OF_TASK)
                && text_of(&message.object(), "text").is_some_and(|it| it.starts_with(END_OF_TASK))
        });
        let mut key = String::new();
        for (index, message) in messages.iter().enumerate() {
            at.origin.time = time_of(&message.object());
            key = key_of(at, index, &message.object());
            if Some(index) < copied {
                // The task's own folder has these, with their outcomes and tokens.
                self.conversation.context(
                    at,
                    &key,
                    "earlier_task",
                    message.object().text("content"),
                );
            } else {
                self.read_message(at, &key, *message);
            }
            if compaction.count("source_message_count") == Some(index as u64 + 1) {
                let summary = (compaction.items("messages").iter())
                    .find_map(|message| message.object().object("metadata").string("summary"));
                self.conversation.compaction(at, &format!("{key}:compaction"), None, summary);
            }
        }
        if manifest.string("status").is_some_and(|status| status == "cancelled") {
            at.origin.time = manifest.string("ended_at").and_then(|time| Timestamp::parse(&time));
            self.conversation.interruption(at, &format!("{key}:cancelled"), None);
        }
    }

    /// Reads the subagents that no call was found for, and returns all the steps.
    pub(super) fn finish(mut self) -> Conversation {
        for position in 0..self.unread.len() {
            let Some(document) = self.unread[position].take() else { continue };
            let at = AgentRecord::new(document.record, document.started, MAIN_AGENT);
            self.conversation.gap(at, GapCause::SubagentWithoutCall, document.agent);
            self.read_subagent(at, &document, Subagent::default());
        }
        self.conversation
    }

    fn read_subagent(
        &mut self,
        at: AgentRecord<'_>,
        document: &SubagentDocument<'_>,
        work: Subagent,
    ) {
        let fields = document.record.fields();
        let agent_type = work.agent_type.clone().or_else(|| fields.name("agent"));
        let work = Subagent { id: document.agent.to_owned(), agent_type, ..work };
        self.conversation.start_subagent(at, work);
        self.depth += 1;
        for (index, message) in fields.items("messages").into_iter().enumerate() {
            let at = AgentRecord::new(document.record, time_of(&message.object()), document.agent);
            self.read_message(at, &key_of(at, index, &message.object()), message);
        }
        self.depth -= 1;
    }

    fn read_message(&mut self, at: AgentRecord<'_>, key: &str, message: RawJson<'_>) {
        if !self.seen_messages.insert(key.to_owned()) {
            return;
        }
        let fields = message.object();
        let shown_as = fields.object("metadata").string("displayRole").unwrap_or_default();
        match (fields.string("role").unwrap_or_default().as_str(), shown_as.as_str()) {
            (_, "error") => self.conversation.error(at, key, "api_error", text_of(&fields, "text")),
            ("assistant", "system" | "status") => {
                self.conversation.context(at, key, "notification", text_of(&fields, "text"));
            }
            ("assistant", _) => self.read_response(at, key, &fields),
            ("user" | "tool", _) => self.read_user_text(at, key, &fields),
            _ => return keep(&mut self.conversation, at, key, "message", message.json(), false),
        }
        for (index, raw) in blocks_of(&fields).into_iter().enumerate() {
            let block = raw.object();
            match block.kind().as_str() {
                "tool_use" => self.read_call(at, &block),
                "tool_result" => {
                    let id = block.name("tool_use_id").unwrap_or_default();
                    self.conversation.result(at, &id, result_of(&block));
                }
                "" | "text" | "thinking" | "redacted_thinking" | "file" => {}
                kind => {
                    let (key, is_known) = (format!("{key}:{index}"), kind == "image");
                    keep(&mut self.conversation, at, &key, kind, raw.json(), is_known);
                }
            }
        }
    }

    fn read_user_text(&mut self, at: AgentRecord<'_>, key: &str, message: &RawObject<'_>) {
        let blocks: Vec<_> = blocks_of(message).into_iter().map(RawJson::object).collect();
        let has = |kind| blocks.iter().any(|block| block.kind() == kind);
        let text = text_of(message, "text");
        if text.is_none() && (has("tool_result") || !(has("file") || has("image"))) {
            return;
        }
        let metadata = message.object("metadata");
        let kind = metadata.string("kind").unwrap_or_default();
        if kind == "compaction_summary" {
            return self.conversation.compaction(
                at,
                key,
                None,
                metadata.string("summary").or(text),
            );
        }
        let typed = text.as_deref().map(typed_text);
        let is_typed = match metadata.count("userRunSpan") {
            Some(runs) => runs > 0,
            None => kind.is_empty() && metadata.get("displayRole").is_none(),
        };
        if !is_typed || typed.is_some_and(|it| NOT_TYPED.iter().any(|start| it.starts_with(start)))
        {
            return self.conversation.context(at, key, "reminder", text);
        }
        let mode = text.as_deref().and_then(|text| text.strip_prefix("<user_input mode=\""));
        let mode =
            ["act", "plan", "yolo"].into_iter().find(|it| mode.is_some_and(|m| m.starts_with(it)));
        if at.agent == MAIN_AGENT && mode.is_some() {
            self.conversation.set_permission_mode(mode.map(str::to_owned));
        }
        let files = blocks.iter().filter(|block| block.kind() == "file");
        let files: Vec<_> = files
            .flat_map(|file| [file.string("path"), file.string("content")])
            .flatten()
            .collect();
        let context = (!files.is_empty()).then(|| files.join("\n"));
        let prompt = Prompt { text: typed.map(str::to_owned), context, ..Prompt::default() };
        self.conversation.prompt(at, key, prompt);
        self.responses_without_usage.insert(at.agent.to_owned(), Some(0));
    }

    fn read_response(&mut self, at: AgentRecord<'_>, key: &str, message: &RawObject<'_>) {
        const NAMES: [&str; 4] =
            ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"];
        let model = message.object("modelInfo").name("id");
        let mut usage = usage_in(&message.object("metrics"), NAMES, true);
        let earlier = self.responses_without_usage.entry(at.agent.to_owned()).or_default();
        // Early versions put the tokens of a whole turn on its last response.
        let covered = earlier.filter(|count| *count > 0);
        *earlier = earlier.filter(|_| message.get("metrics").is_none()).map(|count| count + 1);
        let total = usage.take_if(|_| covered.is_some());
        let (text, thinking) = (text_of(message, "text"), text_of(message, "thinking"));
        let response =
            Response { model: model.clone(), usage, text, thinking, ..Response::default() };
        self.conversation.response(at, key, response);
        if let Some(total) = total {
            let count = covered.map(|count| count + 1);
            self.conversation.total(at, &format!("{key}:total"), model, total, count);
        }
    }

    fn read_call(&mut self, at: AgentRecord<'_>, block: &RawObject<'_>) {
        let (id, name) =
            (block.name("id").unwrap_or_default(), block.name("name").unwrap_or_default());
        let (input, arguments) = (block.get("input"), block.object("input"));
        let mut action = action_of(&name, input);
        // An agent that the user has configured is a tool with a name of its own.
        let may_delegate = matches!(action, ToolAction::Delegate | ToolAction::Unknown);
        let document = if may_delegate { self.take_document(&arguments) } else { None };
        if document.is_some() {
            action = ToolAction::Delegate;
        }
        let input = input.map(|input| input.as_string().unwrap_or_else(|| input.json().to_owned()));
        let ends_turn = ["submit_and_exit", "attempt_completion"].contains(&name.as_str());
        self.conversation.call(at, Call { id: id.clone(), name, input, action, ..Call::default() });
        if ends_turn {
            self.conversation.end_turn_with(&id);
        }
        if let Some(document) = document {
            let is_in_background = is_in_background(&arguments);
            let work = Subagent { call: Some(id), is_in_background, ..Subagent::default() };
            self.read_subagent(at, &document, work);
        }
    }

    /// Takes the document of the subagent that a call with these arguments started. A document does
    /// not name its call, so it is found by its prompt, or else as the next of its teammate.
    fn take_document(&mut self, arguments: &RawObject<'_>) -> Option<SubagentDocument<'a>> {
        let task = arguments.string("task").or_else(|| arguments.string("prompt"))?;
        let teammate = arguments.string("agentId");
        let queue = match &teammate {
            _ if self.depth >= MAX_DEPTH => return None,
            Some(teammate) => self.by_agent.get_mut(teammate)?,
            None => self.by_prompt.get_mut(task.trim())?,
        };
        while let Some(&position) = queue.front() {
            // Cline may put a teammate's mail before its task.
            match &self.unread[position] {
                Some(document) if !document.prompt.contains(task.trim()) => return None,
                Some(_) => return self.unread[position].take(),
                None => queue.pop_front(),
            };
        }
        None
    }
}

fn key_of(at: AgentRecord<'_>, index: usize, message: &RawObject<'_>) -> String {
    let id = message.name("id").unwrap_or_else(|| format!("{}#{index}", at.agent));
    format!("message:{id}")
}
