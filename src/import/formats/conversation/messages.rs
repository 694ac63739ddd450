//! What people, clients and models said: prompts, injected text, responses, errors and compactions.

use super::state::{AgentRecord, Conversation};
use crate::event::{Kind, Usage};
use crate::import::output::event::numbered;

/// A message that a person typed, or the task that a subagent was given.
#[derive(Default)]
pub(in crate::import::formats) struct Prompt {
    pub(in crate::import::formats) text: Option<String>,
    /// What the client put before the model with it, such as the text of a file.
    pub(in crate::import::formats) context: Option<String>,
    /// Whether it was typed while the agent worked.
    pub(in crate::import::formats) is_mid_turn: bool,
}

/// One call of a model, or a further part of one.
#[derive(Default)]
pub(in crate::import::formats) struct Response {
    pub(in crate::import::formats) model: Option<String>,
    /// `None` if the source does not record it.
    pub(in crate::import::formats) usage: Option<Usage>,
    pub(in crate::import::formats) text: Option<String>,
    pub(in crate::import::formats) thinking: Option<String>,
    /// What the client called the model for, if that was not to answer, such as `compaction`.
    pub(in crate::import::formats) purpose: Option<&'static str>,
    /// Whether the source does not show where one call ends and the next begins.
    pub(in crate::import::formats) is_inferred: bool,
}

impl Conversation {
    pub(in crate::import::formats) fn prompt(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        prompt: Prompt,
    ) {
        let step = at
            .origin
            .event(Kind::TaskAssigned, key)
            .set("mid_turn", prompt.is_mid_turn.then_some(true))
            .content("prompt", prompt.text)
            .content("context", prompt.context);
        self.step(at, step);
    }

    /// Adds text that the model was shown, and that nobody typed as a prompt.
    ///
    /// The usual types are `instructions`, `reminder`, `notification` and `command`, which is for a
    /// command to the client, such as `/model`.
    pub(in crate::import::formats) fn context(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        context_type: &str,
        text: Option<String>,
    ) {
        self.step(at, at.origin.context(key, context_type, text));
    }

    /// Notes that a person stopped the agent.
    pub(in crate::import::formats) fn interruption(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        text: Option<String>,
    ) {
        self.context(at, key, "interruption", text);
    }

    /// Adds a shell command that a person typed into the client, and what it printed.
    pub(in crate::import::formats) fn typed_command(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        command: &str,
        output: Option<String>,
    ) {
        let step = at.origin.context(key, "shell_command", Some(command.to_owned()));
        self.step(at, step.content("output", output));
    }

    /// Adds a call of a model, to which the agent's next tool calls belong.
    ///
    /// If `key` has been used, this is a further part of that response: its texts are added unless
    /// they are repeats, and its tokens count if they are more.
    pub(in crate::import::formats) fn response(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        response: Response,
    ) {
        let step = at
            .origin
            .event(Kind::LlmCalled, key)
            .set("model", response.model)
            .set("purpose", response.purpose)
            .set("inferred", response.is_inferred.then_some(true));
        self.step(at, step);
        self.agent(at.agent).response = Some(key.to_owned());
        for (name, text) in [("thinking", response.thinking), ("text", response.text)] {
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                self.add_text(at, key, name, text);
            }
        }
        if let Some(usage) = response.usage {
            self.push(at.origin.amendment(key, "").set("usage", usage));
        }
    }

    /// Adds `text` to the response `key` under the first free variant of `name`.
    fn add_text(&mut self, at: AgentRecord<'_>, key: &str, name: &str, text: String) {
        // The bound keeps a response of very many parts from taking quadratic time.
        const MAX_PARTS: usize = 200;
        for number in 1..=MAX_PARTS {
            let name = numbered(name, number);
            let part_key = format!("{key}:{name}");
            let Some(position) = self.positions.get(&part_key) else {
                return self.push(at.origin.amendment(key, part_key).content(&name, Some(text)));
            };
            let Some(part) = self.events[*position].content.first_mut() else { continue };
            if part.text == text {
                return;
            } else if number == MAX_PARTS {
                part.text.extend(["\n", &text]);
            }
        }
    }

    /// Adds the tokens of all the calls of `model` since the last such total, where the source has
    /// them only as a sum. The responses that it covers must have none of their own.
    pub(in crate::import::formats) fn total(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        model: Option<String>,
        usage: Usage,
        call_count: Option<u64>,
    ) {
        let step = at.origin.custom("turn_completed", key).set("model", model);
        self.step(at, step.set("usage", usage).set("call_count", call_count));
    }

    /// Adds an error of the client or of the model's server, which is an `api_error`.
    pub(in crate::import::formats) fn error(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        error_type: &str,
        message: Option<String>,
    ) {
        let step = at.origin.event(Kind::ErrorOccurred, key).set("error_type", error_type);
        self.step(at, step.content("message", message));
    }

    /// Notes that the client replaced the conversation with `summary`. `trigger` is `auto` or `manual`.
    pub(in crate::import::formats) fn compaction(
        &mut self,
        at: AgentRecord<'_>,
        key: &str,
        trigger: Option<&str>,
        summary: Option<String>,
    ) {
        let step = at.origin.event(Kind::CheckpointSaved, key).set("checkpoint_type", "compaction");
        self.step(at, step.set("trigger", trigger));
        if summary.is_some() {
            self.context(at, &format!("{key}:summary"), "compaction_summary", summary);
        }
    }
}
