//! Why a session went wrong, and which ways of working succeed over a whole store.

use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use super::selection::{SessionFilter, select_whole};
use super::steps::{Step, StepSource};
use super::warnings;
use crate::analysis::signals::{SignalKind, Signals};
use crate::analysis::{self, Diagnosis, SuccessPatterns};
use crate::error::{Error, Result};
use crate::session::{HOW_TO_KEEP, SessionChoice};
use crate::text::counted;

/// What to ask of [`diagnose`].
pub(crate) struct DiagnoseRequest {
    pub(crate) session: SessionChoice,
    /// The kinds of signal that the session must not have.
    pub(crate) fail_on: Vec<SignalKind>,
}

/// What stands out in a session, and the step to review first.
#[derive(Serialize, JsonSchema)]
pub(crate) struct DiagnoseAnswer {
    #[serde(flatten)]
    pub(crate) diagnosis: Diagnosis,
    /// The step that the diagnosis names in `review_first`.
    #[serde(skip)]
    pub(crate) step_to_review: Option<Step>,
    /// Why the session does not pass the gate in `fail_on`, if it does not.
    #[serde(skip)]
    pub(crate) gate_failure: Option<Error>,
}

/// Looks in a session for unresolved failures, unsupported claims and corrections, and for loops,
/// misjudged plans and unusual figures.
pub(crate) fn diagnose(
    context: &mut Context<'_>,
    request: &DiagnoseRequest,
) -> Result<DiagnoseAnswer> {
    let store = context.store();
    let source = StepSource::new(store, context.open(&request.session)?)?;
    warnings::of_trust(context.observer, source.session());
    let diagnosis = analysis::diagnose(store, source.session(), source.trust())?;
    let step_to_review = diagnosis.review_first.as_ref().map(|first| source.step(first.step));
    let gate_failure = gate_failure(&diagnosis.signals, &request.fail_on);
    Ok(DiagnoseAnswer { diagnosis, step_to_review, gate_failure })
}

/// The refusal for a session that has a `forbidden` kind of signal, or may have one that cannot be seen.
fn gate_failure(signals: &Signals, forbidden: &[SignalKind]) -> Option<Error> {
    let found: Vec<_> = (SignalKind::ALL.into_iter())
        .filter(|kind| forbidden.contains(kind) && signals.count(*kind) > 0)
        .map(|kind| kind.counted(signals.count(kind)))
        .collect();
    if !found.is_empty() {
        return Some(Error::refused(format!("the session has {}", found.join(", "))));
    }
    (!forbidden.is_empty() && signals.unread_steps > 0).then(|| {
        let steps = counted(signals.unread_steps, "step");
        Error::refused(format!("the gate cannot tell: the content of {steps} is not there"))
            .hint(HOW_TO_KEEP)
    })
}

/// Ranks combinations of agents, ways of delegating and counts of iterations by how often they
/// succeeded, in the sessions that `filter` leaves.
pub(crate) fn success_patterns(
    context: &mut Context<'_>,
    filter: &SessionFilter,
) -> Result<SuccessPatterns> {
    let chosen = select_whole(context, filter)?;
    analysis::success_patterns(context.store(), chosen)
}
