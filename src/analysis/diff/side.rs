//! One side of a diff: how it is named, and which steps and sources it has.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use crate::error::{Error, Result, excerpt};
use crate::event::{ContentRef, SessionId};
use crate::fold::Seq;
use crate::session::{OpenSession, Run, SessionChoice};
use crate::store::{Content, Store};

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

    pub(super) fn steps(&self) -> Vec<Seq> {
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
    pub(super) fn sources(&self, content: &mut Content) -> BTreeMap<&str, ContentRef> {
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
    pub(super) fn reused(&self) -> HashSet<Seq> {
        self.runs
            .iter()
            .flat_map(|run| &run.steps)
            .filter(|it| it.reused)
            .map(|it| it.seq)
            .collect()
    }
}
