//! Receives sessions, each after its ancestors. Nothing is written before it has been checked.

use std::collections::{BTreeMap, BTreeSet};

use super::items::{EventsAre, ReferencedItems, RemoteContent};
use super::layout::{CHECKPOINTS, NumbersBySession, Remote, SESSIONS, numbered_name};
use super::pieces::{CheckedPiece, RemoteLog};
use super::report::{TransferChange, TransferReport, TransferredSession, parent_not_transferred};
use super::split::{keep_restrictions, move_local_events, was_moved};
use crate::error::{Error, ErrorKind, Result, nearest};
use crate::event::{Chain, Checkpoint, Event, SessionId};
use crate::fold::{Fold, Graph};
use crate::governance::follow_erasure;
use crate::session::{recorded_graph, recorded_graph_uncached};
use crate::store::{CheckedLines, Content, Histories, History, SessionStorage, Store};
use crate::text::{Progress, counted};

/// What to pull, and how.
pub(crate) struct PullOptions {
    /// The session to pull, with its ancestors, and to make current. `None` pulls every session.
    pub(crate) session: Option<SessionId>,
    pub(crate) with_content: bool,
    /// If `session` has diverged, the new session that this machine's events move to.
    pub(crate) move_mine: Option<SessionId>,
}

/// Receives what this store lacks of the remote's sessions.
///
/// Whatever is erased on the remote is erased here too, unless it has to be kept. A session that
/// cannot be received is listed among the report's failures, and holds back only its own forks.
pub(crate) fn pull(
    store: &Store,
    remote: &Remote,
    options: &PullOptions,
    progress: Progress<'_>,
) -> Result<TransferReport> {
    if !remote.is_initialised()? {
        return Err(Error::refused(format!("nothing has been pushed to {}", remote.address)));
    }
    // A push sends content, then events, then a checkpoint. These are listed in the opposite order,
    // so that all which a listed object refers to is listed too.
    let remote_checkpoints = remote.list_numbered(CHECKPOINTS)?;
    let remote_logs = remote.list_numbered(SESSIONS)?;
    let mut wanted = wanted_sessions(remote, &remote_logs, options.session.as_ref())?;
    let mut report = TransferReport::default();
    if options.session.is_none() {
        report.warnings.extend(leave_out_removed(store, &mut wanted)?);
    }
    let mut remote_content = RemoteContent::list(remote)?;
    if !options.with_content {
        remote_content.ignore_items();
    }
    // A session does not become the current one just by arriving.
    let mut keeping_current = store.reopen();
    keeping_current.keep_current();
    keeping_current.create()?;
    // Content arrives before its events, and meanwhile must not pass for unused.
    let no_removal = keeping_current.keep_removals_out()?;
    let mut puller = Puller {
        store: &keeping_current,
        histories: keeping_current.histories(),
        content: store.content(),
        remote,
        remote_logs,
        remote_checkpoints,
        remote_content,
        options,
        last_graph: None,
        items_unavailable: 0,
        has_moved_events: false,
        succeeded: BTreeMap::new(),
        report,
    };
    for (done, session) in (0..).zip(&wanted) {
        puller.pull_with_ancestors(session, &mut |doing| {
            progress(doing, done, wanted.len() as u64)
        })?;
    }
    if let (Some(session), Some(moved_to)) = (&options.session, &options.move_mine) {
        puller.finish_move(session, moved_to)?;
    }
    drop(no_removal);
    puller.finish_content(store)?;
    if let Some(session) = options.session.as_ref().filter(|session| puller.has_succeeded(session))
    {
        store.set_current(session)?;
    }
    Ok(puller.report)
}

/// The session that was named, or else all of the remote's. Refuses a name that it does not have.
fn wanted_sessions(
    remote: &Remote,
    remote_logs: &NumbersBySession,
    named: Option<&SessionId>,
) -> Result<Vec<SessionId>> {
    let Some(session) = named else { return Ok(remote_logs.keys().cloned().collect()) };
    if remote_logs.contains_key(session) {
        return Ok(vec![session.clone()]);
    }
    let hint = match nearest(session.as_str(), remote_logs.keys().map(SessionId::as_str)) {
        Some(similar) => format!("did you mean {similar}?"),
        None => "without -s, it pulls them all".to_owned(),
    };
    Err(Error::not_found(format!("there is no session {session} in {}", remote.address)).hint(hint))
}

/// Takes the sessions that were removed from this store out of `wanted`, with a warning if any were.
fn leave_out_removed(store: &Store, wanted: &mut Vec<SessionId>) -> Result<Option<String>> {
    let mut removed = BTreeSet::new();
    for record in store.removals()? {
        if store.storage_of(&record.session_id)?.is_none() {
            removed.insert(record.session_id);
        }
    }
    let left_out = wanted.extract_if(.., |session| removed.contains(session)).count();
    Ok((left_out > 0).then(|| {
        let sessions = counted(left_out, "session");
        format!("passed over {sessions} that this store has removed; -s SESSION takes one again")
    }))
}

/// Shows what is being done for the session in hand.
type Activity<'a> = &'a mut dyn FnMut(&str);

/// The state of one pull.
struct Puller<'a> {
    store: &'a Store,
    histories: Histories<'a>,
    content: Content,
    remote: &'a Remote,
    /// Where the pieces of each log started when the pull began.
    remote_logs: NumbersBySession,
    /// How many events each of the remote's checkpoints signs.
    remote_checkpoints: NumbersBySession,
    remote_content: RemoteContent<'a>,
    options: &'a PullOptions,
    /// The graph up to the last event received. The next piece or fork often goes on from there.
    last_graph: Option<Graph>,
    /// How many items of the new events neither side knows anything of.
    items_unavailable: usize,
    /// Whether this pull has moved local events to another session.
    has_moved_events: bool,
    /// For each session that has been tried, whether this store now has all of it.
    succeeded: BTreeMap<SessionId, bool>,
    report: TransferReport,
}

impl Puller<'_> {
    fn has_succeeded(&self, session: &SessionId) -> bool {
        self.succeeded.get(session) == Some(&true)
    }

    /// Pulls those of a session and its ancestors that have not been tried, from the oldest on.
    fn pull_with_ancestors(&mut self, wanted: &SessionId, activity: Activity<'_>) -> Result<()> {
        let mut stack = vec![wanted.clone()];
        // Headers could name parents in a cycle, so each parent goes on the stack only once.
        let mut stacked_parents = BTreeSet::new();
        while let Some(session) =
            stack.pop().filter(|session| !self.succeeded.contains_key(session))
        {
            let starts = self.remote_logs.get(&session).cloned().unwrap_or_default();
            let log = RemoteLog::open(self.remote, &session, starts);
            let parent = log.as_ref().ok().and_then(RemoteLog::parent).cloned();
            let outcome = match parent.filter(|parent| !self.has_succeeded(parent)) {
                None => log.and_then(|log| self.pull_session(&session, &log, activity)),
                Some(parent) => {
                    let is_untried = !self.succeeded.contains_key(&parent);
                    if is_untried && stacked_parents.insert(parent.clone()) {
                        stack.extend([session, parent]);
                        continue;
                    }
                    Err(parent_not_transferred(&session, &parent))
                }
            };
            let succeeded = self.report.record_outcome(outcome)?;
            self.succeeded.insert(session, succeeded);
        }
        Ok(())
    }

    /// Pulls the content, the events and the checkpoint of a session whose parent is here.
    fn pull_session(
        &mut self,
        session: &SessionId,
        log: &RemoteLog<'_>,
        activity: Activity<'_>,
    ) -> Result<()> {
        activity("pulling sessions");
        let last = log.last_header.as_ref().ok_or_else(|| log.damaged_piece(0, "it is missing"))?;
        let (mut size_before, mut events_before) = (0, 0);
        let local = match self.checked_local_history(session, log) {
            Err(damage) if damage.kind() == ErrorKind::Damaged => {
                let warning = self.store.mend_log(session, |write| log.download(write))?;
                self.report.warnings.push(warning.ok_or(damage)?);
                self.checked_local_history(session, log)?
            }
            local => local?,
        };
        if let Some((local, mut referenced)) = local {
            (size_before, events_before) = (local.own().size, local.own().events());
            // An earlier pull or push may have left content out, or stopped before the links.
            let links = std::mem::take(&mut referenced.links);
            self.receive_content(referenced, EventsAre::AlreadyHere)?;
            self.content.link_copies(&links)?;
        }
        let mut size = size_before;
        while size < last.size {
            activity(&format!("{} items received; pulling sessions", self.report.content_items));
            let checked = log.piece_at(size)?;
            self.receive_piece(session, &checked, size)?;
            size = checked.piece.header.size;
        }
        if self.store.storage_of(session)? == Some(SessionStorage::Prefix) && !log.is_prefix()? {
            self.store.complete_prefix(session, last.head)?;
        }
        let history = self.histories.open(session)?;
        let change = match size_before {
            0 => TransferChange::Created,
            _ if size_before < last.size => TransferChange::Extended,
            _ if size_before > last.size => TransferChange::Ahead,
            _ => TransferChange::Unchanged,
        };
        self.report.add_session(TransferredSession {
            session_id: session.clone(),
            change,
            new_events: history.own().events().saturating_sub(events_before),
            head: history.head(),
        });
        let most_signed = self.remote_checkpoints.get(session).and_then(|sizes| sizes.last());
        if let Some(signed) = most_signed.filter(|signed| **signed > history.len()) {
            let problem = format!("it is missing, since {signed} events were signed");
            return Err(log.damaged_piece(last.size, &problem));
        }
        // A bad checkpoint is reported, but the session counts as pulled: forks need only its events.
        let outcome = self.receive_checkpoint(&history);
        self.report.record_outcome(outcome).map(drop)
    }

    /// Like [`Puller::agreeing_local_history`], with the items of its own events, all of which it checks.
    fn checked_local_history(
        &mut self,
        session: &SessionId,
        log: &RemoteLog<'_>,
    ) -> Result<Option<(History, ReferencedItems)>> {
        let Some(local) = self.agreeing_local_history(session, log)? else { return Ok(None) };
        ReferencedItems::of_own_events(&local).map(|referenced| Some((local, referenced)))
    }

    /// This store's history of the session, if it has one, once that agrees with the remote's log.
    ///
    /// If the two have diverged, it moves the local events away if that was asked for, or refuses.
    fn agreeing_local_history(
        &mut self,
        session: &SessionId,
        log: &RemoteLog<'_>,
    ) -> Result<Option<History>> {
        let Some(local) = self.local_history(session)? else { return Ok(None) };
        if log.agrees_with(&local)? {
            return Ok(Some(local));
        }
        // Damage can look like another history.
        local.scan_from(&mut local.own_start(), |_| Ok(()))?;
        let is_named = self.options.session.as_ref() == Some(session);
        let Some(move_to) = self.options.move_mine.as_ref().filter(|_| is_named) else {
            self.report.add_session(TransferredSession {
                session_id: session.clone(),
                change: TransferChange::Diverged,
                new_events: 0,
                head: local.head(),
            });
            return Err(self.remote.diverged(session));
        };
        let warning =
            move_local_events(self.store, &local, log.common_prefix_len(&local)?, move_to)?;
        self.report.warnings.push(warning);
        self.has_moved_events = true;
        self.local_history(session)
    }

    fn local_history(&mut self, session: &SessionId) -> Result<Option<History>> {
        self.store.storage_of(session)?.map(|_| self.histories.open(session)).transpose()
    }

    /// Stores the events of a piece from the byte `from` of the log on, after their content.
    ///
    /// They are first folded into the graph, which refuses an event that does not fit the history.
    fn receive_piece(
        &mut self,
        session: &SessionId,
        checked: &CheckedPiece,
        from: u64,
    ) -> Result<()> {
        let CheckedPiece { piece, name, events } = checked;
        let remote = self.remote;
        let does_not_continue = || remote.damaged_object(name, "it does not continue the log");
        let known = events.iter().take_while(|(offset, _)| *offset != from).count();
        let new_events = &events[known..];
        let (Some((_, first)), Some((_, last))) = (new_events.first(), new_events.last()) else {
            return Err(does_not_continue());
        };
        let prev = first.get().prev();
        let mut graph = self.graph_before(session, first.get(), from)?;
        if graph.hashes().last().copied() != prev {
            return Err(does_not_continue());
        }
        let mut referenced = ReferencedItems::default();
        for (_, event) in new_events {
            graph
                .step(event.get())
                .map_err(|cause| remote.damaged_object(name, &cause).caused_by(cause))?;
            referenced.add(event.get());
        }
        let links = std::mem::take(&mut referenced.links);
        self.items_unavailable += self.receive_content(referenced, EventsAre::New)?;
        let lines = &piece.lines[(from - piece.start) as usize..];
        let storage =
            if piece.header.prefix { SessionStorage::Prefix } else { SessionStorage::Live };
        let lines = CheckedLines { bytes: lines, end: Chain::after(last.get()) };
        self.store.append_lines(session, from, prev, lines, &storage)?;
        // Links come after their events, so that the store never has one that no log has.
        self.content.link_copies(&links)?;
        self.last_graph = Some(graph);
        Ok(())
    }

    /// The graph of all that comes before `first`, which starts at the byte `offset` of its log.
    fn graph_before(
        &mut self,
        session: &SessionId,
        first: Event<'_>,
        offset: u64,
    ) -> Result<Graph> {
        let reusable =
            self.last_graph.take().filter(|graph| graph.hashes().last().copied() == first.prev());
        let Some(fork) = first.fork() else {
            return match reusable {
                _ if offset == 0 => Ok(Graph::default()),
                Some(graph) => Ok(graph),
                None => recorded_graph(self.store, session),
            };
        };
        let ends_at_fork = |inherited: &History| {
            *inherited.session() == fork.parent && inherited.own().size == fork.parent_size
        };
        match self.histories.open(&fork.parent)?.first(first.seq())?.filter(ends_at_fork) {
            Some(inherited) => reusable.map_or_else(|| recorded_graph_uncached(&inherited), Ok),
            None => Err(Error::damaged(format!("it does not continue its parent {}", fork.parent))),
        }
    }

    /// Stores what the remote has of the items. Returns how many neither side knows anything of.
    fn receive_content(&mut self, referenced: ReferencedItems, events: EventsAre) -> Result<usize> {
        self.remote_content.receive(&mut self.content, referenced, events, |count| {
            self.report.content_items += count;
        })
    }

    /// Stores the remote's latest checkpoint of a writable session, if it signs more than the one here.
    fn receive_checkpoint(&self, history: &History) -> Result<()> {
        let session = history.session();
        let signed_here = history.checkpoint()?.map_or(0, |checkpoint| checkpoint.size);
        let mut sizes = self.remote_checkpoints.get(session).into_iter().flatten().copied();
        let Some(size) = sizes.rfind(|size| signed_here < *size && *size <= history.len()) else {
            return Ok(());
        };
        if !matches!(self.store.storage_of(session), Ok(Some(SessionStorage::Live))) {
            return Ok(());
        }
        let name = numbered_name(CHECKPOINTS, session, size);
        let text = self.remote.objects.get(&name, Checkpoint::MAX_BYTES)?.unwrap_or_default();
        let outcome = Checkpoint::parse(&String::from_utf8_lossy(&text)).and_then(|checkpoint| {
            if checkpoint.size != size {
                return Err(Error::damaged("it is not of the size that its name says"));
            }
            self.store.receive_checkpoint(history, &checkpoint)
        });
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Io => error,
            _ => self.remote.damaged_object(&name, &error).caused_by(error),
        })
    }

    /// Gives `session` back the restrictions that went to `moved_to` with its events.
    ///
    /// The move may have been made by an earlier pull that was cut short.
    fn finish_move(&mut self, session: &SessionId, moved_to: &SessionId) -> Result<()> {
        let warning = match (was_moved(self.store, session, moved_to)?, self.has_succeeded(session))
        {
            (true, true) => keep_restrictions(self.store, session, moved_to)?,
            (true, false) => Some(format!(
                "until this command succeeds, {session} lacks the verdicts that moved to {moved_to}"
            )),
            (false, true) if !self.has_moved_events => {
                Some(format!("{session} had not diverged, so nothing moved"))
            }
            (false, _) => None,
        };
        self.report.warnings.extend(warning);
        Ok(())
    }

    /// Erases in `store` what is erased on the remote, and warns of content that did not arrive.
    fn finish_content(&mut self, store: &Store) -> Result<()> {
        let erased = self.remote_content.erased.iter().copied();
        let shared_sessions = self.remote_logs.keys().cloned().collect();
        let followed =
            follow_erasure(store, erased, "pull", &self.remote.address, shared_sessions)?;
        self.report.content_erased = followed.items_erased;
        self.report.warnings.extend(followed.warnings);
        if self.options.with_content && self.items_unavailable > 0 {
            self.report.warnings.push(format!(
                "the remote lacks {} of content: it was pushed with --no-content, or is lost there",
                counted(self.items_unavailable, "item")
            ));
        }
        Ok(())
    }
}
