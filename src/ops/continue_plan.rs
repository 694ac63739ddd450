//! What a continue would do, as the answer of a dry run.

use serde::Serialize;

use crate::event::EventHash;
use crate::run::{ContinuePlan, StepGroups};

/// The answer of a dry run.
#[derive(Default, Serialize)]
pub(crate) struct ContinuePlans {
    /// One for each run that would be continued. Only a fork can have several.
    runs: Vec<PlannedRun>,
}

#[derive(Serialize)]
struct PlannedRun {
    run_id: String,
    /// The kept work that is inside no other.
    served: Vec<NamedSteps>,
    /// The tokens that the kept model calls spent.
    saved_tokens: u64,
    /// The model calls that were answered, and are not kept.
    paid_again: Vec<NamedSteps>,
    /// The steps that are given a result.
    set: Vec<String>,
    /// The effects that might happen a second time. Nothing runs unless all are allowed.
    repeats: Vec<PlannedRepeat>,
    /// The tools that will run again, and of which nothing says whether they have effects.
    unknown: Vec<NamedSteps>,
    /// The ways in which what is served is not quite what was recorded.
    warnings: Vec<String>,
}

/// The steps of one name.
#[derive(Serialize)]
struct NamedSteps {
    name: String,
    count: u64,
}

#[derive(Serialize)]
struct PlannedRepeat {
    hash: EventHash,
    /// The name that `--allow-repeat` takes.
    name: String,
    /// The effect itself, such as `POST example.com`.
    effect: String,
    /// Why it might be repeated, in words.
    text: &'static str,
    allowed: bool,
}

impl ContinuePlans {
    pub(crate) fn add(&mut self, plan: &ContinuePlan) {
        let repeats = plan.repeats.iter().map(|repeat| PlannedRepeat {
            hash: repeat.hash,
            name: repeat.name.clone(),
            effect: repeat.effect.clone(),
            text: repeat.reason,
            allowed: repeat.is_allowed,
        });
        self.runs.push(PlannedRun {
            run_id: plan.run_id.clone(),
            served: by_name(&plan.served),
            saved_tokens: plan.saved_tokens,
            paid_again: by_name(&plan.paid_again),
            set: plan.set.clone(),
            repeats: repeats.collect(),
            unknown: by_name(&plan.unknown),
            warnings: plan.warnings.clone(),
        });
    }
}

fn by_name(groups: &StepGroups) -> Vec<NamedSteps> {
    let groups = groups.groups().iter();
    groups.map(|group| NamedSteps { name: group.name.clone(), count: group.count }).collect()
}
