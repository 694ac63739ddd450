//! The source files that differ between two sides.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;

use super::side::DiffSide;
use crate::error::{Error, Result};
use crate::store::{Content, Stored};

#[derive(Serialize)]
pub(crate) struct ChangedCode {
    pub(crate) path: String,
    /// In the unified format. Null if either text is not stored.
    pub(crate) patch: Option<String>,
}

pub(super) fn changed_code(
    a: &DiffSide,
    b: &DiffSide,
    content: &mut Content,
) -> Result<Vec<ChangedCode>> {
    let (old, new, mut changes) = (a.sources(content), b.sources(content), Vec::new());
    for path in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let items = [old.get(path), new.get(path)];
        if items[0].map(|it| it.id) == items[1].map(|it| it.id) {
            continue;
        }
        let [before, after] =
            items.map(|item| match item.map(|it| content.read(it)).transpose()? {
                Some(Stored::Present(bytes)) => {
                    Ok::<_, Error>(Some(String::from_utf8_lossy(&bytes).into_owned()))
                }
                absent => Ok(absent.is_none().then(String::new)),
            });
        let patch = before?.zip(after?).map(|(before, after)| hunks(&before, &after));
        if patch.as_deref() != Some("") {
            changes.push(ChangedCode { path: (*path).to_owned(), patch });
        }
    }
    Ok(changes)
}

/// A unified diff without its header.
pub(crate) fn hunks(before: &str, after: &str) -> String {
    let lines =
        similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(before, after);
    lines.unified_diff().context_radius(2).to_string()
}
