//! `agentlog export`

use std::io::{self, BufWriter};
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;

use crate::cli::args::{KeyArg, SessionArg};
use crate::cli::context::Context;
use crate::error::{Error, Result};
use crate::ops::SessionFilter;
use crate::ops::agent_trace::{AgentTraceRequest, export_agent_trace};
use crate::ops::export::{
    ExportDestination, ExportFormat, ExportParquetRequest, ExportRequest, export, export_parquet,
};
use crate::text::{clean_except, counted, decode};

const PARQUET: &str = "parquet";
const AGENT_TRACE: &str = "agent-trace";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The format; `report` is an audit report in Markdown, `parquet` is tables of the whole store, and `agent-trace` says who wrote the lines of a file or a commit
    #[arg(value_parser = PossibleValuesParser::new(ExportFormat::all().map(ExportFormat::name).chain([PARQUET, AGENT_TRACE])))]
    format: String,
    /// Export only the lineage of this step, file or table; for agent-trace, a file or a commit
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
    if args.format == AGENT_TRACE {
        return run_agent_trace(args, context);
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

fn run_agent_trace(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let has_other_options = args.content || args.key.key.is_some();
    let Some(subject) = args.subject.clone().filter(|_| !has_other_options) else {
        return Err(Error::usage(
            "agent-trace needs a FILE or a COMMIT, and takes no --content or --key",
        ));
    };
    let filter =
        SessionFilter { session: args.session.session.clone(), ..SessionFilter::default() };
    let (request, mut bytes) = (AgentTraceRequest { subject, filter }, Vec::new());
    let destination = match &args.output {
        Some(path) => ExportDestination::File(path),
        None => ExportDestination::Writer(&mut bytes),
    };
    export_agent_trace(&mut context.ops(), &request, destination)?;
    decode(&bytes).lines().try_for_each(|line| context.out.json_line(line))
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
