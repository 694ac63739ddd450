//! The OTLP/HTTP receiver.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use serde::Serialize;
use serde_json::json;

use super::body::Body;
use super::failure::{Answer, Failure, json_response};
use super::{App, Shared};
use crate::error::Error;
use crate::import::{Report, file_waiting_traces, receive_traces};

const PROTOBUF: &str = "application/x-protobuf";
const NO_IDS: &str = "a span needs a trace id and a span id";

/// `google.rpc.Status`, which OTLP asks for as the body of an error.
#[derive(Message, Serialize)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

fn protobuf(message: &impl Message) -> Response {
    ([(header::CONTENT_TYPE, PROTOBUF)], message.encode_to_vec()).into_response()
}

pub(super) async fn receive(
    State(app): Shared,
    headers: HeaderMap,
    body: Answer<Body>,
) -> Response {
    let media =
        headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
    let media = media.unwrap_or_default().trim().to_ascii_lowercase();
    let is_protobuf = media == PROTOBUF;
    match take(&app, &media, body).await {
        Ok(rejected) if is_protobuf => {
            let partial_success = (rejected > 0).then(|| ExportTracePartialSuccess {
                rejected_spans: rejected as i64,
                error_message: NO_IDS.into(),
            });
            protobuf(&ExportTraceServiceResponse { partial_success })
        }
        Ok(0) => json_response(&json!({})),
        Ok(rejected) => json_response(
            &json!({ "partialSuccess": { "rejectedSpans": rejected.to_string(), "errorMessage": NO_IDS } }),
        ),
        Err(failure) => {
            let status = Status { message: failure.error.to_string() };
            failure.mark(if is_protobuf { protobuf(&status) } else { json_response(&status) })
        }
    }
}

/// Returns how many spans were rejected.
async fn take(app: &Arc<App>, media: &str, body: Answer<Body>) -> Answer<u64> {
    if app.settings.trace_wait.is_none() {
        let error = Error::refused("the viewer takes no traces; `agentlog serve` does");
        return Err(Failure::new(StatusCode::NOT_FOUND, error));
    }
    let is_protobuf = media == PROTOBUF;
    if !is_protobuf && media != "application/json" {
        let error = Error::refused(format!("the content type is {PROTOBUF} or application/json"));
        return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }
    let Body(bytes) = body?;
    let (rejected, report) = app
        .with_store(move |store| {
            let json = match is_protobuf {
                true => ExportTraceServiceRequest::decode(&bytes[..])
                    .map_err(|cause| cause.to_string())
                    .and_then(|export| serde_json::to_string(&export).map_err(|it| it.to_string())),
                false => String::from_utf8(bytes).map_err(|cause| cause.to_string()),
            };
            let json =
                json.map_err(|cause| Error::usage(format!("the body is no OTLP export: {cause}")))?;
            // Wrong settings are no fault of the sender, who should keep the spans and try again.
            store.config().map_err(Failure::refusal_as(StatusCode::SERVICE_UNAVAILABLE))?;
            receive_traces(store, &json).map_err(Failure::refusal_as(StatusCode::BAD_REQUEST))
        })
        .await?;
    remarks(report).iter().for_each(|remark| (app.settings.warn)(remark));
    Ok(rejected)
}

fn remarks(report: Report) -> BTreeSet<String> {
    let failures = report.failures.iter().map(Error::to_string);
    failures.chain(report.problems.into_iter().map(|problem| problem.message)).collect()
}

async fn file(app: &Arc<App>, idle: Duration) -> BTreeSet<String> {
    let filed = app.with_store(move |store| Ok(file_waiting_traces(store, idle)?)).await;
    filed.map_or_else(|failure| [failure.error.to_string()].into(), remarks)
}

/// Until the server stops, files the traces that have fallen silent.
pub(super) async fn file_idle(app: Arc<App>) {
    let Some(wait) = app.settings.trace_wait else { return };
    let pause = (wait / 4).clamp(Duration::from_millis(100), Duration::from_secs(15));
    let mut said = BTreeSet::new();
    while tokio::time::timeout(pause, app.stopped()).await.is_err() {
        let remarks = file(&app, wait).await;
        remarks.difference(&said).for_each(|remark| (app.settings.warn)(remark));
        said = remarks;
    }
}

pub(super) async fn file_all(app: &Arc<App>) {
    if app.settings.trace_wait.is_some() {
        file(app, Duration::ZERO).await.iter().for_each(|remark| (app.settings.warn)(remark));
    }
}
