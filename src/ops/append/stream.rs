//! The pipeline behind `append`: one thread drafts while another commits.
//!
//! A commit takes whatever has been drafted so far. So a lone line is acknowledged at once, and a
//! flood shares each sync among thousands.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use foldhash::HashMap;

use super::batch::{Batch, draft_all};
use super::commit::{ExpectedHead, follow_commit};
use crate::error::{Error, Result, nearest};
use crate::event::{Draft, Drafter, EventHash, SessionId};
use crate::import::open_input;
use crate::ops::context::Context;
use crate::ops::observer::Observer;
use crate::session::SessionWriter;
use crate::store::{self, Store};

const READ_BYTES: usize = 1 << 20;
const MAX_BATCHES_A_COMMIT: usize = 8;
const MAX_COMMIT_BYTES: usize = 32 << 20;

/// What to ask of [`append`].
pub(crate) struct AppendRequest {
    /// Without one, each line goes to its own `session_id`, or else to the current session.
    pub(crate) session: Option<SessionId>,
    pub(crate) expect_head: Option<ExpectedHead>,
    /// Whether a person sees the hashes as they come. They then hear of each new session, and need
    /// no other sign of progress.
    pub(crate) is_watched: bool,
}

/// Where the lines come from. They may be compressed.
pub(crate) enum AppendInput {
    File(PathBuf),
    /// It may stay open for as long as an agent runs.
    Stream(Box<dyn Read + Send>),
}

/// Appends every line of the input, stopping at the first bad one. All before it is kept.
///
/// `acknowledge` is given the hashes of each commit, once they are durable.
pub(crate) fn append(
    context: &mut Context<'_>,
    input: AppendInput,
    request: &AppendRequest,
    acknowledge: &mut dyn FnMut(&[EventHash]) -> Result<()>,
) -> Result<()> {
    let store = context.store();
    let shows_progress = matches!(input, AppendInput::File(_)) && !request.is_watched;
    let input: Box<dyn Read + Send> = match input {
        AppendInput::File(path) => Box::new(open_input(&path)?),
        AppendInput::Stream(stream) => stream,
    };
    let mut drafter = Drafter::new(store.config()?.masker);
    let (sender, batches) = mpsc::sync_channel(MAX_BATCHES_A_COMMIT);
    // The thread is not joined after an error: it may be waiting on an input that stays open.
    let reader = thread::Builder::new().spawn(move || {
        let send = |batch: &mut Batch| sender.send(batch.take()).is_ok();
        let last = draft_all(input, READ_BYTES, &mut drafter, send);
        let _ = sender.send(last);
    });
    let reader = reader.map_err(|cause| Error::io("start", "a thread".as_ref(), cause))?;
    let mut router = Router {
        store,
        request,
        observer: context.observer,
        acknowledge,
        writers: HashMap::default(),
        unchecked_head: request.expect_head,
        last_session: None,
        has_warned_of_redirect: false,
        shows_progress,
        appended: 0,
    };
    while let Some(batch) = next_batch(&batches) {
        let mut done = 0;
        for run in batch.drafts.chunk_by(|a, b| a.session_id == b.session_id) {
            router.commit(run, &batch.lines[done..])?;
            done += run.len();
        }
        batch.error.map_or(Ok(()), Err)?;
    }
    if let Some(ExpectedHead(head)) = router.unchecked_head {
        let mut writer = SessionWriter::new(store, &router.session_for(None)?);
        writer.expect_head(head);
        writer.confirm_head()?;
    }
    let died = io::Error::other("the reading thread failed");
    reader.join().map_err(|_| Error::io("read", "the input".as_ref(), died))
}

/// Waits for a batch, and joins on those that are ready behind it.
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
    request: &'a AppendRequest,
    observer: &'a mut dyn Observer,
    acknowledge: &'a mut dyn FnMut(&[EventHash]) -> Result<()>,
    writers: HashMap<SessionId, SessionWriter<'a>>,
    /// The expected head, until the first writer takes it.
    unchecked_head: Option<ExpectedHead>,
    /// Where the last line went, and so where one that names no session goes.
    last_session: Option<SessionId>,
    has_warned_of_redirect: bool,
    shows_progress: bool,
    /// How many events are durable so far.
    appended: u64,
}

impl Router<'_> {
    fn session_for(&self, named: Option<&SessionId>) -> Result<SessionId> {
        match self.request.session.as_ref().or(named).or(self.last_session.as_ref()) {
            Some(session) => Ok(session.clone()),
            None => self.store.current()?.map_or_else(store::new_session_id, Ok),
        }
    }

    /// Commits drafts that all name the same session. `lines` has the line number of each.
    fn commit(&mut self, drafts: &[Draft], lines: &[u64]) -> Result<()> {
        let named = drafts.first().and_then(|draft| draft.session_id.as_ref());
        let session = self.session_for(named)?;
        if let Some(named) =
            named.filter(|named| **named != session && !self.has_warned_of_redirect)
        {
            self.has_warned_of_redirect = true;
            self.observer.warn(&format_args!(
                "line {} names session {named}, but every line goes to the session that was chosen",
                lines[0]
            ));
        }
        let left = self.last_session.replace(session.clone()).filter(|last| *last != session);
        if let Some(writer) = left.and_then(|last| self.writers.get_mut(&last)) {
            writer.release_files();
        }
        let writer = self
            .writers
            .entry(session.clone())
            .or_insert_with(|| SessionWriter::new(self.store, &session));
        if let Some(ExpectedHead(head)) = self.unchecked_head.take() {
            writer.expect_head(head);
        }
        let appended = writer.append(drafts)?;
        (self.acknowledge)(&appended.hashes)?;
        self.appended += appended.hashes.len() as u64;
        if self.shows_progress {
            self.observer.progress("appending events", self.appended, None);
        }
        if appended.created {
            self.note_new_session(&session)?;
        }
        follow_commit(self.store, &session, drafts, &appended, self.observer);
        match appended.refusal {
            Some(refusal) => Err(refusal.at(format_args!("line {}", lines[appended.hashes.len()]))),
            None => Ok(()),
        }
    }

    /// Says that a session was started, unless a program asked for that very name.
    fn note_new_session(&mut self, session: &SessionId) -> Result<()> {
        let was_chosen = self.request.session.is_some();
        let others = if was_chosen { self.store.sessions()? } else { Vec::new() };
        if let Some(near) = mistyped_for(session, &others) {
            self.observer.note(&format_args!("started session {session}; did you mean {near}?"));
        } else if !was_chosen || self.request.is_watched {
            self.observer.note(&format_args!("started session {session}"));
        }
        Ok(())
    }
}

/// An existing session that the new name may be a typing mistake for. A change of digits is none.
fn mistyped_for<'a>(new: &SessionId, all: &'a [SessionId]) -> Option<&'a str> {
    let letters = |id: &str| id.replace(|character: char| character.is_ascii_digit(), "");
    let others =
        all.iter().map(SessionId::as_str).filter(|id| letters(id) != letters(new.as_str()));
    nearest(new.as_str(), others).filter(|near| near.len().min(new.as_str().len()) > 3)
}
