//! Recognises Claude Code's files, and finds the subagents that lie beside a transcript.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::event::Digest;
use crate::import::file::{Format, SubagentFile, TranscriptFile, stem};
use crate::import::formats::common::related::folder_of;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::TranscriptReader;
use crate::import::location::{Location, ProjectHint, UserFolders};
use crate::import::report::ImportReport;
use crate::store::read_start;
use crate::text::decode;

pub(in crate::import) static FORMAT: Format = Format {
    is_resumable: true,
    has_unmarked_copies: true,
    has_all_text: true,
    ..Format::with_file_tools("claude-code")
};

/// Where Claude Code keeps transcripts. Some of its versions used the second of its usual folders.
pub(super) fn locations(folders: &UserFolders) -> Vec<Location> {
    let usual = || [".claude", ".config/claude"].map(|name| folders.home.join(name)).to_vec();
    let roots = folders.variable("CLAUDE_CONFIG_DIR").map_or_else(usual, |root| vec![root]);
    let is_transcript = |path: &Path| {
        path.extension().is_some_and(|it| it == "jsonl") && !path.ends_with("journal.jsonl")
    };
    let location =
        |root: PathBuf| Location { path: root.join("projects"), max_depth: 7, is_transcript };
    roots.into_iter().map(location).collect()
}

/// Describes the file at `path`, if `record` is one of Claude Code's.
pub(super) fn detect(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    let kind = record.kind();
    let session = record.name("sessionId");
    if kind.is_empty() || (session.is_none() && !record.has("parentUuid")) {
        return None;
    }
    let mut file = TranscriptFile::new(path, &FORMAT, session, record);
    file.client_version = record.name("version");
    file.project = record.string("cwd").map(ProjectHint::Folder);
    // Only the first record of the conversation itself says whose it is.
    file.is_tentative = !matches!(kind.as_str(), "user" | "assistant");
    if file.is_tentative {
        return Some(file);
    }
    file.subagent = subagent_of(path, record);
    if file.subagent.is_some() {
        return Some(file);
    }
    file.family = record.name("uuid");
    file.forked_from = record.object("forkedFrom").name("sessionId");
    // A resumed session starts with records of the old one, but its file has the new one's name.
    let file_name = stem(path);
    if file.session != file_name && has_record_of_session(path, &file_name) {
        file.forked_from = Some(std::mem::replace(&mut file.session, file_name));
    }
    file.is_copy = file.forked_from.is_some() || record.has("sessionKind");
    Some(file)
}

/// Describes the subagent whose file is at `path`, if its `first` message is a subagent's.
fn subagent_of(path: &Path, first: &RawObject<'_>) -> Option<SubagentFile> {
    if !first.is_true("isSidechain") {
        return None;
    }
    let file_name = stem(path);
    let id =
        first.name("agentId").or_else(|| file_name.strip_prefix("agent-").map(str::to_owned))?;
    let meta =
        read_meta(&path.with_file_name(format!("{file_name}.meta.json"))).unwrap_or_default();
    let meta = RawObject::in_text(&meta);
    Some(SubagentFile {
        id,
        agent_type: meta.name("agentType"),
        call: meta.name("toolUseId"),
        prompt: prompt_digest(first),
        workflow: workflow_of(path),
    })
}

/// The run that an agent's file belongs to, if it lies in `workflows/<run>/`.
fn workflow_of(path: &Path) -> Option<String> {
    let folder = folder_of(path)?;
    folder.parent()?.ends_with("workflows").then(|| stem(&folder))
}

/// The digest of a record's message, by which a subagent's first prompt is matched to its call.
pub(super) fn prompt_digest(record: &RawObject<'_>) -> Option<Digest> {
    record.object("message").text("content").map(|text| Digest::of(text.as_bytes()))
}

/// The text of the small file that describes a subagent, if there is one.
fn read_meta(path: &Path) -> Option<String> {
    const MAX_BYTES: u64 = 1 << 20;
    // Opening a pipe would block.
    if !path.is_file() {
        return None;
    }
    Some(decode(&read_start(path, MAX_BYTES).ok()?).into_owned())
}

fn has_record_of_session(path: &Path, session: &str) -> bool {
    let Ok(mut reader) = TranscriptReader::open(path) else {
        return false;
    };
    let mut records = std::iter::from_fn(|| reader.next(&mut ImportReport::default()).ok()?);
    let session_id = memchr::memmem::Finder::new(session);
    records.any(|record| {
        session_id.find(record.json.as_bytes()).is_some()
            && record.fields().name("sessionId").is_some_and(|id| id == session)
    })
}

/// A folder in which to look for subagents' files.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SearchFolder {
    path: PathBuf,
    max_depth: usize,
}

/// Adds each transcript's subagents to `files`. Without them, their faults could not reach its steps.
///
/// They are called `agent-<id>.jsonl`, and lie beside it or under `<session>/subagents/`.
pub(super) fn add_subagents(files: &mut Vec<TranscriptFile>, report: &mut ImportReport) {
    let mut sessions_by_folder = BTreeMap::<SearchFolder, HashSet<String>>::new();
    for file in files.iter().filter(|file| *file.format == FORMAT && file.subagent.is_none()) {
        let parent = file.path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let parent = parent.unwrap_or(".".as_ref());
        let beside = SearchFolder { path: parent.to_owned(), max_depth: 1 };
        let under =
            SearchFolder { path: parent.join(stem(&file.path)).join("subagents"), max_depth: 4 };
        for folder in [beside, under] {
            sessions_by_folder.entry(folder).or_default().insert(file.session.clone());
        }
    }
    let mut known: HashSet<_> =
        files.iter().filter_map(|file| file.path.canonicalize().ok()).collect();
    for (folder, sessions) in sessions_by_folder {
        let walk = WalkDir::new(folder.path).max_depth(folder.max_depth).sort_by_file_name();
        for path in walk.into_iter().flatten().map(DirEntry::into_path) {
            let is_agent_file = stem(&path).starts_with("agent-") && path.is_file();
            if !is_agent_file || !path.canonicalize().is_ok_and(|real| known.insert(real)) {
                continue;
            }
            match TranscriptFile::identify(&path, detect) {
                Ok(Some(file)) if file.subagent.is_some() && sessions.contains(&file.session) => {
                    files.push(file);
                }
                Ok(_) => {}
                Err(error) => report.warn(&path, None, error),
            }
        }
    }
}
