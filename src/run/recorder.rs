//! Makes events of the scanner's messages, and joins each step to the earlier ones that it used.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::conversations::Conversations;
use super::equivalent::EquivalentSteps;
use super::exit::RunExit;
use super::identity::{Identity, StepId};
use super::message::{BlobId, Dependency, ReportedStep, ScannerMessage};
use super::models::{Request, RequestDigests, RequestReader};
use super::origin::RunOrigin;
use super::tally::Tally;
use super::writer::{RunFinishedData, RunWriter};
use crate::error::{Error, Result};
use crate::event::own::{EffectEnded, Intent};
use crate::event::{ContentId, EventHash, Kind, Payload, Timestamp};
use crate::fold::Seq;
use crate::session::RequestBody;
use crate::store;

/// An event holds at most 1 MiB, so a longer list of steps than this is split among group steps.
const MAX_LINKS: usize = 2000;

/// Records one run, from its first message to its end.
pub(super) struct Recorder<'a> {
    writer: RunWriter<'a>,
    equivalents: EquivalentSteps,
    conversations: Conversations,
    requests: RequestReader,
    origin: RunOrigin,
    /// The last call of a model that the proxy or the run's own script reported.
    last_model_call: Option<StepId>,
    blobs: HashMap<BlobId, StoredBlob>,
    /// The steps that have an event.
    recorded: HashSet<StepId>,
    /// For each call that has not ended, the steps that have ended inside it.
    parts: HashMap<StepId, Vec<StepId>>,
    /// The calls that have begun, and not ended.
    unfinished: BTreeMap<StepId, ReportedStep>,
    /// Group steps are numbered downward from the top, where the scanner's numbers never reach.
    last_group: StepId,
    tally: Tally,
}

/// A file's bytes, which the store has been given already.
struct StoredBlob {
    /// It names them, and does not hold them.
    item: Payload,
    id: ContentId,
}

/// The `deps` of a step's event, with how each edge was found.
#[derive(Default)]
struct Edges {
    deps: Vec<String>,
    via: Vec<String>,
}

impl Edges {
    fn add(&mut self, reference: String, via: &str) {
        self.deps.push(reference);
        self.via.push(via.to_owned());
    }
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        writer: RunWriter<'a>,
        equivalents: EquivalentSteps,
        conversations: Conversations,
        origin: RunOrigin,
    ) -> Self {
        Self {
            writer,
            equivalents,
            conversations,
            requests: RequestReader::default(),
            origin,
            last_model_call: None,
            blobs: HashMap::default(),
            recorded: HashSet::default(),
            parts: HashMap::default(),
            unfinished: BTreeMap::new(),
            last_group: StepId::MAX,
            tally: Tally::default(),
        }
    }

    /// Takes in a message that arrived at `time`. Any event for it goes into the next commit.
    pub(super) fn record(&mut self, message: ScannerMessage, time: Timestamp) -> Result<()> {
        match message {
            ScannerMessage::Source { path, bytes, .. } => {
                self.writer.add_source(path, bytes, time)?
            }
            ScannerMessage::Blob { id, bytes, .. } => self.store_blob(id, bytes)?,
            ScannerMessage::Variable { name, value } => self.writer.learn_variable(&name, &value),
            ScannerMessage::Begin(step) => {
                self.unfinished.insert(step.id, step);
            }
            ScannerMessage::Step(step) => self.record_step(step, time)?,
            ScannerMessage::Intent(effect) => self.record_intent(effect, time)?,
            ScannerMessage::Outcome(effect) => self.record_outcome(effect, time)?,
            ScannerMessage::Request { url, bytes, .. } => {
                if let Some(request) = self.requests.read(&url, &bytes) {
                    self.record_tools_seen_in(&request, &RequestDigests::of(&request), None, time)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes that the run goes on unrecorded, so that no continue relies on its record.
    pub(super) fn give_up(&mut self) {
        self.writer.give_up();
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        self.writer.commit()
    }

    /// Records the calls that never ended, and then the end of the run, with `error` as its reason.
    pub(super) fn finish(
        mut self,
        exit: &RunExit,
        error: Option<String>,
        duration: Duration,
    ) -> Result<Tally> {
        // The innermost call began last, and has to be recorded first.
        while let Some((_, step)) = self.unfinished.pop_last() {
            self.record_step(step.aborted(), store::now())?;
        }
        for tool in self.conversations.unanswered_tools() {
            self.record_step(tool, store::now())?;
        }
        self.tally.faults.extend(exit.faults.iter().cloned());
        let data = RunFinishedData {
            success: exit.exit_code == 0 && !exit.is_exit_unknown,
            exit_code: (!exit.is_exit_unknown).then_some(exit.exit_code),
            duration_ms: duration.as_millis() as u64,
            python: exit.python_version.as_deref(),
            degraded: self.tally.faults.first().map(String::as_str),
            interrupted: exit.interrupted,
            incomplete: exit.is_incomplete,
        };
        self.writer.record_end(&data, error)?;
        Ok(self.tally)
    }

    /// Stores a file's bytes. If they are too large, its steps will name the file without them.
    fn store_blob(&mut self, blob: BlobId, bytes: Vec<u8>) -> Result<()> {
        if let Ok(item) = self.writer.item("file", bytes) {
            let id = self.writer.store_item(&item)?;
            self.blobs.insert(blob, StoredBlob { item: item.again("file"), id });
        }
        Ok(())
    }

    fn record_intent(&mut self, mut effect: ReportedStep, time: Timestamp) -> Result<()> {
        let data = Intent {
            run_id: self.writer.run_id().to_owned(),
            intent: effect.id,
            name: effect.name().to_owned(),
            stack: effect.texts("stack").map(Into::into).collect(),
        };
        let items = self.take_items(&mut effect)?;
        self.writer.add_own(&data, items, time)
    }

    fn record_outcome(&mut self, mut effect: ReportedStep, time: Timestamp) -> Result<()> {
        let data = EffectEnded {
            run_id: self.writer.run_id().to_owned(),
            intent: effect.id,
            name: effect.name().to_owned(),
            success: effect.is("success"),
            not_done: effect.is("not_done"),
        };
        let items = self.take_items(&mut effect)?;
        self.writer.add_own(&data, items, time)
    }

    /// Records the tools whose results are in `request`, beside its `model_call` if that has ended.
    fn record_tools_seen_in(
        &mut self,
        request: &Request<'_>,
        digests: &RequestDigests,
        model_call: Option<&ReportedStep>,
        time: Timestamp,
    ) -> Result<()> {
        for mut tool in self.conversations.tools_seen_in(request, digests) {
            tool.inside = model_call.and_then(|call| call.inside);
            // If the request was served, the tool is no new call, any more than that is.
            tool.event.take_if(|_| model_call.is_some_and(|call| call.is("reused")));
            self.record_step(tool, time)?;
        }
        Ok(())
    }

    /// If `step` is a model call, joins it to its conversation, and takes its request from it.
    fn take_model_request(
        &mut self,
        step: &mut ReportedStep,
        time: Timestamp,
    ) -> Result<Option<Payload>> {
        let sent = step.items.iter().position(|item| item.name == "request");
        let Some(sent) = sent.filter(|_| step.text("model").is_some()) else { return Ok(None) };
        let body = step.items.remove(sent).bytes;
        let url = String::from_utf8_lossy(step.item("url").unwrap_or_default()).into_owned();
        let Some(request) = self.requests.read(&url, &body) else {
            return self.writer.item("request", body).map(Some);
        };
        let digests = RequestDigests::of(&request);
        self.record_tools_seen_in(&request, &digests, Some(step), time)?;
        Ok(Some(self.conversations.add_model_call(step, &request, digests, self.writer.masking())))
    }

    fn record_step(&mut self, mut step: ReportedStep, time: Timestamp) -> Result<()> {
        self.unfinished.remove(&step.id);
        let request = self.take_model_request(&mut step, time)?;
        self.conversations.add_tool(&step);
        if let Some(call) =
            self.last_model_call.filter(|_| step.follows_model_calls && step.is("in_child_process"))
        {
            step.add_dependency(call, "model");
        }
        if step.event.as_deref() == Kind::LlmCalled.name() && !step.is("in_child_process") {
            self.last_model_call = Some(step.id);
        }
        self.origin.name_files(&mut step);
        self.drop_uncaptured_deps(&mut step);
        if step.deps.len() > MAX_LINKS {
            // A stored request is read through the edge to the call before, so that one stays.
            let grouped =
                step.deps.extract_if(.., |dependency| dependency.via != RequestBody::EDGE);
            let used: Vec<_> = grouped.map(|dependency| dependency.step).collect();
            let groups =
                self.add_groups("deps", &used, step.is("in_child_process"), time)?.into_iter();
            step.deps.extend(groups.map(|step| Dependency { step, via: "group".to_owned() }));
        }
        let mut parts = self.parts.remove(&step.id).unwrap_or_default();
        if parts.len() > MAX_LINKS {
            parts = self.add_groups("parts", &parts, step.is("in_child_process"), time)?;
        }
        if let Err(error) = self.add_step_event(&mut step, request, &parts, time) {
            // The step and its edges matter more than the details that made its event unacceptable.
            step.data.retain(|field, _| {
                ["name", "glue", "success", "in_child_process"].contains(&field.as_str())
            });
            step.data.insert("degraded".into(), error.to_string().into());
            step.previews.clear();
            step.blobs.clear();
            self.add_step_event(&mut step, None, &parts, time)?;
        }
        self.recorded.insert(step.id);
        if let Some(call) = step.inside {
            self.parts.entry(call).or_default().push(step.id);
        }
        self.tally.add(&step);
        Ok(())
    }

    /// Removes the edges to steps that have no event, and marks `step` as degraded if there were any.
    fn drop_uncaptured_deps(&self, step: &mut ReportedStep) {
        let reported = step.deps.len();
        step.deps.retain(|dependency| self.recorded.contains(&dependency.step));
        if step.deps.len() < reported {
            step.data.insert("degraded".into(), "a step that it used was not recorded".into());
            step.comparable = false;
        }
    }

    /// Adds group steps that list `steps` among them in their `field`, and returns their numbers.
    fn add_groups(
        &mut self,
        field: &str,
        steps: &[StepId],
        is_of_child: bool,
        time: Timestamp,
    ) -> Result<Vec<StepId>> {
        let mut groups = Vec::new();
        for members in steps.chunks(MAX_LINKS) {
            self.last_group -= 1;
            let mut line = json!({
                "event": Kind::StepCaptured.name(),
                "mark": self.last_group.to_string(),
                "deps": [],
                "data": { "name": "group", "glue": true },
            });
            if is_of_child {
                line["data"]["in_child_process"] = true.into();
            }
            line[field] = references_to(members).into();
            self.writer.add(line, time)?;
            groups.push(self.last_group);
        }
        Ok(groups)
    }

    /// Adds the event of `step`. Its items are taken from it, even if the event is refused.
    fn add_step_event(
        &mut self,
        step: &mut ReportedStep,
        request: Option<Payload>,
        parts: &[StepId],
        time: Timestamp,
    ) -> Result<()> {
        let mut items = self.take_items(step)?;
        items.extend(request);
        let reused_seq = step.data.get("same_as").and_then(Value::as_u64);
        let reused = reused_seq.and_then(|seq| self.equivalents.step(Seq::try_from(seq).ok()?));

        let mut edges = Edges::default();
        for dependency in &step.deps {
            edges.add(reference_to(dependency.step), &dependency.via);
        }
        // A reused step has no parts of its own, so a later verdict on one of the original's parts
        // has to reach it by an edge.
        if let Some(original) = reused.filter(|original| original.has_parts) {
            edges.add(original.hash.to_string(), "reuse");
        }
        let only_follows_call = edges.deps.is_empty();
        for (source, via) in self.origin.first_deps().filter(|_| step.deps.is_empty()) {
            edges.add(source.to_string(), via);
        }
        let stated = edges.deps.len();
        for writer in self.writers_of_leftovers_read_by(step) {
            edges.add(writer.to_string(), "leftover");
        }
        for path in step.list("writes").iter().filter_map(|write| write["path"].as_str()) {
            self.equivalents.forget_leftover(path);
        }

        let same_as = match reused {
            Some(original) => Some(original.hash),
            None if step.comparable => self.step_with_equal_record(&items)?,
            None => None,
        };
        let mut data = Value::from(step.data.clone());
        if let Some(hash) = same_as {
            data["same_as"] = json!(hash);
        }
        if let Some(used) =
            self.origin.first_uses().filter(|_| only_follows_call && edges.deps.len() == stated)
        {
            data["used_steps"] = used;
        }
        if !edges.via.is_empty() {
            data["via"] = edges.via.into();
        }
        let line = json!({
            "event": step.event.as_deref().or(Kind::StepCaptured.name()),
            "mark": step.id.to_string(),
            "deps": edges.deps,
            "parts": (!parts.is_empty()).then(|| references_to(parts)),
            "content": step.previews,
            "data": data,
        });
        self.writer.add_with_items(line, items, time)
    }

    /// The content of `step`: the bytes that came with it, and what the store was given before.
    fn take_items(&self, step: &mut ReportedStep) -> Result<Vec<Payload>> {
        if let Some(identity) = step.identity.take() {
            step.add_item(Identity::ITEM, serde_json::to_vec(&identity).map_err(Error::encoding)?);
        }
        let sent = std::mem::take(&mut step.items).into_iter();
        let mut items: Vec<_> =
            sent.map(|item| self.writer.item(&item.name, item.bytes)).collect::<Result<_>>()?;
        for (name, blob) in &step.blobs {
            items.extend(self.blobs.get(blob).map(|stored| stored.item.again(name)));
        }
        items.extend(step.shared_items.iter().map(|(name, item)| Payload::naming(name, *item)));
        Ok(items)
    }

    /// The steps that are no longer live, and whose files `step` read as they had left them.
    fn writers_of_leftovers_read_by(&self, step: &ReportedStep) -> BTreeSet<EventHash> {
        let writer_of = |read: &Value| {
            let found = self.blobs.get(&step.blob_of(read)?)?;
            self.equivalents.writer_of_leftover(read["path"].as_str()?, found.id)
        };
        step.list("reads").iter().filter_map(writer_of).collect()
    }

    /// The earlier step that has the very record which is among `items`.
    fn step_with_equal_record(&mut self, items: &[Payload]) -> Result<Option<EventHash>> {
        let record = items.iter().find(|item| item.name == "record" && !item.masked);
        let Some(record) = record.filter(|_| self.equivalents.has_records()) else {
            return Ok(None);
        };
        let ids = self.writer.ids_of(record.digest)?;
        Ok(ids.into_iter().find_map(|id| self.equivalents.step_with_record(id)))
    }
}

/// How a later event of the run refers to `step`, whose event has its number as its mark.
fn reference_to(step: StepId) -> String {
    format!("@{step}")
}

fn references_to(steps: &[StepId]) -> Vec<String> {
    steps.iter().copied().map(reference_to).collect()
}
