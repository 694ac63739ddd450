//! The routes behind the viewer. They change with it, and are no part of the API.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::access::Role;
use super::app::{App, AppState};
use super::dialogs;
use super::failure::{HttpResult, json_response};
use super::params::{Query, SessionPath};
use crate::analysis::cost::CostGrouping;
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::fold::Seq;
use crate::ops::viewer::{self, CardDetail, Limits};
use crate::ops::{Context, SessionFilter};
use crate::serve::answer::{call, call_quietly};
use crate::serve::viewer::served_page;

/// The most events or sessions in one request.
const MAX_LISTED: usize = 200;

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/role", get(role))
        .route("/version", get(store_version))
        .route("/sessions", get(sessions))
        .route("/standings", get(standings))
        .route("/cost", get(cost))
        .route("/blame", get(blame))
        .route("/{session}/version", get(session_version))
        .route("/{session}/scene", get(scene))
        .route("/{session}/heads", get(heads))
        .route("/{session}/indicators", get(indicators))
        .route("/{session}/cards", get(cards))
        .route("/{session}/search", get(search))
        .route("/{session}/fault-users", get(fault_users))
        .route("/{session}/fork-tree", get(fork_tree))
        .route("/{session}/fates", get(fates))
        .route("/{session}/difference", get(difference))
        .route("/{session}/verdicts", post(dialogs::judge))
        .route("/{session}/forks", post(dialogs::fork))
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

async fn answer_with_warnings<T: Serialize>(
    app: &App,
    operation: impl FnOnce(&mut Context<'_>) -> Result<T> + Send + 'static,
) -> HttpResult {
    app.with_store(|store| Ok(json_response(&call(store, operation)?))).await
}

/// Parses the parameter `name`, whose values are joined by commas.
fn list_of<T: FromStr>(joined: &str, name: &str) -> Result<Vec<T>> {
    let values: Option<Vec<_>> = joined.split(',').map(|value| value.parse().ok()).collect();
    let refusal = || Error::usage(format!("`{name}` is a list of 1 to {MAX_LISTED} {name}"));
    values.filter(|values| values.len() <= MAX_LISTED).ok_or_else(refusal)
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

async fn indicators(State(app): AppState, path: SessionPath) -> HttpResult {
    answer(&app, move |context| viewer::indicators(context, &path.session)).await
}

/// Which cards to give.
#[derive(Deserialize)]
struct CardsQuery {
    /// The `seq` of each event, joined by commas.
    events: String,
    /// Without it, the cards are brief.
    extent: Option<Extent>,
}

/// How much to give of each item.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Extent {
    Start,
    All,
}

impl Extent {
    fn limits(self) -> Limits {
        match self {
            Self::Start => Limits::START,
            Self::All => Limits::ALL,
        }
    }
}

async fn cards(
    State(app): AppState,
    path: SessionPath,
    Query(query): Query<CardsQuery>,
) -> HttpResult {
    let events = list_of::<Seq>(&query.events, "events")?;
    let detail = query.extent.map_or(CardDetail::Brief, |extent| CardDetail::Full(extent.limits()));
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

/// Which fault to follow.
#[derive(Deserialize)]
struct FaultQuery {
    fault: Seq,
}

async fn fault_users(
    State(app): AppState,
    path: SessionPath,
    Query(query): Query<FaultQuery>,
) -> HttpResult {
    answer(&app, move |context| viewer::fault_users(context, &path.session, query.fault)).await
}

async fn fork_tree(State(app): AppState, path: SessionPath) -> HttpResult {
    answer(&app, move |context| viewer::fork_tree(context, &path.session)).await
}

/// The earlier session to compare the session with.
#[derive(Deserialize)]
struct FatesQuery {
    earlier: SessionId,
}

async fn fates(
    State(app): AppState,
    path: SessionPath,
    Query(query): Query<FatesQuery>,
) -> HttpResult {
    answer(&app, move |context| viewer::fates(context, [&query.earlier, &path.session])).await
}

/// A step of an earlier session, and the step of the session to compare it with.
#[derive(Deserialize)]
struct DifferenceQuery {
    earlier: SessionId,
    before: Seq,
    after: Seq,
    extent: Extent,
}

async fn difference(
    State(app): AppState,
    path: SessionPath,
    Query(query): Query<DifferenceQuery>,
) -> HttpResult {
    answer(&app, move |context| {
        let steps = [(&query.earlier, query.before), (&path.session, query.after)];
        viewer::difference(context, steps, query.extent.limits())
    })
    .await
}

async fn session_version(State(app): AppState, path: SessionPath) -> HttpResult {
    answer(&app, move |context| viewer::files_version(context, Some(&path.session))).await
}

async fn store_version(State(app): AppState) -> HttpResult {
    answer(&app, |context| viewer::files_version(context, None)).await
}

/// Which sessions to list.
#[derive(Deserialize)]
struct SessionsQuery {
    latest: Option<usize>,
    #[serde(flatten)]
    filter: SessionFilter,
}

async fn sessions(State(app): AppState, Query(query): Query<SessionsQuery>) -> HttpResult {
    answer_with_warnings(&app, move |context| {
        viewer::session_rows(context, query.filter, query.latest)
    })
    .await
}

/// Which sessions to sum up.
#[derive(Deserialize)]
struct StandingsQuery {
    /// Their ids, joined by commas.
    sessions: String,
}

async fn standings(State(app): AppState, Query(query): Query<StandingsQuery>) -> HttpResult {
    let sessions = list_of::<SessionId>(&query.sessions, "sessions")?;
    answer(&app, move |context| Ok(viewer::standings(context, &sessions))).await
}

/// Which calls to price, and what to group them by.
#[derive(Deserialize)]
struct CostQuery {
    by: CostGrouping,
    #[serde(flatten)]
    filter: SessionFilter,
}

async fn cost(State(app): AppState, Query(query): Query<CostQuery>) -> HttpResult {
    answer_with_warnings(&app, move |context| viewer::cost_page(context, &query.filter, query.by))
        .await
}

/// Which file to blame.
#[derive(Deserialize)]
struct BlameQuery {
    file: PathBuf,
    #[serde(flatten)]
    filter: SessionFilter,
}

async fn blame(State(app): AppState, Query(query): Query<BlameQuery>) -> HttpResult {
    let shows_all_lines = app.settings.shows_project_files;
    answer_with_warnings(&app, move |context| {
        viewer::blame_page(context, &query.file, query.filter, shows_all_lines)
    })
    .await
}
