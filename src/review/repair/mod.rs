//! Chooses what to repair, gets the new source for it, and records that as a plan.

mod apply;
mod attempt;
mod outcome;
mod overlay;
mod patch;
mod request;
mod scope;
mod workspace;

use std::collections::BTreeMap;

use serde_json::json;

pub(super) use self::overlay::Overlay;
use self::overlay::unmask;
pub(crate) use self::patch::Patch;
pub(super) use self::scope::syntax_problem;
pub(super) use self::workspace::Workspace;
use super::controller::ReviewLoop;
use super::evidence::Evidence;
use super::ledger::{AttemptState, REPAIR_PLANNED};
use super::report::root_causes;
use super::survey::Survey;
use super::units;
use crate::analysis::hunks;
use crate::error::{Error, Result};
use crate::event::Verdict;
use crate::fold::{Seq, Standing};
use crate::run::interpreter;
use crate::session::free_name;

/// A step whose source can be replaced.
struct Target {
    step: Seq,
    /// The step that was judged wrong, which may be a request that this one made.
    cause: Seq,
    pipeline: usize,
    name: String,
    file: String,
    line: u64,
}

/// New text for some sources, by their names in the log.
struct Proposal {
    sources: BTreeMap<String, String>,
    by: String,
    summary: String,
    given: Option<String>,
}

enum Answer {
    Proposed(Proposal),
    /// The repairer has put the blame on another step.
    Redirected,
    None,
}

impl ReviewLoop<'_> {
    pub(super) fn require_repairer(&self) -> Result<()> {
        let is_planned =
            self.journal.ledger.attempts.last().is_some_and(|it| it.fate == AttemptState::Open);
        match self.repairer.is_some() || !self.options.patches.is_empty() || is_planned {
            true => Ok(()),
            false => Err(Error::usage("checks can find a fault, but not write its repair")
                .hint("give a --patch, or name an agent with --reviewer or under [repairer]")),
        }
    }

    /// Says whether there is now something to go on with.
    pub(super) fn plan_repair(&mut self) -> Result<bool> {
        let survey = self.survey()?;
        let causes = self.causes(&survey)?;
        if causes.is_empty() || self.is_over_budget {
            return Ok(false);
        }
        // A fork drops every fault, and only one that will run again is sure to be met again.
        let all = Standing::of(self.journal.graph(), &self.journal.trust).root_causes;
        if let Some(step) = all
            .into_iter()
            .find(|step| !survey.runs.iter().any(|run| run.is_scanned() && run.has(*step)))
        {
            let (name, session) = (self.journal.graph().name(step), self.journal.session());
            self.problems.push(format!("{name} was not recorded by `agentlog run`, so it has no source to repair; `agentlog status -s {session}` says where to fork"));
            return Ok(false);
        } else if let Some(step) = causes.iter().find(|it| self.journal.graph().is_dropped(**it)) {
            let name = self.journal.graph().name(*step);
            self.problems.push(format!("the run read a file that goes back to a dropped, faulty {name}: remove it, and run again"));
            return Ok(false);
        } else if self.journal.ledger.recent_attempts().count() >= self.plan.limits.repairs {
            self.problems
                .push(format!("the budget of {} repairs is spent", self.plan.limits.repairs));
            return Ok(false);
        }
        if let Some(run) = (0..survey.pipelines.len())
            .filter(|at| survey.pipelines[*at].command.is_none())
            .find_map(|at| survey.current_run(at))
        {
            let name = run.name.as_deref().unwrap_or_default();
            self.problems.push(format!(
                "{name} cannot be run again, as its command was not kept or had a secret masked"
            ));
            return Ok(false);
        }
        self.require_local(&survey.runs)?;
        let sources = self.sources(&survey)?;
        for target in self.targets(&survey, &causes)? {
            let answer = match self.patched(&survey, &target, &sources)? {
                Some(proposal) => Answer::Proposed(proposal),
                None => self.ask_repairer(&survey, &target, &sources)?,
            };
            match answer {
                Answer::Proposed(proposal) => {
                    return self.record_plan(&target, &sources, proposal).map(|()| true);
                }
                Answer::Redirected => return Ok(true),
                Answer::None => {}
            }
        }
        Ok(false)
    }

    fn causes(&self, survey: &Survey<'_>) -> Result<Vec<Seq>> {
        if !self.options.arm.is_declared() {
            return Ok(root_causes(&self.journal, survey));
        }
        let (evidence, mut causes) = (Evidence::new(&self.journal, survey), Vec::new());
        for pipeline in 0..survey.pipelines.len() {
            let roots = units::as_declared(&evidence, pipeline)?
                .into_iter()
                .filter_map(|it| it.roots.first().copied());
            causes.extend(roots.filter(|it| self.journal.is_faulty(*it)));
        }
        Ok(causes)
    }

    /// Each root cause; and should a suspect prove to be right, the failed stage that it led to.
    fn targets(&mut self, survey: &Survey<'_>, causes: &[Seq]) -> Result<Vec<Target>> {
        let (journal, graph) = (&self.journal, self.journal.graph());
        let evidence = Evidence::new(journal, survey);
        let failed_after = |cause: &Seq| {
            let mut failed = survey
                .stages
                .iter()
                .map(|it| it.root)
                .filter(|it| it > cause && journal.is_faulty(*it));
            let is_suspect = journal.trust.verdict(*cause) == Some(Verdict::Suspect);
            failed.find(|it| is_suspect && survey.upstream_of(graph, &[*it])[*cause as usize])
        };
        let mut targets = Vec::<Target>::new();
        for cause in causes.iter().copied().chain(causes.iter().filter_map(failed_after)) {
            // A decorator's wrapper stands for what it wraps, and a request for the call that made it.
            let wrapped = |step: &Seq| {
                let name = graph.name(*step).split_once('@')?.0;
                survey.parts(graph, *step).into_iter().rfind(|it| {
                    graph.name(*it).split('@').next().is_some_and(|it| it.ends_with(name))
                })
            };
            let inner = std::iter::successors(Some(cause), wrapped).last();
            for step in std::iter::successors(inner, |it| survey.parent(*it)) {
                let data = &evidence.step(step)?.data;
                let Some(((file, line), pipeline)) =
                    data["file"].as_str().zip(data["line"].as_u64()).zip(survey.pipeline_of(step))
                else {
                    continue;
                };
                if targets.iter().all(|it| (it.file.as_str(), it.line) != (file, line)) {
                    targets.push(Target {
                        step,
                        cause,
                        pipeline,
                        name: graph.name(step).into(),
                        file: file.into(),
                        line,
                    });
                }
                break;
            }
        }
        if targets.is_empty() {
            self.problems.push(format!("{} has no source to repair", graph.name(causes[0])));
        }
        Ok(targets)
    }

    /// The exact text of each source that is still as its last run loaded it.
    fn sources(&self, survey: &Survey<'_>) -> Result<BTreeMap<String, String>> {
        let overlay = Overlay::of(&self.journal, self.plan, &survey.runs)?;
        let mut runs: Vec<_> =
            (0..survey.pipelines.len()).filter_map(|at| survey.run(at)).collect();
        runs.sort_by_key(|run| run.started);
        let loaded: BTreeMap<_, _> =
            runs.into_iter().flat_map(|run| &run.sources).map(|it| (&it.0, &it.1)).collect();
        let mut sources = BTreeMap::new();
        for (path, item) in loaded {
            sources.extend(
                overlay
                    .source(&self.journal, self.plan, path, item)?
                    .map(|text| (path.clone(), text)),
            );
        }
        Ok(sources)
    }

    fn python_for(&self, survey: &Survey<'_>, target: &Target) -> Result<std::path::PathBuf> {
        let recorded = survey.pipelines[target.pipeline]
            .command
            .as_ref()
            .map(|it| self.recorded(&survey.runs, it));
        Ok(recorded
            .transpose()?
            .flatten()
            .map_or_else(|| interpreter(self.options.python.clone()), |it| it.python))
    }

    /// The first of the user's patches that has not been tried and applies; one for the target's file first.
    fn patched(
        &mut self,
        survey: &Survey<'_>,
        target: &Target,
        sources: &BTreeMap<String, String>,
    ) -> Result<Option<Proposal>> {
        let (journal, mut proposals, mut problems) = (&self.journal, Vec::new(), Vec::new());
        for patch in &self.options.patches {
            let ids = journal.ids_of(journal.item("given", &patch.text)?.digest)?;
            let kept = journal
                .ledger
                .attempts
                .iter()
                .filter(|it| it.is_applied && it.planned > journal.ledger.applied);
            let is_kept = kept
                .filter(|it| survey.runs.iter().all(|run| run.in_copy || run.started < it.planned));
            if journal
                .ledger
                .recent_attempts()
                .chain(is_kept)
                .any(|it| it.given.is_some_and(|it| ids.contains(&it.id)))
            {
                continue;
            }
            let mut changed = patch.apply(sources);
            for (path, text) in changed.clone().iter().flatten() {
                let masked = journal.drafter.masker().mask(text).unwrap_or(text.clone());
                if let Some(problem) = syntax_problem(&self.python_for(survey, target)?, text)? {
                    changed = Err(format!("with it, {path} is wrong: {problem}"));
                } else if unmask(&masked, &sources[path], journal.drafter.masker()).as_ref()
                    != Some(text)
                {
                    changed = Err(format!(
                        "it changes a line of {path} that looks like it holds a secret, which the log cannot keep"
                    ));
                }
            }
            match changed {
                Ok(sources) => proposals.push(Proposal {
                    sources,
                    by: format!("patch:{}", patch.name),
                    summary: patch.preamble(),
                    given: Some(patch.text.clone()),
                }),
                Err(problem) => problems.push(format!("{} does not apply: {problem}", patch.name)),
            }
        }
        proposals.sort_by_key(|it| !it.sources.contains_key(&target.file));
        if proposals.is_empty() {
            self.problems.extend(problems);
        }
        if !sources.contains_key(&target.file) {
            self.problems.push(format!("{} has changed since it ran, or is not UTF-8, so it is not repaired; `agentlog run` records it as it is now", target.file));
        }
        Ok(proposals.into_iter().next())
    }

    fn record_plan(
        &mut self,
        target: &Target,
        sources: &BTreeMap<String, String>,
        proposal: Proposal,
    ) -> Result<()> {
        let journal = &self.journal;
        let fork = free_name(journal.store, journal.session(), "fork")?;
        let mut content = vec![journal.item("summary", &proposal.summary)?];
        let mut patch = String::new();
        for (number, (path, after)) in proposal.sources.iter().enumerate() {
            let sides = [
                journal.item(&format!("before:{number}"), &sources[path])?,
                journal.item(&format!("after:{number}"), after)?,
            ];
            let [before, after] = [0, 1].map(|side| String::from_utf8_lossy(&sides[side].bytes));
            patch += &format!(
                "--- a/{0}\n+++ b/{0}\n{1}",
                path.trim_start_matches('/'),
                hunks(&before, &after)
            );
            content.extend(sides);
        }
        content.push(journal.item("patch", patch)?);
        content.extend(proposal.given.map(|it| journal.item("given", it)).transpose()?);
        content.extend(
            self.scope
                .as_ref()
                .map(|it| journal.item("scope", json!(it).to_string()))
                .transpose()?,
        );
        let files: Vec<_> = proposal.sources.keys().collect();
        let data = json!({ "fork": fork, "step": journal.graph().hash(target.step), "name": target.name, "by": proposal.by, "files": files });
        self.say(format_args!("repairing {} in {fork}, by {}", target.name, proposal.by));
        // What is marked as this store's is the new text, as the event has no hash until it is written.
        for item in content.iter().filter(|it| it.name.starts_with("after:")) {
            self.journal.store.mark_local(&item.digest.0)?;
        }
        self.journal.write(REPAIR_PLANNED, data, content).map(drop)
    }
}
