//! A session's fork tree, and the comparison of two of its sessions.

use serde::Serialize;

use super::difference::StepDifference;
use super::item::Limits;
use crate::analysis::{DiffSide, Fates};
use crate::error::{Error, Result};
use crate::event::{EventHash, SessionId};
use crate::fold::Seq;
use crate::ops::context::Context;
use crate::session::OpenSession;
use crate::store::Store;

/// The sessions that share a root with one session.
#[derive(Serialize)]
pub(crate) struct ForkTree {
    /// Each fork after its parent, and the older of two forks first.
    sessions: Vec<TreeSession>,
    /// How many sessions of the store cannot be read. Any of them may belong to the tree.
    unreadable: usize,
}

#[derive(Serialize)]
struct TreeSession {
    session_id: SessionId,
    parent: Option<SessionId>,
    boundary: Option<EventHash>,
    depth: usize,
}

/// The fork tree that holds `session`.
pub(crate) fn fork_tree(context: &mut Context<'_>, session: &SessionId) -> Result<ForkTree> {
    let (mut summaries, failures) = context.store_at_once().summaries()?;
    summaries.sort_by_key(|summary| summary.first_at);
    let mut trees = Store::fork_trees(&summaries).into_iter();
    let tree = trees.find(|tree| tree.iter().any(|(_, member)| member.session_id == *session));
    let sessions = tree.into_iter().flatten().map(|(depth, member)| TreeSession {
        session_id: member.session_id.clone(),
        parent: member.parent.clone(),
        boundary: member.boundary,
        depth,
    });
    Ok(ForkTree { sessions: sessions.collect(), unreadable: failures.len() })
}

/// What became of each step, from the first of `sessions` to the second.
pub(crate) fn fates(context: &mut Context<'_>, sessions: [&SessionId; 2]) -> Result<Fates> {
    let store = context.store_at_once();
    let [earlier, later] =
        sessions.map(|id| OpenSession::open(store, id).and_then(DiffSide::whole));
    Fates::of(store, &earlier?, &later?)
}

/// How the second of `steps` differs from the first. Each is a session, and a `seq` in it.
pub(crate) fn difference(
    context: &mut Context<'_>,
    steps: [(&SessionId, Seq); 2],
    limits: Limits,
) -> Result<StepDifference> {
    let store = context.store_at_once();
    let [before, after] = steps.map(|(id, step)| open_with_step(store, id, step));
    let steps = [(&before?, steps[0].1), (&after?, steps[1].1)];
    StepDifference::between(steps, &mut store.content(), limits)
}

/// Opens a session, and refuses unless the event at `step` is a step of it.
pub(super) fn open_with_step(store: &Store, id: &SessionId, step: Seq) -> Result<OpenSession> {
    let session = OpenSession::open(store, id)?;
    match step < session.graph.len() && session.graph.is_step(step) {
        true => Ok(session),
        false => Err(Error::not_found(format!("event {step} of {id} is no step"))),
    }
}
