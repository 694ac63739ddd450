//! What a span's attributes mean, by the conventions of GenAI, OpenInference, OpenLLMetry, the
//! Vercel AI SDK and Claude Code.

use serde::{Deserialize, Serialize};

use super::attributes::Attributes;
use crate::event::Usage;
use crate::import::input::json::RawObject;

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
    /// It follows no known convention.
    Unrelated,
}

impl Attributes<'_> {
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
            (_, None, None) => self.role_by_library(span_name),
            _ => Role::Container,
        }
    }

    /// The role of a span that only the library which wrote it has a word for.
    fn role_by_library(&self, span_name: &str) -> Role {
        let operation = self.name(&["ai.operationId"]);
        let is_provider_call = |name: &str| {
            [".doGenerate", ".doStream", ".doEmbed"].iter().any(|ending| name.ends_with(ending))
        };
        match (operation.as_deref(), self.name(&["traceloop.span.kind"]).as_deref()) {
            (Some("ai.toolCall"), _) | (_, Some("tool")) => Role::Tool,
            (None, _) if span_name == "ai.toolCall" => Role::Tool,
            (Some(operation), _) if is_provider_call(operation) => Role::Model,
            (Some(_), _) | (_, Some(_)) => Role::Container,
            (None, None) => Role::Unrelated,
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
        // The AI SDK passes on what the provider said, and Anthropic counts cached input apart.
        let metadata = self.peek("ai.response.providerMetadata").unwrap_or_default();
        let metadata = RawObject::in_text(&metadata);
        let anthropic = metadata.object("anthropic");
        let input = count(&[
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.prompt_tokens",
            "llm.token_count.prompt",
            "ai.usage.inputTokens",
            "ai.usage.promptTokens",
            "ai.usage.tokens",
        ]);
        let output = count(&[
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
            "ai.usage.outputTokens",
            "ai.usage.completionTokens",
        ]);
        let read = count(&[
            "gen_ai.usage.cache_read.input_tokens",
            "gen_ai.usage.cache_read_input_tokens",
            "gen_ai.usage.input_tokens.cached",
            "llm.token_count.prompt_details.cache_read",
            "ai.usage.inputTokenDetails.cacheReadTokens",
            "ai.usage.cachedInputTokens",
        ])
        .or(anthropic.count("cacheReadInputTokens"))
        .or(metadata.object("openai").count("cachedPromptTokens"));
        let written = count(&[
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
            "gen_ai.usage.input_tokens.cache_write",
            "llm.token_count.prompt_details.cache_write",
            "ai.usage.inputTokenDetails.cacheWriteTokens",
        ])
        .or(anthropic.count("cacheCreationInputTokens"));
        let cached = read.unwrap_or(0).saturating_add(written.unwrap_or(0));
        let uncached = count(&["ai.usage.inputTokenDetails.noCacheTokens"])
            .or(anthropic.object("usage").count("input_tokens"))
            // An input that is less than its cached part cannot include that.
            .or(input.filter(|input| *input < cached || anthropic.has("cacheReadInputTokens")));
        match uncached {
            Some(_) => Some(Usage::from_buckets([uncached, output, read, written])),
            None => Usage::from_gross_input([input, output, read, written]),
        }
    }

    pub(super) fn model(&self) -> Option<String> {
        self.name(&[
            "gen_ai.response.model",
            "gen_ai.request.model",
            "llm.model_name",
            "ai.response.model",
            "ai.model.id",
        ])
    }

    pub(super) fn tool_name(&self, span_name: &str) -> String {
        let named = self.name(&[
            "gen_ai.tool.name",
            "tool.name",
            "tool_name",
            "ai.toolCall.name",
            "traceloop.entity.name",
        ]);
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
        let by_library = [
            "ai.toolCall.args",
            "ai.prompt.messages",
            "ai.prompt",
            "traceloop.entity.input",
            "tool_input",
            "full_command",
            "langfuse.observation.input",
            "mlflow.spanInputs",
        ];
        self.text(&names).or_else(listed).or_else(|| self.text(&by_library))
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
        let by_library = [
            "ai.toolCall.result",
            "ai.response.text",
            "ai.response.object",
            "ai.response.toolCalls",
            "ai.result.text",
            "traceloop.entity.output",
            "langfuse.observation.output",
            "mlflow.spanOutputs",
        ];
        self.text(&names).or_else(|| self.flattened(&prefixes)).or_else(|| self.text(&by_library))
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
