//! The verdict and state of every step, in one pass down the log and one pass up.
//!
//! The numbered rules are those of `docs/trust.md`.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};

use super::Seq;
use super::admission::Admission;
use super::graph::{EdgeKind, GLUE, Graph, Judgement, MENTIONED, Pair};
use crate::error::{Error, Result};
use crate::event::Verdict;

/// How far a step can be trusted, given its own verdict and those upstream of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum State {
    /// It is trusted, and so is all that is upstream: a fork can start here.
    Trusted,
    /// It is trusted, but something upstream has no verdict.
    Provisional,
    /// It has no verdict.
    Unreviewed,
    /// Something upstream is failed, suspect or superseded.
    Tainted,
    /// It was judged wrong.
    Failed,
    /// It was judged doubtful.
    Suspect,
    /// It has been replaced.
    Superseded,
    /// It is no part of the work.
    NotPipelineStep,
}

impl State {
    pub(crate) const ALL: [Self; 8] = [
        Self::Trusted,
        Self::Provisional,
        Self::Unreviewed,
        Self::Tainted,
        Self::Failed,
        Self::Suspect,
        Self::Superseded,
        Self::NotPipelineStep,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Trusted => "trusted",
            Self::Provisional => "provisional",
            Self::Unreviewed => "unreviewed",
            Self::Tainted => "tainted",
            Self::Failed => "failed",
            Self::Suspect => "suspect",
            Self::Superseded => "superseded",
            Self::NotPipelineStep => "not_pipeline_step",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl JsonSchema for State {
    fn schema_name() -> Cow<'static, str> {
        "State".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": Self::ALL })
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// The rule that gave a step its verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ground {
    Own,
    Enclosing,
    Upstream,
    SameAs,
    Glue,
}

/// One more than a position in the graph's judgements, so that 0 is none and the latest is greatest.
type Given = u32;

const TAINT_UPSTREAM: u8 = 1;
const FAULT_UPSTREAM: u8 = 2;
const UNJUDGED_UPSTREAM: u8 = 4;
/// It has no verdict and lies inside a bad step, where `--upstream` does not reach.
const SEALED_OFF: u8 = 8;
const SEALED_OFF_UPSTREAM: u8 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
struct Judged {
    verdict: Option<Verdict>,
    ground: Option<Ground>,
    marks: u8,
}

#[derive(PartialEq, Eq, Debug)]
pub(crate) struct Trust {
    steps: Vec<Judged>,
    given: Vec<Given>,
}

impl Trust {
    /// Refuses if the history holds a rule that this version does not know.
    pub(crate) fn of(graph: &Graph) -> Result<Self> {
        if let Some(rule) = graph.unknown_rules.first() {
            return Err(Error::refused(format!(
                "event {} changes trust in a way that this version does not know",
                graph.hash(*rule).short()
            ))
            .hint("upgrade agentlog; `verify` and `replay --all --json` still work"));
        }
        Ok(Self::under(&Rules::of(graph)))
    }

    /// Applies `rules` to every step of their graph.
    pub(super) fn under(rules: &Rules<'_>) -> Self {
        let graph = rules.graph;
        let (around, mut given) = rules.inherited();
        let mut steps = vec![Judged::default(); graph.nodes.len()];
        for step in (0..graph.len()).filter(|seq| graph.is_step(*seq)) {
            let at = step as usize;
            let around = around.get(at).copied().unwrap_or(0);
            let twin = rules.same_as.get(&step).map(|twin| *twin as usize);
            let twin = twin.filter(|twin| steps[*twin].verdict == Some(Verdict::Trusted));
            let (mut judged, by) = rules.verdict(step, around, given[at], twin.map(|at| given[at]));
            for upstream in graph.edges.targets_of(step) {
                judged.marks |= steps[*upstream as usize].passed_down();
            }
            (steps[at], given[at]) = (judged, by);
        }
        Self { steps, given }
    }

    pub(crate) fn verdict(&self, step: Seq) -> Option<Verdict> {
        self.steps[step as usize].verdict
    }

    pub(crate) fn state(&self, step: Seq) -> State {
        let Judged { verdict, marks, .. } = self.steps[step as usize];
        match verdict {
            Some(Verdict::Failed) => State::Failed,
            Some(Verdict::Suspect) => State::Suspect,
            Some(Verdict::Superseded) => State::Superseded,
            Some(Verdict::NotPipelineStep) => State::NotPipelineStep,
            _ if marks & TAINT_UPSTREAM != 0 => State::Tainted,
            None => State::Unreviewed,
            _ if marks & UNJUDGED_UPSTREAM != 0 => State::Provisional,
            Some(Verdict::Trusted) => State::Trusted,
        }
    }

    /// Whether it would be tainted, were it not for a verdict that goes before that.
    pub(crate) fn is_downstream_of_fault(&self, step: Seq) -> bool {
        self.steps[step as usize].marks & TAINT_UPSTREAM != 0
    }

    /// The rule behind the step's verdict, and the `verdict_recorded` that it goes back to.
    pub(crate) fn ground(&self, graph: &Graph, step: Seq) -> Option<(Ground, Option<Seq>)> {
        let recorded = judgement(graph, self.given[step as usize]).map(|given| given.at);
        self.steps[step as usize].ground.map(|ground| (ground, recorded))
    }

    /// The recorded verdict that gave the step its verdict, by whichever rule.
    pub(super) fn deciding_judgement<'a>(
        &self,
        graph: &'a Graph,
        step: Seq,
    ) -> Option<&'a Judgement> {
        judgement(graph, self.given[step as usize])
    }

    /// Whether the step's own verdict is `trusted` for its upstream too.
    pub(super) fn covers_upstream(&self, graph: &Graph, step: Seq) -> bool {
        let own = self.steps[step as usize].ground == Some(Ground::Own);
        own && judgement(graph, self.given[step as usize]).is_some_and(Judgement::covers_upstream)
    }

    /// Whether it is `failed` or `suspect`, with no such step upstream.
    pub(super) fn is_first_fault(&self, step: Seq) -> bool {
        let Judged { verdict, marks, .. } = self.steps[step as usize];
        verdict.is_some_and(Verdict::is_fault) && marks & FAULT_UPSTREAM == 0
    }

    /// Whether judging it `trusted` with its upstream would make it a boundary.
    pub(crate) fn could_be_boundary(&self, step: Seq) -> bool {
        matches!(self.state(step), State::Unreviewed | State::Provisional)
            && self.steps[step as usize].marks & (SEALED_OFF | SEALED_OFF_UPSTREAM) == 0
    }

    /// The path upstream to what makes `step` tainted or provisional; empty for any other state.
    ///
    /// Each entry is a step and its edge from the entry before. The last is the cause.
    pub(crate) fn cause(&self, graph: &Graph, step: Seq) -> Vec<(Seq, EdgeKind)> {
        let mark = match self.state(step) {
            State::Tainted => TAINT_UPSTREAM,
            State::Provisional => UNJUDGED_UPSTREAM,
            _ => return Vec::new(),
        };
        let judged = |step: Seq| self.steps[step as usize];
        let is_cause = |step| Judged { marks: 0, ..judged(step) }.passed_down() & mark != 0;
        let mut path = Vec::new();
        let mut here = step;
        while let Some(next) = (graph.upstream(here).find(|(up, _)| is_cause(*up)))
            .or_else(|| graph.upstream(here).find(|(up, _)| judged(*up).marks & mark != 0))
        {
            path.push(next);
            here = next.0;
            if is_cause(here) {
                break;
            }
        }
        path
    }
}

impl Judged {
    /// The marks that this step gives to every step downstream.
    fn passed_down(self) -> u8 {
        let own = match self.verdict {
            None if self.marks & SEALED_OFF != 0 => UNJUDGED_UPSTREAM | SEALED_OFF_UPSTREAM,
            None => UNJUDGED_UPSTREAM,
            Some(verdict) if verdict.is_fault() => TAINT_UPSTREAM | FAULT_UPSTREAM,
            Some(verdict) if verdict.taints() => TAINT_UPSTREAM,
            Some(_) => 0,
        };
        own | self.marks & !SEALED_OFF
    }
}

fn judgement(graph: &Graph, given: Given) -> Option<&Judgement> {
    graph.judgements.get(given.checked_sub(1)? as usize)
}

impl Graph {
    /// For each step with a `same_as`, the first step of the group that it joins.
    pub(super) fn originals(&self) -> HashMap<Seq, Seq> {
        let mut originals = HashMap::default();
        for Pair(step, twin) in &self.twins {
            originals.insert(*step, *originals.get(twin).unwrap_or(twin));
        }
        originals
    }
}

/// The sparse facts that the rules ask about.
pub(super) struct Rules<'a> {
    graph: &'a Graph,
    pub(super) admission: Admission<'a>,
    same_as: HashMap<Seq, Seq>,
    originals: HashMap<Seq, Seq>,
    /// For each `same_as` group, its latest `trusted`, `not_pipeline_step` and fault. They are kept
    /// apart, since one of the first two may not count for every step of the group.
    latest_in_group: HashMap<Seq, [Given; 3]>,
    /// Likewise for the verdicts that count only for their subjects.
    unshared: HashMap<Seq, [Given; 3]>,
    pub(super) outcome_changed_at: HashMap<Seq, Seq>,
}

impl<'a> Rules<'a> {
    pub(super) fn of(graph: &'a Graph) -> Self {
        // A signature covers neither what is added to its step, nor a step that claims to be the same.
        let is_strict = graph.relies_on_signatures();
        let outcomes = graph.amendments.iter().filter(|it| it.new_outcome != 0 || is_strict);
        let outcome_changed_at = outcomes.map(|change| (change.subject, change.at)).collect();
        Self::new(graph, Admission::of(graph), outcome_changed_at, is_strict)
    }

    /// The rules as they would be if the history had no policy and no amendment.
    pub(super) fn unrestricted(graph: &'a Graph) -> Self {
        Self::new(graph, Admission::of_everyone(graph), HashMap::default(), false)
    }

    fn new(
        graph: &'a Graph,
        admission: Admission<'a>,
        outcome_changed_at: HashMap<Seq, Seq>,
        is_strict: bool,
    ) -> Self {
        let twins = graph.twins.iter().filter(|_| !is_strict);
        let mut rules = Self {
            graph,
            admission,
            same_as: twins.map(|Pair(step, twin)| (*step, *twin)).collect(),
            originals: graph.originals(),
            latest_in_group: HashMap::default(),
            unshared: HashMap::default(),
            outcome_changed_at,
        };
        for (given, Judgement { subject, .. }) in (1..).zip(&graph.judgements) {
            let group = *rules.originals.get(subject).unwrap_or(subject);
            let Some(verdict) = rules.standing(given, *subject) else { continue };
            let class = usize::from(verdict != Verdict::Trusted) + usize::from(verdict.taints());
            match verdict == Verdict::Superseded || (is_strict && !verdict.taints()) {
                true => rules.unshared.entry(*subject).or_default()[class] = given,
                false => rules.latest_in_group.entry(group).or_default()[class] = given,
            }
        }
        rules
    }

    /// The verdict `given`, unless a policy bars it, or it is a `trusted` older than the outcome of `step`.
    fn standing(&self, given: Given, step: Seq) -> Option<Verdict> {
        let judgement =
            judgement(self.graph, given).filter(|it| self.admission.admits(it, step))?;
        let outdated = self.outcome_changed_at.get(&step).is_some_and(|at| *at > judgement.at);
        Some(judgement.verdict()).filter(|verdict| !(outdated && *verdict == Verdict::Trusted))
    }

    /// Rule 1.
    #[inline]
    pub(super) fn own(&self, step: Seq) -> Given {
        if self.graph.flags(step) & MENTIONED == 0 { 0 } else { self.latest_on(step) }
    }

    #[cold]
    fn latest_on(&self, step: Seq) -> Given {
        let original = self.originals.get(&step).unwrap_or(&step);
        let shared = self.latest_in_group.get(original).into_iter();
        let all = shared.chain(self.unshared.get(&step)).flatten().copied();
        all.filter(|given| self.standing(*given, step).is_some()).max().unwrap_or(0)
    }

    /// For each step, the verdicts that rules 2 and 3 would hand it. The first list may be empty.
    fn inherited(&self) -> (Vec<Given>, Vec<Given>) {
        let count = self.graph.nodes.len();
        let (mut around, mut covered) = (Vec::new(), vec![0; count]);
        for step in (0..self.graph.len()).rev() {
            let own = self.own(step);
            let covers = judgement(self.graph, own)
                .is_some_and(|given| given.subject == step && given.covers_upstream());
            let cover = covered[step as usize].max(if covers { own } else { 0 });
            let inside = if own == 0 { around.get(step as usize).map_or(0, |a| *a) } else { own };
            if cover == 0 && inside == 0 {
                continue;
            }
            for (upstream, kind) in self.graph.upstream(step) {
                covered[upstream as usize] = covered[upstream as usize].max(cover);
                if kind == EdgeKind::Part {
                    around.resize(count, 0);
                    around[upstream as usize] = inside;
                }
            }
        }
        (around, covered)
    }

    /// Applies the five rules in order.
    fn verdict(
        &self,
        step: Seq,
        around: Given,
        cover: Given,
        twin: Option<Given>,
    ) -> (Judged, Given) {
        let inside_bad =
            judgement(self.graph, around).is_some_and(|given| given.verdict().taints());
        let offers = [
            (Ground::Own, self.own(step)),
            (Ground::Enclosing, around),
            (Ground::Upstream, cover),
            (Ground::SameAs, twin.unwrap_or(0)),
        ];
        // Most steps of a long log are offered nothing.
        if offers.iter().any(|(_, given)| *given != 0) {
            for (ground, given) in
                offers.into_iter().take(if inside_bad { 1 } else { offers.len() })
            {
                if let Some(verdict) = self.standing(given, step) {
                    return (
                        Judged { verdict: Some(verdict), ground: Some(ground), marks: 0 },
                        given,
                    );
                }
            }
        }
        let judged = if self.graph.flags(step) & GLUE != 0 {
            Judged { verdict: Some(Verdict::NotPipelineStep), ground: Some(Ground::Glue), marks: 0 }
        } else {
            Judged { marks: if inside_bad { SEALED_OFF } else { 0 }, ..Judged::default() }
        };
        (judged, 0)
    }
}
