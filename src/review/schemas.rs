//! Generates `schemas/review/`. The binary embeds the receipts' schemas from there.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, schema_for};
use serde_json::json;

use super::package::{AuthorPackage, Package};
use super::receipt::{AuthorReceipt, RepairReceipt, ReviewReceipt};
use crate::event::Verdict;
use crate::testing::check_generated;
use crate::value::Datum;

pub(super) fn verdict(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "string", "enum": Verdict::ALL })
}

/// As OpenAI's strict mode wants it: every field required, no others allowed, and no extra keywords.
fn strict<T: JsonSchema>() -> Schema {
    let tighten = |schema: &mut Schema| {
        ["default", "format", "minimum"].into_iter().for_each(|it| drop(schema.remove(it)));
        if let Some(fields) = schema.get("properties").and_then(|it| it.as_object()) {
            let names = json!(fields.keys().collect::<Vec<_>>());
            schema.insert("required".into(), names);
            schema.insert("additionalProperties".into(), false.into());
        }
    };
    let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
    settings
        .with_transform(RecursiveTransform(tighten))
        .into_generator()
        .into_root_schema_for::<T>()
}

/// A model that is held to a schema writes its fields in order, and should reason before it decides.
fn in_writing_order(data: &Datum) -> Datum {
    const FIRST: &str = "$schema title description type units unit_id criteria evidence_refs reasoning change_summary replacement_source suspect_node_refs decision";
    let Datum::Map(members) = data else { return data.clone() };
    let mut members: Vec<_> =
        members.iter().map(|(key, it)| (key.clone(), in_writing_order(it))).collect();
    members
        .sort_by_key(|(key, _)| FIRST.split(' ').position(|it| it == &**key).unwrap_or(usize::MAX));
    Datum::Map(members.into())
}

#[test]
fn committed_schemas_are_current() {
    for (name, schema) in [
        ("package", schema_for!(Package)),
        ("author-package", schema_for!(AuthorPackage)),
        ("receipt", strict::<ReviewReceipt>()),
        ("repair-receipt", strict::<RepairReceipt>()),
        ("author-receipt", strict::<AuthorReceipt>()),
    ] {
        let schema = in_writing_order(&serde_json::from_value(schema.to_value()).unwrap());
        check_generated(
            &format!("schemas/review/{name}.json"),
            &(serde_json::to_string_pretty(&schema).unwrap() + "\n"),
        );
    }
}
