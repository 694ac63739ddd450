//! Reads steps in the form in which `diff` and a replay compare them.

use foldhash::HashMap;

use super::open::OpenSession;
use crate::error::Result;
use crate::event::{Event, Json, OwnedEvent, Record};
use crate::fold::{ComparableStep, Seq};
use crate::store::{Content, StoredItem};

/// Reads `steps` from the session's history, and returns them in that order.
pub(crate) fn comparable_steps(
    session: &OpenSession,
    content: &mut Content,
    steps: &[Seq],
) -> Result<Vec<ComparableStep>> {
    let graph = &session.graph;
    let events_by_step = events_by_step(session, steps)?;
    let read_step = |&step: &Seq| {
        let events: Vec<_> = events_by_step[&step].iter().map(OwnedEvent::get).collect();
        let name = graph.name(step);
        let mut comparable = match scanner_record(events[0], content)? {
            Some(record) => {
                let frames = events[0].data().get("stack").into_iter().flat_map(Json::items);
                let frames: Vec<_> = frames.filter_map(Json::as_str).collect();
                let stack: Vec<_> = frames.iter().map(AsRef::as_ref).collect();
                ComparableStep::scanned(
                    step,
                    name,
                    &stack,
                    events[0].is_statement_or_cell(),
                    record,
                )
            }
            None => ComparableStep::from_events(step, name, graph.agent(step), &events),
        };
        comparable.has_known_outputs &= !has_unseen_result(events[0]);
        comparable.hash = Some(graph.hash(step));
        comparable.upstream = graph.upstream(step).map(|(upstream, _)| upstream).collect();
        Ok(comparable)
    };
    steps.iter().map(read_step).collect()
}

/// Whether the scanner says that it could not see all of the step's result, such as a generator.
fn has_unseen_result(step: Event<'_>) -> bool {
    // A step of an earlier version has no such field, and says so only if that was its first reason.
    const REASONS: [&str; 3] =
        ["it returned ", "it is a generator", "its result cannot be restored: it holds "];
    let reason = step.data().get_str("not_reusable").unwrap_or_default();
    step.data().get("result_unseen").is_some_and(Json::is_true)
        || REASONS.iter().any(|start| reason.starts_with(start))
}

/// For each of `steps`, its own event and then its amendments.
fn events_by_step(session: &OpenSession, steps: &[Seq]) -> Result<HashMap<Seq, Vec<OwnedEvent>>> {
    let mut by_step: HashMap<_, _> = steps.iter().map(|step| (*step, Vec::new())).collect();
    session.history.scan(|event| {
        let seq = event.seq() as Seq;
        if let Some(events) = by_step.get_mut(&session.graph.amended_at(seq).unwrap_or(seq)) {
            events.push(event.to_owned());
        }
        Ok(())
    })?;
    Ok(by_step)
}

/// The record that the scanner made of a step, if there is one and it can be read.
fn scanner_record(step: Event<'_>, content: &mut Content) -> Result<Option<Record>> {
    let stored =
        step.content_named("record").map(|item| content.read_original(&item)).transpose()?;
    Ok(match stored {
        Some(StoredItem::Present(bytes)) => serde_json::from_slice(&bytes).ok(),
        _ => None,
    })
}
