//! Checks out the sources and files of scanned runs.

use std::path::Path;

use super::folder::CheckoutFolder;
use super::paths::create_folder;
use super::placeholders::create_placeholder_folders;
use super::tree::FileTree;
use super::written::WrittenFiles;
use crate::error::Result;
use crate::session::{Forked, OpenSession, Run, comparable_steps};
use crate::store::{Content, Store};

/// Writes the sources and files of `parent`, as they were at the fork's boundary, into `path`.
///
/// It also writes the inputs of the runs that have to be redone, so that they can be run there.
pub(crate) fn check_out_runs(
    store: &Store,
    parent: &OpenSession,
    forked: &Forked,
    path: &Path,
) -> Result<(CheckoutFolder, WrittenFiles)> {
    let mut content = store.content();
    let runs = Run::all(parent)?;
    let kept: Vec<_> = forked.kept(parent).collect();
    let redo = Run::to_redo(&runs, parent, forked.boundary, &forked.dropped);
    let tree = FileTree::after(parent, &runs, &kept, &redo)?;

    let kept_runs = runs.iter().filter(|run| run.has_any_step(&kept));
    let involved: Vec<_> = kept_runs.chain(redo.iter().copied()).collect();
    let working_folders: Vec<_> =
        involved.iter().filter_map(|run| Some(run.command(&mut content).ok()?.folder)).collect();
    let project = match involved.last().and_then(|run| run.machine(&mut content).ok()) {
        Some(machine) => machine.root.into(),
        None => store.project()?,
    };
    // The checkout takes in the folder of each of the project's files, so that a script which
    // reaches up to `../data` finds the checkout's copy there, and not the user's.
    let project_files = tree.names().map(Path::new).filter(|name| name.is_relative());
    let mut folders: Vec<_> = project_files.filter_map(|name| name.parent()?.to_str()).collect();
    folders.extend(working_folders.iter().map(String::as_str));
    let checkout = CheckoutFolder::create(path, &project, &folders)?;

    for folder in &working_folders {
        create_folder(&checkout.path_of(folder))?;
    }
    let written =
        tree.write(&mut content, &|name, is_masked| checkout.path_to_write(name, is_masked))?;
    for run in redo {
        create_folders_found_by(run, parent, &mut content, &checkout)?;
    }
    tracing::debug!(
        files = written.files.len(),
        left_out = written.left_out.len(),
        "checked out the files of runs"
    );
    Ok((checkout, written))
}

/// Creates the folders that `run` found inside the checkout, which it may expect to find again.
fn create_folders_found_by(
    run: &Run,
    parent: &OpenSession,
    content: &mut Content,
    checkout: &CheckoutFolder,
) -> Result<()> {
    let Ok(command) = run.command(content) else { return Ok(()) };
    let steps: Vec<_> = run.steps.iter().map(|step| step.seq).collect();
    create_placeholder_folders(&comparable_steps(parent, content, &steps)?, &|name| {
        let path = checkout.path_of(Path::new(&command.folder).join(name));
        // The checkout itself exists, so nothing is created for a folder outside it.
        if checkout.is_outside(&path) { checkout.path().to_owned() } else { path }
    });
    Ok(())
}
