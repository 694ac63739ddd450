//! Sessions in a bucket or a shared folder. `docs/remotes.md` gives the layout.
//!
//! Nothing there is ever overwritten. A log is a series of pieces, each named after the byte that it
//! starts at and written only if that name is free. So of two machines that extend one head, one wins.

#[cfg(feature = "remote")]
mod bucket;
mod items;
mod pieces;
mod pull;
mod push;
mod split;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::thread;

use serde::Serialize;

pub(crate) use self::pull::{PullOptions, pull};
pub(crate) use self::push::{PushOptions, push};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::event::{EventHash, SessionId};

#[cfg(test)]
pub(crate) use {PullOptions as Pull, PushOptions as Push}; // LEGACY

const MARK: &str = "agentlog-remote";
const FORMAT: &str = "1";
const REQUESTS_AT_ONCE: usize = 16;

/// A flat store of named objects, each of which appears whole or not at all.
pub(crate) trait Objects: Sync {
    /// The names under a folder, at any depth, without the folder's.
    fn list(&self, folder: &str) -> Result<Vec<String>>;
    /// Its first `limit` bytes.
    fn get(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>>;
    /// Writes it durably, unless the name is taken. Says whether it did.
    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool>;
    fn delete(&self, name: &str) -> Result<()>;
}

pub(crate) struct Remote {
    objects: Box<dyn Objects>,
    /// As the user wrote it.
    place: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TransferChange {
    Created,
    Extended,
    Unchanged,
    /// The receiving side has more.
    Ahead,
    /// Each side has events that the other lacks.
    Diverged,
}

#[derive(Debug, Serialize)]
pub(crate) struct TransferredSession {
    pub(crate) session_id: SessionId,
    pub(crate) change: TransferChange,
    pub(crate) new_events: u64,
    /// On the receiving side.
    pub(crate) head: EventHash,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct TransferReport {
    pub(crate) sessions: Vec<TransferredSession>,
    /// How many items of content were sent or received, and erased on the receiving side.
    pub(crate) content_items: u64,
    pub(crate) content_erased: u64,
    pub(crate) warnings: Vec<String>,
    /// Why sessions were left as they are. The others were still transferred.
    #[serde(serialize_with = "as_texts")]
    pub(crate) failures: Vec<Error>,
}

fn as_texts<S: serde::Serializer>(
    errors: &[Error],
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(Error::to_string))
}

impl TransferReport {
    /// Says whether the session went well. A failure of the system stops all.
    fn settle(&mut self, outcome: Result<()>) -> Result<bool> {
        match outcome {
            Ok(()) => return Ok(true),
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Err(error) => self.failures.push(error),
        }
        Ok(false)
    }
}

impl Remote {
    pub(crate) fn new(objects: Box<dyn Objects>, place: &str) -> Self {
        Self { objects, place: place.to_owned() }
    }

    pub(crate) fn open(place: &str) -> Result<Self> {
        Self::connect(place, false)
    }

    pub(crate) fn open_or_create(place: &str) -> Result<Self> {
        Self::connect(place, true)
    }

    /// `place` is a folder, or `s3://bucket/prefix`.
    #[cfg(feature = "remote")]
    fn connect(place: &str, may_create: bool) -> Result<Self> {
        Ok(Self::new(Box::new(bucket::Bucket::open(place, may_create)?), place))
    }

    #[cfg(not(feature = "remote"))]
    fn connect(_: &str, _: bool) -> Result<Self> {
        Err(Error::refused("this agentlog was built without the `remote` feature"))
    }

    /// Whether anything was ever pushed to it.
    fn exists(&self) -> Result<bool> {
        match self.objects.get(MARK, 64)?.as_deref().map(String::from_utf8_lossy) {
            Some(format) if format.trim() == FORMAT => Ok(true),
            Some(format) => Err(Error::refused(format!(
                "{} has format `{}`, and this version reads format {FORMAT}",
                self.place,
                excerpt(format.trim())
            ))
            .hint("upgrade agentlog")),
            None if self.objects.get("format", 64)?.is_some() => Err(Error::refused(format!(
                "{} is a store, and not a remote",
                self.place
            ))
            .hint(
                "push from one store to a folder of its own, and pull from there into the other",
            )),
            None => Ok(false),
        }
    }

    /// Makes it if need be, and tries its conditional writes, without which events could be lost.
    fn prepare(&self) -> Result<()> {
        let mark = || self.objects.create(MARK, FORMAT.into());
        if !self.exists()? {
            mark()?;
        }
        if mark()? {
            return Err(Error::refused(format!(
                "{} overwrites an object that it was asked not to",
                self.place
            ))
            .hint("use storage that honours `If-None-Match: *`"));
        }
        Ok(())
    }

    /// For each session under `folder`, the numbers that its objects are named by, in order.
    fn numbered(&self, folder: &str) -> Result<BTreeMap<SessionId, Vec<u64>>> {
        let mut found = BTreeMap::<_, Vec<u64>>::new();
        for name in self.objects.list(folder)? {
            let parsed = name.split_once('/').and_then(|(session, number)| {
                Some((session.parse().ok()?, number.parse().ok().filter(|_| number.len() == 20)?))
            });
            parsed
                .into_iter()
                .for_each(|(session, number)| found.entry(session).or_default().push(number));
        }
        found.values_mut().for_each(|numbers| numbers.sort_unstable());
        Ok(found)
    }

    fn damage(&self, name: &str, cause: impl std::fmt::Display) -> Error {
        Error::damaged(format!("{}/{name}: {cause}", self.place.trim_end_matches('/')))
            .hint("nothing of it was taken; remove that object if it is there, and run `agentlog push --mend` on a machine that has the session")
    }
}

fn numbered_name(folder: &str, session: &SessionId, number: u64) -> String {
    format!("{folder}/{session}/{number:020}")
}

/// The results of `request` on each job, in order. A request is mostly waiting, so several overlap.
fn overlapped<T: Sync, U: Send>(
    jobs: &[T],
    request: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let work = |share: &[T]| share.iter().map(&request).collect::<Result<Vec<_>>>();
    // A simulation must make its calls in one order.
    if jobs.len() < 2 || cfg!(test) {
        return work(jobs);
    }
    let failed = |cause| Error::io("run", "a thread".as_ref(), cause);
    thread::scope(|scope| {
        let shares = jobs.chunks(jobs.len().div_ceil(REQUESTS_AT_ONCE));
        let threads: Vec<_> = shares
            .map(|share| thread::Builder::new().spawn_scoped(scope, || work(share)))
            .collect();
        let mut results = Vec::new();
        for thread in threads {
            results.extend(
                thread
                    .map_err(failed)?
                    .join()
                    .map_err(|_| failed(std::io::Error::other("it stopped")))??,
            );
        }
        Ok(results)
    })
}

fn diverged(remote: &Remote, session: &SessionId) -> Error {
    let place = shlex::try_quote(&remote.place).unwrap_or_default();
    Error::refused(format!(
        "{session} has different events here and in {}, so neither side was changed",
        remote.place
    ))
    .hint(format!(
        "`agentlog pull {place} -s {session} --move-mine NAME` moves this machine's events to a session NAME, and takes the remote's; then push NAME"
    ))
}

fn held_back(session: &SessionId, parent: &SessionId) -> Error {
    Error::refused(format!(
        "{session} was left out: its parent {parent}, whose verdicts it relies on, has to go first"
    ))
}
