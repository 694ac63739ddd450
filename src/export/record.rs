//! An event as every format needs it: with its amendments, its state, its links and its artifacts.

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::event::{
    ContentId, ContentRef, Digest, EventHash, Kind, Outcome, Timestamp, Usage, Verdict,
};
use crate::fold::{EdgeKind, Evidence, Reach, Seq, State};

/// One exported event. The formats that can hold nested JSON write it just as it serialises.
#[derive(Serialize)]
pub(super) struct EventRecord {
    pub(super) hash: EventHash,
    pub(super) seq: Seq,
    /// The session that wrote it.
    pub(super) session_id: String,
    /// Its type.
    pub(super) event: String,
    #[serde(skip)]
    pub(super) kind: Kind,
    /// A step's name, or else its type.
    pub(super) name: String,
    pub(super) timestamp: Timestamp,
    /// Who took the step, or who judged, repaired or erased.
    pub(super) agent: Option<String>,
    #[serde(serialize_with = "serialize_outcome")]
    pub(super) outcome: Option<Outcome>,
    /// For a step, its settled state.
    pub(super) state: Option<State>,
    /// For a tainted step, whether it used a fault or only saw one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reach: Option<Reach>,
    /// For a step, whether no fork has dropped it and no later run has retired it.
    pub(super) live: Option<bool>,
    /// For a verdict, whether the policy admits it.
    pub(super) admitted: Option<bool>,
    /// For a verdict, the key whose signature on it holds.
    pub(super) signer: Option<String>,
    /// Its links to the earlier records of the export.
    pub(super) links: Vec<RecordLink>,
    pub(super) artifacts: Vec<Artifact>,
    /// Its `data` and that of its amendments, without the fields that became artifacts.
    pub(super) data: Map<String, Value>,
    /// For a step, the trust that ancestors withdrew from it outside the exported log. The step of
    /// a lineage also lists what they withdrew from steps that the export leaves out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) withdrawn: Vec<OutsideWithdrawal>,
}

/// A verdict or a new outcome that an ancestor gave an inherited step after the fork.
///
/// The exported states count it, although the exported log does not hold it.
#[derive(Serialize)]
pub(super) struct OutsideWithdrawal {
    /// The inherited step.
    pub(super) subject: EventHash,
    /// `None` for a new outcome.
    pub(super) verdict: Option<Verdict>,
    /// The ancestor's event.
    pub(super) hash: EventHash,
    /// The ancestor.
    pub(super) session_id: String,
}

/// A link from a record to an earlier one.
#[derive(Serialize)]
pub(super) struct RecordLink {
    pub(super) relation: Relation,
    pub(super) hash: EventHash,
}

/// What the earlier record is to the one that links to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    /// A step directly upstream of this step.
    Upstream(EdgeKind),
    /// A step that this one is known to have used, by this evidence, and need not have an edge to.
    Used(Evidence),
    /// A step that this one repeats.
    SameAs,
    /// The step that a verdict or a repair is about.
    Subject,
    /// The step at which a fork was made.
    Boundary,
    /// An event that a verdict cites.
    Evidence,
}

/// Something that an event read or wrote.
#[derive(Serialize)]
pub(super) struct Artifact {
    /// Names one version of it: a file has the same id as one step wrote it and another read it.
    pub(super) id: String,
    pub(super) kind: ArtifactKind,
    pub(super) name: String,
    pub(super) is_output: bool,
    /// Whether it is a file that the event removed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) removed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) content: Option<ArtifactContent>,
}

/// What sort of thing an artifact is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ArtifactKind {
    File,
    Table,
    /// An item of the event's own content, such as a prompt.
    Content,
}

/// The item of content that holds an artifact's bytes.
#[derive(Serialize)]
pub(super) struct ArtifactContent {
    pub(super) id: ContentId,
    pub(super) size: u64,
    /// Whether masking a secret changed the bytes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) masked: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) erased: bool,
    /// Whether `text` or `base64` is the erased item's copy, without the text that was erased.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) copy: bool,
    /// The bytes, if content is exported and they are UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<String>,
    /// The bytes, if content is exported and they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) base64: Option<String>,
}

impl EventRecord {
    /// A field of its data, if that is a string.
    pub(super) fn text(&self, field: &str) -> Option<&str> {
        self.data.get(field)?.as_str()
    }

    /// Whether a field of its data is `true`.
    pub(super) fn flag(&self, field: &str) -> bool {
        self.data.get(field) == Some(&Value::Bool(true))
    }

    /// A field of its data, if that is an event's hash.
    pub(super) fn hash_in(&self, field: &str) -> Option<EventHash> {
        EventHash::from_hex(self.text(field)?)
    }

    /// Its data as a `T`, if it has that shape.
    pub(super) fn data_as<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(&self.data).ok()
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        serde_json::from_value(self.data.get("usage")?.clone()).ok()
    }

    /// When it ended: its timestamp, plus any duration.
    pub(super) fn end(&self) -> Timestamp {
        let duration_ms = self.data.get("duration_ms").and_then(Value::as_f64).unwrap_or(0.0);
        let end = self.timestamp.millis().saturating_add(duration_ms.max(0.0) as i64);
        Timestamp::from_millis(end).unwrap_or(self.timestamp)
    }

    pub(super) fn is_live_step(&self) -> bool {
        self.live == Some(true)
    }

    /// Whether the event itself reported a failure, whatever a judge said of it.
    pub(super) fn has_failed(&self) -> bool {
        self.outcome == Some(Outcome::Failed) || self.kind == Kind::ErrorOccurred
    }

    /// The files and tables that it read.
    pub(super) fn reads(&self) -> impl Iterator<Item = &Artifact> {
        self.files_and_tables().filter(|artifact| !artifact.is_output)
    }

    /// The files and tables that it wrote.
    pub(super) fn writes(&self) -> impl Iterator<Item = &Artifact> {
        self.files_and_tables().filter(|artifact| artifact.is_output)
    }

    fn files_and_tables(&self) -> impl Iterator<Item = &Artifact> {
        self.artifacts.iter().filter(|artifact| artifact.kind != ArtifactKind::Content)
    }

    /// Names and plain values, for a format that cannot nest. What does not apply is left out.
    pub(super) fn flat_fields(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let verdict = self.text("verdict").filter(|_| self.kind == Kind::VerdictRecorded);
        let data = (!self.data.is_empty()).then(|| Value::from(self.data.clone()).to_string());
        let withdrawn = (!self.withdrawn.is_empty()).then(|| json!(self.withdrawn).to_string());
        let fields: [(_, Value); _] = [
            ("hash", self.hash.to_string().into()),
            ("seq", self.seq.into()),
            ("session_id", self.session_id.as_str().into()),
            ("event", self.event.as_str().into()),
            ("agent", self.agent.as_deref().into()),
            ("outcome", self.outcome.map(outcome_name).into()),
            ("state", self.state.map(State::name).into()),
            ("reach", self.reach.map(Reach::name).into()),
            ("live", self.live.into()),
            ("verdict", verdict.into()),
            ("admitted", self.admitted.into()),
            ("signer", self.signer.as_deref().into()),
            ("data", data.into()),
            ("withdrawn", withdrawn.into()),
        ];
        fields.into_iter().filter(|(_, value)| !value.is_null())
    }
}

impl Relation {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Upstream(EdgeKind::Part) => "part",
            Self::Upstream(EdgeKind::Read) => "read",
            Self::Upstream(EdgeKind::Dep) => "dep",
            Self::Upstream(EdgeKind::Awaited) => "awaited",
            Self::Upstream(EdgeKind::Previous) => "previous",
            Self::Used(Evidence::File) => "used_file",
            Self::Used(Evidence::Text) => "used_text",
            Self::Used(_) => "used_output",
            Self::SameAs => "same_as",
            Self::Subject => "subject",
            Self::Boundary => "boundary",
            Self::Evidence => "evidence",
        }
    }
}

impl Serialize for Relation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl ArtifactKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Table => "table",
            Self::Content => "content",
        }
    }
}

impl Serialize for ArtifactKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl ArtifactContent {
    /// How the event refers to the item.
    pub(super) fn reference(&self) -> ContentRef {
        ContentRef { id: self.id, size: self.size, masked: self.masked }
    }
}

/// The word for an outcome in every export.
pub(super) fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed => "failed",
        Outcome::Other => "other",
    }
}

fn serialize_outcome<S: Serializer>(
    outcome: &Option<Outcome>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    outcome.map(outcome_name).serialize(serializer)
}

/// An id for something that has none: the first 32 hex digits of the digest of `parts`, joined.
pub(super) fn derived_id(parts: &[&[u8]]) -> String {
    Digest::of(&parts.concat()).to_string()[..32].to_owned()
}
