//! Records a verdict, and works out what it changed.

use serde_json::{Value, json};

use super::open::OpenSession;
use super::pending::Inheritance;
use super::writer::SessionWriter;
use crate::error::{Error, ErrorKind, Obstacle, Result};
use crate::event::own::{FaultContained, OwnData};
use crate::event::{Drafter, EventHash, Kind, PrivateKey, Verdict, sign_containment, sign_verdict};
use crate::fold::{Reach, Seq, Spread, State};
use crate::store::{self, Store};

/// How many of the steps that used a fault its containment lists. More would not fit in an event.
const MAX_LISTED: usize = 10_000;
/// How often verdicts on several steps are worked out, if other writers keep coming first.
const MAX_ATTEMPTS: usize = 20;

/// A verdict to record, with who gives it and why.
pub(crate) struct Judgement {
    pub(crate) verdict: Verdict,
    pub(crate) upstream: bool,
    /// With a verdict that taints: the fault spread no further than what used it.
    pub(crate) contained: bool,
    pub(crate) by: Option<String>,
    /// Stored as content.
    pub(crate) reason: Option<String>,
    /// Its name takes the place of `by`.
    pub(crate) key: Option<PrivateKey>,
}

impl Judgement {
    /// Who is recorded as the judge.
    fn judge(&self) -> Option<&String> {
        self.key.as_ref().map(|key| &key.public.name).or(self.by.as_ref())
    }

    /// The event that gives this verdict on `subject`, as yet unsigned.
    fn event_on(&self, subject: EventHash) -> Value {
        let mut line = json!({
            "event": Kind::VerdictRecorded.name(),
            "data": { "subject": subject, "verdict": self.verdict },
            "content": self.reason.as_ref().map(|reason| json!({ "reason": reason })),
        });
        if self.upstream {
            line["data"]["upstream"] = true.into();
        }
        if let Some(by) = self.judge() {
            line["data"]["by"] = by.as_str().into();
        }
        line
    }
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
    // The graph applies any pending policy already, so a refusal need not record it.
    require_admitted(session, subject, judgement)?;
    let inherited = record_pending(store, session)?;
    let by = judgement.judge();
    let line = judgement.event_on(hash);
    let key = judgement.key.as_ref();
    let sign = |key: &_, prev| sign_verdict(key, prev, hash, judgement.verdict, judgement.upstream);
    let hash = append_signed(store, session, line, key, sign)?;
    // Should this stop between the two events, the fault taints all that follows, which is safe.
    if judgement.contained {
        let line = containment(session, hash, by)?;
        append_signed(store, session, line, key, |key, prev| sign_containment(key, prev, hash))?;
    }
    let trust = session.trust()?;
    let steps = (0..known).filter(|step| session.graph.is_live(*step) || *step == subject);
    let changed = steps
        .map(|step| (step, before.state(step)))
        .filter(|(step, was)| trust.state(*step) != *was);
    Ok(VerdictEffects { hash, changed: changed.collect(), inherited })
}

/// One verdict that was recorded on several steps.
pub(crate) struct RecordedVerdicts {
    pub(crate) subjects: Vec<Seq>,
    /// The verdict's event for each subject.
    pub(crate) hashes: Vec<EventHash>,
    /// The withdrawals that were copied before them, if there were any.
    pub(crate) inherited: Option<Inheritance>,
}

/// Records a verdict on each step that `choose` gives, in one commit, and leaves `session` at the
/// new head. It contains no fault.
///
/// `choose` is asked again if another writer comes first, so its choice holds at the commit.
pub(crate) fn judge_all(
    store: &Store,
    session: &mut OpenSession,
    judgement: &Judgement,
    mut choose: impl FnMut(&OpenSession) -> Result<Vec<Seq>>,
) -> Result<RecordedVerdicts> {
    let inherited = record_pending(store, session)?;
    let mut attempts = 0;
    loop {
        attempts += 1;
        let subjects = choose(session)?;
        subjects.iter().try_for_each(|subject| require_admitted(session, *subject, judgement))?;
        let head = session.history.head();
        let appended = append_verdicts(store, session, judgement, &subjects);
        session.refresh(store)?;
        match appended {
            Err(error)
                if error.kind() == ErrorKind::Refused
                    && session.history.head() != head
                    && attempts < MAX_ATTEMPTS => {}
            appended => return Ok(RecordedVerdicts { hashes: appended?, subjects, inherited }),
        }
    }
}

/// Appends a verdict on each of `subjects`. Refuses if the log has grown since `session` read it.
fn append_verdicts(
    store: &Store,
    session: &OpenSession,
    judgement: &Judgement,
    subjects: &[Seq],
) -> Result<Vec<EventHash>> {
    let mut drafter = Drafter::new(store.config()?.masker);
    let subjects: Vec<_> = subjects.iter().map(|subject| session.graph.hash(*subject)).collect();
    let drafts =
        subjects.iter().map(|subject| drafter.own(&judgement.event_on(*subject), store::now()));
    let drafts = drafts.collect::<Result<Vec<_>>>()?;
    let mut writer = SessionWriter::new(store, session.id());
    writer.expect_head(Some(session.history.head()));
    if let Some(key) = &judgement.key {
        writer.redraft_with(Box::new(move |index, prev| {
            let subject = subjects[index];
            let mut line = judgement.event_on(subject);
            line["data"]["signature"] =
                sign_verdict(key, prev, subject, judgement.verdict, judgement.upstream);
            require_unmasked(&mut drafter, &line)?;
            drafter.own(&line, store::now())
        }));
    }
    writer.append(&drafts)?.all()
}

/// Records what is pending, and returns the withdrawals that were copied, if there were any.
///
/// A withdrawal or a loss that was still pending would come after a new verdict, and overrule it.
fn record_pending(store: &Store, session: &mut OpenSession) -> Result<Option<Inheritance>> {
    session.record_pending_policy(store)?;
    let has_inheritance = !session.pending().inheritance.is_empty();
    has_inheritance.then(|| session.record_pending(store)).transpose()
}

/// Refuses a signed `line` whose data would be masked.
fn require_unmasked(drafter: &mut Drafter, line: &Value) -> Result<()> {
    if drafter.masker().mask_value(&mut line["data"].clone()) {
        return Err(Error::refused("masking would change the signature")
            .hint("narrow `secret_patterns` in config.toml"));
    }
    Ok(())
}

/// The event that contains the fault which `verdict` has just found.
fn containment(session: &OpenSession, verdict: EventHash, by: Option<&String>) -> Result<Value> {
    let (graph, trust) = (&session.graph, session.trust()?);
    let is_fault = |step: &Seq| {
        trust.deciding_verdict(graph, *step).is_some_and(|at| graph.hash(at) == verdict)
    };
    let spread = Spread::of(graph, (0..graph.len()).filter(is_fault));
    let users = (0..graph.len()).filter(|step| spread.reach(*step) == Some(Reach::Used));
    let used = users.clone().count() as u64;
    let data = FaultContained { verdict, used, by: by.cloned(), changes_trust: true };
    let listed: Vec<_> = users.take(MAX_LISTED).map(|step| graph.hash(step)).collect();
    Ok(json!({ "event": FaultContained::TYPE, "data": data, "deps": listed }))
}

/// Appends `line`, signed with `key` if there is one. `sign` is given the event that it will follow.
fn append_signed(
    store: &Store,
    session: &mut OpenSession,
    mut line: Value,
    key: Option<&PrivateKey>,
    sign: impl Fn(&PrivateKey, EventHash) -> Value,
) -> Result<EventHash> {
    let mut drafter = Drafter::new(store.config()?.masker);
    loop {
        let (mut writer, head) = (SessionWriter::new(store, session.id()), session.history.head());
        if let Some(key) = key {
            line["data"]["signature"] = sign(key, head);
            writer.expect_head(Some(head));
            require_unmasked(&mut drafter, &line)?;
        }
        let appended =
            writer.append(&[drafter.own(&line, store::now())?]).and_then(|appended| appended.all());
        session.refresh(store)?;
        // A signature names the event before it, so if another writer came first it is made again.
        match appended {
            Err(error)
                if error.kind() == ErrorKind::Refused
                    && key.is_some()
                    && session.history.head() != head => {}
            appended => return Ok(appended?[0]),
        }
    }
}

fn require_admitted(session: &OpenSession, subject: Seq, judgement: &Judgement) -> Result<()> {
    let by = judgement.judge().map_or("", String::as_str);
    let raises_trust = judgement.contained || !judgement.verdict.taints();
    let Some(policy) = session.graph.policy().filter(|_| raises_trust) else {
        return Ok(());
    };
    let signer = judgement.key.as_ref().map(|key| key.public.to_string()).unwrap_or_default();
    if !policy.admits(by, &signer) {
        let what = if judgement.contained { "--contained" } else { judgement.verdict.name() };
        return Err(Error::refused_by(
            Obstacle::JudgeNotAdmitted,
            format!("the policy does not admit `{what}` from this judge"),
        )
        .hint("sign with --key, or say who judges with --by, as [policy] in config.toml asks"));
    }
    if policy.forbid_self_trust && session.graph.is_work_of(subject, by) {
        return Err(Error::refused_by(
            Obstacle::SelfTrust,
            format!("the policy forbids {by} to vouch for its own work"),
        )
        .hint("have someone else judge it"));
    }
    Ok(())
}
