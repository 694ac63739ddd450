//! Imports several files at once, with the outcome that one after another would have.
//!
//! Each job names the sessions that it may read or write. It names them in its turn, and then
//! waits for any earlier job that named one of them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError, mpsc};
use std::thread;

use crate::event::SessionId;

/// `None` stands for every session.
type Claim = Option<Vec<SessionId>>;

#[derive(Default)]
struct Claims {
    /// How many jobs have named theirs.
    made: usize,
    running: BTreeMap<usize, Claim>,
}

#[derive(Default)]
pub(super) struct Turns(Mutex<Claims>, Condvar);

/// One job's place in the order. Every number from 0 up must get one.
pub(super) struct Turn<'a> {
    turns: &'a Turns,
    number: usize,
}

impl Turns {
    pub(super) fn take(&self, number: usize) -> Turn<'_> {
        Turn { turns: self, number }
    }
}

impl Turn<'_> {
    /// Only a job's first claim counts.
    pub(super) fn claim(&self, sessions: Claim) {
        let Turns(claims, changed) = self.turns;
        let claims = claims.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = changed.wait_while(claims, |claims| claims.made < self.number);
        let mut claims = waited.unwrap_or_else(PoisonError::into_inner);
        if claims.made > self.number {
            return;
        }
        claims.made += 1;
        claims.running.insert(self.number, sessions.clone());
        changed.notify_all();
        let clashes = |other: &Claim| match (&sessions, other) {
            (Some(own), Some(other)) => own.iter().any(|session| other.contains(session)),
            _ => true,
        };
        drop(
            changed
                .wait_while(claims, |it| it.running.range(..self.number).any(|it| clashes(it.1))),
        );
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.claim(Some(Vec::new()));
        let Turns(claims, changed) = self.turns;
        claims.lock().unwrap_or_else(PoisonError::into_inner).running.remove(&self.number);
        changed.notify_all();
    }
}

/// Runs `work` on each job, starting them in order, and gives `each` the results in that order.
///
/// A job may hold its whole file, so the larger the `heaviest`, the fewer run at once.
pub(super) fn in_parallel<J: Sync, R: Send>(
    jobs: &[J],
    heaviest: u64,
    work: impl Fn(usize, &J) -> R + Sync,
    mut each: impl FnMut(&J, R),
) {
    const MEMORY: u64 = 128 << 20;
    // More threads than cores, since each spends much of its time waiting for the disk.
    let wanted = thread::available_parallelism().map_or(4, |cores| (cores.get() * 4).min(16));
    let threads = wanted.min(jobs.len()).min((MEMORY / heaviest.max(1)).max(2) as usize);
    let (next, (sender, results)) = (AtomicUsize::new(0), mpsc::channel());
    let run = |sender: mpsc::Sender<_>| {
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(number) else { break };
            drop(sender.send((number, work(number, job))));
        }
    };
    thread::scope(|scope| {
        let start = |_: &usize| {
            let sender = sender.clone();
            thread::Builder::new().spawn_scoped(scope, || run(sender)).is_ok()
        };
        if threads < 2 || (0..threads).filter(start).count() == 0 {
            run(sender.clone());
        }
        drop(sender);
        let (mut early, mut due) = (BTreeMap::new(), 0);
        for (number, result) in results {
            early.insert(number, result);
            while let Some(result) = early.remove(&due) {
                each(&jobs[due], result);
                due += 1;
            }
        }
    });
}
