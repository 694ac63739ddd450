//! Collects a session's new events, and appends them in batches.
//!
//! An amendment to a step that is still in the buffer is merged into the step. So a finished call is
//! one event, and only a result that comes late is a second.

use foldhash::HashMap;
use serde_json::Value;

use super::event::{NamedText, ParsedEvent};
use super::ledger::Ledger;
use crate::analysis::close_session;
use crate::error::{Error, ErrorKind, Result};
use crate::event::own::GapCause;
use crate::event::{ContentId, Draft, Drafter, Kind, Payload, Source, Timestamp};
use crate::import::report::{ImportReport, ImportedSession};
use crate::session::SessionWriter;
use crate::store::{self, Content, Store};
use crate::text::counted;

const MAX_EVENTS: usize = if cfg!(test) { 16 } else { 4096 };
const MAX_CONTENT_BYTES: usize = 32 << 20;

/// An event that the session lacks, with its keys and edges looked up in the ledger.
pub(super) struct NewEvent {
    pub(super) event: ParsedEvent,
    /// Its keys as they are stored, with those of any amendments that were merged into it.
    pub(super) keys: Vec<String>,
    /// Its index in the ledger; for an amendment, its step's.
    pub(super) index: usize,
    /// The indices in the ledger of the steps that it follows.
    pub(super) deps: Option<Vec<usize>>,
}

/// The writing half of a sink.
pub(super) struct WriteBuffer<'a> {
    store: &'a Store,
    writer: SessionWriter<'a>,
    drafter: Drafter,
    keep_content: bool,
    /// The data of the event that says where the session came from, until it has been written.
    source: Option<Source>,
    /// The events to append. All their content is masked.
    events: Vec<NewEvent>,
    /// The position in `events` for each index in the ledger.
    positions: HashMap<usize, usize>,
    /// Content to store for old events, which may have been imported without it.
    backfill: Vec<(ContentId, Payload)>,
    /// The size of the content in `events` and `backfill`.
    content_bytes: usize,
    /// How many items of old events the store has lost beyond mending.
    content_lost: u64,
    /// For each step that was refused, the steps that its dependents follow in its place.
    refused: HashMap<usize, Vec<usize>>,
    /// Whether the source has said that the session ended.
    has_ended: bool,
    added: ImportedSession,
}

impl<'a> WriteBuffer<'a> {
    /// A buffer for the session that `added` names. `source` is given if the session lacks one.
    pub(super) fn new(
        store: &'a Store,
        drafter: Drafter,
        keep_content: bool,
        source: Option<Source>,
        added: ImportedSession,
    ) -> Self {
        Self {
            store,
            writer: SessionWriter::new(store, &added.session_id),
            drafter,
            keep_content,
            source,
            events: Vec::new(),
            positions: HashMap::default(),
            backfill: Vec::new(),
            content_bytes: 0,
            content_lost: 0,
            refused: HashMap::default(),
            has_ended: false,
            added,
        }
    }

    /// Takes note of an event of the source, whether or not it is new.
    pub(super) fn observe(&mut self, event: &ParsedEvent) {
        self.has_ended |= event.kind() == Kind::SessionEnded;
    }

    /// Masks the content of a new event and adds it. If the buffer is then full, it is written.
    pub(super) fn push(
        &mut self,
        mut new: NewEvent,
        ledger: &mut Ledger,
        content: &mut Content,
        report: &mut ImportReport,
    ) -> Result<()> {
        let payloads = self.take_content(&mut new.event, report);
        let digests = payloads.iter().map(|payload| payload.digest);
        ledger.entries[new.index].new_digests.extend(digests);
        let buffered = match self.positions.get(&new.index) {
            Some(position) => {
                let step = &mut self.events[*position];
                step.event.data.extend(new.event.data);
                step.keys.extend(new.keys);
                step
            }
            None => {
                self.positions.insert(new.index, self.events.len());
                self.events.push_mut(new)
            }
        };
        for payload in payloads {
            buffered.event.masked_content.retain(|old| old.name != payload.name);
            buffered.event.masked_content.push(payload);
        }
        if self.events.len() >= MAX_EVENTS || self.content_bytes >= MAX_CONTENT_BYTES {
            self.flush(ledger, content, report)?;
        }
        Ok(())
    }

    /// Takes all the content out of `event`, masked. An item that is refused is left out.
    fn take_content(&mut self, event: &mut ParsedEvent, report: &mut ImportReport) -> Vec<Payload> {
        let mut payloads = std::mem::take(&mut event.masked_content);
        for NamedText { name, text } in std::mem::take(&mut event.content) {
            self.content_bytes += text.len();
            match self.drafter.payload(&name, text, self.keep_content) {
                Ok(payload) => payloads.push(payload),
                Err(error) => {
                    report.omit(GapCause::RecordSkipped, &event.file, Some(event.line), error)
                }
            }
        }
        payloads
    }

    /// If content is kept, stores that of an event which the log holds at `index` of the ledger.
    pub(super) fn backfill(
        &mut self,
        event: ParsedEvent,
        index: usize,
        ledger: &Ledger,
        content: &mut Content,
    ) -> Result<()> {
        if !self.keep_content {
            return Ok(());
        }
        for NamedText { name, text } in event.content {
            if let Some(old) = ledger.entries[index].old_content(&name) {
                self.content_bytes += text.len();
                self.backfill.push((old.id, self.drafter.payload(&name, text, true)?));
            }
        }
        if self.content_bytes >= MAX_CONTENT_BYTES {
            self.write_backfill(content)?;
        }
        Ok(())
    }

    fn write_backfill(&mut self, content: &mut Content) -> Result<()> {
        let backfill = std::mem::take(&mut self.backfill);
        let bytes = backfill.iter().map(|(_, payload)| payload.bytes.len()).sum();
        self.content_bytes = self.content_bytes.saturating_sub(bytes);
        let filled = content.fill_in(&backfill)?;
        self.added.content_added += filled.added;
        self.content_lost += filled.lost;
        Ok(())
    }

    /// Appends the buffered events in one commit, and puts their hashes in the ledger.
    pub(super) fn flush(
        &mut self,
        ledger: &mut Ledger,
        content: &mut Content,
        report: &mut ImportReport,
    ) -> Result<()> {
        self.write_backfill(content)?;
        self.positions.clear();
        self.content_bytes = 0;
        let mut drafts = Vec::new();
        // For each draft, the entry of the ledger that gets its hash, if any does.
        let mut entries = Vec::new();
        if let Some(source) = self.source.take_if(|_| !self.events.is_empty()) {
            drafts.push(self.drafter.own_event(&source, store::now())?);
            entries.push(None);
        }
        for mut new in std::mem::take(&mut self.events) {
            if self.refused.contains_key(&new.index) {
                continue;
            }
            let entry = new.event.subject.is_none().then_some(new.index);
            new.deps = new.deps.map(|deps| self.existing_steps(&deps, ledger));
            match self.draft(&mut new, ledger) {
                Ok(draft) => {
                    drafts.push(draft);
                    entries.push(entry);
                }
                Err(error) if error.kind() == ErrorKind::Refused => {
                    let line = Some(new.event.line);
                    report.skip(&new.event.file, line, format_args!("skipped: {error}"));
                    if let Some(index) = entry {
                        self.refused.insert(index, new.deps.unwrap_or_default());
                    }
                }
                Err(error) => return Err(error),
            }
        }
        let appended = self.writer.append(&drafts)?;
        self.added.created |= appended.created;
        for (hash, entry) in appended.all()?.into_iter().zip(entries) {
            if let Some(index) = entry {
                ledger.entries[index].hash = Some(hash);
            }
        }
        self.added.new_events += drafts.len() as u64;
        self.added.new_steps += drafts.iter().filter(|draft| draft.kind.is_step()).count() as u64;
        Ok(())
    }

    /// The steps among `deps`, each once, with a refused one replaced by those that it followed.
    fn existing_steps(&self, deps: &[usize], ledger: &Ledger) -> Vec<usize> {
        let replaced = |dep| self.refused.get(dep).map_or(std::slice::from_ref(dep), Vec::as_slice);
        let mut steps: Vec<_> = deps.iter().flat_map(replaced).copied().collect();
        steps.retain(|index| ledger.entries[*index].is_step);
        steps.sort_unstable();
        steps.dedup();
        steps
    }

    /// Drafts `new`, taking its keys and content. Its index in the ledger becomes its mark.
    fn draft(&mut self, new: &mut NewEvent, ledger: &Ledger) -> Result<Draft> {
        let reference = |index: &usize| match ledger.entries[*index].hash {
            Some(hash) => hash.to_string(),
            None => format!("@{index}"),
        };
        let mut line = new.event.to_line();
        line["data"]["source_ids"] = std::mem::take(&mut new.keys).into();
        match new.event.subject {
            Some(_) => line["data"]["subject"] = reference(&new.index).into(),
            None => line["mark"] = new.index.to_string().into(),
        }
        line["deps"] =
            new.deps.as_ref().map_or(Value::Null, |deps| deps.iter().map(reference).collect());
        // The sink has given every event a time.
        let mut draft = self.drafter.own(&line, new.event.time.unwrap_or(Timestamp::EPOCH))?;
        draft.links_mut().content = std::mem::take(&mut new.event.masked_content);
        draft.check_size(&self.added.session_id)?;
        Ok(draft)
    }

    /// Writes what is left, closes the session if it has ended, and adds the session to `report`.
    pub(super) fn finish(
        mut self,
        ledger: &mut Ledger,
        content: &mut Content,
        report: &mut ImportReport,
    ) -> Result<()> {
        self.flush(ledger, content, report)?;
        let added = self.added;
        if self.content_lost > 0 {
            let (session, items) = (&added.session_id, counted(self.content_lost, "item"));
            let message =
                format!("{session} has lost {items} of content, which a transcript cannot mend");
            report.failures.push(Error::damaged(message).hint("`agentlog verify` says what can"));
        }
        if self.has_ended
            && added.new_events > 0
            && let Err(error) = close_session(self.store, &added.session_id)
        {
            report.warn(self.store.root(), None, error);
        }
        tracing::debug!(
            session = %added.session_id,
            format = added.format,
            new_events = added.new_events,
            content_added = added.content_added,
            "imported a session"
        );
        // A transcript with nothing to record makes no session.
        if self.source.is_none() || added.created {
            report.sessions.push(added);
        }
        Ok(())
    }
}
