//! A route of the API: its handler, together with the types that describe it.

use std::sync::Arc;

use axum::extract::State;
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::routing::{self, MethodRouter};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::app::{App, AppState};
use super::body::Body;
use super::failure::{HttpResult, json_response};
use super::params::{Query, SessionPath};
use crate::ops::StoreHandle;
use crate::serve::answer::{WithWarnings, ask};
use crate::serve::questions::Question;

/// Gives the schema of one type.
type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// One method on one path. The router and the OpenAPI document are both made from these.
pub(super) struct Route {
    pub(super) path: &'static str,
    pub(super) is_post: bool,
    pub(super) handler: MethodRouter<Arc<App>>,
    /// Its `operationId`.
    pub(super) name: &'static str,
    pub(super) summary: &'static str,
    pub(super) query: Option<SchemaOf>,
    pub(super) body: Option<SchemaOf>,
    pub(super) answer: Option<SchemaOf>,
    /// The errors that it gives, besides those that every route can.
    pub(super) errors: &'static [StatusCode],
    /// What no type can say, to be merged into its OpenAPI operation.
    pub(super) details: Value,
}

/// The query of a route that takes none. Any that is given is ignored.
#[derive(Deserialize, JsonSchema)]
pub(super) struct NoQuery {}

/// A handler that answers with JSON, given a session's path and either a query or a body.
type SessionHandler<I, A> = fn(&StoreHandle, SessionPath, I) -> HttpResult<A>;

impl Route {
    /// A GET whose handler makes its own response.
    pub(super) fn get<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<App>>) -> Self {
        Self::new(path, routing::get(handler))
    }

    /// A POST whose handler makes its own response.
    pub(super) fn post<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<App>>) -> Self {
        Self { is_post: true, ..Self::new(path, routing::post(handler)) }
    }

    /// A GET under a session, described by the types of its handler.
    pub(super) fn get_json<Q, A>(path: &'static str, handler: SessionHandler<Q, A>) -> Self
    where
        Q: DeserializeOwned + JsonSchema + Send + 'static,
        A: Serialize + JsonSchema + 'static,
    {
        let handler = move |State(app): AppState, path: SessionPath, Query(query): Query<Q>| async move {
            app.with_store(move |store| Ok(json_response(&handler(store, path, query)?))).await
        };
        Self::get(path, handler).query::<Q>().answer::<A>()
    }

    /// A GET about the whole store, described by the types of its question.
    pub(super) fn question<Q: Question>(path: &'static str) -> Self {
        let handler = |State(app): AppState, Query(question): Query<Q>| async move {
            app.with_store(move |store| Ok(json_response(&ask(store, question)?))).await
        };
        Self::get(path, handler).query::<Q>().answer::<WithWarnings<Q::Answer>>()
    }

    /// A POST under a session, described by the types of its handler.
    pub(super) fn post_json<B, A>(path: &'static str, handler: SessionHandler<B, A>) -> Self
    where
        B: DeserializeOwned + JsonSchema + Send + 'static,
        A: Serialize + JsonSchema + 'static,
    {
        let handler = move |State(app): AppState, path: SessionPath, body: Body| async move {
            let body = body.parse()?;
            app.with_store(move |store| Ok(json_response(&handler(store, path, body)?))).await
        };
        Self::post(path, handler).body::<B>().answer::<A>()
    }

    fn new(path: &'static str, handler: MethodRouter<Arc<App>>) -> Self {
        Self {
            path,
            is_post: false,
            handler,
            name: "",
            summary: "",
            query: None,
            body: None,
            answer: None,
            errors: &[],
            details: Value::Null,
        }
    }

    pub(super) fn named(self, name: &'static str, summary: &'static str) -> Self {
        Self { name, summary, ..self }
    }

    pub(super) fn query<Q: JsonSchema>(self) -> Self {
        Self { query: Some(Q::json_schema), ..self }
    }

    pub(super) fn body<B: JsonSchema>(self) -> Self {
        Self { body: Some(B::json_schema), ..self }
    }

    pub(super) fn answer<A: JsonSchema>(self) -> Self {
        Self { answer: Some(SchemaGenerator::subschema_for::<A>), ..self }
    }

    pub(super) fn errors(self, errors: &'static [StatusCode]) -> Self {
        Self { errors, ..self }
    }

    pub(super) fn details(self, details: Value) -> Self {
        Self { details, ..self }
    }
}
