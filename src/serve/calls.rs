//! What the HTTP API and the MCP tools both do. Each answer is the command's JSON, with `warnings`.

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::{Side, diff};
use crate::error::{Error, Result};
use crate::event::Verdict;
use crate::fold::{Seq, Standing};
use crate::ops::status::Listing;
use crate::ops::{self, changes, warnings};
use crate::session;
use crate::session::{ForkRequest, Inheritance, Judgement, View};
use crate::store::Store;

fn with_warnings(answer: impl Serialize, warnings: Vec<String>) -> Value {
    let mut answer = json!(answer);
    answer["warnings"] = warnings.into();
    answer
}

/// `answer`, with the reasons to doubt the states in it.
pub(super) fn qualified(store: &Store, views: &[&View], answer: impl Serialize) -> Result<Value> {
    let mut doubts = Vec::new();
    for view in views {
        warnings::check(&mut doubts, store, view, &view.trust()?)?;
    }
    doubts.dedup();
    Ok(with_warnings(answer, doubts))
}

pub(super) fn status(store: &Store, view: &View, listing: Option<Listing>) -> Result<Value> {
    let (trust, mut doubts) = (view.trust()?, Vec::new());
    let (standing, inheritance) =
        (Standing::of(&view.graph, &trust), Inheritance::of(store, view, &trust)?);
    warnings::of_trust(&mut doubts, view, &inheritance);
    warnings::of_policy(&mut doubts, store, view, &trust)?;
    Ok(with_warnings(ops::status::status(view, &trust, &standing, &inheritance, listing), doubts))
}

pub(super) fn judge(
    store: &Store,
    view: &mut View,
    subject: Seq,
    judgement: &Judgement,
) -> Result<Value> {
    if judgement.upstream && judgement.verdict != Verdict::Trusted {
        return Err(Error::usage("`upstream` goes only with `trusted`")
            .hint("a bad step taints what is downstream by itself"));
    }
    let mut doubts: Vec<_> =
        view.history.require_head().err().iter().map(Error::to_string).collect();
    let judged = session::judge(store, view, subject, judgement)?;
    warnings::check(&mut doubts, store, view, &judged.trust)?;
    Ok(with_warnings(changes::judged(view, subject, &judged), doubts))
}

pub(super) fn fork(store: &Store, view: &mut View, request: &ForkRequest) -> Result<Value> {
    let (forked, mut doubts) = (session::fork(store, view, request)?, Vec::new());
    warnings::of_fork(&mut doubts, view, &forked);
    Ok(with_warnings(changes::forked(view, &forked), doubts))
}

pub(super) fn compare(store: &Store, sides: &[Side; 2]) -> Result<Value> {
    let answer = changes::compared(sides, &diff(store, &sides[0], &sides[1])?);
    qualified(store, &[&sides[0].view, &sides[1].view], answer)
}
