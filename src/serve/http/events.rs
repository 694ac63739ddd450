//! Appending to a log, reading it a page at a time, and following it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;

use super::app::{App, AppState};
use super::body::Body;
use super::failure::{ErrorBody, Failure, HttpResult, json_response};
use super::params::{Query, SessionPath};
use super::route::Route;
use crate::error::Error;
use crate::event::{EventHash, SessionId};
use crate::ops::append::{Committed, QueuedAppend};
use crate::ops::events::{EventPage, MAX_PAGE_EVENTS, StoredEvent, read_page};
use crate::ops::{self, StoreHandle};
use crate::serve::answer::{WithWarnings, call_quietly};

/// How long a follower waits before it looks for new events again.
const POLL: Duration = Duration::from_millis(200);

pub(super) fn routes() -> [Route; 3] {
    let input = json!({ "$ref": "#/components/schemas/Input" });
    [
        Route::get_json("/v1/sessions/{session}/events", read)
            .named("readEvents", "A page of the whole history, with the steps that a fork dropped")
            .errors(&[StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND]),
        Route::post("/v1/sessions/{session}/events", append)
            .named("appendEvents", "Append events, and get their hashes once they are durable")
            .query::<AppendQuery>()
            .answer::<WithWarnings<Acknowledged>>()
            .errors(&[StatusCode::CONFLICT, StatusCode::UNPROCESSABLE_ENTITY])
            .details(json!({
                "description": "The first event creates the session. It stops at the first bad line, and keeps what came before. A mark lasts for one request.",
                "requestBody": { "required": true, "content": {
                    "application/x-ndjson": { "schema": { "type": "string" } },
                    "application/json": { "schema": { "oneOf": [input, { "type": "array", "items": input }] } },
                } },
            })),
        Route::get("/v1/sessions/{session}/follow", follow)
            .named("followEvents", "The history, and then each event as it is appended")
            .query::<FollowQuery>()
            .errors(&[StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND])
            .details(json!({
                "parameters": [{
                    "name": "Last-Event-ID",
                    "in": "header",
                    "description": "Go on after this `seq`.",
                    "schema": { "type": "integer", "minimum": 0 },
                }],
                "responses": { "200": {
                    "description": "Server-sent events: `id` is the `seq`, and `data` the stored line. A message of type `error` ends the stream.",
                    "content": { "text/event-stream": {} },
                } },
            })),
    ]
}

/// The condition on an append.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AppendQuery {
    /// Refuse unless this is the head; `none` expects a new session. It makes a retry safe.
    expect_head: Option<String>,
}

/// The events that are now durable.
#[derive(Serialize, JsonSchema)]
struct Acknowledged {
    hashes: Vec<EventHash>,
}

async fn append(
    State(app): AppState,
    path: SessionPath,
    Query(query): Query<AppendQuery>,
    Body(lines): Body,
) -> HttpResult {
    let expect_head = query.expect_head.as_deref().map(str::parse).transpose()?;
    let (reply, replied) = oneshot::channel();
    let reply = Box::new(move |outcome| drop(reply.send(outcome)));
    app.committer.submit(path.session, QueuedAppend { lines, expect_head, reply })?;
    let outcome = replied.await.map_err(|_| Failure::busy())?;
    let Committed { hashes, refusal, warnings } =
        outcome.map_err(Failure::refusal_as(StatusCode::CONFLICT))?;
    let Some(failure) = refusal.map(Failure::from) else {
        return Ok(json_response(&WithWarnings { answer: Acknowledged { hashes }, warnings }));
    };
    let body = ErrorBody { hashes: Some(hashes), ..failure.body() };
    Ok(failure.set_status_of(json_response(&body)))
}

/// Which page to read.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct PageQuery {
    /// The `seq` of the first event.
    from: u64,
    /// The most events to give. A page also ends after 8 MiB.
    #[schemars(range(min = 1, max = MAX_PAGE_EVENTS))]
    limit: u64,
}

impl Default for PageQuery {
    fn default() -> Self {
        Self { from: 0, limit: MAX_PAGE_EVENTS }
    }
}

fn read(store: &StoreHandle, path: SessionPath, query: PageQuery) -> HttpResult<EventPage> {
    Ok(call_quietly(store, |context| read_page(context, &path.session, query.from, query.limit))?)
}

/// Where to start following.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FollowQuery {
    /// The `seq` of the first event.
    #[serde(default)]
    from: u64,
}

async fn follow(
    State(app): AppState,
    SessionPath { session, .. }: SessionPath,
    Query(query): Query<FollowQuery>,
    headers: HeaderMap,
) -> HttpResult {
    let after = |id: &[u8]| str::from_utf8(id).ok()?.parse::<u64>().ok()?.checked_add(1);
    let from = headers.get("last-event-id").map_or(Some(query.from), |id| after(id.as_bytes()));
    let from = from.ok_or_else(|| Error::usage("`Last-Event-ID` is not an event's `seq`"))?;
    let permit = app.followers.clone().try_acquire_owned().map_err(|_| Failure::busy())?;
    let wanted = session.clone();
    app.with_store(move |store| {
        Ok(call_quietly(store, |context| ops::sessions::require(context, &wanted))?)
    })
    .await?;
    // The stream holds the permit, and ends after an error.
    let pages = stream::unfold(Some((from, permit)), move |state| {
        let (app, session) = (app.clone(), session.clone());
        async move {
            let (from, permit) = state?;
            Some(match next_page(&app, &session, from).await? {
                Ok(page) => (page.events.iter().map(message).collect(), Some((page.next, permit))),
                Err(failure) => {
                    let error = json!(failure.body()).to_string();
                    (vec![sse::Event::default().event("error").data(error)], None)
                }
            })
        }
    });
    let messages = pages.flat_map(stream::iter).map(Ok::<_, Infallible>);
    Ok(Sse::new(messages).keep_alive(KeepAlive::default()).into_response())
}

/// Waits for a page with an event in it. `None` if the server stops first.
async fn next_page(
    app: &Arc<App>,
    session: &SessionId,
    from: u64,
) -> Option<HttpResult<EventPage>> {
    while !*app.stopping.borrow() {
        let session = session.clone();
        let read = move |store: &StoreHandle| {
            Ok(call_quietly(store, |context| read_page(context, &session, from, MAX_PAGE_EVENTS))?)
        };
        match app.with_store(read).await {
            Ok(page) if page.events.is_empty() => tokio::time::sleep(POLL).await,
            page => return Some(page),
        }
    }
    None
}

fn message(event: &StoredEvent) -> sse::Event {
    sse::Event::default().id(event.get().seq().to_string()).data(event.get().line())
}
