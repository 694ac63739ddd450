//! Starts a new session from a boundary of an old one, and checks it out or goes on in it.
//!
//! Whatever is to follow a fork is planned before the fork is made, so that a refusal leaves no
//! session behind.

mod agent;
mod answer;
mod commands;
mod preview;
mod request;

use self::agent::{StartingPoint, cut_agent_transcript};
pub(crate) use self::answer::{CheckedOutFiles, Fork};
use self::commands::commands_to_start;
pub(crate) use self::request::{CheckoutRequest, ForkPoint, ForkRequest};
use super::context::Context;
use super::continuing::ContinueRequest;
use super::rerun::{ReportProgress, RerunOptions, rerun};
use super::run::{ConfirmForeign, require_local_or_confirmed};
use super::warnings;
use crate::analysis::describe;
use crate::checkout::{CheckoutFolder, check_out_runs, check_out_workspace};
use crate::error::{Error, Result};
use crate::fold::Seq;
use crate::import::{client_of, hand_over, has_file_tools};
use crate::session::{self, ForkOptions, Forked, OpenSession, salvage};
use crate::store::Store;

/// Forks a session, and makes the fork the current one.
///
/// With a checkout, it also writes the files as they were at the boundary. If the session is that of
/// Claude Code or Codex, the client is then given a transcript from which it can resume.
pub(crate) fn fork(context: &mut Context<'_>, request: &ForkRequest) -> Result<Fork> {
    let store = check_request(context, request)?;
    if request.at == ForkPoint::Salvage {
        return fork_valid_prefix(context, request);
    }
    let (mut parent, options) = open_parent(context, request)?;
    let Some(checkout) = &request.checkout else {
        let forked = make_fork(context, &mut parent, &options)?;
        return Fork::new(store, parent, forked);
    };

    let cut = cut_agent_transcript(context, &parent, &options, checkout.transcript.as_deref())?;
    let is_agents = has_file_tools(store, &parent);
    let is_resumable = client_of(store, &parent).is_some();
    let working_folder = match &cut {
        Some(cut) => cut.folder.clone(),
        None if is_agents && !is_resumable => {
            describe(&parent.history, &mut store.content())?.project
        }
        None => None,
    };
    let working_folder = working_folder.as_deref();
    let start = is_agents.then(|| StartingPoint::of(store, &parent, working_folder));
    let start = start.transpose()?.unwrap_or_default();
    let worktree = checkout.worktree.then(|| start.for_worktree()).transpose()?;

    let forked = make_fork(context, &mut parent, &options)?;
    let failed = |error| not_checked_out(&forked, error);
    let folder = &match worktree {
        Some((repository, commit)) => {
            repository.add_worktree(&checkout.folder, commit).map_err(failed)?
        }
        None => checkout.folder.clone(),
    };
    let written = if is_agents {
        let kept: Vec<_> = forked.kept(&parent).collect();
        check_out_workspace(store, &parent, &kept, working_folder, folder).map_err(failed)?
    } else {
        check_out_runs(store, &parent, &forked, folder).map_err(failed)?.1
    };
    if let Some((repository, _)) = worktree {
        let filled = repository.fill_worktree(&checkout.folder, &written);
        filled.map_err(failed)?;
    }
    let resume = cut
        .as_ref()
        .filter(|_| is_resumable)
        .map(|cut| hand_over(store, &forked.session, cut, folder));
    let resume = resume.transpose().map_err(failed)?;
    if is_agents && !is_resumable {
        context.observer.note(
            &"only Claude Code and Codex can be resumed; start this agent afresh in the checkout",
        );
    }
    store.note_copy(&forked.session, folder);
    let mut fork = Fork::new(store, parent, forked)?;
    let files = CheckedOutFiles::new(folder, written);
    fork.checkout =
        Some(CheckedOutFiles { commit: start.commit, worktree: checkout.worktree, ..files });
    fork.resume = resume;
    Ok(fork)
}

/// Forks a session, and then starts each recorded command that lost a step, in the checkout if
/// there is one. With `continuing` it continues them, and without, it runs them again.
///
/// `on_forked` is given the fork before the first command starts. Returns the exit code of the last
/// command that ran.
pub(crate) fn fork_and_run(
    context: &mut Context<'_>,
    request: &ForkRequest,
    (rerun_options, continuing): (&RerunOptions, Option<&ContinueRequest>),
    confirm: ConfirmForeign<'_>,
    on_forked: &mut dyn FnMut(&Fork) -> Result<()>,
    report: ReportProgress<'_>,
) -> Result<i32> {
    if request.at == ForkPoint::Salvage {
        return Err(Error::usage("a salvage drops no step, so there is nothing to run again"));
    }
    check_request(context, request)?;
    let store = context.store_for_copying()?;
    let (mut parent, options) = open_parent(context, request)?;
    let commands =
        commands_to_start(context, (&parent, &options), (rerun_options, continuing), report)?;
    if continuing.is_some_and(|request| request.dry_run) {
        return Ok(0);
    }
    require_local_or_confirmed(commands.iter().map(|(command, _)| command), confirm)?;

    let forked = make_fork(context, &mut parent, &options)?;
    let (mut checkout, mut files) = (None, None);
    if let Some(CheckoutRequest { folder, .. }) = &request.checkout {
        let (made, written) = check_out_runs(store, &parent, &forked, folder)
            .map_err(|error| not_checked_out(&forked, error))?;
        store.note_copy(&forked.session, folder);
        checkout = Some(made);
        files = Some(CheckedOutFiles::new(folder, written));
    }
    let session_id = forked.session.clone();
    let mut fork = Fork::new(store, parent, forked)?;
    fork.checkout = files;
    on_forked(&fork)?;
    // It holds the parent's whole graph, which the scripts have no use for.
    drop(fork);
    rerun(context, &session_id, commands, checkout.as_ref(), rerun_options, report)
}

/// Refuses a request that cannot be carried out, and returns the store to carry it out in.
fn check_request<'a>(context: &mut Context<'a>, request: &ForkRequest) -> Result<&'a Store> {
    if request.at == ForkPoint::Salvage && (request.keep_trusted || request.checkout.is_some()) {
        return Err(Error::usage("a salvage keeps every valid step, and cannot be checked out")
            .hint("salvage the session first, and then fork the result"));
    }
    let Some(checkout) = &request.checkout else { return Ok(context.store()) };
    CheckoutFolder::require_unused(&checkout.folder)?;
    context.store_for_copying()
}

/// Opens the session to fork, and finds the boundary in it.
fn open_parent(
    context: &mut Context<'_>,
    request: &ForkRequest,
) -> Result<(OpenSession, ForkOptions)> {
    let options = |at: Option<Seq>| ForkOptions {
        at,
        name: request.name.clone(),
        keep_trusted: request.keep_trusted,
        force: request.force,
    };
    if let ForkPoint::Boundary(reference) = &request.at {
        let (parent, seq) = context.resolve(&request.session, reference)?;
        return Ok((parent, options(Some(seq))));
    }
    Ok((context.open(&request.session)?, options(None)))
}

fn make_fork(
    context: &mut Context<'_>,
    parent: &mut OpenSession,
    options: &ForkOptions,
) -> Result<Forked> {
    let forked = session::fork(context.store(), parent, options)?;
    warnings::of_fork(context.observer, parent, &forked);
    Ok(forked)
}

/// Forks from the last valid event of a damaged session.
fn fork_valid_prefix(context: &mut Context<'_>, request: &ForkRequest) -> Result<Fork> {
    let (store, damaged) = (context.store(), context.session_id(&request.session)?);
    let (prefix, forked, damage) = salvage(store, &damaged, request.name.clone())?;
    context.observer.warn(&format_args!("nothing from here on is in the fork: {damage}"));
    context
        .observer
        .warn(&"a verdict may be lost there, so no earlier approval counts in the fork");
    warnings::of_fork(context.observer, &prefix, &forked);
    Fork::new(store, prefix, forked)
}

fn not_checked_out(forked: &Forked, error: Error) -> Error {
    error.at(format_args!("{} was made, but not checked out", forked.session))
}
