//! What an erasure would take, what stands in its way, and what it would leave.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::AhoCorasick;
use serde::Serialize;

use super::hold::hold_in;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::event::{ContentId, ContentRef, Kind, SessionId, Timestamp};
use crate::fold::Seq;
use crate::session::OpenSession;
use crate::store::{self, Content, History, Store, Stored};

/// A shorter text turns up by chance, and a longer one is looked for by its middle.
const QUOTE_BYTES: std::ops::RangeInclusive<usize> = 12..=200;
const MAX_QUOTED: usize = 1000;

pub(crate) struct ErasureScope {
    pub(crate) ids: BTreeSet<ContentId>,
    /// Also take the items that repeat one of them.
    pub(crate) with_quotes: bool,
    /// Spare the items that a session names which is neither this one nor a fork of it.
    pub(crate) only_of: Option<SessionId>,
}

#[derive(Serialize)]
pub(crate) struct AffectedSession {
    pub(crate) session_id: SessionId,
    pub(crate) items: usize,
    /// How many events of its history name them.
    pub(crate) events: u64,
}

#[derive(Default, Serialize)]
pub(crate) struct ErasurePlan {
    /// Each with its size.
    pub(crate) items: BTreeMap<ContentId, u64>,
    pub(crate) sessions: Vec<AffectedSession>,
    /// The store's own archives that hold any.
    pub(crate) archives: Vec<String>,
    pub(crate) blockers: Vec<String>,
    /// Other items that repeat one of them, and that stay.
    pub(crate) quoted_in: BTreeSet<ContentId>,
    /// Items that stay because other sessions use them.
    pub(crate) shared: BTreeSet<ContentId>,
    /// Files and folders outside the store that are known to hold a copy.
    pub(crate) out_of_reach: BTreeSet<String>,
}

/// The content of an event and its amendments: all of it, or the item called `name`.
pub(crate) fn items_of_event(
    view: &OpenSession,
    seq: Seq,
    name: Option<&str>,
) -> Result<BTreeSet<ContentId>> {
    let events = view.with_amendments(seq)?;
    let all = events.iter().flat_map(|event| event.get().content());
    let ids: BTreeSet<_> =
        all.filter(|(its, _)| name.is_none_or(|name| its == name)).map(|(_, it)| it.id).collect();
    if ids.is_empty() {
        let (short, what) = (
            view.graph.hash(seq).short(),
            name.map_or(String::new(), |it| format!(" called `{}`", excerpt(it))),
        );
        return Err(Error::refused(format!("{short} has no content{what}")).hint(format!(
            "`agentlog show {short}` lists its content; what is in an event itself cannot be erased"
        )));
    }
    Ok(ids)
}

/// Of the session's own events: what it inherits belongs to its ancestors.
pub(crate) fn items_of_session(history: &History) -> Result<BTreeSet<ContentId>> {
    let mut ids = BTreeSet::new();
    history.scan_from(&mut history.own_start(), |event| {
        ids.extend(event.content().map(|(_, item)| item.id));
        Ok(())
    })?;
    Ok(ids)
}

/// What one history has to do with the items.
#[derive(Default)]
struct Use {
    /// For each item, when it was last named and by how many events.
    items: BTreeMap<ContentId, (Option<Timestamp>, u64)>,
    is_held: bool,
    lineage: Vec<SessionId>,
}

impl ErasurePlan {
    pub(crate) fn of(store: &Store, selection: &ErasureScope) -> Result<Self> {
        let (mut plan, mut content) = (Self::default(), store.content());
        plan.take(&mut content, &selection.ids)?;
        plan.quoted_in = quotes(&mut content, &plan.items)?;
        if selection.with_quotes {
            let quotes = std::mem::take(&mut plan.quoted_in);
            plan.take(&mut content, &quotes)?;
        }
        let mut uses = Vec::new();
        for session in store.sessions()? {
            let mut found = Use::default();
            match found.read(store, &session, &plan.items) {
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                // Past the damage there may be a hold.
                Err(error) if !found.items.is_empty() => plan
                    .blockers
                    .push(format!("session {session} names it, and must be restored or moved out of the store first: {error}")),
                _ => {}
            }
            uses.push((session, found));
        }
        if let Some(owner) = &selection.only_of {
            let strangers = uses.iter().filter(|(_, found)| !found.lineage.contains(owner));
            plan.shared = strangers.flat_map(|(_, found)| found.items.keys()).copied().collect();
            plan.items.retain(|id, _| !plan.shared.contains(id));
        }
        let keep_for = store.config()?.keep_for;
        for (session, mut found) in uses {
            found.items.retain(|id, _| plan.items.contains_key(id));
            if !found.items.is_empty() {
                plan.add_session(store, session, &found, keep_for);
            }
        }
        for path in store.shelved_files()?.into_iter().filter(|_| !plan.items.is_empty()) {
            plan.archives.extend(
                store
                    .archive_holds(&path, &plan.items)
                    .unwrap_or(true)
                    .then(|| path.display().to_string()),
            );
        }
        Ok(plan)
    }

    /// After a restore, equal bytes can have several ids, and all of those go.
    fn take(&mut self, content: &mut Content, ids: &BTreeSet<ContentId>) -> Result<()> {
        for id in ids {
            let Some((size, digest)) = content.describe(*id)? else { continue };
            let twins = digest.map(|digest| content.ids_of(digest)).transpose()?;
            for id in twins.unwrap_or(vec![*id]) {
                if !content.is_erased(id)? {
                    self.items.insert(id, size);
                }
            }
        }
        Ok(())
    }

    fn add_session(
        &mut self,
        store: &Store,
        session: SessionId,
        found: &Use,
        keep_for: Option<std::time::Duration>,
    ) {
        if found.is_held {
            self.blockers.push(format!("session {session} is under a legal hold"));
        }
        let latest = found.items.values().filter_map(|(time, _)| *time).max();
        let until = latest.zip(keep_for).map(|(time, floor)| {
            time.millis().saturating_add(floor.as_millis().try_into().unwrap_or(i64::MAX))
        });
        if let Some(until) = until.filter(|until| *until > store::now().millis()) {
            let date = Timestamp::from_millis(until)
                .map_or("for ever".to_owned(), |time| format!("until {time}"));
            self.blockers
                .push(format!("session {session} must keep it {date}, by retention.keep_for"));
        }
        self.out_of_reach.extend(store.copies_of(&session));
        let events = found.items.values().map(|(_, count)| count).sum();
        self.sessions.push(AffectedSession {
            session_id: session,
            items: found.items.len(),
            events,
        });
    }
}

impl Use {
    fn read(
        &mut self,
        store: &Store,
        session: &SessionId,
        wanted: &BTreeMap<ContentId, u64>,
    ) -> Result<()> {
        let history = store.history(session)?;
        self.lineage = history.segments().map(|segment| segment.session.clone()).collect();
        history.scan(|event| {
            self.is_held = hold_in(event, session).unwrap_or(self.is_held);
            let named =
                event.content().map(|(_, item)| item.id).filter(|id| wanted.contains_key(id));
            for (at, id) in named.filter(|_| event.kind() != Kind::ContentErased).enumerate() {
                let (time, count) = self.items.entry(id).or_default();
                (*time, *count) = (Some(event.timestamp()).max(*time), *count + u64::from(at == 0));
            }
            Ok(())
        })
    }
}

/// The other items that hold the text of one of these, as it is or as a JSON string.
fn quotes(content: &mut Content, items: &BTreeMap<ContentId, u64>) -> Result<BTreeSet<ContentId>> {
    let (mut needles, mut found) = (Vec::new(), BTreeSet::new());
    for (id, size) in items.iter().filter(|_| items.len() <= MAX_QUOTED) {
        let Stored::Present(bytes) =
            content.read(&ContentRef { id: *id, size: *size, masked: false })?
        else {
            continue;
        };
        let text = str::from_utf8(&bytes).unwrap_or_default().trim();
        let start = text.floor_char_boundary(text.len().saturating_sub(*QUOTE_BYTES.end()) / 2);
        let middle = &text[start..text.floor_char_boundary(start + QUOTE_BYTES.end())];
        if middle.len() >= *QUOTE_BYTES.start() {
            let quoted = serde_json::Value::from(middle).to_string();
            needles.extend([middle.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
        }
    }
    if let Some(search) = AhoCorasick::new(&needles).ok().filter(|_| !needles.is_empty()) {
        content.each_present(|id, bytes| {
            found.extend((!items.contains_key(&id) && search.is_match(bytes)).then_some(id))
        })?;
    }
    Ok(found)
}
