//! Takes sessions, each after its ancestors. Nothing is written before it has been checked.

use std::collections::{BTreeMap, BTreeSet};

use super::items::{Items, Named};
use super::pieces::{Piece, RemoteLog, SESSIONS};
use super::push::CHECKPOINTS;
use super::split::{keep_restrictions, move_mine, was_moved};
use super::{
    Remote, TransferChange, TransferReport, TransferredSession, diverged, held_back, numbered_name,
};
use crate::error::{Error, ErrorKind, Result, nearest};
use crate::event::{Chain, Checkpoint, Event, SessionId};
use crate::fold::Graph;
use crate::governance::follow_erasure;
use crate::session::{recorded_graph, recorded_graph_uncached};
use crate::store::{Content, Histories, History, Residence, Store};
use crate::text::{Progress, counted};

pub(crate) struct PullOptions {
    /// With none, every session of the remote.
    pub(crate) session: Option<SessionId>,
    pub(crate) with_content: bool,
    /// If that session has diverged, where this machine's events go.
    pub(crate) move_mine: Option<SessionId>,
}

struct Puller<'a> {
    store: &'a Store,
    histories: Histories<'a>,
    remote: &'a Remote,
    request: &'a PullOptions,
    logs: BTreeMap<SessionId, Vec<u64>>,
    checkpoints: BTreeMap<SessionId, Vec<u64>>,
    items: Items<'a>,
    content: Content,
    /// Up to the last event that was taken. The next session is often a fork from there.
    graph: Option<Graph>,
    /// How many items of the new events the remote knows nothing of.
    lacking: usize,
    has_moved: bool,
    went_well: BTreeMap<SessionId, bool>,
    report: TransferReport,
}

/// Whatever is erased on the remote is erased here too, unless it has to be kept.
pub(crate) fn pull(
    store: &Store,
    remote: &Remote,
    request: &PullOptions,
    progress: Progress<'_>,
) -> Result<TransferReport> {
    if !remote.exists()? {
        return Err(Error::refused(format!("nothing has been pushed to {}", remote.place)));
    }
    // The logs are listed first, so that all which they name was sent before the items are listed.
    let (checkpoints, logs) = (remote.numbered(CHECKPOINTS)?, remote.numbered(SESSIONS)?);
    let wanted = match &request.session {
        Some(session) if logs.contains_key(session) => vec![session.clone()],
        Some(session) => {
            let near = nearest(session.as_str(), logs.keys().map(SessionId::as_str));
            return Err(Error::refused(format!(
                "there is no session {session} in {}",
                remote.place
            ))
            .hint(near.map_or("without -s, it pulls them all".into(), |near| {
                format!("did you mean {near}?")
            })));
        }
        None => logs.keys().cloned().collect(),
    };
    let (mut items, mut quiet) = (Items::list(remote)?, store.reopen());
    if !request.with_content {
        items.overlook();
    }
    quiet.keep_current();
    quiet.create()?;
    let (content, went_well, report) =
        (store.content(), BTreeMap::new(), TransferReport::default());
    let mut puller = Puller {
        store: &quiet,
        histories: quiet.histories(),
        graph: None,
        lacking: 0,
        has_moved: false,
        remote,
        request,
        logs,
        checkpoints,
        items,
        content,
        went_well,
        report,
    };
    puller.take_all(&wanted, progress)?;
    if let Some((session, name)) = request.session.as_ref().zip(request.move_mine.as_ref()) {
        puller.finish_move(session, name)?;
    }
    let (erased, shared) = (puller.items.erased.iter().copied(), puller.logs.into_keys().collect());
    let followed = follow_erasure(store, erased, "pull", &remote.place, shared)?;
    puller.report.content_erased = followed.items_erased;
    puller.report.warnings.extend(followed.warnings);
    if request.with_content && puller.lacking > 0 {
        puller.report.warnings.push(format!(
            "the remote lacks {} of content: it was pushed with --no-content, or is lost there",
            counted(puller.lacking, "item")
        ));
    }
    if let Some(session) =
        request.session.as_ref().filter(|it| puller.went_well.get(it) == Some(&true))
    {
        store.set_current(session)?;
    }
    Ok(puller.report)
}

impl Puller<'_> {
    fn take_all(&mut self, sessions: &[SessionId], progress: Progress<'_>) -> Result<()> {
        for (done, wanted) in sessions.iter().enumerate() {
            let (mut line, mut met) = (vec![wanted.clone()], BTreeSet::new());
            while let Some(session) = line.pop().filter(|it| !self.went_well.contains_key(it)) {
                let starts = self.logs.get(&session).cloned().unwrap_or_default();
                let log = RemoteLog::open(self.remote, &session, starts);
                let parent = log.as_ref().ok().and_then(|log| log.tip.as_ref()?.parent.clone());
                let outcome =
                    match parent.map(|parent| (self.went_well.get(&parent).copied(), parent)) {
                        Some((None, parent)) if met.insert(parent.clone()) => {
                            line.extend([session, parent]);
                            continue;
                        }
                        Some((None | Some(false), parent)) => Err(held_back(&session, &parent)),
                        _ => log.and_then(|log| {
                            self.take(&session, &log, &mut |doing| {
                                progress(doing, done as u64, sessions.len() as u64)
                            })
                        }),
                    };
                let went_well = self.report.settle(outcome)?;
                self.went_well.insert(session, went_well);
            }
        }
        Ok(())
    }

    /// Also for a move whose pull was cut short.
    fn finish_move(&mut self, session: &SessionId, name: &SessionId) -> Result<()> {
        let is_taken = self.went_well.get(session) == Some(&true);
        let warning = match was_moved(self.store, session, name)? {
            true if is_taken => keep_restrictions(self.store, session, name)?,
            true => Some(format!(
                "until this command succeeds, {session} lacks the verdicts that moved to {name}"
            )),
            false => (is_taken && !self.has_moved)
                .then(|| format!("{session} had not diverged, so nothing moved")),
        };
        self.report.warnings.extend(warning);
        Ok(())
    }

    fn local(&mut self, session: &SessionId) -> Result<Option<History>> {
        self.store.residence(session)?.map(|_| self.histories.open(session)).transpose()
    }

    fn take(
        &mut self,
        session: &SessionId,
        log: &RemoteLog<'_>,
        progress: &mut dyn FnMut(&str),
    ) -> Result<()> {
        progress("pulling sessions");
        let missing = || self.remote.damage(&numbered_name(SESSIONS, session, 0), "it is missing");
        let (tip, mut local) = (log.tip.as_ref().ok_or_else(missing)?, self.local(session)?);
        if let Some(history) = local.take() {
            let is_asked = self.request.session.as_ref() == Some(session);
            local = match self.request.move_mine.as_ref().filter(|_| is_asked) {
                _ if log.agrees_with(&history)? => Some(history),
                Some(name) => {
                    self.report.warnings.push(move_mine(
                        self.store,
                        &history,
                        log.shared_with(&history)?,
                        name,
                    )?);
                    self.has_moved = true;
                    self.local(session)?
                }
                None => {
                    let (session_id, change) = (session.clone(), TransferChange::Diverged);
                    self.report.sessions.push(TransferredSession {
                        session_id,
                        change,
                        new_events: 0,
                        head: history.head(),
                    });
                    return Err(diverged(self.remote, session));
                }
            };
        }
        let mut got = |count| self.report.content_items += count;
        if let Some(history) = &local {
            self.items.receive(&mut self.content, Named::by(history)?, false, &mut got)?;
        }
        let (had, events) = local.as_ref().map_or((0, 0), |it| (it.own().size, it.own().events()));
        let mut size = had;
        while size < tip.size {
            progress(&format!("{} items received; pulling sessions", self.report.content_items));
            let piece = log.piece_at(size)?;
            self.take_piece(session, &piece, size)?;
            size = piece.header.size;
        }
        if self.store.residence(session)? == Some(Residence::Prefix) && !log.is_prefix()? {
            self.store.make_whole(session, tip.head)?;
        }
        let history = self.histories.open(session)?;
        let change = match had {
            0 => TransferChange::Created,
            _ if had < tip.size => TransferChange::Extended,
            _ if had > tip.size => TransferChange::Ahead,
            _ => TransferChange::Unchanged,
        };
        let (new_events, head) = (history.own().events().saturating_sub(events), history.head());
        self.report.sessions.push(TransferredSession {
            session_id: session.clone(),
            change,
            new_events,
            head,
        });
        // A checkpoint is sent after its events, and was listed before them.
        let signed = self.checkpoints.get(session).and_then(|sizes| sizes.last());
        if let Some(signed) = signed.filter(|signed| **signed > history.len()) {
            let name = numbered_name(SESSIONS, session, tip.size);
            return Err(self
                .remote
                .damage(&name, format!("it is missing, since {signed} events were signed")));
        }
        // Its forks need only its events.
        let taken = self.take_checkpoint(&history);
        self.report.settle(taken).map(drop)
    }

    /// The graph of all that comes before `first`.
    fn graph_before(&mut self, session: &SessionId, first: Event<'_>, start: u64) -> Result<Graph> {
        let at_hand = self.graph.take().filter(|it| it.hashes().last().copied() == first.prev());
        let Some(fork) = first.fork() else {
            return match at_hand {
                _ if start == 0 => Ok(Graph::default()),
                Some(graph) => Ok(graph),
                None => recorded_graph(self.store, session),
            };
        };
        let inherited = self.histories.open(&fork.parent)?.first(first.seq())?;
        match inherited
            .filter(|it| *it.session() == fork.parent && it.own().size == fork.parent_size)
        {
            Some(inherited) => at_hand.map_or_else(|| recorded_graph_uncached(&inherited), Ok),
            None => Err(Error::damaged(format!("it does not continue its parent {}", fork.parent))),
        }
    }

    /// Its events from byte `start` of the log on, and their content.
    fn take_piece(&mut self, session: &SessionId, piece: &Piece, start: u64) -> Result<()> {
        let remote = self.remote;
        let damage = |cause: &dyn std::fmt::Display| remote.damage(&piece.name, cause);
        let new =
            piece.events.iter().skip_while(|(at, _)| *at != start).map(|(_, event)| event.get());
        let (first, last) = new
            .clone()
            .next()
            .zip(new.clone().last())
            .ok_or_else(|| damage(&"it does not continue the log"))?;
        let mut graph = self.graph_before(session, first, start)?;
        if graph.hashes().last().copied() != first.prev() {
            return Err(damage(&"it does not continue the log"));
        }
        new.clone().try_for_each(|event| graph.step(event).map_err(|cause| damage(&cause)))?;
        let mut named = Named::default();
        new.for_each(|event| named.add(event));
        self.lacking += self
            .items
            .receive(&mut self.content, named, true, |count| self.report.content_items += count)?;
        let lines = (&piece.lines[(start - piece.start) as usize..], Chain::after(last));
        let residence = if piece.header.prefix { Residence::Prefix } else { Residence::Live };
        self.store.receive_lines(session, (start, first.prev()), lines, &residence)?;
        self.graph = Some(graph);
        Ok(())
    }

    fn take_checkpoint(&self, history: &History) -> Result<()> {
        let (session, have) = (history.session(), history.checkpoint()?.map_or(0, |it| it.size));
        let sizes = self.checkpoints.get(session).into_iter().flatten();
        let size = sizes.copied().rfind(|size| (have + 1..=history.len()).contains(size));
        let Some(size) =
            size.filter(|_| matches!(self.store.residence(session), Ok(Some(Residence::Live))))
        else {
            return Ok(());
        };
        let name = numbered_name(CHECKPOINTS, session, size);
        let text = self.remote.objects.get(&name, Checkpoint::MAX_BYTES)?.unwrap_or_default();
        let taken = Checkpoint::parse(&String::from_utf8_lossy(&text)).and_then(|checkpoint| {
            match checkpoint.size == size {
                true => self.store.receive_checkpoint(history, &checkpoint),
                false => Err(Error::damaged("it is not of the size that its name says")),
            }
        });
        taken.map_err(|error| {
            if error.kind() == ErrorKind::Io { error } else { self.remote.damage(&name, error) }
        })
    }
}
