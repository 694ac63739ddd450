//! Erases content from a whole store, and leaves every log whole.
//!
//! An erasure is noted first, and each of its steps can be taken twice, so the next run finishes one
//! that was cut short.

mod hold;
mod plan;

use std::collections::BTreeSet;

use serde_json::json;

pub(crate) use self::hold::{set_hold, share_hold};
pub(crate) use self::plan::{ErasurePlan, ErasureScope, items_of_event, items_of_session};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::event::{ContentId, ContentRef, Drafter, Kind, Payload, SessionId};
use crate::store::{self, Erasure, Residence, Store};
use crate::text::counted;

/// So that an event stays well under its limit.
const ITEMS_AN_EVENT: usize = 2000;

/// Returns what could not be done.
pub(crate) fn erase(
    store: &Store,
    plan: &ErasurePlan,
    by: &str,
    reason: &str,
) -> Result<Vec<Error>> {
    carry_out(store, plan, [by, reason], BTreeSet::new())
}

fn carry_out(
    store: &Store,
    plan: &ErasurePlan,
    [by, reason]: [&str; 2],
    shared: BTreeSet<SessionId>,
) -> Result<Vec<Error>> {
    if let Some(blocker) = plan.blockers.first() {
        return Err(Error::refused(format!("nothing was erased: {blocker}"))
            .hint("--dry-run lists all that stands in the way, and --keep-shared spares what other sessions use"));
    }
    let masker = store.config()?.masker;
    let [by, reason] =
        [by, reason].map(|text| masker.mask(text).unwrap_or_else(|| text.to_owned()));
    if by.is_empty() || reason.is_empty() || by.len() + reason.len() > 2000 {
        return Err(Error::usage("say who erases and why, in at most 2,000 bytes"));
    }
    let _lock = store.lock_erasures()?;
    let mut problems = resume(store)?;
    if !plan.items.is_empty() {
        let erasure = Erasure { by, reason, items: plan.items.clone(), shared };
        store.begin_erasure(&erasure)?;
        problems.extend(finish(store, &erasure)?);
    }
    Ok(problems)
}

/// What it would take to erase those of `ids` that are known here, and not yet erased.
fn erasure_of(store: &Store, ids: impl Iterator<Item = ContentId>) -> Result<Option<ErasurePlan>> {
    let (mut content, mut known) = (store.content(), BTreeSet::new());
    for id in ids {
        known.extend((content.describe(id)?.is_some() && !content.is_erased(id)?).then_some(id));
    }
    let selection = ErasureScope { ids: known, with_quotes: false, only_of: None };
    (!selection.ids.is_empty()).then(|| ErasurePlan::of(store, &selection)).transpose()
}

/// What came of following an erasure that was made elsewhere.
#[derive(Default)]
pub(crate) struct FollowedErasure {
    pub(crate) items_erased: u64,
    /// Why items were kept, or what else could not be done.
    pub(crate) warnings: Vec<String>,
}

/// What is erased in `source` goes from this store too, unless it has to be kept here.
/// Returns how many items went, and what the user should know.
pub(crate) fn follow_erasure(
    store: &Store,
    ids: impl Iterator<Item = ContentId>,
    by: &str,
    source: &str,
    shared: BTreeSet<SessionId>,
) -> Result<FollowedErasure> {
    let Some(plan) = erasure_of(store, ids)? else { return Ok(FollowedErasure::default()) };
    if let Some(blocker) = plan.blockers.first() {
        let count = counted(plan.items.len(), "item");
        let warning = format!("{source} calls {count} erased, which this store keeps: {blocker}");
        return Ok(FollowedErasure { items_erased: 0, warnings: vec![warning] });
    }
    let problems =
        carry_out(store, &plan, [by, &format!("it is erased in {}", excerpt(source))], shared)?;
    Ok(FollowedErasure {
        items_erased: plan.items.len() as u64,
        warnings: problems.iter().map(Error::to_string).collect(),
    })
}

/// Finishes an erasure that was cut short, and says whether there was one.
pub(crate) fn finish_erasure(store: &Store) -> Result<Option<Vec<Error>>> {
    let lock = store.is_erasing().then(|| store.lock_erasures()).transpose()?;
    lock.filter(|_| store.is_erasing()).map(|_lock| resume(store)).transpose()
}

/// A hold that was placed in the meantime saves whatever is not yet gone.
fn resume(store: &Store) -> Result<Vec<Error>> {
    let Some(mut erasure) = store.unfinished_erasure()? else { return Ok(Vec::new()) };
    let ids = erasure.items.keys().copied().collect();
    let rest = ErasurePlan::of(store, &ErasureScope { ids, with_quotes: false, only_of: None })?;
    let Some(blocker) = rest.blockers.first() else { return finish(store, &erasure) };
    erasure.items.retain(|id, _| !rest.items.contains_key(id));
    let mut problems = finish(store, &erasure)?;
    problems.push(Error::refused(format!("an erasure that was cut short is given up: {blocker}")));
    Ok(problems)
}

fn finish(store: &Store, erasure: &Erasure) -> Result<Vec<Error>> {
    let (mut content, mut digests) = (store.content(), Vec::new());
    content.bury(&erasure.items)?;
    for id in erasure.items.keys() {
        digests.extend(content.describe(*id)?.and_then(|(_, digest)| digest));
    }
    store.forget_digests(&digests)?;
    content.purge(&erasure.items)?;
    // Damage in one place must not keep the content in all the others.
    let mut problems = Vec::new();
    let mut tolerate = |outcome: Result<()>, what: String| match outcome {
        Err(error) if error.kind() == ErrorKind::Io => Err(error.at("the erasure is not finished")),
        outcome => {
            problems.extend(outcome.err().map(|error| error.at(what)));
            Ok(())
        }
    };
    let mut quiet = store.reopen();
    quiet.keep_current();
    for session in store.sessions()?.into_iter().filter(|it| !erasure.shared.contains(it)) {
        tolerate(
            record(&quiet, &session, erasure),
            format!("the erasure is not recorded in {session}"),
        )?;
    }
    for path in store.shelved_files()? {
        tolerate(
            quiet.scrub_archive(&path, &erasure.items),
            "an archive may still hold the content".into(),
        )?;
    }
    store.forget_unpacked();
    store.end_erasure().map(|()| problems)
}

/// Says who and why in the session, for each item that its history names and does not yet call erased.
fn record(store: &Store, session: &SessionId, erasure: &Erasure) -> Result<()> {
    let (history, residence) = (store.history(session)?, store.require(session)?);
    let (mut named, mut recorded) = (BTreeSet::new(), BTreeSet::new());
    history.scan(|event| {
        let ids =
            event.content().map(|(_, item)| item.id).filter(|id| erasure.items.contains_key(id));
        if event.kind() == Kind::ContentErased { &mut recorded } else { &mut named }.extend(ids);
        Ok(())
    })?;
    let unrecorded: Vec<_> = named.difference(&recorded).collect();
    // A prefix belongs to another store, and the fork that needs it has the record.
    if unrecorded.is_empty() || residence == Residence::Prefix {
        return Ok(());
    }
    history.require_head()?;
    let line = json!({ "event": Kind::ContentErased.name(), "data": { "by": erasure.by, "reason": erasure.reason } });
    let mut drafts = Vec::new();
    for chunk in unrecorded.chunks(ITEMS_AN_EVENT) {
        let draft = drafts.push_mut(Drafter::new(<_>::default()).own(&line, store::now())?);
        let naming = |(number, id): (usize, &&_)| {
            let item = ContentRef {
                id: **id,
                size: erasure.items.get(*id).copied().unwrap_or(0),
                masked: false,
            };
            Payload::naming(&number.to_string(), item)
        };
        draft.links_mut().content = (1..).zip(chunk).map(naming).collect();
    }
    store.append_even_if_archived(session, &drafts)
}
