//! One machine of the simulation, the model of its store, and the checks of the one against the other.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use memchr::memmem;

use crate::error::Result;
use crate::event::own::ContentCopied;
use crate::event::{ContentId, ContentRef, EventHash, SessionId};
use crate::fold::State;
use crate::governance::{finish_erasure, finish_removal, verify_store};
use crate::remote::{PullOptions, pull};
use crate::session::OpenSession;
use crate::store::disk::Disk;
use crate::store::{Store, StoredItem};
use crate::testing::id;
use crate::testing::memory::MemoryDisk;

pub(super) const ROOT: &str = "/store";
pub(super) const BACKUP: &str = "/backup";
pub(super) const ARCHIVES: &str = "/archives";
/// What stands before the random word of an item that was appended.
pub(super) const NOTE: &str = "note ";

/// What anyone, on either machine, has set out to do. It may have happened even if it failed.
#[derive(Default)]
pub(super) struct Asked {
    /// The texts of the items to erase.
    pub(super) to_erase: BTreeSet<Vec<u8>>,
    /// The steps to judge failed.
    pub(super) to_fail: BTreeSet<EventHash>,
    /// How often each session's hold was to be lifted.
    pub(super) lifts: BTreeMap<SessionId, u64>,
}

/// What a machine has been told is durable.
#[derive(Default)]
pub(super) struct Model {
    pub(super) histories: BTreeMap<SessionId, Vec<EventHash>>,
    pub(super) items: BTreeMap<ContentId, (ContentRef, Vec<u8>)>,
    pub(super) erased: BTreeSet<ContentId>,
    /// The items that each session names.
    pub(super) items_of: BTreeMap<SessionId, BTreeSet<ContentId>>,
    /// The sessions of a removal that may or may not have taken place.
    pub(super) to_remove: Vec<SessionId>,
    /// The intents whose effects were let go ahead.
    pub(super) intents: Vec<(SessionId, EventHash)>,
    /// The steps that each session has judged failed.
    pub(super) failed: Vec<(SessionId, EventHash)>,
    pub(super) holds: Vec<Hold>,
    /// The items of the last `erase --matching`, each of which has to be there or have a copy.
    pub(super) to_copy: Vec<ContentRef>,
}

/// A hold, and the items that were there when it was placed.
pub(super) struct Hold {
    pub(super) session: SessionId,
    /// The session's count in [`Asked::lifts`] at that time.
    pub(super) lifts: Option<u64>,
    pub(super) items: Vec<ContentRef>,
}

/// A disk with a store on it, and the model of that store.
pub(super) struct Machine {
    /// The session that it starts by itself.
    pub(super) own_session: SessionId,
    pub(super) disk: MemoryDisk,
    pub(super) model: Model,
}

impl Machine {
    pub(super) fn new(own_session: &str) -> Self {
        let disk = MemoryDisk::new();
        [ARCHIVES, BACKUP].iter().for_each(|dir| disk.create_dir(dir.as_ref()).unwrap());
        disk.sync_dir("/".as_ref()).unwrap();
        Self { own_session: id(own_session), disk, model: Model::default() }
    }

    pub(super) fn store(&self) -> Result<Store> {
        Store::open(ROOT.into(), self.disk.files())
    }

    /// Whether `text` is in a file under `folder`, be that plainly or in a zstd frame.
    pub(super) fn has_text(&self, folder: &Path, text: &[u8]) -> bool {
        let raw = self.disk.everything_in(folder);
        let mut all = raw.clone();
        for start in memmem::find_iter(&raw, b"\x28\xb5\x2f\xfd") {
            let _ = zstd::Decoder::new(&raw[start..]).unwrap().single_frame().read_to_end(&mut all);
        }
        memmem::find(&all, text).is_some()
    }

    /// Adds all that the session holds now to the model, as acknowledged.
    pub(super) fn learn(&mut self, session: &SessionId) {
        let store = self.store().unwrap();
        let (mut hashes, mut content, history) =
            (Vec::new(), store.content(), store.history(session).unwrap());
        let acknowledged = history.len() - history.tail.past_head;
        let scanned = history.scan_range(0..acknowledged, |event| {
            hashes.push(event.hash());
            for (_, item) in event.content() {
                self.model.items_of.entry(session.clone()).or_default().insert(item.id);
                if let StoredItem::Present(bytes) = content.read_original(&item)? {
                    self.model.items.insert(item.id, (item, bytes));
                }
            }
            Ok(())
        });
        scanned.unwrap();
        let known = self.model.histories.insert(session.clone(), hashes.clone());
        assert!(hashes.starts_with(&known.unwrap_or_default()), "{session} lost events");
    }

    /// Asserts that the backup, which a push has just finished, gives back every history, and that
    /// no earlier push has left a copy of an erased text in it.
    pub(super) fn check_backup(&self) {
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
        let erased = self.model.erased.iter().filter_map(|id| self.model.items.get(id));
        for (item, bytes) in erased.filter(|(_, bytes)| is_note(bytes)) {
            // The same text can have been written again since, as a new item.
            let is_back = self.has_text(&Path::new(ROOT).join("content"), bytes);
            assert!(
                is_back || !self.has_text(BACKUP.as_ref(), bytes),
                "the backup has {}",
                item.id
            );
        }
    }

    /// Does what a user is told to do after a crash, and asserts that nothing is lost or damaged.
    pub(super) fn recover_and_check(&mut self, asked: &Asked) {
        let store = self.store().unwrap();
        finish_removal(&store).unwrap();
        self.model.holds.retain(|hold| hold.lifts == asked.lifts.get(&hold.session).copied());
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
        self.check_sessions(&store);
        self.check_content(&store, asked);
    }

    /// Drops from the model what a removal took, and asserts that it took all or nothing, on record.
    fn forget_removed(&mut self, store: &Store) {
        let model = &mut self.model;
        let asked = std::mem::take(&mut model.to_remove);
        let gone: Vec<_> =
            asked.iter().filter(|it| store.storage_of(it).unwrap().is_none()).collect();
        assert!(gone.is_empty() || gone.len() == asked.len(), "only {gone:?} of {asked:?} went");
        let records = store.removals().unwrap();
        for session in gone {
            assert!(records.iter().any(|it| it.session_id == *session), "no record of {session}");
            assert!(model.holds.iter().all(|hold| hold.session != *session), "{session} was held");
            model.histories.remove(session);
            model.items_of.remove(session);
            model.intents.retain(|(owner, _)| owner != session);
            model.failed.retain(|(judge, _)| judge != session);
        }
        model.items.retain(|id, _| model.items_of.values().any(|named| named.contains(id)));
    }

    /// No event or intent is lost, and neither a session nor its forks trust what it has failed.
    fn check_sessions(&self, store: &Store) {
        for (session, intent) in &self.model.intents {
            let open = OpenSession::open(store, session).unwrap();
            assert!(open.graph.hashes().contains(intent), "{session} lost an intent");
        }
        for (session, hashes) in &self.model.histories {
            let open = OpenSession::open(store, session).unwrap();
            assert!(open.graph.hashes().starts_with(hashes), "{session} lost events");
            assert_eq!(open.hashes().last(), Some(&open.history.head()));
            let is_in_line = |judge: &SessionId| {
                judge == session || open.history.ancestors().iter().any(|it| it.session == *judge)
            };
            let trust = open.trust().unwrap();
            for step in open.graph.live().filter(|step| trust.state(*step) == State::Trusted) {
                let mut failures = self.model.failed.iter().filter(|(judge, _)| is_in_line(judge));
                let hash = open.graph.hash(step);
                assert!(failures.all(|(_, failed)| *failed != hash), "{session} trusts {hash}");
            }
        }
    }

    /// Each item is there unless someone asked to erase it, and always if it is held.
    fn check_content(&mut self, store: &Store, asked: &Asked) {
        let mut content = store.content();
        for (item, bytes) in self.model.items.values() {
            match content.read_original(item).unwrap() {
                StoredItem::Erased => {
                    // A copy goes with its original.
                    let is_copy = bytes.ends_with(ContentCopied::MARKER.as_bytes());
                    let was_asked = is_copy || asked.to_erase.contains(bytes);
                    assert!(was_asked, "{} was erased unasked", item.id);
                }
                stored => assert_eq!(
                    (stored, self.model.erased.contains(&item.id)),
                    (StoredItem::Present(bytes.clone()), false)
                ),
            }
        }
        let is_present = |stored| matches!(stored, Ok(StoredItem::Present(_)));
        for item in self.model.holds.iter().flat_map(|hold| &hold.items) {
            assert!(is_present(content.read_original(item)), "{} was held", item.id);
        }
        for item in self.model.to_copy.drain(..) {
            assert!(is_present(content.read(&item)), "{} went with no copy", item.id);
        }
    }
}

/// Whether `bytes` are those of an appended item, whose word is in no item of another text.
pub(super) fn is_note(bytes: &[u8]) -> bool {
    bytes.strip_prefix(NOTE.as_bytes()).is_some_and(|word| word.iter().all(u8::is_ascii_hexdigit))
}
