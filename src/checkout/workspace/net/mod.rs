//! A session's net change: the first known text of each file against its last.
//!
//! A [`HistoryBuilder`] drives the same [`Workspace`] as a checkout does, and keeps a history of each file
//! beside it. Commands are read by [`shell`], which tells those that only look from those that may
//! write. [`compare`] then turns the histories into a patch, and grades each file.

mod answer;
mod compare;
mod effects;
mod follow;
mod git_patch;
mod history;
mod listed;
pub(in crate::checkout) mod numbered;
mod programs;
mod root;
pub(in crate::checkout) mod shell;
mod snapshots;
mod tools;

pub(crate) use self::answer::{Certainty, ChangeKind, ChangedFile, NetChange, RootSource};
use self::follow::HistoryBuilder;
use self::listed::{ListedStep, listed_steps};
use self::root::Root;
use super::changes::{WorkspaceChange, workspace_changes};
use super::files::Workspace;
use super::names::{FolderCopy, PathNames};
use super::{forget_abandoned, fork_events};
use crate::error::Result;
use crate::event::Event;
use crate::event::own::{OwnData, SourceRecord};
use crate::fold::{Graph, Seq};
use crate::session::{ErasedFolder, OpenSession};
use crate::store::Store;
use crate::text::paths::plain;

/// Where a session worked.
pub(crate) struct ProjectFolders<'a> {
    /// The folder from which the patch's paths are to start, if the user chose one.
    pub(crate) root: Option<&'a str>,
    /// The folder in which the session began, if the record says.
    pub(crate) project: Option<&'a str>,
    /// The folder that an agent was in at a step, if the record says.
    pub(crate) of_step: &'a dyn Fn(Event<'_>) -> Option<String>,
}

/// The net change of `session`, with what it inherits and without the steps that a fork dropped.
pub(crate) fn net_change(
    store: &Store,
    session: &OpenSession,
    folders: &ProjectFolders<'_>,
) -> Result<NetChange> {
    let graph = &session.graph;
    let (mut changes, forks) = (workspace_changes(session)?, fork_events(session)?);
    if forks.is_empty() {
        interleave_agents(&mut changes, graph);
    }
    forget_abandoned(&mut changes, session, &forks);
    let mut workspace = Workspace::new(store.content());
    workspace.names = Some(PathNames::default());
    let erased = erased_folders(store, session, folders.project, &changes, &mut workspace)?;
    let mut root = find_root(store, session, folders, &changes, &mut workspace)?;
    if root.source == RootSource::Given {
        name_as_in_copies(&mut root, &erased, &mut workspace);
    }
    let project = folders.project.map(str::to_owned).or(root.folder.clone());
    let project = project.as_deref();
    let listed = listed_steps(session, &mut store.content(), project.unwrap_or_default())?;
    if changes.is_empty() && root.source != RootSource::Given {
        root = root.for_run(listed.iter().flat_map(ListedStep::written_paths));
    }

    let mut builder = HistoryBuilder::new(session, workspace, &root, project, folders.of_step);
    builder.erased_folders = erased;
    let (mut listed, mut forks_passed) = (listed.iter().peekable(), 0);
    for change in &changes {
        while let Some(step) = listed.next_if(|listed| Some(listed.step) < change.step) {
            builder.take_listed(step);
        }
        builder.name_paths_for(change);
        let forks_before = change.forks_before(&forks);
        if std::mem::replace(&mut forks_passed, forks_before) != forks_before {
            builder.leave_dropped_behind();
            builder.enter_fork(change)?;
        }
        builder.take(change)?;
    }
    builder.leave_dropped_behind();
    listed.for_each(|step| builder.take_listed(step));

    let files = builder.files;
    let hashes = |mut steps: Vec<Seq>| {
        steps.retain(|step| !graph.is_dropped(*step));
        steps.sort_unstable();
        steps.dedup();
        steps.into_iter().map(|step| graph.hash(step)).collect()
    };
    let mut net = NetChange {
        root: root.folder.clone(),
        root_source: root.source,
        patch: String::new(),
        added: 0,
        removed: 0,
        files: Vec::new(),
        changed_back: Vec::new(),
        steps_without_paths: hashes(files.steps_without_paths.clone()),
        unobserved_steps: hashes([&files.unobserved_before_hooks[..], &files.unobserved].concat()),
    };
    compare::add_files(&mut net, files, &root, graph);
    Ok(net)
}

/// Puts the calls of subagents where their times say, since those may have been imported after the rest.
///
/// Each agent's calls keep their own order. With snapshots, the changes are in order of time already.
fn interleave_agents(changes: &mut [WorkspaceChange], graph: &Graph) {
    let mut latest = foldhash::HashMap::default();
    for change in changes.iter_mut() {
        let millis =
            latest.entry(change.step.map_or("", |step| graph.agent(step))).or_insert(change.millis);
        *millis = change.millis.max(*millis);
        change.millis = *millis;
    }
    changes.sort_by_key(|change| change.millis);
}

/// Those of the project and the folder that the hooks listed, from whose paths a name was erased.
fn erased_folders(
    store: &Store,
    session: &OpenSession,
    project: Option<&str>,
    changes: &[WorkspaceChange],
    workspace: &mut Workspace,
) -> Result<Vec<ErasedFolder>> {
    let listed = changes.iter().find_map(|change| change.snapshot.as_ref()?.folder);
    let listed = listed.and_then(|folder| workspace.read_path(folder));
    let folders = project.into_iter().chain(listed.as_deref().filter(|it| Some(*it) != project));
    let mut erased: Vec<_> = folders.filter_map(ErasedFolder::new).collect();
    if !erased.is_empty() {
        let mut content = store.content();
        session.history.scan(|event| {
            erased.iter_mut().try_for_each(|folder| folder.take_in(event, &mut content))
        })?;
    }
    Ok(erased)
}

/// Gives `root` the path that it has in the record, if a name was erased from that.
fn name_as_in_copies(root: &mut Root, erased: &[ErasedFolder], workspace: &mut Workspace) {
    let Some(given) = root.folder.clone() else { return };
    let copy_in = |it: &ErasedFolder| it.copy_of_inner(&given).or(it.copy_of_outer(&given));
    if let Some(recorded) = erased.iter().find_map(copy_in).filter(|it| *it != given) {
        root.folder = Some(recorded.clone());
        let names = workspace.names.get_or_insert_default();
        names.copies.push(FolderCopy { copy: given, original: recorded });
    }
}

fn find_root(
    store: &Store,
    session: &OpenSession,
    folders: &ProjectFolders<'_>,
    changes: &[WorkspaceChange],
    workspace: &mut Workspace,
) -> Result<Root> {
    if let Some(root) = folders.root {
        return Ok(Root { folder: Some(plain(root)), source: RootSource::Given });
    }
    if let Some(project) = folders.project {
        return Ok(Root::of_project(project));
    }
    if let Some(folder) = folder_in_source_records(session, workspace)? {
        return Ok(Root { source: RootSource::Guessed, ..Root::of_project(&folder) });
    }
    let calls = changes.iter().filter_map(|change| change.call.as_ref());
    let paths: Vec<_> = calls.flat_map(|call| workspace.paths_of(call)).collect();
    Ok(Root::guessed(&paths, store.project().ok().as_deref().and_then(|folder| folder.to_str())))
}

/// The outermost working folder that the first source records name. A log of an older version has no other.
fn folder_in_source_records(
    session: &OpenSession,
    workspace: &mut Workspace,
) -> Result<Option<String>> {
    const MAX_RECORDS: usize = 200;
    let mut records = Vec::new();
    session.history.scan(|event| {
        let is_wanted = event.type_name() == SourceRecord::TYPE && records.len() < MAX_RECORDS;
        records.extend(event.content_named("record").filter(|_| is_wanted));
        Ok(())
    })?;
    let folder_in = |item| SourceRecord::folder_in(&workspace.read_text(item).ok()?.text);
    Ok(records.into_iter().filter_map(folder_in).min_by_key(String::len))
}
