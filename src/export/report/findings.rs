//! Sorts the records of an export into the lists and counts that the report shows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;

use super::lines::CappedLines;
use super::wording::{
    containment_row, erasure_line, failure_line, fork_line, hold_line, policy_line, refusal_line,
    repair_line, rewind_line, step_label, verdict_row, withdrawal_line,
};
use crate::error::Result;
use crate::event::own::{FaultContained, HoldChanged, OwnData, PolicyChanged};
use crate::event::{ContentId, EventHash, Kind, Timestamp};
use crate::export::reader::for_each_record_without_step_content;
use crate::export::record::{EventRecord, Relation};
use crate::export::source::ExportSource;
use crate::fold::{Graph, Seq};

/// All that the report says about the records.
#[derive(Default)]
pub(super) struct Findings {
    /// From the start of the first step to the end of the last, of those that have real times.
    pub(super) period: Option<Range<Timestamp>>,
    /// Where each exported step is in the graph.
    pub(super) steps: HashMap<EventHash, Seq>,
    /// For each agent, how many steps of each name it took.
    pub(super) work: BTreeMap<String, BTreeMap<String, u64>>,
    /// How many steps of each name did not run, since their results were taken from the log.
    pub(super) reused: BTreeMap<String, u64>,
    /// The items that are erased, although no event here records their erasure.
    pub(super) unexplained_erasures: BTreeSet<ContentId>,
    pub(super) verdicts: CappedLines,
    /// Trust that ancestors withdrew outside the exported log.
    pub(super) withdrawals: CappedLines,
    pub(super) policies: CappedLines,
    pub(super) failures: CappedLines,
    pub(super) refusals: CappedLines,
    /// Repairs, forks and rewinds.
    pub(super) repairs: CappedLines,
    /// Erasures and legal holds.
    pub(super) erasures: CappedLines,
    /// How many tool calls have no recorded outcome.
    pub(super) calls_without_outcome: u64,
}

impl Findings {
    pub(super) fn of(source: &ExportSource) -> Result<Self> {
        let mut findings = Self::default();
        for_each_record_without_step_content(source, |record| {
            findings.add(source.graph(), &record);
            Ok(())
        })?;
        Ok(findings)
    }

    fn add(&mut self, graph: &Graph, record: &EventRecord) {
        match (record.kind, record.event.as_str()) {
            (Kind::VerdictRecorded, _) => {
                let evidence = self.linked_steps(graph, record, Relation::Evidence).collect();
                self.verdicts.push(verdict_row(record, &self.subject(graph, record), evidence));
            }
            (_, FaultContained::TYPE) => {
                let verdict = record.hash_in("verdict");
                let at = graph.hashes().iter().rposition(|hash| Some(*hash) == verdict);
                if let Some((fault, _)) = at.and_then(|at| graph.verdict_at(at as Seq)) {
                    self.verdicts.push(containment_row(record, &step_label(graph, fault)));
                }
            }
            (Kind::RepairApplied, _) => {
                self.repairs.push(repair_line(record, &self.subject(graph, record)));
            }
            (Kind::SessionForked, _) => {
                let boundary = record.hash_in("boundary").map(|hash| self.label(graph, hash));
                self.repairs.push(fork_line(record, boundary));
            }
            (Kind::ContentErased, _) => self.erasures.push(erasure_line(record)),
            (_, HoldChanged::TYPE) => self.erasures.push(hold_line(record)),
            (_, PolicyChanged::TYPE) => self.policies.push(policy_line(record)),
            (kind, _) if kind.is_step() => self.add_step(graph, record),
            _ => {}
        }
        for item in record.artifacts.iter().filter_map(|artifact| artifact.content.as_ref()) {
            if record.kind == Kind::ContentErased {
                self.unexplained_erasures.remove(&item.id);
            } else if item.erased {
                self.unexplained_erasures.insert(item.id);
            }
        }
    }

    fn add_step(&mut self, graph: &Graph, record: &EventRecord) {
        self.steps.insert(record.hash, record.seq);
        if !record.data.contains_key("untimed") {
            let period = self.period.get_or_insert(record.timestamp..record.timestamp);
            *period = period.start.min(record.timestamp)..period.end.max(record.end());
        }
        if !graph.is_statement(record.seq) {
            let is_reused = record.flag("reused");
            // A served model call has another type, since no model was called.
            let is_model_call =
                record.kind == Kind::LlmCalled || (is_reused && record.text("model").is_some());
            let name = if is_model_call { "model call" } else { &record.name };
            let counts = match is_reused {
                true => &mut self.reused,
                false => self.work.entry(record.agent.clone().unwrap_or_default()).or_default(),
            };
            *counts.entry(name.to_owned()).or_default() += 1;
        }
        if let Some(line) = failure_line(graph, record) {
            self.failures.push(line);
        }
        if graph.is_refused(record.seq) {
            self.refusals.push(refusal_line(graph, record));
        }
        if record.flag("rewind") {
            self.repairs.push(rewind_line(record));
        }
        self.calls_without_outcome +=
            u64::from(record.kind == Kind::ToolCalled && record.outcome.is_none());
        for withdrawal in &record.withdrawn {
            let step = self.label(graph, withdrawal.subject);
            self.withdrawals.push(withdrawal_line(withdrawal, &step));
        }
    }

    /// A step's name and hash, or its hash alone if it is not in the export.
    fn label(&self, graph: &Graph, step: EventHash) -> String {
        match self.steps.get(&step) {
            Some(seq) => step_label(graph, *seq),
            None => format!("`{}`", step.short()),
        }
    }

    /// The label of the step that a verdict or a repair is about.
    fn subject(&self, graph: &Graph, record: &EventRecord) -> String {
        record.hash_in("subject").map_or("a step".to_owned(), |step| self.label(graph, step))
    }

    /// The labels of the exported steps that `record` has this relation to.
    fn linked_steps(
        &self,
        graph: &Graph,
        record: &EventRecord,
        relation: Relation,
    ) -> impl Iterator<Item = String> {
        let links = record.links.iter().filter(move |link| link.relation == relation);
        links.filter_map(|link| Some(step_label(graph, *self.steps.get(&link.hash)?)))
    }
}
