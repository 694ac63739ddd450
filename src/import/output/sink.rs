//! Takes a parser's items, and appends those that the session does not yet hold.
//!
//! Items wait in a window before they are written. An amendment to a step that is still waiting is
//! merged into it, so a finished call is one event, and only a result that comes late is two.

use foldhash::HashMap;
use serde_json::{Value, json};

use super::cut::Trace;
use super::item::{Item, Origin};
use super::ledger::{Ledger, Logged};
use super::live::status_after;
use super::target::Importer;
use super::transcript::Entry;
use super::{ImportReport, ImportedSession};
use crate::analysis::close_session;
use crate::error::{ErrorKind, Result};
use crate::event::{
    ContentId, Digest, Draft, Drafter, EventHash, Kind, Payload, Source, Timestamp, UNLINKED, Usage,
};
use crate::session::SessionWriter;
use crate::store::{self, Content, Store};

const WINDOW_ITEMS: usize = if cfg!(test) { 16 } else { 4096 };
const WINDOW_BYTES: usize = 32 << 20;

struct Waiting {
    item: Item,
    keys: Vec<String>,
    /// Its place in the ledger; for an amendment, its subject's.
    logged: usize,
    /// The places in the ledger of its dependencies.
    deps: Option<Vec<usize>>,
    payloads: Vec<Payload>,
}

/// What a trial run found out about a transcript, against the session it may be a copy of.
#[derive(Default)]
pub(super) struct Overlap {
    last_shared: Option<usize>,
    pub(super) has_more: bool,
}

pub(super) struct Sink<'a> {
    store: &'a Store,
    /// Whether the source says that the session has ended.
    has_ended: bool,
    /// `None` in a trial run, which writes nothing.
    writer: Option<SessionWriter<'a>>,
    /// The event that says where the session came from, until it has been written.
    source: Option<Source>,
    ledger: Ledger,
    drafter: Drafter,
    content: Content,
    keep_content: bool,
    waiting: Vec<Waiting>,
    waiting_bytes: usize,
    /// Where in `waiting` each place in the ledger is.
    waiting_at: HashMap<usize, usize>,
    /// For a step that was refused, what its dependents follow in its place.
    refused: HashMap<usize, Vec<usize>>,
    unkept: Vec<(ContentId, Payload)>,
    clock: Timestamp,
    /// What the next new step follows, besides what it states.
    loose_ends: Vec<usize>,
    pub(super) overlap: Overlap,
    /// Set to learn which lines give which steps.
    pub(super) trail: Option<Vec<Trace>>,
    /// How the session ends, if it ends here.
    pub(super) status: Option<&'static str>,
    /// Whether the agent is at work, so that one of its files may be ahead of another.
    pub(super) is_mid_turn: bool,
    pub(super) imported: ImportedSession,
}

impl<'a> Sink<'a> {
    /// With no `writer`, a trial run. `source` is given if the session does not yet name one.
    pub(super) fn new(
        importer: &Importer<'a>,
        writer: Option<SessionWriter<'a>>,
        ledger: Ledger,
        source: Option<Source>,
        imported: ImportedSession,
    ) -> Self {
        Self {
            store: importer.store,
            has_ended: false,
            keep_content: importer.keep_content && writer.is_some(),
            writer,
            source,
            ledger,
            drafter: Drafter::new(importer.masker.clone()),
            content: importer.store.content(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            waiting_at: HashMap::default(),
            refused: HashMap::default(),
            unkept: Vec::new(),
            clock: store::now(),
            loose_ends: Vec::new(),
            overlap: Overlap::default(),
            trail: None,
            status: None,
            is_mid_turn: importer.moment.is_some_and(|moment| !moment.is_idle),
            imported,
        }
    }

    /// Sets the stand-in time for items that come before any with a time.
    pub(super) fn start_clock(&mut self, time: Option<Timestamp>) {
        self.clock = time.unwrap_or(self.clock);
    }

    /// For input that may go on from steps which it does not repeat.
    pub(super) fn follow_loose_ends(&mut self) {
        let events = self.ledger.events.iter().enumerate();
        self.loose_ends =
            events.filter(|(_, it)| it.is_step && !it.is_followed).map(|(at, _)| at).collect();
    }

    /// A key that masking would change, or a long one, is stored as its hash.
    fn stored_key(&self, key: &str) -> String {
        match key.len() > 200 || self.drafter.masker().mask(key).is_some() {
            true => Digest::of(key.as_bytes()).to_string(),
            false => key.to_owned(),
        }
    }

    fn index_of(&self, key: &str) -> Option<usize> {
        self.ledger.by_key.get(&self.stored_key(key)).copied()
    }

    pub(super) fn logged(&self, key: &str) -> Option<&Logged> {
        self.ledger.get(&self.stored_key(key))
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// A key for an item that has no id but its data, taken after masking. Refuses invalid data.
    pub(super) fn key_from_data(&mut self, item: &Item) -> Result<String> {
        let line = json!({ "event": item.event, "task_id": item.task_id, "data": item.data });
        let draft = self.drafter.own(&line, item.time.unwrap_or(Timestamp::EPOCH))?;
        Ok(draft.fingerprint().hex().as_str()[..24].to_owned())
    }

    /// Whether the log has `key` with the same content as `item`, as far as can be told.
    pub(super) fn holds_same(&mut self, key: &str, item: &Item) -> Result<bool> {
        let Some(index) = self.index_of(key) else {
            return Ok(false);
        };
        for (name, text) in &item.content {
            let payload = self.drafter.payload(name, text.clone(), false)?;
            let logged = &self.ledger.events[index];
            let same = match logged.content.iter().rfind(|(its, _)| its == name) {
                // What was masked depends on the rules of the day, so it cannot be compared.
                Some((_, old)) if old.masked || payload.masked => true,
                Some((_, old)) => self.content.names(old.id, payload.digest)?.unwrap_or(true),
                // A trial run takes no digests.
                None => {
                    logged.digests.contains(&payload.digest)
                        || (!logged.is_old && self.writer.is_none())
                }
            };
            if !same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `key`, or a variant of it if the log has other content under it.
    ///
    /// A key that is only a place can be taken: by another file's line, or after a bad line is mended.
    pub(super) fn free_or_same(&mut self, key: &str, item: &Item) -> Result<String> {
        let (mut candidate, mut number) = (key.to_owned(), 1);
        while self.logged(&candidate).is_some() && !self.holds_same(&candidate, item)? {
            number += 1;
            candidate = format!("{key}/{number}");
        }
        Ok(candidate)
    }

    /// Records, for good, that edges between a subagent and its parent are missing.
    pub(super) fn note_unlinked(
        &mut self,
        origin: Origin<'_>,
        agent: &str,
        report: &mut ImportReport,
    ) -> Result<()> {
        let note =
            origin.custom(UNLINKED, format!("agent:{agent}:unlinked")).set("agent_id", agent);
        if self.emit(note, report)? {
            let message = super::unlinked_warning(agent);
            report.warn(&origin.entry.file, Some(origin.entry.line), message);
        }
        Ok(())
    }

    /// The last step that a trial run found in both, or else the last before `ordinal`.
    pub(super) fn shared_boundary(&self, ordinal: Option<u64>) -> Option<EventHash> {
        let before = |logged: &Logged| {
            logged.is_step && logged.ordinal.zip(ordinal).is_some_and(|(its, end)| its < end)
        };
        let last =
            self.overlap.last_shared.or_else(|| self.ledger.events.iter().rposition(before))?;
        self.ledger.events[last].hash
    }

    /// Takes the items of a whole document, and notes any that came too late for their edges.
    pub(super) fn emit_all(&mut self, items: Vec<Item>, report: &mut ImportReport) -> Result<()> {
        let mut new_steps = HashMap::<String, String>::default();
        for item in items {
            let is_old = self.logged(&item.key).is_some_and(|logged| logged.is_old);
            let agent = item.data.get("agent_id").and_then(Value::as_str).unwrap_or("main");
            if item.is_step() && !is_old {
                new_steps.insert(item.key.clone(), agent.to_owned());
            }
            let late =
                item.deps.iter().flatten().filter(|_| is_old).find_map(|it| new_steps.get(it));
            if let Some(agent) = late {
                let entry = Entry { line: item.line, ..Entry::blank(&item.file) };
                self.note_unlinked(Origin { entry: &entry, time: item.time }, agent, report)?;
            }
            self.emit(item, report)?;
        }
        Ok(())
    }

    /// Takes an item, and says whether it was new.
    pub(super) fn emit(&mut self, mut item: Item, report: &mut ImportReport) -> Result<bool> {
        self.has_ended |= Kind::of(&item.event) == Kind::SessionEnded;
        self.status = status_after(&item).or(self.status);
        if self.trail.is_some() && (item.is_step() || item.subject.is_some()) {
            let key = item.subject.as_ref().unwrap_or(&item.key).clone();
            let step = self.logged(&key).and_then(|logged| logged.hash);
            self.trail.get_or_insert_default().push(Trace {
                file: item.file.clone(),
                line: item.line,
                key,
                step,
            });
        }
        let untimed = item.time.is_none() && item.is_step();
        self.clock = *item.time.get_or_insert(self.clock);
        let subject = item.subject.as_deref().map(|subject| self.index_of(subject));
        let usage = item
            .data
            .get("usage")
            .and_then(|usage| serde_json::from_value::<Usage>(usage.clone()).ok());
        let known = match subject {
            Some(None) => return Ok(false),
            Some(Some(step)) if item.key.is_empty() => {
                let output = |usage: Option<Usage>| usage.map(|usage| (usage.output, usage.input));
                (output(self.ledger.events[step].usage) >= output(usage)).then_some(step)
            }
            _ => self.index_of(&item.key),
        };
        if let Some(index) = known {
            return self.note_known(index, item).map(|()| false);
        }
        self.overlap.has_more |= item.is_step() || subject.is_some();
        let logged = subject.flatten().unwrap_or(self.ledger.events.len());
        if subject.is_none() {
            self.ledger.events.push(Logged { is_step: item.is_step(), ..Logged::default() });
        }
        self.ledger.events[logged].usage = usage.or(self.ledger.events[logged].usage);
        let mut deps: Option<Vec<_>> =
            item.deps.take().map(|keys| keys.iter().filter_map(|key| self.index_of(key)).collect());
        deps.iter_mut().for_each(|deps| deps.append(&mut self.loose_ends));
        let keys: Vec<_> =
            Some(self.stored_key(&item.key)).filter(|key| !key.is_empty()).into_iter().collect();
        self.ledger.by_key.extend(keys.iter().map(|key| (key.clone(), logged)));
        if self.writer.is_some() {
            let payloads = self.payloads(&mut item, report);
            self.ledger.events[logged]
                .digests
                .extend(payloads.iter().map(|payload| payload.digest));
            let item = item.set("untimed", untimed.then_some(true));
            self.wait(Waiting { item, keys, logged, deps, payloads });
            if self.waiting.len() >= WINDOW_ITEMS || self.waiting_bytes >= WINDOW_BYTES {
                self.flush(report)?;
            }
        }
        Ok(true)
    }

    /// An old event may have been imported without its content, which can now be filled in.
    fn note_known(&mut self, index: usize, item: Item) -> Result<()> {
        let logged = &self.ledger.events[index];
        if logged.is_old && logged.is_step {
            self.overlap.last_shared = self.overlap.last_shared.max(Some(index));
        }
        for (name, text) in item.content.into_iter().filter(|_| self.keep_content) {
            if let Some((_, old)) = logged.content.iter().rfind(|(its, _)| *its == name) {
                self.waiting_bytes += text.len();
                self.unkept.push((old.id, self.drafter.payload(&name, text, true)?));
            }
        }
        if self.waiting_bytes >= WINDOW_BYTES { self.fill_in() } else { Ok(()) }
    }

    fn fill_in(&mut self) -> Result<()> {
        let unkept = std::mem::take(&mut self.unkept);
        self.waiting_bytes -=
            self.waiting_bytes.min(unkept.iter().map(|(_, item)| item.bytes.len()).sum());
        self.imported.content_added += self.content.fill_in(&unkept)?;
        Ok(())
    }

    fn payloads(&mut self, item: &mut Item, report: &mut ImportReport) -> Vec<Payload> {
        let mut payloads = std::mem::take(&mut item.sealed);
        for (name, text) in std::mem::take(&mut item.content) {
            self.waiting_bytes += text.len();
            match self.drafter.payload(&name, text, self.keep_content) {
                Ok(payload) => payloads.push(payload),
                Err(error) => report.warn(&item.file, Some(item.line), error),
            }
        }
        payloads
    }

    fn wait(&mut self, new: Waiting) {
        let merged = self.waiting_at.get(&new.logged).map(|at| &mut self.waiting[*at]);
        let (step, payloads) = match merged {
            Some(step) => {
                step.item.data.extend(new.item.data);
                step.keys.extend(new.keys);
                (step, new.payloads)
            }
            None => {
                self.waiting_at.insert(new.logged, self.waiting.len());
                let payloads = new.payloads;
                (self.waiting.push_mut(Waiting { payloads: Vec::new(), ..new }), payloads)
            }
        };
        for payload in payloads {
            step.payloads.retain(|old| old.name != payload.name);
            step.payloads.push(payload);
        }
    }

    /// How a draft names the event at `index` of the ledger.
    fn link(&self, index: usize) -> String {
        self.ledger.events[index].hash.map_or_else(|| format!("@{index}"), |hash| hash.to_string())
    }

    fn draft(&mut self, waiting: Waiting, deps: Option<&[usize]>) -> Result<Draft> {
        let Waiting { item, keys, logged, payloads, .. } = waiting;
        let mut line = json!({ "event": item.event, "task_id": item.task_id, "data": item.data });
        line["data"]["source_ids"] = keys.into();
        match item.subject {
            Some(_) => line["data"]["subject"] = self.link(logged).into(),
            None => line["mark"] = logged.to_string().into(),
        }
        line["deps"] =
            deps.map_or(Value::Null, |deps| deps.iter().map(|dep| self.link(*dep)).collect());
        let mut draft = self.drafter.own(&line, item.time.unwrap_or(self.clock))?;
        draft.links_mut().content = payloads;
        draft.check_size(&self.imported.session_id).map(|()| draft)
    }

    /// The dependencies as steps that exist, each once.
    fn surviving(&self, deps: &[usize]) -> Vec<usize> {
        let standing_in =
            |dep| self.refused.get(dep).map_or(std::slice::from_ref(dep), Vec::as_slice);
        let mut deps: Vec<_> = deps.iter().flat_map(standing_in).copied().collect();
        deps.retain(|dep| self.ledger.events[*dep].is_step);
        deps.sort_unstable();
        deps.dedup();
        deps
    }

    fn flush(&mut self, report: &mut ImportReport) -> Result<()> {
        self.fill_in()?;
        let (mut drafts, mut places) = (Vec::new(), Vec::new());
        if let Some(source) = self.source.take_if(|_| !self.waiting.is_empty()) {
            drafts.push(
                self.drafter
                    .own(&json!({ "event": Source::EVENT, "data": source }), store::now())?,
            );
            places.push(None);
        }
        self.waiting_at.clear();
        self.waiting_bytes = 0;
        for waiting in std::mem::take(&mut self.waiting) {
            let (file, line) = (waiting.item.file.clone(), waiting.item.line);
            let place = Some(waiting.logged).filter(|_| waiting.item.subject.is_none());
            if self.refused.contains_key(&waiting.logged) {
                continue;
            }
            let deps = waiting.deps.as_deref().map(|deps| self.surviving(deps));
            match self.draft(waiting, deps.as_deref()) {
                Ok(draft) => {
                    drafts.push(draft);
                    places.push(place);
                }
                Err(error) if error.kind() == ErrorKind::Refused => {
                    report.skip(&file, Some(line), format_args!("skipped: {error}"));
                    self.refused.extend(place.map(|place| (place, deps.unwrap_or_default())));
                }
                Err(error) => return Err(error),
            }
        }
        let Some(writer) = &mut self.writer else {
            return Ok(());
        };
        let appended = writer.append(&drafts)?;
        self.imported.created |= appended.created;
        for (hash, place) in appended.all()?.into_iter().zip(places) {
            place.into_iter().for_each(|place| self.ledger.events[place].hash = Some(hash));
        }
        self.imported.new_events += drafts.len() as u64;
        self.imported.new_steps +=
            drafts.iter().filter(|draft| draft.kind.is_step()).count() as u64;
        Ok(())
    }

    pub(super) fn finish(mut self, report: &mut ImportReport) -> Result<()> {
        self.flush(report)?;
        let new = self.imported;
        if self.has_ended
            && new.new_events > 0
            && let Err(error) = close_session(self.store, &new.session_id)
        {
            report.warn(self.store.root(), None, error);
        }
        // A transcript with nothing to record makes no session.
        if self.source.is_none() || new.created {
            report.sessions.push(new);
        }
        Ok(())
    }
}
