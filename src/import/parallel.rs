//! Runs jobs in parallel, with the outcome that running them one after another would have.
//!
//! Each job claims the sessions that it may read or write. Jobs make their claims in order, and each
//! then waits for any earlier job that claimed one of the same sessions.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError, mpsc};
use std::thread;

use crate::event::SessionId;

/// The sessions that a job may read or write.
#[derive(Clone)]
pub(super) enum Claim {
    Sessions(Vec<SessionId>),
    EverySession,
}

impl Claim {
    fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sessions(own), Self::Sessions(other)) => own.iter().any(|id| other.contains(id)),
            _ => true,
        }
    }
}

/// Puts the claims of numbered jobs in order.
#[derive(Default)]
pub(super) struct ClaimQueue {
    claims: Mutex<Claims>,
    changed: Condvar,
}

/// What the jobs that are running have claimed.
#[derive(Default)]
struct Claims {
    /// How many jobs have made their claims.
    made: usize,
    /// The claim of each job that has not finished, by the job's number.
    running: BTreeMap<usize, Claim>,
}

/// One job's place in a [`ClaimQueue`]. Dropping it releases the job's claim.
pub(super) struct QueuePlace<'a> {
    queue: &'a ClaimQueue,
    number: usize,
}

impl ClaimQueue {
    /// The place of job `number`. Every number from 0 up must be taken, or later jobs wait for ever.
    pub(super) fn place(&self, number: usize) -> QueuePlace<'_> {
        QueuePlace { queue: self, number }
    }
}

impl QueuePlace<'_> {
    /// Makes the job's claim, and waits until no earlier job has one that overlaps it.
    ///
    /// Only a job's first claim counts.
    pub(super) fn claim(&self, claim: Claim) {
        let ClaimQueue { claims, changed } = self.queue;
        let claims = claims.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = changed.wait_while(claims, |claims| claims.made < self.number);
        let mut claims = waited.unwrap_or_else(PoisonError::into_inner);
        if claims.made > self.number {
            return;
        }
        claims.made += 1;
        claims.running.insert(self.number, claim.clone());
        changed.notify_all();
        let is_blocked = |claims: &mut Claims| {
            claims.running.range(..self.number).any(|(_, earlier)| claim.overlaps(earlier))
        };
        drop(changed.wait_while(claims, is_blocked));
    }
}

impl Drop for QueuePlace<'_> {
    fn drop(&mut self) {
        // The next job waits for this one's claim, even if it never made any.
        self.claim(Claim::Sessions(Vec::new()));
        let ClaimQueue { claims, changed } = self.queue;
        claims.lock().unwrap_or_else(PoisonError::into_inner).running.remove(&self.number);
        changed.notify_all();
    }
}

/// Runs `work` on each job, starting them in order, and gives `each` the results in that order.
///
/// A job may hold its whole input in memory, so the larger `largest_bytes` is, the fewer run at once.
pub(super) fn in_parallel<J: Sync, R: Send>(
    jobs: &[J],
    largest_bytes: u64,
    work: impl Fn(usize, &J) -> R + Sync,
    mut each: impl FnMut(&J, R),
) {
    let threads = thread_limit(largest_bytes).min(jobs.len());
    let next_job = AtomicUsize::new(0);
    let (sender, results) = mpsc::channel();
    let run_jobs = |sender: mpsc::Sender<_>| {
        loop {
            let number = next_job.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(number) else { break };
            drop(sender.send((number, work(number, job))));
        }
    };
    thread::scope(|scope| {
        let mut has_workers = false;
        if threads > 1 {
            for _ in 0..threads {
                let sender = sender.clone();
                let spawned = thread::Builder::new().spawn_scoped(scope, || run_jobs(sender));
                has_workers |= spawned.is_ok();
            }
        }
        if !has_workers {
            run_jobs(sender.clone());
        }
        drop(sender);
        let mut finished_early = BTreeMap::new();
        let mut due = 0;
        for (number, result) in results {
            finished_early.insert(number, result);
            while let Some(result) = finished_early.remove(&due) {
                each(&jobs[due], result);
                due += 1;
            }
        }
    });
}

/// How many jobs may run at once, if each can hold `job_bytes` in memory.
fn thread_limit(job_bytes: u64) -> usize {
    const MEMORY_BYTES: u64 = 128 << 20;
    // More threads than cores, since each spends much of its time waiting for the disk.
    let for_cores = thread::available_parallelism().map_or(4, |cores| (cores.get() * 4).min(16));
    let for_memory = (MEMORY_BYTES / job_bytes.max(1)).max(2);
    for_cores.min(for_memory as usize)
}
