//! Records a verdict, and works out what it changed.

use serde_json::json;

use super::View;
use crate::error::{Error, Result};
use crate::event::{Drafter, EventHash, Kind, Verdict};
use crate::fold::{Seq, State, Trust};
use crate::store::{self, Store};

pub(crate) struct Judgement {
    pub(crate) verdict: Verdict,
    pub(crate) upstream: bool,
    pub(crate) by: Option<String>,
    /// Stored as content.
    pub(crate) reason: Option<String>,
}

pub(crate) struct Judged {
    pub(crate) hash: EventHash,
    /// Each step whose state changed, with the state it had. Only the subject may be other than live.
    pub(crate) changed: Vec<(Seq, State)>,
    pub(crate) trust: Trust,
}

/// Leaves `view` at the new head.
pub(crate) fn judge(
    store: &Store,
    view: &mut View,
    subject: Seq,
    judgement: &Judgement,
) -> Result<Judged> {
    let hash = view.graph.hash(subject);
    if !view.graph.is_step(subject) {
        let kind = view.event(subject)?.get().type_name().to_owned();
        return Err(Error::refused(format!(
            "{} is a {kind}, and only a step can be judged",
            hash.short()
        ))
        .hint("`agentlog status --steps` lists the steps"));
    }
    let (before, known) = (view.trust()?, view.graph.len());
    let mut line = json!({
        "event": Kind::VerdictRecorded.name(),
        "data": { "subject": hash, "verdict": judgement.verdict },
        "content": judgement.reason.as_ref().map(|reason| json!({ "reason": reason })),
    });
    if judgement.upstream {
        line["data"]["upstream"] = true.into();
    }
    if let Some(by) = &judgement.by {
        line["data"]["by"] = by.as_str().into();
    }
    let draft = Drafter::new(store.config()?.masker).own(&line, store::now())?;
    let hash = store.writer(view.session()).append(&[draft])?.all()?[0];
    view.advance(store.history(view.session())?)?;
    let trust = view.trust()?;
    let steps = (0..known).filter(|step| view.graph.is_live(*step) || *step == subject);
    let changed = steps
        .map(|step| (step, before.state(step)))
        .filter(|(step, was)| trust.state(*step) != *was);
    Ok(Judged { hash, changed: changed.collect(), trust })
}
