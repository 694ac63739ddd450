//! Short ways to write events in a test.

use serde_json::{Value, json};

use crate::event::{Draft, Drafter, Masker, SessionId, Timestamp, Verdict};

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
