//! Why a session went wrong, as far as its structure can tell. No content is read.

mod anomalies;
mod decisions;
mod errors;

use serde::Serialize;

use super::metrics::profile;
use crate::error::Result;
use crate::event::{EventHash, Kind, Outcome, SessionId};
use crate::fold::{Profile, Seq, Standing, State, StepProfile, Trust};
use crate::session::OpenSession;
use crate::store::Store;

const MAX_CITED: usize = 20;
const MAX_OF_A_KIND: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FindingTopic {
    Errors,
    Loops,
    Decisions,
    Anomalies,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) topic: FindingTopic,
    pub(crate) kind: &'static str,
    pub(crate) text: String,
    /// The first of the events that show it. Never empty.
    pub(crate) evidence: Vec<EventHash>,
}

impl Finding {
    fn new<'a>(
        topic: FindingTopic,
        kind: &'static str,
        text: String,
        steps: impl IntoIterator<Item = &'a StepProfile>,
    ) -> Self {
        let evidence = steps.into_iter().take(MAX_CITED).map(|step| step.hash).collect();
        Self { topic, kind, text, evidence }
    }
}

#[derive(Serialize)]
pub(crate) struct ReviewFirst {
    #[serde(skip)]
    pub(crate) step: Seq,
    hash: EventHash,
    name: String,
    pub(crate) reason: String,
}

#[derive(Serialize)]
pub(crate) struct Diagnosis {
    pub(crate) session_id: SessionId,
    pub(crate) status: Option<String>,
    pub(crate) steps: usize,
    pub(crate) failures: usize,
    /// How many other sessions it was compared with; 0 if there are too few.
    pub(crate) compared_with: usize,
    pub(crate) findings: Vec<Finding>,
    pub(crate) review_first: Option<ReviewFirst>,
}

pub(crate) fn diagnose(store: &Store, view: &OpenSession, trust: &Trust) -> Result<Diagnosis> {
    let profile = profile(view)?;
    let peers = anomalies::Peers::of(store, view)?;
    let findings: Vec<_> = [
        errors::clusters(&profile),
        errors::loops(&profile),
        decisions::findings(&profile, &store.config()?.indicators.iterations),
        anomalies::findings(&profile, &peers),
    ]
    .into_iter()
    .flatten()
    .filter(|finding| !finding.evidence.is_empty())
    .collect();
    let first = review_first(view, trust, &profile, &findings);
    Ok(Diagnosis {
        session_id: view.id().clone(),
        status: profile.status().map(str::to_owned),
        steps: profile.steps.len(),
        failures: profile.steps.iter().filter(|step| step.is_failure()).count(),
        compared_with: peers.count(),
        review_first: first.map(|(step, reason)| ReviewFirst {
            step,
            hash: view.graph.hash(step),
            name: view.graph.name(step).to_owned(),
            reason,
        }),
        findings,
    })
}

/// A verdict outranks any guess, and a step that someone has trusted needs no second look.
fn review_first(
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

/// The groups that `key` makes of `items`, the largest first, and of equals the earliest.
fn largest_first<K: Clone + Eq + std::hash::Hash, T>(
    items: impl IntoIterator<Item = (K, T)>,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut at) = (Vec::<(K, Vec<T>)>::new(), foldhash::HashMap::default());
    for (key, item) in items {
        let place = *at.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, group)) => group.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.len()));
    groups
}
