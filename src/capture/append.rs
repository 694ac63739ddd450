//! The pipeline behind `append`: one thread drafts while another commits.
//!
//! A commit takes whatever has been drafted so far. So a lone line is acknowledged at once, and a
//! flood shares each sync among thousands.

use std::io::Read;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use foldhash::HashMap;

use super::records::Records;
use crate::audit::close_session;
use crate::error::{Error, Result};
use crate::event::{Draft, Drafter, EventHash, Kind, SessionId};
use crate::resume::{View, adopt_policy};
use crate::store::{self, Leftovers, Store, Writer};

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

#[derive(Default)]
struct Batch {
    drafts: Vec<Draft>,
    lines: Vec<u64>,
    bytes: usize,
    /// What stopped the input after these drafts.
    error: Option<Error>,
}

impl Batch {
    /// Leaves an empty batch with room for as many drafts.
    fn take(&mut self) -> Self {
        let room = self.drafts.len() + 16;
        let (drafts, lines) = (Vec::with_capacity(room), Vec::with_capacity(room));
        std::mem::replace(self, Self { drafts, lines, ..Self::default() })
    }
}

/// Appends every line of `input`, stopping at the first bad one. All before it is kept.
pub(crate) fn append(
    store: &Store,
    input: impl Read + Send + 'static,
    request: Request,
    mut progress: impl FnMut(Progress<'_>) -> Result<()>,
) -> Result<()> {
    let config = store.config()?;
    // An event that the caller did not send would upset one who is tracking the head.
    let adopts_policy = config.policy.is_some() && request.expect_head.is_none();
    let drafter = Drafter::new(config.masker);
    let (sender, batches) = mpsc::sync_channel(MAX_BATCHES_A_COMMIT);
    // The thread is not joined after an error: it may be waiting on an input that stays open.
    let reader = thread::Builder::new().spawn(move || draft_all(input, drafter, &sender));
    let reader = reader.map_err(|cause| Error::io("start", "a thread".as_ref(), &cause))?;
    let mut router = Router {
        store,
        request,
        writers: HashMap::default(),
        fallback: None,
        warned: false,
        adopts_policy,
    };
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
    reader.join().map_err(|_| Error::io("read", "the input".as_ref(), &died))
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

fn draft_all(input: impl Read + Send + 'static, mut drafter: Drafter, sender: &SyncSender<Batch>) {
    let mut batch = Batch::default();
    let mut drafted = |batch: &mut Batch, input| -> Result<()> {
        let mut records = Records::new(input, READ_BYTES)?;
        let (mut now, mut wanted) = (None, true);
        while wanted {
            let record = records.next(&mut || {
                now = None;
                wanted &= batch.drafts.is_empty() || sender.send(batch.take()).is_ok();
            })?;
            let Some(record) = record else { break };
            let at_line = |error: Error| error.at(format_args!("line {}", record.line));
            let mut text = str::from_utf8(record.bytes).map_err(|_| at_line(not_utf8()))?;
            batch.bytes += text.len();
            while !text.is_empty() {
                let (draft, rest) =
                    drafter.input(text, *now.get_or_insert_with(store::now)).map_err(at_line)?;
                // Another object may follow on the line, but anything else spoils the whole of it.
                if !rest.is_empty() && !rest.starts_with('{') {
                    return Err(at_line(trailing_text(rest)));
                }
                batch.drafts.push(draft);
                batch.lines.push(record.line);
                text = rest;
            }
        }
        Ok(())
    };
    batch.error = drafted(&mut batch, input).err();
    let _ = sender.send(batch);
}

fn not_utf8() -> Error {
    Error::refused("the line is not UTF-8").hint("save the file as UTF-8, or as UTF-16 with a BOM")
}

fn trailing_text(rest: &str) -> Error {
    Error::refused(format!("not valid JSON: `{}` follows the object", crate::error::excerpt(rest)))
        .hint("write one JSON object a line, with nothing after it")
}

/// Sends each run of drafts to the writer of its session.
struct Router<'a> {
    store: &'a Store,
    request: Request,
    writers: HashMap<SessionId, Writer<'a>>,
    /// Where a line that names no session goes: where the line before it went.
    fallback: Option<SessionId>,
    warned: bool,
    /// Whether a verdict is followed by the policy, if the log lacks it.
    adopts_policy: bool,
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
        left.and_then(|last| self.writers.get_mut(&last)).into_iter().for_each(Writer::rest);
        let writer =
            self.writers.entry(session.clone()).or_insert_with(|| self.store.writer(&session));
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
        let has_judged =
            drafts[..appended.hashes.len()].iter().any(|it| it.kind == Kind::VerdictRecorded);
        if has_judged && self.adopts_policy {
            adopt_policy(self.store, &mut View::cached(self.store, &session)?)?;
        }
        let has_ended =
            drafts[..appended.hashes.len()].iter().any(|it| it.kind == Kind::SessionEnded);
        if has_ended && let Err(error) = close_session(self.store, &session) {
            progress(Progress::Unreported(error))?;
        }
        let at_line =
            |error: Error| error.at(format_args!("line {}", lines[appended.hashes.len()]));
        appended.refusal.map(at_line).map_or(Ok(()), Err)
    }
}
