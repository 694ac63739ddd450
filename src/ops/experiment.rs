//! Compares ways of showing a run to a reviewer, by what they cost and what they repair.

use super::context::Context;
use super::review::{ExecutionOptions, PlanChoice, PlanOverrides, with_progress};
use crate::error::Result;
use crate::event::SessionId;
use crate::review::experiment::Experiment;
pub(crate) use crate::review::experiment::{Arm, ExperimentResults, Spread};
use crate::session::SessionChoice;

/// What to ask of [`experiment`].
pub(crate) struct ExperimentRequest {
    /// The capture: a session of `agentlog run` that nobody has judged.
    pub(crate) session: SessionChoice,
    pub(crate) plan: PlanChoice,
    /// The arms to run. Empty means [`Arm::DEFAULT`].
    pub(crate) arms: Vec<Arm>,
    /// How many times to run each arm.
    pub(crate) repeat: u32,
    /// Whether `graph_selected` keeps its verdicts across a repair.
    pub(crate) carry_verdicts: bool,
    /// What the names of its sessions start with. The default is made from the capture's.
    pub(crate) name: Option<SessionId>,
    pub(crate) overrides: PlanOverrides,
    pub(crate) execution: ExecutionOptions,
}

/// Runs each arm in forks of the capture, and has a blind judge score where they end.
///
/// It goes on with an experiment of the same name. The current session stays the current one.
pub(crate) fn experiment(
    context: &mut Context<'_>,
    request: &ExperimentRequest,
) -> Result<ExperimentResults> {
    let capture = context.session_id(&request.session)?;
    let mut store = context.store().reopen();
    store.keep_current();
    let plan = request.overrides.applied_to(request.plan.load(&store)?);
    let name = match &request.name {
        Some(name) => name.clone(),
        None if request.carry_verdicts => format!("{capture}-exp").parse()?,
        None => format!("{capture}-exp-no-carry").parse()?,
    };
    let chosen = if request.arms.is_empty() { &Arm::DEFAULT[..] } else { &request.arms };
    let experiment = Experiment {
        capture,
        name,
        arms: Arm::ALL.into_iter().filter(|arm| chosen.contains(arm)).collect(),
        repeat: request.repeat,
        carry_verdicts: request.carry_verdicts,
        options: request.execution.to_review_options(),
    };
    with_progress(context.observer, |progress| experiment.run(&store, &plan, progress))
}
