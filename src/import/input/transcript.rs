//! The records of a transcript, in file order. A bad line costs only itself, and is reported.

use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;

use serde::de::IgnoredAny;

use super::raw::Object;
use super::records::{Record, Records, open_input};
use super::{ImportReport, skim};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Timestamp;

/// One JSON object of a transcript.
pub(super) struct Entry {
    pub(super) file: Rc<Path>,
    pub(super) line: u64,
    pub(super) json: String,
}

impl Entry {
    /// For an item that no record gave.
    pub(super) fn blank(file: &Path) -> Self {
        Self { file: file.into(), line: 0, json: String::new() }
    }
}

impl Default for Entry {
    fn default() -> Self {
        Self::blank("".as_ref())
    }
}

pub(super) struct Transcript {
    file: Rc<Path>,
    records: Records,
    ready: VecDeque<Entry>,
    /// The time of the first entry in `ready`, once it has been looked up.
    next_time: Option<Option<Timestamp>>,
}

impl Transcript {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let records =
            Records::new(open_input(path).map_err(of_input)?, 64 << 10).map_err(of_input)?;
        Ok(Self { file: path.into(), records, ready: VecDeque::new(), next_time: None })
    }

    pub(super) fn next(&mut self, report: &mut ImportReport) -> Result<Option<Entry>> {
        self.peek(report)?;
        self.next_time = None;
        Ok(self.ready.pop_front())
    }

    pub(super) fn peek(&mut self, report: &mut ImportReport) -> Result<Option<&Entry>> {
        while self.ready.is_empty() && self.read_line(report)? {}
        Ok(self.ready.front())
    }

    /// Reads one line, which may hold any number of entries. False at the end.
    pub(super) fn read_line(&mut self, report: &mut ImportReport) -> Result<bool> {
        match self.records.next(&mut || {}) {
            Ok(Some(record)) => split(&record, &self.file, &mut self.ready, report),
            Ok(None) => return Ok(false),
            Err(error) if error.kind() == ErrorKind::Refused => {
                report.warn(&self.file, None, error)
            }
            Err(error) => return Err(of_input(error)),
        }
        Ok(true)
    }

    pub(super) fn take_ready(&mut self) -> impl Iterator<Item = Entry> + '_ {
        self.ready.drain(..)
    }

    /// `None` at the end. An entry without a time is due at once.
    fn next_time(&mut self, report: &mut ImportReport) -> Result<Option<Option<Timestamp>>> {
        if self.next_time.is_none() {
            self.next_time = self.peek(report)?.map(|entry| Object::parse(&entry.json).time());
        }
        Ok(self.next_time)
    }
}

/// A file that cannot be read says nothing of the store, so the import goes on to the next.
fn of_input(error: Error) -> Error {
    Error::refused(error.to_string())
}

fn split(
    record: &Record<'_>,
    file: &Rc<Path>,
    ready: &mut VecDeque<Entry>,
    report: &mut ImportReport,
) {
    let line = record.line;
    // The strict check is several times as fast.
    let text = str::from_utf8(record.bytes)
        .map_or_else(|_| String::from_utf8_lossy(record.bytes), Into::into);
    // A crash can leave zeros where a line was, and the next line right after them.
    let mut rest = text.trim_matches('\0').trim_start();
    let mut problem = (rest.len() < text.len())
        .then(|| "skipped zero bytes, which a crash leaves where data was lost".to_owned());
    if text.len() != record.bytes.len() {
        problem = Some("replaced bytes that are not UTF-8".into());
    }
    while !rest.is_empty() {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let cause = values.next().and_then(Result::err);
        if rest.starts_with('{') && cause.is_none() {
            let (json, after) = rest.split_at(values.byte_offset());
            ready.push_back(Entry { file: file.clone(), line, json: json.to_owned() });
            rest = after.trim_start();
            continue;
        }
        if let Some(json) = skim::with_nulls_for_nans(rest)
            .filter(|it| serde_json::from_str::<IgnoredAny>(it).is_ok())
        {
            ready.push_back(Entry { file: file.clone(), line, json });
            break;
        }
        problem = Some(match record.terminated {
            true => format!(
                "skipped what is not a JSON object{}",
                cause.map(explain).unwrap_or_default()
            ),
            false => "the last line is incomplete; import again once it has been written".into(),
        });
        rest = &rest[next_record_start(rest)..];
    }
    match problem {
        Some(problem) if problem.starts_with("skipped") => report.skip(file, Some(line), problem),
        Some(problem) => report.warn(file, Some(line), problem),
        None => {}
    }
}

/// The parser counts lines within the record, which would contradict the line that is reported.
fn explain(cause: serde_json::Error) -> String {
    format!(": {}", cause.to_string().replace(" at line 1 column ", " at column "))
}

/// After half a line, the next whole record may follow with no newline between.
fn next_record_start(text: &str) -> usize {
    const OPENINGS: [&str; 3] = ["{\"parentUuid\":", "{\"timestamp\":", "{\"event\":"];
    let starts_record =
        |at: &usize| *at > 0 && OPENINGS.iter().any(|opening| text[*at..].starts_with(opening));
    // The bound keeps a hostile line from being parsed again at every brace.
    let last_few: Vec<_> =
        memchr::memrchr_iter(b'{', text.as_bytes()).filter(starts_record).take(8).collect();
    last_few.last().copied().unwrap_or(text.len())
}

/// The transcripts of subagents that are being read beside their parent's, each with a `T`.
///
/// Within a file, position decides the order. Between files only time can.
pub(super) struct Merged<T> {
    open: Vec<(T, Transcript)>,
}

impl<T: Clone + PartialEq> Merged<T> {
    pub(super) fn new() -> Self {
        Self { open: Vec::new() }
    }

    pub(super) fn add(&mut self, owner: T, path: &Path) -> Result<()> {
        self.open.push((owner, Transcript::open(path)?));
        Ok(())
    }

    /// The earliest entry that is not later than `until`; with no limit, the earliest of all.
    ///
    /// An entry at exactly that time could be on either side of it, and `goes_first` decides.
    pub(super) fn next_until(
        &mut self,
        until: Option<Timestamp>,
        report: &mut ImportReport,
        goes_first: impl Fn(&T, &Entry) -> bool,
    ) -> Result<Option<(T, Entry)>> {
        let mut earliest = None;
        for (at, (owner, transcript)) in self.open.iter_mut().enumerate() {
            let Some(time) = transcript.next_time(report)? else { continue };
            let wins_tie =
                || transcript.ready.front().is_some_and(|entry| goes_first(owner, entry));
            let is_due = until.is_none() || time < until || (time == until && wins_tie());
            if is_due && earliest.is_none_or(|(best, _)| time < best) {
                earliest = Some((time, at));
            }
        }
        let Some((_, at)) = earliest else {
            self.open.retain(|(_, transcript)| !transcript.ready.is_empty());
            return Ok(None);
        };
        let (owner, transcript) = &mut self.open[at];
        Ok(transcript.next(report)?.map(|entry| (owner.clone(), entry)))
    }

    /// The next entry of `owner`, whatever its time, if it is `wanted`.
    pub(super) fn next_of(
        &mut self,
        owner: &T,
        report: &mut ImportReport,
        wanted: impl Fn(&Entry) -> bool,
    ) -> Result<Option<Entry>> {
        for (_, transcript) in self.open.iter_mut().filter(|(its_owner, _)| its_owner == owner) {
            if transcript.peek(report)?.is_some_and(&wanted) {
                return transcript.next(report);
            }
        }
        Ok(None)
    }
}
