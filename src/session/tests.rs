use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::fork::{ForkOptions, fork, salvage};
use super::open::OpenSession;
use crate::event::{EventHash, Timestamp, Verdict};
use crate::fold::State::{Failed, Provisional, Suspect, Tainted, Trusted, Unreviewed};
use crate::governance::{RetentionDecision, RetentionRule, archive_old_sessions};
use crate::store::SessionStorage;
use crate::testing::{Scratch, id, seeded, step, steps, verdict};

/// Session `s` of three trusted steps, and its fork `f` at the second.
fn trusted_fork() -> (Scratch, Vec<EventHash>) {
    let scratch = Scratch::new();
    let hashes = scratch.append("s", &steps(3));
    scratch.append("s", &[verdict(hashes[2], Verdict::Trusted, true)]);
    scratch.fork("s", 1, "f");
    (scratch, hashes)
}

fn withdrawn(scratch: &Scratch, session: &str) -> usize {
    let opened = scratch.open(session);
    opened.pending().inheritance.withdrawn.len()
}

fn copy(scratch: &Scratch, session: &str) -> usize {
    scratch.open(session).record_pending(&scratch.store).unwrap().withdrawn.len()
}

#[test]
fn withdrawn_trust_is_copied_once_citing_the_original() {
    let (scratch, hashes) = trusted_fork();
    scratch.fork("f", 1, "g");
    let mut failed = verdict(hashes[0], Verdict::Failed, false);
    failed["content"] = json!({ "reason": "wrong file" });
    let original = scratch.append("s", &[failed])[0];
    assert_eq!((withdrawn(&scratch, "g"), scratch.states("g")), (1, vec![Failed, Tainted]));
    // `g` now hears it from two ancestors.
    assert_eq!([copy(&scratch, "f"), copy(&scratch, "g"), copy(&scratch, "g")], [1, 1, 0]);
    let copied = &scratch.events("g")[1];
    assert_eq!(
        (&copied["data"]["copied_from"], &copied["content"]),
        (&json!(original), &scratch.events("s")[4]["content"])
    );
    assert_eq!(scratch.states("g"), [Failed, Tainted]);
    scratch.append("g", &[verdict(hashes[0], Verdict::Trusted, false)]);
    assert_eq!((withdrawn(&scratch, "g"), scratch.states("g")), (0, vec![Trusted, Trusted]));
}

#[test]
fn every_way_of_withdrawing_trust_reaches_the_fork() {
    let twin = |of| json!({ "event": "x", "mark": "twin", "data": { "same_as": of } });
    type Case = (fn(&[EventHash], Value) -> Vec<Value>, [crate::fold::State; 2]);
    let cases: [Case; 4] = [
        (|_, twin| vec![twin, verdict("@twin", Verdict::Suspect, false)], [Suspect, Tainted]),
        (
            |all, _| {
                vec![
                    json!({ "event": "step_amended", "data": { "subject": all[0], "success": false } }),
                ]
            },
            [Unreviewed, Provisional],
        ),
        // The step whose verdict covered these two was dropped, but the cover goes with it.
        (|all, _| vec![verdict(all[2], Verdict::Failed, false)], [Unreviewed, Unreviewed]),
        (|all, _| vec![verdict(all[2], Verdict::Trusted, false)], [Unreviewed, Unreviewed]),
    ];
    for (later, expected) in cases {
        let (scratch, hashes) = trusted_fork();
        scratch.append("s", &later(&hashes, twin(hashes[0])));
        assert_eq!((copy(&scratch, "f"), scratch.states("f")), (1, expected.to_vec()));
        assert_eq!(scratch.states("s")[..2], expected);
    }
}

#[test]
fn copying_does_not_bring_back_cancelled_trust() {
    let (scratch, hashes) = trusted_fork();
    scratch.fork("s", 2, "g");
    let amendment =
        json!({ "event": "step_amended", "data": { "subject": hashes[2], "success": false } });
    scratch.append("s", &[verdict(hashes[2], Verdict::Trusted, false), amendment]);
    assert_eq!((copy(&scratch, "g"), scratch.states("g")), (2, vec![Unreviewed; 3]));
}

#[test]
fn a_read_only_fork_passes_its_withdrawals_on() {
    let (scratch, hashes) = trusted_fork();
    scratch.store.move_to_archive(&scratch.open("f").history, Timestamp::EPOCH, true).unwrap();
    scratch.append("s", &[verdict(hashes[1], Verdict::Failed, false)]);
    let at =
        |at| ForkOptions { at: Some(at), name: Some(id("g")), keep_trusted: false, force: false };
    let error = fork(&scratch.store, &mut scratch.open("f"), &at(1)).err().unwrap();
    assert!(error.to_string().contains("it is failed"), "{error}");
    fork(&scratch.store, &mut scratch.open("f"), &at(0)).unwrap();
    assert_eq!((scratch.events("g").len(), scratch.states("g")), (2, vec![Trusted]));
}

#[test]
fn a_verdict_cut_from_an_ancestor_is_missed_aloud() {
    for cut in [4, 5] {
        let (scratch, hashes) = trusted_fork();
        scratch.append("s", &[0, 1].map(|step| verdict(hashes[step], Verdict::Failed, false)));
        let log = fs::read_to_string(scratch.log("s")).unwrap();
        let mut lines: Vec<_> = log.split_inclusive('\n').collect();
        lines.remove(cut);
        fs::write(scratch.log("s"), lines.concat()).unwrap();
        assert_eq!(
            scratch.open("f").record_pending(&scratch.store).unwrap().lost[0].ancestor,
            id("s")
        );
    }
}

#[test]
fn a_log_that_lost_its_head_is_neither_forked_nor_archived() {
    let (scratch, _) = trusted_fork();
    fs::remove_file(scratch.path("sessions/s/head")).unwrap();
    let request = ForkOptions { at: Some(0), name: None, keep_trusted: false, force: true };
    assert!(fork(&scratch.store, &mut scratch.open("s"), &request).is_err());
    assert!(
        scratch
            .store
            .archive(&scratch.open("s").history, &scratch.dir.path().join("a"), true)
            .is_err()
    );
    assert!(!scratch.path("sessions/s/head").exists());
}

#[test]
fn what_does_not_lower_a_forks_trust_is_not_reported() {
    let (scratch, hashes) = trusted_fork();
    let later = scratch.append("s", &[step("later")])[0];
    let changed_mind =
        [verdict(hashes[0], Verdict::Failed, false), verdict(hashes[0], Verdict::Trusted, false)];
    scratch.append("s", &changed_mind);
    scratch.append("s", &[verdict(later, Verdict::Failed, false)]);
    assert_eq!(withdrawn(&scratch, "f"), 0);
}

#[test]
fn a_verdict_that_lands_during_a_fork_is_seen() {
    let (scratch, hashes) = trusted_fork();
    let mut stale = scratch.open("s");
    scratch.append("s", &[verdict(hashes[0], Verdict::Failed, false)]);
    let request = ForkOptions { at: Some(1), name: None, keep_trusted: false, force: false };
    let error = fork(&scratch.store, &mut stale, &request).err().unwrap();
    assert!(error.to_string().contains("it is tainted by"), "{error}");
}

#[test]
fn salvage_keeps_the_valid_prefix_and_its_later_withdrawals() {
    let (scratch, hashes) = trusted_fork();
    assert!(
        salvage(&scratch.store, &id("s"), None).err().unwrap().to_string().contains("not damaged")
    );
    scratch.append("s", &[step("spoilt"), verdict(hashes[1], Verdict::Failed, false)]);
    let damaged = fs::read_to_string(scratch.log("s")).unwrap().replace("spoilt", "spoils");
    fs::write(scratch.log("s"), &damaged).unwrap();
    let (prefix, forked, damage) = salvage(&scratch.store, &id("s"), None).unwrap();
    assert!(damage.to_string().contains("line 5"), "{damage}");
    assert_eq!((prefix.history.len(), forked.session.as_str()), (4, "s-salvage-1"));
    scratch.append("s-salvage-1", &[step("next")]);
    assert_eq!(scratch.states("s-salvage-1"), [Unreviewed, Failed, Tainted, Tainted]);
    assert_eq!(fs::read_to_string(scratch.log("s")).unwrap(), damaged);
    assert_eq!(scratch.states("f"), [Unreviewed, Failed], "an earlier fork hears of it too");
}

#[test]
fn salvage_goes_back_to_a_damaged_ancestor() {
    let (scratch, hashes) = trusted_fork();
    scratch.append("f", &[verdict(hashes[0], Verdict::Failed, false)]);
    fs::write(scratch.log("s"), fs::read_to_string(scratch.log("s")).unwrap().replace("é2", "e2"))
        .unwrap();
    assert!(
        scratch.hashes("f").unwrap_err().to_string().contains("sessions/s/events.jsonl: line 3")
    );
    salvage(&scratch.store, &id("f"), Some(id("saved"))).unwrap();
    assert_eq!(scratch.hashes("saved").unwrap()[..2], hashes[..2]);
    assert_eq!(scratch.states("saved"), [Failed, Tainted], "the fork's own verdict is kept");
}

#[test]
fn a_replaced_parent_is_damage() {
    let (scratch, _) = trusted_fork();
    fs::remove_dir_all(scratch.path("sessions/s")).unwrap();
    assert!(scratch.damage()[0].contains("a fork of s, which is missing"));
    scratch.append("s", &steps(9));
    assert!(scratch.hashes("f").is_err());
}

#[test]
fn old_sessions_move_unless_a_fork_needs_them() {
    let (scratch, _) = trusted_fork();
    let ended = [json!({ "event": "session_ended" })];
    scratch.append("s", &ended);
    scratch.append("young", &[json!({ "event": "session_ended", "timestamp": "2999-01-01" })]);
    let retention = RetentionRule {
        now: Timestamp::parse("2999-01-02").unwrap(),
        age_ms: 2 * 86_400_000,
        unended: false,
        with_content: true,
    };
    let fates = || {
        archive_old_sessions(&scratch.store, &retention, &mut |_, _| {})
            .unwrap()
            .sessions
            .into_iter()
            .map(|old| old.decision)
            .collect::<Vec<_>>()
    };
    assert_eq!(fates(), [RetentionDecision::NeededByFork, RetentionDecision::NotEnded]);
    scratch.append("f", &ended);
    let before = scratch.hashes("f").unwrap();
    assert!(matches!(
        fates()[..],
        [RetentionDecision::Moved { .. }, RetentionDecision::Moved { .. }]
    ));
    assert_eq!(
        scratch.store.storage_of(&id("f")).unwrap(),
        Some(SessionStorage::Archived(scratch.path("archive/2999-01-02/f.tar.gz")))
    );
    assert_eq!((scratch.hashes("f").unwrap(), scratch.files("sessions").len()), (before, 2));

    assert!(scratch.try_append("f", &steps(1)).unwrap_err().to_string().contains("archived"));
    scratch.fork("f", 0, "g");
    scratch.append("g", &[json!({ "event": "x", "deps": [scratch.hashes("s").unwrap()[0]] })]);
    assert_eq!((scratch.states("g"), scratch.damage()), (vec![Trusted, Unreviewed], vec![]));
}

#[test]
fn an_edited_log_is_noticed_through_a_warm_cache() {
    let scratch = Scratch::new();
    scratch.append("s", &steps(20));
    scratch.open("s");
    assert!(scratch.path("cache/sessions/s/graph").exists());
    fs::write(
        scratch.path("edited"),
        fs::read_to_string(scratch.log("s")).unwrap().replace("é3", "è3"),
    )
    .unwrap();
    fs::rename(scratch.path("edited"), scratch.log("s")).unwrap();
    assert!(scratch.try_append("s", &steps(1)).unwrap_err().to_string().contains("line 4"));
    assert!(
        OpenSession::open(&scratch.store, &id("s")).err().unwrap().to_string().contains("line 4")
    );
}

#[derive(Clone, Debug)]
enum Action {
    Append {
        session: Index,
        count: usize,
        dep: Index,
        text: u8,
    },
    Judge {
        session: Index,
        subject: Index,
        verdict: Verdict,
    },
    Fork {
        session: Index,
        at: Index,
    },
    Delete(Index),
    Flip(Index, Index),
    Cut(Index, Index),
    Swap(Index, Index),
    /// Puts back the cache as it was at the last `Remember`.
    Revert,
    Remember,
}

fn action() -> impl Strategy<Value = Action> {
    let pair = any::<(Index, Index)>;
    prop_oneof![
        6 => (pair(), 1..25_usize, 0..40_u8).prop_map(|((session, dep), count, text)| Action::Append { session, count, dep, text }),
        2 => (pair(), prop::sample::select(&Verdict::ALL[..])).prop_map(|((session, subject), verdict)| Action::Judge { session, subject, verdict }),
        1 => pair().prop_map(|(session, at)| Action::Fork { session, at }),
        1 => any::<Index>().prop_map(Action::Delete),
        3 => pair().prop_map(|(file, at)| Action::Flip(file, at)),
        1 => pair().prop_map(|(file, at)| Action::Cut(file, at)),
        1 => pair().prop_map(|(a, b)| Action::Swap(a, b)),
        1 => Just(Action::Revert),
        1 => Just(Action::Remember),
    ]
}

fn spoil(scratch: &Scratch, action: &Action, remembered: &mut Vec<(std::path::PathBuf, Vec<u8>)>) {
    let files = scratch.files("cache");
    let edit = |file: &Index, change: &dyn Fn(&mut Vec<u8>)| {
        let mut bytes = fs::read(file.get(&files)).unwrap();
        if !bytes.is_empty() {
            change(&mut bytes);
        }
        fs::write(file.get(&files), bytes).unwrap();
    };
    match action {
        Action::Revert => {
            remembered.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap())
        }
        _ if files.is_empty() => {}
        Action::Remember => {
            *remembered = files.iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
        }
        Action::Delete(file) => fs::remove_file(file.get(&files)).unwrap(),
        Action::Flip(file, at) => edit(file, &|bytes| *at.get_mut(bytes) ^= 4),
        Action::Cut(file, at) => edit(file, &|bytes| bytes.truncate(at.index(bytes.len()))),
        Action::Swap(to, from) => edit(to, &|bytes| *bytes = fs::read(from.get(&files)).unwrap()),
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn no_cache_state_changes_an_answer(actions in prop::collection::vec(action(), 10..40)) {
        let scratch = Scratch::new();
        scratch.append("s0", &steps(30));
        let (mut sessions, mut remembered) = (vec!["s0".to_owned()], Vec::new());
        let mut ids = std::collections::HashMap::new();
        for action in &actions {
            let a_step = |session: &Index, which: &Index| {
                let opened = scratch.open(session.get::<String>(&sessions));
                let step = *which.get(&(0..opened.graph.len()).filter(|seq| opened.graph.is_step(*seq)).collect::<Vec<_>>());
                (session.get(&sessions).clone(), step, opened.graph.hash(step))
            };
            match action {
                Action::Append { session, count, dep, text } => {
                    let (session, _, dep) = a_step(session, dep);
                    let line = |at| json!({ "event": "x", "deps": [dep], "data": { "n": usize::from(*text) + at }, "content": { "n": usize::from(*text) + at } });
                    scratch.append(&session, &(0..*count).map(line).collect::<Vec<_>>());
                    for event in scratch.events(&session).into_iter().filter(|event| event["event"] == "x") {
                        let first = ids.entry(event["data"]["n"].to_string()).or_insert(event["content"].clone());
                        prop_assert_eq!(&*first, &event["content"]);
                    }
                }
                Action::Judge { session, subject, verdict: word } => {
                    let (session, _, subject) = a_step(session, subject);
                    scratch.append(&session, &[verdict(subject, *word, true)]);
                }
                Action::Fork { session, at } => {
                    let (session, at, _) = a_step(session, at);
                    scratch.fork(&session, at, sessions.push_mut(format!("s{}", sessions.len())));
                }
                _ => spoil(&scratch, action, &mut remembered),
            }
        }
        for session in &sessions {
            let (cached, checked) = (scratch.open(session), OpenSession::open_uncached(&scratch.store, scratch.store.history(&id(session)).unwrap()).unwrap());
            prop_assert_eq!(cached.graph.hashes(), checked.graph.hashes());
            prop_assert!(cached.graph.live().eq(checked.graph.live()));
            prop_assert_eq!(cached.trust().unwrap(), checked.trust().unwrap());
        }
        let mut content = scratch.store.content();
        for (text, named) in ids {
            let item = serde_json::from_value(named["n"].clone()).unwrap();
            prop_assert_eq!(content.read(&item).unwrap(), crate::store::StoredItem::Present(text.into()));
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    /// Each action is a session, a step, what to do there, and whether a verdict covers the upstream.
    #[test]
    fn recording_what_is_pending_changes_no_state(
        actions in prop::collection::vec((any::<Index>(), 0..4_u32, 0..10_usize, any::<bool>()), 5..25),
        has_policy: bool,
    ) {
        let scratch = Scratch::new();
        let (hashes, mut sessions) = (scratch.append("s", &steps(4)), vec!["s".to_owned()]);
        scratch.append("s", &[verdict(hashes[3], Verdict::Trusted, true)]);
        for (session, step, action, upstream) in actions {
            let (session, subject) = (session.get(&sessions).clone(), hashes[step as usize]);
            match Verdict::ALL.get(action) {
                Some(given) => {
                    let mut line = verdict(subject, *given, upstream && *given == Verdict::Trusted);
                    line["data"]["by"] = ["auditor", "intern"][step as usize % 2].into();
                    scratch.append(&session, &[line]);
                }
                None if action == 5 => {
                    let data = json!({ "subject": subject, "success": false });
                    scratch.append(&session, &[json!({ "event": "step_amended", "data": data })]);
                }
                None => scratch.fork(&session, step.max(2), sessions.push_mut(format!("s{}", sessions.len()))),
            }
        }
        if has_policy {
            fs::write(scratch.path("config.toml"), "[policy]\njudges = ['auditor']").unwrap();
        }
        // Forks come first, since what an ancestor records is news to them.
        for session in sessions.iter().rev() {
            let settled = scratch.states(session);
            copy(&scratch, session);
            prop_assert_eq!(withdrawn(&scratch, session), 0);
            prop_assert_eq!(scratch.states(session), settled);
        }
    }
}
