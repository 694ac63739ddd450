//! Takes a record or a message apart.

use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::JsonRecord;

/// The parts in `field`, which may hold a list of them or only one.
pub(super) fn parts_of<'a>(fields: &RawObject<'a>, field: &str) -> Vec<RawJson<'a>> {
    fields.get(field).map_or(Vec::new(), |it| if it.is_array() { it.items() } else { vec![it] })
}

/// A value inside `record`, as a record of its own.
pub(super) fn part_of(record: &JsonRecord, part: RawJson<'_>) -> JsonRecord {
    JsonRecord { file: record.file.clone(), line: record.line, json: part.json().to_owned() }
}
