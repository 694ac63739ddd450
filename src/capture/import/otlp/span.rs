//! One span, in any of the ways that exporters write it, and what the conventions say it is.

use base64::Engine;

use crate::capture::import::item::Origin;
use crate::capture::import::raw::{Object, Raw};
use crate::capture::import::transcript::Entry;
use crate::event::{Timestamp, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Model,
    Tool,
    Agent,
    Retrieval,
    /// Part of an agent's work, such as a chain, but no step of its own.
    Frame,
    Unrelated,
}

pub(super) struct Span<'a> {
    entry: &'a Entry,
    pub(super) raw: Raw<'a>,
    pub(super) trace: String,
    pub(super) id: String,
    pub(super) parent: Option<String>,
    pub(super) name: String,
    /// In nanoseconds.
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) role: Role,
    pub(super) failed: bool,
    pub(super) message: Option<String>,
    pub(super) conversation: Option<String>,
    pub(super) service: Option<String>,
    attributes: Attributes<'a>,
}

/// The resources in an export, whichever way it is wrapped.
pub(super) fn resources<'a>(export: &Object<'a>) -> Option<Raw<'a>> {
    let listed = |export: &Object<'a>| {
        ["resourceSpans", "batches", "resource_spans"].iter().find_map(|field| export.get(field))
    };
    listed(export).or_else(|| ["trace", "result"].iter().find_map(|it| listed(&export.object(it))))
}

/// Every span of an export; `None` for one without ids.
pub(super) fn spans<'a>(entry: &'a Entry) -> Vec<Option<Span<'a>>> {
    let mut spans = Vec::new();
    let listed = resources(&Object::parse(&entry.json)).map(Raw::items).unwrap_or_default();
    for resource in listed.into_iter().map(Raw::object) {
        let shared = Attributes::of(&resource.object("resource"));
        for scope in scopes(&resource) {
            let listed = scope.object().items("spans").into_iter();
            spans.extend(listed.map(|raw| Span::read(entry, raw, &shared)));
        }
    }
    spans
}

pub(super) fn scopes<'a>(resource: &Object<'a>) -> Vec<Raw<'a>> {
    let fields = ["scopeSpans", "instrumentationLibrarySpans", "scope_spans"];
    fields.iter().flat_map(|field| resource.items(field)).collect()
}

/// Protocol buffers let a writer name a field in either case.
fn field<'a>(span: &Object<'a>, camel: &str, snake: &str) -> Option<Raw<'a>> {
    span.get(camel).or_else(|| span.get(snake))
}

pub(super) fn trace_id(span: &Object<'_>) -> Option<String> {
    id(field(span, "traceId", "trace_id")?)
}

/// A 64-bit time does not survive a float, so it is read from its digits.
fn nanos(time: Option<Raw<'_>>) -> Option<u64> {
    let text = time?.json().trim_matches('"');
    text.parse().ok().or_else(|| text.parse::<f64>().ok().map(|nanos| nanos as u64))
}

pub(super) fn start(span: &Object<'_>) -> u64 {
    nanos(field(span, "startTimeUnixNano", "start_time_unix_nano")).unwrap_or(0)
}

pub(super) fn time(nanos: u64) -> Option<Timestamp> {
    Timestamp::from_millis((nanos / 1_000_000) as i64).filter(|_| nanos > 0)
}

/// In lower-case hex. Hex is tried first, because it is valid base64 too.
fn id(raw: Raw<'_>) -> Option<String> {
    let text = raw.as_string().filter(|text| text.len() <= 64)?;
    let hex = match text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => text.to_ascii_lowercase(),
        false => (base64::prelude::BASE64_STANDARD.decode(&text))
            .map_or_else(|_| text.clone(), const_hex::encode),
    };
    Some(hex).filter(|hex| hex.bytes().any(|digit| digit != b'0'))
}

impl<'a> Span<'a> {
    fn read(entry: &'a Entry, raw: Raw<'a>, resource: &Attributes<'a>) -> Option<Self> {
        let span = raw.object();
        let (attributes, status) = (Attributes::of(&span), span.object("status"));
        let (name, start) = (span.name("name").unwrap_or_default(), start(&span));
        let is_error = status.integer("code") == Some(2)
            || status.name("code").is_some_and(|code| code.to_ascii_uppercase().ends_with("ERROR"));
        let refused = name.starts_with("claude_code.")
            && attributes.text(&["success"]).is_some_and(|it| it == "false");
        let conversation = ["gen_ai.conversation.id", "session.id"];
        Some(Self {
            entry,
            raw,
            trace: trace_id(&span)?,
            id: id(field(&span, "spanId", "span_id")?)?,
            parent: field(&span, "parentSpanId", "parent_span_id").and_then(id),
            start,
            end: nanos(field(&span, "endTimeUnixNano", "end_time_unix_nano"))
                .unwrap_or(0)
                .max(start),
            role: role(&name, &attributes),
            failed: is_error || refused || attributes.get("error.type").is_some(),
            message: status.text("message"),
            conversation: attributes.name(&conversation).or_else(|| resource.name(&conversation)),
            service: resource.name(&["service.name"]),
            name,
            attributes,
        })
    }

    pub(super) fn key_of(&self, id: &str) -> String {
        format!("{}:{id}", self.trace)
    }

    pub(super) fn origin(&self, nanos: u64) -> Origin<'a> {
        Origin { entry: self.entry, time: time(nanos) }
    }

    pub(super) fn duration_ms(&self) -> Option<u64> {
        (self.start > 0).then(|| (self.end - self.start) / 1_000_000)
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        let count = |names: &[&str]| self.attributes.count(names);
        if self.name == "claude_code.llm_request" {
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
        self.attributes.name(&["gen_ai.response.model", "gen_ai.request.model", "llm.model_name"])
    }

    pub(super) fn tool_name(&self) -> String {
        let named = self.attributes.name(&["gen_ai.tool.name", "tool.name", "tool_name"]);
        named.unwrap_or_else(|| self.name_after("execute_tool"))
    }

    pub(super) fn agent_name(&self) -> String {
        let named = self.attributes.name(&["gen_ai.agent.name", "agent.name"]);
        named.unwrap_or_else(|| self.name_after("invoke_agent"))
    }

    /// Some writers name a span after its input, which is content; then this is empty.
    fn name_after(&self, operation: &str) -> String {
        let name = self.name.trim_start_matches(operation).trim();
        let is_plain = name.chars().all(|it| it.is_alphanumeric() || "_-.: ".contains(it));
        if is_plain && name.split(' ').nth(3).is_none() { name.to_owned() } else { String::new() }
    }

    pub(super) fn input(&self) -> Option<String> {
        let names = [
            "gen_ai.tool.call.arguments",
            "gen_ai.input.messages",
            "input.value",
            "gen_ai.prompt",
            "user_prompt",
        ];
        let listed = || self.attributes.flattened(&["gen_ai.prompt.", "llm.input_messages."]);
        self.attributes.text(&names).or_else(listed)
    }

    pub(super) fn output(&self) -> Option<String> {
        let names = [
            "gen_ai.tool.call.result",
            "gen_ai.output.messages",
            "output.value",
            "gen_ai.completion",
        ];
        let prefixes = ["gen_ai.completion.", "llm.output_messages.", "retrieval.documents."];
        self.attributes.text(&names).or_else(|| self.attributes.flattened(&prefixes))
    }
}

fn role(name: &str, attributes: &Attributes<'_>) -> Role {
    let operation = attributes.name(&["gen_ai.operation.name"]);
    let kind = attributes.name(&["openinference.span.kind"]).map(|kind| kind.to_ascii_uppercase());
    match (name, operation.as_deref(), kind.as_deref()) {
        ("claude_code.tool", ..) | (_, Some("execute_tool"), _) | (.., Some("TOOL")) => Role::Tool,
        ("claude_code.llm_request", ..) => Role::Model,
        _ if name.starts_with("claude_code.") => Role::Frame,
        (_, None, _) if attributes.get("gen_ai.tool.name").is_some() => Role::Tool,
        (_, Some("chat" | "generate_content" | "text_completion" | "embeddings"), _)
        | (.., Some("LLM" | "EMBEDDING")) => Role::Model,
        (_, Some("invoke_agent"), _) | (.., Some("AGENT")) => Role::Agent,
        (_, Some("retrieval"), _) | (.., Some("RETRIEVER")) => Role::Retrieval,
        (_, None, None) => Role::Unrelated,
        _ => Role::Frame,
    }
}

/// Each key, with the value inside its `AnyValue`.
struct Attributes<'a>(Vec<(&'a str, Raw<'a>)>);

impl<'a> Attributes<'a> {
    fn of(holder: &Object<'a>) -> Self {
        let pair = |pair: Raw<'a>| {
            let pair = pair.object();
            let value = pair.get("value")?;
            Some((
                pair.get("key")?.json().trim_matches('"'),
                value.object().only().unwrap_or(value),
            ))
        };
        Self(holder.items("attributes").into_iter().filter_map(pair).collect())
    }

    fn get(&self, key: &str) -> Option<Raw<'a>> {
        self.0.iter().find(|(its, _)| *its == key).map(|(_, value)| *value)
    }

    fn text(&self, keys: &[&str]) -> Option<String> {
        keys.iter().filter_map(|key| self.get(key)).map(Raw::text).find(|text| !text.is_empty())
    }

    fn name(&self, keys: &[&str]) -> Option<String> {
        let mut name = self.text(keys).filter(|text| !text.starts_with('{'))?;
        name.truncate(name.floor_char_boundary(200));
        Some(name)
    }

    fn count(&self, keys: &[&str]) -> Option<u64> {
        keys.iter().find_map(|key| self.get(key)?.integer()?.try_into().ok())
    }

    /// The attributes that spell out a list, such as `gen_ai.prompt.0.role`, one a line.
    fn flattened(&self, prefixes: &[&str]) -> Option<String> {
        let line = |(key, value): &(&str, Raw<'_>)| {
            let place = prefixes.iter().find_map(|prefix| key.strip_prefix(prefix))?;
            Some(format!("{place}: {}\n", value.text()))
        };
        Some(self.0.iter().filter_map(line).collect::<String>()).filter(|text| !text.is_empty())
    }
}
