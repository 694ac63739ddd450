//! Generates the files in `schemas/`, and checks them against what the code accepts and writes.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, schema_for};
use serde_json::{Map, Value, json};

use super::data;
use super::envelope::ContentRef;
use super::field::{Reference, Text};
use super::ids::{EventHash, SessionId};
use super::input::Drafter;
use super::kind::Kind;
use super::secret::Masker;
use super::timestamp::Timestamp;
use crate::testing::check_generated;

/// One line of `events.jsonl`. The schema of a known type's `data` is in `data/<type>.json`.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, title = "Event")]
#[expect(dead_code, reason = "lines are read in place; this only describes them")]
struct Stored {
    /// BLAKE3 of the RFC 8785 form of the event without this field.
    hash: EventHash,
    /// The type.
    event: Text,
    /// The hash of the event before; null at `seq` 0.
    #[schemars(required, with = "OrNull<EventHash>")]
    prev: (),
    /// Its place in its history, from 0.
    seq: u64,
    /// The session that wrote it.
    session_id: SessionId,
    /// When it happened, in UTC.
    timestamp: Timestamp,
    /// The task it belongs to.
    #[schemars(default, with = "Text", skip_serializing_if = "absent")]
    task_id: (),
    /// Its fields. Unknown ones are kept.
    #[schemars(default, with = "Map<String, Value>", skip_serializing_if = "absent")]
    data: (),
    /// The earlier steps it used. Absent: it follows its agent's previous step.
    #[schemars(default, with = "Vec<EventHash>", skip_serializing_if = "absent")]
    deps: (),
    /// The earlier steps that ran directly inside it.
    #[schemars(default, with = "Vec<EventHash>", skip_serializing_if = "absent")]
    parts: (),
    /// Every item of content it refers to, by name.
    #[schemars(default, with = "BTreeMap<String, ContentRef>", skip_serializing_if = "absent")]
    content: (),
}

fn absent<T>(_: &T) -> bool {
    true
}

// A value, or null.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only describes a field")]
enum OrNull<T> {
    Value(T),
    Null,
}

// A time as text, or as Unix time.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only describes a field")]
enum AnyTime {
    Text(Text),
    Unix(f64),
}

/// One line of input to `agentlog append`. A null field counts as absent.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, title = "Input line")]
#[expect(dead_code, reason = "lines are read in place; this only describes them")]
struct Input {
    /// The type: a known one, or your own. Not `session_forked`, `content_erased` or `agentlog.*`.
    #[schemars(length(min = 1, max = 256))]
    event: String,
    /// When it happened, year first or as Unix time. No zone means UTC. Absent: now.
    timestamp: Option<AnyTime>,
    /// The session to append to, unless the command names one.
    session_id: Option<SessionId>,
    /// The task it belongs to.
    task_id: Option<Text>,
    /// Its fields. The schema for a known type is in `data/<type>.json`.
    data: Option<Map<String, Value>>,
    /// The earlier steps it used, each a hash or `@mark`. Absent: its agent's previous step.
    deps: Option<Vec<Reference>>,
    /// The earlier steps that ran directly inside it.
    parts: Option<Vec<Reference>>,
    /// Values to store beside the log: a string as UTF-8, anything else as canonical JSON.
    content: Option<Map<String, Value>>,
    /// A name by which later lines of the same input can refer to this event.
    #[schemars(length(min = 1, max = 256))]
    mark: Option<String>,
}

fn check(name: &str, schema: &Schema) {
    check_generated(
        &format!("schemas/{name}.json"),
        &(serde_json::to_string_pretty(schema).unwrap() + "\n"),
    );
}

#[test]
fn committed_schemas_are_current() {
    check("event", &schema_for!(Stored));
    check("input", &schema_for!(Input));
    for (name, schema) in super::own::schemas() {
        check(&format!("data/{name}"), &schema);
    }
    let schemas = data::schemas();
    assert_eq!(schemas.len(), Kind::known().count());
    for (kind, schema) in schemas {
        check(&format!("data/{}", kind.name().unwrap()), &schema);
    }
}

/// Tries every field of every type with values of every shape.
#[test]
fn schemas_accept_exactly_what_append_does() {
    let hash = "ab".repeat(32);
    let values = json!([null, true, 0, 7, -1, 1.5, "", "failed", hash, [], ["a"], [1], [{"table": "t"}], {}, {"input": 1}, {"input": -1}, [1, 2, 3, 4], {"trusted": null}, [["a", null]]]);
    let mut drafter = Drafter::new(Masker::default());
    for (kind, schema) in data::schemas() {
        let validator = jsonschema::validator_for(schema.as_value()).unwrap();
        let valid = match kind {
            Kind::StepCaptured => json!({ "name": "n" }),
            Kind::StepAmended => json!({ "subject": hash }),
            Kind::VerdictRecorded => json!({ "subject": hash, "verdict": "trusted" }),
            Kind::SessionForked => json!({ "parent": "p", "parent_size": 1 }),
            _ => json!({}),
        };
        let mut cases = vec![json!({}), valid.clone()];
        for field in schema
            .get("properties")
            .unwrap()
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str)
            .chain(["mine"])
        {
            for value in values.as_array().unwrap() {
                cases.push_mut(valid.clone())[field] = value.clone();
            }
        }
        for data in cases {
            let drafted =
                drafter.own(&json!({ "event": kind.name(), "data": data }), Timestamp::EPOCH);
            assert_eq!(
                drafted.is_ok(),
                validator.is_valid(&data),
                "{kind:?} {data} {:?}",
                drafted.err()
            );
        }
    }
}

#[test]
fn a_wrong_field_is_named() {
    let mut drafter = Drafter::new(Masker::default());
    for (data, message) in [
        (
            json!({ "a": 1, "success": "yes", "z": 2 }),
            "data.success of step_captured: invalid type: string \"yes\", expected a boolean",
        ),
        (
            json!({ "name": "n", "duration_ms": -1 }),
            "data.duration_ms of step_captured: expected a number that is not negative",
        ),
        (
            json!({ "name": "n", "usage": { "input": "x" } }),
            "data.usage of step_captured: invalid type: string \"x\", expected a whole number",
        ),
        (json!({ "agent_id": "a" }), "data of step_captured: missing field `name`"),
    ] {
        let error =
            drafter.own(&json!({ "event": "step_captured", "data": data }), Timestamp::EPOCH);
        assert_eq!(error.unwrap_err().to_string(), message);
    }
}
