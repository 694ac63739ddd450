//! Where a client keeps its transcripts, and which project each of them belongs to.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::text::paths::{plain, relative_to};

/// The folders of the user whose transcripts are looked for.
#[derive(Clone)]
pub(crate) struct UserFolders {
    pub(crate) home: PathBuf,
    /// The folders in which to look for the transcripts that a client keeps in a project.
    pub(crate) projects: Vec<PathBuf>,
    /// The environment, in which a client's variable can move its folder.
    pub(crate) variables: Vec<(OsString, OsString)>,
}

impl UserFolders {
    /// Those of the user who runs this process.
    pub(crate) fn of_this_user() -> Result<Self> {
        let home = std::env::home_dir()
            .ok_or_else(|| Error::refused("your home folder is not known").hint("set HOME"))?;
        Ok(Self { home, projects: Vec::new(), variables: std::env::vars_os().collect() })
    }

    /// The path in the variable `name`, unless that is unset or empty. A leading `~` is the home.
    pub(super) fn variable(&self, name: &str) -> Option<PathBuf> {
        let (_, value) =
            self.variables.iter().find(|(key, value)| key == name && !value.is_empty())?;
        let path = Path::new(value);
        Some(path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| self.home.join(rest)))
    }

    /// The path in the variable `name`, or else `default` in the home folder.
    pub(super) fn variable_or(&self, name: &str, default: &str) -> PathBuf {
        self.variable(name).unwrap_or_else(|| self.home.join(default))
    }
}

/// A file, or a folder of files, that may be a client's transcripts. It need not exist.
pub(super) struct Location {
    pub(super) path: PathBuf,
    /// How far below `path` they can lie. Its own files are at 1, and it is itself at 0.
    pub(super) max_depth: usize,
    /// Tells by its path whether a file there is a transcript. No other is opened, since a client
    /// keeps its settings and credentials nearby.
    pub(super) is_transcript: fn(&Path) -> bool,
}

/// What a transcript says of the folder in which its session began.
#[derive(Clone, Debug)]
pub(super) enum ProjectHint {
    /// The folder's path.
    Folder(String),
    /// The SHA-256 of its path, in hex.
    Sha256(String),
    /// Its path, with a dash for each run of characters that are not letters or digits.
    Dashed(String),
}

impl ProjectHint {
    /// Whether the session began in `project`. Only a path can show that it began in a folder below.
    pub(super) fn is_in(&self, project: &Path) -> bool {
        let text = project.to_string_lossy();
        match self {
            Self::Folder(folder) => relative_to(&plain(&text), &plain(folder)).is_some(),
            Self::Sha256(hex) => sha256_of_path(project) == *hex,
            Self::Dashed(name) => words_of(name) == words_of(&text),
        }
    }
}

/// What a [`ProjectHint::Sha256`] holds for the folder at `path`.
pub(super) fn sha256_of_path(path: &Path) -> String {
    const_hex::encode(Sha256::digest(path.to_string_lossy().as_bytes()))
}

/// What a [`ProjectHint::Dashed`] keeps of `path`: its runs of ASCII letters and digits, in lower case.
pub(super) fn words_of(path: &str) -> Vec<String> {
    let words = path.split(|it: char| !it.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_ascii_lowercase).collect()
}
