//! What the unit tests share: a scratch store, seeded cases, and generated files.

pub(crate) mod disk;
mod fuzz;
mod layers;
mod memory;
pub(crate) mod objects;
mod simulation;

use std::fs;
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::error::Result;
use crate::event::{Draft, Drafter, EventHash, Masker, SessionId, Timestamp, Verdict};
use crate::fold::{Seq, State};
use crate::governance::verify_store;
use crate::session;
use crate::session::{ForkOptions, OpenSession};
use crate::store::Store;
use crate::store::disk::Files;

/// The same cases at every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Numbers that follow from a seed, by SplitMix64.
pub(crate) struct Dice(pub(crate) u64);

impl Dice {
    pub(crate) fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        (self.roll() % limit.max(1) as u64) as usize
    }

    pub(crate) fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }
}

/// A number from the environment, for a longer run than the usual.
pub(crate) fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}

/// Checks a generated file against the committed one; with `BLESS=1`, rewrites it.
pub(crate) fn check_generated(path: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("BLESS").is_some() {
        fs::write(&path, text).unwrap();
    }
    let committed = fs::read_to_string(&path).unwrap_or_default();
    assert!(committed == text, "{} is out of date: run `BLESS=1 cargo test`", path.display());
}

pub(crate) fn id(session: &str) -> SessionId {
    session.parse().unwrap()
}

pub(crate) fn drafts(lines: &[Value]) -> Vec<Draft> {
    let mut drafter = Drafter::new(Masker::default());
    lines.iter().map(|line| drafter.own(line, Timestamp::EPOCH).unwrap()).collect()
}

pub(crate) fn step(name: &str) -> Value {
    json!({ "event": "step_captured", "data": { "name": name } })
}

pub(crate) fn steps(count: usize) -> Vec<Value> {
    (0..count).map(|number| step(&format!("é{number}"))).collect()
}

pub(crate) fn verdict(subject: impl serde::Serialize, verdict: Verdict, upstream: bool) -> Value {
    let data = json!({ "subject": subject, "verdict": verdict, "upstream": upstream });
    json!({ "event": "verdict_recorded", "data": data })
}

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

    pub(crate) fn view(&self, session: &str) -> OpenSession {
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
        let view = self.view(session);
        let trust = view.trust().unwrap();
        view.graph.live().map(|step| trust.state(step)).collect()
    }

    /// Forks at the event numbered `at`, trusted or not.
    pub(crate) fn fork(&self, parent: &str, at: Seq, child: &str) {
        let request =
            ForkOptions { at: Some(at), name: Some(id(child)), keep_trusted: false, force: true };
        session::fork(&self.store, &mut self.view(parent), &request).unwrap();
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
