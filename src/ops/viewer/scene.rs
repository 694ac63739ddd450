//! A whole history in columns, one entry an event: all that the page needs to draw any moment of it.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use serde::Serialize;

use super::files::{FileVersion, FileVersions};
use super::flags::{self, AMENDABLE, ENTRY, STATEMENT, STEP, UNTIMED};
use crate::analysis::{describe, event_title, gaps_of};
use crate::error::{Error, Result};
use crate::event::own::OwnData;
use crate::event::{Command, ContentRef, Digest, Event, EventHash, Kind, SessionId, Source};
use crate::fold::{Frame, Graph, Seq, State, TrustSummary};
use crate::ops::context::Context;
use crate::ops::observer::Remarks;
use crate::ops::warnings;
use crate::session::{OpenSession, trust_inputs_digest};
use crate::store::{Content, History, Store};
use crate::text::{clip, number};

const MAX_EVENTS: u64 = 1_000_000;
/// With more, a step could end past the last date that a browser has.
const MAX_DURATION_MS: f64 = 1e12;
const HASH_DIGITS: usize = 16;

/// One entry for each event, in each column. Text is a position in `texts`, and an event is its `seq`, or -1 for none.
#[derive(Default, Serialize)]
struct Columns {
    texts: IndexSet<String, foldhash::fast::RandomState>,
    /// The first digits of each hash, end to end.
    hashes: String,
    types: Vec<u32>,
    titles: Vec<u32>,
    agents: Vec<u32>,
    runs: Vec<u32>,
    /// Milliseconds since the event before.
    gaps: Vec<i64>,
    durations: Vec<f32>,
    flags: Vec<u16>,
    parents: Vec<i64>,
    /// The step that a verdict, amendment, check or repair is about, or that a fork starts from.
    subjects: Vec<i64>,
    /// The verdict that covers a step at the head.
    grounds: Vec<i64>,
    /// How many entries of `edges` each event has. Each is 8 times the distance back, plus its kind.
    degrees: Vec<u32>,
    edges: Vec<u64>,
    #[serde(skip)]
    last_time: i64,
    #[serde(skip)]
    last_kind: Option<Kind>,
    #[serde(skip)]
    named_subjects: Vec<(Seq, EventHash)>,
    /// The times that stand in for those which a source did not give.
    #[serde(skip)]
    untimed: HashSet<i64>,
    /// The item `command` of each `run_started`.
    #[serde(skip)]
    commands: Vec<(Seq, ContentRef)>,
    #[serde(skip)]
    files: FileVersions,
}

/// A whole history, with the frames that replay it.
#[derive(Serialize)]
pub(crate) struct Scene {
    session_id: SessionId,
    /// Like `project`, it is content.
    title: Option<String>,
    project: Option<String>,
    head: EventHash,
    /// What [`heads`] gave when it was made.
    heads: Digest,
    /// Each session of the history, and the number of events up to its end.
    segments: Vec<(SessionId, u64)>,
    /// Their names, in the order of their numbers.
    states: [State; 8],
    frames: Vec<Frame>,
    resume_from: Option<Seq>,
    boundary_candidate: Option<Seq>,
    files: Vec<FileVersion>,
    /// What the record is known to lack.
    pub(super) record_gaps: Vec<String>,
    /// The other reasons to doubt the states.
    pub(super) warnings: Vec<String>,
    #[serde(flatten)]
    columns: Columns,
}

/// The scene of a session. The moment `at` is sure to have a frame.
pub(crate) fn scene(
    context: &mut Context<'_>,
    session: &SessionId,
    at: Option<Seq>,
) -> Result<Scene> {
    let store = context.store_at_once();
    let (mut scene, opened) = Scene::of(store, store.history(session)?, at)?;
    scene.add_content(&opened.history, &mut store.content())?;
    Ok(scene)
}

/// A digest that changes whenever the session's scene may have, for the page to poll.
pub(crate) fn heads(context: &mut Context<'_>, session: &SessionId) -> Result<Digest> {
    let store = context.store_at_once();
    Ok(inputs_digest(store, &store.history(session)?))
}

/// A digest of all that the states depend on. Settings that cannot be read give no policy.
fn inputs_digest(store: &Store, history: &History) -> Digest {
    trust_inputs_digest(store, history, store.policy().ok().flatten().as_ref())
}

impl Scene {
    /// The scene as far as the log alone gives it, and the session that was opened to make it.
    pub(super) fn of(
        store: &Store,
        history: History,
        at: Option<Seq>,
    ) -> Result<(Self, OpenSession)> {
        if history.len() > MAX_EVENTS {
            return Err(Error::refused(format!(
                "the history of {} is past the viewer's limit of {} events",
                history.session(),
                number(MAX_EVENTS)
            ))
            .hint("`agentlog status`, `graph` and `replay` have no such limit"));
        }
        let heads = inputs_digest(store, &history);
        let (mut columns, mut remarks) = (Columns::default(), Remarks::default());
        columns.text("");
        let (session, frames) =
            OpenSession::open_with_frames(store, history, at, |event| columns.add(event))?;
        let (trust, length) = (session.trust()?, session.hashes().len() as Seq);
        warnings::of_trust(&mut remarks, &session);
        let (graph, standing) = (&session.graph, TrustSummary::of(&session.graph, &trust));
        columns.link(graph, length);
        let ground = |seq| trust.deciding_verdict(graph, seq);
        columns.grounds =
            (0..length).map(|seq| or_none(ground(seq).filter(|at| *at < length))).collect();
        let (record_gaps, mut warnings) = (gaps_of(&session), remarks.into_lines());
        warnings.retain(|warning| !record_gaps.contains(warning));
        let scene = Self {
            session_id: session.id().clone(),
            title: None,
            project: None,
            head: session.history.head(),
            heads,
            segments: session
                .history
                .segments()
                .map(|segment| (segment.session.clone(), segment.end.next_seq))
                .collect(),
            states: State::ALL,
            frames,
            resume_from: standing.resume_from,
            boundary_candidate: standing.candidate,
            files: std::mem::take(&mut columns.files).finish(graph),
            record_gaps,
            warnings,
            columns,
        };
        Ok((scene, session))
    }

    /// Adds the session's title and project, and to the name of each run its arguments.
    pub(super) fn add_content(&mut self, history: &History, content: &mut Content) -> Result<()> {
        let description = describe(history, content)?;
        (self.title, self.project) = (description.title, description.project);
        let columns = &mut self.columns;
        for (seq, item) in std::mem::take(&mut columns.commands) {
            let command = content.text(&item)?.and_then(|json| serde_json::from_str(&json).ok());
            if let Some(Command { args, .. }) = command {
                let name = &columns.texts[columns.titles[seq as usize] as usize];
                let title = clip(format!("{name} {}", args.join(" ")).trim_end(), 300);
                columns.titles[seq as usize] = columns.text(&title);
            }
        }
        Ok(())
    }
}

fn or_none(event: Option<Seq>) -> i64 {
    event.map_or(-1, i64::from)
}

impl Columns {
    fn text(&mut self, text: &str) -> u32 {
        let known = self.texts.get_index_of(text);
        known.unwrap_or_else(|| self.texts.insert_full(text.to_owned()).0) as u32
    }

    fn add(&mut self, event: Event<'_>) {
        let (facts, data) = (event.facts(), event.data());
        let title = match event.kind() {
            Kind::VerdictRecorded => data.get_str("verdict").unwrap_or_default().into(),
            Kind::SessionForked => event.session_id().to_owned(),
            Kind::RunStarted => clip(facts.name.as_deref().unwrap_or("run"), 80),
            _ => event_title(event).text,
        };
        let [agent, run] =
            [&facts.agent_id, &facts.run_id].map(|id| id.as_deref().unwrap_or_default());
        let texts = [event.type_name(), &title, agent, run].map(|text| self.text(text));
        let columns = [&mut self.types, &mut self.titles, &mut self.agents, &mut self.runs];
        columns.into_iter().zip(texts).for_each(|(column, text)| column.push(text));
        self.hashes += &event.hash().hex().as_str()[..HASH_DIGITS];
        let time = event.timestamp().millis();
        self.gaps.push(time - std::mem::replace(&mut self.last_time, time));
        self.durations.push(facts.duration_ms.unwrap_or(0.0).clamp(0.0, MAX_DURATION_MS) as f32);
        // A fork that an import made bears the time of that import, whose own event comes next.
        if event.type_name() == Source::TYPE
            && self.last_kind == Some(Kind::SessionForked)
            && let Some(fork) = self.flags.last_mut()
        {
            *fork |= UNTIMED;
        }
        self.last_kind = Some(event.kind());
        self.flags.push(flags::of_event(event, &facts));
        self.untimed.extend(facts.untimed.then_some(time));
        self.files.add(event, &facts);
        if event.kind() == Kind::RunStarted {
            self.commands
                .extend(event.content_named("command").map(|item| (event.seq() as Seq, item)));
        }
        let subject = match event.kind() {
            Kind::SessionForked => event.fork().and_then(|fork| fork.boundary),
            Kind::Own => data.get_str("step").and_then(|hash| EventHash::from_hex(&hash)),
            kind => facts.subject.filter(|_| kind.has_subject()),
        };
        self.named_subjects.extend(subject.map(|hash| (event.seq() as Seq, hash)));
    }

    /// Fills in what only the whole graph tells, for its first `length` events.
    fn link(&mut self, graph: &Graph, length: Seq) {
        let mut enclosing = graph.enclosing();
        enclosing.truncate(length as usize);
        let (mut tops, mut time) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for seq in 0..length {
            let (at, known) = (seq as usize, self.edges.len());
            let edge = |(upstream, kind)| u64::from(seq - upstream) * 8 + kind as u64;
            self.edges.extend(graph.upstream(seq).map(edge));
            self.degrees.push((self.edges.len() - known) as u32);
            self.flags[at] |= flags::of_outcome(graph, seq);
            if let Some(step) = graph.amended_at(seq) {
                self.flags[step as usize] |= self.flags[at] & AMENDABLE;
            }
            // An import marks only its steps as having no time, and gives its other events the same one.
            time += self.gaps[at];
            if !graph.is_step(seq) && self.untimed.contains(&time) {
                self.flags[at] |= UNTIMED;
            }
            if self.flags[at] & (STEP | STATEMENT) == STEP
                && self.runs[at] > 0
                && enclosing[at].is_none()
            {
                tops.entry(self.runs[at]).or_default().push(seq);
            }
        }
        for entry in tops.into_values().flat_map(|tops| graph.entry_points(tops)) {
            self.flags[entry as usize] |= ENTRY;
        }
        self.parents = enclosing.into_iter().map(or_none).collect();
        self.subjects = vec![-1; self.parents.len()];
        let places: HashMap<_, Seq> = graph.hashes().iter().zip(0..).collect();
        for (seq, hash) in &self.named_subjects {
            let (at, subject) = (*seq as usize, places.get(hash).copied());
            self.subjects[at] = or_none(subject);
            if let Some(step) = graph.amended_at(*seq).filter(|_| self.durations[at] > 0.0) {
                self.durations[step as usize] = self.durations[at];
            }
        }
    }
}
