//! Counts each call once, however many forks and copied transcripts hold it.

use foldhash::HashSet;
use indexmap::map::{IndexMap, IntoValues};

use super::total::as_seq;
use crate::event::{Digest, EventHash};
use crate::fold::{ModelCall, ModelCallsFold};

/// A call, and the session that it counts for.
pub(in crate::analysis) struct CountedCall<Owner> {
    pub(super) hash: EventHash,
    pub(in crate::analysis) call: ModelCall,
    pub(super) owner: Owner,
}

/// Gathers the calls of many sessions, each of which must be added after its parent.
///
/// `Owner` is whatever the caller knows a session by.
#[derive(Default)]
pub(in crate::analysis) struct CallCollector<Owner> {
    /// The calls of the present fork tree, which a fork may still amend.
    held: IndexMap<EventHash, CountedCall<Owner>>,
    repeat_keys: HashSet<Digest>,
}

impl<Owner: Copy> CallCollector<Owner> {
    /// Adds a history's calls from the event `first_seq` on, and its amendments to earlier ones.
    pub(in crate::analysis) fn add(
        &mut self,
        calls: &ModelCallsFold,
        first_seq: u64,
        owner: Owner,
    ) {
        let first = as_seq(first_seq);
        for (hash, call) in calls.calls() {
            let is_counted = call.seq >= first;
            if let Some(held) = self.held.get_mut(&hash) {
                if is_counted || call.amended_at >= Some(first) {
                    held.call.usage = call.usage;
                }
            } else if is_counted && call.repeat_key.is_none_or(|key| self.repeat_keys.insert(key)) {
                self.held.insert(hash, CountedCall { hash, call, owner });
            }
        }
    }

    /// Gives up the calls that it holds. Call it between fork trees, and at the end.
    pub(in crate::analysis) fn end_tree(&mut self) -> IntoValues<EventHash, CountedCall<Owner>> {
        std::mem::take(&mut self.held).into_values()
    }
}
