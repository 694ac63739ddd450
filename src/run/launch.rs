//! Starts an interpreter with the scanner in it, and a pipe each way.
//!
//! Pipes, because the sandboxes that agents run in often forbid sockets. Nothing is written to
//! the disk: the scanner arrives over the pipe, and the watcher of native code from memory.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Child, ExitStatus, Stdio};

use serde::Serialize;
use serde_json::{Value, json};

use super::system;
use crate::error::{Error, Result};
use crate::event::{Command, Digest, Target};

const BOOT: &str = include_str!("../../python/agentlog_scanner/boot.py");
const PACKAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/scanner"));
const WATCHER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/watch.so"));

/// It has to parse in any Python, to be able to say that one is too old.
const FIRST_WORDS: &str = "import sys
if sys.version_info < (3, 10): sys.exit('agentlog scans only Python 3.10 and later')
if sys.path[:1] == ['']: del sys.path[0]
loaded, host = set(sys.modules), open(int(sys.argv[1]), 'rb', closefd=False)
exec(compile(host.read(int(host.readline())), '<agentlog_scanner.boot>', 'exec'))
start(host, loaded)";

/// The scanner's `context.options`.
#[derive(Serialize)]
pub(super) struct Options<'a> {
    /// Whether values are sent at all.
    pub(super) content: bool,
    pub(super) max_calls: u32,
    pub(super) max_value: u64,
    /// Whether a result may be rebuilt by code that it names itself.
    pub(super) pickle: bool,
    pub(super) reuse: bool,
    /// The folder from which files are named.
    pub(super) root: &'a str,
    /// In a replay or a copy, the folder that stands for `/`. Otherwise empty.
    pub(super) scratch: &'a str,
    /// A folder that is all there in `scratch`, so that what it lacks is not looked for outside.
    pub(super) copied: &'a str,
    /// Whether the network is served from the log, and otherwise refused.
    pub(super) replay: bool,
    pub(super) stateless: &'a [String],
    /// The names of the earlier steps: there is no use in asking for another.
    pub(super) known: BTreeSet<&'a str>,
}

pub(super) struct Launch<'a> {
    pub(super) python: &'a Path,
    pub(super) command: &'a Command,
    pub(super) folder: &'a Path,
    pub(super) hash_seed: &'a str,
    /// With this file for its stderr, the script gets no input, and its stdout is dropped.
    pub(super) errors: Option<&'a File>,
}

pub(super) struct Running {
    pub(super) child: Child,
    pub(super) input: PipeReader,
    pub(super) output: PipeWriter,
}

/// The interpreter of the active environment, or else the first on the `PATH`.
fn default_python() -> PathBuf {
    let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os);
    let own = environments.filter(|it| !it.is_empty()).map(|it| Path::new(&it).join("bin/python"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let named = |name| std::env::split_paths(&path).map(move |folder| folder.join(name));
    let mut candidates = own.chain(named("python3")).chain(named("python"));
    candidates.find(|it| it.is_file()).unwrap_or_else(|| "python3".into())
}

/// A path is made absolute, as the script may start in another folder; a bare name stays one.
pub(crate) fn interpreter(chosen: Option<PathBuf>) -> PathBuf {
    let python = chosen.unwrap_or_else(default_python);
    let is_path = python.components().count() > 1;
    is_path.then(|| std::path::absolute(&python).ok()).flatten().unwrap_or(python)
}

/// Sets are ordered by it, so with a random one, equal work would give unequal values.
pub(super) fn hash_seed() -> String {
    std::env::var("PYTHONHASHSEED").ok().filter(|it| !it.is_empty()).unwrap_or_else(|| "1".into())
}

/// As a shell gives it: 128 plus the number of a signal.
pub(super) fn exit_code(status: ExitStatus) -> i32 {
    status.code().or_else(|| Some(128 + system::signal_of(status)?)).unwrap_or(1)
}

/// Where the compiled scanner is kept, but for the interpreter's version. Empty if nowhere.
fn cache_path() -> OsString {
    let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let name = format!("agentlog/scanner-{:016x}", Digest::of(PACKAGE).key());
    let path = cache.map(|cache| cache.join(name).into_os_string());
    path.filter(|path| !path.as_encoded_bytes().contains(&b'\n')).unwrap_or_default()
}

impl Launch<'_> {
    fn process(&self) -> process::Command {
        let mut process = process::Command::new(self.python);
        process.current_dir(self.folder);
        if let Some(errors) = self.errors {
            let errors = errors.try_clone().map_or_else(|_| Stdio::null(), Stdio::from);
            process.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors);
        }
        process
    }

    fn failed(&self, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                Error::refused(format!("cannot start {}: {cause}", self.python.display()))
                    .hint("activate a virtual environment, or name an interpreter with --python")
            }
            _ => Error::io("start", self.python, cause),
        }
    }

    /// The script as `python` alone would run it.
    pub(super) fn plain(&self) -> Result<Child> {
        self.process().args(self.command.words()).spawn().map_err(|cause| self.failed(cause))
    }

    /// `served` is what a replay gives the scanner from the log.
    pub(super) fn scanned(&self, options: &Options<'_>, served: Value) -> Result<Running> {
        self.start(options, served).map_err(|cause| self.failed(cause))
    }

    fn start(&self, options: &Options<'_>, served: Value) -> io::Result<Running> {
        let ((input, theirs_out), (theirs_in, mut output)) = (io::pipe()?, io::pipe()?);
        let (watcher, log) = (system::in_memory(WATCHER), system::log_file()?);
        let variable = |name| std::env::var_os(name).map(|it| it.to_string_lossy().into_owned());
        let mut process = self.process();
        process.args(["-c", FIRST_WORDS, &system::inherit(&theirs_in)?.to_string()]);
        process.args(&self.command.args).env("PYTHONHASHSEED", self.hash_seed);
        let watcher_number = watcher.as_ref().map(system::inherit).transpose()?;
        if let Some(number) = watcher_number {
            let others = variable("LD_PRELOAD").unwrap_or_default();
            process.env("LD_PRELOAD", format!("/proc/self/fd/{number} {others}"));
        }
        let (script, module) = match &self.command.target {
            Target::Script(script) => (Some(script), None),
            Target::Module(module) => (None, Some(module)),
        };
        let hello = json!({
            "options": options,
            "script": script,
            "module": module,
            "pipe": system::inherit(&theirs_out)?,
            "watch": system::inherit(&log)?,
            "close": watcher_number.as_slice(),
            "environment": { "LD_PRELOAD": variable("LD_PRELOAD"), "PYTHONHASHSEED": variable("PYTHONHASHSEED") },
            "served": served,
        });
        system::widen(&input);
        system::widen(&output);
        let child = process.spawn()?;
        drop((theirs_in, theirs_out, watcher, log));
        let mut greeting = format!("{}\n{BOOT}", BOOT.len()).into_bytes();
        greeting.extend(cache_path().as_encoded_bytes());
        greeting.extend(format!("\n{}\n", PACKAGE.len()).as_bytes());
        greeting.extend([PACKAGE, format!("{hello}\n").as_bytes()].concat());
        // An interpreter that does not take it never says that it is ready, which is noticed.
        let _ = output.write_all(&greeting);
        Ok(Running { child, input, output })
    }
}
