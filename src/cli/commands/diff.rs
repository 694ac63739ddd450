use crate::analysis::{ChangedStep, Diff, Named, Side, diff};
use crate::cli::output::{BAD, BOLD, DIM, GOOD, HASH, Output};
use crate::cli::render::change;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::event::EventHash;
use crate::ops::{changes, warnings};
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
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let scope = args.session.choice()?;
    let Context { store, out, .. } = context;
    let sides = match args.a.as_ref().zip(args.b.as_ref()) {
        Some((a, b)) => [Side::named(store, &scope, a)?, Side::named(store, &scope, b)?],
        None => Side::last_two(store, &scope.id(store)?)?,
    };
    let distinct = if sides[0].view.id() == sides[1].view.id() { 1 } else { 2 };
    for side in &sides[..distinct] {
        warnings::of_trust(*out, &side.view);
    }
    let diff = diff(store, &sides[0], &sides[1])?;
    if args.format.json {
        return out.json(&changes::compared(&sides, &diff));
    }
    for (letter, side) in ["A", "B"].into_iter().zip(&sides) {
        let run = side.run_id().map_or(String::new(), |id| format!("{} in ", clip(id, 60)));
        writeln!(out, "{letter}: {run}session {}", side.view.id())?;
    }
    print(out, &diff, distinct == 1)
}

fn hashes(out: &Output, hashes: &[Option<EventHash>]) -> String {
    let mut shown: Vec<_> =
        hashes.iter().flatten().map(|it| out.paint.with(HASH, it.short())).collect();
    shown.dedup();
    shown.join(" → ")
}

fn step(out: &mut Output, step: &ChangedStep) -> Result<()> {
    writeln!(
        out,
        "  {}  {}",
        out.paint.with(BOLD, clip(&step.name, 60)),
        hashes(out, &[step.a, step.b])
    )?;
    change::print(out, step, "    ")
}

fn print(out: &mut Output, diff: &Diff, is_one_history: bool) -> Result<()> {
    match diff.shared_head {
        _ if is_one_history => writeln!(out, "Shared history: all of it")?,
        Some(head) => writeln!(
            out,
            "Shared history: {}, up to {}",
            counted(diff.shared_events, "event"),
            hashes(out, &[Some(head)])
        )?,
        None => writeln!(out, "Shared history: none")?,
    }
    writeln!(
        out,
        "{} gave the same output, and {} another",
        counted(diff.unchanged, "step"),
        number(diff.data.len() as u64)
    )?;
    match &diff.first_divergence {
        Some(first) => {
            writeln!(out, "\nFirst step with equal inputs and a different output:")?;
            step(out, first)?;
        }
        None if !diff.data.is_empty() => {
            writeln!(out, "No step with equal inputs gave a different output")?
        }
        None => {}
    }
    if !diff.code.is_empty() {
        writeln!(
            out,
            "{}",
            format!("\nChanged code: {}", listed(diff.functions.iter(), MAX_STEPS)).trim_end()
        )?;
    }
    let paint = out.paint;
    for file in &diff.code {
        writeln!(out, "  {}", paint.with(BOLD, clip(&file.path, 200)))?;
        let lines = file.patch.as_deref().unwrap_or("(its text was not kept)").lines();
        out.list("    ", lines, MAX_PATCH_LINES, |line| {
            let style =
                [('+', GOOD), ('-', BAD)].into_iter().find(|(sign, _)| line.starts_with(*sign));
            Ok(paint.with(style.map_or(DIM, |(_, style)| style), clean_except(line, &['\t'])))
        })?;
    }
    let first = diff.first_divergence.as_ref().map(|first| first.b);
    let mut others = diff.data.iter().filter(|it| Some(it.b) != first).peekable();
    if others.peek().is_some() {
        writeln!(out, "\nChanged data:")?;
    }
    others.by_ref().take(MAX_STEPS).try_for_each(|it| step(out, it))?;
    out.list("  ", others, 0, |_| Ok(String::new()))?;
    let trust = diff.trust.iter().map(|it| {
        let [from, to] = [it.from, it.to].map(|state| paint.state(state, state));
        format!("{}  {from} → {to}  {}", clip(&it.name, 60), hashes(out, &[it.a, it.b]))
    });
    let named = |it: &Named| format!("{}  {}", clip(&it.name, 60), hashes(out, &[it.hash]));
    let sections: [(_, Vec<_>); 3] = [
        ("Changed trust:", trust.collect()),
        ("Only in A:", diff.only_a.iter().map(named).collect()),
        ("Only in B:", diff.only_b.iter().map(named).collect()),
    ];
    sections
        .into_iter()
        .try_for_each(|(heading, lines)| out.section(heading, lines.into_iter(), MAX_STEPS, Ok))
}
