//! What `run` says at its end. It goes to stderr, since stdout is the script's.

use crate::cli::output::Output;
use crate::error::Error;
use crate::run::{RunOutcome, StepGroup, StepGroups, Tally, advice_for};
use crate::text::{clip, counted, duration, number};

const MAX_GROUPS_LISTED: usize = 12;
const MAX_CAPPED_LISTED: usize = 5;
const MAX_FAULTS_LISTED: usize = 3;

/// Says how a run ended, what it reused and ran again, and what was not recorded.
pub(in crate::cli) fn print_outcome(out: &mut Output, outcome: &RunOutcome) {
    let tally = &outcome.tally;
    let ending = match (outcome.exit_code, &tally.failed_in) {
        _ if outcome.stopped.is_some() => "was stopped".to_owned(),
        (0, _) => "finished".to_owned(),
        (code, Some(call)) => format!("failed in {} (exit {code})", clip_name(call)),
        (code, None) => format!("failed (exit {code})"),
    };
    let counts = [
        (!outcome.is_proxied || tally.calls > 0 || tally.processes == 0)
            .then(|| counted(tally.calls, "call")),
        (!outcome.is_proxied).then(|| counted(tally.statements, "statement")),
        (tally.processes > 0).then(|| match tally.processes {
            1 => "1 process".to_owned(),
            count => format!("{} processes", number(count)),
        }),
    ];
    let mut counts: Vec<_> = counts.into_iter().flatten().collect();
    let last = counts.pop().unwrap_or_default();
    let counts = if counts.is_empty() { last } else { format!("{} and {last}", counts.join(", ")) };
    let (run, session) = (&outcome.run_id, &outcome.session_id);
    out.aside(format_args!("agentlog: {run} {ending}: {counts} in session {session}"));
    print_reuse(out, tally, outcome.is_continued);
    print_gaps(out, tally);
    if let Some(hint) = how_to_apply_changes(&tally.changed) {
        out.hint(hint);
    }
    if let Some(reason) = &outcome.stopped {
        out.error(&Error::refused(format!("the continue was stopped: {reason}")));
    } else if outcome.is_proxied
        && tally.calls == 0
        && tally.faults.is_empty()
        && (tally.has_used_network || tally.processes == 0)
    {
        out.note("no model call came through the proxy; a program has to take its model's address from OPENAI_BASE_URL or the like");
    } else if outcome.exit_code != 0
        && outcome.has_content
        && (outcome.is_continued || tally.model_calls > 0)
    {
        out.hint("`agentlog run --continue` goes on from here, with nothing paid or done twice");
    } else if outcome.is_continued || (outcome.is_proxied && tally.model_calls > 0) {
        out.hint("`agentlog replay` shows the steps");
    } else if outcome.is_proxied {
        out.hint("`agentlog graph --depth 2` shows the processes, and `agentlog why FILE` where a file came from");
    } else if (tally.reused.count() == 0 || outcome.exit_code != 0)
        && tally.calls + tally.statements > 0
    {
        out.hint("`agentlog graph` shows the steps; after `agentlog judge --run trusted` they are reused");
    }
    if !outcome.watched && !outcome.is_proxied && tally.faults.is_empty() {
        out.note("native code cannot be watched here, so steps that may read files through it are not reused");
    }
}

/// Says how to have a step run that was served in spite of a change. `None` if there is none.
fn how_to_apply_changes(changed: &StepGroups) -> Option<String> {
    let is_one_word = |name: &str| name.chars().all(|it| it.is_alphanumeric() || "_.".contains(it));
    let step = match changed.groups() {
        [] => return None,
        // A name refers to the last step that has it, so it will do only for a single call.
        [only] if only.count == 1 && is_one_word(&only.name) => &only.name,
        _ => "REF",
    };
    Some(format!(
        "a served step keeps its old result; if that is wrong, run `agentlog judge {step} failed` and continue again"
    ))
}

/// Lists the calls that were reused, and those that had an earlier step and ran anyway.
fn print_reuse(out: &mut Output, tally: &Tally, is_continued: bool) {
    if let count @ 1.. = tally.reused.count() {
        let time = duration(tally.saved_ms);
        let tokens = match tally.saved_tokens {
            0 => String::new(),
            tokens => format!(" and {}", counted(tokens, "token")),
        };
        if is_continued {
            out.aside(format_args!(
                "Served {} from the log, saving {time}{tokens}:",
                number(count)
            ));
            print_groups(out, &tally.reused, |_| String::new());
        } else {
            out.aside(format_args!("Reused {}, saving {time}{tokens}:", number(count)));
            print_groups(out, &tally.reused, |drawn| format!("a recording ({drawn})"));
        }
    }
    if let count @ 1.. = tally.changed.count() {
        out.aside(format_args!("Served {} in spite of a change:", number(count)));
        print_groups(out, &tally.changed, str::to_owned);
    }
    if is_continued {
        out.aside(format_args!("Paid for {}", counted(tally.model_calls, "model call")));
    }
    if let count @ 1.. = tally.ran_again.count() {
        out.aside(format_args!("Ran {} again:", number(count)));
        print_groups(out, &tally.ran_again, str::to_owned);
    }
    if let Some(group) = tally.costliest().filter(|_| !is_continued) {
        let (name, time) = (clip_name(&group.name), duration(group.time_ms));
        out.aside(format_args!("{name} cost the most by running again: {time}."));
        out.aside(format_args!("To have it reused, {}.", advice_for(&group.remark)));
    }
    if let count @ 1.. = tally.repeated.count() {
        let calls = counted(count, "model or network call");
        match is_continued {
            true => out.aside(format_args!("Made {calls} anew:")),
            false => out.aside(format_args!("Repeated {calls}:")),
        }
        print_groups(out, &tally.repeated, str::to_owned);
    }
}

/// Says what the log lacks: calls past their limit, and faults in the recording.
fn print_gaps(out: &mut Output, tally: &Tally) {
    if !tally.capped.is_empty() {
        let names = tally.capped.iter().take(MAX_CAPPED_LISTED).map(|name| clip(name, 60));
        let names = names.collect::<Vec<_>>().join(", ");
        out.note(format_args!("only the first calls of {names} are steps of their own"));
    }
    if tally.unseen.count() > 0 {
        out.aside("The files of these were not seen, so each is taken to depend on all before it:");
        print_groups(out, &tally.unseen, str::to_owned);
    }
    for fault in tally.faults.iter().take(MAX_FAULTS_LISTED) {
        out.warn(format_args!("the recording is degraded: {fault}"));
    }
}

fn print_groups(out: &mut Output, groups: &StepGroups, describe: fn(&str) -> String) {
    group_lines(groups, describe).iter().for_each(|line| out.aside(line));
}

/// A line for each group: its name and size, and any remark as `describe` words it.
pub(super) fn group_lines(groups: &StepGroups, describe: fn(&str) -> String) -> Vec<String> {
    let label = |group: &StepGroup| match group.count {
        1 => clip_name(&group.name),
        count => format!("{} ×{}", clip_name(&group.name), number(count)),
    };
    let mut groups: Vec<_> = groups.groups().iter().collect();
    // Where not all fit, those that matter most in time are shown.
    if groups.len() > MAX_GROUPS_LISTED {
        groups.sort_by(|first, second| second.time_ms.total_cmp(&first.time_ms));
    }
    let (shown, rest) = groups.split_at(groups.len().min(MAX_GROUPS_LISTED));
    let width = shown.iter().map(|group| label(group).chars().count()).max().unwrap_or(0);
    let line = |group: &StepGroup| {
        let remark = if group.remark.is_empty() { String::new() } else { describe(&group.remark) };
        format!("  {:width$}  {remark}", label(group)).trim_end().to_owned()
    };
    let mut lines: Vec<_> = shown.iter().copied().map(line).collect();
    if let more @ 1.. = rest.iter().map(|group| group.count).sum() {
        lines.push(format!("  … and {} more", number(more)));
    }
    lines
}

/// A step's name at a width that leaves room for a remark. A statement keeps its line.
fn clip_name(name: &str) -> String {
    match name.split_once(':') {
        Some((file, line)) => format!("{}:{}", clip(file, 30), clip(line, 20)),
        None => clip(name, 40),
    }
}
