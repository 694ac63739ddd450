//! Judging and forking from the viewer: the API's routes, with each refusal in the words of a dialog.

use axum::extract::State;

use super::api;
use super::app::AppState;
use super::body::Body;
use super::failure::{Failure, HttpResult, json_response};
use super::params::SessionPath;
use crate::error::{Error, Obstacle};

pub(super) async fn judge(State(app): AppState, path: SessionPath, body: Body) -> HttpResult {
    let body = body.parse()?;
    app.with_store(|store| Ok(json_response(&api::judge(store, path, body).map_err(reworded)?)))
        .await
}

pub(super) async fn fork(State(app): AppState, path: SessionPath, body: Body) -> HttpResult {
    let body = body.parse()?;
    app.with_store(|store| Ok(json_response(&api::fork(store, path, body).map_err(reworded)?)))
        .await
}

/// Says a refusal with the names of the dialog's fields, and with no flag or hash.
fn reworded(failure: Failure) -> Failure {
    let Some(obstacle) = failure.error.obstacle() else { return failure };
    let (message, hint) = match obstacle {
        Obstacle::NameTaken => {
            ("Another session has that name.", "Choose another, or leave the name empty.")
        }
        Obstacle::ReadOnlySession => (
            "This session is read-only: it is archived, or is only the start of one in another store.",
            "Fork it, and judge the step in the fork.",
        ),
        Obstacle::NotABoundary => (
            "This step is not trusted now, so a fork would build on work that may be wrong.",
            "Close this dialog and open it again, to see why.",
        ),
        Obstacle::JudgeNotAdmitted => (
            "This store's policy lets only certain judges trust a step or contain a fault.",
            "Give a name that the policy lists. If it asks for a signature, use `agentlog judge`, since this page holds no key.",
        ),
        Obstacle::SelfTrust => (
            "This store's policy does not let anyone vouch for their own work.",
            "Have someone else judge this step.",
        ),
    };
    Failure { error: Error::refused(message).hint(hint), ..failure }
}
