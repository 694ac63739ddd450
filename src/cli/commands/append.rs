use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use crate::cli::meter::Meter;
use crate::cli::output::Output;
use crate::cli::{Context, SessionArg};
use crate::error::{Result, nearest};
use crate::event::{EventHash, SessionId};
use crate::import::open_input;
use crate::ops::append::stream::{Progress, Request, append, repair_warnings};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The input; it may be compressed with gzip or zstd [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    session: SessionArg,
    /// Refuse if the session's head is another; `none` expects a new session
    #[arg(long, value_name = "HASH", value_parser = parse_head)]
    expect_head: Option<Head>,
}

#[derive(Clone, Copy)]
struct Head(Option<EventHash>);

fn parse_head(text: &str) -> Result<Head> {
    Some(text).filter(|text| *text != "none").map(str::parse).transpose().map(Head)
}

pub(super) fn run(args: &Args, Context { store, out, .. }: &mut Context<'_>) -> Result<()> {
    let file = args.file.as_ref().filter(|file| *file != "-");
    let input: Box<dyn Read + Send> = match file {
        Some(file) => Box::new(open_input(file)?),
        None => Box::new(io::stdin()),
    };
    if file.is_none() && io::stdin().is_terminal() {
        out.note("reading events from the terminal, one JSON object a line; Ctrl-D ends");
    }
    let request = Request {
        session: args.session.choice()?.named().cloned(),
        expect_head: args.expect_head.map(|head| head.0),
    };
    let unnamed = request.session.is_none();
    // Hashes on a terminal show progress themselves, and a pipe may stay open as long as its agent runs.
    let is_metered = file.is_some() && !out.is_terminal;
    let (mut meter, mut appended) = (Meter::new(), 0);
    append(store, input, request, |progress| {
        if !matches!(progress, Progress::Durable(_)) {
            meter.clear();
        }
        match progress {
            Progress::Durable(hashes) => {
                acknowledge(out, hashes)?;
                appended += hashes.len() as u64;
                if is_metered {
                    meter.show("appending events", appended, None);
                }
            }
            Progress::Started(session) => {
                let others = if unnamed { Vec::new() } else { store.sessions()? };
                match slip_for(session, &others) {
                    Some(near) => out.note(format_args!("started session {session}; did you mean {near}?")),
                    None if unnamed || out.is_terminal => out.note(format_args!("started session {session}")),
                    None => {}
                }
            }
            Progress::Repaired { session, leftovers } => {
                repair_warnings(session, leftovers).for_each(|it| out.warn(it));
            }
            Progress::Unreported(error) => out.warn(error),
            Progress::Redirected { line, named } => out.warn(format_args!(
                "line {line} names session {named}, but every line goes to the session that was chosen"
            )),
        }
        Ok(())
    })
}

/// An existing session that the new name may be a slip for. Numbered sessions are no slips.
fn slip_for<'a>(new: &SessionId, all: &'a [SessionId]) -> Option<&'a str> {
    let letters = |id: &str| id.replace(|character: char| character.is_ascii_digit(), "");
    let others =
        all.iter().map(SessionId::as_str).filter(|id| letters(id) != letters(new.as_str()));
    nearest(new.as_str(), others).filter(|near| near.len().min(new.as_str().len()) > 3)
}

/// If nobody is reading the hashes any more, the rest of the input must still be appended.
fn acknowledge(out: &mut Output, hashes: &[EventHash]) -> Result<()> {
    let mut print = || {
        for hash in hashes {
            out.write_all(hash.hex().as_bytes())?;
            out.write_all(b"\n")?;
        }
        out.flush()
    };
    print().or_else(|cause| {
        if cause.kind() == crate::error::ErrorKind::OutputClosed { Ok(()) } else { Err(cause) }
    })
}
