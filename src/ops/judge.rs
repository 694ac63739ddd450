//! Records a verdict, or copies into a fork the verdicts that its ancestors have since given.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use super::steps::{Step, StepSource};
use super::warnings;
use crate::error::{Error, Result};
use crate::event::{EventHash, SessionId, Verdict};
use crate::fold::State;
use crate::session::{self, Judgement, SessionChoice};
use crate::store::read_key;

/// What to ask of [`judge`].
pub(crate) struct JudgeRequest {
    pub(crate) session: SessionChoice,
    /// The step.
    pub(crate) reference: String,
    pub(crate) verdict: Verdict,
    /// With `trusted`: also trust every step upstream that has no verdict of its own.
    pub(crate) upstream: bool,
    /// With a verdict that taints: the fault spread no further than the steps that used it.
    pub(crate) contained: bool,
    pub(crate) by: Option<String>,
    pub(crate) reason: Option<String>,
    /// The file of a private key to sign with. The key's name takes the place of `by`.
    pub(crate) key_file: Option<PathBuf>,
}

/// A verdict that is now durable, and what it changed.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Judged {
    /// The hash of the verdict's own event.
    pub(crate) hash: EventHash,
    pub(crate) session_id: SessionId,
    pub(crate) subject: Step,
    /// The subject's state now.
    pub(crate) state: State,
    /// The live steps whose state changed, and the subject if its did.
    pub(crate) changed: Vec<StateChange>,
}

/// A step's state before and after a verdict.
#[derive(Serialize, JsonSchema)]
pub(crate) struct StateChange {
    pub(crate) hash: EventHash,
    pub(crate) from: State,
    pub(crate) to: State,
}

/// Records a verdict on a step. Refuses one that the policy would not count.
pub(crate) fn judge(context: &mut Context<'_>, request: &JudgeRequest) -> Result<Judged> {
    if request.upstream && request.verdict != Verdict::Trusted {
        return Err(Error::usage("`upstream` goes only with `trusted`")
            .hint("a bad step taints what is downstream by itself"));
    }
    if request.contained && !request.verdict.taints() {
        return Err(Error::usage("`contained` goes only with `failed`, `suspect` or `superseded`")
            .hint("it says how far a fault spread"));
    }
    let (mut session, subject) = context.resolve(&request.session, &request.reference)?;
    let judgement = Judgement {
        verdict: request.verdict,
        upstream: request.upstream,
        contained: request.contained,
        by: request.by.clone(),
        reason: request.reason.clone(),
        key: request.key_file.as_deref().map(read_key).transpose()?,
    };
    // Writing gives the log a new head, after which the loss would no longer show.
    if let Err(lost) = session.history.require_head() {
        context.observer.warn(&lost);
    }
    let recorded = session::judge(context.store(), &mut session, subject, &judgement)?;
    let source = StepSource::new(context.store(), session)?;
    if let Some(inherited) = &recorded.inherited {
        warnings::of_copied(context.observer, source.session(), inherited);
    }
    warnings::of_trust(context.observer, source.session());
    let (graph, trust) = (source.graph(), source.trust());
    if request.verdict.taints() {
        warnings::of_untainted_readers(context.observer, graph, trust, subject);
    }
    let change = |(step, from)| StateChange { hash: graph.hash(step), from, to: trust.state(step) };
    Ok(Judged {
        hash: recorded.hash,
        session_id: source.session().id().clone(),
        subject: source.step(subject),
        state: trust.state(subject),
        changed: recorded.changed.into_iter().map(change).collect(),
    })
}

/// The withdrawals that were copied into a fork.
#[derive(Serialize)]
pub(crate) struct CopiedWithdrawals {
    pub(crate) session_id: SessionId,
    pub(crate) copied: Vec<CopiedWithdrawal>,
}

/// One withdrawal that was copied. In JSON it is the hash of the original.
#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct CopiedWithdrawal {
    pub(crate) original: EventHash,
    /// The ancestor that it was copied from.
    #[serde(skip)]
    pub(crate) ancestor: String,
    #[serde(skip)]
    pub(crate) subject: Step,
}

/// Records in a fork the trust that its ancestors have withdrawn since it left them.
pub(crate) fn copy_withdrawals(
    context: &mut Context<'_>,
    choice: &SessionChoice,
) -> Result<CopiedWithdrawals> {
    let mut session = context.open(choice)?;
    let inheritance = session.record_pending(context.store())?;
    warnings::of_gaps(context.observer, &session);
    let source = StepSource::new(context.store(), session)?;
    let copied = inheritance.withdrawn.iter().map(|withdrawal| CopiedWithdrawal {
        original: withdrawal.origin(),
        ancestor: withdrawal.event.get().session_id().to_owned(),
        subject: source.step(withdrawal.subject),
    });
    Ok(CopiedWithdrawals { session_id: source.session().id().clone(), copied: copied.collect() })
}
