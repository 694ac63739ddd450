//! A session's live steps as a graph of stages, with the files and tables between them.

use std::num::NonZeroU32;

use serde::Serialize;

use super::context::Context;
use super::subject::Subject;
use super::warnings;
use crate::analysis::{Dataflow, PathEnds, StageGraph, add_shapes, path_graph, stage_graph};
use crate::error::Result;
use crate::event::SessionId;
use crate::session::SessionChoice;

/// What to ask of [`graph`].
pub(crate) struct GraphRequest {
    pub(crate) session: SessionChoice,
    /// How far down to show calls: 1 is the stages, 2 the calls inside them.
    pub(crate) depth: NonZeroU32,
    /// Show every statement, and not only those that touch a file or table, or went wrong.
    pub(crate) all_statements: bool,
    /// A step or a file: show only what used it.
    pub(crate) from: Option<String>,
    /// A step or a file: show only what it used.
    pub(crate) to: Option<String>,
}

/// A session's graph of stages.
#[derive(Serialize)]
pub(crate) struct GraphAnswer {
    pub(crate) session_id: SessionId,
    #[serde(flatten)]
    pub(crate) graph: StageGraph,
}

/// Gives a session's live steps down to a depth, with their states and the edges between them.
pub(crate) fn graph(context: &mut Context<'_>, request: &GraphRequest) -> Result<GraphAnswer> {
    let session = context.open(&request.session)?;
    let trust = session.trust()?;
    warnings::of_trust(context.observer, &session);
    let store = context.store();
    let step_of = |text: &Option<String>| {
        text.as_deref().map(|text| Subject::step_in(store, &session, text)).transpose()
    };
    let ends = PathEnds { from: step_of(&request.from)?, to: step_of(&request.to)? };
    let (content, statements) = (&mut store.content(), request.all_statements);
    let dataflow = Dataflow::new(store, &session);
    let mut graph = match ends.from.or(ends.to) {
        Some(_) => path_graph(&session, &trust, content, ends, statements)?,
        None => stage_graph(&session, &trust, content, &dataflow, request.depth.get(), statements)?,
    };
    add_shapes(&mut graph, &session.graph, &dataflow)?;
    if dataflow.has_skipped_values() {
        context
            .observer
            .note(&"there is too much data to read, so earlier steps may lack shapes and warnings");
    }
    Ok(GraphAnswer { session_id: session.id().clone(), graph })
}
