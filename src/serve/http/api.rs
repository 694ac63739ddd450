//! The routes that answer as a command does.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use super::Shared;
use super::body::Body;
use super::failure::{Answer, Failure, Options, Place, json_response};
use crate::analysis::assess_session;
use crate::error::Error;
use crate::event::{SessionId, Verdict};
use crate::governance::verify_session;
use crate::ops::status::Listing;
use crate::ops::{self, step};
use crate::serve::calls;
use crate::session::{ForkOptions, Item, Judgement};

pub(super) async fn description() -> Response {
    let json = include_str!("../../../schemas/openapi.json");
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}

pub(super) async fn sessions(State(app): Shared) -> Answer {
    app.with_store(|store| {
        let (rows, failures) = ops::sessions::sessions(store)?;
        let warnings: Vec<_> = failures.iter().map(Error::to_string).collect();
        Ok(json_response(&json!({ "sessions": rows, "warnings": warnings })))
    })
    .await
}

pub(super) async fn session(State(app): Shared, place: Place) -> Answer {
    app.with_store(move |store| Ok(json_response(&store.summary(place.existing(store)?)?))).await
}

pub(super) async fn event(State(app): Shared, place: Place) -> Answer {
    app.with_store(move |store| {
        let (view, seq) = place.event(store)?;
        let shown = step::shown(store, &view, &*view.trust()?, seq)?;
        Ok(json_response(&calls::qualified(store, &[&view], shown)?))
    })
    .await
}

pub(super) async fn content(State(app): Shared, place: Place) -> Answer {
    app.with_store(move |store| {
        let ((view, seq), absent) =
            (place.event(store)?, Failure::refusal_as(StatusCode::NOT_FOUND));
        let item = Item::named(&view, seq, Some(&place.name)).map_err(&absent)?;
        let headers = [
            ("content-type", "application/octet-stream"),
            ("content-disposition", "attachment"),
            ("agentlog-masked", if item.reference.masked { "true" } else { "false" }),
        ];
        Ok((headers, item.bytes(store, &view, seq).map_err(absent)?).into_response())
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StatusOptions {
    steps: bool,
    all: bool,
}

pub(super) async fn status(
    State(app): Shared,
    place: Place,
    Options(options): Options<StatusOptions>,
) -> Answer {
    let listing = options.all.then_some(Listing::All).or(options.steps.then_some(Listing::Live));
    app.with_store(move |store| {
        Ok(json_response(&calls::status(store, &place.view(store)?, listing)?))
    })
    .await
}

pub(super) async fn verification(State(app): Shared, place: Place) -> Answer {
    app.with_store(move |store| {
        let verification = verify_session(store, place.existing(store)?, None)?;
        Ok(json_response(&ops::sessions::verified(&verification, None)))
    })
    .await
}

pub(super) async fn metrics(State(app): Shared, place: Place) -> Answer {
    app.with_store(move |store| Ok(json_response(&assess_session(store, place.existing(store)?)?)))
        .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JudgeBody {
    subject: String,
    verdict: Verdict,
    #[serde(default)]
    upstream: bool,
    by: Option<String>,
    reason: Option<String>,
}

pub(super) async fn judge(State(app): Shared, place: Place, body: Body) -> Answer {
    let JudgeBody { subject, verdict, upstream, by, reason } = body.parse()?;
    app.with_store(move |store| {
        let mut view = place.view(store)?;
        let (subject, judgement) =
            (view.require(&subject)?, Judgement { verdict, upstream, by, reason, key: None });
        Ok(json_response(&calls::judge(store, &mut view, subject, &judgement)?))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ForkBody {
    boundary: Option<String>,
    restart: bool,
    name: Option<SessionId>,
    keep_trusted: bool,
    force: bool,
}

pub(super) async fn fork(State(app): Shared, place: Place, body: Body) -> Answer {
    let ForkBody { boundary, restart, name, keep_trusted, force } = body.parse()?;
    if boundary.is_some() == restart {
        return Err(Error::usage("give either `boundary` or `restart`").into());
    }
    app.with_store(move |store| {
        let mut view = place.view(store)?;
        let at = boundary.map(|text| view.require(&text)).transpose()?;
        Ok(json_response(&calls::fork(
            store,
            &mut view,
            &ForkOptions { at, name, keep_trusted, force },
        )?))
    })
    .await
}
