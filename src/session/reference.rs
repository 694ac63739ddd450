//! Turns a REF into an event: a hash or its prefix, `SESSION@SEQ`, or a step's name.

use std::collections::BTreeSet;

use super::open::View;
use crate::error::{Error, Result, excerpt, nearest};
use crate::event::{HashPrefix, SessionId};
use crate::fold::Seq;
use crate::store::Store;

/// The session that a command works on, unless a REF leads to another.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    /// The session that the user chose, if they chose one.
    pub(crate) chosen: Option<SessionId>,
}

impl Scope {
    pub(crate) fn session(&self, store: &Store) -> Result<SessionId> {
        let session = self.chosen.clone().map_or_else(|| store.current(), |id| Ok(Some(id)))?;
        match session {
            Some(session) => Ok(session),
            None if store.sessions()?.is_empty() => Err(store.no_sessions()),
            None => Err(Error::refused("no session is current")
                .hint("choose one with -s; `agentlog sessions` lists them")),
        }
    }

    /// Looks in this scope's session, and then in the session that wrote the event.
    pub(crate) fn resolve(&self, store: &Store, text: &str) -> Result<(View, Seq)> {
        let named = place(text).and_then(|(session, _)| session.parse().ok());
        let first = match (&self.chosen, &named) {
            (None, Some(named)) => SessionId::clone(named),
            _ => self.session(store)?,
        };
        let view = View::cached(store, &first)?;
        if let Some(seq) = view.find(text)? {
            return Ok((view, seq));
        }
        let writer = match named {
            Some(named) => Some(named).filter(|named| *named != first),
            None => writer_of(store, &view, text)?,
        };
        let view = writer.map_or(Ok(view), |writer| View::cached(store, &writer))?;
        match view.find(text)? {
            Some(seq) => Ok((view, seq)),
            None => Err(no_such_event(&view, text)),
        }
    }
}

/// `SESSION@SEQ`, where the session may be left out.
fn place(text: &str) -> Option<(&str, Seq)> {
    let (session, seq) = text.rsplit_once('@')?;
    Some((session, seq.parse().ok()?))
}

impl View {
    /// Like [`View::find`], for an event that has to be in this very history.
    pub(crate) fn require(&self, text: &str) -> Result<Seq> {
        self.find(text)?.ok_or_else(|| no_such_event(self, text))
    }

    /// The event that `text` names in this history. Refuses if it could be more than one.
    pub(crate) fn find(&self, text: &str) -> Result<Option<Seq>> {
        let graph = &self.graph;
        if let Some((session, seq)) = place(text) {
            let mut segments = self.history.segments().rev();
            let segment =
                segments.find(|segment| session.is_empty() || segment.session.as_str() == session);
            if segment.is_some_and(|segment| u64::from(seq) < segment.end.next_seq) {
                return Ok(Some(seq));
            }
        }
        let prefix = HashPrefix::parse(text);
        let hashes = (0..).zip(graph.hashes());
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
fn writer_of(store: &Store, searched: &View, text: &str) -> Result<Option<SessionId>> {
    let Some(prefix) = HashPrefix::parse(text) else {
        return Ok(None);
    };
    let mut writers = Vec::new();
    for session in store.sessions()?.into_iter().filter(|session| session != searched.session()) {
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

/// The error for a REF that names nothing, with the nearest that does.
pub(crate) fn no_such_event(view: &View, text: &str) -> Error {
    const MAX_NAMES: usize = 10_000;
    let graph = &view.graph;
    let error = Error::refused(format!(
        "nothing in session {} is called `{}`",
        view.session(),
        excerpt(text)
    ));
    let near_hash = HashPrefix::parse(text)
        .and_then(|typed| graph.hashes().iter().find(|hash| typed.resembles(hash)));
    let names: BTreeSet<_> =
        graph.live().rev().take(MAX_NAMES).map(|step| graph.name(step)).collect();
    let is_gone =
        (0..graph.len()).rev().find(|seq| graph.is_step(*seq) && graph.name(*seq) == text);
    error.hint(match (near_hash, is_gone, nearest(text, names)) {
        _ if place(text).is_some() => format!("its events are numbered 0 to {}", graph.len() - 1),
        (Some(hash), ..) => format!("did you mean {}?", hash.short()),
        (_, Some(step), _) => format!("the last step of that name, {}, is no longer live", graph.hash(step).short()),
        (_, _, Some(name)) => format!("did you mean `{}`?", excerpt(name)),
        _ => "a REF is 4 or more digits of a hash, SESSION@SEQ, or a step's name; `agentlog replay` shows them".to_owned(),
    })
}
