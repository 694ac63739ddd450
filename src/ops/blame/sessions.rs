//! The sessions that a question about lines is put to.

use std::cell::RefCell;

use crate::analysis::{Period, ScopedSession, SessionDescription};
use crate::checkout::blame::{FileRecord, Places, Project, SessionSteps, StepId, date_by_commits};
use crate::error::{Error, Result};
use crate::fold::{FileStep, FileStepsFold, Seq};
use crate::ops::context::Context;
use crate::ops::selection::{Selection, SessionFilter, select};
use crate::session::{OpenSession, fold_history_with_cache};
use crate::store::{Content, Store};

/// Some sessions, and what each says of files.
pub(in crate::ops) struct SearchedSessions<'a> {
    pub(super) store: &'a Store,
    pub(super) sessions: Vec<ScopedSession>,
    /// One for each of `sessions`.
    pub(super) steps: Vec<SessionSteps>,
    /// Only steps of this period are named.
    pub(super) period: Period,
    /// Why each session that cannot be read is left out.
    pub(in crate::ops) failures: Vec<Error>,
    content: RefCell<Content>,
}

impl<'a> SearchedSessions<'a> {
    pub(in crate::ops) fn open(context: &mut Context<'a>, filter: &SessionFilter) -> Result<Self> {
        let store = context.store();
        let Selection { scope, mut failures, .. } = select(context, filter)?;
        let (mut sessions, mut steps) = (Vec::new(), Vec::new());
        for session in scope.sessions {
            match steps_of(store, &session) {
                Ok(found) => {
                    steps.push(found);
                    sessions.push(session);
                }
                Err(error) => failures.push(error),
            }
        }
        let content = store.content().into();
        Ok(Self { store, sessions, steps, period: scope.period, failures, content })
    }

    /// Dates the steps that have no times by the commits of `project`, where that can be done.
    pub(super) fn dated_by(mut self, project: &Project) -> Result<Self> {
        date_by_commits(&mut self.steps, project, self.content.get_mut())?;
        Ok(self)
    }

    pub(super) fn record(&self) -> Result<FileRecord<'_>> {
        FileRecord::read(self.store, &self.steps, self)
    }

    pub(super) fn step(&self, id: StepId) -> &FileStep {
        &self.steps[id.session].fold.steps[id.index]
    }

    /// `None` if it cannot be read, which only leaves its places unknown.
    fn description(&self, session: usize) -> Option<&SessionDescription> {
        self.sessions[session].description(&mut self.content.borrow_mut()).ok()
    }
}

fn steps_of(store: &Store, session: &ScopedSession) -> Result<SessionSteps> {
    let (fold, _) = fold_history_with_cache::<FileStepsFold>(&session.history)?;
    let mut dropped = Vec::new();
    if !session.history.ancestors().is_empty() && !fold.steps.is_empty() {
        let graph = OpenSession::open(store, session.id())?.graph;
        dropped.extend((0..graph.len()).filter(|seq| graph.is_dropped(*seq)));
    }
    Ok(SessionSteps { fold, first_seq: session.first_seq() as Seq, dropped })
}

impl Places for SearchedSessions<'_> {
    fn folder_of(&self, id: StepId) -> Option<String> {
        let step = self.step(id);
        let event = self.sessions[id.session].history.event(step.seq.into(), step.hash).ok()?;
        self.description(id.session)?.folders.of_step(event.get()).map(Into::into)
    }

    fn project_of(&self, session: usize) -> Option<String> {
        Some(self.description(session)?.project.as_ref()?.replace('\\', "/"))
    }

    fn branches_of(&self, session: usize) -> Vec<String> {
        self.description(session).map(|found| found.branches.clone()).unwrap_or_default()
    }
}
