//! Checks every byte of a session, a store or an archive, with no cache and in bounded memory.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, EventHash, SessionId};
use crate::store::archive::Unpacked;
use crate::store::disk::Files;
use crate::store::{Content, ContentCheck, Cursor, History, Residence, Store};
use crate::text::counted;

/// The most bytes that an archive may unpack to, unless the user allows more.
pub(crate) const DEFAULT_MAX_ARCHIVE_BYTES: u64 = 8 << 30;

/// A session whose history is intact.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct VerifiedSession {
    pub(crate) session_id: SessionId,
    /// The length of its history, inherited events included.
    pub(crate) events: u64,
    /// Its last event.
    pub(crate) head: EventHash,
}

/// What a check of a store, a session or an archive found.
#[derive(Debug, Default)]
pub(crate) struct Verification {
    /// The sessions whose events are whole.
    pub(crate) sessions: Vec<VerifiedSession>,
    pub(crate) content_present: u64,
    pub(crate) content_not_kept: u64,
    pub(crate) content_erased: u64,
    /// How many events follow the expected one.
    pub(crate) after_expected: Option<u64>,
    pub(crate) warnings: Vec<String>,
    /// The first damage in each session.
    pub(crate) damage: Vec<Error>,
}

impl Verification {
    /// Fails with the first damage that was found, if any was.
    pub(crate) fn require_intact(&self) -> Result<()> {
        self.damage.first().cloned().map_or(Ok(()), Err)
    }

    fn of_archive(archive: &Arc<Unpacked>, expect: Option<EventHash>) -> Result<Self> {
        let (history, manifest) = (archive.clone().history()?, &archive.manifest);
        let content_erased = archive.erased().count() as u64;
        let mut verification = Self {
            content_erased,
            content_present: manifest.content_present,
            content_not_kept: manifest.content_items - manifest.content_present - content_erased,
            ..Self::default()
        };
        let checked = verification.check_events(&history, Cursor::default(), expect, |_| Ok(()));
        if archive.unexplained > 0 {
            verification.warnings.push(format!(
                "it calls content erased ({}) that no event in it records as erased, so that counts as not kept",
                counted(archive.unexplained, "item")
            ));
        }
        verification.damage.extend(checked.err().map(|error| archive.explain(error)));
        Ok(verification)
    }

    fn check_events(
        &mut self,
        history: &History,
        mut from: Cursor,
        expect: Option<EventHash>,
        mut each: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut references = References::default();
        history.scan_from(&mut from, |event| {
            if Some(event.hash()) == expect {
                self.after_expected = Some(history.len() - event.seq() - 1);
            }
            references.step(event, history)?;
            each(event)
        })?;
        references.resolve(history)?;
        let session = history.session();
        if let (Some(expect), None) = (expect, self.after_expected) {
            return Err(Error::damaged(format!(
                "the history of {session} does not hold {expect}: it was cut short or rewritten, or that hash is another session's"
            )));
        }
        self.check_end(history)?;
        self.sessions.push(VerifiedSession {
            session_id: session.clone(),
            events: history.len(),
            head: history.head(),
        });
        Ok(())
    }

    fn check_end(&mut self, history: &History) -> Result<()> {
        let (session, leftovers) = (history.session(), history.leftovers);
        if self.after_expected.is_none() {
            history.require_head()?;
        }
        history.require_signed_length()?;
        if leftovers.torn_bytes > 0 {
            self.warnings.push(format!(
                "{session} ends in {} bytes of an interrupted write, never acknowledged; the next append sets them aside",
                leftovers.torn_bytes
            ));
        }
        if leftovers.past_head > 0 {
            self.warnings.push(format!(
                "{session} has valid events after its recorded head ({}), left by an interrupted write; they are kept",
                leftovers.past_head
            ));
        }
        Ok(())
    }
}

/// Unpacks an archive and checks all of it.
pub(crate) fn open_archive(
    path: &Path,
    max_bytes: u64,
    expect: Option<EventHash>,
) -> Result<(Arc<Unpacked>, Verification)> {
    let archive = Arc::new(Unpacked::read(&Files::os(), path, max_bytes)?);
    let verification = Verification::of_archive(&archive, expect)?;
    Ok((archive, verification))
}

/// Checks a session's whole history, and the content it refers to.
pub(crate) fn verify_session(
    store: &Store,
    session: &SessionId,
    expect: Option<EventHash>,
) -> Result<Verification> {
    store.require(session)?;
    verify(store, std::slice::from_ref(session), expect, |_| Cursor::default())
}

/// Checks every session. Each event is read once, in the session that wrote it.
pub(crate) fn verify_store(store: &Store) -> Result<Verification> {
    let sessions = store.sessions()?;
    if !store.exists()? && sessions.is_empty() {
        return Err(store.no_sessions());
    }
    verify(store, &sessions, None, History::own_start)
}

fn verify(
    store: &Store,
    sessions: &[SessionId],
    expect: Option<EventHash>,
    start: fn(&History) -> Cursor,
) -> Result<Verification> {
    let mut verification = Verification::default();
    let mut items =
        Items { check: ContentCheck::new(), content: store.content(), missing: Default::default() };
    let mut histories = store.histories();
    for (index, session) in sessions.iter().enumerate() {
        let checked = histories.open(session).and_then(|history| {
            verification
                .check_events(&history, start(&history), expect, |event| items.want(index, event))
        });
        match checked {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            checked => verification.damage.extend(checked.err()),
        }
    }
    items.run()?;
    (verification.content_present, verification.content_not_kept) =
        (items.check.present, items.check.not_kept);
    verification.content_erased = items.check.erased;
    for (index, (seq, count)) in items.missing {
        let session = &sessions[index];
        let place = match store.require(session)? {
            Residence::Archived(_) => format!("event {session}@{seq}"),
            _ => store.history(session)?.place_of(seq),
        };
        verification.sessions.retain(|verified| verified.session_id != *session);
        verification.damage.push(
            Error::damaged(format!(
                "{place}: its content is missing or corrupt ({count} such in this session)"
            ))
            .hint(
                "restore an archive of the session, or import its transcript again with --content",
            ),
        );
    }
    Ok(verification)
}

/// The content that the events refer to.
struct Items {
    check: ContentCheck<(usize, u64)>,
    content: Content,
    /// For each session that lacks some: the first event that does, and how many items.
    missing: std::collections::BTreeMap<usize, (u64, u64)>,
}

impl Items {
    fn want(&mut self, session: usize, event: Event<'_>) -> Result<()> {
        event.content().for_each(|(_, item)| self.check.want(item, (session, event.seq())));
        if self.check.is_full() { self.run() } else { Ok(()) }
    }

    fn run(&mut self) -> Result<()> {
        for (session, seq) in self.check.run(&mut self.content)? {
            self.missing.entry(session).or_insert((seq, 0)).1 += 1;
        }
        Ok(())
    }
}

/// Checks that each reference names an earlier step, without remembering every step.
///
/// Most name a recent one. The rest wait, and are looked for in another pass over the history.
#[derive(Default)]
struct References {
    recent: Vec<EventHash>,
    /// The first `indexed` of `recent`. It stays empty for a log with no references.
    index: HashSet<EventHash>,
    indexed: usize,
    /// Each with the first event that refers to it.
    waiting: HashMap<EventHash, u64>,
}

impl References {
    const MAX_RECENT: usize = if cfg!(test) { 8 } else { 25_000 };
    const MAX_WAITING: usize = if cfg!(test) { 8 } else { 55_000 };

    fn step(&mut self, event: Event<'_>, history: &History) -> Result<()> {
        for hash in event.references() {
            self.index.extend(&self.recent[self.indexed..]);
            self.indexed = self.recent.len();
            if !self.index.contains(&hash) {
                self.waiting.entry(hash).or_insert(event.seq());
            }
        }
        if self.recent.len() == Self::MAX_RECENT {
            self.recent.drain(..Self::MAX_RECENT / 2);
            self.index.clear();
            self.indexed = 0;
        }
        self.recent.extend(event.kind().is_step().then_some(event.hash()));
        if self.waiting.len() >= Self::MAX_WAITING { self.resolve(history) } else { Ok(()) }
    }

    /// A hash cannot name a later event, which would have to hash to it, so order needs no check.
    fn resolve(&mut self, history: &History) -> Result<()> {
        for segment in history.segments().rev() {
            if self.waiting.is_empty() {
                break;
            }
            let mut steps = Vec::new();
            let found =
                |event: Event<'_>| steps.extend(event.kind().is_step().then_some(event.hash()));
            history.pick(segment, |hash| self.waiting.contains_key(hash), found)?;
            for step in &steps {
                self.waiting.remove(step);
            }
        }
        match self.waiting.iter().map(|(hash, seq)| (seq, hash)).min() {
            Some((seq, hash)) => Err(Error::damaged(format!(
                "it refers to {}, which is no earlier step",
                hash.short()
            ))
            .at(history.place_of(*seq))),
            None => Ok(()),
        }
    }
}
