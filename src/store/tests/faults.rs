//! Each operation is run once for every change it makes to the disk, with that change failing.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::error::{ErrorKind, Result};
use crate::event::{Digest, EventHash, Timestamp};
use crate::governance::{
    ErasedText, ErasurePlan, ErasureScope, TextSearch, erase, erase_text, finish_erasure,
    items_of_session, verify_store,
};
use crate::session::{ForkOptions, OpenSession, fork};
use crate::store::archive::UnpackedArchive;
use crate::store::content::StoredItem;
use crate::store::root::Store;
use crate::testing::disk::{Fault, FaultyDisk, UnsyncedFate, unsynced};
use crate::testing::{Scratch, drafts, id, steps};

fn with_content(tag: &str) -> Vec<Value> {
    let mut lines = steps(12);
    lines[9]["content"] = json!({ "out": format!("output of {tag}") });
    lines
}

/// Calls `case` with each single failure and each crash, until `case` meets none.
fn each_fault(mut case: impl FnMut(&FaultyDisk, Option<UnsyncedFate>)) {
    for fate in [
        None,
        Some(UnsyncedFate::Landed),
        Some(UnsyncedFate::Vanished),
        Some(UnsyncedFate::Garbage),
    ] {
        let faults_met = (0..).take_while(|at| {
            let disk =
                FaultyDisk::new(if fate.is_some() { Fault::From(*at) } else { Fault::Once(*at) });
            case(&disk, fate);
            disk.has_failed()
        });
        assert!(faults_met.count() > 5);
    }
}

fn run<T>(
    scratch: &Scratch,
    disk: &FaultyDisk,
    crash: Option<UnsyncedFate>,
    work: impl FnOnce(&Store) -> Result<T>,
) -> Option<T> {
    let outcome = scratch.through(disk.files()).and_then(|store| work(&store));
    crash.into_iter().for_each(|fate| disk.cut_power(fate));
    outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Io, "{error}")).ok()
}

fn append(store: &Store, lines: &[Value]) -> Result<Vec<EventHash>> {
    store.writer(&id("s")).append(&drafts(lines))?.all()
}

#[test]
fn a_commit_syncs_content_then_log_then_head() {
    let (scratch, disk) = (Scratch::new(), FaultyDisk::new(Fault::None));
    scratch.append("s", &with_content("old"));
    append(&scratch.through(disk.files()).unwrap(), &with_content("new")[9..]).unwrap();
    let mut changes = disk.changes();
    changes.retain(|change| {
        (change.starts_with("write") || change.starts_with("sync")) && !change.ends_with("stamp")
    });
    let expected = [
        "write 000001.pack",
        "sync 000001.pack",
        "write events.jsonl",
        "sync events.jsonl",
        "write head",
        "sync head",
    ];
    assert_eq!(changes, expected);
}

#[test]
fn an_append_is_acknowledged_only_if_it_lasts() {
    for existing in [true, false] {
        each_fault(|disk, crash| {
            let scratch = Scratch::new();
            let before =
                if existing { scratch.append("s", &with_content("old")) } else { Vec::new() };
            let acknowledged =
                run(&scratch, disk, crash, |store| append(store, &with_content("new")));
            let last = scratch.append("s", &with_content("new"));
            let stored = scratch.hashes("s").unwrap();
            let kept = [before, acknowledged.unwrap_or_default()].concat();
            assert!(stored.starts_with(&kept) && stored.ends_with(&last), "{:?}", disk.changes());
            // Short of a crash, a failed write leaves no trace.
            assert!(
                crash.is_some() || stored.len() == kept.len() + last.len(),
                "{:?}",
                disk.changes()
            );
            assert_eq!(scratch.damage(), [""; 0], "{:?}", disk.changes());
        });
    }
}

#[test]
fn recovery_can_itself_be_interrupted() {
    each_fault(|disk, crash| {
        let scratch = Scratch::new();
        let before = scratch.append("s", &steps(2));
        let torn = [std::fs::read(scratch.log("s")).unwrap(), b"{\"hash\":\"12".to_vec()].concat();
        std::fs::write(scratch.log("s"), torn).unwrap();
        run(&scratch, disk, crash, |store| append(store, &steps(1)));
        scratch.append("s", &steps(1));
        assert!(scratch.hashes("s").unwrap().starts_with(&before));
        let kept_aside = |path: &_| {
            std::fs::read(path).unwrap().starts_with(b"{\"hash\":\"12") && *path != scratch.log("s")
        };
        assert!(scratch.files("sessions/s").iter().any(kept_aside), "{:?}", disk.changes());
    });
}

#[test]
fn a_writer_whose_sync_failed_takes_no_more() {
    let (scratch, probe) = (Scratch::new(), FaultyDisk::new(Fault::None));
    scratch.append("s", &steps(1));
    append(&scratch.through(probe.files()).unwrap(), &steps(1)).unwrap();
    let sync = probe.changes().iter().position(|change| change == "sync events.jsonl").unwrap();
    let store = scratch.through(FaultyDisk::new(Fault::Once(sync)).files()).unwrap();
    let mut writer = store.writer(&id("s"));
    for _ in 0..2 {
        assert!(writer.append(&drafts(&steps(1))).unwrap_err().to_string().contains("cannot sync"));
    }
    assert_eq!(scratch.hashes("s").unwrap().len(), 2);
}

#[test]
fn a_fork_is_whole_or_absent() {
    each_fault(|disk, crash| {
        let scratch = Scratch::new();
        let parent = scratch.append("s", &steps(3));
        let request =
            ForkOptions { at: None, name: Some(id("f")), keep_trusted: false, force: false };
        let made = run(&scratch, disk, crash, |store| {
            fork(store, &mut OpenSession::open(store, &id("s"))?, &request)
        });
        let exists = scratch.store.storage_of(&id("f")).unwrap().is_some();
        assert!(exists == made.is_some() || (exists && crash.is_some()), "{:?}", disk.changes());
        assert_eq!((scratch.hashes("s").unwrap(), scratch.damage()), (parent, vec![]));
    });
}

#[test]
fn a_restore_is_all_or_nothing_and_can_be_run_again() {
    let source = Scratch::new();
    let archive = |session: &str| {
        let path = source.dir.path().join(format!("{session}.tar.gz"));
        source.store.archive(&source.store.history(&id(session)).unwrap(), &path, true).unwrap();
        Arc::new(UnpackedArchive::read(&unsynced(), &path, u64::MAX).unwrap())
    };
    let short = source.append("s", &steps(2));
    let early = archive("s");
    source.append("s", &with_content("parent"));
    source.fork("s", 3, "f");
    source.fork("f", 1, "g");
    let late = archive("g");
    each_fault(|disk, crash| {
        let scratch = Scratch::new();
        scratch.store.restore(&early).unwrap();
        if run(&scratch, disk, crash, |store| store.restore(&late)).is_none() && crash.is_none() {
            assert_eq!(scratch.store.sessions().unwrap(), [id("s")], "{:?}", disk.changes());
            assert_eq!(scratch.hashes("s").unwrap(), short);
        }
        scratch.store.restore(&late).unwrap();
        assert_eq!(scratch.hashes("g").unwrap(), source.hashes("g").unwrap());
        assert_eq!(scratch.damage(), [""; 0], "{:?}", disk.changes());
    });
}

#[test]
fn moving_a_session_to_the_archive_never_loses_it() {
    each_fault(|disk, crash| {
        let scratch = Scratch::new();
        let hashes = scratch.append("s", &with_content("old")[8..]);
        run(&scratch, disk, crash, |store| {
            store.move_to_archive(&store.history(&id("s"))?, Timestamp::EPOCH, true)
        });
        assert_eq!((scratch.hashes("s").unwrap(), scratch.damage()), (hashes, vec![]));
    });
}

#[test]
fn an_erasure_that_is_cut_short_is_finished_and_takes_nothing_else() {
    each_fault(|disk, crash| {
        let scratch = Scratch::new();
        scratch.append("s", &with_content("gone")[9..10]);
        let ids = items_of_session(&scratch.open("s").history).unwrap();
        scratch.append("s", &with_content("kept")[9..10]);
        scratch.fork("s", 0, "f");
        let (selection, store) =
            (ErasureScope { ids, with_quotes: false, only_of: None }, &scratch.store);
        let plan = ErasurePlan::of(store, &selection).unwrap();
        run(&scratch, disk, crash, |store| erase(store, &plan, "dpo", "asked"));
        // The next writer replaces a head that the crash garbled.
        let _ = ["s", "f"].map(|session| scratch.append(session, &steps(1)));
        assert_eq!(scratch.damage(), [""; 0]);
        // Unless it had not even begun, there is then nothing left to ask for.
        let had_begun = finish_erasure(store).unwrap().is_some();
        let rest = ErasurePlan::of(store, &selection).unwrap();
        assert!(!had_begun || rest.items.is_empty());
        erase(store, &rest, "dpo", "asked").unwrap();

        let verified = verify_store(store).unwrap();
        assert_eq!((verified.content_present, verified.content_erased), (1, 1));
        for session in ["s", "f"] {
            assert_eq!(
                scratch
                    .events(session)
                    .iter()
                    .filter(|event| event["event"] == "content_erased")
                    .count(),
                1
            );
        }
        let digest = Digest::of(b"output of gone");
        let holds =
            |file: &_| memchr::memmem::find(&std::fs::read(file).unwrap(), &digest.0).is_some();
        assert_eq!(scratch.files("").iter().find(|file| holds(file)), None);
    });
}

#[test]
fn a_writer_and_a_reader_that_were_open_before_an_erasure_see_it() {
    let scratch = Scratch::new();
    let (mut writer, mut reader) = (scratch.store.writer(&id("s")), scratch.store.content());
    let mut write = |tag| writer.append(&drafts(&with_content(tag)[9..10])).unwrap();
    let item = |at: usize| {
        serde_json::from_value(scratch.events("s")[at]["content"]["out"].clone()).unwrap()
    };
    write("gone");
    let ids = items_of_session(&scratch.open("s").history).unwrap();
    write("kept");
    reader.refresh().unwrap();
    let plan =
        ErasurePlan::of(&scratch.store, &ErasureScope { ids, with_quotes: false, only_of: None })
            .unwrap();
    erase(&scratch.store, &plan, "dpo", "asked").unwrap();
    let _ = ["kept", "gone"].map(write);
    reader.refresh().unwrap();
    let stored = [0, 3, 4].map(|at| reader.read(&item(at)).unwrap());
    let present = |text: &str| StoredItem::Present(text.into());
    assert_eq!(stored, [StoredItem::Erased, present("output of kept"), present("output of gone")]);
    assert_eq!(scratch.damage(), [""; 0]);
}

#[test]
fn an_erasure_of_text_that_is_cut_short_is_finished_without_it_and_loses_no_copy() {
    let text = ErasedText::new("personxq").unwrap();
    let erase_name = |store: &Store| {
        let search = TextSearch::of(store, &text)?;
        erase_text(store, &ErasurePlan::of_text(store, &search)?, &text, &search, "dpo", "asked")
    };
    each_fault(|disk, crash| {
        let scratch = Scratch::new();
        scratch.append("s", &with_content("Personxq")[9..10]);
        let mut items = Vec::new();
        let history = scratch.store.history(&id("s")).unwrap();
        let gather = |event: crate::event::Event<'_>| {
            items.extend(event.content().map(|(_, item)| item));
            Ok(())
        };
        history.scan(gather).unwrap();
        let has_ended = run(&scratch, disk, crash, erase_name).is_some();
        let store = scratch.through(unsynced()).unwrap();
        let was_under_way = finish_erasure(&store).unwrap().is_some();
        // The next writer replaces a head that the crash garbled.
        scratch.append("s", &steps(1));
        let is_copy = store.content().is_copy(&items[0]).unwrap();
        assert!(is_copy || !(has_ended || was_under_way));
        let expected = if is_copy { "output of _ERASED_" } else { "output of Personxq" };
        assert_eq!(store.content().text(&items[0]).unwrap().as_deref(), Some(expected));
        let mut stored = Vec::new();
        store.content().each_present(|_, bytes| stored.push(bytes.to_vec())).unwrap();
        stored.dedup();
        assert_eq!(stored, [expected.as_bytes()]);
        assert!(!store.has_staged_copies());
        assert_eq!(scratch.damage(), Vec::<String>::new());
        assert_eq!(scratch.events("s").len(), if is_copy { 4 } else { 2 });
    });
}

#[test]
fn an_erasure_of_text_waits_for_a_session_that_cannot_record_its_copy() {
    let scratch = Scratch::new();
    scratch.append("s", &with_content("Personxq")[9..10]);
    let (store, text) = (&scratch.store, ErasedText::new("personxq").unwrap());
    let search = TextSearch::of(store, &text).unwrap();
    let plan = ErasurePlan::of_text(store, &search).unwrap();
    std::fs::write(scratch.path("sessions/s/head"), "garbled").unwrap();
    assert_eq!(ErasurePlan::of_text(store, &search).unwrap().blockers.len(), 1);
    assert_eq!(erase_text(store, &plan, &text, &search, "dpo", "asked").unwrap().len(), 2);
    assert!(store.is_erasing());

    scratch.append("s", &steps(1));
    assert_eq!(finish_erasure(store).unwrap().map(|problems| problems.len()), Some(0));
    assert_eq!(verify_store(store).unwrap().content_copied, 1);
}
