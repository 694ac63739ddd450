//! The folders from which the library is preloaded. It finds all else that it needs beside itself.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::event::Digest;
use crate::run::environment::user_cache_folder;
use crate::run::launch::{BOOTSTRAP, WATCHER};
use crate::run::system;

/// The library, as the build script compiles it. It is empty where there can be none.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/trace.so"));
/// The name by which the library knows another copy of itself.
const LIBRARY_NAME: &str = "agentlog-trace.so";

/// The private folder of one traced command, which is removed when this is dropped.
pub(in crate::run) struct TraceFolder {
    folder: TempDir,
    /// Where the processes write their records.
    pub(super) log: File,
    /// A named pipe, to which an interpreter writes when it waits for an answer.
    pub(super) wake: File,
}

impl TraceFolder {
    /// `None` if commands cannot be traced on this system, or no folder will do.
    pub(in crate::run) fn create() -> Option<Self> {
        let mut parents = [Some(std::env::temp_dir()), user_cache_folder()].into_iter().flatten();
        let is_possible = !LIBRARY.is_empty() && Path::new("/proc/self/fd").exists();
        parents.find_map(|parent| {
            let is_usable =
                is_possible && can_preload_from(&parent) && fs::create_dir_all(&parent).is_ok();
            (is_usable && system::may_execute_in(&parent)).then(|| Self::create_in(&parent).ok())?
        })
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let folder = system::private_folder("agentlog-trace-", &parent.canonicalize()?)?;
        let files = [
            (LIBRARY_NAME, LIBRARY),
            ("watch.so", WATCHER),
            ("bootstrap.py", BOOTSTRAP.as_bytes()),
            ("log", b""),
        ];
        for (name, bytes) in files {
            fs::write(folder.path().join(name), bytes)?;
        }
        let wake = system::create_named_pipe(&folder.path().join("wake"))?;
        Ok(Self { log: File::open(folder.path().join("log"))?, wake, folder })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The path of the library.
    pub(in crate::run) fn library(&self) -> String {
        self.path().join(LIBRARY_NAME).to_string_lossy().into()
    }
}

/// Whether a path in `folder` can stand in `LD_PRELOAD`, which has no way to quote, and in a shell's line.
fn can_preload_from(folder: &Path) -> bool {
    const MAX_BYTES: usize = 400;
    let is_plain = |path: &str| {
        path.len() <= MAX_BYTES && !path.contains([' ', ':', '$', '"', '`', '\\', '\n'])
    };
    folder.is_absolute() && folder.to_str().is_some_and(is_plain)
}

/// Installs a copy of the library that traces nothing until Python starts, and then runs the shell
/// command `host` with the interpreter's process id and words. Returns its path.
///
/// It lies in the user's cache, and never in the store, which may have come from someone else.
pub(crate) fn install_waiting_library(host: &str) -> Result<PathBuf> {
    if LIBRARY.is_empty() {
        return Err(Error::refused(
            "an agent's Python is scanned only on Linux, with the GNU C library",
        )
        .hint("leave out --scan; the agent can still start a script with `agentlog run`"));
    }
    let cache = user_cache_folder().filter(|cache| can_preload_from(cache)).ok_or_else(|| {
        Error::refused(
            "the path of the cache folder is unknown, or has a space, a colon or a quote",
        )
        .hint("set XDG_CACHE_HOME to a folder with a plain path")
    })?;
    let folder = cache.join(format!("scan-{:016x}", Digest::of(host.as_bytes()).key()));
    let script = format!("exec {host} \"$@\"\n");
    for (name, bytes) in [("start", script.as_bytes()), (LIBRARY_NAME, LIBRARY)] {
        let path = folder.join(name);
        if fs::read(&path).ok().as_deref() != Some(bytes) {
            replace_file(&folder, &path, bytes)
                .map_err(|cause| Error::io("write", &path, cause))?;
        }
    }
    Ok(folder.join(LIBRARY_NAME))
}

/// Writes a new file and renames it, since a running program may have the old one loaded.
fn replace_file(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(bytes)?;
    Ok(new.persist(path).map(drop)?)
}
