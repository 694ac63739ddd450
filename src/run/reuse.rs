//! Answers the scanner's questions about earlier steps.
//!
//! Whether a step's inputs still hold is for the scanner to say. Whether it is trusted is said here,
//! from the log as it is at the moment of the question.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::equivalent::EquivalentSteps;
use crate::error::Result;
use crate::event::{Command, EventHash, Kind, Record};
use crate::fold::{Seq, State, Trust};
use crate::session::{OpenSession, RecordedRequest, Run, failure_inside};
use crate::store::{Content, Store};

/// Of steps with the same key and different records, only so many of the latest are offered.
const MAX_CANDIDATES: usize = 16;

/// An earlier step, as it is offered to the scanner.
#[derive(Serialize)]
pub(super) struct Candidate<'a> {
    step: Seq,
    /// Whether its record has one of the keys that were asked for.
    same_key: bool,
    /// Whether a fork dropped it.
    dropped: bool,
    state: State,
    /// Whether its run was made in this store.
    local: bool,
    /// How long it took when it last really ran.
    cost_ms: f64,
    /// Why it cannot be reused, whatever its inputs and its state.
    not_reusable: Option<String>,
    record: Option<&'a Record>,
}

/// Where a step is, in the log and among the runs.
#[derive(Clone, Copy)]
struct StepIndex {
    seq: Seq,
    run: usize,
    index_in_run: usize,
}

/// A step whose record has been read.
#[derive(Clone)]
struct LoadedStep {
    at: StepIndex,
    /// The record, or why it cannot be had, as in `was erased`.
    record: Result<Rc<Record>, &'static str>,
}

/// The steps of one name, without those whose records a later one repeats.
#[derive(Default)]
struct StepsOfName {
    /// Those whose records could be read, by the records' keys.
    by_key: HashMap<String, Vec<LoadedStep>>,
    latest: Option<LoadedStep>,
    /// The latest statement with each code, by the digest of that.
    latest_by_code: HashMap<String, LoadedStep>,
}

/// The steps of a session's earlier runs, which a new run may be served in place of its calls.
pub(super) struct ReuseCandidates<'a> {
    store: &'a Store,
    session: OpenSession,
    trust: Arc<Trust>,
    /// Whether an ancestor has withdrawn trust since the run began, which is not copied in yet.
    has_pending_withdrawal: bool,
    /// The HTTP requests of all runs, by step. `None` if none of them failed.
    requests: OnceCell<Option<foldhash::HashMap<Seq, RecordedRequest>>>,
    /// The head of each ancestor when it was last read.
    ancestor_heads: Vec<Option<EventHash>>,
    content: Content,
    runs: Vec<Run>,
    /// The calls that have a record.
    by_name: HashMap<String, Vec<StepIndex>>,
    /// The same for the names that the scanner has asked for, with the records read.
    loaded: HashMap<String, StepsOfName>,
}

impl<'a> ReuseCandidates<'a> {
    /// Offers the calls of `runs`, or `only` some of them.
    pub(super) fn new(
        store: &'a Store,
        session: OpenSession,
        runs: Vec<Run>,
        only: Option<&[Seq]>,
    ) -> Result<Self> {
        let only: Option<HashSet<_>> = only.map(|steps| steps.iter().copied().collect());
        let graph = &session.graph;
        let mut by_name = HashMap::<String, Vec<StepIndex>>::default();
        for (run_index, run) in runs.iter().enumerate() {
            for (index_in_run, step) in run.steps.iter().enumerate() {
                let is_wanted = only.as_ref().is_none_or(|only| only.contains(&step.seq));
                let name = graph.name(step.seq);
                let name = match graph.is_statement(step.seq) || step.is_top_level_code {
                    // Any edit changes a statement's line, so it is offered under `file.py:`.
                    true if step.has_plan || step.not_reusable.is_some() => {
                        name.split_inclusive(':').next()
                    }
                    true => None,
                    false => Some(name),
                };
                if let Some(name) = name.filter(|_| is_wanted && step.record.is_some()) {
                    let at = StepIndex { seq: step.seq, run: run_index, index_in_run };
                    by_name.entry(name.into()).or_default().push(at);
                }
            }
        }
        tracing::debug!(runs = runs.len(), functions = by_name.len(), "indexed the earlier steps");
        Ok(Self {
            store,
            trust: session.trust()?,
            session,
            has_pending_withdrawal: false,
            requests: OnceCell::new(),
            ancestor_heads: Vec::new(),
            content: store.content(),
            runs,
            by_name,
            loaded: HashMap::default(),
        })
    }

    /// The names of the steps that are on offer.
    pub(super) fn names(&self) -> BTreeSet<&str> {
        self.by_name.keys().map(String::as_str).collect()
    }

    /// The last earlier run of `command` that made a request.
    pub(super) fn last_run_of(&self, command: &Command) -> Option<&Run> {
        let mut content = self.store.content();
        let mut with_requests =
            self.runs.iter().filter(|run| run.steps.iter().any(|it| it.request.is_some()));
        with_requests
            .rfind(|run| run.command(&mut content).is_ok_and(|recorded| recorded == *command))
    }

    /// The files that the session's runs have written, by their names in the log.
    pub(super) fn written_files(&self) -> impl Iterator<Item = &String> {
        self.runs.iter().flat_map(|run| &run.writes).map(|file| &file.path)
    }

    /// What the recorder needs in order to join new steps to these.
    pub(super) fn equivalents(&self) -> EquivalentSteps {
        EquivalentSteps::of(&self.session.graph, &self.trust, &self.runs)
    }

    /// The steps of this name that have one of `keys` and that no fork dropped, latest first.
    ///
    /// After them comes one that a fork did drop. If there is neither, it gives the latest step of
    /// the name, or the latest statement whose code has one of `keys` as its digest. By those two the scanner explains why it has to run the step.
    pub(super) fn find(&mut self, name: &str, keys: &[String]) -> Result<Vec<Candidate<'_>>> {
        if !self.loaded.contains_key(name) {
            let steps = self.load(name)?;
            self.loaded.insert(name.to_owned(), steps);
        }
        if keys.iter().any(|key| self.loaded[name].by_key.contains_key(key)) {
            self.refresh_trust()?;
        }
        let steps = &self.loaded[name];
        let mut same_key: Vec<_> =
            keys.iter().filter_map(|key| steps.by_key.get(key)).flatten().collect();
        same_key.sort_by_key(|step| Reverse(step.at.seq));
        let is_dropped = |step: &&LoadedStep| self.session.graph.is_dropped(step.at.seq);
        let kept = same_key.iter().copied().filter(|step| !is_dropped(step));
        let mut found: Vec<_> = kept.take(MAX_CANDIDATES).collect();
        found.extend(same_key.iter().copied().find(is_dropped));
        if found.is_empty() && name.ends_with(':') {
            found.extend(keys.iter().find_map(|key| steps.latest_by_code.get(key)));
        } else if found.is_empty() {
            found.extend(&steps.latest);
        }
        found.into_iter().map(|step| self.candidate(step, keys)).collect()
    }

    fn candidate<'s>(&self, loaded: &'s LoadedStep, keys: &[String]) -> Result<Candidate<'s>> {
        let run = &self.runs[loaded.at.run];
        let step = &run.steps[loaded.at.index_in_run];
        let not_reusable = match &loaded.record {
            Err(problem) => Some(format!("its record {problem}")),
            Ok(_) if self.has_pending_withdrawal => {
                Some("an ancestor has just withdrawn trust".to_owned())
            }
            Ok(_) => step.not_reusable.clone().or_else(|| self.failed_request_in(step.seq)),
        };
        let record = loaded.record.as_deref().ok();
        Ok(Candidate {
            step: step.seq,
            same_key: record.is_some_and(|record| keys.contains(&record.key)),
            dropped: self.session.graph.is_dropped(step.seq),
            state: self.trust.state(step.seq),
            local: run.is_local(self.store, &self.session)?,
            cost_ms: step.cost_ms,
            not_reusable,
            record,
        })
    }

    /// Why `step` cannot be reused, if it made do without the answer to a request.
    fn failed_request_in(&self, step: Seq) -> Option<String> {
        let requests = self.requests.get_or_init(|| {
            let steps = self.runs.iter().flat_map(|run| &run.steps);
            let all: foldhash::HashMap<_, _> =
                steps.filter_map(|step| Some((step.seq, *step.request.clone()?))).collect();
            all.values().any(|request| request.failure.is_some()).then_some(all)
        });
        let requests = requests.as_ref()?;
        let failure = failure_inside(&self.session.graph, step, |step| requests.get(&step))?;
        Some(format!("a request in it got {failure}"))
    }

    /// Reads the records of the steps of one name.
    fn load(&mut self, name: &str) -> Result<StepsOfName> {
        let mut latest_first = self.by_name.get(name).cloned().unwrap_or_default();
        latest_first.sort_by_key(|at| Reverse(at.seq));
        let mut steps = StepsOfName::default();
        let mut seen = HashSet::default();
        for at in latest_first {
            let run_step = &self.runs[at.run].steps[at.index_in_run];
            let Some(item) = run_step.record else { continue };
            // A copy that only lacks a verdict on something before it must not hide its original.
            if run_step.reused && self.trust.state(at.seq) == State::Provisional {
                continue;
            }
            // A dropped step must not hide a kept one that has the same record.
            if !seen.insert((item.id, self.session.graph.is_dropped(at.seq))) {
                continue;
            }
            let parse =
                |bytes: Vec<u8>| serde_json::from_slice(&bytes).map_err(|_| "is unreadable");
            let record = self.content.exact(&item)?.and_then(parse).map(Rc::new);
            let step = LoadedStep { at, record };
            if let Ok(record) = &step.record {
                steps.by_key.entry(record.key.clone()).or_default().push(step.clone());
                if let Some(code) = record.statement_code() {
                    steps.latest_by_code.entry(code.to_owned()).or_insert_with(|| step.clone());
                }
            }
            steps.latest.get_or_insert(step);
        }
        Ok(steps)
    }

    /// Takes in the verdicts that were given since the last look, here or in an ancestor.
    ///
    /// A long run must not go on reusing what someone has meanwhile judged wrong.
    fn refresh_trust(&mut self) -> Result<()> {
        let first_new = self.session.hashes().len() as Seq;
        self.session.advance_to(self.store.history(self.session.id())?)?;
        let graph = &self.session.graph;
        let may_change_trust =
            |seq| matches!(graph.kind(seq), Kind::VerdictRecorded | Kind::StepAmended | Kind::Own);
        if (first_new..graph.len()).any(may_change_trust) {
            self.trust = self.session.trust()?;
        }

        let head_of = |session_id| Some(self.store.summary(session_id).ok()?.head);
        let ancestors = self.session.history.ancestors().iter();
        let heads: Vec<_> = ancestors.map(|ancestor| head_of(&ancestor.session)).collect();
        if heads != self.ancestor_heads {
            self.session.refresh(self.store)?;
            self.trust = self.session.trust()?;
            self.ancestor_heads = heads;
            self.has_pending_withdrawal = !self.session.pending().inheritance.withdrawn.is_empty();
        }
        Ok(())
    }

    /// The exact bytes of each named item of `step`, or why one of them cannot be had.
    ///
    /// An item that the step never had is empty.
    pub(super) fn fetch(
        &mut self,
        step: Seq,
        names: &[String],
    ) -> Result<Result<Vec<Vec<u8>>, String>> {
        if step as usize >= self.session.hashes().len() {
            return Ok(Err("it is not in this history".to_owned()));
        }
        let event = self.session.event(step)?;
        let content: HashMap<_, _> = event.get().content().collect();
        let mut items = Vec::new();
        for name in names {
            let Some(item) = content.get(name.as_str()) else {
                items.push(Vec::new());
                continue;
            };
            match self.content.exact(item)? {
                Ok(bytes) => items.push(bytes),
                Err(problem) if name.starts_with("file:") => {
                    return Ok(Err(format!("a file it wrote {problem}")));
                }
                Err(problem) => return Ok(Err(format!("its {name} {problem}"))),
            }
        }
        Ok(Ok(items))
    }
}
