use std::io::Write;
use std::path::PathBuf;

use super::one_of;
use super::why::find;
use crate::audit::{Export, Format};
use crate::cli::destination::write_whole;
use crate::cli::keys::KeyArg;
use crate::cli::{Context, SessionArg};
use crate::error::{Error, Result};
use crate::report::step::Found;
use crate::report::text::clean_except;
use crate::report::warnings;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The format; `report` is an audit report in Markdown
    #[arg(value_parser = one_of(&Format::ALL, Format::name))]
    format: Format,
    /// Export only the lineage of this step, file or table
    #[arg(value_name = "REF|FILE")]
    subject: Option<String>,
    #[command(flatten)]
    session: SessionArg,
    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Include prompts, outputs, private paths and all other content
    #[arg(long)]
    content: bool,
    #[command(flatten)]
    key: KeyArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if args.key.key.is_some() && args.format != Format::InToto {
        return Err(Error::usage("only in-toto is signed, so only it takes --key"));
    }
    let key =
        (args.format == Format::InToto).then(|| args.key.require(&context.store)).transpose()?;
    let found =
        args.subject.as_deref().map(|subject| find(subject, &args.session, context)).transpose()?;
    let session = found
        .as_ref()
        .map_or_else(|| context.session(&args.session), |it| Ok(it.0.session().clone()))?;
    let Context { store, out } = context;
    let mut export = Export::of(store, &session, args.content)?;
    match found.map(|(_, found)| found) {
        Some(Found::Step(step)) => export.narrow_to(step, None),
        Some(Found::File(file)) => {
            if file.matches_disk == Some(false) {
                out.warn("the file on disk is not the one that was recorded, which this is about");
            }
            export.narrow_to(file.producer, Some(file.name));
        }
        None => {}
    }
    warnings::of_settled(*out, store, &export.view)?;
    let Some(path) = &args.output else {
        if !out.is_terminal {
            return export.write(args.format, key.as_ref(), &mut **out);
        }
        let mut text = Vec::new();
        export.write(args.format, key.as_ref(), &mut text)?;
        let text = String::from_utf8_lossy(&text).replace("\r\n", "\n");
        return Ok(write!(out, "{}", clean_except(text.trim_start_matches('\u{feff}'), &['\n']))?);
    };
    write_whole(store, path, |file| export.write(args.format, key.as_ref(), file))?;
    if args.content {
        store.note_copy(&session, path);
    }
    Ok(())
}
