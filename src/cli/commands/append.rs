//! `agentlog append`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use crate::cli::args::SessionArg;
use crate::cli::context::Context;
use crate::cli::output::{Output, ignore_closed_pipe};
use crate::error::Result;
use crate::event::EventHash;
use crate::ops::append::{AppendInput, AppendRequest, ExpectedHead, append};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The input; it may be compressed with gzip or zstd [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    session: SessionArg,
    /// Refuse if the session's head is another; `none` expects a new session
    #[arg(long, value_name = "HASH")]
    expect_head: Option<ExpectedHead>,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let file = args.file.clone().filter(|file| file != "-");
    if file.is_none() && io::stdin().is_terminal() {
        context.out.note("reading events from the terminal, one JSON object a line; Ctrl-D ends");
    }
    let input = file.map_or_else(|| AppendInput::Stream(Box::new(io::stdin())), AppendInput::File);
    let request = AppendRequest {
        session: args.session.choice()?.named().cloned(),
        expect_head: args.expect_head,
        is_watched: context.out.is_terminal,
    };
    context.call_printing(|ops, out| {
        append(ops, input, &request, &mut |hashes| acknowledge(&mut out.get(), hashes))
    })
}

/// Prints `hashes`. A closed pipe is no error, since the rest of the input must still be appended.
fn acknowledge(out: &mut Output, hashes: &[EventHash]) -> Result<()> {
    let mut print = || {
        for hash in hashes {
            out.write_all(hash.hex().as_bytes())?;
            out.write_all(b"\n")?;
        }
        out.flush()
    };
    ignore_closed_pipe(print())
}
