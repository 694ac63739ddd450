//! Gives each stage of a session a verdict, and repairs what is wrong if asked to.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::context::Context;
use super::observer::Observer;
use super::warnings;
use crate::error::Result;
pub(crate) use crate::review::{AgentKind, AgentOverrides, ReviewReport};
use crate::review::{Patch, Plan, ReviewLoop, ReviewOptions};
use crate::session::SessionChoice;
use crate::store::Store;

/// The names that a plan is looked for under, in order.
const PLAN_FILES: [&str; 2] = ["review.toml", "jobs.toml"];

/// What to ask of [`review`].
pub(crate) struct ReviewRequest {
    pub(crate) session: SessionChoice,
    pub(crate) plan: PlanChoice,
    pub(crate) overrides: PlanOverrides,
    pub(crate) execution: ExecutionOptions,
    pub(crate) repair: RepairOptions,
    /// Whether to review units that already have a verdict, and to reuse no step in a repair.
    pub(crate) again: bool,
}

/// Which plan to follow.
#[derive(Clone, Default)]
pub(crate) enum PlanChoice {
    /// A plan that declares nothing.
    #[default]
    Empty,
    /// `review.toml` or `jobs.toml` in the current folder, or else an empty plan.
    InCurrentFolder,
    File(PathBuf),
}

/// Settings that take the place of the plan's own.
#[derive(Clone, Default)]
pub(crate) struct PlanOverrides {
    pub(crate) reviewer: AgentOverrides,
    pub(crate) max_tokens: Option<u64>,
    pub(crate) max_repairs: Option<usize>,
}

/// How to run the pipeline's commands.
#[derive(Clone, Default)]
pub(crate) struct ExecutionOptions {
    /// The interpreter to use in place of the recorded or the default one.
    pub(crate) python: Option<PathBuf>,
    /// Whether to reuse results that only pickle's protocol can rebuild.
    pub(crate) pickle: bool,
    /// Whether to run commands and repairs that came from another store.
    pub(crate) allow_foreign: bool,
}

/// Whether to repair faults, and what to do with the repairs.
#[derive(Clone, Default)]
pub(crate) struct RepairOptions {
    /// Whether to repair root causes. Giving a patch implies it.
    pub(crate) repair: bool,
    /// Files of unified diffs, which are tried before the repairer is asked.
    pub(crate) patches: Vec<PathBuf>,
    /// Whether to write the repaired sources and outputs over the user's files, once all is trusted.
    pub(crate) apply: bool,
}

/// Reviews a session, and repairs its root causes in forks if the request says so.
///
/// It goes on with a review that was cut short. Each thing that it starts is reported as progress.
pub(crate) fn review(context: &mut Context<'_>, request: &ReviewRequest) -> Result<ReviewReport> {
    let session_id = context.session_id(&request.session)?;
    let store = context.store();
    let plan = request.overrides.applied_to(request.plan.load(store)?);
    let options = ReviewOptions {
        again: request.again,
        ..request.repair.added_to(request.execution.to_review_options())?
    };
    let (report, session) = with_progress(context.observer, |progress| {
        let mut review = ReviewLoop::open(store, &session_id, &plan, &options, progress)?;
        Ok((review.run()?, review.into_session()))
    })?;
    warnings::of_trust(context.observer, &session);
    Ok(report)
}

/// Calls `work` with a function that reports a line of progress to `observer`.
pub(super) fn with_progress<T>(
    observer: &mut dyn Observer,
    work: impl FnOnce(&dyn Fn(&str)) -> Result<T>,
) -> Result<T> {
    let observer = RefCell::new(observer);
    work(&|doing| observer.borrow_mut().activity(doing))
}

impl PlanChoice {
    pub(super) fn load(&self, store: &Store) -> Result<Plan> {
        let path = match self {
            Self::Empty => None,
            Self::InCurrentFolder => {
                PLAN_FILES.into_iter().map(Path::new).find(|path| path.is_file())
            }
            Self::File(path) => Some(path.as_path()),
        };
        tracing::debug!(?path, "loading the plan");
        Plan::load(store, path)
    }
}

impl PlanOverrides {
    pub(super) fn applied_to(&self, mut plan: Plan) -> Plan {
        plan.reviewer.override_with(self.reviewer.clone());
        plan.limits.tokens = self.max_tokens.unwrap_or(plan.limits.tokens);
        plan.limits.repairs = self.max_repairs.unwrap_or(plan.limits.repairs);
        plan
    }
}

impl ExecutionOptions {
    pub(super) fn to_review_options(&self) -> ReviewOptions {
        let Self { python, pickle, allow_foreign } = self.clone();
        ReviewOptions { python, pickle, allow_foreign, ..ReviewOptions::default() }
    }
}

impl RepairOptions {
    /// Whether faults are to be repaired.
    pub(crate) fn is_requested(&self) -> bool {
        self.repair || !self.patches.is_empty()
    }

    /// Reads the patches, and sets the options that concern repairs.
    pub(super) fn added_to(&self, options: ReviewOptions) -> Result<ReviewOptions> {
        let patches = self.patches.iter().map(|path| Patch::read(path)).collect::<Result<_>>()?;
        Ok(ReviewOptions { repair: self.is_requested(), patches, apply: self.apply, ..options })
    }
}
