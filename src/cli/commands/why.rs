//! `agentlog why`

use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::output::{DIM, Output, Paint};
use crate::cli::render::blame::{print_commit, print_context};
use crate::cli::render::spread::print_spread;
use crate::error::Result;
use crate::fold::{DiscountReason, EdgeKind, Evidence, Reach, State, VerdictSource};
use crate::ops::blame::LineMatch;
use crate::ops::steps::Step;
use crate::ops::why::{
    Discounted, Explanation, FileExplanation, LineExplanation, PathStep, StepExplanation,
    WhyRequest, why,
};
use crate::text::{clean, clip, counted};

/// A longer path is shown by its two ends.
const MAX_PATH: usize = 10;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A step; a file or table that a step wrote; a line, as FILE:LINE; or a Git commit
    #[arg(value_name = "REF|FILE|COMMIT")]
    subject: String,
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = WhyRequest { session: args.session.choice()?, subject: args.subject.clone() };
    let (explanation, remarks) = context.call_holding_remarks(|ops| why(ops, &request))?;
    let out = &mut *context.out;
    match &explanation {
        _ if args.format.json => out.json(&explanation)?,
        Explanation::Step(step) => print_step(out, step)?,
        Explanation::File(file) => print_file(out, file)?,
        Explanation::Line(line) => print_line(out, line)?,
        Explanation::Commit(commit) => print_commit(out, commit)?,
    }
    remarks.pass_on(out);
    Ok(())
}

fn edge_phrase(link: &PathStep) -> &'static str {
    match link.edge {
        _ if link.evidence.evidence == Evidence::Context => "came after",
        EdgeKind::Part => "contains",
        EdgeKind::Read => "read from",
        EdgeKind::Dep => "used",
        EdgeKind::Awaited => "waited for",
        EdgeKind::Previous => "followed",
    }
}

fn print_step(out: &mut Output, explained: &StepExplanation) -> Result<()> {
    let (step, paint) = (&explained.step, out.paint);
    writeln!(out, "{}\n", paint.step_with_state(step)?)?;
    writeln!(out, "{}", verdict_sentence(paint, explained)?)?;
    if let Some(discounted) = &explained.discounted {
        print_discounted(out, "It", step, discounted)?;
    }
    if let Some(spread) = &explained.spread {
        print_spread(out, spread)?;
    }
    if step.reach() != Some(Reach::Used) {
        print_links(out, "It used, latest first:", &explained.used_steps)?;
    }
    let Some(cause) = explained.path.last().map(|last| &last.step) else {
        if step.state() == State::Trusted {
            writeln!(
                out,
                "Every step upstream has a verdict and none is bad, so it is a trusted boundary."
            )?;
        }
        return Ok(());
    };
    match step.state() {
        State::Tainted if step.reach() == Some(Reach::Seen) => {
            let state = cause.state();
            writeln!(out, "It is tainted because it came after a step that is {state}.")?;
            writeln!(
                out,
                "It saw that step, with no sign of use. This is how it came after it:\n"
            )?;
        }
        State::Tainted => {
            writeln!(out, "It is tainted because it rests on a step that is {}:\n", cause.state())?;
        }
        State::NotPipelineStep => {
            writeln!(out, "But it rests on a step that is {}:\n", cause.state())?;
        }
        _ => writeln!(
            out,
            "It is only provisional because it rests on a step that has no verdict:\n"
        )?,
    }
    print_path(out, &explained.path)?;
    let verdict = cause.covering_verdict()?;
    if let Some(verdict) = &verdict {
        writeln!(out, "\nThat step was {}", paint.verdict(verdict))?;
    }
    if let Some(discounted) = &explained.cause_discounted {
        print_discounted(out, "\nThat step", cause, discounted)?;
    }
    print_links(out, "That step rests on the files of these:", &explained.cause_from)?;
    if verdict.is_none() && step.could_be_boundary() {
        out.hint(format_args!(
            "`agentlog judge {} trusted --upstream -s {}` trusts all that led to it",
            step.hash().short(),
            step.session_id()
        ));
    }
    Ok(())
}

fn print_path(out: &mut Output, path: &[PathStep]) -> Result<()> {
    let hidden =
        if path.len() > MAX_PATH + 1 { MAX_PATH / 2..path.len() - MAX_PATH / 2 } else { 0..0 };
    for (index, link) in path.iter().enumerate() {
        if !hidden.contains(&index) {
            let edge = out.paint.with(DIM, format_args!("{:10}", edge_phrase(link)));
            writeln!(out, "  {edge}  {}", linked_step(out.paint, link)?)?;
        } else if index == hidden.start {
            writeln!(out, "  … {}", counted(hidden.len(), "more step"))?;
        }
    }
    Ok(())
}

fn print_links(out: &mut Output, heading: &str, links: &[PathStep]) -> Result<()> {
    let paint = out.paint;
    out.section(heading, links.iter(), MAX_PATH, |link| linked_step(paint, link))
}

/// The step that `link` leads to, and the evidence for that link.
fn linked_step(paint: Paint, link: &PathStep) -> Result<String> {
    let evidence =
        link.evidence.phrase().map(|phrase| paint.with(DIM, format_args!("  (by {phrase})")));
    Ok(paint.step_with_state(&link.step)? + &evidence.unwrap_or_default())
}

/// Which verdict covers the step, and by which rule.
fn verdict_sentence(paint: Paint, explained: &StepExplanation) -> Result<String> {
    let (rule, given) = match (explained.verdict_rule, explained.step.covering_verdict()?) {
        (Some(rule), Some(given)) => (rule, given),
        (Some(_), None) => {
            return Ok("It is only a statement between stages, so it needs no verdict.".to_owned());
        }
        (None, _) => return Ok("No verdict covers it.".to_owned()),
    };
    let (other, verdict) = (paint.hash(given.subject), paint.verdict(&given));
    Ok(match rule {
        _ if given.subject == explained.step.hash() => format!("It was {verdict}"),
        VerdictSource::Enclosing => {
            format!("It ran inside {other}, or a step the same as it, which was {verdict}")
        }
        VerdictSource::Upstream => {
            format!("It led to {other}, which with all upstream was {verdict}")
        }
        VerdictSource::SameAs => {
            format!("It is the same as a step that is trusted because {other} was {verdict}")
        }
        VerdictSource::Own | VerdictSource::Statement => {
            format!("It is the same as {other}, which was {verdict}")
        }
    })
}

/// Names a verdict that does not count for `step`, which the sentence calls `pronoun`, and says why.
fn print_discounted(
    out: &mut Output,
    pronoun: &str,
    step: &Step,
    discounted: &Discounted,
) -> Result<()> {
    let Discounted { verdict: given, reason } = discounted;
    let verdict = out.paint.verdict(given);
    if given.subject == step.hash() {
        writeln!(out, "{pronoun} was {verdict}")?;
    } else {
        let other = out.paint.hash(given.subject);
        writeln!(out, "{pronoun} would take its verdict from {other}, which was {verdict}")?;
    }
    let reason = match reason {
        DiscountReason::JudgeNotAdmitted => "the policy does not admit that judge",
        DiscountReason::SelfTrust => "the policy forbids an agent to vouch for its own work",
        DiscountReason::VerdictsLost => {
            "the log that went on from it is damaged, so a later verdict may be lost; judge it again"
        }
        DiscountReason::NewOutcome => "a new outcome was recorded after it",
        DiscountReason::AmendedAfterSigning => {
            "the step was amended after it, and the policy asks for a signature on all of the step"
        }
        DiscountReason::SignatureNotShared => {
            "the policy asks for signatures, and one does not cover a step that is only the same"
        }
    };
    writeln!(out, "That verdict does not count: {reason}.")
}

fn print_line(out: &mut Output, explained: &LineExplanation) -> Result<()> {
    let line = &explained.line;
    writeln!(out, "{}:{}  {}\n", clean(&explained.file), line.line, clip(line.text.trim(), 200))?;
    let (Some(step), Some(producer)) = (&explained.step, &explained.producer) else {
        return writeln!(out, "No recorded step is known to have written it.");
    };
    print_context(out, step)?;
    if line.matched == Some(LineMatch::Reformatted) {
        writeln!(out, "Its indentation or alignment has changed since.")?;
    }
    if line.from_snapshot == Some(true) {
        writeln!(out, "A hook found it there after the step, and not before.")?;
    }
    writeln!(out)?;
    print_step(out, producer)
}

fn print_file(out: &mut Output, file: &FileExplanation) -> Result<()> {
    let paint = out.paint;
    let verb = if file.removed { "removed" } else { "produced" };
    writeln!(out, "{} was {verb} by", clean(&file.file))?;
    print_step(out, &file.producer)?;
    out.section("It came directly from:", file.upstream.iter(), MAX_PATH, |link| {
        paint.step_with_state(&link.step)
    })?;
    let heading = "These were read on the way to it, latest first:";
    out.section(heading, file.reads.iter(), MAX_PATH, |read| {
        let name = read.name.as_deref().unwrap_or("(a path that was not kept)");
        Ok(format!("{}  {}", paint.hash(read.step.hash()), clean(name)))
    })?;
    let heading = "It was also written or removed by, latest first:";
    out.section(heading, file.other_writers.iter().rev(), MAX_PATH, |step| {
        paint.step_with_state(&step)
    })?;
    match file.matches_disk {
        Some(false) if file.removed => writeln!(out, "\nA file of that name is on disk again."),
        Some(true) => writeln!(out, "\nThe file on disk is what that step wrote."),
        Some(false) => writeln!(out, "\nThe file on disk is NOT what that step wrote."),
        None => Ok(()),
    }
}
