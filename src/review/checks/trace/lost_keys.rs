//! Follows the gaps that a join left to the step that dropped the rows which it looked for.

use foldhash::HashSet;

use super::columns::Column;
use super::symptom::Rule;
use super::trail::{Culprit, TrailStep};
use crate::analysis::{CellKey, StepValue};
use crate::error::{Result, excerpt};
use crate::fold::Seq;
use crate::review::evidence::Evidence;
use crate::text::counted;

/// How many steps before a join are searched for the keys.
const MAX_STEPS: usize = 50;

/// If the missing values of `origin` are in rows whose keys a look-up table lacks, the step that took
/// those keys and did not pass them on.
pub(super) fn step_that_lost_keys(
    evidence: &Evidence<'_>,
    origin: &TrailStep,
) -> Result<Option<Culprit>> {
    let (dataflow, symptom) = (&evidence.dataflow, &origin.symptom);
    let Some(column) = symptom.column().filter(|_| matches!(symptom.rule, Rule::Present)) else {
        return Ok(None);
    };
    let rows_with_gaps = symptom.wrong_rows(column);
    for input in dataflow.inputs(origin.step)?.values {
        for look_up in dataflow.tables(&input)?.iter().filter(|it| it.column(column.name).is_some())
        {
            for key in Column::all(&symptom.table).filter(|key| key.name != column.name) {
                let Some(known) = Column::named(look_up, key.name).map(Column::values) else {
                    continue;
                };
                let wanted: HashSet<_> = rows_with_gaps
                    .iter()
                    .map(|row| CellKey::ignoring_type(&key.cells[*row]))
                    .collect();
                if wanted.is_disjoint(&known)
                    && let Some(step) = last_to_take(evidence, &input, key.name, &wanted)?
                {
                    let (values, join) = (
                        counted(wanted.len(), "value"),
                        evidence.journal.graph().name(origin.step),
                    );
                    let reason = format!(
                        "this step drops {values} of `{}` that {join} then looks for, so that {symptom}",
                        excerpt(key.name)
                    );
                    return Ok(Some(Culprit { step, reason }));
                }
            }
        }
    }
    Ok(None)
}

/// The last step on the way to `value` that took a table whose column `key` had all of `wanted`.
fn last_to_take(
    evidence: &Evidence<'_>,
    value: &StepValue,
    key: &str,
    wanted: &HashSet<CellKey<'_>>,
) -> Result<Option<Seq>> {
    let mut producer = value.producer;
    for _ in 0..MAX_STEPS {
        let Some(step) = producer.take().map(|step| evidence.survey.original(step)) else { break };
        for input in evidence.dataflow.inputs(step)?.values {
            for table in evidence.dataflow.tables(&input)? {
                let Some(keys) = Column::named(&table, key).map(Column::values) else { continue };
                if wanted.iter().all(|key| keys.contains(key)) {
                    return Ok(Some(step));
                }
                producer = producer.or(input.producer);
            }
        }
    }
    Ok(None)
}
