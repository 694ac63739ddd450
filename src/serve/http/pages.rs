//! The routes behind the viewer. They change with it, and are no part of the API.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Html;
use axum::routing::get;
use axum::{Extension, Router};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::access::Role;
use super::app::{App, AppState};
use super::failure::{HttpResult, json_response};
use super::params::{Query, SessionPath};
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::fold::Seq;
use crate::ops::diff::{DiffRequest, DiffSides};
use crate::ops::viewer::{self, CardDetail};
use crate::ops::{self, Context};
use crate::serve::answer::{call, call_quietly};
use crate::serve::viewer::served_page;

/// The most cards in one request.
const MAX_CARDS: usize = 200;

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/role", get(role))
        .route("/{session}/scene", get(scene))
        .route("/{session}/heads", get(heads))
        .route("/{session}/overview", get(overview))
        .route("/{session}/cards", get(cards))
        .route("/{session}/search", get(search))
        .route("/{session}/diff", get(diff))
}

/// The page itself, which holds no data.
pub(super) async fn page() -> Html<String> {
    Html(served_page())
}

async fn answer<T: Serialize>(
    app: &App,
    operation: impl FnOnce(&mut Context<'_>) -> Result<T> + Send + 'static,
) -> HttpResult {
    app.with_store(|store| Ok(json_response(&call_quietly(store, operation)?))).await
}

async fn role(Extension(role): Extension<Role>) -> HttpResult {
    Ok(json_response(&json!({ "can_write": role == Role::Writer })))
}

/// Which scene to give.
#[derive(Deserialize)]
struct SceneQuery {
    /// A moment that must have a frame.
    at: Option<Seq>,
}

async fn scene(
    State(app): AppState,
    path: SessionPath,
    Query(query): Query<SceneQuery>,
) -> HttpResult {
    answer(&app, move |context| viewer::scene(context, &path.session, query.at)).await
}

async fn heads(State(app): AppState, path: SessionPath) -> HttpResult {
    answer(&app, move |context| viewer::heads(context, &path.session)).await
}

async fn overview(State(app): AppState, path: SessionPath) -> HttpResult {
    answer(&app, move |context| viewer::overview(context, &path.session)).await
}

/// Which cards to give.
#[derive(Deserialize)]
struct CardsQuery {
    /// The `seq` of each event, joined by commas.
    events: String,
    #[serde(default)]
    brief: bool,
}

async fn cards(
    State(app): AppState,
    path: SessionPath,
    Query(query): Query<CardsQuery>,
) -> HttpResult {
    let events = query.events.split(',').map(str::parse).collect::<Result<Vec<Seq>, _>>();
    let events = events.ok().filter(|events| events.len() <= MAX_CARDS);
    let events =
        events.ok_or_else(|| Error::usage(format!("`events` is 1 to {MAX_CARDS} numbers")))?;
    let detail = if query.brief { CardDetail::Brief } else { CardDetail::Full };
    answer(&app, move |context| viewer::cards(context, &path.session, &events, detail)).await
}

/// What to search for.
#[derive(Deserialize)]
struct SearchQuery {
    text: String,
}

async fn search(
    State(app): AppState,
    path: SessionPath,
    Query(query): Query<SearchQuery>,
) -> HttpResult {
    answer(&app, move |context| viewer::search(context, &path.session, &query.text)).await
}

/// What to compare the session with.
#[derive(Deserialize)]
struct DiffQuery {
    /// The session to compare with.
    with: SessionId,
}

async fn diff(
    State(app): AppState,
    path: SessionPath,
    Query(query): Query<DiffQuery>,
) -> HttpResult {
    let sides = DiffSides::Named { a: query.with.to_string(), b: path.session.to_string() };
    let request = DiffRequest { session: path.choice(), sides };
    app.with_store(move |store| {
        let compared = call(store, |context| {
            // Each side must be a session, and not a run or a step of that name.
            ops::sessions::require(context, &query.with)?;
            ops::sessions::require(context, &path.session)?;
            ops::diff::diff(context, &request)
        });
        Ok(json_response(&compared?))
    })
    .await
}
