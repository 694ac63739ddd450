//! `replay --execute`.

use std::path::PathBuf;

use super::Context;
use super::output::{BOLD, Output};
use super::render::change;
use super::scripts::confirm;
use crate::error::{Error, Result};
use crate::event::{EventHash, SessionId};
use crate::ops::warnings;
use crate::run::{Recorded, Reproduction, reproduce};
use crate::session::{OpenSession, Run};
use crate::text::{clip, counted};

#[derive(clap::Args)]
pub(super) struct ExecuteArgs {
    /// Execute the recorded code on the recorded inputs in a scratch folder, and compare each step
    #[arg(long, conflicts_with_all = ["all", "agent", "types", "state", "from", "until", "follow", "full"])]
    pub(super) execute: bool,
    /// With --execute: only this run [default: the latest run of each command]
    #[arg(long, value_name = "ID", requires = "execute")]
    run: Option<String>,
    /// With --execute: use this interpreter [default: the recorded one]
    #[arg(long, value_name = "EXE", requires = "execute")]
    python: Option<PathBuf>,
    /// With --execute: do not ask before executing code that came from another store
    #[arg(long, requires = "execute")]
    yes: bool,
}

fn chosen<'a>(runs: &'a [Run], wanted: Option<&str>, session: &SessionId) -> Result<Vec<&'a Run>> {
    let chosen = Run::latest(
        runs.iter().filter(|run| run.is_scanned() && run.id.starts_with(wanted.unwrap_or(""))),
    );
    match wanted {
        _ if !chosen.is_empty() => Ok(chosen),
        Some(id) => Err(Error::refused(format!("session {session} has no run {}", clip(id, 60)))
            .hint("`agentlog replay --type run_started` lists its runs")),
        None => Err(Error::refused(format!("session {session} has no run to execute"))
            .hint("only what `agentlog run` recorded can be executed")),
    }
}

pub(super) fn execute(
    args: &ExecuteArgs,
    session: &SessionId,
    json: bool,
    context: &mut Context<'_>,
) -> Result<()> {
    let Context { store, out, .. } = context;
    let view = OpenSession::open_uncached(store, store.history(session)?)?;
    warnings::of_trust(*out, &view);
    let runs = Run::all(&view)?;
    let chosen = chosen(&runs, args.run.as_deref(), session)?;
    let recorded = chosen.iter().map(|run| Recorded::of(store, &view, run, args.python.clone()));
    let recorded = recorded.collect::<Result<Vec<_>>>()?;
    confirm(out, &recorded, args.yes)?;
    let mut results = Vec::new();
    for (run, recorded) in chosen.iter().zip(&recorded) {
        out.note(format_args!(
            "executing the recorded code of {} (`{}`) in a scratch folder",
            run.id,
            recorded.line()
        ));
        let result = reproduce(store, session, &run.id, &recorded.python)?;
        for (path, problem) in result.left_out.iter().take(10) {
            out.warn(format_args!("the input {path} {problem}"));
        }
        for name in result.masked.iter().take(10) {
            out.warn(format_args!(
                "{name} had a secret masked, and was used with the mask in its place"
            ));
        }
        result
            .faults
            .iter()
            .for_each(|fault| out.warn(format_args!("the capture is degraded: {fault}")));
        if !json {
            print(out, &result)?;
        }
        results.push(result);
    }
    let failures = results.iter().filter(|result| !result.reproduced).count();
    if json {
        out.json(&serde_json::json!({ "reproduced": failures == 0, "runs": results }))?;
    }
    match failures {
        0 => Ok(()),
        _ => Err(Error::refused(format!("{} did not reproduce", counted(failures, "run")))),
    }
}

fn print(out: &mut Output, result: &Reproduction) -> Result<()> {
    let id = out.paint.with(BOLD, clip(&result.run_id, 60));
    let hash =
        |hash: Option<EventHash>| hash.map_or(String::new(), |it| format!(" ({})", it.short()));
    if result.reproduced {
        writeln!(
            out,
            "{id}: every step reproduced ({} compared)",
            counted(result.compared, "step")
        )?;
    } else if let Some(step) = &result.first_difference {
        writeln!(
            out,
            "{id}: the first step that differs is {}{}",
            clip(&step.name, 60),
            hash(step.a)
        )?;
        change::print(out, step, "  ")?;
    } else if let Some(step) = &result.missing {
        writeln!(
            out,
            "{id}: the step {}{} did not happen again",
            clip(&step.name, 60),
            hash(step.hash)
        )?;
    } else if let Some(step) = &result.extra {
        writeln!(out, "{id}: the step {} is not in the record", clip(&step.name, 60))?;
    } else if let [Some(recorded), Some(now)] = result.exit_codes {
        writeln!(out, "{id}: no step differs; the exit code was {recorded}, and is now {now}")?;
    }
    if result.reproduced && result.not_compared > 0 {
        writeln!(
            out,
            "  {} inside others had no counterpart, as past a limit or after a retry",
            counted(result.not_compared, "recorded step")
        )?;
    }
    Ok(())
}
