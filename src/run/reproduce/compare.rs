//! Decides whether a replay gave what its run recorded, and finds the first place where it did not.

use serde::{Serialize, Serializer};

use super::collector::ReplayedSteps;
use crate::analysis::{ChangedStep, StepOutputs, UnpairedStep};
use crate::checkout::{LeftOutFile, WrittenFiles};
use crate::error::Result;
use crate::fold::{ComparableStep, Comparison, StepPair};
use crate::run::protocol::{SIGNAL_EXIT_BASE, ScriptExit};
use crate::session::{OpenSession, Run};
use crate::store::Content;

/// The result of executing one recorded run again.
#[derive(Serialize)]
pub(crate) struct Reproduction {
    pub(crate) run_id: String,
    pub(crate) reproduced: bool,
    /// How many steps were compared.
    pub(crate) compared: usize,
    /// How many recorded steps had no counterpart, whether or not one was required.
    pub(crate) not_compared: usize,
    /// The first step whose outputs differ.
    pub(crate) first_difference: Option<ChangedStep>,
    /// The first recorded step that did not happen again.
    pub(crate) missing: Option<UnpairedStep>,
    /// The first step of the replay that the record lacks.
    pub(crate) extra: Option<UnpairedStep>,
    pub(crate) exit_codes: ExitCodes,
    /// The inputs that could not be put in the scratch folder. In JSON each is `[path, reason]`.
    #[serde(serialize_with = "serialize_as_pairs")]
    pub(crate) left_out: Vec<LeftOutFile>,
    /// The names of the sources and inputs that were used with a secret masked in them.
    pub(crate) masked: Vec<String>,
    /// What went wrong in capturing the replay.
    pub(crate) faults: Vec<String>,
}

/// How a run and its replay ended. In JSON it is `[recorded, replayed]`.
#[derive(Clone, Copy)]
pub(crate) struct ExitCodes {
    /// `None` if the run's end is not in the log.
    pub(crate) recorded: Option<i64>,
    pub(crate) replayed: i64,
}

impl Serialize for ExitCodes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.recorded, self.replayed).serialize(serializer)
    }
}

fn serialize_as_pairs<S: Serializer>(
    files: &[LeftOutFile],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(files.iter().map(|file| (&file.path, file.reason)))
}

/// The steps of a run, paired with those of its replay.
pub(super) struct RunComparison<'a> {
    run: &'a Run,
    recorded: &'a [ComparableStep],
    replayed: ReplayedSteps,
    pairing: Comparison,
    /// Whether the run was stopped, and so has no record of what it would have gone on to do.
    was_killed: bool,
    /// Whether the run reused any step, which shifts the calls that fall past their limit.
    has_reused: bool,
}

impl<'a> RunComparison<'a> {
    pub(super) fn new(
        run: &'a Run,
        recorded: &'a [ComparableStep],
        replayed: ReplayedSteps,
    ) -> Self {
        Self {
            run,
            recorded,
            pairing: Comparison::of(recorded, &replayed.steps),
            replayed,
            was_killed: run.finished.is_none() || run.exit_code >= Some(SIGNAL_EXIT_BASE.into()),
            has_reused: run.steps.iter().any(|step| step.reused),
        }
    }

    /// Gives the result of a replay that started from the files `inputs`, and ended as `exit` says.
    pub(super) fn conclude(
        mut self,
        session: &OpenSession,
        content: &mut Content,
        exit: ScriptExit,
        inputs: WrittenFiles,
    ) -> Result<Reproduction> {
        let first_difference = self.take_first_difference(session, content)?;
        let missing = self.first_required(self.recorded, &self.pairing.only_before);
        let extra = self.first_required(&self.replayed.steps, &self.pairing.only_after);
        let extra = extra.filter(|_| !self.was_killed);
        let exit_codes =
            ExitCodes { recorded: self.run.exit_code, replayed: exit.exit_code.into() };
        let reproduced = first_difference.is_none()
            && missing.is_none()
            && extra.is_none()
            && exit.faults.is_empty()
            && (self.was_killed || exit_codes.recorded == Some(exit_codes.replayed));
        let masked = inputs.masked.iter().filter_map(|path| path.file_name());
        Ok(Reproduction {
            run_id: self.run.id.clone(),
            reproduced,
            compared: self.pairing.pairs.len(),
            not_compared: self.pairing.only_before.len(),
            first_difference,
            missing,
            extra,
            exit_codes,
            masked: masked.map(|name| name.to_string_lossy().into()).collect(),
            left_out: inputs.left_out,
            faults: exit.faults,
        })
    }

    /// The first step whose outputs differ for no expected reason, with what differs in them.
    fn take_first_difference(
        &mut self,
        session: &OpenSession,
        content: &mut Content,
    ) -> Result<Option<ChangedStep>> {
        let Some(pair) = self.pairing.changed().find(|pair| !self.is_expected_to_differ(pair))
        else {
            return Ok(None);
        };
        let (recorded, replayed) = (&self.recorded[pair.before], &self.replayed.steps[pair.after]);
        let outputs = [
            StepOutputs::of(session, content, recorded.step)?,
            self.replayed.outputs.remove(&pair.after).unwrap_or_default(),
        ];
        Ok(Some(ChangedStep::new(pair, recorded, replayed, outputs)))
    }

    fn is_expected_to_differ(&self, pair: &StepPair) -> bool {
        let recorded = &self.recorded[pair.before];
        // Only masking can have changed a statement's code, which then sets a secret to its mask.
        let is_masked_statement = recorded.is_statement
            && pair.changed_inputs.iter().any(|input| input.name == "statement");
        let has_error = recorded.record.outputs.iter().any(|output| output.kind == "error");
        is_masked_statement || (self.was_killed && has_error)
    }

    /// Of the steps at the indexes `unpaired` in `steps`, the first that should have had a partner.
    fn first_required(&self, steps: &[ComparableStep], unpaired: &[usize]) -> Option<UnpairedStep> {
        let needs_partner = |step: &&ComparableStep| {
            // A request that failed is not tried again in a replay.
            let is_request = step.record.inputs.iter().any(|input| input.kind == "request");
            !is_request && (step.is_top || !self.has_reused)
        };
        unpaired.iter().map(|index| &steps[*index]).find(needs_partner).map(UnpairedStep::of)
    }
}
