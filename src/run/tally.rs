//! Counts the steps of a run, for the summary at its end.

use std::collections::BTreeSet;

use serde_json::Value;

use super::message::ReportedStep;
use crate::event::Kind;

/// Less time than this is not worth a user's attention.
const NOTABLE_MS: f64 = 100.0;

/// What a run did, reused and ran again.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) calls: u64,
    pub(crate) statements: u64,
    /// How many processes were recorded besides that of a scanned script.
    pub(crate) processes: u64,
    /// Whether any of those used the network.
    pub(crate) has_used_network: bool,
    /// The processes whose files could not be seen. A remark says why.
    pub(crate) unseen: StepGroups,
    /// The steps that were served from the log. A remark lists what one had drawn, such as `clock`.
    pub(crate) reused: StepGroups,
    /// The calls and the slow statements that had an earlier step, and ran anyway. A remark is the reason.
    pub(crate) ran_again: StepGroups,
    /// Likewise for model and network calls, which cost something to repeat.
    pub(crate) repeated: StepGroups,
    /// In a continue, the calls that were served though something had changed. A remark says what.
    pub(crate) changed: StepGroups,
    /// How many calls of models were really made.
    pub(crate) model_calls: u64,
    /// The time that the reused calls had taken.
    pub(crate) saved_ms: f64,
    /// The tokens that the reused calls had spent.
    pub(crate) saved_tokens: u64,
    /// The innermost call that the last error came from, unless something handled that error.
    pub(crate) failed_in: Option<String>,
    /// The functions that were called so often that their later calls are no steps.
    pub(crate) capped: BTreeSet<String>,
    /// What went wrong in capturing the run.
    pub(crate) faults: BTreeSet<String>,
}

impl Tally {
    /// Counts a step that has ended.
    pub(super) fn add(&mut self, step: &ReportedStep) {
        let name = step.name();
        self.capped.extend(step.texts("capped").map(Into::into));
        self.faults.extend(step.text("degraded").map(Into::into));
        if step.is("is_process") {
            return self.add_process(step);
        }
        if !step.is("in_child_process") {
            self.track_failure(step, name);
        }
        *(if step.is_statement() { &mut self.statements } else { &mut self.calls }) += 1;
        self.model_calls += u64::from(step.event.as_deref() == Kind::LlmCalled.name());
        if let Some(change) = step.text("changed") {
            self.changed.add(name, change);
        }
        if step.is("reused") {
            let saved_ms = step.data.get("saved_ms").and_then(Value::as_f64).unwrap_or(0.0);
            let drawn = step.texts("recording").collect::<Vec<_>>().join(", ");
            self.reused.add_timed(name, &drawn, saved_ms);
            self.saved_ms += saved_ms;
            let tokens = step.data.get("saved_tokens").and_then(Value::as_u64).unwrap_or(0);
            self.saved_tokens = self.saved_tokens.saturating_add(tokens);
        } else if let Some(reason) = step.text("ran_again") {
            if step.is("repeated") {
                self.repeated.add(name, reason);
            } else if !step.is_statement() || step.own_ms >= NOTABLE_MS {
                self.ran_again.add_timed(name, reason, step.own_ms.max(0.0));
            }
        }
    }

    /// The steps that cost the most time by running again, unless that is too little to matter.
    pub(crate) fn costliest(&self) -> Option<&StepGroup> {
        let notable = self.ran_again.groups().iter().filter(|group| group.time_ms >= NOTABLE_MS);
        notable.max_by(|first, second| first.time_ms.total_cmp(&second.time_ms))
    }

    /// Counts the step for the whole of a process, and none of those for a part of one.
    fn add_process(&mut self, step: &ReportedStep) {
        if step.is_whole_process {
            self.processes += 1;
            self.has_used_network |= step.texts("effects").any(|effect| effect == "network");
            if let Some(reason) = step.text("unseen") {
                self.unseen.add(step.name(), reason);
            }
        }
    }

    /// Remembers the first call to fail since the last step that succeeded.
    fn track_failure(&mut self, step: &ReportedStep, name: &str) {
        if step.is("success") {
            self.failed_in = None;
        } else if !step.is("glue") && self.failed_in.is_none() {
            self.failed_in = Some(name.to_owned());
        }
    }
}

/// Steps, grouped by their name and a remark, in the order that the first of each group ended.
#[derive(Default)]
pub(crate) struct StepGroups(Vec<StepGroup>);

/// The steps of a run that have one name and one remark.
pub(crate) struct StepGroup {
    pub(crate) name: String,
    /// It may be empty.
    pub(crate) remark: String,
    pub(crate) count: u64,
    /// The time that they saved; or if they ran again, that they took without the steps inside them.
    pub(crate) time_ms: f64,
}

impl StepGroups {
    /// A step that would start a further group counts for the last one.
    const MAX_GROUPS: usize = 1000;

    pub(super) fn add(&mut self, name: &str, remark: &str) {
        self.add_timed(name, remark, 0.0);
    }

    fn add_timed(&mut self, name: &str, remark: &str, time_ms: f64) {
        let known = self.0.iter().position(|group| group.name == name && group.remark == remark);
        if known.is_none() && self.0.len() < Self::MAX_GROUPS {
            self.0.push(StepGroup {
                name: name.into(),
                remark: remark.into(),
                count: 0,
                time_ms: 0.0,
            });
        }
        let index = known.unwrap_or(self.0.len() - 1);
        self.0[index].count += 1;
        self.0[index].time_ms += time_ms;
    }

    pub(crate) fn groups(&self) -> &[StepGroup] {
        &self.0
    }

    /// How many steps there are in all.
    pub(crate) fn count(&self) -> u64 {
        self.0.iter().map(|group| group.count).sum()
    }
}
