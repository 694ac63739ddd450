//! Appends drafts to a session. Any number of processes may do so at once.

use std::sync::mpsc;
use std::{io, thread};

use foldhash::HashMap;

use super::content::Content;
use super::disk::OpenFile;
use super::log::{Log, UncleanTail};
use super::references::{KnownEvents, ReferenceLookup};
use super::root::Store;
use super::scan::Position;
use super::sealer::Sealer;
use super::segment::Segment;
use super::sessions::SessionStorage;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Chain, Draft, EventHash, SessionId};

/// How many bytes of lines are gathered for one write.
const CHUNK_BYTES: usize = if cfg!(test) { 1 << 10 } else { 256 << 10 };
/// The fewest drafts for which a second thread writes while the first hashes. With fewer, it costs
/// more than it saves.
const MIN_TO_OVERLAP: usize = if cfg!(test) { 8 } else { 2000 };
/// How many events a writer remembers before it starts again from the log and its index.
const MAX_REMEMBERED: usize = 2 << 20;

/// Makes the draft at an index of a commit again, given the hash of the event that it will follow.
pub(crate) type Redraft<'a> = Box<dyn FnMut(usize, EventHash) -> Result<Draft> + Send + 'a>;

/// Appends to one session. It holds the session's lock only during a commit.
pub(crate) struct Writer<'a> {
    store: &'a Store,
    session: SessionId,
    /// The event that each `mark` of this writer's drafts was given to.
    marks: HashMap<String, EventHash>,
    /// If set, the head that the next commit must follow.
    expected_head: Option<Option<EventHash>>,
    /// What it has learnt of the history, once a draft has referred to it.
    references: Option<ReferenceLookup>,
    content: Content,
    redraft: Option<Redraft<'a>>,
    /// The error after which it refuses more work.
    failure: Option<Error>,
}

/// The outcome of one commit.
#[derive(Debug, Default)]
pub(crate) struct Commit {
    /// The events that are now durable: one for each of the first drafts.
    pub(crate) hashes: Vec<EventHash>,
    /// Why the draft after those was refused.
    pub(crate) refusal: Option<Error>,
    /// Whether this commit created the session.
    pub(crate) created: bool,
    /// What had to be repaired first.
    pub(crate) repaired: UncleanTail,
}

impl Commit {
    /// The hashes, or the refusal as an error, for a caller whose drafts should all be acceptable.
    pub(crate) fn all(self) -> Result<Vec<EventHash>> {
        self.refusal.map_or(Ok(self.hashes), Err)
    }
}

impl Store {
    /// A writer for `session`, which its first commit creates if need be.
    pub(crate) fn writer(&self, session: &SessionId) -> Writer<'_> {
        Writer {
            store: self,
            session: session.clone(),
            marks: HashMap::default(),
            expected_head: None,
            references: None,
            content: self.content(),
            redraft: None,
            failure: None,
        }
    }
}

impl<'a> Writer<'a> {
    /// Has each draft made again just before it is sealed. A signature needs that, since it names
    /// the event before it, whose hash is not known until then.
    pub(crate) fn redraft_with(&mut self, redraft: Redraft<'a>) {
        self.redraft = Some(redraft);
    }

    /// Refuses to write unless the head is `head`, and from then on unless it is this writer's own.
    pub(crate) fn expect_head(&mut self, head: Option<EventHash>) {
        self.expected_head = Some(head);
    }

    /// Checks the expected head, for a caller that turned out to have nothing to write.
    pub(crate) fn confirm_head(&self) -> Result<()> {
        let summary =
            self.store.storage_of(&self.session)?.map(|_| self.store.summary(&self.session));
        self.check_head(summary.transpose()?.map(|summary| summary.head))
    }

    /// Closes its files and forgets what it can read again. Its marks stay.
    pub(crate) fn release_files(&mut self) {
        self.content = self.store.content();
        self.references = None;
    }

    /// Commits `drafts`, up to the first that is refused.
    ///
    /// After an I/O error nothing of this call is acknowledged, and the writer refuses more work:
    /// a sync that failed once can seem to succeed when tried again.
    pub(crate) fn append(&mut self, drafts: &[Draft]) -> Result<Commit> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if drafts.is_empty() {
            return Ok(Commit::default());
        }
        self.commit(drafts).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn commit(&mut self, drafts: &[Draft]) -> Result<Commit> {
        let (store, session) = (self.store, self.session.clone());
        if let Some(refusal) = self.refusal_before_creating(&drafts[0])? {
            return Ok(Commit { refusal: Some(refusal), ..Commit::default() });
        }
        let _lock = store.lock_session(&session)?;
        let log = match store.require_writable(&session)? {
            Some(_) => Some(Log::open(&store.files, &store.session_dir(&session), &session)?),
            None => None,
        };
        let repaired = log.as_ref().map(|log| log.tail).unwrap_or_default();
        let mut log = log.map(Log::recover).transpose()?;
        let start = log.as_ref().map(|log| log.end);
        self.check_head(start.unwrap_or_default().chain.head)?;
        // What it knows is out of date if another writer has appended since.
        self.references.take_if(|known| Some(known.end()) != start || known.len() > MAX_REMEMBERED);

        let mut outcome = Commit { repaired, ..Commit::default() };
        let end = match &mut log {
            Some(log) => self.extend(log, drafts, &mut outcome)?,
            None => self.create(drafts, &mut outcome)?,
        };
        self.expected_head = self.expected_head.map(|_| end.head);
        Ok(outcome)
    }

    /// Commits `drafts` as a new session, unless the first is refused. Returns the end of its
    /// chain.
    fn create(&mut self, drafts: &[Draft], outcome: &mut Commit) -> Result<Chain> {
        let mut lines = Vec::new();
        let (end, _) = self.seal(drafts, None, outcome, |chunk| lines.extend(chunk))?;
        outcome.created = !lines.is_empty();
        if outcome.created {
            self.store.create_session(&self.session, end.head, &SessionStorage::Live, |file| {
                file.write_at(0, &lines)
            })?;
        }
        Ok(end)
    }

    /// Commits `drafts` to an existing `log`. Returns the end of its chain.
    fn extend(&mut self, log: &mut Log, drafts: &[Draft], outcome: &mut Commit) -> Result<Chain> {
        let cache = self.store.cache();
        let name = Segment::cache_name(&self.session, "log");
        let stat = log.file.stat()?;
        // Events after damage could not be salvaged, so a log that may have been edited is read first.
        let generation = match cache.recorded_generation(&name, stat) {
            Some(generation) => generation,
            None => {
                tracing::debug!(session = %self.session, "checking a log that may have been edited");
                log.check(&self.session)?;
                cache.generation(&name, stat)
            }
        };
        let mut committed = KnownEvents::default();
        log.commit(|file, start| {
            let seal = |write: &mut dyn FnMut(Vec<u8>)| {
                self.seal(drafts, Some(start.chain), outcome, write)
            };
            let ((chain, sealed), offset) =
                write_chunks(file, start.offset, drafts.len() >= MIN_TO_OVERLAP, seal)?;
            committed = sealed;
            Ok(Position { offset, chain })
        })?;
        cache.record_append(&name, generation, &log.file);
        if let Some(known) = &mut self.references {
            known.absorb(committed, log.end);
        }
        Ok(log.end.chain)
    }

    /// Why `first` would be refused, if the store does not exist yet. A request that is bound to be
    /// refused must not leave an empty store behind.
    fn refusal_before_creating(&mut self, first: &Draft) -> Result<Option<Error>> {
        if self.store.exists()? {
            return Ok(None);
        }
        self.check_head(None)?;
        let mut sealer = Sealer::new(self.store, &self.session, &mut self.marks, None);
        Ok(sealer.resolve(first).and_then(|_| first.check_size(&self.session)).err())
    }

    /// Refuses if a head is expected, and it is not `head`.
    fn check_head(&self, head: Option<EventHash>) -> Result<()> {
        let name =
            |head: Option<EventHash>| head.map_or("none".to_owned(), |hash| hash.to_string());
        match self.expected_head {
            Some(expected) if expected != head => Err(Error::refused(format!(
                "the head of {} is {}, not {}: another writer came first",
                self.session,
                name(head),
                name(expected)
            ))
            .hint("read what it wrote with `agentlog replay`, then try again with the new head")),
            _ => Ok(()),
        }
    }

    /// Seals `drafts` after `start`, which is `None` for a new session, and stores their content.
    ///
    /// `write` is given the lines in chunks, each only once its content is durable. Returns the end
    /// of the chain, and the events that were sealed if any may be referred to.
    fn seal(
        &mut self,
        drafts: &[Draft],
        start: Option<Chain>,
        outcome: &mut Commit,
        mut write: impl FnMut(Vec<u8>),
    ) -> Result<(Chain, KnownEvents)> {
        let references = start.map(|_| &mut self.references);
        let mut sealer = Sealer::new(self.store, &self.session, &mut self.marks, references);
        // Remembering each event only pays where something may refer to it.
        sealer.remember |= drafts.iter().any(|draft| draft.links.is_some());
        let mut batch = self.content.batch();
        let mut chain = start.unwrap_or_default();
        let mut lines = Vec::new();
        for (index, draft) in drafts.iter().enumerate() {
            let redraft = self.redraft.as_mut().zip(chain.head);
            let redrafted = redraft.map(|(redraft, prev)| redraft(index, prev)).transpose()?;
            match sealer.seal(
                redrafted.as_ref().unwrap_or(draft),
                &mut batch,
                &mut chain,
                &mut lines,
            ) {
                Ok(hash) => outcome.hashes.push(hash),
                Err(error) if error.kind() != ErrorKind::Refused => return Err(error),
                Err(refusal) => {
                    outcome.refusal = Some(refusal);
                    break;
                }
            }
            if lines.len() >= CHUNK_BYTES && batch.is_empty() {
                write(std::mem::replace(&mut lines, Vec::with_capacity(CHUNK_BYTES + (4 << 10))));
            }
        }
        batch.commit()?;
        write(lines);
        Ok((chain, sealer.sealed))
    }
}

/// Writes the chunks that `produce` makes from `offset` on, and returns where they end.
///
/// The chain can only be hashed on one thread; with `overlap`, a second writes meanwhile.
fn write_chunks<T>(
    file: &OpenFile,
    mut offset: u64,
    overlap: bool,
    produce: impl FnOnce(&mut dyn FnMut(Vec<u8>)) -> Result<T>,
) -> Result<(T, u64)> {
    let (sender, chunks) = mpsc::channel::<Vec<u8>>();
    let write_all = move || {
        let mut synced = offset;
        for chunk in chunks {
            file.write_at(offset, &chunk)?;
            offset += chunk.len() as u64;
            // Syncing on the way leaves little for the last sync, which hashing has to wait for.
            if overlap && offset - synced >= 8 * CHUNK_BYTES as u64 {
                file.sync()?;
                synced = offset;
            }
        }
        Ok::<_, Error>(offset)
    };
    let produce = move || produce(&mut |chunk| drop(sender.send(chunk)));
    if !overlap {
        let produced = produce()?;
        return Ok((produced, { write_all }()?));
    }
    thread::scope(|scope| {
        let failed = |cause| Error::io("write", &file.path, cause);
        let writer = thread::Builder::new().spawn_scoped(scope, write_all).map_err(failed)?;
        let produced = produce();
        let written =
            writer.join().map_err(|_| failed(io::Error::other("the writing thread failed")));
        Ok((produced?, written??))
    })
}
