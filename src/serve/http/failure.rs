//! An error as an HTTP response.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, ErrorKind};
use crate::event::EventHash;

/// What a handler returns.
pub(super) type HttpResult<T = Response> = Result<T, Failure>;

/// An error, with the status to answer it with.
#[derive(Clone)]
pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) error: Error,
}

/// The body of an error.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub(super) struct ErrorBody {
    pub(super) error: ErrorText,
    /// For an append: the events before the bad line, which are durable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) hashes: Option<Vec<EventHash>>,
}

/// What failed, and what to do about it.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct ErrorText {
    message: String,
    hint: Option<String>,
}

pub(super) fn json_response(body: &impl Serialize) -> Response {
    match serde_json::to_vec(body) {
        Ok(bytes) => ([(header::CONTENT_TYPE, "application/json")], bytes).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl Failure {
    pub(super) fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error }
    }

    pub(super) fn busy() -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            Error::refused("the server is busy").hint("try again"),
        )
    }

    pub(super) fn no_route(status: StatusCode) -> Self {
        let error =
            Error::refused("there is no such route").hint("/v1/openapi.json describes them");
        Self::new(status, error)
    }

    /// A refusal gets `status`, and any other error keeps its own.
    pub(super) fn refusal_as(status: StatusCode) -> impl Fn(Error) -> Self {
        move |error| match error.kind() {
            ErrorKind::Refused => Self::new(status, error),
            _ => error.into(),
        }
    }

    pub(super) fn body(&self) -> ErrorBody {
        let (message, hint) = (self.error.to_string(), self.error.advice().map(Into::into));
        ErrorBody { error: ErrorText { message, hint }, hashes: None }
    }

    /// Gives `response` this status, and the headers that go with it.
    pub(super) fn set_status_of(self, mut response: Response) -> Response {
        *response.status_mut() = self.status;
        let header = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        // These are the operator's to mend, so the server prints them too.
        if matches!(self.error.kind(), ErrorKind::Io | ErrorKind::Damaged) {
            response.extensions_mut().insert(self);
        }
        response
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Usage => StatusCode::BAD_REQUEST,
            ErrorKind::Refused if error.is_not_found() => StatusCode::NOT_FOUND,
            ErrorKind::Refused => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorKind::Io | ErrorKind::OutputClosed => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let response = json_response(&self.body());
        self.set_status_of(response)
    }
}
