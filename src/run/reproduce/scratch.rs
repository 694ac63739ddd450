//! The temporary folder that a replay runs in.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

use crate::checkout::{FileTree, WrittenFiles, without_root, write_new_file};
use crate::error::{Error, Result};
use crate::session::{OpenSession, Run};
use crate::store::{Content, Store, TemporaryCopyNote};

/// A folder that stands for `/`, so that every recorded path has a place in it.
///
/// It is removed when it is dropped.
pub(super) struct ScratchFolder {
    temporary: TempDir,
    _note: Option<TemporaryCopyNote>,
    /// The folder in `temporary` that stands for `/`.
    root: PathBuf,
    /// Where the project was when the run was recorded.
    recorded_project: PathBuf,
    /// Where the script was working when the run was recorded.
    recorded_working_folder: PathBuf,
}

impl ScratchFolder {
    /// Creates it, with a place for `working_folder`, which is named from `project`.
    pub(super) fn create(store: &Store, project: &Path, working_folder: &str) -> Result<Self> {
        let temporary =
            tempfile::Builder::new().prefix("agentlog-replay-").tempdir().map_err(scratch_error)?;
        let scratch = Self {
            root: temporary.path().canonicalize().map_err(scratch_error)?.join("root"),
            _note: store.note_temporary_copy(temporary.path()),
            temporary,
            recorded_project: project.to_owned(),
            recorded_working_folder: project.join(working_folder),
        };
        fs::create_dir_all(scratch.working_folder()).map_err(scratch_error)?;
        Ok(scratch)
    }

    /// The folder that stands for `/`.
    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Where the script starts.
    pub(super) fn working_folder(&self) -> PathBuf {
        self.path_of(&self.recorded_working_folder)
    }

    /// A folder that the script does not see, for copies of the files that it reads and writes.
    pub(super) fn blob_folder(&self) -> PathBuf {
        self.temporary.path().join("blobs")
    }

    /// The place of the file that the script called `name`.
    pub(super) fn path_as_script_saw(&self, name: &str) -> PathBuf {
        self.path_of(&self.recorded_working_folder.join(name))
    }

    fn path_of(&self, recorded: &Path) -> PathBuf {
        self.root.join(without_root(recorded))
    }

    /// Writes the sources of `run`, and the files that it found. Refuses if a source cannot be had.
    pub(super) fn write_inputs(
        &self,
        session: &OpenSession,
        run: &Run,
        content: &mut Content,
    ) -> Result<WrittenFiles> {
        // A masked file goes under its own name, since the script has to find it.
        let path_for = |name: &str, _is_masked| self.path_of(&self.recorded_project.join(name));
        let written = FileTree::before(session, run)?.write(content, &path_for)?;
        let is_source = |path: &str| run.sources.iter().any(|source| source.path == path);
        match written.left_out.iter().find(|file| is_source(&file.path)) {
            Some(source) => Err(Error::refused(format!(
                "{} cannot be executed: its source {} {}",
                run.id, source.path, source.reason
            ))),
            None => Ok(written),
        }
    }

    /// Writes the Python files of `project` as they are now, in the place of the sources of `run`.
    ///
    /// That is each source that it loaded, and any other that Git would not ignore.
    pub(super) fn write_current_code(&self, project: &Path, run: &Run) -> Result<()> {
        let is_environment = |entry: &ignore::DirEntry| entry.path().join("pyvenv.cfg").exists();
        let mut walk = ignore::WalkBuilder::new(project);
        let files = walk.filter_entry(move |entry| !is_environment(entry)).build().flatten();
        let files = files.filter(|file| file.path().extension().is_some_and(|it| it == "py"));
        let others =
            files.filter_map(|file| Some(file.path().strip_prefix(project).ok()?.to_owned()));
        for name in run.sources.iter().map(|source| PathBuf::from(&source.path)).chain(others) {
            let (now, copy) =
                (project.join(&name), self.path_of(&self.recorded_project.join(&name)));
            let _ = fs::remove_file(&copy);
            if now.is_file() {
                let bytes = fs::read(&now).map_err(|cause| Error::io("read", &now, cause))?;
                write_new_file(&copy, &bytes)?;
            }
        }
        Ok(())
    }
}

pub(super) fn scratch_error(cause: io::Error) -> Error {
    Error::io("create", "a scratch folder".as_ref(), cause)
}
