//! Runs the checks on each stage that needs them, and records what they find.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::baseline::{Baseline, Explanation};
use super::built_in::run_built_in_checks;
use super::declared::{DeclaredCheck, DeclaredFindings, digest_of_checks};
use super::findings::{
    Blame, CHECKS, CheckStatus, Finding, FindingsByStage, RecordedCheck, StageFindings,
};
use super::matching::checks_for;
use super::trace::trace_failure;
use super::verdicts::{may_judge, verdicts_from};
use super::warnings::warnings_of;
use crate::error::{Error, Result};
use crate::event::own::StageChecked;
use crate::event::{Draft, Outcome, Verdict};
use crate::fold::{Graph, Seq};
use crate::review::evidence::Evidence;
use crate::review::journal::Journal;
use crate::review::plan::{Check, Plan};
use crate::review::survey::{Stage, Survey};

/// How the checks take part in a review.
#[derive(Clone, Copy)]
pub(in crate::review) struct CheckOptions {
    /// Whether there is no other reviewer, so that the checks may also trust and suspect.
    pub(in crate::review) is_only_reviewer: bool,
    /// Whether to run again the checks that an earlier review made.
    pub(in crate::review) again: bool,
}

/// Checks every stage that has not been checked in this way, and records the verdicts that follow.
pub(in crate::review) fn check_stages(
    journal: &mut Journal<'_>,
    survey: &Survey<'_>,
    plan: &Plan,
    options: CheckOptions,
) -> Result<FindingsByStage> {
    let mut checker = StageChecker {
        evidence: &Evidence::new(journal, survey),
        plan,
        baselines: HashMap::default(),
        faulty: Vec::new(),
        reusable_after: journal.ledger.review_started_at().filter(|_| options.again),
    };
    let mut findings = FindingsByStage::new();
    let mut to_record = Vec::new();
    for stage in &survey.stages {
        if findings.contains_key(&stage.root) {
            continue;
        }
        let mut checked = checker.check(stage)?;
        if checked.findings.verdict().is_some_and(Verdict::is_fault) {
            let blamed =
                checked.findings.blame.as_ref().and_then(|blame| journal.seq_of(blame.step));
            checker.faulty.extend(blamed.into_iter().chain([stage.root]));
        }
        if !options.is_only_reviewer && may_judge(journal, stage.root) {
            checked.findings.warnings = warnings_of(checker.evidence, plan, stage)?;
        }
        to_record.extend(checked.digest_to_record.map(|digest| (stage.root, digest)));
        findings.insert(stage.root, checked.findings);
    }
    tracing::debug!(stages = findings.len(), with_new_findings = to_record.len(), "checked");

    let drafts = to_record
        .into_iter()
        .map(|(root, digest)| draft_checked(journal, root, digest, &findings[&root]));
    let drafts = drafts.collect::<Result<Vec<_>>>()?;
    journal.commit(&drafts)?;
    for (root, found) in &mut findings {
        if let Some(last) = journal.ledger.checked.get(&journal.graph().hash(*root)) {
            found.recorded_at = Some(last.recorded_at);
        }
    }
    journal.record_verdicts(verdicts_from(journal, survey, &findings, options.is_only_reviewer))?;
    Ok(findings)
}

fn draft_checked(
    journal: &mut Journal<'_>,
    root: Seq,
    digest: String,
    found: &StageFindings,
) -> Result<Draft> {
    let checked = StageChecked {
        step: journal.graph().hash(root),
        name: journal.graph().name(root).into(),
        checks: digest,
        passed: found.count(CheckStatus::Passed),
        failed: found.count(CheckStatus::Failed),
        flagged: found.count(CheckStatus::Flagged),
        unknown: found.count(CheckStatus::Unknown),
    };
    let mut findings = serde_json::to_value(found).map_err(Error::encoding)?;
    journal.masker().mask_value(&mut findings);
    let content = vec![journal.payload("findings", findings.to_string())?];
    journal.draft(&checked, content)
}

/// How many functions of a pipeline have a call that does not pass a declared check. It records nothing.
pub(in crate::review) fn count_failing_functions(
    evidence: &Evidence<'_>,
    plan: &Plan,
    pipeline: usize,
) -> Result<usize> {
    let mut failing = BTreeSet::new();
    for stage in evidence.survey.stages_in(pipeline) {
        let checks = checks_for(evidence, plan, stage)?;
        let findings =
            run_declared(evidence, plan, &checks, stage.root, &evidence.survey.all_inside(stage))?
                .findings;
        if findings.iter().any(|finding| finding.status != CheckStatus::Passed) {
            failing.insert(&stage.stack);
        }
    }
    Ok(failing.len())
}

/// Runs `checks` on the call `root`. `steps` are it and all that ran inside it.
fn run_declared(
    evidence: &Evidence<'_>,
    plan: &Plan,
    checks: &[&Check],
    root: Seq,
    steps: &[Seq],
) -> Result<DeclaredFindings> {
    let mut findings = DeclaredFindings::default();
    for check in checks {
        findings.extend(DeclaredCheck { evidence, plan, check, root, steps }.run()?);
    }
    Ok(findings)
}

/// Checks one stage at a time.
struct StageChecker<'a> {
    evidence: &'a Evidence<'a>,
    plan: &'a Plan,
    /// By pipeline, once one of its stages has needed it.
    baselines: HashMap<usize, Baseline>,
    /// The roots of the stages that have failed or were flagged so far, and the steps that they blame.
    faulty: Vec<Seq>,
    /// Only findings that were recorded after this are reused. `None` allows any.
    reusable_after: Option<Seq>,
}

/// The findings for a stage, whether just made or read from the log.
#[derive(Default)]
struct CheckedStage {
    findings: StageFindings,
    /// The digest of its checks, if the log lacks these findings and should have them.
    digest_to_record: Option<String>,
}

impl StageChecker<'_> {
    fn check(&mut self, stage: &Stage) -> Result<CheckedStage> {
        let journal = self.evidence.journal;
        let checks = checks_for(self.evidence, self.plan, stage)?;
        let digest = digest_of_checks(&checks, self.plan);
        let recorded = RecordedCheck::of(journal, stage.root)?;
        let still_valid = (recorded.as_ref())
            .filter(|recorded| {
                recorded.digest == digest && recorded.findings.recorded_at > self.reusable_after
            })
            .map(|recorded| &recorded.findings);
        // A check that could not be made is tried again, and so is one that blamed a step of an earlier run.
        let is_of_other_run = |blame: &Blame| {
            journal.seq_of(blame.step).is_none_or(|step| {
                !self.evidence.survey.pipelines.iter().any(|it| it.steps.contains(&step))
            })
        };
        let is_settled = |findings: &&StageFindings| {
            !findings.has(CheckStatus::Unknown)
                && !findings.blame.as_ref().is_some_and(is_of_other_run)
        };
        if let Some(findings) = still_valid.filter(is_settled) {
            return Ok(CheckedStage { findings: findings.clone(), digest_to_record: None });
        }
        if checks.is_empty() && !may_judge(journal, stage.root) {
            return Ok(CheckedStage::default());
        }
        let mut findings = self.run_checks(stage, &checks)?;
        findings.recorded_at = recorded.as_ref().and_then(|recorded| recorded.findings.recorded_at);
        let is_repeat = still_valid.is_some_and(|earlier| {
            earlier.describe() == findings.describe() && earlier.blame == findings.blame
        });
        let is_worth_recording = !is_repeat && (recorded.is_some() || !findings.is_empty());
        Ok(CheckedStage { findings, digest_to_record: is_worth_recording.then_some(digest) })
    }

    /// Runs the built-in checks and then `checks`, and traces a failure back.
    fn run_checks(&mut self, stage: &Stage, checks: &[&Check]) -> Result<StageFindings> {
        let (evidence, plan, journal) = (self.evidence, self.plan, self.evidence.journal);
        let baseline = match self.baselines.entry(stage.pipeline) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Baseline::of(evidence, stage.pipeline)?),
        };
        let mut found = StageFindings::default();
        if may_judge(journal, stage.root) {
            let allowed: Vec<_> = checks.iter().flat_map(|check| &check.allow).copied().collect();
            found.findings = run_built_in_checks(evidence, stage, baseline, &allowed)?;
        }
        let mut symptoms = Vec::new();
        if !checks.is_empty() && journal.graph().outcome(stage.root) != Some(Outcome::Failed) {
            let steps = evidence.survey.all_inside(stage);
            let declared = run_declared(evidence, plan, checks, stage.root, &steps)?;
            found.findings.extend(declared.findings);
            symptoms = declared.symptoms;
        }
        match found.verdict() {
            Some(Verdict::Trusted) => {
                found.findings.extend(self.missed_earlier_fault(stage, checks)?)
            }
            Some(_) => {
                found.blame = match baseline
                    .explain(evidence, stage, |step| may_judge(journal, step))?
                {
                    Some(Explanation::Other(blame)) => Some(blame),
                    None if !self.follows_fault(stage) => trace_failure(evidence, stage, symptoms)?,
                    Some(Explanation::Itself) | None => None,
                }
            }
            None => {}
        }
        Ok(found)
    }

    /// Whether a fault upstream is known already, which then accounts for a failure of `stage`.
    fn follows_fault(&self, stage: &Stage) -> bool {
        let journal = self.evidence.journal;
        let is_upstream = self.evidence.survey.with_upstream(journal.graph(), &[stage.root]);
        let is_judged_faulty = |step: &Seq| journal.is_faulty(*step) && !may_judge(journal, *step);
        let mut faults =
            self.faulty.iter().copied().chain((0..stage.root).filter(is_judged_faulty));
        faults.any(|fault| is_upstream[fault as usize])
    }

    /// A finding if `checks` also pass an earlier version of the stage that someone judged wrong.
    /// Such checks cannot say that it has been put right.
    fn missed_earlier_fault(&self, stage: &Stage, checks: &[&Check]) -> Result<Option<Finding>> {
        let (journal, survey) = (self.evidence.journal, self.evidence.survey);
        let graph = journal.graph();
        let Some(run) = survey.run(stage.pipeline) else { return Ok(None) };
        let earlier_runs = survey
            .runs
            .iter()
            .filter(|other| other.command_key == run.command_key && other.started < run.started);
        let earlier_steps = earlier_runs.flat_map(|run| &run.steps).map(|step| step.seq);
        let is_judged_by_another =
            |step: Seq| journal.judged_by(step).is_some_and(|by| by != CHECKS);
        for version in earlier_steps
            .rev()
            .filter(|step| *step < stage.root && graph.name(*step) == stage.name())
        {
            let steps = with_parts(graph, version);
            if steps.iter().any(|step| is_judged_by_another(*step) && journal.is_faulty(*step)) {
                return self.unless_checks_fail(checks, version, &steps);
            }
            if is_judged_by_another(version) {
                break;
            }
        }
        Ok(None)
    }

    /// The finding that the checks cannot tell, unless one of them fails the faulty call `root`.
    fn unless_checks_fail(
        &self,
        checks: &[&Check],
        root: Seq,
        steps: &[Seq],
    ) -> Result<Option<Finding>> {
        let (evidence, plan) = (self.evidence, self.plan);
        for check in checks {
            let findings = DeclaredCheck { evidence, plan, check, root, steps }.run()?.findings;
            if findings.iter().any(|finding| finding.status == CheckStatus::Failed) {
                return Ok(None);
            }
        }
        Ok(Some(Finding {
            rule: "whether the checks can tell".into(),
            status: CheckStatus::Unknown,
            detail: format!(
                "they also pass {}, which was judged wrong",
                evidence.journal.graph().hash(root).short()
            ),
        }))
    }
}

/// `step` and all that ran inside it, in order.
fn with_parts(graph: &Graph, step: Seq) -> Vec<Seq> {
    let mut steps = Vec::new();
    let mut to_visit = vec![step];
    while let Some(step) = to_visit.pop() {
        steps.push(step);
        to_visit.extend(graph.parts(step));
    }
    steps.sort_unstable();
    steps
}
