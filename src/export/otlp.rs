//! One trace in OTLP/JSON, by the GenAI conventions. Each event is a span, and each edge a link.
//!
//! It is one line, as the OpenTelemetry Collector reads a file.

use std::io::Write;

use serde_json::{Value, json};

use super::ExportSource;
use super::record::Record;
use crate::error::{Error, Result};
use crate::event::{EventHash, Kind, Timestamp};

pub(super) fn write(export: &ExportSource, out: &mut dyn Write) -> Result<()> {
    let (history, graph, identity) =
        (&export.view.history, &export.view.graph, export.identity().to_string());
    let (trace, root) = (&identity[..32], &identity[48..]);
    let resource = json!({ "attributes": attributes([("service.name", "agentlog".into())]) });
    write!(
        out,
        r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{{"name":"agentlog"}},"spans":["#
    ).map_err(Error::output)?;
    let (enclosing, mut spawns) = (graph.enclosing(), foldhash::HashMap::default());
    let mut times = None::<(Timestamp, Timestamp)>;
    export.each(|record| {
        let (first, last) = times.unwrap_or((record.timestamp, record.end()));
        times = Some((first.min(record.timestamp), last.max(record.end())));
        let outer =
            enclosing.get(record.seq as usize).copied().flatten().filter(|it| export.covers(*it));
        let is_spawn = record.kind == Kind::AgentSpawned;
        let agent = if is_spawn { record.text("parent_agent") } else { record.text("agent_id") };
        let parent = outer.map(|it| graph.hash(it)).or_else(|| spawns.get(agent?).copied());
        spawns.extend(
            record.text("agent_id").filter(|_| is_spawn).map(|it| (it.to_owned(), record.hash)),
        );
        write!(out, "{},", span(&record, trace, &parent.map_or(root.to_owned(), span_id)))
            .map_err(Error::output)
    })?;
    let (first, last) = times.unwrap_or((Timestamp::EPOCH, Timestamp::EPOCH));
    let about = [
        ("gen_ai.conversation.id", json!(history.session())),
        ("agentlog.head", json!(history.head())),
        ("agentlog.events", json!(history.len())),
        ("agentlog.lineage_of", json!(export.lineage_of())),
    ];
    let session = json!({
        "traceId": trace, "spanId": root, "name": history.session(), "kind": 1,
        "startTimeUnixNano": nanos(first), "endTimeUnixNano": nanos(last), "attributes": attributes(about),
    });
    writeln!(out, "{session}]}}]}}]}}").map_err(Error::output)
}

fn span_id(event: EventHash) -> String {
    event.to_string()[..16].to_owned()
}

/// The format has no times before 1970 or after 2554.
fn nanos(time: Timestamp) -> String {
    u64::try_from(time.millis()).unwrap_or(0).saturating_mul(1_000_000).to_string()
}

fn span(record: &Record, trace: &str, parent: &str) -> Value {
    let (operation, name_field) = match record.kind {
        Kind::LlmCalled => (Some("chat"), ("gen_ai.request.model", record.text("model"))),
        Kind::ToolCalled => (Some("execute_tool"), ("gen_ai.tool.name", Some(&*record.name))),
        Kind::AgentSpawned => (Some("invoke_agent"), ("gen_ai.agent.name", Some(&*record.name))),
        _ => (None, ("", None)),
    };
    let usage = record.usage().unwrap_or_default();
    let input = [usage.input, usage.cache_read, usage.cache_write]
        .into_iter()
        .flatten()
        .reduce(u64::saturating_add);
    let conventional = [
        ("gen_ai.operation.name", json!(operation)),
        (name_field.0, json!(name_field.1)),
        ("gen_ai.usage.input_tokens", json!(input)),
        ("gen_ai.usage.output_tokens", json!(usage.output)),
        ("gen_ai.usage.cache_read.input_tokens", json!(usage.cache_read)),
        ("gen_ai.usage.cache_creation.input_tokens", json!(usage.cache_write)),
    ];
    let artifacts = (!record.artifacts.is_empty())
        .then(|| ("artifacts", json!(record.artifacts).to_string().into()));
    let own = record
        .facts()
        .into_iter()
        .chain(artifacts)
        .map(|(name, value)| (format!("agentlog.{name}"), value));
    let all = conventional.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(own);
    let link = |link: &super::record::Link| json!({ "traceId": trace, "spanId": span_id(link.hash), "attributes": attributes([("agentlog.relation", link.relation.into())]) });
    let name = [operation, name_field.1].into_iter().flatten().collect::<Vec<_>>().join(" ");
    json!({
        "traceId": trace, "spanId": span_id(record.hash), "parentSpanId": parent, "kind": 1,
        "name": if name.is_empty() { &record.name } else { &name },
        "startTimeUnixNano": nanos(record.timestamp), "endTimeUnixNano": nanos(record.end()),
        "status": { "code": if record.has_failed() { 2 } else { i32::from(record.outcome == Some("succeeded")) } },
        "attributes": attributes(all), "links": record.links.iter().map(link).collect::<Value>(),
    })
}

fn attributes<K: serde::Serialize>(pairs: impl IntoIterator<Item = (K, Value)>) -> Value {
    let attribute = |(key, value): (K, Value)| {
        let value = match value {
            Value::Null => return None,
            Value::Bool(flag) => json!({ "boolValue": flag }),
            Value::Number(number) => json!({ "intValue": number.to_string() }),
            text => json!({ "stringValue": text }),
        };
        Some(json!({ "key": key, "value": value }))
    };
    pairs.into_iter().filter_map(attribute).collect()
}
