//! What trusting a whole run did.

use crate::cli::output::Output;
use crate::error::Result;
use crate::ops::trust_run::{HeldBackStep, LeftStep, TrustedRun, WhyLeft};
use crate::text::{clip, counted, number};

const MAX_NAME: usize = 60;
const MAX_LISTED: usize = 10;

/// Prints the verdicts that were recorded, the steps that were left, and the states that result.
pub(in crate::cli) fn print(out: &mut Output, run: &TrustedRun) -> Result<()> {
    let paint = out.paint;
    let name =
        run.name.as_ref().map_or(String::new(), |name| format!(" ({})", clip(name, MAX_NAME)));
    let title = clip(&run.run_id, MAX_NAME) + &name;
    match run.judged.len() {
        0 => writeln!(out, "No step of {title} was given a new verdict.")?,
        count => writeln!(out, "Judged {} of {title} trusted.", counted(count, "step"))?,
    }
    out.section(
        "Left as they were",
        run.left.iter(),
        MAX_LISTED,
        |LeftStep { step, reason, .. }| {
            Ok(format!("{}  ({})", paint.step_with_state(step)?, why_left(*reason)))
        },
    )?;
    out.section(
        "Not yet boundaries",
        run.held_back.iter(),
        MAX_LISTED,
        |HeldBackStep { step, follows, .. }| {
            let cause = follows.as_ref().map_or(String::new(), |cause| {
                format!("  (follows {}, which is {})", clip(cause.name(), MAX_NAME), cause.state())
            });
            Ok(format!("{}{cause}", paint.step_with_state(step)?))
        },
    )?;
    let counts = run
        .counts
        .iter()
        .map(|(state, count)| format!("{} {}", number(*count), paint.state(*state, state)));
    let gap = if run.left.is_empty() && run.held_back.is_empty() { "" } else { "\n" };
    writeln!(out, "{gap}Its steps are now: {}.", counts.collect::<Vec<_>>().join(", "))
}

fn why_left(reason: WhyLeft) -> &'static str {
    match reason {
        WhyLeft::Excepted => "excepted",
        WhyLeft::BadVerdict => "its verdict stands",
        WhyLeft::EndedRun => "its failure ended the run",
        WhyLeft::Encloses => "a verdict would reach a step inside it",
        WhyLeft::SameAs => "a verdict would reach a step that is the same",
    }
}
