//! The routes of the API, and the handlers of those that answer as a command does.

use std::sync::LazyLock;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::app::AppState;
use super::failure::{Failure, HttpResult, json_response};
use super::openapi::{self, REFERENCE_HELP};
use super::params::SessionPath;
use super::route::{NoQuery, Route};
use super::{auditing, events, traces};
use crate::error::{Error, Result};
use crate::event::{SessionId, Verdict};
use crate::ops::cat::CatRequest;
use crate::ops::fork::{Fork, ForkPoint, ForkRequest};
use crate::ops::judge::{JudgeRequest, Judged};
use crate::ops::metrics::{MetricsAnswer, MetricsRequest, MetricsScope};
use crate::ops::sessions::SessionSummary;
use crate::ops::show::{ShowRequest, ShownEvent};
use crate::ops::status::{Listing, Status, StatusRequest};
use crate::ops::trust_run::{TrustRunRequest, TrustedRun};
use crate::ops::verify::{Verified, VerifyRequest, VerifyTarget};
use crate::ops::{self, Context, StoreHandle};
use crate::serve::answer::{WithWarnings, call, call_quietly};
use crate::serve::questions::SessionsQuestion;

const MALFORMED: StatusCode = StatusCode::BAD_REQUEST;
const NOT_FOUND: StatusCode = StatusCode::NOT_FOUND;
const REFUSED: StatusCode = StatusCode::UNPROCESSABLE_ENTITY;

/// Every route of the API.
pub(super) fn routes() -> Vec<Route> {
    let mut routes = vec![
        Route::get("/v1/openapi.json", description)
            .named("describe", "This description")
            .answer::<serde_json::Map<String, Value>>(),
        Route::question::<SessionsQuestion>("/v1/sessions")
            .named("listSessions", "The sessions, each fork after its parent")
            .errors(&[MALFORMED]),
        Route::get_json("/v1/sessions/{session}", session)
            .named("getSession", "A session and its head")
            .errors(&[NOT_FOUND]),
        Route::get_json("/v1/sessions/{session}/events/{reference}", event)
            .named("showEvent", "One event, with its state, links and verdicts")
            .errors(&[NOT_FOUND, REFUSED]),
        Route::get("/v1/sessions/{session}/events/{reference}/content/{name}", content)
            .named("readContent", "The bytes of one item of an event's content")
            .errors(&[NOT_FOUND])
            .details(json!({ "responses": { "200": {
                "description": "The bytes.",
                "headers": { "Agentlog-Masked": {
                    "description": "Whether a secret in them was masked.",
                    "schema": { "type": "boolean" },
                }, "Agentlog-Copy": {
                    "description": "Whether they are the copy of an erased item, from which a text was taken out.",
                    "schema": { "type": "boolean" },
                } },
                "content": { "application/octet-stream": {} },
            } } })),
        Route::get_json("/v1/sessions/{session}/status", status)
            .named("getStatus", "The states, the root causes, and where to fork")
            .errors(&[MALFORMED, NOT_FOUND, REFUSED]),
        Route::get_json("/v1/sessions/{session}/verification", verification)
            .named("verify", "Check every byte of the history and its content")
            .errors(&[NOT_FOUND]),
        Route::get_json("/v1/sessions/{session}/metrics", metrics)
            .named("getMetrics", "What `agentlog metrics --json` prints")
            .errors(&[NOT_FOUND]),
        Route::post_json("/v1/sessions/{session}/verdicts", judge)
            .named("judge", "Record a verdict on a step")
            .errors(&[NOT_FOUND, REFUSED]),
        Route::post_json("/v1/sessions/{session}/trusted-runs", trust_run)
            .named("trustRun", "Trust every step of a run, but for those named")
            .errors(&[NOT_FOUND, REFUSED]),
        Route::post_json("/v1/sessions/{session}/forks", fork)
            .named("fork", "Start a new session from a trusted step")
            .errors(&[NOT_FOUND, REFUSED])
            .details(json!({ "description": "The fork becomes the store's current session." })),
        traces::route(),
    ];
    routes.extend(events::routes());
    routes.extend(auditing::routes());
    routes
}

async fn description() -> Response {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| openapi::document(&routes()));
    json_response(&*DOCUMENT)
}

fn session(store: &StoreHandle, path: SessionPath, _: NoQuery) -> HttpResult<SessionSummary> {
    Ok(call_quietly(store, |context| ops::sessions::summary(context, &path.session))?)
}

fn event(
    store: &StoreHandle,
    path: SessionPath,
    _: NoQuery,
) -> HttpResult<WithWarnings<ShownEvent>> {
    let request = ShowRequest { session: path.choice(), reference: path.reference };
    Ok(call(store, |context| ops::show::show(context, &request))?)
}

async fn content(State(app): AppState, path: SessionPath) -> HttpResult {
    let request =
        CatRequest { session: path.choice(), reference: path.reference, name: Some(path.name) };
    app.with_store(move |store| {
        let item = call_quietly(store, |context| ops::cat::cat(context, &request))?;
        let headers = [
            ("content-type", "application/octet-stream"),
            ("content-disposition", "attachment"),
            ("agentlog-masked", if item.masked { "true" } else { "false" }),
            ("agentlog-copy", if item.copy { "true" } else { "false" }),
        ];
        Ok((headers, item.bytes).into_response())
    })
    .await
}

/// Which steps a status lists.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct StatusQuery {
    /// List the live steps.
    steps: bool,
    /// List every step.
    all: bool,
}

fn status(
    store: &StoreHandle,
    path: SessionPath,
    query: StatusQuery,
) -> HttpResult<WithWarnings<Status>> {
    let listing = query.all.then_some(Listing::All).or(query.steps.then_some(Listing::Live));
    let request = StatusRequest { session: path.choice(), listing, require_trusted: None };
    Ok(call(store, |context| ops::status::status(context, &request))?)
}

fn verification(store: &StoreHandle, path: SessionPath, _: NoQuery) -> HttpResult<Verified> {
    let request = VerifyRequest { target: VerifyTarget::Session(path.session), ..<_>::default() };
    let WithWarnings { mut answer, warnings } =
        call(store, |context| ops::verify::verify(context, &request))?;
    answer.warnings.extend(warnings);
    Ok(answer)
}

fn metrics(
    store: &StoreHandle,
    path: SessionPath,
    _: NoQuery,
) -> HttpResult<WithWarnings<MetricsAnswer>> {
    let scope = MetricsScope::Session { session: path.choice(), with_summary: false };
    let request = MetricsRequest { scope, fail_on: None };
    Ok(call(store, |context| ops::metrics::metrics(context, &request))?)
}

/// A verdict to record.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct JudgeBody {
    #[schemars(description = REFERENCE_HELP)]
    subject: String,
    verdict: Verdict,
    /// With `trusted`: also trust every step upstream that has no verdict of its own.
    #[serde(default)]
    upstream: bool,
    /// With a bad verdict: taint only the steps that used the fault, and not those that only saw it.
    #[serde(default)]
    contained: bool,
    /// Who judged.
    by: Option<String>,
    /// Why. It is stored as content.
    reason: Option<String>,
}

pub(super) fn judge(
    store: &StoreHandle,
    path: SessionPath,
    body: JudgeBody,
) -> HttpResult<WithWarnings<Judged>> {
    let JudgeBody { subject, verdict, upstream, contained, by, reason } = body;
    let request = JudgeRequest {
        session: path.choice(),
        reference: subject,
        verdict,
        upstream,
        contained,
        by,
        reason,
        key_file: None,
    };
    call_with_body(store, &path, |context| ops::judge::judge(context, &request))
}

/// A run to trust.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct TrustRunBody {
    /// The run's id, its script or one of its steps. The default is the last run.
    run: Option<String>,
    /// The steps to leave as they are: hashes, or names that stand for all their steps in the run.
    except: Vec<String>,
    /// Who judged.
    by: Option<String>,
    /// Why. It is stored as content.
    reason: Option<String>,
}

fn trust_run(
    store: &StoreHandle,
    path: SessionPath,
    body: TrustRunBody,
) -> HttpResult<WithWarnings<TrustedRun>> {
    let TrustRunBody { run, except, by, reason } = body;
    let request =
        TrustRunRequest { session: path.choice(), run, except, by, reason, key_file: None };
    call_with_body(store, &path, |context| ops::trust_run::trust_run(context, &request))
}

/// Where and how to fork.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ForkBody {
    #[schemars(description = REFERENCE_HELP)]
    boundary: Option<String>,
    /// In place of `boundary`: keep no step.
    restart: bool,
    /// The new session's name.
    name: Option<SessionId>,
    /// Also keep later trusted steps, and all that is upstream of them.
    keep_trusted: bool,
    /// Fork even if the step is not trusted, and record that.
    force: bool,
}

pub(super) fn fork(
    store: &StoreHandle,
    path: SessionPath,
    body: ForkBody,
) -> HttpResult<WithWarnings<Fork>> {
    let ForkBody { boundary, restart, name, keep_trusted, force } = body;
    let at = match (boundary, restart) {
        (Some(reference), false) => ForkPoint::Boundary(reference),
        (None, true) => ForkPoint::Restart,
        _ => return Err(Error::usage("give either `boundary` or `restart`").into()),
    };
    let request = ForkRequest { name, keep_trusted, force, ..ForkRequest::new(path.choice(), at) };
    call_with_body(store, &path, |context| ops::fork::fork(context, &request))
}

/// Calls an operation on what a body names. Only what the path names can be "not found".
fn call_with_body<T>(
    store: &StoreHandle,
    path: &SessionPath,
    operation: impl FnOnce(&mut Context<'_>) -> Result<T>,
) -> HttpResult<WithWarnings<T>> {
    call_quietly(store, |context| ops::sessions::require(context, &path.session))?;
    call(store, operation).map_err(Failure::refusal_as(REFUSED))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::check_generated;

    #[test]
    fn the_committed_description_is_current() {
        let document = openapi::document(&routes());
        check_generated("schemas/openapi.json", &format!("{document:#}\n"));
    }
}
