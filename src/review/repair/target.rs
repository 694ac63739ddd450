//! Chooses what to repair: the function or statement behind each fault.

use std::iter::successors;

use super::python::ScopeKind;
use crate::error::Result;
use crate::event::Verdict;
use crate::fold::{Graph, Seq, TrustSummary};
use crate::review::evidence::Evidence;
use crate::review::journal::Journal;
use crate::review::plan::Plan;
use crate::review::survey::Survey;

/// A step whose source can be replaced.
pub(in crate::review) struct RepairTarget {
    pub(super) step: Seq,
    /// The step that was judged wrong, which may be a request that this one made.
    pub(super) fault: Seq,
    pub(super) pipeline: usize,
    pub(super) name: String,
    /// The source's name in the log.
    pub(super) file: String,
    pub(super) line: u64,
    pub(super) kind: ScopeKind,
}

/// Why no repair can be tried at all, if none can.
pub(in crate::review) fn obstacle_to_repair(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    plan: &Plan,
    faults: &[Seq],
) -> Option<String> {
    let graph = journal.graph();
    // A fork drops every fault, and only one that will run again is sure to be met again.
    let is_scanned = |step: Seq| survey.runs.iter().any(|run| run.is_scanned() && run.has(step));
    if let Some(step) = TrustSummary::of(graph, &journal.trust)
        .root_causes
        .into_iter()
        .find(|step| !is_scanned(*step))
    {
        let (name, session_id) = (graph.name(step), journal.session_id());
        return Some(format!(
            "{name} was not recorded by `agentlog run`, so it has no source to repair; `agentlog status -s {session_id}` says where to fork"
        ));
    }
    if let Some(step) = faults.iter().find(|step| graph.is_dropped(**step)) {
        let name = graph.name(*step);
        return Some(format!(
            "the run read a file that goes back to a dropped, faulty {name}: remove it, and run again"
        ));
    }
    if journal.ledger.attempts_of_open_review().count() >= plan.limits.repairs {
        return Some(format!("the budget of {} repairs is spent", plan.limits.repairs));
    }
    let run_without_command = (0..survey.pipelines.len())
        .filter(|pipeline| survey.pipelines[*pipeline].command.is_none())
        .find_map(|pipeline| survey.current_run(pipeline))?;
    let name = run_without_command.name.as_deref().unwrap_or_default();
    Some(format!("{name} cannot be run again, as its command was not kept or had a secret masked"))
}

/// The targets to try, in order: that of each fault; and should a suspect prove to be right, that of
/// the failed stage which it led to.
pub(in crate::review) fn find_targets(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    faults: &[Seq],
) -> Result<Vec<RepairTarget>> {
    let evidence = Evidence::new(journal, survey);
    let suspects =
        faults.iter().filter(|fault| journal.trust.verdict(**fault) == Some(Verdict::Suspect));
    let led_to =
        suspects.filter_map(|suspect| faulty_stages_after(journal, survey, *suspect).next());
    let mut targets = Vec::<RepairTarget>::new();
    for fault in faults.iter().copied().chain(led_to) {
        if let Some(target) = target_of(&evidence, fault)?
            && !targets.iter().any(|other| other.file == target.file && other.line == target.line)
        {
            targets.push(target);
        }
    }
    Ok(targets)
}

/// The roots of the faulty stages that have `fault` upstream, in order.
pub(super) fn faulty_stages_after<'a>(
    journal: &'a Journal<'_>,
    survey: &'a Survey<'_>,
    fault: Seq,
) -> impl Iterator<Item = Seq> {
    let roots = survey.stages.iter().map(|stage| stage.root);
    roots.filter(move |&root| {
        root > fault && journal.is_faulty(root) && survey.stands_on(journal.graph(), root, fault)
    })
}

/// The step with the source behind `fault`. A decorator's wrapper stands for what it wraps, and a
/// step with no source, such as a request, for the call that made it.
fn target_of(evidence: &Evidence<'_>, fault: Seq) -> Result<Option<RepairTarget>> {
    let (graph, survey) = (evidence.journal.graph(), evidence.survey);
    let unwrapped = successors(Some(fault), |step| wrapped_call(graph, survey, *step)).last();
    for step in successors(unwrapped, |step| survey.parent(*step)) {
        let details = evidence.step(step)?;
        let data = &details.data;
        let kind = match details.is_statement {
            true if data["stage"] == "cell" => ScopeKind::Cell,
            true => ScopeKind::Statement,
            false => ScopeKind::Function,
        };
        if let (Some(file), Some(line), Some(pipeline)) =
            (data["file"].as_str(), data["line"].as_u64(), survey.pipeline_of(step))
        {
            return Ok(Some(RepairTarget {
                step,
                fault,
                pipeline,
                name: graph.name(step).into(),
                file: file.into(),
                line,
                kind,
            }));
        }
    }
    Ok(None)
}

/// If `step` is a wrapper, named `function@decorator`, the last call of that function inside it.
fn wrapped_call(graph: &Graph, survey: &Survey<'_>, step: Seq) -> Option<Seq> {
    let (function, _decorator) = graph.name(step).split_once('@')?;
    let is_call_of_function = |part: &Seq| {
        graph.name(*part).split('@').next().is_some_and(|name| name.ends_with(function))
    };
    survey.parts(graph, step).into_iter().rfind(is_call_of_function)
}
