//! Reads the JSON objects of a transcript, in file order. A bad line is reported and skipped.

use std::collections::VecDeque;
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use memchr::memmem::Finder;
use serde::de::IgnoredAny;

use super::json::RawObject;
use super::records::{Record, Records, open_input};
use super::skim;
use crate::error::{Error, ErrorKind, Result};
use crate::event::own::GapCause;
use crate::import::report::ImportReport;
use crate::text::decode_utf8;

const BUFFER_BYTES: usize = 64 << 10;
const MAX_BYTES_TO_IDENTIFY: u64 = 256 << 20;

/// One JSON object of a transcript, which is known to be valid, and where it is.
#[derive(Clone)]
pub(in crate::import) struct JsonRecord {
    pub(in crate::import) file: Rc<Path>,
    pub(in crate::import) line: u64,
    pub(in crate::import) json: String,
}

impl JsonRecord {
    /// An empty record, which stands in as the origin of an event that no record gave.
    pub(in crate::import) fn placeholder(file: &Path) -> Self {
        Self { file: file.into(), line: 0, json: String::new() }
    }

    /// A record at the same file and line, for valid `json` that is part of this one or made from it.
    pub(in crate::import) fn with_json(&self, json: impl Into<String>) -> Self {
        Self { file: self.file.clone(), line: self.line, json: json.into() }
    }

    /// Finds its top-level fields.
    pub(in crate::import) fn fields(&self) -> RawObject<'_> {
        RawObject::parse(&self.json)
    }
}

impl Default for JsonRecord {
    fn default() -> Self {
        Self::placeholder("".as_ref())
    }
}

/// Reads a file as [`JsonRecord`]s.
pub(in crate::import) struct TranscriptReader {
    file: Rc<Path>,
    lines: Records,
    /// The records that have been read and not yet taken.
    ready: VecDeque<JsonRecord>,
    /// How many arrays of records have stood where one record was expected.
    inner_array_count: u64,
}

impl TranscriptReader {
    pub(in crate::import) fn open(path: &Path) -> Result<Self> {
        Self::of_part(path, open_input(path).map_err(as_refusal)?, 1)
    }

    /// Reads only the first 256 MiB of text, so that a huge file of no known format is soon refused.
    pub(in crate::import) fn open_start(path: &Path) -> Result<Self> {
        let whole = Self::open(path)?;
        Ok(Self { lines: whole.lines.ending_after(MAX_BYTES_TO_IDENTIFY), ..whole })
    }

    /// Reads `part`, which is the file at `path` from the start of its line `first_line`.
    pub(in crate::import) fn of_part(
        path: &Path,
        part: impl Read + Send + 'static,
        first_line: u64,
    ) -> Result<Self> {
        let lines = Records::new(part, BUFFER_BYTES).map_err(as_refusal)?.starting_at(first_line);
        Ok(Self { file: path.into(), lines, ready: VecDeque::new(), inner_array_count: 0 })
    }

    /// Takes the next record. `None` at the end.
    pub(in crate::import) fn next(
        &mut self,
        report: &mut ImportReport,
    ) -> Result<Option<JsonRecord>> {
        self.peek(report)?;
        Ok(self.ready.pop_front())
    }

    /// The next record, without taking it.
    pub(in crate::import) fn peek(
        &mut self,
        report: &mut ImportReport,
    ) -> Result<Option<&JsonRecord>> {
        while self.ready.is_empty() && self.read_line(report)? {}
        Ok(self.ready.front())
    }

    /// Reads one line, which may hold any number of records. False at the end.
    pub(in crate::import) fn read_line(&mut self, report: &mut ImportReport) -> Result<bool> {
        match self.lines.next(&mut || {}) {
            Ok(Some(line)) => {
                if let Some(objects) = objects_in_array(line.bytes) {
                    self.inner_array_count += 1;
                    let record =
                        |json| JsonRecord { file: self.file.clone(), line: line.line, json };
                    self.ready.extend(objects.into_iter().map(record));
                } else if let Some(flaw) = split_line(&line, &self.file, &mut self.ready) {
                    flaw.report(&self.file, line.line, report);
                }
            }
            Ok(None) => return Ok(false),
            Err(error) if error.kind() == ErrorKind::Refused => {
                report.skip(&self.file, None, error)
            }
            Err(error) => return Err(as_refusal(error)),
        }
        Ok(true)
    }

    /// A number that is the same for the records of one array, and changes with the next array.
    pub(in crate::import) fn array_number(&self) -> u64 {
        self.lines.array_count() + self.inner_array_count
    }

    /// Takes the next record of a line that has `marker`, and passes over other lines unparsed.
    ///
    /// `None` at the end, or at a failure. Nothing is reported.
    pub(in crate::import) fn next_marked(&mut self, marker: &Finder<'_>) -> Option<JsonRecord> {
        while self.ready.is_empty() {
            match self.lines.next(&mut || {}) {
                Ok(Some(line)) if marker.find(line.bytes).is_some() => {
                    let record =
                        |json| JsonRecord { file: self.file.clone(), line: line.line, json };
                    match objects_in_array(line.bytes) {
                        Some(objects) => self.ready.extend(objects.into_iter().map(record)),
                        None => _ = split_line(&line, &self.file, &mut self.ready),
                    }
                }
                Ok(Some(_)) => {}
                Err(error) if error.kind() == ErrorKind::Refused => {}
                Ok(None) | Err(_) => break,
            }
        }
        self.ready.pop_front()
    }

    /// Takes the records that [`TranscriptReader::read_line`] has found.
    pub(in crate::import) fn take_ready(&mut self) -> impl Iterator<Item = JsonRecord> + '_ {
        self.ready.drain(..)
    }
}

/// Makes a failure to read the input a refusal, so that the import goes on with the next file.
///
/// An I/O error would be taken for a failure of the store, which stops the whole import.
pub(super) fn as_refusal(error: Error) -> Error {
    Error::refused(error.to_string()).caused_by(error)
}

/// What was wrong with a line.
enum LineFlaw {
    ZeroBytes,
    NotUtf8,
    NotAnObject(Option<serde_json::Error>),
    Incomplete,
}

impl LineFlaw {
    fn report(self, file: &Path, line: u64, report: &mut ImportReport) {
        let line = Some(line);
        match self {
            Self::ZeroBytes => {
                report.skip(
                    file,
                    line,
                    "skipped zero bytes, which a crash leaves where data was lost",
                );
            }
            Self::NotUtf8 => report.warn(file, line, "replaced bytes that are not UTF-8"),
            Self::NotAnObject(cause) => {
                let cause = cause.map_or(String::new(), |cause| format!(": {cause}"));
                // The parser counts lines within the record, which would contradict `line`.
                let cause = cause.replace(" at line 1 column ", " at column ");
                report.skip(file, line, format_args!("skipped what is not a JSON object{cause}"));
            }
            Self::Incomplete => {
                let message = "the last line is incomplete; import again once it has been written";
                report.omit(GapCause::SourceCutShort, file, line, message);
            }
        }
    }
}

/// The JSON of each item, if `bytes` are an array of nothing but objects.
fn objects_in_array(bytes: &[u8]) -> Option<Vec<String>> {
    let text = bytes.starts_with(b"[").then(|| str::from_utf8(bytes))?.ok()?;
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let items = skim::inner_values(text).map(|json| json.starts_with('{').then(|| json.to_owned()));
    items.collect::<Option<Vec<_>>>().filter(|objects| !objects.is_empty())
}

/// Adds each JSON object of `line` to `records`, and returns the last flaw that it found.
fn split_line(
    line: &Record<'_>,
    file: &Rc<Path>,
    records: &mut VecDeque<JsonRecord>,
) -> Option<LineFlaw> {
    let text = decode_utf8(line.bytes);
    // A crash can leave zeros where a line was, and the next line right after them.
    let mut rest = text.trim_matches('\0').trim_start();
    let mut flaw = (rest.len() < text.len()).then_some(LineFlaw::ZeroBytes);
    if text.len() != line.bytes.len() {
        flaw = Some(LineFlaw::NotUtf8);
    }
    let mut add =
        |json| records.push_back(JsonRecord { file: file.clone(), line: line.line, json });
    while !rest.is_empty() {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let cause = values.next().and_then(Result::err);
        if rest.starts_with('{') && cause.is_none() {
            let (json, after) = rest.split_at(values.byte_offset());
            add(json.to_owned());
            rest = after.trim_start();
            continue;
        }
        if let Some(json) = skim::with_nulls_for_nans(rest)
            && serde_json::from_str::<IgnoredAny>(&json).is_ok()
        {
            add(json);
            break;
        }
        flaw =
            Some(if line.terminated { LineFlaw::NotAnObject(cause) } else { LineFlaw::Incomplete });
        rest = &rest[next_record_start(rest)..];
    }
    flaw
}

/// Where the next whole record starts, in text that starts with a broken one; or else its end.
///
/// A writer that died in the middle of a line leaves no newline before its next record.
fn next_record_start(text: &str) -> usize {
    const OPENINGS: [&str; 3] = ["{\"parentUuid\":", "{\"timestamp\":", "{\"event\":"];
    // The bound keeps a hostile line from being parsed again at every brace.
    const MAX_RECOVERED: usize = 8;
    let starts_record =
        |at: &usize| *at > 0 && OPENINGS.iter().any(|opening| text[*at..].starts_with(opening));
    let starts_from_end = memchr::memrchr_iter(b'{', text.as_bytes()).filter(starts_record);
    starts_from_end.take(MAX_RECOVERED).last().unwrap_or(text.len())
}
