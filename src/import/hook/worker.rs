//! The recording itself, done while the agent goes on.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use super::listing::Listing;
use super::snapshot::{self, Occasion, Place};
use super::{HookConfig, Notice};
use crate::error::{Error, Result};
use crate::event::Effects;
use crate::import::live::{Client, Gap, Live};
use crate::store::{self, Store, Ticket};

/// A client writes its transcript in bursts, about a tenth of a second after the fact.
const QUIET_MILLIS: i64 = 150;
const MAX_SETTLING_MILLIS: i64 = 2000;
const MAX_TRIES: u32 = 30;
const PATIENCE: Duration = Duration::from_secs(600);

/// On an error the ticket stays, as the record that something was not recorded.
pub(crate) fn record_call(
    store: &Store,
    hook: &HookConfig,
    ticket: &Ticket,
    input: impl Read,
) -> Result<()> {
    let (notice, text) = Notice::read(input)?;
    let config = store.config()?;
    let keep_content = hook.keep_content || config.content;
    // The files are read first and in no order, since the agent may be about to change them.
    let listing = occasion(&notice).filter(|_| keep_content && notice.is_in(&hook.project));
    let listing = listing.map(|it| (it, Listing::of(store, &hook.project, ticket, &config.masker)));
    let of_session = || store.tickets().into_iter().filter(|it| it.session == ticket.session);
    store.await_tickets(&of_session().filter(|it| it < ticket).collect::<Vec<_>>(), PATIENCE);

    let event = notice.hook_event_name.as_str();
    let is_superseded =
        listing.is_none() && event != "SessionEnd" && of_session().any(|it| it > *ticket);
    if is_superseded && notice.transcript().is_some() {
        return store.return_ticket(ticket);
    }
    record_lost_calls(store)?;
    let (occasion, listing) = listing.unzip();
    let mut tries = 0..MAX_TRIES;
    let (mut live, place) = loop {
        settle(notice.transcript_path.as_deref(), ticket);
        let mut live = Live::new(store, hook.client, config.masker.clone(), keep_content, ticket)?;
        let recorded = match notice.transcript() {
            Some(transcript) => live.transcript(transcript, event),
            None => live.without_transcript(&text),
        };
        let session =
            recorded.or_else(|error| live.gap(Gap::Transcript, Some(&error)).map(|()| None))?;
        let place =
            session.zip(occasion).map(|(session, it)| Place::find(store, session, it, ticket));
        let place = place.transpose()?.flatten();
        // A snapshot needs its session and its call, which a busy client can be late to write.
        if place.is_some()
            || occasion.is_none()
            || notice.transcript().is_none()
            || tries.next().is_none()
        {
            break (live, place);
        }
        drop(live);
        std::thread::sleep(Duration::from_millis(100));
    };
    let saved = match (listing, place) {
        (Some(listing), Some(place)) => {
            listing.and_then(|it| snapshot::record(store, &place, ticket, it, config.masker))
        }
        (Some(_), None) if event != "UserPromptSubmit" => {
            Err(Error::refused("the call had not reached the transcript"))
        }
        _ => Ok(()),
    };
    saved.or_else(|error| live.gap(Gap::Files, Some(&error)))?;
    store.return_ticket(ticket)
}

fn occasion(notice: &Notice) -> Option<Occasion<'_>> {
    match (notice.hook_event_name.as_str(), notice.tool_name.as_deref()) {
        ("UserPromptSubmit", _) => Some(Occasion::Prompt),
        ("PostToolUse" | "PostToolUseFailure", Some(tool))
            if Effects::of_tool(tool).may_change_files() =>
        {
            Some(Occasion::Call(notice.tool_use_id.as_deref().unwrap_or_default()))
        }
        _ => None,
    }
}

/// Waits until what the hook was called for has had time to reach the transcript.
fn settle(transcript: Option<&Path>, ticket: &Ticket) {
    let Some(transcript) = transcript else { return };
    for _ in 0..MAX_SETTLING_MILLIS / 10 {
        let waited = store::now().millis() - ticket.millis;
        let idle = transcript
            .metadata()
            .and_then(|it| it.modified())
            .map(|it| it.elapsed().unwrap_or_default());
        let is_quiet = idle.is_ok_and(|idle| idle.as_millis() >= 30);
        if waited >= MAX_SETTLING_MILLIS || (waited >= QUIET_MILLIS && is_quiet) {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Turns each lost ticket into a gap in its session's log.
pub(crate) fn record_lost_calls(store: &Store) -> Result<()> {
    for (ticket, cause) in store.lost_tickets() {
        if let Some(client) = Client::ALL.into_iter().find(|it| it.name() == ticket.client) {
            // What the lost process knew of the files may not be what the log knows.
            store.forget_listing(&ticket.session);
            let cause = Some(Error::refused(cause));
            let mut live = Live::new(store, client, store.config()?.masker, false, &ticket)?;
            live.gap(Gap::Stopped, cause.as_ref())?;
        }
        store.return_ticket(&ticket)?;
    }
    Ok(())
}
