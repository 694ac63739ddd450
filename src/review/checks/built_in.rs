//! The checks that every stage gets. They can flag a stage, and never trust one.

use super::baseline::Baseline;
use super::spec::BuiltIn;
use super::{Finding, Status};
use crate::error::Result;
use crate::event::{Kind, Outcome};
use crate::fold::Seq;
use crate::review::evidence::{Artifact, Evidence, Role};
use crate::review::survey::Stage;
use crate::value::Datum;

/// With other inputs, rows are in doubt once they have grown or shrunk this much more than those did.
const DRIFT: f64 = 2.0;

pub(super) fn run(
    evidence: &Evidence<'_>,
    stage: &Stage,
    baseline: &Baseline,
    allowed: &[BuiltIn],
) -> Result<Vec<Finding>> {
    let graph = evidence.journal.graph();
    if graph.outcome(stage.root) == Some(Outcome::Failed) {
        let is_allowed =
            |it: &Finding| it.status == Status::Flagged && allowed.contains(&BuiltIn::Exception);
        return Ok(exception(evidence, stage)?.into_iter().filter(|it| !is_allowed(it)).collect());
    }
    let mut findings = Vec::new();
    let steps = evidence.survey.all_inside(stage);
    let outputs = if graph.kind(stage.root) == Kind::StepCaptured {
        evidence.outputs(stage.root, &steps)?
    } else {
        Vec::new()
    };
    for output in outputs {
        let (data, partner) = (evidence.datum(&output)?, baseline.partner(stage.root));
        let earlier = match output.role {
            Role::Wrote => evidence
                .files(&baseline.steps, Role::Wrote)?
                .into_iter()
                .find(|it| it.name == output.name),
            _ => partner.map(|it| evidence.result(it.0)).transpose()?.flatten(),
        };
        let earlier = earlier.map(|it| evidence.datum(&it)).transpose()?;
        let mut flag = |check, rule: &str, detail: String| {
            let finding = Finding { rule: rule.into(), status: Status::Flagged, detail };
            findings.extend((!allowed.contains(&check)).then_some(finding));
        };
        let name = if output.role == Role::Wrote { &output.name } else { "its result" };
        let (rows, rows_before) = (data.len(), earlier.as_ref().and_then(Datum::len));
        if rows == Some(0) && rows_before != Some(0) {
            flag(BuiltIn::Empty, "empty output", format!("{name} is empty"));
        } else if let (Some(now), Some(before), Some((partner, is_fed_alike)), false) =
            (rows, rows_before, partner, matches!(data, Datum::Text(_)))
        {
            let growth = ratio(now, before);
            let has_drifted = |ratio: f64| ratio >= DRIFT || ratio <= 1.0 / DRIFT;
            let is_odd = match is_fed_alike {
                true => now != before,
                false => {
                    has_drifted(growth)
                        && has_drifted(
                            growth
                                / ratio(
                                    rows_in(evidence, stage.root)?,
                                    rows_in(evidence, partner)?,
                                ),
                        )
                }
            };
            if is_odd {
                let rule = if now > before { "rows multiplied" } else { "rows lost" };
                flag(
                    BuiltIn::RowDrift,
                    rule,
                    format!("{name} has {now} rows, and had {before} in the last trusted run"),
                );
            }
        }
        let mut emptied = null_columns(&data);
        if !emptied.is_empty() {
            let inputs = inputs(evidence, &steps)?
                .iter()
                .map(|it| evidence.datum(it))
                .collect::<Result<Vec<_>>>()?;
            let known: Vec<_> =
                earlier.map_or(inputs, |it| vec![it]).iter().flat_map(null_columns).collect();
            emptied.retain(|column| !known.contains(column));
        }
        for column in emptied {
            flag(
                BuiltIn::NullColumn,
                "column gone all null",
                format!("in {name}, every `{column}` is missing"),
            );
        }
    }
    Ok(findings)
}

/// An exception that ended the run fails its stage. One that was handled is only in doubt, and so
/// is a tool call that its agent never got to work.
fn exception(evidence: &Evidence<'_>, stage: &Stage) -> Result<Option<Finding>> {
    let (graph, root) = (evidence.journal.graph(), stage.root);
    let is_mended = |later: Seq| {
        let is_retry =
            graph.name(later) == graph.name(root) && graph.agent(later) == graph.agent(root);
        is_retry && graph.outcome(later) == Some(Outcome::Succeeded)
    };
    let status = match evidence.survey.run(stage.pipeline) {
        Some(run)
            if !run.succeeded
                && evidence.survey.stages_in(stage.pipeline).all(|it| {
                    it.root <= root || graph.outcome(it.root) == Some(Outcome::Failed)
                }) =>
        {
            Status::Failed
        }
        None if graph.kind(root) != Kind::StepCaptured && (root..graph.len()).any(is_mended) => {
            return Ok(None);
        }
        _ => Status::Flagged,
    };
    let (error, data) = (evidence.text(root, "error")?, &evidence.step(root)?.data);
    let detail = error.lines().next().or(data["error_type"].as_str()).or(data["status"].as_str());
    Ok(Some(Finding {
        rule: "exception".into(),
        status,
        detail: detail.unwrap_or("it failed").into(),
    }))
}

fn ratio(now: usize, before: usize) -> f64 {
    now.max(1) as f64 / before.max(1) as f64
}

fn inputs(evidence: &Evidence<'_>, steps: &[Seq]) -> Result<Vec<Artifact>> {
    let mut inputs = evidence.files(steps, Role::Read)?;
    for step in evidence.survey.inputs(evidence.journal.graph(), steps, false) {
        inputs.extend(evidence.result(step)?);
    }
    Ok(inputs)
}

/// The rows of a call's arguments, and of the files that it or its parts read.
fn rows_in(evidence: &Evidence<'_>, step: Seq) -> Result<usize> {
    let details = evidence.step(step)?;
    let arguments =
        details.data["inputs"].as_array().into_iter().flatten().filter(|it| it["type"] != "str");
    let mut rows =
        arguments.filter_map(|it| it["shape"][0].as_u64()).fold(0, u64::saturating_add) as usize;
    let steps: Vec<_> = evidence.journal.graph().parts(step).chain([step]).collect();
    for file in evidence.files(&steps, Role::Read)? {
        rows = rows.saturating_add(evidence.datum(&file)?.len().unwrap_or(0));
    }
    Ok(rows)
}

fn null_columns(data: &Datum) -> Vec<String> {
    let table = matches!(data, Datum::Table(_) | Datum::List(_)).then(|| data.table()).flatten();
    let columns = table.iter().filter(|it| it.rows > 1).flat_map(|it| &it.columns);
    columns
        .filter(|it| it.1.iter().all(|cell| *cell == Datum::Null))
        .map(|it| it.0.to_string())
        .collect()
}
