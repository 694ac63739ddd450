//! The process that records a hook's call, while the agent goes on.

use std::io::Read;
use std::path::Path;
use std::thread;
use std::time::Duration;

use super::config::HookConfig;
use super::input::HookInput;
use super::listing::Listing;
use super::recorder::CallRecorder;
use super::snapshot::{SnapshotTarget, SnapshotTrigger, record_snapshot};
use crate::error::{Error, Result};
use crate::event::own::GapCause;
use crate::event::{Effects, Masker};
use crate::import::client::Client;
use crate::store::{self, HookJob, Store};

/// How long a worker waits for the workers of its session's earlier calls.
const MAX_WAIT_FOR_EARLIER: Duration = Duration::from_secs(600);

/// Records the call that has this `job`, after the earlier calls of its session.
///
/// On an error the job stays, as the sign that something was not recorded.
pub(crate) fn record_call(
    store: &Store,
    config: &HookConfig,
    job: &HookJob,
    input: &mut dyn Read,
) -> Result<()> {
    let input = HookInput::read(input)?;
    let settings = store.config()?;
    let worker = Worker {
        store,
        client: config.client,
        masker: settings.masker,
        keep_content: config.keep_content || settings.content,
        job,
        input,
    };
    // Of an agent that works elsewhere, the project's files would say nothing.
    match snapshot_trigger(&worker.input) {
        Some(trigger) if worker.keep_content && worker.input.is_in(&config.project) => {
            worker.record_with_snapshot(&config.project, trigger)?;
        }
        _ => worker.record_without_snapshot()?,
    }
    if worker.input.is_session_end() {
        store.forget_hook_progress(&job.session);
    }
    store.finish_hook_job(job)
}

/// What a worker knows of its call.
struct Worker<'a> {
    store: &'a Store,
    client: Client,
    masker: Masker,
    keep_content: bool,
    job: &'a HookJob,
    input: HookInput,
}

impl<'a> Worker<'a> {
    fn record_without_snapshot(&self) -> Result<()> {
        self.await_earlier_calls();
        // A later call's worker will import the same transcript, and more of it.
        let is_superseded = !self.input.is_session_end()
            && self.jobs_of_session().any(|other| other > *self.job)
            && self.input.transcript().is_some();
        if is_superseded {
            return Ok(());
        }
        record_lost_calls(self.store)?;
        self.recorder_once_written()?.record(&self.input).map(drop)
    }

    fn record_with_snapshot(&self, project: &Path, trigger: SnapshotTrigger<'_>) -> Result<()> {
        // The files are read before any wait, since the agent may be about to change them.
        let listing = Listing::take(self.store, project, self.job, &self.masker);
        self.await_earlier_calls();
        record_lost_calls(self.store)?;
        let (recorder, target) = self.record_until_found(trigger)?;
        let saved = match (target, trigger) {
            (Some(target), _) => listing.and_then(|listing| {
                record_snapshot(self.store, &target, self.job, listing, self.masker.clone())
            }),
            (None, SnapshotTrigger::Prompt) => Ok(()),
            (None, SnapshotTrigger::ToolCall(_)) => {
                Err(Error::refused("the call had not reached the transcript"))
            }
        };
        saved.or_else(|error| recorder.note_gap(GapCause::FilesNotRecorded, Some(&error)))
    }

    /// Records the call, again and again for a few seconds, until a snapshot has somewhere to go.
    ///
    /// That needs the session and the tool call, which a busy client can be late to write.
    fn record_until_found(
        &self,
        trigger: SnapshotTrigger<'_>,
    ) -> Result<(CallRecorder<'a>, Option<SnapshotTarget>)> {
        const MAX_RETRIES: u32 = 30;
        const PAUSE: Duration = Duration::from_millis(100);
        let mut retries = 0;
        loop {
            let mut recorder = self.recorder_once_written()?;
            let target = match recorder.record(&self.input)? {
                Some(session_id) => {
                    SnapshotTarget::find(self.store, session_id, trigger, self.job)?
                }
                None => None,
            };
            if target.is_some() || self.input.transcript().is_none() || retries == MAX_RETRIES {
                return Ok((recorder, target));
            }
            drop(recorder);
            retries += 1;
            thread::sleep(PAUSE);
        }
    }

    /// A recorder for the call, once the client has had time to write the call to its transcript.
    fn recorder_once_written(&self) -> Result<CallRecorder<'a>> {
        if let Some(transcript) = &self.input.transcript_path {
            await_quiet(transcript, self.job);
        }
        CallRecorder::new(self.store, self.client, self.masker.clone(), self.keep_content, self.job)
    }

    fn await_earlier_calls(&self) {
        let earlier: Vec<_> = self.jobs_of_session().filter(|other| other < self.job).collect();
        self.store.wait_for_hook_jobs(&earlier, MAX_WAIT_FOR_EARLIER);
    }

    fn jobs_of_session(&self) -> impl Iterator<Item = HookJob> {
        self.store.hook_jobs().into_iter().filter(|other| other.session == self.job.session)
    }
}

/// Why the project's files may have changed, if this call is one at which they may have.
fn snapshot_trigger(input: &HookInput) -> Option<SnapshotTrigger<'_>> {
    match (input.event.as_str(), input.tool_name.as_deref()) {
        ("UserPromptSubmit", _) => Some(SnapshotTrigger::Prompt),
        ("PostToolUse" | "PostToolUseFailure", Some(tool))
            if Effects::of_tool(tool).may_change_files() =>
        {
            Some(SnapshotTrigger::ToolCall(input.tool_use_id.as_deref().unwrap_or_default()))
        }
        _ => None,
    }
}

/// Waits until the hook's call is a moment old, and `transcript` is not being written.
fn await_quiet(transcript: &Path, job: &HookJob) {
    /// A client writes its transcript in bursts, about a tenth of a second after the fact.
    const MIN_WAIT_MILLIS: i64 = 150;
    const MAX_WAIT_MILLIS: i64 = 2000;
    const POLL_MILLIS: i64 = 10;
    const QUIET: Duration = Duration::from_millis(30);
    // The count of polls bounds the wait even if the clock goes back.
    for _ in 0..MAX_WAIT_MILLIS / POLL_MILLIS {
        let waited = store::now().millis() - job.millis;
        let modified = transcript.metadata().and_then(|metadata| metadata.modified());
        let is_quiet = modified.is_ok_and(|time| time.elapsed().unwrap_or_default() >= QUIET);
        if waited >= MAX_WAIT_MILLIS || (waited >= MIN_WAIT_MILLIS && is_quiet) {
            return;
        }
        thread::sleep(Duration::from_millis(POLL_MILLIS.unsigned_abs()));
    }
}

/// Notes a gap in the session of each call whose worker stopped short, and removes its job.
pub(crate) fn record_lost_calls(store: &Store) -> Result<()> {
    for failed in store.failed_hook_jobs() {
        let (job, cause) = (failed.job, failed.cause);
        if let Some(client) = Client::named(&job.client) {
            // What the lost process knew of the files may not be what the log knows.
            store.forget_listing(&job.session);
            let recorder = CallRecorder::new(store, client, store.config()?.masker, false, &job)?;
            recorder.note_gap(GapCause::RecorderStopped, Some(&Error::refused(cause)))?;
        }
        store.finish_hook_job(&job)?;
    }
    Ok(())
}
