use serde_json::{Value, json};

use crate::event::{EventHash, Verdict};
use crate::testing::{Scratch, step, steps, verdict};

fn linked(field: &str, hash: EventHash) -> [Value; 1] {
    [json!({ "event": "x", field: [hash] })]
}

fn refusal(scratch: &Scratch, session: &str, lines: &[Value]) -> String {
    let error = scratch.try_append(session, lines).unwrap_err();
    format!("{error}; {}", error.advice().unwrap_or_default())
}

#[test]
fn every_earlier_step_can_be_named_however_far_back() {
    let scratch = Scratch::new();
    let mut hashes = scratch.append("s", &steps(300));
    scratch.fork("s", 10, "f");
    let after_the_fork = scratch.append("s", &steps(40));
    scratch.append("s", &linked("deps", hashes[0]));
    hashes.extend(scratch.append("f", &steps(40)));
    for hash in hashes {
        scratch.append("f", &linked("deps", hash));
    }
    assert!(scratch.path("cache/sessions/s/hashes").exists());
    assert!(refusal(&scratch, "f", &linked("deps", after_the_fork[0])).contains("unknown event"));
    assert_eq!(scratch.damage(), [""; 0]);
}

#[test]
fn a_step_is_part_of_one_step_only() {
    let scratch = Scratch::new();
    let [early, free] = scratch.append("s", &steps(2))[..] else { panic!() };
    scratch.append("s", &steps(60));
    scratch.append("s", &linked("parts", early));
    scratch.append("s", &steps(60));
    scratch.fork("s", 0, "f");
    let twice = [json!({ "event": "x", "parts": [free, free] })];
    let marked = [
        json!({ "event": "x", "mark": "a" }),
        json!({ "event": "x", "parts": ["@a"] }),
        json!({ "event": "x", "parts": ["@a"] }),
    ];
    for session in ["s", "f"] {
        for lines in [&linked("parts", early)[..], &twice, &marked] {
            assert!(refusal(&scratch, session, lines).contains("already part of a step"));
        }
        scratch.append(session, &linked("parts", free));
    }
}

#[test]
fn a_wrong_reference_is_refused_with_the_nearest() {
    let scratch = Scratch::new();
    assert!(refusal(&scratch, "s", &linked("deps", EventHash([7; 32]))).contains("unknown event"));
    assert!(!scratch.store.root().exists());

    let first = scratch.append("s", &[step("a")])[0];
    let judged = scratch.append("s", &[verdict(first, Verdict::Trusted, false)])[0];
    let mut slip = first;
    slip.0[3] ^= 1;
    assert!(
        refusal(&scratch, "s", &linked("deps", slip)).contains(&format!("did you mean {first}?"))
    );
    assert!(
        refusal(&scratch, "s", &[verdict(judged, Verdict::Failed, false)]).contains("not a step")
    );
    let marks =
        [json!({ "event": "x", "mark": "load" }), json!({ "event": "x", "deps": ["@laod"] })];
    assert!(refusal(&scratch, "s", &marks).contains("did you mean @load?"));
    assert!(refusal(&scratch, "new", &linked("deps", first)).contains("unknown event"));
    assert!(!scratch.path("sessions/new").exists());
}

#[test]
fn a_subject_of_the_users_own_is_left_alone() {
    let scratch = Scratch::new();
    let subjects = ["@bob".to_owned(), "ab".repeat(32)];
    scratch.append(
        "s",
        &subjects.clone().map(|subject| json!({ "event": "mail", "data": { "subject": subject } })),
    );
    assert_eq!(
        scratch.events("s").iter().map(|event| &event["data"]["subject"]).collect::<Vec<_>>(),
        subjects.iter().collect::<Vec<_>>()
    );
}
