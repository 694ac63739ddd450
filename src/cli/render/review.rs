//! The report of `review` and `drive`.

use std::collections::BTreeSet;

use super::steps::state_word;
use crate::cli::output::{BAD, BOLD, DIM, DOUBT, GOOD, HASH, Output};
use crate::error::Result;
use crate::fold::State;
use crate::review::{Fate, JobState, Judged, Report, Spent};
use crate::text::{clean, clean_except, clip, counted, listed, number};

const MAX_UNITS: usize = 60;
const MAX_REASON_LINES: usize = 4;
const MAX_PATCH_LINES: usize = 60;

/// Prints it, with what to do next, and sets the exit code.
pub(in crate::cli) fn conclude(
    out: &mut Output,
    report: &Report,
    as_json: bool,
    is_repair: bool,
) -> Result<()> {
    out.exit_code = u8::from(!report.trusted);
    report.warnings.iter().for_each(|it| out.warn(it));
    if as_json {
        return out.json(report);
    }
    jobs(out, report)?;
    units(out, report)?;
    repairs(out, report)?;
    for cause in &report.root_causes {
        writeln!(
            out,
            "Root cause: {}  {}",
            out.paint.with(HASH, cause.hash.short()),
            out.paint.with(BOLD, clip(&cause.name, 80))
        )?;
        if !report.units.iter().any(|it| it.hash == cause.hash) {
            reason(out, &cause.reason)?;
        }
    }
    for problem in &report.problems {
        writeln!(out, "Problem: {}", clean(problem))?;
    }
    let trusted = report.units.iter().filter(|it| it.state == State::Trusted).count();
    let verdict = if report.trusted {
        out.paint.with(GOOD, "Trusted")
    } else {
        out.paint.with(BAD, "Not trusted")
    };
    let judged = report.units.iter().filter(|it| it.state != State::NotPipelineStep).count();
    writeln!(
        out,
        "{verdict}: session {}, with {trusted} of {} trusted.{}",
        report.session_id,
        counted(judged, "stage"),
        cost(&report.spent)
    )?;
    if !report.applied.is_empty() {
        writeln!(out, "Applied: {}", listed(report.applied.iter(), 10))?;
    }
    let is_unreviewed = report.units.iter().any(|it| it.state == State::Unreviewed);
    match report.trusted {
        true if !report.unapplied.is_empty() => out.hint("your files are as they were; the same command with --apply writes the repair and its outputs to them"),
        false if !report.root_causes.is_empty() && !is_repair => out.hint("add --patch FILE, or --repair with an agent, to repair it in a fork; `agentlog why HASH` explains a state"),
        false if is_unreviewed && report.problems.is_empty() => out.hint("only a declared check, a model or a person can trust a stage: add a [[check]] to the plan, give --reviewer, or run `agentlog judge HASH trusted`"),
        _ => {}
    }
    Ok(())
}

fn cost(spent: &Spent) -> String {
    let about = if spent.estimated { "about " } else { "" };
    match spent.requests {
        0 => String::new(),
        requests => format!(
            " {}: {about}{} tokens in, {} out.",
            counted(requests, "request"),
            number(spent.input_tokens),
            number(spent.output_tokens)
        ),
    }
}

fn reason(out: &mut Output, text: &str) -> Result<()> {
    let paint = out.paint;
    out.list("      ", text.lines(), MAX_REASON_LINES, |line| Ok(paint.with(DIM, clip(line, 300))))
}

fn jobs(out: &mut Output, report: &Report) -> Result<()> {
    for job in &report.jobs {
        let (style, word) = match job.state {
            JobState::Trusted => (GOOD, "trusted"),
            JobState::NotTrusted => (BAD, "not trusted"),
            JobState::Skipped => (DIM, "skipped"),
            JobState::Waiting => (DOUBT, "waiting"),
        };
        let width = report.jobs.iter().map(|it| it.name.chars().count()).max().unwrap_or(0).min(40);
        let about: Vec<_> = [&job.command, &job.reason]
            .into_iter()
            .filter(|it| !it.is_empty())
            .map(|it| clip(it, 300))
            .collect();
        writeln!(
            out,
            "{}  {:width$}  {}",
            out.paint.with(style, format_args!("{word:11}")),
            clip(&job.name, 40),
            about.join(": ")
        )?;
    }
    Ok(if report.jobs.is_empty() { Ok(()) } else { writeln!(out) }?)
}

/// Calls that went alike share a line. After a list of jobs, or among many, only trouble is shown.
fn units(out: &mut Output, report: &Report) -> Result<()> {
    let is_clear = |it: &Judged| matches!(it.state, State::Trusted | State::NotPipelineStep);
    let kinds: BTreeSet<_> = report
        .units
        .iter()
        .map(|it| (&it.command, &it.name, it.command.is_empty().then_some(it.hash)))
        .collect();
    let is_brief = !report.jobs.is_empty() || kinds.len() > MAX_UNITS;
    let mut shown = 0;
    for run in report.units.chunk_by(|a, b| a.command == b.command) {
        let mut groups = Vec::<(&Judged, usize)>::new();
        for unit in run.iter().filter(|it| !is_brief || !is_clear(it)) {
            let is_alike = |it: &&mut (&Judged, usize)| {
                (&it.0.name, it.0.state) == (&unit.name, unit.state) && !unit.command.is_empty()
            };
            match groups.iter_mut().take(MAX_UNITS).find(is_alike) {
                Some(group) => group.1 += 1,
                None => groups.push((unit, 1)),
            }
        }
        if groups.is_empty() {
            continue;
        } else if !run[0].command.is_empty() {
            writeln!(out, "{}", out.paint.with(BOLD, clip(&run[0].command, 200)))?;
        }
        for (unit, count) in groups.iter().take(MAX_UNITS.saturating_sub(shown)) {
            let state = out
                .paint
                .state(unit.state, format_args!("{:11}", state_word(unit.glue, unit.state)));
            let times = if *count > 1 { format!(" ×{count}") } else { String::new() };
            let by = unit
                .by
                .as_ref()
                .filter(|_| unit.state != State::Tainted)
                .map(|by| out.paint.with(DIM, format_args!("  by {}", clip(by, 60))));
            writeln!(
                out,
                "  {}  {state}  {}{times}{}",
                out.paint.with(HASH, unit.hash.short()),
                clip(&unit.name, 80),
                by.unwrap_or_default()
            )?;
            if !is_clear(unit) && !matches!(unit.state, State::Tainted | State::Provisional) {
                reason(out, &unit.reason)?;
            }
        }
        if let more @ 1.. = groups.len().saturating_sub(MAX_UNITS.saturating_sub(shown)) {
            writeln!(out, "  … and {} more", number(more as u64))?;
        }
        shown += groups.len();
        writeln!(out)?;
    }
    Ok(())
}

fn repairs(out: &mut Output, report: &Report) -> Result<()> {
    for repair in &report.repairs {
        let outcome = match repair.outcome {
            Fate::Kept => out.paint.with(GOOD, "kept"),
            Fate::Abandoned => out.paint.with(BAD, "abandoned"),
            Fate::Open => out.paint.with(DOUBT, "not yet judged"),
        };
        writeln!(
            out,
            "Repair of {} by {}, in {}: {outcome}",
            clip(&repair.name, 80),
            clip(&repair.by, 60),
            repair.session_id
        )?;
        reason(out, format!("{}\n{}", repair.summary, repair.reason).trim())?;
        let paint = out.paint;
        let line = |line: &str| {
            Ok(paint.with(
                if line.starts_with('+') {
                    GOOD
                } else if line.starts_with('-') {
                    DOUBT
                } else {
                    DIM
                },
                clean_except(line, &['\t']),
            ))
        };
        out.list(
            "    ",
            repair.patch.lines().filter(|_| repair.outcome != Fate::Abandoned),
            MAX_PATCH_LINES,
            line,
        )?;
        writeln!(out)?;
    }
    Ok(())
}
