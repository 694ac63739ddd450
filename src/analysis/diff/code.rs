//! The source files that differ between two sides.

use std::collections::BTreeSet;

use serde::Serialize;

use super::side::DiffSide;
use crate::error::Result;
use crate::event::ContentRef;
use crate::store::{Content, StoredItem};
use crate::unified_diff::hunks;

/// A source file that differs between the sides, or that only one of them loaded.
#[derive(Serialize)]
pub(crate) struct ChangedCode {
    pub(crate) path: String,
    /// In the unified format. Null if either text is not stored.
    pub(crate) patch: Option<String>,
}

/// The source files that differ between `a` and `b`, in order of path.
pub(super) fn changed_code(
    a: &DiffSide,
    b: &DiffSide,
    content: &mut Content,
) -> Result<Vec<ChangedCode>> {
    let (sources_a, sources_b) = (a.sources(content), b.sources(content));
    let mut changes = Vec::new();
    for path in sources_a.keys().chain(sources_b.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (sources_a.get(path), sources_b.get(path));
        if old.map(|item| item.id) == new.map(|item| item.id) {
            continue;
        }
        let (before, after) = (source_text(old, content)?, source_text(new, content)?);
        let patch = before.zip(after).map(|(before, after)| hunks(&before, &after));
        if patch.as_deref() != Some("") {
            changes.push(ChangedCode { path: (*path).to_owned(), patch });
        }
    }
    Ok(changes)
}

/// The text of a source file: empty if the side has no such file, and `None` if it is not stored.
fn source_text(item: Option<&ContentRef>, content: &mut Content) -> Result<Option<String>> {
    let Some(item) = item else { return Ok(Some(String::new())) };
    Ok(match content.read_original(item)? {
        StoredItem::Present(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        _ => None,
    })
}
