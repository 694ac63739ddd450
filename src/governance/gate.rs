//! Whether a step can be relied on, with no benefit of the doubt.

use crate::error::{Error, Result};
use crate::fold::{Seq, State};
use crate::session::{Inheritance, View, pending_policy};
use crate::store::Store;

/// `view` must have been read with no cache.
pub(crate) fn require_trusted(store: &Store, view: &View, step: Seq) -> Result<()> {
    view.history.require_head()?;
    view.history.require_signed_length()?;
    let (graph, session, trust) = (&view.graph, view.session(), view.trust()?);
    let (short, inheritance) = (graph.hash(step).short(), Inheritance::of(store, view, &trust)?);
    let why = format!("`agentlog why {short} -s {session}` says why");
    let under_settings =
        pending_policy(store, view)?.map(|policy| view.trust_under(&policy)).transpose()?;
    let (reason, hint) = match trust.state(step) {
        _ if !graph.is_step(step) => {
            ("it is no step".to_owned(), "`agentlog status --steps` lists the steps".to_owned())
        }
        _ if !graph.is_live(step) => ("it is no longer live".to_owned(), why),
        State::Trusted if !inheritance.withdrawn.is_empty() => (
            "an ancestor has withdrawn trust since the fork".to_owned(),
            format!("`agentlog judge --from-ancestors -s {session}` copies that in"),
        ),
        State::Trusted if !inheritance.unreadable.is_empty() => (
            "an ancestor is damaged, and may have withdrawn trust".to_owned(),
            "`agentlog verify` names the damage".to_owned(),
        ),
        State::Trusted if under_settings.is_some_and(|it| it.state(step) != State::Trusted) => (
            "the policy in config.toml does not admit the verdicts behind it".to_owned(),
            "have one of its judges judge the step".to_owned(),
        ),
        State::Trusted => return Ok(()),
        state => (format!("it is {state}"), why),
    };
    Err(Error::refused(format!("{short} is not trusted: {reason}")).hint(hint))
}
