//! The routes for an auditor's questions.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::app::AppState;
use super::failure::HttpResult;
use super::params::{Query, SessionPath};
use super::route::{NoQuery, Route};
use crate::error::Result;
use crate::ops::changes::{ChangesAnswer, ChangesRequest};
use crate::ops::diagnose::{DiagnoseAnswer, DiagnoseRequest};
use crate::ops::export::{ExportDestination, ExportRequest};
use crate::ops::report::{SessionsReportRequest, report_on_sessions};
use crate::ops::{self, Context, SessionChoice, SessionFilter, StoreHandle};
use crate::serve::answer::{WithWarnings, call, call_quietly};
use crate::serve::questions::{AuditQuestion, CostQuestion, SearchQuestion};

const ERRORS: &[StatusCode] = &[StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND];

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::question::<SearchQuestion>("/v1/search")
            .named("search", "Find text in the prompts, commands, outputs and paths of the whole store")
            .errors(ERRORS),
        Route::question::<AuditQuestion>("/v1/actions")
            .named("audit", "What agents did to the world, and who allowed it")
            .errors(ERRORS),
        Route::question::<CostQuestion>("/v1/cost")
            .named("getCost", "What the model calls cost, by session, model, day or project")
            .errors(ERRORS),
        Route::get_json("/v1/sessions/{session}/changes", changes)
            .named("getChanges", "A session's net change, as a patch")
            .errors(ERRORS),
        Route::get_json("/v1/sessions/{session}/diagnosis", diagnosis)
            .named("diagnose", "Unresolved failures, unsupported claims, corrections, and the step to review first")
            .errors(&[StatusCode::NOT_FOUND]),
        Route::get("/v1/report", report)
            .named("getReport", "The audit report on a session, or on all that the filter leaves")
            .query::<ReportQuery>()
            .errors(ERRORS)
            .details(json!({ "responses": { "200": {
                "description": "The report.",
                "content": { "text/markdown": { "schema": { "type": "string" } } },
            } } })),
    ]
}

/// How to write a patch.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ChangesQuery {
    /// The folder from which the paths start, as the session's machine named it. By default, its project.
    root: Option<String>,
}

fn changes(
    store: &StoreHandle,
    path: SessionPath,
    query: ChangesQuery,
) -> HttpResult<WithWarnings<ChangesAnswer>> {
    let request = ChangesRequest { session: path.choice(), root: query.root };
    Ok(call(store, |context| ops::changes::changes(context, &request))?)
}

fn diagnosis(
    store: &StoreHandle,
    path: SessionPath,
    _: NoQuery,
) -> HttpResult<WithWarnings<DiagnoseAnswer>> {
    let request = DiagnoseRequest { session: path.choice(), fail_on: Vec::new() };
    Ok(call(store, |context| ops::diagnose::diagnose(context, &request))?)
}

/// What to report on.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ReportQuery {
    /// Include prompts, commands and paths.
    content: bool,
    #[serde(flatten)]
    filter: SessionFilter,
}

async fn report(State(app): AppState, Query(query): Query<ReportQuery>) -> HttpResult {
    app.with_store(move |store| {
        let mut markdown = Vec::new();
        call_quietly(store, |context| write_report(context, query, &mut markdown))?;
        Ok(([("content-type", "text/markdown; charset=utf-8")], markdown).into_response())
    })
    .await
}

fn write_report(context: &mut Context<'_>, query: ReportQuery, out: &mut Vec<u8>) -> Result<()> {
    let (ReportQuery { content: with_content, filter }, out) =
        (query, ExportDestination::Writer(out));
    let Some(session) = filter.session.clone().filter(|_| !filter.needs_description()) else {
        return report_on_sessions(context, &SessionsReportRequest { filter, with_content }, out);
    };
    let (format, session) = ("report".parse()?, SessionChoice::Only(session));
    let request = ExportRequest { format, session, lineage_of: None, with_content, key_file: None };
    ops::export::export(context, &request, out).map(drop)
}
