//! Generates `schemas/review/`. The binary embeds the receipts' schemas from there.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, schema_for};
use serde_json::json;

use super::dialogue::{AuthorReceipt, RepairReceipt, ReviewReceipt};
use super::package::{AuthorPackage, Package};
use crate::testing::check_generated;
use crate::value::Datum;

/// The schema of `T` for OpenAI's strict mode: every field required, no others, no extra keywords.
fn strict<T: JsonSchema>() -> Schema {
    let tighten = |schema: &mut Schema| {
        for keyword in ["default", "format", "minimum"] {
            schema.remove(keyword);
        }
        if let Some(fields) = schema.get("properties").and_then(|fields| fields.as_object()) {
            let names = json!(fields.keys().collect::<Vec<_>>());
            schema.insert("required".into(), names);
            schema.insert("additionalProperties".into(), false.into());
        }
    };
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings
        .with_transform(RecursiveTransform(tighten))
        .into_generator()
        .into_root_schema_for::<T>()
}

/// Puts the members of each object in the order that a model should write them.
///
/// A model that is held to a schema writes its fields in order, and should reason before it decides.
fn in_writing_order(data: &Datum) -> Datum {
    const FIRST: &str = "$schema title description type units unit_id criteria evidence_refs reasoning change_summary replacement_source suspect_node_refs decision";
    let Datum::Map(members) = data else { return data.clone() };
    let mut members: Vec<_> =
        members.iter().map(|(key, value)| (key.clone(), in_writing_order(value))).collect();
    members.sort_by_key(|(key, _)| {
        FIRST.split(' ').position(|name| name == &**key).unwrap_or(usize::MAX)
    });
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
