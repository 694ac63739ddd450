//! `agentlog serve`

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use crate::cli::args::{JsonArg, parse_duration, variable};
use crate::cli::context::Context;
use crate::cli::output;
use crate::error::{Error, Result};
use crate::ops::sessions::require_settings;
use crate::ops::{parse_size, read_text};
use crate::serve::http::{self, Access, ServerSettings, Token};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Listen on this address, or on this port of loopback; port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4318", value_parser = parse_address)]
    listen: SocketAddr,
    /// Take the token from this file [default: $AGENTLOG_TOKEN, or a new one]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Take the read-only token from this file [default: $AGENTLOG_READ_TOKEN, or a new one]
    #[arg(long, value_name = "FILE")]
    read_token_file: Option<PathBuf>,
    /// Answer to this host name too, as behind a proxy
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Let the token that may write also erase text, which cannot be undone
    #[arg(long)]
    allow_erase: bool,
    /// Refuse a body that is larger, packed or unpacked; at most 128M
    #[arg(long, value_name = "SIZE", default_value = "16M", value_parser = parse_body_size)]
    max_body: usize,
    /// Answer 503 past this many requests at once, or this many followers
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    max_requests: u16,
    /// File an unfinished trace once it has been silent this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_duration)]
    trace_wait: Duration,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn parse_address(text: &str) -> Result<SocketAddr> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    address.map_err(|_| Error::usage("write a port, or an address such as 127.0.0.1:4318"))
}

fn parse_body_size(text: &str) -> Result<usize> {
    let size = Some(parse_size(text)?).filter(|size| (1..=128 << 20).contains(size));
    size.map(|size| size as usize).ok_or_else(|| Error::usage("the size is 1 to 128M"))
}

/// Where a client on this machine finds it. Warns if others can too.
pub(super) fn url_of(listener: &TcpListener) -> Result<String> {
    let found = listener.local_addr();
    let mut address = found.map_err(|cause| Error::io("find", "the port".as_ref(), cause))?;
    if !address.ip().is_loopback() {
        output::warn(
            "other machines can reach it, and nothing is encrypted; put a TLS proxy in front",
        );
    }
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    Ok(format!("http://{address}"))
}

/// The token, and its text if it is new. One that was given is never printed.
fn token(file: Option<&Path>, name: &str) -> Result<(Token, Option<String>)> {
    let (text, place) = match (file, variable(name)) {
        (Some(file), _) => (read_text(file, 1 << 10)?, file.display().to_string()),
        (None, Some(text)) => (text.display().to_string(), name.to_owned()),
        (None, None) => return Token::fresh().and_then(|text| Ok((Token::of(&text)?, Some(text)))),
    };
    Ok((Token::of(text.trim()).map_err(|error| error.at(place))?, None))
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let (write, new_write) = token(args.token_file.as_deref(), "AGENTLOG_TOKEN")?;
    let (read, new_read) = token(args.read_token_file.as_deref(), "AGENTLOG_READ_TOKEN")?;
    if write == read {
        return Err(Error::refused("the read-only token is the same as the one that may write"));
    }
    require_settings(&mut context.ops())?;
    let Context { handle: store, out, .. } = context;
    let listener = http::listen(args.listen)?;
    let url = url_of(&listener)?;
    let settings = ServerSettings {
        access: Access {
            write: Some(write),
            read: Some(read),
            hosts: args.allow_host.clone(),
            is_loopback: args.listen.ip().is_loopback(),
        },
        max_body: args.max_body,
        max_requests: args.max_requests.into(),
        trace_wait: Some(args.trace_wait),
        may_erase: args.allow_erase,
        shows_project_files: false,
        warn: output::warn,
    };
    http::serve(store, listener, settings, || {
        if args.format.json {
            out.json(&json!({ "url": url, "token": new_write, "read_token": new_read }))?;
            return out.flush();
        }
        let viewer = new_read.as_ref().map(|token| format!("{url}/#token={token}"));
        let lines = [
            ("API", Some(format!("{url}/v1"))),
            ("OTLP traces", Some(format!("{url}/v1/traces"))),
            ("Token", new_write),
            ("Read-only token", new_read),
            ("Viewer", viewer),
        ];
        for (label, text) in lines.into_iter().filter_map(|(label, text)| Some((label, text?))) {
            writeln!(out, "{label:16} {text}")?;
        }
        out.note(format_args!("serving {}; Ctrl-C stops", store.folder().display()));
        out.flush()
    })
}
