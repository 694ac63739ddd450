//! What a continue will serve, pay for and repeat, worked out before anything runs.

use foldhash::HashSet;

use super::history::History;
use super::work::{Status, Work};
use crate::error::{Error, Result, excerpt};
use crate::event::EventHash;
use crate::run::exit::SIGNAL_EXIT_BASE;
use crate::run::identity::WorkKind;
use crate::run::tally::StepGroups;
use crate::run::tools::ToolEffects;
use crate::session::{OpenSession, Run};
use crate::store::{RecorderState, RunSettings, Store};

/// A result that the user gives a step in place of its own.
#[derive(Clone)]
pub(crate) struct GivenResult {
    /// The name of a tool or function, or a REF.
    pub(crate) step: String,
    pub(crate) json: String,
    pub(crate) by: String,
}

/// What a continue will do.
#[derive(Default)]
pub(crate) struct ContinuePlan {
    /// The run that it continues.
    pub(crate) run_id: String,
    /// The kept work that is inside no other.
    pub(crate) served: StepGroups,
    /// The tokens that the kept model calls spent.
    pub(crate) saved_tokens: u64,
    /// The model calls that were answered, and are not kept.
    pub(crate) paid_again: StepGroups,
    /// The steps that are given a result.
    pub(crate) set: Vec<String>,
    pub(crate) repeats: Vec<Repeat>,
    /// The tools that will run again, and of which nothing says whether they have effects.
    pub(crate) unknown: StepGroups,
    /// The ways in which what is served is not quite what was recorded.
    pub(crate) warnings: Vec<String>,
}

/// An effect that a continue might cause a second time.
pub(crate) struct Repeat {
    /// The name that `--allow-repeat` takes.
    pub(crate) name: String,
    /// The effect itself, such as `POST example.com`. It may be `name`.
    pub(crate) effect: String,
    pub(crate) hash: EventHash,
    /// Such as `may have happened`.
    pub(crate) reason: &'static str,
    pub(crate) is_allowed: bool,
}

impl ContinuePlan {
    /// Refuses if an effect might be repeated that the user has not allowed.
    pub(crate) fn require_allowed(&self) -> Result<()> {
        let refused: Vec<_> = self.repeats.iter().filter(|repeat| !repeat.is_allowed).collect();
        let Some(first) = refused.first() else { return Ok(()) };
        let mut names: Vec<_> = refused.iter().map(|repeat| repeat.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let others = names.iter().filter(|name| **name != first.name).take(10);
        let others: Vec<_> = others.map(|name| excerpt(name)).collect();
        let also = match others.is_empty() {
            true => String::new(),
            false => format!(", and so might {}", others.join(", ")),
        };
        let flag = |name: &&str| format!("--allow-repeat {}", crate::text::shell_word(name));
        let flags = names.iter().take(10).map(flag).collect::<Vec<_>>().join(" ");
        Err(Error::refused(format!("nothing was run: {first}; it might be repeated{also}")).hint(format!(
            "if that does no harm, add {flags}; to take a tool or function as done, give its result with --set NAME=FILE"
        )))
    }
}

impl std::fmt::Display for Repeat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (name, hash) = (excerpt(&self.name), self.hash.short());
        if self.effect == self.name {
            write!(f, "{name} ({hash}) {}", self.reason)
        } else {
            write!(f, "{name} ({}, {hash}) {}", excerpt(&self.effect), self.reason)
        }
    }
}

impl History {
    /// Makes `given` the result of the step that it names, and that step the past.
    pub(in crate::run) fn set(&mut self, session: &OpenSession, given: &GivenResult) -> Result<()> {
        let index = self.step_to_set(session, &given.step)?;
        let is_later_call = |one: &Work| one.is(WorkKind::Model) && one.is_kept();
        if self.work[index].is_kept() && self.work[index..].iter().any(is_later_call) {
            let name = excerpt(&given.step);
            return Err(Error::refused(format!(
                "a kept model call comes after {name}, and saw its old result"
            ))
            .hint("fork from a boundary before that call"));
        }
        if !self.work[index].is(WorkKind::Call) && !self.work[index].is(WorkKind::SeenTool) {
            // The tool never ended, so only the effect that it began is in the log.
            let mut tool = self.work[index].clone();
            tool.name.clone_from(&tool.identity.tool);
            tool.identity.key.clone_from(&tool.identity.scope);
            (tool.identity.kind, tool.identity.id) = (WorkKind::Call, u64::MAX);
            self.work.insert(index, tool);
        }
        let step = &mut self.work[index];
        (step.status, step.succeeded, step.identity.can_be_served) =
            (Status::Kept, Some(true), true);
        (step.given, step.set_by) = (Some(given.json.clone()), Some(given.by.clone()));
        Ok(())
    }

    /// The next call of this name that is not kept, or else the call that `text` is a REF to.
    fn step_to_set(&self, session: &OpenSession, text: &str) -> Result<usize> {
        let is_call = |one: &Work| one.is(WorkKind::Call) || one.is(WorkKind::SeenTool);
        let kept = self.work.iter().filter(|one| one.is_kept() && one.identity.is_tool_call());
        let done_since: HashSet<_> = kept.map(|one| &one.identity.scope).collect();
        let last_kept = self.work.iter().rfind(|one| one.is_kept() && one.is(WorkKind::Model));
        let is_open = |one: &Work| {
            let is_stale = last_kept.is_some_and(|last| one.run < last.run);
            !one.is_kept() && !is_stale && !done_since.contains(&one.identity.scope)
        };
        let find = |is_meant: &dyn Fn(&Work) -> bool| {
            self.work.iter().position(|one| is_open(one) && is_meant(one))
        };
        let next = find(&|one| is_call(one) && one.name == text)
            .or_else(|| find(&|one| one.identity.is_tool_call() && one.identity.tool == text))
            .or_else(|| find(&|one| !is_call(one) && one.identity.tool == text));
        if let Some(index) = next {
            return Ok(index);
        }
        let step = session.require(text)?;
        let is_step = |one: &Work| one.seq == step || Some(one.seq) == session.graph.same_as(step);
        self.work.iter().rposition(|one| is_call(one) && is_step(one)).ok_or_else(|| {
            Error::refused(format!(
                "{} is no tool or function of the run to continue",
                excerpt(text)
            ))
            .hint("`agentlog replay` shows its steps")
        })
    }

    /// Works out what continuing `run` will do, if the user lets the steps `allowed` be repeated.
    pub(in crate::run) fn plan(
        &self,
        (store, session): (&Store, &OpenSession),
        run: &Run,
        allowed: &[String],
        settings: &RunSettings,
    ) -> Result<ContinuePlan> {
        let mut plan = ContinuePlan { run_id: run.id.clone(), ..ContinuePlan::default() };
        for (index, run) in self.runs.iter().enumerate() {
            if let Some(reason) = doubt_about(store, run)? {
                let (name, hash) = (run.id.clone(), session.graph.hash(run.started));
                let is_allowed = allowed.contains(&name);
                if !self.allowed_after(index).contains(&name) {
                    plan.repeats.push(Repeat {
                        effect: name.clone(),
                        name,
                        hash,
                        reason,
                        is_allowed,
                    });
                }
            }
        }
        let is_served_call = |one: &&Work| one.is_kept() && one.identity.can_be_served;
        let served_calls: Vec<_> = self.work.iter().filter(is_served_call).collect();
        let ids: HashSet<_> = served_calls.iter().map(|one| one.id()).collect();
        let tools = served_calls.iter().filter(|one| one.identity.is_tool_call());
        let scopes: HashSet<_> = tools.map(|one| &one.identity.scope).collect();
        for one in &self.work {
            plan.saved_tokens +=
                if one.is_kept() && one.is(WorkKind::Model) { one.tokens } else { 0 };
            let is_served = is_served_call(&one);
            let is_inside_served = one.enclosing().any(|call| ids.contains(&call))
                || (scopes.contains(&one.identity.scope)
                    && !(is_served && one.identity.is_tool_call()));
            match one.status {
                _ if is_inside_served => {}
                _ if one.given.is_some() => plan.set.push(one.step_name().to_owned()),
                Status::Kept if is_served => plan.served.add(&one.name, ""),
                Status::Retried => {}
                Status::Dropped if one.is(WorkKind::Model) => {
                    if one.succeeded == Some(true) && one.seq > run.started {
                        plan.paid_again.add(&one.name, "");
                    }
                }
                _ => self.add_if_repeated(&mut plan, one, allowed, settings),
            }
        }
        Ok(plan)
    }

    /// The names that later runs than the one at `index` were allowed to repeat.
    fn allowed_after(&self, index: usize) -> Vec<String> {
        self.runs[index + 1..].iter().flat_map(|run| run.allowed_repeats.clone()).collect()
    }

    /// Adds `one`, which will not be served, to the repeats of `plan` if it may have an effect.
    fn add_if_repeated(
        &self,
        plan: &mut ContinuePlan,
        one: &Work,
        allowed: &[String],
        settings: &RunSettings,
    ) {
        let is_settled = !one.is_kept() && one.is_named_in(&self.allowed_after(one.run));
        if is_settled || one.is_named_in(&settings.read_only_tools) {
            return;
        }
        let run = &self.runs[one.run];
        let was_killed = run.exit_code.is_none_or(|code| code >= SIGNAL_EXIT_BASE.into());
        let effects = match ToolEffects::of(&one.name, settings) {
            _ if one.identity.is_effect => ToolEffects::Some,
            _ if !one.is(WorkKind::SeenTool) => ToolEffects::None,
            // A kill says nothing of how far a tool had come, and nobody has looked at this one.
            ToolEffects::Unknown if one.status == Status::Unfinished && was_killed => {
                ToolEffects::Some
            }
            by_name => by_name,
        };
        let reason = match one.status {
            Status::Kept => "cannot be served",
            Status::Dropped if one.succeeded.is_some() => "happened, and is not kept",
            _ => "may have happened",
        };
        let (name, effect) = (one.step_name().to_owned(), one.name.clone());
        let is_allowed = one.is_named_in(allowed);
        let is_alike =
            |it: &Repeat| (&it.name, &it.effect, it.is_allowed) == (&name, &effect, is_allowed);
        match effects {
            ToolEffects::Some if !plan.repeats.iter().any(is_alike) => {
                plan.repeats.push(Repeat { name, effect, hash: one.hash, reason, is_allowed });
            }
            // The tools of an earlier run were listed when that was continued.
            ToolEffects::Unknown if one.run + 1 == self.runs.len() => plan.unknown.add(&name, ""),
            _ => {}
        }
    }
}

/// Why the log may lack effects of `run`, if it may. Refuses if the run is still going on.
fn doubt_about(store: &Store, run: &Run) -> Result<Option<&'static str>> {
    const NOT_WHOLE: &str = "was not recorded to its end, so an effect may be missing from the log";
    if !run.has_intents {
        return Ok(Some(
            "was recorded without its effects, by an earlier version or by `hook install --scan`",
        ));
    }
    if run.finished.is_some() {
        return Ok(run.is_incomplete.then_some(NOT_WHOLE));
    }
    match store.recorder_of(&run.id)? {
        RecorderState::Running => Err(Error::refused(format!("{} is still running", run.id))
            .hint("wait for it to end, or stop it")),
        RecorderState::Unknown => Ok(Some(NOT_WHOLE)),
        RecorderState::Killed => Ok(None),
    }
}
