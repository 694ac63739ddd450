//! Two machines and a remote do random work on disks that fail and crash, beside a model of what each
//! was told is durable. `CRASHES=100000` makes a long run, and `SEED` starts it elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::json;

use super::events::{drafts, id};
use super::memory::MemoryDisk;
use super::objects::MemoryObjects;
use super::random::{SeededRng, env_number};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{ContentId, ContentRef, EventHash, SessionId, Timestamp};
use crate::governance::{
    ErasurePlan, ErasureScope, RemovalScope, SessionsToRemove, erase, finish_erasure,
    finish_removal, follow_erasure, plan_removal, remove_sessions, verify_store,
};
use crate::import::import_paths;
use crate::remote::{PullOptions, PushOptions, pull, push};
use crate::session::{ForkOptions, OpenSession, fork};
use crate::store::archive::UnpackedArchive;
use crate::store::disk::{Disk, Mode};
use crate::store::{Store, StoredItem};

const ROOT: &str = "/store";
const BACKUP: &str = "/backup";
const ARCHIVES: &str = "/archives";
const ACTIONS_PER_RUN: usize = 30;

/// One thing that a user does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Append,
    Import,
    Fork,
    Archive,
    MoveToArchive,
    Restore,
    Erase,
    Push,
    Pull,
    /// A push to a folder on the machine's own disk, which a crash can leave half written.
    BackUp,
    Remove,
}

/// What a machine has been told is durable.
#[derive(Default)]
struct Model {
    histories: BTreeMap<SessionId, Vec<EventHash>>,
    items: BTreeMap<ContentId, (ContentRef, Vec<u8>)>,
    erased: BTreeSet<ContentId>,
    /// The items that each session names.
    items_of: BTreeMap<SessionId, BTreeSet<ContentId>>,
    /// The sessions of a removal that may or may not have taken place.
    to_remove: Vec<SessionId>,
}

/// A disk with a store on it, and the model of that store.
struct Machine {
    disk: MemoryDisk,
    model: Model,
}

/// The two machines, and all that they share.
struct World {
    machines: [Machine; 2],
    remote: MemoryObjects,
    /// The last archive that either wrote.
    archive: Option<Vec<u8>>,
    /// The texts that anyone has set out to erase.
    to_erase: BTreeSet<Vec<u8>>,
    folder: tempfile::TempDir,
    transcript: String,
    /// What has happened so far, which is printed on a failure.
    trace: String,
    rng: SeededRng,
}

impl Machine {
    fn new() -> Self {
        let disk = MemoryDisk::new();
        [ARCHIVES, BACKUP].iter().for_each(|dir| disk.create_dir(dir.as_ref()).unwrap());
        disk.sync_dir("/".as_ref()).unwrap();
        Self { disk, model: Model::default() }
    }

    fn store(&self) -> Result<Store> {
        Store::open(ROOT.into(), self.disk.files())
    }

    /// Adds all that the session holds now to the model, as acknowledged.
    fn learn(&mut self, session: &SessionId) {
        let store = self.store().unwrap();
        let (mut hashes, mut content, history) =
            (Vec::new(), store.content(), store.history(session).unwrap());
        let acknowledged = history.len() - history.tail.past_head;
        let scanned = history.scan_range(0..acknowledged, |event| {
            hashes.push(event.hash());
            for (_, item) in event.content() {
                self.model.items_of.entry(session.clone()).or_default().insert(item.id);
                if let StoredItem::Present(bytes) = content.read(&item)? {
                    self.model.items.insert(item.id, (item, bytes));
                }
            }
            Ok(())
        });
        scanned.unwrap();
        let known = self.model.histories.insert(session.clone(), hashes.clone());
        assert!(hashes.starts_with(&known.unwrap_or_default()), "{session} lost events");
    }

    /// Drops from the model what a removal took, and asserts that it took all or nothing, on record.
    fn forget_removed(&mut self, store: &Store) {
        let asked = std::mem::take(&mut self.model.to_remove);
        let gone: Vec<_> =
            asked.iter().filter(|it| store.storage_of(it).unwrap().is_none()).collect();
        assert!(gone.is_empty() || gone.len() == asked.len(), "only {gone:?} of {asked:?} went");
        let records = store.removals().unwrap();
        for session in gone {
            assert!(records.iter().any(|it| it.session_id == *session), "no record of {session}");
            self.model.histories.remove(session);
            self.model.items_of.remove(session);
        }
        let Model { items, items_of, .. } = &mut self.model;
        items.retain(|id, _| items_of.values().any(|named| named.contains(id)));
    }

    /// Asserts that the backup, which a push has just finished, gives back every history, and that
    /// no earlier push has left a copy of an erased text in it.
    fn check_backup(&self) {
        self.disk.clear_fault();
        let restored = Store::open(ROOT.into(), MemoryDisk::new().files()).unwrap();
        let request = PullOptions { session: None, with_content: true, move_mine: None };
        if !self.model.histories.is_empty() {
            let report =
                pull(&restored, &self.disk.remote(BACKUP), &request, &mut |_, _, _| {}).unwrap();
            assert!(report.failures.is_empty(), "{:?}", report.failures);
        }
        for (session, hashes) in &self.model.histories {
            let open = OpenSession::open(&restored, session).unwrap();
            assert!(
                open.graph.hashes().starts_with(hashes),
                "the backup of {session} lacks events"
            );
        }
        let has = |folder: &Path, bytes: &[u8]| {
            memchr::memmem::find(&self.disk.everything_in(folder), bytes).is_some()
        };
        let erased = self.model.erased.iter().filter_map(|id| self.model.items.get(id));
        for (item, bytes) in erased.filter(|(_, bytes)| bytes.len() == 16) {
            // The same text can have been written again since, as a new item.
            let is_back = has(&Path::new(ROOT).join("content"), bytes);
            assert!(is_back || !has(BACKUP.as_ref(), bytes), "the backup has {}", item.id);
        }
    }

    /// Does what a user is told to do after a crash, and asserts that nothing is lost or damaged.
    fn recover_and_check(&mut self, to_erase: &BTreeSet<Vec<u8>>) {
        let store = self.store().unwrap();
        finish_removal(&store).unwrap();
        self.forget_removed(&store);
        for session in store.sessions().unwrap() {
            if store.history(&session).unwrap().tail.head_lost {
                store.mend_head(&session).unwrap();
            }
        }
        let problems = finish_erasure(&store).unwrap().unwrap_or_default();
        assert!(problems.is_empty(), "{problems:?}");
        if store.exists().unwrap() {
            let damage = verify_store(&store).unwrap().damage;
            assert!(damage.is_empty(), "{damage:?}");
        }
        for (session, hashes) in &self.model.histories {
            let open = OpenSession::open(&store, session).unwrap();
            assert!(open.graph.hashes().starts_with(hashes), "{session} lost events");
            assert_eq!(open.graph.hashes().last(), Some(&open.history.head()));
        }
        let mut content = store.content();
        for (item, bytes) in self.model.items.values() {
            match content.read(item).unwrap() {
                StoredItem::Erased => {
                    assert!(to_erase.contains(bytes), "{} was erased unasked", item.id)
                }
                stored => assert_eq!(
                    (stored, self.model.erased.contains(&item.id)),
                    (StoredItem::Present(bytes.clone()), false)
                ),
            }
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.trace);
        }
    }
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            machines: [(); 2].map(|()| Machine::new()),
            remote: MemoryObjects::default(),
            archive: None,
            to_erase: BTreeSet::new(),
            folder: tempfile::tempdir().unwrap(),
            transcript: String::new(),
            trace: format!("SEED={seed}\n"),
            rng: SeededRng(seed),
        }
    }

    /// Has machine `who` do `action`. Returns the sessions whose events it acknowledged.
    fn act(&mut self, action: Action, who: usize) -> Result<Vec<SessionId>> {
        let Self { machines, rng, .. } = self;
        let Machine { disk, model } = &mut machines[who];
        let store = Store::open(ROOT.into(), disk.files())?;
        let known: Vec<_> = model.histories.keys().cloned().chain([id(["a", "b"][who])]).collect();
        let (session, file) = (rng.pick(&known).clone(), Path::new("/archives/one.tar.gz"));
        match action {
            Action::Append => {
                let text = |rng: &mut SeededRng| {
                    format!("{:016x}", SeededRng(rng.below(1000) as u64).next_u64())
                };
                let lines: Vec<_> = (0..=rng.below(4))
                    .map(|_| json!({ "event": "step", "content": { "text": text(rng) } }))
                    .collect();
                store.writer(&session).append(&drafts(&lines))?.all()?;
            }
            Action::Import => {
                let (number, path) =
                    (self.transcript.lines().count(), self.folder.path().join("t.jsonl"));
                let line = json!({
                    "type": "user", "sessionId": "talk", "uuid": format!("u{number}"), "parentUuid": null,
                    "timestamp": "2026-01-04T12:00:00.000Z", "message": { "content": format!("prompt {number}") },
                });
                self.transcript += &format!("{line}\n");
                std::fs::write(&path, &self.transcript).unwrap();
                let mut report = import_paths(&store, &[path], true, &mut |_| {})?;
                report.failures.pop().map_or(Ok(()), Err)?;
                return Ok(report.sessions.into_iter().map(|session| session.session_id).collect());
            }
            Action::Fork => {
                let mut open = OpenSession::open(&store, &session)?;
                let (at, name) =
                    (open.graph.live().next_back(), Some(id(&format!("f{}", rng.below(1000)))));
                return Ok(vec![
                    fork(
                        &store,
                        &mut open,
                        &ForkOptions { at, name, keep_trusted: false, force: true },
                    )?
                    .session,
                ]);
            }
            Action::Archive => {
                store.archive(&store.history(&session)?, file, true)?;
                self.archive = disk.read(file);
                return Ok(Vec::new());
            }
            Action::MoveToArchive => {
                drop(store.move_to_archive(&store.history(&session)?, Timestamp::EPOCH, true)?)
            }
            Action::Restore => {
                let Some(bytes) = &self.archive else { return Ok(Vec::new()) };
                let copy = disk.open(file, Mode::Write).map_err(Error::output)?;
                copy.set_len(0).and_then(|()| copy.write_at(0, bytes)).map_err(Error::output)?;
                let archive = UnpackedArchive::read(&disk.files(), file, u64::MAX)?;
                store.restore(&archive)?;
                follow_erasure(&store, archive.erased(), "restore", "an archive", [].into())?;
                return Ok(vec![archive.manifest.session_id.clone()]);
            }
            Action::Erase => {
                let Some((item, bytes)) =
                    model.items.values().nth(rng.below(model.items.len() + 1))
                else {
                    return Ok(Vec::new());
                };
                self.to_erase.insert(bytes.clone());
                let plan = ErasurePlan::of(
                    &store,
                    &ErasureScope { ids: [item.id].into(), with_quotes: false, only_of: None },
                )?;
                erase(&store, &plan, "dpo", "asked")?.pop().map_or(Ok(()), Err)?;
                if !plan.items.is_empty() && bytes.len() == 16 {
                    let left = disk.everything_in(&Path::new(ROOT).join("content"));
                    assert!(memchr::memmem::find(&left, bytes).is_none(), "erased bytes are left");
                    for name in disk.list(ARCHIVES.as_ref()).map_err(Error::output)? {
                        let path = Path::new(ARCHIVES).join(name);
                        let is_empty = disk.read(&path).is_some_and(|bytes| bytes.is_empty());
                        assert!(path == file || is_empty, "{} is left", path.display());
                    }
                }
                model.erased.insert(item.id);
                return Ok(Vec::new());
            }
            Action::Push => {
                return push(
                    &store,
                    &self.remote.remote(),
                    &[session],
                    PushOptions::default(),
                    &mut |_, _, _| {},
                )
                .map(|_| Vec::new());
            }
            Action::BackUp => {
                let (backup, sessions) = (disk.remote(BACKUP), store.sessions()?);
                let mut report =
                    push(&store, &backup, &sessions, PushOptions::default(), &mut |_, _, _| {})?;
                report.failures.pop().map_or(Ok(()), Err)?;
                machines[who].check_backup();
                return Ok(Vec::new());
            }
            Action::Remove => {
                let sessions = SessionsToRemove::Named { session, with_forks: true };
                let scope = RemovalScope { sessions, even_if_damaged: false };
                model.to_remove = plan_removal(&store, &scope)?.sessions;
                for removed in remove_sessions(&store, &scope, "dpo", "too old")?.sessions {
                    assert!(store.storage_of(&removed)?.is_none(), "{removed} is still there");
                }
                return Ok(Vec::new());
            }
            Action::Pull => {
                let request = PullOptions { session: None, with_content: true, move_mine: None };
                let report = pull(&store, &self.remote.remote(), &request, &mut |_, _, _| {})?;
                return Ok(report
                    .sessions
                    .into_iter()
                    .filter(|session| session.new_events > 0)
                    .map(|session| session.session_id)
                    .collect());
            }
        }
        Ok(vec![session])
    }

    /// Does random actions with random faults, and counts in `done` those that finished. Returns
    /// how many crashes there were.
    fn run(&mut self, done: &mut BTreeMap<Action, u64>) -> u64 {
        use Action::*;
        let (mut crashes, all) = (
            0,
            [
                Append,
                Append,
                Append,
                Import,
                Fork,
                Archive,
                MoveToArchive,
                Restore,
                Erase,
                Push,
                Pull,
                BackUp,
                Remove,
            ],
        );
        for _ in 0..ACTIONS_PER_RUN {
            let (action, who, trouble) =
                (*self.rng.pick(&all), self.rng.below(2), self.rng.below(5));
            let (disk, is_crash) = (self.machines[who].disk.clone(), trouble >= 2);
            if trouble > 0 {
                // An action takes from tens of calls to thousands.
                let reach = 50 << self.rng.below(6);
                disk.fail_in(1 + self.rng.below(reach) as u64, is_crash);
            }
            self.remote.held().fault =
                (trouble == 0).then(|| (self.rng.below(40), self.rng.below(2) == 0));
            let outcome = self.act(action, who);
            let has_failed = disk.clear_fault();
            self.trace += &format!(
                "{who} {action:?}, failed {has_failed}, crashed {is_crash}: {outcome:?}\n"
            );
            if is_crash {
                disk.crash(&mut self.rng);
                crashes += 1;
            }
            let machine = &mut self.machines[who];
            match outcome {
                Ok(sessions) => {
                    *done.entry(action).or_default() += 1;
                    machine.recover_and_check(&self.to_erase);
                    sessions.iter().for_each(|session| machine.learn(session));
                }
                Err(error) => {
                    assert!(
                        has_failed || error.kind() != ErrorKind::Damaged,
                        "{action:?}: {error}"
                    );
                    machine.recover_and_check(&self.to_erase);
                }
            }
        }
        crashes
    }
}

#[test]
fn nothing_acknowledged_is_lost() {
    let (wanted, mut seed) = (env_number("CRASHES", 150), env_number("SEED", 0));
    let (mut crashes, mut done) = (0, BTreeMap::new());
    while crashes < wanted {
        crashes += World::new(seed).run(&mut done);
        seed += 1;
    }
    println!("{crashes} crashes; finished: {done:?}");
    assert!(wanted < 150 || done.len() == 11, "some action never got to its end: {done:?}");
}
