//! `agentlog export`

use std::io::BufWriter;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;

use crate::cli::args::{FilterArgs, KeyArg, SessionArg};
use crate::cli::context::Context;
use crate::error::{Error, Result};
use crate::ops::agent_trace::{AgentTraceRequest, export_agent_trace};
use crate::ops::export::{
    ExportDestination, ExportFormat, ExportParquetRequest, ExportRequest, export, export_parquet,
};
use crate::ops::report::{SessionsReportRequest, report_on_sessions};
use crate::ops::{self, SessionFilter};
use crate::text::{clean_except, counted, decode};

const PARQUET: &str = "parquet";
const REPORT: &str = "report";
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
    /// For report: cover every session, or all that the flags below leave
    #[arg(long, conflicts_with_all = ["session", "subject", "key"])]
    all: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let filter = SessionFilter { session: args.session.session.clone(), ..args.filter.filter()? };
    if args.format == AGENT_TRACE && !args.all {
        return run_agent_trace(args, filter, context);
    }
    if args.all || filter.needs_description() {
        if args.format != REPORT || args.subject.is_some() || args.key.key.is_some() {
            return Err(Error::usage(
                "only report covers many sessions, and it then takes no REF or --key",
            ));
        }
        let request = SessionsReportRequest { filter, with_content: args.content };
        return write_out(args, context, |ops, to| report_on_sessions(ops, &request, to));
    }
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
    write_out(args, context, |ops, to| export(ops, &request, to).map(drop))
}

/// Has `write` write to the file that was named, or else to standard output.
fn write_out(
    args: &Args,
    context: &mut Context<'_>,
    write: impl FnOnce(&mut ops::Context<'_>, ExportDestination<'_>) -> Result<()>,
) -> Result<()> {
    if let Some(path) = &args.output {
        write(&mut context.ops(), ExportDestination::File(path))?;
        context.out.note(format_args!("wrote {}", path.display()));
        Ok(())
    } else if context.out.is_terminal {
        // Recorded text may hold control characters, which a terminal would act on.
        let mut bytes = Vec::new();
        write(&mut context.ops(), ExportDestination::Writer(&mut bytes))?;
        let text = decode(&bytes).replace("\r\n", "\n");
        write!(context.out, "{}", clean_except(&text, &['\n']))
    } else {
        context.call_reading_then_printing(|ops, out| {
            // An exporter writes many small pieces, and each use of the shared output has a cost.
            write(ops, ExportDestination::Writer(&mut BufWriter::with_capacity(64 << 10, out)))
        })
    }
}

fn run_agent_trace(args: &Args, filter: SessionFilter, context: &mut Context<'_>) -> Result<()> {
    let has_other_options = args.content || args.key.key.is_some();
    let Some(subject) = args.subject.clone().filter(|_| !has_other_options) else {
        return Err(Error::usage(
            "agent-trace needs a FILE or a COMMIT, and takes no --content or --key",
        ));
    };
    let (request, mut bytes) = (AgentTraceRequest { subject, filter }, Vec::new());
    let destination = match &args.output {
        Some(path) => ExportDestination::File(path),
        None => ExportDestination::Writer(&mut bytes),
    };
    export_agent_trace(&mut context.ops(), &request, destination)?;
    if let Some(path) = &args.output {
        context.out.note(format_args!("wrote {}", path.display()));
    }
    decode(&bytes).lines().try_for_each(|line| context.out.json_line(line))
}

fn run_parquet(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let has_other_options = args.subject.is_some() || args.content || args.key.key.is_some();
    let Some(folder) = args.output.clone().filter(|_| !has_other_options) else {
        return Err(Error::usage("parquet needs -o DIR, and takes no REF, --content or --key"));
    };
    let request = ExportParquetRequest { session: args.session.choice()?.named().cloned(), folder };
    let exported = export_parquet(&mut context.ops(), &request)?;
    let printed = writeln!(
        context.out,
        "Exported {}; {} of {} had changed",
        counted(exported.new_events, "new event"),
        exported.changed_sessions,
        counted(exported.sessions, "session")
    );
    context.out.conclude(printed, exported.failures)
}
