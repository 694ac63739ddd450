//! What an experiment measured.

use serde::Serialize;

use super::arm::Arm;
use crate::event::SessionId;
use crate::event::own::ReviewCost;

/// What each arm cost and achieved.
#[derive(Serialize)]
pub(crate) struct ExperimentResults {
    /// The capture.
    pub(crate) session_id: SessionId,
    /// The judge's name.
    pub(crate) judge: String,
    /// How many units the judge does not trust in the capture itself. Null if it gave no answer.
    pub(crate) not_trusted_at_start: Option<usize>,
    pub(crate) arms: Vec<ArmResult>,
}

/// The trials of one arm, and their totals.
#[derive(Serialize)]
pub(crate) struct ArmResult {
    pub(crate) arm: Arm,
    pub(crate) input_tokens: Spread,
    pub(crate) bytes_sent: Spread,
    /// Its mean input tokens over those of `semantic_only`, if that arm ran.
    pub(crate) relative_to_semantic: Option<f64>,
    /// Null if the judge gave no answer for some trial.
    pub(crate) not_trusted: Option<Spread>,
    pub(crate) effective_repairs: usize,
    pub(crate) repairs: usize,
    pub(crate) trials: Vec<Trial>,
}

/// One run of the review loop under one arm.
#[derive(Serialize)]
pub(crate) struct Trial {
    /// Where it ended.
    pub(crate) session_id: SessionId,
    pub(crate) spent: ReviewCost,
    /// How many units the judge does not trust there. Null if it gave no answer.
    pub(crate) not_trusted: Option<usize>,
    /// The repairs after which the judge trusted more.
    pub(crate) effective_repairs: usize,
    /// All that were tried.
    pub(crate) repairs: usize,
}

/// How one figure varied over the trials.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Spread {
    pub(crate) mean: f64,
    /// The sample standard deviation; 0 for one trial.
    pub(crate) deviation: f64,
    pub(crate) min: f64,
    pub(crate) max: f64,
}

impl Spread {
    fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count.max(1.0);
        let variance =
            values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0);
        Self {
            mean,
            deviation: variance.sqrt(),
            min: values.iter().copied().reduce(f64::min).unwrap_or(0.0),
            max: values.iter().copied().reduce(f64::max).unwrap_or(0.0),
        }
    }
}

impl ArmResult {
    pub(super) fn of(arm: Arm, trials: Vec<Trial>) -> Self {
        let spread = |figure: fn(&Trial) -> u64| {
            Spread::of(&trials.iter().map(|trial| figure(trial) as f64).collect::<Vec<_>>())
        };
        let not_trusted: Option<Vec<_>> =
            trials.iter().map(|trial| Some(trial.not_trusted? as f64)).collect();
        Self {
            arm,
            input_tokens: spread(|trial| trial.spent.input_tokens),
            bytes_sent: spread(|trial| trial.spent.bytes_sent),
            relative_to_semantic: None,
            not_trusted: not_trusted.as_deref().map(Spread::of),
            effective_repairs: trials.iter().map(|trial| trial.effective_repairs).sum(),
            repairs: trials.iter().map(|trial| trial.repairs).sum(),
            trials,
        }
    }
}

/// Fills in `relative_to_semantic`, if that arm ran and used any tokens.
pub(super) fn compare_with_semantic(results: &mut [ArmResult]) {
    let semantic = results.iter().find(|result| result.arm == Arm::SemanticOnly);
    let base = semantic.map(|result| result.input_tokens.mean).filter(|tokens| *tokens > 0.0);
    for result in results {
        result.relative_to_semantic = base.map(|base| result.input_tokens.mean / base);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_is_that_of_a_sample() {
        assert_eq!(
            Spread::of(&[2.0, 4.0, 6.0]),
            Spread { mean: 4.0, deviation: 2.0, min: 2.0, max: 6.0 }
        );
        assert_eq!(Spread::of(&[3.0]), Spread { mean: 3.0, deviation: 0.0, min: 3.0, max: 3.0 });
    }
}
