//! The loop: judge, repair a root cause in a fork, and judge again.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::json;

use super::agents::{AgentSettings, Hired};
use super::journal::Journal;
use super::ledger::{REVIEW_FINISHED, REVIEW_STARTED};
use super::package::Arm;
use super::plan::Plan;
use super::repair::{Patch, Workspace};
use super::report::ReviewReport;
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::event::{Command, SessionId};
use crate::store::Store;
use crate::store::disk::Lock;

#[derive(Clone, Default)]
pub(crate) struct ReviewOptions {
    pub(crate) repair: bool,
    pub(crate) patches: Vec<Patch>,
    pub(crate) apply: bool,
    /// Whether to put no faith in earlier verdicts: every unit is reviewed, and every step is run.
    pub(crate) again: bool,
    /// Whether to run what was recorded in another store.
    pub(crate) allow_foreign: bool,
    pub(crate) python: Option<PathBuf>,
    pub(crate) pickle: bool,
    pub(crate) arm: Arm,
    pub(crate) without_checks: bool,
}

pub(crate) struct ReviewLoop<'a> {
    pub(super) journal: Journal<'a>,
    pub(super) plan: &'a Plan,
    pub(super) options: ReviewOptions,
    pub(super) reviewer: Option<Rc<Hired>>,
    pub(super) repairer: Option<Rc<Hired>>,
    /// The commands to review. `None` is the whole session.
    pub(super) scope: Option<Vec<Command>>,
    pub(super) workspace: Option<Workspace>,
    /// What kept the last pass from a verdict, or the loop from a repair.
    pub(super) problems: Vec<String>,
    pub(super) token_budget: u64,
    pub(super) is_over_budget: bool,
    /// The scopes that the repairer had no answer for, and what to say of each.
    pub(super) given_up: BTreeMap<String, String>,
    progress: &'a dyn Fn(&str),
    _lock: Option<Lock>,
}

/// The first of `settings` that there is, and otherwise the reviewer.
pub(super) fn hire(plan: &Plan, settings: &[&Option<AgentSettings>]) -> Result<Option<Rc<Hired>>> {
    let settings = settings.iter().find_map(|it| it.as_ref()).unwrap_or(&plan.reviewer);
    Ok(settings.hire(&plan.folder)?.map(Rc::new))
}

impl<'a> ReviewLoop<'a> {
    /// Waits for any other review of the session's tree of forks.
    pub(crate) fn open(
        store: &'a Store,
        session: &SessionId,
        plan: &'a Plan,
        options: &ReviewOptions,
        progress: &'a dyn Fn(&str),
    ) -> Result<Self> {
        let (reviewer, repairer) = (hire(plan, &[])?, hire(plan, &[&plan.repairer])?);
        let history = store.history(session)?;
        let root = history.segments().next().map_or(session, |it| &it.session);
        Ok(Self {
            _lock: Some(store.lock_reviews(root)?),
            journal: Self::journal_of(store, session)?,
            plan,
            options: options.clone(),
            reviewer,
            repairer,
            scope: None,
            workspace: None,
            problems: Vec::new(),
            token_budget: plan.limits.tokens,
            is_over_budget: false,
            given_up: BTreeMap::new(),
            progress,
        })
    }

    fn journal_of(store: &'a Store, session: &SessionId) -> Result<Journal<'a>> {
        let mut journal = Journal::open(store, session)?;
        journal.view.history.require_head()?;
        let inherited = journal.view.record_pending(store)?;
        if let Some(ancestor) = inherited.unreadable.first() {
            return Err(Error::damaged(format!("{ancestor} is damaged after the part that {session} inherits, so a verdict may be lost"))
                .hint("`agentlog verify` names the damage"));
        }
        journal.refresh().map(|()| journal)
    }

    pub(super) fn switch_to(&mut self, session: &SessionId) -> Result<()> {
        self.journal = Self::journal_of(self.journal.store, session)?;
        self.workspace = None;
        self.journal.store.set_current(session)
    }

    pub(super) fn say(&mut self, text: impl Display) {
        (self.progress)(&text.to_string());
    }

    pub(super) fn survey(&self) -> Result<Survey<'a>> {
        Survey::of(&self.journal, self.plan, self.scope.as_deref())
    }

    /// Starts a review, unless one is open.
    pub(super) fn begin(&mut self) -> Result<()> {
        if self.journal.ledger.open.is_some() { Ok(()) } else { self.begin_anew() }
    }

    pub(super) fn begin_anew(&mut self) -> Result<()> {
        let reviewer = self.reviewer.as_ref().map_or(super::checks::CHECKS, |it| &it.name);
        let data =
            json!({ "reviewer": reviewer, "arm": self.options.arm, "repair": self.options.repair });
        let plan = (!self.plan.text.is_empty())
            .then(|| self.journal.item("plan", &self.plan.text))
            .transpose()?;
        self.journal.write(REVIEW_STARTED, data, plan.into_iter().collect()).map(drop)
    }

    pub(super) fn follows_repairs(&self) -> bool {
        self.options.repair || self.options.apply
    }

    /// Goes on until all in the scope is trusted, or there is nothing more to try.
    pub(super) fn settle(&mut self) -> Result<()> {
        loop {
            if self.follows_repairs() {
                self.enter_attempt()?;
                self.begin()?;
                self.run_attempt()?;
            }
            self.begin()?;
            self.judge_all()?;
            let is_going_on =
                match self.follows_repairs().then(|| self.conclude_attempt()).transpose()? {
                    Some(super::ledger::AttemptState::Abandoned) => true,
                    Some(super::ledger::AttemptState::Kept) => {
                        self.options.repair && self.plan_repair()?
                    }
                    _ => false,
                };
            if !is_going_on {
                return Ok(());
            }
        }
    }

    pub(crate) fn into_session(self) -> crate::session::OpenSession {
        self.journal.view
    }

    pub(crate) fn run(&mut self) -> Result<ReviewReport> {
        if self.options.repair {
            self.require_repairer()?;
        }
        self.settle()?;
        let report = self.report()?;
        self.finish(report)
    }

    pub(super) fn finish(&mut self, mut report: ReviewReport) -> Result<ReviewReport> {
        if self.options.apply && report.trusted {
            self.apply(&mut report)?;
        }
        let data = json!({ "trusted": report.trusted, "spent": report.spent });
        self.journal.write(REVIEW_FINISHED, data, Vec::new()).map(|_| report)
    }
}
