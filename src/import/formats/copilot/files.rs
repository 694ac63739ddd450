//! Recognises Copilot CLI's files, and says where they are kept.

use std::path::Path;

use crate::event::Timestamp;
use crate::import::file::{Format, TranscriptFile, stem};
use crate::import::formats::common::related::folder_of;
use crate::import::formats::common::session_records::Headers;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, ProjectHint, UserFolders};

pub(super) static FORMAT: Format = Format {
    has_unmarked_copies: true,
    has_all_text: true,
    ..Format::with_file_tools("copilot-cli")
};

pub(super) static HEADERS: Headers =
    Headers { format: &FORMAT, marker: "\"session.start\"", session_of, describe };

const UUID_LENGTH: usize = 36;

pub(super) fn locations(folders: &UserFolders) -> Vec<Location> {
    let path = folders.variable_or("COPILOT_HOME", ".copilot").join("session-state");
    // A session's folder also holds whatever files the agent saved there.
    let is_transcript = |path: &Path| {
        let is_at_top = path.parent().is_some_and(|folder| folder.ends_with("session-state"));
        path.ends_with("events.jsonl")
            || (is_at_top && path.extension().is_some_and(|it| it == "jsonl"))
    };
    vec![Location { path, max_depth: 2, is_transcript }]
}

/// Describes the file at `path`, if `record` starts a session, or is a prompt of one that has lost
/// its start.
pub(super) fn detect(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    describe(path, record).or_else(|| {
        let is_prompt = record.kind() == "user.message" && record.has("data") && record.has("id");
        if !is_prompt || stem(path) != "events" {
            return None;
        }
        let session = stem(&folder_of(path)?);
        let file = TranscriptFile::new(path, &FORMAT, Some(session), record);
        Some(TranscriptFile { is_tentative: true, ..file })
    })
}

fn session_of(record: &RawObject<'_>) -> Option<String> {
    (record.kind() == "session.start").then(|| record.object("data").name("sessionId"))?
}

fn describe(path: &Path, start: &RawObject<'_>) -> Option<TranscriptFile> {
    let mut file = TranscriptFile::new(path, &FORMAT, Some(session_of(start)?), start);
    let data = start.object("data");
    // Copilot Chat in VS Code writes the same events, but for other tools, and without their output.
    if data.has("vscodeVersion") {
        return None;
    }
    let context = data.object("context");
    // A fork is a copy of the file, in which this event keeps its id and gets a new `startTime`.
    file.family = start.name("id").filter(|id| id.len() == UUID_LENGTH);
    file.started = data.name("startTime").and_then(|time| Timestamp::parse(&time)).or(file.started);
    file.client_version = data.name("copilotVersion");
    file.commit =
        context.name("headCommit").filter(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
    file.project = context.string("cwd").map(ProjectHint::Folder);
    Some(file)
}
