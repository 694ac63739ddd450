//! How an answer names steps and verdicts.
//!
//! An answer may name millions of steps, of which a front end shows a few. So a [`Step`] only points
//! into its session, is a hash in JSON, and reads anything more when it is asked.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::analysis::{about, event_title};
use crate::error::{Error, Result};
use crate::event::{EventHash, Json, SessionId, Timestamp, Verdict, signer_of};
use crate::fold::{EdgeKind, Graph, Reach, Seq, State, Trust};
use crate::session::OpenSession;
use crate::store::{Content, Store, StoredItem};

/// The session that an answer is about, shared by the steps in that answer.
#[derive(Clone)]
pub(super) struct StepSource(Rc<SourceData>);

/// All that a [`Step`] may need to read.
struct SourceData {
    session: OpenSession,
    trust: Arc<Trust>,
    content: RefCell<Content>,
}

impl StepSource {
    pub(super) fn new(store: &Store, session: OpenSession) -> Result<Self> {
        let (trust, content) = (session.trust()?, store.content().into());
        Ok(Self(Rc::new(SourceData { session, trust, content })))
    }

    pub(super) fn session(&self) -> &OpenSession {
        &self.0.session
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.0.session.graph
    }

    pub(super) fn trust(&self) -> &Trust {
        &self.0.trust
    }

    pub(super) fn content(&self) -> std::cell::RefMut<'_, Content> {
        self.0.content.borrow_mut()
    }

    pub(super) fn step(&self, seq: Seq) -> Step {
        Step { source: self.clone(), seq }
    }

    pub(super) fn list(&self, steps: impl IntoIterator<Item = Seq>) -> StepList {
        StepList { source: self.clone(), steps: steps.into_iter().collect() }
    }

    /// The verdict that the event at `seq` records.
    pub(super) fn verdict(&self, seq: Seq) -> Result<RecordedVerdict> {
        let (subject, verdict) = self.graph().verdict_at(seq).ok_or_else(|| {
            Error::refused(format!("{} is not a verdict", self.graph().hash(seq).short()))
        })?;
        let event = self.session().event(seq)?;
        let (event, data) = (event.get(), event.get().data());
        let reason = event.content_named("reason").map(|item| self.content().read(&item));
        Ok(RecordedVerdict {
            hash: event.hash(),
            session_id: event.session_id().parse()?,
            subject: self.graph().hash(subject),
            verdict,
            upstream: data.get("upstream").is_some_and(Json::is_true),
            by: data.get_str("by").map(Into::into),
            signer: signer_of(event).map(|key| key.label()),
            timestamp: event.timestamp(),
            reason: match reason.transpose()? {
                Some(StoredItem::Present(bytes)) => Some(String::from_utf8_lossy(&bytes).into()),
                _ => None,
            },
        })
    }
}

/// A step of a session.
#[derive(Clone, JsonSchema)]
#[schemars(with = "EventHash", inline, description = "")]
pub(crate) struct Step {
    pub(super) source: StepSource,
    pub(super) seq: Seq,
}

/// What a step is, in a few words that are safe to print.
pub(crate) struct Headline {
    /// Its type and name.
    pub(crate) title: String,
    /// What it was about, if its content was kept.
    pub(crate) about: Option<String>,
}

impl Step {
    pub(crate) fn hash(&self) -> EventHash {
        self.source.graph().hash(self.seq)
    }

    /// Its name, its tool's, or else its event's type.
    pub(crate) fn name(&self) -> &str {
        self.source.graph().name(self.seq)
    }

    pub(crate) fn state(&self) -> State {
        self.source.trust().state(self.seq)
    }

    /// Whether no fork has dropped it, and no later run has retired it.
    pub(crate) fn is_live(&self) -> bool {
        self.source.graph().is_live(self.seq)
    }

    /// Whether a fork has dropped it.
    pub(crate) fn is_dropped(&self) -> bool {
        self.source.graph().is_dropped(self.seq)
    }

    /// Whether a verdict of trusted on it and its upstream would make it a boundary.
    pub(crate) fn could_be_boundary(&self) -> bool {
        self.source.trust().could_be_boundary(self.source.graph(), self.seq)
    }

    /// The session that it was found in.
    pub(crate) fn session_id(&self) -> &SessionId {
        self.source.session().id()
    }

    /// The steps that it directly depends on, earliest first.
    pub(crate) fn upstream(&self) -> Vec<Link> {
        let link = |(step, edge)| Link { step: self.source.step(step), edge };
        self.source.graph().upstream(self.seq).map(link).collect()
    }

    /// The steps that directly depend on it.
    pub(crate) fn downstream(&self) -> StepList {
        self.source.list(self.source.graph().directly_downstream(self.seq))
    }

    /// The steps that ran directly inside it.
    pub(crate) fn parts(&self) -> StepList {
        self.source.list(self.source.graph().parts(self.seq))
    }

    /// Whether it is only a statement between stages.
    pub(crate) fn is_statement(&self) -> bool {
        self.source.graph().is_statement(self.seq)
    }

    /// Reads its event and the start of its content.
    pub(crate) fn headline(&self) -> Result<Headline> {
        let event = self.source.session().event(self.seq)?;
        let about = about(event.get(), &mut self.source.content())?;
        Ok(Headline { title: event_title(event.get()).text, about })
    }

    /// The verdict that covers it, whether given on it or on another step.
    pub(crate) fn covering_verdict(&self) -> Result<Option<RecordedVerdict>> {
        let deciding = self.source.trust().deciding_verdict(self.source.graph(), self.seq);
        deciding.map(|at| self.source.verdict(at)).transpose()
    }

    /// How a fault reached it, if it is tainted.
    pub(crate) fn reach(&self) -> Option<Reach> {
        self.source.trust().reach(self.seq)
    }

    /// Its hash, name and state.
    pub(crate) fn summary(&self) -> StepSummary {
        StepSummary {
            hash: self.hash(),
            name: self.name().to_owned(),
            state: self.state(),
            reach: self.reach(),
        }
    }
}

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.hash().serialize(serializer)
    }
}

/// Steps of one session, in log order unless the answer says otherwise.
#[derive(Clone, JsonSchema)]
#[schemars(with = "Vec<EventHash>", inline, description = "")]
pub(crate) struct StepList {
    pub(super) source: StepSource,
    pub(super) steps: Vec<Seq>,
}

impl StepList {
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Step> + ExactSizeIterator + Clone {
        self.steps.iter().map(|seq| self.source.step(*seq))
    }

    pub(crate) fn len(&self) -> usize {
        self.steps.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }
}

impl Serialize for StepList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.steps.iter().map(|step| self.source.graph().hash(*step)))
    }
}

/// A step that another depends on.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Link {
    #[serde(rename = "hash")]
    pub(crate) step: Step,
    /// Why it is upstream: `part`, `read`, `dep`, `awaited` or `previous`.
    #[schemars(with = "String")]
    pub(crate) edge: EdgeKind,
}

/// A step's hash, name and state.
#[derive(Serialize, JsonSchema)]
pub(crate) struct StepSummary {
    pub(crate) hash: EventHash,
    pub(crate) name: String,
    pub(crate) state: State,
    /// For a tainted step, whether it used a fault or only saw one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reach: Option<Reach>,
}

/// A verdict, with who gave it, when and why.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct RecordedVerdict {
    /// The hash of its own event.
    pub(crate) hash: EventHash,
    /// The session that recorded it, which may be an ancestor.
    pub(crate) session_id: SessionId,
    /// The step that it was given on.
    pub(crate) subject: EventHash,
    pub(crate) verdict: Verdict,
    /// Whether it was given for the step's upstream too.
    pub(crate) upstream: bool,
    /// Who it says judged. Only a signature proves that.
    pub(crate) by: Option<String>,
    /// The key that signed it, if its signature holds.
    pub(crate) signer: Option<String>,
    pub(crate) timestamp: Timestamp,
    /// Null if none was given, or if it was erased.
    pub(crate) reason: Option<String>,
}
