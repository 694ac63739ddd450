//! An error as an HTTP response, and the parts of a request that are refused in the same form.

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, ErrorKind};
use crate::event::SessionId;
use crate::fold::Seq;
use crate::session::{OpenSession, no_such_event};
use crate::store::Store;

pub(super) type Answer<T = Response> = Result<T, Failure>;

#[derive(Clone)]
pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) error: Error,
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

    pub(super) fn json(&self) -> Value {
        json!({ "error": { "message": self.error.to_string(), "hint": self.error.advice() } })
    }

    /// `response`, with this status and the headers that go with it.
    pub(super) fn mark(self, mut response: Response) -> Response {
        *response.status_mut() = self.status;
        let header = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(header.map(|(name, it)| (name, HeaderValue::from_static(it))));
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
            ErrorKind::Refused => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorKind::Io | ErrorKind::OutputClosed => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let response = json_response(&self.json());
        self.mark(response)
    }
}

/// What a route's path names.
#[derive(Deserialize)]
pub(super) struct Place {
    pub(super) session: SessionId,
    #[serde(default)]
    pub(super) reference: String,
    #[serde(default)]
    pub(super) name: String,
}

impl Place {
    pub(super) fn existing(&self, store: &Store) -> Answer<&SessionId> {
        store.require(&self.session).map_err(Failure::refusal_as(StatusCode::NOT_FOUND))?;
        Ok(&self.session)
    }

    pub(super) fn view(&self, store: &Store) -> Answer<OpenSession> {
        Ok(OpenSession::open(store, self.existing(store)?)?)
    }

    pub(super) fn event(&self, store: &Store) -> Answer<(OpenSession, Seq)> {
        let view = self.view(store)?;
        match view.find(&self.reference)? {
            Some(seq) => Ok((view, seq)),
            None => Err(Failure::new(StatusCode::NOT_FOUND, no_such_event(&view, &self.reference))),
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Place {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(place)| place).map_err(|cause| Error::usage(cause.body_text()).into())
    }
}

/// A route's query.
pub(super) struct Options<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Options<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|Query(it)| Self(it)).map_err(|cause| Error::usage(cause.body_text()).into())
    }
}
