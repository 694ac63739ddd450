//! A ticket for each piece of recording that a hook has left to a process of its own.
//!
//! The hook locks the ticket and hands the open file to that process, which removes it when done.
//! So tickets put the work in order, readers can wait for it, and a ticket that is there with no
//! lock on it is work that was lost.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::root::Store;
use crate::error::{Error, Result};
use crate::event::{SessionId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    /// When the hook was called.
    pub(crate) millis: i64,
    pid: u32,
    pub(crate) client: String,
    /// The client's id for the session.
    pub(crate) session: SessionId,
}

impl Ticket {
    pub(crate) fn name(&self) -> String {
        format!("{}.{}.{}.{}", self.millis, self.pid, self.client, self.session)
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(4, '.');
        let (millis, pid) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self {
            millis,
            pid,
            client: parts.next()?.into(),
            session: parts.next()?.parse().ok()?,
        })
    }

    pub(crate) fn time(&self) -> Timestamp {
        Timestamp::from_millis(self.millis).unwrap_or(Timestamp::EPOCH)
    }
}

impl Store {
    fn tickets_dir(&self) -> PathBuf {
        self.root.join("locks").join("hooks")
    }

    /// Returns the locked file too.
    pub(crate) fn take_ticket(
        &self,
        client: &str,
        session: SessionId,
        time: Timestamp,
    ) -> Result<(Ticket, File)> {
        self.create()?;
        let ticket = Ticket {
            millis: time.millis(),
            pid: std::process::id(),
            client: client.into(),
            session,
        };
        let (dir, name) = (self.tickets_dir(), ticket.name());
        self.files.create_dir(&dir)?;
        // Under its own name before it was locked, it would pass for a lost one.
        let (new, path) = (dir.join(format!(".{name}")), dir.join(name));
        let take = || {
            let file = File::create(&new)?;
            file.lock()?;
            fs::rename(&new, &path).map(|()| file)
        };
        Ok((ticket, take().map_err(|cause| Error::io("create", &path, cause))?))
    }

    /// The earliest first.
    pub(crate) fn tickets(&self) -> Vec<Ticket> {
        let names = self.files.list(&self.tickets_dir()).unwrap_or_default();
        let mut tickets: Vec<_> = names.iter().filter_map(|name| Ticket::parse(name)).collect();
        tickets.sort();
        tickets
    }

    fn is_held(&self, ticket: &Ticket) -> bool {
        let file = File::open(self.tickets_dir().join(ticket.name()));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Waits for the work on `tickets` to end, and says whether it did in time.
    pub(crate) fn await_tickets(&self, tickets: &[Ticket], patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        tickets.iter().all(|ticket| {
            while self.is_held(ticket) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(5));
            }
            !self.is_held(ticket)
        })
    }

    /// The tickets of work that stopped short, each with what its process said of why.
    pub(crate) fn lost_tickets(&self) -> Vec<(Ticket, String)> {
        let last_words = |ticket: Ticket| {
            let said =
                self.files.read_small(&self.tickets_dir().join(ticket.name()), 1000).ok()??;
            Some((
                ticket,
                String::from_utf8_lossy(&said).lines().next().unwrap_or_default().to_owned(),
            ))
        };
        self.tickets()
            .into_iter()
            .filter(|ticket| !self.is_held(ticket))
            .filter_map(last_words)
            .collect()
    }

    pub(crate) fn return_ticket(&self, ticket: &Ticket) -> Result<()> {
        self.files.remove(&self.tickets_dir().join(ticket.name()))
    }
}
