//! What a store holds, and whether it is whole.

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::governance::{Signed, Verification};
use crate::store::{Residence, Store, Summary};

#[derive(Serialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    pub(crate) summary: Summary,
    pub(crate) depth: usize,
    pub(crate) current: bool,
    /// Only the start of a session from another store.
    pub(crate) prefix: bool,
    pub(crate) archive: Option<String>,
}

/// Each fork after its parent; and the errors of the sessions that cannot be read.
pub(crate) fn sessions(store: &Store) -> Result<(Vec<Row>, Vec<Error>)> {
    let (mut summaries, failures) = store.summaries()?;
    summaries.sort_by_key(|summary| summary.first_at);
    let (current, mut rows) = (store.current()?, Vec::new());
    for (depth, summary) in Store::fork_trees(&summaries).into_iter().flatten() {
        let residence = store.require(&summary.session_id)?;
        let archive = match &residence {
            Residence::Archived(path) => {
                Some(path.strip_prefix(store.root()).unwrap_or(path).display().to_string())
            }
            _ => None,
        };
        rows.push(Row {
            summary: summary.clone(),
            depth,
            current: current.as_ref() == Some(&summary.session_id),
            prefix: residence == Residence::Prefix,
            archive,
        });
    }
    Ok((rows, failures))
}

pub(crate) fn verified(verification: &Verification, signed: Option<&Signed>) -> Value {
    json!({
        "ok": verification.damage.is_empty(),
        "sessions": verification.sessions,
        "content": {
            "present": verification.content_present,
            "not_kept": verification.content_not_kept,
            "erased": verification.content_erased,
        },
        "events_after_expected": verification.after_expected,
        "signed": signed,
        "warnings": verification.warnings,
        "damage": verification.damage.iter().map(ToString::to_string).collect::<Vec<_>>(),
    })
}
