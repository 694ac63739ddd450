//! Asks the reviewer about each unit that needs a verdict, a section at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use super::agents::ReviewerWithRetries;
use super::checks::{self, CheckStatus, FindingsByStage};
use super::dialogue::{Exchange, Messenger, ReviewRequest, UnitVerdict};
use super::evidence::Evidence;
use super::journal::{Journal, NewVerdict};
use super::package::{PackageSpec, build_package, step_of_ref};
use super::plan::Plan;
use super::strategy::Strategy;
use super::survey::Survey;
use super::units::{Unit, units_by_dataflow};
use crate::error::Result;
use crate::event::{EventHash, Verdict};
use crate::fold::Seq;

/// After this many sections in a row without a verdict, the reviewer is not asked again.
const MAX_UNANSWERED_SECTIONS: u32 = 3;

/// One pass of the reviewer over a survey.
pub(super) struct ReviewerPass<'a> {
    pub(super) reviewer: &'a ReviewerWithRetries,
    pub(super) survey: &'a Survey<'a>,
    pub(super) plan: &'a Plan,
    /// What the checks have just found, which the reviewer is shown.
    pub(super) findings: &'a FindingsByStage,
    pub(super) strategy: &'a dyn Strategy,
    /// Whether to ask about units that had a verdict before this review.
    pub(super) again: bool,
}

/// The units of one pipeline, on their way into sections.
struct UnitQueue {
    /// A spec with no units, which each section starts from.
    empty_section: PackageSpec,
    all: Vec<Unit>,
    /// The units not yet considered, each with its index in `all`. A split unit is here twice.
    waiting: VecDeque<(usize, Unit)>,
    /// Whether the units all go in one section, whatever its size.
    is_one_section: bool,
}

impl ReviewerPass<'_> {
    /// Records the reviewer's verdicts, and returns why any unit is left without one.
    pub(super) fn run(
        &self,
        journal: &mut Journal<'_>,
        messenger: &mut Messenger<'_>,
    ) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        let mut unanswered = 0;
        for pipeline in 0..self.survey.pipelines.len() {
            let mut queue = self.queue_for(journal, pipeline)?;
            while unanswered < MAX_UNANSWERED_SECTIONS && !messenger.is_over_budget() {
                let Some(section) = self.next_section(journal, &mut queue, &mut problems)? else {
                    break;
                };
                let names: Vec<_> = section.units.iter().map(|unit| unit.name.as_str()).collect();
                let names = names.join(", ");
                messenger.announce(&format!("asking {} to review {names}", self.reviewer.name));
                let mut request =
                    ReviewRequest::new(journal, self.survey, self.plan, self.findings, section)?;
                match messenger.exchange(journal, self.reviewer, &mut request)? {
                    Exchange::Answered { answer, receipt } => {
                        unanswered = 0;
                        let verdicts =
                            self.step_verdicts(journal, &request.spec.units, &answer, receipt);
                        journal.record_verdicts(verdicts)?;
                    }
                    Exchange::NoAnswer(problem) => {
                        unanswered += 1;
                        problems.push(format!("{names}: {problem}"));
                    }
                    Exchange::OverBudget => {}
                }
            }
        }
        Ok(problems)
    }

    fn queue_for(&self, journal: &Journal<'_>, pipeline: usize) -> Result<UnitQueue> {
        let evidence = Evidence::new(journal, self.survey);
        let fixed_units = self.strategy.fixed_units(&evidence, pipeline)?;
        let is_one_section = fixed_units.is_some();
        let all = fixed_units
            .unwrap_or_else(|| units_by_dataflow(journal.graph(), self.survey, pipeline));
        let empty_section = PackageSpec {
            pipeline,
            detail: self.strategy.detail(),
            attachments: Rc::new(self.strategy.attachments(&evidence, pipeline)?),
            ..PackageSpec::default()
        };
        Ok(UnitQueue {
            empty_section,
            waiting: all.iter().cloned().enumerate().collect(),
            all,
            is_one_section,
        })
    }

    /// Takes as many of the next units as fit in a section. `None` once no unit needs a verdict.
    ///
    /// It depends only on the log, so a restart makes the same section, and finds its answer there.
    fn next_section(
        &self,
        journal: &Journal<'_>,
        queue: &mut UnitQueue,
        problems: &mut Vec<String>,
    ) -> Result<Option<PackageSpec>> {
        let mut section = queue.empty_section.clone();
        if queue.is_one_section {
            section.units = queue.waiting.drain(..).map(|(_, unit)| unit).collect();
            let is_due = section
                .units
                .iter()
                .flat_map(|unit| &unit.roots)
                .any(|root| self.is_due(journal, *root));
            return Ok(is_due.then_some(section));
        }
        let limits = &self.plan.limits;
        let evidence = Evidence::new(journal, self.survey);
        let fits = |section: &PackageSpec| -> Result<bool> {
            Ok(build_package(&evidence, self.plan, self.findings, section)?
                .fits(section.detail, limits))
        };
        let mut first_index = None;
        while let Some((index, mut unit)) = queue.waiting.pop_front() {
            unit.roots.retain(|root| {
                self.is_due(journal, *root) && self.is_ready(journal, *root, &section)
            });
            if unit.roots.is_empty() {
                continue;
            }
            if !has_stored_content(&evidence, &unit)? {
                problems.push("steps whose content was not kept cannot be reviewed: import with --content, or run without --no-content".to_owned());
                continue;
            }
            section.units.push(unit.clone());
            if section.units.len() <= limits.section_units.get()
                && unit.roots.len() <= limits.unit_nodes.get()
                && fits(&section)?
            {
                first_index.get_or_insert(index);
                continue;
            }
            section.units.pop();
            if first_index.is_some() {
                queue.waiting.push_front((index, unit));
                break;
            }
            if unit.roots.len() == 1 {
                problems.push(format!("{} alone is past the bounds of a section", unit.name));
            } else {
                let later_calls = unit.roots.split_off(unit.roots.len() / 2);
                queue.waiting.push_front((index, Unit { roots: later_calls, ..unit.clone() }));
                queue.waiting.push_front((index, unit));
            }
        }
        let Some(first_index) = first_index else { return Ok(None) };
        section.context =
            queue.all[first_index.saturating_sub(limits.overlap)..first_index].to_vec();
        while !section.context.is_empty() && !fits(&section)? {
            section.excluded_context.push(section.context.remove(0));
        }
        Ok(Some(section))
    }

    /// Whether the reviewer is to judge `step`, which is the root of a unit.
    fn is_due(&self, journal: &Journal<'_>, step: Seq) -> bool {
        let is_distrusted = journal.has_tainting_verdict(step);
        if self.again {
            // A reviewer may think again of its own doubts, but does not overrule another's.
            let is_distrusted_by_another = is_distrusted
                && journal
                    .judged_by(step)
                    .is_some_and(|by| by != checks::CHECKS && by != self.reviewer.name);
            let has_failed_check =
                self.findings.get(&step).is_some_and(|found| found.has(CheckStatus::Failed));
            let review_started_at = journal.ledger.review_started_at();
            let is_judged_in_this_review =
                journal.graph().verdicts_on(step).any(|seq| Some(seq) >= review_started_at);
            return !(is_distrusted_by_another || has_failed_check || is_judged_in_this_review);
        }
        let stage = self.survey.stage_rooted_at(step);
        let has_unjudged_lead =
            stage.is_some_and(|stage| stage.lead.iter().any(|lead| journal.is_unjudged(*lead)));
        let lacks_verdict = journal.is_unjudged(step) || (has_unjudged_lead && !is_distrusted);
        // What is tainted will have run again before its verdict could matter.
        (lacks_verdict && !journal.trust.is_downstream_of_fault(step))
            || stage.is_some_and(|stage| checks::is_doubt_withdrawn(journal, self.findings, stage))
    }

    /// Whether each stage nested in that of `root` has a verdict, or is in `section` already.
    ///
    /// Trust in a stage passes to the stages inside it, so those must have had their own turn.
    fn is_ready(&self, journal: &Journal<'_>, root: Seq, section: &PackageSpec) -> bool {
        let has_had_its_turn = |nested: &Seq| {
            !journal.is_unjudged(*nested)
                || section.units.iter().any(|unit| unit.roots.contains(nested))
        };
        self.survey.stage_of(root).is_some_and(|stage| stage.nested.iter().all(has_had_its_turn))
    }

    /// Turns the reviewer's answer for each unit into verdicts on steps.
    fn step_verdicts(
        &self,
        journal: &Journal<'_>,
        units: &[Unit],
        answers: &[UnitVerdict],
        receipt: EventHash,
    ) -> Vec<NewVerdict> {
        let mut verdicts = BTreeMap::new();
        for (unit, answer) in units.iter().zip(answers) {
            let mut reason = answer.reasoning.clone();
            if !answer.criteria.is_empty() {
                reason += &format!("\nCriteria: {}", answer.criteria.join("; "));
            }
            let cited = cited_steps(&answer.evidence_refs);
            let new_verdict = |step, verdict| NewVerdict {
                step,
                verdict,
                by: self.reviewer.name.clone(),
                reason: reason.clone(),
                basis: Some(receipt),
                evidence: cited.iter().copied().collect(),
            };
            let suspects: Vec<_> =
                answer.suspect_node_refs.iter().filter_map(|node| step_of_ref(node)).collect();
            let holds_suspect = |root: &Seq| {
                suspects
                    .iter()
                    .filter_map(|suspect| self.survey.stage_of(*suspect))
                    .any(|stage| stage.root == *root)
            };
            // Of many calls, those with a suspect are the bad ones, and the rest have yet to be judged.
            let is_narrowed = unit.roots.iter().any(holds_suspect);
            for &root in unit.roots.iter().filter(|root| !is_narrowed || holds_suspect(root)) {
                let steps = match self.survey.stage_rooted_at(root) {
                    Some(stage) if !answer.decision.taints() => {
                        checks::steps_trusted_with(journal, stage)
                    }
                    _ => vec![root],
                };
                verdicts.extend(
                    steps.into_iter().map(|step| (step, new_verdict(step, answer.decision))),
                );
            }
            for step in suspects.into_iter().filter(|step| !journal.is_faulty(*step)) {
                verdicts.entry(step).or_insert_with(|| new_verdict(step, Verdict::Suspect));
            }
        }
        verdicts.into_values().collect()
    }
}

/// The steps behind references to nodes (`n1`), their artifacts (`n1/result`) and edges (`n1>n2`).
fn cited_steps(evidence_refs: &[String]) -> BTreeSet<Seq> {
    let nodes = evidence_refs
        .iter()
        .flat_map(|reference| reference.split('/').next().unwrap_or_default().split('>'));
    nodes.filter_map(step_of_ref).collect()
}

/// Whether the store holds anything of the unit that a reviewer could judge it by.
fn has_stored_content(evidence: &Evidence<'_>, unit: &Unit) -> Result<bool> {
    for step in
        unit.stages(evidence.survey).flat_map(|stage| [&stage.root].into_iter().chain(&stage.lead))
    {
        for (name, item) in &evidence.step(*step)?.items {
            if name != "record" && evidence.journal.bytes(item)?.is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
