//! What a span's attributes mean, by the GenAI and OpenInference conventions.

use serde::{Deserialize, Serialize};

use crate::event::Usage;
use crate::import::input::json::{RawJson, RawObject};

/// What a span stands for in an agent's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    Model,
    Tool,
    Agent,
    Retrieval,
    /// Part of an agent's work, such as a chain, but no step of its own.
    #[serde(rename = "frame")]
    Container,
    /// It follows neither convention.
    Unrelated,
}

/// The attributes of a span or a resource: each key, with the value inside its `AnyValue`.
pub(super) struct Attributes<'a>(Vec<(&'a str, RawJson<'a>)>);

impl<'a> Attributes<'a> {
    pub(super) fn of(holder: &RawObject<'a>) -> Self {
        let pair = |pair: RawJson<'a>| {
            let pair = pair.object();
            let value = pair.get("value")?;
            Some((
                pair.get("key")?.json().trim_matches('"'),
                value.object().first_value().unwrap_or(value),
            ))
        };
        Self(holder.items("attributes").into_iter().filter_map(pair).collect())
    }

    pub(super) fn get(&self, key: &str) -> Option<RawJson<'a>> {
        self.0.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
    }

    /// The text of the first of `keys` that has any.
    pub(super) fn text(&self, keys: &[&str]) -> Option<String> {
        keys.iter().filter_map(|key| self.get(key)).map(RawJson::text).find(|text| !text.is_empty())
    }

    /// Like [`Attributes::text`], cut to 200 bytes, for a name that goes into the log itself.
    pub(super) fn name(&self, keys: &[&str]) -> Option<String> {
        let mut name = self.text(keys).filter(|text| !text.starts_with('{'))?;
        name.truncate(name.floor_char_boundary(200));
        Some(name)
    }

    fn count(&self, keys: &[&str]) -> Option<u64> {
        keys.iter().find_map(|key| self.get(key)?.integer()?.try_into().ok())
    }

    /// The attributes that spell out a list, such as `gen_ai.prompt.0.role`, one a line.
    fn flattened(&self, prefixes: &[&str]) -> Option<String> {
        let line = |(key, value): &(&str, RawJson<'_>)| {
            let index = prefixes.iter().find_map(|prefix| key.strip_prefix(prefix))?;
            Some(format!("{index}: {}\n", value.text()))
        };
        Some(self.0.iter().filter_map(line).collect::<String>()).filter(|text| !text.is_empty())
    }

    /// The role of the span that has these attributes and this name.
    pub(super) fn role(&self, span_name: &str) -> Role {
        let operation = self.name(&["gen_ai.operation.name"]);
        let kind = self.name(&["openinference.span.kind"]).map(|kind| kind.to_ascii_uppercase());
        match (span_name, operation.as_deref(), kind.as_deref()) {
            ("claude_code.tool", ..) | (_, Some("execute_tool"), _) | (.., Some("TOOL")) => {
                Role::Tool
            }
            ("claude_code.llm_request", ..) => Role::Model,
            _ if span_name.starts_with("claude_code.") => Role::Container,
            (_, None, _) if self.get("gen_ai.tool.name").is_some() => Role::Tool,
            (_, Some("chat" | "generate_content" | "text_completion" | "embeddings"), _)
            | (.., Some("LLM" | "EMBEDDING")) => Role::Model,
            (_, Some("invoke_agent"), _) | (.., Some("AGENT")) => Role::Agent,
            (_, Some("retrieval"), _) | (.., Some("RETRIEVER")) => Role::Retrieval,
            (_, None, None) => Role::Unrelated,
            _ => Role::Container,
        }
    }

    /// The tokens that the span reports.
    pub(super) fn usage(&self, span_name: &str) -> Option<Usage> {
        let count = |names: &[&str]| self.count(names);
        if span_name == "claude_code.llm_request" {
            let names =
                ["input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens"];
            let buckets = names.map(|name| count(&[name]));
            if buckets.iter().any(Option::is_some) {
                return Some(Usage::from_buckets(buckets));
            }
        }
        Usage::from_gross_input([
            count(&[
                "gen_ai.usage.input_tokens",
                "gen_ai.usage.prompt_tokens",
                "llm.token_count.prompt",
            ]),
            count(&[
                "gen_ai.usage.output_tokens",
                "gen_ai.usage.completion_tokens",
                "llm.token_count.completion",
            ]),
            count(&[
                "gen_ai.usage.cache_read.input_tokens",
                "gen_ai.usage.cache_read_input_tokens",
                "llm.token_count.prompt_details.cache_read",
            ]),
            count(&[
                "gen_ai.usage.cache_creation.input_tokens",
                "gen_ai.usage.cache_creation_input_tokens",
                "llm.token_count.prompt_details.cache_write",
            ]),
        ])
    }

    pub(super) fn model(&self) -> Option<String> {
        self.name(&["gen_ai.response.model", "gen_ai.request.model", "llm.model_name"])
    }

    pub(super) fn tool_name(&self, span_name: &str) -> String {
        let named = self.name(&["gen_ai.tool.name", "tool.name", "tool_name"]);
        named.unwrap_or_else(|| name_after(span_name, "execute_tool"))
    }

    pub(super) fn agent_name(&self, span_name: &str) -> String {
        let named = self.name(&["gen_ai.agent.name", "agent.name"]);
        named.unwrap_or_else(|| name_after(span_name, "invoke_agent"))
    }

    /// What the span was given: messages, a prompt or arguments.
    pub(super) fn input(&self) -> Option<String> {
        let names = [
            "gen_ai.tool.call.arguments",
            "gen_ai.input.messages",
            "input.value",
            "gen_ai.prompt",
            "user_prompt",
        ];
        let listed = || self.flattened(&["gen_ai.prompt.", "llm.input_messages."]);
        self.text(&names).or_else(listed)
    }

    /// What the span produced: messages, a result or documents.
    pub(super) fn output(&self) -> Option<String> {
        let names = [
            "gen_ai.tool.call.result",
            "gen_ai.output.messages",
            "output.value",
            "gen_ai.completion",
        ];
        let prefixes = ["gen_ai.completion.", "llm.output_messages.", "retrieval.documents."];
        self.text(&names).or_else(|| self.flattened(&prefixes))
    }
}

/// What follows `operation` in a span's name, if that is a few plain words. Otherwise it is empty.
///
/// Some writers name a span after its input, which is content.
fn name_after(span_name: &str, operation: &str) -> String {
    let name = span_name.trim_start_matches(operation).trim();
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "_-.: ".contains(letter));
    if is_plain && name.split(' ').nth(3).is_none() { name.to_owned() } else { String::new() }
}
