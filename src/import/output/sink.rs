//! Takes an importer's events for one session, and passes on those that the session lacks.

use foldhash::{HashMap, HashSet};

use super::actions::ActionRecorder;
use super::buffer::WriteBuffer;
use super::completion::{missing_part, should_have_followed, was_missed_as_step};
use super::event::{Origin, ParsedEvent};
use super::ledger::{Ledger, LedgerEntry};
use super::lifecycle::{EndStatus, HookMoment};
use super::new_event::NewEvent;
use super::progress::Progress;
use super::step_lines::StepsByLine;
use crate::error::Result;
use crate::event::own::{ActionsClassed, GapCause};
use crate::event::{Digest, Drafter, EventHash, Timestamp, Usage};
use crate::import::input::transcript::JsonRecord;
use crate::import::report::ImportReport;
use crate::store::{self, Content};

/// A longer key is stored as its hash.
const MAX_KEY_BYTES: usize = 200;

/// Where an importer sends the events of one session.
///
/// In a *dry run* it writes nothing, and only compares the events with the session.
pub(in crate::import) struct SessionSink<'a> {
    pub(super) ledger: Ledger,
    /// `None` in a dry run.
    pub(super) buffer: Option<WriteBuffer<'a>>,
    pub(super) drafter: Drafter,
    pub(super) content: Content,
    actions: ActionRecorder,
    /// The time of the last event that had one, which is given to those that have none.
    clock: Timestamp,
    /// The indices in the ledger of what the next new step follows, besides what it states.
    extra_deps: Vec<usize>,
    /// The index in the ledger of the last old step that the input has repeated.
    last_shared_step: Option<usize>,
    /// Whether the input has given any step or amendment that the session lacked.
    pub(super) has_new_steps: bool,
    /// Whether it has given any event that the session lacked.
    pub(super) has_new_events: bool,
    /// The old steps that have been compared with the input, each with the checksum of a key. A
    /// record can come twice, and only the first counts, as at the first import.
    compared: HashSet<(usize, u32)>,
    /// Set where a hook is importing, and another will follow.
    pub(super) progress: Option<Progress>,
    /// How the session ends, if it ends after the events so far.
    pub(super) end_status: Option<EndStatus>,
    /// If this is set, the line of each step or amendment is noted in it.
    pub(in crate::import) step_lines: Option<StepsByLine<'a>>,
    /// Whether the agent is at work, so that one of its files may be ahead of another.
    pub(in crate::import) is_mid_turn: bool,
    /// Whether the client is known to be running, so that its files will grow.
    pub(in crate::import) is_running: bool,
}

/// The last step that an input has in common with a session.
pub(super) struct SharedBoundary {
    pub(super) step: EventHash,
    /// How many of the session's imported events lie up to and including that step.
    pub(super) shared_events: usize,
}

impl<'a> SessionSink<'a> {
    /// A sink for the session that `ledger` describes. With no `buffer`, it is for a dry run.
    ///
    /// Events that come before any with a time are given `started`, or else the present time.
    pub(super) fn new(
        ledger: Ledger,
        buffer: Option<WriteBuffer<'a>>,
        drafter: Drafter,
        content: Content,
        started: Option<Timestamp>,
    ) -> Self {
        Self {
            ledger,
            buffer,
            drafter,
            content,
            actions: ActionRecorder::default(),
            clock: started.unwrap_or_else(store::now),
            extra_deps: Vec::new(),
            last_shared_step: None,
            has_new_steps: false,
            has_new_events: false,
            compared: HashSet::default(),
            progress: None,
            end_status: None,
            step_lines: None,
            is_mid_turn: false,
            is_running: false,
        }
    }

    pub(in crate::import) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// What the session holds under `key`, whether from the log or from this import.
    pub(in crate::import) fn entry(&self, key: &str) -> Option<&LedgerEntry> {
        self.ledger.get(&self.stored_key(key))
    }

    /// Whether the log had `key` before this import.
    pub(in crate::import) fn is_old(&self, key: &str) -> bool {
        self.entry(key).is_some_and(|entry| entry.is_old)
    }

    pub(super) fn index_of(&self, key: &str) -> Option<usize> {
        self.ledger.index_of(&self.stored_key(key))
    }

    /// A key as the log stores it. One that is long, or that masking would change, is hashed.
    pub(in crate::import) fn stored_key(&self, key: &str) -> String {
        if key.len() > MAX_KEY_BYTES || self.drafter.masker().mask(key).is_some() {
            Digest::of(key.as_bytes()).to_string()
        } else {
            key.to_owned()
        }
    }

    /// Makes the next new step follow every step that nothing follows yet.
    ///
    /// This is for input that may go on from steps which it does not repeat.
    pub(in crate::import) fn follow_last_steps(&mut self) {
        let entries = self.ledger.entries.iter().enumerate();
        let last_steps = entries.filter(|(_, entry)| entry.is_step && !entry.is_followed);
        self.extra_deps = last_steps.map(|(index, _)| index).collect();
    }

    /// A key for an event that has no id, made of its data after masking. Refuses invalid data.
    pub(in crate::import) fn key_from_data(&mut self, event: &ParsedEvent) -> Result<String> {
        let draft = self.drafter.own(&event.to_line(), event.time.unwrap_or(Timestamp::EPOCH))?;
        Ok(draft.fingerprint().hex().as_str()[..24].to_owned())
    }

    /// The last old step that the input repeated, or else the last before the ordinal `forked_at`.
    pub(super) fn shared_boundary(&self, forked_at: Option<u64>) -> Option<SharedBoundary> {
        let is_before_fork = |entry: &LedgerEntry| {
            entry.is_step && entry.ordinal.zip(forked_at).is_some_and(|(at, end)| at < end)
        };
        let entries = &self.ledger.entries;
        let index = self.last_shared_step.or_else(|| entries.iter().rposition(is_before_fork))?;
        Some(SharedBoundary { step: entries[index].hash?, shared_events: index + 1 })
    }

    /// Takes all the events of a document or a trace.
    ///
    /// An old step cannot gain an edge, so if one should follow a new step, that step's agent is
    /// noted as unlinked.
    pub(in crate::import) fn emit_all(
        &mut self,
        events: Vec<ParsedEvent>,
        report: &mut ImportReport,
    ) -> Result<()> {
        let mut agent_of_new_step = HashMap::<String, String>::default();
        for event in events {
            if self.is_old(&event.key) {
                let mut deps = event.deps.iter().flatten();
                if let Some(agent) = deps.find_map(|dep| agent_of_new_step.get(dep)) {
                    let origin = Origin { record: &event.place(), time: event.time };
                    self.note_unlinked(origin, agent, report)?;
                }
            } else if event.is_step() {
                let agent = event.string("agent_id").unwrap_or("main");
                agent_of_new_step.insert(event.key.clone(), agent.to_owned());
            }
            self.emit(event, report)?;
        }
        Ok(())
    }

    /// Takes an event, and says whether it was new. An amendment to an unknown step is dropped.
    pub(in crate::import) fn emit(
        &mut self,
        mut event: ParsedEvent,
        report: &mut ImportReport,
    ) -> Result<bool> {
        self.observe(&event);
        if self.buffer.is_some() {
            self.actions.record(&mut event, self.progress.as_mut());
        }
        let is_untimed_step = event.time.is_none() && event.is_step();
        self.clock = *event.time.get_or_insert(self.clock);
        let subject = match event.subject.as_deref().map(|key| self.index_of(key)) {
            Some(None) => return self.require_enough_remembered().map(|()| false),
            found => found.flatten(),
        };
        let known = match subject {
            Some(step) if event.key.is_empty() => {
                let usages = event.usage().zip(self.ledger.entries[step].usage());
                if usages.is_some_and(|(new, old)| new.adds_billing_details_to(&old)) {
                    // That is no new work, so it must not make a copy pass for a continuation.
                    let had_new_steps = self.has_new_steps;
                    self.take_new(event, subject, report)?;
                    self.has_new_steps = had_new_steps;
                    return Ok(false);
                }
                (!is_more(event.usage(), self.ledger.entries[step].usage())).then_some(step)
            }
            _ => self.index_of(&event.key),
        };
        match known.filter(|index| !was_missed_as_step(&event, &self.ledger.entries[*index])) {
            Some(index) => self.take_known(event, index, report).map(|()| false),
            None => {
                let event = event.set("untimed", is_untimed_step.then_some(true));
                self.take_new(event, subject, report).map(|()| true)
            }
        }
    }

    /// Takes an event that the session lacks. `subject` is the index of the step that it amends.
    fn take_new(
        &mut self,
        event: ParsedEvent,
        subject: Option<usize>,
        report: &mut ImportReport,
    ) -> Result<()> {
        let new = self.add_to_ledger(event, subject);
        self.require_enough_remembered()?;
        match &mut self.buffer {
            Some(buffer) => buffer.push(new, &mut self.ledger, &mut self.content, report),
            None => Ok(()),
        }
    }

    /// Takes note of what an event says about the input, whether or not the event is new.
    fn observe(&mut self, event: &ParsedEvent) {
        self.end_status = EndStatus::after(event).or(self.end_status);
        if let Some(buffer) = &mut self.buffer {
            buffer.observe(event);
        }
        if self.step_lines.is_some() && event.is_step_or_amendment() {
            let key = event.subject.as_ref().unwrap_or(&event.key);
            let hash = self.entry(key).and_then(|entry| entry.hash);
            if let Some(lines) = &mut self.step_lines {
                lines.note(event, key, hash);
            }
        }
    }

    /// Takes an event that the session holds at `index` of the ledger, for what the log lacks of it.
    fn take_known(
        &mut self,
        event: ParsedEvent,
        index: usize,
        report: &mut ImportReport,
    ) -> Result<()> {
        let entry = &self.ledger.entries[index];
        if entry.is_old && entry.is_step {
            self.last_shared_step = self.last_shared_step.max(Some(index));
            let is_comparable =
                !entry.is_inherited && !event.key.is_empty() && event.is_step_or_amendment();
            if is_comparable && self.compared.insert((index, crc32fast::hash(event.key.as_bytes())))
            {
                self.complete(&event, index, report)?;
            }
        }
        match &mut self.buffer {
            Some(buffer) => buffer.take_known(event, index, &self.ledger, &mut self.content),
            None => Ok(()),
        }
    }

    /// Amends the old step at `index` with what only `event` says of it. Its type and its edges
    /// cannot be amended, so a difference in those is noted as a gap.
    fn complete(
        &mut self,
        event: &ParsedEvent,
        index: usize,
        report: &mut ImportReport,
    ) -> Result<()> {
        if event.data.contains_key("actions") && self.ledger.unclassed.remove(&index) {
            self.actions.has_classed_old_steps = true;
        }
        let entry = &self.ledger.entries[index];
        let mut deps = event.deps.iter().flatten().filter_map(|key| self.entry(key));
        let was_misread = (event.is_step() && event.kind() != entry.kind())
            || (self.has_new_steps && deps.any(|dep| should_have_followed(event, dep)));
        if let Some(amendment) = missing_part(event, entry) {
            self.take_new(amendment, Some(index), report)?;
        }
        if was_misread {
            let origin = Origin { record: &event.place(), time: event.time };
            self.warn_of_gap(origin, GapCause::AddedLate, "", report)?;
        }
        Ok(())
    }

    /// Records that no old step is left unclassed, if this import has made it so.
    fn note_old_steps_classed(&mut self, report: &mut ImportReport) -> Result<()> {
        if self.actions.has_classed_old_steps
            && self.ledger.unclassed.is_empty()
            && !self.is_resumed()
        {
            let origin = Origin { record: &JsonRecord::default(), time: None };
            let key = format!("actions_classed:{}", self.ledger.entries.len());
            self.emit(origin.own(key, &ActionsClassed {}), report)?;
        }
        Ok(())
    }

    /// Enters a new event in the ledger. `subject` is the index of the step that it amends.
    fn add_to_ledger(&mut self, mut event: ParsedEvent, subject: Option<usize>) -> NewEvent {
        self.has_new_events = true;
        self.has_new_steps |= event.is_step_or_amendment();
        let index = subject.unwrap_or(self.ledger.entries.len());
        if subject.is_none() {
            let entry = self.ledger.entries.push_mut(LedgerEntry::new(event.kind()));
            entry.new_agent = event.string("agent_id").map(Into::into);
        }
        let entry = &mut self.ledger.entries[index];
        entry.update_usage(event.usage());
        let deps = event.deps.take().map(|keys| {
            let mut deps: Vec<_> = keys.iter().filter_map(|key| self.index_of(key)).collect();
            deps.append(&mut self.extra_deps);
            deps
        });
        let mut keys = Vec::new();
        if !event.key.is_empty() {
            let key = self.stored_key(&event.key);
            self.ledger.by_key.insert(key.clone(), index);
            keys.push(key);
        }
        NewEvent { event, keys, index, deps, uses: Vec::new(), may_start_run: false }
    }

    /// Writes the events that are still buffered, and a gap for each thing that was left out. Adds
    /// the session to `report`.
    pub(in crate::import) fn finish(self, report: &mut ImportReport) -> Result<()> {
        self.finish_at(None, report).map(drop)
    }

    /// Like [`SessionSink::finish`], for a hook that was called at `moment`. Returns what it can
    /// leave for the next, if anything.
    pub(super) fn finish_at(
        mut self,
        moment: Option<&HookMoment>,
        report: &mut ImportReport,
    ) -> Result<Option<Progress>> {
        self.note_omissions(report)?;
        self.note_old_steps_classed(report)?;
        if let Some(buffer) = &mut self.buffer {
            // The next hook has to read a call that is kept back, so it starts where this one did.
            if moment
                .is_some_and(|at| !at.is_idle && buffer.keep_back_open_calls(&mut self.ledger, at))
            {
                self.progress = None;
            }
            buffer.flush(&mut self.ledger, &mut self.content, report)?;
        }
        // An event can be refused as it is written.
        self.note_omissions(report)?;
        if let Some(buffer) = self.buffer {
            if let Some((progress, uses)) = self.progress.as_mut().zip(buffer.uses.as_ref()) {
                (progress.uses, progress.use_numbers) =
                    uses.save(|index| self.ledger.entries[index].hash);
            }
            buffer.finish(&mut self.ledger, &mut self.content, report)?;
        }
        Ok(self.progress)
    }
}

/// Whether `new` reports more tokens than `old`: more output, or as much output and more input.
fn is_more(new: Option<Usage>, old: Option<Usage>) -> bool {
    let rank = |usage: Usage| (usage.output, usage.input);
    new.map(rank) > old.map(rank)
}
