//! OpenLineage run events, one a line. Each event is a run, whose parent is the session's run.

use serde_json::{Value, json};

use super::exporter::{ExportWriter, Exporter};
use super::reader::for_each_record;
use super::record::{Artifact, EventRecord};
use super::source::ExportSource;
use crate::error::Result;
use crate::event::{Digest, Kind, Timestamp};
use crate::fold::State;

const PRODUCER: &str = "urn:agentlog";
const RUN_EVENT_SCHEMA: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent";
const PARENT_FACET_SCHEMA: &str =
    "https://openlineage.io/spec/facets/1-2-0/ParentRunFacet.json#/$defs/ParentRunFacet";
const LIFECYCLE_FACET_SCHEMA: &str = "https://openlineage.io/spec/facets/1-0-1/LifecycleStateChangeDatasetFacet.json#/$defs/LifecycleStateChangeDatasetFacet";
const OWN_FACET_SCHEMA: &str = "urn:agentlog:facet:1";

/// The `openlineage` format.
pub(super) struct OpenLineage;

impl Exporter for OpenLineage {
    fn name(&self) -> &'static str {
        "openlineage"
    }

    fn write(&self, source: &ExportSource, out: &mut ExportWriter<'_>) -> Result<()> {
        let history = source.history();
        let job = json!({ "namespace": "agentlog", "name": history.session() });
        let id = run_id(&[&source.first_own_event().0]);
        let summary = json!({ "head": history.head(), "events": history.len(), "lineage_of": source.lineage_of() });
        let session_run = json!({
            "job": job,
            "run": { "runId": id, "facets": { "agentlog_session": facet(OWN_FACET_SCHEMA, summary) } },
        });
        let parent_facet =
            facet(PARENT_FACET_SCHEMA, json!({ "run": { "runId": id }, "job": job }));

        let mut session_end = None;
        let mut session_failed = false;
        for_each_record(source, |record| {
            if session_end.is_none() {
                write_run_event(out, "START", record.timestamp, session_run.clone())?;
            }
            session_end = session_end.max(Some(record.end()));
            session_failed |= fails_session(source, &record);
            write_record(out, source, &record, &parent_facet)
        })?;
        match session_end {
            Some(time) => write_run_event(out, final_event_type(session_failed), time, session_run),
            None => Ok(()),
        }
    }
}

/// Whether `record` is a live step that was judged failed, or is this session's own failed end.
fn fails_session(source: &ExportSource, record: &EventRecord) -> bool {
    let is_own_end =
        record.kind == Kind::SessionEnded && record.session_id == source.session().id().as_str();
    (record.is_live_step() && record.state == Some(State::Failed))
        || (is_own_end && record.has_failed())
}

/// Writes the start and the end of the run for one record.
fn write_record(
    out: &mut ExportWriter<'_>,
    source: &ExportSource,
    record: &EventRecord,
    parent_facet: &Value,
) -> Result<()> {
    // A step that a fork inherits is in two exports, under two parents, and so needs two ids.
    let id = run_id(&[&source.first_own_event().0, &record.hash.0]);
    let mut run = json!({
        "job": { "namespace": "agentlog", "name": format!("{}.{}", source.session().id(), record.name) },
        "run": { "runId": id, "facets": { "parent": parent_facet } },
        "inputs": record.reads().map(dataset).collect::<Value>(),
    });
    write_run_event(out, "START", record.timestamp, run.clone())?;
    run["run"]["facets"]["agentlog_event"] = facet(OWN_FACET_SCHEMA, json!(record));
    run["outputs"] = record.writes().map(dataset).collect();
    write_run_event(out, final_event_type(record.has_failed()), record.end(), run)
}

fn write_run_event(
    out: &mut ExportWriter<'_>,
    event_type: &str,
    time: Timestamp,
    mut run: Value,
) -> Result<()> {
    run["eventType"] = event_type.into();
    run["eventTime"] = json!(time);
    run["producer"] = PRODUCER.into();
    run["schemaURL"] = RUN_EVENT_SCHEMA.into();
    writeln!(out, "{run}")
}

fn final_event_type(has_failed: bool) -> &'static str {
    if has_failed { "FAIL" } else { "COMPLETE" }
}

/// A version 8 UUID made from the first 16 bytes of the digest of `parts`, joined.
fn run_id(parts: &[&[u8]]) -> String {
    let digest = Digest::of(&parts.concat()).0;
    uuid::Builder::from_custom_bytes(std::array::from_fn(|at| digest[at])).into_uuid().to_string()
}

/// `fields`, with the two more that every facet must have.
fn facet(schema: &str, mut fields: Value) -> Value {
    fields["_producer"] = PRODUCER.into();
    fields["_schemaURL"] = schema.into();
    fields
}

fn dataset(artifact: &Artifact) -> Value {
    let content_id = artifact.content.as_ref().map(|content| content.id);
    let version = json!({ "id": artifact.id, "content_id": content_id });
    let mut facets = json!({ "agentlog_artifact": facet(OWN_FACET_SCHEMA, version) });
    if artifact.removed {
        let change = json!({ "lifecycleStateChange": "DROP" });
        facets["lifecycleStateChange"] = facet(LIFECYCLE_FACET_SCHEMA, change);
    }
    json!({ "namespace": artifact.kind, "name": artifact.name, "facets": facets })
}
