//! Appending to a log, reading it a page at a time, and following it.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use super::Shared;
use super::body::Body;
use super::failure::{Answer, Failure, Options, Place, json_response};
use crate::error::{Error, Result};
use crate::event::{EventHash, SessionId};
use crate::ops::append::group::{Committed, Request};
use crate::store::Store;

const MAX_PAGE_EVENTS: u64 = 1000;
const MAX_PAGE_BYTES: usize = 8 << 20;
const POLL: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AppendOptions {
    expect_head: Option<String>,
}

pub(super) async fn append(
    State(app): Shared,
    place: Place,
    Options(options): Options<AppendOptions>,
    Body(lines): Body,
) -> Answer {
    let head = |text: String| (text != "none").then(|| text.parse()).transpose();
    let expect_head = options.expect_head.map(head).transpose();
    let expect_head = expect_head.map_err(Failure::refusal_as(StatusCode::BAD_REQUEST))?;
    let (reply, replied) = oneshot::channel();
    let reply = Box::new(move |outcome| drop(reply.send(outcome)));
    app.committer.submit(place.session, Request { lines, expect_head, reply })?;
    let outcome = replied.await.map_err(|_| Failure::busy())?;
    let Committed { hashes, refusal, warnings } =
        outcome.map_err(Failure::refusal_as(StatusCode::CONFLICT))?;
    let Some(failure) = refusal.map(Failure::from) else {
        return Ok(json_response(&json!({ "hashes": hashes, "warnings": warnings })));
    };
    let mut body = failure.json();
    body["hashes"] = json!(hashes);
    Ok(failure.mark(json_response(&body)))
}

#[derive(Serialize)]
struct Page {
    events: Vec<Box<RawValue>>,
    /// The `from` of the next page.
    next: u64,
    /// The number of events in the history.
    length: u64,
    head: EventHash,
}

impl Page {
    fn read(store: &Store, session: &SessionId, from: u64, limit: u64) -> Result<Self> {
        let history = store.history(session)?;
        let (mut events, mut bytes) = (Vec::new(), 0);
        history.scan_range(from..from.saturating_add(limit), |event| {
            if bytes < MAX_PAGE_BYTES {
                bytes += event.line().len();
                let line = RawValue::from_string(event.line().to_owned());
                events.push(line.map_err(|cause| Error::damaged(cause.to_string()))?);
            }
            Ok(())
        })?;
        Ok(Self {
            next: from + events.len() as u64,
            events,
            length: history.len(),
            head: history.head(),
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadOptions {
    #[serde(default)]
    from: u64,
    limit: Option<u64>,
}

pub(super) async fn read(
    State(app): Shared,
    place: Place,
    Options(options): Options<ReadOptions>,
) -> Answer {
    let limit = options.limit.unwrap_or(MAX_PAGE_EVENTS);
    if !(1..=MAX_PAGE_EVENTS).contains(&limit) {
        return Err(Error::usage(format!("`limit` is 1 to {MAX_PAGE_EVENTS}")).into());
    }
    app.with_store(move |store| {
        Ok(json_response(&Page::read(store, place.existing(store)?, options.from, limit)?))
    })
    .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowOptions {
    #[serde(default)]
    from: u64,
}

pub(super) async fn follow(
    State(app): Shared,
    place: Place,
    Options(options): Options<FollowOptions>,
    headers: HeaderMap,
) -> Answer {
    let after_last = |id: &[u8]| str::from_utf8(id).ok()?.parse::<u64>().ok()?.checked_add(1);
    let from =
        headers.get("last-event-id").map_or(Some(options.from), |id| after_last(id.as_bytes()));
    let from = from.ok_or_else(|| Error::usage("`Last-Event-ID` is not an event's `seq`"))?;
    let seat = app.followers.clone().try_acquire_owned().map_err(|_| Failure::busy())?;
    let session = app.with_store(move |store| place.existing(store).cloned()).await?;
    let pages = stream::unfold(Some((from, seat)), move |state| {
        let (app, session) = (app.clone(), session.clone());
        async move {
            let (from, seat) = state?;
            while !*app.stopping.borrow() {
                let session = session.clone();
                let read =
                    move |store: &Store| Ok(Page::read(store, &session, from, MAX_PAGE_EVENTS)?);
                match app.with_store(read).await {
                    Ok(page) if page.events.is_empty() => tokio::time::sleep(POLL).await,
                    Ok(page) => return Some((messages(from, &page), Some((page.next, seat)))),
                    Err(failure) => {
                        let last = Event::default().event("error").data(failure.json().to_string());
                        return Some((vec![last], None));
                    }
                }
            }
            None
        }
    });
    let messages = pages.flat_map(stream::iter).map(Ok::<_, Infallible>);
    Ok(Sse::new(messages).keep_alive(KeepAlive::default()).into_response())
}

fn messages(from: u64, page: &Page) -> Vec<Event> {
    let message =
        |(line, seq): (&RawValue, u64)| Event::default().id(seq.to_string()).data(line.get());
    page.events.iter().map(AsRef::as_ref).zip(from..).map(message).collect()
}
