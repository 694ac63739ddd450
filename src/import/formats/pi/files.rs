//! Recognises Pi's files, and says where they are kept.

use std::path::Path;

use walkdir::WalkDir;

use crate::import::file::{Format, SubagentFile, TranscriptFile};
use crate::import::formats::common::related::{add_files_of_sessions, folder_of};
use crate::import::formats::common::session_records::Headers;
use crate::import::input::json::RawObject;
use crate::import::location::{Location, ProjectHint, UserFolders};
use crate::import::report::ImportReport;

pub(super) static FORMAT: Format =
    Format { has_unmarked_copies: true, has_all_text: true, ..Format::with_file_tools("pi") };

pub(super) static HEADERS: Headers =
    Headers { format: &FORMAT, marker: "\"session\"", session_of, describe };

const SUBAGENT_FILE: &str = "session.jsonl";

pub(super) fn locations(folders: &UserFolders) -> Vec<Location> {
    let usual = folders.variable_or("PI_CODING_AGENT_DIR", ".pi/agent").join("sessions");
    let is_transcript = |path: &Path| path.extension().is_some_and(|it| it == "jsonl");
    let paths = folders.variable("PI_CODING_AGENT_SESSION_DIR").into_iter().chain([usual]);
    paths.map(|path| Location { path, max_depth: 2, is_transcript }).collect()
}

/// Describes the file at `path`, if `record` is Pi's header, or a message that has lost its header.
pub(super) fn detect(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    describe(path, record).or_else(|| {
        let is_message = record.kind() == "message"
            && ["id", "parentId"].iter().all(|field| record.has(field))
            && ["role", "timestamp"].iter().all(|field| record.object("message").has(field));
        let session = is_message.then(|| session_in_name(&path.to_string_lossy()))?;
        let file = TranscriptFile::new(path, &FORMAT, Some(session), record);
        Some(TranscriptFile { is_tentative: true, ..file })
    })
}

fn session_of(record: &RawObject<'_>) -> Option<String> {
    let is_header = record.kind() == "session" && record.has("cwd") && record.has("timestamp");
    record.name("id").filter(|_| is_header)
}

fn describe(path: &Path, header: &RawObject<'_>) -> Option<TranscriptFile> {
    let mut file = TranscriptFile::new(path, &FORMAT, Some(session_of(header)?), header);
    let parent = header.string("parentSession").or_else(|| header.string("branchedFrom"));
    file.forked_from = parent.map(|parent| session_in_name(&parent));
    file.is_copy = file.forked_from.is_some();
    file.project = header.string("cwd").map(ProjectHint::Folder);
    // A subagent that starts with a copy of its parent's history is a fork, like any such copy.
    match parent_session(path).filter(|_| !file.is_copy) {
        Some(parent) => {
            let id = std::mem::replace(&mut file.session, parent);
            file.subagent = Some(SubagentFile { id, ..SubagentFile::default() });
        }
        None => file.family = family_of(&file),
    }
    Some(file)
}

/// The session that has the file at `path` as a subagent's: `<time>_<id>/<run>/run-0/session.jsonl`.
fn parent_session(path: &Path) -> Option<String> {
    let folder = folder_of(path).filter(|_| path.ends_with(SUBAGENT_FILE))?;
    let name = folder.ancestors().nth(2)?.file_name()?.to_str()?;
    name.split_once("Z_").map(|(_, id)| id.to_owned())
}

/// Adds to `files` the subagents in the folder that has each session's name.
pub(super) fn add_subagents(files: &mut Vec<TranscriptFile>, report: &mut ImportReport) {
    let candidates = |file: &TranscriptFile| {
        let folder = WalkDir::new(file.path.with_extension("")).min_depth(3).max_depth(3);
        let entries = folder.sort_by_file_name().into_iter().flatten();
        let own = entries.filter(|it| it.file_type().is_file() && it.file_name() == SUBAGENT_FILE);
        own.map(walkdir::DirEntry::into_path).collect()
    };
    add_files_of_sessions(files, &FORMAT, candidates, describe, report);
}

/// The id in a path that ends in `<time>_<id>.jsonl`. The path may be another system's.
fn session_in_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).trim_end_matches(".jsonl");
    name.split_once("Z_").map_or(name, |(_, id)| id).to_owned()
}

/// The time and the id of a session's first entry, which its forks copy.
fn family_of(file: &TranscriptFile) -> Option<String> {
    let mut records = HEADERS.open(file).ok()?;
    let mut records = std::iter::from_fn(|| records.next(&mut ImportReport::default()).ok()?);
    records.find(|record| session_of(&record.fields()).is_some())?;
    let first = records.next()?;
    let first = first.fields();
    let id = first.name("id").filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    // Only version 1 has no ids. One that Pi did not make may be shared by unrelated sessions.
    if id.is_none() && first.has("id") {
        return None;
    }
    Some(format!("pi-{}{}", first.time()?.millis(), id.unwrap_or_default()))
}
