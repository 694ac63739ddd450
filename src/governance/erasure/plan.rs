//! What an erasure would take, what stands in its way, and what it would leave.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::matching::TextSearch;
use super::mentions::Mention;
use super::quotes::{MAX_ITEMS, items_quoting};
use crate::error::{ErrorKind, Result};
use crate::event::{ContentId, Event, SessionId, Timestamp};
use crate::store::{self, Content, History, SharedScan, Store};

/// The items of content that an erasure is asked to take.
pub(crate) struct ErasureScope {
    /// Each with its size, for an item whose record in the packs is lost.
    pub(crate) ids: BTreeMap<ContentId, u64>,
    /// Whether to also take the items that repeat the text of one of them.
    pub(crate) with_quotes: bool,
    /// If set, an item is spared if any session names it other than this one and its forks.
    pub(crate) only_of: Option<SessionId>,
}

/// What an erasure would do. Making a plan changes nothing.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct ErasurePlan {
    /// The items to erase, each with its size. Those that are erased already are left out.
    pub(crate) items: BTreeMap<ContentId, u64>,
    pub(crate) sessions: Vec<AffectedSession>,
    /// The store's own archives that hold any of the items.
    pub(crate) archives: Vec<String>,
    /// Why the erasure must not go ahead: a hold, a retention rule, or damage that may hide a hold.
    pub(crate) blockers: Vec<String>,
    /// Other items that repeat one of the items, and that stay.
    pub(crate) quoted_in: BTreeSet<ContentId>,
    /// Whether the items were too many to look for others that repeat them.
    pub(crate) quotes_not_searched: bool,
    /// Items that stay because other sessions use them.
    pub(crate) shared: BTreeSet<ContentId>,
    /// Files and folders outside the store that are known to hold a copy.
    pub(crate) out_of_reach: BTreeSet<String>,
}

/// A session whose history names items that are to be erased.
#[derive(Serialize, JsonSchema)]
pub(crate) struct AffectedSession {
    pub(crate) session_id: SessionId,
    /// How many of the items it names.
    pub(crate) items: usize,
    /// How many events of its history name them.
    pub(crate) events: u64,
}

/// What one session's history has to do with the items of a plan.
struct SessionUse {
    session_id: SessionId,
    /// The session's ancestors, and the session itself.
    lineage: Vec<SessionId>,
    is_held: bool,
    items: BTreeMap<ContentId, ItemUse>,
}

/// How a history uses one item.
#[derive(Default)]
struct ItemUse {
    /// The latest time of an event that names it.
    last_named_at: Option<Timestamp>,
    /// How many events name it. An event that names several items counts only for the first.
    events: u64,
}

impl ErasurePlan {
    /// Plans an erasure, which takes the items' copies too. It reads every session and every
    /// archive of the store.
    pub(crate) fn of(store: &Store, scope: &ErasureScope) -> Result<Self> {
        let mut plan = Self::default();
        let mut content = store.content();
        plan.add_items_and_copies(&mut content, &scope.ids.keys().copied().collect())?;
        // An item whose record is lost can still be in a block or an archive, and can be restored.
        for (&id, &size) in &scope.ids {
            if !plan.items.contains_key(&id) && content.metadata(id)?.is_none() {
                plan.items.insert(id, size);
            }
        }
        plan.quotes_not_searched = plan.items.len() > MAX_ITEMS;
        let mut quoting = BTreeSet::new();
        if !plan.quotes_not_searched {
            quoting = items_quoting(&mut content, &plan.items)?;
        }
        if scope.with_quotes {
            plan.add_items_and_copies(&mut content, &quoting)?;
        } else {
            plan.quoted_in = quoting;
        }
        Self::with_sessions(plan, store, scope.only_of.as_ref())
    }

    /// Plans the erasure of these items under any of their ids, whoever uses them. Their copies stay.
    pub(super) fn keeping_copies(store: &Store, ids: &BTreeSet<ContentId>) -> Result<Self> {
        let mut plan = Self::default();
        plan.add_items(&mut store.content(), ids)?;
        Self::with_sessions(plan, store, None)
    }

    /// Plans the erasure of the items that `search` found.
    pub(crate) fn of_text(store: &Store, search: &TextSearch) -> Result<Self> {
        let mut plan = Self::keeping_copies(store, &search.items())?;
        // A copy that could not be recorded would be lost.
        for AffectedSession { session_id, .. } in &plan.sessions {
            let is_damaged = search.damaged_sessions.contains(session_id);
            if !is_damaged && let Err(error) = store.history(session_id)?.require_head() {
                plan.blockers.push(format!("session {session_id} cannot record it: {error}"));
            }
        }
        Ok(plan)
    }

    /// Completes a `plan` that has its items. With `only_of`, it spares what other sessions use.
    fn with_sessions(mut plan: Self, store: &Store, only_of: Option<&SessionId>) -> Result<Self> {
        let uses = plan.find_uses(store)?;
        if let Some(owner) = only_of {
            plan.spare_shared(&uses, owner);
        }
        let keep_for = store.config()?.keep_for;
        for mut session in uses {
            session.items.retain(|id, _| plan.items.contains_key(id));
            if !session.items.is_empty() {
                plan.add_session(store, session, keep_for);
            }
        }
        plan.add_archives(store)?;
        if !plan.items.is_empty() {
            plan.out_of_reach.extend(store.temporary_folders()?);
        }
        tracing::debug!(
            items = plan.items.len(),
            sessions = plan.sessions.len(),
            blockers = plan.blockers.len(),
            "planned an erasure"
        );
        Ok(plan)
    }

    /// Adds each of `ids` that the store knows, and any other id that it has for the same bytes.
    ///
    /// Equal bytes have several ids if they were salted in different stores, and then restored here.
    fn add_items(&mut self, content: &mut Content, ids: &BTreeSet<ContentId>) -> Result<()> {
        for id in ids {
            let Some(item) = content.metadata(*id)? else { continue };
            let (size, digest) = (item.size, item.digest);
            let same_bytes = match digest {
                Some(digest) => content.ids_of(digest)?,
                None => vec![*id],
            };
            for id in same_bytes {
                if !content.is_erased(id)? {
                    self.items.insert(id, size);
                }
            }
        }
        Ok(())
    }

    /// Like [`ErasurePlan::add_items`], and adds the copies that stand for them.
    fn add_items_and_copies(
        &mut self,
        content: &mut Content,
        ids: &BTreeSet<ContentId>,
    ) -> Result<()> {
        self.add_items(content, ids)?;
        let mut copies = BTreeSet::new();
        for id in ids.iter().chain(self.items.keys()) {
            copies.extend(content.remaining_copies(*id)?.iter().map(|copy| copy.id));
        }
        self.add_items(content, &copies)
    }

    /// For each erased item whose copy is among the items, that copy. Whatever keeps the original
    /// has to keep the copy.
    fn copies_by_original(&self, store: &Store) -> Result<BTreeMap<ContentId, ContentId>> {
        let (mut content, mut copies) = (store.content(), BTreeMap::new());
        for (original, _) in content.all_links()? {
            let copy = content.copy_of(original)?.filter(|copy| self.items.contains_key(&copy.id));
            copies.extend(copy.map(|copy| (original, copy.id)));
        }
        Ok(copies)
    }

    /// Reads how each session uses the items.
    ///
    /// A damaged session that names one blocks the erasure, since there may be a hold past the damage.
    fn find_uses(&mut self, store: &Store) -> Result<Vec<SessionUse>> {
        let mut uses = Vec::new();
        let mut histories = store.histories();
        let copies = self.copies_by_original(store)?;
        let item_for = |id| self.items.contains_key(&id).then_some(id).or(copies.get(&id).copied());
        let mut mentions = SharedScan::new(|event| Mention::in_event(event, item_for));
        for session_id in store.sessions()? {
            let mut session = SessionUse::new(session_id);
            let history = histories.open(&session.session_id);
            match history.and_then(|history| session.read(&history, &mut mentions)) {
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                Err(error) if !session.items.is_empty() => self.blockers.push(format!(
                    "session {} names it, and must be restored or moved out of the store first: {error}",
                    session.session_id
                )),
                _ => {}
            }
            uses.push(session);
        }
        Ok(uses)
    }

    /// Takes out the items that a session uses which is neither `owner` nor a fork of it.
    fn spare_shared(&mut self, uses: &[SessionUse], owner: &SessionId) {
        let unrelated = uses.iter().filter(|session| !session.lineage.contains(owner));
        self.shared = unrelated.flat_map(|session| session.items.keys()).copied().collect();
        self.items.retain(|id, _| !self.shared.contains(id));
    }

    /// Adds a session that names some of the items, with whatever it puts in the way.
    fn add_session(&mut self, store: &Store, session: SessionUse, keep_for: Option<Duration>) {
        let session_id = &session.session_id;
        if session.is_held {
            self.blockers.push(format!("session {session_id} is under a legal hold"));
        }
        if let Some(until) = keep_for.and_then(|keep_for| session.must_keep_until(keep_for)) {
            let period = Timestamp::from_millis(until)
                .map_or("for ever".to_owned(), |time| format!("until {time}"));
            self.blockers
                .push(format!("session {session_id} must keep it {period}, by retention.keep_for"));
        }
        self.out_of_reach.extend(store.copies_of(session_id));
        self.sessions.push(AffectedSession {
            items: session.items.len(),
            events: session.items.values().map(|item| item.events).sum(),
            session_id: session.session_id,
        });
    }

    /// Lists the store's archives that hold any of the items, or that cannot be read.
    fn add_archives(&mut self, store: &Store) -> Result<()> {
        for path in store.archive_files()? {
            if !self.items.is_empty() && store.archive_holds(&path, &self.items).unwrap_or(true) {
                self.archives.push(path.display().to_string());
            }
        }
        Ok(())
    }
}

impl SessionUse {
    fn new(session_id: SessionId) -> Self {
        Self { session_id, lineage: Vec::new(), is_held: false, items: BTreeMap::new() }
    }

    /// Reads the session's history. After an error, it has what came before the failure.
    fn read(
        &mut self,
        history: &History,
        mentions: &mut SharedScan<Mention, impl FnMut(Event<'_>) -> Option<Mention>>,
    ) -> Result<()> {
        self.lineage = history.segments().map(|segment| segment.session.clone()).collect();
        mentions.scan(history, |seq, mention| match mention {
            // A fork does not inherit a hold.
            Mention::Hold { held } if seq >= history.own().start.next_seq => self.is_held = *held,
            Mention::Use { ids, time } => {
                for (position, id) in ids.iter().enumerate() {
                    let item = self.items.entry(*id).or_default();
                    item.last_named_at = item.last_named_at.max(Some(*time));
                    item.events += u64::from(position == 0);
                }
            }
            // To be copied does not start a new period of retention.
            Mention::Copies { ids, .. } => {
                for id in ids {
                    self.items.entry(*id).or_default();
                }
            }
            Mention::Hold { .. } | Mention::Erasure(_) => {}
        })
    }

    /// When the items will have been kept for `keep_for`, in Unix milliseconds, unless that is past.
    fn must_keep_until(&self, keep_for: Duration) -> Option<i64> {
        let last_named_at = self.items.values().filter_map(|item| item.last_named_at).max()?;
        let keep_for_ms = i64::try_from(keep_for.as_millis()).unwrap_or(i64::MAX);
        let until = last_named_at.millis().saturating_add(keep_for_ms);
        (until > store::now().millis()).then_some(until)
    }
}
