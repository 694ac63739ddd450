//! Chooses the one step that a reader should look at first.

use super::finding::{Finding, FindingTopic};
use crate::event::{Kind, Outcome};
use crate::fold::{Profile, Seq, Standing, State, StepProfile, Trust};
use crate::session::OpenSession;

/// A verdict outranks any guess, and a step that someone has trusted needs no second look.
pub(super) fn review_first(
    view: &OpenSession,
    trust: &Trust,
    profile: &Profile,
    findings: &[Finding],
) -> Option<(Seq, String)> {
    if let Some(cause) = Standing::of(&view.graph, trust).root_causes.first() {
        let reason =
            format!("it was judged {}, and nothing upstream of it was", trust.state(*cause));
        return Some((*cause, reason));
    }
    let is_open = |step: &&StepProfile| {
        !matches!(
            trust.state(step.seq),
            State::Trusted | State::Provisional | State::NotPipelineStep
        )
    };
    let cited = |topic: FindingTopic| {
        let of_topic = findings.iter().filter(|it| it.topic == topic && it.kind != "decisions");
        let firsts: Vec<_> = of_topic.map(|finding| finding.evidence[0]).collect();
        profile.steps.iter().filter(is_open).find(|step| firsts.contains(&step.hash))
    };
    let candidates = [
        (cited(FindingTopic::Loops), "it is the first of a run of failing calls"),
        (
            unrecovered(profile).into_iter().find(is_open),
            "it is the first failure that nothing later made good",
        ),
        (
            profile.steps.iter().filter(is_open).find(|it| it.is_failure()),
            "it is the first failure",
        ),
        (
            cited(FindingTopic::Anomalies),
            "nothing failed, and it is the first step that stands out",
        ),
        (cited(FindingTopic::Decisions), "nothing failed, and the plan went astray here"),
        (
            profile
                .steps
                .iter()
                .rfind(is_open)
                .filter(|_| matches!(profile.status(), Some("failed" | "aborted" | "partial"))),
            "no step failed, and it is the last before the session stopped short",
        ),
    ];
    candidates.into_iter().find_map(|(step, reason)| Some((step?.seq, reason.to_owned())))
}

/// The failures after which the same call never worked, in log order.
fn unrecovered(profile: &Profile) -> Vec<&StepProfile> {
    let mut worked = foldhash::HashSet::default();
    let mut failures = Vec::new();
    for step in profile.steps.iter().rev() {
        let call = (&step.agent, &step.name, step.input);
        let was_handled = step.kind == Kind::ErrorOccurred && step.field("recoverable") == true;
        match step.outcome {
            _ if step.is_failure() && !was_handled && !worked.contains(&call) => {
                failures.push(step)
            }
            Some(Outcome::Succeeded) => drop(worked.insert(call)),
            _ => {}
        }
    }
    failures.reverse();
    failures
}
