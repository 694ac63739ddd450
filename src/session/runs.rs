//! The runs of a history: how each was started, what it loaded, and its steps.

use foldhash::{HashMap, HashSet};
use serde::de::DeserializeOwned;

use super::open::OpenSession;
use super::requests::RecordedRequest;
use crate::error::{Error, Result};
use crate::event::own::{OwnData, SourceLoaded};
use crate::event::{
    Access, Command, ContentId, ContentRef, Event, Json, Kind, Machine, Outcome, Resource,
};
use crate::fold::Seq;
use crate::store::{Content, Store};

/// One execution of a program: the events with one `run_id`, from `run_started` to `run_finished`.
#[derive(Clone, Default)]
pub(crate) struct Run {
    pub(crate) id: String,
    /// The script or module.
    pub(crate) name: Option<String>,
    /// The agent that it was recorded for, unless that is the main one.
    pub(crate) agent: Option<String>,
    /// A value that is equal for runs of the same command.
    pub(crate) command_key: Option<String>,
    /// Its `run_started`.
    pub(crate) started: Seq,
    /// Its last event before `finished`.
    last_event: Seq,
    /// Its `run_finished`. `None` if it is still running, or if its recorder was killed.
    pub(crate) finished: Option<Seq>,
    pub(crate) succeeded: bool,
    pub(crate) exit_code: Option<i64>,
    pub(crate) duration_ms: f64,
    /// Whether a signal asked for it to stop.
    pub(crate) interrupted: bool,
    /// Whether it ran in a copy, so that its sources and outputs are not the user's files.
    pub(crate) in_copy: bool,
    /// Whether it is no scanned script, so that its model calls are known from the proxy.
    pub(crate) is_proxied: bool,
    /// Whether it recorded an intent before each effect, as a run of format 1 did not.
    pub(crate) has_intents: bool,
    /// Whether the digests of its values were made in another way than they are now.
    pub(crate) has_other_digests: bool,
    /// Whether part of it ran with nothing recording it.
    pub(crate) is_incomplete: bool,
    /// The id of the run that it continued.
    pub(crate) continues: Option<String>,
    /// The names of the steps whose effects the user let it repeat.
    pub(crate) allowed_repeats: Vec<String>,
    /// The end of its stderr, if it was unattended and failed.
    pub(crate) error: Option<ContentRef>,
    command: Option<ContentRef>,
    machine: Option<ContentRef>,
    pub(crate) sources: Vec<LoadedModule>,
    /// In log order.
    pub(crate) steps: Vec<RunStep>,
    /// The steps of its child processes, in log order. They are never reused, served or compared.
    pub(crate) child_steps: Vec<Seq>,
    pub(crate) capped: Vec<CappedFunction>,
    pub(crate) reads: Vec<RunFile>,
    pub(crate) writes: Vec<RunFile>,
}

/// The source of a module that a run loaded.
#[derive(Clone)]
pub(crate) struct LoadedModule {
    pub(crate) path: String,
    pub(crate) text: ContentRef,
}

/// A function that a run called so often that its later calls are no steps.
#[derive(Clone)]
pub(crate) struct CappedFunction {
    /// The step that those calls counted for.
    pub(crate) step: Seq,
    pub(crate) name: String,
}

/// A file that a step of a run read or wrote.
#[derive(Clone)]
pub(crate) struct RunFile {
    pub(crate) step: Seq,
    pub(crate) path: String,
    /// What the step found or left there, if that is known.
    pub(crate) content: Option<ContentId>,
}

/// A step of a run, with what reuse needs to know of it without reading its event again.
#[derive(Clone)]
pub(crate) struct RunStep {
    pub(crate) seq: Seq,
    /// The item that lists all its inputs and outputs.
    pub(crate) record: Option<ContentRef>,
    /// The item by which a continue knows it again.
    pub(crate) identity: Option<ContentRef>,
    /// Why it can never be reused, if that is so.
    pub(crate) not_reusable: Option<String>,
    /// How it went, if it is an HTTP request.
    pub(crate) request: Option<Box<RecordedRequest>>,
    /// Whether it was itself served from an earlier step.
    pub(crate) reused: bool,
    /// Whether it is a top-level statement or a cell, and a stage.
    pub(crate) is_top_level_code: bool,
    /// Whether it has the item `restore`, which says what to do in its place.
    pub(crate) has_plan: bool,
    /// How long it took when it last really ran.
    pub(crate) cost_ms: f64,
}

impl Run {
    /// The version of the scanner's digests. Raise it whenever an equal value gets another digest.
    pub(crate) const DIGESTS: u32 = 2;

    /// The runs of a session, in the order that they started.
    ///
    /// An event that names a run after that run's end is no part of it.
    pub(crate) fn all(session: &OpenSession) -> Result<Vec<Self>> {
        let graph = &session.graph;
        let mut runs = Vec::<Self>::new();
        if !(0..graph.len()).any(|seq| graph.kind(seq) == Kind::RunStarted) {
            return Ok(runs);
        }
        // The index of each run that has not finished, by its id.
        let mut unfinished = HashMap::<String, usize>::default();
        session.history.scan(|event| {
            let Some(id) = event.data().get_str("run_id") else { return Ok(()) };
            if event.kind() == Kind::RunStarted {
                unfinished.insert(id.to_string(), runs.len());
                runs.push(Self::started_by(event, id.into()));
            } else if event.kind() == Kind::RunFinished {
                if let Some(index) = unfinished.remove(&*id) {
                    runs[index].finish(event);
                }
            } else if let Some(index) = unfinished.get(&*id) {
                runs[*index].add(event);
            }
            Ok(())
        })?;
        Ok(runs)
    }

    fn started_by(event: Event<'_>, id: String) -> Self {
        let (seq, data) = (event.seq() as Seq, event.data());
        let allowed = data.get("allow_repeat").into_iter().flat_map(Json::items);
        Self {
            id,
            is_proxied: data.get("proxied").is_some_and(Json::is_true),
            has_intents: data.get("intents").is_some_and(Json::is_true),
            has_other_digests: data.get("digests").and_then(Json::as_f64)
                != Some(Self::DIGESTS.into()),
            continues: data.get_str("continues").map(Into::into),
            allowed_repeats: allowed.filter_map(Json::as_str).map(Into::into).collect(),
            name: data.get_str("name").map(Into::into),
            agent: data.get_str("agent_id").map(Into::into),
            command_key: data.get_str("command_key").map(Into::into),
            started: seq,
            last_event: seq,
            in_copy: data.get("in_copy").is_some_and(Json::is_true),
            command: event.content_named("command"),
            machine: event.content_named("machine"),
            ..Self::default()
        }
    }

    fn finish(&mut self, event: Event<'_>) {
        let facts = event.facts();
        self.finished = Some(event.seq() as Seq);
        self.succeeded = facts.outcome() == Some(Outcome::Succeeded);
        self.exit_code = facts.exit_code.map(|code| code as i64);
        self.duration_ms = facts.duration_ms.unwrap_or(0.0);
        self.interrupted = event.data().get("interrupted").is_some_and(Json::is_true);
        self.is_incomplete = event.data().get("incomplete").is_some_and(Json::is_true);
        self.error = event.content_named("error");
    }

    /// Takes in an event between its start and its end.
    fn add(&mut self, event: Event<'_>) {
        self.last_event = event.seq() as Seq;
        if event.kind().is_step() && event.facts().in_child_process {
            self.child_steps.push(self.last_event);
        } else if event.kind().is_step() {
            self.add_step(event);
        } else if let Some(SourceLoaded { path, .. }) = SourceLoaded::of(event)
            && let Some(text) = event.content_named("source")
        {
            self.sources.push(LoadedModule { path, text });
        }
    }

    fn add_step(&mut self, event: Event<'_>) {
        let (step, data) = (event.seq() as Seq, event.data());
        for write in Access::list(event, data.get("writes")) {
            if let Resource::File(path) = write.place {
                self.writes.push(RunFile { step, path: path.into(), content: write.content });
            }
        }
        for read in Access::list(event, data.get("reads")) {
            if let Resource::File(path) = read.place {
                self.reads.push(RunFile { step, path: path.into(), content: read.content });
            }
        }
        let capped = data.get("capped").into_iter().flat_map(Json::items).filter_map(Json::as_str);
        self.capped.extend(capped.map(|name| CappedFunction { step, name: name.into() }));
        let cost_ms = ["saved_ms", "duration_ms"].iter().find_map(|name| data.get(name)?.as_f64());
        self.steps.push(RunStep {
            seq: step,
            record: event.content_named("record"),
            identity: event.content_named("identity"),
            not_reusable: data.get_str("not_reusable").map(Into::into),
            request: RecordedRequest::of(event).map(Box::new),
            reused: data.get("reused").is_some_and(Json::is_true),
            is_top_level_code: data.get("stage").is_some(),
            has_plan: event.content_named("restore").is_some(),
            cost_ms: cost_ms.unwrap_or(0.0),
        });
    }

    /// The runs to start again after a fork at `boundary` that drops the steps `dropped`.
    ///
    /// Those are the latest run of each command that loses a live step, or that failed after the
    /// boundary. If there is none, it is the boundary's own run.
    pub(crate) fn to_redo<'a>(
        runs: &'a [Self],
        session: &OpenSession,
        boundary: Option<Seq>,
        dropped: &[Seq],
    ) -> Vec<&'a Self> {
        let is_lost =
            |step: Seq| session.graph.is_live(step) && dropped.binary_search(&step).is_ok();
        let has_boundary = |run: &Self| boundary.is_some_and(|step| run.has(step));
        let is_incomplete =
            |run: &Self| run.all_steps().any(is_lost) || (!run.succeeded && has_boundary(run));
        let startable = || runs.iter().filter(|run| run.has_command());
        let mut chosen = Self::latest(startable().filter(|run| is_incomplete(run)));
        if chosen.is_empty() {
            chosen.extend(startable().find(|run| has_boundary(run)));
        }
        chosen
    }

    /// The last run of each command, in the order that the commands first ran.
    pub(crate) fn latest<'a>(runs: impl Iterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut latest: Vec<&Self> = Vec::new();
        for run in runs {
            match latest.iter_mut().find(|earlier| earlier.has_same_command(run)) {
                Some(earlier) => *earlier = run,
                None => latest.push(run),
            }
        }
        latest
    }

    pub(crate) fn has_same_command(&self, other: &Self) -> bool {
        self.command_key.is_some() && self.command_key == other.command_key
    }

    /// Whether the event at `seq` is its start, one of its steps, or its end.
    pub(crate) fn has(&self, seq: Seq) -> bool {
        self.step(seq).is_some()
            || self.child_steps.binary_search(&seq).is_ok()
            || seq == self.started
            || Some(seq) == self.finished
    }

    /// Whether one of its steps is among `steps`, which are in log order.
    pub(crate) fn has_any_step(&self, steps: &[Seq]) -> bool {
        self.all_steps().any(|step| steps.binary_search(&step).is_ok())
    }

    /// Its steps, and then those of its child processes.
    pub(crate) fn all_steps(&self) -> impl Iterator<Item = Seq> {
        self.steps.iter().map(|step| step.seq).chain(self.child_steps.iter().copied())
    }

    fn step(&self, seq: Seq) -> Option<&RunStep> {
        let index = self.steps.binary_search_by_key(&seq, |step| step.seq).ok()?;
        self.steps.get(index)
    }

    /// The step that really ran for `step`: itself, unless it was reused.
    pub(crate) fn original(runs: &[Self], session: &OpenSession, mut step: Seq) -> Seq {
        let is_reused = |seq| runs.iter().filter_map(|run| run.step(seq)).any(|step| step.reused);
        while let Some(original) = session.graph.same_as(step).filter(|_| is_reused(step)) {
            step = original;
        }
        step
    }

    /// Whether `agentlog run` started it, and so could again.
    pub(crate) fn has_command(&self) -> bool {
        self.command.is_some()
    }

    /// Whether the scanner recorded it, and not the proxy or someone who appended its events.
    pub(crate) fn is_scanned(&self) -> bool {
        self.has_command() && !self.is_proxied
    }

    /// Whether it was made in this store, and so by someone who can write there anyway.
    pub(crate) fn is_local(&self, store: &Store, session: &OpenSession) -> Result<bool> {
        Ok(self.finished.is_some() && store.is_local(&session.graph.hash(self.last_event).0)?)
    }

    /// Whether its command was given in this store. Unlike [`Run::is_local`], it need not have ended.
    pub(crate) fn was_started_here(&self, store: &Store, session: &OpenSession) -> Result<bool> {
        Ok(store.is_local(&session.graph.hash(self.started).0)? || self.is_local(store, session)?)
    }

    /// Reads what it executed. Refuses if that was not kept exactly.
    pub(crate) fn command(&self, content: &mut Content) -> Result<Command> {
        self.read_json_item("command", self.command, content)
    }

    /// Reads where and how it was executed. Refuses if that was not kept exactly.
    pub(crate) fn machine(&self, content: &mut Content) -> Result<Machine> {
        self.read_json_item("machine", self.machine, content)
    }

    fn read_json_item<T: DeserializeOwned>(
        &self,
        name: &str,
        item: Option<ContentRef>,
        content: &mut Content,
    ) -> Result<T> {
        let refusal = |problem: &str| {
            Error::refused(format!("the {name} of {} {problem}", self.id))
                .hint("start the script yourself, with `agentlog run`")
        };
        let item = item.ok_or_else(|| refusal("was not recorded"))?;
        let bytes = content.exact(&item)?.map_err(refusal)?;
        serde_json::from_slice(&bytes).map_err(|cause| refusal("cannot be read").caused_by(cause))
    }
}

/// The steps of `run`, with each that was reused replaced by the one that really ran, and its parts.
///
/// A step is listed after its parts, as it is in the log.
pub(crate) fn executed_steps(session: &OpenSession, runs: &[Run], run: &Run) -> Vec<Seq> {
    enum Task {
        /// Find what really ran for this step, and list that with its parts.
        Expand(Seq),
        /// List this step, whose parts have been listed.
        List(Seq),
    }
    let graph = &session.graph;
    let all_steps = runs.iter().flat_map(|run| &run.steps);
    let reused: HashSet<_> = all_steps.filter(|step| step.reused).map(|step| step.seq).collect();
    // The parts of a step that ran in `run` are steps of `run` too, and so need no expanding.
    let task_for =
        |step: &RunStep| if step.reused { Task::Expand(step.seq) } else { Task::List(step.seq) };
    let mut tasks: Vec<_> = run.steps.iter().rev().map(task_for).collect();
    let mut steps = Vec::new();
    while let Some(task) = tasks.pop() {
        match task {
            Task::List(step) => steps.push(step),
            Task::Expand(step) => match graph.same_as(step).filter(|_| reused.contains(&step)) {
                Some(original) => tasks.push(Task::Expand(original)),
                None => {
                    tasks.push(Task::List(step));
                    let parts: Vec<_> = graph.parts(step).map(Task::Expand).collect();
                    tasks.extend(parts.into_iter().rev());
                }
            },
        }
    }
    steps
}
