//! The hand-off for the next agent: what it can build on, what is open, and what has been tried.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::evidence::{Artifact, Evidence, Role};
use super::journal::Journal;
use super::ledger::AttemptState;
use super::package::{Preview, cut, preview};
use super::plan::Plan;
use super::problems::{self, Changed};
use super::repair::Overlay;
use super::report::{StepReport, root_causes};
use super::survey::Survey;
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::fold::{Seq, Standing, State};
use crate::session::OpenSession;
use crate::store::Store;

pub(crate) const DEFAULT_HAND_OFF_BYTES: usize = 8000;
/// More than this many of any list never fit in a hand-off worth reading.
const MAX_LISTED: usize = 200;

#[derive(Serialize)]
pub(crate) struct HandOff {
    pub(crate) session_id: SessionId,
    pub(crate) goal: Option<String>,
    pub(crate) resume_from: Option<EventHash>,
    pub(crate) trusted_outputs: Vec<TrustedOutput>,
    pub(crate) open_problems: Vec<String>,
    pub(crate) failed_attempts: Vec<FailedAttempt>,
    /// How many entries of those three lists were left out, to keep within the size.
    pub(crate) omitted: usize,
}

#[derive(Serialize)]
pub(crate) struct TrustedOutput {
    /// A file, or what a stage returned.
    pub(crate) name: String,
    pub(crate) step: EventHash,
    pub(crate) rows: Option<usize>,
    /// Whether the file is only in the repaired copy, so that the one on the disk is not this.
    pub(crate) in_copy: bool,
    pub(crate) preview: Value,
    pub(crate) partial: bool,
}

#[derive(Serialize)]
pub(crate) struct FailedAttempt {
    pub(crate) name: String,
    pub(crate) session_id: SessionId,
    pub(crate) summary: String,
    pub(crate) outcome: String,
}

/// The hand-off of `session` in at most `max_bytes` of JSON, made smaller until `fits` accepts it.
pub(crate) fn hand_off_that_fits(
    store: &Store,
    session: OpenSession,
    plan: &Plan,
    mut max_bytes: usize,
    fits: &dyn Fn(&HandOff) -> bool,
) -> Result<HandOff> {
    let journal = Journal::of(store, session)?;
    let survey = Survey::of(&journal, plan, None)?;
    loop {
        let hand_off = HandOff::of(&journal, &survey, plan, max_bytes)?;
        if max_bytes == 0 || fits(&hand_off) {
            return Ok(hand_off);
        }
        max_bytes /= 2;
    }
}

// LEGACY
pub(crate) fn hand_off(store: &Store, id: &SessionId, plan: &Plan, size: usize) -> Result<HandOff> {
    hand_off_that_fits(store, OpenSession::open(store, id)?, plan, size, &|_| true)
}

/// Trusted, or a statement that stands on trusted work alone.
fn is_sound(evidence: &Evidence<'_>, step: Seq) -> bool {
    let (journal, graph) = (evidence.journal, evidence.journal.graph());
    let is_clear = |it: &Seq| journal.trust.verdict(*it).is_some_and(|it| !it.taints());
    let upstream = || {
        graph
            .with_upstream([step].into_iter())
            .into_iter()
            .zip(0..)
            .filter_map(|(is, it)| is.then_some(it))
    };
    match journal.trust.state(step) {
        State::NotPipelineStep => {
            graph.is_glue(step)
                && upstream().all(|it| is_clear(&it))
                && upstream().any(|it| journal.trust.state(it) == State::Trusted)
        }
        state => state == State::Trusted,
    }
}

/// The files that trusted work last wrote, then the results that no trusted stage has used; latest first.
fn trusted_outputs(evidence: &Evidence<'_>) -> Result<Vec<Artifact>> {
    let (journal, survey) = (evidence.journal, evidence.survey);
    let mut own: Vec<_> = survey
        .pipelines
        .iter()
        .enumerate()
        .filter(|it| it.1.is_current)
        .flat_map(|(at, it)| match survey.run(at) {
            Some(run) => run.steps.iter().map(|it| it.seq).collect(),
            None => it.steps.clone(),
        })
        .collect();
    own.sort_unstable();
    let mut outputs = evidence.files(&own, Role::Wrote)?;
    outputs.retain(|it| !journal.is_lost(it.step) && is_sound(evidence, it.step));
    outputs.sort_by_key(|it| std::cmp::Reverse(it.step));
    let trusted = || {
        survey.stages.iter().filter(|it| {
            survey.pipelines[it.pipeline].is_current
                && journal.trust.state(it.root) == State::Trusted
        })
    };
    let users =
        trusted().map(|it| it.steps().collect()).chain(outputs.iter().map(|it| vec![it.step]));
    let used = users.flat_map(|steps: Vec<_>| survey.inputs(journal.graph(), &steps, false));
    let used: BTreeSet<_> = used.filter_map(|it| survey.stage_of(it).map(|it| it.root)).collect();
    for stage in trusted().rev().filter(|it| !used.contains(&it.root)) {
        outputs.extend(evidence.result(stage.root)?);
    }
    Ok(outputs)
}

fn open_problems(evidence: &Evidence<'_>, changed: &[Changed]) -> Result<Vec<String>> {
    let (journal, survey, mut problems) = (evidence.journal, evidence.survey, Vec::new());
    for step in root_causes(journal, survey) {
        let StepReport { hash, name, state, reason, .. } = StepReport::of(journal, survey, step)?;
        problems.push(format!(
            "root cause: {name} ({}) is {state}: {}",
            hash.short(),
            cut(&reason, 500)
        ));
    }
    for (at, changed) in changed.iter().enumerate() {
        problems.extend(problems::in_log(evidence, at)?.iter().map(|it| cut(it, 500)));
        problems.extend(changed.told(&survey.pipelines[at].label()).map(|it| cut(&it, 500)));
    }
    for state in
        [State::Failed, State::Superseded, State::Tainted, State::Unreviewed, State::Provisional]
    {
        let stages = survey.stages.iter().filter(|it| journal.trust.state(it.root) == state);
        let names: BTreeSet<_> = stages.map(|it| it.name()).collect();
        problems.extend(
            (!names.is_empty())
                .then(|| format!("{state}: {}", cut(&Vec::from_iter(names).join(", "), 300))),
        );
    }
    Ok(problems)
}

impl HandOff {
    /// As JSON, it takes at most `size` bytes. Previews shrink first; then outputs go, attempts, and problems.
    pub(super) fn of(
        journal: &Journal<'_>,
        survey: &Survey<'_>,
        plan: &Plan,
        size: usize,
    ) -> Result<Self> {
        let (evidence, graph) = (Evidence::new(journal, survey), journal.graph());
        let attempt = |it: &super::ledger::Attempt| {
            let [summary, outcome] =
                [it.summary, it.reason].map(|item| journal.text(item).map(|it| cut(&it, 400)));
            Ok(FailedAttempt {
                name: it.name.clone(),
                session_id: it.fork.clone(),
                summary: summary?,
                outcome: outcome?,
            })
        };
        let abandoned =
            journal.ledger.attempts.iter().rev().filter(|it| it.fate == AttemptState::Abandoned);
        let overlay = Overlay::of(journal, plan, &survey.runs)?;
        let changed = Changed::of_all(&evidence, plan, &overlay)?;
        let mut hand_off = Self {
            session_id: journal.session().clone(),
            goal: plan.goal.as_ref().map(|it| cut(it, size / 8)),
            resume_from: Standing::of(graph, &journal.trust).resume_from.map(|it| graph.hash(it)),
            trusted_outputs: Vec::new(),
            open_problems: open_problems(&evidence, &changed)?,
            failed_attempts: abandoned.map(attempt).collect::<Result<_>>()?,
            omitted: 0,
        };
        let mut artifacts = trusted_outputs(&evidence)?;
        // What is out of date, or no longer what was judged, is an open problem and no output.
        for (at, changed) in changed.iter().enumerate() {
            let Some(run) = survey.current_run(at) else { continue };
            let is_stale =
                !changed.inputs.is_empty() || problems::replaced_input(&survey.runs, run).is_some();
            let is_its = |it: &Artifact| {
                run.has(it.step)
                    || (it.role != Role::Wrote && survey.pipelines[at].steps.contains(&it.step))
            };
            artifacts.retain(|it| !is_its(it) || !(is_stale || changed.outputs.contains(&it.name)));
        }
        hand_off.omitted = artifacts.len().saturating_sub(MAX_LISTED);
        for room in [1600, 400, 160, 0] {
            let output = |it: &Artifact| {
                let data = evidence.datum(it)?;
                let Preview { value: preview, is_whole } = if room == 0 {
                    Preview { value: Value::Null, is_whole: false }
                } else {
                    preview(&data, room)
                };
                let name = if it.role == Role::Wrote {
                    it.name.clone()
                } else {
                    format!("the result of {}", graph.name(it.step))
                };
                Ok(TrustedOutput {
                    in_copy: overlay.has_output(&name),
                    name,
                    step: graph.hash(it.step),
                    rows: data.len(),
                    preview,
                    partial: !is_whole,
                })
            };
            hand_off.trusted_outputs =
                artifacts.iter().take(MAX_LISTED).map(output).collect::<Result<_>>()?;
            if hand_off.size() <= size {
                break;
            }
        }
        while hand_off.size() > size {
            let Self { trusted_outputs, failed_attempts, open_problems, .. } = &mut hand_off;
            if trusted_outputs.pop().is_none()
                && failed_attempts.pop().is_none()
                && open_problems.pop().is_none()
            {
                break;
            }
            hand_off.omitted += 1;
        }
        Ok(hand_off)
    }

    fn size(&self) -> usize {
        serde_json::to_string(self).map_or(0, |it| it.len() + 1)
    }
}
