//! What every operation is given: the store, behind the checks that come before any use of it.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::observer::Observer;
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::fold::Seq;
use crate::governance::{finish_erasure, finish_removal};
use crate::import::hook::lost_warning;
use crate::session::{OpenSession, SessionChoice};
use crate::store::Store;
use crate::store::disk::Files;

/// A store, as a front end holds it. Only an operation can read or write through it.
pub(crate) struct StoreHandle {
    store: Store,
    /// How long an operation waits for hooks that are still recording.
    hook_wait: Duration,
    /// Whether requests come from a server's clients, who may not ask about any file on the machine.
    is_served: bool,
}

impl StoreHandle {
    /// Opens the store in `folder`, which the first write creates.
    pub(crate) fn open(folder: PathBuf) -> Result<Self> {
        tracing::debug!(folder = %folder.display(), "opening the store");
        Store::open(folder, Files::os()).map(Self::of)
    }

    /// A handle on a store that is already open.
    pub(crate) fn of(store: Store) -> Self {
        Self { store, hook_wait: Duration::from_secs(30), is_served: false }
    }

    /// Opens the nearest `.agentlog` from the current folder upward, or else a new one here.
    pub(crate) fn open_nearest() -> Result<Self> {
        let here = std::env::current_dir()
            .map_err(|cause| Error::io("find", "the current folder".as_ref(), cause))?;
        Self::open(Store::nearest(&here))
    }

    /// A handle that remembers nothing which this one has read, and an erasure may since have removed.
    pub(crate) fn reopen(&self) -> Self {
        Self { store: self.store.reopen(), ..*self }
    }

    /// Like [`StoreHandle::reopen`], for one request to a server, which must not wait long for a hook.
    pub(crate) fn for_request(&self) -> Self {
        Self { hook_wait: Duration::from_secs(5), is_served: true, ..self.reopen() }
    }

    pub(crate) fn folder(&self) -> &Path {
        self.store.root()
    }

    /// The context for one operation, which reports to `observer`.
    pub(crate) fn context<'a>(&'a self, observer: &'a mut dyn Observer) -> Context<'a> {
        Context {
            handle: self,
            observer,
            has_awaited_hooks: false,
            has_checked_erasure: false,
            _reading: None,
        }
    }
}

/// The first argument of every operation.
pub(crate) struct Context<'a> {
    handle: &'a StoreHandle,
    pub(super) observer: &'a mut dyn Observer,
    has_awaited_hooks: bool,
    has_checked_erasure: bool,
    /// Keeps the observer showing progress until the operation is over.
    _reading: Option<Box<dyn Any>>,
}

impl<'a> Context<'a> {
    /// Has the observer show how much of the store is read, wherever the operation reports no
    /// progress of its own.
    #[must_use]
    pub(crate) fn showing_reads(self) -> Self {
        Self { _reading: Some(self.observer.reading("reading the store", None)), ..self }
    }

    /// The store, once the hooks have finished. Warns of an unfinished erasure or removal.
    pub(super) fn store(&mut self) -> &'a Store {
        let store = self.store_for_erasing();
        if std::mem::replace(&mut self.has_checked_erasure, true) {
            return store;
        }
        if store.is_erasing() {
            self.observer
                .warn(&"an erasure is not finished; `agentlog erase --finish` finishes it");
        }
        if store.is_removing() {
            self.observer.warn(&"a removal is not finished; `agentlog erase --finish` finishes it");
        }
        store
    }

    /// The store, for an operation that carries content into it or out of it.
    ///
    /// An unfinished erasure or removal is finished first, so that what it was to remove cannot spread.
    pub(super) fn store_for_copying(&mut self) -> Result<&'a Store> {
        let store = self.store_for_erasing();
        finish_removal(store)?;
        finish_erasure(store)?.iter().flatten().for_each(|problem| self.observer.warn(problem));
        self.has_checked_erasure = true;
        Ok(store)
    }

    /// The store, once the hooks have finished, for an operation that deals with erasures itself.
    pub(super) fn store_for_erasing(&mut self) -> &'a Store {
        if !std::mem::replace(&mut self.has_awaited_hooks, true) {
            self.await_hooks();
        }
        self.store_at_once()
    }

    /// The store with no wait and no check, for a hook and for a server's polls and appends.
    pub(super) fn store_at_once(&self) -> &'a Store {
        &self.handle.store
    }

    /// Lets the hooks finish, so that a question asked straight after an agent sees all that it did.
    fn await_hooks(&mut self) {
        let store = self.store_at_once();
        let jobs = store.hook_jobs();
        if jobs.is_empty() {
            return;
        }
        tracing::debug!(hooks = jobs.len(), "waiting for hooks");
        let limit = self.handle.hook_wait;
        if !self.reading("waiting for hooks", None, || store.wait_for_hook_jobs(&jobs, limit)) {
            self.observer.warn(&"a hook is still recording, so the latest events may be missing");
        }
        if let Some(failed) = store.failed_hook_jobs().first() {
            self.observer.warn(&lost_warning(&failed.job, &failed.cause));
            self.observer.hint(
                &"`agentlog import TRANSCRIPT` adds what is missing, and notes the gap in the log",
            );
        }
    }

    /// Refuses if a server's client asks about a `file` outside the store's project and the current folder.
    ///
    /// The links in its path must have been followed.
    pub(super) fn require_readable(&self, file: &Path) -> Result<()> {
        let folders = [self.handle.store.project().ok(), Path::new(".").canonicalize().ok()];
        if !self.handle.is_served || folders.iter().flatten().any(|folder| file.starts_with(folder))
        {
            return Ok(());
        }
        Err(Error::usage(
            "a server reads only the files of its own folder and of the store's project",
        ))
    }

    /// Notes if the store has no session, for an operation that then has an empty answer.
    pub(super) fn note_if_empty(&mut self) -> Result<()> {
        let store = self.store();
        if store.sessions()?.is_empty() {
            let none = store.no_sessions();
            self.observer.note(&none);
            none.advice().into_iter().for_each(|advice| self.observer.hint(&advice));
        }
        Ok(())
    }

    /// The id of the session that `choice` means.
    pub(super) fn session_id(&mut self, choice: &SessionChoice) -> Result<SessionId> {
        choice.id(self.store())
    }

    /// Opens the session that `choice` means.
    pub(super) fn open(&mut self, choice: &SessionChoice) -> Result<OpenSession> {
        OpenSession::open(self.store(), &self.session_id(choice)?)
    }

    /// Opens the session that `choice` means, reading and checking every byte of its history.
    pub(super) fn open_uncached(&mut self, choice: &SessionChoice) -> Result<OpenSession> {
        let store = self.store();
        OpenSession::open_uncached(store, store.history(&choice.id(store)?)?)
    }

    /// Finds the event that a REF names. Notes if it led out of the chosen session, or could have
    /// meant another step.
    pub(super) fn resolve(
        &mut self,
        choice: &SessionChoice,
        reference: &str,
    ) -> Result<(OpenSession, Seq)> {
        let store = self.store();
        let (session, seq) = choice.resolve(store, reference)?;
        if choice.id(store).ok().as_ref() != Some(session.id()) && !reference.contains('@') {
            self.observer.note(&format_args!(
                "{reference} is in session {}, so that session is used",
                session.id()
            ));
        }
        let graph = &session.graph;
        if graph.is_step(seq)
            && graph.name(seq) == reference
            && let count @ 2.. = graph.live().filter(|step| graph.name(*step) == reference).count()
        {
            self.observer.note(&format_args!(
                "{count} live steps are named {reference}; this is the latest"
            ));
        }
        Ok((session, seq))
    }

    /// Runs `work`, and lets the observer show how much of the store it has read.
    pub(super) fn reading<T>(
        &mut self,
        doing: &str,
        total_bytes: Option<u64>,
        work: impl FnOnce() -> T,
    ) -> T {
        let _shown = self.observer.reading(doing, total_bytes);
        work()
    }
}
