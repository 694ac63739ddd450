use crate::analysis::Lineage;
use crate::cli::output::{DIM, Output};
use crate::cli::render::step::Steps;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::fold::{EdgeKind, Ground, Seq, State, Trust};
use crate::ops::step::Found;
use crate::ops::warnings;
use crate::session::OpenSession;
use crate::text::{clean, counted};

/// A longer path is shown by its two ends.
const MAX_PATH: usize = 10;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A step, or a file or table that a step wrote
    #[arg(value_name = "REF|FILE")]
    subject: String,
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let (view, found) = find(&args.subject, &args.session, context)?;
    let Context { store, out, .. } = context;
    let trust = view.trust()?;
    let mut steps = Steps::new(store, &view, out.paint);
    match found {
        _ if args.format.json => out.json(&found.explained(&view, &trust))?,
        Found::Step(step) => print_step(out, &mut steps, &trust, step)?,

        Found::File(file) => print_file(out, &mut steps, &trust, &file)?,
    }
    warnings::of_trust(*out, &view);
    Ok(())
}

/// A step of the session comes first, then a file, then a step of another session.
pub(super) fn find(
    text: &str,
    session: &SessionArg,
    context: &mut Context<'_>,
) -> Result<(OpenSession, Found)> {
    let view = OpenSession::open(&context.store, &context.session(session)?)?;
    match Found::in_session(&context.store, &view, text)? {
        Some(found) => Ok((view, found)),
        None => {
            let (view, seq) = context.resolve(session, text)?;
            Found::at(&view, seq).map(|found| (view, found))
        }
    }
}

fn edge_phrase(edge: EdgeKind) -> &'static str {
    match edge {
        EdgeKind::Part => "contains",
        EdgeKind::Read => "read from",
        EdgeKind::Dep => "used",
        EdgeKind::Awaited => "waited for",
        EdgeKind::Previous => "followed",
    }
}

fn print_step(out: &mut Output, steps: &mut Steps<'_>, trust: &Trust, step: Seq) -> Result<()> {
    let graph = &steps.view.graph;
    writeln!(out, "{}", steps.with_state(trust, step)?)?;
    writeln!(out, "\n{}", ground_sentence(steps, trust, step)?)?;
    let path = trust.cause(graph, step);
    let Some((cause, _)) = path.last().copied() else {
        if trust.state(step) == State::Trusted {
            writeln!(
                out,
                "Every step upstream has a verdict and none is bad, so it is a trusted boundary."
            )?;
        }
        return Ok(());
    };
    match trust.state(step) {
        State::Tainted => writeln!(
            out,
            "It is tainted because it rests on a step that is {}:\n",
            trust.state(cause)
        )?,
        _ => writeln!(
            out,
            "It is only provisional because it rests on a step that has no verdict:\n"
        )?,
    }
    let hidden =
        if path.len() > MAX_PATH + 1 { MAX_PATH / 2..path.len() - MAX_PATH / 2 } else { 0..0 };
    for (index, (step, edge)) in path.iter().enumerate() {
        if !hidden.contains(&index) {
            writeln!(
                out,
                "  {}  {}",
                out.paint.with(DIM, format_args!("{:10}", edge_phrase(*edge))),
                steps.with_state(trust, *step)?
            )?;
        } else if index == hidden.start {
            writeln!(out, "  … {}", counted(hidden.len(), "more step"))?;
        }
    }
    match trust.ground(graph, cause) {
        Some((_, Some(verdict))) => writeln!(out, "\nThat step was {}", steps.verdict(verdict)?)?,
        _ if trust.could_be_boundary(step) => out.hint(format_args!(
            "`agentlog judge {} trusted --upstream -s {}` trusts all that led to it",
            graph.hash(step).short(),
            steps.view.id()
        )),
        _ => {}
    }
    Ok(())
}

fn ground_sentence(steps: &mut Steps<'_>, trust: &Trust, step: Seq) -> Result<String> {
    let graph = &steps.view.graph;
    let (ground, verdict) = match trust.ground(graph, step) {
        Some((ground, Some(verdict))) => (ground, verdict),
        Some(_) => {
            return Ok("It is only a statement between stages, so it needs no verdict.".to_owned());
        }
        None if graph.verdicts_on(step).next().is_some() => {
            return Ok("It was trusted, but a new outcome has cancelled that.".to_owned());
        }
        None => return Ok("No verdict covers it.".to_owned()),
    };
    let subject = graph.judgement_at(verdict).map_or(step, |(subject, _)| subject);
    let (other, verdict) = (steps.short(subject), steps.verdict(verdict)?);
    Ok(match ground {
        _ if subject == step => format!("It was {verdict}"),
        Ground::Enclosing => {
            format!("It ran inside {other}, or a step the same as it, which was {verdict}")
        }
        Ground::Upstream => format!("It led to {other}, which with all upstream was {verdict}"),
        Ground::SameAs => {
            format!("It is the same as a step that is trusted because {other} was {verdict}")
        }
        Ground::Own | Ground::Glue => format!("It is the same as {other}, which was {verdict}"),
    })
}

fn print_file(
    out: &mut Output,
    steps: &mut Steps<'_>,
    trust: &Trust,
    file: &Lineage,
) -> Result<()> {
    let graph = &steps.view.graph;
    writeln!(out, "{} was produced by", clean(&file.name))?;
    print_step(out, steps, trust, file.producer)?;
    let used = graph.upstream(file.producer).map(|(step, _)| step);
    out.section("It came directly from:", used, MAX_PATH, |step| steps.with_state(trust, step))?;
    out.section(
        "These were read on the way to it, latest first:",
        file.reads.iter(),
        MAX_PATH,
        |(step, name)| {
            Ok(format!(
                "{}  {}",
                steps.short(*step),
                clean(name.as_deref().unwrap_or("(a path that was not kept)"))
            ))
        },
    )?;
    let others = file.other_writers.iter().rev();
    out.section("It was also written by, latest first:", others, MAX_PATH, |step| {
        steps.with_state(trust, *step)
    })?;
    match file.matches_disk {
        Some(true) => writeln!(out, "\nThe file on disk is what that step wrote.")?,
        Some(false) => writeln!(out, "\nThe file on disk is NOT what that step wrote.")?,
        None => {}
    }
    Ok(())
}
