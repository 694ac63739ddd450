//! Where the failures lie, and calls that fail again and again.

use foldhash::HashMap;

use super::finding::{Finding, FindingTopic, MAX_OF_A_KIND};
use super::grouping::largest_first;
use crate::event::{Kind, Outcome};
use crate::fold::{Profile, StepProfile};
use crate::text::counted;

const MIN_LOOP: usize = 3;

/// Each finding names the group that holds at least half of the failures, if one does.
pub(super) fn clusters(profile: &Profile) -> Vec<Finding> {
    let failures = || profile.steps.iter().filter(|step| step.is_failure());
    let total = failures().count();
    let by_name = largest_first(failures().map(|step| (&*step.name, step)));
    let text = format!("{}: {}", counted(total, "failure"), tallied(&by_name));
    let mut findings = vec![Finding::new(FindingTopic::Errors, "failures", text, failures())];
    let mut add = |kind, places: Vec<Option<String>>, phrase: &str| {
        let placed = || {
            places.iter().zip(&profile.steps).filter_map(|(it, step)| Some((it.as_ref()?, step)))
        };
        let groups = largest_first(placed().filter(|(_, step)| step.is_failure()));
        let Some((place, steps)) = groups.into_iter().next() else { return };
        let of_all = placed().filter(|(its, _)| *its == place).count();
        if steps.len() > 1 && steps.len() * 2 >= total && of_all < profile.steps.len() {
            let text = format!(
                "{} of {total} failures {phrase} {place}, as do {of_all} of all {} steps",
                steps.len(),
                profile.steps.len()
            );
            findings.push(Finding::new(FindingTopic::Errors, kind, text, steps));
        }
    };
    add("agent", agents(profile), "belong to");
    add("phase", phases(profile), "lie in");
    findings.push(preceded_by(profile));
    findings
}

fn agents(profile: &Profile) -> Vec<Option<String>> {
    let agents = profile.agents();
    let labels: HashMap<_, _> = agents.iter().map(|agent| (agent.id, agent.label())).collect();
    let place = |step: &StepProfile| match (&*step.agent, labels.get(&*step.agent)) {
        ("", _) => "the lead agent".to_owned(),
        (id, Some(label)) if id != *label => format!("agent {id} ({label})"),
        (id, _) => format!("agent {id}"),
    };
    profile.steps.iter().map(|step| Some(place(step))).collect()
}

/// Rounds if there are any; else the user's turns, if there are several; else thirds of the run.
fn phases(profile: &Profile) -> Vec<Option<String>> {
    let is_turn = |step: &StepProfile| step.kind == Kind::TaskAssigned && step.agent.is_empty();
    let has_rounds = profile.rounds().next().is_some();
    let has_turns = profile.steps.iter().filter(|step| is_turn(step)).nth(1).is_some();
    let mut number = 0;
    let phase = |(at, step): (usize, &StepProfile)| {
        if has_rounds && step.kind == Kind::IterationStarted {
            number = step.field("iteration_number").as_u64().unwrap_or(number + 1);
        } else if !has_rounds && is_turn(step) {
            number += 1;
        }
        Some(match (has_rounds, has_turns, number) {
            (true, _, 0) | (_, true, 0) => "the opening".to_owned(),
            (true, ..) => format!("round {number}"),
            (_, true, _) => format!("turn {number}"),
            _ => format!("the {} third", ["first", "middle", "last"][at * 3 / profile.steps.len()]),
        })
    };
    profile.steps.iter().enumerate().map(phase).collect()
}

/// A failure is often only the sign of what the same agent did just before.
fn preceded_by(profile: &Profile) -> Finding {
    let (mut last_call, mut pairs) = (HashMap::<&str, &StepProfile>::default(), Vec::new());
    for step in &profile.steps {
        if step.is_failure() {
            pairs.extend(last_call.get(&*step.agent).map(|before| (&*before.name, *before)));
        } else if step.kind == Kind::ToolCalled {
            last_call.insert(&step.agent, step);
        }
    }
    let by_tool = largest_first(pairs);
    let text = format!("The last call before each that did not itself fail: {}", tallied(&by_tool));
    let mut calls: Vec<_> = by_tool.into_iter().flat_map(|(_, calls)| calls).collect();
    calls.dedup_by_key(|call| call.seq);
    Finding::new(FindingTopic::Errors, "preceded_by", text, calls)
}

fn tallied(groups: &[(&str, Vec<&StepProfile>)]) -> String {
    let named =
        groups.iter().take(MAX_OF_A_KIND).map(|(name, all)| format!("{name} {}", all.len()));
    let more = groups.get(MAX_OF_A_KIND).map(|_| "…".to_owned());
    named.chain(more).collect::<Vec<_>>().join(", ")
}

/// The same call failing with no success between, or else one tool failing several times in a row.
pub(super) fn loops(profile: &Profile) -> Vec<Finding> {
    let calls = || profile.of_kind(Kind::ToolCalled);
    let mut runs = Vec::new();
    let same_call = calls().filter_map(|it| Some(((&it.agent, &it.name, it.input?), it)));
    for (_, tries) in largest_first(same_call) {
        let unbroken = tries.split(|step| step.outcome == Some(Outcome::Succeeded));
        let failing =
            unbroken.map(|run| run.iter().copied().filter(|it| it.is_failure()).collect());
        runs.extend(
            failing.map(|run: Vec<_>| ("same_call", run)).filter(|it| it.1.len() >= MIN_LOOP),
        );
    }
    let looped: foldhash::HashSet<_> = runs.iter().flat_map(|it| &it.1).map(|it| it.seq).collect();
    for (_, own) in largest_first(calls().map(|step| (&step.agent, step))) {
        let streaks = own.chunk_by(|a, b| a.name == b.name && a.is_failure() && b.is_failure());
        let is_new = |run: &&[&StepProfile]| !run.iter().any(|step| looped.contains(&step.seq));
        let long = streaks.filter(|run| run.len() >= MIN_LOOP).filter(is_new);
        runs.extend(long.map(|run| ("same_tool", run.to_vec())));
    }
    runs.sort_by_key(|(_, run)| run[0].seq);
    let finding = |(kind, run): (&'static str, Vec<&StepProfile>)| {
        let how = if kind == "same_call" { "with the same arguments" } else { "in a row" };
        let text = format!("{} failed {} times {how}", run[0].name, run.len());
        Finding::new(FindingTopic::Loops, kind, text, run)
    };
    runs.into_iter().take(MAX_OF_A_KIND).map(finding).collect()
}
