//! The strict check behind `status --require-trusted`: any doubt about a step is a refusal.

use crate::error::{Error, Result};
use crate::fold::{Seq, State};
use crate::session::OpenSession;

/// Refuses unless `step` is a trusted boundary, in a log that is whole and lacks no withdrawal.
///
/// `session` must have been opened with no cache, so that every event was checked.
pub(crate) fn require_trusted(session: &OpenSession, step: Seq) -> Result<()> {
    session.history.require_head()?;
    session.history.require_signed_length()?;
    session.require_settings()?;
    let trust = session.trust()?;
    let (graph, id, pending) = (&session.graph, session.id(), session.pending());
    let short = graph.hash(step).short();
    let why = format!("`agentlog why {short} -s {id}` says why");
    let (reason, hint) = match trust.state(step) {
        _ if !graph.is_step(step) => {
            ("it is no step".to_owned(), "`agentlog status --steps` lists the steps".to_owned())
        }
        _ if !graph.is_live(step) => ("it is no longer live".to_owned(), why),
        // Passing vouches for the log too, and whoever is handed it would not see these withdrawals.
        _ if !pending.inheritance.withdrawn.is_empty() => (
            "an ancestor has withdrawn trust since the fork".to_owned(),
            format!("`agentlog judge --from-ancestors -s {id}` copies that in"),
        ),
        // Settings that are looser than the log's own policy must not open the gate.
        State::Trusted if session.state_in_log_alone(step)? != State::Trusted => (
            "the policy in its log does not admit the verdicts behind it".to_owned(),
            "have one of that policy's judges judge the step".to_owned(),
        ),
        State::Trusted => return Ok(()),
        state if pending.policy.is_some() => {
            (format!("it is {state} under the policy in config.toml"), why)
        }
        state => (format!("it is {state}"), why),
    };
    Err(Error::refused(format!("{short} is not trusted: {reason}")).hint(hint))
}
