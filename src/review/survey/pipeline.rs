//! Chooses which runs of a session are reviewed, and pairs each with what the plan says of it.

use std::collections::BTreeSet;

use foldhash::HashSet;
use indexmap::IndexSet;

use crate::event::{Command, Verdict};
use crate::fold::Seq;
use crate::review::journal::Journal;
use crate::review::plan::{Check, Job, Plan};
use crate::session::{Run, executed_steps};

/// One run, or all the steps that are of no run, with what the plan says of it.
pub(in crate::review) struct Pipeline<'p> {
    /// The index of its run in the survey.
    pub(in crate::review) run: Option<usize>,
    /// False for an older run that matters only as the upstream of a later one.
    pub(in crate::review) is_current: bool,
    /// `None` if there is no run, or its command cannot be read.
    pub(in crate::review) command: Option<Command>,
    pub(in crate::review) job: Option<&'p Job>,
    pub(in crate::review) checks: Vec<&'p Check>,
    /// The names of the functions that are declared to be stages.
    pub(in crate::review) boundaries: Vec<String>,
    /// Its steps, with each reused one replaced by those that really ran.
    pub(in crate::review) steps: Vec<Seq>,
    /// Its steps that ran inside no other.
    pub(in crate::review) top_steps: Vec<Seq>,
    /// The calls, such as `main`, that only hold stages; the outermost first.
    pub(in crate::review) entry_functions: Vec<Seq>,
}

impl<'p> Pipeline<'p> {
    /// A current pipeline with no run and no steps.
    fn new(journal: &Journal<'_>, plan: &'p Plan, command: Option<Command>) -> Self {
        let job = command.as_ref().and_then(|command| plan.job_of(command));
        let of_job = job.iter().flat_map(|job| &job.boundaries);
        let authored = job.and_then(|job| journal.ledger.authored_boundaries.get(&job.name));
        let boundaries: IndexSet<_> =
            of_job.chain(authored.into_iter().flatten()).chain(&plan.boundaries).collect();
        Self {
            run: None,
            is_current: true,
            command,
            job,
            checks: job.iter().flat_map(|job| &job.checks).chain(&plan.checks).collect(),
            boundaries: boundaries.into_iter().cloned().collect(),
            steps: Vec::new(),
            top_steps: Vec::new(),
            entry_functions: Vec::new(),
        }
    }

    /// Its script and arguments, as a person would name it. Empty if it has no command.
    pub(in crate::review) fn label(&self) -> String {
        self.command.as_ref().map_or_else(String::new, |command| command.words().join(" "))
    }
}

/// The pipelines to review, in this order: the steps of no run, the older runs that the rest stand
/// on, and the latest run of each command, or of each in `scope`.
pub(super) fn find_pipelines<'p>(
    journal: &Journal<'_>,
    plan: &'p Plan,
    runs: &[Run],
    scope: Option<&[Command]>,
) -> Vec<Pipeline<'p>> {
    let (session, graph) = (&journal.session, journal.graph());
    let scanned = || runs.iter().filter(|run| run.is_scanned());
    let is_in_scope = |run: &&Run| {
        scope.is_none_or(|scope| {
            journal.command_of(run).is_ok_and(|command| scope.contains(&command))
        })
    };
    let current: Vec<_> = Run::latest(scanned()).into_iter().filter(is_in_scope).collect();
    let current_steps = || current.iter().flat_map(|run| &run.steps).map(|step| step.seq);

    let scanned_steps: HashSet<_> =
        scanned().flat_map(|run| &run.steps).map(|step| step.seq).collect();
    let mut runless_steps: Vec<_> =
        graph.live().filter(|step| !scanned_steps.contains(step)).collect();
    let reviewed = current_steps()
        .filter(|step| !graph.is_dropped(*step))
        .chain(runless_steps.iter().copied().filter(|_| scope.is_none()));
    let is_needed = graph.with_upstream(reviewed);
    runless_steps.retain(|step| is_needed[*step as usize]);

    let covered: HashSet<_> = current
        .iter()
        .flat_map(|run| executed_steps(session, runs, run))
        .chain(current_steps())
        .collect();
    let needs_own_review = |step: Seq| {
        is_needed[step as usize]
            && !covered.contains(&step)
            && journal.trust.verdict(step).is_none_or(Verdict::is_fault)
    };
    let older = scanned().filter(|run| run.steps.iter().any(|step| needs_own_review(step.seq)));

    let enclosing = graph.enclosing();
    let pipeline_of = |run: &Run, is_current: bool| {
        let own_steps = || run.steps.iter().map(|step| step.seq);
        let included: BTreeSet<_> =
            own_steps().filter(|step| is_current || is_needed[*step as usize]).collect();
        let is_top =
            |step: &Seq| enclosing[*step as usize].is_none_or(|outer| !included.contains(&outer));
        Pipeline {
            run: runs.iter().position(|other| other.started == run.started),
            is_current,
            steps: if is_current {
                executed_steps(session, runs, run)
            } else {
                own_steps().collect()
            },
            top_steps: included.iter().copied().filter(is_top).collect(),
            ..Pipeline::new(journal, plan, journal.command_of(run).ok())
        }
    };

    let mut pipelines = Vec::new();
    if !runless_steps.is_empty() {
        let is_top =
            |step: &Seq| enclosing[*step as usize].is_none_or(|outer| !graph.is_live(outer));
        let top_steps = runless_steps.iter().copied().filter(is_top).collect();
        pipelines.push(Pipeline {
            steps: runless_steps,
            top_steps,
            ..Pipeline::new(journal, plan, None)
        });
    }
    pipelines.extend(older.map(|run| pipeline_of(run, false)));
    pipelines.extend(current.iter().map(|run| pipeline_of(run, true)));
    pipelines
}
