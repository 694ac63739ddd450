//! The last trusted run of a command, and which step of a later run first parted from it.

use foldhash::HashMap;

use super::findings::Blame;
use crate::error::Result;
use crate::fold::{Comparison, Seq, State, StepPair};
use crate::review::evidence::Evidence;
use crate::review::survey::{Stage, raised_here};
use crate::session::{Run, comparable_steps, executed_steps};

/// The kinds of input that an edit alone can change.
const INPUTS_FROM_CODE: [&str; 4] = ["code", "global", "text", "overlap"];

/// The last trusted run of a pipeline's command, compared with the pipeline step by step.
#[derive(Default)]
pub(super) struct Baseline {
    /// By the step of the pipeline.
    counterparts: HashMap<Seq, Counterpart>,
    /// The steps of the trusted run.
    pub(super) steps: Vec<Seq>,
}

/// The step of the trusted run that corresponds to a later one.
pub(super) struct Counterpart {
    pub(super) step: Seq,
    differences: StepPair,
}

/// What an edit or an exception shows a stage's failure to go back to.
pub(super) enum Explanation {
    Itself,
    Other(Blame),
}

impl Counterpart {
    /// Whether the two steps were given the same data, whatever became of their code.
    pub(super) fn had_same_data(&self) -> bool {
        self.differences
            .changed_inputs
            .iter()
            .all(|input| INPUTS_FROM_CODE.contains(&input.kind.as_str()))
    }
}

impl Baseline {
    /// The baseline of a pipeline. Empty if its command has never had a trusted run.
    pub(super) fn of(evidence: &Evidence<'_>, pipeline: usize) -> Result<Self> {
        let (journal, survey) = (evidence.journal, evidence.survey);
        let Some(run) = survey.run(pipeline) else { return Ok(Self::default()) };
        let has_passed = |step: Seq| {
            matches!(journal.trust.state(step), State::Trusted | State::NotPipelineStep)
        };
        let is_earlier_and_trusted = |other: &&Run| {
            other.started < run.started
                && other.command_key == run.command_key
                && other.succeeded
                && other.steps.iter().all(|step| has_passed(step.seq))
        };
        let Some(trusted_run) = survey.runs.iter().rfind(is_earlier_and_trusted) else {
            return Ok(Self::default());
        };
        let steps = executed_steps(&journal.session, &survey.runs, trusted_run);
        let before = comparable_steps(&journal.session, &mut journal.content(), &steps)?;
        let after = comparable_steps(
            &journal.session,
            &mut journal.content(),
            &survey.pipelines[pipeline].steps,
        )?;
        let counterparts = Comparison::of(&before, &after).pairs.into_iter().map(|pair| {
            (
                after[pair.after].step,
                Counterpart { step: before[pair.before].step, differences: pair },
            )
        });
        Ok(Self { counterparts: counterparts.collect(), steps })
    }

    pub(super) fn counterpart(&self, step: Seq) -> Option<&Counterpart> {
        self.counterparts.get(&step)
    }

    /// The step that a stage's failure goes back to, if there is one.
    ///
    /// That is the first edited step, inside the stage or else upstream, which gives something else
    /// for the same data; or else the helper that raised. `may_blame` bounds the search upstream.
    pub(super) fn explain(
        &self,
        evidence: &Evidence<'_>,
        stage: &Stage,
        may_blame: impl Fn(Seq) -> bool,
    ) -> Result<Option<Explanation>> {
        const EDITED: &str = "its code has changed, and for the same data it gives something else than in the last trusted run";
        let (graph, survey) = (evidence.journal.graph(), evidence.survey);
        let explanation = |step: Seq, reason: &str| match step == stage.root {
            true => Explanation::Itself,
            false => Explanation::Other(Blame { step: graph.hash(step), reason: reason.into() }),
        };
        let inside = survey.all_inside(stage);
        let is_upstream = graph.with_upstream([stage.root].into_iter());
        let upstream = (survey.pipelines[stage.pipeline].steps.iter())
            .filter(|step| is_upstream[**step as usize] && may_blame(**step));
        for step in inside.iter().chain(upstream) {
            if let Some(edited) = self.edit_behind(evidence, *step)? {
                return Ok(Some(explanation(edited, EDITED)));
            }
        }
        let raised = inside.iter().rfind(|step| raised_here(graph, **step));
        let unhandled =
            raised.filter(|raised| graph.outcome(stage.root) == graph.outcome(**raised));
        Ok(unhandled.map(|raised| explanation(*raised, "the exception began here")))
    }

    /// If an edit is why `step` gave something else for the same data: a step with the edited code.
    fn edit_behind(&self, evidence: &Evidence<'_>, step: Seq) -> Result<Option<Seq>> {
        let graph = evidence.journal.graph();
        let Some(counterpart) = self.counterpart(step) else { return Ok(None) };
        let differences = &counterpart.differences;
        if differences.outputs.is_empty() || !counterpart.had_same_data() {
            return Ok(None);
        }
        let is_statement = evidence.step(step)?.is_statement;
        let is_edited = |candidate: &Seq| {
            let mut changed_code =
                differences.changed_inputs.iter().filter(|input| input.kind == "code");
            changed_code.any(|code| {
                if is_statement && *candidate == step {
                    return ["statement", "cell"].contains(&&*code.name);
                }
                code.name
                    .strip_suffix(graph.name(*candidate))
                    .is_some_and(|start| start.ends_with([':', '.']))
            })
        };
        // Only the first calls of a helper are steps, and those may all have given what they did before.
        let inside =
            evidence.survey.stage_of(step).into_iter().flat_map(|stage| &stage.inside).copied();
        let earlier_helpers =
            inside.filter(|helper| *helper < step && !graph.is_statement(*helper));
        Ok([step].into_iter().chain(earlier_helpers).find(is_edited))
    }
}
