//! `agentlog diagnose`

use crate::analysis::{Diagnosis, FindingTopic, SuccessPatterns};
use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, Output};
use crate::error::Result;
use crate::ops::diagnose::{DiagnoseAnswer, DiagnoseRequest, diagnose, success_patterns};
use crate::text::{clean, clip, counted, number};

const MAX_CITED: usize = 5;
const MAX_PATTERNS: usize = 15;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Show which agents, ways of delegating and counts of iterations succeed, over the whole store
    #[arg(long, conflicts_with = "session")]
    all: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if args.all {
        let patterns = success_patterns(&mut context.ops())?;
        let out = &mut *context.out;
        return if args.format.json { out.json(&patterns) } else { print_patterns(out, &patterns) };
    }
    let answer =
        diagnose(&mut context.ops(), &DiagnoseRequest { session: args.session.choice()? })?;
    if args.format.json {
        return context.out.json(&answer);
    }
    print_findings(context.out, &answer.diagnosis)?;
    print_step_to_review(context.out, &answer)
}

fn print_findings(out: &mut Output, diagnosis: &Diagnosis) -> Result<()> {
    let steps = counted(diagnosis.steps, "live step");
    let failures = counted(diagnosis.failures, "failure");
    let ending = diagnosis.status.as_ref().map(|status| format!("; ended as {}", clip(status, 40)));
    writeln!(out, "{}: {steps}, {failures}{}", diagnosis.session_id, ending.unwrap_or_default())?;
    let paint = out.paint;
    for (topic, heading) in [
        (FindingTopic::Errors, "Errors"),
        (FindingTopic::Loops, "Loops"),
        (FindingTopic::Data, "Data"),
        (FindingTopic::Decisions, "Decision path"),
        (FindingTopic::Anomalies, "Anomalies"),
    ] {
        let findings = diagnosis.findings.iter().filter(|finding| finding.topic == topic);
        out.section(&paint.with(BOLD, heading), findings, usize::MAX, |finding| {
            let cited = finding.evidence.iter().take(MAX_CITED).map(|hash| paint.hash(*hash));
            let more = finding.evidence.get(MAX_CITED).map(|_| "…".to_owned());
            let cited: Vec<_> = cited.chain(more).collect();
            Ok(format!("{}\n    {}", clean(&finding.text), cited.join(" ")))
        })?;
    }
    if diagnosis.compared_with == 0 {
        let note = "It was not compared with other sessions: that takes five.";
        writeln!(out, "\n{}", paint.with(DIM, note))?;
    }
    Ok(())
}

fn print_step_to_review(out: &mut Output, answer: &DiagnoseAnswer) -> Result<()> {
    let DiagnoseAnswer { diagnosis, step_to_review } = answer;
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
