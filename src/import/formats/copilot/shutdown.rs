//! Reads the totals of tokens that the client writes when it shuts down.

use super::reader::{CopilotReader, SourceEvent};

impl CopilotReader {
    /// Adds a step for each total that has tokens beyond those of the calls before it.
    pub(super) fn read_totals(&mut self, SourceEvent { at, key, data }: &SourceEvent<'_>) {
        for (number, (model, remainder)) in (1..).zip(self.totals.take_remainders(data)) {
            let Some(usage) = remainder.sum.tokens.usage() else { continue };
            let step = at
                .origin
                .custom("turn_completed", format!("{key}:total{number}"))
                .set("model", model)
                .set("usage", usage)
                .set("call_count", remainder.sum.calls)
                .set("completed_calls", Some(remainder.completed_calls).filter(|it| *it > 0));
            self.conversation.step(*at, step);
        }
    }
}
