//! How to fork, and what a fork kept and dropped.

use super::hash::Hash;
use super::trust::Step;
use crate::error::Result;
use crate::ops::fork::{Fork, ForkPoint, ForkRequest};
use crate::ops::steps::StepList;
use crate::session::SessionChoice;

/// Where and how to fork.
///
/// ```
/// # let boundary: agentlog::Hash = "0".repeat(64).parse()?;
/// let options = agentlog::ForkOptions::at(boundary).name("retry").keep_trusted(true);
/// # Ok::<_, agentlog::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ForkOptions {
    at: ForkPoint,
    name: Option<String>,
    keep_trusted: bool,
    force: bool,
}

impl ForkOptions {
    /// Keeps the steps up to `boundary`, which is a trusted step or the verdict that made it so.
    pub fn at(boundary: Hash) -> Self {
        Self::new(ForkPoint::Boundary(boundary.to_string()))
    }

    /// Starts again, and keeps no step, or with [`keep_trusted`](Self::keep_trusted) only trusted ones.
    pub fn restart() -> Self {
        Self::new(ForkPoint::Restart)
    }

    /// Goes on from the last valid event of a damaged log, which is left as it is.
    pub fn salvage() -> Self {
        Self::new(ForkPoint::Salvage)
    }

    fn new(at: ForkPoint) -> Self {
        Self { at, name: None, keep_trusted: false, force: false }
    }

    /// Names the new session. By default it is the next free `SESSION-fork-N`.
    pub fn name(self, id: impl Into<String>) -> Self {
        Self { name: Some(id.into()), ..self }
    }

    /// Also keeps later trusted steps, and all that is upstream of them.
    pub fn keep_trusted(self, keep_trusted: bool) -> Self {
        Self { keep_trusted, ..self }
    }

    /// Forks even if the boundary is not trusted, and records that.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    pub(super) fn request(&self, session: SessionChoice) -> Result<ForkRequest> {
        Ok(ForkRequest {
            session,
            at: self.at.clone(),
            name: self.name.as_deref().map(str::parse).transpose()?,
            keep_trusted: self.keep_trusted,
            force: self.force,
            checkout: None,
        })
    }
}

/// A new fork. Its steps have the states that they have in the parent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Forked {
    /// The new session's id, for [`Log::session`](crate::Log::session).
    pub session_id: String,
    /// The step that it starts from. A restart or a salvage has none.
    pub boundary: Option<Hash>,
    /// Whether the boundary was not trusted.
    pub forced: bool,
    /// The live steps that it kept.
    pub kept: Vec<Step>,
    /// The live steps that it dropped, which are still to be done.
    pub redo: Vec<Step>,
    /// The dropped steps that acted on the outside world, or may have. A fork does not undo that.
    pub effects: Vec<Step>,
    /// What else to know, in words for a user.
    pub warnings: Vec<String>,
}

impl Forked {
    pub(super) fn of(fork: &Fork, warnings: Vec<String>) -> Self {
        let steps = |list: &StepList| list.iter().map(|step| Step::of(&step)).collect();
        Self {
            session_id: fork.session_id.to_string(),
            boundary: fork.boundary.as_ref().map(|step| Hash(step.hash())),
            forced: fork.forced,
            kept: steps(&fork.kept),
            redo: steps(&fork.redo),
            effects: steps(fork.effects.steps()),
            warnings,
        }
    }
}
