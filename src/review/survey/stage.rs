//! A stage: a step that gets a verdict of its own, with the steps that share that verdict.

use serde::Serialize;

use crate::event::Outcome;
use crate::fold::{Graph, Seq};

/// Why a step is a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(in crate::review) enum StageOrigin {
    /// A boundary or a check names it.
    Declared,
    /// It stands at the top of its run, or directly inside the entry function.
    Found,
    /// A statement between stages that acted on the world, or raised.
    Statement,
    /// A step of a transcript, or one that was appended.
    Recorded,
}

/// A step that gets a verdict, and the steps that share it.
pub(in crate::review) struct Stage {
    /// The step itself. For a reused step, this is the one that really ran.
    pub(in crate::review) root: Seq,
    /// The index of its pipeline in the survey.
    pub(in crate::review) pipeline: usize,
    pub(in crate::review) origin: StageOrigin,
    /// The names of the calls that led to it, and its own.
    pub(in crate::review) stack: Vec<String>,
    /// What ran inside it, at any depth, but for the stages in `nested` and their parts.
    pub(in crate::review) inside: Vec<Seq>,
    /// The roots of the stages that ran inside it.
    pub(in crate::review) nested: Vec<Seq>,
    /// The prompts and model calls that led to a tool call.
    pub(in crate::review) lead: Vec<Seq>,
}

impl Stage {
    pub(super) fn new(root: Seq, pipeline: usize, origin: StageOrigin, stack: Vec<String>) -> Self {
        Self {
            root,
            pipeline,
            origin,
            stack,
            inside: Vec::new(),
            nested: Vec::new(),
            lead: Vec::new(),
        }
    }

    pub(in crate::review) fn name(&self) -> &str {
        self.stack.last().map_or("", String::as_str)
    }

    /// The steps that share its verdict, with the root last.
    pub(in crate::review) fn steps(&self) -> impl Iterator<Item = Seq> + Clone + '_ {
        self.lead.iter().chain(&self.inside).copied().chain([self.root])
    }
}

/// Whether the call with this stack is the one that `boundary` names: as `clean`, `Loader.clean`, or
/// with the end of its stack, `main/clean`.
pub(in crate::review) fn matches_boundary(boundary: &str, stack: &[String]) -> bool {
    let is_call_of = |function: &str, name: &str| {
        let undecorated = name.split_once('@').map_or(name, |(function, _decorator)| function);
        undecorated
            .strip_suffix(function)
            .is_some_and(|start| start.is_empty() || start.ends_with('.'))
    };
    let mut names = stack.iter().rev();
    stack.last().is_some_and(|name| name == boundary)
        || boundary
            .rsplit('/')
            .all(|function| names.next().is_some_and(|name| is_call_of(function, name)))
}

/// Whether `step` failed of itself, and not by passing on the failure of a step before it.
pub(in crate::review) fn raised_here(graph: &Graph, step: Seq) -> bool {
    let failed = |step| graph.outcome(step) == Some(Outcome::Failed);
    failed(step) && !graph.upstream(step).any(|(earlier, _)| failed(earlier))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boundary_matches_the_end_of_a_stack() {
        let stack = ["main", "Loader.run", "clean@retry"].map(String::from);
        for (boundary, matches) in [
            ("clean", true),
            ("run/clean", true),
            ("main/Loader.run/clean", true),
            ("main/clean", false),
            ("lean", false),
            ("run", false),
            ("x/main/run/clean", false),
        ] {
            assert_eq!(matches_boundary(boundary, &stack), matches, "{boundary}");
        }
    }
}
