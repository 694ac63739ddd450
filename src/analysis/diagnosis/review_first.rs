//! Chooses the one step that a reader should look at first.

use schemars::JsonSchema;
use serde::Serialize;

use super::finding::{Finding, FindingTopic};
use crate::analysis::signals::{CorrectionBasis, Signals};
use crate::event::{EventHash, Kind, Outcome};
use crate::fold::{Graph, Profile, Seq, State, StepProfile, Trust, TrustSummary, VerdictSource};

/// The step to look at first, and why.
#[derive(Serialize, JsonSchema)]
pub(crate) struct StepToReview {
    #[serde(skip)]
    pub(crate) step: Seq,
    hash: EventHash,
    name: String,
    /// A clause that can follow "because".
    pub(crate) reason: String,
}

impl StepToReview {
    /// The first root cause, since a verdict outranks any guess; or else the likeliest step.
    pub(super) fn choose(
        graph: &Graph,
        trust: &Trust,
        profile: &Profile,
        findings: &[Finding],
        signals: &Signals,
    ) -> Option<Self> {
        let (step, reason) = match TrustSummary::of(graph, trust).root_causes.first() {
            Some(&cause) => (
                cause,
                format!("it was judged {}, and nothing upstream of it was", trust.state(cause)),
            ),
            None => likeliest_step(trust, profile, findings, signals)?,
        };
        Some(Self { step, hash: graph.hash(step), name: graph.name(step).to_owned(), reason })
    }
}

/// The step with the strongest sign of a fault, and that sign. One that a judge has passed needs no
/// second look.
fn likeliest_step(
    trust: &Trust,
    profile: &Profile,
    findings: &[Finding],
    signals: &Signals,
) -> Option<(Seq, String)> {
    // A statement needs no verdict, but a warning about its data makes it worth a look.
    let is_warned_statement = |step: &StepProfile| {
        trust.verdict_source(step.seq) == Some(VerdictSource::Statement)
            && findings
                .iter()
                .any(|it| it.topic == FindingTopic::Data && it.evidence[0] == step.hash)
    };
    let needs_review = |step: &&StepProfile| {
        !matches!(
            trust.state(step.seq),
            State::Trusted | State::Provisional | State::NotPipelineStep
        ) || is_warned_statement(step)
    };
    let steps = || profile.steps.iter().filter(needs_review);
    let first_cited = |topic: FindingTopic| {
        // The list of all decisions is no sign of a fault.
        let signs = findings.iter().filter(|finding| {
            finding.topic == topic
                && finding.kind != "decisions"
                && (!signals.is_conversation || finding.matters_in_conversation())
        });
        let cited: Vec<_> = signs.map(|finding| finding.evidence[0]).collect();
        steps().find(|step| cited.contains(&step.hash))
    };
    let stopped_short = matches!(profile.status(), Some("failed" | "aborted" | "partial"));
    let awaiting_review = |(seq, reason)| {
        let at = profile.steps.binary_search_by_key(&seq, |step| step.seq).ok();
        (at.map(|at| &profile.steps[at]).filter(needs_review), reason)
    };
    let of_failures = [
        (first_cited(FindingTopic::Loops), "it starts a run of failing calls"),
        (
            unrecovered(profile).into_iter().find(needs_review),
            "it failed, and no later step with the same name and the very same arguments worked",
        ),
        (steps().find(|step| step.is_failure()), "it is the first failure that awaits review"),
        (steps().find(|step| step.is_refused), "permission for it was refused"),
    ];
    // In a conversation most failures are expected, and the signals tell which are not.
    let mut candidates: Vec<_> =
        signalled_steps(signals).into_iter().map(awaiting_review).collect();
    candidates.extend(of_failures.into_iter().filter(|_| !signals.is_conversation));
    candidates.extend([
        (
            first_cited(FindingTopic::Data),
            "no failure awaits review, and it is the first step whose data looks wrong",
        ),
        (
            first_cited(FindingTopic::Anomalies),
            "no failure awaits review, and it is the first step that stands out",
        ),
        (
            first_cited(FindingTopic::Decisions),
            "no failure awaits review, and here the work differs from its plan",
        ),
        (
            steps().next_back().filter(|_| stopped_short),
            "the session stopped short, and it is the last step that awaits review",
        ),
    ]);
    candidates.into_iter().find_map(|(step, reason)| Some((step?.seq, reason.to_owned())))
}

/// The steps that the signals of a conversation point at, the gravest first, each with its reason.
fn signalled_steps(signals: &Signals) -> Vec<(Seq, &'static str)> {
    let claims = signals.unsupported_claims.iter();
    let mut steps: Vec<_> = claims
        .map(|it| (it.failure.call.step, "it failed, and a later reply claims success"))
        .collect();
    if !signals.is_conversation {
        return steps;
    }
    let failures = |is_check: bool, reason| {
        let all = signals.unresolved_failures.iter().rev();
        all.filter(move |it| it.check.is_some() == is_check).map(move |it| (it.call.step, reason))
    };
    let corrections = |was_stopped: bool, reason| {
        let all = signals.corrections.iter();
        all.filter(move |it| (it.basis == CorrectionBasis::Stopped) == was_stopped)
            .map(move |it| (it.corrected.step, reason))
    };
    steps.extend(failures(true, "it is a check that failed, and did not pass later"));
    steps.extend(corrections(false, "a person corrected it"));
    steps.extend(failures(false, "it failed, and no later try worked"));
    steps.extend(corrections(true, "a person stopped it, and said what to do"));
    steps
}

/// The failures after which the same call never worked, in log order.
fn unrecovered(profile: &Profile) -> Vec<&StepProfile> {
    let mut worked = foldhash::HashSet::default();
    let mut failures = Vec::new();
    for step in profile.steps.iter().rev() {
        let call = (&step.agent, &step.name, step.input);
        let was_handled = step.kind == Kind::ErrorOccurred && step.field("recoverable") == true;
        if step.is_failure() && !was_handled && !worked.contains(&call) {
            failures.push(step);
        } else if step.outcome == Some(Outcome::Succeeded) {
            worked.insert(call);
        }
    }
    failures.reverse();
    failures
}
