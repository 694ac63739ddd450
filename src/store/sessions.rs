//! The sessions of a store: how each is stored, which is current, and how one is created or
//! removed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::disk::OpenFile;
use super::log::{self, Log};
use super::root::Store;
use super::segment::Segment;
use super::summary::SessionSummary;
use crate::error::{Error, Obstacle, Result, excerpt, nearest};
use crate::event::{EventHash, SessionId};

/// How a store holds a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SessionStorage {
    /// Whole, in its own folder. It can be appended to.
    Live,
    /// The start of a session from another store, restored because a fork needs it. Read-only.
    Prefix,
    /// Moved to this file. Read-only.
    Archived(PathBuf),
}

impl Store {
    /// Every session, archived ones included, by name.
    pub(crate) fn sessions(&self) -> Result<Vec<SessionId>> {
        let live = self.files.list(&self.root.join("sessions"))?;
        let mut all = BTreeSet::new();
        for session in live.iter().filter_map(|name| name.parse().ok()) {
            // A stray file or an empty folder is no session.
            if !self.files.list(&self.session_dir(&session))?.is_empty() {
                all.insert(session);
            }
        }
        all.extend(self.archived_sessions()?);
        Ok(all.into_iter().collect())
    }

    /// How the store holds `session`; `None` if it does not.
    pub(crate) fn storage_of(&self, session: &SessionId) -> Result<Option<SessionStorage>> {
        let names = self.files.list(&self.session_dir(session))?;
        if names.iter().any(|name| name == log::PREFIX) {
            Ok(Some(SessionStorage::Prefix))
        } else if !names.is_empty() {
            Ok(Some(SessionStorage::Live))
        } else {
            Ok(self.archive_of(session)?.map(SessionStorage::Archived))
        }
    }

    /// Like [`Store::storage_of`], but refuses a session that is absent, and suggests the nearest.
    pub(crate) fn require(&self, session: &SessionId) -> Result<SessionStorage> {
        match self.storage_of(session)? {
            Some(storage) => Ok(storage),
            None => Err(self.no_such_session(session)?),
        }
    }

    fn no_such_session(&self, session: &SessionId) -> Result<Error> {
        if let Some(record) = self.removals()?.iter().rfind(|record| record.session_id == *session)
        {
            let (date, by) = (record.removed_at.date(), excerpt(&record.by));
            return Ok(Error::not_found(format!(
                "session {session} was removed on {date} by {by}"
            ))
            .hint("`agentlog restore` or `pull -s` brings it back from an archive or a remote"));
        }
        let sessions = self.sessions()?;
        if sessions.is_empty() {
            return Ok(self.no_sessions());
        }
        let error =
            Error::not_found(format!("there is no session {session} in {}", self.root.display()));
        Ok(error.hint(match nearest(session.as_str(), sessions.iter().map(SessionId::as_str)) {
            Some(near) => format!("did you mean {near}?"),
            None => "`agentlog sessions` lists them".to_owned(),
        }))
    }

    /// The error for a command that needs a session, in a store that has none.
    pub(crate) fn no_sessions(&self) -> Error {
        Error::not_found(format!("there are no sessions in {}", self.root.display())).hint(
            "start with `agentlog run SCRIPT`, `agentlog import --discover` or `agentlog demo`, or name a store with --store",
        )
    }

    /// Refuses a name that a session has already.
    pub(crate) fn require_free(&self, session: &SessionId) -> Result<()> {
        match self.storage_of(session)? {
            None => Ok(()),
            Some(_) => Err(Error::refused_by(
                Obstacle::NameTaken,
                format!("there is already a session {session}"),
            )
            .hint("choose another --name, or leave it out")),
        }
    }

    /// Like [`Store::storage_of`], but refuses a session that is read-only.
    pub(super) fn require_writable(&self, session: &SessionId) -> Result<Option<SessionStorage>> {
        match self.storage_of(session)? {
            Some(SessionStorage::Prefix) => Err(Error::refused_by(
                Obstacle::ReadOnlySession,
                format!(
                    "session {session} is read-only: it is the start of a session in another store"
                ),
            )
            .hint("write to a fork of it, or restore the whole session's archive")),
            Some(SessionStorage::Archived(path)) => Err(Error::refused_by(
                Obstacle::ReadOnlySession,
                format!("session {session} is archived, and so read-only"),
            )
            .hint(format!("`agentlog restore {}` brings it back", path.display()))),
            storage => Ok(storage),
        }
    }

    /// The session that a command last created, or else the only one.
    pub(crate) fn current(&self) -> Result<Option<SessionId>> {
        let named = self.files.read_small(&self.root.join("current"), 256)?.unwrap_or_default();
        match String::from_utf8_lossy(&named).trim().parse() {
            Ok(session) if self.storage_of(&session)?.is_some() => Ok(Some(session)),
            _ => Ok(<[SessionId; 1]>::try_from(self.sessions()?).ok().map(|[only]| only)),
        }
    }

    /// Makes `session` the current one, unless [`Store::keep_current`] was called.
    pub(crate) fn set_current(&self, session: &SessionId) -> Result<()> {
        if self.keeps_current {
            return Ok(());
        }
        self.files.replace_durably(&self.root.join("current"), format!("{session}\n").as_bytes())
    }

    /// Summarises a session from the two ends of its log, or from its archive's manifest.
    pub(crate) fn summary(&self, session: &SessionId) -> Result<SessionSummary> {
        if let SessionStorage::Archived(path) = self.require(session)? {
            return self.archived_summary(&path, session);
        }
        let _lock = self.files.lock_shared(&self.lock_path(session))?;
        let log = Log::open(&self.files, &self.session_dir(session), session)?;
        SessionSummary::of(&log.file, &Segment::new(&log.file, session, log.end)?)
    }

    /// Writes a file that can be made again from a session's log, such as a report, beside that
    /// log. It does nothing for a session that is read-only.
    pub(crate) fn write_derived(&self, session: &SessionId, name: &str, text: &str) -> Result<()> {
        let _lock = self.lock_session(session)?;
        if self.storage_of(session)? != Some(SessionStorage::Live) {
            return Ok(());
        }
        let path = self.session_dir(session).join(name);
        self.files.replace(&path, |file| file.write_at(0, text.as_bytes()))
    }

    /// The summary of every session that can be read, and the errors of the rest.
    pub(crate) fn summaries(&self) -> Result<(Vec<SessionSummary>, Vec<Error>)> {
        let (mut summaries, mut failures) = (Vec::new(), Vec::new());
        for session in self.sessions()? {
            match self.summary(&session) {
                Ok(summary) => summaries.push(summary),
                Err(error) => failures.push(error),
            }
        }
        Ok((summaries, failures))
    }

    /// Each fork tree, as its sessions with their depths, every parent before its forks.
    pub(crate) fn fork_trees(summaries: &[SessionSummary]) -> Vec<Vec<(usize, &SessionSummary)>> {
        let ids: BTreeSet<_> = summaries.iter().map(|summary| &summary.session_id).collect();
        let mut forks = BTreeMap::<_, Vec<_>>::new();
        for summary in summaries {
            forks
                .entry(summary.parent.as_ref().filter(|parent| ids.contains(parent)))
                .or_default()
                .push(summary);
        }
        let mut trees = Vec::new();
        // Only a forged loop of parents is left once the roots are done; it is listed all the same.
        while let Some((_, roots)) = forks.pop_first() {
            for root in roots {
                let (mut tree, mut stack) = (Vec::new(), vec![(0, root)]);
                while let Some((depth, summary)) = stack.pop() {
                    tree.push((depth, summary));
                    let children = forks.remove(&Some(&summary.session_id)).unwrap_or_default();
                    stack.extend(children.into_iter().rev().map(|child| (depth + 1, child)));
                }
                trees.push(tree);
            }
        }
        trees
    }

    /// Creates a session, which appears whole or not at all. `fill` writes its log. Needs its lock.
    pub(super) fn create_session(
        &self,
        session: &SessionId,
        head: Option<EventHash>,
        storage: &SessionStorage,
        fill: impl FnOnce(&OpenFile) -> Result<()>,
    ) -> Result<()> {
        let (staging, dir) = (self.staging_dir(session)?, self.session_dir(session));
        let stage = |staging: &Path| {
            self.files.create_dir(staging)?;
            let events = self.files.create(&staging.join(log::EVENTS))?;
            fill(&events)?;
            events.sync()?;
            let head = head.map(log::head_text).unwrap_or_default();
            self.files.write_synced(&staging.join(log::HEAD), head.as_bytes())?;
            if *storage == SessionStorage::Prefix {
                self.files.write_synced(&staging.join(log::PREFIX), b"")?;
            }
            self.files.sync_dir(staging)?;
            // Git keeps no empty folder, so a checkout of a store may lack this one.
            self.files.create_dir_durably(&self.root.join("sessions"))
        };
        let placed = stage(&staging).and_then(|()| self.files.rename(&staging, &dir));
        placed.inspect_err(|_| drop(self.files.remove(&staging)))?;
        let finish = || {
            self.files.sync_dir(&self.root.join("sessions"))?;
            if *storage == SessionStorage::Live { self.set_current(session) } else { Ok(()) }
        };
        finish().inspect_err(|_| drop(self.remove_session(session)))?;
        tracing::debug!(%session, ?storage, "created the session");
        Ok(())
    }

    /// Removes a session's folder in one step, and its part of the cache. Needs its lock.
    pub(super) fn remove_session(&self, session: &SessionId) -> Result<()> {
        let staging = self.staging_dir(session)?;
        self.files.rename(&self.session_dir(session), &staging)?;
        self.files.sync_dir(&self.root.join("sessions"))?;
        self.cache().remove(&Segment::cache_name(session, ""));
        self.cache().remove(&super::search_cache::cache_name(session));
        self.files.remove(&staging)
    }

    /// A free path for a session's folder while it is created or removed. What a crash left there
    /// is cleared away.
    pub(super) fn staging_dir(&self, session: &SessionId) -> Result<PathBuf> {
        let staging = self.root.join("tmp").join(session.as_str());
        self.files.create_dir(&self.root.join("tmp"))?;
        self.files.remove(&staging)?;
        Ok(staging)
    }
}
