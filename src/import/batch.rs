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
    let content_kept = keep_content || store.config()?.content;
    let mut report = ImportReport { content_kept, ..ImportReport::default() };
    let jobs = plan_import(paths, store.root(), &mut report, progress)?;
    import_jobs(store, &jobs, true, &mut report, progress, &mut |_, _| {})?;
    Ok(report)
}

/// Runs `jobs`, and gives `after_job` the report of each. They keep content if `report` says so.
///
/// If it `sets_current`, the last session that it creates becomes the current one.
pub(super) fn import_jobs(
    store: &Store,
    jobs: &[ImportJob],
    sets_current: bool,
    report: &mut ImportReport,
    progress: &mut dyn FnMut(ImportProgress),
    after_job: &mut dyn FnMut(&ImportJob, &mut ImportReport),
) -> Result<()> {
    if jobs.is_empty() {
        return Ok(());
    }
    let _lock = store.lock_imports()?;
    // Each new session would otherwise become the current one, at the cost of two syncs.
    let mut batch_store = store.reopen();
    batch_store.keep_current();
    let destination = Destination::new(&batch_store, store.config()?.masker, report.content_kept);
    run_jobs(&destination, jobs, report, progress, after_job);
    report.merge_repeated_sessions();
    if let Some(last) = report.sessions.iter().rfind(|session| session.created && sets_current)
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
    Ok(())
}

/// Runs the jobs in parallel, with the outcome that running them in order would have.
///
/// Once the store itself has failed, no further job starts.
fn run_jobs(
    destination: &Destination<'_>,
    jobs: &[ImportJob],
    report: &mut ImportReport,
    progress: &mut dyn FnMut(ImportProgress),
    after_job: &mut dyn FnMut(&ImportJob, &mut ImportReport),
) {
    let queue = ClaimQueue::default();
    let has_store_failed = AtomicBool::new(false);
    let run_job = |number, job: &ImportJob| {
        let mut destination = destination.for_job(queue.place(number));
        destination.is_agent_at_work = job.at_work_until.is_some();
        if has_store_failed.load(Ordering::Relaxed) {
            return None;
        }
        let mut part = ImportReport::default();
        if let Err(error) = job.importer.import(&destination, &job.files, &mut part) {
            has_store_failed.fetch_or(error.kind() == ErrorKind::Io, Ordering::Relaxed);
            let path = &job.files.first().path;
            part.failures.push(error.at(path.display()));
        }
        Some(part)
    };
    let total = jobs.iter().map(|job| job.files.count()).sum();
    let largest = jobs.iter().map(|job| job.files.size_on_disk()).max().unwrap_or(0);
    let mut done = 0;
    in_parallel(jobs, largest, run_job, |job, part| {
        if let Some(mut part) = part {
            after_job(job, &mut part);
            report.append(part);
        }
        done += job.files.count();
        progress(ImportProgress::Importing { done, total });
    });
}
