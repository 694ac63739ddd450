//! What used a fault and what only saw it, with the evidence for each link.

use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::event::{Access, ContentRef, Event, EventHash, Json, Kind, Resource};
use crate::fold::{Evidence, Reach, Seq, Spread, State, StepLink, Trust, TrustSummary};
use crate::session::OpenSession;
use crate::store::{Content, StoredItem};
use crate::text::{clip, counted};

/// How many root causes are followed.
const MAX_FAULTS: usize = 5;
/// How many of the steps that used a fault are given with their evidence.
const MAX_USERS: usize = 20;
const MAX_QUOTE_CHARS: usize = 120;
/// What is known of a step whose reach is `seen`. It is not known that it made no use of the fault.
const NO_SIGN: &str = "with no sign of use";
/// Goes with every count of steps that is offered as a reason to contain a fault.
pub(crate) const UNSEEN_USES: &str = "A use that repeats no text and names no file, such as a decision or a paraphrase, leaves no sign.";

/// How far one fault spread among the live steps.
#[derive(Serialize, JsonSchema)]
pub(crate) struct FaultSpread {
    /// The fault.
    pub(crate) hash: EventHash,
    /// Whether a judge has found that it spread no further than what used it.
    pub(crate) contained: bool,
    /// How many tainted steps used it.
    pub(crate) used: usize,
    /// How many steps only saw it. They are tainted too, unless it is contained.
    pub(crate) seen: usize,
    /// The first 20 steps that used it. A model's responses are left out if any other step did.
    pub(crate) used_by: Vec<FaultUser>,
    #[serde(skip)]
    pub(crate) fault: Seq,
    /// The live steps that used it, whatever their states.
    #[serde(skip)]
    pub(crate) users: Vec<Seq>,
}

/// A step that used a fault, and the last link of the way from the fault to it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct FaultUser {
    pub(crate) hash: EventHash,
    pub(crate) name: String,
    /// The step that it used: the fault, or one that used that in turn.
    pub(crate) through: EventHash,
    #[serde(flatten)]
    pub(crate) evidence: LinkEvidence,
    #[serde(skip)]
    pub(crate) step: Seq,
}

/// What a link between two steps rests on.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct LinkEvidence {
    pub(crate) evidence: Evidence,
    /// The text that came back, the file's name, or how the recorder found the edge. Null if there
    /// is none, or if that content was not kept.
    pub(crate) detail: Option<String>,
    /// Whether the step ran a program, such as a build, that reads files which it does not name.
    #[serde(skip)]
    is_unnamed: bool,
}

impl FaultSpread {
    /// The spread of each of the first root causes. Without `content`, no evidence is quoted.
    pub(crate) fn of_root_causes(
        session: &OpenSession,
        trust: &Trust,
        mut content: Option<&mut Content>,
    ) -> Result<Vec<Self>> {
        let faults = TrustSummary::of(&session.graph, trust).root_causes.into_iter();
        faults
            .take(MAX_FAULTS)
            .map(|it| Self::of(session, trust, it, content.as_deref_mut()))
            .collect()
    }

    /// The spread of the step `fault`.
    pub(crate) fn of(
        session: &OpenSession,
        trust: &Trust,
        fault: Seq,
        mut content: Option<&mut Content>,
    ) -> Result<Self> {
        let (graph, contained) = (&session.graph, trust.is_contained(fault));
        let spread = Spread::of(graph, [fault].into_iter());
        let with_reach = |reach| {
            let spread = &spread;
            graph.live().filter(move |step| spread.reach(*step) == Some(reach))
        };
        let is_tainted = |step: &Seq| trust.state(*step) == State::Tainted;
        let users: Vec<_> = with_reach(Reach::Used).collect();
        let mut tainted: Vec<_> = users.iter().copied().filter(is_tainted).collect();
        let used = tainted.len();
        if graph.has_evidence_of_use()
            && tainted.iter().any(|step| graph.kind(*step) != Kind::LlmCalled)
        {
            tainted.retain(|step| graph.kind(*step) != Kind::LlmCalled);
        }
        let mut used_by = Vec::new();
        for &step in tainted.iter().take(MAX_USERS) {
            let Some(link) = spread.next_link(graph, step) else { continue };
            used_by.push(FaultUser {
                hash: graph.hash(step),
                name: graph.name(step).to_owned(),
                through: graph.hash(link.to),
                evidence: LinkEvidence::of(session, step, link, content.as_deref_mut())?,
                step,
            });
        }
        let is_seen = |step: &Seq| !graph.is_statement(*step) && (contained || is_tainted(step));
        let seen = with_reach(Reach::Seen).filter(is_seen).count();
        Ok(Self { hash: graph.hash(fault), contained, used, seen, used_by, fault, users })
    }

    /// What became of the steps that only saw it, as a sentence. `None` if there are none.
    pub(crate) fn seen_sentence(&self) -> Option<String> {
        let steps = counted(self.seen, if self.used > 0 { "other step" } else { "step" });
        (self.seen > 0).then(|| match self.contained {
            true => {
                format!("It is contained, so it does not taint the {steps} that saw it {NO_SIGN}.")
            }
            false => format!("It also taints the {steps} that saw it {NO_SIGN}."),
        })
    }
}

impl LinkEvidence {
    /// Reads the evidence for `link`, which starts at `step`. Without `content`, none of that is quoted.
    pub(crate) fn of(
        session: &OpenSession,
        step: Seq,
        link: StepLink,
        content: Option<&mut Content>,
    ) -> Result<Self> {
        let mut reader = DetailReader { session, link, content, is_unnamed: false };
        let mut detail = None;
        if matches!(link.evidence, Evidence::File | Evidence::Text | Evidence::Value) {
            for event in session.with_amendments(step)? {
                detail = detail.or(reader.detail_in(event.get())?);
            }
        }
        Ok(Self { evidence: link.evidence, detail, is_unnamed: reader.is_unnamed })
    }

    /// The kind of evidence for `link`, for which nothing has to be read.
    pub(crate) fn without_detail(link: StepLink) -> Self {
        Self { evidence: link.evidence, detail: None, is_unnamed: false }
    }

    /// The evidence in a few words that are safe to print. `None` where the edge itself says as much.
    pub(crate) fn phrase(&self) -> Option<String> {
        let detail = self.detail.as_deref().map(|detail| clip(detail, MAX_QUOTE_CHARS));
        Some(match (self.evidence, detail) {
            (Evidence::File, Some(path)) => format!("the file {path}"),
            (Evidence::File, None) if self.is_unnamed => {
                "what its command may read unnamed".to_owned()
            }
            (Evidence::File, None) => "a file".to_owned(),
            (Evidence::Text, Some(text)) => format!("the text “{text}”"),
            (Evidence::Text, None) => "repeated text".to_owned(),
            (Evidence::Value, via) => value_phrase(via.as_deref().unwrap_or_default()),
            (Evidence::Instruction, _) => "the instruction".to_owned(),
            (Evidence::Part | Evidence::NotRecorded | Evidence::Context, _) => return None,
        })
    }
}

/// What an entry of `via` says that the earlier step gave.
fn value_phrase(via: &str) -> String {
    match via.split_once(':').unwrap_or((via, "")) {
        ("name" | "mutation", name) => format!("the value of {name}"),
        ("model", _) => "the model's answers".to_owned(),
        ("read", _) => "what was read".to_owned(),
        ("call" | "result" | "thread", _) => "the result".to_owned(),
        ("pipe" | "", _) => "the output".to_owned(),
        ("parent", _) => "what the parent process knew".to_owned(),
        ("unseen" | "process" | "order", _) => "perhaps the work".to_owned(),
        (other, _) => format!("an edge of the kind `{other}`"),
    }
}

/// Finds the detail of one link in the events of the step that it starts at.
struct DetailReader<'a> {
    session: &'a OpenSession,
    link: StepLink,
    content: Option<&'a mut Content>,
    is_unnamed: bool,
}

impl DetailReader<'_> {
    fn detail_in(&mut self, event: Event<'_>) -> Result<Option<String>> {
        let (graph, facts) = (&self.session.graph, event.facts());
        let earlier = graph.hash(self.link.to);
        let mut entries = facts.used_steps.into_iter().flat_map(Json::items);
        let entry =
            entries.find(|entry| entry.get_str("step").is_some_and(|it| it == earlier.to_string()));
        self.is_unnamed |= entry.is_some_and(|entry| entry.get("unnamed_files").is_some());
        let item_in = |field| event.content_named(&entry?.get_str(field)?);
        match self.link.evidence {
            Evidence::Text => {
                let range =
                    entry.and_then(|entry| entry.get("range")).into_iter().flat_map(Json::items);
                let range: Vec<_> =
                    range.filter_map(|at| usize::try_from(at.as_u64()?).ok()).collect();
                let (Some(content), Some(item), &[start, end]) =
                    (self.content.as_mut(), item_in("text_in"), &range[..])
                else {
                    return Ok(None);
                };
                // A call's input is JSON, in which a phrase can run over the end of a line.
                let bytes = content.stretch(&item, start..end)?;
                let quote = bytes.as_deref().map(String::from_utf8_lossy);
                Ok(quote.map(|quote| {
                    quote.replace("\\n", " ").replace("\\t", " ").replace("\\\"", "\"")
                }))
            }
            Evidence::File if item_in("path_in").is_some() => self.text(item_in("path_in")),
            Evidence::File => {
                let writers = [self.link.to].into_iter().chain(graph.all_parts(self.link.to));
                let writers: Vec<_> = writers.collect();
                let was_written = |read: &Access<'_>| {
                    read.keys().any(|key| writers.iter().any(|step| graph.has_written(*step, &key)))
                };
                let mut reads =
                    Access::list(event, facts.reads).chain(Access::list(event, facts.named_files));
                match reads.find(was_written).map(|read| read.place) {
                    Some(Resource::File(name) | Resource::Table(name)) => Ok(Some(name.into())),
                    Some(Resource::PrivateFile(path)) => self.text(Some(path)),
                    None => Ok(None),
                }
            }
            _ => {
                let via = event.data().get("via").into_iter().flat_map(Json::items);
                let found = event.deps().zip(via).find(|(dep, _)| *dep == earlier);
                Ok(found.and_then(|(_, via)| via.as_str()).map(Into::into))
            }
        }
    }

    fn bytes(&mut self, item: Option<ContentRef>) -> Result<Option<Vec<u8>>> {
        let Some((content, item)) = self.content.as_mut().zip(item) else { return Ok(None) };
        Ok(if let StoredItem::Present(bytes) = content.read(&item)? { Some(bytes) } else { None })
    }

    fn text(&mut self, item: Option<ContentRef>) -> Result<Option<String>> {
        Ok(self.bytes(item)?.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }
}
