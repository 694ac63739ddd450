//! `agentlog proxy`

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use super::continuing::ContinueArgs;
use super::run::RecordingArgs;
use super::serve::parse_address;
use crate::cli::args::JsonArg;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::render::progress::ProgressPrinter;
use crate::error::{Error, Result};
use crate::ops::proxy::{ProxyRequest, proxy};
use crate::text::shell_word;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    recording: RecordingArgs,
    /// Listen on this port of 127.0.0.1, the only address that it takes [default: any free port]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_loopback_port)]
    listen: Option<u16>,
    #[command(flatten)]
    continuing: ContinueArgs,
    #[command(flatten)]
    format: JsonArg,
}

fn parse_loopback_port(text: &str) -> Result<u16> {
    let address = Some(parse_address(text)?).filter(|address| address.ip() == Ipv4Addr::LOCALHOST);
    address
        .map(|address| address.port())
        .ok_or_else(|| Error::usage("the proxy listens only on 127.0.0.1"))
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = ProxyRequest {
        session: args.recording.session()?,
        port: args.listen.unwrap_or(0),
        options: args.recording.options(),
        continuing: args.continuing.request(),
    };
    let mut printer = ProgressPrinter::new(request.continuing.as_ref(), args.format.json);
    let exit_code = context.call_printing(|ops, out| {
        let ready = &mut |variables: &[(&str, String)]| {
            print_variables(&mut out.get(), variables, args.format.json)
        };
        proxy(ops, &request, ready, &mut |progress| printer.print(&mut out.get(), progress))
    })?;
    printer.finish(context.out, exit_code)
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
