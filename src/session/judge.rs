//! Records a verdict, and works out what it changed.

use serde_json::json;

use super::open::OpenSession;
use super::pending::Inheritance;
use super::writer::SessionWriter;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Drafter, EventHash, Kind, PrivateKey, Verdict, sign_verdict};
use crate::fold::{Seq, State};
use crate::store::{self, Store};

/// A verdict to record, with who gives it and why.
pub(crate) struct Judgement {
    pub(crate) verdict: Verdict,
    pub(crate) upstream: bool,
    pub(crate) by: Option<String>,
    /// Stored as content.
    pub(crate) reason: Option<String>,
    /// Its name takes the place of `by`.
    pub(crate) key: Option<PrivateKey>,
}

/// A verdict that was recorded, and what it changed.
pub(crate) struct VerdictEffects {
    pub(crate) hash: EventHash,
    /// Each step whose state changed, with the state it had. Only the subject may be other than live.
    pub(crate) changed: Vec<(Seq, State)>,
    /// The withdrawals that were copied before it, if there were any.
    pub(crate) inherited: Option<Inheritance>,
}

/// Records a verdict on the step `subject`, and leaves `session` at the new head.
pub(crate) fn judge(
    store: &Store,
    session: &mut OpenSession,
    subject: Seq,
    judgement: &Judgement,
) -> Result<VerdictEffects> {
    let hash = session.graph.hash(subject);
    if !session.graph.is_step(subject) {
        let kind = session.event(subject)?.get().type_name().to_owned();
        return Err(Error::refused(format!(
            "{} is a {kind}, and only a step can be judged",
            hash.short()
        ))
        .hint("`agentlog status --steps` lists the steps"));
    }
    let (before, known) = (session.trust()?, session.hashes().len() as Seq);
    session.record_pending_policy(store)?;
    // A withdrawal or a loss that was still pending would come after this verdict, and overrule it.
    let inherited = match session.pending().inheritance.is_empty() {
        true => None,
        false => Some(session.record_pending(store)?),
    };
    let by = judgement.key.as_ref().map(|key| &key.public.name).or(judgement.by.as_ref());
    require_admitted(session, subject, judgement, by.map_or("", |by| by))?;
    let mut line = json!({
        "event": Kind::VerdictRecorded.name(),
        "data": { "subject": hash, "verdict": judgement.verdict },
        "content": judgement.reason.as_ref().map(|reason| json!({ "reason": reason })),
    });
    if judgement.upstream {
        line["data"]["upstream"] = true.into();
    }
    if let Some(by) = by {
        line["data"]["by"] = by.as_str().into();
    }
    let mut drafter = Drafter::new(store.config()?.masker);
    let hash = loop {
        let (mut writer, head) = (SessionWriter::new(store, session.id()), session.history.head());
        if let Some(key) = &judgement.key {
            line["data"]["signature"] =
                sign_verdict(key, head, hash, judgement.verdict, judgement.upstream);
            writer.expect_head(Some(head));
            if drafter.masker().mask_value(&mut line["data"].clone()) {
                return Err(Error::refused("masking would change the signature")
                    .hint("narrow `secret_patterns` in config.toml"));
            }
        }
        let appended =
            writer.append(&[drafter.own(&line, store::now())?]).and_then(|appended| appended.all());
        session.refresh(store)?;
        // A signature names the event before it, so if another writer came first it is made again.
        match appended {
            Err(error)
                if error.kind() == ErrorKind::Refused
                    && judgement.key.is_some()
                    && session.history.head() != head => {}
            appended => break appended?[0],
        }
    };
    let trust = session.trust()?;
    let steps = (0..known).filter(|step| session.graph.is_live(*step) || *step == subject);
    let changed = steps
        .map(|step| (step, before.state(step)))
        .filter(|(step, was)| trust.state(*step) != *was);
    Ok(VerdictEffects { hash, changed: changed.collect(), inherited })
}

fn require_admitted(
    session: &OpenSession,
    subject: Seq,
    judgement: &Judgement,
    by: &str,
) -> Result<()> {
    let Some(policy) = session.graph.policy().filter(|_| !judgement.verdict.taints()) else {
        return Ok(());
    };
    let signer = judgement.key.as_ref().map(|key| key.public.to_string()).unwrap_or_default();
    if !policy.admits(by, &signer) {
        return Err(Error::refused(format!(
            "the policy does not admit `{}` from this judge",
            judgement.verdict
        ))
        .hint("sign with --key, or say who judges with --by, as [policy] in config.toml asks"));
    }
    if policy.forbid_self_trust && session.graph.is_work_of(subject, by) {
        return Err(Error::refused(format!("the policy forbids {by} to vouch for its own work"))
            .hint("have someone else judge it"));
    }
    Ok(())
}
