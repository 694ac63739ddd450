//! Imports the transcripts that agents write for themselves.
//!
//! Each file is [`survey`]ed for its format and session. The format's parser then reads it from the
//! start and hands [`item::Item`]s to a [`sink::Sink`], which drops those that the log already has.
//! So nothing but the log remembers what was imported, and a file that grew adds only its new part.

mod atif;
mod claude;
mod codex;
mod cut;
mod document;
mod exec;
mod item;
mod ledger;
mod live;
mod mini;
mod otlp;
mod raw;
mod sink;
mod survey;
mod swe;
mod target;
#[cfg(test)]
mod tests;
mod trace;
mod transcript;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub(crate) use self::cut::Cut;
pub(crate) use self::item::SOURCE_RECORD;
pub(crate) use self::live::{Client, Gap, Live};
use self::survey::{Format, Group};
use self::target::Importer;
pub(crate) use self::target::session_named;
use crate::error::{Error, ErrorKind, Result};
use crate::event::SessionId;
use crate::store::Store;

/// What an import did to one session.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Imported {
    pub(crate) session_id: SessionId,
    pub(crate) format: &'static str,
    pub(crate) created: bool,
    /// The session that already held the start of this transcript, if it was made a fork of one.
    pub(crate) parent: Option<SessionId>,
    pub(crate) new_events: u64,
    pub(crate) new_steps: u64,
    /// Items of content that were stored for events imported earlier without it.
    pub(crate) content_added: u64,
}

/// Something that the user should know about a file. The import goes on.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Problem {
    pub(crate) file: String,
    pub(crate) line: Option<u64>,
    pub(crate) message: String,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Report {
    pub(crate) sessions: Vec<Imported>,
    pub(crate) content_kept: bool,
    /// The first of the problems.
    pub(crate) problems: Vec<Problem>,
    pub(crate) problem_count: u64,
    /// Files in a folder that are in no known format.
    pub(crate) skipped: Vec<String>,
    /// Transcripts that could not be imported, or only in part.
    #[serde(skip)]
    pub(crate) failures: Vec<Error>,
}

impl Report {
    fn problem(&mut self, file: &Path, line: Option<u64>, message: impl ToString) {
        const MAX_LISTED: usize = 1000;
        self.problem_count += 1;
        if self.problems.len() < MAX_LISTED {
            let (file, message) = (file.display().to_string(), message.to_string());
            self.problems.push(Problem { file, line, message });
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Progress {
    /// This many files have been looked at.
    Searching(u64),
    Importing {
        done: u64,
        of: u64,
    },
}

/// Imports the files, and the transcripts in the folders, at `paths`.
pub(crate) fn import(
    store: &Store,
    paths: &[PathBuf],
    keep_content: bool,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let config = store.config()?;
    let mut report = Report { content_kept: keep_content || config.content, ..Report::default() };
    let groups = survey::plan(paths, store.root(), &mut report, progress)?;
    if groups.is_empty() {
        return Ok(report);
    }
    let _lock = store.lock_imports()?;
    let mut importer = Importer::new(store, config.masker, report.content_kept);
    let (mut done, of) = (0, groups.iter().map(Group::len).sum());
    for group in groups {
        progress(Progress::Importing { done, of });
        done += group.len();
        if let Err(error) = import_group(&mut importer, &group, &mut report) {
            let store_failed = error.kind() == ErrorKind::Io;
            report.failures.push(error.at(group.first().path.display()));
            if store_failed {
                break;
            }
        }
    }
    Ok(report)
}

fn import_group(importer: &mut Importer<'_>, group: &Group, report: &mut Report) -> Result<()> {
    match group.first().format {
        Format::ClaudeCode => importer.run(group, report, claude::read),
        Format::Codex => importer.run(group, report, codex::read),
        Format::CodexExec => importer.run(group, report, exec::read),
        Format::TraceEvents => trace::import(importer, group, report),
        Format::Otlp => otlp::import(importer, group, report),
        Format::MiniSweAgent => mini::import(importer, group, report),
        Format::Atif => (group.transcripts())
            .try_for_each(|file| document::import_file(importer, file, report, atif::parse)),
        Format::SweAgent => (group.transcripts())
            .try_for_each(|file| document::import_file(importer, file, report, swe::parse)),
    }
}

/// Said when the subagent is imported, and by every command that shows its states.
pub(crate) fn unlinked_warning(agent: &str) -> String {
    format!(
        "subagent {agent} was imported apart from its parent, so a fault in one may not taint the other; importing both at once, into a new store, links them"
    )
}
