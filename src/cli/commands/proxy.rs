//! `agentlog proxy`

use std::collections::BTreeMap;

use super::continuing::ContinueArgs;
use super::run::{RecordingArgs, own_exit_code};
use crate::cli::args::JsonArg;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::render::progress::print_progress;
use crate::error::Result;
use crate::ops::proxy::{ProxyRequest, proxy};
use crate::text::shell_word;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    recording: RecordingArgs,
    /// Listen on this port of 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    continuing: ContinueArgs,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = ProxyRequest {
        session: args.recording.session()?,
        port: args.port.unwrap_or(0),
        options: args.recording.options(),
        continuing: args.continuing.request(),
    };
    let is_dry_run = request.continuing.as_ref().is_some_and(|request| request.dry_run);
    let exit_code = context.call_printing(|ops, out| {
        let ready = &mut |variables: &[(&str, String)]| {
            print_variables(&mut out.get(), variables, args.format.json)
        };
        proxy(ops, &request, ready, &mut |progress| {
            print_progress(&mut out.get(), progress, is_dry_run)
        })
    })?;
    context.out.exit_code = own_exit_code(exit_code);
    Ok(())
}

fn print_variables(out: &mut Output, variables: &[(&str, String)], json: bool) -> Result<()> {
    if json {
        out.json(&serde_json::json!({ "variables": variables.iter().cloned().collect::<BTreeMap<_, _>>() }))?;
    } else {
        for (name, value) in variables {
            writeln!(out, "export {name}={}", shell_word(value))?;
        }
    }
    out.flush()?;
    out.note("start your program with these variables; Ctrl-C ends the recording");
    Ok(())
}
