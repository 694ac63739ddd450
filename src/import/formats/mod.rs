//! One importer for each format.
//!
//! To add a format, implement [`Importer`] in a file of its own, and list it in [`IMPORTERS`].

mod aider;
mod atif;
pub(super) mod claude;
mod cline;
pub(super) mod codex;
mod codex_exec;
mod common;
mod conversation;
mod copilot;
mod cursor;
mod gemini_cli;
mod messages;
mod mini_swe_agent;
mod opencode;
pub(super) mod otlp;
mod pi;
mod swe_agent;
mod trace_events;
mod unsupported;

use std::cell::Cell;
use std::path::Path;

pub(super) use self::common::refusals::is_refusal;
pub(super) use self::unsupported::unsupported_format;
use super::file::TranscriptFile;
use super::importer::Importer;
use super::input::records::read_start;
use crate::error::Result;

/// Every importer. A record is in the format of the first that detects it, and files are imported
/// in this order, so a format that can make another's file redundant comes before that other.
pub(super) const IMPORTERS: &[&dyn Importer] = &[
    &copilot::CopilotCli,
    &pi::Pi,
    &claude::ClaudeCode,
    &claude::ClaudeStream,
    &codex::Codex,
    &codex_exec::CodexExec,
    &opencode::OpenCode,
    &gemini_cli::GeminiCli,
    &cursor::Cursor,
    &cline::Cline,
    &aider::Aider,
    &trace_events::TraceEvents,
    &otlp::Otlp,
    &atif::Atif,
    &swe_agent::SweAgent,
    &mini_swe_agent::MiniSweAgent,
    &messages::Messages,
];

/// The formats as users know them, for a hint.
pub(super) const KNOWN_FORMATS: &str = "Claude Code, Codex, Copilot CLI, Gemini CLI, OpenCode, Pi, \
    Cline, Aider, Cursor, SWE-agent, mini-swe-agent, ATIF, OTLP/JSON, events.jsonl, and lists of \
    OpenAI or Anthropic messages";

/// Describes each session in the file at `path`. `None` if it is in no known format.
pub(super) fn sessions_in(path: &Path) -> Result<Option<Vec<TranscriptFile>>> {
    let start = read_start(path)?;
    match IMPORTERS.iter().find_map(|importer| importer.detect_file(path, &start)) {
        Some(sessions) => sessions.map(Some),
        None => Ok(identify(path)?.map(|file| vec![file])),
    }
}

/// Tells the format of a file of JSON from its first records. `None` if it is in no known format.
pub(super) fn identify(path: &Path) -> Result<Option<TranscriptFile>> {
    let (is_lookalike, is_past_first) = (Cell::new(false), Cell::new(false));
    let file = TranscriptFile::identify(path, |path, record| {
        is_lookalike.set(is_lookalike.get() || unsupported::is_lookalike(record));
        let is_first = !is_past_first.replace(true);
        let mut importers = IMPORTERS.iter().filter(|it| is_first || !it.is_told_by_first_record());
        importers.find_map(|importer| importer.detect(path, record))
    })?;
    Ok(file.filter(|_| !is_lookalike.get()))
}
