//! Sends sessions, each after its ancestors, and each item before the events that name it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::items::{Items, Named};
use super::pieces::{Header, PIECE_BYTES, RemoteLog, SESSIONS};
use super::{
    Remote, TransferChange, TransferReport, TransferredSession, diverged, held_back, numbered_name,
};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Checkpoint, ContentId, MAX_EVENT_BYTES, SessionForked, SessionId};
use crate::store::{Content, Histories, History, Residence, Store};
use crate::text::Progress;

pub(super) const CHECKPOINTS: &str = "checkpoints";

#[derive(Clone, Copy, Default)]
pub(crate) struct PushOptions {
    pub(crate) without_content: bool,
    /// Whether to read the remote's whole log, and fill its gaps.
    pub(crate) mend: bool,
}

struct Pusher<'a> {
    store: &'a Store,
    histories: Histories<'a>,
    remote: &'a Remote,
    request: PushOptions,
    logs: BTreeMap<SessionId, Vec<u64>>,
    items: Items<'a>,
    content: Content,
    went_well: BTreeMap<SessionId, bool>,
    /// Why sessions cannot be read here.
    damaged: BTreeMap<SessionId, Error>,
    report: TransferReport,
}

/// Whatever was erased here is erased on the remote too, in whichever session it is.
pub(crate) fn push(
    store: &Store,
    remote: &Remote,
    sessions: &[SessionId],
    request: PushOptions,
    progress: Progress<'_>,
) -> Result<TransferReport> {
    remote.prepare()?;
    let mut pusher = Pusher {
        store,
        histories: store.histories(),
        remote,
        request,
        logs: remote.numbered(SESSIONS)?,
        items: Items::list(remote)?,
        content: store.content(),
        went_well: BTreeMap::new(),
        damaged: BTreeMap::new(),
        report: TransferReport::default(),
    };
    pusher.report.content_erased += pusher.items.erase(store.content().tombstones()?)?;
    for (done, wanted) in sessions.iter().enumerate() {
        for session in pusher.unsent_line(wanted).into_iter().rev() {
            let mut progress = |doing: &str| progress(doing, done as u64, sessions.len() as u64);
            let outcome = pusher.try_session(&session, &mut progress);
            let went_well =
                pusher.report.settle(outcome)? && !pusher.damaged.contains_key(&session);
            pusher.went_well.insert(session, went_well);
        }
    }
    if pusher.report.content_items > 0 {
        pusher.items.erase([])?;
    }
    let Pusher { mut report, damaged, went_well, .. } = pusher;
    for (session, damage) in damaged {
        match sessions.iter().all(|it| went_well.get(it) == Some(&true)) {
            true => report.warnings.push(format!("only the start of {session} was sent: {damage}")),
            false => report.failures.insert(0, damage),
        }
    }
    Ok(report)
}

impl Pusher<'_> {
    /// The session and those of its ancestors that have not had their turn, from the last on.
    fn unsent_line(&mut self, wanted: &SessionId) -> Vec<SessionId> {
        let is_unsent = |session: &&SessionId| !self.went_well.contains_key(*session);
        match self.histories.open(wanted) {
            Ok(history) => history
                .segments()
                .rev()
                .map(|it| &it.session)
                .take_while(is_unsent)
                .cloned()
                .collect(),
            // Its turn will say what is wrong.
            Err(_) => Some(wanted).filter(is_unsent).into_iter().cloned().collect(),
        }
    }

    /// The parent that keeps it from being sent.
    fn failed_parent<'h>(&self, history: &'h History) -> Option<&'h SessionForked> {
        history.own().fork.as_ref().filter(|fork| self.went_well.get(&fork.parent) != Some(&true))
    }

    fn try_session(&mut self, session: &SessionId, progress: &mut dyn FnMut(&str)) -> Result<()> {
        progress("pushing sessions");
        let read = self.histories.open(session).and_then(|history| {
            history.require_head()?;
            Ok((Named::by(&history)?, history))
        });
        let (named, history) = match read {
            Err(damage) if damage.kind() == ErrorKind::Damaged => {
                self.damaged.insert(session.clone(), damage);
                return Ok(());
            }
            read => read?,
        };
        if let Some(SessionForked { parent, salvage, .. }) = self.failed_parent(&history) {
            // A salvage holds what could be read of its parent's later verdicts.
            let start = history.first(history.own().start.next_seq)?.filter(|start| {
                *salvage && self.damaged.contains_key(parent) && self.failed_parent(start).is_none()
            });
            let start = start.ok_or_else(|| held_back(session, parent))?;
            self.send(&start, Named::by(&start)?, true, progress)?;
        }
        let is_prefix = self.store.residence(session)? == Some(Residence::Prefix);
        self.send(&history, named, is_prefix, progress)
    }

    fn send(
        &mut self,
        history: &History,
        named: Named,
        is_prefix: bool,
        progress: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let (session, size) = (history.session(), history.own().size);
        let starts = self.logs.get(session).cloned().unwrap_or_default();
        let mut log = RemoteLog::open(self.remote, session, starts)?;
        let (mut new_events, is_new, mut agrees) =
            (0, log.tip.is_none(), log.agrees_with(history)?);
        // A hold may have kept them here.
        let erased: Vec<ContentId> = named.erased.difference(&self.items.erased).copied().collect();
        if !erased.is_empty() {
            self.report.content_erased += self.items.erase(erased)?;
        }
        if agrees && !self.request.without_content {
            self.items.send(&mut self.content, &named.items, |count| {
                self.report.content_items += count;
                progress(&format!("{} items sent; pushing sessions", self.report.content_items));
            })?;
        }
        let count = |lines: &[u8]| memchr::memchr_iter(b'\n', lines).count() as u64;
        for mut gap in if agrees && self.request.mend { log.gaps()? } else { Vec::new() } {
            if gap.end > size {
                return Err(Error::refused(format!(
                    "this store has too little of {session} to mend it"
                )));
            }
            while !gap.is_empty() {
                let (lines, header) = piece_of(history, gap.clone(), is_prefix)?;
                new_events += if log.put(gap.start, &lines, &header)? { count(&lines) } else { 0 };
                gap.start = header.size;
            }
        }
        while agrees && log.size() < size {
            progress("pushing sessions");
            let (lines, header) = piece_of(history, log.size()..size, is_prefix)?;
            match log.extend(&lines, header)? {
                true => new_events += count(&lines),
                false => agrees = log.agrees_with(history)?,
            }
        }
        let change = match new_events {
            _ if !agrees => TransferChange::Diverged,
            0 if log.size() > size => TransferChange::Ahead,
            0 => TransferChange::Unchanged,
            _ if is_new => TransferChange::Created,
            _ => TransferChange::Extended,
        };
        let head = log.tip.as_ref().map_or(history.head(), |tip| tip.head);
        self.report.sessions.push(TransferredSession {
            session_id: session.clone(),
            change,
            new_events,
            head,
        });
        if !agrees {
            return Err(diverged(self.remote, session));
        }
        if !is_prefix && log.size() == size && log.is_prefix()? {
            log.mark_whole()?;
        }
        self.send_checkpoint(history)
    }

    fn send_checkpoint(&mut self, history: &History) -> Result<()> {
        let Some(signed) = history.checkpoint()?.filter(|it| it.size <= history.len()) else {
            return Ok(());
        };
        let (session, objects) = (history.session(), &self.remote.objects);
        let name = numbered_name(CHECKPOINTS, session, signed.size);
        match objects.get(&name, Checkpoint::MAX_BYTES)? {
            None => drop(objects.create(&name, signed.text.into())?),
            Some(there) if there == signed.text.as_bytes() => {}
            Some(_) => self.report.warnings.push(format!(
                "the checkpoint of {session} was not sent: the remote has another of that size, as {name}"
            )),
        }
        Ok(())
    }
}

/// The first piece of these bytes of the session's own log.
fn piece_of(history: &History, bytes: Range<u64>, prefix: bool) -> Result<(Vec<u8>, Header)> {
    let start = bytes.start;
    let mut lines =
        history.own_bytes(start..bytes.end.min(start + (PIECE_BYTES + MAX_EVENT_BYTES) as u64))?;
    let end = lines.get(PIECE_BYTES - 1..).and_then(|rest| memchr::memchr(b'\n', rest));
    lines.truncate(end.map_or(lines.len(), |end| PIECE_BYTES + end));
    let size = start + lines.len() as u64;
    let changed =
        || Error::damaged(format!("{} changed while it was being sent", history.session()));
    let header = Header {
        size,
        head: history.own_hash_before(size)?.filter(|_| size > start).ok_or_else(changed)?,
        parent: history.own().fork.as_ref().map(|fork| fork.parent.clone()),
        prefix,
    };
    Ok((lines, header))
}
