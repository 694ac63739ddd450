//! Takes a message apart.

use crate::import::input::json::{RawJson, RawObject};

/// The parts in `field`, which may hold a list of them or only one.
pub(super) fn parts_of<'a>(fields: &RawObject<'a>, field: &str) -> Vec<RawJson<'a>> {
    fields.get(field).map_or(Vec::new(), |it| if it.is_array() { it.items() } else { vec![it] })
}
