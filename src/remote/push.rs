//! Sends sessions, each after its ancestors, and each item before the events that name it.

use std::collections::{BTreeMap, BTreeSet};

use super::items::Items;
use super::pieces::{Header, PIECE_BYTES, RemoteLog, SESSIONS};
use super::{Change, Progress, Remote, Report, Transferred, diverged, held_back, numbered_name};
use crate::error::{Error, Result};
use crate::event::{ContentId, ContentRef, MAX_EVENT_BYTES, SessionId};
use crate::store::{Content, Histories, History, Residence, Store};

pub(super) const CHECKPOINTS: &str = "checkpoints";

struct Pusher<'a> {
    store: &'a Store,
    histories: Histories<'a>,
    remote: &'a Remote,
    with_content: bool,
    logs: BTreeMap<SessionId, Vec<u64>>,
    checkpoints: BTreeMap<SessionId, Vec<u64>>,
    items: Items<'a>,
    content: Content,
    tombstones: BTreeSet<ContentId>,
    report: Report,
}

/// The items that the session's own events name. It checks each of those events.
pub(super) fn items_of(history: &History) -> Result<BTreeMap<ContentId, ContentRef>> {
    let mut items = BTreeMap::new();
    history.scan_from(&mut history.own_start(), |event| {
        items.extend(event.content().map(|(_, item)| (item.id, item)));
        Ok(())
    })?;
    Ok(items)
}

/// Whatever was erased here is erased on the remote too, in whichever session it is.
pub(crate) fn push(
    store: &Store,
    remote: &Remote,
    sessions: &[SessionId],
    with_content: bool,
    progress: Progress<'_>,
) -> Result<Report> {
    remote.prepare()?;
    let mut pusher = Pusher {
        store,
        histories: store.histories(),
        remote,
        with_content,
        logs: remote.numbered(SESSIONS)?,
        checkpoints: remote.numbered(CHECKPOINTS)?,
        items: Items::list(remote)?,
        content: store.content(),
        tombstones: store.content().tombstones()?,
        report: Report::default(),
    };
    let held: Vec<_> =
        pusher.tombstones.iter().copied().filter(|id| pusher.items.holds(id)).collect();
    pusher.report.content_erased += pusher.items.erase(held)?;
    let mut went_well = BTreeMap::new();
    for (done, wanted) in sessions.iter().enumerate() {
        let mut line = vec![(wanted.clone(), None)];
        while let Some((session, parent)) =
            line.last_mut().filter(|(it, _)| !went_well.contains_key(it))
        {
            *parent = store.summary(session).ok().and_then(|summary| summary.parent);
            let Some(parent) =
                parent.clone().filter(|parent| line.iter().all(|it| it.0 != *parent))
            else {
                break;
            };
            line.push((parent, None));
        }
        for (session, parent) in line.into_iter().rev() {
            let outcome = match parent.filter(|parent| went_well.get(parent) == Some(&false)) {
                _ if went_well.contains_key(&session) => continue,
                Some(parent) => Err(held_back(&session, &parent)),
                None => pusher.send(&session, &mut |doing| {
                    progress(doing, done as u64, sessions.len() as u64)
                }),
            };
            went_well.insert(session, pusher.report.settle(outcome)?);
        }
    }
    if pusher.report.content_items > 0 {
        pusher.items.erase([])?;
    }
    Ok(pusher.report)
}

impl Pusher<'_> {
    fn send(&mut self, session: &SessionId, progress: &mut dyn FnMut(&str)) -> Result<()> {
        progress("pushing sessions");
        let history = self.histories.open(session)?;
        history.require_head()?;
        let (items, starts) = (items_of(&history)?, self.logs.remove(session).unwrap_or_default());
        let mut log = RemoteLog::open(self.remote, session, starts)?;
        let (size, mut new_events, is_new) = (history.own().size, 0, log.tip.is_none());
        let mut agrees = log.agrees_with(&history)?;
        let erased: Vec<_> = items
            .keys()
            .copied()
            .filter(|id| self.tombstones.contains(id) && !self.items.erased.contains(id))
            .collect();
        if !erased.is_empty() {
            self.report.content_erased += self.items.erase(erased)?;
        }
        if agrees && self.with_content {
            self.items.send(&mut self.content, &items, |count| {
                self.report.content_items += count;
                progress(&format!("{} items sent; pushing sessions", self.report.content_items));
            })?;
        }
        while agrees && log.size() < size {
            progress("pushing sessions");
            let (lines, header) = self.piece_from(&history, log.size())?;
            match log.extend(&lines, header)? {
                true => new_events += memchr::memchr_iter(b'\n', &lines).count() as u64,
                false => agrees = log.agrees_with(&history)?,
            }
        }
        let change = match new_events {
            _ if !agrees => Change::Diverged,
            0 if log.size() > size => Change::Ahead,
            0 => Change::Unchanged,
            _ if is_new => Change::Created,
            _ => Change::Extended,
        };
        let head = log.tip.map_or(history.head(), |tip| tip.head);
        self.report.sessions.push(Transferred {
            session_id: session.clone(),
            change,
            new_events,
            head,
        });
        if !agrees {
            return Err(diverged(self.remote, session));
        }
        let is_there =
            |size| self.checkpoints.get(session).is_some_and(|sizes| sizes.contains(&size));
        if let Some(signed) =
            history.checkpoint()?.filter(|it| it.size <= history.len() && !is_there(it.size))
        {
            self.remote
                .objects
                .create(&numbered_name(CHECKPOINTS, session, signed.size), signed.text.into())?;
        }
        Ok(())
    }

    fn piece_from(&self, history: &History, start: u64) -> Result<(Vec<u8>, Header)> {
        let mut lines = history.own_bytes(start..start + (PIECE_BYTES + MAX_EVENT_BYTES) as u64)?;
        let end = lines.get(PIECE_BYTES - 1..).and_then(|rest| memchr::memchr(b'\n', rest));
        lines.truncate(end.map_or(lines.len(), |end| PIECE_BYTES + end));
        let size = start + lines.len() as u64;
        let changed =
            || Error::damaged(format!("{} changed while it was being sent", history.session()));
        let header = Header {
            size,
            head: history.own_hash_before(size)?.filter(|_| size > start).ok_or_else(changed)?,
            parent: history.own().fork.as_ref().map(|fork| fork.parent.clone()),
            prefix: self.store.residence(history.session())? == Some(Residence::Prefix),
        };
        Ok((lines, header))
    }
}
