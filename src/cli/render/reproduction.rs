//! Whether a run that `replay --execute` executed gave the recorded results.

use super::change;
use crate::cli::output::{BOLD, Output, ignore_closed_pipe};
use crate::error::Result;
use crate::event::EventHash;
use crate::run::{ExitCodes, Reproduction};
use crate::text::{clean, clip, counted};

/// Says that the run reproduced, or else the first way in which it did not.
///
/// A closed pipe is no error, since the runs that are left still decide the exit code.
pub(in crate::cli) fn print_reproduction(out: &mut Output, run: &Reproduction) -> Result<()> {
    ignore_closed_pipe(print(out, run))
}

fn print(out: &mut Output, run: &Reproduction) -> Result<()> {
    let id = out.paint.with(BOLD, clip(&run.run_id, 60));
    if run.reproduced {
        // Where a value was not hashed, a difference in it could not have been seen.
        let finding = if run.compared_roughly > 0 {
            "no difference was found"
        } else {
            "every step reproduced"
        };
        writeln!(out, "{id}: {finding} ({} compared)", counted(run.compared, "step"))?;
        if run.compared_roughly > 0 {
            writeln!(
                out,
                "  {} gave values that could not be compared exactly: too large to hash, or hashed by an earlier version",
                counted(run.compared_roughly, "step")
            )?;
        }
        if run.not_compared > 0 {
            writeln!(
                out,
                "  {} inside others had no counterpart, as past a limit or after a retry",
                counted(run.not_compared, "recorded step")
            )?;
        }
    } else if let Some(step) = &run.first_difference {
        writeln!(out, "{id}: the first step that differs is {}", named(&step.name, step.a))?;
        change::print(out, step, "  ")?;
    } else if let Some(difference) = &run.left_record {
        writeln!(out, "{id}: it left the record: {}", clean(difference))?;
    } else if let Some(step) = &run.missing {
        writeln!(out, "{id}: the step {} did not happen again", named(&step.name, step.hash))?;
    } else if let Some(step) = &run.extra {
        writeln!(out, "{id}: the step {} is not in the record", named(&step.name, None))?;
    } else if let ExitCodes { recorded: Some(recorded), replayed } = run.exit_codes {
        writeln!(
            out,
            "{id}: no step differs; the exit code was {recorded}, and is now {replayed}"
        )?;
    }
    Ok(())
}

/// A step's name, with its hash if it is in the log.
fn named(name: &str, hash: Option<EventHash>) -> String {
    match hash {
        Some(hash) => format!("{} ({})", clip(name, 60), hash.short()),
        None => clip(name, 60),
    }
}
