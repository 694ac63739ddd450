//! A step or a verdict in a few words, wherever a command has to name one.

use crate::cli::output::{DIM, HASH, Paint};
use crate::error::Result;
use crate::event::EventHash;
use crate::fold::State;
use crate::ops::steps::{Headline, RecordedVerdict, Step};
use crate::text::clip;

/// A state's name. A statement is `not_pipeline_step` unless it is judged, which is said in short.
pub(in crate::cli) fn state_word(is_statement: bool, state: State) -> &'static str {
    if is_statement && state == State::NotPipelineStep { "statement" } else { state.name() }
}

impl Paint {
    /// The short form of a hash.
    pub(in crate::cli) fn hash(self, hash: EventHash) -> String {
        self.with(HASH, hash.short())
    }

    /// A step's hash, what it is, and where its content was kept, what it was about.
    pub(in crate::cli) fn step(self, step: &Step) -> Result<String> {
        Ok(format!("{}  {}", self.hash(step.hash()), self.headline(step)?))
    }

    /// Like [`Paint::step`], with the state in a column after the hash.
    pub(in crate::cli) fn step_with_state(self, step: &Step) -> Result<String> {
        let word = state_word(step.is_statement(), step.state());
        let state = self.state(step.state(), format_args!("{word:11}"));
        Ok(format!("{}  {state}  {}", self.hash(step.hash()), self.headline(step)?))
    }

    fn headline(self, step: &Step) -> Result<String> {
        let Headline { title, about } = step.headline()?;
        let gone = if step.is_live() { "" } else { " (no longer live)" };
        let about = about.map_or(String::new(), |about| format!("  {}", self.with(DIM, about)));
        Ok(format!("{title}{gone}{about}"))
    }

    /// Who gave a verdict, when and why, as in `judged failed by ...`.
    pub(in crate::cli) fn verdict(self, given: &RecordedVerdict) -> String {
        let by = given.signer.as_ref().map(|key| format!("{key} (signed)")).or(given.by.clone());
        let by = by.map_or(String::new(), |by| format!(" by {}", clip(&by, 120)));
        let reason =
            given.reason.as_ref().map_or(String::new(), |why| format!(": {}", clip(why, 200)));
        let (date, hash) = (given.timestamp.date(), self.hash(given.hash));
        format!("judged {}{by} on {date} (verdict {hash}){reason}", given.verdict)
    }
}
