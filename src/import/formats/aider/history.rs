//! Finds the sessions in a history file, and reads one of them without the rest.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use chrono::{DateTime, Local};

use super::FORMAT;
use crate::error::{Error, Result};
use crate::event::{Digest, Timestamp};
use crate::import::file::TranscriptFile;
use crate::import::formats::common::counter::Counter;
use crate::import::input::records::read_text;
use crate::import::location::ProjectHint;

pub(super) const FILE_NAME: &str = ".aider.chat.history.md";
const HEADING: &str = "# aider chat started at ";

/// The text of one session, from its heading on.
pub(super) struct SessionText {
    /// The number in the file of its first line.
    pub(super) first_line: u64,
    pub(super) text: String,
}

/// Where a session lay in the decoded file, and what it held. It is a file's `revision`.
struct Extent {
    first_line: u64,
    offset: usize,
    length: usize,
    digest: String,
}

impl Extent {
    fn to_revision(&self) -> String {
        format!("{} {} {} {}", self.first_line, self.offset, self.length, self.digest)
    }

    fn from_revision(revision: &str) -> Option<Self> {
        let mut words = revision.split(' ');
        Some(Self {
            first_line: words.next()?.parse().ok()?,
            offset: words.next()?.parse().ok()?,
            length: words.next()?.parse().ok()?,
            digest: words.next()?.to_owned(),
        })
    }

    fn holds(&self, text: &str) -> bool {
        Digest::of(text.as_bytes()).to_string() == self.digest
    }

    /// The session, if the bytes on disk are the decoded text.
    fn read_in_place(&self, path: &Path) -> Option<String> {
        let mut file = File::open(path).ok()?;
        file.seek(SeekFrom::Start(self.offset as u64)).ok()?;
        let mut text = String::new();
        file.take(self.length as u64).read_to_string(&mut text).ok()?;
        self.holds(&text).then_some(text)
    }

    /// The session, if it is in the decoded file `whole`.
    fn find_in(&self, whole: &str) -> Option<String> {
        let text = whole.get(self.offset..)?.get(..self.length)?;
        self.holds(text).then(|| text.to_owned())
    }
}

/// Describes the sessions in the file at `path`, if it is a history.
///
/// A history that someone has cut need not start with a heading, and is then known by its name.
pub(super) fn detect(path: &Path, start: &[u8]) -> Option<Result<Vec<TranscriptFile>>> {
    let name = path.file_name()?.to_string_lossy();
    let is_named = ["chat.history.md", "chat-history.md"].iter().any(|end| name.contains(end));
    if !is_named && !start.trim_ascii_start().starts_with(HEADING.as_bytes()) {
        return None;
    }
    let sessions = read_text(path).map(|text| describe_sessions(path, &text));
    Some(sessions).filter(|sessions| !sessions.as_ref().is_ok_and(Vec::is_empty))
}

/// The time in `line`, if that is a heading. It is a local time, and gives no zone.
fn time_in_heading(line: &str) -> Option<Timestamp> {
    Timestamp::parse(line.strip_prefix(HEADING)?)
}

/// Describes each session in which something was typed, or else the last one.
fn describe_sessions(path: &Path, whole: &str) -> Vec<TranscriptFile> {
    let mut starts = vec![(1, 0, None)];
    let mut offset = 0;
    for (number, line) in (1..).zip(whole.split_inclusive('\n')) {
        starts.extend(time_in_heading(line).map(|time| (number, offset, Some(time))));
        offset += line.len();
    }
    if starts.len() == 1 && !path.ends_with(FILE_NAME) {
        return Vec::new();
    }
    let (mut files, mut names) = (Vec::new(), Counter::default());
    for (index, &(first_line, offset, started)) in starts.iter().enumerate() {
        let end = starts.get(index + 1).map(|(_, offset, _)| *offset);
        // The next heading brings a blank line with it, which changes nothing in this session.
        let text = &whole[offset..end.unwrap_or(whole.len())];
        let text = text.trim_end_matches(['\r', '\n']);
        let name = session_name(started, &mut names);
        let is_only = end.is_none() && files.is_empty() && started.is_some();
        if !is_only && !text.lines().any(|line| line.starts_with("#### ")) {
            continue;
        }
        let digest = Digest::of(text.as_bytes()).to_string();
        let extent = Extent { first_line, offset, length: text.len(), digest };
        files.push(TranscriptFile {
            started: started.map(|time| read_as_local(time).unwrap_or(time)),
            client_version: version_in(text),
            project: folder_of(path, text).map(ProjectHint::Folder),
            revision: Some(extent.to_revision()),
            ..TranscriptFile::at(path, &FORMAT, Some(name))
        });
    }
    files
}

/// A name such as `aider-20260104-120000`, with a number if the file has had that one already.
fn session_name(started: Option<Timestamp>, names: &mut Counter) -> String {
    let name = started.map_or("aider-undated".to_owned(), |time| {
        let time = time.as_str()[..19].replace(['-', ':'], "").replace('T', "-");
        format!("aider-{time}")
    });
    match names.next(&name) {
        1 => name,
        number => format!("{name}.{number}"),
    }
}

/// What follows `opening` in a notice that Aider printed before anything was typed.
fn announced<'a>(text: &'a str, opening: &str) -> Option<&'a str> {
    let mut lines = text.lines().take_while(|line| !line.starts_with("#### "));
    lines.find_map(|line| line.strip_prefix("> ")?.strip_prefix(opening)).map(str::trim)
}

fn version_in(text: &str) -> Option<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".+-".contains(&byte);
    let version = announced(text, "Aider v")?;
    (version.len() <= 60 && version.bytes().all(is_plain)).then(|| version.to_owned())
}

/// The folder from which a session's paths start. Aider keeps its history there unless told not to.
fn folder_of(path: &Path, text: &str) -> Option<String> {
    if path.ends_with(FILE_NAME) {
        return Some(path.canonicalize().ok()?.parent()?.to_str()?.to_owned());
    }
    announced(text, "Git working dir: ").map(str::to_owned)
}

/// Reads the session that `file` describes, as it was when it was found.
pub(super) fn read_session(file: &TranscriptFile) -> Result<SessionText> {
    /// The last file that had to be decoded whole, which would otherwise be done for each session.
    static DECODED: Mutex<Option<(PathBuf, String)>> = Mutex::new(None);
    let changed = || {
        Error::refused(format!("{} was rewritten while it was read", file.path.display()))
            .hint("import it again")
    };
    let extent = file.revision.as_deref().and_then(Extent::from_revision).ok_or_else(changed)?;
    let mut text = extent.read_in_place(&file.path);
    if text.is_none() {
        let mut decoded = DECODED.lock().unwrap_or_else(PoisonError::into_inner);
        let same_file = decoded.as_ref().filter(|(path, _)| *path == file.path);
        text = same_file.and_then(|(_, whole)| extent.find_in(whole));
        if text.is_none() {
            let whole = read_text(&file.path)?;
            text = extent.find_in(&whole);
            *decoded = Some((file.path.clone(), whole));
        }
    }
    Ok(SessionText { first_line: extent.first_line, text: text.ok_or_else(changed)? })
}

/// The time at which this machine's clock showed the date and the time of day in `shown`.
fn read_as_local(shown: Timestamp) -> Option<Timestamp> {
    let shown = DateTime::from_timestamp_millis(shown.millis())?.naive_utc();
    Timestamp::from_millis(shown.and_local_timezone(Local).earliest()?.timestamp_millis())
}
