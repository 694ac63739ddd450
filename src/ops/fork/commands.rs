//! Which recorded commands a fork starts again, and how each goes on.

use super::preview::ForkPreview;
use crate::error::{Error, Result};
use crate::event::{Json, Kind};
use crate::ops::context::Context;
use crate::ops::continuing::ContinueRequest;
use crate::ops::observer::Observer;
use crate::ops::rerun::{ReportProgress, RerunOptions};
use crate::run::{Continuation, RecordedCommand};
use crate::session::{ForkOptions, OpenSession, Run, require_boundary};
use crate::text::{clip, counted};

/// The most steps that a warning names.
const MAX_LISTED: usize = 15;

/// The commands that a fork of `parent` will start. With `continuing`, each is continued.
///
/// Refuses if there is none, or if a continue would repeat an effect.
pub(super) fn commands_to_start(
    context: &mut Context<'_>,
    (parent, fork_options): (&OpenSession, &ForkOptions),
    (options, continuing): (&RerunOptions, Option<&ContinueRequest>),
    report: ReportProgress<'_>,
) -> Result<Vec<(RecordedCommand, Option<Continuation>)>> {
    let store = context.store();
    let preview = ForkPreview::of(store, parent, fork_options)?;
    let runs = Run::all(parent)?;
    let to_redo = Run::to_redo(&runs, parent, preview.boundary, &preview.dropped);
    if to_redo.is_empty() {
        return Err(Error::refused(
            "no command was recorded for these steps, so there is none to run",
        )
        .hint("--run and --continue are for what `agentlog run` recorded; fork without them"));
    }
    tracing::debug!(commands = to_redo.len(), "planned the commands to start again");
    require_boundary(parent, fork_options)?;
    let mut continue_options =
        continuing.map(ContinueRequest::options).transpose()?.unwrap_or_default();
    let mut commands = Vec::new();
    for run in &to_redo {
        let mut continuation = None;
        if let Some(request) = continuing {
            let is_same = |other: &Run| other.id == run.id || other.has_same_command(run);
            let fork = Some((preview.boundary, preview.dropped.as_slice()));
            continuation =
                Continuation::prepare((store, parent), is_same, fork, &continue_options)?;
            continuation.iter().try_for_each(|it| request.review(context.observer, it, report))?;
            // The steps that are given results come first after the boundary, in the first command.
            continue_options.set.clear();
        }
        commands
            .push((RecordedCommand::of(store, parent, run, options.python.clone())?, continuation));
    }
    if continuing.is_none() {
        warn_of_kept_effects(context.observer, parent, &to_redo, &preview)?;
    }
    Ok(commands)
}

/// Names the kept steps of `runs` whose effects may happen again when they are run again.
fn warn_of_kept_effects(
    observer: &mut dyn Observer,
    parent: &OpenSession,
    runs: &[&Run],
    preview: &ForkPreview,
) -> Result<()> {
    let (graph, mut lines) = (&parent.graph, Vec::new());
    let enclosing = graph.enclosing();
    let is_kept = |step: &_| graph.is_live(*step) && preview.dropped.binary_search(step).is_err();
    for step in runs.iter().flat_map(|run| &run.steps).map(|step| step.seq).filter(is_kept) {
        let around = enclosing[step as usize].filter(is_kept);
        let mut all_around = std::iter::successors(around, |call| enclosing[*call as usize]);
        let is_part_of_listed =
            all_around.any(|call| is_kept(&call) && graph.kind(call) == Kind::ToolCalled);
        if graph.effects(step).is_empty() || is_part_of_listed {
            continue;
        }
        // The graph counts a whole file as an effect too, and that is safe to write twice.
        let event = parent.event(step)?;
        let stated = event.get().data().get("effects").into_iter().flat_map(Json::items);
        let has_appended = stated.filter_map(Json::as_str).any(|kind| kind == "file");
        let kinds = graph.effects(step).names().filter(|kind| *kind != "file" || has_appended);
        if let kinds @ [_, ..] = kinds.collect::<Vec<_>>().as_slice() {
            // A request is named for its host, which says little.
            let is_request = event.get().content_named("url").is_some();
            let caller = around
                .filter(|_| is_request)
                .map_or(String::new(), |call| format!(" in {}", clip(graph.name(call), 60)));
            let name = clip(graph.name(step), 60);
            lines.push(format!(
                "{name}{caller} ({}, {})",
                kinds.join("+"),
                graph.hash(step).short()
            ));
        }
    }
    if !lines.is_empty() {
        let (count, more) =
            (counted(lines.len(), "kept step"), if lines.len() > MAX_LISTED { ", …" } else { "" });
        lines.truncate(MAX_LISTED);
        observer.warn(&format_args!(
            "running again may repeat the effects of {count}: {}{more}",
            lines.join(", ")
        ));
        observer.hint(
            &"--continue, in place of --run, serves kept steps from the log and repeats no effect",
        );
    }
    Ok(())
}
