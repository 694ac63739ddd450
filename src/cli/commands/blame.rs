//! `agentlog blame`

use std::path::PathBuf;

use crate::cli::args::{JsonArg, ScopeArgs};
use crate::cli::context::Context;
use crate::cli::output::{DIM, Output};
use crate::cli::render::blame::print_steps;
use crate::error::Result;
use crate::ops::blame::{Blame, BlameRequest, BlamedLine, LineMatch, LineRange, blame};
use crate::text::{clean_except, counted, number};

/// The width of a short hash, a mark and a state.
const STEP_WIDTH: usize = 12 + 2 + 11;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A file of text
    file: PathBuf,
    /// Only these lines, such as 5, 5,9 or 5,+3; may be repeated
    #[arg(short = 'L', long, value_name = "RANGE")]
    lines: Vec<LineRange>,
    /// Read the file from this Git commit [default: from the disk]
    #[arg(long, value_name = "COMMIT")]
    rev: Option<String>,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = BlameRequest {
        file: args.file.clone(),
        lines: args.lines.clone(),
        revision: args.rev.clone(),
        filter: args.scope.filter()?,
        preferred: None,
    };
    let (found, remarks) = context.call_holding_remarks(|ops| blame(ops, &request))?;
    match args.format.json {
        true => context.out.json(&found)?,
        false => print(context.out, &found)?,
    }
    remarks.pass_on(context.out);
    Ok(())
}

fn print(out: &mut Output, found: &Blame) -> Result<()> {
    let paint = out.paint;
    let is_reformatted = |line: &BlamedLine| line.matched == Some(LineMatch::Reformatted);
    let width = found.lines.last().map_or(0, |last| last.line.to_string().len());
    for line in &found.lines {
        let step = match line.hash.zip(line.state) {
            Some((hash, state)) => {
                let mark = if is_reformatted(line) { '~' } else { ' ' };
                format!(
                    "{}{mark} {}",
                    paint.hash(hash),
                    paint.state(state, format_args!("{:11}", state.name()))
                )
            }
            None => paint.with(DIM, format_args!("{:STEP_WIDTH$}", "-")),
        };
        let number = paint.with(DIM, format_args!("{:>width$}", line.line));
        let row = format!("{step} {number}  {}", clean_except(&line.text, &['\t']));
        writeln!(out, "{}", row.trim_end())?;
    }
    print_steps(out, &found.steps)?;
    let with_step = found.lines.iter().filter(|line| line.hash.is_some()).count() as u64;
    writeln!(
        out,
        "\nA recorded step wrote {} of {}.",
        number(with_step),
        counted(found.lines.len(), "line")
    )?;
    if found.lines.iter().any(is_reformatted) {
        writeln!(out, "A line with ~ has since been indented or aligned differently.")?;
    }
    Ok(())
}
