//! The task folders of the extension before 4.0, and of the CLI before 3.0.
//!
//! `ui_messages.json` has what the user saw: each request with its time and tokens, the prompts and
//! the errors. `api_conversation_history.json` has what the model saw and said. Either can be read
//! alone. [`shown`] and [`history`] parse them, [`requests`] joins the two, and [`reader`] makes
//! the steps.

mod history;
mod reader;
mod requests;
mod results;
mod shown;
mod tools;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{FORMAT, read_details, time_of};
use crate::error::Result;
use crate::import::file::{FileGroup, TranscriptFile};
use crate::import::formats::conversation::Conversation;
use crate::import::formats::unsupported::is_roo_request;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::location::ProjectHint;
use crate::import::output::destination::Destination;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// The names of the file of shown messages, with the current one first.
const SHOWN_FILES: [&str; 2] = ["ui_messages.json", "claude_messages.json"];
const HISTORY_FILE: &str = "api_conversation_history.json";
const METADATA_FILE: &str = "task_metadata.json";
/// The session of a history that has neither a folder's name nor a time to go by.
const UNNAMED: &str = "cline-task";

/// Whether `path` is the one file that stands for its task's folder.
pub(super) fn is_main_file(path: &Path) -> bool {
    is_shown_file(path) || (path.ends_with(HISTORY_FILE) && shown_file_beside(path).is_none())
}

fn is_shown_file(path: &Path) -> bool {
    SHOWN_FILES.iter().any(|name| path.ends_with(name))
}

fn shown_file_beside(path: &Path) -> Option<PathBuf> {
    SHOWN_FILES.iter().map(|name| path.with_file_name(name)).find(|path| path.is_file())
}

fn is_shown_message(record: &RawObject<'_>) -> bool {
    let kind = record.kind();
    ["say", "ask"].contains(&&*kind) && record.string(&kind).is_some() && record.has("ts")
}

/// Describes the task that the file at `path` belongs to, if `record` is of either of its files.
pub(super) fn detect(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    if is_shown_message(record) {
        return describe(path);
    }
    record.get("role")?;
    let opens_task =
        |text: String| text.starts_with("<task>") && text.contains("<environment_details>");
    if path.ends_with(HISTORY_FILE) {
        let shown = shown_file_beside(path).filter(|shown| !first_records(shown).is_empty());
        describe(shown.as_deref().unwrap_or(path))
    } else {
        record.text("content").is_some_and(opens_task).then(|| describe(path))?
    }
}

/// The first few records of a file. The import itself reports those that cannot be read.
fn first_records(path: &Path) -> Vec<JsonRecord> {
    const MAX_RECORDS: usize = 12;
    let Ok(mut records) = TranscriptReader::open(path) else { return Vec::new() };
    let mut flaws = ImportReport::default();
    std::iter::from_fn(|| records.next(&mut flaws).ok().flatten()).take(MAX_RECORDS).collect()
}

fn describe(path: &Path) -> Option<TranscriptFile> {
    let start = first_records(path);
    let first = start.first()?.fields();
    let whole_path = std::path::absolute(path).ok()?;
    if is_of_other_extension(&whole_path, &start) {
        return None;
    }
    let is_in_folder = is_shown_file(path) || path.ends_with(HISTORY_FILE);
    let began = first.count("ts").map(|time| time.to_string());
    let id = whole_path.parent().and_then(task_id).filter(|_| is_in_folder).or(began.clone());
    let session = id.map_or(UNNAMED.to_owned(), |id| format!("{UNNAMED}-{id}"));
    let metadata = if is_in_folder {
        read_details(&path.with_file_name(METADATA_FILE))
    } else {
        String::new()
    };
    let environments = RawObject::in_text(&metadata).items("environment_history");
    let request = |record: &JsonRecord| {
        let fields = record.fields();
        let shown = || RawObject::in_text(&fields.string("text")?).string("request");
        fields.text("content").or_else(shown)
    };
    let folder =
        start.iter().find_map(|it| results::working_folder(&request(it)?).map(str::to_owned));
    let side_files = [HISTORY_FILE, METADATA_FILE].map(|name| path.with_file_name(name));
    Some(TranscriptFile {
        started: time_of(&first),
        family: began.filter(|_| is_shown_message(&first)).map(|time| format!("task.{time}")),
        client_version: environments.first().and_then(|it| it.object().name("cline_version")),
        project: folder.map(ProjectHint::Folder),
        refers_to: side_files.into_iter().filter(|side| is_in_folder && side != path).collect(),
        is_bare_list: true,
        ..TranscriptFile::at(path, &FORMAT, Some(session))
    })
}

/// Whether the task is of Roo Code or Kilo Code, which keep files of these names but have other tools.
fn is_of_other_extension(path: &Path, start: &[JsonRecord]) -> bool {
    let is_their_folder = |part: &OsStr| {
        let name = part.to_string_lossy().to_lowercase();
        name.starts_with("rooveterinaryinc.") || name.starts_with("kilocode.")
    };
    path.iter().any(is_their_folder) || start.iter().any(|record| is_roo_request(&record.fields()))
}

/// The name of `folder`, if that is a task's id: the time at which it began, in milliseconds.
fn task_id(folder: &Path) -> Option<String> {
    let name = folder.file_name()?.to_str()?;
    (name.len() == 13 && name.bytes().all(|byte| byte.is_ascii_digit())).then(|| name.to_owned())
}

pub(super) fn import(
    destination: &Destination<'_>,
    group: &FileGroup,
    report: &mut ImportReport,
) -> Result<()> {
    if group.first().session != UNNAMED {
        return destination.import_session(group, read, report);
    }
    group.all().try_for_each(|file| {
        read_task(file, None, report)?.import_without_id(destination, file.clone(), report)
    })
}

/// Gives `sink` the events of a task. Of several copies of it, the largest is the latest.
fn read(group: &FileGroup, sink: &mut SessionSink<'_>, report: &mut ImportReport) -> Result<()> {
    let size = |file: &&TranscriptFile| {
        let paths = [&file.path].into_iter().chain(&file.refers_to);
        paths.filter_map(|path| Some(path.metadata().ok()?.len())).sum::<u64>()
    };
    let file = group.all().max_by_key(size).unwrap_or(group.first());
    read_task(file, Some(sink), report)?.write_to(sink, report)
}

fn read_task(
    file: &TranscriptFile,
    sink: Option<&SessionSink<'_>>,
    report: &mut ImportReport,
) -> Result<Conversation> {
    let side_file =
        |name| file.refers_to.iter().find(|path| path.ends_with(name) && path.is_file());
    let mut shown = read_records(&file.path, report)?;
    let history = match side_file(HISTORY_FILE) {
        _ if shown.first().is_some_and(|it| it.fields().has("role")) => std::mem::take(&mut shown),
        Some(path) => read_records(path, report)?,
        None => Vec::new(),
    };
    let metadata = side_file(METADATA_FILE).map(|path| read_details(path)).unwrap_or_default();
    Ok(reader::read(&shown, &history, &RawObject::in_text(&metadata), sink))
}

fn read_records(path: &Path, report: &mut ImportReport) -> Result<Vec<JsonRecord>> {
    let mut records = TranscriptReader::open(path)?;
    std::iter::from_fn(|| records.next(report).transpose()).collect()
}
