//! Makes events of the scanner's messages. It has a thread of its own, so that the script does
//! not wait for masking, compression or the disk.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::message::{Message, Step, StepId};
use super::reuse::Twins;
use super::tally::Tally;
use crate::error::Result;
use crate::event::{
    ContentId, Draft, Drafter, EventHash, Kind, Payload, SOURCE_LOADED, SessionId, Timestamp,
};
use crate::fold::Seq;
use crate::session::SessionWriter;
use crate::store::{self, Content, Store};

/// An event holds at most 1 MiB, so longer lists of steps are gathered into steps of their own.
const MAX_LINKS: usize = 2000;

pub(super) struct Recorder<'a> {
    session: SessionId,
    writer: SessionWriter<'a>,
    content: Content,
    pub(super) drafter: Drafter,
    keep: bool,
    /// The fields that every event of the run has.
    common: Value,
    twins: Twins,
    pub(super) item_of: Option<EventHash>,
    drafts: Vec<Draft>,
    last: Option<EventHash>,
    blobs: HashMap<u64, (Payload, ContentId)>,
    recorded: HashSet<StepId>,
    parts: HashMap<StepId, Vec<StepId>>,
    unfinished: BTreeMap<StepId, Step>,
    last_group: StepId,
    pub(super) tally: Tally,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        store: &'a Store,
        session: &SessionId,
        drafter: Drafter,
        keep: bool,
        common: Value,
        twins: Twins,
    ) -> Self {
        Self {
            session: session.clone(),
            writer: SessionWriter::new(store, session),
            content: store.content(),
            drafter,
            keep,
            common,
            twins,
            drafts: Vec::new(),
            item_of: None,
            last: None,
            blobs: HashMap::default(),
            recorded: HashSet::default(),
            parts: HashMap::default(),
            unfinished: BTreeMap::new(),
            last_group: StepId::MAX,
            tally: Tally::default(),
        }
    }

    /// Drafts `line`, with the run's fields added to its data.
    pub(super) fn draft(&mut self, mut line: Value, time: Timestamp) -> Result<Draft> {
        for (field, value) in self.common.as_object().into_iter().flatten() {
            line["data"][field] = value.clone();
        }
        let mut draft = self.drafter.own(&line, time)?;
        draft.links_mut().content.iter_mut().for_each(|item| item.keep = self.keep);
        Ok(draft)
    }

    pub(super) fn push(&mut self, draft: Draft) {
        self.drafts.push(draft);
    }

    /// Stores an item now, and returns its id.
    pub(super) fn keep(&mut self, payload: &Payload) -> Result<ContentId> {
        self.content.keep(payload)
    }

    /// Returns the hash of the run's last event so far.
    pub(super) fn commit(&mut self) -> Result<Option<EventHash>> {
        self.last =
            self.writer.append(&std::mem::take(&mut self.drafts))?.all()?.pop().or(self.last);
        Ok(self.last)
    }

    pub(super) fn take(&mut self, message: Message, time: Timestamp) -> Result<()> {
        match message {
            Message::Source { path, bytes, .. } => {
                let mut draft =
                    self.draft(json!({ "event": SOURCE_LOADED, "data": { "path": path } }), time)?;
                draft
                    .links_mut()
                    .content
                    .extend(self.drafter.binary("source", bytes, self.keep).ok());
                self.push(draft);
            }
            Message::Blob { id, bytes, .. } => {
                if let Ok(payload) = self.drafter.binary("file", bytes, self.keep) {
                    let kept = self.keep(&payload)?;
                    self.blobs.insert(id, (payload.again("file"), kept));
                }
            }
            Message::Variable { name, value } => self.drafter.masker_mut().learn(&name, &value),
            Message::Begin(step) => drop(self.unfinished.insert(step.id, step)),
            Message::Step(step) => self.step(step, time)?,
            _ => {}
        }
        Ok(())
    }

    /// Records the calls that never ended, innermost first.
    pub(super) fn abort_unfinished(&mut self) -> Result<()> {
        while let Some((_, mut step)) = self.unfinished.pop_last() {
            step.data.insert("status".into(), "aborted".into());
            step.data.insert("not_reusable".into(), "it never ended".into());
            self.step(step, store::now())?;
        }
        Ok(())
    }

    fn step(&mut self, mut step: Step, time: Timestamp) -> Result<()> {
        self.unfinished.remove(&step.id);
        if step.deps.iter().any(|(id, _)| !self.recorded.contains(id)) {
            step.deps.retain(|(id, _)| self.recorded.contains(id));
            step.data.insert("degraded".into(), "a step that it used was not captured".into());
            step.comparable = false;
        }
        let mut parts = self.parts.remove(&step.id).unwrap_or_default();
        if step.deps.len() > MAX_LINKS {
            let used: Vec<_> = step.deps.iter().map(|(id, _)| *id).collect();
            let groups = self.gather("deps", &used, time)?;
            step.deps = groups.into_iter().map(|id| (id, "group".to_owned())).collect();
        }
        if parts.len() > MAX_LINKS {
            parts = self.gather("parts", &parts, time)?;
        }
        let draft = self.step_draft(&mut step, &parts, time).or_else(|error| {
            // The step and its edges matter more than what could not be said of it.
            step.data.retain(|field, _| ["name", "glue", "success"].contains(&field.as_str()));
            step.data.insert("degraded".into(), error.to_string().into());
            (step.previews, step.content, step.blobs) = Default::default();
            self.step_draft(&mut step, &parts, time)
        })?;
        self.push(draft);
        self.recorded.insert(step.id);
        if let Some(call) = step.inside {
            self.parts.entry(call).or_default().push(step.id);
        }
        self.tally.add(&step);
        Ok(())
    }

    fn gather(&mut self, field: &str, steps: &[StepId], time: Timestamp) -> Result<Vec<StepId>> {
        let mut group = |steps| {
            self.last_group -= 1;
            let data = json!({ "name": "group", "glue": true });
            let mut line = json!({ "event": Kind::StepCaptured.name(), "data": data, "deps": [] });
            (line["mark"], line[field]) = (self.last_group.to_string().into(), marks(steps).into());
            let draft = self.draft(line, time)?;
            self.push(draft);
            Ok(self.last_group)
        };
        steps.chunks(MAX_LINKS).map(&mut group).collect()
    }

    fn step_draft(&mut self, step: &mut Step, parts: &[StepId], time: Timestamp) -> Result<Draft> {
        let mut items = Vec::new();
        for (name, bytes) in std::mem::take(&mut step.content) {
            items.push(self.drafter.binary(&name, bytes, self.keep)?);
        }
        let blobs =
            step.blobs.iter().filter_map(|(name, id)| Some(self.blobs.get(id)?.0.again(name)));
        items.extend(blobs);
        let (used, mut via): (Vec<_>, Vec<_>) = step.deps.iter().cloned().unzip();
        let (mut deps, mut data) = (marks(&used), Value::from(step.data.clone()));
        let named = step.data.get("same_as").and_then(Value::as_u64);
        let original =
            named.and_then(|seq| self.twins.steps.get(&Seq::try_from(seq).ok()?)).copied();
        if let Some((hash, true)) = original {
            deps.push(hash.to_string());
            via.push("reuse".to_owned());
        }
        if let Some(source) = self.item_of.filter(|_| used.is_empty()) {
            deps.push(source.to_string());
            via.push("item".to_owned());
        }
        for writer in self.leftovers_read_by(step) {
            deps.push(writer.to_string());
            via.push("leftover".to_owned());
        }
        let twin = match items.iter().find(|item| item.name == "record" && !item.masked) {
            Some(record) if step.comparable && original.is_none() => self.twin_of(record)?,
            _ => original.map(|(hash, _)| hash),
        };
        if let Some(twin) = twin {
            data["same_as"] = json!(twin);
        }
        if !via.is_empty() {
            data["via"] = via.into();
        }
        let line = json!({
            "event": step.event.as_deref().or(Kind::StepCaptured.name()),
            "mark": step.id.to_string(),
            "deps": deps,
            "parts": (!parts.is_empty()).then(|| marks(parts)),
            "content": step.previews,
            "data": data,
        });
        let mut draft = self.draft(line, time)?;
        draft.links_mut().content.extend(items);
        draft.check_size(&self.session).map(|()| draft)
    }

    fn leftovers_read_by(&mut self, step: &Step) -> BTreeSet<EventHash> {
        let listed = |field| step.data.get(field).and_then(Value::as_array).into_iter().flatten();
        let writer = |read: &Value| {
            let (left, writer) = self.twins.leftovers.get(read["path"].as_str()?)?;
            let (_, found) = self.blobs.get(step.blobs.get(read["content"].as_str()?)?)?;
            (found == left).then_some(*writer)
        };
        let writers = listed("reads").filter_map(writer).collect();
        for path in listed("writes").filter_map(|write| write["path"].as_str()) {
            self.twins.leftovers.remove(path);
        }
        writers
    }

    fn twin_of(&mut self, record: &Payload) -> Result<Option<EventHash>> {
        if self.twins.by_record.is_empty() {
            return Ok(None);
        }
        let ids = self.content.ids_of(record.digest)?;
        Ok(ids.iter().find_map(|id| self.twins.by_record.get(id)).copied())
    }
}

fn marks(steps: &[StepId]) -> Vec<String> {
    steps.iter().map(|id| format!("@{id}")).collect()
}
