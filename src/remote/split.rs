//! Parts a session that two machines extended: this machine's events go to a session of their own.

use foldhash::HashMap;

use crate::error::{Error, Result};
use crate::event::{Chain, Draft, Event, Policy, Resolved, SessionForked, SessionId};
use crate::governance::share_hold;
use crate::session::OpenSession;
use crate::store::{self, History, Store};
use crate::text::counted;

/// The two logs start with `shared` bytes alike. Returns what the user should know.
pub(super) fn move_mine(
    store: &Store,
    history: &History,
    shared: u64,
    name: &SessionId,
) -> Result<String> {
    let session = history.session();
    if name == session {
        return Err(Error::usage("give --move-mine the name of a new session"));
    }
    let (summaries, mut failures) = store.summaries()?;
    failures.pop().map_or(Ok(()), Err)?;
    for child in summaries.iter().filter(|it| it.parent.as_ref() == Some(session)) {
        if store
            .history(&child.session_id)?
            .own()
            .fork
            .as_ref()
            .is_some_and(|it| it.parent_size > shared)
        {
            return Err(Error::refused(format!("{} is a fork of the events that would move", child.session_id))
                .hint("push these sessions to a folder or prefix of their own, and pull the others' into another --store"));
        }
    }
    let (mut lines, mut renamed, mut offset) = (Vec::new(), HashMap::default(), 0);
    let mut chain = history.own().start;
    history.scan_from(&mut history.own_start(), |event: Event<'_>| {
        if offset == shared && shared > 0 {
            chain = Chain::before(event);
            let data =
                SessionForked { parent_size: shared, salvage: true, ..history.fork_data(None) };
            Draft::fork(&data, store::now())?.seal(
                name,
                &Resolved::default(),
                &mut chain,
                &mut lines,
            )?;
        }
        if offset >= shared {
            let moved = event.resealed(name, chain, &renamed)?;
            chain = Chain::after(moved.get());
            renamed.insert(event.hash(), moved.get().hash());
            lines.extend([moved.get().line(), "\n"].concat().into_bytes());
        }
        offset += event.line().len() as u64 + 1;
        Ok(())
    })?;
    let kept = store.move_tail(history, shared, name, (&lines, chain))?;
    Ok(format!(
        "{} of {session} moved to {name}, under new hashes; trust that they gave now holds only there, and signed verdicts must be signed again. The log as it was is in {}",
        counted(renamed.len(), "event"),
        kept.display()
    ))
}

/// Whether `name` holds events that were moved out of `session`, after a start that the two share.
pub(super) fn was_moved(store: &Store, session: &SessionId, name: &SessionId) -> Result<bool> {
    let is_of_it = |history: History| {
        history.own().fork.as_ref().is_some_and(|fork| fork.salvage && fork.parent == *session)
    };
    Ok(store.residence(name)?.is_some() && is_of_it(store.history(name)?))
}

/// Writes into `session` again whatever the moved events forbade: a move must loosen nothing.
/// It can be done twice. Returns what the user should know.
pub(super) fn keep_restrictions(
    store: &Store,
    session: &SessionId,
    name: &SessionId,
) -> Result<Option<String>> {
    let (moved, mut view) = (store.history(name)?, OpenSession::open(store, session)?);
    let (mut policy, mut kept) = (None, Vec::new());
    moved.scan_from(&mut moved.own_start(), |event| {
        if event.type_name() == Policy::EVENT {
            policy = Policy::of(event);
        }
        Ok(())
    })?;
    let known = [Policy::default(), view.recorded_policy().unwrap_or_default()];
    if let Some(policy) = policy.filter(|it| !known.contains(it)) {
        view.record_policy(store, &policy)?;
        kept.push("the policy".to_owned());
    }
    let withdrawn = view.copy_moved_withdrawals(store, &moved)?;
    kept.extend((withdrawn > 0).then(|| counted(withdrawn, "withdrawal") + " of trust"));
    kept.extend(share_hold(store, session, name)?.then(|| "the legal hold".to_owned()));
    Ok((!kept.is_empty())
        .then(|| format!("{session} and {name} both keep {}; push both", kept.join(", "))))
}
