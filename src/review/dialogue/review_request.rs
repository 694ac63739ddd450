//! A section as it is put to an agent, and the rules that a reviewer's answer must keep.
//!
//! An error that is a `String` says what is wrong with the answer, worded for the agent.

use serde_json::Value;

use super::messenger::{Dialogue, Turn};
use super::more_evidence::widen_spec;
use super::receipt::{EvidenceRequests, ReviewReceipt, UnitVerdict, parse_receipt};
use crate::error::{Result, excerpt};
use crate::event::own::AgentTask;
use crate::fold::{Graph, Seq};
use crate::review::checks::FindingsByStage;
use crate::review::evidence::Evidence;
use crate::review::journal::Journal;
use crate::review::package::{
    BuiltPackage, Package, PackageSpec, Rejection, build_package, step_of_ref,
};
use crate::review::plan::Plan;
use crate::review::survey::Survey;

/// A request for a verdict on each unit of a section. Its package grows as the agent asks for more.
pub(in crate::review) struct ReviewRequest<'a> {
    survey: &'a Survey<'a>,
    plan: &'a Plan,
    findings: &'a FindingsByStage,
    pub(in crate::review) spec: PackageSpec,
    pub(in crate::review) built: BuiltPackage,
}

impl<'a> ReviewRequest<'a> {
    /// Builds the package of the first round.
    pub(in crate::review) fn new(
        journal: &Journal<'_>,
        survey: &'a Survey<'a>,
        plan: &'a Plan,
        findings: &'a FindingsByStage,
        spec: PackageSpec,
    ) -> Result<Self> {
        let built = build_package(&Evidence::new(journal, survey), plan, findings, &spec)?;
        Ok(Self { survey, plan, findings, spec, built })
    }

    /// Adds what the agent asks for to the package, unless it is wrongly asked or would not fit.
    pub(in crate::review) fn grant<T>(
        &mut self,
        journal: &Journal<'_>,
        requests: &EvidenceRequests,
    ) -> Result<Turn<T>> {
        let spec = match widen_spec(journal.graph(), self.survey, &self.spec, &self.built, requests)
        {
            Ok(spec) => spec,
            Err(problem) => return Ok(Turn::Rejected(problem)),
        };
        let wider = Self::new(journal, self.survey, self.plan, self.findings, spec)?;
        if !wider.built.fits(wider.spec.detail, &self.plan.limits) {
            return Ok(Turn::Rejected(
                "that would not fit in the section's bounds, so ask for less".into(),
            ));
        }
        *self = wider;
        Ok(Turn::AskedForMore)
    }

    /// The step behind a reference, which must be to a node of the package.
    pub(in crate::review) fn step_of_node(&self, node_ref: &str) -> Result<Seq, String> {
        let is_shown =
            self.built.package.captured_nodes.iter().any(|node| node.node_ref == node_ref);
        let step = step_of_ref(node_ref).filter(|_| is_shown);
        step.ok_or_else(|| format!("`{}` is no node of this package", excerpt(node_ref)))
    }

    /// Requires one valid verdict for each assigned unit, and returns them in the units' order.
    fn validate(
        &self,
        graph: &Graph,
        verdicts: Vec<UnitVerdict>,
    ) -> Result<Vec<UnitVerdict>, String> {
        let assigned = &self.built.package.section.assigned_units;
        let mut by_unit: Vec<Option<UnitVerdict>> = assigned.iter().map(|_| None).collect();
        for verdict in verdicts {
            let id = excerpt(&verdict.unit_id);
            let Some(index) = assigned.iter().position(|assigned| *assigned == verdict.unit_id)
            else {
                return Err(format!("`{id}` is not an assigned unit"));
            };
            self.validate_citations(&verdict).map_err(|problem| format!("{id}: {problem}"))?;
            if by_unit[index].replace(verdict).is_some() {
                return Err(format!("{id} is judged twice"));
            }
        }
        let in_order = (by_unit.into_iter().zip(assigned))
            .map(|(verdict, id)| {
                verdict.ok_or_else(|| format!("{id} is assigned, and is not judged"))
            })
            .collect::<Result<Vec<_>, _>>()?;
        self.validate_suspects(graph, &in_order)?;
        Ok(in_order)
    }

    /// Requires a verdict to give its reasons, and to cite only what is in the package.
    fn validate_citations(&self, verdict: &UnitVerdict) -> Result<(), String> {
        let UnitVerdict { decision, evidence_refs, suspect_node_refs, .. } = verdict;
        let allowed = &self.built.package.allowed_evidence_refs;
        if let Some(invented) = evidence_refs.iter().find(|cited| !allowed.contains(cited)) {
            return Err(format!("`{}` is not in allowed_evidence_refs", excerpt(invented)));
        }
        for node_ref in suspect_node_refs {
            self.step_of_node(node_ref)?;
        }
        if verdict.reasoning.trim().is_empty() {
            return Err("it has no reasoning".into());
        }
        // A verdict that does not taint lets what follows the unit be trusted, so it needs evidence.
        let own_refs = self.built.own_refs.get(&verdict.unit_id);
        let cites_own =
            evidence_refs.iter().any(|cited| own_refs.is_none_or(|own| own.contains(cited)));
        if !decision.taints() && !cites_own {
            return Err(format!(
                "{decision} needs a reference to one of the unit's own nodes, relationships or artifacts"
            ));
        }
        if !decision.is_fault() && !suspect_node_refs.is_empty() {
            return Err(format!("it is {decision}, and yet has suspect nodes"));
        }
        Ok(())
    }

    /// Requires each suspect to be in its unit or upstream of it, and in no unit that the answer clears.
    fn validate_suspects(&self, graph: &Graph, verdicts: &[UnitVerdict]) -> Result<(), String> {
        let judged = || self.spec.units.iter().zip(verdicts);
        for (unit, verdict) in judged().filter(|(_, verdict)| !verdict.suspect_node_refs.is_empty())
        {
            let is_upstream = self.survey.with_upstream(graph, &unit.roots);
            for node_ref in &verdict.suspect_node_refs {
                let suspect = self.step_of_node(node_ref)?;
                let stage = self.survey.stage_of(suspect);
                let cleared = judged().find(|(unit, verdict)| {
                    !verdict.decision.taints()
                        && stage.is_some_and(|stage| unit.roots.contains(&stage.root))
                });
                if let Some((_, UnitVerdict { unit_id, decision, .. })) = cleared {
                    return Err(format!(
                        "{node_ref} is suspect, and yet its unit {unit_id} is {decision}"
                    ));
                }
                if !is_upstream[suspect as usize] {
                    return Err(format!(
                        "{node_ref} is neither in {} nor upstream of it",
                        verdict.unit_id
                    ));
                }
            }
        }
        Ok(())
    }
}

impl Dialogue for ReviewRequest<'_> {
    /// In the order of the spec's units.
    type Answer = Vec<UnitVerdict>;

    const TASK: AgentTask = AgentTask::Review;

    fn shows_nodes(&self) -> bool {
        self.spec.detail.shows_nodes()
    }

    fn package(&self, rejected: Option<Rejection>) -> serde_json::Result<Value> {
        serde_json::to_value(Package { rejected, ..self.built.package.clone() })
    }

    fn read_answer(&mut self, journal: &Journal<'_>, answer: &str) -> Result<Turn<Self::Answer>> {
        let receipt: ReviewReceipt = match parse_receipt(answer) {
            Ok(receipt) => receipt,
            Err(problem) => return Ok(Turn::Rejected(problem)),
        };
        if !receipt.requests.is_empty() {
            return self.grant(journal, &receipt.requests);
        }
        Ok(self.validate(journal.graph(), receipt.units).map_or_else(Turn::Rejected, Turn::Done))
    }
}
