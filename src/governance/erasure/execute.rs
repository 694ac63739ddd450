//! Carries out an erasure, and finishes one that was cut short.
//!
//! An erasure is first written down in the store, and each of its steps can safely be taken twice.
//! So after a crash, the next run takes them all again.

use std::collections::BTreeSet;

use serde_json::json;

use super::mentions::Mention;
use super::plan::{ErasurePlan, ErasureScope};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::event::{
    ContentId, ContentRef, Draft, Drafter, Event, Kind, Masker, Payload, SessionId,
};
use crate::governance::attribution::Attribution;
use crate::store::{self, PendingErasure, SessionStorage, SharedScan, Store};
use crate::text::counted;

/// The most items that one `content_erased` names, which keeps it well under an event's size limit.
const MAX_ITEMS_PER_EVENT: usize = 2000;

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
    erase_and_record(store, plan, by, reason, BTreeSet::new())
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
    let plan = ErasurePlan::of(store, &ErasureScope::exactly(not_yet_erased))?;
    if let Some(blocker) = plan.blockers.first() {
        let items = counted(plan.items.len(), "item");
        let warning = format!("{source} calls {items} erased, which this store keeps: {blocker}");
        return Ok(FollowedErasure { items_erased: 0, warnings: vec![warning] });
    }
    let reason = format!("it is erased in {}", excerpt(source));
    let problems = erase_and_record(store, &plan, by, &reason, shared)?;
    Ok(FollowedErasure {
        items_erased: plan.items.len() as u64,
        warnings: problems.iter().map(Error::to_string).collect(),
    })
}

/// Finishes an erasure that was cut short. Returns its problems, or `None` if there was none.
pub(crate) fn finish_erasure(store: &Store) -> Result<Option<Vec<Error>>> {
    if !store.is_erasing() {
        return Ok(None);
    }
    let _lock = store.lock_erasures()?;
    // The erasure may have been running in another process, which has now finished it.
    store.is_erasing().then(|| resume_unfinished(store)).transpose()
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
fn erase_and_record(
    store: &Store,
    plan: &ErasurePlan,
    by: &str,
    reason: &str,
    shared: BTreeSet<SessionId>,
) -> Result<Vec<Error>> {
    if let Some(blocker) = plan.blockers.first() {
        return Err(Error::refused(format!("nothing was erased: {blocker}"))
            .hint("--dry-run lists all that stands in the way, and --keep-shared spares what other sessions use"));
    }
    let Attribution { by, reason } = Attribution::checked(store, by, reason)?;
    let _lock = store.lock_erasures()?;
    let mut problems = resume_unfinished(store)?;
    if !plan.items.is_empty() {
        let erasure = PendingErasure { by, reason, items: plan.items.clone(), shared };
        store.begin_erasure(&erasure)?;
        problems.extend(complete(store, &erasure)?);
    }
    Ok(problems)
}

/// Completes the erasure that the store has written down, if any. The caller holds the lock.
///
/// If a hold has been placed since it began, the items that have no tombstone yet are kept.
fn resume_unfinished(store: &Store) -> Result<Vec<Error>> {
    let Some(mut erasure) = store.unfinished_erasure()? else { return Ok(Vec::new()) };
    tracing::info!(items = erasure.items.len(), "finishing an erasure that was cut short");
    let scope = ErasureScope::exactly(erasure.items.keys().copied().collect());
    let remaining = ErasurePlan::of(store, &scope)?;
    let Some(blocker) = remaining.blockers.first() else { return complete(store, &erasure) };
    erasure.items.retain(|id, _| !remaining.items.contains_key(id));
    let mut problems = complete(store, &erasure)?;
    problems.push(Error::refused(format!("an erasure that was cut short is given up: {blocker}")));
    Ok(problems)
}

/// Takes every step of an erasure that has begun, and then marks it as ended.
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
    let mut mentions = SharedScan::new(|event| Mention::in_event(event, &erasure.items));
    for session in store.sessions()?.iter().filter(|session| !erasure.shared.contains(session)) {
        let recorded = record_in_session(&keeping_current, session, erasure, &mut mentions);
        tolerate_damage(recorded, &format!("the erasure is not recorded in {session}"))?;
    }
    for path in store.archive_files()? {
        let scrubbed = keeping_current.scrub_archive(&path, &erasure.items);
        tolerate_damage(scrubbed, "an archive may still hold the content")?;
    }
    store.forget_unpacked();
    store.end_erasure()?;
    tracing::debug!(items = erasure.items.len(), problems = problems.len(), "erased");
    Ok(problems)
}

/// Writes a tombstone for each item, so that no restore or pull can add it again, and then removes
/// its bytes and all that was derived from its digest.
fn remove_content(store: &Store, erasure: &PendingErasure) -> Result<()> {
    let mut content = store.content();
    content.write_tombstones(&erasure.items)?;
    store.forget_derived(&mut content, &erasure.items)?;
    content.purge(&erasure.items)
}

/// Appends `content_erased` for the items that the session names and does not yet record as erased.
fn record_in_session(
    store: &Store,
    session: &SessionId,
    erasure: &PendingErasure,
    mentions: &mut SharedScan<Mention, impl FnMut(Event<'_>) -> Option<Mention>>,
) -> Result<()> {
    let history = store.history(session)?;
    let residence = store.require(session)?;
    let (mut named, mut recorded) = (BTreeSet::<ContentId>::new(), BTreeSet::new());
    mentions.scan(&history, |_, mention| match mention {
        Mention::Use { ids, .. } => named.extend(ids),
        Mention::Erasure(ids) => recorded.extend(ids),
        Mention::Hold { .. } => {}
    })?;
    let unrecorded: Vec<_> = named.difference(&recorded).copied().collect();
    // A prefix belongs to another store, and the fork that needs it gets the event.
    if unrecorded.is_empty() || residence == SessionStorage::Prefix {
        return Ok(());
    }
    history.require_head()?;
    let drafts =
        unrecorded.chunks(MAX_ITEMS_PER_EVENT).map(|ids| content_erased_event(erasure, ids));
    store.append_even_if_archived(session, &drafts.collect::<Result<Vec<_>>>()?)
}

/// Drafts a `content_erased` that names `ids` as its items `1`, `2` and so on.
fn content_erased_event(erasure: &PendingErasure, ids: &[ContentId]) -> Result<Draft> {
    let data = json!({ "by": erasure.by, "reason": erasure.reason });
    let line = json!({ "event": Kind::ContentErased.name(), "data": data });
    // The store's own patterns were masked when the erasure began.
    let mut draft = Drafter::new(Masker::default()).own(&line, store::now())?;
    for (number, &id) in (1_usize..).zip(ids) {
        let size = erasure.items.get(&id).copied().unwrap_or(0);
        let item = ContentRef { id, size, masked: false };
        draft.links_mut().content.push(Payload::naming(&number.to_string(), item));
    }
    Ok(draft)
}
