//! The routes for an auditor's questions.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::app::AppState;
use super::body::Body;
use super::failure::{Failure, HttpResult, json_response};
use super::params::{Query, SessionPath};
use super::route::{NoQuery, Route};
use crate::error::{Error, Result};
use crate::ops::agent_trace::{AgentTraceRequest, export_agent_trace};
use crate::ops::changes::{ChangesAnswer, ChangesRequest};
use crate::ops::diagnose::{DiagnoseAnswer, DiagnoseRequest};
use crate::ops::erase::{EraseMatchingRequest, EraseMode, Erased, erase_matching};
use crate::ops::export::{ExportDestination, ExportRequest};
use crate::ops::report::{SessionsReportRequest, report_on_sessions};
use crate::ops::{self, Context, SessionChoice, SessionFilter, StoreHandle};
use crate::serve::answer::{WithWarnings, call, call_quietly};
use crate::serve::questions::{
    AuditQuestion, BlameQuestion, CostQuestion, SearchQuestion, WhyQuestion,
};

const ERRORS: &[StatusCode] = &[StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND];

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::question::<SearchQuestion>("/v1/search")
            .named("search", "Find text in the prompts, commands, outputs and paths of the whole store")
            .errors(ERRORS),
        Route::question::<AuditQuestion>("/v1/actions")
            .named("audit", "What agents did to the world, and who allowed it")
            .errors(ERRORS),
        Route::question::<BlameQuestion>("/v1/blame")
            .named("blame", "The step, session, prompt and trust state of each line of a file")
            .errors(ERRORS),
        Route::question::<WhyQuestion>("/v1/why")
            .named("why", "What `agentlog why --json` prints for a file, a line, a commit or a step")
            .errors(ERRORS),
        Route::get("/v1/agent-trace", agent_trace)
            .named("getAgentTrace", "The steps that wrote a file or a commit, as Agent Trace")
            .query::<AgentTraceQuery>()
            .errors(ERRORS)
            .details(json!({ "responses": { "200": {
                "description": "One trace record.",
                "content": { "application/json": { "schema": { "type": "object" } } },
            } } })),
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
        Route::post("/v1/erasures", erase)
            .named("eraseMatching", "Erase a text from all content, and keep copies without it")
            .body::<EraseBody>()
            .answer::<WithWarnings<Erased>>()
            .errors(&[StatusCode::UNPROCESSABLE_ENTITY])
            .details(json!({ "description": "Without `serve --allow-erase`, only a dry run is allowed." })),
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

/// Which lines to trace.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AgentTraceQuery {
    /// A file in the server's folder or the store's project, or a commit.
    subject: String,
    #[serde(flatten)]
    filter: SessionFilter,
}

async fn agent_trace(State(app): AppState, Query(query): Query<AgentTraceQuery>) -> HttpResult {
    let request = AgentTraceRequest { subject: query.subject, filter: query.filter };
    app.with_store(move |store| {
        let mut record = Vec::new();
        let out = ExportDestination::Writer(&mut record);
        call_quietly(store, |context| export_agent_trace(context, &request, out))?;
        Ok(([("content-type", "application/json")], record).into_response())
    })
    .await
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

/// A text to erase.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EraseBody {
    /// The text, which is found in any letter case, and is stored nowhere.
    matching: String,
    /// Only say what would be erased.
    #[serde(default)]
    dry_run: bool,
    /// Who erases. It is needed unless this is a dry run.
    by: Option<String>,
    /// Why. It is needed unless this is a dry run, and stays in the log.
    reason: Option<String>,
}

async fn erase(State(app): AppState, body: Body) -> HttpResult {
    let EraseBody { matching, dry_run, by, reason } = body.parse()?;
    let is_given = |text: &String| !text.trim().is_empty();
    let mode = match by.filter(is_given).zip(reason.filter(is_given)) {
        _ if dry_run => EraseMode::DryRun,
        // The token that may write is given to agents, which must not be able to destroy their record.
        _ if !app.settings.may_erase => {
            let error =
                Error::refused("this server may not erase").hint("start it with --allow-erase");
            return Err(Failure::new(StatusCode::FORBIDDEN, error));
        }
        Some((by, reason)) => EraseMode::Erase { by, reason },
        None => return Err(Error::usage("an erasure needs `by` and `reason`").into()),
    };
    let request = EraseMatchingRequest { text: matching, mode };
    app.with_store(move |store| {
        let mut erased = call(store, |context| erase_matching(context, &request))
            .map_err(Failure::refusal_as(StatusCode::UNPROCESSABLE_ENTITY))?;
        erased.warnings.extend(erased.answer.problems.iter().map(ToString::to_string));
        Ok(json_response(&erased))
    })
    .await
}
