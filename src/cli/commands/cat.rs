//! `agentlog cat`

use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::error::Result;
use crate::ops::cat::{CatRequest, cat};
use crate::text::clean_except;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The event
    #[arg(value_name = "REF")]
    reference: String,
    /// The item, such as `prompt`, `input` or `output`, or a file that the step read or wrote; not needed if there is only one
    name: Option<String>,
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = CatRequest {
        session: args.session.choice()?,
        reference: args.reference.clone(),
        name: args.name.clone(),
    };
    let item = cat(&mut context.ops(), &request)?;
    let out = &mut *context.out;
    if args.format.json {
        return out.json(&item);
    }
    if out.is_terminal {
        let text = String::from_utf8_lossy(&item.bytes);
        writeln!(out, "{}", clean_except(text.strip_suffix('\n').unwrap_or(&text), &['\n', '\t']))?;
    } else {
        out.write_all(&item.bytes)?;
    }
    if item.copy {
        out.warn("it was erased, and this is its copy, with _ERASED_ in place of some text");
    }
    if item.masked {
        out.warn("a secret in it was masked, so these are not the exact bytes");
    }
    Ok(())
}
