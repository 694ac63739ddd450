//! Recognises Cursor's transcripts. Only their paths say whose they are.
//!
//! `<dashed project>/agent-transcripts/` holds `<id>.txt`, `<id>.jsonl` or `<id>/<id>.jsonl`, and
//! `<id>/subagents/<subagent's id>.jsonl`.

use std::path::Path;

use super::entry::time_in;
use crate::import::file::{Format, SubagentFile, TranscriptFile, stem};
use crate::import::formats::common::related::{
    add_files_of_sessions, files_in, folder_of, is_uuid,
};
use crate::import::input::json::RawObject;
use crate::import::location::{Location, ProjectHint, UserFolders};
use crate::import::report::ImportReport;

pub(super) static FORMAT: Format = Format::with_file_tools("cursor");

const TRANSCRIPTS: &str = "agent-transcripts";

pub(super) fn locations(folders: &UserFolders) -> Vec<Location> {
    let path = folders.variable_or("CURSOR_DATA_DIR", ".cursor").join("projects");
    vec![Location { path, max_depth: 5, is_transcript }]
}

fn is_transcript(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl" || extension == "txt")
        && project_of(path).is_some()
}

/// The name of the project's folder, if `path` lies where Cursor puts transcripts.
fn project_of(path: &Path) -> Option<String> {
    let folder = folder_of(path)?;
    let transcripts = folder.ancestors().take(3).find(|folder| folder.ends_with(TRANSCRIPTS))?;
    Some(transcripts.parent()?.file_name().unwrap_or_default().display().to_string())
}

/// The session whose folder of subagents holds the file at `path`.
fn parent_session(path: &Path) -> Option<String> {
    let folder = folder_of(path).filter(|folder| folder.ends_with("subagents"))?;
    let name = stem(folder.parent()?);
    (is_uuid(&name) || project_of(path).is_some()).then_some(name)
}

/// Whether the file still has the name that Cursor gave it. A copy may be called anything.
pub(super) fn is_named_by_id(path: &Path) -> bool {
    is_uuid(&stem(path)) || project_of(path).is_some() || parent_session(path).is_some()
}

/// Describes the file at `path`, if `record` is a message in Cursor's wrapping.
pub(super) fn detect(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    let role = record.string("role")?;
    let message = record.object("message");
    let content = message.get("content").filter(|_| role == "user" || role == "assistant")?;
    // Other clients that wrap a message give the record a type, or the message its role.
    let is_cursors = !record.has("type") && !message.has("role") && content.is_array();
    (is_cursors || project_of(path).is_some()).then(|| describe(path, &content.text()))
}

/// Describes the file at `path`, if it starts as a transcript in the older form does.
pub(super) fn detect_text(path: &Path, start: &[u8]) -> Option<TranscriptFile> {
    const TAGS: [&str; 10] = [
        "<user_query>",
        "<user_info>",
        "<git_status>",
        "<agent_transcripts>",
        "<attached_files>",
        "<external_links>",
        "<image_files>",
        "<cursor_commands>",
        "<manually_attached_skills>",
        "<open_and_recently_viewed_files>",
    ];
    let is_tag = |line: &str| TAGS.iter().any(|tag| line.starts_with(tag));
    let start = is_text_form(start).then(|| String::from_utf8_lossy(start))?;
    (start.lines().any(is_tag) || project_of(path).is_some()).then(|| describe(path, &start))
}

/// Whether a transcript that starts with these bytes is text, and not JSON.
pub(super) fn is_text_form(start: &[u8]) -> bool {
    let first_line = start.trim_ascii_start().split(|byte| *byte == b'\n').next();
    first_line.is_some_and(|line| line.trim_ascii_end() == b"user:")
}

fn describe(path: &Path, first_message: &str) -> TranscriptFile {
    let parent = parent_session(path);
    let subagent = parent.is_some().then(|| SubagentFile { id: stem(path), ..Default::default() });
    TranscriptFile {
        subagent,
        started: time_in(first_message),
        project: project_of(path).map(ProjectHint::Dashed),
        ..TranscriptFile::at(path, &FORMAT, parent)
    }
}

/// Adds each transcript's subagents to `files`.
pub(super) fn add_subagents(files: &mut Vec<TranscriptFile>, report: &mut ImportReport) {
    let candidates = |file: &TranscriptFile| {
        let (Some(folder), id) = (folder_of(&file.path), stem(&file.path)) else {
            return Vec::new();
        };
        let own_folder = if folder.ends_with(&id) { folder } else { folder.join(id) };
        files_in(&own_folder.join("subagents"))
    };
    add_files_of_sessions(files, &FORMAT, candidates, detect, report);
}
