//! Reads the rollouts of one session, and gives its steps their keys and edges.

use foldhash::HashMap;

use super::thread::{Thread, ThreadIndex};
use crate::error::Result;
use crate::event::Kind;
use crate::import::file::{FileGroup, TranscriptFile};
use crate::import::input::merged::MergedTranscripts;
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::output::progress::Remembered;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// Reads the rollouts of one session into a sink.
///
/// A *plain* key is the same in every thread that has a copy of the record. A fork or a subagent
/// adds `~` and its thread's id to the keys of its own steps.
pub(super) struct CodexReader<'r, 's> {
    pub(super) sink: &'r mut SessionSink<'s>,
    pub(super) report: &'r mut ImportReport,
    /// The keys that the session inherits, by their plain keys.
    inherited_keys: HashMap<String, Vec<String>>,
    /// Whether it inherits any, including those that a hook has forgotten.
    is_fork: bool,
    pub(super) threads: Vec<Thread>,
    /// The files of the subagents that have not started yet.
    pub(super) unopened_files: Vec<&'r TranscriptFile>,
    /// The files of the subagents that have started.
    pub(super) subagent_records: MergedTranscripts<ThreadIndex>,
}

/// The record that is being read.
#[derive(Clone, Copy)]
pub(super) struct CurrentRecord<'a> {
    pub(super) origin: Origin<'a>,
    pub(super) thread: ThreadIndex,
    /// Its position in the rollout, if the client numbers its records.
    pub(super) ordinal: Option<u64>,
}

impl<'r, 's> CodexReader<'r, 's> {
    /// A reader at the start of the session, or where the last hook's stopped.
    pub(super) fn new(
        group: &'r FileGroup,
        sink: &'r mut SessionSink<'s>,
        report: &'r mut ImportReport,
    ) -> Result<Self> {
        let mut inherited_keys = HashMap::<_, Vec<_>>::default();
        for (key, _) in sink.ledger().by_key().filter(|(_, entry)| entry.is_inherited) {
            let plain = key.split_once('~').map_or(key.as_str(), |(plain, _)| plain);
            inherited_keys.entry(plain.to_owned()).or_default().push(key.clone());
        }
        let (mut threads, was_fork): (Vec<Thread>, bool) = sink.take_reader_state()?;
        if !threads.iter_mut().all(Thread::recover_folder) {
            return Err(sink.start_again());
        }
        let mut subagent_records = MergedTranscripts::new();
        for (index, thread) in
            threads.iter().enumerate().filter(|(_, thread)| thread.subagent.is_some())
        {
            subagent_records.add(index, sink.open(&thread.file)?);
        }
        Ok(Self {
            unopened_files: group.subagents().filter(|file| !sink.has_opened(&file.path)).collect(),
            sink,
            report,
            is_fork: was_fork || !inherited_keys.is_empty(),
            inherited_keys,
            threads,
            subagent_records,
        })
    }

    /// Leaves what it knows for the next hook, if there will be one.
    pub(super) fn leave_state(mut self) {
        if !self.sink.wants_reader_state() || self.threads.iter().any(Thread::awaits_content) {
            return;
        }
        let keys = self.threads.iter_mut().flat_map(Thread::keep_recent).cloned().collect();
        // An inherited step is looked for by its plain key.
        let forgotten_ids = self.inherited_keys.into_keys().collect();
        self.sink
            .leave_reader_state(&(self.threads, self.is_fork), Remembered { keys, forgotten_ids });
    }

    pub(super) fn emit(&mut self, event: ParsedEvent) -> Result<()> {
        self.sink.emit(event, self.report).map(drop)
    }

    /// The plain key for the next record of the kind `what` in the current turn.
    pub(super) fn next_position(&mut self, current: CurrentRecord<'_>, what: &str) -> String {
        let thread = &mut self.threads[current.thread];
        let key = format!("{what}#{}", thread.positions.next(what));
        if thread.turn_id.is_empty() { key } else { format!("{}:{key}", thread.turn_id) }
    }

    /// The key under which the log has the original of `event`, or else this thread's own key for it.
    pub(super) fn key_for(
        &mut self,
        current: CurrentRecord<'_>,
        plain: &str,
        event: &ParsedEvent,
    ) -> Result<String> {
        let thread = &self.threads[current.thread];
        if thread.subagent.is_none() && !self.is_fork {
            return self.sink.available_key(plain, event);
        }
        // Without a turn id, a position alone could match by chance once the histories have parted.
        if !thread.has_diverged || !thread.turn_id.is_empty() || event.data.contains_key("usage") {
            self.sink.require_remembered(plain)?;
            let in_ancestors =
                self.inherited_keys.get(plain).into_iter().flatten().map(String::as_str);
            let in_main_thread = thread.subagent.is_some().then_some(plain);
            for key in in_ancestors.chain(in_main_thread) {
                if self.sink.holds_same(key, event)? {
                    return Ok(key.to_owned());
                }
            }
        }
        let own = format!("{plain}~{}", thread.id);
        self.threads[current.thread].has_diverged |= event.is_step();
        self.sink.available_key(&own, event)
    }

    /// Emits a step that is no output of the model, and so ends the response before it.
    ///
    /// It is keyed as the turn's next record of the kind `what`.
    pub(super) fn add_input_step(
        &mut self,
        current: CurrentRecord<'_>,
        what: &str,
        step: ParsedEvent,
    ) -> Result<()> {
        let plain = self.next_position(current, what);
        self.add_input_step_at(current, &plain, step)
    }

    /// Like [`CodexReader::add_input_step`], for a step that has its `plain` key.
    pub(super) fn add_input_step_at(
        &mut self,
        current: CurrentRecord<'_>,
        plain: &str,
        mut step: ParsedEvent,
    ) -> Result<()> {
        self.threads[current.thread].response = None;
        step.key = self.key_for(current, plain, &step)?;
        self.add_step(current, step)
    }

    /// Emits a step after all that its thread has done or could have been told so far.
    pub(super) fn add_step(&mut self, current: CurrentRecord<'_>, step: ParsedEvent) -> Result<()> {
        if self.threads[current.thread].has_diverged {
            self.spawn(current)?;
        }
        let thread = &mut self.threads[current.thread];
        let is_rewind = std::mem::take(&mut thread.is_rolled_back);
        let step = step.set("rewind", is_rewind.then_some(true));
        let mut deps = std::mem::replace(&mut thread.frontier, vec![step.key.clone()]);
        // Threads can wait on one another or send word at any time, and the files do not say when.
        if let Some(parent) = thread.parent()
            && step.kind() == Kind::TaskAssigned
        {
            deps.extend(self.threads[parent].frontier.iter().cloned());
        }
        deps.extend(self.take_steps_of_subagents(current, &step.key)?);
        // A fork that holds no copy of its history starts by following the step it was forked at.
        self.emit_step(current, if deps.is_empty() && !is_rewind { step } else { step.after(deps) })
    }

    /// The keys of the latest steps of the thread's subagents, which the step `follower` is to follow.
    ///
    /// An old step cannot gain an edge to a new one, so such a subagent is noted as unlinked.
    fn take_steps_of_subagents(
        &mut self,
        current: CurrentRecord<'_>,
        follower: &str,
    ) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        for child in self.threads.iter_mut().filter(|child| child.parent() == Some(current.thread))
        {
            let Some(key) = child.unfollowed_step.take() else { continue };
            if self.sink.is_old(follower) && !self.sink.is_old(&key) {
                self.sink.note_unlinked(current.origin, &child.id, self.report)?;
            }
            keys.push(key);
        }
        Ok(keys)
    }

    /// Emits a step that has its edges, as one of the current thread's.
    pub(super) fn emit_step(
        &mut self,
        current: CurrentRecord<'_>,
        step: ParsedEvent,
    ) -> Result<()> {
        let thread = &mut self.threads[current.thread];
        thread.unfollowed_step = thread.has_diverged.then(|| step.key.clone());
        let step = match thread.subagent {
            Some(_) => step.set("agent_id", &thread.id),
            None => step.set("ordinal", current.ordinal),
        };
        self.emit(step)
    }

    /// Emits the current thread's `agent_spawned`, if it is a subagent and that has not been done.
    ///
    /// It follows all that the parent had done by then.
    fn spawn(&mut self, current: CurrentRecord<'_>) -> Result<()> {
        let thread = &mut self.threads[current.thread];
        let Some(subagent) = thread.subagent.as_mut().filter(|subagent| !subagent.is_spawned)
        else {
            return Ok(());
        };
        subagent.is_spawned = true;
        let step = current
            .origin
            .event(Kind::AgentSpawned, format!("agent:{}", thread.id))
            .set("model", &thread.model)
            .set("agent_type", &subagent.agent_type)
            .set("parent_agent", &subagent.parent_id);
        let mut deps = std::mem::replace(&mut thread.frontier, vec![step.key.clone()]);
        match subagent.parent {
            Some(parent) => deps.extend(self.threads[parent].frontier.iter().cloned()),
            None if self.sink.entry(&step.key).is_none() => {
                self.sink.note_unlinked(current.origin, &thread.id, self.report)?;
            }
            None => {}
        }
        self.emit_step(current, step.after(deps))
    }
}
