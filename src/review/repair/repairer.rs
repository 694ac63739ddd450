//! Asks an agent for one scope's new source, and holds its answer to that scope.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use serde_json::{Value, json};

use super::proposal::{Proposal, RepairSite};
use super::python::{ScopeKind, ScriptOutput, SourceScope};
use super::target::faulty_stages_after;
use crate::error::Result;
use crate::event::own::AgentTask;
use crate::event::{Digest, Verdict};
use crate::fold::Seq;
use crate::review::agents::ReviewerWithRetries;
use crate::review::checks::FindingsByStage;
use crate::review::dialogue::{
    Dialogue, Exchange, Messenger, RepairReceipt, ReviewRequest, Turn, parse_receipt,
};
use crate::review::evidence::Evidence;
use crate::review::files::unmask;
use crate::review::journal::{Journal, NewVerdict};
use crate::review::ledger::{Attempt, AttemptState};
use crate::review::package::{PackageSpec, Rejection, RepairBrief, Untrusted, cut, node_ref};
use crate::review::strategy::Strategy;
use crate::review::units::Unit;

/// How many faulty steps the repairer is told of.
const MAX_FAULTS_TOLD: usize = 4;
/// How many abandoned repairs of the same file it is told of.
const MAX_ATTEMPTS_TOLD: usize = 5;

/// The agent that writes repairs.
pub(in crate::review) struct Repairer {
    agent: ReviewerWithRetries,
    /// The targets that it is not asked about again, by `FILE:NAME`, and what to say of each.
    given_up: BTreeMap<String, String>,
}

/// What came of looking for a repair for one target.
pub(in crate::review) enum RepairAnswer {
    Proposed(Proposal),
    /// The repairer put the fault in another step, which is now judged suspect.
    BlamedAnotherStep,
    /// There is no repair, and perhaps a reason for the user.
    None(Option<String>),
}

impl Repairer {
    pub(in crate::review) fn new(agent: ReviewerWithRetries) -> Self {
        Self { agent, given_up: BTreeMap::new() }
    }

    /// Asks for a repair of the site's target, unless that has failed too often already.
    pub(in crate::review) fn ask(
        &mut self,
        journal: &mut Journal<'_>,
        messenger: &mut Messenger<'_>,
        site: &RepairSite<'_>,
        strategy: &dyn Strategy,
    ) -> Result<RepairAnswer> {
        let (target, name) = (site.target, &site.target.name);
        let Some(exact_module) = site.sources.get(&target.file) else {
            return Ok(RepairAnswer::None(None));
        };
        let is_failed_attempt = |attempt: &&Attempt| {
            attempt.name == *name
                && attempt.given_patch.is_none()
                && attempt.state == AttemptState::Abandoned
        };
        let failures = journal.ledger.attempts_of_open_review().filter(is_failed_attempt).count();
        let key = format!("{}:{name}", target.file);
        if failures >= site.plan.limits.attempts {
            self.given_up
                .insert(key.clone(), format!("{name} is not repaired after {failures} attempts"));
        }
        if let Some(problem) = self.given_up.get(&key) {
            return Ok(RepairAnswer::None(Some(problem.clone())));
        }

        let scope = SourceScope {
            python: &site.python(journal)?,
            module: &journal.mask(exact_module),
            line: target.line,
            kind: target.kind,
        };
        let spec = match scope.extract()? {
            Ok(extract) => package_spec(journal, site, strategy, extract)?,
            Err(problem) => {
                return Ok(RepairAnswer::None(Some(format!(
                    "{name} cannot be repaired: {problem}"
                ))));
            }
        };
        let by = self.agent.name.clone();
        messenger.announce(&format!("asking {by} to repair {name}"));
        let no_findings = FindingsByStage::new();
        let section = ReviewRequest::new(journal, site.survey, site.plan, &no_findings, spec)?;
        let mut request = RepairRequest { section, site, scope, exact_module };
        Ok(match messenger.exchange(journal, &self.agent, &mut request)? {
            Exchange::Answered { answer: RepairerReply::NewModule { text, summary }, .. } => {
                let sources = [(target.file.clone(), text)].into();
                RepairAnswer::Proposed(Proposal { sources, by, summary, given_patch: None })
            }
            Exchange::Answered { answer: RepairerReply::Suspect { step, reason }, receipt } => {
                let (basis, evidence) = (Some(receipt), vec![target.step]);
                journal.record_verdicts(vec![NewVerdict {
                    step,
                    verdict: Verdict::Suspect,
                    by,
                    reason,
                    basis,
                    evidence,
                }])?;
                RepairAnswer::BlamedAnotherStep
            }
            Exchange::NoAnswer(problem) => {
                let problem = format!("{name} is not repaired: {problem}");
                self.given_up.insert(key, problem.clone());
                RepairAnswer::None(Some(problem))
            }
            Exchange::OverBudget => RepairAnswer::None(None),
        })
    }
}

/// A faulty step, as a repairer is told of it.
#[derive(Serialize)]
struct FaultBrief<'a> {
    step: &'a str,
    reason: String,
}

/// An abandoned repair, as a repairer is told of it.
#[derive(Serialize)]
struct FailedAttemptBrief {
    patch: String,
    summary: String,
    outcome: String,
}

/// The target's unit and its source, with what was found wrong there and in the stages that it led to.
fn package_spec(
    journal: &Journal<'_>,
    site: &RepairSite<'_>,
    strategy: &dyn Strategy,
    extract: ScriptOutput,
) -> Result<PackageSpec> {
    let RepairSite { survey, target, .. } = *site;
    let (graph, evidence, detail) =
        (journal.graph(), Evidence::new(journal, survey), strategy.detail());
    let mut faults = vec![target.fault];
    let units = match strategy.fixed_units(&evidence, target.pipeline)? {
        Some(units) => {
            units.into_iter().filter(|unit| unit.roots.contains(&target.fault)).collect()
        }
        None => {
            faults.extend(
                faulty_stages_after(journal, survey, target.fault).take(MAX_FAULTS_TOLD - 1),
            );
            let stage = survey.stage_of(target.step).or_else(|| survey.stage_of(*faults.last()?));
            Vec::from_iter(stage.map(Unit::of))
        }
    };
    let mut findings = Vec::new();
    for &fault in &faults {
        findings.push(FaultBrief {
            step: graph.name(fault),
            reason: cut(&journal.reason_for(fault)?, 2000),
        });
    }
    let mut failed_attempts = Vec::new();
    for attempt in abandoned_repairs_of(journal, &target.file).rev().take(MAX_ATTEMPTS_TOLD) {
        let text = |item| journal.text(item).map(|text| cut(&text, 4000));
        let brief = FailedAttemptBrief {
            patch: text(attempt.patch)?,
            summary: text(attempt.summary)?,
            outcome: text(attempt.reason)?,
        };
        failed_attempts.push(Untrusted::new(json!(brief)));
    }
    let repair = RepairBrief {
        node_ref: detail.shows_nodes().then(|| node_ref(target.step)),
        name: target.name.clone(),
        file: target.file.clone(),
        kind: if target.kind == ScopeKind::Function { "function" } else { "statement" }.into(),
        first_line: extract.first_line,
        source: Untrusted::new(extract.source),
        module_outline: Untrusted::unless_empty(extract.outline).filter(|_| detail.is_selective()),
        findings: Untrusted::new(json!(findings)),
        failed_attempts,
    };
    Ok(PackageSpec {
        pipeline: target.pipeline,
        detail,
        attachments: Rc::new(strategy.attachments(&evidence, target.pipeline)?),
        units,
        steps_in_full: [target.step, target.fault].into(),
        steps_by_outputs: faults.into_iter().collect(),
        repair: Some(repair),
        ..PackageSpec::default()
    })
}

fn abandoned_repairs_of<'j>(
    journal: &'j Journal<'_>,
    file: &'j str,
) -> impl DoubleEndedIterator<Item = &'j Attempt> {
    journal.ledger.abandoned_attempts().filter(move |attempt| attempt.changes_source(file))
}

/// A request for the new source of one scope.
struct RepairRequest<'a> {
    /// The evidence, which grows as it does for a reviewer.
    section: ReviewRequest<'a>,
    site: &'a RepairSite<'a>,
    /// In the masked module, which is what the repairer sees.
    scope: SourceScope<'a>,
    exact_module: &'a str,
}

/// A valid answer to a [`RepairRequest`].
enum RepairerReply {
    /// The whole module with the repair in it, and its secrets put back.
    NewModule { text: String, summary: String },
    /// The fault is in this other step.
    Suspect { step: Seq, reason: String },
}

impl RepairRequest<'_> {
    /// The step behind `node_ref`, if it is one that the fault could be put in.
    fn validate_suspect(&self, journal: &Journal<'_>, node_ref: &str) -> Result<Seq, String> {
        let (step, target) = (self.section.step_of_node(node_ref)?, self.site.target.step);
        if step == target
            || journal.is_faulty(step)
            || !self.site.survey.stands_on(journal.graph(), target, step)
        {
            return Err(format!("{node_ref} is neither inside the scope nor upstream of it"));
        }
        Ok(step)
    }

    /// The exact module with `replacement` in the scope's place; or why that is refused.
    fn module_with(
        &self,
        journal: &Journal<'_>,
        replacement: &str,
    ) -> Result<Result<String, String>> {
        let masked = match self.scope.replace(replacement)? {
            Ok(masked) => masked,
            Err(problem) => return Ok(Err(format!("replacement_source is refused: {problem}"))),
        };
        let ids = journal.ids_of(Digest::of(masked.as_bytes()))?;
        let mut failed_changes = abandoned_repairs_of(journal, &self.site.target.file)
            .flat_map(|attempt| &attempt.changes);
        if failed_changes.any(|change| ids.contains(&change.after.id)) {
            return Ok(Err("that is one of the failed attempts".into()));
        }
        let exact = unmask(&masked, self.exact_module, journal.masker());
        Ok(exact.ok_or_else(|| "leave each line that has `[masked:` as it is, and add no line that looks like it holds a secret".into()))
    }
}

impl Dialogue for RepairRequest<'_> {
    type Answer = RepairerReply;

    const TASK: AgentTask = AgentTask::Repair;

    fn shows_nodes(&self) -> bool {
        self.section.shows_nodes()
    }

    fn package(&self, rejected: Option<Rejection>) -> serde_json::Result<Value> {
        self.section.package(rejected)
    }

    fn read_answer(&mut self, journal: &Journal<'_>, answer: &str) -> Result<Turn<RepairerReply>> {
        let receipt: RepairReceipt = match parse_receipt(answer) {
            Ok(receipt) => receipt,
            Err(problem) => return Ok(Turn::Rejected(problem)),
        };
        let summary = receipt.change_summary;
        let reply = if !receipt.replacement_source.trim().is_empty() {
            self.module_with(journal, &receipt.replacement_source)?
                .map(|text| RepairerReply::NewModule { text, summary })
        } else if !receipt.requests.is_empty() {
            return self.section.grant(journal, &receipt.requests);
        } else if let Some(node_ref) = receipt.suspect_node_refs.first() {
            self.validate_suspect(journal, node_ref)
                .map(|step| RepairerReply::Suspect { step, reason: summary })
        } else {
            Err("it has no replacement_source".into())
        };
        Ok(reply.map_or_else(Turn::Rejected, Turn::Done))
    }
}
