//! The flags and parsers that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::ops::{SessionChoice, SessionFilter, parse_size};

// `-s SESSION`.
#[derive(Args)]
pub(super) struct SessionArg {
    /// Use this session [default: $AGENTLOG_SESSION, or the one last created]
    #[arg(short, long, value_name = "SESSION")]
    pub(super) session: Option<SessionId>,
}

impl SessionArg {
    /// The session that the flag names, or else the one that the environment does.
    pub(super) fn choice(&self) -> Result<SessionChoice> {
        let from_environment = || {
            let id = variable("AGENTLOG_SESSION").map(|id| id.display().to_string().parse());
            id.transpose().map_err(|error: Error| error.at("AGENTLOG_SESSION"))
        };
        let named = self.session.clone().map_or_else(from_environment, |id| Ok(Some(id)))?;
        Ok(named.map_or(SessionChoice::Current, SessionChoice::Preferred))
    }
}

// The flags that narrow a question about the whole store.
#[derive(Args)]
#[command(next_help_heading = "Which sessions")]
pub(super) struct FilterArgs {
    /// Only sessions that began in this folder or below it: `.`, a whole path, or a part such as its name
    #[arg(long, value_name = "DIR")]
    project: Option<String>,
    /// Only sessions that were on this Git branch
    #[arg(long)]
    branch: Option<String>,
    /// Only sessions of this client, such as claude-code, codex or gemini-cli
    #[arg(long)]
    client: Option<String>,
    /// Only from this time on: 2026-01-31, 2026-01, a time, or an age such as 7d; no zone means UTC
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Only up to this time; a day or a month counts to its end
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
}

impl FilterArgs {
    /// The ids of its flags, for a flag that cannot go with any of them.
    pub(super) const IDS: [&str; 5] = ["project", "branch", "client", "since", "until"];

    pub(super) fn filter(&self) -> Result<SessionFilter> {
        // A bare name is never a folder here, since the project may be on another machine.
        let project = |folder: &String| {
            match folder.split('/').next() {
            Some("." | "..") => (std::fs::canonicalize(folder)
                .map(|path| path.display().to_string()))
            .map_err(|cause| {
                Error::refused(format!("cannot find {folder}: {cause}"))
                    .hint("for a project that is not on this machine, give its name or its whole path")
                    .caused_by(cause)
            }),
            _ => Ok(folder.clone()),
        }
        };
        Ok(SessionFilter {
            session: None,
            project: self.project.as_ref().map(project).transpose()?,
            branch: self.branch.clone(),
            client: self.client.clone(),
            since: self.since.clone(),
            until: self.until.clone(),
        })
    }
}

// [`FilterArgs`], and `-s SESSION`. Flatten it last, since its heading holds for the flags after it.
#[derive(Args)]
#[command(next_help_heading = "Which sessions")]
pub(super) struct ScopeArgs {
    /// Only this session, with the history that it inherits [default: the whole store]
    #[arg(short, long, value_name = "SESSION")]
    session: Option<SessionId>,
    #[command(flatten)]
    others: FilterArgs,
}

impl ScopeArgs {
    pub(super) fn filter(&self) -> Result<SessionFilter> {
        Ok(SessionFilter { session: self.session.clone(), ..self.others.filter()? })
    }
}

// `--json`.
#[derive(Args)]
pub(super) struct JsonArg {
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

/// Parses one of `values` by its name, and lists the names in the help.
pub(super) fn one_of<T: Copy + Send + Sync + 'static>(
    values: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(values.iter().map(|value| name(*value))).try_map(move |text| {
        values.iter().copied().find(|value| name(*value) == text).ok_or("unknown value")
    })
}

/// Parses a length of time, such as `7d`.
pub(super) fn parse_duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text).map_err(|cause| {
        Error::usage("write a length of time, such as 5m, 12h or 7d").caused_by(cause)
    })
}

// `--max-size SIZE`, for a command that unpacks an archive.
#[derive(Args)]
pub(super) struct MaxSizeArg {
    /// Refuse an archive that unpacks to more than this many bytes; K, M, G and T are powers of 1024
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = parse_size)]
    pub(super) max_size: u64,
}

/// The value of an environment variable, unless it is empty.
pub(super) fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

// `--key FILE`, for a command that signs.
#[derive(Args)]
pub(super) struct KeyArg {
    /// Sign with this private key [default: `signing_key` in config.toml]
    #[arg(long, value_name = "FILE")]
    pub(super) key: Option<PathBuf>,
}
