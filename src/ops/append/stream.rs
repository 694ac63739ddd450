//! The pipeline behind `append`: one thread drafts while another commits.
//!
//! A commit takes whatever has been drafted so far. So a lone line is acknowledged at once, and a
//! flood shares each sync among thousands.

use std::io::Read;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use foldhash::HashMap;

use super::batch::{Batch, draft_all};
use crate::analysis::close_session;
use crate::error::{Error, Result};
use crate::event::{Draft, Drafter, EventHash, Kind, SessionId};
use crate::session::SessionWriter;
use crate::store::{self, Leftovers, Store};

const READ_BYTES: usize = 1 << 20;
const MAX_BATCHES_A_COMMIT: usize = 8;
const MAX_COMMIT_BYTES: usize = 32 << 20;

pub(crate) struct Request {
    /// Without one, each line goes to its own `session_id`, or else to the current session.
    pub(crate) session: Option<SessionId>,
    /// The head that the first event must follow; `Some(None)` for a new session.
    pub(crate) expect_head: Option<Option<EventHash>>,
}

pub(crate) enum Progress<'a> {
    Durable(&'a [EventHash]),
    Started(&'a SessionId),
    Repaired {
        session: &'a SessionId,
        leftovers: Leftovers,
    },
    /// A line named another session than the one asked for. Reported once.
    Redirected {
        line: u64,
        named: &'a SessionId,
    },
    /// The session's end is durable, but its reports or its checkpoint could not be written.
    Unreported(Error),
}

/// Appends every line of `input`, stopping at the first bad one. All before it is kept.
pub(crate) fn append(
    store: &Store,
    input: impl Read + Send + 'static,
    request: Request,
    mut progress: impl FnMut(Progress<'_>) -> Result<()>,
) -> Result<()> {
    let config = store.config()?;
    let mut drafter = Drafter::new(config.masker);
    let (sender, batches) = mpsc::sync_channel(MAX_BATCHES_A_COMMIT);
    // The thread is not joined after an error: it may be waiting on an input that stays open.
    let reader = thread::Builder::new().spawn(move || {
        let last = draft_all(input, READ_BYTES, &mut drafter, |it| sender.send(it.take()).is_ok());
        let _ = sender.send(last);
    });
    let reader = reader.map_err(|cause| Error::io("start", "a thread".as_ref(), cause))?;
    let mut router =
        Router { store, request, writers: HashMap::default(), fallback: None, warned: false };
    while let Some(batch) = next_batch(&batches) {
        let mut done = 0;
        for run in batch.drafts.chunk_by(|a, b| a.session_id == b.session_id) {
            router.commit(run, &batch.lines[done..], &mut progress)?;
            done += run.len();
        }
        batch.error.map_or(Ok(()), Err)?;
    }
    if let Some(head) = router.request.expect_head {
        let mut writer = store.writer(&router.session_for(None)?);
        writer.expect_head(head);
        writer.confirm_head()?;
    }
    let died = std::io::Error::other("the reading thread failed");
    reader.join().map_err(|_| Error::io("read", "the input".as_ref(), died))
}

fn next_batch(batches: &Receiver<Batch>) -> Option<Batch> {
    let mut all = batches.recv().ok()?;
    for mut more in batches.try_iter().take(MAX_BATCHES_A_COMMIT) {
        all.drafts.append(&mut more.drafts);
        all.lines.append(&mut more.lines);
        (all.bytes, all.error) = (all.bytes + more.bytes, more.error);
        if all.bytes > MAX_COMMIT_BYTES {
            break;
        }
    }
    Some(all)
}

/// Sends each run of drafts to the writer of its session.
struct Router<'a> {
    store: &'a Store,
    request: Request,
    writers: HashMap<SessionId, SessionWriter<'a>>,
    /// Where a line that names no session goes: where the line before it went.
    fallback: Option<SessionId>,
    warned: bool,
}

impl Router<'_> {
    fn session_for(&self, named: Option<&SessionId>) -> Result<SessionId> {
        match self.request.session.as_ref().or(named).or(self.fallback.as_ref()) {
            Some(session) => Ok(session.clone()),
            None => self.store.current()?.map_or_else(store::new_session_id, Ok),
        }
    }

    fn commit(
        &mut self,
        drafts: &[Draft],
        lines: &[u64],
        progress: &mut impl FnMut(Progress<'_>) -> Result<()>,
    ) -> Result<()> {
        let named = drafts.first().and_then(|draft| draft.session_id.as_ref());
        let session = self.session_for(named)?;
        if let Some(named) = named.filter(|named| **named != session && !self.warned) {
            self.warned = true;
            progress(Progress::Redirected { line: lines[0], named })?;
        }
        let left = self.fallback.replace(session.clone()).filter(|last| *last != session);
        left.and_then(|last| self.writers.get_mut(&last))
            .into_iter()
            .for_each(SessionWriter::release_files);
        let writer = self
            .writers
            .entry(session.clone())
            .or_insert_with(|| SessionWriter::new(self.store, &session));
        if let Some(head) = self.request.expect_head.take() {
            writer.expect_head(head);
        }
        let appended = writer.append(drafts)?;
        progress(Progress::Durable(&appended.hashes))?;
        if appended.created {
            progress(Progress::Started(&session))?;
        }
        if appended.repaired != Leftovers::default() {
            progress(Progress::Repaired { session: &session, leftovers: appended.repaired })?;
        }
        let written = &drafts[..appended.hashes.len()];
        appended.policy_error.map_or(Ok(()), Err)?;
        if let Err(error) = close_if_ended(self.store, &session, written) {
            progress(Progress::Unreported(error))?;
        }
        let at_line =
            |error: Error| error.at(format_args!("line {}", lines[appended.hashes.len()]));
        appended.refusal.map(at_line).map_or(Ok(()), Err)
    }
}

/// Writes a session's reports and its checkpoint, if `written` ended it.
pub(super) fn close_if_ended(store: &Store, session: &SessionId, written: &[Draft]) -> Result<()> {
    let has_ended = written.iter().any(|draft| draft.kind == Kind::SessionEnded);
    if has_ended { close_session(store, session) } else { Ok(()) }
}

pub(crate) fn repair_warnings(
    session: &SessionId,
    found: Leftovers,
) -> impl Iterator<Item = String> {
    let torn = (found.torn_bytes > 0).then(|| {
        format!("{} bytes of an interrupted write were moved from the end of {session} to a torn-*.bin file beside it", found.torn_bytes)
    });
    torn.into_iter().chain(found.head_lost.then(|| {
        format!("{session} had lost its `head` file; a new one was written, so a cut in its log would no longer show")
    }))
}
