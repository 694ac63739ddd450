//! Collects a session's new events, and appends them in batches.
//!
//! An amendment to a step that is still in the buffer is merged into the step. So a finished call is
//! one event, and only a result that comes late is a second.

use foldhash::HashMap;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::event::{NamedText, ParsedEvent};
use super::ledger::Ledger;
use super::lifecycle::HookMoment;
use super::new_event::NewEvent;
use super::open_calls::keep_back_open_calls;
use crate::analysis::close_session;
use crate::error::{Error, ErrorKind, Result};
use crate::event::own::GapCause;
use crate::event::{ContentId, Draft, Drafter, Kind, Payload, Source, Timestamp};
use crate::import::evidence::{FoundUse, StepReference, UseTracker};
use crate::import::report::{ImportReport, ImportedSession};
use crate::session::SessionWriter;
use crate::store::{self, Content, Store};
use crate::text::counted;

const MAX_EVENTS: usize = if cfg!(test) { 16 } else { 4096 };
const MAX_CONTENT_BYTES: usize = 32 << 20;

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
    /// Finds what each step used, if the format has all that the steps said.
    pub(super) uses: Option<UseTracker>,
}

impl<'a> WriteBuffer<'a> {
    /// A buffer for the session that `added` names. `source` is given if the session lacks one.
    pub(super) fn new(
        store: &'a Store,
        drafter: Drafter,
        keep_content: bool,
        source: Option<Source>,
        added: ImportedSession,
        uses: Option<UseTracker>,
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
            uses,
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
        let payloads;
        (payloads, new.uses, new.may_start_run) =
            self.read_content(&mut new.event, new.index, report);
        self.content_bytes += payloads.iter().map(|payload| payload.bytes.len()).sum::<usize>();
        let digests = payloads.iter().map(|payload| payload.digest);
        ledger.entries[new.index].new_digests.extend(digests);
        let buffered = match self.positions.get(&new.index) {
            Some(position) => {
                let step = &mut self.events[*position];
                step.event.data.extend(new.event.data);
                step.keys.extend(new.keys);
                step.uses.extend(new.uses);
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

    /// Takes the content out of `event`, which is the step at `index` of the ledger or adds to it.
    ///
    /// Returns that content masked, the steps that it shows to have been used, and whether it has a
    /// command that may start a run.
    fn read_content(
        &mut self,
        event: &mut ParsedEvent,
        index: usize,
        report: &mut ImportReport,
    ) -> (Vec<Payload>, Vec<FoundUse>, bool) {
        let mut payloads = self.take_content(event, report);
        let Some(mut tracker) = self.uses.take_if(|_| event.is_step_or_amendment()) else {
            return (payloads, Vec::new(), false);
        };
        let commands = tracker.read_commands(event, &payloads);
        payloads.extend(self.take_content(event, report));
        let uses = tracker.read(StepReference::InLedger(index), event, &payloads, &commands);
        self.uses = Some(tracker);
        (payloads, uses, commands.may_start_run)
    }

    /// Takes all the content out of `event`, masked. An item that is refused is left out.
    fn take_content(&self, event: &mut ParsedEvent, report: &mut ImportReport) -> Vec<Payload> {
        let mut payloads = std::mem::take(&mut event.masked_content);
        for NamedText { name, text } in std::mem::take(&mut event.content) {
            match self.drafter.payload(&name, text, self.keep_content) {
                Ok(payload) => payloads.push(payload),
                Err(error) => {
                    report.omit(GapCause::RecordSkipped, &event.file, Some(event.line), error)
                }
            }
        }
        payloads
    }

    /// Takes an event that the log holds at `index` of the ledger. A new step may yet use it, and if
    /// content is kept, the store may lack that.
    pub(super) fn take_known(
        &mut self,
        mut event: ParsedEvent,
        index: usize,
        ledger: &Ledger,
        content: &mut Content,
    ) -> Result<()> {
        if !self.keep_content && self.uses.is_none() {
            return Ok(());
        }
        let (payloads, ..) = self.read_content(&mut event, index, &mut ImportReport::default());
        for payload in payloads.into_iter().filter(|payload| payload.keep) {
            if let Some(old) = ledger.entries[index].old_content(&payload.name) {
                self.content_bytes += payload.bytes.len();
                self.backfill.push((old.id, payload));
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

    /// Keeps back the calls that are still open at `moment`. Returns whether there were any.
    pub(super) fn keep_back_open_calls(
        &mut self,
        ledger: &mut Ledger,
        moment: &HookMoment,
    ) -> bool {
        self.positions.clear();
        keep_back_open_calls(&mut self.events, ledger, moment, self.keep_content)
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
    fn draft(&mut self, new: &mut NewEvent, ledger: &mut Ledger) -> Result<Draft> {
        let run_links = match new.keys.first().filter(|_| new.event.is_step()) {
            Some(key) => {
                let Ledger { joined_runs, by_key, .. } = ledger;
                // A call that the ledger has forgotten is an old one.
                let is_open = |call: &str| {
                    by_key.contains_key(&format!("{call}:started")) && !by_key.contains_key(call)
                };
                joined_runs.take_links(&new.event, key, |call| !is_open(call))
            }
            None => <_>::default(),
        };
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
        line["deps"] = new.deps.as_ref().map_or(Value::Null, |deps| {
            let of_runs = run_links.deps.iter().map(ToString::to_string);
            deps.iter().map(reference).chain(of_runs).collect()
        });
        if !run_links.parts.is_empty() {
            line["parts"] = json!(run_links.parts);
        }
        let is_earlier_step = |index: usize| {
            index < new.index && ledger.entries[index].is_step && !self.refused.contains_key(&index)
        };
        let mut used = IndexMap::new();
        for found in &new.uses {
            let step = match found.step {
                StepReference::Recorded(hash) => hash.to_string(),
                StepReference::InLedger(index) if is_earlier_step(index) => reference(&index),
                StepReference::InLedger(_) => continue,
            };
            used.entry(step.clone()).or_insert_with(|| found.to_entry(step));
        }
        for step in run_links.deps.iter().filter(|_| run_links.uses_deps) {
            used.insert(step.to_string(), json!({ "step": step }));
        }
        if !used.is_empty() || (self.uses.is_some() && new.event.is_step()) {
            line["data"]["used_steps"] = used.into_values().collect();
        }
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
