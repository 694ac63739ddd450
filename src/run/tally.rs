//! What a run has to say for itself at its end.

use std::collections::BTreeSet;

use serde_json::Value;

use super::message::Step;

/// Steps with the same name and the same remark, in the order that the first of them ended.
#[derive(Default)]
pub(crate) struct Remarks(pub(crate) Vec<(String, String, u64)>);

impl Remarks {
    const MAX_KINDS: usize = 1000;

    fn add(&mut self, name: &str, remark: &str) {
        match self.0.iter().position(|(its, said, _)| its == name && said == remark) {
            Some(at) => self.0[at].2 += 1,
            None if self.0.len() < Self::MAX_KINDS => self.0.push((name.into(), remark.into(), 1)),
            None => self.0[Self::MAX_KINDS - 1].2 += 1,
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.iter().map(|(_, _, count)| count).sum()
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) calls: u64,
    pub(crate) statements: u64,
    /// The remark lists what was recorded, if the step is a recording.
    pub(crate) reused: Remarks,
    /// The remark is the reason, here and in the next.
    pub(crate) ran_again: Remarks,
    /// The model and network calls that were really made again.
    pub(crate) repeated: Remarks,
    pub(crate) saved_ms: f64,
    pub(crate) saved_tokens: u64,
    /// The innermost call that the last error came from.
    pub(crate) failed: Option<String>,
    pub(crate) capped: BTreeSet<String>,
    pub(crate) faults: BTreeSet<String>,
}

impl Tally {
    pub(super) fn add(&mut self, step: &Step) {
        let name = step.text("name").unwrap_or_default();
        let texts = |field| {
            let list = step.data.get(field).and_then(Value::as_array);
            list.into_iter().flatten().filter_map(Value::as_str)
        };
        self.capped.extend(texts("capped").map(Into::into));
        self.faults.extend(step.text("degraded").map(Into::into));
        self.follow_error(step, name);
        if step.is("glue") {
            self.statements += 1;
            return;
        }
        self.calls += 1;
        if step.is("reused") {
            self.reused.add(name, &texts("recording").collect::<Vec<_>>().join(", "));
            self.saved_ms += step.data.get("saved_ms").and_then(Value::as_f64).unwrap_or(0.0);
            let tokens = step.data.get("saved_tokens").and_then(Value::as_u64).unwrap_or(0);
            self.saved_tokens = self.saved_tokens.saturating_add(tokens);
        } else if let Some(reason) = step.text("ran_again") {
            let list = if step.is("repeated") { &mut self.repeated } else { &mut self.ran_again };
            list.add(name, reason);
        }
    }

    /// Follows an error outward from the call that raised it, for as long as nothing handles it.
    fn follow_error(&mut self, step: &Step, name: &str) {
        if step.data.get("success") == Some(&true.into()) {
            self.failed = None;
        } else if !step.is("glue") && self.failed.is_none() {
            self.failed = Some(name.to_owned());
        }
    }
}
