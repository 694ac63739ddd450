//! The last trusted run of a command, and which step of a later run first parted from it.

use foldhash::HashMap;

use crate::error::Result;
use crate::fold::{Comparison, Pair, Seq, State};
use crate::review::evidence::Evidence;
use crate::review::survey::{Stage, raised_here};
use crate::session::{Run, really_ran, traces};

/// The kinds of input that an edit alone can change.
const FROM_CODE: [&str; 4] = ["code", "global", "text", "overlap"];

#[derive(Default)]
pub(super) struct Baseline {
    /// For each step, its partner in the trusted run, and how they differ.
    pairs: HashMap<Seq, (Seq, Pair)>,
    pub(super) steps: Vec<Seq>,
}

impl Baseline {
    /// Empty if the command has never had a trusted run.
    pub(super) fn of(evidence: &Evidence<'_>, pipeline: usize) -> Result<Self> {
        let (journal, survey) = (evidence.journal, evidence.survey);
        let Some(run) = survey.run(pipeline) else { return Ok(Self::default()) };
        let is_sound = |step: Seq| {
            matches!(journal.trust.state(step), State::Trusted | State::NotPipelineStep)
        };
        let is_trusted = |it: &&Run| {
            let is_earlier = it.started < run.started && it.command_key == run.command_key;
            is_earlier && it.succeeded && it.steps.iter().all(|step| is_sound(step.seq))
        };
        let Some(trusted) = survey.runs.iter().rfind(is_trusted) else {
            return Ok(Self::default());
        };
        let (view, content) = (&journal.view, &mut journal.content.borrow_mut());
        let steps = really_ran(view, &survey.runs, trusted);
        let (before, after) = (
            traces(view, content, &steps)?,
            traces(view, content, &survey.pipelines[pipeline].steps)?,
        );
        let pairs = Comparison::of(&before, &after).pairs.into_iter();
        Ok(Self {
            pairs: pairs.map(|it| (after[it.after].step, (before[it.before].step, it))).collect(),
            steps,
        })
    }

    /// The partner of `step`, and whether the two were given the same data.
    pub(super) fn partner(&self, step: Seq) -> Option<(Seq, bool)> {
        let (partner, pair) = self.pairs.get(&step)?;
        Some((*partner, pair.inputs.iter().all(|(kind, _)| FROM_CODE.contains(&kind.as_str()))))
    }

    /// If an edit is why `step` gave something else for the same data: a step with the edited code.
    fn edited(&self, evidence: &Evidence<'_>, step: Seq) -> Option<Seq> {
        let (graph, pair) = (evidence.journal.graph(), &self.pairs.get(&step)?.1);
        if pair.outputs.is_empty() || !self.partner(step)?.1 {
            return None;
        }
        let is_edited = |step: &Seq| {
            let name = graph.name(*step);
            let is_its =
                |id: &str| id.strip_suffix(name).is_some_and(|start| start.ends_with([':', '.']));
            let mut code = pair.inputs.iter().filter(|it| it.0 == "code");
            code.any(|(_, id)| if graph.is_glue(*step) { id == "statement" } else { is_its(id) })
        };
        // Only the first calls of a helper are steps, and those may all have given what they did before.
        let inside = evidence
            .survey
            .stage_of(step)
            .into_iter()
            .flat_map(|it| &it.inside)
            .filter(|it| **it < step);
        [&step].into_iter().chain(inside.filter(|it| !graph.is_glue(**it))).copied().find(is_edited)
    }

    /// The step that a stage's failure goes back to, and why. `may_blame` bounds the search upstream.
    pub(super) fn blame(
        &self,
        evidence: &Evidence<'_>,
        stage: &Stage,
        may_blame: impl Fn(Seq) -> bool,
    ) -> Option<(Seq, &'static str)> {
        const EDITED: &str = "its code has changed, and for the same data it gives something else than in the last trusted run";
        let (graph, survey) = (evidence.journal.graph(), evidence.survey);
        let inside = survey.all_inside(stage);
        let upstream = || {
            let reached = graph.with_upstream([stage.root].into_iter());
            let steps = survey.pipelines[stage.pipeline].steps.iter();
            steps
                .filter(|it| reached[**it as usize] && may_blame(**it))
                .find_map(|it| self.edited(evidence, *it))
        };
        let edited = inside.iter().find_map(|it| self.edited(evidence, *it)).or_else(upstream);
        let raised = || {
            let raised = inside.iter().rfind(|it| raised_here(graph, **it))?;
            let has_failed = graph.outcome(stage.root) == graph.outcome(*raised);
            has_failed.then_some((*raised, "the exception began here"))
        };
        edited.map(|step| (step, EDITED)).or_else(raised).filter(|it| it.0 != stage.root)
    }
}
