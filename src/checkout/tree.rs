//! The files that a history knows of, as they were at one moment, and writing them out.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use super::placeholders::stage_props;
use crate::error::{Error, Result};
use crate::event::{ContentRef, Event};
use crate::event::{Known, files_of};
use crate::fold::Seq;
use crate::session::{Forked, OpenSession, Run, traces};
use crate::store::{Content, Store};

/// Where a file goes that lay outside the folder that is checked out.
const OUTSIDE: &str = "_outside";

/// Files by their names in the log.
#[derive(Default)]
pub(crate) struct Tree(pub(crate) BTreeMap<String, Known>);

impl Tree {
    /// Takes in a step that had run by the moment in question.
    fn add_past(&mut self, event: Event<'_>) {
        for (path, known, is_write) in files_of(event) {
            // A read that says nothing of the bytes does not make them unknown.
            if is_write || !matches!(known, Known::Unrecorded) || !self.0.contains_key(&path) {
                self.0.insert(path, known);
            }
        }
    }

    /// Takes in a later step: what it is the first to read was there already.
    fn add_future(&mut self, event: Event<'_>) {
        for (path, known, is_write) in files_of(event) {
            self.0.entry(path).or_insert(if is_write { Known::Absent } else { known });
        }
    }

    fn add_sources(&mut self, run: &Run) {
        self.0.extend(run.sources.iter().map(|(path, item)| (path.clone(), Known::As(*item))));
    }

    /// The sources of `run`, and the files that it found.
    pub(crate) fn before(view: &OpenSession, run: &Run) -> Result<Self> {
        let mut tree = Self::default();
        view.history.scan(|event| {
            if run.has(event.seq() as Seq) {
                tree.add_future(event);
            }
            Ok(())
        })?;
        tree.add_sources(run);
        Ok(tree)
    }

    /// The files once the steps that are `kept` had run, with the inputs of the runs to `redo`.
    fn after(view: &OpenSession, runs: &[Run], kept: &[Seq], redo: &[&Run]) -> Result<Self> {
        let (mut tree, mut later) = (Self::default(), Self::default());
        let is_kept = |seq: Seq| kept.binary_search(&seq).is_ok();
        let mut starts =
            runs.iter().filter(|run| run.steps.iter().any(|it| is_kept(it.seq))).peekable();
        view.history.scan(|event| {
            let seq = event.seq() as Seq;
            if let Some(run) = starts.next_if(|run| run.started == seq) {
                tree.add_sources(run);
            } else if is_kept(view.graph.amended_at(seq).unwrap_or(seq)) {
                tree.add_past(event);
            } else if redo.iter().any(|run| run.has(seq)) {
                later.add_future(event);
            }
            Ok(())
        })?;
        redo.iter().for_each(|run| later.add_sources(run));
        later.0.extend(tree.0);
        Ok(later)
    }

    /// Writes each file to `target(name, is_masked)`.
    pub(crate) fn write(
        &self,
        content: &mut Content,
        target: impl Fn(&str, bool) -> PathBuf,
    ) -> Result<Written> {
        let mut written = Written::default();
        for (name, known) in &self.0 {
            let bytes = match known {
                Known::Absent => continue,
                Known::Unrecorded => Err("was not stored"),
                Known::As(item) => content.exact(&ContentRef { masked: false, ..*item })?,
            };
            let is_masked = matches!(known, Known::As(item) if item.masked);
            written.place(target(name, is_masked), name, bytes, is_masked)?;
        }
        Ok(written)
    }
}

#[derive(Default)]
pub(crate) struct Written {
    pub(crate) files: Vec<PathBuf>,
    /// These differ from what the run had: a secret was masked in each.
    pub(crate) masked: Vec<PathBuf>,
    pub(crate) left_out: Vec<LeftOutFile>,
    /// Of the files, those that may have been changed in ways that were not recorded.
    pub(crate) doubtful: Vec<PathBuf>,
    /// Whether there may have been files of which the log knows nothing.
    pub(crate) is_partial: bool,
}

/// A file that could not be written.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub(crate) struct LeftOutFile {
    /// Its name in the log.
    pub(crate) path: String,
    /// Why, in words that follow its name, such as `was erased`.
    pub(crate) reason: &'static str,
}

impl Written {
    /// Writes the file that the log calls `name`, or notes why not. Returns `path` if it did.
    pub(super) fn place(
        &mut self,
        path: PathBuf,
        name: &str,
        bytes: Result<Vec<u8>, &'static str>,
        is_masked: bool,
    ) -> Result<Option<PathBuf>> {
        let is_free = !path.exists() && !path.ancestors().any(Path::is_file);
        match bytes
            .and_then(|bytes| is_free.then_some(bytes).ok_or("would take the place of another"))
        {
            Ok(bytes) => {
                create(&path, &bytes)?;
                if is_masked { &mut self.masked } else { &mut self.files }.push(path.clone());
                Ok(Some(path))
            }
            Err(problem) => {
                self.left_out.push(LeftOutFile { path: name.to_owned(), reason: problem });
                Ok(None)
            }
        }
    }
}

pub(crate) fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::File::create_new(path)?.write_all(bytes)
    };
    write().map_err(|cause| Error::io("write", path, cause))
}

/// `path` as an absolute path would be, without its root: whatever the log says, it leads nowhere else.
pub(crate) fn contained(path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => drop(inside.pop()),
            _ => {}
        }
    }
    inside
}

/// Writes the sources and files of `parent`, as they were at the fork's boundary, into `dir`.
pub(crate) fn check_out(
    store: &Store,
    parent: &OpenSession,
    forked: &Forked,
    dir: &Path,
) -> Result<(Checkout, Written)> {
    let (runs, mut content) = (Run::all(parent)?, store.content());
    let kept: Vec<_> = forked.kept(parent).collect();
    let redo = Run::to_redo(&runs, parent, forked.boundary, &forked.dropped);
    let has_kept = |run: &&Run| run.steps.iter().any(|it| kept.binary_search(&it.seq).is_ok());
    let involved: Vec<_> = runs.iter().filter(has_kept).chain(redo.iter().copied()).collect();
    let folders: Vec<_> =
        involved.iter().filter_map(|run| Some(run.command(&mut content).ok()?.folder)).collect();
    let root = involved.last().and_then(|run| run.machine(&mut content).ok());
    let root = root.map_or_else(|| store.project(), |machine| Ok(machine.root.into()))?;
    let tree = Tree::after(parent, &runs, &kept, &redo)?;
    // A script that reaches up to `../data` must find the checkout's copy there, and not the user's.
    let in_project = tree.0.keys().map(Path::new).filter(|name| name.is_relative());
    let homes = in_project.filter_map(|name| Some(name.parent()?.to_str()?.to_owned()));
    let checkout =
        Checkout::new(dir, &root, &folders.iter().cloned().chain(homes).collect::<Vec<_>>())?;
    for folder in folders.iter().map(|folder| checkout.path_of(folder)) {
        fs::create_dir_all(&folder).map_err(|cause| Error::io("create", &folder, cause))?;
    }
    let written = tree.write(&mut content, |name, is_masked| checkout.path_for(name, is_masked))?;
    for run in redo {
        let steps: Vec<_> = run.steps.iter().map(|step| step.seq).collect();
        let Ok(command) = run.command(&mut content) else { continue };
        let place =
            |name: &str| checkout.path_of(&Path::new(&command.folder).join(name).to_string_lossy());
        stage_props(&traces(parent, &mut content, &steps)?, false, |name| {
            Some(place(name))
                .filter(|it| !it.starts_with(dir.join(OUTSIDE)))
                .unwrap_or_else(|| dir.into())
        });
    }
    Ok((checkout, written))
}

/// A new or empty folder, which stands for the nearest one that holds the working folders and the project's files.
pub(crate) struct Checkout {
    pub(crate) dir: PathBuf,
    root: PathBuf,
    base: PathBuf,
}

impl Checkout {
    pub(crate) fn require_unused(dir: &Path) -> Result<()> {
        match fs::read_dir(dir).map(|mut entries| entries.next().is_none()) {
            Ok(true) => Ok(()),
            Err(_) if dir.symlink_metadata().is_err() => Ok(()),
            _ => Err(Error::refused(format!("{} is not a new or empty folder", dir.display()))
                .hint("a checkout never overwrites anything; name another folder")),
        }
    }

    /// `folders` are the runs' working folders, named as files are, from `root`.
    pub(super) fn new(dir: &Path, root: &Path, folders: &[String]) -> Result<Self> {
        Self::require_unused(dir)?;
        fs::create_dir_all(dir).map_err(|cause| Error::io("create", dir, cause))?;
        let mut folders = folders.iter().map(|folder| contained(&root.join(folder)));
        let mut base = folders.next().unwrap_or_else(|| contained(root));
        for folder in folders {
            while !folder.starts_with(&base) && base.pop() {}
        }
        Ok(Self { dir: dir.to_owned(), root: root.to_owned(), base })
    }

    /// A file with a masked secret must not pass for the real one.
    pub(super) fn path_for(&self, name: &str, is_masked: bool) -> PathBuf {
        self.path_of(&if is_masked { format!("{name}.masked") } else { name.to_owned() })
    }

    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        let full = contained(&self.root.join(name));
        match full.strip_prefix(&self.base) {
            Ok(inside) => self.dir.join(inside),
            Err(_) => self.dir.join(OUTSIDE).join(full),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_in_a_log_leads_out_of_a_checkout() {
        let dir = tempfile::tempdir().unwrap();
        let folders = ["jobs/a", "jobs/b"].map(String::from);
        let checkout = Checkout::new(dir.path(), "/srv/shop".as_ref(), &folders).unwrap();
        for (name, place) in [
            ("jobs/a/in.csv", "a/in.csv"),
            ("/srv/shop/jobs/b/./x", "b/x"),
            ("rates.csv", "_outside/srv/shop/rates.csv"),
            ("jobs/../../../../../etc/passwd", "_outside/etc/passwd"),
        ] {
            assert_eq!(checkout.path_of(name), dir.path().join(place));
        }
    }
}
