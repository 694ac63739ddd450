//! An event as every format needs it: with its amendments, its state, its links and its artifacts.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Map, Value};

use super::ExportSource;
use crate::error::Result;
use crate::event::{
    Access, ContentId, ContentRef, Digest, Event, EventHash, GAP, HOLD, Json, Kind, Outcome, Place,
    Policy, Timestamp, Usage, signer_of,
};
use crate::fold::{EdgeKind, Seq, State};
use crate::store::{Content, Stored};

#[derive(Serialize)]
pub(super) struct Link {
    pub(super) relation: &'static str,
    pub(super) hash: EventHash,
}

#[derive(Serialize)]
pub(super) struct Artifact {
    /// The same for a file as one step wrote it and another read it.
    pub(super) id: String,
    /// `file`, `table` or `content`.
    pub(super) kind: &'static str,
    pub(super) name: String,
    pub(super) is_output: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) content: Option<Item>,
}

#[derive(Serialize)]
pub(super) struct Item {
    pub(super) id: ContentId,
    pub(super) size: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) masked: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) erased: bool,
    /// Only if content was asked for: one or the other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) base64: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Record {
    pub(super) hash: EventHash,
    pub(super) seq: Seq,
    pub(super) session_id: String,
    pub(super) event: String,
    #[serde(skip)]
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) timestamp: Timestamp,
    /// Who took the step, or who judged, repaired or erased.
    pub(super) agent: Option<String>,
    pub(super) outcome: Option<&'static str>,
    /// For a step.
    pub(super) state: Option<State>,
    pub(super) live: Option<bool>,
    /// For a verdict: whether the policy admits it, and the key whose signature on it holds.
    pub(super) admitted: Option<bool>,
    pub(super) signer: Option<String>,
    /// Only to records that are in the export.
    pub(super) links: Vec<Link>,
    pub(super) artifacts: Vec<Artifact>,
    pub(super) data: Map<String, Value>,
}

impl Record {
    /// For an `agentlog.policy`.
    pub(super) fn policy(&self) -> crate::event::Policy {
        let mut data = self.data.clone();
        data.remove("changes_trust");
        serde_json::from_value(data.into()).unwrap_or_default()
    }

    pub(super) fn text(&self, field: &str) -> Option<&str> {
        self.data.get(field)?.as_str()
    }

    pub(super) fn duration_ms(&self) -> Option<f64> {
        self.data.get("duration_ms")?.as_f64().filter(|it| *it >= 0.0)
    }

    pub(super) fn end(&self) -> Timestamp {
        let end = self.timestamp.millis().saturating_add(self.duration_ms().unwrap_or(0.0) as i64);
        Timestamp::from_millis(end).unwrap_or(self.timestamp)
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        serde_json::from_value(self.data.get("usage")?.clone()).ok()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.outcome == Some("failed") || self.kind == Kind::ErrorOccurred
    }

    /// The fields that a flat format can hold, without those that do not apply.
    pub(super) fn facts(&self) -> Vec<(&'static str, Value)> {
        let facts = [
            ("hash", self.hash.to_string().into()),
            ("seq", self.seq.into()),
            ("session_id", self.session_id.as_str().into()),
            ("event", self.event.as_str().into()),
            ("agent", self.agent.as_deref().into()),
            ("outcome", self.outcome.into()),
            ("state", self.state.map(State::name).into()),
            ("live", self.live.into()),
            ("verdict", self.text("verdict").filter(|_| self.kind == Kind::VerdictRecorded).into()),
            ("admitted", self.admitted.into()),
            ("signer", self.signer.as_deref().into()),
            (
                "data",
                (!self.data.is_empty()).then(|| Value::from(self.data.clone()).to_string()).into(),
            ),
        ];
        facts.into_iter().filter(|(_, value): &(_, Value)| !value.is_null()).collect()
    }
}

/// Reads the records of an export in log order.
pub(super) struct Reader<'a> {
    export: &'a ExportSource,
    content: Content,
    amendments: BTreeMap<Seq, Vec<Seq>>,
    barred: Vec<Seq>,
    /// The events so far that are in the export.
    included: foldhash::HashSet<EventHash>,
    /// For each file or table, what was last written there, and that artifact's id.
    written: HashMap<[u8; 32], (Option<ContentId>, String)>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(export: &'a ExportSource, content: Content) -> Self {
        let (graph, mut amendments) = (&export.view.graph, BTreeMap::<_, Vec<_>>::new());
        for (seq, step) in (0..graph.len()).filter_map(|seq| Some((seq, graph.amended_at(seq)?))) {
            amendments.entry(step).or_default().push(seq);
        }
        let barred = export.view.graph.barred_verdicts();
        Self {
            export,
            content,
            amendments,
            barred,
            included: <_>::default(),
            written: <_>::default(),
        }
    }

    /// `None` for an event that is left out.
    pub(super) fn read(&mut self, event: Event<'_>) -> Result<Option<Record>> {
        let (ExportSource { trust, view, .. }, seq) = (self.export, event.seq() as Seq);
        let graph = &view.graph;
        let is_told = match event.kind() {
            Kind::StepAmended => false,
            Kind::Own => [Policy::EVENT, HOLD, GAP].contains(&event.type_name()),
            _ => true,
        };
        if !is_told || !self.export.covers(seq) {
            return Ok(None);
        }
        let (step, is_verdict) =
            (graph.is_step(seq).then_some(seq), event.kind() == Kind::VerdictRecorded);
        let agent = step.map(|step| {
            Some(graph.agent(step)).filter(|it| !it.is_empty()).unwrap_or(Policy::LEAD).to_owned()
        });
        let outcome = step.map_or_else(|| event.facts().outcome(), |step| graph.outcome(step));
        let mut record = Record {
            hash: event.hash(),
            seq,
            session_id: event.session_id().to_owned(),
            event: event.type_name().to_owned(),
            kind: event.kind(),
            name: step.map_or(event.type_name(), |step| graph.name(step)).to_owned(),
            timestamp: event.timestamp(),
            agent: agent.or_else(|| event.data().get_str("by").map(Into::into)),
            outcome: outcome.map(|it| match it {
                Outcome::Succeeded => "succeeded",
                Outcome::Failed => "failed",
                Outcome::Other => "other",
            }),
            state: step.map(|step| trust.state(step)),
            live: step.map(|step| graph.is_live(step)),
            admitted: is_verdict.then(|| self.barred.binary_search(&seq).is_err()),
            signer: is_verdict.then(|| signer_of(event)).flatten().map(|key| key.to_string()),
            links: self.links(event),
            artifacts: Vec::new(),
            data: Map::new(),
        };
        self.add(&mut record, event)?;
        for amendment in self.amendments.remove(&seq).unwrap_or_default() {
            self.add(&mut record, view.event(amendment)?.get())?;
        }
        self.included.insert(record.hash);
        Ok(Some(record))
    }

    fn links(&self, event: Event<'_>) -> Vec<Link> {
        let (graph, facts) = (&self.export.view.graph, event.facts());
        let upstream = graph.upstream(event.seq() as Seq).map(|(step, edge)| {
            let relation = match edge {
                EdgeKind::Part => "part",
                EdgeKind::Read => "read",
                EdgeKind::Dep => "dep",
                EdgeKind::Awaited => "awaited",
                EdgeKind::Previous => "previous",
            };
            (relation, Some(graph.hash(step)))
        });
        let cited = event
            .data()
            .get("evidence")
            .into_iter()
            .flat_map(Json::items)
            .filter(|_| event.verdict().is_some());
        let others = [
            ("same_as", facts.same_as),
            ("subject", facts.subject.filter(|_| event.kind().has_subject())),
            ("boundary", event.fork().and_then(|fork| fork.boundary)),
        ];
        let all = upstream.chain(others).chain(
            cited.map(|it| ("evidence", it.as_str().and_then(|it| EventHash::from_hex(&it)))),
        );
        all.filter_map(|(relation, hash)| {
            Some(Link { relation, hash: hash.filter(|it| self.included.contains(it))? })
        })
        .collect()
    }

    /// Takes in the record's own event, or an amendment to it.
    fn add(&mut self, record: &mut Record, event: Event<'_>) -> Result<()> {
        let is_linking = |field: &str| {
            ["reads", "writes", "source_ids", "unsettled"].contains(&field)
                || (field == "subject" && event.kind() == Kind::StepAmended)
        };
        let data = event
            .data()
            .entries()
            .filter_map(|(key, value)| Some((key.as_str()?.into_owned(), value)));
        record.data.extend(
            data.filter(|(key, _)| !is_linking(key)).map(|(key, value)| (key, value.to_value())),
        );
        let (facts, mut items) = (event.facts(), event.content().collect::<Vec<_>>());
        let by_id: HashMap<_, _> = items.iter().map(|(_, item)| (item.id, *item)).collect();
        for (list, is_output) in [(facts.reads, false), (facts.writes, true)] {
            for access in Access::list(event, list) {
                let bytes = access.content.and_then(|id| by_id.get(&id));
                record.artifacts.push(self.accessed(&access, is_output, bytes, event.hash())?);
            }
        }
        let entries = [facts.reads, facts.writes, event.data().get("unsettled")]
            .into_iter()
            .flatten()
            .flat_map(Json::items);
        let of_files: foldhash::HashSet<_> = entries
            .flat_map(|it| [it.get_str("path_in"), it.get_str("content")])
            .flatten()
            .collect();
        items.retain(|(name, _)| !of_files.contains(name));
        for (name, item) in items {
            let is_input = ["prompt", "input", "code", "request", "url", "before"]
                .iter()
                .any(|it| name.starts_with(it));
            let id = short_id(&[&event.hash().0, name.as_bytes()]);
            let is_output = !is_input && record.kind != Kind::ContentErased;
            record.artifacts.push(Artifact {
                id,
                kind: "content",
                name: name.into(),
                is_output,
                content: Some(self.item(&item)?),
            });
        }
        Ok(())
    }

    fn accessed(
        &mut self,
        access: &Access<'_>,
        is_output: bool,
        bytes: Option<&ContentRef>,
        event: EventHash,
    ) -> Result<Artifact> {
        let (kind, name) = match &access.place {
            Place::File(path) => ("file", path.to_string()),
            Place::Table(name) => ("table", name.to_string()),
            Place::PrivateFile(path) => (
                "file",
                self.item(path)?
                    .text
                    .unwrap_or_else(|| format!("private-{}", &path.id.to_string()[..12])),
            ),
        };
        let place = access.place.key();
        let is_that = |(content, _): &&(Option<ContentId>, _)| {
            content.zip(access.content).is_none_or(|(a, b)| a == b)
        };
        let id = match self.written.get(&place).filter(is_that) {
            _ if is_output => short_id(&[&place, &event.0]),
            Some((_, id)) => id.clone(),
            None => short_id(&[&place, &access.content.map_or([0; 32], |id| id.0)]),
        };
        if is_output {
            self.written.insert(place, (access.content, id.clone()));
        }
        Ok(Artifact {
            id,
            kind,
            name,
            is_output,
            content: bytes.map(|item| self.item(item)).transpose()?,
        })
    }

    fn item(&mut self, item: &ContentRef) -> Result<Item> {
        let stored = self.export.with_content.then(|| self.content.read(item)).transpose()?;
        let (text, base64) = match stored {
            Some(Stored::Present(bytes)) => match String::from_utf8(bytes) {
                Ok(text) => (Some(text), None),
                Err(binary) => (None, Some(BASE64_STANDARD.encode(binary.as_bytes()))),
            },
            _ => (None, None),
        };
        let erased = self.content.is_erased(item.id)?;
        Ok(Item { id: item.id, size: item.size, masked: item.masked, erased, text, base64 })
    }
}

pub(super) fn short_id(parts: &[&[u8]]) -> String {
    Digest::of(&parts.concat()).to_string()[..32].to_owned()
}
