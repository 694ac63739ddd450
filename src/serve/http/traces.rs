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

use super::app::{App, AppState};
use super::body::Body;
use super::failure::{Failure, HttpResult, json_response};
use super::route::Route;
use crate::error::Error;
use crate::ops;
use crate::serve::answer::{call, call_quietly};

const PROTOBUF: &str = "application/x-protobuf";
const NO_IDS: &str = "a span needs a trace id and a span id";

/// `google.rpc.Status`, which OTLP asks for as the body of an error.
#[derive(Message, Serialize)]
struct RpcStatus {
    #[prost(string, tag = "2")]
    message: String,
}

pub(super) fn route() -> Route {
    let content = json!({ PROTOBUF: {}, "application/json": { "schema": { "type": "object" } } });
    Route::post("/v1/traces", receive)
        .named("receiveTraces", "OTLP/HTTP: take spans, and answer once they are durable")
        .details(json!({
            "description": "Past the checks of the token and the host, an error's body is a `google.rpc.Status`. Only 503 is worth a retry.",
            "requestBody": { "required": true, "content": content },
            "responses": { "200": { "description": "An `ExportTraceServiceResponse`.", "content": content } },
        }))
}

fn protobuf(message: &impl Message) -> Response {
    ([(header::CONTENT_TYPE, PROTOBUF)], message.encode_to_vec()).into_response()
}

async fn receive(State(app): AppState, headers: HeaderMap, body: HttpResult<Body>) -> Response {
    let media =
        headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    let media = media.unwrap_or_default().trim().to_ascii_lowercase();
    let is_protobuf = media == PROTOBUF;
    match store_spans(&app, &media, body).await {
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
            let status = RpcStatus { message: failure.error.to_string() };
            failure.set_status_of(if is_protobuf {
                protobuf(&status)
            } else {
                json_response(&status)
            })
        }
    }
}

/// Stores the spans in `body`, and returns how many were rejected.
async fn store_spans(app: &Arc<App>, media: &str, body: HttpResult<Body>) -> HttpResult<u64> {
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
    let received = app
        .with_store(move |store| {
            let json = match is_protobuf {
                true => ExportTraceServiceRequest::decode(&bytes[..])
                    .map_err(|cause| cause.to_string())
                    .and_then(|export| {
                        serde_json::to_string(&export).map_err(|cause| cause.to_string())
                    }),
                false => String::from_utf8(bytes).map_err(|cause| cause.to_string()),
            };
            let json =
                json.map_err(|cause| Error::usage(format!("the body is no OTLP export: {cause}")))?;
            // Wrong settings are no fault of the sender, who should keep the spans and try again.
            call_quietly(store, ops::sessions::require_settings)
                .map_err(Failure::refusal_as(StatusCode::SERVICE_UNAVAILABLE))?;
            call(store, |context| ops::traces::receive(context, &json))
                .map_err(Failure::refusal_as(StatusCode::BAD_REQUEST))
        })
        .await?;
    received.warnings.iter().for_each(|warning| (app.settings.warn)(warning));
    Ok(received.answer)
}

/// Files the traces that have been silent that long, and returns what the operator should know.
async fn file(app: &Arc<App>, silence: Duration) -> BTreeSet<String> {
    let filed = app.with_store(move |store| {
        Ok(call(store, |context| ops::traces::file_silent(context, silence))?)
    });
    match filed.await {
        Ok(filed) => filed.warnings.into_iter().collect(),
        Err(failure) => [failure.error.to_string()].into(),
    }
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

/// Files every trace that is still waiting, as the server stops.
pub(super) async fn file_all(app: &Arc<App>) {
    if app.settings.trace_wait.is_some() {
        file(app, Duration::ZERO).await.iter().for_each(|remark| (app.settings.warn)(remark));
    }
}
