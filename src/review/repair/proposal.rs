//! A proposed repair: taking one from the user's patches, and recording one as the next attempt.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::python::syntax_problem;
use super::runner::recorded_launch;
use super::target::RepairTarget;
use crate::error::Result;
use crate::event::Command;
use crate::event::own::RepairPlanned;
use crate::review::files::{Overlay, unmask};
use crate::review::journal::Journal;
use crate::review::ledger::Attempt;
use crate::review::options::{Progress, ReviewOptions};
use crate::review::patch::{Patch, Sources};
use crate::review::plan::Plan;
use crate::review::survey::Survey;
use crate::run::interpreter;
use crate::session::free_name;
use crate::unified_diff::hunks;

/// A target, with all that is needed to propose a repair for it.
pub(in crate::review) struct RepairSite<'a> {
    pub(in crate::review) survey: &'a Survey<'a>,
    pub(in crate::review) plan: &'a Plan,
    pub(in crate::review) options: &'a ReviewOptions,
    /// What [`loaded_sources`] gave.
    pub(in crate::review) sources: &'a Sources,
    pub(in crate::review) target: &'a RepairTarget,
}

impl RepairSite<'_> {
    /// The interpreter that the target's pipeline runs with.
    pub(super) fn python(&self, journal: &Journal<'_>) -> Result<PathBuf> {
        let recorded = match &self.survey.pipelines[self.target.pipeline].command {
            Some(command) => recorded_launch(journal, &self.survey.runs, command, self.options)?,
            None => None,
        };
        Ok(recorded
            .map_or_else(|| interpreter(self.options.python.clone()), |recorded| recorded.python))
    }
}

/// New text for some sources.
pub(in crate::review) struct Proposal {
    pub(super) sources: Sources,
    pub(super) by: String,
    pub(super) summary: String,
    /// The user's own patch, if it came from one.
    pub(super) given_patch: Option<String>,
}

/// The exact text of each source that is still as its last run loaded it.
pub(in crate::review) fn loaded_sources(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    plan: &Plan,
) -> Result<Sources> {
    let overlay = Overlay::of(journal, plan, &survey.runs)?;
    let mut runs: Vec<_> =
        (0..survey.pipelines.len()).filter_map(|pipeline| survey.run(pipeline)).collect();
    runs.sort_by_key(|run| run.started);
    let last_loaded: BTreeMap<_, _> = runs
        .into_iter()
        .flat_map(|run| &run.sources)
        .map(|module| (&module.path, &module.text))
        .collect();
    let mut sources = Sources::new();
    for (name, item) in last_loaded {
        if let Some(text) = overlay.source_if_unchanged(journal, plan, name, item)? {
            sources.insert(name.clone(), text);
        }
    }
    Ok(sources)
}

/// The first of the user's patches that has not been tried and applies; one for the target's file first.
///
/// Adds to `problems` why none applies, and whether the target's file is past repairing.
pub(in crate::review) fn next_patch(
    journal: &Journal<'_>,
    site: &RepairSite<'_>,
    problems: &mut Vec<String>,
) -> Result<Option<Proposal>> {
    let mut proposals = Vec::new();
    let mut refusals = Vec::new();
    for patch in &site.options.patches {
        if has_been_tried(journal, site.survey, patch)? {
            continue;
        }
        match apply_patch(journal, site, patch)? {
            Ok(sources) => proposals.push(Proposal {
                sources,
                by: format!("patch:{}", patch.name),
                summary: patch.preamble(),
                given_patch: Some(patch.text.clone()),
            }),
            Err(problem) => refusals.push(format!("{} does not apply: {problem}", patch.name)),
        }
    }
    if proposals.is_empty() {
        problems.extend(refusals);
    }
    let file = &site.target.file;
    if !site.sources.contains_key(file) {
        problems.push(format!("{file} has changed since it ran, or is not UTF-8, so it is not repaired; `agentlog run` records it as it is now"));
    }
    Ok(proposals.into_iter().min_by_key(|proposal| !proposal.sources.contains_key(file)))
}

/// Whether this review has tried `patch`, or an earlier one did and the session still stands on it.
fn has_been_tried(journal: &Journal<'_>, survey: &Survey<'_>, patch: &Patch) -> Result<bool> {
    let ids = journal.ids_of(journal.payload("given", &patch.text)?.digest)?;
    let is_still_in_use = |attempt: &&Attempt| {
        survey.runs.iter().all(|run| run.in_copy || run.started < attempt.planned_at)
    };
    let ledger = &journal.ledger;
    let mut attempts =
        ledger.attempts_of_open_review().chain(ledger.unapplied_attempts().filter(is_still_in_use));
    Ok(attempts.any(|attempt| attempt.given_patch.is_some_and(|given| ids.contains(&given.id))))
}

/// The sources that `patch` changes; or why it does not apply, or its result cannot be used.
fn apply_patch(
    journal: &Journal<'_>,
    site: &RepairSite<'_>,
    patch: &Patch,
) -> Result<Result<Sources, String>> {
    let changed = match patch.apply(site.sources) {
        Ok(changed) => changed,
        Err(problem) => return Ok(Err(problem)),
    };
    let python = site.python(journal)?;
    for (name, text) in &changed {
        if let Some(problem) = syntax_problem(&python, text)? {
            return Ok(Err(format!("with it, {name} is wrong: {problem}")));
        }
        if unmask(&journal.mask(text), &site.sources[name], journal.masker()).as_ref() != Some(text)
        {
            return Ok(Err(format!(
                "it changes a line of {name} that looks like it holds a secret, which the log cannot keep"
            )));
        }
    }
    Ok(Ok(changed))
}

/// Records `proposal` as a repair that is to be tried in a new fork.
pub(in crate::review) fn record_plan(
    journal: &mut Journal<'_>,
    site: &RepairSite<'_>,
    proposal: Proposal,
    scope: Option<&[Command]>,
    progress: Progress<'_>,
) -> Result<()> {
    let mut content = vec![journal.payload("summary", proposal.summary)?];
    let mut patch = String::new();
    for (number, (name, text)) in proposal.sources.iter().enumerate() {
        let before = journal.payload(&format!("before:{number}"), &site.sources[name])?;
        let after = journal.payload(&format!("after:{number}"), text)?;
        let hunks =
            hunks(&String::from_utf8_lossy(&before.bytes), &String::from_utf8_lossy(&after.bytes));
        patch += &format!("--- a/{0}\n+++ b/{0}\n{hunks}", name.trim_start_matches('/'));
        // What is marked as this store's is the new text, as the event has no hash until it is written.
        journal.store.mark_local(&after.digest.0)?;
        content.extend([before, after]);
    }
    content.push(journal.payload("patch", patch)?);
    if let Some(given) = proposal.given_patch {
        content.push(journal.payload("given", given)?);
    }
    if let Some(commands) = scope {
        content.push(journal.payload("scope", json!(commands).to_string())?);
    }
    let planned = RepairPlanned {
        fork: free_name(journal.store, journal.session_id(), "fork")?,
        step: journal.graph().hash(site.target.step),
        name: site.target.name.clone(),
        by: proposal.by,
        files: proposal.sources.into_keys().collect(),
    };
    progress(&format!("repairing {} in {}, by {}", planned.name, planned.fork, planned.by));
    journal.record(&planned, content).map(drop)
}
