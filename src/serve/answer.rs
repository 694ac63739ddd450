//! How a server calls an operation: the remarks go into the answer, as `warnings`.

use schemars::JsonSchema;
use serde::Serialize;

use super::questions::Question;
use crate::error::Result;
use crate::ops::{Context, Remarks, StoreHandle};

/// An operation's answer, with what it remarked on the way.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}", description = "")]
pub(super) struct WithWarnings<T> {
    #[serde(flatten)]
    pub(super) answer: T,
    /// Reasons to doubt the answer, in words. Show them.
    pub(super) warnings: Vec<String>,
}

/// Calls `operation` on `store`.
pub(super) fn call<T>(
    store: &StoreHandle,
    operation: impl FnOnce(&mut Context<'_>) -> Result<T>,
) -> Result<WithWarnings<T>> {
    let mut remarks = Remarks::default();
    let answer = operation(&mut store.context(&mut remarks))?;
    Ok(WithWarnings { answer, warnings: remarks.into_lines() })
}

/// Calls `operation` on `store`, for an answer that has no place for remarks.
pub(super) fn call_quietly<T>(
    store: &StoreHandle,
    operation: impl FnOnce(&mut Context<'_>) -> Result<T>,
) -> Result<T> {
    call(store, operation).map(|called| called.answer)
}

/// Puts `question` to `store`.
pub(super) fn ask<Q: Question>(
    store: &StoreHandle,
    question: Q,
) -> Result<WithWarnings<Q::Answer>> {
    let ignored = question.ignored();
    let mut asked = call(store, |context| question.ask(context))?;
    asked
        .warnings
        .extend(ignored.iter().map(|name| format!("`{name}` is no filter, and was ignored")));
    asked.warnings.extend(Q::failures(&asked.answer).iter().map(ToString::to_string));
    Ok(asked)
}
