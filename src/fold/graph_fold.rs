//! The fold that builds a graph, one event at a time.

use bytemuck::Zeroable;

use super::edges::EdgeKind;
use super::evidence::Evidence;
use super::graph::{
    AmendmentRecord, ContainedStep, ContainmentRecord, DROPPED, ENCLOSED, EXPLAINS_DEPS,
    FoldIndexes, GapRecord, Graph, LISTS_USES, LossRecord, MAY_HAVE_OWN_VERDICT, Node,
    PolicyRecord, REFUSED, RETIRED, RunMembership, RunRecord, STATEMENT, SameAsLink, UseRecord,
    VerdictRecord, WriteRecord,
};
use super::lookup::NameId;
use super::seq::Seq;
use super::traits::Fold;
use super::trust::Trust;
use crate::error::{Error, Result};
use crate::event::own::{
    FaultContained, Gap, GapFilled, OwnData, PolicyChanged, Unlinked, VerdictsLost,
};
use crate::event::{
    Access, ContentId, Effects, Event, EventHash, Facts, Json, Kind, Outcome, Policy, Verdict,
    signer_of,
};

impl Fold for Graph {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        let at = Seq::try_from(event.seq()).ok().filter(|at| *at == self.len() && *at < Seq::MAX);
        let at = at.ok_or_else(|| Error::damaged("the event is out of order"))?;
        self.push(at, event, event.facts())
    }
}

impl Graph {
    /// Folds in an ancestor's verdict or amendment exactly as a copy of it on `subject` would be.
    pub(super) fn step_as_copy(&mut self, event: Event<'_>, subject: Seq) -> Result<()> {
        let (at, mut facts) = (self.len(), event.facts());
        facts.subject = Some(self.hash(subject));
        facts.copied_from.get_or_insert(event.hash());
        self.push(at, event, facts)?;
        // A copy has no signature, since a signature holds only in its own place.
        if let Some(record) = self.verdicts.last_mut().filter(|last| last.at == at) {
            record.signer = 0;
        }
        Ok(())
    }

    /// Adds the node at `at` with its edges, and applies what the event says about earlier steps.
    fn push(&mut self, at: Seq, event: Event<'_>, facts: Facts<'_>) -> Result<()> {
        let mut node = Node { kind: event.kind() as u8, ..Node::default() };
        let mut edges = Vec::new();
        match event.kind() {
            kind if kind.is_step() => {
                node = self.step_node(event, &facts);
                edges = self.step_edges(event, &facts, node.agent)?;
                if let Some(hash) = &facts.same_as {
                    let earlier = self.referenced_step(hash)?;
                    self.same_as_links.push(SameAsLink { step: at, earlier });
                    self.nodes[earlier as usize].flags |= MAY_HAVE_OWN_VERDICT;
                    node.flags |= MAY_HAVE_OWN_VERDICT;
                }
                // A command such as `make` builds on its earlier runs, and an agent on its past. So
                // no later run retires such steps.
                let is_lasting = facts.in_child_process || facts.is_in_call;
                if let Some(run) = facts.run_id.as_ref().filter(|_| !is_lasting) {
                    self.run_steps.push(RunMembership { step: at, run_id: self.names.intern(run) });
                }
                self.record_writes(at, Access::list(event, facts.writes));
                self.record_uses(at, &facts);
            }
            Kind::VerdictRecorded => self.record_verdict(at, event, &facts)?,
            Kind::StepAmended => self.record_amendment(at, event, &facts)?,
            Kind::SessionForked => self.rewind(event)?,
            Kind::RepairApplied => {
                if let Some(subject) = &facts.subject {
                    self.referenced_step(subject)?;
                }
            }
            Kind::RunStarted => {
                if let (Some(run), Some(key)) = (&facts.run_id, event.data().get_str("command_key"))
                {
                    self.runs.push(RunRecord {
                        run_id: self.names.intern(run),
                        command_key: self.names.intern(&key),
                    });
                }
            }
            Kind::RunFinished if facts.outcome() == Some(Outcome::Succeeded) => {
                self.retire_earlier_runs(facts.run_id.as_deref().unwrap_or_default());
            }
            Kind::Own
                if event.type_name() == PolicyChanged::TYPE
                    && let Some(policy) = Policy::of(event) =>
            {
                self.adopt(&policy)
            }
            Kind::Own if let Some(loss) = VerdictsLost::of(event) => self.doubt_inherited(&loss),
            Kind::Own if let Some(contained) = FaultContained::of(event) => {
                self.record_containment(at, event, &contained);
            }
            Kind::Own if event.data().get("changes_trust").is_some_and(Json::is_true) => {
                self.unknown_rules.push(at);
            }
            Kind::Own if event.type_name() == Gap::TYPE => {
                let gap = self.gap_in(event);
                self.gaps.push(gap);
            }
            Kind::Own if event.type_name() == GapFilled::TYPE => {
                let filled = self.gap_in(event);
                self.gaps.retain(|gap| *gap != filled);
            }
            Kind::Own if event.type_name() == Unlinked::TYPE => {
                self.unlinked
                    .push(self.names.intern(facts.agent_id.as_deref().unwrap_or_default()));
            }
            _ => {}
        }
        self.hashes.push(event.hash());
        self.nodes.push(node);
        self.edges.push(&edges);
        Ok(())
    }

    /// The gap that `event` notes or fills.
    fn gap_in(&mut self, event: Event<'_>) -> GapRecord {
        let mut name = |field| self.names.intern(&event.data().get_str(field).unwrap_or_default());
        GapRecord { cause: name("cause"), about: name("about") }
    }

    /// The node of a step, before anything later changes it.
    fn step_node(&mut self, event: Event<'_>, facts: &Facts<'_>) -> Node {
        let spawned = facts.agent_type.as_ref().filter(|_| event.kind() == Kind::AgentSpawned);
        let tool = facts.tool_name.as_ref().filter(|_| event.kind() == Kind::ToolCalled);
        let name = tool.or(spawned).or(facts.name.as_ref()).filter(|name| !name.is_empty());
        Node {
            name: self.names.intern(name.map_or(event.type_name(), |name| name)),
            agent: self.names.intern(facts.agent_id.as_deref().unwrap_or_default()),
            kind: event.kind() as u8,
            flags: flag_if(facts.glue, STATEMENT)
                | flag_if(facts.is_refusal(), REFUSED)
                | flag_if(facts.used_steps.is_some(), LISTS_USES)
                | flag_if(facts.has_via, EXPLAINS_DEPS),
            outcome: facts.outcome().map_or(0, |outcome| outcome as u8),
            effects: Effects::of(event.kind(), facts),
        }
    }

    /// A step's stated edges and its implied ones, in the order that `Edges::push` needs.
    fn step_edges(
        &mut self,
        event: Event<'_>,
        facts: &Facts<'_>,
        agent: NameId,
    ) -> Result<Vec<(Seq, EdgeKind)>> {
        let mut edges = Vec::new();
        for hash in event.parts() {
            let part = self.referenced_step(&hash)?;
            if self.flags(part) & ENCLOSED != 0 {
                return Err(Error::damaged(format!("{} is part of two steps", hash.short())));
            }
            self.nodes[part as usize].flags |= ENCLOSED;
            edges.push((part, EdgeKind::Part));
        }
        for hash in event.deps() {
            edges.push((self.referenced_step(&hash)?, EdgeKind::Dep));
        }
        if !event.has_deps() {
            edges.extend(self.last_live_of(agent).map(|step| (step, EdgeKind::Previous)));
        }
        if event.kind() == Kind::AgentSpawned {
            let awaited = event.data().get("dependencies").into_iter().flat_map(Json::items);
            for agent in awaited.filter_map(Json::as_str) {
                let agent = self.names.intern(&agent);
                edges.extend(self.last_live_of(agent).map(|step| (step, EdgeKind::Awaited)));
            }
        }
        for read in Access::list(event, facts.reads).chain(Access::list(event, facts.named_files)) {
            edges.extend(self.writer_of(&read).map(|step| (step, EdgeKind::Read)));
        }
        edges.sort_unstable();
        edges.dedup_by_key(|(upstream, _)| *upstream);
        Ok(edges)
    }

    /// The earlier step that has `hash`. A reference to anything else is damage.
    fn referenced_step(&mut self, hash: &EventHash) -> Result<Seq> {
        let found = self.indexes.by_hash.find(&self.hashes, hash).filter(|seq| self.is_step(*seq));
        found.ok_or_else(|| {
            Error::damaged(format!("it refers to {}, which is no earlier step", hash.short()))
        })
    }

    /// The step that a verdict or an amendment is about. If the event is a copy, notes its
    /// original.
    fn subject(&mut self, facts: &Facts<'_>) -> Result<Seq> {
        let subject = facts.subject.ok_or_else(|| Error::damaged("it has no subject"))?;
        let subject = self.referenced_step(&subject)?;
        self.copied.extend(facts.copied_from);
        Ok(subject)
    }

    /// The last live step of `agent`.
    fn last_live_of(&mut self, agent: NameId) -> Option<Seq> {
        for seq in self.indexes.nodes_indexed as Seq..self.len() {
            if self.is_step(seq) {
                self.indexes.by_agent.entry(self.nodes[seq as usize].agent).or_default().push(seq);
            }
        }
        self.indexes.nodes_indexed = self.nodes.len();
        last_live(self.indexes.by_agent.get_mut(&agent)?, &self.nodes)
    }

    /// The last live step that wrote what `read` read. Unstated content matches any content.
    fn writer_of(&mut self, read: &Access<'_>) -> Option<Seq> {
        let FoldIndexes { by_place, writes_indexed, .. } = &mut self.indexes;
        for write in &self.writes[*writes_indexed..] {
            for content in [None, Some(write.content)] {
                let steps = by_place.entry((write.place, content)).or_default();
                // An amendment can add a write to an old step.
                steps.insert(steps.partition_point(|step| *step < write.step), write.step);
            }
        }
        *writes_indexed = self.writes.len();
        let keys = read.keys().flat_map(|place| {
            [read.content, Some(ContentId::zeroed())].map(|content| (place, content))
        });
        keys.filter_map(|key| last_live(by_place.get_mut(&key)?, &self.nodes)).max()
    }

    fn record_writes<'a>(&mut self, step: Seq, writes: impl Iterator<Item = Access<'a>>) {
        for write in writes {
            let content = write.content.unwrap_or_else(ContentId::zeroed);
            self.writes.extend(write.keys().map(|place| WriteRecord { place, content, step }));
        }
    }

    /// Notes what `facts`, of `step` or of an amendment to it, list as used.
    fn record_uses(&mut self, step: Seq, facts: &Facts<'_>) {
        for entry in facts.used_steps.into_iter().flat_map(Json::items) {
            let hash = entry.get_str("step").and_then(|hex| EventHash::from_hex(&hex));
            let used = hash.and_then(|hash| self.referenced_step(&hash).ok());
            if let Some(used) = used.filter(|used| *used < step) {
                let record = UseRecord { step, used, evidence: Evidence::in_entry(entry) as u32 };
                // It belongs at the end, unless an amendment adds it to an earlier step.
                match self.uses.last() {
                    Some(last) if last.step > step => {
                        self.uses.insert(self.uses.partition_point(|old| old.step <= step), record);
                    }
                    _ => self.uses.push(record),
                }
            }
        }
    }

    /// Notes a containment. One that names no verdict contains nothing.
    fn record_containment(&mut self, at: Seq, event: Event<'_>, contained: &FaultContained) {
        let verdict_at = self.indexes.by_hash.find(&self.hashes, &contained.verdict);
        let Some(index) = self.verdicts.iter().rposition(|record| Some(record.at) == verdict_at)
        else {
            return;
        };
        let approval = VerdictRecord {
            at,
            subject: self.verdicts[index].subject,
            by: self.names.intern(contained.by.as_deref().unwrap_or_default()),
            signer: signer_of(event).map_or(0, |key| self.names.intern(&key.to_string())),
            verdict: Verdict::NotPipelineStep as u16,
            upstream: 0,
        };
        self.containments.push(ContainmentRecord { approval, verdict: index as u32 + 1 });
        for hash in event.deps() {
            if let Ok(step) = self.referenced_step(&hash) {
                self.contained_steps.push(ContainedStep { listed_at: at, step });
            }
        }
    }

    fn record_verdict(&mut self, at: Seq, event: Event<'_>, facts: &Facts<'_>) -> Result<()> {
        let verdict = event.verdict().ok_or_else(|| Error::damaged("it has no verdict"))?;
        let upstream = event.data().get("upstream").is_some_and(Json::is_true).into();
        let subject = self.subject(facts)?;
        self.nodes[subject as usize].flags |= MAY_HAVE_OWN_VERDICT;
        // A copy without `--upstream` takes that from the earlier verdicts on its step. It has no
        // signature, so a policy may bar it, and it must narrow the trust all the same.
        if facts.copied_from.is_some() && upstream == 0 && !self.policies.is_empty() {
            for earlier in self.verdicts.iter_mut().filter(|earlier| earlier.subject == subject) {
                earlier.upstream = 0;
            }
        }
        let by = self.names.intern(&event.data().get_str("by").unwrap_or_default());
        let signer = signer_of(event).map_or(0, |key| self.names.intern(&key.to_string()));
        self.verdicts.push(VerdictRecord {
            at,
            subject,
            by,
            signer,
            verdict: verdict as u16,
            upstream,
        });
        Ok(())
    }

    /// Puts `policy` in force from the next event on.
    pub(crate) fn adopt(&mut self, policy: &Policy) {
        let json = self.names.intern(&serde_json::json!(policy).to_string());
        self.policies.push(PolicyRecord { at: self.len(), json });
    }

    /// Makes the approvals so far stop counting for the steps that a damaged ancestor could judge.
    pub(crate) fn doubt_inherited(&mut self, loss: &VerdictsLost) {
        let ancestor = self.names.intern(loss.ancestor.as_str());
        let inherited = Seq::try_from(loss.inherited).unwrap_or(Seq::MAX);
        self.losses.push(LossRecord { at: self.len(), inherited, ancestor });
    }

    fn record_amendment(&mut self, at: Seq, event: Event<'_>, facts: &Facts<'_>) -> Result<()> {
        let subject = self.subject(facts)?;
        let new_outcome = self.is_new_outcome(subject, facts);
        let node = &mut self.nodes[subject as usize];
        if let Some(outcome) = facts.outcome() {
            node.outcome = outcome as u8;
            node.flags = node.flags & !REFUSED | flag_if(facts.is_refusal(), REFUSED);
        }
        // A write shows that it did run, whatever it reported.
        if facts.writes.is_some_and(|writes| writes.items().next().is_some()) {
            node.flags &= !REFUSED;
        }
        node.effects = node.effects.with(Effects::of(Kind::StepAmended, facts));
        self.amendments.push(AmendmentRecord { at, subject, new_outcome: new_outcome.into() });
        // A hook finds a call's changes after it ends. One that a part of the call made stays the part's.
        let mut writes: Vec<_> = Access::list(event, facts.writes).collect();
        if event.data().get("files_seen").is_some() && self.parts(subject).next().is_some() {
            let inside = self.all_parts(subject);
            writes.retain(|write| self.writer_of(write).is_none_or(|step| !inside.contains(&step)));
        }
        self.record_writes(subject, writes.into_iter());
        self.record_uses(subject, facts);
        Ok(())
    }

    /// Whether `amendment` gives `step` a new outcome. Any is new but a repeat of a success, since
    /// one failure can differ from another.
    pub(super) fn is_new_outcome(&self, step: Seq, amendment: &Facts<'_>) -> bool {
        let outcome = amendment.outcome();
        let repeated = outcome == Some(Outcome::Succeeded) && outcome == self.outcome(step);
        let adds_uses = amendment.used_steps.is_some_and(|list| list.items().next().is_some());
        (outcome.is_some() && !repeated) || adds_uses
    }

    /// Drops the steps that the `session_forked` in `event` does not keep.
    fn rewind(&mut self, event: Event<'_>) -> Result<()> {
        let fork = event.fork().ok_or_else(|| Error::damaged("it does not name its parent"))?;
        if !fork.salvage {
            let boundary = fork.boundary.map(|hash| self.referenced_step(&hash)).transpose()?;
            let trust = fork.keep_trusted.then(|| Trust::of(self)).transpose()?;
            for step in self.dropped_by_fork(boundary, trust.as_ref()) {
                self.nodes[step as usize].flags |= DROPPED;
            }
        }
        Ok(())
    }

    /// Retires the runs of the same command that started before `run`.
    fn retire_earlier_runs(&mut self, run: &str) {
        let run_id = self.names.intern(run);
        let Some(position) = self.runs.iter().rposition(|run| run.run_id == run_id) else {
            return;
        };
        let command_key = self.runs[position].command_key;
        if !self.runs[..position].iter().any(|run| run.command_key == command_key) {
            return;
        }
        let is_retired =
            |run: &mut RunRecord| run.command_key == command_key && run.run_id != run_id;
        let retired: Vec<_> =
            self.runs.extract_if(..position, is_retired).map(|run| run.run_id).collect();
        for member in self.run_steps.extract_if(.., |member| retired.contains(&member.run_id)) {
            self.nodes[member.step as usize].flags |= RETIRED;
        }
    }
}

fn flag_if(holds: bool, flag: u8) -> u8 {
    if holds { flag } else { 0 }
}

/// The last live step in `stack`. Pops those after it, since a step never becomes live again.
fn last_live(stack: &mut Vec<Seq>, nodes: &[Node]) -> Option<Seq> {
    while stack.pop_if(|step| nodes[*step as usize].flags & (DROPPED | RETIRED) != 0).is_some() {}
    stack.last().copied()
}
