//! One span, in any of the ways that exporters write it.

use base64::Engine;
use serde::{Deserialize, Serialize};

use super::conventions::{Attributes, Role, role};
use crate::error::Result;
use crate::event::{Digest, Drafter, Timestamp, Usage};
use crate::import::item::{Origin, Text};
use crate::import::raw::{Object, Raw};
use crate::import::transcript::Entry;

#[derive(Serialize, Deserialize)]
pub(super) struct Span {
    /// Only its file and line.
    #[serde(skip)]
    place: Entry,
    pub(super) trace: String,
    pub(super) id: String,
    pub(super) parent: Option<String>,
    pub(super) name: String,
    /// In nanoseconds.
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) role: Role,
    pub(super) failed: bool,

    pub(super) conversation: Option<String>,
    pub(super) service: Option<String>,
    pub(super) usage: Option<Usage>,
    pub(super) model: Option<String>,
    pub(super) tool_name: String,
    pub(super) agent_name: String,
    pub(super) input: Option<Text>,
    pub(super) output: Option<Text>,
    pub(super) message: Option<Text>,
    /// The whole span, for one that may turn out to be no step.
    pub(super) record: Option<Text>,
}

/// The resources in an export, whichever way it is wrapped.
pub(super) fn resources<'a>(export: &Object<'a>) -> Option<Raw<'a>> {
    let listed = |export: &Object<'a>| {
        ["resourceSpans", "batches", "resource_spans"].iter().find_map(|field| export.get(field))
    };
    listed(export).or_else(|| ["trace", "result"].iter().find_map(|it| listed(&export.object(it))))
}

/// Whether it has its lists, and not something else in their places, which would hide spans.
pub(super) fn is_well_formed(export: &Object<'_>) -> bool {
    let is_list = |raw: Raw<'_>| raw.json().starts_with('[');
    let lists = |holder: &Object<'_>, field| holder.get(field).is_none_or(is_list);
    resources(export).filter(|it| is_list(*it)).is_some_and(|listed| {
        listed.items().into_iter().map(Raw::object).all(|resource| {
            lists(&resource, "scopeSpans")
                && scopes(&resource).iter().all(|it| lists(&it.object(), "spans"))
        })
    })
}

/// Every span of an export; `None` for one without ids.
pub(super) fn spans(entry: &Entry) -> Vec<Option<Span>> {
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

impl Span {
    fn read(entry: &Entry, raw: Raw<'_>, resource: &Attributes<'_>) -> Option<Self> {
        let span = raw.object();
        let (attributes, status) = (Attributes::of(&span), span.object("status"));
        let (name, start) = (span.name("name").unwrap_or_default(), start(&span));
        let is_error = status.integer("code") == Some(2)
            || status.name("code").is_some_and(|code| code.to_ascii_uppercase().ends_with("ERROR"));
        let refused = name.starts_with("claude_code.")
            && attributes.text(&["success"]).is_some_and(|it| it == "false");
        let conversation = ["gen_ai.conversation.id", "session.id"];
        let (role, usage) = (role(&name, &attributes), attributes.usage(&name));
        let is_step = matches!(role, Role::Tool | Role::Retrieval);
        Some(Self {
            place: Entry { file: entry.file.clone(), line: entry.line, json: String::new() },
            trace: trace_id(&span)?,
            id: id(field(&span, "spanId", "span_id")?)?,
            parent: field(&span, "parentSpanId", "parent_span_id").and_then(id),
            start,
            end: nanos(field(&span, "endTimeUnixNano", "end_time_unix_nano"))
                .unwrap_or(0)
                .max(start),
            role,
            failed: is_error || refused || attributes.get("error.type").is_some(),

            conversation: attributes.name(&conversation).or_else(|| resource.name(&conversation)),
            service: resource.name(&["service.name"]),
            usage,
            model: attributes.model(),
            tool_name: if role == Role::Tool { attributes.tool_name(&name) } else { String::new() },
            agent_name: if role == Role::Agent {
                attributes.agent_name(&name)
            } else {
                String::new()
            },
            input: attributes.input().map(Text::Plain),
            output: attributes.output().map(Text::Plain),
            message: status.text("message").map(Text::Plain),
            record: (!is_step).then(|| Text::Plain(raw.json().to_owned())),
            // A name can be content, and only a client's own names are needed again.
            name: if name.starts_with("claude_code.") { name } else { String::new() },
        })
    }

    pub(super) fn key_of(&self, id: &str) -> String {
        format!("{}:{id}", self.trace)
    }

    pub(super) fn origin(&self, nanos: u64) -> Origin<'_> {
        Origin { entry: &self.place, time: time(nanos) }
    }

    pub(super) fn duration_ms(&self) -> Option<u64> {
        (self.start > 0).then(|| (self.end - self.start) / 1_000_000)
    }

    /// Masks it, so that it can be written down.
    pub(super) fn seal(&mut self, drafter: &Drafter, keep_content: bool) -> Result<()> {
        let mask = |text: &str| drafter.masker().mask(text);
        let names = [&mut self.name, &mut self.tool_name, &mut self.agent_name];
        for name in names.into_iter().chain(&mut self.model).chain(&mut self.service) {
            *name = mask(name).unwrap_or(std::mem::take(name));
        }
        // A mask would make two conversations one.
        if let Some(id) =
            self.conversation.as_mut().filter(|id| mask(id).is_some() || id.contains('@'))
        {
            *id = Digest::of(id.as_bytes()).to_string();
        }
        let texts = [&mut self.input, &mut self.output, &mut self.message, &mut self.record];
        texts.into_iter().flatten().try_for_each(|text| text.seal(drafter, keep_content))
    }
}
