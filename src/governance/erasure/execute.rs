//! Carries out an erasure, and finishes one that was cut short.
//!
//! An erasure is first written down in the store, and each of its steps can safely be taken twice.
//! So after a crash, the next run takes them all again.

use std::collections::{BTreeMap, BTreeSet};

use super::matching::{ErasedText, Examined, TextSearch, examine};
use super::mentions::Mention;
use super::plan::ErasurePlan;
use super::record::record_in_session;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::event::own::CopyLink;
use crate::event::{ContentId, ContentRef, SessionId};
use crate::governance::attribution::Attribution;
use crate::store::{PendingErasure, SharedScan, Store, StoredItem};
use crate::text::counted;

/// The copy of each item that has one.
type Copies = BTreeMap<ContentId, ContentRef>;

/// What came of following an erasure that was made elsewhere.
#[derive(Default)]
pub(crate) struct FollowedErasure {
    pub(crate) items_erased: u64,
    /// Why items were kept, or what else could not be done.
    pub(crate) warnings: Vec<String>,
}

/// Erases the items of `plan`, and records who did and why in each session that names one.
///
/// Refuses a plan that has a blocker. Returns the problems that did not stop it, such as a damaged
/// session in which the erasure could not be recorded.
pub(crate) fn erase(
    store: &Store,
    plan: &ErasurePlan,
    by: &str,
    reason: &str,
) -> Result<Vec<Error>> {
    erase_and_record(store, plan, by, reason, BTreeSet::new(), || Ok(Copies::new()))
}

/// Like [`erase`], for the items in which `search` found `text`. They get copies without it.
///
/// All that needs the text is done before the erasure begins, so that it is never written down.
pub(crate) fn erase_text(
    store: &Store,
    plan: &ErasurePlan,
    text: &ErasedText,
    search: &TextSearch,
    by: &str,
    reason: &str,
) -> Result<Vec<Error>> {
    text.require_absent_from(by, reason)?;
    erase_and_record(store, plan, by, reason, BTreeSet::new(), || {
        let copies = stage_copies(store, plan, text, search);
        let copies = copies.inspect_err(|_| drop(store.discard_staged_copies()))?;
        for (path, copy) in &search.file_copies {
            store.replace_side_file(path, copy.as_deref())?;
        }
        store.remove_half_written_copies()?;
        store.forget_temporary_folders(|path| text.is_in(path))?;
        store.forget_cache()?;
        // A torn write leaves bytes that are in no item, and so were not searched. The erasure of
        // any item takes those too.
        if plan.items.is_empty() {
            store.content().purge(&plan.items)?;
        }
        Ok(copies)
    })
}

/// Makes the copies, and keeps them in the store's file for them.
fn stage_copies(
    store: &Store,
    plan: &ErasurePlan,
    text: &ErasedText,
    search: &TextSearch,
) -> Result<Copies> {
    let mut copies = Copies::new();
    if search.copied.is_empty() {
        return Ok(copies);
    }
    let (mut content, mut staged) = (store.content(), store.stage_copies()?);
    for (&id, &size) in plan.items.iter().filter(|(id, _)| search.copied.contains(id)) {
        let item = content.read_original(&ContentRef { id, size, masked: false })?;
        let StoredItem::Present(bytes) = item else {
            return Err(Error::refused(
                "nothing was erased: another erasure took some of the items",
            )
            .hint("give the command again"));
        };
        if let Examined::Copy { bytes, .. } = examine(text, &bytes) {
            copies.insert(id, staged.add(&bytes)?);
        }
    }
    staged.finish()?;
    // The same bytes may have another id, under which they were not kept.
    add_other_ids(store, plan, copies)
}

/// Gives each of `copies` also to the items of `plan` that are other ids for its original's bytes.
fn add_other_ids(store: &Store, plan: &ErasurePlan, mut copies: Copies) -> Result<Copies> {
    let mut content = store.content();
    for (id, copy) in copies.clone() {
        if let Some(digest) = content.metadata(id)?.and_then(|item| item.digest) {
            for other in content.ids_of(digest)?.iter().filter(|id| plan.items.contains_key(id)) {
                copies.entry(*other).or_insert(copy);
            }
        }
    }
    Ok(copies)
}

/// The copies that have come from another store for the items of `plan`.
fn received_copies(store: &Store, plan: &ErasurePlan) -> Result<Copies> {
    let (mut content, mut copies) = (store.content(), Copies::new());
    for id in plan.items.keys() {
        let mut remaining = content.remaining_copies(*id)?.into_iter();
        copies
            .extend(remaining.find(|copy| !plan.items.contains_key(&copy.id)).map(|it| (*id, it)));
    }
    add_other_ids(store, plan, copies)
}

/// Erases here the items that are erased in `source`, an archive or a remote.
///
/// If any of them has to be kept here, all stay, and a warning says why. The sessions in `shared`
/// get no event for it, since every machine that has them would write a different one.
pub(crate) fn follow_erasure(
    store: &Store,
    ids: impl Iterator<Item = ContentId>,
    by: &str,
    source: &str,
    shared: BTreeSet<SessionId>,
) -> Result<FollowedErasure> {
    let not_yet_erased = known_and_not_erased(store, ids)?;
    if not_yet_erased.is_empty() {
        return Ok(FollowedErasure::default());
    }
    let plan = ErasurePlan::keeping_copies(store, &not_yet_erased)?;
    if let Some(blocker) = plan.blockers.first() {
        let items = counted(plan.items.len(), "item");
        let warning = format!("{source} calls {items} erased, which this store keeps: {blocker}");
        return Ok(FollowedErasure { items_erased: 0, warnings: vec![warning] });
    }
    let copies = received_copies(store, &plan)?;
    // The source's address could hold the very text that the copies are without.
    let place =
        if copies.is_empty() { excerpt(source).to_string() } else { "another store".into() };
    let reason = format!("it is erased in {place}");
    let problems = erase_and_record(store, &plan, by, &reason, shared, || Ok(copies))?;
    Ok(FollowedErasure {
        items_erased: plan.items.len() as u64,
        warnings: problems.iter().map(Error::to_string).collect(),
    })
}

/// Finishes an erasure that was cut short. Returns its problems, or `None` if there was none.
pub(crate) fn finish_erasure(store: &Store) -> Result<Option<Vec<Error>>> {
    if !store.is_erasing() && !store.has_staged_copies() {
        return Ok(None);
    }
    let _lock = store.lock_erasures()?;
    // The erasure may have been running in another process, which has now finished it.
    let was_erasing = store.is_erasing();
    resume_unfinished(store).map(|problems| was_erasing.then_some(problems))
}

/// Those of `ids` that the store knows, and has not erased.
fn known_and_not_erased(
    store: &Store,
    ids: impl Iterator<Item = ContentId>,
) -> Result<BTreeSet<ContentId>> {
    let mut content = store.content();
    let mut found = BTreeSet::new();
    for id in ids {
        if content.metadata(id)?.is_some() && !content.is_erased(id)? {
            found.insert(id);
        }
    }
    Ok(found)
}

/// Like [`erase`], but records nothing in the sessions in `shared`.
///
/// `prepare` runs under the lock, just before the erasure begins, and gives the items' copies.
fn erase_and_record(
    store: &Store,
    plan: &ErasurePlan,
    by: &str,
    reason: &str,
    shared: BTreeSet<SessionId>,
    prepare: impl FnOnce() -> Result<Copies>,
) -> Result<Vec<Error>> {
    if let Some(blocker) = plan.blockers.first() {
        return Err(Error::refused(format!("nothing was erased: {blocker}"))
            .hint("--dry-run lists all that stands in the way; `agentlog hold --release` lifts a hold, and with a REF or --all, --keep-shared spares what other sessions use"));
    }
    let Attribution { by, reason } = Attribution::checked(store, by, reason)?;
    let _lock = store.lock_erasures()?;
    let mut problems = resume_unfinished(store)?;
    if store.is_erasing() {
        return Err(stays_unfinished());
    }
    let copies = prepare()?;
    if !plan.items.is_empty() {
        let erasure = PendingErasure { by, reason, items: plan.items.clone(), copies, shared };
        store.begin_erasure(&erasure)?;
        problems.extend(complete(store, &erasure)?);
    }
    Ok(problems)
}

/// Completes the erasure that the store has written down, if any. The caller holds the lock.
///
/// If a hold has been placed since it began, the items that have no tombstone yet are kept.
fn resume_unfinished(store: &Store) -> Result<Vec<Error>> {
    let Some(mut erasure) = store.unfinished_erasure()? else {
        return store.discard_staged_copies().map(|()| Vec::new());
    };
    tracing::info!(items = erasure.items.len(), "finishing an erasure that was cut short");
    let remaining = ErasurePlan::keeping_copies(store, &erasure.items.keys().copied().collect())?;
    let Some(blocker) = remaining.blockers.first() else { return complete(store, &erasure) };
    erasure.items.retain(|id, _| !remaining.items.contains_key(id));
    erasure.copies.retain(|id, _| erasure.items.contains_key(id));
    let mut problems = complete(store, &erasure)?;
    problems.push(Error::refused(format!("an erasure that was cut short is given up: {blocker}")));
    Ok(problems)
}

/// Takes every step of an erasure that has begun, and then marks it as ended.
///
/// It stays unfinished while damage keeps a copy from being recorded, so that the copy is not lost.
fn complete(store: &Store, erasure: &PendingErasure) -> Result<Vec<Error>> {
    remove_content(store, erasure)?;
    // Damage in one session or archive must not keep the content in all the others.
    let mut problems = Vec::new();
    let mut tolerate_damage = |outcome: Result<()>, consequence: &str| {
        match outcome {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Io => {
                return Err(error.at("the erasure is not finished"));
            }
            Err(error) => problems.push(error.at(consequence)),
        }
        Ok(())
    };
    // Writing to an archived session brings it back for a moment, which must not make it current.
    let mut keeping_current = store.reopen();
    keeping_current.keep_current();
    let item_for = |id| erasure.items.contains_key(&id).then_some(id);
    let mut mentions = SharedScan::new(|event| Mention::in_event(event, item_for));
    let mut links = BTreeMap::new();
    for session in store.sessions()?.iter().filter(|session| !erasure.shared.contains(session)) {
        let recorded = record_in_session(&keeping_current, session, erasure, &mut mentions);
        let recorded = recorded.map(|held| links.extend(held.iter().map(|it| (it.ids(), *it))));
        tolerate_damage(recorded, &format!("the erasure is not recorded in {session}"))?;
    }
    let unrecorded = link_copies(store, erasure, &links.into_values().collect::<Vec<_>>())?;
    for path in store.archive_files()? {
        let scrubbed = keeping_current.scrub_archive(&path, &erasure.items);
        tolerate_damage(scrubbed, "an archive may still hold the content")?;
    }
    store.forget_unpacked();
    if !unrecorded.is_empty() {
        if !problems.is_empty() {
            problems.push(stays_unfinished());
            return Ok(problems);
        }
        // No session uses them, and no later erasure of their originals would reach them.
        store.content().purge(&unrecorded)?;
    }
    store.end_erasure()?;
    tracing::debug!(items = erasure.items.len(), problems = problems.len(), "erased");
    Ok(problems)
}

fn stays_unfinished() -> Error {
    Error::refused("an erasure stays unfinished, since a damaged session cannot record its copies")
        .hint("mend or remove what `agentlog verify` names, and run `agentlog erase --finish`")
}

/// Lets readers find the copies, now that the logs hold `links`. Returns the copies that no log
/// records, each with its size.
fn link_copies(
    store: &Store,
    erasure: &PendingErasure,
    links: &[CopyLink],
) -> Result<BTreeMap<ContentId, u64>> {
    if erasure.copies.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut content = store.content();
    content.link_copies(links)?;
    let linked: BTreeSet<_> = content.all_links()?.into_iter().map(|(_, copy)| copy).collect();
    let unlinked = erasure.copies.values().filter(|copy| !linked.contains(&copy.id));
    Ok(unlinked.map(|copy| (copy.id, copy.size)).collect())
}

/// Writes a tombstone for each item, so that no restore or pull can add it again, and stores the
/// copies. Then it removes each item's bytes and all that was derived from its digest.
fn remove_content(store: &Store, erasure: &PendingErasure) -> Result<()> {
    let mut content = store.content();
    content.write_tombstones(&erasure.items)?;
    store.store_copies(&mut content, erasure)?;
    store.forget_derived(&mut content, &erasure.items)?;
    content.purge(&erasure.items)
}
