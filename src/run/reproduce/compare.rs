//! Decides whether a replay gave what its run recorded, and finds the first place where it did not.

use serde::{Serialize, Serializer};

use super::collector::ReplayedSteps;
use crate::analysis::{ChangedStep, OutputDifference, StepOutputs, UnpairedStep};
use crate::checkout::{LeftOutFile, WrittenFiles};
use crate::error::Result;
use crate::event::Observation;
use crate::fold::{ComparableStep, Comparison, ObservationKey, StepPair};
use crate::run::exit::{RunExit, SIGNAL_EXIT_BASE};
use crate::session::{OpenSession, Run};
use crate::store::Content;
use crate::value::DataChange;

/// The result of executing one recorded run again.
#[derive(Serialize)]
pub(crate) struct Reproduction {
    pub(crate) run_id: String,
    pub(crate) reproduced: bool,
    /// How many steps were compared.
    pub(crate) compared: usize,
    /// How many recorded steps had no counterpart, whether or not one was required.
    pub(crate) not_compared: usize,
    /// How many of the compared steps gave values whose digests could not be compared: the run had
    /// no time to hash them, or an earlier version made them.
    pub(crate) compared_roughly: usize,
    /// The first step whose outputs differ.
    pub(crate) first_difference: Option<ChangedStep>,
    /// The first recorded step that did not happen again.
    pub(crate) missing: Option<UnpairedStep>,
    /// The first step of the replay that the record lacks.
    pub(crate) extra: Option<UnpairedStep>,
    /// What today's code was about to send or do when it was stopped, since the record lacks that.
    pub(crate) left_record: Option<String>,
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
    /// Whether the code is today's, and so may do the same work in other steps.
    is_current: bool,
    /// Whether the run had no time to hash some value, which also shifts where its loops and calls
    /// stop being followed.
    has_unhashed: bool,
}

impl<'a> RunComparison<'a> {
    pub(super) fn new(
        run: &'a Run,
        recorded: &'a [ComparableStep],
        replayed: ReplayedSteps,
        is_current: bool,
    ) -> Self {
        Self {
            is_current,
            has_unhashed: recorded.iter().flat_map(observations).any(Observation::is_unhashed),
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
        exit: RunExit,
        inputs: WrittenFiles,
    ) -> Result<Reproduction> {
        let (first_difference, compared_roughly) = self.take_first_difference(session, content)?;
        let [before, after] = [
            (self.recorded, &self.pairing.only_before),
            (&self.replayed.steps, &self.pairing.only_after),
        ]
        .map(|(steps, unpaired)| unpaired.iter().map(|index| &steps[*index]).collect::<Vec<_>>());
        let missing = self.first_required(&before, &after).filter(|_| exit.stopped.is_none());
        let extra = self.first_required(&after, &before);
        let extra = extra.filter(|_| !self.was_killed);
        let exit_codes =
            ExitCodes { recorded: self.run.exit_code, replayed: exit.exit_code.into() };
        let reproduced = first_difference.is_none()
            && missing.is_none()
            && extra.is_none()
            && exit.stopped.is_none()
            && exit.faults.is_empty()
            && (self.was_killed || exit_codes.recorded == Some(exit_codes.replayed));
        let masked = inputs.masked.iter().filter_map(|path| path.file_name());
        Ok(Reproduction {
            run_id: self.run.id.clone(),
            reproduced,
            compared: self.pairing.pairs.len(),
            not_compared: self.pairing.only_before.len(),
            compared_roughly,
            first_difference,
            missing,
            extra,
            left_record: exit.stopped,
            exit_codes,
            masked: masked.map(|name| name.to_string_lossy().into()).collect(),
            left_out: inputs.left_out,
            faults: exit.faults,
        })
    }

    /// The first step whose outputs differ for no expected reason, with what differs in them; and
    /// how many steps before it could be compared only roughly.
    fn take_first_difference(
        &mut self,
        session: &OpenSession,
        content: &mut Content,
    ) -> Result<(Option<ChangedStep>, usize)> {
        let mut compared_roughly = 0;
        for pair in self.pairing.changed() {
            if self.is_expected_to_differ(pair) {
                continue;
            }
            if self.has_unhashed && self.differs_by_unhashed_values(pair) {
                compared_roughly += 1;
                continue;
            }
            let (recorded, replayed) =
                (&self.recorded[pair.before], &self.replayed.steps[pair.after]);
            let held = self.replayed.outputs.remove(&pair.after).unwrap_or_default();
            let outputs = [StepOutputs::of(session, content, recorded.step)?, held];
            let change = ChangedStep::new(pair, recorded, replayed, outputs);
            let is_only_values = pair.outputs.iter().all(|key| VALUES.contains(&&*key.kind));
            if self.run.has_other_digests && is_only_values && !change.differences.iter().any(shows)
            {
                compared_roughly += 1;
                continue;
            }
            return Ok((Some(change), compared_roughly));
        }
        Ok((None, compared_roughly))
    }

    fn is_expected_to_differ(&self, pair: &StepPair) -> bool {
        let recorded = &self.recorded[pair.before];
        // Only masking can have changed a statement's code, which then sets a secret to its mask.
        let is_masked_statement = recorded.is_statement
            && pair.changed_inputs.iter().any(|input| input.name == "statement");
        let has_error = recorded.record.outputs.iter().any(|output| output.kind == "error");
        // Today's code may give its variables other values, and yet do the same.
        let is_inner_change = self.is_current
            && recorded.is_statement
            && !pair.outputs.iter().any(|output| VISIBLE_OUTPUTS.contains(&&*output.kind));
        is_masked_statement || is_inner_change || (self.was_killed && has_error)
    }

    /// Whether the values that the run left unhashed account for all that differs in `pair`.
    fn differs_by_unhashed_values(&self, pair: &StepPair) -> bool {
        let sides = [&self.recorded[pair.before], &self.replayed.steps[pair.after]];
        let is_unknown = |key: &ObservationKey| {
            let [recorded, replayed] = sides.map(|step| {
                step.record.outputs.iter().find(|it| it.kind == key.kind && it.name == key.name)
            });
            // An unhashed value counts as changed by each step that reads it.
            let is_change = ["argument", "global", "value"].contains(&&*key.kind);
            recorded.is_some_and(Observation::is_unhashed)
                || (is_change && recorded.xor(replayed).is_some())
        };
        // A statement can stand for the rest of a loop, which then starts at another round.
        let is_shifted = || {
            let before = self.pairing.only_before.iter().map(|at| &self.recorded[*at]);
            let after = self.pairing.only_after.iter().map(|at| &self.replayed.steps[*at]);
            before.chain(after).any(|step| step.is_statement)
        };
        pair.outputs.iter().all(is_unknown) || (sides[0].is_statement && is_shifted())
    }

    /// The first of one side's `unpaired` steps that should have had a partner.
    fn first_required(
        &self,
        unpaired: &[&ComparableStep],
        other_side: &[&ComparableStep],
    ) -> Option<UnpairedStep> {
        let needs_partner = |step: &&&ComparableStep| {
            let is_request = step.record.inputs.iter().any(|input| input.kind == "request");
            if !self.is_current {
                // A request that failed is not tried again in a replay.
                return !is_request && !self.has_unhashed && (step.is_top || !self.has_reused);
            }
            let is_done_elsewhere = |output: &Observation| {
                other_side.iter().any(|other| other.record.outputs.contains(output))
            };
            let mut visible = step.record.outputs.iter().filter(|output| is_visible(output));
            (is_request || step.is_top) && !visible.all(is_done_elsewhere)
        };
        unpaired.iter().find(needs_partner).map(|step| UnpairedStep::of(step))
    }
}

/// The kinds of output whose digests are those of values.
const VALUES: [&str; 4] = ["result", "value", "argument", "global"];

/// Whether a difference shows in a value's size or preview. Its cells may be equal, and yet be
/// stored in another form.
fn shows(difference: &OutputDifference) -> bool {
    let previews = difference.before.as_ref().zip(difference.after.as_ref());
    previews.is_some_and(|(before, after)| before != after)
        || difference.data.as_ref().is_some_and(DataChange::is_of_size)
}

fn observations(step: &ComparableStep) -> impl Iterator<Item = &Observation> {
    step.record.inputs.iter().chain(&step.record.outputs)
}

/// The kinds of output that show outside a program.
const VISIBLE_OUTPUTS: [&str; 3] = ["output", "file", "error"];

/// Whether `output` is something printed, a file, or a request that was answered.
fn is_visible(output: &Observation) -> bool {
    /// The scanner's digest of no bytes.
    const NOTHING: &str = "5fd89a3b1e9f8f51c61c9b4316a58a51581abbe8720549112ecb703fd5ec3b43";
    match output.kind.as_str() {
        "output" => output.digest != NOTHING,
        "reply" => output.name == "status" && output.digest.starts_with('2'),
        kind => kind == "file",
    }
}
