//! Finding, opening and creating a store.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::archive::UnpackedArchive;
use super::cache::Cache;
use super::config::{self, Config};
use super::content::Content;
use super::disk::{Files, Lock, parent_of};
use super::format;
use crate::error::{Error, Result};
use crate::event::{Policy, SessionId};

const FOLDER: &str = ".agentlog";
pub(super) const CONFIG: &str = "config.toml";

/// The folders of a new store.
const FOLDERS: [&str; 3] = ["sessions", "content", "locks"];
/// The files of a new store, with their text. `format` is written after them, and marks the store
/// as complete.
const FIRST_FILES: [(&str, &str); 3] = [
    (".gitattributes", "* -text\n"),
    (".gitignore", "/cache/\n/local/\n/locks/\n/tmp/\n"),
    (CONFIG, config::TEMPLATE),
];

/// A store, which need not exist until the first write.
pub(crate) struct Store {
    pub(super) root: PathBuf,
    pub(super) files: Files,
    /// The archived session last read, so that one command unpacks it once.
    pub(super) unpacked: Mutex<Option<Arc<UnpackedArchive>>>,
    /// See [`Store::keep_current`].
    pub(super) keeps_current: bool,
}

impl Store {
    /// The nearest `.agentlog` at or above `start`; failing that, where one would be made.
    pub(crate) fn nearest(start: &Path) -> PathBuf {
        let mut candidates = start.ancestors().map(|dir| dir.join(FOLDER));
        candidates.find(|dir| dir.is_dir()).unwrap_or_else(|| start.join(FOLDER))
    }

    /// Opens the store at `root` without writing to it. Refuses a format that this version cannot
    /// read.
    pub(crate) fn open(root: PathBuf, files: Files) -> Result<Self> {
        format::require_readable(&files, &root)?;
        Ok(Self { root, files, unpacked: Mutex::default(), keeps_current: false })
    }

    /// Another handle on the same store, which shares nothing that this one has read.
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

    /// Whether it is a project's `.agentlog`. A store that was given another name can lie anywhere.
    pub(crate) fn has_usual_name(&self) -> bool {
        self.root.ends_with(FOLDER)
    }

    pub(crate) fn exists(&self) -> Result<bool> {
        self.files.exists(&self.root.join(format::FILE))
    }

    /// Makes the store if it is not there. Several processes may do so at once.
    pub(crate) fn create(&self) -> Result<()> {
        if self.exists()? {
            return Ok(());
        }
        let names = self.files.list(&self.root)?;
        let own = FOLDERS.into_iter().chain(FIRST_FILES.map(|(name, _)| name));
        let own = own.chain([format::FILE, "lost+found"]);
        let foreign = names.iter().find(|name| !own.clone().any(|own| name.starts_with(own)));
        // Another process may have made the store, and begun to use it, since the check above.
        let exists_now = self.exists()?;
        if let Some(name) = foreign
            && !exists_now
        {
            return Err(Error::refused(format!(
                "{} is not a store: it holds `{name}` and no `format` file",
                self.root.display()
            ))
            .hint("give --store a new or empty folder"));
        }
        tracing::debug!(path = %self.root.display(), "creating the store");
        self.files.create_dir(&self.root)?;
        self.files.sync_dir(parent_of(&self.root))?;
        for folder in FOLDERS {
            self.files.create_dir(&self.root.join(folder))?;
        }
        self.files.create(&self.removal_lock_path())?;
        // Without this, another process could raise the format just before it is written here.
        let _lock = self.files.lock(&self.content_lock_path())?;
        for (name, text) in FIRST_FILES.into_iter().chain([(format::FILE, format::FIRST)]) {
            if !self.files.exists(&self.root.join(name))? {
                self.files.replace_durably(&self.root.join(name), text.as_bytes())?;
            }
        }
        Ok(())
    }

    /// The store's settings, read afresh.
    pub(crate) fn config(&self) -> Result<Config> {
        Config::read(&self.files, &self.root.join(CONFIG))
    }

    /// The policy in the settings. It costs less than [`Store::config`], which compiles patterns.
    pub(crate) fn policy(&self) -> Result<Option<Policy>> {
        Config::read_policy(&self.files, &self.root.join(CONFIG))
    }

    /// A new handle on the store's content.
    pub(crate) fn content(&self) -> Content {
        Content::new(
            self.files.clone(),
            self.cache(),
            self.root.join("content"),
            self.content_lock_path(),
        )
    }

    fn content_lock_path(&self) -> PathBuf {
        self.root.join("locks").join("content")
    }

    pub(super) fn cache(&self) -> Cache {
        Cache::new(self.files.clone(), self.root.join("cache"))
    }

    pub(super) fn session_dir(&self, session: &SessionId) -> PathBuf {
        self.root.join("sessions").join(session.as_str())
    }

    /// The lock file of a session. It is outside the session's folder, which is created and removed
    /// under the lock.
    pub(super) fn lock_path(&self, session: &SessionId) -> PathBuf {
        self.root.join("locks").join(format!("{session}.session"))
    }

    /// Waits for the right to change a session, creating the store if need be.
    pub(super) fn lock_session(&self, session: &SessionId) -> Result<Lock> {
        let no_removal = self.keep_removals_out()?;
        Ok(Box::new((self.files.lock(&self.lock_path(session))?, no_removal)))
    }

    fn removal_lock_path(&self) -> PathBuf {
        self.root.join("locks").join("remove")
    }

    /// Waits for any removal, and holds off the next, creating the store if need be.
    ///
    /// A removal frees the content that no event names. So every writer holds this from when it
    /// stores or finds an item until its event is in the log.
    pub(crate) fn keep_removals_out(&self) -> Result<Lock> {
        self.create()?;
        loop {
            match self.files.lock_shared(&self.removal_lock_path())? {
                Some(lock) => return Ok(lock),
                // This makes the file.
                None => drop(self.lock_for_removal()?),
            }
        }
    }

    /// Waits until nothing is being written, and keeps it so. Its holder must take no session's lock.
    pub(crate) fn lock_for_removal(&self) -> Result<Lock> {
        self.files.lock(&self.removal_lock_path())
    }

    /// Locks the tree of forks under `root` for review, so that two reviews do not both pay for one
    /// answer.
    pub(crate) fn lock_reviews(&self, root: &SessionId) -> Result<Lock> {
        self.create()?;
        self.files.lock(&self.root.join("locks").join(format!("{root}.review")))
    }

    /// Locks the store for an import, so that two imports do not both find that an event is new.
    pub(crate) fn lock_imports(&self) -> Result<Lock> {
        self.create()?;
        self.files.lock(&self.root.join("locks").join("import"))
    }
}
