//! What the experiment's other arms send in place of a selection: all the source, and all the past.

use serde_json::{Map, Value, json};

use super::present::preview;
use super::{Builder, Captured, Shown};
use crate::error::Result;
use crate::review::evidence::Role;
use crate::session::really_ran;
use crate::value::Datum;

impl Builder<'_> {
    pub(super) fn sources(&mut self) -> Result<Vec<Shown>> {
        let (journal, run) = (self.evidence.journal, self.evidence.survey.run(self.focus.pipeline));
        let mut shown = Vec::new();
        for (path, item) in run.iter().flat_map(|run| &run.sources) {
            let text = Datum::Text(journal.text(Some(*item))?.into());
            shown.push(self.show_data(format!("source:{path}"), text, usize::MAX));
        }
        Ok(shown)
    }

    /// Every earlier run with its sources, inputs, results and logs, and every repair.
    pub(super) fn history(&self) -> Result<Vec<Captured>> {
        let (evidence, journal, survey) =
            (self.evidence, self.evidence.journal, self.evidence.survey);
        let started = survey.run(self.focus.pipeline).map(|run| run.started);
        let (mut history, enclosing) = (Vec::new(), journal.graph().enclosing());
        for run in survey.runs.iter().filter(|run| Some(run.started) < started) {
            let steps = really_ran(&journal.view, &survey.runs, run);
            let files = |role| {
                let file = |it: crate::review::evidence::Artifact| {
                    Ok((it.name.clone(), preview(&evidence.datum(&it)?, usize::MAX).value))
                };
                evidence.files(&steps, role)?.into_iter().map(file).collect::<Result<Map<_, _>>>()
            };
            let stream = |name| {
                let top = run.steps.iter().filter(|it| enclosing[it.seq as usize].is_none());
                top.map(|it| evidence.text(it.seq, name)).collect::<Result<String>>()
            };
            let source = |(path, item): &(String, _)| {
                Ok((path.clone(), Value::from(journal.text(Some(*item))?)))
            };
            history.push(json!({
                "run_id": run.id,
                "source": run.sources.iter().map(source).collect::<Result<Map<_, _>>>()?,
                "input": files(Role::Read)?,
                "result": files(Role::Wrote)?,
                "stdout": stream("stdout")?,
                "stderr": stream("stderr")?,
            }));
        }
        for attempt in &journal.ledger.attempts {
            history.push(json!({
                "repair_of": attempt.name,
                "patch": journal.text(attempt.patch)?,
                "summary": journal.text(attempt.summary)?,
                "outcome": attempt.fate,
            }));
        }
        Ok(history.into_iter().map(Captured::of).collect())
    }
}
