//! Starts an interpreter with the scanner in it, and a pipe each way.
//!
//! They are pipes because the sandboxes that agents run in often forbid sockets. Nothing has to be
//! installed: the scanner arrives over a pipe, and the watcher of native code from a file in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::path::Path;
use std::process::{self, Child, Stdio};

use serde::{Serialize, Serializer};

use super::environment::{HOW_TO_NAME_PYTHON, user_cache_folder};
use super::system;
use crate::error::{Error, Result};
use crate::event::{Command, Digest, Machine, Target};
use crate::store::RunSettings;

/// The program that the interpreter is started with. It reads [`BOOT`] from the pipe, and runs it.
///
/// It has to parse in any Python, to be able to say that one is not supported. The scanner relies
/// on bytecode and on reference counts, so an untried Python could make it reuse a stale result.
pub(super) const BOOTSTRAP: &str = "import sys
if not (3, 10) <= sys.version_info < (3, 15): sys.exit('agentlog scans only Python 3.10 to 3.14')
if sys.path[:1] == ['']: del sys.path[0]
loaded, host = set(sys.modules), open(int(sys.argv[1]), 'rb', closefd=False)
exec(compile(host.read(int(host.readline())), '<agentlog_scanner.boot>', 'exec'))
start(host, loaded)";
/// The module that reads [`PACKAGE`] from the pipe, and starts the scanner.
const BOOT: &str = include_str!("../../python/agentlog_scanner/boot.py");
/// The scanner's sources, as the build script packs them.
const PACKAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/scanner"));
/// The library that is preloaded to see which files native code opens.
pub(super) const WATCHER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/watch.so"));

/// The variables from which the usual libraries take a model's key.
const KEY_VARIABLES: [&str; 4] =
    ["OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"];

/// The scanner's settings, which it knows as `context.options`.
#[derive(Default, Serialize)]
pub(super) struct ScannerOptions<'a> {
    /// Whether values are sent at all.
    pub(super) content: bool,
    /// How many calls of one function are steps of their own.
    pub(super) max_calls: u32,
    /// The size in bytes above which a value is hashed, but not sent.
    pub(super) max_value: u64,
    /// Whether a result may be rebuilt by code that it names itself.
    pub(super) pickle: bool,
    /// Whether a trusted earlier step may be served in place of a call.
    pub(super) reuse: bool,
    /// Whether that holds for a step that read the clock or entropy, too.
    pub(super) reuse_clock_and_entropy: bool,
    /// The folder from which files are named.
    pub(super) root: &'a str,
    /// In a replay or a copy, the folder that stands for `/`. Otherwise empty.
    pub(super) scratch: &'a str,
    /// A folder that is all there in `scratch`, so that what it lacks is not looked for outside.
    pub(super) copied: &'a str,
    /// Whether the network is served from the log, and otherwise refused.
    pub(super) replay: bool,
    /// Whether it is a replay of today's code, which is stopped as soon as it leaves the record.
    pub(super) current: bool,
    /// Whether a function that a model asks for is a step like any other, as in a run without intents.
    pub(super) ignores_tool_calls: bool,
    /// Whether top-level statements and cells may be stages, as they were not in a run of format 1.
    pub(super) finds_stages: bool,
    /// Whether the kept work of earlier runs is served.
    pub(super) continuing: bool,
    /// Whether its child processes are traced, so that the host has to hear of each before it starts.
    pub(super) traced: bool,
    /// Whether some other program started the interpreter, which then does not end with the host.
    pub(super) attached: bool,
    /// Whether the interpreter waits at its end until the run is in the log.
    pub(super) awaits_host: bool,
    /// Whether its model calls go through the proxy, which then alone records requests.
    pub(super) proxied: bool,
    /// In a continue, the places at which times or ids are to be served.
    pub(super) draw_places: BTreeSet<&'a str>,
    /// In a continue, the files that kept effects changed in place.
    pub(super) changed_files: BTreeSet<&'a str>,
    /// The variables that child processes and native code get, and the script does not see.
    pub(super) child_variables: BTreeMap<&'a str, String>,
    /// The libraries that the settings declare to keep no state between calls.
    pub(super) stateless: &'a [String],
    /// The names of the earlier steps. There is no use in asking for another.
    pub(super) known: BTreeSet<&'a str>,
}

impl<'a> ScannerOptions<'a> {
    /// The options that follow from the project's folder and the store's settings alone.
    pub(super) fn of(root: &'a str, settings: &'a RunSettings) -> Self {
        Self {
            max_calls: settings.max_calls.get(),
            max_value: settings.max_value_size,
            reuse_clock_and_entropy: settings.reuse_clock_and_entropy,
            finds_stages: true,
            root,
            stateless: &settings.stateless_libraries,
            ..Self::default()
        }
    }
}

/// What a replay gives the script from the log, in place of what the system would give it now.
#[derive(Serialize)]
pub(super) struct ServedInputs<'a> {
    pub(super) draws: Vec<RecordedDraws<'a>>,
    /// The names in each folder that was listed, in the order that they had then.
    pub(super) listings: BTreeMap<&'a str, Vec<&'a str>>,
}

/// What one step drew from the clock and from entropy. In JSON it is an array of its fields.
pub(super) struct RecordedDraws<'a> {
    pub(super) step_name: &'a str,
    /// The key of the step's record.
    pub(super) key: &'a str,
    /// A second key, for a step whose own the replay may not arrive at.
    pub(super) code_key: Option<String>,
    /// The step's `draws` item, in hexadecimal. It is empty if the step drew nothing.
    pub(super) hex: String,
}

impl Serialize for RecordedDraws<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.step_name, self.key, &self.code_key, &self.hex).serialize(serializer)
    }
}

/// The first message to the scanner: what to run, and how.
#[derive(Serialize)]
struct StartMessage<'a> {
    options: &'a ScannerOptions<'a>,
    script: Option<&'a str>,
    module: Option<&'a str>,
    /// The descriptor to send messages on.
    pipe: i32,
    /// The descriptor of the file in which the watcher logs what native code does.
    watch: i32,
    /// The descriptors that the interpreter needed only in order to start.
    close: &'a [i32],
    environment: Option<OriginalVariables>,
    served: Option<&'a ServedInputs<'a>>,
}

/// The user's values of the variables that were set for the scanner, which puts them back.
#[derive(Serialize)]
struct OriginalVariables {
    #[serde(rename = "LD_PRELOAD")]
    preload: Option<String>,
    #[serde(rename = "PYTHONHASHSEED")]
    hash_seed: Option<String>,
}

/// Starts one command in one interpreter, with or without the scanner.
pub(super) struct Launcher<'a> {
    pub(super) python: &'a Path,
    pub(super) command: &'a Command,
    pub(super) machine: &'a Machine,
    /// The working folder.
    pub(super) folder: &'a Path,
    /// A file for the script's stderr. With one, the script gets no input, and its stdout is dropped.
    pub(super) stderr: Option<&'a File>,
    /// The library that traces the script's child processes, if they are to be traced.
    pub(super) tracer: Option<String>,
}

/// An interpreter that has been sent the scanner.
pub(super) struct ScannerProcess {
    pub(super) child: Child,
    pub(super) from_scanner: PipeReader,
    pub(super) to_scanner: PipeWriter,
}

impl Launcher<'_> {
    /// Starts the script as `python` alone would.
    pub(super) fn start_plain(&self) -> Result<Child> {
        self.interpreter().args(self.command.words()).spawn().map_err(|cause| self.failure(cause))
    }

    /// Starts the script under the scanner. Only a replay has inputs to be `served`.
    pub(super) fn start_scanned(
        &self,
        options: &ScannerOptions<'_>,
        served: Option<&ServedInputs<'_>>,
    ) -> Result<ScannerProcess> {
        self.spawn_scanner(options, served).map_err(|cause| self.failure(cause))
    }

    fn spawn_scanner(
        &self,
        options: &ScannerOptions<'_>,
        served: Option<&ServedInputs<'_>>,
    ) -> io::Result<ScannerProcess> {
        let (from_scanner, scanner_output) = io::pipe()?;
        let (scanner_input, mut to_scanner) = io::pipe()?;
        system::enlarge_pipe(&from_scanner);
        system::enlarge_pipe(&to_scanner);
        let watcher = system::memory_file(WATCHER);
        let watcher_descriptor = watcher.as_ref().map(system::share_with_child).transpose()?;
        let watch_log = system::append_only_file()?;
        let original = OriginalVariables::of_this_process();

        let mut process = self.interpreter();
        process.args(["-c", BOOTSTRAP, &system::share_with_child(&scanner_input)?.to_string()]);
        process.args(&self.command.args).env("PYTHONHASHSEED", &self.machine.hash_seed);
        // A model's library refuses to start without a key, though a replay sends it nowhere.
        let unset_keys = KEY_VARIABLES.iter().filter(|name| std::env::var_os(name).is_none());
        process.envs(unset_keys.filter(|_| options.current).map(|name| (name, "not-needed")));
        if let Some(descriptor) = watcher_descriptor {
            let libraries = [&self.tracer, &original.preload].into_iter().flatten();
            let others: String = libraries.map(|library| format!(" {library}")).collect();
            process.env("LD_PRELOAD", format!("/proc/self/fd/{descriptor}{others}"));
        }
        let (script, module) = script_or_module(&self.command.target);
        let boot_stream = boot_stream(&StartMessage {
            options,
            script,
            module,
            pipe: system::share_with_child(&scanner_output)?,
            watch: system::share_with_child(&watch_log)?,
            close: watcher_descriptor.as_slice(),
            environment: Some(original),
            served,
        })?;
        let child = process.spawn()?;
        tracing::debug!(process = child.id(), watcher = watcher.is_some(), "started the scanner");
        // Only the child may hold its ends, or the pipes would not close when it exits.
        drop((scanner_input, scanner_output, watcher, watch_log));
        // An interpreter that does not read this never says that it is ready, which is noticed.
        let _ = to_scanner.write_all(&boot_stream);
        Ok(ScannerProcess { child, from_scanner, to_scanner })
    }

    /// The interpreter with its flags, folder and streams.
    fn interpreter(&self) -> process::Command {
        let mut process = process::Command::new(self.python);
        process.args(self.machine.python_flags.iter().flatten()).current_dir(self.folder);
        if let Some(stderr) = self.stderr {
            let stderr = stderr.try_clone().map_or_else(|_| Stdio::null(), Stdio::from);
            process.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr);
        }
        process
    }

    fn failure(&self, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                Error::refused(format!("cannot start {}: {cause}", self.python.display()))
                    .hint(HOW_TO_NAME_PYTHON)
                    .caused_by(cause)
            }
            _ => Error::io("start", self.python, cause),
        }
    }
}

impl OriginalVariables {
    fn of_this_process() -> Self {
        let variable = |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        Self { preload: variable("LD_PRELOAD"), hash_seed: variable("PYTHONHASHSEED") }
    }
}

fn script_or_module(target: &Target) -> (Option<&str>, Option<&str>) {
    match target {
        Target::Script(script) | Target::Program(script) => (Some(script), None),
        Target::Module(module) => (None, Some(module)),
    }
}

/// All that an interpreter reads that has started itself again, to run `target` under the scanner.
///
/// `pipe` and `watch` are its own descriptors, for its messages and for the watcher's log.
pub(super) fn attached_boot_stream(
    target: &Target,
    options: &ScannerOptions<'_>,
    pipe: i32,
    watch: i32,
) -> io::Result<Vec<u8>> {
    let (script, module) = script_or_module(target);
    let (close, environment, served) = (&[], None, None);
    boot_stream(&StartMessage { options, script, module, pipe, watch, close, environment, served })
}

/// All that the interpreter reads before the script starts.
///
/// That is [`BOOT`], the path of the cache, [`PACKAGE`] and `start`. The first and the third come
/// after a line with their length, and the other two are lines.
fn boot_stream(start: &StartMessage<'_>) -> io::Result<Vec<u8>> {
    let mut stream = format!("{}\n{BOOT}", BOOT.len()).into_bytes();
    stream.extend(bytecode_cache_path().unwrap_or_default().as_encoded_bytes());
    stream.extend(format!("\n{}\n", PACKAGE.len()).as_bytes());
    stream.extend(PACKAGE);
    serde_json::to_writer(&mut stream, start)?;
    stream.push(b'\n');
    Ok(stream)
}

/// Where the compiled scanner is kept between runs. The interpreter adds its version to the name.
fn bytecode_cache_path() -> Option<OsString> {
    let path = user_cache_folder()?.join(format!("scanner-{:016x}", Digest::of(PACKAGE).key()));
    Some(path.into_os_string()).filter(|path| !path.as_encoded_bytes().contains(&b'\n'))
}
