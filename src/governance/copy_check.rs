//! Checks that the store leads from an erased item to a copy only where a log says so.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, ErrorKind, Result};
use crate::event::own::{ContentCopied, CopyLink};
use crate::event::{ContentId, Event};
use crate::store::Store;
use crate::text::counted;

/// Compares the links in the packs with those in the events that it is shown.
pub(super) struct CopyCheck {
    /// The copies that the packs give each original.
    in_packs: BTreeMap<ContentId, Vec<ContentId>>,
    /// The ids of the original and the copy of each link in those events.
    in_logs: BTreeSet<(ContentId, ContentId)>,
    /// The originals of `in_packs` that those events name.
    named: BTreeSet<ContentId>,
}

/// What a [`CopyCheck`] found.
#[derive(Default)]
pub(super) struct CheckedCopies {
    /// How many of the items that the events use are read as a copy.
    pub(super) copies: u64,
    pub(super) warning: Option<String>,
    pub(super) damage: Option<Error>,
}

impl CopyCheck {
    pub(super) fn new(store: &Store) -> Result<Self> {
        let mut in_packs = BTreeMap::<_, Vec<_>>::new();
        for (original, copy) in store.content().all_links()? {
            in_packs.entry(original).or_default().push(copy);
        }
        Ok(Self { in_packs, in_logs: BTreeSet::new(), named: BTreeSet::new() })
    }

    pub(super) fn step(&mut self, event: Event<'_>) {
        self.in_logs.extend(ContentCopied::links(event).iter().map(CopyLink::ids));
        if !self.in_packs.is_empty() {
            let ids = event.content().map(|(_, item)| item.id);
            self.named.extend(ids.filter(|id| self.in_packs.contains_key(id)));
        }
    }

    pub(super) fn finish(self, store: &Store) -> Result<CheckedCopies> {
        let (mut content, mut checked) = (store.content(), CheckedCopies::default());
        let copies_in_packs = |id: &ContentId| self.in_packs.get(id).map_or(&[][..], Vec::as_slice);
        // A copy that has a copy of its own is no item of any step.
        let all_copies: BTreeSet<_> = self.in_packs.values().flatten().collect();
        let mut unexplained = BTreeSet::new();
        for original in &self.named {
            if content.copy_of(*original)?.is_none() {
                continue;
            }
            checked.copies += u64::from(!all_copies.contains(original));
            let (mut seen, mut to_visit) = (BTreeSet::new(), vec![*original]);
            while let Some(id) = to_visit.pop() {
                for copy in copies_in_packs(&id) {
                    let is_followed =
                        content.has_bytes(*copy)? || content.copy_of(*copy)?.is_some();
                    if is_followed && !self.in_logs.contains(&(id, *copy)) {
                        unexplained.insert((id, *copy));
                    }
                    to_visit.extend(seen.insert(*copy).then_some(*copy));
                }
            }
        }
        remove_recorded(store, &mut unexplained)?;
        checked.damage = unexplained.first().map(|(original, copy)| {
            Error::damaged(format!(
                "the store gives {copy} as the copy of the erased item {original}, and no log says so ({} such)",
                unexplained.len()
            ))
            .hint("restore or pull the session that records it, or take the copy with `agentlog erase --id`")
        });
        let mut unlinked = 0_usize;
        for (original, copy) in &self.in_logs {
            let is_lacking = !copies_in_packs(original).contains(copy);
            unlinked += usize::from(is_lacking && content.is_erased(*original)?);
        }
        checked.warning = (unlinked > 0).then(|| {
            format!(
                "the log gives a copy for {}, which the store does not lead to yet; finish the erasure, or repeat the pull or the restore",
                counted(unlinked, "erased item")
            )
        });
        Ok(checked)
    }
}

/// Takes out of `links` those that any log of the store holds. Equal content is stored once, so one
/// session can read a copy that another records.
fn remove_recorded(store: &Store, links: &mut BTreeSet<(ContentId, ContentId)>) -> Result<()> {
    if links.is_empty() {
        return Ok(());
    }
    for session in store.sessions()? {
        let read = store.read_despite_damage(&session, |event| {
            for link in ContentCopied::links(event) {
                links.remove(&link.ids());
            }
        });
        match read {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
