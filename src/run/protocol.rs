//! Listens to a running scanner until its script ends, and answers what it asks.

use std::io::{BufReader, PipeWriter, Write};
use std::process::Child;

use serde::Serialize;

use super::launch::ScannerProcess;
use super::message::ScannerMessage;
use super::reuse::{Candidate, ReuseCandidates};
use super::signals::SignalGuard;
use super::system;
use crate::error::{Error, Result};

/// The exit code of a process that a signal ended is this plus the signal's number, as in a shell.
pub(super) const SIGNAL_EXIT_BASE: i32 = 128;

/// How a scanned script ended.
#[derive(Default)]
pub(super) struct ScriptExit {
    pub(super) exit_code: i32,
    /// `None` if the scanner never started, and so neither did the script.
    pub(super) python_version: Option<String>,
    /// Whether native code was watched.
    pub(super) watched: bool,
    /// Whether a signal asked for it to stop.
    pub(super) interrupted: bool,
    /// What went wrong in the scanner, or between it and this process.
    pub(super) faults: Vec<String>,
}

/// The line that answers a question of the scanner's.
#[derive(Serialize)]
#[serde(untagged)]
enum Reply<'a> {
    /// The answer to `find`.
    Candidates { found: Vec<Candidate<'a>> },
    /// The answer to `fetch`. The bytes of the items follow it.
    Items { sizes: Vec<usize> },
    /// Why `fetch` cannot be answered.
    Unavailable { problem: &'a str },
}

/// Serves the scanner until the script ends. `report` is given its sources, files, variables and steps.
///
/// With no `candidates`, or once they cannot be read, no earlier step is offered. The script then
/// goes on by running its steps.
pub(super) fn serve_scanner(
    scanner: ScannerProcess,
    mut candidates: Option<&mut ReuseCandidates<'_>>,
    report: &mut dyn FnMut(ScannerMessage),
) -> Result<ScriptExit> {
    let ScannerProcess { child, from_scanner, mut to_scanner } = scanner;
    let signals = SignalGuard::forward_to(&child);
    let mut from_scanner = BufReader::with_capacity(64 << 10, from_scanner);
    let mut exit = ScriptExit::default();
    loop {
        let message = match ScannerMessage::read(&mut from_scanner) {
            Ok(Some(message)) => message,
            Ok(None) => break,
            Err(cause) => {
                exit.faults.push(format!("the scanner's message is unreadable: {cause}"));
                break;
            }
        };
        match message {
            ScannerMessage::Ready { python, watched } => {
                tracing::debug!(%python, watched, "the scanner is ready");
                exit.python_version = Some(python);
                exit.watched = watched;
            }
            ScannerMessage::Find { .. } | ScannerMessage::Fetch { .. } => {
                if let Err(error) = answer(&message, candidates.as_deref_mut(), &mut to_scanner) {
                    exit.faults.push(format!("earlier steps cannot be read: {error}"));
                    candidates = None;
                    answer(&message, None, &mut to_scanner)?;
                }
            }
            ScannerMessage::End { faults } => {
                exit.faults.extend(faults);
                break;
            }
            _ => report(message),
        }
    }
    // A scanner that is still sending finds the pipe closed, and leaves the script alone.
    drop((from_scanner, to_scanner));
    exit.exit_code = wait_for_exit_code(child)?;
    exit.interrupted = signals.was_interrupted();
    Ok(exit)
}

/// Waits for a script to end, and returns its exit code as a shell would give it.
pub(super) fn wait_for_exit_code(mut script: Child) -> Result<i32> {
    let status =
        script.wait().map_err(|cause| Error::io("wait for", "the script".as_ref(), cause))?;
    let by_signal = || Some(SIGNAL_EXIT_BASE + system::signal_of(status)?);
    Ok(status.code().or_else(by_signal).unwrap_or(1))
}

/// Answers a `find` or a `fetch`. After an error, nothing has been sent.
fn answer(
    question: &ScannerMessage,
    candidates: Option<&mut ReuseCandidates<'_>>,
    pipe: &mut PipeWriter,
) -> Result<()> {
    match (question, candidates) {
        (ScannerMessage::Find { name, keys }, Some(candidates)) => {
            send(pipe, &Reply::Candidates { found: candidates.find(name, keys)? }, &[])
        }
        (ScannerMessage::Find { .. }, None) => {
            send(pipe, &Reply::Candidates { found: Vec::new() }, &[])
        }
        (ScannerMessage::Fetch { step, names }, Some(candidates)) => {
            match candidates.fetch(*step, names)? {
                Ok(items) => {
                    let sizes = items.iter().map(Vec::len).collect();
                    send(pipe, &Reply::Items { sizes }, &items)
                }
                Err(problem) => send(pipe, &Reply::Unavailable { problem: &problem }, &[]),
            }
        }
        _ => send(pipe, &Reply::Unavailable { problem: "the store cannot be read" }, &[]),
    }
}

fn send(pipe: &mut PipeWriter, reply: &Reply<'_>, items: &[Vec<u8>]) -> Result<()> {
    let mut line = serde_json::to_vec(reply).map_err(Error::encoding)?;
    line.push(b'\n');
    // A script that has died needs no answer.
    let _ = [&line].into_iter().chain(items).try_for_each(|bytes| pipe.write_all(bytes));
    Ok(())
}
