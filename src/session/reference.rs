//! Turns a REF into an event: a hash or its prefix, `SESSION@SEQ`, or a step's name.

use std::collections::BTreeSet;

use super::open::OpenSession;
use crate::error::{Error, Result, excerpt, nearest};
use crate::event::{HashPrefix, SessionId};
use crate::fold::Seq;
use crate::store::Store;

/// Which session a request is about.
#[derive(Clone, Debug, Default)]
pub(crate) enum SessionChoice {
    /// The one that was last created, unless a REF leads to another.
    #[default]
    Current,
    /// This one, unless a REF leads to another.
    Preferred(SessionId),
    /// This one and no other.
    Only(SessionId),
}

impl SessionChoice {
    /// The session that was named, if one was.
    pub(crate) fn named(&self) -> Option<&SessionId> {
        match self {
            Self::Current => None,
            Self::Preferred(id) | Self::Only(id) => Some(id),
        }
    }

    /// The session that is meant. One that was named need not exist yet.
    pub(crate) fn id(&self, store: &Store) -> Result<SessionId> {
        match self.named().cloned().map_or_else(|| store.current(), |id| Ok(Some(id)))? {
            Some(id) => Ok(id),
            None if store.sessions()?.is_empty() => Err(store.no_sessions()),
            None => Err(Error::refused("no session is current")
                .hint("choose one with -s; `agentlog sessions` lists them")),
        }
    }

    /// Finds the event that the REF `text` names: in the chosen session, and then, where the choice
    /// allows it, in the session that wrote the event.
    pub(crate) fn resolve(&self, store: &Store, text: &str) -> Result<(OpenSession, Seq)> {
        let named = session_and_seq(text).and_then(|(session, _)| session.parse().ok());
        let first = match (self, &named) {
            (Self::Current, Some(named)) => SessionId::clone(named),
            _ => self.id(store)?,
        };
        let session = OpenSession::open(store, &first)?;
        if let Some(seq) = session.find(text)? {
            return Ok((session, seq));
        }
        let writer = match (self, named) {
            (Self::Only(_), _) => None,
            (_, Some(named)) => Some(named).filter(|named| *named != first),
            (_, None) => writer_of(store, &session, text)?,
        };
        let session = writer.map_or(Ok(session), |writer| OpenSession::open(store, &writer))?;
        session.require(text).map(|seq| (session, seq))
    }
}

/// `SESSION@SEQ`, where the session may be left out.
fn session_and_seq(text: &str) -> Option<(&str, Seq)> {
    let (session, seq) = text.rsplit_once('@')?;
    Some((session, seq.parse().ok()?))
}

impl OpenSession {
    /// Like [`OpenSession::find`], for an event that has to be in this very history.
    pub(crate) fn require(&self, text: &str) -> Result<Seq> {
        self.find(text)?.ok_or_else(|| not_in_this_session(self, text))
    }

    /// The event that `text` names in this history. Refuses if it could be more than one.
    pub(crate) fn find(&self, text: &str) -> Result<Option<Seq>> {
        let graph = &self.graph;
        if let Some((session, seq)) = session_and_seq(text) {
            let mut segments = self.history.segments().rev();
            let segment =
                segments.find(|segment| session.is_empty() || segment.session.as_str() == session);
            if segment.is_some_and(|segment| u64::from(seq) < segment.end.next_seq) {
                return Ok(Some(seq));
            }
        }
        let prefix = HashPrefix::parse(text);
        let hashes = (0..).zip(self.hashes());
        let mut found: Vec<Seq> = match prefix {
            Some(prefix) => hashes
                .filter(|(_, hash)| prefix.matches(hash))
                .map(|(seq, _)| seq)
                .take(6)
                .collect(),
            None => Vec::new(),
        };
        // A word such as `face` can be a name and a prefix at once.
        if found.is_empty() || text.len() < 12 {
            found.extend(
                graph.live().rfind(|step| graph.name(*step) == text && !found.contains(step)),
            );
        }
        if found.len() > 1 {
            let candidates: Vec<_> = found.iter().map(|seq| graph.hash(*seq).short()).collect();
            return Err(Error::refused(format!(
                "`{}` could be {}",
                excerpt(text),
                candidates.join(" or ")
            ))
            .hint("give more digits of the hash"));
        }
        Ok(found.pop())
    }
}

/// The other session whose own log has an event with this hash.
fn writer_of(store: &Store, searched: &OpenSession, text: &str) -> Result<Option<SessionId>> {
    let Some(prefix) = HashPrefix::parse(text) else {
        return Ok(None);
    };
    let mut writers = Vec::new();
    for session in store.sessions()?.into_iter().filter(|session| session != searched.id()) {
        let mut wrote = false;
        // Damage elsewhere in the store is for `verify` to report, not for this search.
        let _ = store.history(&session).and_then(|history| {
            history.scan_from(&mut history.own_start(), |event| {
                wrote |= prefix.matches(&event.hash());
                Ok(())
            })
        });
        writers.extend(wrote.then_some(session));
    }
    match &writers[..] {
        [first, second, ..] => Err(Error::refused(format!(
            "`{text}` starts a hash in {first} and another in {second}"
        ))
        .hint("give more digits, or choose the session with -s")),
        _ => Ok(writers.pop()),
    }
}

/// Like [`no_such_event`], where no other session was searched.
pub(crate) fn not_in_this_session(session: &OpenSession, text: &str) -> Error {
    let error = no_such_event(session, text);
    let is_far = |typed: HashPrefix| !session.hashes().iter().any(|hash| typed.resembles(hash));
    if text.len() >= 12 && HashPrefix::parse(text).is_some_and(is_far) {
        return error.hint(format!(
            "`agentlog show {text}` looks in every session; then choose that session with -s"
        ));
    }
    error
}

/// The error for a REF that names nothing, with the nearest that does.
pub(crate) fn no_such_event(session: &OpenSession, text: &str) -> Error {
    const MAX_NAMES: usize = 10_000;
    let graph = &session.graph;
    let error = Error::not_found(format!(
        "nothing in session {} is called `{}`",
        session.id(),
        excerpt(text)
    ));
    let near_hash = HashPrefix::parse(text)
        .and_then(|typed| session.hashes().iter().find(|hash| typed.resembles(hash)));
    let names: BTreeSet<_> =
        graph.live().rev().take(MAX_NAMES).map(|step| graph.name(step)).collect();
    let is_gone =
        (0..graph.len()).rev().find(|seq| graph.is_step(*seq) && graph.name(*seq) == text);
    error.hint(match (near_hash, is_gone, nearest(text, names)) {
        _ if session_and_seq(text).is_some() => format!("its events are numbered 0 to {}", session.history.len() - 1),
        (Some(hash), ..) => format!("did you mean {}?", hash.short()),
        (_, Some(step), _) => format!("the last step of that name, {}, is no longer live", graph.hash(step).short()),
        (_, _, Some(name)) => format!("did you mean `{}`?", excerpt(name)),
        _ => "a REF is 4 or more digits of a hash, SESSION@SEQ, or a step's name; `agentlog replay` shows them".to_owned(),
    })
}
