//! Which files of a traced command are worth recording, and what the log calls them.

use std::path::{Path, PathBuf};

/// Folders that hold what tools keep for themselves, wherever they lie.
const TOOLS_OWN: [&str; 2] = [".git", "__pycache__"];
/// Folders of installed packages. What the command did not put there is not worth listing as read.
const PACKAGES: [&str; 3] = ["dist-packages", "node_modules", "site-packages"];
/// Likewise, for the parts of the system that the library does not leave out by itself.
const SYSTEM: [&str; 9] =
    ["/bin", "/dev", "/lib", "/nix", "/opt", "/run", "/snap", "/usr", "/var/lib"];

/// The folders by which the files of one command are judged.
pub(super) struct Places {
    /// The folder from which files are named.
    pub(super) project: PathBuf,
    /// The folders of agentlog's own: the store, and that of the library.
    pub(super) own: [PathBuf; 2],
}

impl Places {
    /// The name that the log has for the file at the absolute `path`.
    pub(super) fn name<'a>(&self, path: &'a str) -> &'a str {
        Path::new(path).strip_prefix(&self.project).ok().and_then(Path::to_str).unwrap_or(path)
    }

    /// The absolute path of the file that the log calls `name`.
    pub(super) fn path(&self, name: &str) -> String {
        self.project.join(name).to_string_lossy().into()
    }

    pub(super) fn is_in_project(&self, path: &str) -> bool {
        Path::new(path).starts_with(&self.project)
    }

    /// Whether nothing that is done with the file is recorded.
    pub(super) fn is_ignored(&self, path: &str) -> bool {
        self.own.iter().any(|folder| Path::new(path).starts_with(folder))
            || self.name(path).split('/').any(|part| TOOLS_OWN.contains(&part))
            || (path.contains("/.cache/") && !self.is_in_project(path))
    }

    /// Whether the file is part of a program's installation or of its settings.
    pub(super) fn is_installed(&self, path: &str) -> bool {
        let mut parts = self.name(path).split('/');
        if self.is_in_project(path) {
            return parts.any(|part| PACKAGES.contains(&part) || part == ".venv");
        }
        SYSTEM.iter().any(|folder| Path::new(path).starts_with(folder))
            || parts.any(|part| part.starts_with('.') || PACKAGES.contains(&part))
    }
}

/// The `.git` folder, if `path` is one of its objects. That is taken as one file which only grows.
pub(super) fn git_folder_of_object(path: &str) -> Option<String> {
    path.split_once("/.git/objects/").map(|(project, _)| format!("{project}/.git"))
}

/// The one name of the file at the absolute `path`, which need not be there any more.
pub(super) fn real_path(path: &str) -> String {
    let path = Path::new(path);
    let real = path
        .parent()
        .zip(path.file_name())
        .and_then(|(folder, name)| folder.canonicalize().ok().map(|folder| folder.join(name)));
    real.unwrap_or_else(|| path.components().collect()).to_string_lossy().into()
}
