//! `agentlog export`

use std::io::{self, BufWriter};
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;

use crate::cli::args::{KeyArg, SessionArg};
use crate::cli::context::Context;
use crate::error::{Error, Result};
use crate::ops::export::{
    ExportDestination, ExportFormat, ExportParquetRequest, ExportRequest, export, export_parquet,
};
use crate::text::{clean_except, counted, decode};

const PARQUET: &str = "parquet";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The format; `report` is an audit report in Markdown, and `parquet` is tables of the whole store
    #[arg(value_parser = PossibleValuesParser::new(ExportFormat::all().map(ExportFormat::name).chain([PARQUET])))]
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

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if args.format == PARQUET {
        return run_parquet(args, context);
    }
    let request = ExportRequest {
        format: args.format.parse()?,
        session: args.session.choice()?,
        lineage_of: args.subject.clone(),
        with_content: args.content,
        key_file: args.key.key.clone(),
    };
    if let Some(path) = &args.output {
        export(&mut context.ops(), &request, ExportDestination::File(path))?;
    } else if context.out.is_terminal {
        // Recorded text may hold control characters, which a terminal would act on.
        let mut bytes = Vec::new();
        export(&mut context.ops(), &request, ExportDestination::Writer(&mut bytes))?;
        let text = decode(&bytes).replace("\r\n", "\n");
        write!(context.out, "{}", clean_except(&text, &['\n']))?;
    } else {
        // `context.out` is busy hearing the operation's remarks, so this has a buffer of its own.
        let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout());
        export(&mut context.ops(), &request, ExportDestination::Writer(&mut stdout))?;
    }
    Ok(())
}

fn run_parquet(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let has_other_options = args.subject.is_some() || args.content || args.key.key.is_some();
    let Some(folder) = args.output.clone().filter(|_| !has_other_options) else {
        return Err(Error::usage("parquet needs -o FOLDER, and takes no REF, --content or --key"));
    };
    let request = ExportParquetRequest { session: args.session.choice()?.named().cloned(), folder };
    let exported = export_parquet(&mut context.ops(), &request)?;
    writeln!(
        context.out,
        "Exported {}; {} of {} had changed",
        counted(exported.new_events, "new event"),
        exported.changed_sessions,
        counted(exported.sessions, "session")
    )?;
    context.out.fail_with(exported.failures)
}
