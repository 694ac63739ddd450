//! What bears on a session's trust and is not in its log yet: the policy in the settings, and
//! trust that an ancestor withdrew after the fork left it.

use std::borrow::Cow;
use std::cell::LazyCell;

use foldhash::HashSet;

use super::folding::fold_from;
use crate::error::{Error, ErrorKind, Result};
use crate::event::own::VerdictsLost;
use crate::event::{Digest, Event, EventHash, Policy, SessionId};
use crate::fold::{Graph, Trust, Withdrawal, Withdrawals};
use crate::store::{History, Segment, SessionStorage, Store};

/// The last events of the ancestors that are known to have recorded nothing since they were forked.
pub(super) type QuietAncestors = HashSet<Option<EventHash>>;

/// What a session's log lacks. Reading applies it, and the next judge, fork, run or archive records it.
#[derive(Default)]
pub(crate) struct Pending {
    /// The policy in the settings, unless the log has it already. With none there, the log's stays.
    pub(crate) policy: Option<Policy>,
    /// Why the settings could not be read, so that any policy in them is not applied.
    pub(crate) settings_error: Option<Error>,
    pub(crate) inheritance: Inheritance,
    /// Whether the store has only the start of the session, so that its later verdicts are unknown.
    pub(crate) is_prefix: bool,
}

/// What a fork's ancestors said of its inherited steps, after it left them.
#[derive(Clone, Default)]
pub(crate) struct Inheritance {
    /// The verdicts and outcomes that lower trust, in the order to copy them.
    pub(crate) withdrawn: Vec<Withdrawal>,
    /// One for each ancestor whose later events are damaged, and so may hide a withdrawal.
    pub(crate) lost: Vec<VerdictsLost>,
}

impl Pending {
    /// Reads the settings, and what the ancestors of `history` have recorded since.
    pub(super) fn find(store: &Store, history: &History, recorded: &Graph) -> Result<Self> {
        Self::find_unless_quiet(store, history, recorded, &mut QuietAncestors::default())
    }

    /// Like [`Pending::find`], without reading the ancestors in `quiet`, to which it adds.
    pub(super) fn find_unless_quiet(
        store: &Store,
        history: &History,
        recorded: &Graph,
        quiet: &mut QuietAncestors,
    ) -> Result<Self> {
        let (policy, settings_error) = match store.policy() {
            Ok(policy) => (unless_recorded(policy, recorded), None),
            Err(error) => (None, Some(error)),
        };
        let forks = history.segments().filter_map(|segment| segment.fork.as_ref());
        let salvages: Vec<_> = forks.filter(|fork| fork.salvage && !fork.moved).collect();
        let was_salvaged =
            |ancestor: &Segment| salvages.iter().any(|fork| fork.parent == ancestor.session);
        let ancestors = history.ancestors();
        let inheritance =
            Inheritance::after(store, ancestors, was_salvaged, recorded, policy.as_ref(), quiet)?;
        let is_prefix = store.storage_of(history.session())? == Some(SessionStorage::Prefix);
        Ok(Self { policy, settings_error, inheritance, is_prefix })
    }

    /// Forgets what the log has gained since this was found.
    pub(super) fn drop_recorded(&mut self, recorded: &Graph) {
        self.policy = unless_recorded(self.policy.take(), recorded);
        self.inheritance.withdrawn.retain(|withdrawal| !recorded.has_copy_of(withdrawal));
        self.inheritance.lost.retain(|loss| !is_recorded(loss, recorded));
    }

    /// The graph as it will be once all this is recorded; `None` if nothing is pending.
    pub(super) fn applied_to(&self, recorded: &Graph) -> Result<Option<Graph>> {
        if self.policy.is_none() && self.inheritance.is_empty() {
            return Ok(None);
        }
        let mut graph = recorded.clone();
        self.policy.iter().for_each(|policy| graph.adopt(policy));
        self.inheritance.withdrawn.iter().try_for_each(|withdrawal| graph.withdraw(withdrawal))?;
        self.inheritance.lost.iter().for_each(|loss| graph.doubt_inherited(loss));
        Ok(Some(graph))
    }
}

impl Inheritance {
    pub(crate) fn is_empty(&self) -> bool {
        self.withdrawn.is_empty() && self.lost.is_empty()
    }

    /// What the sessions of `segments` withdrew from the steps of `recorded`, after those segments
    /// end. `policy` is one that will be recorded before the withdrawals are.
    ///
    /// An ancestor that `was_salvaged` counts as damaged even where this store has only its valid
    /// start, as after a restore.
    pub(super) fn after(
        store: &Store,
        segments: &[Segment],
        was_salvaged: impl Fn(&Segment) -> bool,
        recorded: &Graph,
        policy: Option<&Policy>,
        quiet: &mut QuietAncestors,
    ) -> Result<Self> {
        // Most ancestors say nothing more, so trust is worked out only once one does.
        let before = LazyCell::new(|| {
            let mut graph = Cow::Borrowed(recorded);
            policy.into_iter().for_each(|policy| graph.to_mut().adopt(policy));
            // Past a rule that this version does not know, there is no trust to withdraw.
            Trust::of(&graph).ok().map(|trust| (graph, trust))
        });
        let (mut withdrawals, mut lost) = (None, Vec::new());
        for ancestor in segments {
            let mut has_later_events = false;
            let take_in = |event: Event<'_>| {
                has_later_events = true;
                if let Some((graph, trust)) = &*before {
                    withdrawals
                        .get_or_insert_with(|| Withdrawals::new(graph, trust))
                        .take_in(event);
                }
            };
            let is_whole = match quiet.contains(&ancestor.end.head) {
                true => Ok(true),
                false => store.events_after(ancestor, take_in),
            };
            if matches!(is_whole, Ok(true)) && !has_later_events {
                quiet.insert(ancestor.end.head);
            }
            match is_whole {
                Ok(true) if has_later_events || !was_salvaged(ancestor) => {}
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                _ => lost.push(VerdictsLost::new(ancestor.session.clone(), ancestor.end.next_seq)),
            }
            withdrawals.iter_mut().for_each(Withdrawals::end_ancestor);
        }
        lost.retain(|loss| !is_recorded(loss, recorded));
        Ok(Self { withdrawn: withdrawals.map(Withdrawals::finish).unwrap_or_default(), lost })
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

fn is_recorded(loss: &VerdictsLost, recorded: &Graph) -> bool {
    recorded.damaged_ancestors().any(|(ancestor, _)| ancestor == loss.ancestor.as_str())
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
    digest_of_heads(history, policy, |session| Some(store.summary(session).ok()?.head))
}

/// Like [`trust_inputs_digest`], where `head_of` gives the last event of a session.
pub(super) fn digest_of_heads(
    history: &History,
    policy: Option<&Policy>,
    mut head_of: impl FnMut(&SessionId) -> Option<EventHash>,
) -> Digest {
    let ancestors = history.ancestors().iter();
    let heads = ancestors.filter_map(|ancestor| head_of(&ancestor.session)).chain([history.head()]);
    let heads = Digest::of(&heads.flat_map(|head| head.0).collect::<Vec<_>>());
    Digest::of(serde_json::json!([heads, policy]).to_string().as_bytes())
}
