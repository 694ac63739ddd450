//! What a user of the simulation can do.

use std::path::Path;

use serde_json::json;

use super::machine::{ARCHIVES, Asked, BACKUP, Hold, Machine, NOTE, ROOT, is_note};
use crate::error::{Error, Result};
use crate::event::own::{EffectEnded, Intent};
use crate::event::{ContentRef, Drafter, Masker, PrivateKey, SessionId, Timestamp, Verdict};
use crate::governance::{
    ErasedText, ErasurePlan, ErasureScope, RemovalScope, SessionsToRemove, TextSearch, erase,
    erase_text, follow_erasure, plan_removal, remove_sessions, set_hold,
};
use crate::import::import_paths;
use crate::remote::{PullOptions, PushOptions, pull, push};
use crate::session::{ForkOptions, Judgement, OpenSession, fork, judge};
use crate::store::archive::UnpackedArchive;
use crate::store::disk::{Disk, Mode};
use crate::store::{Store, StoredItem};
use crate::testing::objects::MemoryObjects;
use crate::testing::{SeededRng, drafts, id};

const ARCHIVE_FILE: &str = "/archives/one.tar.gz";

/// Defines [`Action`], with the method of [`Turn`] that takes each.
macro_rules! actions {
    ($($action:ident $method:ident,)*) => {
        /// One thing that a user does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Action { $($action,)* }

        impl Action {
            pub(super) const ALL: &[Self] = &[$(Self::$action,)*];
        }

        impl Turn<'_> {
            pub(super) fn take(self, action: Action) -> Acknowledged {
                match action { $(Action::$action => self.$method(),)* }
            }
        }
    };
}

actions! {
    Append append,
    CauseEffect cause_effect,
    Import import,
    Judge judge,
    Sign sign,
    Hold hold,
    Fork fork,
    Archive archive,
    MoveToArchive move_to_archive,
    Restore restore,
    Erase erase,
    EraseMatching erase_matching,
    Push push,
    Pull pull,
    BackUp back_up,
    Remove remove,
}

/// The sessions whose events an action acknowledged.
type Acknowledged = Result<Vec<SessionId>>;

/// What lies outside both machines.
pub(super) struct Shared {
    pub(super) remote: MemoryObjects,
    pub(super) asked: Asked,
    /// The last archive that either wrote.
    archive: Option<Vec<u8>>,
    /// Where the transcript is.
    folder: tempfile::TempDir,
    transcript: String,
}

impl Shared {
    pub(super) fn new() -> Self {
        Self {
            remote: MemoryObjects::default(),
            asked: Asked::default(),
            archive: None,
            folder: tempfile::tempdir().unwrap(),
            transcript: String::new(),
        }
    }
}

/// A machine that is about to take one action, with a session to take it on.
pub(super) struct Turn<'a> {
    machine: &'a mut Machine,
    shared: &'a mut Shared,
    rng: &'a mut SeededRng,
    store: Store,
    session: SessionId,
}

impl<'a> Turn<'a> {
    pub(super) fn start(
        machine: &'a mut Machine,
        shared: &'a mut Shared,
        rng: &'a mut SeededRng,
    ) -> Result<Self> {
        let known: Vec<_> = machine.model.histories.keys().chain([&machine.own_session]).collect();
        let session = (*rng.pick(&known)).clone();
        Ok(Self { store: machine.store()?, machine, shared, rng, session })
    }

    /// Four items or more make a block.
    fn append(self) -> Acknowledged {
        let lines: Vec<_> = (0..=self.rng.below(7))
            .map(|_| SeededRng(self.rng.below(1000) as u64).next_u64())
            .map(|word| json!({ "event": "step", "content": { "text": format!("{NOTE}{word:016x}") } }))
            .collect();
        self.store.writer(&self.session).append(&drafts(&lines))?.all()?;
        Ok(vec![self.session])
    }

    /// As a run does it: an intent, the effect once that is acknowledged, and then its end.
    fn cause_effect(self) -> Acknowledged {
        let (mut drafter, mut log) =
            (Drafter::new(Masker::default()), self.store.writer(&self.session));
        let (run_id, name) = ("run".to_owned(), "send mail".to_owned());
        let intent =
            Intent { run_id: run_id.clone(), intent: 1, name: name.clone(), stack: vec![] };
        let hashes = log.append(&[drafter.own_event(&intent, Timestamp::EPOCH)?])?.all()?;
        self.machine.model.intents.push((self.session.clone(), hashes[0]));
        let ended = EffectEnded { run_id, intent: 1, name, success: true, not_done: false };
        log.append(&[drafter.own_event(&ended, Timestamp::EPOCH)?])?.all()?;
        drop(log);
        Ok(vec![self.session])
    }

    /// The transcript grows by a prompt, by a call that has no result yet, or by a record of no known type.
    fn import(self) -> Acknowledged {
        let number = self.shared.transcript.lines().count();
        let call = json!({ "type": "tool_use", "id": format!("c{number}"), "name": "Bash", "input": { "command": "rm x" } });
        let (kind, content) = match self.rng.below(4) {
            0 => ("assistant", json!([call])),
            1 => ("of_a_later_version", json!("")),
            _ => ("user", json!(format!("prompt {number}"))),
        };
        let line = json!({
            "type": kind, "sessionId": "talk", "uuid": format!("u{number}"), "parentUuid": null, "cwd": "/shop",
            "timestamp": "2026-01-04T12:00:00.000Z", "message": { "id": format!("m{number}"), "content": content },
        });
        self.shared.transcript += &format!("{line}\n");
        let path = self.shared.folder.path().join("t.jsonl");
        std::fs::write(&path, &self.shared.transcript).unwrap();
        let mut report = import_paths(&self.store, &[path], true, &mut |_| {})?;
        report.failures.pop().map_or(Ok(()), Err)?;
        Ok(report.sessions.into_iter().map(|session| session.session_id).collect())
    }

    /// Nobody trusts a step that anyone has set out to fail.
    fn judge(self) -> Acknowledged {
        let mut open = OpenSession::open(&self.store, &self.session)?;
        let Some(step) = open.graph.live().nth(self.rng.below(3)) else { return Ok(Vec::new()) };
        let (hash, to_fail) = (open.graph.hash(step), &mut self.shared.asked.to_fail);
        let is_bad = to_fail.contains(&hash) || self.rng.below(3) == 0;
        to_fail.extend(is_bad.then_some(hash));
        let judgement = Judgement {
            verdict: if is_bad { Verdict::Failed } else { Verdict::Trusted },
            upstream: false,
            contained: is_bad && self.rng.below(2) == 0,
            by: Some("checker".into()),
            reason: Some("it was checked".into()),
            key: None,
        };
        judge(&self.store, &mut open, step, &judgement)?;
        self.machine.model.failed.extend(is_bad.then(|| (self.session.clone(), hash)));
        Ok(vec![self.session])
    }

    fn sign(self) -> Acknowledged {
        self.store
            .sign(&self.store.history(&self.session)?, &PrivateKey::new("acme", &[7; 32])?)?;
        Ok(Vec::new())
    }

    /// Places a hold, or more often lifts one, so that erasures still get their turn.
    fn hold(self) -> Acknowledged {
        let (held, lifts) = (self.rng.below(3) == 0, &mut self.shared.asked.lifts);
        if !held {
            *lifts.entry(self.session.clone()).or_default() += 1;
        }
        let hold = Hold {
            session: self.session.clone(),
            lifts: lifts.get(&self.session).copied(),
            items: self.present_items(|item, _| {
                let named = self.machine.model.items_of.get(&self.session);
                named.is_some_and(|named| named.contains(&item.id))
            })?,
        };
        set_hold(&self.store, &self.session, held, "counsel", "a case")?;
        self.machine.model.holds.extend(held.then_some(hold));
        Ok(vec![self.session])
    }

    fn fork(self) -> Acknowledged {
        let mut open = OpenSession::open(&self.store, &self.session)?;
        let name = Some(id(&format!("f{}", self.rng.below(1000))));
        let at = open.graph.live().next_back();
        let options = ForkOptions { at, name, keep_trusted: false, force: true };
        Ok(vec![fork(&self.store, &mut open, &options)?.session])
    }

    fn archive(self) -> Acknowledged {
        self.store.archive(&self.store.history(&self.session)?, ARCHIVE_FILE.as_ref(), true)?;
        self.shared.archive = self.machine.disk.read(ARCHIVE_FILE.as_ref());
        Ok(Vec::new())
    }

    fn move_to_archive(self) -> Acknowledged {
        self.store.move_to_archive(&self.store.history(&self.session)?, Timestamp::EPOCH, true)?;
        Ok(vec![self.session])
    }

    fn restore(self) -> Acknowledged {
        let Some(bytes) = &self.shared.archive else { return Ok(Vec::new()) };
        let (disk, file) = (&self.machine.disk, Path::new(ARCHIVE_FILE));
        let copy = disk.open(file, Mode::Write).map_err(Error::output)?;
        copy.set_len(0).and_then(|()| copy.write_at(0, bytes)).map_err(Error::output)?;
        let archive = UnpackedArchive::read(&disk.files(), file, u64::MAX)?;
        self.store.restore(&archive)?;
        follow_erasure(&self.store, archive.erased(), "restore", "an archive", [].into())?;
        Ok(vec![archive.manifest.session_id.clone()])
    }

    fn erase(mut self) -> Acknowledged {
        let Some((item, bytes)) = self.item_to_erase() else { return Ok(Vec::new()) };
        let scope =
            ErasureScope { ids: [(item.id, item.size)].into(), with_quotes: false, only_of: None };
        let plan = ErasurePlan::of(&self.store, &scope)?;
        erase(&self.store, &plan, "dpo", "asked")?.pop().map_or(Ok(()), Err)?;
        if plan.items.contains_key(&item.id) && is_note(&bytes) {
            self.assert_gone(&bytes)?;
        }
        self.machine.model.erased.insert(item.id);
        Ok(Vec::new())
    }

    /// Erases the word of a note, which leaves a copy of each item that has it.
    fn erase_matching(mut self) -> Acknowledged {
        let note = self.item_to_erase().map(|(_, bytes)| bytes).filter(|bytes| is_note(bytes));
        let Some(note) = note else { return Ok(Vec::new()) };
        let items = self.present_items(|_, bytes| bytes == note)?;
        self.machine.model.to_copy = items.clone();
        let text = ErasedText::new(str::from_utf8(&note[NOTE.len()..]).unwrap())?;
        let search = TextSearch::of(&self.store, &text)?;
        let plan = ErasurePlan::of_text(&self.store, &search)?;
        erase_text(&self.store, &plan, &text, &search, "dpo", "asked")?
            .pop()
            .map_or(Ok(()), Err)?;
        if !items.is_empty() {
            self.assert_gone(&note)?;
        }
        self.machine.model.erased.extend(items.iter().map(|item| item.id));
        Ok(Vec::new())
    }

    fn push(self) -> Acknowledged {
        let remote = self.shared.remote.remote();
        push(&self.store, &remote, &[self.session], PushOptions::default(), &mut |_, _, _| {})?;
        Ok(Vec::new())
    }

    fn pull(self) -> Acknowledged {
        let request = PullOptions { session: None, with_content: true, move_mine: None };
        let report = pull(&self.store, &self.shared.remote.remote(), &request, &mut |_, _, _| {})?;
        let grown = report.sessions.into_iter().filter(|session| session.new_events > 0);
        Ok(grown.map(|session| session.session_id).collect())
    }

    /// A push to a folder on the machine's own disk, which a crash can leave half written.
    fn back_up(self) -> Acknowledged {
        let (backup, sessions) = (self.machine.disk.remote(BACKUP), self.store.sessions()?);
        let mut report =
            push(&self.store, &backup, &sessions, PushOptions::default(), &mut |_, _, _| {})?;
        report.failures.pop().map_or(Ok(()), Err)?;
        self.machine.check_backup();
        Ok(Vec::new())
    }

    fn remove(self) -> Acknowledged {
        let sessions = SessionsToRemove::Named { session: self.session, with_forks: true };
        let scope = RemovalScope { sessions, even_if_damaged: false };
        self.machine.model.to_remove = plan_removal(&self.store, &scope)?.sessions;
        for removed in remove_sessions(&self.store, &scope, "dpo", "too old")?.sessions {
            assert!(self.store.storage_of(&removed)?.is_none(), "{removed} is still there");
        }
        Ok(Vec::new())
    }

    /// Picks an item of the model, and notes that its text is to be erased.
    fn item_to_erase(&mut self) -> Option<(ContentRef, Vec<u8>)> {
        // Ids are random, so the items are put in the order of their texts, which repeats.
        let mut items: Vec<_> = self.machine.model.items.values().collect();
        items.sort_by_key(|(_, bytes)| bytes);
        let (item, bytes) = (*items.get(self.rng.below(items.len()))?).clone();
        self.shared.asked.to_erase.insert(bytes.clone());
        Some((item, bytes))
    }

    /// The items of the model that are `wanted`, and whose bytes the store has now.
    fn present_items(
        &self,
        wanted: impl Fn(&ContentRef, &[u8]) -> bool,
    ) -> Result<Vec<ContentRef>> {
        let (mut content, mut present) = (self.store.content(), Vec::new());
        for (item, bytes) in self.machine.model.items.values() {
            if wanted(item, bytes) && matches!(content.read_original(item)?, StoredItem::Present(_))
            {
                present.push(*item);
            }
        }
        Ok(present)
    }

    /// Asserts that neither a pack nor a half-written archive has kept an erased text.
    fn assert_gone(&self, text: &[u8]) -> Result<()> {
        let is_left = self.machine.has_text(&Path::new(ROOT).join("content"), text);
        assert!(!is_left, "erased bytes are left");
        for name in self.machine.disk.list(ARCHIVES.as_ref()).map_err(Error::output)? {
            let path = Path::new(ARCHIVES).join(name);
            let is_empty = self.machine.disk.read(&path).is_some_and(|bytes| bytes.is_empty());
            assert!(path == Path::new(ARCHIVE_FILE) || is_empty, "{} is left", path.display());
        }
        Ok(())
    }
}
