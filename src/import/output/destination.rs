//! Chooses the session that a transcript goes to: its own, or a fork of the one it was copied from.

use std::path::Path;
use std::sync::Arc;

use super::buffer::WriteBuffer;
use super::ledger::Ledger;
use super::lifecycle::{HookMoment, session_started};
use super::progress::{HookSource, Progress};
use super::relatives::Relatives;
use super::sink::SessionSink;
use crate::error::Result;
use crate::event::own::GapCause;
use crate::event::{
    Draft, Drafter, EventHash, Masker, SessionForked, SessionId, Source, Timestamp,
};
use crate::import::evidence::UseTracker;
use crate::import::file::{FileGroup, Format, TranscriptFile, session_id_for};
use crate::import::input::transcript::JsonRecord;
use crate::import::parallel::{Claim, QueuePlace};
use crate::import::report::{ImportReport, ImportedSession};
use crate::store::{self, History, Store};

/// Reads a session's files from their start, and gives each event to the sink.
pub(in crate::import) type ReadGroup =
    fn(&FileGroup, &mut SessionSink<'_>, &mut ImportReport) -> Result<()>;

/// Gives a sink its events.
type Fill<'f> = &'f dyn Fn(&mut SessionSink<'_>, &mut ImportReport) -> Result<()>;

/// The store that an import writes to, and the settings of that import.
///
/// Before an importer looks at any session, it must [claim](Destination::claim) all that it may
/// touch. [`Destination::import_session`] does so by itself.
pub(in crate::import) struct Destination<'a> {
    pub(in crate::import) store: &'a Store,
    masker: Masker,
    keep_content: bool,
    relatives: Arc<Relatives>,
    /// Set where other jobs are running at the same time.
    queue_place: Option<QueuePlace<'a>>,
    /// Set where a hook is importing.
    pub(in crate::import) hook_moment: Option<HookMoment>,
    /// Set where a watch has found the files being written.
    pub(in crate::import) is_agent_at_work: bool,
}

/// How much of a transcript the store's sessions hold already.
enum Overlap {
    None,
    /// This session holds every step of it.
    ContainedIn(SessionId),
    /// It shares the steps of `parent` up to `boundary`, and then goes its own way.
    ForkOf {
        parent: SessionId,
        boundary: EventHash,
    },
}

impl<'a> Destination<'a> {
    pub(in crate::import) fn new(store: &'a Store, masker: Masker, keep_content: bool) -> Self {
        let relatives = Arc::default();
        Self {
            store,
            masker,
            keep_content,
            relatives,
            queue_place: None,
            hook_moment: None,
            is_agent_at_work: false,
        }
    }

    /// The same destination, for one of several jobs that run at once.
    pub(in crate::import) fn for_job<'j>(&'j self, place: QueuePlace<'j>) -> Destination<'j> {
        Destination {
            masker: self.masker.clone(),
            relatives: self.relatives.clone(),
            queue_place: Some(place),
            hook_moment: self.hook_moment.clone(),
            ..*self
        }
    }

    /// Waits for the earlier jobs that touch the sessions with these source ids.
    ///
    /// Only a job's first claim counts.
    pub(in crate::import) fn claim<'i>(&self, source_ids: impl IntoIterator<Item = &'i String>) {
        if let Some(place) = &self.queue_place {
            place.claim(Claim::Sessions(
                source_ids.into_iter().map(|id| session_id_for(id)).collect(),
            ));
        }
    }

    /// Waits for all earlier jobs, for input that cannot say in advance which sessions it touches.
    pub(in crate::import) fn claim_every_session(&self) {
        if let Some(place) = &self.queue_place {
            place.claim(Claim::EverySession);
        }
    }

    /// Imports the files of one session with `read`.
    ///
    /// If the session is new and starts with a copy of another, it is made a fork of that one.
    pub(in crate::import) fn import_session(
        &self,
        group: &FileGroup,
        read: ReadGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        let mut file = group.first().clone();
        self.claim([&file.session].into_iter().chain(&file.family).chain(&file.forked_from));
        let session_id = self.choose_session(&file, report)?;
        let mut added = ImportedSession::unchanged(session_id.clone(), file.format.name);
        if self.store.storage_of(&session_id)?.is_none() {
            match self.find_overlap(group, read)? {
                Overlap::None => {}
                Overlap::ContainedIn(holder) => {
                    let message = format!("every step of it is already in session {holder}");
                    report.warn(&file.path, None, message);
                    return Ok(());
                }
                Overlap::ForkOf { parent, boundary } => {
                    self.fork(&session_id, &parent, boundary)?;
                    let source = self.store.summary(&parent)?.source;
                    file.family = source.and_then(|source| source.family).or(file.family);
                    added.created = true;
                    added.parent = Some(parent);
                }
            }
        }
        let mut sink = self.sink_for(added, &file)?;
        if sink.is_running && self.hook_moment.is_some() && group.transcripts().count() == 1 {
            let source = self.hook_source(&file.session, Some(&file.path));
            sink.progress = Some(Progress::at_start(source, session_id.clone()));
        }
        self.fill_and_finish(
            sink,
            &|sink, report| self.read_group(sink, group, read, report),
            report,
        )?;
        if self.keep_content
            && file.format.is_resumable
            && let Some(last) = group.transcripts().last()
        {
            self.store.remember_transcript(&session_id, &last.path)?;
        }
        if let Some(family) = file.family {
            self.relatives.add_to_family(family, session_id);
        }
        Ok(())
    }

    /// Reads `group` into `sink`, between the events that a hook adds at a session's start and end.
    pub(in crate::import) fn read_group(
        &self,
        sink: &mut SessionSink<'_>,
        group: &FileGroup,
        read: ReadGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        let record = JsonRecord::placeholder(&group.first().path);
        if self.hook_moment.is_some() {
            sink.emit(session_started(&record, group.first().started), report)?;
        }
        let outcome = read(group, sink, report);
        match &outcome {
            Ok(()) if group.first().subagent.is_none() => sink.fill_completed_lines(report)?,
            Ok(()) => {}
            Err(_) if sink.ledger().is_too_short.get() => return outcome,
            // The source is whole without it, as a later import will find it.
            Err(_) if self.hook_moment.is_none() && group.has_lost_file() => {}
            Err(error) => {
                report.omit_silently(GapCause::RecordSkipped, "the rest of a file", error)
            }
        }
        sink.note_omissions(report)?;
        if let Some(moment) = &self.hook_moment
            && let Some(ended) = moment.session_ended(&record, sink.end_status)
        {
            sink.emit(ended, report)?;
        }
        outcome
    }

    /// What a hook reads for the session that its client calls `session`.
    pub(in crate::import) fn hook_source(
        &self,
        session: &str,
        transcript: Option<&Path>,
    ) -> HookSource {
        HookSource {
            session: session_id_for(session),
            transcript: transcript.map(Path::to_owned),
            keeps_content: self.keep_content,
        }
    }

    /// Lets `fill` give events to a sink on `session_id`, and saves how far it came for the next hook.
    pub(in crate::import) fn fill_from_start(
        &self,
        source: HookSource,
        session_id: &SessionId,
        file: &TranscriptFile,
        fill: Fill<'_>,
        report: &mut ImportReport,
    ) -> Result<()> {
        let mut sink = self.open_sink_on(session_id, file)?;
        sink.progress = Some(Progress::at_start(source, session_id.clone()));
        self.fill_and_finish(sink, fill, report)
    }

    /// Like [`Destination::fill_from_start`], but goes on from the `progress` of an earlier hook.
    ///
    /// False if that proves to be too little, so that all has to be read from the start.
    pub(in crate::import) fn fill_from(
        &self,
        mut progress: Progress,
        format: &Format,
        fill: Fill<'_>,
        report: &mut ImportReport,
    ) -> Result<bool> {
        let added = ImportedSession::unchanged(progress.session_id.clone(), format.name);
        let uses = UseTracker::restore(std::mem::take(&mut progress.uses), &progress.use_numbers);
        let buffer = self.buffer(None, added, Some(uses).filter(|_| format.has_all_text));
        let mut sink = self.sink(progress.ledger.clone().unwrap_or_default(), Some(buffer), None);
        sink.progress = Some(progress);
        let outcome = fill(&mut sink, report);
        if sink.ledger().is_too_short.get() {
            tracing::debug!("a new record refers to one that was forgotten");
            return Ok(false);
        }
        self.fill_and_finish(sink, &|_, _| outcome.clone(), report).map(|()| true)
    }

    /// Lets `fill` give events to `sink`, and writes them. What came before a failure is kept.
    fn fill_and_finish(
        &self,
        mut sink: SessionSink<'_>,
        fill: Fill<'_>,
        report: &mut ImportReport,
    ) -> Result<()> {
        let outcome = fill(&mut sink, report);
        let progress = outcome.and(sink.finish_at(self.hook_moment.as_ref(), report))?;
        progress.map_or(Ok(()), |progress| progress.save(self.store))
    }

    /// Opens a sink on the session that `file` belongs to, without looking for one that it copies.
    pub(in crate::import) fn open_sink(
        &self,
        file: &TranscriptFile,
        report: &mut ImportReport,
    ) -> Result<SessionSink<'a>> {
        self.open_sink_on(&self.choose_session(file, report)?, file)
    }

    /// Opens a sink on the session that [`Destination::choose_session`] chose for `file`.
    fn open_sink_on(
        &self,
        session_id: &SessionId,
        file: &TranscriptFile,
    ) -> Result<SessionSink<'a>> {
        self.sink_for(ImportedSession::unchanged(session_id.clone(), file.format.name), file)
    }

    /// Opens a sink on the session that `added` names.
    fn sink_for(&self, added: ImportedSession, file: &TranscriptFile) -> Result<SessionSink<'a>> {
        let mut ledger = Ledger::default();
        let mut source = Some(file.source());
        if self.store.storage_of(&added.session_id)?.is_some() {
            let history = self.store.history(&added.session_id)?;
            history.require_head()?;
            ledger = Ledger::of(&history)?;
            if self.store.summary(&added.session_id)?.source.is_some() {
                source = None;
            }
        }
        if let Some((source, moment)) = source.as_mut().zip(self.hook_moment.as_ref()) {
            source.commit = source.commit.take().or_else(|| moment.commit_at_start(file.started));
        }
        let uses = file.format.has_all_text.then(UseTracker::default);
        let started = file.started.or_else(|| file.last_written());
        Ok(self.sink(ledger, Some(self.buffer(source, added, uses)), started))
    }

    fn buffer(
        &self,
        source: Option<Source>,
        added: ImportedSession,
        uses: Option<UseTracker>,
    ) -> WriteBuffer<'a> {
        WriteBuffer::new(self.store, self.drafter(), self.keep_content, source, added, uses)
    }

    fn sink(
        &self,
        ledger: Ledger,
        buffer: Option<WriteBuffer<'a>>,
        started: Option<Timestamp>,
    ) -> SessionSink<'a> {
        let mut sink =
            SessionSink::new(ledger, buffer, self.drafter(), self.store.content(), started);
        let moment = self.hook_moment.as_ref();
        sink.is_mid_turn = moment.map_or(self.is_agent_at_work, |moment| !moment.is_idle);
        sink.is_running = moment.map_or(self.is_agent_at_work, |moment| !moment.is_end);
        sink
    }

    /// Opens a sink that writes nothing, and that treats all of `history` as inherited.
    pub(in crate::import) fn dry_run(&self, history: &History) -> Result<SessionSink<'a>> {
        let mut ledger = Ledger::of(history)?;
        for entry in &mut ledger.entries {
            entry.is_inherited = true;
        }
        Ok(self.sink(ledger, None, None))
    }

    fn drafter(&self) -> Drafter {
        Drafter::new(self.masker.clone())
    }

    /// Whether the session that a source calls `source_id` has been imported from `format`.
    pub(in crate::import) fn has_imported(&self, source_id: &str, format: &Format) -> bool {
        let session_id = session_id_for(source_id);
        matches!(self.store.storage_of(&session_id), Ok(Some(_)))
            && self.store.summary(&session_id).is_ok_and(|summary| {
                summary.source.is_some_and(|source| source.format == format.name)
            })
    }

    /// The id of the session that `file` belongs to, which need not exist yet.
    ///
    /// That is the source's own id, unless a fork was handed over under it, or a session from
    /// elsewhere has taken it.
    pub(in crate::import) fn choose_session(
        &self,
        file: &TranscriptFile,
        report: &mut ImportReport,
    ) -> Result<SessionId> {
        let wanted = session_id_for(&file.session);
        if self.store.storage_of(&wanted)?.is_none() {
            if !file.format.is_resumable {
                return Ok(wanted);
            }
            return Ok(self.relatives.fork_called(self.store, &file.session)?.unwrap_or(wanted));
        }
        let format = file.format.name;
        let summary = self.store.summary(&wanted)?;
        // An import that was killed can leave a fork that does not yet name its source.
        let is_bare_fork = summary.parent.is_some() && summary.events == 1 && file.family.is_some();
        if is_bare_fork || summary.source.is_some_and(|source| source.format == format) {
            return Ok(wanted);
        }
        let session_id = SessionId::from_foreign(&format!("{wanted}.{format}"));
        if self.store.storage_of(&session_id)?.is_none() {
            let message = format!(
                "session {wanted} has another source, so this goes to {session_id}; totals count both"
            );
            report.warn(&file.path, None, message);
        }
        Ok(session_id)
    }

    /// Compares `group` in a dry run with each session that it could be a copy of.
    fn find_overlap(&self, group: &FileGroup, read: ReadGroup) -> Result<Overlap> {
        let mut best = Overlap::None;
        let mut most_shared = 0;
        for candidate in self.possible_originals(group.first())? {
            // A damaged session must not keep this transcript out, which then stands alone.
            let history = self.store.history(&candidate);
            let Ok(mut sink) = history.and_then(|history| self.dry_run(&history)) else { continue };
            read(group, &mut sink, &mut ImportReport::default())?;
            let Some(boundary) = sink.shared_boundary(group.first().forked_at) else { continue };
            if !sink.has_new_steps {
                return Ok(Overlap::ContainedIn(candidate));
            }
            if boundary.shared_events > most_shared {
                most_shared = boundary.shared_events;
                best = Overlap::ForkOf { parent: candidate, boundary: boundary.step };
            }
        }
        Ok(best)
    }

    /// The sessions that `file` could start with a copy of: the one that it names, or its family.
    fn possible_originals(&self, file: &TranscriptFile) -> Result<Vec<SessionId>> {
        const MAX_CANDIDATES: usize = 16;
        match (&file.forked_from, &file.family) {
            (Some(parent), _) if self.has_imported(parent, file.format) => {
                Ok(vec![session_id_for(parent)])
            }
            (_, Some(family)) if file.format.has_unmarked_copies => {
                self.relatives.family(self.store, family, MAX_CANDIDATES)
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Creates `child` as a forced fork, since the agent forked whether or not `boundary` is trusted.
    fn fork(&self, child: &SessionId, parent: &SessionId, boundary: EventHash) -> Result<()> {
        tracing::debug!(%child, %parent, "the transcript starts with a copy of another session");
        self.store.fork(child, parent, |history| {
            let data = SessionForked { forced: true, ..history.fork_data(Some(boundary)) };
            Ok((Draft::fork(&data, store::now())?, ()))
        })
    }
}
