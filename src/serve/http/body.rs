//! A request's body, within its limits of size and time.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use flate2::read::MultiGzDecoder;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;

use super::app::App;
use super::failure::{Failure, HttpResult};
use crate::error::{Error, excerpt};
use crate::ops::traces::is_compressed;
use crate::serve::workers::blocking;
use crate::text::size;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// A request's whole body, with its `Content-Encoding` undone.
pub(super) struct Body(pub(super) Vec<u8>);

impl Body {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> HttpResult<T> {
        serde_json::from_slice(&self.0).map_err(|cause| {
            let message = format!(
                "the body is not as described: {}",
                crate::text::clip(&cause.to_string(), 300)
            );
            Error::usage(message).hint("/v1/openapi.json describes it").caused_by(cause).into()
        })
    }
}

fn too_large(limit: usize) -> Failure {
    let error = Error::refused(format!("the body is past the limit of {}", size(limit as u64)));
    Failure::new(StatusCode::PAYLOAD_TOO_LARGE, error.hint("send it in parts, or raise --max-body"))
}

fn unsupported(what: String) -> Failure {
    let error = Error::refused(what).hint("send it plain, or with `Content-Encoding: gzip`");
    Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error)
}

async fn read(request: Request, limit: usize) -> HttpResult<Vec<u8>> {
    let stated = request.headers().get(header::CONTENT_LENGTH);
    if stated.and_then(|value| value.to_str().ok()?.parse::<u64>().ok()) > Some(limit as u64) {
        return Err(too_large(limit));
    }
    let (mut chunks, mut bytes) = (request.into_body().into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|cause| Error::usage(format!("the body broke off: {cause}")))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large(limit));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn gunzip(packed: &[u8], limit: usize) -> HttpResult<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = MultiGzDecoder::new(packed).take(limit as u64 + 1).read_to_end(&mut bytes);
    match read.map_err(|cause| Error::usage(format!("the body is not valid gzip: {cause}")))? {
        length if length > limit => Err(too_large(limit)),
        _ => Ok(bytes),
    }
}

impl FromRequest<Arc<App>> for Body {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &Arc<App>) -> HttpResult<Self> {
        let (limit, encoding) =
            (app.settings.max_body, request.headers().get(header::CONTENT_ENCODING));
        let encoding =
            encoding.map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
        let is_gzip = match encoding.as_deref() {
            None | Some("" | "identity") => false,
            Some("gzip" | "x-gzip") => true,
            Some(other) => {
                return Err(unsupported(format!("the encoding `{}` is not known", excerpt(other))));
            }
        };
        let slow = Error::refused(format!("the body took over {} s", TIME_LIMIT.as_secs()));
        let timed = tokio::time::timeout(TIME_LIMIT, read(request, limit)).await;
        let mut bytes = timed.map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, slow))??;
        if is_gzip {
            bytes = blocking(move || gunzip(&bytes, limit)).await??;
        }
        // The reader of lines would unpack it, past any limit.
        match is_compressed(&bytes) {
            true => Err(unsupported("the body is compressed, and does not say so".into())),
            false => Ok(Self(bytes)),
        }
    }
}
