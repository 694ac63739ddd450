//! Finds the stages of a session: the steps that each get a verdict.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::checks::Check;
use super::jobs::Job;
use super::journal::Journal;
use super::plan::Plan;
use crate::error::Result;
use crate::event::{Command, Kind, Outcome};
use crate::fold::{Graph, Seq};
use crate::session::{Run, really_ran};

/// Why a step is a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(super) enum Origin {
    Declared,
    /// It stands at the top of its run, or directly inside the entry function.
    Found,
    /// A statement between stages that acted on the world, or raised.
    Statement,
    /// A step of a transcript, or one that was appended.
    Recorded,
}

pub(super) struct Stage {
    /// For a reused step, the one that really ran.
    pub(super) root: Seq,
    /// Its place in [`Survey::pipelines`].
    pub(super) pipeline: usize,
    pub(super) origin: Origin,
    /// The names of the calls that led to it, and its own.
    pub(super) stack: Vec<String>,
    /// What ran inside it, at any depth, but for the stages in `nested` and their parts.
    pub(super) inside: Vec<Seq>,
    pub(super) nested: Vec<Seq>,
    /// The prompts and model calls that led to a tool call, and share its verdict.
    pub(super) lead: Vec<Seq>,
}

impl Stage {
    pub(super) fn name(&self) -> &str {
        self.stack.last().map_or("", String::as_str)
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = Seq> + Clone + '_ {
        self.lead.iter().chain(&self.inside).copied().chain([self.root])
    }
}

/// One run, or all the steps that are of none, with what the plan says of it.
pub(super) struct Pipeline<'p> {
    /// Its place in [`Survey::runs`].
    pub(super) run: Option<usize>,
    /// False for an older run that matters only as the upstream of a later one.
    pub(super) is_current: bool,
    pub(super) command: Option<Command>,
    pub(super) job: Option<&'p Job>,
    pub(super) checks: Vec<&'p Check>,
    pub(super) boundaries: Vec<String>,
    /// With each reused step replaced by those that really ran.
    pub(super) steps: Vec<Seq>,
    pub(super) top: Vec<Seq>,
    /// The functions, such as `main`, that only hold stages; the outermost first.
    pub(super) entries: Vec<Seq>,
}

pub(super) struct Survey<'p> {
    pub(super) runs: Vec<Run>,
    pub(super) pipelines: Vec<Pipeline<'p>>,
    /// By pipeline, and then in the order that they ended. A step that several reused is a stage of each.
    pub(super) stages: Vec<Stage>,
    owners: HashMap<Seq, Vec<usize>>,
    parents: HashMap<Seq, Seq>,
    originals: HashMap<Seq, Seq>,
}

/// Whether `step` is a call of the function that `boundary` names: `clean`, `Loader.clean`, or with
/// the end of its stack, `main/clean`.
pub(super) fn is_named(boundary: &str, stack: &[String]) -> bool {
    let is_call = |wanted: &str, name: &str| {
        let name = name.split_once('@').map_or(name, |it| it.0);
        name.strip_suffix(wanted).is_some_and(|start| start.is_empty() || start.ends_with('.'))
    };
    let mut names = stack.iter().rev();
    stack.last().is_some_and(|it| it == boundary)
        || boundary.rsplit('/').all(|wanted| names.next().is_some_and(|name| is_call(wanted, name)))
}

/// Whether it failed of itself, and not by passing on the failure of a step before it.
pub(super) fn raised_here(graph: &Graph, step: Seq) -> bool {
    let failed = |step| graph.outcome(step) == Some(Outcome::Failed);
    failed(step) && !graph.upstream(step).any(|(earlier, _)| failed(earlier))
}

impl<'p> Survey<'p> {
    /// The latest run of each command, or of those in `scope`, and what they stand on.
    pub(super) fn of(
        journal: &Journal<'_>,
        plan: &'p Plan,
        scope: Option<&[Command]>,
    ) -> Result<Self> {
        let (view, graph) = (&journal.view, journal.graph());
        let runs = Run::all(view)?;
        let reused = runs.iter().flat_map(|run| &run.steps).filter(|it| it.reused);
        let originals = reused.map(|it| (it.seq, Run::original(&runs, view, it.seq))).collect();
        let command = |run: &Run| run.command(&mut journal.content.borrow_mut()).ok();
        let is_wanted =
            |run: &&Run| scope.is_none_or(|all| command(run).is_some_and(|it| all.contains(&it)));
        let scanned = || runs.iter().filter(|run| run.is_scanned());
        let current: Vec<_> = Run::latest(scanned()).into_iter().filter(is_wanted).collect();
        let of_runs: HashSet<_> = scanned().flat_map(|run| &run.steps).map(|it| it.seq).collect();
        let mut loose: Vec<_> = graph.live().filter(|it| !of_runs.contains(it)).collect();

        let is_kept = |step: &Seq| !graph.is_dropped(*step);
        let own = current.iter().flat_map(|run| &run.steps).map(|it| it.seq).filter(is_kept);
        let needed =
            graph.with_upstream(own.chain(loose.iter().copied().filter(|_| scope.is_none())));
        loose.retain(|step| needed[*step as usize]);
        let mut covered: HashSet<_> =
            current.iter().flat_map(|run| really_ran(view, &runs, run)).collect();
        covered.extend(current.iter().flat_map(|run| &run.steps).map(|it| it.seq));
        let is_open = |step: Seq| {
            let verdict = journal.trust.verdict(step);
            needed[step as usize]
                && !covered.contains(&step)
                && verdict.is_none_or(|it| it.is_fault())
        };
        let older = scanned().filter(|run| run.steps.iter().any(|it| is_open(it.seq)));

        let chosen = older.map(|run| (run, false)).chain(current.iter().map(|run| (*run, true)));
        let enclosing = graph.enclosing();
        let pipeline = |(run, is_current): (&Run, bool)| {
            let (command, at) =
                (command(run), runs.iter().position(|it| it.started == run.started));
            let own = run.steps.iter().map(|it| it.seq);
            let steps =
                if is_current { really_ran(view, &runs, run) } else { own.clone().collect() };
            let own: BTreeSet<_> = own.filter(|it| is_current || needed[*it as usize]).collect();
            let top = own
                .iter()
                .filter(|it| enclosing[**it as usize].is_none_or(|up| !own.contains(&up)));
            Pipeline {
                run: at,
                is_current,
                steps,
                top: top.copied().collect(),
                ..Pipeline::new(journal, plan, command)
            }
        };
        let mut pipelines: Vec<_> = chosen.map(pipeline).collect();
        if !loose.is_empty() {
            let top = loose
                .iter()
                .filter(|it| enclosing[**it as usize].is_none_or(|up| !graph.is_live(up)));
            let top = top.copied().collect();
            pipelines
                .insert(0, Pipeline { steps: loose, top, ..Pipeline::new(journal, plan, None) });
        }
        let (owners, parents) = Default::default();
        let mut survey = Self { runs, pipelines, stages: Vec::new(), owners, parents, originals };
        (0..survey.pipelines.len()).for_each(|at| survey.find_stages(journal, at));
        Ok(survey)
    }

    pub(super) fn original(&self, step: Seq) -> Seq {
        self.originals.get(&step).copied().unwrap_or(step)
    }

    pub(super) fn parts(&self, graph: &Graph, step: Seq) -> Vec<Seq> {
        graph.parts(step).map(|part| self.original(part)).collect()
    }

    /// The step that it ran directly inside.
    pub(super) fn parent(&self, step: Seq) -> Option<Seq> {
        self.parents.get(&step).copied()
    }

    pub(super) fn stage_of(&self, step: Seq) -> Option<&Stage> {
        self.appearances(step).next_back().or_else(|| self.owners_of(step).next_back())
    }

    fn owners_of(&self, step: Seq) -> impl DoubleEndedIterator<Item = &Stage> {
        self.owners.get(&self.original(step)).into_iter().flatten().map(|at| &self.stages[*at])
    }

    /// The stage that `root` is, in each run that has it.
    pub(super) fn appearances(&self, root: Seq) -> impl DoubleEndedIterator<Item = &Stage> {
        self.owners_of(root).filter(move |it| it.root == root)
    }

    pub(super) fn pipeline_of(&self, step: Seq) -> Option<usize> {
        self.stage_of(step)
            .map(|it| it.pipeline)
            .or_else(|| self.pipelines.iter().position(|it| it.steps.contains(&step)))
    }

    /// For each event, whether it is one of `steps` or upstream of one, or really ran for such a step.
    pub(super) fn upstream_of(&self, graph: &Graph, steps: &[Seq]) -> Vec<bool> {
        let mut reached = graph.with_upstream(steps.iter().copied());
        for (reused, original) in &self.originals {
            reached[*original as usize] |= reached[*reused as usize];
        }
        reached
    }

    pub(super) fn run(&self, pipeline: usize) -> Option<&Run> {
        self.runs.get(self.pipelines[pipeline].run?)
    }

    pub(super) fn current_run(&self, pipeline: usize) -> Option<&Run> {
        self.run(pipeline).filter(|_| self.pipelines[pipeline].is_current)
    }

    pub(super) fn stages_in(&self, pipeline: usize) -> impl Iterator<Item = &Stage> + Clone {
        let [start, end] =
            [pipeline, pipeline + 1].map(|at| self.stages.partition_point(|it| it.pipeline < at));
        self.stages[start..end].iter()
    }

    /// The stage with those nested in it: all that its outputs may have come from.
    pub(super) fn all_inside(&self, stage: &Stage) -> Vec<Seq> {
        let (mut steps, mut pending) = (Vec::new(), vec![stage]);
        while let Some(stage) = pending.pop() {
            steps.extend(stage.inside.iter().chain([&stage.root]));
            pending.extend(stage.nested.iter().filter_map(|it| self.stage_of(*it)));
        }
        steps.sort_unstable();
        steps
    }

    /// What `steps` used from outside themselves, through any statements between. With `statements`,
    /// those are listed too.
    pub(super) fn inputs(&self, graph: &Graph, steps: &[Seq], statements: bool) -> BTreeSet<Seq> {
        let mut seen: HashSet<_> = steps.iter().copied().collect();
        let (mut found, mut pending) = (BTreeSet::new(), steps.to_vec());
        while let Some(step) = pending.pop() {
            for earlier in
                graph.upstream(step).map(|it| self.original(it.0)).filter(|it| seen.insert(*it))
            {
                let is_between = graph.is_glue(earlier) && graph.effects(earlier).is_empty();
                pending.extend(is_between.then_some(earlier));
                found.extend((statements || !is_between).then_some(earlier));
            }
        }
        found
    }

    /// The declared boundaries that no step of the pipeline matched.
    pub(super) fn unobserved(&self, pipeline: usize) -> Vec<String> {
        let is_seen = |name: &str, pipeline: Option<usize>| {
            let mut stages =
                self.stages.iter().filter(|it| pipeline.is_none_or(|at| it.pipeline == at));
            stages.any(|it| is_named(name, &it.stack))
        };
        let Pipeline { boundaries, job, .. } = &self.pipelines[pipeline];
        let is_jobs = |name: &String| job.is_some_and(|job| job.boundaries.contains(name));
        boundaries
            .iter()
            .filter(|it| !is_seen(it, is_jobs(it).then_some(pipeline)))
            .cloned()
            .collect()
    }

    fn find_stages(&mut self, journal: &Journal<'_>, at: usize) {
        let (graph, pipeline) = (journal.graph(), &self.pipelines[at]);
        let names = pipeline
            .boundaries
            .iter()
            .chain(pipeline.checks.iter().filter_map(|it| it.stage.as_ref()));
        let names: Vec<_> = names.collect();
        let is_declared = |stack: &[String]| names.iter().any(|name| is_named(name, stack));
        let top: Vec<_> = pipeline.top.iter().map(|it| self.original(*it)).collect();
        let is_scanned = pipeline.run.is_some();
        let calls = top.iter().copied().filter(|it| is_scanned && !graph.is_glue(*it));
        let holders = graph.entries(calls.collect());

        let (mut stages, mut entries) = (BTreeMap::<Seq, Stage>::new(), Vec::new());
        let mut pending: Vec<_> = top.iter().rev().map(|it| (*it, None, Vec::new())).collect();
        let mut seen = HashSet::default();
        while let Some((step, holder, mut stack)) = pending.pop() {
            if !seen.insert(step) {
                continue;
            }
            let (name, parts) = (graph.name(step).to_owned(), self.parts(graph, step));
            let is_recursive = stack.contains(&name);
            if !is_recursive || holder.is_none() {
                stack.push(name);
            }
            let declared_parts = || {
                let with = |part: &Seq| [&stack[..], &[graph.name(*part).to_owned()]].concat();
                let stacks: BTreeSet<_> =
                    parts.iter().filter(|it| !graph.is_glue(**it)).map(with).collect();
                stacks.len() > 1 && stacks.iter().all(|it| is_declared(it))
            };
            let is_quiet = graph.effects(step).is_empty() && !raised_here(graph, step);
            let origin = match graph.kind(step) {
                _ if is_declared(&stack) && !(is_recursive && holder.is_some()) => {
                    Some(Origin::Declared)
                }
                _ if holder.is_some() => None,
                _ if graph.is_glue(step) => (!is_quiet).then_some(Origin::Statement),
                Kind::StepCaptured | Kind::ToolCalled if !is_scanned => Some(Origin::Recorded),
                _ if !is_scanned => (!parts.is_empty()).then_some(Origin::Recorded),
                _ if is_quiet && (holders.contains(&step) || declared_parts()) => {
                    entries.push(step);
                    None
                }
                _ => Some(Origin::Found),
            };
            if let Some(around) = holder.and_then(|it| stages.get_mut(&it)) {
                if origin.is_some() { &mut around.nested } else { &mut around.inside }.push(step);
            }
            stages.extend(origin.map(|origin| (step, Stage::new(step, at, origin, stack.clone()))));
            let holder = origin.map(|_| step).or(holder);
            self.parents.extend(parts.iter().map(|part| (*part, step)));
            pending.extend(parts.into_iter().rev().map(|part| (part, holder, stack.clone())));
        }
        if !is_scanned {
            attach_leads(graph, &top, at, &mut stages);
        }
        let is_open = |step: Seq| journal.trust.verdict(step).is_none_or(|it| it.is_fault());
        stages.retain(|root, stage| {
            if pipeline.is_current { !journal.is_lost(*root) } else { stage.steps().any(is_open) }
        });
        self.pipelines[at].entries = entries;
        for mut stage in stages.into_values() {
            stage.inside.sort_unstable();
            stage
                .steps()
                .for_each(|step| self.owners.entry(step).or_default().push(self.stages.len()));
            self.stages.push(stage);
        }
    }
}

impl Stage {
    fn new(root: Seq, pipeline: usize, origin: Origin, stack: Vec<String>) -> Self {
        Self {
            root,
            pipeline,
            origin,
            stack,
            inside: Vec::new(),
            nested: Vec::new(),
            lead: Vec::new(),
        }
    }
}

/// Gives each other step to the first stage that it leads to. One that leads to none, such as a
/// last answer, is a stage itself.
fn attach_leads(graph: &Graph, top: &[Seq], pipeline: usize, stages: &mut BTreeMap<Seq, Stage>) {
    let is_free = |step: &Seq| !stages.contains_key(step) && !graph.is_glue(*step);
    let mut free: BTreeSet<_> = top.iter().copied().filter(is_free).collect();
    let claim = |stage: &mut Stage, free: &mut BTreeSet<Seq>| {
        const MAX_LEAD: usize = 16;
        let mut pending = std::collections::VecDeque::from([stage.root]);
        while let Some(step) = pending.pop_front() {
            for (earlier, _) in graph.upstream(step) {
                if stage.lead.len() < MAX_LEAD && free.remove(&earlier) {
                    stage.lead.push(earlier);
                    pending.push_back(earlier);
                }
            }
        }
        stage.lead.sort_unstable();
    };
    stages.values_mut().for_each(|stage| claim(stage, &mut free));
    while let Some(last) = free.pop_last() {
        let mut stage =
            Stage::new(last, pipeline, Origin::Recorded, vec![graph.name(last).to_owned()]);
        claim(&mut stage, &mut free);
        stages.insert(last, stage);
    }
}

impl<'p> Pipeline<'p> {
    fn new(journal: &Journal<'_>, plan: &'p Plan, command: Option<Command>) -> Self {
        let job = command.as_ref().and_then(|it| plan.job_of(it));
        let declared = job.iter().flat_map(|job| &job.boundaries);
        let authored =
            job.and_then(|job| journal.ledger.authored.get(&job.name)).into_iter().flatten();
        let mut boundaries = Vec::new();
        for name in declared.chain(authored).chain(&plan.boundaries) {
            if !boundaries.contains(name) {
                boundaries.push(name.clone());
            }
        }
        Self {
            run: None,
            is_current: true,
            command,
            job,
            checks: job.iter().flat_map(|job| &job.checks).chain(&plan.checks).collect(),
            boundaries,
            steps: Vec::new(),
            top: Vec::new(),
            entries: Vec::new(),
        }
    }

    /// As a person would name it.
    pub(super) fn label(&self) -> String {
        self.command.as_ref().map_or_else(String::new, |it| it.words().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boundary_matches_the_end_of_a_stack() {
        let stack = ["main", "Loader.run", "clean@retry"].map(String::from);
        for (boundary, matches) in [
            ("clean", true),
            ("run/clean", true),
            ("main/Loader.run/clean", true),
            ("main/clean", false),
            ("lean", false),
            ("run", false),
            ("x/main/run/clean", false),
        ] {
            assert_eq!(is_named(boundary, &stack), matches, "{boundary}");
        }
    }
}
