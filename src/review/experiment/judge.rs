//! The judge, who scores where each arm ended without knowing which arm it was.

use std::rc::Rc;

use super::arm::{Arm, declared_units};
use crate::error::Result;
use crate::event::SessionId;
use crate::event::own::ReviewStarted;
use crate::review::agents::ReviewerWithRetries;
use crate::review::checks::{CHECKS, FindingsByStage, count_failing_functions};
use crate::review::dialogue::{Exchange, Messenger, ReviewRequest};
use crate::review::evidence::Evidence;
use crate::review::journal::Journal;
use crate::review::package::PackageSpec;
use crate::review::plan::Plan;
use crate::review::problems::run_problem;
use crate::review::strategy::{DefaultStrategy, Strategy};
use crate::review::survey::Survey;
use crate::store::Store;
use crate::store::disk::Lock;

/// The judge is shown sources, inputs and outputs as this arm shows them.
const SHOWN_AS: Arm = Arm::SemanticDeclared;

/// Counts the units of a session that it does not trust, and records no verdict there.
///
/// It is shown no id, verdict or history. So two arms that end alike give it the same package, which
/// it is asked about once.
pub(super) struct BlindJudge<'a> {
    /// Its own session, which holds its requests and their answers.
    journal: Journal<'a>,
    plan: &'a Plan,
    /// `None` where the declared checks judge.
    agent: Option<ReviewerWithRetries>,
    messenger: Messenger<'a>,
    _lock: Lock,
}

impl<'a> BlindJudge<'a> {
    /// Opens the judge's own session, and a review there that is never closed, so that its answers last.
    pub(super) fn open(
        store: &'a Store,
        session_id: &SessionId,
        plan: &'a Plan,
        agent: Option<ReviewerWithRetries>,
        messenger: Messenger<'a>,
    ) -> Result<Self> {
        let (journal, lock) = Journal::lock_and_open(store, session_id)?;
        let mut judge = Self { journal, plan, agent, messenger, _lock: lock };
        if judge.journal.ledger.open_review.is_none() {
            let started = ReviewStarted {
                reviewer: judge.name().into(),
                strategy: DefaultStrategy.name().into(),
                repair: false,
            };
            judge.journal.begin_review(&started, &plan.text)?;
        }
        Ok(judge)
    }

    pub(super) fn name(&self) -> &str {
        self.agent.as_ref().map_or(CHECKS, |agent| &agent.name)
    }

    /// How many units of a session it does not trust. `None` if it gave no answer.
    ///
    /// Every unit of a run that failed counts.
    pub(super) fn count_not_trusted(&mut self, session_id: &SessionId) -> Result<Option<usize>> {
        let journal = Journal::open(self.journal.store, session_id)?;
        let survey = Survey::of(&journal, self.plan, None)?;
        let evidence = Evidence::new(&journal, &survey);
        let no_findings = FindingsByStage::new();
        let mut count = 0;
        for pipeline in
            (0..survey.pipelines.len()).filter(|pipeline| survey.pipelines[*pipeline].is_current)
        {
            let units = declared_units(&evidence, pipeline)?;
            if run_problem(&journal, &survey, pipeline)?.is_some() {
                count += units.len();
                continue;
            }
            let Some(agent) = self.agent.as_ref().filter(|_| !units.is_empty()) else {
                count += count_failing_functions(&evidence, self.plan, pipeline)?;
                continue;
            };
            let attachments = Rc::new(SHOWN_AS.attachments(&evidence, pipeline)?);
            let spec = PackageSpec {
                pipeline,
                detail: SHOWN_AS.detail(),
                attachments,
                units,
                ..PackageSpec::default()
            };
            let mut request = ReviewRequest::new(&journal, &survey, self.plan, &no_findings, spec)?;
            request.built.package.run_id = None;
            let Exchange::Answered { answer, .. } =
                self.messenger.exchange(&mut self.journal, agent, &mut request)?
            else {
                return Ok(None);
            };
            count += answer.iter().filter(|verdict| verdict.decision.taints()).count();
        }
        Ok(Some(count))
    }
}
