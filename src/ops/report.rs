//! Writes one audit report on many sessions.

use std::io::Write;

use super::context::Context;
use super::export::ExportDestination;
use super::selection::{SessionFilter, select_without_note};
use crate::error::{Error, Result};
use crate::export::{Choice, SessionsReport, write_file_atomically};

/// Which sessions to report on.
pub(crate) struct SessionsReportRequest {
    pub(crate) filter: SessionFilter,
    /// Whether to include prompts, commands and paths.
    pub(crate) with_content: bool,
}

/// Verifies each chosen session, and writes the report. Refuses if any session cannot be read,
/// since that one may belong in it.
pub(crate) fn report_on_sessions(
    context: &mut Context<'_>,
    request: &SessionsReportRequest,
    destination: ExportDestination<'_>,
) -> Result<()> {
    let store = context.store_for_copying()?;
    let mut selection = select_without_note(context, &request.filter)?;
    if let Some(failure) = selection.failures.pop() {
        return Err(failure.at("nothing was exported"));
    }
    let scope = &selection.scope;
    if scope.sessions.is_empty() {
        return Err(Error::not_found("no session matches, so there is nothing to report")
            .hint("`agentlog sessions` lists them, with their projects and dates"));
    }
    let choice = Choice { conditions: conditions(&request.filter), left_out: selection.left_out };
    let mut progress =
        |doing: &str, done, total| context.observer.progress(doing, done, Some(total));
    let report = SessionsReport::of(store, scope, &choice, request.with_content, &mut progress)?;
    match destination {
        ExportDestination::Writer(out) => report.write(out)?,
        ExportDestination::File(path) => {
            write_file_atomically(store, path, |out: &mut dyn Write| report.write(out))?;
            if request.with_content {
                scope.sessions.iter().for_each(|session| store.note_copy(session.id(), path));
            }
        }
    }
    Ok(())
}

/// The conditions of `filter` in words, but for its period.
fn conditions(filter: &SessionFilter) -> Vec<String> {
    let session = filter.session.as_ref().map(ToString::to_string);
    let conditions = [
        ("named", &session),
        ("of the project", &filter.project),
        ("on the branch", &filter.branch),
        ("of the client", &filter.client),
    ];
    conditions
        .into_iter()
        .filter_map(|(words, value)| Some(format!("{words} {}", value.as_ref()?)))
        .collect()
}
