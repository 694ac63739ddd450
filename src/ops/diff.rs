//! What differs between two runs, sessions or forks.

use serde::Serialize;

use super::context::Context;
use super::warnings;
use crate::analysis::{self, Diff, DiffSide};
use crate::error::Result;
use crate::event::SessionId;
use crate::session::SessionChoice;

/// What to ask of [`diff`].
pub(crate) struct DiffRequest {
    /// Where to look first for a run or a REF.
    pub(crate) session: SessionChoice,
    pub(crate) sides: DiffSides,
}

/// What to compare.
pub(crate) enum DiffSides {
    /// The session's last run, and the run of the same command before it.
    LastTwoRuns,
    /// Each is a session, a run's id or the start of one, or a REF that is part of a run.
    Named { a: String, b: String },
}

/// The two sides that were compared, and how the second differs from the first.
#[derive(Serialize)]
pub(crate) struct DiffAnswer {
    pub(crate) a: ComparedSide,
    pub(crate) b: ComparedSide,
    #[serde(flatten)]
    pub(crate) diff: Diff,
}

/// Which session or run one side turned out to be.
#[derive(Serialize)]
pub(crate) struct ComparedSide {
    pub(crate) session_id: SessionId,
    /// Null for a whole session.
    pub(crate) run_id: Option<String>,
}

/// Compares the code, data and trust of two sides.
pub(crate) fn diff(context: &mut Context<'_>, request: &DiffRequest) -> Result<DiffAnswer> {
    let (store, choice) = (context.store(), &request.session);
    let [a, b] = match &request.sides {
        DiffSides::LastTwoRuns => DiffSide::last_two_runs(store, &choice.id(store)?)?,
        DiffSides::Named { a, b } => {
            [DiffSide::named(store, choice, a)?, DiffSide::named(store, choice, b)?]
        }
    };
    warnings::of_trust(context.observer, &a.session);
    if b.session.id() != a.session.id() {
        warnings::of_trust(context.observer, &b.session);
    }
    let diff = analysis::diff(store, &a, &b)?;
    Ok(DiffAnswer { a: ComparedSide::of(&a), b: ComparedSide::of(&b), diff })
}

impl ComparedSide {
    fn of(side: &DiffSide) -> Self {
        Self { session_id: side.session.id().clone(), run_id: side.run_id().map(Into::into) }
    }
}
