//! What the history arms add to each package: all the past.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::Result;
use crate::review::evidence::{Artifact, Evidence};
use crate::review::ledger::AttemptState;
use crate::review::package::{Untrusted, preview};
use crate::session::executed_steps;

/// An earlier run, whole. Each map is by the names of files.
#[derive(Serialize)]
struct EarlierRun<'a> {
    run_id: &'a str,
    source: BTreeMap<&'a str, String>,
    input: BTreeMap<String, Value>,
    result: BTreeMap<String, Value>,
    stdout: String,
    stderr: String,
}

/// A repair that was planned, and what became of it.
#[derive(Serialize)]
struct EarlierRepair<'a> {
    repair_of: &'a str,
    patch: String,
    summary: String,
    outcome: AttemptState,
}

/// Every run before that of `pipeline`, and then every repair.
pub(super) fn history_before(evidence: &Evidence<'_>, pipeline: usize) -> Result<Vec<Untrusted>> {
    let (journal, survey) = (evidence.journal, evidence.survey);
    let started = survey.run(pipeline).map(|run| run.started);
    let enclosing = journal.graph().enclosing();
    let whole = |files: Vec<Artifact>| -> Result<BTreeMap<_, _>> {
        files
            .iter()
            .map(|file| Ok((file.name.clone(), preview(&evidence.datum(file)?, usize::MAX).value)))
            .collect()
    };
    let mut history = Vec::new();
    for run in survey.runs.iter().filter(|run| Some(run.started) < started) {
        let steps = executed_steps(&journal.session, &survey.runs, run);
        let printed = |stream| {
            let top_steps = run.steps.iter().filter(|step| enclosing[step.seq as usize].is_none());
            top_steps.map(|step| evidence.text(step.seq, stream)).collect::<Result<String>>()
        };
        let sources = run
            .sources
            .iter()
            .map(|module| Ok((module.path.as_str(), journal.text(Some(module.text))?)));
        history.push(json!(EarlierRun {
            run_id: &run.id,
            source: sources.collect::<Result<_>>()?,
            input: whole(evidence.files_read(&steps)?)?,
            result: whole(evidence.files_written(&steps)?)?,
            stdout: printed("stdout")?,
            stderr: printed("stderr")?,
        }));
    }
    for attempt in &journal.ledger.attempts {
        history.push(json!(EarlierRepair {
            repair_of: &attempt.name,
            patch: journal.text(attempt.patch)?,
            summary: journal.text(attempt.summary)?,
            outcome: attempt.state,
        }));
    }
    Ok(history.into_iter().map(Untrusted::new).collect())
}
