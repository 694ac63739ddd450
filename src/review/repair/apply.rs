//! `--apply`: makes the repaired copy the user's.

use std::fs;

use serde_json::json;

use super::overlay::{Overlay, replace};
use super::workspace::starts_processes;
use crate::error::Result;
use crate::event::Known;
use crate::review::controller::ReviewLoop;
use crate::review::ledger::FILES_APPLIED;
use crate::review::report::ReviewReport;
use crate::session::Run;

impl ReviewLoop<'_> {
    /// Writes the repaired sources, and what the runs in the copy wrote. An output is left alone if
    /// the user's holds something that no run has seen there.
    pub(in crate::review) fn apply(&mut self, report: &mut ReviewReport) -> Result<()> {
        let (journal, root) = (&self.journal, &self.plan.root);
        let runs = Run::all(&journal.view)?;
        let overlay = Overlay::of(journal, self.plan, &runs)?;
        if overlay.sources.is_empty() {
            return Ok(());
        }
        self.require_local(&runs)?;
        report.problems.clear();
        for (name, text) in &overlay.sources {
            replace(&root.join(name), Some(text.as_bytes()))?;
            report.applied.push(name.clone());
        }
        for (name, (known, _)) in &overlay.outputs {
            let bytes = if let Known::As(item) = known {
                journal.content.borrow_mut().exact(item)?.ok()
            } else {
                None
            };
            let own = fs::read(root.join(name)).ok();
            let mut is_seen = own.is_none();
            for known in overlay.seen.get(name).into_iter().flatten() {
                if let (Known::As(item), Some(own), false) = (known, &own, is_seen) {
                    is_seen = journal.is_item(item, own)?;
                }
            }
            if bytes.is_none() && !matches!(known, Known::Absent) {
                report.problems.push(format!("{name} is not in the log exactly, so it is as it was: run the pipeline to renew it"));
            } else if own != bytes && !is_seen {
                report.problems.push(format!("{name} holds what no run left there, so it is as it was: run the pipeline to renew it"));
            } else if own != bytes {
                replace(&root.join(name), bytes.as_deref())?;
                report.applied.push(name.clone());
                report.warnings.extend(bytes.is_none().then(|| format!("{name} is removed, as the repaired run does not leave it; the log has what it held")));
            }
        }
        for run in Run::latest(runs.iter())
            .into_iter()
            .filter(|it| starts_processes(journal, it) && it.started > journal.ledger.applied)
        {
            let name = run.name.as_deref().unwrap_or_default();
            report.warnings.push(format!("{name} started a process in the copy; what that wrote is not in the log, so run the pipeline to renew it"));
        }
        report.trusted = report.problems.is_empty();
        report.unapplied.clear();
        let sources: Vec<_> = overlay.sources.keys().collect();
        self.journal
            .write(
                FILES_APPLIED,
                json!({ "sources": sources, "files": report.applied.len() }),
                Vec::new(),
            )
            .map(drop)
    }
}
