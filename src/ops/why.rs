//! Why a step has its state, or which steps produced a file, a line or a commit.

use std::cmp::Reverse;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::blame::{
    Blame, BlameRequest, BlamedLine, CitedStep, CommitBlame, Limit, blame, blame_commit,
    find_commit,
};
use super::context::Context;
use super::selection::SessionFilter;
use super::spread::Spread;
use super::steps::{Link, RecordedVerdict, Step, StepList, StepSource, StepSummary};
use super::subject::Subject;
use super::warnings;
use crate::analysis::{Lineage, LinkEvidence};
use crate::error::Result;
use crate::event::{EventHash, HashPrefix, SessionId, Verdict};
use crate::fold::{
    DiscountReason, DiscountedVerdict, EdgeKind, Evidence, Seq, StepLink, VerdictSource,
};
use crate::session::SessionChoice;

const MAX_LINKS: usize = 20;

/// What to ask of [`why`].
pub(crate) struct WhyRequest {
    pub(crate) session: SessionChoice,
    /// A REF, a file or table that a step wrote, `FILE:LINE`, or a commit.
    pub(crate) subject: String,
}

/// The answer of [`why`].
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Explanation {
    Step(StepExplanation),
    File(FileExplanation),
    Line(Box<LineExplanation>),
    Commit(Box<CommitBlame>),
}

/// Why a step has its state.
#[derive(Serialize)]
pub(crate) struct StepExplanation {
    #[serde(flatten)]
    pub(crate) summary: StepSummary,
    pub(crate) live: bool,
    /// The verdict that it has, by any rule.
    pub(crate) verdict: Option<Verdict>,
    /// The rule that gave it that verdict.
    pub(crate) verdict_rule: Option<VerdictSource>,
    /// The recorded verdict that the rule goes back to.
    pub(crate) verdict_hash: Option<EventHash>,
    /// A verdict that would give it another, and does not count.
    pub(crate) discounted: Option<Discounted>,
    /// The path upstream to what makes it tainted or provisional. The last step is the cause.
    pub(crate) path: Vec<PathStep>,
    /// Like `discounted`, for the last step of the path.
    pub(crate) cause_discounted: Option<Discounted>,
    /// The steps that wrote what the cause read, such as its source.
    pub(crate) cause_from: Vec<PathStep>,
    /// The latest 20 steps that it is known to have used, if the log tells that from what it saw.
    pub(crate) used_steps: Vec<PathStep>,
    /// If it is itself a fault, what used it and what only saw it.
    pub(crate) spread: Option<Spread>,
    #[serde(skip)]
    pub(crate) step: Step,
}

/// A verdict that does not count for a step, and why not.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Discounted {
    pub(crate) verdict: RecordedVerdict,
    pub(crate) reason: DiscountReason,
}

/// A step that another leads back to, as on the way to a cause.
#[derive(Serialize)]
pub(crate) struct PathStep {
    #[serde(flatten)]
    pub(crate) summary: StepSummary,
    /// How the step before it on the path depends on it.
    pub(crate) edge: EdgeKind,
    #[serde(flatten)]
    pub(crate) evidence: LinkEvidence,
    #[serde(skip)]
    pub(crate) step: Step,
}

/// Which step produced a file or a table, and from what.
#[derive(Serialize)]
pub(crate) struct FileExplanation {
    /// The name that the log has for it.
    pub(crate) file: String,
    /// The session in which it was written.
    pub(crate) session_id: SessionId,
    /// The last live step that wrote it; failing that, the last of all.
    pub(crate) producer: StepExplanation,
    /// Whether what that step did was to remove it.
    pub(crate) removed: bool,
    /// The steps directly upstream of the producer.
    pub(crate) upstream: Vec<Link>,
    /// What the producer and its upstream read, latest first.
    pub(crate) reads: Vec<FileRead>,
    pub(crate) other_writers: StepList,
    /// Whether the file on disk is what the producer wrote, where both are known.
    pub(crate) matches_disk: Option<bool>,
}

/// A step's read of a file or a table.
#[derive(Serialize)]
pub(crate) struct FileRead {
    /// Null for a path that was not kept.
    pub(crate) name: Option<String>,
    pub(crate) step: Step,
}

/// Which step wrote one line of a file.
#[derive(Serialize)]
pub(crate) struct LineExplanation {
    /// The file's path from the top of its project.
    pub(crate) file: String,
    #[serde(flatten)]
    pub(crate) line: BlamedLine,
    /// The step, as `blame` gives it.
    pub(crate) step: Option<CitedStep>,
    /// Why that step has its state.
    pub(crate) producer: Option<StepExplanation>,
    pub(crate) limits: Vec<Limit>,
}

/// Explains a step's state, or names the steps behind a file, a line or a commit.
///
/// What the log has a name for comes before a line, and that before a commit.
pub(crate) fn why(context: &mut Context<'_>, request: &WhyRequest) -> Result<Explanation> {
    /// No event's hash starts with all of a commit's, so one this long needs no search of the store.
    const COMMIT_DIGITS: usize = 40;
    let (store, choice, text) = (context.store(), &request.session, request.subject.as_str());
    let is_whole_hash = text.len() == COMMIT_DIGITS && HashPrefix::parse(text).is_some();
    let commit = is_whole_hash.then(|| find_commit(store, text)).flatten();
    if commit.is_none()
        && let Some((session, subject)) = Subject::find_in_store(context, choice, text)?
    {
        let source = StepSource::new(store, session)?;
        warnings::of_trust(context.observer, source.session());
        return match subject {
            Subject::Step(step) => explain_step(&source, step).map(Explanation::Step),
            Subject::File(lineage) => explain_file(&source, lineage).map(Explanation::File),
        };
    }
    let filter = SessionFilter::allowed_by(choice);
    if let Some((file, number)) = text.rsplit_once(':')
        && !number.is_empty()
        && number.bytes().all(|byte| byte.is_ascii_digit())
        && (file.contains(['/', '.']) || Path::new(file).is_file())
    {
        let (lines, preferred) = (vec![number.parse()?], choice.named().cloned());
        let request = BlameRequest { file: file.into(), lines, revision: None, filter, preferred };
        return explain_line(blame(context, &request)?).map(|line| Explanation::Line(line.into()));
    }
    match commit.or_else(|| find_commit(store, text)) {
        Some(project) => blame_commit(context, project, &filter, choice.named())
            .map(|commit| Explanation::Commit(commit.into())),
        None => Err(Subject::not_found(context, choice, text)),
    }
}

/// Explains the only line of `found`.
fn explain_line(mut found: Blame) -> Result<LineExplanation> {
    let step = found.steps.pop();
    let producer = step.as_ref().map(|cited| explain_step(&cited.step.source, cited.step.seq));
    Ok(LineExplanation {
        file: found.file,
        line: found.lines.pop().unwrap_or_default(),
        producer: producer.transpose()?,
        step,
        limits: found.limits,
    })
}

fn explain_step(source: &StepSource, seq: Seq) -> Result<StepExplanation> {
    let (graph, trust, step) = (source.graph(), source.trust(), source.step(seq));
    let path = trust.cause(graph, seq);
    let step_and_cause: Vec<_> = [seq].into_iter().chain(path.last().map(|last| last.to)).collect();
    let describe = |DiscountedVerdict { at, reason }| {
        source.verdict(at).map(|verdict| Discounted { verdict, reason })
    };
    let mut discounted = trust.discounted(graph, &step_and_cause).into_iter();
    let mut next_discounted = || discounted.next().flatten().map(describe).transpose();
    let linked = |(from, link): (Seq, StepLink)| {
        let evidence = LinkEvidence::of(source.session(), from, link, Some(&mut source.content()))?;
        let step = source.step(link.to);
        Ok(PathStep { summary: step.summary(), edge: link.edge, evidence, step })
    };
    let links_of = |from: Seq, kinds: &[Evidence]| {
        let mut links: Vec<_> =
            graph.links(from).filter(|it| kinds.contains(&it.evidence)).collect();
        links.sort_by_key(|link| Reverse(link.to));
        links.dedup_by_key(|link| link.to);
        links
            .into_iter()
            .take(MAX_LINKS)
            .map(|link| linked((from, link)))
            .collect::<Result<Vec<_>>>()
    };
    let cause = path.last().filter(|_| trust.is_downstream_of_fault(seq));
    let starts = [seq].into_iter().chain(path.iter().map(|link| link.to));
    let shows_use: &[_] = match graph.has_evidence_of_use() {
        true => &[Evidence::File, Evidence::Text, Evidence::Value],
        false => &[],
    };
    let is_fault = trust.verdict(seq).is_some_and(Verdict::taints);
    Ok(StepExplanation {
        summary: step.summary(),
        live: step.is_live(),
        verdict: trust.verdict(seq),
        verdict_rule: trust.verdict_source(seq),
        verdict_hash: trust.deciding_verdict(graph, seq).map(|at| graph.hash(at)),
        discounted: next_discounted()?,
        cause_discounted: next_discounted()?,
        path: starts.zip(path.iter().copied()).map(linked).collect::<Result<_>>()?,
        cause_from: cause.map_or(Ok(Vec::new()), |cause| links_of(cause.to, &[Evidence::File]))?,
        used_steps: links_of(seq, shows_use)?,
        spread: is_fault.then(|| Spread::of(source, seq)).transpose()?,
        step,
    })
}

fn explain_file(source: &StepSource, lineage: Lineage) -> Result<FileExplanation> {
    let read = |(step, name)| FileRead { name, step: source.step(step) };
    Ok(FileExplanation {
        file: lineage.name,
        session_id: source.session().id().clone(),
        removed: lineage.is_removed,
        producer: explain_step(source, lineage.producer)?,
        upstream: source.step(lineage.producer).upstream(),
        reads: lineage.reads.into_iter().map(read).collect(),
        other_writers: source.list(lineage.other_writers),
        matches_disk: lineage.matches_disk,
    })
}
