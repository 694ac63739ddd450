//! One message of a chat, and what its text is.

use super::tools::has_ended;
use crate::event::{Timestamp, Usage};
use crate::import::formats::conversation::{Prompt, Response};
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::JsonRecord;

/// Who wrote a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A person, or the client in a person's turn.
    User,
    Model,
    /// The client, in the model's turn.
    InPlaceOfModel,
    /// The client, for a person to read.
    Notice,
    Unknown,
}

/// A message, with the best that any of its states says.
pub(super) struct Message {
    pub(super) id: String,
    pub(super) role: Role,
    pub(super) time: Option<Timestamp>,
    /// The state that has its text as it was written.
    pub(super) record: JsonRecord,
    /// Each of its tool calls, as it was when it ended. The client later shortens old results.
    pub(super) calls: Vec<JsonRecord>,
    /// Whether its calls were recorded before they ran, which shows that one response made them.
    pub(super) has_scheduled_calls: bool,
    usage: Option<Usage>,
    /// Whether it was put into the list in place of the history.
    pub(super) is_copy: bool,
    /// Whether it is known that nobody typed it.
    pub(super) is_injected: bool,
}

/// What the text of a message in a person's turn is.
pub(super) enum UserText {
    Prompt(Prompt),
    Command { command: String, output: String },
    Injected { context_type: &'static str, text: String },
}

impl Message {
    pub(super) fn new(id: String, record: JsonRecord) -> Self {
        let fields = record.fields();
        let is_of_model =
            ["model", "tokens", "toolCalls"].iter().any(|it| fields.get(it).is_some())
                || !fields.get("content").is_some_and(RawJson::is_array);
        let role = match fields.kind().as_str() {
            "user" => Role::User,
            "gemini" if is_of_model => Role::Model,
            "gemini" => Role::InPlaceOfModel,
            "info" | "warning" | "error" => Role::Notice,
            _ => Role::Unknown,
        };
        let mut message = Self {
            id,
            role,
            time: fields.time(),
            record: JsonRecord::default(),
            calls: Vec::new(),
            has_scheduled_calls: false,
            usage: None,
            is_copy: false,
            is_injected: false,
        };
        message.take_calls_and_tokens(&record);
        Self { record, ..message }
    }

    /// Takes what is new from a later state of the message.
    pub(super) fn merge(&mut self, later: JsonRecord) {
        self.take_calls_and_tokens(&later);
        // A list of parts is the text as it is sent again, which may have been cut.
        let has_plain_text = later.fields().get("content").is_some_and(|it| !it.is_array());
        if self.role == Role::Model && has_plain_text {
            self.record = later;
        }
    }

    fn take_calls_and_tokens(&mut self, state: &JsonRecord) {
        let fields = state.fields();
        self.usage = usage_of(&fields).or(self.usage);
        for (position, call) in fields.items("toolCalls").into_iter().enumerate() {
            self.has_scheduled_calls |= !has_ended(&call.object());
            match self.calls.get_mut(position) {
                Some(known) if has_ended(&known.fields()) => {}
                Some(known) => *known = state.with_json(call.json()),
                None => self.calls.push(state.with_json(call.json())),
            }
        }
    }

    pub(super) fn may_be_copy(&self) -> bool {
        matches!(self.role, Role::User | Role::InPlaceOfModel)
    }

    pub(super) fn is_session_context(&self) -> bool {
        self.role == Role::User && self.text().starts_with("<session_context>")
    }

    /// The first of the workspace's folders, if this is the message that lists them.
    pub(super) fn workspace(&self) -> Option<String> {
        let text = self.is_session_context().then(|| self.text())?;
        let (_, folders) = text.split_once("**Workspace Directories:**")?;
        Some(folders.lines().nth(1)?.trim().strip_prefix("- ")?.to_owned())
    }

    /// Its parts that are text, joined.
    pub(super) fn text(&self) -> String {
        self.record.fields().one_or_many("content").into_iter().filter_map(text_of).collect()
    }

    pub(super) fn response(&self) -> Response {
        let fields = self.record.fields();
        let thought = |thought: RawJson<'_>| {
            let parts = ["subject", "description"].map(|name| thought.object().string(name));
            parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
        };
        let thoughts: Vec<_> = fields.items("thoughts").into_iter().map(thought).collect();
        let text = self.text();
        Response {
            model: fields.name("model"),
            usage: self.usage,
            // The client starts a new message for calls whose response is no longer the last one.
            is_inferred: self.usage.is_none() && text.is_empty() && thoughts.is_empty(),
            text: Some(text),
            thinking: Some(thoughts.join("\n\n")),
            purpose: None,
        }
    }

    /// Tells what a person typed from what the client added. `None` if it has only results of calls.
    pub(super) fn user_text(&self) -> Option<UserText> {
        let fields = self.record.fields();
        let (results, parts): (Vec<_>, Vec<_>) = fields
            .one_or_many("content")
            .into_iter()
            .partition(|part| part.object().has("functionResponse"));
        let whole = |part: RawJson<'_>| text_of(part).unwrap_or_else(|| part.json().to_owned());
        let text: String = parts.iter().copied().map(whole).collect();
        if text.is_empty() {
            return None;
        }
        if let Some(hint) = text.strip_prefix("User steering update:\n<user_input>\n")
            && let Some((hint, _)) = hint.rsplit_once("\n</user_input>")
        {
            let text = Some(hint.to_owned());
            return Some(UserText::Prompt(Prompt { text, context: None, is_mid_turn: true }));
        }
        let is_untyped = self.is_injected || !results.is_empty();
        if let Some(context_type) = injected_type(&text).or(is_untyped.then_some("reminder")) {
            return Some(UserText::Injected { context_type, text });
        }
        if let Some(command) = typed_command(&text) {
            return Some(command);
        }
        let shown: String =
            fields.one_or_many("displayContent").into_iter().filter_map(text_of).collect();
        let typed = if shown.is_empty() { typed_start(&self.text()).to_owned() } else { shown };
        let context = text.strip_prefix(&typed).unwrap_or(&text).trim_start().to_owned();
        let context = Some(context).filter(|context| !context.is_empty());
        Some(UserText::Prompt(Prompt { text: Some(typed), context, is_mid_turn: false }))
    }
}

fn text_of(part: RawJson<'_>) -> Option<String> {
    part.as_string().or_else(|| part.object().get("text")?.as_string())
}

/// The API counts cached tokens within the input, and thoughts and its own tools' prompts apart.
fn usage_of(message: &RawObject<'_>) -> Option<Usage> {
    let tokens = message.object("tokens");
    let count = |name| tokens.count(name);
    let extra = |name| count(name).unwrap_or(0);
    let usage = Usage {
        input: count("input").map(|input| input.saturating_sub(extra("cached")) + extra("tool")),
        output: count("output").map(|output| output + extra("thoughts")),
        cache_read: count("cached"),
        ..Usage::default()
    };
    (usage != Usage::default()).then_some(usage)
}

/// The type of context that `text` is, if it starts as one of the client's own messages does.
fn injected_type(text: &str) -> Option<&'static str> {
    const OPENINGS: [(&str, &str); 9] = [
        ("<session_context>", "instructions"),
        ("<hook_context>", "reminder"),
        ("Here is the user's editor context", "reminder"),
        ("Here is a summary of changes in the user's editor context", "reminder"),
        ("System: Please continue.", "reminder"),
        ("System: Potential loop detected.", "reminder"),
        ("[System: You ", "reminder"),
        ("User has manually exited Plan Mode.", "notification"),
        ("[Function Response: ", "notification"),
    ];
    OPENINGS.iter().find(|(opening, _)| text.starts_with(opening)).map(|(_, name)| *name)
}

/// `text` up to the first thing that the client adds to a prompt.
fn typed_start(text: &str) -> &str {
    const ADDITIONS: [&str; 5] = [
        "\n--- Content from referenced ",
        "<hook_context>",
        "\n<system_note>",
        // Gemini Code Assist adds these.
        "\nCurrent File Path:\n```",
        "\n\nUser Selected Files:\n- ",
    ];
    let end = ADDITIONS.iter().filter_map(|addition| text.find(addition)).min();
    &text[..end.unwrap_or(text.len())]
}

/// Reads the message in which the client tells the model of a command typed after `!`.
fn typed_command(text: &str) -> Option<UserText> {
    let rest = text.strip_prefix("I ran the following shell command:\n```sh\n")?;
    let (command, output) =
        rest.split_once("\n```\n\nThis produced the following result:\n```\n")?;
    let unescaped = |text: &str| text.replace("\\`", "`").replace("\\\\", "\\");
    let output = unescaped(output.strip_suffix("\n```")?);
    Some(UserText::Command { command: unescaped(command), output })
}
