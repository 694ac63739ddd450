//! Writes the repaired copy over the user's files.

use std::fs;

use super::foreign::require_local;
use crate::error::Result;
use crate::event::own::FilesApplied;
use crate::event::{Command, FileState};
use crate::review::files::{Overlay, may_have_unrecorded_outputs, replace_file};
use crate::review::journal::Journal;
use crate::review::options::ReviewOptions;
use crate::review::plan::Plan;
use crate::session::Run;

/// What applying the repairs did to the user's files.
#[derive(Default)]
pub(in crate::review) struct AppliedFiles {
    /// Those that were written or removed.
    pub(in crate::review) files: Vec<String>,
    /// Why an output was left as it was.
    pub(in crate::review) problems: Vec<String>,
    pub(in crate::review) warnings: Vec<String>,
}

/// Writes the repaired sources, and what the runs in the copy wrote. `None` if there is no repair.
///
/// An output is left alone if the user's holds something that no run has seen there.
pub(in crate::review) fn apply(
    journal: &mut Journal<'_>,
    plan: &Plan,
    options: &ReviewOptions,
    scope: Option<&[Command]>,
) -> Result<Option<AppliedFiles>> {
    let runs = journal.runs()?;
    let overlay = Overlay::of(journal, plan, &runs)?;
    if overlay.sources.is_empty() {
        return Ok(None);
    }
    require_local(journal, &runs, options, scope)?;
    let mut applied = AppliedFiles::default();
    for (name, text) in &overlay.sources {
        replace_file(&plan.path_on_disk(name), Some(text.as_bytes()))?;
        applied.files.push(name.clone());
    }
    for (name, version) in &overlay.outputs {
        let path = plan.path_on_disk(name);
        let in_copy = journal.exact_bytes(&version.content)?;
        if in_copy.is_none() && version.content != FileState::Absent {
            applied.problems.push(format!(
                "{name} is not in the log exactly, so it is as it was: run the pipeline to renew it"
            ));
            continue;
        }
        let on_disk = fs::read(&path).ok();
        if on_disk == in_copy {
            continue;
        }
        if let Some(bytes) = &on_disk
            && !overlay.may_replace(journal, name, bytes)?
        {
            applied.problems.push(format!("{name} holds what no run left there, so it is as it was: run the pipeline to renew it"));
            continue;
        }
        replace_file(&path, in_copy.as_deref())?;
        applied.files.push(name.clone());
        if in_copy.is_none() {
            applied.warnings.push(format!(
                "{name} is removed, as the repaired run does not leave it; the log has what it held"
            ));
        }
    }
    for run in
        Run::latest(runs.iter()).into_iter().filter(|run| may_have_unrecorded_outputs(journal, run))
    {
        let name = run.name.as_deref().unwrap_or_default();
        applied.warnings.push(format!("{name} started a process in the copy; what that wrote is not in the log, so run the pipeline to renew it"));
    }
    tracing::debug!(
        files = applied.files.len(),
        left_alone = applied.problems.len(),
        "repairs applied"
    );
    journal.record(
        &FilesApplied {
            sources: overlay.sources.into_keys().collect(),
            files: applied.files.len(),
        },
        Vec::new(),
    )?;
    Ok(Some(applied))
}
