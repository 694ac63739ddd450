//! Removes whole sessions from a store, with the content that no other session uses.
//!
//! Unlike an erasure, it leaves no tombstones: a remote or an archive keeps its copy, and can bring
//! it back. It is first written down in the store, so that the next command can finish it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::attribution::Attribution;
use crate::error::{ErrorKind, Result};
use crate::event::own::{HoldChanged, OwnData};
use crate::event::{ContentId, EventHash, SessionId, Timestamp};
use crate::store::{self, PendingRemoval, RemovalRecord, Store};

/// Which sessions a removal is asked to take.
pub(crate) struct RemovalScope {
    pub(crate) sessions: SessionsToRemove,
    /// Whether a damaged session may go, although its damage could hide a hold.
    pub(crate) even_if_damaged: bool,
}

/// How the sessions are chosen.
pub(crate) enum SessionsToRemove {
    /// One session, and if `with_forks`, all that descend from it. They all go, or none does.
    Named { session: SessionId, with_forks: bool },
    /// Each whose last event is at least this old, unless it has to stay.
    OlderThan(Duration),
}

/// What a removal takes, or in a dry run would take.
#[derive(Default, Serialize)]
pub(crate) struct RemovalPlan {
    /// Each fork comes before its parent.
    pub(crate) sessions: Vec<SessionId>,
    /// The sessions that were asked for and stay, each with the reason.
    pub(crate) kept: BTreeMap<SessionId, String>,
    /// How many items of content are freed.
    pub(crate) items: u64,
    /// Their size in bytes, before compression.
    pub(crate) bytes: u64,
    /// How many of the sessions' items stay, because other sessions use them.
    pub(crate) shared_items: u64,
    /// Files and folders outside the store that are known to hold a copy.
    pub(crate) out_of_reach: BTreeSet<String>,
}

/// What a removal has to know of one session.
#[derive(Default)]
struct SessionFacts {
    parent: Option<SessionId>,
    /// The `seq` of its own first event, which is greater in a fork than in its parent.
    first_seq: Option<u64>,
    head: Option<EventHash>,
    events: u64,
    latest_time: Option<Timestamp>,
    is_held: bool,
    is_whole: bool,
    /// The items that it names, each with its size.
    items: BTreeMap<ContentId, u64>,
}

type FactsBySession = BTreeMap<SessionId, SessionFacts>;

/// Works out what removing `scope` would take. It changes nothing.
pub(crate) fn plan_removal(store: &Store, scope: &RemovalScope) -> Result<RemovalPlan> {
    RemovalPlan::of(store, &read_all_sessions(store)?, scope)
}

/// Removes the sessions of `scope` that may go, and records who did and why.
pub(crate) fn remove_sessions(
    store: &Store,
    scope: &RemovalScope,
    by: &str,
    reason: &str,
) -> Result<RemovalPlan> {
    let Attribution { by, reason } = Attribution::checked(store, by, reason)?;
    let _lock = store.lock_for_removal()?;
    resume_unfinished(store)?;
    let all = read_all_sessions(store)?;
    let plan = RemovalPlan::of(store, &all, scope)?;
    if plan.sessions.is_empty() {
        return Ok(plan);
    }
    let removed_at = store::now();
    let record = |session_id: &SessionId| RemovalRecord {
        session_id: session_id.clone(),
        head: all[session_id].head,
        events: all[session_id].events,
        removed_at,
        by: by.clone(),
        reason: reason.clone(),
    };
    let removal = PendingRemoval {
        sessions: plan.sessions.iter().map(record).collect(),
        items: items_of(&all, &plan.sessions),
    };
    store.begin_removal(&removal)?;
    complete(store, removal, all).map(|()| plan)
}

/// Finishes a removal that was cut short, if there is one.
pub(crate) fn finish_removal(store: &Store) -> Result<()> {
    if !store.is_removing() {
        return Ok(());
    }
    let _lock = store.lock_for_removal()?;
    resume_unfinished(store)
}

/// Completes the removal that the store has written down, if any. The caller holds the lock.
///
/// A session that has since been written to, held or forked stays.
fn resume_unfinished(store: &Store) -> Result<()> {
    let Some(mut removal) = store.unfinished_removal()? else { return Ok(()) };
    tracing::info!(sessions = removal.sessions.len(), "finishing a removal that was cut short");
    let all = read_all_sessions(store)?;
    let mut going = BTreeSet::new();
    removal.sessions.retain(|RemovalRecord { session_id, head, .. }| {
        let is_unchanged = all.get(session_id).is_none_or(|facts| facts.head == *head);
        is_unchanged
            && forks_of(&all, session_id).all(|fork| going.contains(fork))
            && going.insert(session_id.clone())
    });
    complete(store, removal, all)
}

/// Takes every step of a removal that has begun, and then marks it as ended.
fn complete(store: &Store, mut removal: PendingRemoval, mut all: FactsBySession) -> Result<()> {
    for record in &removal.sessions {
        store.remove_session_files(&record.session_id)?;
        all.remove(&record.session_id);
    }
    for id in all.values().flat_map(|staying| staying.items.keys()) {
        removal.items.remove(id);
    }
    if !removal.items.is_empty() {
        let mut content = store.content();
        store.forget_derived(&mut content, &removal.items)?;
        content.purge(&removal.items)?;
    }
    store.end_removal(&removal.sessions)
}

/// Reads each event of the store once. An archive that cannot be read is a refusal, since any item
/// could be one of its session's.
fn read_all_sessions(store: &Store) -> Result<FactsBySession> {
    let mut all = FactsBySession::new();
    for session in store.sessions()? {
        let facts = SessionFacts::read(store, &session).map_err(|error| match error.kind() {
            ErrorKind::Io => error,
            _ => error.at(format!("nothing was removed, since {session} cannot be read")),
        })?;
        all.insert(session, facts);
    }
    Ok(all)
}

impl SessionFacts {
    fn read(store: &Store, session: &SessionId) -> Result<Self> {
        let mut facts = Self::default();
        let is_whole = store.read_despite_damage(session, |event| {
            facts.items.extend(event.content().map(|(_, item)| (item.id, item.size)));
            if event.session_id() != session.as_str() {
                return;
            }
            if let Some(fork) = event.fork() {
                facts.parent = Some(fork.parent);
            }
            if let Some(change) = HoldChanged::of(event) {
                facts.is_held = change.held;
            }
            facts.first_seq.get_or_insert(event.seq());
            facts.head = Some(event.hash());
            facts.events += 1;
            facts.latest_time = facts.latest_time.max(Some(event.timestamp()));
        })?;
        Ok(Self { is_whole, ..facts })
    }

    /// Whether none of its events is younger than `age`.
    fn is_older_than(&self, age: Duration) -> bool {
        let age_ms = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
        self.latest_time.is_none_or(|time| store::now().millis() - time.millis() >= age_ms)
    }

    /// Why the session has to stay, leaving its forks aside.
    fn reason_to_stay(
        &self,
        scope: &RemovalScope,
        keep_for: Option<Duration>,
    ) -> Option<&'static str> {
        if self.is_held {
            Some("it is under a legal hold")
        } else if keep_for.is_some_and(|keep_for| !self.is_older_than(keep_for)) {
            Some("it is younger than retention.keep_for")
        } else if !self.is_whole && !scope.even_if_damaged {
            Some("it is damaged, which could hide a legal hold")
        } else {
            None
        }
    }
}

impl RemovalPlan {
    fn of(store: &Store, all: &FactsBySession, scope: &RemovalScope) -> Result<Self> {
        let mut plan = Self::default();
        let keep_for = store.config()?.keep_for;
        let mut going = BTreeSet::new();
        for session in scope.sessions.forks_first(store, all)? {
            let staying_fork = forks_of(all, session).find(|fork| !going.contains(fork));
            let reason = (all[session].reason_to_stay(scope, keep_for).map(str::to_owned))
                .or_else(|| staying_fork.map(|fork| format!("its fork {fork} stays")));
            match reason {
                Some(reason) => drop(plan.kept.insert(session.clone(), reason)),
                None => {
                    going.insert(session);
                    plan.sessions.push(session.clone());
                }
            }
        }
        if matches!(scope.sessions, SessionsToRemove::Named { .. }) && !plan.kept.is_empty() {
            return Ok(Self { kept: plan.kept, ..Self::default() });
        }
        let mut items = items_of(all, &plan.sessions);
        let staying = all.iter().filter(|(session, _)| !going.contains(session));
        for id in staying.flat_map(|(_, facts)| facts.items.keys()) {
            plan.shared_items += u64::from(items.remove(id).is_some());
        }
        let mut content = store.content();
        for (id, size) in items {
            if content.has_bytes(id)? {
                plan.items += 1;
                plan.bytes += size;
            }
        }
        plan.out_of_reach = going.iter().flat_map(|session| store.copies_of(session)).collect();
        Ok(plan)
    }
}

impl SessionsToRemove {
    /// The sessions that are meant, each fork before its parent.
    fn forks_first<'a>(
        &'a self,
        store: &Store,
        all: &'a FactsBySession,
    ) -> Result<Vec<&'a SessionId>> {
        let mut meant = Vec::new();
        match self {
            Self::Named { session, with_forks } => {
                store.require(session)?;
                let descends = |other: &&SessionId| {
                    // The bound ends a forged loop of parents.
                    let lineage =
                        std::iter::successors(Some(*other), |id| all.get(*id)?.parent.as_ref());
                    lineage.take(if *with_forks { all.len() } else { 1 }).any(|id| id == session)
                };
                meant.extend(all.keys().filter(descends));
            }
            Self::OlderThan(age) => {
                meant.extend(all.keys().filter(|session| all[*session].is_older_than(*age)));
            }
        }
        meant.sort_by_key(|session| std::cmp::Reverse(all[*session].first_seq));
        Ok(meant)
    }
}

fn forks_of<'a>(
    all: &'a FactsBySession,
    parent: &'a SessionId,
) -> impl Iterator<Item = &'a SessionId> {
    all.iter().filter(move |(_, facts)| facts.parent.as_ref() == Some(parent)).map(|(id, _)| id)
}

/// The items that any of `sessions` names, each with its size.
fn items_of(all: &FactsBySession, sessions: &[SessionId]) -> BTreeMap<ContentId, u64> {
    sessions.iter().flat_map(|session| all[session].items.clone()).collect()
}
