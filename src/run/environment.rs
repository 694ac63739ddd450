//! What a script takes from the environment of this process: its interpreter, seed and secrets.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::event::Masker;

/// The hint for an interpreter that cannot be found or started.
pub(super) const HOW_TO_NAME_PYTHON: &str =
    "activate a virtual environment, or name an interpreter with --python";

/// The interpreter to start: the `chosen` one, or else the default.
///
/// A path is made absolute, since the script may start in another folder. A bare name stays one.
pub(crate) fn interpreter(chosen: Option<PathBuf>) -> PathBuf {
    let python = chosen.unwrap_or_else(default_interpreter);
    if python.components().count() > 1 {
        std::path::absolute(&python).unwrap_or(python)
    } else {
        python
    }
}

/// The interpreter of the active environment, or else the first on the `PATH`.
fn default_interpreter() -> PathBuf {
    let of_environment = |variable| {
        let prefix = env::var_os(variable).filter(|prefix| !prefix.is_empty())?;
        Some(Path::new(&prefix).join("bin/python")).filter(|python| python.is_file())
    };
    of_environment("VIRTUAL_ENV")
        .or_else(|| of_environment("CONDA_PREFIX"))
        .or_else(|| find_on_path("python3".as_ref()))
        .or_else(|| find_on_path("python".as_ref()))
        .unwrap_or_else(|| "python3".into())
}

fn find_on_path(program: &Path) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// Whether `name` is a program that can be started from `folder`: by a path, or on the `PATH`.
pub(super) fn is_program(name: &str, folder: &Path) -> bool {
    if name.contains('/') {
        folder.join(name).is_file()
    } else {
        find_on_path(name.as_ref()).is_some()
    }
}

/// Refuses unless `python` is the path of a file, or the name of one on the `PATH`.
pub(super) fn require_interpreter(python: &Path) -> Result<()> {
    let is_bare_name = python.components().count() == 1;
    let exists = if is_bare_name { find_on_path(python).is_some() } else { python.is_file() };
    if exists {
        return Ok(());
    }
    Err(Error::refused(format!("there is no interpreter {}", python.display()))
        .hint(HOW_TO_NAME_PYTHON))
}

/// The `PYTHONHASHSEED` to run with: the user's, or else a fixed one.
///
/// It decides the order of sets, so with a random one, equal work would give unequal values.
pub(super) fn hash_seed() -> String {
    env::var("PYTHONHASHSEED").ok().filter(|seed| !seed.is_empty()).unwrap_or_else(|| "1".into())
}

/// Teaches `masker` the secrets in the environment of this process, which its children inherit.
pub(crate) fn with_environment_secrets(mut masker: Masker) -> Masker {
    for (name, value) in env::vars_os() {
        masker.learn(&name.to_string_lossy(), &value.to_string_lossy());
    }
    masker
}

/// The folder in which agentlog keeps what it can make again, for all the stores of this user.
pub(super) fn user_cache_folder() -> Option<PathBuf> {
    let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(
        folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?.join("agentlog"),
    )
}
