//! The warnings about tables that a review shows. They give no verdict.

use super::matching::checks_for;
use super::verdicts::may_judge;
use crate::analysis::{DataWarning, DataWarningKind, data_warnings};
use crate::error::Result;
use crate::review::evidence::Evidence;
use crate::review::plan::{BuiltInCheck, Check, Plan};
use crate::review::survey::Stage;

/// Whether `check` says that what `warning` is about is intended.
fn allows(check: &Check, warning: &DataWarning) -> bool {
    let built_in = match warning.kind {
        DataWarningKind::JoinAddsRows => BuiltInCheck::JoinAddsRows,
        DataWarningKind::KeyRepeats => BuiltInCheck::KeyRepeats,
        DataWarningKind::NewMissing => BuiltInCheck::NewMissing,
    };
    let is_nullable = warning.column.as_ref().is_some_and(|column| check.nullable.contains(column));
    check.allow.contains(&built_in) || (built_in == BuiltInCheck::NewMissing && is_nullable)
}

/// The text of each of `warnings` that no check of `stage` allows.
fn not_allowed(
    evidence: &Evidence<'_>,
    plan: &Plan,
    stage: Option<&Stage>,
    warnings: Vec<DataWarning>,
) -> Result<Vec<String>> {
    let checks =
        stage.map(|stage| checks_for(evidence, plan, stage)).transpose()?.unwrap_or_default();
    let is_kept = |warning: &DataWarning| !checks.iter().any(|check| allows(check, warning));
    Ok(warnings.into_iter().filter(is_kept).map(|warning| warning.text).collect())
}

/// The warnings of one stage.
pub(super) fn warnings_of(
    evidence: &Evidence<'_>,
    plan: &Plan,
    stage: &Stage,
) -> Result<Vec<String>> {
    not_allowed(evidence, plan, Some(stage), evidence.dataflow.warnings(stage.root)?)
}

/// A line for each warning of the reviewed stages and statements, unless a person or a model has judged them.
pub(in crate::review) fn warnings_about_data(
    evidence: &Evidence<'_>,
    plan: &Plan,
) -> Result<Vec<String>> {
    let (journal, survey) = (evidence.journal, evidence.survey);
    let mut lines = Vec::new();
    for (step, warnings) in data_warnings(&journal.session, &journal.trust, &evidence.dataflow)? {
        let step = survey.original(step);
        if survey.pipeline_of(step).is_some() && may_judge(journal, step) {
            let texts = not_allowed(evidence, plan, survey.stage_of(step), warnings)?;
            lines.extend(
                texts.iter().map(|text| format!("in {}, {text}", journal.graph().name(step))),
            );
        }
    }
    Ok(lines)
}
