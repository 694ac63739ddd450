//! Where the failures lie, and calls that fail again and again.

use foldhash::{HashMap, HashSet};

use super::finding::{Finding, FindingTopic, MAX_OF_A_KIND};
use super::grouping::groups_by_size;
use crate::event::{Kind, Outcome};
use crate::fold::{Profile, Seq, StepProfile};
use crate::text::counted;

/// So many failures of one call or tool make a loop.
const MIN_LOOP: usize = 3;

/// Counts the failures, and says which agent, phase and earlier calls they gather around.
pub(super) fn clusters(profile: &Profile) -> Vec<Finding> {
    let failures = || profile.steps.iter().filter(|step| step.is_failure());
    let by_name = groups_by_size(failures().map(|step| (&*step.name, step)));
    let text = format!("{}: {}", counted(failures().count(), "failure"), group_sizes(&by_name));
    let mut findings = vec![Finding::new(FindingTopic::Errors, "failures", text, failures())];
    findings.extend(cluster(profile, "agent", "belong to", &agent_of_each_step(profile)));
    findings.extend(cluster(profile, "phase", "lie in", &phase_of_each_step(profile)));
    findings.push(preceded_by(profile));
    findings
}

/// The calls for which permission was refused.
pub(super) fn refusals(profile: &Profile) -> Finding {
    let refused = || profile.steps.iter().filter(|step| step.is_refused);
    let by_name = groups_by_size(refused().map(|step| (&*step.name, step)));
    let calls = counted(refused().count(), "call");
    let text = format!("Permission was refused for {calls}: {}", group_sizes(&by_name));
    Finding::new(FindingTopic::Decisions, "refusals", text, refused())
}

/// The group that holds at least half of the failures, if one does and it is not the whole session.
///
/// `groups` names the group of each step, and `verb` says how a step relates to its group.
fn cluster(
    profile: &Profile,
    kind: &'static str,
    verb: &str,
    groups: &[String],
) -> Option<Finding> {
    let failures = || groups.iter().zip(&profile.steps).filter(|(_, step)| step.is_failure());
    let (group, failed) = groups_by_size(failures()).into_iter().next()?;
    let (all_failures, all_steps) = (failures().count(), profile.steps.len());
    let steps_in_group = groups.iter().filter(|other| *other == group).count();
    if failed.len() < 2 || failed.len() * 2 < all_failures || steps_in_group == all_steps {
        return None;
    }
    let text = format!(
        "{} of {all_failures} failures {verb} {group}, as do {steps_in_group} of all {all_steps} steps",
        failed.len()
    );
    Some(Finding::new(FindingTopic::Errors, kind, text, failed))
}

/// Names the agent of each step.
fn agent_of_each_step(profile: &Profile) -> Vec<String> {
    let agents = profile.agents();
    let labels: HashMap<_, _> = agents.iter().map(|agent| (agent.id, agent.label())).collect();
    let name = |step: &StepProfile| match (&*step.agent, labels.get(&*step.agent)) {
        ("", _) => "the lead agent".to_owned(),
        (id, Some(label)) if id != *label => format!("agent {id} ({label})"),
        (id, _) => format!("agent {id}"),
    };
    profile.steps.iter().map(name).collect()
}

/// Names the phase of each step: its round if there are any; else the user's turn, if there are
/// several; else its third of the session.
fn phase_of_each_step(profile: &Profile) -> Vec<String> {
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
        match (has_rounds, has_turns, number) {
            (true, _, 0) | (_, true, 0) => "the opening".to_owned(),
            (true, ..) => format!("round {number}"),
            (_, true, _) => format!("turn {number}"),
            _ => format!("the {} third", ["first", "middle", "last"][at * 3 / profile.steps.len()]),
        }
    };
    profile.steps.iter().enumerate().map(phase).collect()
}

/// The last call that worked before each failure, by the same agent. A failure is often only the
/// sign of that call.
fn preceded_by(profile: &Profile) -> Finding {
    let mut last_call = HashMap::<&str, &StepProfile>::default();
    let mut preceding = Vec::new();
    for step in &profile.steps {
        if step.is_failure() {
            preceding.extend(last_call.get(&*step.agent).map(|before| (&*before.name, *before)));
        } else if step.kind == Kind::ToolCalled && !step.is_refused {
            last_call.insert(&step.agent, step);
        }
    }
    let by_tool = groups_by_size(preceding);
    let text =
        format!("The last call before each that did not itself fail: {}", group_sizes(&by_tool));
    let mut calls: Vec<_> = by_tool.into_iter().flat_map(|(_, calls)| calls).collect();
    calls.dedup_by_key(|call| call.seq);
    Finding::new(FindingTopic::Errors, "preceded_by", text, calls)
}

/// Lists the first groups with their sizes, as in `bash 3, read 1`.
fn group_sizes(groups: &[(&str, Vec<&StepProfile>)]) -> String {
    let named =
        groups.iter().take(MAX_OF_A_KIND).map(|(name, all)| format!("{name} {}", all.len()));
    let more = groups.get(MAX_OF_A_KIND).map(|_| "…".to_owned());
    named.chain(more).collect::<Vec<_>>().join(", ")
}

/// Calls that failed again and again.
struct FailureLoop<'a> {
    /// Whether the calls had the same arguments, and not only the same tool.
    has_same_arguments: bool,
    calls: Vec<&'a StepProfile>,
}

/// The first loops: the same call failing with no success between, or else one tool failing several
/// times in a row.
pub(super) fn loops(profile: &Profile) -> Vec<Finding> {
    let mut loops = same_call_loops(profile);
    let known = loops.iter().flat_map(|found| &found.calls).map(|call| call.seq).collect();
    loops.extend(same_tool_loops(profile, &known));
    loops.sort_by_key(|found| found.calls[0].seq);
    let finding = |FailureLoop { has_same_arguments, calls }: FailureLoop<'_>| {
        let (kind, how) = match has_same_arguments {
            true => ("same_call", "with the same arguments"),
            false => ("same_tool", "in a row"),
        };
        let text = format!("{} failed {} times {how}", calls[0].name, calls.len());
        Finding::new(FindingTopic::Loops, kind, text, calls)
    };
    loops.into_iter().take(MAX_OF_A_KIND).map(finding).collect()
}

/// Each series of failures of one agent's identical call, with no success of that call between.
fn same_call_loops(profile: &Profile) -> Vec<FailureLoop<'_>> {
    let keyed = (profile.of_kind(Kind::ToolCalled))
        .filter_map(|call| Some(((&call.agent, &call.name, call.input?), call)));
    let mut loops = Vec::new();
    for (_, attempts) in groups_by_size(keyed) {
        for series in attempts.split(|call| call.outcome == Some(Outcome::Succeeded)) {
            let calls: Vec<_> = series.iter().copied().filter(|call| call.is_failure()).collect();
            if calls.len() >= MIN_LOOP {
                loops.push(FailureLoop { has_same_arguments: true, calls });
            }
        }
    }
    loops
}

/// Each series of one agent's consecutive failures with one tool, unless it overlaps `known` loops.
fn same_tool_loops<'a>(profile: &'a Profile, known: &HashSet<Seq>) -> Vec<FailureLoop<'a>> {
    let mut loops = Vec::new();
    for (_, calls) in
        groups_by_size(profile.of_kind(Kind::ToolCalled).map(|call| (&call.agent, call)))
    {
        for series in calls.chunk_by(|a, b| a.name == b.name && a.is_failure() && b.is_failure()) {
            if series.len() >= MIN_LOOP && !series.iter().any(|call| known.contains(&call.seq)) {
                loops.push(FailureLoop { has_same_arguments: false, calls: series.to_vec() });
            }
        }
    }
    loops
}
