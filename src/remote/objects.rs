//! The storage that a remote needs, and a way to make many requests to it at once.

use std::fmt::Display;
use std::io;
use std::thread;

use crate::error::{Error, Result, excerpt};

const MAX_PARALLEL_REQUESTS: usize = 16;

/// In a listing, `NAME#DIGITS` is a partial copy of `NAME`: one being written, or left by a crash.
pub(super) const PARTIAL_MARK: char = '#';

/// A flat store of named objects, each of which appears whole or not at all.
pub(crate) trait Objects: Sync {
    /// The names of the objects under `folder`, at any depth, relative to that folder.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// The first `limit` bytes of an object, or `None` if there is no such object.
    fn get(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>>;

    /// Writes an object durably, unless the name is taken. Returns whether it wrote.
    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool>;

    /// Removes an object, if it is there.
    fn delete(&self, name: &str) -> Result<()>;
}

/// Calls `request` on each job from several threads, and returns the results in the jobs' order.
pub(super) fn in_parallel<T: Sync, U: Send>(
    jobs: &[T],
    request: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let run_batch = |batch: &[T]| batch.iter().map(&request).collect::<Result<Vec<_>>>();
    // A simulation must make its requests in the same order each time.
    if jobs.len() < 2 || cfg!(test) {
        return run_batch(jobs);
    }
    let cannot_run = |cause| Error::io("run", "a thread".as_ref(), cause);
    thread::scope(|scope| {
        let threads: Vec<_> = (jobs.chunks(jobs.len().div_ceil(MAX_PARALLEL_REQUESTS)))
            .map(|batch| thread::Builder::new().spawn_scoped(scope, || run_batch(batch)))
            .collect();
        let mut results = Vec::new();
        for thread in threads {
            let joined = thread.map_err(cannot_run)?.join();
            let batch_results = joined.map_err(|_| cannot_run(io::Error::other("it stopped")))?;
            results.extend(batch_results?);
        }
        Ok(results)
    })
}

/// The refusal of an address that names no storage which can be used.
pub(super) fn unusable_address(address: &str, problem: impl Display) -> Error {
    Error::refused(format!("cannot use {} as a remote: {problem}", excerpt(address)))
        .hint("give a folder, or s3://BUCKET/PREFIX with the AWS_ variables set")
}
