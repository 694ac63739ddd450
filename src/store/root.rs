//! Finding, opening and creating a store.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::archive::Unpacked;
use super::cache::Cache;
use super::config;
use super::disk::{Files, Lock, parent_of};
use crate::error::{Error, Result, excerpt};
use crate::event::SessionId;

const FORMAT: &str = "1";
const FOLDER: &str = ".agentlog";

/// All that a store has before `format`, which is written last, marks it as complete.
const FOLDERS: [&str; 3] = ["sessions", "content", "locks"];
const FIRST_FILES: [(&str, &str); 3] = [
    (".gitattributes", "* -text\n"),
    (".gitignore", "/cache/\n/local/\n/locks/\n/tmp/\n"),
    ("config.toml", config::TEMPLATE),
];

/// A store, which need not exist until the first write.
pub(crate) struct Store {
    pub(super) root: PathBuf,
    pub(super) files: Files,
    /// The archived session last read, so that one command unpacks it once.
    pub(super) unpacked: Mutex<Option<(PathBuf, Arc<Unpacked>)>>,
    pub(super) keeps_current: bool,
}

impl Store {
    /// The nearest `.agentlog` at or above `start`; failing that, where one would be made.
    pub(crate) fn nearest(start: &Path) -> PathBuf {
        let mut candidates = start.ancestors().map(|dir| dir.join(FOLDER));
        candidates.find(|dir| dir.is_dir()).unwrap_or_else(|| start.join(FOLDER))
    }

    pub(crate) fn open(root: PathBuf, files: Files) -> Result<Self> {
        let store = Self { root, files, unpacked: Mutex::default(), keeps_current: false };
        let format = store.files.read_small(&store.root.join("format"), 64)?;
        match format.as_deref().map(String::from_utf8_lossy) {
            Some(format) if format.trim() != FORMAT => Err(Error::refused(format!(
                "the store at {} has format `{}`, and this version reads format {FORMAT}",
                store.root.display(),
                excerpt(format.trim())
            ))
            .hint("upgrade agentlog")),
            _ => Ok(store),
        }
    }

    pub(crate) fn reopen(&self) -> Self {
        Self {
            root: self.root.clone(),
            files: self.files.clone(),
            unpacked: Mutex::default(),
            ..*self
        }
    }

    /// From now on, a new session does not become the current one.
    pub(crate) fn keep_current(&mut self) {
        self.keeps_current = true;
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The folder that holds the store. A run names the files under it from there.
    pub(crate) fn project(&self) -> Result<PathBuf> {
        let root = std::path::absolute(&self.root).and_then(|root| parent_of(&root).canonicalize());
        root.map_err(|cause| Error::io("find", &self.root, cause))
    }

    pub(crate) fn exists(&self) -> Result<bool> {
        self.files.exists(&self.root.join("format"))
    }

    /// Makes the store if it is not there. Several processes may do so at once.
    pub(crate) fn create(&self) -> Result<()> {
        let names = match self.exists()? {
            true => return Ok(()),
            false => self.files.list(&self.root)?,
        };
        let own = FOLDERS.into_iter().chain(FIRST_FILES.map(|(name, _)| name));
        let own = own.chain(["format", "lost+found"]);
        let foreign = names.iter().find(|name| !own.clone().any(|own| name.starts_with(own)));
        if let (Some(name), false) = (foreign, self.exists()?) {
            return Err(Error::refused(format!(
                "{} is not a store: it holds `{name}` and no `format` file",
                self.root.display()
            ))
            .hint("give --store a new or empty folder"));
        }
        self.files.create_dir(&self.root)?;
        self.files.sync_dir(parent_of(&self.root))?;
        for folder in FOLDERS {
            self.files.create_dir(&self.root.join(folder))?;
        }
        for (name, text) in FIRST_FILES.into_iter().chain([("format", FORMAT)]) {
            if !self.files.exists(&self.root.join(name))? {
                self.files.replace_durably(&self.root.join(name), text.as_bytes())?;
            }
        }
        Ok(())
    }

    pub(super) fn cache(&self) -> Cache {
        Cache::new(self.files.clone(), self.root.join("cache"))
    }

    pub(super) fn session_dir(&self, session: &SessionId) -> PathBuf {
        self.root.join("sessions").join(session.as_str())
    }

    /// Lock files live apart from their sessions, which are created and archived under the lock.
    pub(super) fn lock_path(&self, session: &SessionId) -> PathBuf {
        self.root.join("locks").join(format!("{session}.session"))
    }

    pub(super) fn lock_session(&self, session: &SessionId) -> Result<Lock> {
        self.create()?;
        self.files.lock(&self.lock_path(session))
    }

    /// Keeps two reviews of one tree of forks from both paying for an answer.
    pub(crate) fn lock_reviews(&self, root: &SessionId) -> Result<Lock> {
        self.create()?;
        self.files.lock(&self.root.join("locks").join(format!("{root}.review")))
    }

    /// Keeps two imports from both finding that an event is new.
    pub(crate) fn lock_imports(&self) -> Result<Lock> {
        self.create()?;
        self.files.lock(&self.root.join("locks").join("import"))
    }
}
