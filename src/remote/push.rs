//! Sends sessions, each after its ancestors, and each item before the events that refer to it.

use std::collections::BTreeMap;

use super::items::{ReferencedItems, RemoteContent};
use super::layout::{CHECKPOINTS, NumbersBySession, Remote, SESSIONS, numbered_name};
use super::pieces::{Piece, RemoteLog};
use super::report::{TransferChange, TransferReport, TransferredSession, parent_not_transferred};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Checkpoint, SessionForked, SessionId};
use crate::store::{Content, Histories, History, SessionStorage, Store};
use crate::text::Progress;

/// How to push.
#[derive(Clone, Copy, Default)]
pub(crate) struct PushOptions {
    /// Whether to send no content. Erasures are passed on all the same.
    pub(crate) without_content: bool,
    /// Whether to read the remote's whole log, and fill its gaps.
    pub(crate) mend: bool,
}

/// Sends what the remote lacks of `sessions` and their ancestors.
///
/// Whatever was erased here is erased on the remote too, in whichever session it is. A session that
/// cannot be sent is listed among the report's failures, and holds back only its own forks.
pub(crate) fn push(
    store: &Store,
    remote: &Remote,
    sessions: &[SessionId],
    options: PushOptions,
    progress: Progress<'_>,
) -> Result<TransferReport> {
    remote.prepare_for_push()?;
    let mut pusher = Pusher {
        store,
        histories: store.histories(),
        content: store.content(),
        remote,
        remote_logs: remote.list_numbered(SESSIONS)?,
        remote_content: RemoteContent::list(remote)?,
        options,
        succeeded: BTreeMap::new(),
        damaged: BTreeMap::new(),
        report: TransferReport::default(),
    };
    pusher.report.content_erased += pusher.remote_content.erase(store.content().tombstones()?)?;
    for (done, session) in (0..).zip(sessions) {
        pusher.push_with_ancestors(session, &mut |doing| {
            progress(doing, done, sessions.len() as u64)
        })?;
    }
    pusher.finish(sessions)
}

/// Shows what is being done for the session in hand.
type Activity<'a> = &'a mut dyn FnMut(&str);

/// The state of one push.
struct Pusher<'a> {
    store: &'a Store,
    histories: Histories<'a>,
    content: Content,
    remote: &'a Remote,
    /// Where the pieces of each log started when the push began.
    remote_logs: NumbersBySession,
    remote_content: RemoteContent<'a>,
    options: PushOptions,
    /// For each session that has been tried, whether the remote now has all of it.
    succeeded: BTreeMap<SessionId, bool>,
    /// The sessions that are damaged in this store, each with its damage.
    damaged: BTreeMap<SessionId, Error>,
    report: TransferReport,
}

impl Pusher<'_> {
    fn push_with_ancestors(&mut self, wanted: &SessionId, activity: Activity<'_>) -> Result<()> {
        for session in self.untried_lineage(wanted) {
            let outcome = self.push_session(&session, activity);
            let succeeded =
                self.report.record_outcome(outcome)? && !self.damaged.contains_key(&session);
            self.succeeded.insert(session, succeeded);
        }
        Ok(())
    }

    /// Those of a session and its ancestors that have not been tried, from the oldest on.
    fn untried_lineage(&mut self, wanted: &SessionId) -> Vec<SessionId> {
        let is_untried = |session: &&SessionId| !self.succeeded.contains_key(*session);
        let Ok(history) = self.histories.open(wanted) else {
            // The attempt to push it will report what is wrong.
            return Some(wanted).filter(is_untried).into_iter().cloned().collect();
        };
        let newest_first = history.segments().rev().map(|segment| &segment.session);
        let mut lineage: Vec<_> = newest_first.take_while(is_untried).cloned().collect();
        lineage.reverse();
        lineage
    }

    fn has_succeeded(&self, session: &SessionId) -> bool {
        self.succeeded.get(session) == Some(&true)
    }

    /// How `history` was forked, if the remote does not have all of its parent.
    fn fork_of_unsent_parent<'h>(&self, history: &'h History) -> Option<&'h SessionForked> {
        history.own().fork.as_ref().filter(|fork| !self.has_succeeded(&fork.parent))
    }

    /// Pushes one session, whose ancestors have been tried. Damage in it is noted for later.
    fn push_session(&mut self, session: &SessionId, activity: Activity<'_>) -> Result<()> {
        activity("pushing sessions");
        let checked = self.histories.open(session).and_then(|history| {
            history.require_head()?;
            Ok((ReferencedItems::of_own_events(&history)?, history))
        });
        let (referenced, history) = match checked {
            Err(damage) if damage.kind() == ErrorKind::Damaged => {
                self.damaged.insert(session.clone(), damage);
                return Ok(());
            }
            checked => checked?,
        };
        // The session may have gained events, and so content, since this push began.
        self.content.refresh()?;
        if let Some(fork) = self.fork_of_unsent_parent(&history) {
            // A salvage has copied what could be read of its damaged parent's later verdicts. So,
            // unlike any other fork, it can go with only the part of the parent that it inherits.
            let is_salvage = fork.salvage && self.damaged.contains_key(&fork.parent);
            let inherited = (history.first(history.own().start.next_seq)?)
                .filter(|inherited| is_salvage && self.fork_of_unsent_parent(inherited).is_none())
                .ok_or_else(|| parent_not_transferred(session, &fork.parent))?;
            self.send(&inherited, &ReferencedItems::of_own_events(&inherited)?, true, activity)?;
        }
        let is_prefix = self.store.storage_of(session)? == Some(SessionStorage::Prefix);
        self.send(&history, &referenced, is_prefix, activity)
    }

    /// Sends the content, the own log and the checkpoint of `history`, unless it has diverged.
    ///
    /// `is_prefix` says that the history is only the start of its session.
    fn send(
        &mut self,
        history: &History,
        referenced: &ReferencedItems,
        is_prefix: bool,
        activity: Activity<'_>,
    ) -> Result<()> {
        let (session, local_size) = (history.session(), history.own().size);
        let starts = self.remote_logs.get(session).cloned().unwrap_or_default();
        let mut log = RemoteLog::open(self.remote, session, starts)?;
        let is_new = log.last_header.is_none();
        let mut agrees = log.agrees_with(history)?;
        self.pass_on_recorded_erasures(referenced)?;
        if agrees && !self.options.without_content {
            self.remote_content.send(&mut self.content, &referenced.items, |count| {
                self.report.content_items += count;
                activity(&format!("{} items sent; pushing sessions", self.report.content_items));
            })?;
        }
        let mut new_events = 0;
        if agrees && self.options.mend {
            new_events += fill_gaps(&log, history, is_prefix)?;
        }
        while agrees && log.size() < local_size {
            activity("pushing sessions");
            let piece = Piece::read_local(history, log.size()..local_size, is_prefix)?;
            if log.extend(&piece)? {
                new_events += piece.event_count();
            } else {
                // Another machine got there first, perhaps with the very same events.
                agrees = log.agrees_with(history)?;
            }
        }
        let change = match new_events {
            _ if !agrees => TransferChange::Diverged,
            0 if log.size() > local_size => TransferChange::Ahead,
            0 => TransferChange::Unchanged,
            _ if is_new => TransferChange::Created,
            _ => TransferChange::Extended,
        };
        let head = log.last_header.as_ref().map_or(history.head(), |header| header.head);
        let session_id = session.clone();
        self.report.add_session(TransferredSession { session_id, change, new_events, head });
        if !agrees {
            return Err(self.remote.diverged(session));
        }
        if !is_prefix && log.size() == local_size && log.is_prefix()? {
            log.mark_whole()?;
        }
        self.send_checkpoint(history)
    }

    /// Erases on the remote the items that events record as erased.
    ///
    /// This store may have no tombstone for them, if a hold has kept them here.
    fn pass_on_recorded_erasures(&mut self, referenced: &ReferencedItems) -> Result<()> {
        let unmarked: Vec<_> =
            referenced.erased.difference(&self.remote_content.erased).copied().collect();
        if !unmarked.is_empty() {
            self.report.content_erased += self.remote_content.erase(unmarked)?;
        }
        Ok(())
    }

    fn send_checkpoint(&mut self, history: &History) -> Result<()> {
        let Some(signed) = history.checkpoint()?.filter(|signed| signed.size <= history.len())
        else {
            return Ok(());
        };
        let (session, objects) = (history.session(), &self.remote.objects);
        let name = numbered_name(CHECKPOINTS, session, signed.size);
        match objects.get(&name, Checkpoint::MAX_BYTES)? {
            None => {
                objects.create(&name, signed.text.into())?;
            }
            Some(existing) if existing == signed.text.as_bytes() => {}
            Some(_) => self.report.warnings.push(format!(
                "the checkpoint of {session} was not sent: the remote has another of that size, as {name}"
            )),
        }
        Ok(())
    }

    /// Ends the push of `wanted`. Damage is a failure only if one of those could not be sent.
    fn finish(mut self, wanted: &[SessionId]) -> Result<TransferReport> {
        if self.report.content_items > 0 {
            // Another machine may have marked an item as erased while this one was sending it.
            self.remote_content.erase([])?;
        }
        let all_were_sent = wanted.iter().all(|session| self.has_succeeded(session));
        for (session, damage) in self.damaged {
            if all_were_sent {
                self.report
                    .warnings
                    .push(format!("only the start of {session} was sent: {damage}"));
            } else {
                self.report.failures.insert(0, damage);
            }
        }
        Ok(self.report)
    }
}

/// Sends the pieces that are missing from the middle of `log`, and returns how many events they had.
fn fill_gaps(log: &RemoteLog<'_>, history: &History, is_prefix: bool) -> Result<u64> {
    let mut events_sent = 0;
    for mut gap in log.gaps()? {
        if gap.end > history.own().size {
            let session = history.session();
            return Err(Error::refused(format!(
                "this store has too little of {session} to mend it"
            )));
        }
        while !gap.is_empty() {
            let piece = Piece::read_local(history, gap.clone(), is_prefix)?;
            if log.put(&piece)? {
                events_sent += piece.event_count();
            }
            gap.start = piece.header.size;
        }
    }
    Ok(events_sent)
}
