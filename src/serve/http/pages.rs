//! The routes behind the viewer. They change with it, and are no part of the API.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Html;
use axum::routing::get;
use axum::{Extension, Router};
use serde::Deserialize;
use serde_json::json;

use super::access::Role;
use super::failure::{Answer, Options, Place, json_response};
use super::{App, Shared};
use crate::analysis::Side;
use crate::error::Error;
use crate::event::SessionId;
use crate::fold::Seq;
use crate::serve::calls;
use crate::serve::viewer::{self, Cards, Detail, Scene};
use crate::session;
use crate::session::SessionChoice;

const MAX_CARDS: usize = 200;

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/role", get(role))
        .route("/{session}/scene", get(scene))
        .route("/{session}/pulse", get(pulse))
        .route("/{session}/overview", get(overview))
        .route("/{session}/cards", get(cards))
        .route("/{session}/search", get(search))
        .route("/{session}/diff", get(diff))
}

pub(super) async fn shell() -> Html<String> {
    Html(viewer::served_page())
}

async fn role(Extension(role): Extension<Role>) -> Answer {
    Ok(json_response(&json!({ "can_write": role == Role::Writer })))
}

#[derive(Deserialize)]
struct Moment {
    at: Option<Seq>,
}

async fn scene(State(app): Shared, place: Place, Options(moment): Options<Moment>) -> Answer {
    app.with_store(move |store| {
        Ok(json_response(&Scene::of(store, store.history(place.existing(store)?)?, moment.at)?))
    })
    .await
}

async fn pulse(State(app): Shared, place: Place) -> Answer {
    app.with_store(move |store| {
        Ok(json_response(&session::heads_digest(store, &store.history(place.existing(store)?)?)))
    })
    .await
}

async fn overview(State(app): Shared, place: Place) -> Answer {
    app.with_store(move |store| {
        Ok(json_response(&viewer::overview(store, place.existing(store)?)?))
    })
    .await
}

#[derive(Deserialize)]
struct Wanted {
    /// Numbers joined by commas.
    events: String,
    #[serde(default)]
    brief: bool,
}

async fn cards(State(app): Shared, place: Place, Options(wanted): Options<Wanted>) -> Answer {
    let events = wanted.events.split(',').map(str::parse).collect::<Result<Vec<Seq>, _>>();
    let events = events.ok().filter(|events| events.len() <= MAX_CARDS);
    let events =
        events.ok_or_else(|| Error::usage(format!("`events` is 1 to {MAX_CARDS} numbers")))?;
    app.with_store(move |store| {
        let history = store.history(place.existing(store)?)?;
        let mut maker = Cards::new(store, if wanted.brief { Detail::Brief } else { Detail::Full });
        let mut cards = Vec::new();
        for seq in events.into_iter().map(u64::from) {
            history
                .scan_range(seq..seq + 1, |event| maker.card(event).map(|card| cards.push(card)))?;
        }
        Ok(json_response(&cards))
    })
    .await
}

#[derive(Deserialize)]
struct Question {
    text: String,
}

async fn search(State(app): Shared, place: Place, Options(question): Options<Question>) -> Answer {
    app.with_store(move |store| {
        Ok(json_response(&viewer::search(store, place.existing(store)?, &question.text)?))
    })
    .await
}

#[derive(Deserialize)]
struct Other {
    with: SessionId,
}

async fn diff(State(app): Shared, place: Place, Options(other): Options<Other>) -> Answer {
    app.with_store(move |store| {
        store.require(&other.with)?;
        let side =
            |id: &SessionId| Side::named(store, &SessionChoice::Preferred(id.clone()), id.as_str());
        let sides = [side(&other.with)?, side(place.existing(store)?)?];
        Ok(json_response(&calls::compare(store, &sides)?))
    })
    .await
}
