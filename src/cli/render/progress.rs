//! What is said while recorded commands are run again or continued.

use super::tally::{group_lines, print_outcome};
use crate::cli::output::{BOLD, Output};
use crate::error::Result;
use crate::ops::rerun::RerunProgress;
use crate::run::ContinuePlan;
use crate::text::{clean, clip, counted, number};

/// Prints one piece of progress. A plan is the whole answer of a dry run, and otherwise an aside.
pub(in crate::cli) fn print_progress(
    out: &mut Output,
    progress: RerunProgress<'_>,
    is_dry_run: bool,
) -> Result<()> {
    match progress {
        RerunProgress::Planned(plan) if is_dry_run => {
            writeln!(out, "A continue of {} would go as follows.", clip(&plan.run_id, 60))?;
            for line in [lines_of_served(plan), lines_of_redone(plan)].concat() {
                writeln!(out, "{line}")?;
            }
        }
        RerunProgress::Planned(plan) => {
            lines_of_redone(plan).iter().for_each(|line| out.aside(line))
        }
        RerunProgress::Starting(command) => {
            writeln!(out, "\nRunning {}", out.paint.with(BOLD, clean(command)))?;
        }
        RerunProgress::Finished(outcome) => print_outcome(out, outcome),
    }
    // The next command writes to the same stdout.
    out.flush()
}

/// What would be served and paid for, and whether no effect would be repeated.
fn lines_of_served(plan: &ContinuePlan) -> Vec<String> {
    let (served, tokens) = (number(plan.served.count()), counted(plan.saved_tokens, "token"));
    let mut lines = vec![format!("Served from the log, saving {tokens}: {served}")];
    lines.extend(group_lines(&plan.served, str::to_owned));
    let paid_again = counted(plan.paid_again.count(), "model call");
    lines.push(format!("Paid for: {paid_again} that will be made again, and any new one"));
    lines.extend(group_lines(&plan.paid_again, str::to_owned));
    if plan.repeats.is_empty() {
        lines.push("Repeated: no effect that the log shows".to_owned());
    }
    lines
}

/// What will not be as it was recorded.
fn lines_of_redone(plan: &ContinuePlan) -> Vec<String> {
    let mut lines: Vec<_> =
        plan.set.iter().map(|name| format!("Given its result: {}", clip(name, 60))).collect();
    for repeat in &plan.repeats {
        let leave = if repeat.is_allowed { "as allowed" } else { "only with --allow-repeat" };
        lines.push(format!("Repeated, {leave}: {}", clean(&repeat.to_string())));
    }
    if plan.unknown.count() > 0 {
        lines.push("May run again, with unknown effects:".to_owned());
        lines.extend(group_lines(&plan.unknown, str::to_owned));
    }
    lines
}
