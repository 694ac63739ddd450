//! The checks that every stage gets. They can flag a stage, and never trust one.

use super::baseline::{Baseline, Counterpart};
use super::findings::{CheckStatus, Finding};
use crate::error::Result;
use crate::event::{Kind, Outcome};
use crate::fold::Seq;
use crate::review::evidence::{Artifact, ArtifactRole, Evidence};
use crate::review::plan::BuiltInCheck;
use crate::review::survey::Stage;
use crate::value::Datum;

/// With other inputs, rows are in doubt once they have grown or shrunk this much more than those did.
const MAX_DRIFT: f64 = 2.0;

/// Runs the built-in checks on a stage, but for those that the plan says to `allow`.
pub(super) fn run_built_in_checks(
    evidence: &Evidence<'_>,
    stage: &Stage,
    baseline: &Baseline,
    allowed: &[BuiltInCheck],
) -> Result<Vec<Finding>> {
    let graph = evidence.journal.graph();
    if graph.outcome(stage.root) == Some(Outcome::Failed) {
        let is_allowed = |finding: &Finding| {
            finding.status == CheckStatus::Flagged && allowed.contains(&BuiltInCheck::Exception)
        };
        return Ok(Vec::from_iter(
            exception(evidence, stage)?.filter(|finding| !is_allowed(finding)),
        ));
    }
    if graph.kind(stage.root) != Kind::StepCaptured {
        return Ok(Vec::new());
    }
    let mut findings = Vec::new();
    let mut flag = |check, rule: &str, detail: String| {
        if !allowed.contains(&check) {
            findings.push(Finding { rule: rule.into(), status: CheckStatus::Flagged, detail });
        }
    };
    let steps = evidence.survey.all_inside(stage);
    let counterpart = baseline.counterpart(stage.root);
    for output in evidence.outputs(stage.root, &steps)? {
        let name =
            if output.role == ArtifactRole::FileWritten { &output.name } else { "its result" };
        let data = evidence.datum(&output)?;
        let trusted_data = in_trusted_run(evidence, baseline, counterpart, &output)?;
        let (rows, rows_before) = (data.len(), trusted_data.as_ref().and_then(Datum::len));
        if rows == Some(0) && rows_before != Some(0) {
            flag(BuiltInCheck::Empty, "empty output", format!("{name} is empty"));
        } else if let (Some(now), Some(before), Some(counterpart)) =
            (rows, rows_before, counterpart)
            && !matches!(data, Datum::Text(_))
            && have_rows_drifted(evidence, stage.root, counterpart, now, before)?
        {
            let rule = if now > before { "rows multiplied" } else { "rows lost" };
            flag(
                BuiltInCheck::RowDrift,
                rule,
                format!("{name} has {now} rows, and had {before} in the last trusted run"),
            );
        }
        for column in newly_null_columns(evidence, &steps, &data, trusted_data.as_ref())? {
            flag(
                BuiltInCheck::NullColumn,
                "column gone all null",
                format!("in {name}, every `{column}` is missing"),
            );
        }
    }
    Ok(findings)
}

/// The finding for a stage that raised.
///
/// An exception that ended the run fails its stage. One that was handled is only in doubt, and so
/// is a tool call that its agent never got to work.
fn exception(evidence: &Evidence<'_>, stage: &Stage) -> Result<Option<Finding>> {
    let (graph, survey, root) = (evidence.journal.graph(), evidence.survey, stage.root);
    let is_good_retry = |later: Seq| {
        graph.name(later) == graph.name(root)
            && graph.agent(later) == graph.agent(root)
            && graph.outcome(later) == Some(Outcome::Succeeded)
    };
    let has_no_good_stage_after = || {
        let mut later = survey.stages_in(stage.pipeline).filter(|other| other.root > root);
        later.all(|other| graph.outcome(other.root) == Some(Outcome::Failed))
    };
    let status = match survey.run(stage.pipeline) {
        Some(run) if !run.succeeded && has_no_good_stage_after() => CheckStatus::Failed,
        None if graph.kind(root) != Kind::StepCaptured
            && (root..graph.len()).any(is_good_retry) =>
        {
            return Ok(None);
        }
        _ => CheckStatus::Flagged,
    };
    let error = evidence.text(root, "error")?;
    let data = &evidence.step(root)?.data;
    let detail = error.lines().next().or(data["error_type"].as_str()).or(data["status"].as_str());
    Ok(Some(Finding {
        rule: "exception".into(),
        status,
        detail: detail.unwrap_or("it failed").into(),
    }))
}

/// What `output` was in the last trusted run: the same file, or the result of the counterpart.
fn in_trusted_run(
    evidence: &Evidence<'_>,
    baseline: &Baseline,
    counterpart: Option<&Counterpart>,
    output: &Artifact,
) -> Result<Option<Datum>> {
    let artifact = match counterpart {
        _ if output.role == ArtifactRole::FileWritten => evidence
            .files_written(&baseline.steps)?
            .into_iter()
            .find(|file| file.name == output.name),
        Some(counterpart) => evidence.result(counterpart.step)?,
        None => None,
    };
    artifact.map(|artifact| evidence.datum(&artifact)).transpose()
}

/// Whether an output that had `before` rows and has `now` changed by more than its inputs explain.
fn have_rows_drifted(
    evidence: &Evidence<'_>,
    root: Seq,
    counterpart: &Counterpart,
    now: usize,
    before: usize,
) -> Result<bool> {
    if counterpart.had_same_data() {
        return Ok(now != before);
    }
    let ratio = |now: usize, before: usize| now.max(1) as f64 / before.max(1) as f64;
    let is_large = |ratio: f64| ratio >= MAX_DRIFT || ratio <= 1.0 / MAX_DRIFT;
    let growth = ratio(now, before);
    if !is_large(growth) {
        return Ok(false);
    }
    let input_growth = ratio(input_rows(evidence, root)?, input_rows(evidence, counterpart.step)?);
    Ok(is_large(growth / input_growth))
}

/// The rows of a call's arguments, and of the files that it or its parts read.
fn input_rows(evidence: &Evidence<'_>, step: Seq) -> Result<usize> {
    let details = evidence.step(step)?;
    let arguments = details.list("inputs").iter().filter(|argument| argument["type"] != "str");
    let mut rows = arguments
        .filter_map(|argument| argument["shape"][0].as_u64())
        .fold(0, u64::saturating_add) as usize;
    let steps: Vec<_> = evidence.journal.graph().parts(step).chain([step]).collect();
    for file in evidence.files_read(&steps)? {
        rows = rows.saturating_add(evidence.datum(&file)?.len().unwrap_or(0));
    }
    Ok(rows)
}

/// The columns of `data` that are all null, and were not so in the last trusted run; or with no
/// such run, in the inputs of `steps`.
fn newly_null_columns(
    evidence: &Evidence<'_>,
    steps: &[Seq],
    data: &Datum,
    trusted_data: Option<&Datum>,
) -> Result<Vec<String>> {
    let mut columns = null_columns(data);
    if columns.is_empty() {
        return Ok(columns);
    }
    let null_before = match trusted_data {
        Some(trusted_data) => null_columns(trusted_data),
        None => input_data(evidence, steps)?.iter().flat_map(null_columns).collect(),
    };
    columns.retain(|column| !null_before.contains(column));
    Ok(columns)
}

/// The files that `steps` read, and the results that they used.
fn input_data(evidence: &Evidence<'_>, steps: &[Seq]) -> Result<Vec<Datum>> {
    let mut inputs = evidence.files_read(steps)?;
    for step in evidence.survey.inputs(evidence.journal.graph(), steps) {
        inputs.extend(evidence.result(step)?);
    }
    inputs.iter().map(|input| evidence.datum(input)).collect()
}

/// The columns that have no value, in a table of two rows or more.
fn null_columns(data: &Datum) -> Vec<String> {
    let table = matches!(data, Datum::Table(_) | Datum::List(_)).then(|| data.table()).flatten();
    let Some(table) = table.filter(|table| table.rows > 1) else { return Vec::new() };
    let null =
        table.columns.iter().filter(|(_, cells)| cells.iter().all(|cell| *cell == Datum::Null));
    null.map(|(name, _)| name.to_string()).collect()
}
