//! What bears on a session's trust and is not in its log yet: the policy in the settings, and
//! trust that an ancestor withdrew after the fork left it.

use std::borrow::Cow;
use std::cell::LazyCell;

use super::folding::fold_from;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Digest, Policy, SessionId};
use crate::fold::{Graph, Trust, Withdrawal, Withdrawals};
use crate::store::{History, Segment, Store};

/// What a session's log lacks. Reading applies it, and the next judge, fork, run or archive records it.
#[derive(Default)]
pub(crate) struct Pending {
    /// The policy in the settings, unless the log has it already. With none there, the log's stays.
    pub(crate) policy: Option<Policy>,
    /// Why the settings could not be read, so that any policy in them is not applied.
    pub(crate) settings_error: Option<Error>,
    pub(crate) inheritance: Inheritance,
}

/// What a fork's ancestors said of its inherited steps, after it left them.
#[derive(Clone, Default)]
pub(crate) struct Inheritance {
    /// The verdicts and outcomes that lower trust, in the order to copy them.
    pub(crate) withdrawn: Vec<Withdrawal>,
    /// Ancestors whose later events are damaged, and so may hide a withdrawal.
    pub(crate) unreadable: Vec<SessionId>,
}

impl Pending {
    /// Reads the settings, and what the ancestors of `history` have recorded since.
    pub(super) fn find(store: &Store, history: &History, recorded: &Graph) -> Result<Self> {
        let (policy, settings_error) = match store.policy() {
            Ok(policy) => (unless_recorded(policy, recorded), None),
            Err(error) => (None, Some(error)),
        };
        let inheritance =
            Inheritance::after(store, history.ancestors(), recorded, policy.as_ref())?;
        Ok(Self { policy, settings_error, inheritance })
    }

    /// Forgets what the log has gained since this was found.
    pub(super) fn drop_recorded(&mut self, recorded: &Graph) {
        self.policy = unless_recorded(self.policy.take(), recorded);
        self.inheritance.withdrawn.retain(|withdrawal| !recorded.has_copy_of(withdrawal));
    }

    /// The graph as it will be once all this is recorded; `None` if nothing is pending.
    pub(super) fn applied_to(&self, recorded: &Graph) -> Result<Option<Graph>> {
        if self.policy.is_none() && self.inheritance.withdrawn.is_empty() {
            return Ok(None);
        }
        let mut graph = recorded.clone();
        self.policy.iter().for_each(|policy| graph.adopt(policy));
        self.inheritance.withdrawn.iter().try_for_each(|withdrawal| graph.withdraw(withdrawal))?;
        Ok(Some(graph))
    }
}

impl Inheritance {
    /// What the sessions of `segments` withdrew from the steps of `recorded`, after those segments
    /// end. `policy` is one that will be recorded before the withdrawals are.
    pub(super) fn after(
        store: &Store,
        segments: &[Segment],
        recorded: &Graph,
        policy: Option<&Policy>,
    ) -> Result<Self> {
        // Most ancestors say nothing more, so trust is worked out only once one does.
        let before = LazyCell::new(|| {
            let mut graph = Cow::Borrowed(recorded);
            policy.into_iter().for_each(|policy| graph.to_mut().adopt(policy));
            // Past a rule that this version does not know, there is no trust to withdraw.
            Trust::of(&graph).ok().map(|trust| (graph, trust))
        });
        let (mut withdrawals, mut unreadable) = (None, Vec::new());
        for ancestor in segments {
            let is_whole = store.events_after(ancestor, |event| {
                if let Some((graph, trust)) = &*before {
                    withdrawals
                        .get_or_insert_with(|| Withdrawals::new(graph, trust))
                        .take_in(event);
                }
            });
            match is_whole {
                Ok(true) => {}
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                _ => unreadable.push(ancestor.session.clone()),
            }
            withdrawals.iter_mut().for_each(Withdrawals::end_ancestor);
        }
        Ok(Self { withdrawn: withdrawals.map(Withdrawals::finish).unwrap_or_default(), unreadable })
    }

    /// What `moved` withdrew from the steps of `graph` in its own log, which once ended that history.
    pub(super) fn in_moved_log(graph: &Graph, moved: &History) -> Result<Self> {
        let trust = Trust::of(graph)?;
        let mut withdrawals = Withdrawals::new(graph, &trust);
        fold_from(moved, &mut moved.own_start(), &mut withdrawals)?;
        withdrawals.end_ancestor();
        Ok(Self { withdrawn: withdrawals.take_all(), ..Self::default() })
    }
}

/// `policy`, unless it is the one in force in `recorded`.
pub(super) fn unless_recorded(policy: Option<Policy>, recorded: &Graph) -> Option<Policy> {
    policy.filter(|policy| *policy != recorded.policy().unwrap_or_default())
}

/// A digest of all that a session's states depend on: its head, the heads of its ancestors, any of
/// which may withdraw trust, and `policy`, which is the one in the settings.
pub(crate) fn trust_inputs_digest(
    store: &Store,
    history: &History,
    policy: Option<&Policy>,
) -> Digest {
    let ancestors = history.ancestors().iter();
    let summaries = ancestors.filter_map(|ancestor| store.summary(&ancestor.session).ok());
    let heads = summaries.map(|summary| summary.head).chain([history.head()]);
    let heads = Digest::of(&heads.flat_map(|head| head.0).collect::<Vec<_>>());
    Digest::of(serde_json::json!([heads, policy]).to_string().as_bytes())
}
