//! Keeps track of the recording that hooks leave to background processes: one file for each job.
//!
//! The hook locks the file and hands it, open, to the process, which removes it when done. So the
//! files put the jobs in order, readers can wait for them, and a file with no lock on it is a job
//! that failed.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::root::Store;
use crate::error::{Error, Result};
use crate::event::{SessionId, Timestamp};

/// The recording for one call of a hook. Jobs sort by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HookJob {
    /// When the hook was called, in Unix time.
    pub(crate) millis: i64,
    /// The hook's process, which tells apart two jobs of one millisecond.
    pid: u32,
    /// The agent client that called the hook.
    pub(crate) client: String,
    /// The client's id for the session.
    pub(crate) session: SessionId,
}

/// A job whose process ended without finishing it.
pub(crate) struct FailedHookJob {
    pub(crate) job: HookJob,
    /// The first line that the process wrote to the job's file, if it wrote any.
    pub(crate) cause: String,
}

impl HookJob {
    /// The name of its file.
    pub(crate) fn name(&self) -> String {
        format!("{}.{}.{}.{}", self.millis, self.pid, self.client, self.session)
    }

    /// The inverse of [`HookJob::name`].
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(4, '.');
        Some(Self {
            millis: parts.next()?.parse().ok()?,
            pid: parts.next()?.parse().ok()?,
            client: parts.next()?.into(),
            session: parts.next()?.parse().ok()?,
        })
    }

    pub(crate) fn time(&self) -> Timestamp {
        Timestamp::from_millis(self.millis).unwrap_or(Timestamp::EPOCH)
    }
}

impl Store {
    fn hook_jobs_dir(&self) -> PathBuf {
        self.root.join("locks").join("hooks")
    }

    /// Creates a job, and returns it with its locked file. It runs for as long as that file is
    /// open.
    pub(crate) fn start_hook_job(
        &self,
        client: &str,
        session: SessionId,
        time: Timestamp,
    ) -> Result<(HookJob, File)> {
        self.create()?;
        let job = HookJob {
            millis: time.millis(),
            pid: std::process::id(),
            client: client.into(),
            session,
        };
        let (dir, name) = (self.hook_jobs_dir(), job.name());
        self.files.create_dir(&dir)?;
        // Under its own name before it was locked, it would pass for a failed one.
        let (new, path) = (dir.join(format!(".{name}")), dir.join(name));
        let take = || {
            let file = File::create(&new)?;
            file.lock()?;
            fs::rename(&new, &path).map(|()| file)
        };
        Ok((job, take().map_err(|cause| Error::io("create", &path, cause))?))
    }

    /// Whether any hook has ever been called for this store.
    pub(crate) fn has_had_hooks(&self) -> bool {
        self.hook_jobs_dir().is_dir()
    }

    /// The jobs that are running or have failed, the earliest first.
    pub(crate) fn hook_jobs(&self) -> Vec<HookJob> {
        let names = self.files.list(&self.hook_jobs_dir()).unwrap_or_default();
        let mut jobs: Vec<_> = names.iter().filter_map(|name| HookJob::parse(name)).collect();
        jobs.sort();
        jobs
    }

    fn is_running(&self, job: &HookJob) -> bool {
        let file = File::open(self.hook_jobs_dir().join(job.name()));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Waits until none of `jobs` is running, and says whether that came about in time.
    pub(crate) fn wait_for_hook_jobs(&self, jobs: &[HookJob], timeout: Duration) -> bool {
        if !jobs.is_empty() {
            tracing::debug!(jobs = jobs.len(), "waiting for hooks to finish recording");
        }
        let deadline = Instant::now() + timeout;
        jobs.iter().all(|job| {
            while self.is_running(job) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(5));
            }
            !self.is_running(job)
        })
    }

    /// The jobs that have a file and no process, the earliest first.
    pub(crate) fn failed_hook_jobs(&self) -> Vec<FailedHookJob> {
        let with_cause = |job: HookJob| {
            let output =
                self.files.read_small(&self.hook_jobs_dir().join(job.name()), 1000).ok()??;
            let cause = String::from_utf8_lossy(&output).lines().next().unwrap_or_default().into();
            Some(FailedHookJob { job, cause })
        };
        self.hook_jobs()
            .into_iter()
            .filter(|job| !self.is_running(job))
            .filter_map(with_cause)
            .collect()
    }

    /// Removes the file of a job that is done, or whose failure has been recorded.
    pub(crate) fn finish_hook_job(&self, job: &HookJob) -> Result<()> {
        self.files.remove(&self.hook_jobs_dir().join(job.name()))
    }
}
