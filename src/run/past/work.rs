//! One thing that an earlier run did.

use crate::event::{ContentRef, EventHash};
use crate::fold::Seq;
use crate::run::identity::{Identity, StepId, WorkKind};

/// What a continue makes of a piece of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::run) enum Status {
    /// It is the past.
    Kept,
    /// A fork dropped it, or someone distrusts it.
    Dropped,
    /// It has no result, or it is the failure that ended its run.
    Unfinished,
    /// It failed, and another attempt took its place.
    Retried,
}

/// A call, a request or an effect.
#[derive(Clone)]
pub(in crate::run) struct Work {
    /// Its result's event, or its intent's if it has no result.
    pub(in crate::run) seq: Seq,
    pub(in crate::run) hash: EventHash,
    /// The index of its run among those that are continued.
    pub(in crate::run) run: usize,
    pub(in crate::run) name: String,
    /// The calls that led to it, from the outermost.
    pub(in crate::run) stack: Vec<String>,
    pub(in crate::run) identity: Identity,
    pub(in crate::run) items: Vec<(String, ContentRef)>,
    pub(in crate::run) status: Status,
    /// `None` if it has no result.
    pub(in crate::run) succeeded: Option<bool>,
    /// For a step that was served, the step that it stands for.
    pub(in crate::run) original: Option<Seq>,
    pub(in crate::run) cost_ms: f64,
    pub(in crate::run) tokens: u64,
    /// For a model call, how many tools it asked for.
    pub(in crate::run) tool_calls: usize,
    /// Who set its result, if it is not its own.
    pub(in crate::run) set_by: Option<String>,
    /// The JSON that `--set` gives it in this very run.
    pub(in crate::run) given: Option<String>,
}

impl Work {
    /// Tells it from all other work: its run, and its number there.
    pub(in crate::run) fn id(&self) -> (usize, StepId) {
        (self.run, self.identity.id)
    }

    /// The ids of the calls that it ran inside, from the innermost.
    pub(in crate::run) fn enclosing(&self) -> impl Iterator<Item = (usize, StepId)> + '_ {
        self.identity.within.iter().map(|call| (self.run, *call))
    }

    pub(in crate::run) fn is(&self, kind: WorkKind) -> bool {
        self.identity.kind == kind
    }

    pub(in crate::run) fn is_kept(&self) -> bool {
        self.status == Status::Kept
    }

    pub(in crate::run) fn item(&self, name: &str) -> Option<ContentRef> {
        self.items.iter().find(|(item, _)| item == name).map(|(_, item)| *item)
    }

    /// What to call it to a user.
    pub(in crate::run) fn step_name(&self) -> &str {
        step_name(&self.name, &self.identity, self.stack.iter().map(String::as_str))
    }

    /// Whether one of `names` is its own, or that of a call around it.
    pub(in crate::run) fn is_named_in(&self, names: &[String]) -> bool {
        [&self.name, &self.identity.tool]
            .into_iter()
            .chain(&self.stack)
            .any(|it| names.contains(it))
    }
}

/// The tool that the work `name` is part of; else the innermost function of `stack`; else `name`.
pub(super) fn step_name<'a>(
    name: &'a str,
    identity: &'a Identity,
    stack: impl Iterator<Item = &'a str>,
) -> &'a str {
    if !identity.tool.is_empty() {
        &identity.tool
    } else if identity.kind == WorkKind::Call {
        name
    } else {
        stack.filter(|frame| *frame != name).last().unwrap_or(name)
    }
}
