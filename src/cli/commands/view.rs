//! `agentlog view`

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use super::serve::{parse_address, url_of};
use crate::cli::args::SessionArg;
use crate::cli::context::Context;
use crate::cli::output;
use crate::error::Result;
use crate::ops::viewer::{FileContents, ViewerFileRequest, first_session, write_file};
use crate::serve::http::{self, Access, ServerSettings, Token};
use crate::serve::viewer::write_part;
use crate::text::{counted, number};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Start at the list of all sessions, and not at the current one
    #[arg(long, conflicts_with_all = ["output", "session"])]
    all: bool,
    /// Write the session to one HTML file, which opens with no server
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["listen", "no_open", "read_only"])]
    output: Option<PathBuf>,
    /// With -o: include prompts, code, outputs and all other content
    #[arg(long)]
    content: bool,
    /// Listen on this address, or on this port of loopback [default: any free port]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// Allow no verdict and no fork from the page
    #[arg(long)]
    read_only: bool,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if let Some(path) = &args.output {
        return export(args, path, context);
    }
    if args.content {
        output::warn(
            "--content does nothing without -o: the page shows all the content that the store has",
        );
    }
    let session = first_session(&mut context.ops(), &args.session.choice()?)?.filter(|_| !args.all);
    let Context { handle: store, out, .. } = context;
    let address = args.listen.map_or_else(|| parse_address("0"), Ok)?;
    let (listener, secret) = (http::listen(address)?, Token::fresh()?);
    let and_session = session.map_or(String::new(), |session| format!("&session={session}"));
    let link = format!("{}/#token={secret}{and_session}", url_of(&listener)?);
    let token = Some(Token::of(&secret)?);
    let (write, read) = if args.read_only { (None, token) } else { (token, None) };
    let access = Access { write, read, hosts: Vec::new(), is_loopback: address.ip().is_loopback() };
    let settings = ServerSettings {
        access,
        max_body: 1 << 20,
        max_requests: 256,
        trace_wait: None,
        may_erase: false,
        // Any other link may be meant for someone who should see the store, and no more.
        shows_project_files: address.ip().is_loopback() && !args.read_only,
        warn: output::warn,
    };
    http::serve(store, listener, settings, || {
        writeln!(out, "{link}")?;
        let is_open = !args.no_open && open::that_detached(&link).is_ok();
        out.note(match is_open {
            true => "opening that link in your browser; Ctrl-C stops",
            false => "open that link in a browser; Ctrl-C stops",
        });
        out.flush()
    })
}

fn export(args: &Args, path: &Path, context: &mut Context<'_>) -> Result<()> {
    let request = ViewerFileRequest {
        session: args.session.choice()?,
        path: path.to_owned(),
        with_content: args.content,
    };
    let (session, contents) = write_file(&mut context.ops(), &request, write_part)?;
    let holds = content_held(&contents, args.content);
    context.out.note(format_args!("wrote {session} to {}, {holds}", path.display()));
    if contents.included == 0 && !contents.text_fields.is_empty() {
        let fields: Vec<_> = contents.text_fields.iter().map(String::as_str).collect();
        let more = if contents.has_more_text_fields { ", and more" } else { "" };
        context.out.note(format_args!(
            "it still has the log's own text, such as names and paths, in the fields {}{more}",
            fields.join(", ")
        ));
    }
    Ok(())
}

/// Says how much content the file holds.
fn content_held(contents: &FileContents, was_asked_for: bool) -> String {
    let FileContents { included, shortened, absent, .. } = *contents;
    match included {
        0 if was_asked_for => "without content, since the store has none for it".to_owned(),
        0 => "without content; --content adds what the store has".to_owned(),
        _ if shortened + absent == 0 => "with its content".to_owned(),
        _ => format!(
            "with some of its content: {} whole, {} in part, and {} not at all",
            counted(included - shortened, "item"),
            number(shortened),
            number(absent)
        ),
    }
}
