use std::num::NonZeroU32;

use serde_json::json;

use crate::analysis::map;
use crate::cli::render::map as render;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::ops::warnings;
use crate::session::OpenSession;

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
    #[command(flatten)]
    json: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let view = OpenSession::open(&context.store, &context.session(&args.session)?)?;
    let Context { out, .. } = context;
    let trust = view.trust()?;
    warnings::of_trust(*out, &view);
    let map = map(&view, &trust, args.depth.get(), args.statements)?;
    match if args.json.json { Format::Json } else { args.format } {
        Format::Json => out.json(&json!({
            "session_id": view.id(), "runs": map.runs, "nodes": map.nodes, "edges": map.edges
        })),
        Format::Dot => render::dot(out, &map),
        Format::Mermaid => render::mermaid(out, &map),
        Format::Text => {
            render::text(out, &map)?;
            if map.nodes.is_empty() {
                out.note("there is no live step to show, besides any statements");
            } else if map.nodes.iter().any(|node| node.folded > 0) {
                out.hint(format_args!(
                    "--depth {} opens the folded steps",
                    args.depth.saturating_add(1)
                ));
            }
            Ok(())
        }
    }
}
