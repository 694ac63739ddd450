//! `agentlog diff`

use crate::analysis::{ChangedStep, Diff, UnpairedStep};
use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::output::{BAD, BOLD, DIM, GOOD, Output, Paint};
use crate::cli::render::change;
use crate::error::Result;
use crate::event::EventHash;
use crate::ops::diff::{DiffAnswer, DiffRequest, DiffSides, diff};
use crate::text::{clean_except, clip, counted, listed, number};

const MAX_STEPS: usize = 12;
const MAX_PATCH_LINES: usize = 60;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A session or fork, a run's id, or a REF in a run [default: the last two runs of a command]
    #[arg(value_name = "A", requires = "b")]
    a: Option<String>,
    /// What to compare it with
    #[arg(value_name = "B")]
    b: Option<String>,
    #[command(flatten)]
    session: SessionArg,
    /// Exit with 1 if the two differ in code, data or steps
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let sides = match (&args.a, &args.b) {
        (Some(a), Some(b)) => DiffSides::Named { a: a.clone(), b: b.clone() },
        _ => DiffSides::LastTwoRuns,
    };
    let answer = diff(&mut context.ops(), &DiffRequest { session: args.session.choice()?, sides })?;
    context.out.exit_code = (args.exit_code && answer.diff.has_difference()).into();
    if args.format.json { context.out.json(&answer) } else { print(context.out, &answer) }
}

fn print(out: &mut Output, answer: &DiffAnswer) -> Result<()> {
    print_heading(out, answer)?;
    print_first_divergence(out, &answer.diff)?;
    print_code(out, &answer.diff)?;
    print_data(out, &answer.diff)?;
    print_trust(out, &answer.diff)?;
    print_unpaired(out, "Only in A:", &answer.diff.only_a)?;
    print_unpaired(out, "Only in B:", &answer.diff.only_b)
}

fn print_heading(out: &mut Output, DiffAnswer { a, b, diff }: &DiffAnswer) -> Result<()> {
    for (letter, side) in [("A", a), ("B", b)] {
        let run = side.run_id.as_ref().map_or(String::new(), |id| format!("{} in ", clip(id, 60)));
        writeln!(out, "{letter}: {run}session {}", side.session_id)?;
    }
    let shared = match diff.shared_head {
        _ if a.session_id == b.session_id => "all of it".to_owned(),
        Some(head) => {
            format!("{}, up to {}", counted(diff.shared_events, "event"), out.paint.hash(head))
        }
        None => "none".to_owned(),
    };
    writeln!(out, "Shared history: {shared}")?;
    let (unchanged, changed) = (counted(diff.unchanged, "step"), number(diff.data.len() as u64));
    writeln!(out, "{unchanged} gave the same output, and {changed} another")?;
    match diff.not_compared {
        0 => Ok(()),
        count => writeln!(
            out,
            "Not compared, for want of a whole recorded output: {}",
            counted(count, "step")
        ),
    }
}

fn print_first_divergence(out: &mut Output, diff: &Diff) -> Result<()> {
    match &diff.first_divergence {
        Some(step) => {
            writeln!(out, "\nFirst step with equal inputs and a different output:")?;
            print_step(out, step)
        }
        None if diff.data.is_empty() => Ok(()),
        None => writeln!(out, "No step with equal inputs gave a different output"),
    }
}

fn print_code(out: &mut Output, diff: &Diff) -> Result<()> {
    if !diff.code.is_empty() {
        let heading = format!("\nChanged code: {}", listed(diff.functions.iter(), MAX_STEPS));
        writeln!(out, "{}", heading.trim_end())?;
    }
    let paint = out.paint;
    for file in &diff.code {
        writeln!(out, "  {}", paint.with(BOLD, clip(&file.path, 200)))?;
        let lines = file.patch.as_deref().unwrap_or("(its text was not kept)").lines();
        out.list("    ", lines, MAX_PATCH_LINES, |line| {
            let style = match line.chars().next() {
                Some('+') => GOOD,
                Some('-') => BAD,
                _ => DIM,
            };
            Ok(paint.with(style, clean_except(line, &['\t'])))
        })?;
    }
    Ok(())
}

/// Prints the steps whose outputs differ, but for the first divergence.
fn print_data(out: &mut Output, diff: &Diff) -> Result<()> {
    let already_shown = diff.first_divergence.as_ref().map(|step| step.b);
    let mut steps = diff.data.iter().filter(|step| Some(step.b) != already_shown).peekable();
    if steps.peek().is_some() {
        writeln!(out, "\nChanged data:")?;
    }
    for step in steps.by_ref().take(MAX_STEPS) {
        print_step(out, step)?;
    }
    match steps.count() as u64 {
        0 => Ok(()),
        more => writeln!(out, "  … and {} more", number(more)),
    }
}

fn print_trust(out: &mut Output, diff: &Diff) -> Result<()> {
    let paint = out.paint;
    let changed = diff.trust.iter().filter(|step| !step.is_same_in_effect);
    out.section("Changed trust:", changed, MAX_STEPS, |step| {
        let [from, to] = [step.from, step.to].map(|state| paint.state(state, state));
        Ok(format!("{}  {from} → {to}  {}", clip(&step.name, 60), hashes(paint, &[step.a, step.b])))
    })
}

fn print_unpaired(out: &mut Output, heading: &str, steps: &[UnpairedStep]) -> Result<()> {
    let paint = out.paint;
    out.section(heading, steps.iter(), MAX_STEPS, |step| {
        Ok(format!("{}  {}", clip(&step.name, 60), hashes(paint, &[step.hash])))
    })
}

fn print_step(out: &mut Output, step: &ChangedStep) -> Result<()> {
    let name = out.paint.with(BOLD, clip(&step.name, 60));
    writeln!(out, "  {name}  {}", hashes(out.paint, &[step.a, step.b]))?;
    change::print(out, step, "    ")
}

/// A step's hash on each side, as in `A → B`, or only once if the sides share the step.
fn hashes(paint: Paint, hashes: &[Option<EventHash>]) -> String {
    let mut shown: Vec<_> = hashes.iter().flatten().map(|hash| paint.hash(*hash)).collect();
    shown.dedup();
    shown.join(" → ")
}
