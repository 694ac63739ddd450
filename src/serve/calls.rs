//! What the HTTP API and the MCP tools both do. Each answer is the command's JSON, with `warnings`.

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::{Side, diff};
use crate::error::{Error, Result};
use crate::event::Verdict;
use crate::fold::Seq;
use crate::ops::status::Listing;
use crate::ops::{self, Observer, Remarks, changes, warnings};
use crate::session;
use crate::session::{ForkOptions, Judgement, OpenSession};
use crate::store::Store;

fn with_warnings(answer: impl Serialize, warnings: Remarks) -> Value {
    let mut answer = json!(answer);
    answer["warnings"] = warnings.into_lines().into();
    answer
}

/// `answer`, with the reasons to doubt the states in it.
pub(super) fn qualified(
    _: &Store,
    views: &[&OpenSession],
    answer: impl Serialize,
) -> Result<Value> {
    let mut doubts = Remarks::default();
    for view in views {
        warnings::of_trust(&mut doubts, view);
    }
    Ok(with_warnings(answer, doubts))
}

pub(super) fn status(store: &Store, view: &OpenSession, listing: Option<Listing>) -> Result<Value> {
    let (handle, mut remarks) = (ops::StoreHandle::open(store.root().into())?, Remarks::default());
    let session = ops::SessionChoice::Only(view.id().clone());
    let request = ops::status::StatusRequest { session, listing, require_trusted: None };
    let status = ops::status::status(&mut handle.context(&mut remarks), &request)?;
    Ok(with_warnings(status, remarks))
}

pub(super) fn judge(
    store: &Store,
    view: &mut OpenSession,
    subject: Seq,
    judgement: &Judgement,
) -> Result<Value> {
    if judgement.upstream && judgement.verdict != Verdict::Trusted {
        return Err(Error::usage("`upstream` goes only with `trusted`")
            .hint("a bad step taints what is downstream by itself"));
    }
    let mut doubts = Remarks::default();
    view.history.require_head().err().iter().for_each(|lost| doubts.warn(lost));
    let judged = session::judge(store, view, subject, judgement)?;
    warnings::of_trust(&mut doubts, view);
    Ok(with_warnings(changes::judged(view, &*view.trust()?, subject, &judged), doubts))
}

pub(super) fn fork(store: &Store, view: &mut OpenSession, request: &ForkOptions) -> Result<Value> {
    let (forked, mut doubts) = (session::fork(store, view, request)?, Remarks::default());
    warnings::of_fork(&mut doubts, view, &forked);
    Ok(with_warnings(changes::forked(view, &forked), doubts))
}

pub(super) fn compare(store: &Store, sides: &[Side; 2]) -> Result<Value> {
    let answer = changes::compared(sides, &diff(store, &sides[0], &sides[1])?);
    qualified(store, &[&sides[0].view, &sides[1].view], answer)
}
