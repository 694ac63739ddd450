//! `agentlog graph`

use std::num::NonZeroU32;

use crate::analysis::StageGraph;
use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::render::graph as render;
use crate::error::Result;
use crate::ops::graph::{GraphRequest, graph};

// How to print the graph.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Dot,
    Mermaid,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// How to print it; `dot` is for Graphviz
    #[arg(long, value_enum, default_value = "text", conflicts_with = "json")]
    format: Format,
    /// Show calls down to this depth: 1 is the stages, 2 the calls inside them
    #[arg(long, value_name = "N", default_value = "1")]
    depth: NonZeroU32,
    /// Show every statement, and not only those that touch a file or table, or went wrong
    #[arg(long)]
    statements: bool,
    /// Show only what used this step or file, with the evidence
    #[arg(long, value_name = "REF|FILE", conflicts_with = "depth")]
    from: Option<String>,
    /// Show only what this step or file used; with --from, the path between the two
    #[arg(long, value_name = "REF|FILE", conflicts_with = "depth")]
    to: Option<String>,
    #[command(flatten)]
    json: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = GraphRequest {
        session: args.session.choice()?,
        depth: args.depth,
        all_statements: args.statements,
        from: args.from.clone(),
        to: args.to.clone(),
    };
    let answer = graph(&mut context.ops(), &request)?;
    let out = &mut *context.out;
    match if args.json.json { Format::Json } else { args.format } {
        Format::Text => print_text(out, &answer.graph, args.depth),
        Format::Json => out.json(&answer),
        Format::Dot => render::dot(out, &answer.graph),
        Format::Mermaid => render::mermaid(out, &answer.graph),
    }
}

fn print_text(out: &mut Output, graph: &StageGraph, depth: NonZeroU32) -> Result<()> {
    render::text(out, graph)?;
    if graph.nodes.is_empty() {
        out.note("there is no live step to show, besides any statements");
    } else if graph.is_path && graph.nodes.len() == 1 {
        out.note("no other step is linked to it, besides any statements and replies of a model");
        out.hint("--statements shows those too");
    } else if graph.nodes.iter().any(|node| node.folded > 0) {
        out.hint(format_args!("--depth {} opens the folded steps", depth.saturating_add(1)));
    }
    Ok(())
}
