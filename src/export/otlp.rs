//! One trace in OTLP/JSON, by the GenAI conventions. Each event is a span, and each edge a link.
//!
//! The trace is one line, which is how the OpenTelemetry Collector reads a file.

use foldhash::HashMap;
use serde_json::{Value, json};

use super::exporter::{ExportWriter, Exporter};
use super::reader::for_each_record;
use super::record::{EventRecord, RecordLink};
use super::source::ExportSource;
use crate::error::Result;
use crate::event::{EventHash, Kind, Outcome, Timestamp};
use crate::fold::Seq;

const SPAN_KIND_INTERNAL: u8 = 1;
const STATUS_UNSET: u8 = 0;
const STATUS_OK: u8 = 1;
const STATUS_ERROR: u8 = 2;

/// The `otlp` format.
pub(super) struct OtlpJson;

impl Exporter for OtlpJson {
    fn name(&self) -> &'static str {
        "otlp"
    }

    fn write(&self, source: &ExportSource, out: &mut ExportWriter<'_>) -> Result<()> {
        let first_event = source.first_own_event().to_string();
        let (trace_id, root_id) = (&first_event[..32], &first_event[48..]);
        let resource = json!({ "attributes": [attribute("service.name", "agentlog".into())] });
        write!(
            out,
            r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{{"name":"agentlog"}},"spans":["#
        )?;
        let mut parents = SpanParents::new(source);
        let (mut start, mut end) = (None, None);
        for_each_record(source, |record| {
            start = Some(record.timestamp.min(start.unwrap_or(record.timestamp)));
            end = end.max(Some(record.end()));
            let parent_id = parents.parent_of(&record).map_or(root_id.to_owned(), span_id);
            write!(out, "{},", record_span(&record, trace_id, &parent_id))
        })?;
        // The root span comes last, since only now are its times known.
        let root = json!({
            "traceId": trace_id,
            "spanId": root_id,
            "name": source.session().id(),
            "kind": SPAN_KIND_INTERNAL,
            "startTimeUnixNano": unix_nanos(start.unwrap_or(Timestamp::EPOCH)),
            "endTimeUnixNano": unix_nanos(end.unwrap_or(Timestamp::EPOCH)),
            "attributes": session_attributes(source),
        });
        writeln!(out, "{root}]}}]}}]}}")
    }
}

/// Finds the parent of each span. It must be given the records in log order.
struct SpanParents<'a> {
    source: &'a ExportSource,
    /// For each step, the step that it is a part of.
    enclosing: Vec<Option<Seq>>,
    /// The event that spawned each agent.
    spawns: HashMap<String, EventHash>,
}

impl<'a> SpanParents<'a> {
    fn new(source: &'a ExportSource) -> Self {
        Self { source, enclosing: source.graph().enclosing(), spawns: HashMap::default() }
    }

    /// The step that `record` is a part of, or else the event that spawned its agent.
    fn parent_of(&mut self, record: &EventRecord) -> Option<EventHash> {
        let is_spawn = record.kind == Kind::AgentSpawned;
        let parent = match self.enclosing.get(record.seq as usize) {
            Some(&Some(step)) if self.source.includes(step) => Some(self.source.graph().hash(step)),
            _ => {
                let agent = record.text(if is_spawn { "parent_agent" } else { "agent_id" });
                agent.and_then(|agent| self.spawns.get(agent).copied())
            }
        };
        if is_spawn && let Some(agent) = record.text("agent_id") {
            self.spawns.insert(agent.to_owned(), record.hash);
        }
        parent
    }
}

/// What the GenAI conventions call an event.
struct GenAiOperation<'a> {
    name: &'static str,
    /// The model, tool or agent that it is on.
    target: Option<&'a str>,
    /// The attribute that names the target.
    target_attribute: &'static str,
}

impl<'a> GenAiOperation<'a> {
    fn of(record: &'a EventRecord) -> Option<Self> {
        let (name, target_attribute, target) = match record.kind {
            Kind::LlmCalled => ("chat", "gen_ai.request.model", record.text("model")),
            Kind::ToolCalled => ("execute_tool", "gen_ai.tool.name", Some(&*record.name)),
            Kind::AgentSpawned => ("invoke_agent", "gen_ai.agent.name", Some(&*record.name)),
            _ => return None,
        };
        Some(Self { name, target, target_attribute })
    }
}

fn record_span(record: &EventRecord, trace_id: &str, parent_id: &str) -> Value {
    let operation = GenAiOperation::of(record);
    let name = match &operation {
        Some(GenAiOperation { name, target: Some(target), .. }) => &format!("{name} {target}"),
        Some(operation) => operation.name,
        None => &record.name,
    };
    let status = match record.outcome {
        _ if record.has_failed() => STATUS_ERROR,
        Some(Outcome::Succeeded) => STATUS_OK,
        _ => STATUS_UNSET,
    };
    let link = |link: &RecordLink| {
        let relation = attribute("agentlog.relation", link.relation.name().into());
        json!({ "traceId": trace_id, "spanId": span_id(link.hash), "attributes": [relation] })
    };
    json!({
        "traceId": trace_id,
        "spanId": span_id(record.hash),
        "parentSpanId": parent_id,
        "kind": SPAN_KIND_INTERNAL,
        "name": name,
        "startTimeUnixNano": unix_nanos(record.timestamp),
        "endTimeUnixNano": unix_nanos(record.end()),
        "status": { "code": status },
        "attributes": record_attributes(record, operation.as_ref()),
        "links": record.links.iter().map(link).collect::<Value>(),
    })
}

/// The attributes that the conventions define, and then the record's own fields.
fn record_attributes(record: &EventRecord, operation: Option<&GenAiOperation<'_>>) -> Vec<Value> {
    let mut attributes = Vec::new();
    let mut add = |key: &str, value| attributes.extend(attribute(key, value));
    if let Some(operation) = operation {
        add("gen_ai.operation.name", operation.name.into());
        add(operation.target_attribute, operation.target.into());
    }
    let usage = record.usage().unwrap_or_default();
    // The conventions count cached tokens as input too.
    let inputs = [usage.input, usage.cache_read, usage.cache_write].into_iter().flatten();
    add("gen_ai.usage.input_tokens", inputs.reduce(u64::saturating_add).into());
    add("gen_ai.usage.output_tokens", usage.output.into());
    add("gen_ai.usage.cache_read.input_tokens", usage.cache_read.into());
    add("gen_ai.usage.cache_creation.input_tokens", usage.cache_write.into());
    for (name, value) in record.flat_fields() {
        add(&format!("agentlog.{name}"), value);
    }
    if !record.artifacts.is_empty() {
        add("agentlog.artifacts", json!(record.artifacts).to_string().into());
    }
    attributes
}

fn session_attributes(source: &ExportSource) -> Vec<Value> {
    let history = source.history();
    let attributes = [
        attribute("gen_ai.conversation.id", json!(history.session())),
        attribute("agentlog.head", json!(history.head())),
        attribute("agentlog.events", json!(history.len())),
        attribute("agentlog.lineage_of", json!(source.lineage_of())),
    ];
    attributes.into_iter().flatten().collect()
}

/// An attribute whose value is a flag, a whole number or a string. A null value gives none.
fn attribute(key: &str, value: Value) -> Option<Value> {
    let value = match value {
        Value::Null => return None,
        Value::Bool(flag) => json!({ "boolValue": flag }),
        Value::Number(number) => json!({ "intValue": number.to_string() }),
        text => json!({ "stringValue": text }),
    };
    Some(json!({ "key": key, "value": value }))
}

/// The first 8 bytes of the event's hash, in hex.
fn span_id(event: EventHash) -> String {
    event.to_string()[..16].to_owned()
}

/// Nanoseconds since 1970, clamped to what the format can hold: the years 1970 to 2554.
fn unix_nanos(time: Timestamp) -> String {
    u64::try_from(time.millis()).unwrap_or(0).saturating_mul(1_000_000).to_string()
}
