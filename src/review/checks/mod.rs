//! The reviewer that needs no model. It also goes before any other: what can be computed is not asked.

mod baseline;
mod built_in;
mod declared;
mod rows;
mod spec;

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::baseline::Baseline;
pub(super) use self::spec::{Bounds, Check};
use super::evidence::Evidence;
use super::journal::{Journal, Ruling};
use super::ledger::CHECKED;
use super::plan::Plan;
use super::survey::{Stage, Survey};
use crate::error::Result;
use crate::event::{EventHash, Outcome, Verdict};
use crate::fold::Seq;

/// The `by` of the verdicts that checks give.
pub(super) const CHECKS: &str = "checks";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Passed,
    Failed,
    /// By a built-in check.
    Flagged,
    /// The check could not be made.
    Unknown,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Finding {
    pub(super) rule: String,
    pub(super) status: Status,
    pub(super) detail: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = ["passed", "failed", "flagged", "could not check"][self.status as usize];
        write!(
            f,
            "{status}: {}{}{}",
            self.rule,
            if self.detail.is_empty() { "" } else { ": " },
            self.detail
        )
    }
}

/// What the checks found of one stage: the `findings` of an `agentlog.checked`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Findings {
    pub(super) findings: Vec<Finding>,
    /// The step that a failure goes back to, and why.
    blame: Option<(EventHash, String)>,
    /// The event that records them.
    #[serde(skip)]
    pub(super) at: Option<Seq>,
}

impl Findings {
    pub(super) fn count(&self, status: Status) -> usize {
        self.findings.iter().filter(|it| it.status == status).count()
    }

    pub(super) fn said(&self, wanted: impl Fn(Status) -> bool) -> String {
        let lines: Vec<_> =
            self.findings.iter().filter(|it| wanted(it.status)).map(ToString::to_string).collect();
        lines.join("\n")
    }

    /// With a model to ask, a flag or a pass is only evidence for it.
    fn verdict(&self, is_reviewer: bool) -> Option<Verdict> {
        match [Status::Failed, Status::Flagged, Status::Unknown, Status::Passed]
            .map(|it| self.count(it) > 0)
        {
            [true, ..] => Some(Verdict::Failed),
            _ if !is_reviewer => None,
            [_, true, ..] => Some(Verdict::Suspect),
            [_, _, false, true] => Some(Verdict::Trusted),
            _ => None,
        }
    }
}

/// By the root of each stage.
pub(super) type AllFindings = BTreeMap<Seq, Findings>;

/// The checks that the plan has for a stage, in every run that it stands in.
fn declared_for<'p>(evidence: &Evidence<'p>, plan: &Plan, stage: &Stage) -> Result<Vec<&'p Check>> {
    let mut checks = Vec::<&Check>::new();
    for stage in evidence.survey.appearances(stage.root) {
        for check in &evidence.survey.pipelines[stage.pipeline].checks {
            let is_new = checks.iter().all(|it| !std::ptr::eq(*it, *check));
            checks.extend((is_new && check.is_for(evidence, plan, stage)?).then_some(*check));
        }
    }
    Ok(checks)
}

/// The checks that found nothing to check. A job's are looked for in each of its runs.
pub(super) fn unmatched(
    evidence: &Evidence<'_>,
    plan: &Plan,
    with_general: bool,
) -> Result<Vec<String>> {
    let survey = evidence.survey;
    let mut wanted: Vec<_> =
        plan.checks.iter().filter(|_| with_general).map(|it| (it, None)).collect();
    for (at, pipeline) in survey.pipelines.iter().enumerate() {
        if pipeline.is_current && survey.run(at).is_some_and(|run| run.succeeded) {
            wanted.extend(pipeline.job.iter().flat_map(|job| &job.checks).map(|it| (it, Some(at))));
        }
    }
    let mut unmatched = Vec::new();
    for (check, pipeline) in wanted.into_iter().filter(|it| !it.0.optional) {
        let stages = survey.stages.iter().filter(|it| pipeline.is_none_or(|at| it.pipeline == at));
        let mut matches = stages.map(|stage| check.is_for(evidence, plan, stage));
        if matches.find(|it| !matches!(it, Ok(false))).transpose()?.is_none() {
            let what = if check.stage.is_some() { "no stage is called" } else { "no stage wrote" };
            unmatched.push(format!("a check was not made: {what} {}", check.subject()));
        }
    }
    unmatched.dedup();
    Ok(unmatched)
}

/// How many stages of a pipeline fail a declared check. It records nothing.
pub(super) fn count_failing(
    evidence: &Evidence<'_>,
    plan: &Plan,
    pipeline: usize,
) -> Result<usize> {
    let mut failing = std::collections::BTreeSet::new();
    for stage in evidence.survey.stages_in(pipeline) {
        for check in declared_for(evidence, plan, stage)? {
            let findings = declared::run(
                evidence,
                plan,
                check,
                stage.root,
                &evidence.survey.all_inside(stage),
            )?;
            failing.extend(
                findings.iter().any(|it| it.status != Status::Passed).then_some(&stage.stack),
            );
        }
    }
    Ok(failing.len())
}

/// What was last found of the stage, or of a twin, and by which checks.
pub(super) fn recorded(journal: &Journal<'_>, root: Seq) -> Result<Option<(String, Findings)>> {
    let graph = journal.graph();
    let mut twins = std::iter::successors(Some(root), |it| graph.same_as(*it));
    let Some(checked) = twins.find_map(|it| journal.ledger.checked.get(&graph.hash(it))) else {
        return Ok(None);
    };
    let findings = serde_json::from_str::<Findings>(&journal.text(checked.findings)?).ok();
    Ok(findings.map(|it| (checked.checks.clone(), Findings { at: Some(checked.at), ..it })))
}

/// The findings for a stage, and if they are to be recorded, the digest of its checks.
fn examine(
    evidence: &Evidence<'_>,
    plan: &Plan,
    stage: &Stage,
    baselines: &mut HashMap<usize, Baseline>,
    fresh_from: Option<Seq>,
) -> Result<(Findings, Option<String>)> {
    let (journal, root) = (evidence.journal, stage.root);
    let checks = declared_for(evidence, plan, stage)?;
    let (digest, earlier) = (declared::digest(&checks, plan), recorded(journal, root)?);
    if let Some((_, found)) = earlier
        .clone()
        .filter(|it| it.0 == digest && it.1.count(Status::Unknown) == 0 && it.1.at > fresh_from)
    {
        return Ok((found, None));
    }
    let is_open = |step| may_rule(journal, step);
    if checks.is_empty() && !is_open(root) {
        return Ok((Findings::default(), None));
    }
    let baseline = match baselines.entry(stage.pipeline) {
        std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
        std::collections::hash_map::Entry::Vacant(place) => {
            place.insert(Baseline::of(evidence, stage.pipeline)?)
        }
    };
    let mut found = Findings { at: earlier.as_ref().and_then(|it| it.1.at), ..Findings::default() };
    if is_open(root) {
        let allowed: Vec<_> = checks.iter().flat_map(|it| it.allow.clone()).collect();
        found.findings = built_in::run(evidence, stage, baseline, &allowed)?;
    }
    let has_raised = journal.graph().outcome(root) == Some(Outcome::Failed);
    for check in checks.iter().filter(|_| !has_raised) {
        found.findings.extend(declared::run(
            evidence,
            plan,
            check,
            root,
            &evidence.survey.all_inside(stage),
        )?);
    }
    if found.verdict(true) == Some(Verdict::Trusted) {
        found.findings.extend(missed_before(evidence, plan, stage, &checks)?);
    } else if found.verdict(true).is_some() {
        let blame = baseline.blame(evidence, stage, is_open);
        found.blame = blame.map(|(step, why)| (journal.graph().hash(step), why.to_owned()));
    }
    let is_repeat = earlier.as_ref().is_some_and(|it| {
        it.0 == digest && it.1.at > fresh_from && it.1.said(|_| true) == found.said(|_| true)
    });
    let is_news = !is_repeat && (earlier.is_some() || !found.findings.is_empty());
    Ok((found, is_news.then_some(digest)))
}

/// Checks that passed a stage which someone then found wrong cannot say that it has been put right.
fn missed_before(
    evidence: &Evidence<'_>,
    plan: &Plan,
    stage: &Stage,
    checks: &[&Check],
) -> Result<Option<Finding>> {
    let (journal, survey, graph) = (evidence.journal, evidence.survey, evidence.journal.graph());
    let Some(run) = survey.run(stage.pipeline) else { return Ok(None) };
    let earlier = survey
        .runs
        .iter()
        .rev()
        .filter(|it| it.command_key == run.command_key && it.started < run.started);
    let namesakes = earlier
        .flat_map(|it| it.steps.iter().rev())
        .map(|it| it.seq)
        .filter(|it| graph.name(*it) == stage.name());
    let is_others = |step: &Seq| journal.judged_by(*step).is_some_and(|by| by != CHECKS);
    for old in namesakes.filter(|it| *it < stage.root) {
        let mut steps = vec![old];
        for at in 0.. {
            let Some(step) = steps.get(at) else { break };
            steps.extend(graph.parts(*step));
        }
        steps.sort_unstable();
        if !steps.iter().any(|it| is_others(it) && journal.is_faulty(*it)) {
            if is_others(&old) {
                break;
            }
            continue;
        }
        for check in checks {
            if declared::run(evidence, plan, check, old, &steps)?
                .iter()
                .any(|it| it.status == Status::Failed)
            {
                return Ok(None);
            }
        }
        let detail = format!("they also pass {}, which was judged wrong", graph.hash(old).short());
        return Ok(Some(Finding {
            rule: "whether the checks can tell".into(),
            status: Status::Unknown,
            detail,
        }));
    }
    Ok(None)
}

/// Checks every stage that has not been checked in this way, and gives the verdicts that follow.
pub(super) fn run(
    journal: &mut Journal<'_>,
    survey: &Survey<'_>,
    plan: &Plan,
    is_reviewer: bool,
    again: bool,
) -> Result<AllFindings> {
    let fresh_from = journal.ledger.open.as_ref().filter(|_| again).map(|it| it.started);
    let (mut all, mut news, mut baselines) = (AllFindings::new(), Vec::new(), HashMap::default());
    let evidence = Evidence::new(journal, survey);
    for stage in &survey.stages {
        if all.contains_key(&stage.root) {
            continue;
        }
        let (found, digest) = examine(&evidence, plan, stage, &mut baselines, fresh_from)?;
        news.extend(digest.map(|it| (stage.root, it)));
        all.insert(stage.root, found);
    }
    let mut drafts = Vec::new();
    for (root, digest) in &news {
        let (found, graph) = (&all[root], journal.graph());
        let [passed, failed, flagged, unknown] =
            [Status::Passed, Status::Failed, Status::Flagged, Status::Unknown]
                .map(|it| found.count(it));
        let data = json!({
            "step": graph.hash(*root), "name": graph.name(*root), "checks": digest,
            "held": passed, "failed": failed, "flagged": flagged, "unknown": unknown,
        });
        let mut findings = json!(found);
        journal.drafter.masker().mask_value(&mut findings);
        let findings = journal.item("findings", findings.to_string())?;
        drafts.push(journal.draft(CHECKED, data, vec![findings])?);
    }
    journal.commit(&drafts)?;
    for (root, found) in all.iter_mut() {
        found.at =
            journal.ledger.checked.get(&journal.graph().hash(*root)).map(|it| it.at).or(found.at);
    }
    journal.rule(rulings(journal, survey, &all, is_reviewer)).map(|()| all)
}

/// Checks overrule only themselves, save for a failure that is newer than the verdict.
fn may_rule(journal: &Journal<'_>, step: Seq) -> bool {
    journal.is_unjudged(step) || journal.judged_by(step) == Some(CHECKS)
}

fn rulings(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    all: &AllFindings,
    is_reviewer: bool,
) -> Vec<Ruling> {
    let mut wanted = BTreeMap::new();
    let ruling = |step, verdict, reason, found: &Findings| Ruling {
        step,
        verdict,
        by: CHECKS.into(),
        reason,
        basis: found.at.map(|at| journal.graph().hash(at)),
        evidence: Vec::new(),
    };
    let may_rule = |step| may_rule(journal, step);
    let given_at = |step| journal.trust.ground(journal.graph(), step).and_then(|it| it.1);
    for (stage, found) in survey.stages.iter().map(|it| (it, &all[&it.root])) {
        let Some(verdict) = found.verdict(is_reviewer) else { continue };
        if verdict == Verdict::Trusted {
            // Its trust would pass to a stage inside it whose own check could not be made.
            let is_unchecked = |step: &Seq| {
                all.get(step).is_some_and(|it| it.count(Status::Unknown) > 0)
                    && journal.is_unjudged(*step)
            };
            if survey.all_inside(stage).iter().any(is_unchecked) {
                continue;
            }
            let steps = trusted_with(journal, stage).filter(|it| may_rule(*it));
            wanted.extend(
                steps.map(|step| (step, ruling(step, verdict, found.said(|_| true), found))),
            );
        } else if may_rule(stage.root)
            || (found.at > given_at(stage.root)
                && verdict == Verdict::Failed
                && !journal.is_faulty(stage.root))
        {
            wanted.insert(
                stage.root,
                ruling(stage.root, verdict, found.said(|it| it != Status::Passed), found),
            );
            let blamed =
                found.blame.as_ref().and_then(|(hash, why)| Some((journal.step_of(*hash)?, why)));
            let is_open = |step: Seq| journal.own_verdict(step).is_none() || may_rule(step);
            if let Some((step, why)) = blamed.filter(|it| {
                is_open(it.0) && !wanted.get(&it.0).is_some_and(|it| it.verdict.is_fault())
            }) {
                let reason = format!("{} is {verdict}, and {why}", stage.name());
                wanted.insert(
                    step,
                    Ruling {
                        evidence: vec![stage.root],
                        ..ruling(step, Verdict::Suspect, reason, found)
                    },
                );
            }
        }
    }
    let is_change = |it: &Ruling| journal.trust.verdict(it.step) != Some(it.verdict);
    wanted.into_values().filter(is_change).collect()
}

/// The steps that are trusted when a stage is: itself, what led to it, and any part that only the
/// checks had doubted.
pub(super) fn trusted_with<'a>(
    journal: &'a Journal<'_>,
    stage: &'a Stage,
) -> impl Iterator<Item = Seq> + 'a {
    let is_doubted =
        |step: &&Seq| journal.is_faulty(**step) && journal.judged_by(**step) == Some(CHECKS);
    let lead = stage.lead.iter().filter(|it| journal.trust.verdict(**it).is_none());
    lead.chain(stage.inside.iter().filter(is_doubted)).copied().chain([stage.root])
}

/// The stages whose doubt the checks no longer hold to, which are for the reviewer again.
pub(super) fn is_withdrawn(journal: &Journal<'_>, all: &AllFindings, stage: &Stage) -> bool {
    let is_blamed = |found: &Findings| {
        found.blame.as_ref().is_some_and(|it| it.0 == journal.graph().hash(stage.root))
    };
    let is_held = |(root, found): (&Seq, &Findings)| {
        found.verdict(false).is_some() && (*root == stage.root || is_blamed(found))
    };
    journal.is_faulty(stage.root)
        && journal.judged_by(stage.root) == Some(CHECKS)
        && !all.iter().any(is_held)
}
