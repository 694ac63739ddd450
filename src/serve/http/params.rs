//! A request's path and query, refused in the same form as any other error.

use axum::extract::{self, FromRequestParts};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::failure::{Failure, HttpResult};
use crate::error::Error;
use crate::event::SessionId;
use crate::ops::SessionChoice;

/// What the path of a route under one session names.
#[derive(Deserialize)]
pub(super) struct SessionPath {
    pub(super) session: SessionId,
    /// An event's REF, if the route has one.
    #[serde(default)]
    pub(super) reference: String,
    /// An item's name, if the route has one.
    #[serde(default)]
    pub(super) name: String,
}

impl SessionPath {
    /// The session in the path, which no REF leads out of.
    pub(super) fn choice(&self) -> SessionChoice {
        SessionChoice::Only(self.session.clone())
    }
}

impl<S: Send + Sync> FromRequestParts<S> for SessionPath {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> HttpResult<Self> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| path.0).map_err(|cause| Error::usage(cause.body_text()).into())
    }
}

/// A route's query.
pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> HttpResult<Self> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|cause| Error::usage(cause.body_text()).into())
    }
}
