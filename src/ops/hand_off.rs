//! What the next agent needs to know of a session: `agentlog context`.

use super::context::Context;
use super::review::PlanChoice;
use super::warnings;
use crate::error::Result;
use crate::review::hand_off_that_fits;
pub(crate) use crate::review::{DEFAULT_HAND_OFF_BYTES, HandOff};
use crate::session::SessionChoice;

/// What to ask of [`hand_off`].
pub(crate) struct HandOffRequest {
    pub(crate) session: SessionChoice,
    /// The plan that gives the goal and the boundaries.
    pub(crate) plan: PlanChoice,
    /// The most that the answer may take as JSON.
    pub(crate) max_bytes: usize,
}

impl HandOffRequest {
    /// A request with an empty plan and the default size.
    pub(crate) fn new(session: SessionChoice) -> Self {
        Self { session, plan: PlanChoice::Empty, max_bytes: DEFAULT_HAND_OFF_BYTES }
    }
}

/// Lists a session's trusted outputs, open problems and failed repairs. It writes nothing.
pub(crate) fn hand_off(context: &mut Context<'_>, request: &HandOffRequest) -> Result<HandOff> {
    hand_off_fitting(context, request, &|_| true)
}

/// Like [`hand_off`], for a caller that shows it in another form than JSON.
///
/// The answer is made smaller until `fits` accepts it, or nothing more can be left out.
pub(crate) fn hand_off_fitting(
    context: &mut Context<'_>,
    request: &HandOffRequest,
    fits: &dyn Fn(&HandOff) -> bool,
) -> Result<HandOff> {
    let session = context.open(&request.session)?;
    let store = context.store();
    let plan = request.plan.load(store)?;
    warnings::of_trust(context.observer, &session);
    hand_off_that_fits(store, session, &plan, request.max_bytes, fits)
}
