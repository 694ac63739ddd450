//! What is said while recorded commands are run again or continued.

use super::tally::{group_lines, print_outcome};
use crate::cli::output::{BOLD, Output};
use crate::error::Result;
use crate::ops::continue_plan::ContinuePlans;
use crate::ops::continuing::ContinueRequest;
use crate::ops::rerun::RerunProgress;
use crate::run::ContinuePlan;
use crate::text::{clean, clip, counted, number};

/// Prints the progress of the commands that are run again or continued.
pub(in crate::cli) struct ProgressPrinter {
    is_dry_run: bool,
    /// For a dry run in JSON, the plans so far, which are printed as one object at the end.
    plans: Option<ContinuePlans>,
}

impl ProgressPrinter {
    pub(in crate::cli) fn new(continuing: Option<&ContinueRequest>, as_json: bool) -> Self {
        let is_dry_run = continuing.is_some_and(|request| request.dry_run);
        Self { is_dry_run, plans: (is_dry_run && as_json).then(ContinuePlans::default) }
    }

    pub(in crate::cli) fn print(
        &mut self,
        out: &mut Output,
        progress: RerunProgress<'_>,
    ) -> Result<()> {
        match (&mut self.plans, progress) {
            (Some(plans), RerunProgress::Planned(plan)) => plans.add(plan),
            (_, progress) => print_progress(out, progress, self.is_dry_run)?,
        }
        Ok(())
    }

    /// Prints what was kept for the end, and makes `script_code` the exit code if it fits one.
    pub(in crate::cli) fn finish(self, out: &mut Output, script_code: i32) -> Result<()> {
        out.exit_code = u8::try_from(script_code).unwrap_or(1);
        self.plans.map_or(Ok(()), |plans| out.json(&plans))
    }
}

/// Prints one piece of progress. A plan is the whole answer of a dry run, and otherwise an aside.
fn print_progress(out: &mut Output, progress: RerunProgress<'_>, is_dry_run: bool) -> Result<()> {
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
