//! Imports the transcripts that agents write for themselves.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::context::Context;
use super::observer::Observer;
use crate::error::{Error, Result};
use crate::import::hook::record_lost_calls;
use crate::import::{Discovery, ImportProgress, Round, SearchScope, UserFolders, import_paths};
pub(crate) use crate::import::{DiscoverySummary, ImportReport, ImportedSession};
use crate::store::Store;

/// A watch pauses at least this long between two searches.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// It also pauses this many times as long as its last search took, to leave the machine to the agent.
const PAUSE_PER_WORK: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How often a watch tries again the files that failed and have not changed.
const RETRY_EVERY: Duration = Duration::from_secs(60);

/// What to import.
pub(crate) struct ImportRequest {
    pub(crate) source: ImportSource,
    /// Whether to store prompts, arguments and outputs. The store's settings can also ask for that.
    pub(crate) keep_content: bool,
}

/// Where the transcripts are.
pub(crate) enum ImportSource {
    /// In these files, or in these folders.
    Paths(Vec<PathBuf>),
    /// Wherever each known agent keeps those of the present project.
    Project,
    /// Wherever each known agent keeps this user's.
    User,
}

/// Adds to the store whatever the transcripts hold and it does not.
///
/// A file that fails is listed in the answer, and does not stop the others. Each call that a hook
/// failed to record is then noted as a gap in its session.
pub(crate) fn import(context: &mut Context<'_>, request: &ImportRequest) -> Result<ImportReport> {
    let store = context.store_for_copying()?;
    let progress = &mut |progress| show_progress(context.observer, progress);
    let report = match &request.source {
        ImportSource::Paths(paths) => import_paths(store, paths, request.keep_content, progress)?,
        _ => discovery(store, request)?.import_changes(store, Round::Only, progress)?,
    };
    record_lost_calls(store)?;
    Ok(report)
}

/// An import that goes on as the transcripts grow.
#[derive(Default)]
pub(crate) struct ImportWatch {
    /// How long to wait before the next search. `None` before the first.
    pause: Option<Duration>,
    last_retry: Option<Instant>,
}

impl ImportWatch {
    /// Imports what is there. Each later call waits a moment, and imports what has changed.
    pub(crate) fn next(
        &mut self,
        context: &mut Context<'_>,
        request: &ImportRequest,
    ) -> Result<ImportReport> {
        self.pause.inspect(|pause| std::thread::sleep(*pause));
        let started = Instant::now();
        let retries = self.last_retry.is_none_or(|last| last.elapsed() >= RETRY_EVERY);
        self.last_retry = retries.then_some(started).or(self.last_retry);
        let round = if self.pause.is_some() { Round::Later { retries } } else { Round::First };
        // What an earlier search read of the store may have been erased since.
        let store = &context.store_for_copying()?.reopen();
        let progress = &mut |progress| {
            if round == Round::First {
                show_progress(context.observer, progress);
            }
        };
        let report = discovery(store, request)?.import_changes(store, round, progress)?;
        let work = if round == Round::First { Duration::ZERO } else { started.elapsed() };
        self.pause = Some((work * PAUSE_PER_WORK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        Ok(report)
    }
}

fn show_progress(observer: &mut dyn Observer, progress: ImportProgress) {
    match progress {
        ImportProgress::Searching { files } => observer.progress("looking at files", files, None),
        ImportProgress::Importing { done, total } => {
            observer.progress("importing files", done, Some(total));
        }
    }
}

fn discovery(store: &Store, request: &ImportRequest) -> Result<Discovery> {
    let scope = match &request.source {
        ImportSource::Paths(paths) => SearchScope::Paths(paths.clone()),
        source => {
            let folders = UserFolders::of_this_user()?;
            let project = present_project(store, &folders.home)?;
            match source {
                ImportSource::User => SearchScope::User(folders, project),
                _ => SearchScope::Project(folders, project),
            }
        }
    };
    Ok(Discovery::new(scope, request.keep_content))
}

/// The folder of the project that the current folder is in.
///
/// That is the top of its Git repository, or else the folder whose `.agentlog` is the store, or else itself.
/// The `home` folder can be a repository or hold a store, and is no project for that.
fn present_project(store: &Store, home: &Path) -> Result<PathBuf> {
    let here = std::env::current_dir()
        .map_err(|cause| Error::io("find", "the current folder".as_ref(), cause))?;
    let home = home.canonicalize().unwrap_or_default();
    let outward = || here.ancestors().take_while(|folder| *folder != home);
    let repository = outward().find(|folder| folder.join(".git").exists());
    let of_store = store.project().ok().filter(|_| store.has_usual_name());
    let project =
        repository.or_else(|| outward().find(|folder| Some(*folder) == of_store.as_deref()));
    Ok(project.unwrap_or(&here).to_owned())
}
