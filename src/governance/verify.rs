//! Checks every byte of a session, a store or an archive, with no cache and in bounded memory.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::copy_check::CopyCheck;
use super::reference_check::ReferenceCheck;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, EventHash, SessionId};
use crate::store::archive::UnpackedArchive;
use crate::store::disk::Files;
use crate::store::{Content, ContentCheck, Cursor, History, SessionStorage, Store};
use crate::text::counted;

/// The most bytes that an archive may unpack to, unless the user allows more.
pub(crate) const DEFAULT_MAX_ARCHIVE_BYTES: u64 = 8 << 30;

/// What a check of a store, a session or an archive found.
#[derive(Debug, Default)]
pub(crate) struct Verification {
    /// The sessions that are intact.
    pub(crate) sessions: Vec<VerifiedSession>,
    /// How many items of content have their bytes, which match their ids.
    pub(crate) content_present: u64,
    /// How many had their bytes left out on purpose.
    pub(crate) content_not_kept: u64,
    /// How many were erased.
    pub(crate) content_erased: u64,
    /// How many of those are read as a copy without the text that was erased.
    pub(crate) content_copied: u64,
    /// How many events follow the expected one, if one was given and found.
    pub(crate) after_expected: Option<u64>,
    /// What is unusual but is no damage, such as the remains of an interrupted write.
    pub(crate) warnings: Vec<String>,
    /// The first damage in each session.
    pub(crate) damage: Vec<Error>,
}

/// A session whose history is intact.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct VerifiedSession {
    pub(crate) session_id: SessionId,
    /// The length of its history, inherited events included.
    pub(crate) events: u64,
    /// Its last event.
    pub(crate) head: EventHash,
}

/// Checks a session's whole history, and the content that it refers to.
///
/// With `expect`, a history that does not hold that hash counts as damaged.
pub(crate) fn verify_session(
    store: &Store,
    session: &SessionId,
    expect: Option<EventHash>,
) -> Result<Verification> {
    store.require(session)?;
    verify_sessions(store, std::slice::from_ref(session), expect, |_| Cursor::default())
}

/// Checks the whole history of each of `sessions`. Their content is checked together, which saves passes over the packs.
pub(crate) fn verify_together(store: &Store, sessions: &[SessionId]) -> Result<Verification> {
    verify_sessions(store, sessions, None, |_| Cursor::default())
}

/// Checks every session. Each event is read once, in the session that wrote it.
pub(crate) fn verify_store(store: &Store) -> Result<Verification> {
    let sessions = store.sessions()?;
    if !store.exists()? && sessions.is_empty() {
        return Err(store.no_sessions());
    }
    verify_sessions(store, &sessions, None, History::own_start)
}

/// Unpacks an archive, which checks its content, and then checks its events.
pub(crate) fn open_archive(
    path: &Path,
    max_bytes: u64,
    expect: Option<EventHash>,
) -> Result<(Arc<UnpackedArchive>, Verification)> {
    let archive = Arc::new(UnpackedArchive::read(&Files::os(), path, max_bytes)?);
    let (history, manifest) = (archive.clone().history()?, &archive.manifest);
    let content_erased = archive.erased().count() as u64;
    let mut verification = Verification {
        content_present: manifest.content_present,
        content_not_kept: manifest.content_items - manifest.content_present - content_erased,
        content_erased,
        ..Verification::default()
    };
    if let Err(error) = verification.check_history(&history, Cursor::default(), expect, |_| Ok(()))
    {
        verification.damage.push(archive.explain(error));
    }
    if archive.unexplained > 0 {
        verification.warnings.push(format!(
            "it calls content erased ({}) that no event in it records as erased, so that counts as not kept",
            counted(archive.unexplained, "item")
        ));
    }
    Ok((archive, verification))
}

/// Checks each of `sessions` from the place in its history that `start` gives.
fn verify_sessions(
    store: &Store,
    sessions: &[SessionId],
    expect: Option<EventHash>,
    start: fn(&History) -> Cursor,
) -> Result<Verification> {
    let mut verification = Verification::default();
    let mut content = ContentAudit::new(store);
    let mut copies = CopyCheck::new(store)?;
    let mut histories = store.histories();
    for (session_index, session) in sessions.iter().enumerate() {
        let checked = histories.open(session).and_then(|history| {
            let queue_content = |event: Event<'_>| {
                copies.step(event);
                content.queue(session_index, event)
            };
            verification.check_history(&history, start(&history), expect, queue_content)
        });
        match checked {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Err(error) => verification.damage.push(error),
        }
    }
    content.check_queued()?;
    verification.content_present = content.check.present;
    verification.content_not_kept = content.check.not_kept;
    verification.content_erased = content.check.erased;
    let copies = copies.finish(store)?;
    verification.content_copied = copies.copies;
    verification.warnings.extend(copies.warning);
    verification.damage.extend(copies.damage);
    for (session_index, missing) in content.missing {
        let session = &sessions[session_index];
        verification.sessions.retain(|verified| verified.session_id != *session);
        verification.damage.push(missing.to_damage(store, session)?);
    }
    tracing::debug!(sessions = sessions.len(), damaged = verification.damage.len(), "verified");
    Ok(verification)
}

impl Verification {
    /// Fails with the first damage that was found, if any was.
    pub(crate) fn require_intact(&self) -> Result<()> {
        self.damage.first().cloned().map_or(Ok(()), Err)
    }

    /// Checks the events of `history` after `from`, and lists the session if they are intact.
    ///
    /// `each` is given every event that has passed.
    fn check_history(
        &mut self,
        history: &History,
        mut from: Cursor,
        expect: Option<EventHash>,
        mut each: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut references = ReferenceCheck::default();
        // The scan itself checks each event's form, hash and place in the chain.
        history.scan_from(&mut from, |event| {
            if Some(event.hash()) == expect {
                self.after_expected = Some(history.len() - event.seq() - 1);
            }
            references.step(event, history)?;
            each(event)
        })?;
        references.resolve(history)?;
        let session = history.session();
        match expect {
            Some(expected) if self.after_expected.is_none() => {
                return Err(Error::damaged(format!(
                    "the history of {session} does not hold {expected}: it was cut short or rewritten, or that hash is another session's"
                )));
            }
            // A hash that was kept elsewhere vouches for a log whose own `head` file is lost.
            Some(_) => {}
            None => history.require_head()?,
        }
        history.require_signed_length()?;
        self.warn_of_interrupted_write(history);
        self.sessions.push(VerifiedSession {
            session_id: session.clone(),
            events: history.len(),
            head: history.head(),
        });
        Ok(())
    }

    fn warn_of_interrupted_write(&mut self, history: &History) {
        let (session, leftovers) = (history.session(), history.tail);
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
    }
}

/// Checks the content that events refer to, in batches, and notes which sessions lack some.
struct ContentAudit {
    /// Each item is queued with its session's index and its event's `seq`.
    check: ContentCheck<(usize, u64)>,
    content: Content,
    /// By the index of the session.
    missing: BTreeMap<usize, MissingContent>,
}

/// The items that one session refers to and the store cannot produce.
struct MissingContent {
    /// The first event that refers to one.
    first_seq: u64,
    count: u64,
    /// Whether the store still has the record of each, so that only bytes are needed.
    has_salts: bool,
}

impl ContentAudit {
    fn new(store: &Store) -> Self {
        Self { check: ContentCheck::new(), content: store.content(), missing: BTreeMap::new() }
    }

    fn queue(&mut self, session_index: usize, event: Event<'_>) -> Result<()> {
        for (_, item) in event.content() {
            self.check.want(item, (session_index, event.seq()));
        }
        if self.check.is_full() { self.check_queued() } else { Ok(()) }
    }

    fn check_queued(&mut self) -> Result<()> {
        for ((session_index, seq), has_salt) in self.check.run(&mut self.content)? {
            let first = MissingContent { first_seq: seq, count: 0, has_salts: true };
            let missing = self.missing.entry(session_index).or_insert(first);
            missing.count += 1;
            missing.has_salts &= has_salt;
        }
        Ok(())
    }
}

impl MissingContent {
    /// The damage to report for `session`.
    fn to_damage(&self, store: &Store, session: &SessionId) -> Result<Error> {
        let Self { first_seq, count, has_salts } = *self;
        let event = match store.require(session)? {
            SessionStorage::Archived(_) => format!("event {session}@{first_seq}"),
            _ => store.history(session)?.file_and_line(first_seq),
        };
        let message =
            format!("{event}: its content is missing or corrupt ({count} such in this session)");
        let from_copy =
            "`agentlog restore` or `pull` mends it from an archive or a remote that has it";
        // An id is made with a random salt, which is kept with the bytes and is lost with them.
        let otherwise = match (store.summary(session)?.source.is_some(), has_salts) {
            (false, _) => String::new(),
            (true, true) => "; or import its transcript again with --content".to_owned(),
            (true, false) => format!(
                ". A transcript cannot, as the salts are lost too: `agentlog remove -s {session}` makes way for a new import"
            ),
        };
        Ok(Error::damaged(message).hint(format!("{from_copy}{otherwise}")))
    }
}
