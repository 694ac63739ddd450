use std::collections::BTreeMap;
use std::io::Write;

use serde_json::json;

use crate::cli::render::content::HOW_TO_KEEP;
use crate::cli::render::text::clean_except;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::{Error, Result, excerpt};
use crate::store::Stored;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The event
    #[arg(value_name = "REF")]
    reference: String,
    /// The item, such as `prompt`, `input` or `output`; not needed if there is only one
    name: Option<String>,
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let (view, seq) = context.resolve(&args.session, &args.reference)?;
    let Context { store, out } = context;
    let (events, short) = (view.with_amendments(seq)?, view.graph.hash(seq).short());
    // A later amendment's item replaces an earlier one of the same name.
    let mut items = BTreeMap::new();
    items.extend(events.iter().flat_map(|event| event.get().content()));
    let chosen = match &args.name {
        Some(name) => items.get_key_value(name.as_str()),
        None => items.first_key_value().filter(|_| items.len() == 1),
    };
    let Some((name, item)) = chosen else {
        let names = items.keys().map(|name| excerpt(name)).take(20).collect::<Vec<_>>().join(", ");
        return Err(match &args.name {
            _ if items.is_empty() => Error::refused(format!("{short} has no content")),
            Some(name) => Error::refused(format!("{short} has no content `{}`", excerpt(name)))
                .hint(format!("it has: {names}")),
            None => Error::refused(format!("{short} has several items of content"))
                .hint(format!("name one of: {names}")),
        });
    };
    let bytes = match store.content().read(item)? {
        Stored::Present(bytes) => bytes,
        Stored::Erased => {
            return Err(Error::refused(format!("`{name}` of {short} was erased"))
                .hint("`agentlog replay --type content_erased` says by whom, and why"));
        }
        Stored::NotKept => {
            return Err(
                Error::refused(format!("`{name}` of {short} was not kept")).hint(HOW_TO_KEEP)
            );
        }
        Stored::Missing => {
            return Err(Error::damaged(format!("`{name}` of {short} is missing or corrupt"))
                .hint(HOW_TO_KEEP));
        }
    };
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
