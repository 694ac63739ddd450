//! The runs of a history: how each was started, what it loaded, and its steps.

use foldhash::HashMap;
use serde::de::DeserializeOwned;

use super::open::OpenSession;
use crate::error::{Error, Result};
use crate::event::{
    Access, Command, ContentId, ContentRef, Event, Json, Kind, Machine, Outcome, Place,
    SOURCE_LOADED,
};
use crate::fold::Seq;
use crate::store::{Content, Store};

pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) command_key: Option<String>,
    pub(crate) started: Seq,
    /// Its last event before the end.
    last: Seq,
    pub(crate) finished: Option<Seq>,
    pub(crate) succeeded: bool,
    pub(crate) exit_code: Option<i64>,
    pub(crate) duration_ms: f64,
    /// Whether a signal came for it.
    pub(crate) interrupted: bool,
    /// Whether it ran in a copy, so that its sources and outputs are not the user's files.
    pub(crate) in_copy: bool,
    /// The end of its stderr, if it failed with nobody watching.
    pub(crate) error: Option<ContentRef>,
    command: Option<ContentRef>,
    machine: Option<ContentRef>,
    /// Each module's path and text.
    pub(crate) sources: Vec<(String, ContentRef)>,
    pub(crate) steps: Vec<Captured>,
    /// Each function that ran past its limit, with the step that it then counted for.
    pub(crate) capped: Vec<(Seq, String)>,
    /// Each file that a step read, with what it found there, if that is known.
    pub(crate) reads: Vec<(String, Option<ContentId>)>,
    /// Each file that a step wrote, with what it wrote there, if that is known.
    pub(crate) writes: Vec<(Seq, String, Option<ContentId>)>,
}

/// What reuse needs to know of a step without reading it again.
pub(crate) struct Captured {
    pub(crate) seq: Seq,
    pub(crate) record: Option<ContentRef>,
    pub(crate) not_reusable: Option<String>,
    pub(crate) reused: bool,
    /// How long it took when it last really ran.
    pub(crate) cost_ms: f64,
}

impl Run {
    /// In the order they started. What claims to be of a run after its end is not.
    pub(crate) fn all(view: &OpenSession) -> Result<Vec<Self>> {
        let (mut runs, mut open) = (Vec::<Self>::new(), HashMap::default());
        if !(0..view.graph.len()).any(|seq| view.graph.kind(seq) == Kind::RunStarted) {
            return Ok(runs);
        }
        view.history.scan(|event| {
            let Some(id) = event.data().get_str("run_id") else { return Ok(()) };
            if event.kind() == Kind::RunStarted {
                open.insert(id.to_string(), runs.len());
                runs.push(Self::started_by(event, id.into()));
            } else if let Some(at) = open.get(&*id) {
                runs[*at].add(event);
                if event.kind() == Kind::RunFinished {
                    open.remove(&*id);
                }
            }
            Ok(())
        })?;
        Ok(runs)
    }

    fn started_by(event: Event<'_>, id: String) -> Self {
        Self {
            id,
            name: event.data().get_str("name").map(Into::into),
            agent: event.data().get_str("agent_id").map(Into::into),
            command_key: event.data().get_str("command_key").map(Into::into),
            started: event.seq() as Seq,
            last: event.seq() as Seq,
            finished: None,
            succeeded: false,
            exit_code: None,
            duration_ms: 0.0,
            interrupted: false,
            in_copy: event.data().get("in_copy").is_some_and(Json::is_true),
            error: None,
            command: event.content_named("command"),
            machine: event.content_named("machine"),
            sources: Vec::new(),
            steps: Vec::new(),
            capped: Vec::new(),
            reads: Vec::new(),
            writes: Vec::new(),
        }
    }

    fn add(&mut self, event: Event<'_>) {
        let (seq, data) = (event.seq() as Seq, event.data());
        if event.kind() == Kind::RunFinished {
            self.finished = Some(seq);
            self.succeeded = event.facts().outcome() == Some(Outcome::Succeeded);
            self.exit_code = event.facts().exit_code.map(|code| code as i64);
            self.duration_ms = event.facts().duration_ms.unwrap_or(0.0);
            self.interrupted = data.get("interrupted").is_some_and(Json::is_true);
            self.error = event.content_named("error");
            return;
        }
        self.last = seq;
        if event.kind().is_step() {
            let time = ["saved_ms", "duration_ms"].iter().find_map(|name| data.get(name)?.as_f64());
            for write in Access::list(event, data.get("writes")) {
                if let Place::File(path) = write.place {
                    self.writes.push((seq, path.into(), write.content));
                }
            }
            for read in Access::list(event, data.get("reads")) {
                if let Place::File(path) = read.place {
                    self.reads.push((path.into(), read.content));
                }
            }
            let capped =
                data.get("capped").into_iter().flat_map(Json::items).filter_map(Json::as_str);
            self.capped.extend(capped.map(|name| (seq, name.into())));
            self.steps.push(Captured {
                seq,
                record: event.content_named("record"),
                not_reusable: data.get_str("not_reusable").map(Into::into),
                reused: data.get("reused").is_some_and(Json::is_true),
                cost_ms: time.unwrap_or(0.0),
            });
        } else if event.type_name() == SOURCE_LOADED {
            let path = data.get_str("path").map(String::from);
            self.sources.extend(path.zip(event.content_named("source")));
        }
    }

    /// The latest run of each command that a fork drops a live step of; failing that, the boundary's.
    pub(crate) fn to_redo<'a>(
        runs: &'a [Self],
        view: &OpenSession,
        boundary: Option<Seq>,
        dropped: &[Seq],
    ) -> Vec<&'a Self> {
        let is_lost =
            |it: &Captured| view.graph.is_live(it.seq) && dropped.binary_search(&it.seq).is_ok();
        let scanned = || runs.iter().filter(|run| run.is_scanned());
        // A run that failed is not done either, even if all that it did is kept.
        let is_undone = |run: &Self| !run.succeeded && boundary.is_some_and(|it| run.has(it));
        let mut chosen =
            Self::latest(scanned().filter(|run| run.steps.iter().any(is_lost) || is_undone(run)));
        if chosen.is_empty() {
            chosen.extend(scanned().find(|run| boundary.is_some_and(|it| run.has(it))));
        }
        chosen
    }

    /// Of each command its last run, in the order that the commands first ran.
    pub(crate) fn latest<'a>(runs: impl Iterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut latest: Vec<&Self> = Vec::new();
        for run in runs {
            match latest
                .iter_mut()
                .find(|it| it.command_key.is_some() && it.command_key == run.command_key)
            {
                Some(earlier) => *earlier = run,
                None => latest.push(run),
            }
        }
        latest
    }

    pub(crate) fn has(&self, seq: Seq) -> bool {
        let is_step = self.steps.binary_search_by_key(&seq, |step| step.seq).is_ok();
        is_step || seq == self.started || Some(seq) == self.finished
    }

    /// The step that really ran for `step`: itself, unless it was reused.
    pub(crate) fn original(runs: &[Self], view: &OpenSession, mut step: Seq) -> Seq {
        let is_reused = |step| {
            let captured = |run: &Self| {
                run.steps
                    .binary_search_by_key(&step, |it| it.seq)
                    .is_ok_and(|at| run.steps[at].reused)
            };
            runs.iter().any(captured)
        };
        while let Some(original) = view.graph.same_as(step).filter(|_| is_reused(step)) {
            step = original;
        }
        step
    }

    /// Whether the scanner made it, as against someone who appended its events.
    pub(crate) fn is_scanned(&self) -> bool {
        self.command.is_some()
    }

    /// Whether it was made in this store, and so by someone who can write there anyway.
    pub(crate) fn is_local(&self, store: &Store, view: &OpenSession) -> Result<bool> {
        Ok(self.finished.is_some() && store.is_local(&view.graph.hash(self.last).0)?)
    }

    pub(crate) fn command(&self, content: &mut Content) -> Result<Command> {
        self.parsed("command", self.command, content)
    }

    pub(crate) fn machine(&self, content: &mut Content) -> Result<Machine> {
        self.parsed("machine", self.machine, content)
    }

    fn parsed<T: DeserializeOwned>(
        &self,
        name: &str,
        item: Option<ContentRef>,
        content: &mut Content,
    ) -> Result<T> {
        let bytes = item.map_or(Ok(Err("was not recorded")), |item| content.exact(&item))?;
        let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes).map_err(|_| "cannot be read");
        bytes.and_then(parse).map_err(|problem| {
            Error::refused(format!("the {name} of {} {problem}", self.id))
                .hint("start the script yourself, with `agentlog run`")
        })
    }
}

/// A run's steps, with each that was reused replaced by the one that really ran, and its parts.
pub(crate) fn really_ran(view: &OpenSession, runs: &[Run], run: &Run) -> Vec<Seq> {
    let all = runs.iter().flat_map(|run| &run.steps);
    let reused: foldhash::HashSet<_> = all.filter(|it| it.reused).map(|it| it.seq).collect();
    let mut steps = Vec::new();
    for step in &run.steps {
        // A step is listed after its parts, as it is in the log.
        let mut pending = vec![(step.seq, !step.reused)];
        while let Some((step, is_ready)) = pending.pop() {
            match view.graph.same_as(step).filter(|_| reused.contains(&step)) {
                Some(original) => pending.push((original, false)),
                None if is_ready => steps.push(step),
                None => {
                    pending.push((step, true));
                    let parts: Vec<_> = view.graph.parts(step).collect();
                    pending.extend(parts.into_iter().rev().map(|part| (part, false)));
                }
            }
        }
    }
    steps
}
