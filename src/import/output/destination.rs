//! Chooses the session that a transcript goes to: its own, or a fork of the one it was copied from.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::ledger::Ledger;
use super::live::{Client, Moment};
use super::sink::Sink;
use super::survey::{Format, Group, Survey};
use super::transcript::Entry;
use super::turns::Turn;
use super::{ImportReport, ImportedSession};
use crate::error::Result;
use crate::event::{Digest, Draft, EventHash, Masker, SessionForked, SessionId};
use crate::session::SessionWriter;
use crate::store::{self, History, Store, Summary};

type Parser = fn(&Group, &mut Sink<'_>, &mut ImportReport) -> Result<()>;

pub(super) struct Importer<'a> {
    pub(super) store: &'a Store,
    pub(super) masker: Masker,
    pub(super) keep_content: bool,
    /// Filled in when first needed.
    kin: Arc<Mutex<Option<Kin>>>,
    /// Set where other files are being imported at the same time.
    turn: Option<Turn<'a>>,
    /// Set where a hook is importing.
    pub(super) moment: Option<Moment>,
}

/// How the store's sessions are related, by the ids that their sources use.
#[derive(Default)]
struct Kin {
    families: HashMap<String, Vec<SessionId>>,
    /// Forks, among them those that were handed to a client under an id of its own.
    forks: HashMap<String, SessionId>,
}

/// Where a transcript stands towards the sessions already in the store.
enum Kinship {
    Stranger,
    /// This session holds every step of it.
    ContainedIn(SessionId),
    ForkOf(SessionId, EventHash),
}

impl<'a> Importer<'a> {
    pub(super) fn new(store: &'a Store, masker: Masker, keep_content: bool) -> Self {
        Self { store, masker, keep_content, kin: Arc::default(), turn: None, moment: None }
    }

    pub(super) fn in_turn<'t>(&'t self, turn: Turn<'t>) -> Importer<'t> {
        Importer { masker: self.masker.clone(), kin: self.kin.clone(), turn: Some(turn), ..*self }
    }

    /// Waits for earlier files that bear on these sessions of the source; with `None`, for all.
    pub(super) fn claim(&self, source_ids: Option<Vec<&str>>) {
        let sessions = source_ids.map(|ids| ids.into_iter().map(session_named).collect());
        if let Some(turn) = &self.turn {
            turn.claim(sessions);
        }
    }

    fn with_kin<T>(&self, use_it: impl FnOnce(&mut Kin) -> T) -> Result<T> {
        let mut known = self.kin.lock().unwrap_or_else(PoisonError::into_inner);
        if known.is_none() {
            let mut kin = Kin::default();
            for Summary { session_id, parent, source, .. } in self.store.summaries()?.0 {
                let Some(source) = source else { continue };
                kin.forks.extend(parent.map(|_| (source.session_id, session_id.clone())));
                source
                    .family
                    .into_iter()
                    .for_each(|it| kin.families.entry(it).or_default().push(session_id.clone()));
            }
            *known = Some(kin);
        }
        Ok(use_it(known.get_or_insert_default()))
    }

    pub(super) fn run(
        &mut self,
        group: &Group,
        report: &mut ImportReport,
        read: Parser,
    ) -> Result<()> {
        let mut survey = group.first().clone();
        let related = [Some(&survey.session), survey.family.as_ref(), survey.forked_from.as_ref()];
        self.claim(Some(related.into_iter().flatten().map(String::as_str).collect()));
        if let Some(rollout) = self.rollout_of(&survey) {
            let message = format!(
                "passed over: its thread's rollout, which records more, is session {rollout}"
            );
            report.warn(&survey.path, None, message);
            return Ok(());
        }
        let session = self.session_for(&survey, report)?;
        let mut parent = None;
        if self.store.residence(&session)?.is_none() {
            match self.kinship(group, read)? {
                Kinship::Stranger => {}
                Kinship::ContainedIn(holder) => {
                    let message = format!("every step of it is already in session {holder}");
                    report.warn(&survey.path, None, message);
                    return Ok(());
                }
                Kinship::ForkOf(original, boundary) => {
                    self.fork(&session, &original, boundary)?;
                    let source = self.store.summary(&original)?.source;
                    survey.family = source.and_then(|source| source.family).or(survey.family);
                    parent = Some(original);
                }
            }
        }
        let mut sink = self.sink(&session, &survey)?;
        (sink.imported.created, sink.imported.parent) = (parent.is_some(), parent);
        let entry = Entry::blank(&survey.path);
        if self.moment.is_some() {
            sink.emit(Moment::opening(&entry, survey.started), report)?;
        }
        // What was read before a failure is kept.
        let outcome = read(group, &mut sink, report);
        if let Some(closing) = self.moment.and_then(|moment| moment.closing(&entry, sink.status)) {
            sink.emit(closing, report)?;
        }
        outcome.and(sink.finish(report))?;
        if let Some(last) = group
            .transcripts()
            .last()
            .filter(|_| self.keep_content && survey.format != Format::CodexExec)
        {
            self.store.remember_transcript(&session, &last.path)?;
        }
        let mut kin = self.kin.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((kin, family)) = kin.as_mut().zip(survey.family) {
            kin.families.entry(family).or_default().push(session);
        }
        Ok(())
    }

    /// Both record the same calls, which would then count twice.
    fn rollout_of(&self, stream: &Survey) -> Option<SessionId> {
        (stream.format == Format::CodexExec && self.has_imported(&stream.session, Format::Codex))
            .then(|| session_named(&stream.session))
    }

    pub(super) fn has_imported(&self, source_id: &str, format: Format) -> bool {
        self.came_from(&session_named(source_id), format)
    }

    fn came_from(&self, session: &SessionId, format: Format) -> bool {
        let is_here = self.store.residence(session).is_ok_and(|residence| residence.is_some());
        let source = is_here.then(|| self.store.summary(session).ok()?.source).flatten();
        source.is_some_and(|source| source.format == format.name())
    }

    /// The source's own id, unless a session from elsewhere has taken it.
    pub(super) fn session_for(
        &self,
        survey: &Survey,
        report: &mut ImportReport,
    ) -> Result<SessionId> {
        let wanted = session_named(&survey.session);
        let format = survey.format.name();
        if self.store.residence(&wanted)?.is_none() {
            return Ok(self.fork_called(survey)?.unwrap_or(wanted));
        }
        let summary = self.store.summary(&wanted)?;
        // An import that was killed can leave a fork that does not yet name its source.
        let just_forked =
            summary.parent.is_some() && summary.events == 1 && survey.family.is_some();
        if just_forked || summary.source.is_some_and(|source| source.format == format) {
            return Ok(wanted);
        }
        let session = SessionId::from_foreign(&format!("{wanted}.{format}"));
        if self.store.residence(&session)?.is_none() {
            let message = format!(
                "session {wanted} has another source, so this goes to {session}; totals count both"
            );
            report.warn(&survey.path, None, message);
        }
        Ok(session)
    }

    fn fork_called(&self, survey: &Survey) -> Result<Option<SessionId>> {
        match Client::ALL.iter().any(|client| client.format() == survey.format) {
            true => self.with_kin(|kin| kin.forks.get(&survey.session).cloned()),
            false => Ok(None),
        }
    }

    /// A sink that writes nothing, and takes all of `history` for inherited.
    pub(super) fn trial(&self, history: &History, survey: &Survey) -> Result<Sink<'a>> {
        let mut ledger = Ledger::of(history)?;
        ledger.events.iter_mut().for_each(|logged| logged.inherited = true);
        Ok(Sink::new(
            self,
            None,
            ledger,
            None,
            ImportedSession::unchanged(history.session().clone(), survey.format.name()),
        ))
    }

    pub(super) fn sink(&self, session: &SessionId, survey: &Survey) -> Result<Sink<'a>> {
        let (mut ledger, mut source) = (Ledger::default(), Some(survey.source()));
        if self.store.residence(session)?.is_some() {
            let history = self.store.history(session)?;
            history.require_head()?;
            ledger = Ledger::of(&history)?;
            if self.store.summary(session)?.source.is_some() {
                source = None;
            }
        }
        let mut sink = Sink::new(
            self,
            Some(SessionWriter::new(self.store, session)),
            ledger,
            source,
            ImportedSession::unchanged(session.clone(), survey.format.name()),
        );
        sink.start_clock(survey.started);
        Ok(sink)
    }

    /// Reads the transcript against each session it could be a copy of, writing nothing.
    fn kinship(&mut self, group: &Group, read: Parser) -> Result<Kinship> {
        let survey = group.first();
        let mut best = (0, Kinship::Stranger);
        for relative in self.relatives(survey)? {
            // A damaged relative must not keep this transcript out; it then stands alone.
            let Ok(mut trial) =
                self.store.history(&relative).and_then(|it| self.trial(&it, survey))
            else {
                continue;
            };
            read(group, &mut trial, &mut ImportReport::default())?;
            let Some(boundary) = trial.shared_boundary(survey.forked_at) else { continue };
            if !trial.overlap.has_more {
                return Ok(Kinship::ContainedIn(relative));
            }
            let shared =
                trial.ledger().events.iter().position(|logged| logged.hash == Some(boundary));
            let shared = shared.map_or(0, |last| last + 1);
            if shared > best.0 {
                best = (shared, Kinship::ForkOf(relative, boundary));
            }
        }
        Ok(best.1)
    }

    fn relatives(&mut self, survey: &Survey) -> Result<Vec<SessionId>> {
        const MAX_TRIED: usize = 16;
        let parent = survey.forked_from.as_deref().map(session_named);
        if let Some(parent) = parent.filter(|parent| self.came_from(parent, survey.format)) {
            return Ok(vec![parent]);
        }
        // Codex forks name their parent, and their siblings' counters could match by chance.
        let Some(family) = survey.family.as_ref().filter(|_| survey.format == Format::ClaudeCode)
        else {
            return Ok(Vec::new());
        };
        self.with_kin(|kin| {
            kin.families.get(family).into_iter().flatten().take(MAX_TRIED).cloned().collect()
        })
    }

    /// The agent forked whether or not anyone trusted the boundary, so the fork is a forced one.
    fn fork(&self, child: &SessionId, parent: &SessionId, boundary: EventHash) -> Result<()> {
        self.store.fork(child, parent, |history| {
            let data = SessionForked { forced: true, ..history.fork_data(Some(boundary)) };
            Ok((Draft::fork(&data, store::now())?, ()))
        })
    }
}

/// An id that holds a secret or a person's address must not become the name of a folder.
pub(crate) fn session_named(source_id: &str) -> SessionId {
    match Masker::holds_known_secret(source_id) || source_id.contains('@') {
        true => SessionId::from_foreign(&Digest::of(source_id.as_bytes()).to_string()),
        false => SessionId::from_foreign(source_id),
    }
}
