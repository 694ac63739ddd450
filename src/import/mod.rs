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
mod handover;
pub(crate) mod hook;
mod item;
mod ledger;
mod live;
mod mini;
mod otlp;
mod raw;
mod records;
mod sink;
mod skim;
mod survey;
mod swe;
mod target;
#[cfg(test)]
mod tests;
mod trace;
mod transcript;
mod turns;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

pub(crate) use self::cut::Cut;
pub(crate) use self::handover::{Handover, client_of, cut_transcript, hand_over};
pub(crate) use self::live::Client;
pub(crate) use self::otlp::{file_waiting_traces, receive_traces};
pub(crate) use self::records::{Records, is_compressed, open_input};
use self::survey::{Format, Group};
use self::target::Importer;
pub(crate) use self::target::session_named;
use self::turns::{Turns, in_parallel};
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
    /// Where in `sessions` each is.
    #[serde(skip)]
    places: foldhash::HashMap<SessionId, usize>,
}

const MAX_PROBLEMS: usize = 1000;

impl Report {
    fn add(&mut self, new: Imported) {
        let place = *self.places.entry(new.session_id.clone()).or_insert(self.sessions.len());
        match self.sessions.get_mut(place) {
            Some(old) => {
                old.new_events += new.new_events;
                old.new_steps += new.new_steps;
                old.content_added += new.content_added;
            }
            None => self.sessions.push(new),
        }
    }

    fn absorb(&mut self, part: Self) {
        part.sessions.into_iter().for_each(|session| self.add(session));
        self.problems.extend(part.problems.into_iter().take(MAX_PROBLEMS - self.problems.len()));
        self.problem_count += part.problem_count;
        self.failures.extend(part.failures);
    }

    fn problem(&mut self, file: &Path, line: Option<u64>, message: impl ToString) {
        self.problem_count += 1;
        if self.problems.len() < MAX_PROBLEMS {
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
    // Each new session would otherwise become the current one, at the cost of two syncs.
    let mut quiet = store.reopen();
    quiet.keep_current();
    let importer = Importer::new(&quiet, config.masker, report.content_kept);
    let (turns, has_store_failed) = (Turns::default(), AtomicBool::new(false));
    let work = |number, group: &Group| {
        let (mut importer, mut report) = (importer.in_turn(turns.take(number)), Report::default());
        if !has_store_failed.load(Ordering::Relaxed)
            && let Err(error) = import_group(&mut importer, group, &mut report)
        {
            has_store_failed.fetch_or(error.kind() == ErrorKind::Io, Ordering::Relaxed);
            report.failures.push(error.at(group.first().path.display()));
        }
        report
    };
    let (mut done, of) = (0, groups.iter().map(Group::len).sum());
    let heaviest = groups.iter().map(Group::weight).max().unwrap_or(0);
    in_parallel(&groups, heaviest, work, |group, part| {
        report.absorb(part);
        done += group.len();
        progress(Progress::Importing { done, of });
    });
    if let Some(last) = report.sessions.iter().rfind(|imported| imported.created) {
        report.failures.extend(store.set_current(&last.session_id).err());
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
        Format::MiniSweAgent => mini::import(importer, group.first(), report),
        Format::Atif => document::import(importer, group.first(), report, atif::parse),
        Format::SweAgent => document::import(importer, group.first(), report, swe::parse),
    }
}

/// Said when the subagent is imported, and by every command that shows its states.
pub(crate) fn unlinked_warning(agent: &str) -> String {
    format!(
        "subagent {agent} was imported apart from its parent, so a fault in one may not taint the other; importing both at once, into a new store, links them"
    )
}
