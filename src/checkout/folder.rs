//! The folder that a checkout is written into, and the place of each recorded file in it.

use std::fs;
use std::path::{Path, PathBuf};

use super::paths::{common_ancestor, create_folder, without_root};
use crate::error::{Error, Result};

/// The subfolder for the files that lay outside the folder that is checked out.
const OUTSIDE: &str = "_outside";

/// A folder that was new or empty, and stands for one folder of the machine that was recorded.
pub(crate) struct CheckoutFolder {
    path: PathBuf,
    /// The recorded folder from which the log names files.
    project: PathBuf,
    /// The recorded folder that `path` stands for, without its root.
    stands_for: PathBuf,
}

impl CheckoutFolder {
    /// Refuses unless `path` is an empty folder, or does not exist.
    pub(crate) fn require_unused(path: &Path) -> Result<()> {
        let is_unused = match fs::read_dir(path) {
            Ok(mut entries) => entries.next().is_none(),
            Err(_) => path.symlink_metadata().is_err(),
        };
        if is_unused {
            return Ok(());
        }
        Err(Error::refused(format!("{} is not a new or empty folder", path.display()))
            .hint("a checkout never overwrites anything; name another folder"))
    }

    /// Like [`CheckoutFolder::create`] with no folders, where `path` may be a new Git worktree.
    pub(super) fn for_project(path: &Path, project: &Path) -> Result<Self> {
        create_folder(path)?;
        Ok(Self {
            path: path.to_owned(),
            project: project.to_owned(),
            stands_for: without_root(project),
        })
    }

    /// Creates the folder `path`, to stand for the deepest one that holds all of `folders`.
    ///
    /// Those are named from `project`. If there are none, it stands for `project` itself.
    pub(super) fn create(path: &Path, project: &Path, folders: &[&str]) -> Result<Self> {
        Self::require_unused(path)?;
        create_folder(path)?;
        let stands_for = common_ancestor(folders.iter().map(|folder| project.join(folder)));
        Ok(Self {
            path: path.to_owned(),
            project: project.to_owned(),
            stands_for: stands_for.unwrap_or_else(|| without_root(project)),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The place of the file or folder that the log calls `name`.
    pub(crate) fn path_of(&self, name: impl AsRef<Path>) -> PathBuf {
        let recorded = without_root(&self.project.join(name));
        match recorded.strip_prefix(&self.stands_for) {
            Ok(inside) => self.path.join(inside),
            Err(_) => self.path.join(OUTSIDE).join(recorded),
        }
    }

    /// Where to write the file `name`. One with a masked secret must not pass for the real one.
    pub(super) fn path_to_write(&self, name: &str, is_masked: bool) -> PathBuf {
        if is_masked { self.path_of(format!("{name}.masked")) } else { self.path_of(name) }
    }

    /// Whether `path` is the place of something that lay outside the folder which this stands for.
    pub(super) fn is_outside(&self, path: &Path) -> bool {
        path.starts_with(self.path.join(OUTSIDE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_in_a_log_leads_out_of_a_checkout() {
        let folder = tempfile::tempdir().unwrap();
        let checkout =
            CheckoutFolder::create(folder.path(), "/srv/shop".as_ref(), &["jobs/a", "jobs/b"])
                .unwrap();
        for (name, place) in [
            ("jobs/a/in.csv", "a/in.csv"),
            ("/srv/shop/jobs/b/./x", "b/x"),
            ("rates.csv", "_outside/srv/shop/rates.csv"),
            ("jobs/../../../../../etc/passwd", "_outside/etc/passwd"),
        ] {
            assert_eq!(checkout.path_of(name), folder.path().join(place));
        }
    }
}
