//! Turns the events of a session into the records that are exported.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::{HashMap, HashSet};
use serde_json::Map;

use super::record::{
    Artifact, ArtifactContent, ArtifactKind, EventRecord, OutsideWithdrawal, RecordLink, Relation,
    derived_id,
};
use super::source::ExportSource;
use crate::error::Result;
use crate::event::own::{FaultContained, Gap, HoldChanged, OwnData, PolicyChanged};
use crate::event::{
    Access, ContentId, ContentRef, Event, EventHash, Json, Kind, Policy, Resource, signer_of,
};
use crate::fold::Seq;
use crate::store::{Content, StoredItem};

/// The `agentlog.*` events that matter to an outside reader. The others are left out.
const EXPORTED_OWN_EVENTS: [&str; 4] =
    [PolicyChanged::TYPE, FaultContained::TYPE, HoldChanged::TYPE, Gap::TYPE];
/// The fields of `data` that a record leaves out: lists of files, and an importer's bookkeeping.
const OMITTED_FIELDS: [&str; 6] =
    ["reads", "writes", "named_files", "used_steps", "unsettled", "source_ids"];
/// An item of content counts as an input if its name starts with one of these.
const INPUT_PREFIXES: [&str; 6] = ["prompt", "input", "code", "request", "url", "before"];

/// Gives `take` each record of the export, in log order.
pub(super) fn for_each_record(
    source: &ExportSource,
    take: impl FnMut(EventRecord) -> Result<()>,
) -> Result<()> {
    RecordReader::new(source, source.with_content).read_all(take)
}

/// Like [`for_each_record`], without reading the content of steps, which is most of a session.
pub(super) fn for_each_record_without_step_content(
    source: &ExportSource,
    take: impl FnMut(EventRecord) -> Result<()>,
) -> Result<()> {
    RecordReader::new(source, false).read_all(take)
}

/// Whether `event` gets a record. An amendment does not: it goes into its step's.
fn is_exported(source: &ExportSource, event: Event<'_>) -> bool {
    let is_exported_type = match event.kind() {
        Kind::StepAmended => false,
        Kind::Own => EXPORTED_OWN_EVENTS.contains(&event.type_name()),
        _ => true,
    };
    is_exported_type && source.includes(event.seq() as Seq)
}

/// Makes the record of each exported event. It must be given them in log order.
struct RecordReader<'a> {
    source: &'a ExportSource,
    content: Content,
    /// Whether the records of steps get the bytes of their content.
    with_step_content: bool,
    /// The amendments of each step that is still to come.
    amendments: BTreeMap<Seq, Vec<Seq>>,
    /// The withdrawals to list with each step that is still to come.
    withdrawals: BTreeMap<Seq, Vec<OutsideWithdrawal>>,
    /// The verdicts that the policy does not admit, in order.
    barred_verdicts: Vec<Seq>,
    /// The events that have a record so far.
    exported: HashSet<EventHash>,
    /// What was last written to each file or table, by the key of its place.
    last_writes: HashMap<[u8; 32], LastWrite>,
}

/// The latest version of a file or a table.
struct LastWrite {
    /// Its bytes, if they are known.
    content: Option<ContentId>,
    artifact_id: String,
}

impl<'a> RecordReader<'a> {
    fn new(source: &'a ExportSource, with_step_content: bool) -> Self {
        let graph = source.graph();
        let mut amendments = BTreeMap::<_, Vec<_>>::new();
        // An amendment past the history is an ancestor's, and its content has not been verified.
        for seq in 0..source.session().hashes().len() as Seq {
            if let Some(step) = graph.amended_at(seq) {
                amendments.entry(step).or_default().push(seq);
            }
        }
        Self {
            source,
            content: source.store.content(),
            with_step_content,
            amendments,
            withdrawals: outside_withdrawals(source),
            barred_verdicts: graph.barred_verdicts(),
            exported: HashSet::default(),
            last_writes: HashMap::default(),
        }
    }

    fn read_all(mut self, mut take: impl FnMut(EventRecord) -> Result<()>) -> Result<()> {
        let source = self.source;
        source
            .history()
            .scan(|event| if is_exported(source, event) { take(self.read(event)?) } else { Ok(()) })
    }

    fn read(&mut self, event: Event<'_>) -> Result<EventRecord> {
        let (source, seq) = (self.source, event.seq() as Seq);
        let graph = source.graph();
        let step = graph.is_step(seq).then_some(seq);
        let is_verdict =
            event.kind() == Kind::VerdictRecorded || event.type_name() == FaultContained::TYPE;
        let agent = match step.map(|step| graph.agent(step)) {
            Some("") => Some(Policy::LEAD.to_owned()),
            Some(agent) => Some(agent.to_owned()),
            None => event.data().get_str("by").map(Into::into),
        };
        let mut record = EventRecord {
            hash: event.hash(),
            seq,
            session_id: event.session_id().to_owned(),
            event: event.type_name().to_owned(),
            kind: event.kind(),
            name: step.map_or(event.type_name(), |step| graph.name(step)).to_owned(),
            timestamp: event.timestamp(),
            agent,
            outcome: step.map_or_else(|| event.facts().outcome(), |step| graph.outcome(step)),
            state: step.map(|step| source.trust.state(step)),
            reach: step.and_then(|step| source.trust.reach(step)),
            live: step.map(|step| graph.is_live(step)),
            admitted: is_verdict.then(|| self.barred_verdicts.binary_search(&seq).is_err()),
            signer: is_verdict.then(|| signer_of(event)).flatten().map(|key| key.to_string()),
            links: self.links(event),
            artifacts: Vec::new(),
            data: Map::new(),
            withdrawn: self.withdrawals.remove(&seq).unwrap_or_default(),
        };
        self.merge(&mut record, event)?;
        for amendment in self.amendments.remove(&seq).unwrap_or_default() {
            self.merge(&mut record, source.session().event(amendment)?.get())?;
        }
        self.exported.insert(record.hash);
        Ok(record)
    }

    /// The links from `event` to the records before it.
    fn links(&self, event: Event<'_>) -> Vec<RecordLink> {
        let (graph, facts) = (self.source.graph(), event.facts());
        let mut links = Vec::new();
        let mut link_to = |relation, target: Option<EventHash>| {
            if let Some(hash) = target.filter(|hash| self.exported.contains(hash)) {
                links.push(RecordLink { relation, hash });
            }
        };
        for (step, edge) in graph.upstream(event.seq() as Seq) {
            link_to(Relation::Upstream(edge), Some(graph.hash(step)));
        }
        for link in graph.listed_uses(event.seq() as Seq) {
            link_to(Relation::Used(link.evidence), Some(graph.hash(link.to)));
        }
        link_to(Relation::SameAs, facts.same_as);
        link_to(Relation::Subject, facts.subject.filter(|_| event.kind().has_subject()));
        link_to(Relation::Boundary, event.fork().and_then(|fork| fork.boundary));
        if event.verdict().is_some() {
            for cited in event.data().get("evidence").into_iter().flat_map(Json::items) {
                link_to(
                    Relation::Evidence,
                    cited.as_str().and_then(|hex| EventHash::from_hex(&hex)),
                );
            }
        }
        links
    }

    /// Adds the data and the artifacts of `event`, which is the record's own or an amendment to it.
    fn merge(&mut self, record: &mut EventRecord, event: Event<'_>) -> Result<()> {
        let is_amendment = event.kind() == Kind::StepAmended;
        for (field, value) in event.data().entries() {
            let Some(field) = field.as_str() else { continue };
            let is_omitted =
                OMITTED_FIELDS.contains(&&*field) || (is_amendment && field == "subject");
            if !is_omitted {
                record.data.insert(field.into_owned(), value.to_value());
            }
        }

        let with_bytes =
            if record.kind.is_step() { self.with_step_content } else { self.source.with_content };
        let facts = event.facts();
        let items: Vec<_> = event.content().collect();
        let items_by_id: HashMap<_, _> = items.iter().map(|(_, item)| (item.id, item)).collect();
        for (list, is_output) in [(facts.reads, false), (facts.writes, true)] {
            for access in Access::list(event, list) {
                let item = access.content.and_then(|id| items_by_id.get(&id).copied());
                let content = item.map(|item| self.content_of(item, with_bytes)).transpose()?;
                record.artifacts.push(self.accessed_artifact(event, &access, is_output, content)?);
            }
        }

        // An item that holds a file's path or bytes belongs to that file, and is no artifact itself.
        let file_lists =
            [facts.reads, facts.writes, facts.named_files, event.data().get("unsettled")];
        let items_of_files: HashSet<_> = (file_lists.into_iter().flatten().flat_map(Json::items))
            .flat_map(|entry| [entry.get_str("path_in"), entry.get_str("content")])
            .flatten()
            .collect();
        for (name, item) in items.iter().filter(|(name, _)| !items_of_files.contains(name)) {
            let is_input = INPUT_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
            record.artifacts.push(Artifact {
                id: derived_id(&[&event.hash().0, name.as_bytes()]),
                kind: ArtifactKind::Content,
                name: name.to_string(),
                is_output: !is_input && record.kind != Kind::ContentErased,
                removed: false,
                content: Some(self.content_of(item, with_bytes)?),
            });
        }
        Ok(())
    }

    /// The artifact for a file or a table that `event` read or wrote. `content` is what it held.
    fn accessed_artifact(
        &mut self,
        event: Event<'_>,
        access: &Access<'_>,
        is_output: bool,
        content: Option<ArtifactContent>,
    ) -> Result<Artifact> {
        let (kind, name) = match &access.place {
            Resource::File(path) => (ArtifactKind::File, path.to_string()),
            Resource::Table(name) => (ArtifactKind::Table, name.to_string()),
            Resource::PrivateFile(path) => {
                let placeholder = || format!("private-{}", &path.id.to_string()[..12]);
                let path = self.content_of(path, self.source.with_content)?.text;
                (ArtifactKind::File, path.unwrap_or_else(placeholder))
            }
        };
        let id = if is_output { self.id_of_write(event, access) } else { self.id_of_read(access) };
        Ok(Artifact { id, kind, name, is_output, removed: is_output && access.is_absent, content })
    }

    /// Each write makes a new version, whose id later reads share.
    fn id_of_write(&mut self, event: Event<'_>, write: &Access<'_>) -> String {
        let place = write.place.key();
        let id = derived_id(&[&place, &event.hash().0]);
        self.last_writes
            .insert(place, LastWrite { content: write.content, artifact_id: id.clone() });
        id
    }

    /// A read is of the version last written, unless their bytes are known to differ.
    fn id_of_read(&self, read: &Access<'_>) -> String {
        let place = read.place.key();
        let may_be_same = |write: &&LastWrite| {
            write.content.zip(read.content).is_none_or(|(written, read)| written == read)
        };
        match self.last_writes.get(&place).filter(may_be_same) {
            Some(write) => write.artifact_id.clone(),
            None => derived_id(&[&place, &read.content.map_or([0; 32], |id| id.0)]),
        }
    }

    /// Describes an item, `with_bytes` if the store has them.
    fn content_of(&mut self, item: &ContentRef, with_bytes: bool) -> Result<ArtifactContent> {
        let mut content = ArtifactContent {
            id: item.id,
            size: item.size,
            masked: item.masked,
            erased: self.content.is_erased(item.id)?,
            copy: with_bytes && self.content.is_copy(item)?,
            text: None,
            base64: None,
        };
        if with_bytes && let StoredItem::Present(bytes) = self.content.read(item)? {
            match String::from_utf8(bytes) {
                Ok(text) => content.text = Some(text),
                Err(binary) => content.base64 = Some(BASE64_STANDARD.encode(binary.as_bytes())),
            }
        }
        Ok(content)
    }
}

/// The withdrawals that the states count and the log lacks, by the step whose record lists them.
fn outside_withdrawals(source: &ExportSource) -> BTreeMap<Seq, Vec<OutsideWithdrawal>> {
    let mut by_step = BTreeMap::<_, Vec<_>>::new();
    for withdrawal in &source.session().pending().inheritance.withdrawn {
        // A step outside a lineage can bear on it, by repeating a step of it or vouching for one.
        let listed_with = match &source.lineage {
            Some(lineage) if !source.includes(withdrawal.subject) => lineage.step,
            _ => withdrawal.subject,
        };
        by_step.entry(listed_with).or_default().push(OutsideWithdrawal {
            subject: source.graph().hash(withdrawal.subject),
            verdict: withdrawal.verdict(),
            hash: withdrawal.origin(),
            session_id: withdrawal.event.get().session_id().to_owned(),
        });
    }
    by_step
}
