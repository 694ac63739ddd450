//! Imports the transcripts that agents write for themselves.
//!
//! Each file is [`survey`]ed for its format and session. The format's parser then reads it from the
//! start and hands [`item::Item`]s to a [`sink::Sink`], which drops those that the log already has.
//! So nothing but the log remembers what was imported, and a file that grew adds only its new part.

#[path = "formats/atif/mod.rs"]
mod atif;
#[path = "formats/claude/mod.rs"]
mod claude;
#[path = "formats/codex/mod.rs"]
mod codex;
#[path = "resume/cut.rs"]
mod cut;
#[path = "formats/common/trajectory.rs"]
mod document;
#[path = "formats/codex_exec.rs"]
mod exec;
#[path = "resume/handover.rs"]
mod handover;
pub(crate) mod hook;
#[path = "output/event.rs"]
mod item;
#[path = "output/ledger.rs"]
mod ledger;
#[path = "hook/recorder.rs"]
mod live;
#[path = "formats/mini_swe_agent.rs"]
mod mini;
#[path = "formats/otlp/mod.rs"]
mod otlp;
#[path = "input/json.rs"]
mod raw;
#[path = "input/records.rs"]
mod records;
mod report;
#[path = "output/sink.rs"]
mod sink;
#[path = "input/skim.rs"]
mod skim;
#[path = "plan.rs"]
mod survey;
#[path = "formats/swe_agent.rs"]
mod swe;
#[path = "output/destination.rs"]
mod target;
#[cfg(test)]
mod tests;
#[path = "formats/trace_events.rs"]
mod trace;
#[path = "input/transcript.rs"]
mod transcript;
#[path = "parallel.rs"]
mod turns;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use self::cut::Cut;
pub(crate) use self::handover::{Handover, client_of, cut_transcript, hand_over};
pub(crate) use self::import_paths as import; // LEGACY
pub(crate) use self::live::Client;
pub(crate) use self::otlp::TraceFiling as Report; // LEGACY
pub(crate) use self::otlp::{file_waiting_traces, receive_traces};
pub(crate) use self::records::{Records, is_compressed, open_input};
pub(crate) use self::report::{ImportReport, ImportedSession, unlinked_warning};
use self::survey::{Format, Group};
use self::target::Importer;
pub(crate) use self::target::session_named;
use self::turns::{Turns, in_parallel};
use crate::error::{ErrorKind, Result};
use crate::store::Store;

#[derive(Clone, Copy)]
pub(crate) enum ImportProgress {
    /// This many files have been looked at.
    Searching {
        files: u64,
    },
    Importing {
        done: u64,
        total: u64,
    },
}

/// Imports the files, and the transcripts in the folders, at `paths`.
pub(crate) fn import_paths(
    store: &Store,
    paths: &[PathBuf],
    keep_content: bool,
    progress: &mut dyn FnMut(ImportProgress),
) -> Result<ImportReport> {
    let config = store.config()?;
    let mut report =
        ImportReport { content_kept: keep_content || config.content, ..ImportReport::default() };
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
        let (mut importer, mut report) =
            (importer.in_turn(turns.take(number)), ImportReport::default());
        if !has_store_failed.load(Ordering::Relaxed)
            && let Err(error) = import_group(&mut importer, group, &mut report)
        {
            has_store_failed.fetch_or(error.kind() == ErrorKind::Io, Ordering::Relaxed);
            report.fail(&group.first().path, error.at(group.first().path.display()));
        }
        report
    };
    let (mut done, of) = (0, groups.iter().map(Group::len).sum());
    let heaviest = groups.iter().map(Group::weight).max().unwrap_or(0);
    in_parallel(&groups, heaviest, work, |group, part| {
        report.append(part);
        done += group.len();
        progress(ImportProgress::Importing { done, total: of });
    });
    report.merge_repeated_sessions();
    if let Some(last) = report.sessions.iter().rfind(|imported| imported.created)
        && let Err(error) = store.set_current(&last.session_id)
    {
        report.fail(store.root(), error);
    }
    Ok(report)
}

fn import_group(
    importer: &mut Importer<'_>,
    group: &Group,
    report: &mut ImportReport,
) -> Result<()> {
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
