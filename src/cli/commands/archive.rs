use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use crate::cli::meter::reading;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::{Error, Result};
use crate::governance::{Fate, Retention, archive_old};
use crate::ops::warnings;
use crate::session::OpenSession;
use crate::store;
use crate::text::{clean, counted, shell_word};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Write to this file [default: SESSION.tar.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave out prompts, outputs and all other content, and the salts that would let it be guessed
    #[arg(long)]
    no_content: bool,
    /// Move every ended session whose last event is this old, such as 7d, to the store's archive
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration, conflicts_with_all = ["session", "output"])]
    older_than: Option<Duration>,
    /// With --older-than, also move sessions that never recorded their end, as transcripts do not
    #[arg(long, requires = "older_than")]
    unended: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if let Some(age) = args.older_than {
        return move_old(args, age, context);
    }
    let session = context.session(&args.session)?;
    let path = args.output.clone().unwrap_or_else(|| format!("{session}.tar.gz").into());
    check_destination(&path, context.store.root())?;
    let mut history = context.store.history(&session)?;
    if !history.ancestors().is_empty() || context.store.config()?.policy.is_some() {
        let mut view = OpenSession::open(&context.store, &session)?;
        let copied = view.record_pending(&context.store)?;
        warnings::of_copied(context.out, &view, &copied);
        history = view.history;
    }
    let Context { store, out, .. } = context;
    let manifest = reading("archiving", None, || store.archive(&history, &path, !args.no_content))?;
    if !args.no_content {
        store.note_copy(&session, &path);
    }
    let name = path.display().to_string();
    if args.format.json {
        return out.json(&json!({ "path": name, "head": history.head(), "manifest": manifest }));
    }
    let (events, sessions) =
        (counted(history.len(), "event"), counted(manifest.sessions.len(), "session"));
    writeln!(
        out,
        "Wrote {}: {events} from {sessions}, and {} of content",
        clean(&name),
        counted(manifest.content_present, "item")
    )?;
    writeln!(out, "Head: {}", history.head())?;
    out.hint(format_args!("send the head by another route; `agentlog verify {} --expect HEAD` then shows that this is that history", shell_word(&name)));
    Ok(())
}

/// An archive may replace an earlier one, but nothing else.
fn check_destination(path: &Path, store: &Path) -> Result<()> {
    if path.as_os_str() == "-" || path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(Error::refused(format!("{} is not a regular file", path.display()))
            .hint("an archive is read back and verified, so give -o the name of a file"));
    }
    if let Some(folder) = path.parent().filter(|folder| *folder != "" && !folder.is_dir()) {
        return Err(Error::refused(format!("there is no folder {}", folder.display())));
    }
    let real = path.canonicalize().ok();
    let in_store =
        real.zip(store.canonicalize().ok()).is_some_and(|(real, store)| real.starts_with(store));
    let mut magic = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(2).read_to_end(&mut magic));
    if in_store || !matches!(magic[..], [] | [0x1f, 0x8b]) {
        return Err(Error::refused(format!(
            "{} exists, and is not an archive to replace",
            path.display()
        ))
        .hint("give -o another name"));
    }
    Ok(())
}

fn move_old(
    args: &Args,
    age: Duration,
    Context { store, out, .. }: &mut Context<'_>,
) -> Result<()> {
    let age_ms = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
    let retention = Retention {
        now: store::now(),
        age_ms,
        unended: args.unended,
        with_content: !args.no_content,
    };
    let (fates, failures) =
        archive_old(store, &retention, |view, copied| warnings::of_copied(*out, view, copied))?;
    if args.format.json {
        out.json(&json!({ "sessions": fates }))?;
        return out.fail_with(failures);
    }
    if fates.is_empty() {
        writeln!(out, "No session is that old.")?;
    }
    for old in &fates {
        let fate = match &old.fate {
            Fate::Moved { path } => format!("moved to {}", clean(path)),
            Fate::NotEnded => "kept: it has not ended".to_owned(),
            Fate::NeededByFork => "kept: a fork that stays needs it".to_owned(),
            Fate::InUse => "kept: it was written to meanwhile".to_owned(),
        };
        writeln!(out, "{}  {fate}", old.session_id)?;
    }
    if args.no_content {
        out.note("the archives hold no content, but the store still does, as other sessions may share it");
    }
    if fates.iter().any(|old| old.fate == Fate::NotEnded) {
        out.hint("--unended also moves sessions that never recorded their end");
    }
    out.fail_with(failures)
}
