//! Pushes and pulls between scratch stores, through a remote in memory that can be made to fail.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::pull::{PullOptions, pull};
use super::push::{PushOptions, push};
use super::report::{TransferChange, TransferReport};
use crate::analysis::assess_store;
use crate::event::{Policy, PrivateKey, Verdict};
use crate::fold::State;
use crate::governance::{ErasurePlan, ErasureScope, erase, set_hold, verify_store};
use crate::session::salvage;
use crate::store::{SessionStorage, StoredItem};
use crate::testing::disk::{Fault, FaultyDisk};
use crate::testing::objects::MemoryObjects;
use crate::testing::{Scratch, id, step, steps, verdict};

fn push_session(from: &Scratch, remote: &MemoryObjects, session: &str) -> TransferReport {
    push(&from.store, &remote.remote(), &[id(session)], PushOptions::default(), &mut |_, _, _| {})
        .unwrap()
}

fn pull_moving(
    into: &Scratch,
    remote: &MemoryObjects,
    session: &str,
    mine: Option<&str>,
) -> TransferReport {
    let request =
        PullOptions { session: Some(id(session)), with_content: true, move_mine: mine.map(id) };
    pull(&into.store, &remote.remote(), &request, &mut |_, _, _| {}).unwrap()
}

fn pull_session(into: &Scratch, remote: &MemoryObjects, session: &str) -> TransferReport {
    pull_moving(into, remote, session, None)
}

fn changes(report: &TransferReport) -> Vec<TransferChange> {
    report.sessions.iter().map(|session| session.change).collect()
}

/// An event whose content is `text`.
fn saying(text: &str) -> Value {
    json!({ "event": "said", "content": { "text": text } })
}

/// What the store has of the text of an event that [`saying`] made.
fn text_at(scratch: &Scratch, session: &str, seq: u32) -> StoredItem {
    let item = scratch.open(session).event(seq).unwrap().get().content_named("text").unwrap();
    scratch.store.content().read(&item).unwrap()
}

fn plan_on_hello(scratch: &Scratch) -> ErasurePlan {
    let item = scratch.open("s").event(0).unwrap().get().content_named("text").unwrap();
    let ids = [(item.id, item.size)].into();
    ErasurePlan::of(&scratch.store, &ErasureScope { ids, with_quotes: false, only_of: None })
        .unwrap()
}

fn erase_hello(scratch: &Scratch) {
    erase(&scratch.store, &plan_on_hello(scratch), "dpo", "asked").unwrap();
}

fn names_in(remote: &MemoryObjects, folder: &str) -> Vec<String> {
    remote.held().objects.keys().filter(|name| name.starts_with(folder)).cloned().collect()
}

/// Two machines that both have session `s`, which says `hello` and takes several pieces.
fn two_machines() -> (Scratch, Scratch, MemoryObjects) {
    let (a, b, remote) = (Scratch::new(), Scratch::new(), MemoryObjects::default());
    a.append("s", &[vec![saying("hello")], steps(9)].concat());
    assert_eq!(changes(&push_session(&a, &remote, "s")), [TransferChange::Created]);
    assert_eq!(changes(&pull_session(&b, &remote, "s")), [TransferChange::Created]);
    (a, b, remote)
}

#[test]
fn only_what_is_new_travels() {
    let (a, b, remote) = two_machines();
    let before = remote.held().objects.clone();
    b.append("s", &[saying("hello"), saying("more")]);
    let sent = push_session(&b, &remote, "s");
    assert_eq!((sent.sessions[0].new_events, sent.content_items), (2, 1));
    assert_eq!(remote.held().objects.len(), before.len() + 2);
    assert_eq!(changes(&push_session(&a, &remote, "s")), [TransferChange::Ahead]);
    remote.held().touched.clear();
    assert_eq!(changes(&pull_session(&a, &remote, "s")), [TransferChange::Extended]);
    assert!(
        !remote
            .held()
            .touched
            .iter()
            .any(|name| name.starts_with("content/") && before.contains_key(name))
    );
    assert_eq!(
        (a.events("s"), text_at(&a, "s", 11)),
        (b.events("s"), StoredItem::Present("more".into()))
    );
    assert_eq!(changes(&pull_session(&a, &remote, "s")), [TransferChange::Unchanged]);
}

#[test]
fn content_that_was_left_out_can_follow() {
    let (a, b, remote) = (Scratch::new(), Scratch::new(), MemoryObjects::default());
    a.append("s", &[saying("hello")]);
    push(
        &a.store,
        &remote.remote(),
        &[id("s")],
        PushOptions { without_content: true, mend: false },
        &mut |_, _, _| {},
    )
    .unwrap();
    pull_session(&b, &remote, "s");
    assert_eq!(
        (text_at(&b, "s", 0), b.damage(), remote.held().objects.len()),
        (StoredItem::NotKept, vec![], 2)
    );
    push_session(&a, &remote, "s");
    pull_session(&b, &remote, "s");
    assert_eq!(text_at(&b, "s", 0), StoredItem::Present("hello".into()));
}

#[test]
fn the_loser_of_a_race_keeps_its_events_and_can_move_them() {
    let (a, b, remote) = two_machines();
    a.append("s", &[step("theirs")]);
    let mine = b.append("s", &[step("mine")]);
    b.append("s", &[verdict(mine[0], Verdict::Failed, false), saying("after")]);
    let (before, log) = (remote.held().objects.clone(), std::fs::read(b.log("s")).unwrap());
    push_session(&a, &remote, "s");
    let after = std::mem::replace(&mut remote.held().objects, before);
    remote.held().rival = after;
    for report in [push_session(&b, &remote, "s"), pull_session(&b, &remote, "s")] {
        assert_eq!(changes(&report), [TransferChange::Diverged]);
        assert!(report.failures[0].advice().unwrap().contains("--move-mine"));
    }
    assert_eq!(std::fs::read(b.log("s")).unwrap(), log);

    assert!(pull_moving(&b, &remote, "s", Some("mine")).failures.is_empty());
    assert_eq!((b.events("s"), b.damage()), (a.events("s"), vec![]));
    assert_eq!(std::fs::read(&b.files("moved")[0]).unwrap(), log);
    push_session(&b, &remote, "mine");
    pull_session(&a, &remote, "mine");
    assert_eq!(a.states("mine")[9..], [State::Unreviewed, State::Failed, State::Tainted]);
    assert_eq!(text_at(&a, "mine", 13), StoredItem::Present("after".into()));
}

#[test]
fn two_forks_of_one_name_can_be_parted_unless_one_was_forked_again() {
    let (a, b, remote) = two_machines();
    a.fork("s", 2, "f");
    b.fork("s", 5, "f");
    push_session(&a, &remote, "f");
    assert_eq!(
        changes(&push_session(&b, &remote, "f")),
        [TransferChange::Unchanged, TransferChange::Diverged]
    );
    pull_moving(&b, &remote, "f", Some("g"));
    assert_eq!((b.states("f").len(), b.states("g").len(), b.damage()), (3, 6, vec![]));

    a.fork("s", 1, "g");
    b.fork("g", 5, "h");
    push_session(&a, &remote, "g");
    assert!(push_session(&b, &remote, "h").failures[1].to_string().contains("h was left out"));
    assert!(
        pull_moving(&b, &remote, "g", Some("i")).failures[0].to_string().contains("h is a fork of")
    );
}

#[test]
fn a_pulled_fork_hears_what_its_parent_withdrew_and_a_prefix_stays_one() {
    let (a, b, remote) = (Scratch::new(), Scratch::new(), MemoryObjects::default());
    let first = a.append("s", &steps(1))[0];
    a.append("s", &[verdict(first, Verdict::Trusted, false)]);
    a.fork("s", 0, "f");
    let (courier, file) = (Scratch::new(), a.dir.path().join("f.tar.gz"));
    a.store.archive(&a.store.history(&id("f")).unwrap(), &file, true).unwrap();
    courier
        .store
        .restore(&crate::governance::open_archive(&file, u64::MAX, None).unwrap().0)
        .unwrap();
    push_session(&courier, &remote, "f");
    pull_session(&b, &remote, "f");
    assert_eq!(b.store.storage_of(&id("s")).unwrap(), Some(SessionStorage::Prefix));

    push_session(&a, &remote, "s");
    let later = Scratch::new();
    pull_session(&later, &remote, "f");
    assert_eq!(later.store.storage_of(&id("s")).unwrap(), Some(SessionStorage::Live));

    a.append("s", &[verdict(first, Verdict::Failed, false)]);
    push_session(&a, &remote, "s");
    pull_session(&b, &remote, "f");
    assert_eq!(b.open("f").pending().inheritance.withdrawn.len(), 1);
    assert_eq!(b.store.storage_of(&id("s")).unwrap(), Some(SessionStorage::Live));
}

#[test]
fn an_erasure_reaches_the_remote_and_other_stores_and_never_comes_back() {
    let (a, b, remote) = two_machines();
    let held = Scratch::new();
    pull_session(&held, &remote, "s");
    held.fork("s", 0, "evidence");
    set_hold(&held.store, &id("evidence"), true, "law", "a case").unwrap();
    b.append("other", &[step("x")]);
    push_session(&b, &remote, "other");
    erase_hello(&a);
    pull_session(&a, &remote, "s");
    assert_eq!(text_at(&a, "s", 0), StoredItem::Erased);

    assert_eq!(push_session(&a, &remote, "s").content_erased, 1);
    push_session(&b, &remote, "s");
    assert_eq!(pull_session(&b, &remote, "other").content_erased, 1);
    assert_eq!(
        (text_at(&b, "s", 0), changes(&pull_session(&b, &remote, "s"))),
        (StoredItem::Erased, vec![TransferChange::Extended])
    );
    assert!(pull_session(&held, &remote, "s").warnings[0].contains("legal hold"));
    assert_eq!(text_at(&held, "s", 0), StoredItem::Present("hello".into()));
    push_session(&held, &remote, "evidence");
    assert!(!remote.held().objects.keys().any(|name| name.starts_with("content/")));
    let fresh = Scratch::new();
    pull_session(&fresh, &remote, "s");
    assert_eq!((text_at(&fresh, "s", 0), fresh.damage()), (StoredItem::Erased, vec![]));
}

#[test]
fn no_change_to_an_object_gets_into_a_store() {
    let (a, _, remote) = two_machines();
    let key = PrivateKey::new("acme", &[7; 32]).unwrap();
    let signed = a.store.sign(&a.store.history(&id("s")).unwrap(), &key).unwrap();
    push_session(&a, &remote, "s");
    let whole: BTreeMap<_, _> = remote.held().objects.clone();
    let b = Scratch::new();
    pull_session(&b, &remote, "s");
    assert_eq!(b.store.history(&id("s")).unwrap().checkpoint().unwrap(), Some(signed));
    for (name, bytes) in whole.iter().filter(|(name, _)| name.contains('/')) {
        let flipped = |at: usize| [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat();
        let changed =
            [flipped(9), flipped(bytes.len() / 3), bytes[..bytes.len() / 2].into(), Vec::new()];
        for changed in changed {
            remote.held().objects = whole.clone();
            remote.held().objects.insert(name.clone(), changed);
            let b = Scratch::new();
            let report = pull_session(&b, &remote, "s");
            let has_all = b.hashes("s").ok() == a.hashes("s").ok()
                && text_at(&b, "s", 0) == text_at(&a, "s", 0);
            assert!(has_all || report.failures[0].to_string().contains("remote/"), "{name}");
            assert!(
                a.hashes("s").unwrap().starts_with(&b.hashes("s").unwrap_or_default())
                    && b.damage().is_empty()
            );
        }
    }
}

#[test]
fn a_transfer_that_stops_at_any_request_goes_on_from_there() {
    let (a, _, _) = two_machines();
    for (requests, takes_effect) in (0..24).flat_map(|count| [(count, false), (count, true)]) {
        let (b, remote) = (Scratch::new(), MemoryObjects::default());
        remote.held().fault = Some((requests, takes_effect));
        let _ =
            push(&a.store, &remote.remote(), &[id("s")], PushOptions::default(), &mut |_, _, _| {});
        remote.held().fault = None;
        push_session(&a, &remote, "s");
        remote.held().fault = Some((requests, takes_effect));
        let request = PullOptions { session: None, with_content: true, move_mine: None };
        let _ = pull(&b.store, &remote.remote(), &request, &mut |_, _, _| {});
        remote.held().fault = None;
        pull_session(&b, &remote, "s");
        assert_eq!((b.events("s"), text_at(&b, "s", 0)), (a.events("s"), text_at(&a, "s", 0)));
    }
}

#[test]
fn a_pass_over_a_chain_of_forks_opens_files_in_proportion_to_its_depth() {
    let opened = |depth: u32| {
        let (a, b, remote) = (Scratch::new(), Scratch::new(), MemoryObjects::default());
        a.append("s0", &steps(1));
        for at in 0..depth {
            a.fork(&format!("s{at}"), 2 * at, &format!("s{}", at + 1));
            a.append(&format!("s{}", at + 1), &steps(1));
        }
        let (disk, last) = (FaultyDisk::new(Fault::None), format!("s{depth}"));
        let [from, into] = [&a, &b].map(|machine| machine.through(disk.files()).unwrap());
        push(&from, &remote.remote(), &[id(&last)], PushOptions::default(), &mut |_, _, _| {})
            .unwrap();
        let all = PullOptions { session: None, with_content: true, move_mine: None };
        pull(&into, &remote.remote(), &all, &mut |_, _, _| {}).unwrap();
        assert_eq!(verify_store(&into).unwrap().sessions.len(), depth as usize + 1);
        assert_eq!(assess_store(&into).unwrap().sessions, Some(depth as usize + 1));
        assert_eq!(a.hashes(&last).unwrap(), b.hashes(&last).unwrap());
        disk.opened()
    };
    let (shallow, deep) = (opened(15), opened(45));
    assert!(deep < shallow * 7 / 2, "{shallow}, then {deep}");
}

#[test]
fn a_move_keeps_the_withdrawals_the_policy_and_the_hold_even_if_it_is_cut_short() {
    for stops_at in 0..16 {
        let (a, b, remote) = two_machines();
        let first = a.hashes("s").unwrap()[0];
        a.append("s", &[verdict(first, Verdict::Trusted, false)]);
        push_session(&a, &remote, "s");
        pull_session(&b, &remote, "s");
        b.fork("s", 0, "f");
        b.append("s", &[verdict(first, Verdict::Failed, false)]);
        let policy = Policy { judges: None, forbid_self_trust: true };
        b.open("s").record_policy(&b.store, &policy).unwrap();
        set_hold(&b.store, &id("s"), true, "law", "a case").unwrap();
        a.append("s", &[step("theirs")]);
        push_session(&a, &remote, "s");

        remote.held().fault = Some((stops_at, false));
        let request =
            PullOptions { session: Some(id("s")), with_content: true, move_mine: Some(id("mine")) };
        let _ = pull(&b.store, &remote.remote(), &request, &mut |_, _, _| {});
        remote.held().fault = None;
        assert!(pull_moving(&b, &remote, "s", Some("mine")).failures.is_empty());
        assert_eq!(push_session(&b, &remote, "s").sessions[0].new_events, 3);
        pull_session(&a, &remote, "s");
        assert_eq!((a.states("s")[0], a.open("s").graph.policy()), (State::Failed, Some(policy)));
        assert!(plan_on_hello(&a).blockers[0].contains("legal hold"));
        assert_eq!(b.open("f").trust().unwrap().state(0), State::Failed);
    }
}

#[test]
fn an_erasure_is_known_by_its_event_or_its_mark_alone() {
    let (a, b, remote) = two_machines();
    let (held, second) = (Scratch::new(), MemoryObjects::default());
    pull_session(&held, &remote, "s");
    held.fork("s", 0, "evidence");
    set_hold(&held.store, &id("evidence"), true, "law", "a case").unwrap();
    erase_hello(&a);
    push_session(&a, &remote, "s");
    remote.held().objects.retain(|name, _| !name.starts_with("erased/"));
    pull_session(&b, &remote, "s");
    assert_eq!(text_at(&b, "s", 0), StoredItem::Erased);
    pull_session(&held, &remote, "s");
    push_session(&held, &second, "s");
    assert_eq!((names_in(&second, "content/").len(), names_in(&second, "erased/").len()), (0, 1));

    let third = MemoryObjects::default();
    a.append("other", &steps(1));
    assert_eq!(push_session(&a, &third, "other").content_erased, 1);
}

#[test]
fn machines_that_follow_an_erasure_do_not_diverge() {
    let (a, b, remote) = two_machines();
    b.fork("s", 0, "f");
    push_session(&b, &remote, "f");
    let c = Scratch::new();
    pull_session(&c, &remote, "f");
    erase_hello(&a);
    a.append("other", &steps(1));
    push_session(&a, &remote, "other");
    for machine in [&b, &c] {
        assert_eq!(pull_session(machine, &remote, "f").content_erased, 1);
        assert_eq!(changes(&push_session(machine, &remote, "f")), [TransferChange::Unchanged; 2]);
        assert_eq!((text_at(machine, "f", 0), machine.damage()), (StoredItem::Erased, vec![]));
    }
    assert_eq!(changes(&push_session(&a, &remote, "s")), [TransferChange::Extended]);
}

#[test]
fn any_lost_piece_of_a_signed_log_is_noticed_and_can_be_mended() {
    let (a, _, remote) = two_machines();
    let key = PrivateKey::new("acme", &[7; 32]).unwrap();
    a.store.sign(&a.store.history(&id("s")).unwrap(), &key).unwrap();
    push_session(&a, &remote, "s");
    for piece in names_in(&remote, "sessions/") {
        let b = Scratch::new();
        remote.held().objects.remove(&piece);
        assert!(
            pull_session(&b, &remote, "s").failures[0]
                .to_string()
                .contains(&format!("{piece}: it is missing"))
        );
        let mend = PushOptions { without_content: false, mend: true };
        push(&a.store, &remote.remote(), &[id("s")], mend, &mut |_, _, _| {}).unwrap();
        assert!(pull_session(&b, &remote, "s").failures.is_empty());
        assert_eq!(b.events("s"), a.events("s"));
    }
}

#[test]
fn a_checkpoint_that_cannot_travel_is_reported_and_holds_nothing_back() {
    let (a, b, remote) = two_machines();
    for (machine, seed) in [(&a, 1), (&b, 2)] {
        let key = PrivateKey::new("acme", &[seed; 32]).unwrap();
        machine.store.sign(&machine.store.history(&id("s")).unwrap(), &key).unwrap();
    }
    a.fork("s", 0, "f");
    push_session(&a, &remote, "f");
    assert!(push_session(&b, &remote, "s").warnings[0].contains("was not sent"));
    let name = names_in(&remote, "checkpoints/").remove(0);
    remote.held().objects.insert(name, "x".into());
    let report = pull_session(&Scratch::new(), &remote, "f");
    assert_eq!((changes(&report), report.failures.len()), (vec![TransferChange::Created; 2], 1));
}

#[test]
fn a_salvage_goes_with_the_start_of_its_damaged_parent_and_a_plain_fork_does_not() {
    let (a, b, remote) = (Scratch::new(), Scratch::new(), MemoryObjects::default());
    a.append("s", &steps(2));
    a.fork("s", 0, "f");
    a.append("s", &[step("spoilt"), step("last")]);
    let log = std::fs::read_to_string(a.log("s")).unwrap();
    std::fs::write(a.log("s"), log.replace("spoilt", "Spoilt")).unwrap();
    assert!(push_session(&a, &remote, "f").failures[1].to_string().contains("f was left out"));
    salvage(&a.store, &id("s"), Some(id("saved"))).unwrap();
    let report = push_session(&a, &remote, "saved");
    assert!(report.failures.is_empty() && report.warnings[0].contains("only the start of s"));
    pull_session(&b, &remote, "saved");
    assert_eq!((b.hashes("saved").unwrap(), b.damage()), (a.hashes("saved").unwrap(), vec![]));
    assert_eq!(b.store.storage_of(&id("s")).unwrap(), Some(SessionStorage::Prefix));
}
