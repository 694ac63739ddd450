use std::fs;

use serde_json::json;

use crate::error::ErrorKind;
use crate::event::MAX_EVENT_BYTES;
use crate::store::EventFinder;
use crate::testing::{Scratch, drafts, id, step, steps};

fn line_count(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

/// A change to any byte of this is a change of format.
#[test]
fn the_stored_form_is_pinned() {
    let scratch = Scratch::new();
    let first =
        json!({ "event": "tool_called", "timestamp": "2026-01-04T13:00:00+01:00", "mark": "a" });
    let second = json!({ "event": "é", "task_id": "t", "data": { "z": 1.0, "subject": "@a" }, "deps": ["@a"], "parts": [] });
    scratch.append("sess_a", &[first, second]);
    insta::assert_snapshot!(fs::read_to_string(scratch.log("sess_a")).unwrap(), @r#"
    {"hash":"d12ed1218d21a0917c30404ee72cfad6b0e05f8a5bc1e820b08aed7b2fa2df94","event":"tool_called","prev":null,"seq":0,"session_id":"sess_a","timestamp":"2026-01-04T12:00:00.000Z"}
    {"hash":"c2a3e5ed362f89f1f4ae643b4c661de3205349e9917217f32488d22020c1ba96","data":{"subject":"d12ed1218d21a0917c30404ee72cfad6b0e05f8a5bc1e820b08aed7b2fa2df94","z":1},"deps":["d12ed1218d21a0917c30404ee72cfad6b0e05f8a5bc1e820b08aed7b2fa2df94"],"event":"é","parts":[],"prev":"d12ed1218d21a0917c30404ee72cfad6b0e05f8a5bc1e820b08aed7b2fa2df94","seq":1,"session_id":"sess_a","task_id":"t","timestamp":"1970-01-01T00:00:00.000Z"}
    "#);
}

#[test]
fn a_cut_at_every_byte_of_an_unacknowledged_write_loses_nothing() {
    let scratch = Scratch::new();
    let head = scratch.path("sessions/s/head");
    scratch.append("s", &steps(2));
    let (acknowledged, old_head) =
        (fs::read(scratch.log("s")).unwrap().len(), fs::read(&head).unwrap());
    scratch.append("s", &steps(2));
    let (whole, all) = (fs::read(scratch.log("s")).unwrap(), scratch.hashes("s").unwrap());
    for cut in acknowledged..=whole.len() {
        fs::write(scratch.log("s"), &whole[..cut]).unwrap();
        fs::write(&head, &old_head).unwrap();
        let mut expected = all[..line_count(&whole[..cut])].to_vec();
        assert_eq!(scratch.hashes("s").unwrap(), expected, "cut at {cut}");
        assert_eq!(fs::read(scratch.log("s")).unwrap(), whole[..cut], "reading changed the log");

        expected.extend(scratch.append("s", &[step("next")]));
        assert_eq!(scratch.hashes("s").unwrap(), expected, "cut at {cut}");
        let torn = whole[..cut].rsplit(|byte| *byte == b'\n').next().unwrap();
        let aside = scratch
            .files("sessions/s")
            .into_iter()
            .filter(|path| path.extension().is_some_and(|extension| extension == "bin"));
        let aside: Vec<_> =
            aside.flat_map(|path| (fs::read(&path).unwrap(), fs::remove_file(&path)).0).collect();
        assert_eq!(aside, torn, "cut at {cut}");
    }
}

#[test]
fn a_cut_at_every_acknowledged_byte_is_damage() {
    let scratch = Scratch::new();
    scratch.append("s", &steps(3));
    let whole = fs::read(scratch.log("s")).unwrap();
    for cut in 0..whole.len() {
        fs::write(scratch.log("s"), &whole[..cut]).unwrap();
        let place = format!("events.jsonl: line {}: ", line_count(&whole[..cut]) + 1);
        assert!(scratch.damage()[0].contains(&place), "cut at {cut}");
        assert_eq!(scratch.try_append("s", &steps(1)).unwrap_err().kind(), ErrorKind::Damaged);
        assert_eq!(
            fs::read(scratch.log("s")).unwrap(),
            whole[..cut],
            "a refused append changed the log"
        );
    }
}

#[test]
fn a_flip_in_any_byte_is_reported_on_its_line() {
    let scratch = Scratch::new();
    // Long enough to be checked on several threads.
    scratch.append("s", &steps(36));
    let whole = fs::read(scratch.log("s")).unwrap();
    for at in (0..600).chain((600..whole.len()).step_by(11)).chain([whole.len() - 1]) {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        fs::write(scratch.log("s"), flipped).unwrap();
        let place = format!("events.jsonl: line {}: ", line_count(&whole[..at]) + 1);
        assert!(scratch.damage()[0].contains(&place), "flip at {at}: {:?}", scratch.damage());
    }
}

#[test]
fn a_line_that_hashes_correctly_must_still_be_canonical() {
    let rest = r#""prev":null,"seq":0,"session_id":"s","timestamp":"2026-01-04T12:00:00.000Z"}"#;
    let store = |body: &str| {
        let scratch = Scratch::new();
        scratch.append("s", &steps(1));
        let hash = blake3::hash(format!("{{{body}").as_bytes());
        fs::write(scratch.log("s"), format!("{{\"hash\":\"{hash}\",{body}\n")).unwrap();
        fs::write(scratch.path("sessions/s/head"), format!("{hash}\n")).unwrap();
        scratch.damage().concat()
    };
    assert_eq!(store(&format!(r#""data":{{"a":1}},"event":"x",{rest}"#)), "");
    for body in [
        format!(r#""data":{{"a": 1}},"event":"x",{rest}"#),
        format!(r#""data":{{"b":1,"a":1}},"event":"x",{rest}"#),
        format!(r#""data":{{"a":1,"a":1}},"event":"x",{rest}"#),
        format!(r#""data":{{"a":1.0}},"event":"x",{rest}"#),
        format!(r#""data":[],"event":"x",{rest}"#),
        format!(r#""event":"\u0078",{rest}"#),
        format!(r#""event":"x","extra":1,{rest}"#),
        format!(r#""event":"x","data":{{}},{rest}"#),
        format!(r#""deps":["AB{}"],"event":"x",{rest}"#, "0".repeat(62)),
        format!(r#""content":{{"a":{{"size":1}}}},"event":"x",{rest}"#),
        format!(r#""event":"x",{}"#, rest.replace(".000Z", "Z")),
        format!(r#""event":"x",{rest} "#),
    ] {
        assert!(store(&body).contains("line 1: the hash matches, but"), "{body}");
    }
    let dangling = format!(r#""deps":["{}"],"event":"x",{rest}"#, "0".repeat(64));
    assert!(store(&dangling).contains("line 1: it refers to 000000000000"));
}

#[test]
fn zeros_before_intact_unacknowledged_lines_are_a_torn_tail() {
    let scratch = Scratch::new();
    let mut expected = scratch.append("s", &steps(1));
    let (size, head) = (fs::read(scratch.log("s")).unwrap().len(), scratch.path("sessions/s/head"));
    let old_head = fs::read(&head).unwrap();
    scratch.append("s", &steps(3));
    let mut bytes = fs::read(scratch.log("s")).unwrap();
    bytes[size..size + 100].fill(0);
    fs::write(scratch.log("s"), bytes).unwrap();
    fs::write(&head, old_head).unwrap();
    expected.extend(scratch.append("s", &steps(1)));
    assert_eq!(scratch.hashes("s").unwrap(), expected);
}

#[test]
fn a_lost_head_fails_verification_until_the_next_append() {
    let scratch = Scratch::new();
    let mut expected = scratch.append("s", &steps(2));
    fs::write(scratch.path("sessions/s/head"), [0xff; 100]).unwrap();
    assert!(scratch.damage()[0].contains("`head` file"));
    expected.extend(scratch.append("s", &steps(1)));
    assert_eq!((scratch.hashes("s").unwrap(), scratch.damage()), (expected, vec![]));
}

#[test]
fn a_stray_file_is_no_session() {
    let scratch = Scratch::new();
    scratch.append("s", &steps(1));
    fs::write(scratch.path("sessions/notes.txt"), "mine").unwrap();
    assert_eq!((scratch.store.sessions().unwrap(), scratch.damage()), (vec![id("s")], vec![]));
}

#[test]
fn rewritten_line_ends_are_diagnosed() {
    let scratch = Scratch::new();
    scratch.append("s", &steps(2));
    fs::write(
        scratch.log("s"),
        fs::read_to_string(scratch.log("s")).unwrap().replace('\n', "\r\n"),
    )
    .unwrap();
    assert!(scratch.damage()[0].contains("line 1: the line ends in CRLF"));
}

#[test]
fn an_event_may_be_exactly_as_long_as_the_limit() {
    let scratch = Scratch::new();
    let padded = |length: usize| json!({ "event": "x", "data": { "a": "é".repeat(length / 2) + &"e".repeat(length % 2) } });
    scratch.append("s", &[step("first"), padded(0)]);
    let room = MAX_EVENT_BYTES
        - fs::read_to_string(scratch.log("s")).unwrap().lines().last().unwrap().len();
    assert!(
        scratch.try_append("s", &[padded(room + 1)]).unwrap_err().to_string().contains("1 MiB")
    );
    scratch.append("s", &[padded(room), step("between"), padded(room)]);
    let (history, hashes) =
        (scratch.store.history(&id("s")).unwrap(), scratch.hashes("s").unwrap());
    for (seq, hash) in (0..).zip(&hashes) {
        assert_eq!(history.event(seq, *hash).unwrap().get().seq(), seq);
    }
    assert_eq!(hashes.len(), 5);
}

#[test]
fn events_are_found_in_any_order_while_a_fork_grows() {
    let scratch = Scratch::new();
    scratch.append("parent", &steps(60));
    scratch.fork("parent", 39, "fork");
    let finder = EventFinder::default();
    for added in [0, 1, 50] {
        scratch.append("fork", &steps(added));
        let history = scratch.store.history(&id("fork")).unwrap();
        let hashes = scratch.hashes("fork").unwrap();
        // Twice round, so that each event is also found from the list of lines.
        for seq in (0..2 * hashes.len()).map(|turn| turn * 101 % hashes.len()) {
            let event = finder.event(&history, seq as u64, hashes[seq]).unwrap();
            assert_eq!(event.get().hash(), hashes[seq]);
        }
        assert!(finder.event(&history, 5, hashes[6]).is_err());
    }
}

#[test]
fn an_expected_head_keeps_other_writers_out() {
    let scratch = Scratch::new();
    let mut writer = scratch.store.writer(&id("s"));
    writer.expect_head(None);
    writer.append(&drafts(&steps(1))).unwrap();
    writer.append(&drafts(&steps(1))).unwrap();
    scratch.append("s", &steps(1));
    assert!(writer.append(&drafts(&steps(1))).unwrap_err().to_string().contains("another writer"));
    assert_eq!(scratch.hashes("s").unwrap().len(), 3);
}

#[test]
fn concurrent_writers_share_one_chain_and_one_id_for_equal_content() {
    let scratch = Scratch::new();
    let write = || {
        let mut writer = scratch.store.writer(&id("s"));
        let line = |turn| json!({ "event": "x", "mark": "last", "deps": if turn > 0 { vec!["@last"] } else { vec![] }, "content": { "a": turn } });
        (0..20)
            .flat_map(|turn| writer.append(&drafts(&[line(turn)])).unwrap().all().unwrap())
            .collect::<Vec<_>>()
    };
    let mut acknowledged: Vec<_> = std::thread::scope(|scope| {
        [(); 6]
            .map(|()| scope.spawn(write))
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    let mut stored = scratch.hashes("s").unwrap();
    acknowledged.sort();
    stored.sort();
    assert_eq!((acknowledged.len(), acknowledged), (120, stored));
    let ids: std::collections::BTreeSet<_> =
        scratch.events("s").iter().map(|event| event["content"]["a"]["id"].to_string()).collect();
    assert_eq!((ids.len(), scratch.damage()), (20, vec![]));
}
