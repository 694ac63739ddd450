use crate::analysis::{Diagnosis, Patterns, Topic, diagnose, success_patterns};
use crate::cli::output::{BOLD, DIM, HASH, Output};
use crate::cli::render::step::Steps;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::ops::warnings;
use crate::session::OpenSession;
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
        let patterns = success_patterns(&context.store)?;
        return if args.format.json {
            context.out.json(&patterns)
        } else {
            print_patterns(context.out, &patterns)
        };
    }
    let view = OpenSession::open(&context.store, &context.session(&args.session)?)?;
    let (Context { store, out, .. }, trust) = (context, view.trust()?);
    warnings::of_trust(*out, &view);
    let diagnosis = diagnose(store, &view, &trust)?;
    if args.format.json {
        return out.json(&diagnosis);
    }
    print_findings(out, &diagnosis)?;
    let Some(first) = &diagnosis.review_first else {
        return writeln!(
            out,
            "\nNo step stands out. A wrong answer that raised no error would not show here."
        );
    };
    let mut steps = Steps::new(store, &view, out.paint);
    let show = out.command(format_args!("show {} -s {}", steps.short(first.step), view.id()));
    writeln!(out, "\n{}, because {}:", out.paint.with(BOLD, "Review this first"), first.reason)?;
    writeln!(out, "  {}\n  {show}", steps.describe(first.step)?)
}

fn print_findings(out: &mut Output, diagnosis: &Diagnosis) -> Result<()> {
    writeln!(
        out,
        "{}: {}, {}{}",
        diagnosis.session_id,
        counted(diagnosis.steps, "live step"),
        counted(diagnosis.failures, "failure"),
        diagnosis
            .status
            .as_ref()
            .map_or(String::new(), |it| format!("; ended as {}", clip(it, 40)))
    )?;
    let paint = out.paint;
    for (topic, heading) in [
        (Topic::Errors, "Errors"),
        (Topic::Loops, "Loops"),
        (Topic::Decisions, "Decision path"),
        (Topic::Anomalies, "Anomalies"),
    ] {
        let findings = diagnosis.findings.iter().filter(|finding| finding.topic == topic);
        out.section(&paint.with(BOLD, heading), findings, usize::MAX, |finding| {
            let cited =
                finding.evidence.iter().take(MAX_CITED).map(|it| paint.with(HASH, it.short()));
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

fn print_patterns(out: &mut Output, patterns: &Patterns) -> Result<()> {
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
