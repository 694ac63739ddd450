//! A store for one test.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use super::disk;
use super::events::{drafts, id};
use crate::error::Result;
use crate::event::EventHash;
use crate::fold::{Seq, State};
use crate::governance::verify_store;
use crate::session;
use crate::session::{ForkOptions, OpenSession};
use crate::store::Store;
use crate::store::disk::Files;

/// A store in a temporary folder.
pub(crate) struct Scratch {
    pub(crate) store: Store,
    pub(crate) dir: TempDir,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: Store::open(dir.path().join("store"), disk::unsynced()).unwrap(), dir }
    }

    /// The same store, through another disk.
    pub(crate) fn through(&self, files: Files) -> Result<Store> {
        Store::open(self.store.root().to_owned(), files)
    }

    pub(crate) fn path(&self, inside_store: &str) -> PathBuf {
        self.store.root().join(inside_store)
    }

    pub(crate) fn log(&self, session: &str) -> PathBuf {
        self.path(&format!("sessions/{session}/events.jsonl"))
    }

    pub(crate) fn try_append(&self, session: &str, lines: &[Value]) -> Result<Vec<EventHash>> {
        self.store.writer(&id(session)).append(&drafts(lines))?.all()
    }

    pub(crate) fn append(&self, session: &str, lines: &[Value]) -> Vec<EventHash> {
        self.try_append(session, lines).unwrap()
    }

    pub(crate) fn open(&self, session: &str) -> OpenSession {
        OpenSession::open(&self.store, &id(session)).unwrap()
    }

    pub(crate) fn hashes(&self, session: &str) -> Result<Vec<EventHash>> {
        Ok(crate::session::recorded_graph_uncached(&self.store.history(&id(session))?)?
            .hashes()
            .to_vec())
    }

    pub(crate) fn events(&self, session: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.log(session)).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The states of the live steps.
    pub(crate) fn states(&self, session: &str) -> Vec<State> {
        let session = self.open(session);
        let trust = session.trust().unwrap();
        session.graph.live().map(|step| trust.state(step)).collect()
    }

    /// Forks at the event numbered `at`, trusted or not.
    pub(crate) fn fork(&self, parent: &str, at: Seq, child: &str) {
        let request =
            ForkOptions { at: Some(at), name: Some(id(child)), keep_trusted: false, force: true };
        session::fork(&self.store, &mut self.open(parent), &request).unwrap();
    }

    /// All the damage that `verify` finds in the store.
    pub(crate) fn damage(&self) -> Vec<String> {
        verify_store(&self.store).unwrap().damage.iter().map(ToString::to_string).collect()
    }

    /// Every file under a folder of the store.
    pub(crate) fn files(&self, inside_store: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(inside_store)).sort_by_file_name();
        entries
            .into_iter()
            .flatten()
            .map(|entry| entry.into_path())
            .filter(|path| path.is_file())
            .collect()
    }
}
