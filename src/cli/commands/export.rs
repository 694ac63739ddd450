use std::path::PathBuf;

use clap::builder::PossibleValuesParser;

use super::why::find;
use crate::cli::destination::write_whole;
use crate::cli::keys::KeyArg;
use crate::cli::{Context, SessionArg};
use crate::error::{Error, Result};
use crate::export::{Export, Format};
use crate::ops::step::Found;
use crate::ops::warnings;
use crate::text::clean_except;

const PARQUET: &str = "parquet";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The format; `report` is an audit report in Markdown, and `parquet` is tables of the whole store
    #[arg(value_parser = PossibleValuesParser::new(Format::ALL.map(Format::name).into_iter().chain([PARQUET])))]
    format: String,
    /// Export only the lineage of this step, file or table
    #[arg(value_name = "REF|FILE")]
    subject: Option<String>,
    #[command(flatten)]
    session: SessionArg,
    /// Write to this file [default: standard output]; for parquet, add what is new to this folder
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Include prompts, outputs, private paths and all other content
    #[arg(long)]
    content: bool,
    #[command(flatten)]
    key: KeyArg,
}

#[cfg(feature = "parquet")]
fn run_parquet(args: &Args, Context { store, out, .. }: &mut Context<'_>) -> Result<()> {
    use crate::text::counted;
    let has_others = args.subject.is_some() || args.content || args.key.key.is_some();
    let folder = args.output.as_ref().filter(|_| !has_others);
    let folder = folder.ok_or_else(|| {
        Error::usage("parquet needs -o FOLDER, and takes no REF, --content or --key")
    })?;
    let mut meter = crate::cli::meter::Meter::new();
    let mut progress = |doing: &str, done, of| meter.show(doing, done, Some(of));
    let exported = crate::export::export_fleet(
        store,
        args.session.choice()?.named().cloned().as_ref(),
        folder,
        &mut progress,
    )?;
    drop(meter);
    let (events, all) =
        (counted(exported.new_events, "new event"), counted(exported.sessions, "session"));
    writeln!(out, "Exported {events}; {} of {all} had changed", exported.changed_sessions)?;
    out.fail_with(exported.failures)
}

#[cfg(not(feature = "parquet"))]
fn run_parquet(_: &Args, _: &mut Context<'_>) -> Result<()> {
    Err(Error::refused("this agentlog was built without the `parquet` feature"))
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let Some(format) = Format::ALL.into_iter().find(|format| format.name() == args.format) else {
        return run_parquet(args, context);
    };
    if args.key.key.is_some() && format != Format::InToto {
        return Err(Error::usage("only in-toto is signed, so only it takes --key"));
    }
    let key = (format == Format::InToto).then(|| args.key.require(&context.store)).transpose()?;
    let found =
        args.subject.as_deref().map(|subject| find(subject, &args.session, context)).transpose()?;
    let session = found
        .as_ref()
        .map_or_else(|| context.session(&args.session), |it| Ok(it.0.id().clone()))?;
    let Context { store, out, .. } = context;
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
    warnings::of_trust(*out, &export.view);
    let Some(path) = &args.output else {
        if !out.is_terminal {
            return export.write(format, key.as_ref(), out.stream());
        }
        let mut text = Vec::new();
        export.write(format, key.as_ref(), &mut text)?;
        let text = String::from_utf8_lossy(&text).replace("\r\n", "\n");
        return write!(out, "{}", clean_except(text.trim_start_matches('\u{feff}'), &['\n']));
    };
    write_whole(store, path, |file| export.write(format, key.as_ref(), file))?;
    if args.content {
        store.note_copy(&session, path);
    }
    Ok(())
}
