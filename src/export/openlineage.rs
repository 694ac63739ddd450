//! OpenLineage run events, one a line. Each event is a run, whose parent is the session's.

use std::io::Write;

use serde_json::{Value, json};

use super::ExportSource;
use super::record::{Artifact, Record};
use crate::error::{Error, Result};
use crate::event::{Digest, Timestamp};

const PRODUCER: &str = "urn:agentlog";
const RUN_EVENT: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent";
const PARENT: &str =
    "https://openlineage.io/spec/facets/1-2-0/ParentRunFacet.json#/$defs/ParentRunFacet";
const OWN_FACET: &str = "urn:agentlog:facet:1";

pub(super) fn write(export: &ExportSource, out: &mut dyn Write) -> Result<()> {
    let (history, identity) = (&export.view.history, export.identity());
    let job = json!({ "namespace": "agentlog", "name": history.session() });
    let id = run_id(&[&identity.0]);
    let about = json!({ "head": history.head(), "events": history.len(), "lineage_of": export.lineage_of() });
    let session = json!({ "job": job, "run": { "runId": id, "facets": { "agentlog_session": facet(OWN_FACET, about) } } });
    let parent = facet(PARENT, json!({ "run": { "runId": id }, "job": job }));
    let (mut last, mut has_failed) = (None, false);
    export.each(|record| {
        if last.is_none() {
            writeln!(out, "{}", event("START", record.timestamp, session.clone())).map_err(Error::output)?;
        }
        last = last.max(Some(record.end()));
        has_failed |= record.live == Some(true) && record.state == Some(crate::fold::State::Failed);
        has_failed |= record.event == "session_ended" && record.has_failed() && record.session_id == history.session().as_str();
        // A step that a fork inherits is in two exports, each time under another parent.
        let id = run_id(&[&identity.0, &record.hash.0]);
        let mut run = json!({
            "job": { "namespace": "agentlog", "name": format!("{}.{}", history.session(), record.name) },
            "run": { "runId": id, "facets": { "parent": parent } },
            "inputs": datasets(&record, false),
        });
        writeln!(out, "{}", event("START", record.timestamp, run.clone())).map_err(Error::output)?;
        run["run"]["facets"]["agentlog_event"] = facet(OWN_FACET, json!(record));
        run["outputs"] = datasets(&record, true);
        writeln!(out, "{}", event(ending(record.has_failed()), record.end(), run)).map_err(Error::output)
    })?;
    last.map_or(Ok(()), |time| {
        writeln!(out, "{}", event(ending(has_failed), time, session)).map_err(Error::output)
    })
}

fn ending(has_failed: bool) -> &'static str {
    if has_failed { "FAIL" } else { "COMPLETE" }
}

fn run_id(parts: &[&[u8]]) -> String {
    let digest = Digest::of(&parts.concat()).0;
    uuid::Builder::from_custom_bytes(std::array::from_fn(|at| digest[at])).into_uuid().to_string()
}

fn event(kind: &str, time: Timestamp, mut run: Value) -> Value {
    (run["eventType"], run["eventTime"]) = (kind.into(), json!(time));
    (run["producer"], run["schemaURL"]) = (PRODUCER.into(), RUN_EVENT.into());
    run
}

fn facet(schema: &str, mut fields: Value) -> Value {
    (fields["_producer"], fields["_schemaURL"]) = (PRODUCER.into(), schema.into());
    fields
}

fn datasets(record: &Record, are_outputs: bool) -> Value {
    let dataset = |artifact: &Artifact| {
        let version =
            json!({ "id": artifact.id, "content_id": artifact.content.as_ref().map(|it| it.id) });
        json!({ "namespace": artifact.kind, "name": artifact.name, "facets": { "agentlog_artifact": facet(OWN_FACET, version) } })
    };
    record
        .artifacts
        .iter()
        .filter(|it| it.kind != "content" && it.is_output == are_outputs)
        .map(dataset)
        .collect()
}
