//! The five rules of `docs/trust.md`, which give each step its verdict.
//!
//! They take one pass up the log, to hand verdicts to parts and to upstream steps, and one pass
//! down, to choose each step's verdict and tell the steps downstream of it.

use foldhash::HashMap;
use serde::Serialize;

use super::admission::Admission;
use super::edges::EdgeKind;
use super::graph::{
    ContainmentRecord, Graph, LossRecord, MAY_HAVE_OWN_VERDICT, STATEMENT, VerdictRecord,
};
use super::seq::Seq;
use crate::event::Verdict;

/// The rule that gave a step its verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum VerdictSource {
    /// Rule 1: it was given on the step, or on one that is joined to it by `same_as`.
    Own,
    /// Rule 2: it is that of a step around it.
    Enclosing,
    /// Rule 3: a step downstream was trusted with its upstream.
    Upstream,
    /// Rule 4: the step that its `same_as` names is trusted.
    SameAs,
    /// Rule 5: the step is only a statement between stages.
    #[serde(rename = "glue")]
    Statement,
}

/// Numbers a graph's recorded verdicts from 1, so that the greater of two is the later.
pub(super) type VerdictNumber = u32;

/// The number that stands for no recorded verdict.
const NO_VERDICT: VerdictNumber = 0;

/// Something upstream is failed, suspect or superseded.
pub(super) const TAINT_UPSTREAM: u8 = 1;
/// Something upstream is failed or suspect.
pub(super) const FAULT_UPSTREAM: u8 = 2;
/// Something upstream has no verdict.
pub(super) const UNJUDGED_UPSTREAM: u8 = 4;
/// The step has no verdict and lies inside a bad step, where `--upstream` does not reach.
pub(super) const INSIDE_BAD: u8 = 8;
/// Something upstream is marked [`INSIDE_BAD`].
pub(super) const INSIDE_BAD_UPSTREAM: u8 = 16;
/// The step is a fault that a judge has contained, so it taints only the steps that used it.
pub(super) const CONTAINED: u8 = 32;

/// What the rules make of one step.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub(super) struct StepTrust {
    pub(super) verdict: Option<Verdict>,
    pub(super) source: Option<VerdictSource>,
    /// Any of [`TAINT_UPSTREAM`] and the marks after it.
    pub(super) marks: u8,
}

impl StepTrust {
    fn decided(verdict: Verdict, source: VerdictSource) -> Self {
        Self { verdict: Some(verdict), source: Some(source), marks: 0 }
    }

    /// The marks that this step gives to every step downstream.
    pub(super) fn passed_down(self) -> u8 {
        let own = match self.verdict {
            None if self.marks & INSIDE_BAD != 0 => UNJUDGED_UPSTREAM | INSIDE_BAD_UPSTREAM,
            None => UNJUDGED_UPSTREAM,
            Some(_) if self.marks & CONTAINED != 0 => 0,
            Some(verdict) if verdict.is_fault() => TAINT_UPSTREAM | FAULT_UPSTREAM,
            Some(verdict) if verdict.taints() => TAINT_UPSTREAM,
            Some(_) => 0,
        };
        own | self.marks & !(INSIDE_BAD | CONTAINED)
    }
}

impl Graph {
    /// The recorded verdict that has `number`.
    #[inline]
    pub(super) fn verdict_numbered(&self, number: VerdictNumber) -> Option<&VerdictRecord> {
        self.verdicts.get(number.checked_sub(1)? as usize)
    }

    /// For each step with a `same_as`, the first step of the group that it joins.
    pub(super) fn originals(&self) -> HashMap<Seq, Seq> {
        let mut originals = HashMap::default();
        for link in &self.same_as_links {
            originals.insert(link.step, *originals.get(&link.earlier).unwrap_or(&link.earlier));
        }
        originals
    }
}

/// The latest `trusted`, the latest `not_pipeline_step`, and the latest verdict that taints.
///
/// They are kept apart, since one of the first two may not count for every step that shares them.
type LatestVerdicts = [VerdictNumber; 3];

/// The rules for one graph, with the sparse facts that they ask about.
pub(super) struct Rules<'a> {
    graph: &'a Graph,
    admission: Admission<'a>,
    /// For each step that rule 4 applies to, the step that its `same_as` names.
    same_as: HashMap<Seq, Seq>,
    /// See [`Graph::originals`].
    originals: HashMap<Seq, Seq>,
    /// The verdicts that a `same_as` group shares, by its first step.
    shared: HashMap<Seq, LatestVerdicts>,
    /// The verdicts that count only for their subjects, by subject.
    unshared: HashMap<Seq, LatestVerdicts>,
    /// For each step, the last amendment that cancels earlier trust in it.
    trust_cancelled_at: HashMap<Seq, Seq>,
    losses: &'a [LossRecord],
}

impl<'a> Rules<'a> {
    /// The rules under the policies, amendments and lost verdicts of `graph`.
    pub(super) fn of(graph: &'a Graph) -> Self {
        // A signature covers neither what is added to its step, nor a step that claims to be the same.
        let relies_on_signatures = graph.relies_on_signatures();
        let cancelled_at = (graph.amendments.iter())
            .filter(|amendment| amendment.has_new_outcome() || relies_on_signatures)
            .map(|amendment| (amendment.subject, amendment.at));
        Self::new(
            graph,
            Admission::of(graph),
            cancelled_at.collect(),
            &graph.losses,
            !relies_on_signatures,
        )
    }

    /// The rules as they would be if the history had no policy, no amendment and no lost verdict.
    pub(super) fn unrestricted(graph: &'a Graph) -> Self {
        Self::new(graph, Admission::of_everyone(graph), HashMap::default(), &[], true)
    }

    /// Without `shares_trust`, only a verdict that taints passes through `same_as`.
    fn new(
        graph: &'a Graph,
        admission: Admission<'a>,
        trust_cancelled_at: HashMap<Seq, Seq>,
        losses: &'a [LossRecord],
        shares_trust: bool,
    ) -> Self {
        let links = graph.same_as_links.iter().filter(|_| shares_trust);
        let mut rules = Self {
            graph,
            admission,
            same_as: links.map(|link| (link.step, link.earlier)).collect(),
            originals: graph.originals(),
            shared: HashMap::default(),
            unshared: HashMap::default(),
            trust_cancelled_at,
            losses,
        };
        for (number, VerdictRecord { subject, .. }) in (1..).zip(&graph.verdicts) {
            let group = *rules.originals.get(subject).unwrap_or(subject);
            let Some(verdict) = rules.if_it_counts(number, *subject) else { continue };
            let slot = usize::from(verdict != Verdict::Trusted) + usize::from(verdict.taints());
            match verdict != Verdict::Superseded && (shares_trust || verdict.taints()) {
                true => rules.shared.entry(group).or_default()[slot] = number,
                false => rules.unshared.entry(*subject).or_default()[slot] = number,
            }
        }
        rules
    }

    /// Applies the rules to every step. Returns what they make of each event, and the recorded
    /// verdict that decided it.
    pub(super) fn evaluate(&self) -> (Vec<StepTrust>, Vec<VerdictNumber>) {
        let graph = self.graph;
        // Each entry of `deciding` holds what rule 3 offers, until its step has been decided.
        let (enclosing, mut deciding) = self.offers_from_later_steps();
        let mut steps = vec![StepTrust::default(); graph.nodes.len()];
        let containments: Vec<_> = self.containments().collect();
        for step in (0..graph.len()).filter(|seq| graph.is_step(*seq)) {
            let at = step as usize;
            let enclosing = enclosing.get(at).copied().unwrap_or(NO_VERDICT);
            let same_as = (self.same_as.get(&step))
                .filter(|earlier| steps[**earlier as usize].verdict == Some(Verdict::Trusted))
                .map_or(NO_VERDICT, |earlier| deciding[*earlier as usize]);
            let (mut trust, number) = self.decide(step, enclosing, deciding[at], same_as);
            for upstream in graph.edges.targets_of(step) {
                trust.marks |= steps[*upstream as usize].passed_down();
            }
            // The verdict may have come through `same_as`, to a step that its judge may not approve.
            let contains = |record: &&ContainmentRecord| {
                record.verdict == number && self.admission.admits(&record.approval, step)
            };
            if trust.verdict.is_some_and(Verdict::taints) && containments.iter().any(contains) {
                trust.marks |= CONTAINED;
            }
            steps[at] = trust;
            deciding[at] = number;
        }
        (steps, deciding)
    }

    pub(super) fn graph(&self) -> &'a Graph {
        self.graph
    }

    /// The containments that the policies admit, and that no lost verdict may have undone.
    pub(super) fn containments(&self) -> impl Iterator<Item = &ContainmentRecord> {
        self.graph.containments.iter().filter(|ContainmentRecord { approval, .. }| {
            self.admission.admits(approval, approval.subject)
                && !self.may_be_overruled(approval, approval.subject)
        })
    }

    /// Which verdicts the policies let count.
    pub(super) fn admission(&self) -> &Admission<'a> {
        &self.admission
    }

    /// Whether `record` is a `trusted` that a later amendment of `step` cancels.
    pub(super) fn is_cancelled(&self, record: &VerdictRecord, step: Seq) -> bool {
        self.trust_cancelled_at.get(&step).is_some_and(|amended_at| *amended_at > record.at)
            && record.verdict() == Verdict::Trusted
    }

    /// Whether `record` approves `step`, and a verdict that was lost later may have undone that.
    pub(super) fn may_be_overruled(&self, record: &VerdictRecord, step: Seq) -> bool {
        let first = step.min(record.subject);
        self.losses.iter().any(|loss| record.at < loss.at && first < loss.inherited)
            && !record.verdict().taints()
    }

    /// Whether rule 1 gives `step` a verdict.
    pub(super) fn has_own_verdict(&self, step: Seq) -> bool {
        self.own(step) != NO_VERDICT
    }

    /// The verdict that has `number`, unless for `step` a policy, an amendment or a loss stops it.
    fn if_it_counts(&self, number: VerdictNumber, step: Seq) -> Option<Verdict> {
        let record = self.graph.verdict_numbered(number)?;
        let counts = self.admission.admits(record, step)
            && !self.is_cancelled(record, step)
            && !self.may_be_overruled(record, step);
        counts.then(|| record.verdict())
    }

    /// Rule 1: the step's own verdict.
    #[inline]
    fn own(&self, step: Seq) -> VerdictNumber {
        if self.graph.flags(step) & MAY_HAVE_OWN_VERDICT == 0 {
            NO_VERDICT
        } else {
            self.latest_on(step)
        }
    }

    /// The latest verdict that counts for `step`, of those on it and on its `same_as` group.
    #[cold]
    fn latest_on(&self, step: Seq) -> VerdictNumber {
        let original = self.originals.get(&step).unwrap_or(&step);
        let shared = self.shared.get(original).into_iter();
        let all = shared.chain(self.unshared.get(&step)).flatten().copied();
        all.filter(|number| self.if_it_counts(*number, step).is_some()).max().unwrap_or(NO_VERDICT)
    }

    /// For each step, the verdict that rule 2 offers it, and the one that rule 3 does.
    ///
    /// The first list is empty if no step has anything to offer its parts.
    fn offers_from_later_steps(&self) -> (Vec<VerdictNumber>, Vec<VerdictNumber>) {
        let count = self.graph.nodes.len();
        let mut enclosing = Vec::new();
        let mut covering = vec![NO_VERDICT; count];
        for step in (0..self.graph.len()).rev() {
            let own = self.own(step);
            let covers = (self.graph.verdict_numbered(own))
                .is_some_and(|record| record.subject == step && record.covers_upstream());
            let for_upstream = covering[step as usize].max(if covers { own } else { NO_VERDICT });
            let for_parts = match own {
                NO_VERDICT => enclosing.get(step as usize).copied().unwrap_or(NO_VERDICT),
                own => own,
            };
            if for_upstream == NO_VERDICT && for_parts == NO_VERDICT {
                continue;
            }
            for (upstream, kind) in self.graph.upstream(step) {
                covering[upstream as usize] = covering[upstream as usize].max(for_upstream);
                if kind == EdgeKind::Part {
                    enclosing.resize(count, NO_VERDICT);
                    enclosing[upstream as usize] = for_parts;
                }
            }
        }
        (enclosing, covering)
    }

    /// Applies the five rules to `step` in order, given what rules 2, 3 and 4 offer it.
    fn decide(
        &self,
        step: Seq,
        enclosing: VerdictNumber,
        covering: VerdictNumber,
        same_as: VerdictNumber,
    ) -> (StepTrust, VerdictNumber) {
        let is_inside_bad =
            self.graph.verdict_numbered(enclosing).is_some_and(|record| record.verdict().taints());
        let offers = [
            (VerdictSource::Own, self.own(step)),
            (VerdictSource::Enclosing, enclosing),
            (VerdictSource::Upstream, covering),
            (VerdictSource::SameAs, same_as),
        ];
        // Most steps of a long log are offered nothing.
        if offers.iter().any(|(_, number)| *number != NO_VERDICT) {
            // Nothing inside a bad step inherits trust.
            let applicable = if is_inside_bad { 1 } else { offers.len() };
            for (source, number) in offers.into_iter().take(applicable) {
                if let Some(verdict) = self.if_it_counts(number, step) {
                    return (StepTrust::decided(verdict, source), number);
                }
            }
        }
        let trust = if self.graph.flags(step) & STATEMENT != 0 {
            StepTrust::decided(Verdict::NotPipelineStep, VerdictSource::Statement)
        } else {
            StepTrust { marks: if is_inside_bad { INSIDE_BAD } else { 0 }, ..StepTrust::default() }
        };
        (trust, NO_VERDICT)
    }
}
