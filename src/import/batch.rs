//! Imports files and folders, several sessions at once.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use super::output::destination::Destination;
use super::parallel::{ClaimQueue, in_parallel};
use super::plan::{ImportJob, ImportProgress, plan_import};
use super::report::ImportReport;
use crate::error::{ErrorKind, Result};
use crate::store::Store;

/// Imports the files at `paths`, and the transcripts in the folders there.
///
/// The last session that this creates becomes the current one.
pub(crate) fn import_paths(
    store: &Store,
    paths: &[PathBuf],
    keep_content: bool,
    progress: &mut dyn FnMut(ImportProgress),
) -> Result<ImportReport> {
    let config = store.config()?;
    let content_kept = keep_content || config.content;
    let mut report = ImportReport { content_kept, ..ImportReport::default() };
    let jobs = plan_import(paths, store.root(), &mut report, progress)?;
    if jobs.is_empty() {
        return Ok(report);
    }
    let _lock = store.lock_imports()?;
    // Each new session would otherwise become the current one, at the cost of two syncs.
    let mut batch_store = store.reopen();
    batch_store.keep_current();
    let destination = Destination::new(&batch_store, config.masker, content_kept);
    run_jobs(&destination, &jobs, &mut report, progress);
    report.merge_repeated_sessions();
    if let Some(last) = report.sessions.iter().rfind(|session| session.created)
        && let Err(error) = store.set_current(&last.session_id)
    {
        report.failures.push(error);
    }
    tracing::info!(
        sessions = report.sessions.len(),
        warnings = report.warning_count,
        failures = report.failures.len(),
        "imported"
    );
    Ok(report)
}

/// Runs the jobs in parallel, with the outcome that running them in order would have.
///
/// Once the store itself has failed, no further job starts.
fn run_jobs(
    destination: &Destination<'_>,
    jobs: &[ImportJob],
    report: &mut ImportReport,
    progress: &mut dyn FnMut(ImportProgress),
) {
    let queue = ClaimQueue::default();
    let has_store_failed = AtomicBool::new(false);
    let run_job = |number, job: &ImportJob| {
        let destination = destination.for_job(queue.place(number));
        let mut part = ImportReport::default();
        if has_store_failed.load(Ordering::Relaxed) {
            return part;
        }
        if let Err(error) = job.importer.import(&destination, &job.files, &mut part) {
            has_store_failed.fetch_or(error.kind() == ErrorKind::Io, Ordering::Relaxed);
            let path = &job.files.first().path;
            part.failures.push(error.at(path.display()));
        }
        part
    };
    let total = jobs.iter().map(|job| job.files.count()).sum();
    let largest = jobs.iter().map(|job| job.files.size_on_disk()).max().unwrap_or(0);
    let mut done = 0;
    in_parallel(jobs, largest, run_job, |job, part| {
        report.append(part);
        done += job.files.count();
        progress(ImportProgress::Importing { done, total });
    });
}
