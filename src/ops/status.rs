//! Where a session stands.

use serde::Serialize;
use serde_json::json;

use super::Streamed;
use crate::event::{EventHash, SessionId};
use crate::fold::{Graph, Seq, Standing, State, Trust};
use crate::session::{Inheritance, View};

/// Which steps to list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    Live,
    All,
}

impl Listing {
    pub(crate) fn steps(self, graph: &Graph) -> impl Iterator<Item = Seq> + Clone {
        (0..graph.len()).filter(move |seq| match self {
            Self::Live => graph.is_live(*seq),
            Self::All => graph.is_step(*seq),
        })
    }
}

#[derive(Serialize)]
struct Report<'a, S> {
    session_id: &'a SessionId,
    head: EventHash,
    counts: serde_json::Map<String, serde_json::Value>,
    root_causes: Vec<EventHash>,
    resume_from: Option<EventHash>,
    /// A later step than `resume_from` that `judge trusted --upstream` would make the boundary.
    boundary_candidate: Option<EventHash>,
    withdrawn: Vec<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<S>,
}

#[derive(Serialize)]
struct Step<'a> {
    hash: EventHash,
    name: &'a str,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    live: Option<bool>,
}

pub(crate) fn status<'a>(
    view: &'a View,
    trust: &'a Trust,
    standing: &Standing,
    inheritance: &Inheritance,
    listing: Option<Listing>,
) -> impl Serialize + use<'a> {
    let graph = &view.graph;
    let step = move |step| Step {
        hash: graph.hash(step),
        name: graph.name(step),
        state: trust.state(step),
        live: (listing == Some(Listing::All)).then(|| graph.is_live(step)),
    };
    let withdrawn = inheritance.withdrawn.iter().map(|it| {
        json!({
            "subject": graph.hash(it.subject),
            "verdict": it.verdict(),
            "hash": it.origin(),
            "session_id": it.event.get().session_id(),
        })
    });
    Report {
        session_id: view.session(),
        head: view.history.head(),
        counts: counts(graph, trust)
            .map(|(state, count)| (state.name().to_owned(), count.into()))
            .collect(),
        root_causes: standing.root_causes.iter().map(|step| graph.hash(*step)).collect(),
        resume_from: standing.resume_from.map(|step| graph.hash(step)),
        boundary_candidate: standing.candidate.map(|step| graph.hash(step)),
        withdrawn: withdrawn.collect(),
        steps: listing.map(|listing| Streamed(listing.steps(graph).map(step))),
    }
}

/// How many live steps are in each state.
pub(crate) fn counts(
    graph: &Graph,
    trust: &Trust,
) -> impl Iterator<Item = (State, u64)> + Clone + use<> {
    let mut counts = [0; State::ALL.len()];
    graph.live().for_each(|step| counts[trust.state(step) as usize] += 1);
    State::ALL.into_iter().zip(counts)
}
