//! Prepares the checkout of an agent's session: its transcript, and its Git commit.

use std::path::Path;

use super::preview::ForkPreview;
use crate::checkout::{Repository, listed_project};
use crate::error::{Error, Result};
use crate::event::Kind;
use crate::fold::{Graph, Seq};
use crate::import::{CutTranscript, client_of, cut_transcript};
use crate::ops::context::Context;
use crate::session::{ForkOptions, OpenSession};
use crate::store::Store;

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

/// Where an agent's session started, as far as that is known.
#[derive(Default)]
pub(super) struct StartingPoint {
    pub(super) commit: Option<String>,
    /// The repository that its project lies in on this machine.
    repository: Option<Repository>,
}

impl StartingPoint {
    /// Finds the commit in the log, or else in the reflog. `working_folder` is what the transcript says.
    pub(super) fn of(
        store: &Store,
        parent: &OpenSession,
        working_folder: Option<&str>,
    ) -> Result<Self> {
        let project = listed_project(store, parent)?.or(working_folder.map(Into::into));
        let repository = project.and_then(|project| Repository::around(project.as_ref()));
        let mut sources =
            parent.history.segments().map(|it| store.summary(&it.session).ok()?.source);
        let recorded = sources.find_map(|source| source?.commit);
        let first_step = (0..parent.graph.len()).find(|seq| parent.graph.is_step(*seq));
        let started = first_step.map(|step| parent.event(step)).transpose()?;
        let started = started.filter(|step| !step.get().facts().untimed);
        let commit =
            recorded.or_else(|| repository.as_ref()?.commit_at(started?.get().timestamp()));
        Ok(Self { commit, repository })
    }

    /// The repository and the commit to make a worktree of. Refuses unless both are there.
    pub(super) fn for_worktree(&self) -> Result<(&Repository, &str)> {
        let refusal = |problem: &str| Error::refused(problem).hint("leave out --worktree");
        let commit = self.commit.as_deref();
        let commit = commit
            .ok_or_else(|| refusal("the commit that the session started from is not known"))?;
        let repository = self.repository.as_ref();
        let repository = repository
            .ok_or_else(|| refusal("the session's project is in no Git repository here"))?;
        repository.require_commit(commit).map(|()| (repository, commit))
    }
}
