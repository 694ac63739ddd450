//! One pass of review: carry verdicts over, run the checks, and send what is left in sections.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::agents::Hired;
use super::ask::{Dialogue, Silence, Task, Turn};
use super::carry;
use super::checks::{self, AllFindings};
use super::controller::ReviewLoop;
use super::evidence::Evidence;
use super::journal::{Journal, Ruling};
use super::package::{Built, Focus, Package, Rejected, build, step_in};
use super::plan::Plan;
use super::receipt::{Requests, ReviewReceipt, UnitVerdict, parse};
use super::survey::{Stage, Survey};
use super::units::{self, Unit};
use crate::error::Result;
use crate::event::{EventHash, Verdict};
use crate::fold::{Seq, State};

/// After this many sections in a row without a verdict, the reviewer is not asked again.
const MAX_SILENCES: u32 = 3;

/// A section as it is put to an agent, which may ask to see more.
pub(super) struct Exhibit<'a> {
    pub(super) survey: &'a Survey<'a>,
    pub(super) plan: &'a Plan,
    pub(super) findings: &'a AllFindings,
    pub(super) focus: Focus,
    pub(super) built: Built,
}

impl<'a> Exhibit<'a> {
    pub(super) fn new(
        journal: &Journal<'_>,
        survey: &'a Survey<'a>,
        plan: &'a Plan,
        findings: &'a AllFindings,
        focus: Focus,
    ) -> Result<Self> {
        let built = build(&Evidence::new(journal, survey), plan, findings, &focus)?;
        Ok(Self { survey, plan, findings, focus, built })
    }

    pub(super) fn package(&self, rejected: Option<Rejected>) -> Package {
        Package { rejected, ..self.built.package.clone() }
    }

    pub(super) fn grant<T>(
        &mut self,
        journal: &Journal<'_>,
        requests: &Requests,
    ) -> Result<Turn<T>> {
        let focus =
            match requests.grant(&Evidence::new(journal, self.survey), &self.built, &self.focus) {
                Ok(focus) => focus,
                Err(problem) => return Ok(Turn::Rejected(problem)),
            };
        let next = Self::new(journal, self.survey, self.plan, self.findings, focus)?;
        if !next.built.fits(self.focus.arm, self.plan) {
            return Ok(Turn::Rejected(
                "that would not fit in the section's bounds, so ask for less".into(),
            ));
        }
        *self = next;
        Ok(Turn::Asked)
    }

    /// A suspect must be in its unit or upstream of it, and in no unit that the same answer clears.
    fn contradiction(&self, journal: &Journal<'_>, verdicts: &[UnitVerdict]) -> Option<String> {
        let judged = || self.focus.units.iter().zip(verdicts);
        for (unit, said) in judged().filter(|it| !it.1.suspect_node_refs.is_empty()) {
            let reached = self.survey.upstream_of(journal.graph(), &unit.roots);
            for (node, step) in
                said.suspect_node_refs.iter().filter_map(|it| Some((it, step_in(it)?)))
            {
                let root = self.survey.stage_of(step).map(|it| it.root);
                let holder = judged().find(|(unit, said)| {
                    !said.decision.taints() && root.is_some_and(|it| unit.roots.contains(&it))
                });
                if let Some((_, other)) = holder {
                    return Some(format!(
                        "{node} is suspect, and yet its unit {} is {}",
                        other.unit_id, other.decision
                    ));
                } else if !reached[step as usize] {
                    return Some(format!(
                        "{node} is neither in {} nor upstream of it",
                        said.unit_id
                    ));
                }
            }
        }
        None
    }
}

impl Dialogue for Exhibit<'_> {
    type Outcome = Vec<UnitVerdict>;

    fn package(&mut self, _: &Journal<'_>, rejected: Option<Rejected>) -> Result<impl Serialize> {
        Ok(Exhibit::package(self, rejected))
    }

    fn read(&mut self, journal: &Journal<'_>, answer: &str) -> Result<Turn<Self::Outcome>> {
        let verdicts = match parse::<ReviewReceipt>(answer) {
            Ok(receipt) if !receipt.requests.is_empty() => {
                return self.grant(journal, &receipt.requests);
            }
            parsed => parsed.and_then(|it| it.verdicts(&self.built)),
        };
        Ok(match verdicts {
            Ok(verdicts) => {
                self.contradiction(journal, &verdicts).map_or(Turn::Done(verdicts), Turn::Rejected)
            }
            Err(problem) => Turn::Rejected(problem),
        })
    }
}

/// The units of a pipeline, and those that have yet to be considered, each with its place among them.
struct Queue {
    pipeline: usize,
    all: Vec<Unit>,
    left: VecDeque<(usize, Unit)>,
}

impl<'a> ReviewLoop<'a> {
    pub(super) fn judge_all(&mut self) -> Result<()> {
        let survey = self.survey()?;
        self.problems.clear();
        let mut carried = carry::rulings(&self.journal, &survey)?;
        carried
            .retain(|it| !self.options.again || (it.verdict.taints() && !self.is_reviewer(&it.by)));
        self.journal.rule(carried)?;
        let mut findings = AllFindings::new();
        if !self.options.without_checks {
            findings = checks::run(
                &mut self.journal,
                &survey,
                self.plan,
                self.reviewer.is_none(),
                self.options.again,
            )?;
        }
        if let Some(reviewer) = self.reviewer.clone() {
            let mut silences = 0;
            for pipeline in 0..survey.pipelines.len() {
                self.review_pipeline(&reviewer, &survey, &findings, pipeline, &mut silences)?;
            }
        }
        self.settle_entries(&survey)
    }

    fn is_reviewer(&self, by: &str) -> bool {
        self.reviewer.as_ref().is_some_and(|it| it.name == by)
    }

    fn review_pipeline(
        &mut self,
        reviewer: &Hired,
        survey: &Survey<'a>,
        findings: &AllFindings,
        pipeline: usize,
        silences: &mut u32,
    ) -> Result<()> {
        let (arm, evidence) = (self.options.arm, Evidence::new(&self.journal, survey));
        let all = if arm.is_declared() {
            units::as_declared(&evidence, pipeline)?
        } else {
            units::by_dataflow(&evidence, pipeline)
        };
        let mut queue = Queue { pipeline, left: all.iter().cloned().enumerate().collect(), all };
        while *silences < MAX_SILENCES && !self.is_over_budget {
            let Some(focus) = self.next_section(survey, findings, &mut queue)? else { break };
            let names: Vec<_> = focus.units.iter().map(|it| it.name.as_str()).collect();
            let names = names.join(", ");
            self.say(format_args!("asking {} to review {names}", reviewer.name));
            let mut exhibit = Exhibit::new(&self.journal, survey, self.plan, findings, focus)?;
            match self.converse(reviewer, Task::Review, arm.shows_graph(), &mut exhibit)? {
                Ok((verdicts, receipt)) => {
                    *silences = 0;
                    self.journal.rule(rulings(
                        &self.journal,
                        &exhibit,
                        &verdicts,
                        &reviewer.name,
                        receipt,
                    ))?;
                }
                Err(Silence::OverBudget) => self.is_over_budget = true,
                Err(Silence::NoAnswer(problem)) => {
                    *silences += 1;
                    self.problems.push(format!("{names}: {problem}"));
                }
            }
        }
        Ok(())
    }

    /// Whether the reviewer is to judge `step`, which is a stage's root or, without the graph, any call.
    fn is_due(&self, survey: &Survey<'_>, findings: &AllFindings, step: Seq) -> bool {
        let journal = &self.journal;
        let stage = survey.stage_of(step).filter(|it| it.root == step);
        let has_failed_checks =
            findings.get(&step).is_some_and(|it| it.count(checks::Status::Failed) > 0);
        let is_bad = journal.trust.verdict(step).is_some_and(|it| it.taints());
        if self.options.again {
            // A reviewer may think again of its own doubts, but does not overrule another's.
            if is_bad
                && journal
                    .judged_by(step)
                    .is_some_and(|by| by != checks::CHECKS && !self.is_reviewer(by))
            {
                return false;
            }
            let started = journal.ledger.open.as_ref().map(|it| it.started);
            return journal.graph().verdicts_on(step).all(|at| Some(at) < started)
                && !has_failed_checks;
        }
        // What is tainted will have run again before its verdict could matter.
        let is_open = journal.is_unjudged(step)
            || stage.is_some_and(|it| it.lead.iter().any(|it| journal.is_unjudged(*it)) && !is_bad);
        (is_open && !journal.trust.is_downstream_of_fault(step))
            || stage.is_some_and(|it| checks::is_withdrawn(journal, findings, it))
    }

    /// As many of the next units as fit. It depends only on the log, so a restart makes the same one.
    fn next_section(
        &mut self,
        survey: &Survey<'a>,
        findings: &AllFindings,
        queue: &mut Queue,
    ) -> Result<Option<Focus>> {
        let (arm, limits, evidence) =
            (self.options.arm, &self.plan.limits, Evidence::new(&self.journal, survey));
        let mut focus = Focus { arm, pipeline: queue.pipeline, ..Focus::default() };
        if arm.is_declared() {
            focus.units = queue.left.drain(..).map(|it| it.1).collect();
            let is_due = focus
                .units
                .iter()
                .flat_map(|it| &it.roots)
                .any(|it| self.is_due(survey, findings, *it));
            return Ok(is_due.then_some(focus));
        }
        let fits = |focus: &Focus| {
            Ok::<_, crate::error::Error>(
                build(&evidence, self.plan, findings, focus)?.fits(arm, self.plan),
            )
        };
        let (mut first, mut problems) = (None, Vec::new());
        while let Some((place, mut unit)) = queue.left.pop_front() {
            // Trust in a stage passes to the stages inside it, so those must have had their own turn.
            let is_judged = |step: &Seq| {
                !self.journal.is_unjudged(*step)
                    || focus.units.iter().any(|it| it.roots.contains(step))
            };
            let is_ready =
                |root: Seq| survey.stage_of(root).is_some_and(|it| it.nested.iter().all(is_judged));
            unit.roots.retain(|root| self.is_due(survey, findings, *root) && is_ready(*root));
            if unit.roots.is_empty() {
                continue;
            } else if !has_content(&evidence, &unit)? {
                problems.push("steps whose content was not kept cannot be reviewed: import with --content, or run without --no-content".to_owned());
                continue;
            }
            focus.units.push(unit.clone());
            if focus.units.len() <= limits.section_units.get()
                && unit.roots.len() <= limits.unit_nodes.get()
                && fits(&focus)?
            {
                first = first.or(Some(place));
                continue;
            }
            focus.units.pop();
            if first.is_some() {
                queue.left.push_front((place, unit));
                break;
            } else if unit.roots.len() == 1 {
                problems.push(format!("{} alone is past the bounds of a section", unit.name));
            } else {
                let later =
                    Unit { roots: unit.roots.split_off(unit.roots.len() / 2), ..unit.clone() };
                [later, unit].into_iter().for_each(|half| queue.left.push_front((place, half)));
            }
        }
        if let Some(first) = first {
            focus.context = queue.all[first.saturating_sub(limits.overlap)..first].to_vec();
            while !focus.context.is_empty() && !fits(&focus)? {
                focus.excluded.push(focus.context.remove(0));
            }
        }
        self.problems.extend(problems);
        Ok(first.map(|_| focus))
    }

    /// A function that only holds the stages needs no review once they have had theirs. It is not
    /// trusted, as that would pass to its statements, which nobody has judged.
    fn settle_entries(&mut self, survey: &Survey<'_>) -> Result<()> {
        let (journal, mut rulings) = (&self.journal, Vec::new());
        let is_clear = |it: &Stage| {
            matches!(
                journal.trust.state(it.root),
                State::Trusted | State::NotPipelineStep | State::Provisional
            )
        };
        for (at, pipeline) in survey.pipelines.iter().enumerate() {
            let is_done = survey.run(at).is_some_and(|run| {
                run.succeeded && !run.steps.iter().any(|it| journal.is_lost(it.seq))
            });
            if is_done && survey.stages_in(at).all(is_clear) {
                let open =
                    pipeline.entries.iter().filter(|it| journal.trust.verdict(**it).is_none());
                let reason = "it only holds the stages, which have their own verdicts";
                rulings.extend(open.map(|step| Ruling {
                    step: *step,
                    verdict: Verdict::NotPipelineStep,
                    by: "review".into(),
                    reason: reason.into(),
                    basis: None,
                    evidence: Vec::new(),
                }));
            }
        }
        self.journal.rule(rulings)
    }
}

fn has_content(evidence: &Evidence<'_>, unit: &Unit) -> Result<bool> {
    for step in unit.stages(evidence).flat_map(|it| [&it.root].into_iter().chain(&it.lead)) {
        let details = evidence.step(*step)?;
        for item in details.items.iter().filter(|it| it.0 != "record").map(|it| it.1) {
            if evidence.journal.bytes(item)?.is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn rulings(
    journal: &Journal<'_>,
    exhibit: &Exhibit<'_>,
    verdicts: &[UnitVerdict],
    by: &str,
    receipt: EventHash,
) -> Vec<Ruling> {
    let (survey, mut rulings) = (exhibit.survey, BTreeMap::<Seq, Ruling>::new());
    for (unit, said) in exhibit.focus.units.iter().zip(verdicts) {
        let cited = said
            .evidence_refs
            .iter()
            .flat_map(|it| it.split('/').next().unwrap_or_default().split('>'));
        let evidence: std::collections::BTreeSet<_> = cited.filter_map(step_in).collect();
        let criteria = if said.criteria.is_empty() {
            String::new()
        } else {
            format!("\nCriteria: {}", said.criteria.join("; "))
        };
        let ruling = |step, verdict| {
            let (reason, evidence) =
                (format!("{}{criteria}", said.reasoning), evidence.iter().copied().collect());
            Ruling { step, verdict, by: by.into(), reason, basis: Some(receipt), evidence }
        };
        let suspects: Vec<_> = said.suspect_node_refs.iter().filter_map(|it| step_in(it)).collect();
        let holds_suspect = |root: &Seq| {
            suspects.iter().any(|it| survey.stage_of(*it).is_some_and(|it| it.root == *root))
        };
        // Of many calls, those with a suspect are the bad ones, and the rest have yet to be judged.
        let is_narrowed = unit.roots.iter().any(holds_suspect);
        for root in unit.roots.iter().filter(|it| !is_narrowed || holds_suspect(it)) {
            let stage =
                survey.stage_of(*root).filter(|it| it.root == *root && !said.decision.taints());
            let steps = stage.map_or(vec![*root], |it| checks::trusted_with(journal, it).collect());
            rulings.extend(steps.into_iter().map(|step| (step, ruling(step, said.decision))));
        }
        for step in suspects.into_iter().filter(|it| !journal.is_faulty(*it)) {
            rulings.entry(step).or_insert_with(|| ruling(step, Verdict::Suspect));
        }
    }
    rulings.into_values().collect()
}
