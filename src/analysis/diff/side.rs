//! One side of a diff: how it is named, and which steps and sources it has.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use crate::error::{Error, Result, excerpt};
use crate::event::{ContentRef, SessionId};
use crate::fold::Seq;
use crate::session::{OpenSession, Run, SessionChoice};
use crate::store::{Content, Store};

/// One side of a diff: a whole session, or one run in it.
pub(crate) struct DiffSide {
    pub(crate) session: OpenSession,
    /// Every run of the session.
    runs: Vec<Run>,
    /// The position in `runs` of the run to compare. `None` for the whole session.
    run: Option<usize>,
}

impl DiffSide {
    /// The whole of `session`.
    pub(crate) fn whole(session: OpenSession) -> Result<Self> {
        Ok(Self { runs: Run::all(&session)?, session, run: None })
    }

    /// The side that `text` names: a session, a run's id or the start of one, or a REF that is part
    /// of a run.
    pub(crate) fn named(store: &Store, choice: &SessionChoice, text: &str) -> Result<Self> {
        if let Ok(session_id) = text.parse::<SessionId>()
            && store.storage_of(&session_id)?.is_some()
        {
            return Self::whole(OpenSession::open(store, &session_id)?);
        }
        if text.starts_with("run_")
            && let Some(side) = Self::run_with_prefix(store, choice, text)?
        {
            return Ok(side);
        }
        Self::run_with_event(store, choice, text)
    }

    /// The run whose id starts with `prefix`: in the chosen session, or else in any other.
    fn run_with_prefix(
        store: &Store,
        choice: &SessionChoice,
        prefix: &str,
    ) -> Result<Option<Self>> {
        for session_id in choice.id(store).into_iter().chain(store.sessions()?) {
            // Damage elsewhere in the store is for `verify` to report, not for this search.
            let Ok(side) = OpenSession::open(store, &session_id).and_then(Self::whole) else {
                tracing::debug!(session = %session_id, "skipped a session that cannot be read");
                continue;
            };
            let mut matching =
                (0..side.runs.len()).filter(|run| side.runs[*run].id.starts_with(prefix));
            let Some(run) = matching.next() else { continue };
            if matching.next().is_some() {
                let prefix = excerpt(prefix);
                return Err(Error::refused(format!("`{prefix}` starts the ids of several runs")));
            }
            return Ok(Some(Self { run: Some(run), ..side }));
        }
        Ok(None)
    }

    /// The run that holds the event which the REF `text` names.
    fn run_with_event(store: &Store, choice: &SessionChoice, text: &str) -> Result<Self> {
        let hint =
            "name two sessions, two runs, or a step of each run; `agentlog graph` shows the runs";
        let (session, seq) = choice.resolve(store, text).map_err(|error| error.hint(hint))?;
        let side = Self::whole(session)?;
        let run = side.runs.iter().position(|run| run.has(seq));
        let no_run =
            || Error::refused(format!("`{}` is no part of a run", excerpt(text))).hint(hint);
        Ok(Self { run: Some(run.ok_or_else(no_run)?), ..side })
    }

    /// The session's last run, and the run of the same command before it.
    pub(crate) fn last_two_runs(store: &Store, session_id: &SessionId) -> Result<[Self; 2]> {
        let [before, after] =
            [(); 2].map(|()| OpenSession::open(store, session_id).and_then(Self::whole));
        let (before, after) = (before?, after?);
        let earlier = after.runs.split_last().and_then(|(last, earlier)| {
            // A checkout is another folder, and so another command.
            let same_script = || earlier.iter().rposition(|run| run.name == last.name);
            earlier.iter().rposition(|run| run.command_key == last.command_key).or_else(same_script)
        });
        let earlier = earlier.ok_or_else(|| {
            Error::refused(format!("the last command in {session_id} has not been run twice"))
                .hint("name two runs or sessions to compare")
        })?;
        Ok([
            Self { run: Some(earlier), ..before },
            Self { run: Some(after.runs.len() - 1), ..after },
        ])
    }

    /// The id of its run. `None` for a whole session.
    pub(crate) fn run_id(&self) -> Option<&str> {
        self.run.map(|at| self.runs[at].id.as_str())
    }

    /// Its one run, or for a session, the latest run of each command that has a live step.
    fn current_runs(&self) -> Vec<&Run> {
        if let Some(at) = self.run {
            return vec![&self.runs[at]];
        }
        let live = self
            .runs
            .iter()
            .filter(|run| run.steps.iter().any(|step| self.session.graph.is_live(step.seq)));
        Run::latest(live)
    }

    /// The steps to compare, in log order: those of the current runs, and for a session, the live
    /// steps outside any run.
    pub(super) fn steps(&self) -> Vec<Seq> {
        let current = steps_of(self.current_runs());
        if self.run.is_some() {
            return current.into_iter().collect();
        }
        let in_runs = steps_of(&self.runs);
        let live = self.session.graph.live();
        live.filter(|step| current.contains(step) || !in_runs.contains(step)).collect()
    }

    /// The source files of the current runs, by their paths from the working folder, which are the
    /// same in a checkout.
    pub(super) fn sources(&self, content: &mut Content) -> BTreeMap<&str, ContentRef> {
        let mut sources = BTreeMap::new();
        for run in self.current_runs() {
            let folder = run.command(content).map_or(String::new(), |command| command.folder + "/");
            for module in &run.sources {
                let path = &module.path;
                let short = path.strip_prefix(&folder).filter(|short| !sources.contains_key(short));
                sources.insert(short.unwrap_or(path), module.text);
            }
        }
        sources
    }

    /// The steps that were reused and did not run, and so have no parts.
    pub(super) fn reused_steps(&self) -> HashSet<Seq> {
        self.runs
            .iter()
            .flat_map(|run| &run.steps)
            .filter(|step| step.reused)
            .map(|step| step.seq)
            .collect()
    }
}

fn steps_of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> BTreeSet<Seq> {
    runs.into_iter().flat_map(|run| &run.steps).map(|step| step.seq).collect()
}
