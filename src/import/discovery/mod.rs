//! Finds the transcripts of every known agent, and imports those that are new or have changed.
//!
//! [`search`] lists the files. [`seen`] remembers the size and time of each, so that a file which is as
//! it was is not even opened. A [`Discovery`] can go through them again and again, as they grow.

mod project;
mod search;
mod seen;
mod summary;

use foldhash::{HashMap, HashSet};

use self::project::test_of_project;
use self::search::FoundFile;
pub(crate) use self::search::{Round, SearchScope};
use self::seen::{SeenFile, SeenFiles, SeenSession, Standing};
use super::batch::import_jobs;
use super::file::{TranscriptFile, session_id_for};
use super::input::stamp::Stamp;
use super::location::ProjectHint;
use super::plan::{ImportJob, ImportProgress, identify_all, jobs_for};
use super::report::{DiscoverySummary, ImportReport};
use crate::error::Result;
use crate::event::{SessionId, Timestamp};
use crate::store::{self, Store};

/// A search for transcripts, which can be made many times.
pub(crate) struct Discovery {
    scope: SearchScope,
    keep_content: bool,
}

/// One search, from the listing of the files to the import of the changed ones.
struct Search<'a> {
    store: &'a Store,
    scope: &'a SearchScope,
    round: Round,
    files: Vec<FoundFile>,
    seen: SeenFiles,
    /// The sessions that the store holds, and those that were removed from it and not imported again.
    stored: HashSet<SessionId>,
    removed: HashSet<SessionId>,
    report: ImportReport,
}

impl Discovery {
    pub(crate) fn new(scope: SearchScope, keep_content: bool) -> Self {
        Self { scope, keep_content }
    }

    /// Imports what is new, and says what was found. It writes to nothing but the store.
    pub(crate) fn import_changes(
        &self,
        store: &Store,
        round: Round,
        progress: &mut dyn FnMut(ImportProgress),
    ) -> Result<ImportReport> {
        let content_kept = self.keep_content || store.config()?.content;
        let mut report = ImportReport { content_kept, ..ImportReport::default() };
        let files = self.scope.list_files(store.root(), round, &mut report)?;
        let stored: HashSet<_> = store.sessions()?.into_iter().collect();
        let removed = store.removals()?.into_iter().map(|record| record.session_id);
        let mut search = Search {
            store,
            scope: &self.scope,
            round,
            seen: SeenFiles::load(store, self.scope.cache_name(content_kept), &files),
            files,
            removed: removed.filter(|session| !stored.contains(session)).collect(),
            stored,
            report,
        };
        let transcripts = search.read_changed_files(progress);
        search.import(transcripts, progress)?;
        search.report.discovered =
            DiscoverySummary::of(&self.scope, &search.files, &search.seen, &search.removed);
        search.seen.save(store);
        Ok(search.report)
    }
}

impl Search<'_> {
    /// Whether nothing more has to be done for a session whose files are as they were.
    fn is_settled(&self, session: &SeenSession) -> bool {
        match &session.standing {
            Standing::Imported(ids) => {
                ids.iter().all(|id| self.stored.contains(id) || self.removed.contains(id))
            }
            Standing::OfOtherProject | Standing::OfUnknownProject | Standing::Removed => true,
            Standing::Failed => self.round == Round::Later { retries: false },
            Standing::AtWork { until } => self.round.is_later() && store::now().millis() < *until,
            Standing::Unfinished => false,
        }
    }

    fn is_unchanged(&self, file: &FoundFile) -> bool {
        self.seen.get(&file.path).is_some_and(|seen| {
            seen.is_as_it_was(file)
                && (!seen.is_unreadable || self.round == Round::Later { retries: false })
                && seen.sessions.iter().all(|session| self.is_settled(session))
        })
    }

    /// Describes the sessions that have changed, each with all of its files.
    fn read_changed_files(
        &mut self,
        progress: &mut dyn FnMut(ImportProgress),
    ) -> Vec<TranscriptFile> {
        let (mut unchanged, mut to_read): (Vec<_>, Vec<_>) =
            self.files.iter().cloned().partition(|file| self.is_unchanged(file));
        let mut transcripts = Vec::new();
        while !to_read.is_empty() {
            transcripts.extend(self.identify(&to_read, progress));
            let seen_of = |file: &FoundFile| self.seen.get(&file.path);
            let ids: HashSet<_> =
                to_read.iter().filter_map(seen_of).flat_map(SeenFile::agent_ids).collect();
            let is_related = |file: &mut FoundFile| {
                seen_of(file).is_some_and(|seen| seen.agent_ids().any(|id| ids.contains(&id)))
            };
            to_read = unchanged.extract_if(.., is_related).collect();
        }
        transcripts.sort_by(|a, b| a.path.cmp(&b.path));
        transcripts
    }

    /// Describes the sessions in `files`, apart from those in a database that are as they were.
    fn identify(
        &mut self,
        files: &[FoundFile],
        progress: &mut dyn FnMut(ImportProgress),
    ) -> Vec<TranscriptFile> {
        let mut changed = Vec::new();
        let paths: Vec<_> = files.iter().map(FoundFile::candidate).collect();
        for (file, identified) in
            files.iter().zip(identify_all(&paths, true, &mut self.report, progress))
        {
            let earlier =
                self.seen.remove(&file.path).map(|seen| seen.sessions).unwrap_or_default();
            let mut settled: HashMap<_, _> = (earlier.into_iter())
                .filter(|session| self.is_settled(session))
                .filter_map(|session| Some((session.revision?, session)))
                .collect();
            let mut seen = SeenFile::new(file, &identified);
            for transcript in identified.into_sessions() {
                let session = SeenSession::of(&transcript);
                let same = session.revision.and_then(|revision| settled.remove(&revision));
                changed.extend(same.is_none().then_some(transcript));
                seen.sessions.push(same.unwrap_or(session));
            }
            self.seen.insert(&file.path, seen);
        }
        changed
    }

    /// Imports those of `transcripts` that are wanted, and notes how each went.
    fn import(
        &mut self,
        transcripts: Vec<TranscriptFile>,
        progress: &mut dyn FnMut(ImportProgress),
    ) -> Result<()> {
        // A file that an importer goes on to leave out is read as part of another.
        for transcript in &transcripts {
            self.seen.set_standing(transcript, &Standing::Imported(Vec::new()));
        }
        let mut is_in_project = self.scope.project().map(test_of_project);
        let mut jobs = Vec::new();
        for mut job in jobs_for(transcripts, &mut self.report) {
            job.at_work_until = at_work_until(&job).filter(|_| self.round != Round::Only);
            let reason = (is_in_project.as_mut())
                .and_then(|is_in_project| standing_outside_project(&job, is_in_project))
                .or_else(|| self.reason_to_skip(&job));
            // A job does not even start once the store has failed.
            self.seen.set_standing_of_job(&job, reason.as_ref().unwrap_or(&Standing::Failed));
            jobs.extend(reason.is_none().then_some(job));
        }
        let mut note_outcome = |job: &ImportJob, part: &mut ImportReport| {
            let ids = part.sessions.iter().map(|session| session.session_id.clone());
            let standing = match job.at_work_until {
                Some(until) if part.failures.is_empty() => Standing::AtWork { until },
                None if part.failures.is_empty() => Standing::Imported(ids.collect()),
                // The next search reads the files that are left.
                _ if self.round != Round::Only && job.files.has_lost_file() => {
                    part.failures.clear();
                    Standing::Unfinished
                }
                _ => Standing::Failed,
            };
            self.seen.set_standing_of_job(job, &standing);
        };
        // A watch runs beside other commands, and must not change the session that they mean.
        let sets_current = !self.round.is_later();
        import_jobs(self.store, &jobs, sets_current, &mut self.report, progress, &mut note_outcome)
    }

    /// Why the session of `job` is not to be imported now, if it is not.
    fn reason_to_skip(&self, job: &ImportJob) -> Option<Standing> {
        let session = session_id_for(&job.files.first().session);
        if self.removed.contains(&session) {
            return Some(Standing::Removed);
        }
        // The hooks keep back the step of an open call, so that the runs which it starts are its parts.
        let is_left_to_hooks = self.round.is_later() && self.store.has_hook_progress(&session);
        is_left_to_hooks.then_some(Standing::Unfinished)
    }
}

/// The standing of the session of `job`, unless it is known to have begun in the project.
fn standing_outside_project(
    job: &ImportJob,
    is_in_project: &mut impl FnMut(&ProjectHint) -> Option<bool>,
) -> Option<Standing> {
    match job.files.all().find_map(|file| file.project.as_ref()).and_then(is_in_project) {
        Some(true) => None,
        Some(false) => Some(Standing::OfOtherProject),
        None => Some(Standing::OfUnknownProject),
    }
}

/// If a file of `job` has only just changed, the time until which its agent is taken to be at work.
///
/// A file of several sessions always holds a whole state, so it does not count.
fn at_work_until(job: &ImportJob) -> Option<i64> {
    // The clock is cut to the millisecond, so a file that was written just now can seem to be later.
    let soon = Timestamp::from_millis(store::now().millis() + 1)?;
    let files = job.files.all().filter(|file| file.revision.is_none());
    let age = files.filter_map(|file| Stamp::of(&file.path)?.age_at(soon)).min()?;
    let rest = job.importer.format().quiet_after.checked_sub(age)?;
    Some(soon.millis() + i64::try_from(rest.as_millis()).ok()?)
}
