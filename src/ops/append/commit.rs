//! What every way of appending shares: the expected head, and what follows a commit.

use std::str::FromStr;

use crate::analysis::close_session;
use crate::error::{Error, Result};
use crate::event::{Draft, Drafter, EventHash, Kind, SessionId};
use crate::ops::context::Context;
use crate::ops::observer::Observer;
use crate::session::{Appended, SessionWriter};
use crate::store::{self, Store};

/// The head that the first event must follow. `None`, written `none`, expects a new session.
#[derive(Clone, Copy)]
pub(crate) struct ExpectedHead(pub(super) Option<EventHash>);

impl FromStr for ExpectedHead {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        (text != "none").then(|| text.parse()).transpose().map(Self)
    }
}

/// Appends the one event that `line` gives, and returns its hash once it is durable.
pub(crate) fn append_one(
    context: &mut Context<'_>,
    session: &SessionId,
    line: &str,
) -> Result<EventHash> {
    let store = context.store_at_once();
    let (draft, _) = Drafter::new(store.config()?.masker).input(line, store::now())?;
    let drafts = [draft];
    let appended = SessionWriter::new(store, session).append(&drafts)?;
    follow_commit(store, session, &drafts, &appended, context.observer);
    Ok(appended.all()?[0])
}

/// Writes the reports of a session that the commit ended, and warns of what went wrong beside it.
///
/// None of this is an error, which would tell the caller that its events were not stored.
pub(super) fn follow_commit(
    store: &Store,
    session: &SessionId,
    drafts: &[Draft],
    appended: &Appended,
    observer: &mut dyn Observer,
) {
    if let torn @ 1.. = appended.repaired.torn_bytes {
        observer.warn(&format_args!(
            "{torn} bytes of an interrupted write were moved from the end of {session} to a torn-*.bin file beside it"
        ));
    }
    if appended.repaired.head_lost {
        observer.warn(&format_args!(
            "{session} had lost its `head` file; a new one was written, so a cut in its log would no longer show"
        ));
    }
    if let Some(error) = &appended.policy_error {
        observer.warn(&format_args!("the policy could not be recorded after the verdict: {error}"));
    }
    let written = &drafts[..appended.hashes.len()];
    if written.iter().any(|draft| draft.kind == Kind::SessionEnded)
        && let Err(error) = close_session(store, session)
    {
        observer.warn(&error);
    }
}
