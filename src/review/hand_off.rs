//! The hand-off for the next agent: what it can build on, what is open, and what has been tried.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::evidence::{Artifact, ArtifactRole, Evidence};
use super::files::{ChangedFiles, Overlay};
use super::journal::Journal;
use super::ledger::Attempt;
use super::package::{Preview, cut, preview};
use super::plan::Plan;
use super::problems::{outdated_input, pipeline_problems};
use super::report::StepReport;
use super::served_files::{ServedFile, served_files};
use super::survey::Survey;
use crate::analysis::{FaultSpread, about};
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::fold::{Seq, State, TrustSummary};
use crate::session::OpenSession;
use crate::store::Store;
use crate::text::counted;

/// The most that a hand-off takes as JSON, unless another size is asked for.
pub(crate) const DEFAULT_HAND_OFF_BYTES: usize = 8000;
/// More outputs than this never fit in a hand-off worth reading.
const MAX_OUTPUTS: usize = 200;
/// The sizes of preview that are tried in turn, until the hand-off fits.
const PREVIEW_SIZES: [usize; 4] = [1600, 400, 160, 0];

/// What the next agent needs to know of a session.
#[derive(Serialize)]
pub(crate) struct HandOff {
    pub(crate) session_id: SessionId,
    /// The plan's goal.
    pub(crate) goal: Option<String>,
    /// The last trusted step before the first root cause.
    pub(crate) resume_from: Option<EventHash>,
    pub(crate) trusted_outputs: Vec<TrustedOutput>,
    pub(crate) open_problems: Vec<String>,
    /// The latest first.
    pub(crate) failed_attempts: Vec<FailedAttempt>,
    /// How many entries of those three lists were left out, to keep within the size.
    pub(crate) omitted: usize,
}

/// A file that trusted work wrote, or a result that no trusted stage has used.
#[derive(Serialize)]
pub(crate) struct TrustedOutput {
    /// The file's name, or `the result of STAGE`.
    pub(crate) name: String,
    /// The step that made it.
    pub(crate) step: EventHash,
    /// How many rows, items, keys or lines it has.
    pub(crate) rows: Option<usize>,
    /// Whether the file is only in the repaired copy, so that the one on the disk is not this.
    pub(crate) in_copy: bool,
    /// Null if there was no room for one.
    pub(crate) preview: Value,
    /// Whether the preview is less than the whole.
    pub(crate) partial: bool,
}

/// A repair that was abandoned.
#[derive(Serialize)]
pub(crate) struct FailedAttempt {
    /// The name of the step that it was to repair.
    pub(crate) name: String,
    /// Its fork.
    pub(crate) session_id: SessionId,
    pub(crate) summary: String,
    /// Why it was abandoned.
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
    let journal = Journal::new(store, session)?;
    let survey = Survey::of(&journal, plan, None)?;
    loop {
        let hand_off = HandOff::of(&journal, &survey, plan, max_bytes)?;
        if max_bytes == 0 || fits(&hand_off) {
            return Ok(hand_off);
        }
        max_bytes /= 2;
    }
}

impl HandOff {
    /// A hand-off of at most `max_bytes` as JSON.
    ///
    /// To fit, previews shrink first. Then outputs are left out, then attempts, and problems last.
    pub(super) fn of(
        journal: &Journal<'_>,
        survey: &Survey<'_>,
        plan: &Plan,
        max_bytes: usize,
    ) -> Result<Self> {
        let (evidence, graph) = (Evidence::new(journal, survey), journal.graph());
        let overlay = Overlay::of(journal, plan, &survey.runs)?;
        let changed = ChangedFiles::by_pipeline(journal, survey, plan, &overlay)?;
        let served = served_files(&evidence, plan, &overlay)?;
        let mut artifacts = trusted_artifacts(&evidence, &served)?;
        drop_outdated(&mut artifacts, survey, &changed);
        let abandoned = journal.ledger.abandoned_attempts().rev();
        let mut hand_off = Self {
            session_id: journal.session_id().clone(),
            goal: plan.goal.as_ref().map(|goal| cut(goal, max_bytes / 8)),
            resume_from: TrustSummary::of(graph, &journal.trust)
                .resume_from
                .map(|step| graph.hash(step)),
            trusted_outputs: Vec::new(),
            open_problems: open_problems(journal, survey, &changed, &served)?,
            failed_attempts: abandoned
                .map(|attempt| FailedAttempt::of(journal, attempt))
                .collect::<Result<_>>()?,
            omitted: artifacts.len().saturating_sub(MAX_OUTPUTS),
        };
        artifacts.truncate(MAX_OUTPUTS);
        for preview_size in PREVIEW_SIZES {
            let outputs = artifacts
                .iter()
                .map(|artifact| TrustedOutput::of(&evidence, &overlay, artifact, preview_size));
            hand_off.trusted_outputs = outputs.collect::<Result<_>>()?;
            if hand_off.json_bytes() <= max_bytes {
                break;
            }
        }
        while hand_off.json_bytes() > max_bytes && hand_off.drop_last_entry() {
            hand_off.omitted += 1;
        }
        Ok(hand_off)
    }

    /// Its size as a line of JSON.
    fn json_bytes(&self) -> usize {
        serde_json::to_string(self).map_or(0, |json| json.len() + 1)
    }

    /// Leaves out the entry that matters least. Returns whether there was one.
    fn drop_last_entry(&mut self) -> bool {
        self.trusted_outputs.pop().is_some()
            || self.failed_attempts.pop().is_some()
            || self.open_problems.pop().is_some()
    }
}

impl TrustedOutput {
    fn of(
        evidence: &Evidence<'_>,
        overlay: &Overlay,
        artifact: &Artifact,
        preview_size: usize,
    ) -> Result<Self> {
        let graph = evidence.journal.graph();
        let data = evidence.datum(artifact)?;
        let shown = match preview_size {
            0 => Preview { value: Value::Null, is_whole: false },
            size => preview(&data, size),
        };
        let name = match artifact.role {
            ArtifactRole::FileWritten => artifact.name.clone(),
            _ => format!("the result of {}", graph.name(artifact.step)),
        };
        Ok(Self {
            in_copy: overlay.outputs.contains_key(&name),
            name,
            step: graph.hash(artifact.step),
            rows: data.len(),
            preview: shown.value,
            partial: !shown.is_whole,
        })
    }
}

impl FailedAttempt {
    fn of(journal: &Journal<'_>, attempt: &Attempt) -> Result<Self> {
        Ok(Self {
            name: attempt.name.clone(),
            session_id: attempt.fork.clone(),
            summary: cut(&journal.text(attempt.summary)?, 400),
            outcome: cut(&journal.text(attempt.reason)?, 400),
        })
    }
}

/// Whether a step is trusted, or is a statement that stands on trusted work alone.
fn can_be_built_on(journal: &Journal<'_>, step: Seq) -> bool {
    let (graph, trust) = (journal.graph(), &journal.trust);
    if trust.state(step) != State::NotPipelineStep || !graph.is_statement(step) {
        return trust.state(step) == State::Trusted;
    }
    let is_upstream = graph.with_upstream([step].into_iter());
    let upstream = || (0..graph.len()).filter(|earlier| is_upstream[*earlier as usize]);
    upstream().all(|earlier| trust.verdict(earlier).is_some_and(|verdict| !verdict.taints()))
        && upstream().any(|earlier| trust.state(earlier) == State::Trusted)
}

/// The files that trusted work last wrote, then the results that no trusted stage has used; in each
/// of the two, the latest first.
fn trusted_artifacts(evidence: &Evidence<'_>, served: &[ServedFile]) -> Result<Vec<Artifact>> {
    let (journal, survey) = (evidence.journal, evidence.survey);
    let mut current_steps = Vec::new();
    for (index, pipeline) in survey.pipelines.iter().enumerate() {
        match survey.run(index) {
            _ if !pipeline.is_current => {}
            Some(run) => current_steps.extend(run.steps.iter().map(|step| step.seq)),
            None => current_steps.extend(&pipeline.steps),
        }
    }
    current_steps.sort_unstable();
    let mut artifacts = evidence.files_written(&current_steps)?;
    artifacts.retain(|file| served.iter().all(|later| later.artifact.name != file.name));
    artifacts.extend(served.iter().filter(|it| !it.has_changed).map(|it| it.artifact.clone()));
    artifacts.retain(|file| !journal.is_lost(file.step) && can_be_built_on(journal, file.step));
    artifacts.sort_by_key(|file| Reverse(file.step));

    let trusted_stages = || {
        survey.stages.iter().filter(|stage| {
            survey.pipelines[stage.pipeline].is_current
                && journal.trust.state(stage.root) == State::Trusted
        })
    };
    let users = trusted_stages()
        .map(|stage| stage.steps().collect())
        .chain(artifacts.iter().map(|file| vec![file.step]));
    let used_roots: BTreeSet<_> = users
        .flat_map(|steps: Vec<_>| survey.inputs(journal.graph(), &steps))
        .filter_map(|input| Some(survey.stage_of(input)?.root))
        .collect();
    for stage in trusted_stages().rev().filter(|stage| !used_roots.contains(&stage.root)) {
        artifacts.extend(evidence.result(stage.root)?);
    }
    Ok(artifacts)
}

/// Removes what is out of date, or is no longer what was judged. That is an open problem instead.
fn drop_outdated(artifacts: &mut Vec<Artifact>, survey: &Survey<'_>, changed: &[ChangedFiles]) {
    for (pipeline, changed) in changed.iter().enumerate() {
        let Some(run) = survey.current_run(pipeline) else { continue };
        let is_run_outdated =
            !changed.inputs.is_empty() || outdated_input(&survey.runs, run).is_some();
        artifacts.retain(|artifact| {
            let is_of_run = run.has(artifact.step)
                || (artifact.role != ArtifactRole::FileWritten
                    && survey.pipelines[pipeline].steps.contains(&artifact.step));
            !(is_of_run && (is_run_outdated || changed.outputs.contains(&artifact.name)))
        });
    }
}

/// The root causes, the gaps, what is wrong with each pipeline, and the stages that are not trusted.
fn open_problems(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    changed: &[ChangedFiles],
    served: &[ServedFile],
) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    for step in survey.root_causes(journal) {
        let StepReport { hash, name, state, reason, .. } = StepReport::of(journal, survey, step)?;
        problems.push(format!(
            "root cause: {name} ({}) is {state}: {}",
            hash.short(),
            cut(&reason, 500)
        ));
        if journal.graph().has_evidence_of_use() {
            problems.extend(spread_problems(journal, step)?);
        }
    }
    problems
        .extend(journal.gaps().iter().map(|gap| format!("gap in the record: {}", cut(gap, 500))));
    for (pipeline, changed) in changed.iter().enumerate() {
        let change = changed.describe(&survey.pipelines[pipeline].label());
        let of_pipeline = pipeline_problems(journal, survey, pipeline)?.into_iter().chain(change);
        problems.extend(of_pipeline.map(|problem| cut(&problem, 500)));
    }
    for Artifact { name, step, .. } in
        served.iter().filter(|it| it.has_changed).map(|it| &it.artifact)
    {
        let writer = journal.graph().name(*step);
        problems.push(cut(&format!("{name} has changed since {writer} wrote it"), 500));
    }
    for state in
        [State::Failed, State::Superseded, State::Tainted, State::Unreviewed, State::Provisional]
    {
        let stages = survey.stages.iter().filter(|stage| journal.trust.state(stage.root) == state);
        let names: BTreeSet<_> = stages.map(|stage| stage.name()).collect();
        if !names.is_empty() {
            problems.push(format!("{state}: {}", cut(&Vec::from_iter(names).join(", "), 300)));
        }
    }
    Ok(problems)
}

/// A line for each of the first steps that used `fault`, and one for the rest.
fn spread_problems(journal: &Journal<'_>, fault: Seq) -> Result<Vec<String>> {
    const MAX_LISTED: usize = 8;
    let (session, content) = (&journal.session, &mut journal.store.content());
    let spread = FaultSpread::of(session, &journal.trust, fault, Some(content))?;
    let mut problems = Vec::new();
    for user in spread.used_by.iter().take(MAX_LISTED) {
        let about = about(session.event(user.step)?.get(), content)?;
        let about = about.map_or(String::new(), |about| format!(" {about}"));
        let evidence = user.evidence.phrase().map_or(String::new(), |it| format!(", by {it}"));
        problems.push(format!("used it: {}{about} ({}){evidence}", user.name, user.hash.short()));
    }
    let (used, seen) = (counted(spread.used, "step"), spread.seen);
    problems.push(format!(
        "in all, {used} used {}, and {seen} saw it with no sign of use",
        spread.hash.short()
    ));
    Ok(problems)
}
