//! What the log says of an imported step, in the fields that a later import can add or correct.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::Json;

/// The fields of `data` that an earlier version of an importer may have missed.
const FIELDS: [&str; 11] = [
    "success",
    "status",
    "exit_code",
    "writes",
    "effects",
    "permission_mode",
    "sandbox",
    "rewind",
    "injected",
    "actions",
    "decided_by",
];

/// A checksum of the latest value of each of [`FIELDS`], or 0 where the log has none.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct StatedFields([u32; FIELDS.len()]);

fn checksum(json: &str) -> u32 {
    if json == "null" { 0 } else { crc32fast::hash(json.as_bytes()).max(1) }
}

fn position(field: &str) -> Option<usize> {
    FIELDS.iter().position(|known| *known == field)
}

impl StatedFields {
    /// Takes in the `data` of a step, or of an amendment to it.
    pub(super) fn read(&mut self, data: Json<'_>) {
        for (field, value) in data.members() {
            if let Some(position) = position(field) {
                self.0[position] = checksum(value.text());
            }
        }
    }

    /// Whether the log says which actions the step took, if any.
    pub(super) fn has_actions(&self) -> bool {
        position("actions").is_some_and(|position| self.0[position] != 0)
    }

    /// Whether the log lacks `field`, or, if it `may_correct`, has another value in it.
    pub(super) fn needs(&self, field: &str, value: &Value, may_correct: bool) -> bool {
        position(field).is_some_and(|position| match self.0[position] {
            // One `agentlog.actions_classed` says this of all the steps that took no action.
            0 if field == "actions" => value.as_array().is_some_and(|kinds| !kinds.is_empty()),
            0 => !value.is_null(),
            stated => may_correct && stated != checksum(&value.to_string()),
        })
    }
}
