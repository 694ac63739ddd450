//! What an exported file turned out to hold, so that neither the command nor the page overstates it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::item::{ShownItem, View};
use crate::event::{Event, EventHash, Json};
use crate::text::clip;

/// How many fields are named.
const MAX_FIELDS: usize = 60;

/// Counts of the items of content that the page would show, and the text that the log itself holds.
#[derive(Clone, Default, Serialize)]
pub(crate) struct FileContents {
    /// The items that the file has, whole or in part.
    pub(crate) included: u64,
    /// Those of them of which it has only the start.
    pub(crate) shortened: u64,
    /// The items that it lacks: left out, not kept, erased, too large, or with no plain form.
    pub(crate) absent: u64,
    /// The first fields of `data` that hold any text but a hash. The file has them even without content.
    pub(crate) text_fields: BTreeSet<String>,
    /// Whether there are more such fields.
    pub(crate) has_more_text_fields: bool,
}

impl FileContents {
    /// Takes note of `event`, whose card has `items`.
    pub(super) fn add(&mut self, event: Event<'_>, items: &[ShownItem]) {
        for item in items {
            let is_included = !matches!(item.view, None | Some(View::Unreadable { .. }));
            self.included += u64::from(is_included);
            self.shortened += u64::from(item.cut);
            self.absent += u64::from(!is_included);
        }
        for (field, value) in event.data().members() {
            if self.text_fields.contains(field) || !holds_text(value) {
                continue;
            }
            if self.text_fields.len() < MAX_FIELDS {
                self.text_fields.insert(clip(field, 60));
            } else {
                self.has_more_text_fields = true;
            }
        }
    }
}

fn holds_text(value: Json<'_>) -> bool {
    match value.as_str() {
        Some(text) => EventHash::from_hex(&text).is_none(),
        None => value.text().contains('"'),
    }
}
