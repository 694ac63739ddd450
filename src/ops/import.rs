//! Imports the transcripts that agents write for themselves.

use std::path::PathBuf;

use super::context::Context;
use crate::error::Result;
use crate::import::hook::record_lost_calls;
use crate::import::{ImportProgress, import_paths};
pub(crate) use crate::import::{ImportReport, ImportedSession};

/// What to import.
pub(crate) struct ImportRequest {
    /// Files, or folders to search.
    pub(crate) paths: Vec<PathBuf>,
    /// Whether to store prompts, arguments and outputs. The store's settings can also ask for that.
    pub(crate) keep_content: bool,
}

/// Adds to the store whatever the transcripts hold and it does not.
///
/// A file that fails is listed in the answer, and does not stop the others. Each call that a hook
/// failed to record is then noted as a gap in its session.
pub(crate) fn import(context: &mut Context<'_>, request: &ImportRequest) -> Result<ImportReport> {
    let store = context.store_for_copying()?;
    let mut show_progress = |progress| match progress {
        ImportProgress::Searching { files } => {
            context.observer.progress("looking at files", files, None);
        }
        ImportProgress::Importing { done, total } => {
            context.observer.progress("importing files", done, Some(total));
        }
    };
    let report = import_paths(store, &request.paths, request.keep_content, &mut show_progress)?;
    record_lost_calls(store)?;
    Ok(report)
}
