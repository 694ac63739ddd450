//! Notes in a session what its import could not read, find or understand, and when that is mended.

use super::event::Origin;
use super::ledger::GAP_PREFIX;
use super::sink::SessionSink;
use crate::error::Result;
use crate::event::own::{Gap, GapCause, GapFilled, Unlinked};
use crate::import::input::transcript::JsonRecord;
use crate::import::report::{ImportReport, Omission};

fn key_of(gap: &Gap) -> String {
    format!("{GAP_PREFIX}{}:{}", gap.cause.name(), gap.about)
}

impl SessionSink<'_> {
    /// Records a gap unless the session has it, and says whether it was new.
    pub(in crate::import) fn note_gap(
        &mut self,
        origin: Origin<'_>,
        cause: GapCause,
        about: &str,
        report: &mut ImportReport,
    ) -> Result<bool> {
        let gap = Gap { cause, about: about.to_owned() };
        self.emit(origin.own(key_of(&gap), &gap), report)
    }

    /// Like [`SessionSink::note_gap`], with a warning the first time. An unknown record is counted
    /// each time.
    pub(in crate::import) fn warn_of_gap(
        &mut self,
        origin: Origin<'_>,
        cause: GapCause,
        about: &str,
        report: &mut ImportReport,
    ) -> Result<()> {
        if cause == GapCause::RecordNotUnderstood {
            *report.unknown_records.entry(about.to_owned()).or_default() += 1;
        }
        if self.note_gap(origin, cause, about, report)? {
            let about = if about.is_empty() { String::new() } else { format!(" ({about})") };
            let message = format!("{}{about}", GapCause::meaning(cause.name()));
            report.warn(&origin.record.file, Some(origin.record.line), message);
        }
        Ok(())
    }

    /// Records that what a gap lacked has been found, if the session has that gap.
    pub(in crate::import) fn fill_gap(
        &mut self,
        cause: GapCause,
        about: &str,
        report: &mut ImportReport,
    ) -> Result<()> {
        if !self.ledger().has_gaps {
            return Ok(());
        }
        let gap = Gap { cause, about: about.to_owned() };
        let key = key_of(&gap);
        if self.entry(&key).is_some() {
            let origin = Origin { record: &JsonRecord::default(), time: None };
            self.emit(origin.own(format!("filled:{key}"), &GapFilled(gap)), report)?;
        }
        Ok(())
    }

    /// Keeps a record that is no step. Unless its type `is_known`, that is a gap.
    pub(in crate::import) fn keep_record(
        &mut self,
        origin: Origin<'_>,
        record_type: &str,
        key: &str,
        is_known: bool,
        report: &mut ImportReport,
    ) -> Result<()> {
        self.emit(origin.source_record(record_type, key), report)?;
        if is_known {
            return Ok(());
        }
        self.warn_of_gap(origin, GapCause::RecordNotUnderstood, record_type, report)
    }

    /// Records as gaps what the readers have left out so far.
    pub(in crate::import) fn note_omissions(&mut self, report: &mut ImportReport) -> Result<()> {
        for Omission { gap, message } in std::mem::take(&mut report.omissions) {
            // A running client is still writing that line.
            if gap.cause != GapCause::SourceCutShort || !self.is_running {
                let event =
                    Origin { record: &JsonRecord::default(), time: None }.own(key_of(&gap), &gap);
                self.emit(event.content("message", Some(message)), report)?;
            }
        }
        Ok(())
    }

    /// Fills the gap of each line that was incomplete at an earlier import, and is no longer.
    pub(in crate::import) fn fill_completed_lines(
        &mut self,
        report: &mut ImportReport,
    ) -> Result<()> {
        self.fill_gaps_not_met_again(GapCause::SourceCutShort, report)
    }

    /// Fills the gap of each file or subagent of a trajectory that an earlier import could not place.
    pub(in crate::import) fn fill_found_parts(&mut self, report: &mut ImportReport) -> Result<()> {
        self.fill_gaps_not_met_again(GapCause::PartNotFound, report)?;
        self.fill_gaps_not_met_again(GapCause::SubagentWithoutCall, report)
    }

    /// Call it once all of the session's files have been read, before the omissions are noted.
    fn fill_gaps_not_met_again(
        &mut self,
        cause: GapCause,
        report: &mut ImportReport,
    ) -> Result<()> {
        // With nothing new, this may be an earlier copy of the file.
        if !self.ledger().has_gaps || !self.has_new_events {
            return Ok(());
        }
        let prefix = key_of(&Gap { cause, about: String::new() });
        let noted = self.ledger().by_key().filter_map(|(key, _)| key.strip_prefix(&prefix));
        let mut gone: Vec<_> = noted.map(|about| Gap { cause, about: about.to_owned() }).collect();
        gone.retain(|gap| !report.omissions.iter().any(|omission| omission.gap == *gap));
        gone.sort_by(|a, b| a.about.cmp(&b.about));
        gone.iter().try_for_each(|gap| self.fill_gap(cause, &gap.about, report))
    }

    /// Records that edges between a subagent and its parent are missing, and warns the first time.
    pub(in crate::import) fn note_unlinked(
        &mut self,
        origin: Origin<'_>,
        agent: &str,
        report: &mut ImportReport,
    ) -> Result<()> {
        let data = Unlinked { agent_id: agent.to_owned() };
        if self.emit(origin.own(format!("agent:{agent}:unlinked"), &data), report)? {
            report.warn(&origin.record.file, Some(origin.record.line), Unlinked::meaning(agent));
        }
        Ok(())
    }
}
