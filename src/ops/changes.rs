//! What a verdict or a fork changed, and what differs between two sides.

use serde::Serialize;
use serde_json::{Value, json};

use super::Streamed;
use crate::analysis::{Diff, Side};
use crate::event::{EventHash, SessionId};
use crate::fold::{Seq, State};
use crate::session::{Forked, Judged, OpenSession};

#[derive(Serialize)]
struct JudgeReport<'a, C> {
    hash: EventHash,
    session_id: &'a str,
    subject: EventHash,
    state: State,
    changed: C,
}

pub(crate) fn judged(
    view: &OpenSession,
    trust: &crate::fold::Trust,
    subject: Seq,
    judged: &Judged,
) -> impl Serialize {
    let graph = &view.graph;
    let change = |(step, was): &(Seq, State)| json!({ "hash": graph.hash(*step), "from": was, "to": trust.state(*step) });
    JudgeReport {
        hash: judged.hash,
        session_id: view.id().as_str(),
        subject: graph.hash(subject),
        state: trust.state(subject),
        changed: Streamed(judged.changed.iter().map(change)),
    }
}

#[derive(Serialize)]
struct ForkReport<'a, R, K, E> {
    session_id: &'a SessionId,
    parent: &'a SessionId,
    boundary: Option<EventHash>,
    forced: bool,
    redo: R,
    kept: K,
    effects: E,
}

pub(crate) fn forked<'a>(parent: &'a OpenSession, forked: &'a Forked) -> impl Serialize {
    let graph = &parent.graph;
    let effect = |step| {
        let kinds: Vec<_> = graph.effects(step).names().collect();
        json!({ "hash": graph.hash(step), "name": graph.name(step), "kinds": kinds })
    };
    ForkReport {
        session_id: &forked.session,
        parent: parent.id(),
        boundary: forked.data.boundary,
        forced: forked.data.forced,
        redo: Streamed(forked.redo(parent).map(|step| graph.hash(step))),
        kept: Streamed(forked.kept(parent).map(|step| graph.hash(step))),
        effects: Streamed(forked.effects(parent).map(effect)),
    }
}

pub(crate) fn compared(sides: &[Side; 2], diff: &Diff) -> Value {
    let mut report = json!(diff);
    for (letter, side) in ["a", "b"].into_iter().zip(sides) {
        report[letter] = json!({ "session_id": side.view.id(), "run_id": side.run_id() });
    }
    report
}
