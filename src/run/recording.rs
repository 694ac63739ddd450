//! What every kind of run does first and last: its `run_started`, and its `run_finished`.

use std::time::Instant;

use super::continuation::Continuation;
use super::conversations::Conversations;
use super::environment::with_environment_secrets;
use super::exit::RunExit;
use super::origin::RunOrigin;
use super::queue::{RecorderQueue, record_during};
use super::recorder::Recorder;
use super::request::RunOptions;
use super::reuse::ReuseCandidates;
use super::tally::Tally;
use super::writer::{RunStartedData, RunWriter};
use crate::error::Result;
use crate::event::{Command, Machine, SessionId};
use crate::session::{Inheritance, OpenSession, Run, recorded_graph};
use crate::store::{self, SessionStorage, Store};

/// How a recorded run ended, and what it did.
pub(crate) struct RunOutcome {
    pub(crate) session_id: SessionId,
    pub(crate) run_id: String,
    pub(crate) exit_code: i32,
    pub(crate) tally: Tally,
    /// Whether it is no scanned script, so that its model calls are known from the proxy.
    pub(crate) is_proxied: bool,
    /// Whether it continued an earlier run.
    pub(crate) is_continued: bool,
    /// Whether it kept content, without which it cannot be continued.
    pub(crate) has_content: bool,
    /// Whether native code was watched.
    pub(crate) watched: bool,
    /// Whether a signal asked for it to stop.
    pub(crate) interrupted: bool,
    /// Why it was stopped, if it was a continue that could not be honoured.
    pub(crate) stopped: Option<String>,
}

/// The session for a run that names none: the current one, or else a new one.
///
/// The current one is passed over if it is read-only, has ended, or is the import of a transcript.
pub(crate) fn session_for_run(store: &Store) -> Result<SessionId> {
    match store.current()? {
        Some(id)
            if store.require(&id)? == SessionStorage::Live
                && store.summary(&id)?.source.is_none()
                && !recorded_graph(store, &id)?.has_ended() =>
        {
            Ok(id)
        }
        _ => store::new_session_id(),
    }
}

/// The steps that a run in `session_id` could reuse, once its log holds all that was pending.
///
/// A session that does not exist yet has none. If it does, `on_opened` is told what its ancestors
/// had withdrawn.
pub(super) fn open_candidates<'a>(
    store: &'a Store,
    session_id: &SessionId,
    on_opened: impl FnOnce(&OpenSession, &Inheritance),
) -> Result<Option<ReuseCandidates<'a>>> {
    store.create()?;
    if store.storage_of(session_id)?.is_none() {
        return Ok(None);
    }
    let mut session = OpenSession::open(store, session_id)?;
    let inheritance = session.record_pending(store)?;
    on_opened(&session, &inheritance);
    let runs = Run::all(&session)?;
    ReuseCandidates::new(store, session, runs, None).map(Some)
}

/// What a run is, as its start is recorded.
pub(super) struct RunStart<'a> {
    pub(super) session: &'a SessionId,
    pub(super) options: &'a RunOptions,
    /// `None` if agentlog does not start the program.
    pub(super) command: Option<(&'a Command, &'a Machine)>,
    pub(super) is_proxied: bool,
    /// Whether the program is stopped if its host is, so that a continue can rely on the record.
    pub(super) has_intents: bool,
    pub(super) continuation: Option<&'a Continuation>,
}

/// A run whose start is in the log.
pub(super) struct Recording<'a> {
    recorder: Recorder<'a>,
    /// All of its outcome that is known so far.
    outcome: RunOutcome,
    started: Instant,
    warn: Option<fn(&str)>,
}

impl<'a> Recording<'a> {
    /// Commits the run's start. Its steps will be joined to their equals among `candidates`.
    pub(super) fn start(
        store: &'a Store,
        start: &RunStart<'_>,
        candidates: Option<&ReuseCandidates<'_>>,
    ) -> Result<Self> {
        let RunStart { session, options, command, is_proxied, has_intents, continuation } = *start;
        let config = store.config()?;
        let mut writer =
            RunWriter::new(store, session, options, with_environment_secrets(config.masker))?;
        let data = RunStartedData {
            name: command.map_or("proxy", |(command, _)| command.target.name()),
            in_copy: options.scratch().is_some(),
            proxied: is_proxied,
            intents: has_intents,
            digests: Run::DIGESTS,
            continues: continuation.map(|earlier| earlier.run.id.as_str()),
            allow_repeat: continuation.map_or(&[], |earlier| &earlier.allow_repeat),
        };
        writer.record_start(&data, command)?;
        tracing::info!(%session, run = %writer.run_id(), "starting a run");
        let outcome = RunOutcome {
            session_id: session.clone(),
            run_id: writer.run_id().to_owned(),
            exit_code: 0,
            tally: Tally::default(),
            is_proxied,
            is_continued: continuation.is_some(),
            has_content: !options.no_content,
            watched: false,
            interrupted: false,
            stopped: None,
        };
        let equivalents = candidates.map(ReuseCandidates::equivalents).unwrap_or_default();
        let origin = RunOrigin {
            item_of: options.item_of(),
            call: options.call.clone(),
            root: command.map(|(_, machine)| machine.root.clone()).unwrap_or_default().into(),
            written_files: candidates.iter().flat_map(|it| it.written_files()).cloned().collect(),
        };
        let recorder = Recorder::new(writer, equivalents, Conversations::new(config.run), origin);
        Ok(Self { recorder, outcome, started: Instant::now(), warn: options.warn })
    }

    /// Runs the program with `run`, which is given the way to the recorder and the run's id.
    ///
    /// If the store fails, the program still runs to its end. The second result then says why.
    pub(super) fn during(
        &mut self,
        run: impl FnOnce((RecorderQueue, String)) -> Result<RunExit>,
    ) -> Result<(RunExit, Result<()>)> {
        let run_id = self.outcome.run_id.clone();
        let (mut exit, recorded) =
            record_during(&mut self.recorder, self.warn, |queue| run((queue, run_id)))?;
        if exit.stopped.is_some() {
            exit.exit_code = 1;
        }
        Ok((exit, recorded))
    }

    /// Records the run's end, with `error` as its reason.
    pub(super) fn finish(self, exit: RunExit, error: Option<String>) -> Result<RunOutcome> {
        let error = error.or_else(|| exit.stopped.clone());
        let tally = self.recorder.finish(&exit, error, self.started.elapsed())?;
        tracing::info!(run = %self.outcome.run_id, exit.exit_code, tally.calls, "the run ended");
        Ok(RunOutcome { tally, ..self.outcome.ended(exit) })
    }

    /// The outcome of a run whose end cannot be recorded, because of `fault`.
    pub(super) fn abandon(self, exit: RunExit, fault: String) -> RunOutcome {
        let mut outcome = self.outcome.ended(exit);
        outcome.tally.faults.insert(fault);
        outcome
    }
}

impl RunOutcome {
    fn ended(self, RunExit { exit_code, watched, interrupted, stopped, .. }: RunExit) -> Self {
        Self { exit_code, watched, interrupted, stopped, ..self }
    }
}
