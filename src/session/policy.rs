//! Brings the policy in the settings into a session's log, where alone it has an effect.

use super::open::View;
use crate::error::Result;
use crate::event::{Drafter, Policy};
use crate::store::{self, Residence, Store};

/// The policy in the settings, unless the log has it already. With none there, the log's stays.
pub(crate) fn pending_policy(store: &Store, view: &View) -> Result<Option<Policy>> {
    Ok(store.config()?.policy.filter(|policy| *policy != view.graph.policy().unwrap_or_default()))
}

/// Leaves `view` at the new head. A read-only session is left as it is.
pub(crate) fn adopt_policy(store: &Store, view: &mut View) -> Result<()> {
    pending_policy(store, view)?.map_or(Ok(()), |policy| record_policy(store, view, &policy))
}

pub(crate) fn record_policy(store: &Store, view: &mut View, policy: &Policy) -> Result<()> {
    if store.require(view.session())? != Residence::Live {
        return Ok(());
    }
    view.history.require_head()?;
    // The store's own patterns could mask a public key.
    let draft = Drafter::new(<_>::default()).own(&policy.to_event(), store::now())?;
    store.writer(view.session()).append(&[draft])?.all()?;
    view.advance(store.history(view.session())?)
}
