//! Figures that are far above what is usual: for the store's other sessions, or within this one.

use super::finding::{Finding, FindingTopic, MAX_OF_A_KIND};
use super::grouping::largest_first;
use crate::error::Result;
use crate::event::Kind;
use crate::fold::{Profile, StepProfile};
use crate::session::OpenSession;
use crate::store::Store;
use crate::text::{duration, number};

const MIN_SAMPLES: usize = 5;
const MAX_PEERS: usize = 200;

/// Tool calls, milliseconds and tokens.
type Totals = [Option<f64>; 3];

pub(super) struct Peers(Vec<Totals>);

impl Peers {
    /// The latest sessions that are no forks and no ancestors: those would repeat the same work.
    pub(super) fn of(store: &Store, view: &OpenSession) -> Result<Self> {
        let (mut others, _) = store.summaries()?;
        others.retain(|other| {
            other.parent.is_none()
                && view.history.segments().all(|own| own.session != other.session_id)
        });
        others.sort_by_key(|other| std::cmp::Reverse(other.last_at));
        // A damaged session must not stop the diagnosis of a sound one.
        let measure = |other: &crate::store::Summary| {
            let mut profile = Profile::default();
            let each = |event: crate::event::Event<'_>| {
                profile.step(event);
                Ok(())
            };
            store.history(&other.session_id).ok()?.scan(each).ok()?;
            (!profile.steps.is_empty()).then(|| totals(&profile))
        };
        Ok(Self(others.iter().filter_map(measure).take(MAX_PEERS).collect()))
    }

    pub(super) fn count(&self) -> usize {
        if self.0.len() < MIN_SAMPLES { 0 } else { self.0.len() }
    }
}

fn totals(profile: &Profile) -> Totals {
    let times = || profile.steps.iter().filter_map(|step| step.millis);
    [
        Some(profile.of_kind(Kind::ToolCalled).count() as f64).filter(|calls| *calls > 0.0),
        times().min().zip(times().max()).map(|(first, last)| (last - first) as f64),
        profile.steps.iter().filter_map(tokens).reduce(|sum, count| sum + count),
    ]
}

fn tokens(step: &StepProfile) -> Option<f64> {
    step.tokens.map(|count| count as f64)
}

fn whole(count: f64) -> String {
    number(count.round() as u64)
}

/// The median, and the value above which one is unusual: twice that, and 3.5 robust deviations.
fn usual(mut samples: Vec<f64>) -> Option<(f64, f64)> {
    let median = |values: &mut Vec<f64>| {
        values.sort_by(f64::total_cmp);
        (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
    };
    let middle = (samples.len() >= MIN_SAMPLES).then(|| median(&mut samples))?;
    // 1.4826 times the median absolute deviation estimates a normal sample's standard deviation.
    let spread = 1.4826 * median(&mut samples.iter().map(|it| (it - middle).abs()).collect());
    Some((middle, (2.0 * middle).max(middle + 3.5 * spread)))
}

pub(super) fn findings(profile: &Profile, peers: &Peers) -> Vec<Finding> {
    let mut findings = against_peers(profile, peers);
    let calls = || profile.of_kind(Kind::ToolCalled);
    // A first call writes the whole prompt to the cache, which is no spike.
    let models = largest_first(profile.of_kind(Kind::LlmCalled).map(|step| (&step.agent, step)));
    let later: Vec<_> = models.iter().flat_map(|(_, own)| own[1..].iter().copied()).collect();
    findings.extend(spikes(&later, tokens, 10e3).map(|(steps, median)| {
        let most = whole(tokens(steps[0]).unwrap_or_default());
        let text = format!(
            "A model call took {most} tokens, where this session's median is {}",
            whole(median)
        );
        Finding::new(FindingTopic::Anomalies, "token_spike", text, steps)
    }));
    let slow = largest_first(calls().map(|step| (&step.name, step))).into_iter().filter_map(
        |(tool, all)| {
            let (steps, median) = spikes(&all, |step| step.duration_ms, 30e3)?;
            let most = duration(steps[0].duration_ms?);
            let text = format!(
                "A call to {tool} took {most}, where its median here is {}",
                duration(median)
            );
            Some(Finding::new(FindingTopic::Anomalies, "slow_call", text, steps))
        },
    );
    findings.extend(slow.take(MAX_OF_A_KIND));
    findings
}

fn against_peers(profile: &Profile, peers: &Peers) -> Vec<Finding> {
    let by_tool = largest_first(profile.of_kind(Kind::ToolCalled).map(|step| (&step.name, step)));
    let busiest = by_tool.into_iter().next().map(|(_, calls)| calls).unwrap_or_default();
    let mut slowest = greatest(profile.steps.iter(), |step| step.duration_ms);
    if slowest.is_empty() {
        let waits = profile.steps.windows(2).map(|it| (it[1].millis.zip(it[0].millis), &it[1]));
        slowest
            .extend(waits.max_by_key(|(it, _)| it.map(|(end, start)| end - start)).map(|it| it.1));
    }
    let measures = [
        ("tool_calls", "Tool calls", whole as fn(f64) -> String, 10.0, busiest),
        ("duration", "Duration", duration, 10e3, slowest),
        ("tokens", "Tokens", whole, 1e3, greatest(profile.steps.iter(), tokens)),
    ];
    let own = totals(profile);
    measures
        .into_iter()
        .enumerate()
        .filter_map(|(at, (kind, label, show, floor, steps))| {
            let samples: Vec<_> = peers.0.iter().filter_map(|peer| peer[at]).collect();
            let count = samples.len();
            let (median, bound) = usual(samples)?;
            let value = own[at].filter(|value| *value > bound.max(floor))?;
            let text = format!(
                "{label}: {}, where the median of {count} other sessions is {}",
                show(value),
                show(median)
            );
            Some(Finding::new(
                FindingTopic::Anomalies,
                kind,
                text,
                steps.into_iter().take(MAX_OF_A_KIND),
            ))
        })
        .collect()
}

fn greatest<'a>(
    steps: impl Iterator<Item = &'a StepProfile>,
    measure: fn(&StepProfile) -> Option<f64>,
) -> Vec<&'a StepProfile> {
    let mut measured: Vec<_> = steps.filter_map(|step| Some((measure(step)?, step))).collect();
    measured.sort_by(|a, b| b.0.total_cmp(&a.0));
    measured.into_iter().map(|(_, step)| step).collect()
}

/// The steps at over five times the median and over `floor`, the greatest first; and the median.
fn spikes<'a>(
    steps: &[&'a StepProfile],
    measure: fn(&StepProfile) -> Option<f64>,
    floor: f64,
) -> Option<(Vec<&'a StepProfile>, f64)> {
    let (median, bound) = usual(steps.iter().filter_map(|step| measure(step)).collect())?;
    let bound = bound.max(5.0 * median).max(floor);
    let high = greatest(steps.iter().copied().filter(|step| measure(step) > Some(bound)), measure);
    (!high.is_empty()).then_some((high, median))
}
