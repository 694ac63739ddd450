//! Group commit: requests that reach a session while it is syncing all share its next sync.

use std::collections::VecDeque;
use std::io::Cursor;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use foldhash::HashMap;

use super::batch::{Batch, draft_all};
use super::commit::{ExpectedHead, follow_commit};
use crate::error::{Error, Result};
use crate::event::{Drafter, EventHash, SessionId};
use crate::ops::context::Context;
use crate::ops::observer::Remarks;
use crate::session::SessionWriter;
use crate::store::Store;

/// How long a session's thread waits for more work before it ends.
const LINGER: Duration = Duration::from_millis(100);
const MAX_GROUP_BYTES: usize = 32 << 20;

/// Lines to append to one session, and whom to tell.
pub(crate) struct QueuedAppend {
    /// Input for `append`.
    pub(crate) lines: Vec<u8>,
    pub(crate) expect_head: Option<ExpectedHead>,
    /// Called once the events are durable. After an error, none of them is acknowledged.
    pub(crate) reply: Box<dyn FnOnce(Result<Committed>) + Send>,
}

/// What became of the lines of one [`QueuedAppend`].
pub(crate) struct Committed {
    /// The events that are now durable: one for each of the first lines.
    pub(crate) hashes: Vec<EventHash>,
    /// What was wrong with the line after those.
    pub(crate) refusal: Option<Error>,
    pub(crate) warnings: Vec<String>,
}

/// Gives each session that is being written a thread and a queue.
pub(crate) struct Committer {
    store: Store,
    queues: Mutex<HashMap<SessionId, Sender<QueuedAppend>>>,
}

/// A [`QueuedAppend`] whose lines have been drafted.
struct Drafted {
    batch: Batch,
    expect_head: Option<ExpectedHead>,
    reply: Box<dyn FnOnce(Result<Committed>) + Send>,
}

impl Drafted {
    /// Whether it can share a writer with others. Marks and an expected head belong to one request.
    fn can_share(&self) -> bool {
        let mut links = self.batch.drafts.iter().filter_map(|draft| draft.links.as_ref());
        self.expect_head.is_none() && links.all(|links| links.marks.is_empty())
    }
}

impl Committer {
    /// A committer for the context's store. A session that it creates does not become the current one.
    pub(crate) fn new(context: &Context<'_>) -> Arc<Self> {
        let mut store = context.store_at_once().reopen();
        store.keep_current();
        Arc::new(Self { store, queues: Mutex::default() })
    }

    fn queues(&self) -> MutexGuard<'_, HashMap<SessionId, Sender<QueuedAppend>>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues `request` for its session, and returns at once.
    pub(crate) fn submit(
        self: &Arc<Self>,
        session: SessionId,
        request: QueuedAppend,
    ) -> Result<()> {
        let mut queues = self.queues();
        let request = match queues.get(&session) {
            Some(queue) => match queue.send(request) {
                Ok(()) => return Ok(()),
                Err(unsent) => unsent.0,
            },
            None => request,
        };
        let (queue, requests) = mpsc::channel();
        let (committer, id) = (self.clone(), session.clone());
        let started = thread::Builder::new().spawn(move || committer.work(&id, request, &requests));
        started.map_err(|cause| Error::io("start", "a thread".as_ref(), cause))?;
        queues.insert(session, queue);
        Ok(())
    }

    /// Commits the requests for one session, until none has come for a while.
    fn work(&self, session: &SessionId, first: QueuedAppend, requests: &Receiver<QueuedAppend>) {
        let (mut writer, mut next) = (SessionWriter::new(&self.store, session), Some(first));
        while let Some(first) = next {
            let (mut bytes, mut group) = (first.lines.len(), vec![first]);
            while bytes < MAX_GROUP_BYTES
                && let Ok(request) = requests.try_recv()
            {
                bytes += request.lines.len();
                group.push(request);
            }
            self.commit_all(session, &mut writer, group);
            next = requests.recv_timeout(LINGER).ok().or_else(|| {
                // Under the lock, nothing can join the queue between this look and its removal.
                let mut queues = self.queues();
                requests.try_recv().inspect_err(|_| drop(queues.remove(session))).ok()
            });
        }
    }

    fn commit_all<'a>(
        &'a self,
        session: &SessionId,
        writer: &mut SessionWriter<'a>,
        group: Vec<QueuedAppend>,
    ) {
        // The settings are read each time, so that a new secret pattern holds at once.
        let config = match self.store.config() {
            Ok(config) => config,
            Err(error) => {
                return group.into_iter().for_each(|request| (request.reply)(Err(error.clone())));
            }
        };
        let mut drafter = Drafter::new(config.masker);
        let draft = |QueuedAppend { lines, expect_head, reply }| {
            let room = lines.len().clamp(1, 1 << 20);
            let batch = draft_all(Cursor::new(lines), room, &mut drafter, |_| true);
            Drafted { batch, expect_head, reply }
        };
        let (mut shared, alone): (VecDeque<_>, VecDeque<_>) =
            group.into_iter().map(draft).partition(Drafted::can_share);
        while !shared.is_empty() {
            self.commit(session, writer, &mut shared);
        }
        for request in alone {
            let mut writer = SessionWriter::new(&self.store, session);
            if let Some(ExpectedHead(head)) = request.expect_head {
                writer.expect_head(head);
            }
            self.commit(session, &mut writer, &mut VecDeque::from([request]));
        }
    }

    /// Answers requests from the front, up to the first that has a line refused.
    fn commit<'a>(
        &'a self,
        session: &SessionId,
        writer: &mut SessionWriter<'a>,
        requests: &mut VecDeque<Drafted>,
    ) {
        let mut drafts = Vec::new();
        requests.iter_mut().for_each(|request| drafts.append(&mut request.batch.drafts));
        let expects_head = requests.iter().any(|request| request.expect_head.is_some());
        let confirmed =
            if drafts.is_empty() && expects_head { writer.confirm_head() } else { Ok(()) };
        let mut appended = match confirmed.and_then(|()| writer.append(&drafts)) {
            Ok(appended) => appended,
            Err(error) => {
                *writer = SessionWriter::new(&self.store, session);
                return requests.drain(..).for_each(|request| (request.reply)(Err(error.clone())));
            }
        };
        let mut remarks = Remarks::default();
        follow_commit(&self.store, session, &drafts, &appended, &mut remarks);
        let warnings = remarks.into_lines();
        let (mut hashes, mut drafts) = (appended.hashes.into_iter(), drafts.into_iter());
        while let Some(Drafted { batch, reply, .. }) = requests.pop_front() {
            let (count, mut warnings) = (batch.lines.len(), warnings.clone());
            let named = drafts.by_ref().take(count).filter_map(|draft| draft.session_id);
            let other = named.filter(|named| named != session).last();
            warnings.extend(
                other.map(|named| format!("a line names session {named}, and went to {session}")),
            );
            let hashes: Vec<_> = hashes.by_ref().take(count).collect();
            let refused_line = batch.lines.get(hashes.len());
            let refusal = refused_line.map_or(batch.error, |line| {
                let lost = || Error::damaged("a draft was neither written nor refused");
                Some(appended.refusal.take().unwrap_or_else(lost).at(format_args!("line {line}")))
            });
            reply(Ok(Committed { hashes, refusal, warnings }));
            if refused_line.is_some() {
                break;
            }
        }
        for request in requests {
            request.batch.drafts.extend(drafts.by_ref().take(request.batch.lines.len()));
        }
    }
}
