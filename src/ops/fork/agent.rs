//! Prepares the transcript from which an agent resumes in a checkout.

use std::path::Path;

use super::preview::ForkPreview;
use crate::error::Result;
use crate::event::Kind;
use crate::fold::{Graph, Seq};
use crate::import::{CutTranscript, client_of, cut_transcript};
use crate::ops::context::Context;
use crate::session::{ForkOptions, OpenSession};

/// The agent's transcript, cut down to the steps that the fork will keep.
///
/// There is none if the session is not an agent's, or if no step is kept. A `transcript` that was
/// named must be usable; if the remembered one is not, that is only a warning.
pub(super) fn cut_agent_transcript(
    context: &mut Context<'_>,
    parent: &OpenSession,
    options: &ForkOptions,
    transcript: Option<&Path>,
) -> Result<Option<CutTranscript>> {
    let store = context.store_for_copying()?;
    if transcript.is_none() && client_of(store, parent).is_none() {
        return Ok(None);
    }
    let preview = ForkPreview::of(store, parent, options)?;
    let kept = preview.kept(parent);
    if kept.is_empty() {
        return Ok(None);
    }
    let cut = match cut_transcript(store, parent, &kept, transcript) {
        Ok(cut) => cut,
        Err(error) if transcript.is_some() => return Err(error),
        Err(error) => {
            context.observer.warn_of(&error.at("the agent cannot be resumed"));
            return Ok(None);
        }
    };
    if preview.boundary.is_some_and(|step| is_inside_subagent(&parent.graph, step)) {
        context.observer.warn(
            &"a subagent cannot be resumed midway: the agent will see the call that started it, with no result",
        );
    }
    Ok(Some(cut))
}

/// Whether `step` is a subagent's, and not the one that ends it.
fn is_inside_subagent(graph: &Graph, step: Seq) -> bool {
    !graph.agent(step).is_empty() && graph.kind(step) != Kind::ResultReceived
}
