//! Answers the scanner's questions about earlier steps. Whether one's inputs still hold is for the
//! scanner to say; whether it is trusted is said here, from the log as it is at that moment.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::error::Result;
use crate::event::{ContentId, EventHash, Kind, Record};
use crate::fold::{Seq, State, Trust};
use crate::session::{OpenSession, Run};
use crate::store::{Content, Store};

/// Of steps with the same key and different records, only so many of the latest are offered.
const MAX_CANDIDATES: usize = 16;

#[derive(Serialize)]
pub(crate) struct Candidate<'a> {
    step: Seq,
    same_key: bool,
    dropped: bool,
    state: State,
    local: bool,
    cost_ms: f64,
    not_reusable: Option<String>,
    record: Option<&'a Record>,
}

/// A run's number, and a step's number in it.
type Place = (usize, usize);

/// The steps of one name, latest first.
#[derive(Default)]
struct Namesakes {
    by_key: HashMap<String, Vec<(Place, Rc<Record>)>>,
    latest: Option<(Place, Result<Rc<Record>, &'static str>)>,
}

pub(crate) struct Earlier<'a> {
    store: &'a Store,
    view: OpenSession,
    trust: Arc<Trust>,
    /// Whether an ancestor has withdrawn trust since the run began, which is not copied in yet.
    is_in_doubt: bool,
    ancestor_heads: Vec<Option<EventHash>>,
    content: Content,
    runs: Vec<Run>,
    by_name: HashMap<String, Vec<Place>>,
    loaded: HashMap<String, Namesakes>,
}

/// The earlier steps that a new one may have to name.
#[derive(Default)]
pub(crate) struct Twins {
    pub(crate) by_record: HashMap<ContentId, EventHash>,
    /// For each step: its hash, and whether a reuse of it must also depend on it.
    pub(crate) steps: HashMap<Seq, (EventHash, bool)>,
    /// A fork leaves files on the disk. The graph joins a reader only to a live writer, so whoever
    /// reads these bytes at this path has to name the step itself, or would escape its verdict.
    pub(crate) leftovers: HashMap<String, (ContentId, EventHash)>,
}

impl<'a> Earlier<'a> {
    /// With `only`, no other steps are offered.
    pub(crate) fn new(
        store: &'a Store,
        view: OpenSession,
        runs: Vec<Run>,
        only: Option<&[Seq]>,
    ) -> Result<Self> {
        let only: Option<HashSet<_>> = only.map(|steps| steps.iter().copied().collect());
        let mut by_name = HashMap::<String, Vec<Place>>::default();
        for (at, run) in runs.iter().enumerate() {
            for (index, step) in run.steps.iter().enumerate() {
                let is_wanted = only.as_ref().is_none_or(|only| only.contains(&step.seq));
                if is_wanted && step.record.is_some() && !view.graph.is_glue(step.seq) {
                    by_name.entry(view.graph.name(step.seq).into()).or_default().push((at, index));
                }
            }
        }
        let (trust, content, loaded) = (view.trust()?, store.content(), HashMap::default());
        Ok(Self {
            store,
            view,
            trust,
            is_in_doubt: false,
            ancestor_heads: Vec::new(),
            content,
            runs,
            by_name,
            loaded,
        })
    }

    pub(crate) fn names(&self) -> BTreeSet<&str> {
        self.by_name.keys().map(String::as_str).collect()
    }

    pub(crate) fn twins(&self) -> Twins {
        let (graph, mut twins) = (&self.view.graph, Twins::default());
        let is_bad = |step| self.trust.verdict(step).is_some_and(|verdict| verdict.taints());
        let mut steps: Vec<_> = self.runs.iter().flat_map(|run| &run.steps).collect();
        steps.sort_by_key(|step| step.seq);
        let (mut spoilt, mut composite) = (HashSet::default(), HashSet::default());
        for step in steps {
            let (seq, hash) = (step.seq, graph.hash(step.seq));
            let original = graph.same_as(seq).filter(|_| step.reused);
            let inside = || graph.parts(seq).chain(original.filter(|it| composite.contains(it)));
            if inside().any(|part| is_bad(part) || spoilt.contains(&part)) {
                spoilt.insert(seq);
            }
            // A reused step has no parts, so a later verdict on one has to reach it by an edge.
            let has_parts = inside().next().is_some();
            composite.extend(has_parts.then_some(seq));
            twins.steps.insert(seq, (hash, has_parts));
            if let Some(record) = step.record.filter(|it| !it.masked && !graph.is_dropped(seq)) {
                // Its trust would pass to the new step's parts, one of which was found wrong.
                match spoilt.contains(&seq) && !is_bad(seq) {
                    true => twins.by_record.remove(&record.id),
                    false => twins.by_record.insert(record.id, hash),
                };
            }
        }
        let mut writes: Vec<_> = self.runs.iter().flat_map(|run| &run.writes).collect();
        writes.sort_by_key(|(step, ..)| *step);
        let mut live = HashSet::default();
        for (step, path, content) in writes {
            if graph.is_live(*step) {
                live.insert((path, content));
            }
            match content.filter(|_| !live.contains(&(path, content))) {
                Some(id) => twins.leftovers.insert(path.clone(), (id, graph.hash(*step))),
                None => twins.leftovers.remove(path),
            };
        }
        twins
    }

    fn load(&mut self, name: &str) -> Result<()> {
        if self.loaded.contains_key(name) {
            return Ok(());
        }
        let mut places = self.by_name.get(name).cloned().unwrap_or_default();
        places.sort_by_key(|(run, step)| std::cmp::Reverse(self.runs[*run].steps[*step].seq));
        let (mut namesakes, mut seen) = (Namesakes::default(), HashSet::default());
        for place in places {
            let step = &self.runs[place.0].steps[place.1];
            let is_dropped = self.view.graph.is_dropped(step.seq);
            let Some(item) = step.record.filter(|it| seen.insert((it.id, is_dropped))) else {
                continue;
            };
            let parse =
                |bytes: Vec<u8>| serde_json::from_slice(&bytes).map_err(|_| "is unreadable");
            let record: Result<Rc<Record>, _> =
                self.content.exact(&item)?.and_then(parse).map(Rc::new);
            if let Ok(record) = &record {
                namesakes
                    .by_key
                    .entry(record.key.clone())
                    .or_default()
                    .push((place, record.clone()));
            }
            namesakes.latest.get_or_insert((place, record));
        }
        self.loaded.insert(name.to_owned(), namesakes);
        Ok(())
    }

    /// A long run must not go on reusing what someone has meanwhile judged wrong.
    fn catch_up(&mut self) -> Result<()> {
        let known = self.view.hashes().len() as Seq;
        self.view.advance_to(self.store.history(self.view.id())?)?;
        let graph = &self.view.graph;
        let changes_trust =
            |seq| matches!(graph.kind(seq), Kind::VerdictRecorded | Kind::StepAmended | Kind::Own);
        if (known..graph.len()).any(changes_trust) {
            self.trust = self.view.trust()?;
        }
        let ancestors = self.view.history.ancestors().iter();
        let heads = ancestors.map(|it| self.store.summary(&it.session).ok().map(|now| now.head));
        let heads: Vec<_> = heads.collect();
        if heads != self.ancestor_heads {
            self.view.refresh(self.store)?;
            (self.trust, self.ancestor_heads) = (self.view.trust()?, heads);
            self.is_in_doubt = !self.view.pending().inheritance.withdrawn.is_empty();
        }
        Ok(())
    }

    /// The steps with these keys that no fork dropped, latest first. After them come a dropped one
    /// and the latest of the name, by which the scanner explains why it has to run the step.
    pub(crate) fn find(&mut self, name: &str, keys: &[String]) -> Result<Vec<Candidate<'_>>> {
        self.load(name)?;
        if keys.iter().any(|key| self.loaded[name].by_key.contains_key(key)) {
            self.catch_up()?;
        }
        let namesakes = &self.loaded[name];
        let mut same_key: Vec<_> =
            keys.iter().filter_map(|key| namesakes.by_key.get(key)).flatten().collect();
        same_key
            .sort_by_key(|((run, step), _)| std::cmp::Reverse(self.runs[*run].steps[*step].seq));
        let same_key = same_key.into_iter();
        let is_dropped =
            |(run, step): Place| self.view.graph.is_dropped(self.runs[run].steps[step].seq);
        let kept = same_key.clone().filter(|(place, _)| !is_dropped(*place)).take(MAX_CANDIDATES);
        let dropped = same_key.filter(|(place, _)| is_dropped(*place)).take(1);
        let mut found: Vec<_> =
            kept.chain(dropped).map(|(place, it)| (*place, Ok(&**it))).collect();
        if let (true, Some((place, record))) = (found.is_empty(), &namesakes.latest) {
            found.push((*place, record.as_deref().map_err(|problem| *problem)));
        }
        let mut candidates = Vec::new();
        for ((run, step), record) in found {
            let (run, step) = (&self.runs[run], &self.runs[run].steps[step]);
            let doubt = self.is_in_doubt.then(|| "an ancestor has just withdrawn trust".to_owned());
            let objection = record.err().map(|problem| format!("its record {problem}")).or(doubt);
            let local = run.is_local(self.store, &self.view)?;
            candidates.push(Candidate {
                step: step.seq,
                same_key: record.is_ok_and(|record| keys.contains(&record.key)),
                dropped: self.view.graph.is_dropped(step.seq),
                state: self.trust.state(step.seq),
                local,
                cost_ms: step.cost_ms,
                not_reusable: objection.or_else(|| step.not_reusable.clone()),
                record: record.ok(),
            });
        }
        Ok(candidates)
    }

    /// The exact bytes of each item, or why one of them cannot be had. One it lacks is empty.
    pub(crate) fn fetch(
        &mut self,
        step: Seq,
        names: &[String],
    ) -> Result<Result<Vec<Vec<u8>>, String>> {
        if step as usize >= self.view.hashes().len() {
            return Ok(Err("it is not in this history".to_owned()));
        }
        let (event, mut items) = (self.view.event(step)?, Vec::new());
        let listed: HashMap<_, _> = event.get().content().collect();
        for name in names {
            match listed.get(name.as_str()).map(|item| self.content.exact(item)).transpose()? {
                None => items.push(Vec::new()),
                Some(Ok(bytes)) => items.push(bytes),
                Some(Err(problem)) => {
                    let what = if name.starts_with("file:") {
                        "a file it wrote"
                    } else {
                        &format!("its {name}")
                    };
                    return Ok(Err(format!("{what} {problem}")));
                }
            }
        }
        Ok(Ok(items))
    }
}
