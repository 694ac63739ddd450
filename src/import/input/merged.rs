//! Reads several transcripts at once, in the order of their records' times.

use super::transcript::{JsonRecord, TranscriptReader};
use crate::error::Result;
use crate::event::Timestamp;
use crate::import::report::ImportReport;

/// The transcripts of subagents that are being read beside their parent's. A `T` names each agent.
///
/// Within a file, position decides the order. Between files only time can.
pub(in crate::import) struct MergedTranscripts<T> {
    open: Vec<OpenTranscript<T>>,
}

/// One agent's transcript, and the record that it will give next.
struct OpenTranscript<T> {
    agent: T,
    reader: TranscriptReader,
    next: NextRecord,
}

/// What is known of a transcript's next record.
#[derive(Clone, Copy, PartialEq)]
enum NextRecord {
    NotLookedAt,
    /// It has this time. One with no time is due at once.
    At(Option<Timestamp>),
    EndOfFile,
}

impl<T> OpenTranscript<T> {
    fn look_ahead(&mut self, report: &mut ImportReport) -> Result<NextRecord> {
        if self.next == NextRecord::NotLookedAt {
            self.next = match self.reader.peek(report)? {
                Some(record) => NextRecord::At(record.fields().time()),
                None => NextRecord::EndOfFile,
            };
        }
        Ok(self.next)
    }

    fn take(&mut self, report: &mut ImportReport) -> Result<Option<JsonRecord>> {
        self.next = NextRecord::NotLookedAt;
        self.reader.next(report)
    }
}

impl<T: Clone + PartialEq> MergedTranscripts<T> {
    pub(in crate::import) fn new() -> Self {
        Self { open: Vec::new() }
    }

    /// Adds a transcript of `agent`.
    pub(in crate::import) fn add(&mut self, agent: T, reader: TranscriptReader) {
        self.open.push(OpenTranscript { agent, reader, next: NextRecord::NotLookedAt });
    }

    /// Takes the earliest record that is not later than `until`; with no limit, the earliest of all.
    ///
    /// A record at exactly that time could be on either side of it, and `goes_first` decides.
    pub(in crate::import) fn next_until(
        &mut self,
        until: Option<Timestamp>,
        report: &mut ImportReport,
        goes_first: impl Fn(&T, &JsonRecord) -> bool,
    ) -> Result<Option<(T, JsonRecord)>> {
        let mut earliest = None;
        for (index, transcript) in self.open.iter_mut().enumerate() {
            let NextRecord::At(time) = transcript.look_ahead(report)? else { continue };
            let is_due = if until.is_some() && time == until {
                let next = transcript.reader.peek(report)?;
                next.is_some_and(|record| goes_first(&transcript.agent, record))
            } else {
                until.is_none() || time < until
            };
            if is_due && earliest.is_none_or(|(earliest_time, _)| time < earliest_time) {
                earliest = Some((time, index));
            }
        }
        let Some((_, index)) = earliest else {
            self.open.retain(|transcript| transcript.next != NextRecord::EndOfFile);
            return Ok(None);
        };
        let transcript = &mut self.open[index];
        Ok(transcript.take(report)?.map(|record| (transcript.agent.clone(), record)))
    }

    /// Takes the next record of `agent`, whatever its time, if it `is_wanted`.
    pub(in crate::import) fn next_of(
        &mut self,
        agent: &T,
        report: &mut ImportReport,
        is_wanted: impl Fn(&JsonRecord) -> bool,
    ) -> Result<Option<JsonRecord>> {
        for transcript in self.open.iter_mut().filter(|transcript| transcript.agent == *agent) {
            if transcript.reader.peek(report)?.is_some_and(&is_wanted) {
                return transcript.take(report);
            }
        }
        Ok(None)
    }
}
