//! What a step says of its model calls and their tokens, once its amendments are applied.

use serde::{Deserialize, Serialize};

use crate::event::own::OwnData;
use crate::event::{Event, Facts, Source, Usage};

/// The model calls and tokens of one step. Metrics and costs both count by this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StepUsage {
    /// How many model calls it stands for, if it says.
    #[serde(skip_serializing_if = "Option::is_none")]
    call_count: Option<u32>,
    /// Boxed, since most steps have none.
    pub(crate) tokens: Option<Box<Usage>>,
}

impl StepUsage {
    pub(super) fn of(step: &Facts<'_>) -> Self {
        let mut usage = Self::default();
        usage.amend(step);
        usage
    }

    /// Replaces what an amendment gives anew, and says whether it gave anything.
    pub(super) fn amend(&mut self, amendment: &Facts<'_>) -> bool {
        let count = amendment.call_count.map(|count| count.try_into().unwrap_or(u32::MAX));
        self.call_count = count.or(self.call_count);
        self.tokens = amendment.usage.map(Box::new).or(self.tokens.take());
        count.is_some() || amendment.usage.is_some()
    }

    /// A copy that stands for `count` calls.
    pub(super) fn with_call_count(&self, count: u64) -> Self {
        Self { call_count: Some(count.try_into().unwrap_or(u32::MAX)), ..self.clone() }
    }

    /// How many model calls it stands for.
    pub(crate) fn call_count(&self) -> u64 {
        self.call_count.unwrap_or(1).into()
    }
}

/// Whether `event` starts an import whose counts of output may be too low. Claude Code can save a
/// placeholder for a response's output, and never correct it.
pub(super) fn starts_import_with_low_output(event: Event<'_>) -> bool {
    event.type_name() == Source::TYPE
        && event.data().get_str("format").is_some_and(|format| format == "claude-code")
}
