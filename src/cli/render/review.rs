//! The report of `review` and `drive`.

use std::collections::BTreeSet;

use super::steps::state_word;
use crate::cli::output::{BAD, BOLD, DIM, DOUBT, GOOD, Output};
use crate::error::Result;
use crate::event::own::ReviewCost;
use crate::fold::State;
use crate::review::{AttemptState, JobReport, JobState, RepairReport, ReviewReport, StepReport};
use crate::text::{clean, clean_except, clip, counted, listed, number};

const MAX_UNITS: usize = 60;
const MAX_REASON_LINES: usize = 4;
const MAX_PATCH_LINES: usize = 60;

/// Prints the report with a hint at what to do next, and sets the exit code.
pub(in crate::cli) fn print_report(
    out: &mut Output,
    report: &ReviewReport,
    as_json: bool,
    was_repair_requested: bool,
) -> Result<()> {
    out.exit_code = u8::from(!report.trusted);
    for warning in &report.warnings {
        out.warn(warning);
    }
    if as_json {
        return out.json(report);
    }
    print_jobs(out, &report.jobs)?;
    print_units(out, report)?;
    for repair in &report.repairs {
        print_repair(out, repair)?;
    }
    for cause in &report.root_causes {
        let name = out.paint.with(BOLD, clip(&cause.name, 80));
        writeln!(out, "Root cause: {}  {name}", out.paint.hash(cause.hash))?;
        if !report.units.iter().any(|unit| unit.hash == cause.hash) {
            print_reason(out, &cause.reason)?;
        }
    }
    for problem in &report.problems {
        writeln!(out, "Problem: {}", clean(problem))?;
    }
    print_summary(out, report)?;
    if let Some(hint) = next_step(report, was_repair_requested) {
        out.hint(hint);
    }
    Ok(())
}

fn print_summary(out: &mut Output, report: &ReviewReport) -> Result<()> {
    let (style, verdict) = if report.trusted { (GOOD, "Trusted") } else { (BAD, "Not trusted") };
    let trusted = report.units.iter().filter(|unit| unit.state == State::Trusted).count();
    let stages = report.units.iter().filter(|unit| unit.state != State::NotPipelineStep).count();
    writeln!(
        out,
        "{}: session {}, with {trusted} of {} trusted.{}",
        out.paint.with(style, verdict),
        report.session_id,
        counted(stages, "stage"),
        cost_sentence(&report.spent)
    )?;
    if !report.applied.is_empty() {
        writeln!(out, "Applied: {}", listed(report.applied.iter(), 10))?;
    }
    Ok(())
}

fn next_step(report: &ReviewReport, was_repair_requested: bool) -> Option<&'static str> {
    let has_unreviewed = report.units.iter().any(|unit| unit.state == State::Unreviewed);
    if report.trusted {
        (!report.unapplied.is_empty()).then_some("your files are as they were; the same command with --apply writes the repair and its outputs to them")
    } else if !report.root_causes.is_empty() && !was_repair_requested {
        Some(
            "add --patch FILE, or --repair with an agent, to repair it in a fork; `agentlog why HASH` explains a state",
        )
    } else if has_unreviewed && report.problems.is_empty() {
        Some(
            "only a declared check, a model or a person can trust a stage: add a [[check]] to the plan, give --reviewer, or run `agentlog judge HASH trusted`",
        )
    } else {
        None
    }
}

/// A sentence with a space before it, or nothing if no request was sent.
fn cost_sentence(cost: &ReviewCost) -> String {
    if cost.requests == 0 {
        return String::new();
    }
    format!(
        " {}: {}{} tokens in, {} out.",
        counted(cost.requests, "request"),
        if cost.estimated { "about " } else { "" },
        number(cost.input_tokens),
        number(cost.output_tokens)
    )
}

fn print_reason(out: &mut Output, text: &str) -> Result<()> {
    let paint = out.paint;
    out.list("      ", text.lines(), MAX_REASON_LINES, |line| Ok(paint.with(DIM, clip(line, 300))))
}

fn print_jobs(out: &mut Output, jobs: &[JobReport]) -> Result<()> {
    let Some(longest_name) = jobs.iter().map(|job| job.name.chars().count()).max() else {
        return Ok(());
    };
    let width = longest_name.min(40);
    for job in jobs {
        let (style, state) = match job.state {
            JobState::Trusted => (GOOD, "trusted"),
            JobState::NotTrusted => (BAD, "not trusted"),
            JobState::Skipped => (DIM, "skipped"),
            JobState::Waiting => (DOUBT, "waiting"),
        };
        let state = out.paint.with(style, format_args!("{state:11}"));
        let about = [&job.command, &job.reason].into_iter().filter(|text| !text.is_empty());
        let about: Vec<_> = about.map(|text| clip(text, 300)).collect();
        writeln!(out, "{state}  {:width$}  {}", clip(&job.name, 40), about.join(": "))?;
    }
    writeln!(out)
}

/// Calls of one function that ended in the same state, which share a line.
struct UnitLine<'a> {
    first: &'a StepReport,
    calls: usize,
}

fn needs_no_attention(unit: &StepReport) -> bool {
    matches!(unit.state, State::Trusted | State::NotPipelineStep)
}

/// Lists the units by command. After a list of jobs, or among many, it lists only those in doubt.
fn print_units(out: &mut Output, report: &ReviewReport) -> Result<()> {
    let distinct: BTreeSet<_> = (report.units.iter())
        .map(|unit| (&unit.command, &unit.name, unit.command.is_empty().then_some(unit.hash)))
        .collect();
    let is_brief = !report.jobs.is_empty() || distinct.len() > MAX_UNITS;
    let mut room = MAX_UNITS;
    for units in report.units.chunk_by(|one, next| one.command == next.command) {
        let lines = group_alike(units.iter().filter(|unit| !is_brief || !needs_no_attention(unit)));
        if lines.is_empty() {
            continue;
        }
        if !units[0].command.is_empty() {
            writeln!(out, "{}", out.paint.with(BOLD, clip(&units[0].command, 200)))?;
        }
        for line in lines.iter().take(room) {
            print_unit(out, line)?;
        }
        if lines.len() > room {
            writeln!(out, "  … and {} more", number((lines.len() - room) as u64))?;
        }
        room = room.saturating_sub(lines.len());
        writeln!(out)?;
    }
    Ok(())
}

/// Groups units by name and state. Steps that are of no command each keep a line.
fn group_alike<'a>(units: impl Iterator<Item = &'a StepReport>) -> Vec<UnitLine<'a>> {
    let mut lines = Vec::<UnitLine<'_>>::new();
    for unit in units {
        let alike = lines.iter_mut().take(MAX_UNITS).find(|line| {
            line.first.name == unit.name
                && line.first.state == unit.state
                && !unit.command.is_empty()
        });
        match alike {
            Some(line) => line.calls += 1,
            None => lines.push(UnitLine { first: unit, calls: 1 }),
        }
    }
    lines
}

fn print_unit(out: &mut Output, &UnitLine { first: unit, calls }: &UnitLine<'_>) -> Result<()> {
    let paint = out.paint;
    let word = state_word(unit.is_statement, unit.state);
    let state = paint.state(unit.state, format_args!("{word:11}"));
    let times = if calls > 1 { format!(" ×{calls}") } else { String::new() };
    let by = match &unit.by {
        Some(by) if unit.state != State::Tainted => {
            paint.with(DIM, format_args!("  by {}", clip(by, 60)))
        }
        _ => String::new(),
    };
    writeln!(out, "  {}  {state}  {}{times}{by}", paint.hash(unit.hash), clip(&unit.name, 80))?;
    if !needs_no_attention(unit) && !matches!(unit.state, State::Tainted | State::Provisional) {
        print_reason(out, &unit.reason)?;
    }
    Ok(())
}

fn print_repair(out: &mut Output, repair: &RepairReport) -> Result<()> {
    let paint = out.paint;
    let outcome = match repair.outcome {
        AttemptState::Kept => paint.with(GOOD, "kept"),
        AttemptState::Abandoned => paint.with(BAD, "abandoned"),
        AttemptState::Open => paint.with(DOUBT, "not yet judged"),
    };
    let (name, by) = (clip(&repair.name, 80), clip(&repair.by, 60));
    writeln!(out, "Repair of {name} by {by}, in {}: {outcome}", repair.session_id)?;
    print_reason(out, format!("{}\n{}", repair.summary, repair.reason).trim())?;
    if repair.outcome != AttemptState::Abandoned {
        out.list("    ", repair.patch.lines(), MAX_PATCH_LINES, |line| {
            let style = match line.chars().next() {
                Some('+') => GOOD,
                Some('-') => DOUBT,
                _ => DIM,
            };
            Ok(paint.with(style, clean_except(line, &['\t'])))
        })?;
    }
    writeln!(out)
}
