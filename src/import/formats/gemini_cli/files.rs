//! Recognises Gemini CLI's chats, and finds the other files of a session.
//!
//! A project's folder holds `.project_root`, `chats/session-<time>-<start of id>.jsonl`, and
//! `chats/<id>/<subagent's id>.jsonl`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::Result;
use crate::event::Timestamp;
use crate::import::file::{Format, SubagentFile, TranscriptFile, stem};
use crate::import::formats::common::related::{
    add_files_of_sessions, files_in, folder_of, is_uuid,
};
use crate::import::formats::common::session_records::{Headers, SessionRecords};
use crate::import::input::json::RawObject;
use crate::import::input::records::read_text;
use crate::import::location::{Location, ProjectHint, UserFolders};
use crate::import::report::ImportReport;

pub(super) static FORMAT: Format = Format {
    has_all_text: true,
    // An edit is kept back until it has run, and may wait this long for a person to allow it.
    quiet_after: Duration::from_secs(3600),
    ..Format::with_file_tools("gemini-cli")
};

static HEADERS: Headers =
    Headers { format: &FORMAT, marker: "\"projectHash\"", session_of, describe };

/// The id of every chat of the server through which editors use the client.
const ID_OF_SERVER: &str = "a2a-server";
/// How the tasks of the built-in subagents start. Nothing else marks their chats in older versions.
const TASKS: [&str; 2] = [
    "Your task is to do a deep investigation of the codebase",
    "Your task is to answer the following question about Gemini CLI",
];

pub(super) fn locations(folders: &UserFolders) -> Vec<Location> {
    let home = folders.variable("GEMINI_CLI_HOME").unwrap_or_else(|| folders.home.clone());
    let location = |folder| Location { path: home.join(folder), max_depth: 4, is_transcript };
    // The second is used under the sandbox of macOS.
    [".gemini/tmp", ".cache/.gemini/tmp"].map(location).into()
}

fn is_transcript(path: &Path) -> bool {
    is_json(path) && path.ancestors().skip(1).take(2).any(|folder| folder.ends_with("chats"))
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json" || extension == "jsonl")
}

/// Describes the file at `path`, if `record` is the head of a chat, or one of the model's messages.
pub(super) fn detect(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    if record.kind() == "gemini" && record.has("id") && record.has("content") {
        return Some(TranscriptFile::new(path, &FORMAT, None, record));
    }
    describe(path, record)
}

/// The id of the chat that `record` starts, if it is a head.
fn session_of(record: &RawObject<'_>) -> Option<String> {
    let id = record.name("sessionId").filter(|_| record.name("projectHash").is_some())?;
    let start = || start_of(record).map_or(0, |time| time.millis());
    Some(if id == ID_OF_SERVER { format!("{id}-{}", start()) } else { id })
}

fn start_of(head: &RawObject<'_>) -> Option<Timestamp> {
    Timestamp::parse(&head.string("startTime")?)
}

/// Opens the records of the chat that `file` stands for, and none of another that was joined to it.
pub(super) fn open(file: &TranscriptFile) -> Result<SessionRecords> {
    let with_own_id = file.subagent.as_ref().filter(|_| parent_session(&file.path).is_some());
    HEADERS.open_session(&file.path, with_own_id.map_or(&file.session, |subagent| &subagent.id))
}

fn describe(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    let (id, hash) = (session_of(record)?, record.name("projectHash")?);
    // Qwen Code began as a copy of Gemini CLI, and its early chats differ only in this.
    let messages = record.items("messages");
    if messages.iter().any(|message| message.object().kind() == "qwen") {
        return None;
    }
    let mut file = TranscriptFile::at(path, &FORMAT, Some(id));
    file.started = start_of(record);
    file.project = Some(project_root(path).map_or(ProjectHint::Sha256(hash), ProjectHint::Folder));
    let start = file.started.map_or(0, |time| time.millis());
    let first_text = messages.first().and_then(|message| message.object().text("content"));
    let is_subagent = match record.string("kind") {
        Some(kind) => kind == "subagent",
        None => first_text.is_some_and(|text| TASKS.iter().any(|task| text.starts_with(task))),
    };
    if is_subagent && !file.session.starts_with(ID_OF_SERVER) {
        let id = match parent_session(path) {
            Some(parent) => std::mem::replace(&mut file.session, parent),
            // Some versions give a subagent its parent's id, and a file beside its parent's.
            None => start.to_string(),
        };
        file.subagent = Some(SubagentFile { id, ..SubagentFile::default() });
    }
    Some(file)
}

/// The session whose folder of subagents holds the file at `path`.
fn parent_session(path: &Path) -> Option<String> {
    let folder = folder_of(path)?;
    let name = folder.file_name()?.to_str()?;
    (is_uuid(name) || folder.parent()?.ends_with("chats")).then(|| name.to_owned())
}

/// The path that the client noted for the project whose chat is at `path`.
fn project_root(path: &Path) -> Option<String> {
    let folder = folder_of(path)?;
    let chats = folder.ancestors().take(2).find(|folder| folder.ends_with("chats"))?;
    let text = read_text(&chats.with_file_name(".project_root")).ok()?;
    text.lines().next().filter(|root| !root.is_empty()).map(str::to_owned)
}

/// Adds each chat's subagents to `files`, the other chats of its session, and any joined to its file.
///
/// A session has several if an older version compressed it, or a newer one resumed its document.
pub(super) fn add_related(files: &mut Vec<TranscriptFile>, report: &mut ImportReport) {
    HEADERS.add_later_sessions(files);
    let mut listings = HashMap::new();
    let candidates = |file: &TranscriptFile| {
        let Some(folder) = folder_of(&file.path) else { return Vec::new() };
        let beside = listings.entry(folder.clone()).or_insert_with(|| {
            let mut by_ending = HashMap::<String, Vec<PathBuf>>::new();
            for path in files_in(&folder) {
                by_ending.entry(last_word(&stem(&path)).to_owned()).or_default().push(path);
            }
            by_ending
        });
        let start_of_id = &file.session[..file.session.floor_char_boundary(8)];
        let is_one_of_many = file.session.starts_with(ID_OF_SERVER);
        let beside = beside.get(last_word(start_of_id)).filter(|_| !is_one_of_many);
        let mut paths = beside.cloned().unwrap_or_default();
        if file.session.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it)) {
            paths.extend(files_in(&folder.join(&file.session)));
        }
        paths.retain(|path| is_json(path));
        paths
    };
    add_files_of_sessions(files, &FORMAT, candidates, detect, report);
}

fn last_word(name: &str) -> &str {
    name.rsplit('-').next().unwrap_or(name)
}
