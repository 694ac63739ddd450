//! Reads spans, in any of the ways that exporters write them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::attributes::Attributes;
use super::conventions::Role;
use super::span_events::SpanEvents;
use super::text::SpanText;
use crate::error::Result;
use crate::event::{Digest, Drafter, Timestamp, Usage};
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::JsonRecord;
use crate::import::output::event::Origin;

const NANOS_PER_MILLI: u64 = 1_000_000;

/// Spans, by the id of their trace.
pub(super) type SpansByTrace = BTreeMap<String, Vec<Span>>;

/// All that the importer needs of a span. The receiver stores this while the span's trace is open.
#[derive(Serialize, Deserialize)]
pub(super) struct Span {
    /// The file and line of its export, for warnings.
    #[serde(skip)]
    location: JsonRecord,
    /// The id of its trace. This and the two ids after it are in lower-case hex.
    pub(super) trace: String,
    pub(super) id: String,
    pub(super) parent: Option<String>,
    /// Its name, if it is one of Claude Code's. Any other could be content.
    pub(super) name: String,
    /// Nanoseconds since 1970, or 0 if it is not known.
    pub(super) start: u64,
    /// Never before `start`.
    pub(super) end: u64,
    pub(super) role: Role,
    pub(super) failed: bool,
    /// Whether it says that permission for its parent's tool was refused.
    #[serde(default)]
    pub(super) refuses_parent: bool,
    pub(super) conversation: Option<String>,
    pub(super) service: Option<String>,
    pub(super) usage: Option<Usage>,
    pub(super) model: Option<String>,
    /// Empty unless it is a tool's span.
    pub(super) tool_name: String,
    /// Empty unless it is an agent's span.
    pub(super) agent_name: String,
    pub(super) input: Option<SpanText>,
    pub(super) output: Option<SpanText>,
    /// The message of its status.
    pub(super) message: Option<SpanText>,
    /// The model's system prompt.
    pub(super) instructions: Option<SpanText>,
    /// The attributes and events that went into none of the other fields.
    pub(super) details: Option<SpanText>,
    /// The whole span, for one that may turn out to be no step.
    pub(super) record: Option<SpanText>,
}

/// The list of resources in an export, whichever way it is wrapped.
pub(super) fn resources<'a>(export: &RawObject<'a>) -> Option<RawJson<'a>> {
    let list_in = |holder: &RawObject<'a>| {
        ["resourceSpans", "batches", "resource_spans"].iter().find_map(|field| holder.get(field))
    };
    let in_wrapper = || ["trace", "result"].iter().find_map(|field| list_in(&export.object(field)));
    list_in(export).or_else(in_wrapper)
}

/// The instrumentation scopes of a resource, each of which has a list of `spans`.
pub(super) fn scopes<'a>(resource: &RawObject<'a>) -> Vec<RawJson<'a>> {
    let fields = ["scopeSpans", "instrumentationLibrarySpans", "scope_spans"];
    fields.iter().flat_map(|field| resource.items(field)).collect()
}

/// Whether an export has its lists, and not something else in their places, which would hide spans.
pub(super) fn is_well_formed(export: &RawObject<'_>) -> bool {
    let is_list_or_absent =
        |holder: &RawObject<'_>, field| holder.get(field).is_none_or(RawJson::is_array);
    let is_sound = |resource: RawObject<'_>| {
        is_list_or_absent(&resource, "scopeSpans")
            && scopes(&resource).iter().all(|scope| is_list_or_absent(&scope.object(), "spans"))
    };
    resources(export).is_some_and(|resources| {
        resources.is_array() && resources.items().into_iter().map(RawJson::object).all(is_sound)
    })
}

/// Adds the spans of `export` to `traces`, and returns how many were left out for lack of ids.
pub(super) fn collect_spans(export: &JsonRecord, traces: &mut SpansByTrace) -> u64 {
    let mut rejected = 0;
    let resources = resources(&export.fields()).map(RawJson::items).unwrap_or_default();
    for resource in resources.into_iter().map(RawJson::object) {
        let resource_attributes = Attributes::of(&resource.object("resource"));
        for raw in scopes(&resource).into_iter().flat_map(|scope| scope.object().items("spans")) {
            match Span::read(export, raw, &resource_attributes) {
                Some(span) => traces.entry(span.trace.clone()).or_default().push(span),
                None => rejected += 1,
            }
        }
    }
    rejected
}

/// A field of a span, which protocol buffers let a writer name in either case.
fn field<'a>(span: &RawObject<'a>, camel_case: &str, snake_case: &str) -> Option<RawJson<'a>> {
    span.get(camel_case).or_else(|| span.get(snake_case))
}

pub(super) fn trace_id(span: &RawObject<'_>) -> Option<String> {
    hex_id(field(span, "traceId", "trace_id")?)
}

pub(super) fn start_nanos(span: &RawObject<'_>) -> u64 {
    field(span, "startTimeUnixNano", "start_time_unix_nano").and_then(nanos).unwrap_or(0)
}

/// Reads a time from its digits where it can, since 64 bits do not survive a float.
fn nanos(time: RawJson<'_>) -> Option<u64> {
    let text = time.json().trim_matches('"');
    text.parse().ok().or_else(|| text.parse::<f64>().ok().map(|nanos| nanos as u64))
}

/// The time `nanos` after 1970. `None` for 0, which stands for an unknown time.
pub(super) fn timestamp(nanos: u64) -> Option<Timestamp> {
    Timestamp::from_millis((nanos / NANOS_PER_MILLI) as i64).filter(|_| nanos > 0)
}

/// An id that was written in hex or base64, in lower-case hex. `None` if it is all zeros.
fn hex_id(raw: RawJson<'_>) -> Option<String> {
    let text = raw.as_string().filter(|text| text.len() <= 64)?;
    // Hex is tried first, because it is valid base64 too.
    let hex = if text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        text.to_ascii_lowercase()
    } else {
        BASE64_STANDARD.decode(&text).map_or(text, const_hex::encode)
    };
    hex.bytes().any(|digit| digit != b'0').then_some(hex)
}

impl Span {
    /// Reads the span `raw` of `export`. `None` if it lacks an id.
    fn read(export: &JsonRecord, raw: RawJson<'_>, resource: &Attributes<'_>) -> Option<Self> {
        const CONVERSATION: [&str; 2] = ["gen_ai.conversation.id", "session.id"];
        let span = raw.object();
        let mut attributes = Attributes::of(&span);
        let mut events = SpanEvents::read(&span, &mut attributes);
        let status = span.object("status");
        let name = span.name("name").unwrap_or_default();
        let is_claude_code = name.starts_with("claude_code.");
        let failed = status.integer("code") == Some(2)
            || status.name("code").is_some_and(|code| code.to_ascii_uppercase().ends_with("ERROR"))
            || attributes.get("error.type").is_some()
            || (is_claude_code
                && attributes.text(&["success"]).is_some_and(|text| text == "false"));
        let start = start_nanos(&span);
        let end =
            field(&span, "endTimeUnixNano", "end_time_unix_nano").and_then(nanos).unwrap_or(0);
        let role = attributes.role(&name);
        let is_surely_step = matches!(role, Role::Tool | Role::Retrieval);
        Some(Self {
            location: JsonRecord {
                file: export.file.clone(),
                line: export.line,
                json: String::new(),
            },
            trace: trace_id(&span)?,
            id: hex_id(field(&span, "spanId", "span_id")?)?,
            parent: field(&span, "parentSpanId", "parent_span_id").and_then(hex_id),
            start,
            end: end.max(start),
            role,
            failed,
            refuses_parent: name == "claude_code.tool.blocked_on_user"
                && attributes.text(&["decision"]).is_some_and(|decision| decision == "reject"),
            conversation: attributes.name(&CONVERSATION).or_else(|| resource.name(&CONVERSATION)),
            service: resource.name(&["service.name"]),
            usage: attributes.usage(&name),
            model: attributes.model(),
            tool_name: if role == Role::Tool { attributes.tool_name(&name) } else { String::new() },
            agent_name: if role == Role::Agent {
                attributes.agent_name(&name)
            } else {
                String::new()
            },
            input: attributes.input().or_else(|| events.input.take()).map(SpanText::Plain),
            output: attributes.output().or_else(|| events.output.take()).map(SpanText::Plain),
            message: status
                .text("message")
                .or_else(|| events.exception.take())
                .map(SpanText::Plain),
            instructions: attributes.text(&["gen_ai.system_instructions"]).map(SpanText::Plain),
            // This comes after all that looks an attribute up.
            details: [
                attributes.unused(),
                events.input,
                events.output,
                events.exception,
                events.other,
            ]
            .into_iter()
            .flatten()
            .reduce(|all, part| all + &part)
            .map(SpanText::Plain),
            record: (!is_surely_step).then(|| SpanText::Plain(raw.json().to_owned())),
            name: if is_claude_code { name } else { String::new() },
        })
    }

    /// The key of its step.
    pub(super) fn key(&self) -> String {
        format!("{}:{}", self.trace, self.id)
    }

    /// The key of its parent's step.
    pub(super) fn parent_key(&self) -> Option<String> {
        self.parent.as_ref().map(|parent| format!("{}:{parent}", self.trace))
    }

    /// The origin for an event of this span at the time `nanos`.
    pub(super) fn origin_at(&self, nanos: u64) -> Origin<'_> {
        Origin { record: &self.location, time: timestamp(nanos) }
    }

    pub(super) fn duration_ms(&self) -> Option<u64> {
        (self.start > 0).then(|| (self.end - self.start) / NANOS_PER_MILLI)
    }

    /// Masks its names and content, so that it can be written to disk.
    pub(super) fn mask(&mut self, drafter: &Drafter, keep_content: bool) -> Result<()> {
        let masker = drafter.masker();
        let names = [&mut self.name, &mut self.tool_name, &mut self.agent_name];
        for name in names.into_iter().chain(&mut self.model).chain(&mut self.service) {
            if let Some(masked) = masker.mask(name) {
                *name = masked;
            }
        }
        // A conversation's id is hashed instead, since a mask would make two conversations one.
        if let Some(id) = &mut self.conversation
            && (masker.mask(id).is_some() || id.contains('@'))
        {
            *id = Digest::of(id.as_bytes()).to_string();
        }
        let texts = [
            &mut self.input,
            &mut self.output,
            &mut self.message,
            &mut self.instructions,
            &mut self.details,
            &mut self.record,
        ];
        texts.into_iter().flatten().try_for_each(|text| text.mask(drafter, keep_content))
    }
}
