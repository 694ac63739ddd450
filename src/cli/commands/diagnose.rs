//! `agentlog diagnose`

use crate::analysis::signals::{
    CorrectionBasis, ExpectedFailures, QuotedStep, SignalKind, Signals, UnresolvedFailure,
};
use crate::analysis::{Finding, FindingTopic, SuccessPatterns};
use crate::cli::args::{FilterArgs, JsonArg, SessionArg, one_of};
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, Output};
use crate::error::Result;
use crate::ops::diagnose::{DiagnoseAnswer, DiagnoseRequest, diagnose, success_patterns};
use crate::text::{clean, clip, counted, number};

const MAX_CITED: usize = 5;
const MAX_SIGNALS: usize = 5;
const MAX_PATTERNS: usize = 15;

#[derive(clap::Args)]
#[command(mut_arg("session", |arg| arg.conflicts_with_all(FilterArgs::IDS)))]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Show which agents, ways of delegating and counts of iterations succeed, over every session or all that the flags below leave
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// Show every signal and finding, also those that seldom matter in a conversation
    #[arg(long, conflicts_with = "all", conflicts_with_all = FilterArgs::IDS)]
    full: bool,
    /// Exit with 1 if the session has a signal of one of these kinds, or lacks the content to tell
    #[arg(long, value_name = "KIND", value_delimiter = ',', conflicts_with = "all", conflicts_with_all = FilterArgs::IDS, value_parser = one_of(&SignalKind::ALL, SignalKind::name))]
    fail_on: Vec<SignalKind>,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let filter = args.filter.filter()?;
    if args.all || filter.needs_description() {
        let patterns = success_patterns(&mut context.ops(), &filter)?;
        let out = &mut *context.out;
        return if args.format.json { out.json(&patterns) } else { print_patterns(out, &patterns) };
    }
    let request =
        DiagnoseRequest { session: args.session.choice()?, fail_on: args.fail_on.clone() };
    let answer = diagnose(&mut context.ops(), &request)?;
    let out = &mut *context.out;
    let printed = if args.format.json { out.json(&answer) } else { print(out, &answer, args.full) };
    out.conclude(printed, answer.gate_failure)
}

fn print(out: &mut Output, answer: &DiagnoseAnswer, is_full: bool) -> Result<()> {
    let diagnosis = &answer.diagnosis;
    let signals = &diagnosis.signals;
    let steps = counted(diagnosis.steps, "live step");
    let summary = match signals.is_conversation {
        true => signal_counts(signals),
        false => counted(diagnosis.failures, "failure"),
    };
    let ending = diagnosis.status.as_ref().map(|status| format!("; ended as {}", clip(status, 40)));
    writeln!(out, "{}: {steps}, {summary}{}", diagnosis.session_id, ending.unwrap_or_default())?;
    let is_brief = signals.is_conversation && !is_full;
    print_signals(out, signals, if is_full { usize::MAX } else { MAX_SIGNALS })?;
    let shown: Vec<_> =
        diagnosis.findings.iter().filter(|it| !is_brief || it.matters_in_conversation()).collect();
    print_findings(out, &shown)?;
    let mut notes = Vec::new();
    if signals.is_conversation && !signals.expected_failures.is_empty() {
        let groups: Vec<_> = signals.expected_failures.iter().map(ExpectedFailures::text).collect();
        notes.push(format!("Failures that need no attention: {}.", groups.join(", ")));
    }
    if let hidden @ 1.. = diagnosis.findings.len() - shown.len() {
        notes.push(format!(
            "--full adds {} on counts, loops, times and tokens.",
            counted(hidden, "finding")
        ));
    }
    if diagnosis.compared_with == 0 && !is_brief {
        notes.push("It was not compared with other sessions: that takes five.".to_owned());
    }
    if !notes.is_empty() {
        writeln!(out, "\n{}", out.paint.with(DIM, notes.join("\n")))?;
    }
    print_step_to_review(out, answer)?;
    // The gaps, which follow in that list, have had their warning.
    if let Some(limit) = signals.limits.first().filter(|_| signals.unread_steps > 0) {
        out.warn(limit);
    }
    Ok(())
}

/// As in `1 unsupported claim, 2 corrections`.
fn signal_counts(signals: &Signals) -> String {
    let kinds =
        [SignalKind::UnsupportedClaim, SignalKind::UnresolvedFailure, SignalKind::Correction];
    let found = kinds.into_iter().filter(|kind| signals.count(*kind) > 0);
    let counts: Vec<_> = found.map(|kind| kind.counted(signals.count(kind))).collect();
    if counts.is_empty() { "no unresolved failure found".to_owned() } else { counts.join(", ") }
}

/// Prints up to `limit` signals of each kind.
fn print_signals(out: &mut Output, signals: &Signals, limit: usize) -> Result<()> {
    let paint = out.paint;
    let cited = |step: &QuotedStep| {
        let quote = step.quote.as_ref().map(|quote| format!("  {}", clean(quote)));
        format!("{}  {}{}", paint.hash(step.hash), clip(&step.name, 40), quote.unwrap_or_default())
    };
    let failed = |failure: &UnresolvedFailure, indent: &str| {
        let error = failure.error.as_deref().map(|line| clean(line).into_owned());
        let remarks = failure.remarks();
        let remarks = (!remarks.is_empty()).then(|| paint.with(DIM, remarks.join("; ")));
        let lines: Vec<_> =
            [Some(cited(&failure.call)), error, remarks].into_iter().flatten().collect();
        lines.join(&format!("\n{indent}"))
    };
    let heading = |text| paint.with(BOLD, text);
    let claims = signals.unsupported_claims.iter();
    out.section(&heading("Claims of success after a failing check"), claims, limit, |it| {
        Ok(format!("{}\n    after {}", cited(&it.claim), failed(&it.failure, "      ")))
    })?;
    let mut failures: Vec<_> = signals.unresolved_failures.iter().collect();
    failures.sort_by_key(|failure| failure.check.is_none());
    out.section(&heading("Unresolved failures"), failures.into_iter(), limit, |failure| {
        let mut shown = signals.unsupported_claims.iter().take(limit);
        Ok(match shown.any(|claim| claim.failure.call.hash == failure.call.hash) {
            true => format!("{} (as above)", cited(&failure.call)),
            false => failed(failure, "    "),
        })
    })?;
    let mut corrections: Vec<_> = signals.corrections.iter().collect();
    corrections.sort_by_key(|correction| correction.basis == CorrectionBasis::Stopped);
    out.section(&heading("Corrections by a person"), corrections.into_iter(), limit, |it| {
        let said = clean(it.said.quote.as_deref().unwrap_or_default());
        let verb = if it.said.hash == it.corrected.hash { "refuses" } else { "corrects" };
        Ok(format!("{}  \"{said}\"\n    {verb} {}", paint.hash(it.said.hash), cited(&it.corrected)))
    })
}

fn print_findings(out: &mut Output, findings: &[&Finding]) -> Result<()> {
    let paint = out.paint;
    for (topic, heading) in [
        (FindingTopic::Errors, "Errors"),
        (FindingTopic::Loops, "Loops"),
        (FindingTopic::Data, "Data"),
        (FindingTopic::Decisions, "Decision path"),
        (FindingTopic::Anomalies, "Anomalies"),
    ] {
        let findings = findings.iter().filter(|finding| finding.topic == topic);
        out.section(&paint.with(BOLD, heading), findings, usize::MAX, |finding| {
            let cited = finding.evidence.iter().take(MAX_CITED).map(|hash| paint.hash(*hash));
            let more = finding.evidence.get(MAX_CITED).map(|_| "…".to_owned());
            let cited: Vec<_> = cited.chain(more).collect();
            Ok(format!("{}\n    {}", clean(&finding.text), cited.join(" ")))
        })?;
    }
    Ok(())
}

fn print_step_to_review(out: &mut Output, answer: &DiagnoseAnswer) -> Result<()> {
    let DiagnoseAnswer { diagnosis, step_to_review, .. } = answer;
    let (Some(first), Some(step)) = (&diagnosis.review_first, step_to_review) else {
        return writeln!(
            out,
            "\nNo step stands out. A wrong answer that raised no error would not show here."
        );
    };
    let paint = out.paint;
    let show =
        out.command(format_args!("show {} -s {}", paint.hash(step.hash()), diagnosis.session_id));
    writeln!(out, "\n{}, because {}:", paint.with(BOLD, "Review this first"), first.reason)?;
    writeln!(out, "  {}\n  {show}", paint.step(step)?)
}

fn print_patterns(out: &mut Output, patterns: &SuccessPatterns) -> Result<()> {
    let decided = patterns.sessions - patterns.undecided;
    writeln!(
        out,
        "{}, {} with a known outcome",
        counted(patterns.sessions, "session"),
        number(decided)
    )?;
    for (heading, table) in [
        ("Agent combinations", &patterns.agent_combinations),
        ("Delegation", &patterns.delegation),
        ("Iterations", &patterns.iterations),
    ] {
        let heading =
            out.paint.with(BOLD, format_args!("{:>14}  95% interval  {heading}", "Succeeded"));
        out.section(&heading, table.iter(), MAX_PATTERNS, |pattern| {
            let share = format!("{} of {}", number(pattern.succeeded), number(pattern.sessions));
            let [low, high] = pattern.interval.map(|rate| rate * 100.0);
            Ok(format!("{share:>12}  {low:>3.0}% to {high:>3.0}%  {}", clip(&pattern.name, 100)))
        })?;
    }
    if patterns.undecided > 0 {
        out.hint("a session has an outcome once it has ended with a status, or `agentlog judge` has failed a step or trusted them all");
    }
    Ok(())
}
