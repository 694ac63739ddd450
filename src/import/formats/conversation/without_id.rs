//! Chooses the session for a conversation that has no id of its own, by what the session holds.

use super::state::Conversation;
use crate::error::Result;
use crate::import::file::TranscriptFile;
use crate::import::formats::common::trajectory::open_session_of_run;
use crate::import::output::destination::Destination;
use crate::import::output::event::ParsedEvent;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

impl Conversation {
    /// Imports a conversation whose source gives it no id that is sure to be its own.
    ///
    /// It joins the session that `file` names only if it goes on from that. Otherwise the name gets
    /// a suffix.
    pub(in crate::import::formats) fn import_without_id(
        self,
        destination: &Destination<'_>,
        file: TranscriptFile,
        report: &mut ImportReport,
    ) -> Result<()> {
        self.import_run(destination, file, Self::is_later_state, report)
    }

    /// Like [`Conversation::import_without_id`], for a source that is only ever added to. Any other
    /// difference from the session, even a longer or shorter reply, shows another run.
    pub(in crate::import::formats) fn import_append_only(
        self,
        destination: &Destination<'_>,
        file: TranscriptFile,
        report: &mut ImportReport,
    ) -> Result<()> {
        self.import_run(destination, file, Self::differs_only_in_length, report)
    }

    /// Whether it shares a step with the session, and replaces none.
    fn is_later_state(&self, sink: &mut SessionSink<'_>) -> Result<bool> {
        let is_shared = |event: &ParsedEvent| event.is_step() && sink.is_old(&event.key);
        Ok(self.events.iter().any(is_shared) && self.first_replaced(0, sink)?.is_none())
    }

    /// Whether either of it and the session is the start of the other.
    fn differs_only_in_length(&self, sink: &mut SessionSink<'_>) -> Result<bool> {
        let (mut shared_steps, mut has_new) = (0, false);
        for event in self.events.iter().filter(|it| it.is_step_or_amendment() && !it.key.is_empty())
        {
            let Some(entry) = sink.entry(&event.key) else {
                has_new = true;
                continue;
            };
            let is_other_kind = event.is_step() && entry.kind() != event.kind();
            if is_other_kind || !sink.holds_same(&event.key, event)? {
                return Ok(false);
            }
            shared_steps += usize::from(event.is_step());
        }
        let steps_in_log = sink.ledger().entries.iter().filter(|entry| entry.is_step).count();
        Ok(shared_steps == steps_in_log || (shared_steps > 0 && !has_new))
    }

    /// Imports it into the first session of its name that is empty, or that it `goes_on` from.
    fn import_run(
        self,
        destination: &Destination<'_>,
        file: TranscriptFile,
        goes_on: fn(&Self, &mut SessionSink<'_>) -> Result<bool>,
        report: &mut ImportReport,
    ) -> Result<()> {
        destination.claim([&file.session]);
        let goes_on = |sink: &mut SessionSink<'_>| goes_on(&self, sink);
        let mut sink = open_session_of_run(destination, file, &self.events, goes_on, report)?;
        let outcome =
            self.write_to(&mut sink, report).and_then(|()| sink.fill_completed_lines(report));
        outcome.and(sink.finish(report))
    }
}
