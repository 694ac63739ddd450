//! Where OpenCode's files are, how each form is recognised, and which files belong together.

use std::io::Cursor;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::session::{Session, time_at, time_in};
use super::{documents, lines};
use crate::error::Result;
use crate::event::Timestamp;
use crate::import::file::{Format, SubagentFile, TranscriptFile, stem};
use crate::import::input::json::RawObject;
use crate::import::input::records::{read_start, read_text};
use crate::import::input::transcript::TranscriptReader;
use crate::import::location::{Location, ProjectHint, UserFolders};
use crate::import::report::ImportReport;

pub(super) static FORMAT: Format =
    Format { has_unmarked_copies: true, has_all_text: true, ..Format::with_file_tools("opencode") };

/// How many subagents deep a session is followed.
pub(super) const MAX_DEPTH: usize = 32;

/// What `opencode export` prints on stderr, which is often saved with its output.
const NOTICE: &str = "Exporting session";

/// Where OpenCode keeps its database, that of each other release channel, and its older files.
pub(super) fn locations(folders: &UserFolders) -> Vec<Location> {
    let root = folders.variable_or("XDG_DATA_HOME", ".local/share").join("opencode");
    let is_database = |path: &Path| {
        stem(path).starts_with("opencode") && path.extension().is_some_and(|it| it == "db")
    };
    let is_session = |path: &Path| stem(path).starts_with("ses_");
    let mut locations = vec![
        Location { path: root.clone(), max_depth: 1, is_transcript: is_database },
        Location { path: root.join("storage/session"), max_depth: 2, is_transcript: is_session },
    ];
    if let Some(path) = folders.variable("OPENCODE_DB").map(|path| root.join(path)) {
        locations.push(Location { path, max_depth: 0, is_transcript: |_| true });
    }
    locations
}

/// Describes the file at `path`, which holds `session`.
pub(super) fn describe(
    path: &Path,
    session: &Session,
    first_message: Option<Timestamp>,
) -> TranscriptFile {
    let id = session.parent.as_ref().unwrap_or(&session.id);
    let mut file = TranscriptFile::at(path, &FORMAT, Some(id.clone()));
    file.client_version = session.version.clone();
    file.started = session.created.or(first_message);
    file.project = session.folder.clone().map(ProjectHint::Folder);
    if session.parent.is_some() {
        file.subagent = Some(SubagentFile { id: session.id.clone(), ..SubagentFile::default() });
    } else {
        file.family = first_message.map(|time| format!("opencode-{}", time.millis()));
        file.is_copy = session.has_copied(first_message);
    }
    file
}

/// Describes the file at `path`, if `record` is in one of OpenCode's forms of JSON.
pub(super) fn detect(path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
    if documents::is_export(record) {
        let first = record.items("messages").first().map(|message| message.object());
        let created =
            |first| time_in(&first, "created").or(time_in(&first.object("info"), "created"));
        let session = Session::described_by(&record.object("info"))?;
        Some(describe(path, &session, first.and_then(created)))
    } else if let Some(storage) = documents::storage_of(path, record) {
        let session = Session::described_by(record)?;
        let first_message = documents::first_stored_message(&storage, &session.id);
        Some(describe(path, &session, first_message))
    } else if lines::is_event(record) {
        Some(TranscriptFile::new(path, &FORMAT, record.name("sessionID"), record))
    } else {
        lines::is_row(record).then(|| TranscriptFile {
            is_bare_list: true,
            started: time_at(record, "_ts"),
            project: record.string("_cwd").map(ProjectHint::Folder),
            ..TranscriptFile::at(path, &FORMAT, None)
        })
    }
}

/// Describes the export at `path`, if the client's notice comes before its JSON.
pub(super) fn detect_after_notice(
    path: &Path,
    start: &[u8],
) -> Option<Result<Vec<TranscriptFile>>> {
    if !starts_with_notice(start) {
        return None;
    }
    let record = open(path).ok()?.next(&mut ImportReport::default()).ok()??;
    Some(Ok(vec![detect(path, &record.fields())?]))
}

fn starts_with_notice(start: &[u8]) -> bool {
    let before_json = start.split(|byte| *byte == b'{').next().unwrap_or_default();
    memchr::memmem::find(before_json, NOTICE.as_bytes()).is_some()
}

/// Opens a file at its first record. Some versions end their notice with no newline.
fn open(path: &Path) -> Result<TranscriptReader> {
    if !starts_with_notice(&read_start(path)?) {
        return TranscriptReader::open(path);
    }
    let mut text = read_text(path)?;
    let skipped = text.drain(..text.find('{').unwrap_or(0)).filter(|it| *it == '\n').count();
    TranscriptReader::of_part(path, Cursor::new(text), skipped as u64 + 1)
}

/// Reads the session in a file of JSON. `None` if the file no longer holds any.
pub(super) fn read_session(
    file: &TranscriptFile,
    report: &mut ImportReport,
) -> Result<Option<Session>> {
    let mut reader = open(&file.path)?;
    let id = file.subagent.as_ref().map_or(&file.session, |subagent| &subagent.id);
    let mut printed = lines::PrintedSession::new(id);
    let mut session = None;
    let mut others = HashSet::default();
    while let Some(record) = reader.next(report)? {
        let fields = record.fields();
        let named = fields.name("sessionID").or_else(|| fields.object("info").name("id"));
        if let Some(other) = named.filter(|named| named != id) {
            if others.insert(other) {
                let message = "another session starts here; save it in a file of its own";
                report.warn(&file.path, Some(record.line), message);
            }
        } else if documents::is_export(&fields) {
            session = documents::read_export(&record);
        } else if let Some(storage) = documents::storage_of(&file.path, &fields) {
            session = documents::read_stored(&storage, &fields, report);
        } else {
            printed.add(&record);
        }
    }
    Ok(session.or(printed.finish()))
}

/// The first ancestor of the session `id`, given the parent of each. It is itself if that is too far.
pub(super) fn root_of<'a>(parents: &HashMap<&'a str, &'a str>, id: &'a str) -> &'a str {
    let line = std::iter::successors(Some(id), |id| parents.get(id).copied());
    line.take(MAX_DEPTH + 1).find(|id| !parents.contains_key(id)).unwrap_or(id)
}

/// Adds the children of each session in the folder `storage`, which lie beside it.
pub(super) fn add_stored_children(files: &mut Vec<TranscriptFile>) {
    let own = || files.iter().filter(|file| file.format == &FORMAT);
    let known: HashSet<_> = own().map(|file| &file.path).collect();
    let is_stored = |folder: &&Path| folder.parent().is_some_and(|it| it.ends_with("session"));
    let folders: HashSet<_> = own().filter_map(|it| it.path.parent()).filter(is_stored).collect();
    let mut children = HashMap::<String, Vec<TranscriptFile>>::default();
    for path in folders.into_iter().flat_map(documents::json_files) {
        if !known.contains(&path)
            && stem(&path).starts_with("ses_")
            && let Ok(Some(file)) = TranscriptFile::identify(&path, detect)
            && file.subagent.is_some()
        {
            children.entry(file.session.clone()).or_default().push(file);
        }
    }
    let mut next = 0;
    while let Some(file) = files.get(next) {
        let id = file.subagent.as_ref().map_or(&file.session, |subagent| &subagent.id);
        files.extend(children.remove(id).into_iter().flatten());
        next += 1;
    }
}

/// Moves the file of each child session to the session that it descends from.
pub(super) fn move_children_to_root(files: &mut [TranscriptFile]) {
    let is_child = |file: &TranscriptFile| file.format == &FORMAT && file.subagent.is_some();
    let links: Vec<_> = (files.iter().filter(|file| is_child(file)))
        .filter_map(|file| Some((file.subagent.as_ref()?.id.clone(), file.session.clone())))
        .collect();
    let parents = links.iter().map(|(id, parent)| (id.as_str(), parent.as_str())).collect();
    for (file, (_, parent)) in files.iter_mut().filter(|file| is_child(file)).zip(&links) {
        file.session = root_of(&parents, parent).to_owned();
    }
}
