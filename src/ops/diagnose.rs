//! Why a session went wrong, and which ways of working succeed over a whole store.

use serde::Serialize;

use super::context::Context;
use super::steps::{Step, StepSource};
use super::warnings;
use crate::analysis::{self, Diagnosis, SuccessPatterns};
use crate::error::Result;
use crate::session::SessionChoice;

/// What to ask of [`diagnose`].
pub(crate) struct DiagnoseRequest {
    pub(crate) session: SessionChoice,
}

/// What stands out in a session, and the step to review first.
#[derive(Serialize)]
pub(crate) struct DiagnoseAnswer {
    #[serde(flatten)]
    pub(crate) diagnosis: Diagnosis,
    /// The step that the diagnosis names in `review_first`.
    #[serde(skip)]
    pub(crate) step_to_review: Option<Step>,
}

/// Looks for clusters of failures, loops, misjudged plans and unusual figures in a session.
pub(crate) fn diagnose(
    context: &mut Context<'_>,
    request: &DiagnoseRequest,
) -> Result<DiagnoseAnswer> {
    let store = context.store();
    let source = StepSource::new(store, context.open(&request.session)?)?;
    warnings::of_trust(context.observer, source.session());
    let diagnosis = analysis::diagnose(store, source.session(), source.trust())?;
    let step_to_review = diagnosis.review_first.as_ref().map(|first| source.step(first.step));
    Ok(DiagnoseAnswer { diagnosis, step_to_review })
}

/// Ranks the store's combinations of agents, ways of delegating and counts of iterations by how
/// often they succeeded.
pub(crate) fn success_patterns(context: &mut Context<'_>) -> Result<SuccessPatterns> {
    analysis::success_patterns(context.store())
}
