//! Takes a session's events in turn, and reads what people and the client said.

use foldhash::HashMap;

use super::known_subagents::Subagents;
use super::pending_calls::PendingCalls;
use super::record_types::is_kept;
use super::totals::Totals;
use crate::import::formats::common::counter::Counter;
use crate::import::formats::conversation::{
    AgentRecord, Conversation, MAIN_AGENT, Prompt, Rewriting,
};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;

/// An agent's latest call of a model, to which further events of its turn may belong.
pub(super) struct CurrentResponse {
    pub(super) key: String,
    /// The server's id for it.
    pub(super) id: Option<String>,
    pub(super) has_message: bool,
    pub(super) has_usage: bool,
}

/// The values of `errorType` that come from the model's server.
const API_ERRORS: [&str; 6] =
    ["query", "quota", "rate_limit", "context_limit", "authentication", "authorization"];

/// Reads the events of one file, in order.
#[derive(Default)]
pub(super) struct CopilotReader {
    pub(super) conversation: Conversation,
    pub(super) calls: PendingCalls,
    pub(super) subagents: Subagents,
    pub(super) totals: Totals,
    agents: HashMap<String, AgentState>,
    keys: Counter,
}

/// What the events so far have said of one agent.
#[derive(Default)]
pub(super) struct AgentState {
    /// The model that it was last known to use. Older versions do not name it in a message.
    pub(super) model: Option<String>,
    pub(super) response: Option<CurrentResponse>,
    /// Reasoning that came before the message that it belongs to.
    pub(super) thinking: Option<String>,
    /// Whether it has been notified of something, and has started no turn since.
    pub(super) is_notified: bool,
    /// Whether the tokens of the compaction that is under way have had an event of their own.
    pub(super) has_compaction_usage: bool,
    /// Its latest system prompt, which the client repeats for each turn.
    instructions: Option<String>,
}

/// An event, with the key of the step that it gives.
pub(super) struct SourceEvent<'a> {
    pub(super) at: AgentRecord<'a>,
    pub(super) key: &'a str,
    pub(super) data: RawObject<'a>,
}

impl CopilotReader {
    pub(super) fn new() -> Self {
        let rewriting = Rewriting { deletes_abandoned_steps: true, ..Rewriting::default() };
        Self { conversation: Conversation::new(rewriting), ..Self::default() }
    }

    pub(super) fn read(&mut self, record: &JsonRecord) {
        let fields = record.fields();
        // These only report progress. The client does not save them, but a program that drives it may.
        if fields.is_true("ephemeral") {
            return;
        }
        let (kind, data) = (fields.kind(), fields.object("data"));
        let key = self.keys.unique(&fields.name("id").unwrap_or_else(|| format!("event:{kind}")));
        let agent = self.subagents.agent_of(&fields, &data);
        let event =
            SourceEvent { at: AgentRecord::new(record, fields.time(), &agent), key: &key, data };
        if matches!(
            kind.as_str(),
            "user.message" | "assistant.turn_start" | "assistant.message" | "tool.execution_start"
        ) {
            self.ensure_working(event.at);
        }
        let (at, data) = (event.at, &event.data);
        match kind.as_str() {
            "user.message" => self.read_user_message(&event),
            "system.message" => self.read_instructions(&event),
            "system.notification" => self.read_notification(&event),
            "skill.context_delivered" | "session.mode_notice_delivered" => {
                self.conversation.context(at, &key, "instructions", data.text("content"));
            }
            "assistant.turn_start" | "assistant.turn_end" => {
                let state = self.state(&agent);
                (state.response, state.is_notified) = (None, false);
            }
            "assistant.reasoning" => self.read_reasoning(&event),
            "assistant.message" => self.read_response(&event),
            "session.usage_record" => self.read_usage(&event),
            "tool.user_requested" => self.read_typed_command(&event),
            "tool.execution_start" => self.read_call_start(&event),
            "tool.execution_complete" => self.read_result(&event),
            "subagent.started" => self.read_subagent_start(&event, fields.name("agentId")),
            "subagent.completed" => self.read_subagent_end(&event, !data.is_true("cancelled")),
            "subagent.failed" => self.read_subagent_end(&event, false),
            "session.error" => {
                let is_from_server = data.has("statusCode")
                    || data.name("errorType").is_some_and(|it| API_ERRORS.contains(&it.as_str()));
                let error_type = if is_from_server { "api_error" } else { "client_error" };
                self.conversation.error(at, &key, error_type, data.text("message"));
            }
            "abort" => match data.string("reason") {
                Some(reason) if reason == "autopilot_credit_limit" => {
                    self.conversation.error(at, &key, "turn_aborted", Some(reason));
                }
                reason => self.conversation.interruption(at, &key, reason),
            },
            known if is_kept(known) => {
                self.conversation.keep(at, &format!("record:{key}"), known);
                self.note(known, &event);
            }
            unknown => self.conversation.keep_unknown(at, &format!("record:{key}"), unknown),
        }
    }

    pub(super) fn state(&mut self, agent: &str) -> &mut AgentState {
        self.agents.entry(agent.to_owned()).or_default()
    }

    /// Takes from an event that is kept whole whatever bears on other steps.
    fn note(&mut self, kind: &str, event: &SourceEvent<'_>) {
        let SourceEvent { at, key, data } = event;
        let model =
            ["selectedModel", "newModel", "chosenModel"].iter().find_map(|it| data.name(it));
        if let Some(model) = model {
            self.state(at.agent).model = Some(model).filter(|model| model != "auto");
        }
        let context =
            if kind == "session.context_changed" { data.clone() } else { data.object("context") };
        if let Some(folder) = context.string("cwd") {
            self.conversation.place(*at, &format!("place:{key}"), folder, context.string("branch"));
        }
        match kind {
            "session.resume" if !data.is_true("sessionWasActive") => {
                self.totals.forget_partial_calls();
                self.conversation.set_permission_mode(None);
            }
            "session.info" if data.name("infoType").is_some_and(|it| it == "rewind") => {
                self.totals.forget_partial_calls();
                self.conversation.note_rewind(MAIN_AGENT);
            }
            "session.shutdown" => self.read_totals(event),
            "session.compaction_start" => self.state(at.agent).has_compaction_usage = false,
            "session.compaction_complete" => self.read_compaction(event),
            "session.permissions_changed" => {
                let allows_all = data.flag("allowAllPermissions");
                let older =
                    allows_all.map(|all| if all { "allow-all" } else { "manual" }.to_owned());
                self.conversation.set_permission_mode(data.name("mode").or(older));
            }
            "permission.requested" => self.calls.note_request(data),
            "permission.completed" => self.calls.note_decision(at.agent, data),
            _ => {}
        }
    }

    fn read_user_message(&mut self, SourceEvent { at, key, data }: &SourceEvent<'_>) {
        self.state(at.agent).response = None;
        let text = data.text("content").map(|text| without_time_at_end(&text).to_owned());
        let sent = data.string("transformedContent");
        let attachments = data.items("attachments");
        // Before it marked autopilot's messages, the client wrote them as prompts with nothing typed.
        let is_untyped = text.is_none() && attachments.is_empty() && sent.is_some();
        let is_task = match data.name("source") {
            Some(source) if source.starts_with("agent-") => at.agent != MAIN_AGENT,
            Some(source) => source == "user" || source.starts_with("command-"),
            None => true,
        };
        self.follow_sender(at.agent);
        if !is_task || is_untyped || data.is_true("isAutopilotContinuation") {
            return self.conversation.context(*at, key, "reminder", sent.or(text));
        }
        let added = sent.map(|sent| added_text(&sent, text.as_deref().unwrap_or_default()));
        let attachments = attachments.into_iter().map(|it| it.json().to_owned());
        let context: Vec<_> =
            added.into_iter().filter(|it| !it.is_empty()).chain(attachments).collect();
        let prompt = Prompt {
            text,
            context: (!context.is_empty()).then(|| context.join("\n")),
            is_mid_turn: matches!(data.name("delivery").as_deref(), Some("steering" | "queued")),
        };
        self.conversation.prompt(*at, key, prompt);
    }

    fn read_instructions(&mut self, SourceEvent { at, key, data }: &SourceEvent<'_>) {
        let text = data.text("content");
        let state = self.state(at.agent);
        if state.instructions != text {
            state.instructions.clone_from(&text);
            self.conversation.context(*at, key, "instructions", text);
        }
    }
}

/// `prompt` without the time, which early versions add to what was typed.
fn without_time_at_end(prompt: &str) -> &str {
    let start = prompt.strip_suffix("</current_datetime>");
    start.and_then(|it| it.rsplit_once("\n\n<current_datetime>")).map_or(prompt, |(typed, _)| typed)
}

/// What the client added to `prompt` when it `sent` it, apart from the time.
fn added_text(sent: &str, prompt: &str) -> String {
    let after_time =
        sent.strip_prefix("<current_datetime>").and_then(|it| it.split_once("</current_datetime>"));
    after_time.map_or(sent, |(_, rest)| rest).replacen(prompt, "", 1).trim().to_owned()
}
