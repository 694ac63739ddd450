//! Scans a Python interpreter that some other program has started, and that has asked for it.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::places::Places;
use super::record::{ProcessId, ProgramStart};
use crate::event::Target;
use crate::run::command_line::CommandLine;
use crate::run::identity::StepId;
use crate::run::launch::{ScannerOptions, attached_boot_stream};
use crate::run::message::{ReportedStep, ScannerMessage};
use crate::run::system;

/// Modules and scripts that manage Python itself, and run none of the project's code.
const PYTHONS_OWN: [&str; 7] =
    ["compileall", "conda", "ensurepip", "json.tool", "pip", "venv", "virtualenv"];

/// An interpreter that waits for an answer.
pub(super) struct ScanRequest {
    pub(super) process: ProcessId,
    /// Its descriptor of the pipe to send messages on.
    pub(super) output: i32,
    /// Its descriptor of the file in which the watcher logs what native code does.
    pub(super) watch_log: i32,
}

/// The pipes to a scanner.
pub(in crate::run) struct ScannerPipes {
    pub(in crate::run) from_scanner: File,
    pub(in crate::run) to_scanner: File,
}

/// The script or module that an interpreter with these `words` runs, if that is worth scanning.
pub(crate) fn scannable_command(words: &[String]) -> Option<CommandLine> {
    let command = CommandLine::of_interpreter(words.first()?, &words[1..])?;
    let name = command.target.name().rsplit('/').next().unwrap_or_default();
    let is_system_tool =
        matches!(&command.target, Target::Script(path) if path.starts_with("/usr/bin/"));
    let is_pythons_own =
        PYTHONS_OWN.contains(&name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'));
    (!is_system_tool && !is_pythons_own).then_some(command)
}

/// Like [`scannable_command`], for a process of a traced command. A script has to be there, and to be
/// no part of an installation.
pub(super) fn scannable_child(start: &ProgramStart, places: &Places) -> Option<CommandLine> {
    scannable_command(&start.words).filter(|command| match &command.target {
        Target::Script(script) => {
            let path = Path::new(&start.folder).join(script).canonicalize();
            // One that a package installed, such as `pytest`, goes on to run the project's code.
            path.is_ok_and(|path| {
                path.parent().is_some_and(|it| it.ends_with("bin"))
                    || !places.is_installed(&path.to_string_lossy())
            })
        }
        _ => true,
    })
}

impl ScanRequest {
    /// Tells the interpreter to go on as it is.
    pub(super) fn refuse(&self, folder: &Path) {
        // One that cannot be told has stopped waiting.
        let _ = self.open_pipes(folder).and_then(|mut pipes| pipes.to_scanner.write_all(&[0]));
    }

    /// Has the interpreter start again under the scanner, to run `command`.
    pub(super) fn accept(
        &self,
        folder: &Path,
        command: &CommandLine,
        options: &ScannerOptions<'_>,
    ) -> io::Result<ScannerPipes> {
        let boot_stream =
            attached_boot_stream(&command.target, options, self.output, self.watch_log)?;
        let flags = command.python.as_ref().map_or(0, |(_, flags)| flags.len());
        let answer = i8::try_from(flags + 1).map_err(io::Error::other)?;
        let mut pipes = self.open_pipes(folder)?;
        pipes.to_scanner.write_all(&answer.to_le_bytes())?;
        pipes.to_scanner.write_all(&boot_stream)?;
        Ok(pipes)
    }

    fn open_pipes(&self, folder: &Path) -> io::Result<ScannerPipes> {
        let path = |end| folder.join(format!("{}.{end}", self.process));
        Ok(ScannerPipes {
            from_scanner: system::open_named_pipe(&path("out"), false)?,
            to_scanner: system::open_named_pipe(&path("in"), true)?,
        })
    }
}

/// Adds `offset` to every number of a step or a file in `message`, to set them apart from those of
/// the run's other scanners.
pub(super) fn renumber(message: &mut ScannerMessage, offset: StepId) {
    match message {
        ScannerMessage::Blob { id, .. } => *id += offset,
        ScannerMessage::Spawning { step, deps } => {
            *step += offset;
            deps.iter_mut().for_each(|dependency| dependency.step += offset);
        }
        ScannerMessage::Begin(step) | ScannerMessage::Step(step) => renumber_step(step, offset),
        _ => {}
    }
}

fn renumber_step(step: &mut ReportedStep, offset: StepId) {
    let deps = step.deps.iter_mut().map(|dependency| &mut dependency.step);
    let asker = step.answers.iter_mut().map(|(asker, _)| asker);
    let numbers = [&mut step.id].into_iter().chain(&mut step.inside).chain(deps).chain(asker);
    numbers.chain(step.blobs.values_mut()).for_each(|number| *number += offset);
    // Nothing of a child is reused or served, so it needs nothing to be known again by.
    step.identity = None;
    step.comparable = false;
    step.items.retain(|item| !["record", "restore", "draws"].contains(&item.name.as_str()));
}
