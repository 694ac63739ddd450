//! Figures that are far above what is usual: for the store's other sessions, or within this one.

use std::cmp::Reverse;

use super::finding::{Finding, FindingTopic, MAX_OF_A_KIND};
use super::grouping::groups_by_size;
use crate::error::Result;
use crate::event::{Kind, SessionId};
use crate::fold::{Profile, StepProfile};
use crate::session::{OpenSession, fold_history};
use crate::store::Store;
use crate::text::{duration, number};

/// With fewer samples than this, nothing is called unusual.
const MIN_SAMPLES: usize = 5;
const MAX_PEERS: usize = 200;
/// A model call with fewer tokens than this is no spike, whatever the others took.
const MIN_SPIKE_TOKENS: f64 = 10e3;
/// A tool call that took fewer milliseconds than this is not slow, whatever the others took.
const MIN_SLOW_MILLIS: f64 = 30e3;

/// One figure of a step, if the log records it.
type Measure = fn(&StepProfile) -> Option<f64>;

/// The figures by which sessions are compared. Each is `None` if the log does not record it.
struct SessionTotals {
    tool_calls: Option<f64>,
    millis: Option<f64>,
    tokens: Option<f64>,
}

impl SessionTotals {
    fn of(profile: &Profile) -> Self {
        let times = || profile.steps.iter().filter_map(|step| step.millis);
        let tool_calls = profile.of_kind(Kind::ToolCalled).count();
        Self {
            tool_calls: (tool_calls > 0).then_some(tool_calls as f64),
            millis: times().min().zip(times().max()).map(|(first, last)| (last - first) as f64),
            tokens: profile.steps.iter().filter_map(tokens).reduce(|sum, count| sum + count),
        }
    }

    /// `None` for a session with no step, and for a damaged one, which must not stop the diagnosis
    /// of another.
    fn read(store: &Store, session_id: &SessionId) -> Option<Self> {
        let (profile, _) = fold_history::<Profile>(&store.history(session_id).ok()?).ok()?;
        (!profile.steps.is_empty()).then(|| Self::of(&profile))
    }
}

/// The totals of the other sessions that a session is compared with.
pub(super) struct PeerSessions(Vec<SessionTotals>);

impl PeerSessions {
    /// The store's latest sessions, but for forks and the ancestors of `session`, which would repeat
    /// the same work.
    pub(super) fn of(store: &Store, session: &OpenSession) -> Result<Self> {
        let (mut others, _) = store.summaries()?;
        others.retain(|other| {
            other.parent.is_none()
                && session.history.segments().all(|own| own.session != other.session_id)
        });
        others.sort_by_key(|other| Reverse(other.last_at));
        let totals =
            others.iter().filter_map(|other| SessionTotals::read(store, &other.session_id));
        Ok(Self(totals.take(MAX_PEERS).collect()))
    }

    /// How many there are, or 0 if they are too few to compare with.
    pub(super) fn count(&self) -> usize {
        if self.0.len() < MIN_SAMPLES { 0 } else { self.0.len() }
    }
}

/// What is usual for a figure.
struct UsualRange {
    median: f64,
    /// A value above this is unusual: over twice the median, and over 3.5 robust deviations from it.
    upper_bound: f64,
}

impl UsualRange {
    /// `None` if there are too few samples.
    fn of(mut samples: Vec<f64>) -> Option<Self> {
        let median = (samples.len() >= MIN_SAMPLES).then(|| median_of(&mut samples))?;
        let mut deviations: Vec<_> = samples.iter().map(|sample| (sample - median).abs()).collect();
        // 1.4826 times the median absolute deviation estimates a normal sample's standard deviation.
        let spread = 1.4826 * median_of(&mut deviations);
        Some(Self { median, upper_bound: (2.0 * median).max(median + 3.5 * spread) })
    }
}

/// Sorts `values`, which must not be empty, and returns their median.
fn median_of(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The totals that are unusual among `peers`, and the calls that are unusual within the session.
pub(super) fn findings(profile: &Profile, peers: &PeerSessions) -> Vec<Finding> {
    let mut findings = unusual_totals(profile, peers);
    findings.extend(token_spike(profile));
    findings.extend(slow_calls(profile).take(MAX_OF_A_KIND));
    findings
}

/// How one of a session's totals is compared with its peers', and reported.
struct TotalCheck<'a> {
    kind: &'static str,
    label: &'static str,
    total: fn(&SessionTotals) -> Option<f64>,
    format: fn(f64) -> String,
    /// A total up to this is never unusual.
    floor: f64,
    /// The steps that add most to the total.
    evidence: Vec<&'a StepProfile>,
}

fn unusual_totals(profile: &Profile, peers: &PeerSessions) -> Vec<Finding> {
    let checks = [
        TotalCheck {
            kind: "tool_calls",
            label: "Tool calls",
            total: |totals| totals.tool_calls,
            format: whole_number,
            floor: 10.0,
            evidence: calls_by_tool(profile).next().unwrap_or_default(),
        },
        TotalCheck {
            kind: "duration",
            label: "Duration",
            total: |totals| totals.millis,
            format: duration,
            floor: 10e3,
            evidence: slowest_steps(profile),
        },
        TotalCheck {
            kind: "tokens",
            label: "Tokens",
            total: |totals| totals.tokens,
            format: whole_number,
            floor: 1e3,
            evidence: greatest_first(profile.steps.iter(), tokens),
        },
    ];
    let own = SessionTotals::of(profile);
    let finding = |check: TotalCheck<'_>| {
        let samples: Vec<_> = peers.0.iter().filter_map(check.total).collect();
        let count = samples.len();
        let usual = UsualRange::of(samples)?;
        let value =
            (check.total)(&own).filter(|value| *value > usual.upper_bound.max(check.floor))?;
        let [value, median] = [value, usual.median].map(check.format);
        let text = format!(
            "{}: {value}, where the median of {count} other sessions is {median}",
            check.label
        );
        let evidence = check.evidence.into_iter().take(MAX_OF_A_KIND);
        Some(Finding::new(FindingTopic::Anomalies, check.kind, text, evidence))
    };
    checks.into_iter().filter_map(finding).collect()
}

/// The calls of each tool, starting with the most used.
fn calls_by_tool(profile: &Profile) -> impl Iterator<Item = Vec<&StepProfile>> {
    let calls = profile.of_kind(Kind::ToolCalled).map(|step| (&step.name, step));
    groups_by_size(calls).into_iter().map(|(_, calls)| calls)
}

/// The steps that state a duration, slowest first. If none does, the step after the longest pause.
fn slowest_steps(profile: &Profile) -> Vec<&StepProfile> {
    let slowest = greatest_first(profile.steps.iter(), |step| step.duration_ms);
    if !slowest.is_empty() {
        return slowest;
    }
    let pause = |[before, after]: &&[StepProfile; 2]| Some(after.millis? - before.millis?);
    profile.steps.array_windows().max_by_key(pause).map(|[_, after]| after).into_iter().collect()
}

/// Model calls that took far more tokens than the session's others.
fn token_spike(profile: &Profile) -> Option<Finding> {
    let by_agent = groups_by_size(profile.of_kind(Kind::LlmCalled).map(|step| (&step.agent, step)));
    // An agent's first call writes the whole prompt to the cache, which is no spike.
    let calls: Vec<_> = by_agent.iter().flat_map(|(_, calls)| &calls[1..]).copied().collect();
    let Spikes { steps, median } = Spikes::among(&calls, tokens, MIN_SPIKE_TOKENS)?;
    let [most, median] = [tokens(steps[0])?, median].map(whole_number);
    let text = format!("A model call took {most} tokens, where this session's median is {median}");
    Some(Finding::new(FindingTopic::Anomalies, "token_spike", text, steps))
}

/// For each tool, the calls that took far longer than its others.
fn slow_calls(profile: &Profile) -> impl Iterator<Item = Finding> {
    calls_by_tool(profile).filter_map(|mut calls| {
        // The time of a refused call is how long a person took to answer.
        calls.retain(|call| !call.is_refused);
        let Spikes { steps, median } =
            Spikes::among(&calls, |step| step.duration_ms, MIN_SLOW_MILLIS)?;
        let [most, median] = [steps[0].duration_ms?, median].map(duration);
        let text =
            format!("A call to {} took {most}, where its median here is {median}", steps[0].name);
        Some(Finding::new(FindingTopic::Anomalies, "slow_call", text, steps))
    })
}

/// The steps whose figure is unusual among their like, and over five times the median.
struct Spikes<'a> {
    /// The greatest first. Never empty.
    steps: Vec<&'a StepProfile>,
    median: f64,
}

impl<'a> Spikes<'a> {
    /// The spikes among `steps` that are also over `floor`, if there are any.
    fn among(steps: &[&'a StepProfile], measure: Measure, floor: f64) -> Option<Self> {
        let usual = UsualRange::of(steps.iter().filter_map(|step| measure(step)).collect())?;
        let bound = usual.upper_bound.max(5.0 * usual.median).max(floor);
        let high = steps.iter().copied().filter(|step| measure(step) > Some(bound));
        let steps = greatest_first(high, measure);
        (!steps.is_empty()).then_some(Self { steps, median: usual.median })
    }
}

/// Those of `steps` that have the figure, from the greatest down.
fn greatest_first<'a>(
    steps: impl Iterator<Item = &'a StepProfile>,
    measure: Measure,
) -> Vec<&'a StepProfile> {
    let mut measured: Vec<_> = steps.filter_map(|step| Some((measure(step)?, step))).collect();
    measured.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    measured.into_iter().map(|(_, step)| step).collect()
}

fn tokens(step: &StepProfile) -> Option<f64> {
    step.tokens.map(|count| count as f64)
}

fn whole_number(count: f64) -> String {
    number(count.round() as u64)
}
