//! Runs another program to its end, within a time and a size, and leaves nothing of it running.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use super::signals::SignalGuard;
use super::system::{kill_group, start_in_own_group};

/// The most that a program may print on each of its streams.
pub(crate) const MAX_OUTPUT_BYTES: u64 = 16 << 20;
/// How much of the end of a program's stderr is kept.
const STDERR_TAIL_BYTES: u64 = 2000;
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How a program ended, and what it printed.
pub(crate) struct ProgramOutput {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    /// Only the last lines.
    pub(crate) stderr: String,
}

/// Runs `command` with `input` on its stdin, and then kills any process that it left behind.
///
/// A program that takes longer than `limit` is stopped with `TimedOut`, and one that prints more
/// than [`MAX_OUTPUT_BYTES`] with `FileTooLarge`.
pub(crate) fn run_to_completion(
    mut command: Command,
    input: &[u8],
    limit: Duration,
) -> io::Result<ProgramOutput> {
    // The streams are files. A pipe would block on input that the program never reads, or on a
    // grandchild that holds its output open.
    let mut stdin = tempfile::tempfile()?;
    let mut stdout = tempfile::tempfile()?;
    let mut stderr = tempfile::tempfile()?;
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    start_in_own_group(&mut command);

    let mut child = command.spawn()?;
    let _signals = SignalGuard::kill_group_of(&child);
    let status = wait_within_limits(&mut child, &stdout, &stderr, limit);
    kill_group(child.id());
    let _ = child.kill().and_then(|()| child.wait());
    Ok(ProgramOutput {
        status: status?,
        stdout: tail(&mut stdout, MAX_OUTPUT_BYTES)?,
        stderr: last_lines(&mut stderr)?,
    })
}

fn wait_within_limits(
    child: &mut Child,
    stdout: &File,
    stderr: &File,
    limit: Duration,
) -> io::Result<ExitStatus> {
    let started = Instant::now();
    loop {
        let status = child.try_wait()?;
        if stdout.metadata()?.len().max(stderr.metadata()?.len()) > MAX_OUTPUT_BYTES {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it printed more than 16 MiB"));
        }
        if let Some(status) = status {
            return Ok(status);
        }
        if started.elapsed() > limit {
            let limit = humantime::format_duration(limit);
            return Err(io::Error::new(io::ErrorKind::TimedOut, format!("it took over {limit}")));
        }
        std::thread::sleep((started.elapsed() / 20).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL));
    }
}

/// The last `max_bytes` of a file, as text.
fn tail(file: &mut File, max_bytes: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(max_bytes)))?;
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The end of a file, from the start of a word, since half a secret would not be masked.
pub(super) fn last_lines(file: &mut File) -> io::Result<String> {
    let text = tail(file, STDERR_TAIL_BYTES)?;
    let whole_words = if file.metadata()?.len() > STDERR_TAIL_BYTES {
        text.trim_start_matches(|character: char| !character.is_whitespace())
    } else {
        &text
    };
    Ok(whole_words.trim().to_owned())
}
