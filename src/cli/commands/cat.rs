use serde_json::json;

use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::session::Item;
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
    let (view, seq) = context.resolve(&args.session, &args.reference)?;
    let Context { store, out, .. } = context;
    let found = Item::named(&view, seq, args.name.as_deref())?;
    let (bytes, name, item) = (found.bytes(store, &view, seq)?, &found.name, found.reference);
    let text = String::from_utf8_lossy(&bytes);
    if args.format.json {
        return out.json(&json!({ "name": name, "id": item.id, "size": item.size, "masked": item.masked, "text": text }));
    }
    match out.is_terminal {
        true => writeln!(
            out,
            "{}",
            clean_except(text.strip_suffix('\n').unwrap_or(&text), &['\n', '\t'])
        )?,
        false => out.write_all(&bytes)?,
    }
    if item.masked {
        out.warn("a secret in it was masked, so these are not the exact bytes");
    }
    Ok(())
}
