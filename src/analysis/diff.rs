//! What differs between two runs, sessions or forks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashSet;
use serde::Serialize;

use super::step_change::{ChangedStep, Outputs};
use crate::error::{Error, Result, excerpt};
use crate::event::{ContentRef, EventHash, SessionId};
use crate::fold::{Comparison, Pair, Seq, State, Trace};
use crate::session::{OpenSession, Run, SessionChoice, traces};
use crate::store::{Content, Store, Stored};

/// Only so many changed steps have their data read and compared; the rest are only named.
const MAX_DETAILED: usize = 100;

/// A whole session, or one run in it.
pub(crate) struct DiffSide {
    pub(crate) view: OpenSession,
    runs: Vec<Run>,
    run: Option<usize>,
}

impl DiffSide {
    fn of(view: OpenSession) -> Result<Self> {
        Ok(Self { runs: Run::all(&view)?, view, run: None })
    }

    /// A session, a run's id or the start of one, or a REF that is part of a run.
    pub(crate) fn named(store: &Store, scope: &SessionChoice, text: &str) -> Result<Self> {
        if let Ok(session) = text.parse::<SessionId>()
            && store.residence(&session)?.is_some()
        {
            return Self::of(OpenSession::open(store, &session)?);
        }
        if text.starts_with("run_") {
            for session in scope.id(store).into_iter().chain(store.sessions()?) {
                // Damage elsewhere in the store is for `verify` to report, not for this search.
                let Ok(side) = OpenSession::open(store, &session).and_then(Self::of) else {
                    continue;
                };
                let mut found = (0..).zip(&side.runs).filter(|(_, run)| run.id.starts_with(text));
                match (found.next().map(|(at, _)| at), found.next()) {
                    (Some(_), Some(_)) => {
                        return Err(Error::refused(format!(
                            "`{}` starts the ids of several runs",
                            excerpt(text)
                        )));
                    }
                    (Some(at), None) => return Ok(Self { run: Some(at), ..side }),
                    _ => {}
                }
            }
        }
        let hint =
            "name two sessions, two runs, or a step of each run; `agentlog graph` shows the runs";
        let (view, seq) = scope.resolve(store, text).map_err(|error| error.hint(hint))?;
        let side = Self::of(view)?;
        let run = side.runs.iter().position(|run| run.has(seq));
        let no_run =
            || Error::refused(format!("`{}` is no part of a run", excerpt(text))).hint(hint);
        Ok(Self { run: Some(run.ok_or_else(no_run)?), ..side })
    }

    /// The session's last run, and the run of the same command before it.
    pub(crate) fn last_two_runs(store: &Store, session: &SessionId) -> Result<[Self; 2]> {
        let [before, after] =
            [(); 2].map(|()| OpenSession::open(store, session).and_then(Self::of));
        let (before, after) = (before?, after?);
        let earlier = after.runs.split_last().and_then(|(last, earlier)| {
            // A checkout is another folder, and so another command.
            let same_script = || earlier.iter().rposition(|run| run.name == last.name);
            earlier.iter().rposition(|run| run.command_key == last.command_key).or_else(same_script)
        });
        let earlier = earlier.ok_or_else(|| {
            Error::refused(format!("the last command in {session} has not been run twice"))
                .hint("name two runs or sessions to compare")
        })?;
        Ok([
            Self { run: Some(earlier), ..before },
            Self { run: Some(after.runs.len() - 1), ..after },
        ])
    }

    // LEGACY
    pub(crate) fn last_two(store: &Store, session: &SessionId) -> Result<[Self; 2]> {
        Self::last_two_runs(store, session)
    }

    pub(crate) fn run_id(&self) -> Option<&str> {
        self.run.map(|at| self.runs[at].id.as_str())
    }

    /// Of a session, the latest run of each command that has a live step.
    fn current_runs(&self) -> Vec<&Run> {
        if let Some(at) = self.run {
            return vec![&self.runs[at]];
        }
        let live = self
            .runs
            .iter()
            .filter(|run| run.steps.iter().any(|it| self.view.graph.is_live(it.seq)));
        Run::latest(live)
    }

    fn steps(&self) -> Vec<Seq> {
        let of = |runs: Vec<&Run>| {
            runs.into_iter().flat_map(|run| &run.steps).map(|it| it.seq).collect::<BTreeSet<_>>()
        };
        let current = of(self.current_runs());
        if self.run.is_some() {
            return current.into_iter().collect();
        }
        let in_runs = of(self.runs.iter().collect());
        self.view
            .graph
            .live()
            .filter(|step| current.contains(step) || !in_runs.contains(step))
            .collect()
    }

    /// By their names from the working folder, which are the same in a checkout.
    fn sources(&self, content: &mut Content) -> BTreeMap<&str, ContentRef> {
        let mut sources = BTreeMap::new();
        for run in self.current_runs() {
            let folder = run.command(content).map_or(String::new(), |it| it.folder + "/");
            for (path, item) in &run.sources {
                let short = path.strip_prefix(&folder).filter(|it| !sources.contains_key(it));
                sources.insert(short.unwrap_or(path), *item);
            }
        }
        sources
    }

    /// These have no steps inside them.
    fn reused(&self) -> HashSet<Seq> {
        self.runs
            .iter()
            .flat_map(|run| &run.steps)
            .filter(|it| it.reused)
            .map(|it| it.seq)
            .collect()
    }
}

#[derive(Serialize)]
pub(crate) struct Diff {
    /// How many events the two histories start with alike, and the last of them.
    pub(crate) shared_events: usize,
    pub(crate) shared_head: Option<EventHash>,
    /// How many paired steps gave the same output.
    pub(crate) unchanged: usize,
    /// The first step whose inputs were equal and whose output differs.
    pub(crate) first_divergence: Option<ChangedStep>,
    pub(crate) code: Vec<ChangedCode>,
    /// The functions whose code differs.
    pub(crate) functions: BTreeSet<String>,
    pub(crate) data: Vec<ChangedStep>,
    pub(crate) trust: Vec<ChangedTrust>,
    pub(crate) only_a: Vec<UnpairedStep>,
    pub(crate) only_b: Vec<UnpairedStep>,
}

#[derive(Serialize)]
pub(crate) struct UnpairedStep {
    pub(crate) name: String,
    pub(crate) hash: Option<EventHash>,
}

#[derive(Serialize)]
pub(crate) struct ChangedCode {
    pub(crate) path: String,
    /// In the unified format. Null if either text is not stored.
    pub(crate) patch: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct ChangedTrust {
    pub(crate) name: String,
    pub(crate) a: Option<EventHash>,
    pub(crate) b: Option<EventHash>,
    pub(crate) from: State,
    pub(crate) to: State,
}

fn changed_code(a: &DiffSide, b: &DiffSide, content: &mut Content) -> Result<Vec<ChangedCode>> {
    let (old, new, mut changes) = (a.sources(content), b.sources(content), Vec::new());
    for path in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let items = [old.get(path), new.get(path)];
        if items[0].map(|it| it.id) == items[1].map(|it| it.id) {
            continue;
        }
        let [before, after] =
            items.map(|item| match item.map(|it| content.read(it)).transpose()? {
                Some(Stored::Present(bytes)) => {
                    Ok::<_, Error>(Some(String::from_utf8_lossy(&bytes).into_owned()))
                }
                absent => Ok(absent.is_none().then(String::new)),
            });
        let patch = before?.zip(after?).map(|(before, after)| hunks(&before, &after));
        if patch.as_deref() != Some("") {
            changes.push(ChangedCode { path: (*path).to_owned(), patch });
        }
    }
    Ok(changes)
}

/// A step that has no partner only because the one around it was reused is no difference.
fn unpaired(
    side: &DiffSide,
    all: &[Trace],
    alone: &[usize],
    stand_ins: &HashSet<Seq>,
) -> Vec<UnpairedStep> {
    let enclosing = side.view.graph.enclosing();
    let is_covered = |step: Seq| {
        let mut around =
            std::iter::successors(enclosing[step as usize], |it| enclosing[*it as usize]);
        around.any(|it| stand_ins.contains(&it))
    };
    let alone = alone.iter().map(|at| &all[*at]).filter(|it| !it.glue && !is_covered(it.step));
    alone.map(|it| UnpairedStep { name: it.name.clone(), hash: it.hash }).collect()
}

pub(crate) fn diff(store: &Store, a: &DiffSide, b: &DiffSide) -> Result<Diff> {
    let mut content = store.content();
    let old = traces(&a.view, &mut content, &a.steps())?;
    let new = traces(&b.view, &mut content, &b.steps())?;
    let comparison = Comparison::of(&old, &new);
    let mut changed_step = |pair: &Pair, is_detailed: bool| {
        let (old, new) = (&old[pair.before], &new[pair.after]);
        let mut outputs = |side: &DiffSide, trace: &Trace| match is_detailed {
            true => Outputs::of(&side.view, &mut content, trace.step),
            false => Ok(Outputs::default()),
        };
        Ok::<_, Error>(ChangedStep::new(pair, old, new, [outputs(a, old)?, outputs(b, new)?]))
    };
    let first = comparison.changed().find(|pair| pair.has_equal_inputs);
    let first_divergence = first.map(|pair| changed_step(pair, true)).transpose()?;
    let data =
        comparison.changed().enumerate().map(|(at, pair)| changed_step(pair, at < MAX_DETAILED));
    let data = data.collect::<Result<Vec<_>>>()?;

    let (trust_a, trust_b) = (a.view.trust()?, b.view.trust()?);
    let paired = || comparison.pairs.iter().map(|pair| (&old[pair.before], &new[pair.after]));
    let trust = paired().map(|(old, new)| ChangedTrust {
        name: new.name.clone(),
        a: old.hash,
        b: new.hash,
        from: trust_a.state(old.step),
        to: trust_b.state(new.step),
    });
    let (reused_a, reused_b) = (a.reused(), b.reused());
    let for_a =
        paired().filter(|(_, new)| reused_b.contains(&new.step)).map(|(old, _)| old.step).collect();
    let for_b =
        paired().filter(|(old, _)| reused_a.contains(&old.step)).map(|(_, new)| new.step).collect();
    let code_of = |trace: &Trace, name: &String| {
        trace.record.inputs.iter().any(|it| it.0 == "code" && it.1 == *name)
    };
    let edited = comparison.pairs.iter().flat_map(|pair| {
        let in_both = |name| code_of(&old[pair.before], name) && code_of(&new[pair.after], name);
        pair.inputs
            .iter()
            .filter(move |(kind, name)| kind == "code" && name != "statement" && in_both(name))
    });
    let hashes = a.view.hashes().iter().zip(b.view.hashes());
    let shared_events = hashes.take_while(|(a, b)| a == b).count();
    Ok(Diff {
        shared_events,
        shared_head: shared_events.checked_sub(1).map(|last| a.view.hashes()[last]),
        unchanged: comparison.pairs.len() - data.len(),
        first_divergence,
        functions: edited
            .map(|(_, name)| name.trim_start_matches("__main__:").replace(':', "."))
            .collect(),
        code: changed_code(a, b, &mut content)?,
        data,
        trust: trust.filter(|it| it.from != it.to).collect(),
        only_a: unpaired(a, &old, &comparison.only_before, &for_a),
        only_b: unpaired(b, &new, &comparison.only_after, &for_b),
    })
}

/// A unified diff without its header.
pub(crate) fn hunks(before: &str, after: &str) -> String {
    let lines =
        similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(before, after);
    lines.unified_diff().context_radius(2).to_string()
}
