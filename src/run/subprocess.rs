//! Runs another program to its end, within a time and a size, and leaves nothing of it running.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use super::signals::{Signals, kill_group, own_group};

/// The most that a program may print.
pub(crate) const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const TAIL_BYTES: u64 = 2000;

pub(crate) struct Finished {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    /// Its end only.
    pub(crate) stderr: String,
}

/// A program that is stopped gives `TimedOut` or `FileTooLarge`.
///
/// Its streams are files: a pipe would block on input that it never reads, or on a grandchild that
/// holds its output open.
pub(crate) fn finish(mut command: Command, input: &[u8], limit: Duration) -> io::Result<Finished> {
    let [mut stdin, mut stdout, mut stderr] =
        [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
    stdin.write_all(input)?;
    stdin.rewind()?;
    own_group(command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?));
    let (mut child, began) = (command.spawn()?, Instant::now());
    let _signals = Signals::end_with(&child);
    let mut wait = || loop {
        let status = child.try_wait()?;
        if stdout.metadata()?.len().max(stderr.metadata()?.len()) > MAX_OUTPUT_BYTES {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it printed more than 16 MiB"));
        } else if let Some(status) = status {
            return Ok(status);
        } else if began.elapsed() > limit {
            let limit = humantime::format_duration(limit);
            return Err(io::Error::new(io::ErrorKind::TimedOut, format!("it took over {limit}")));
        }
        std::thread::sleep((began.elapsed() / 20).clamp(MIN_PAUSE, MAX_PAUSE));
    };
    let status = wait();
    kill_group(child.id());
    let _ = child.kill().and_then(|()| child.wait());
    let status = status?;
    Ok(Finished {
        status,
        stdout: tail(&mut stdout, MAX_OUTPUT_BYTES)?,
        stderr: last_lines(&mut stderr)?,
    })
}

const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(50);

fn tail(file: &mut File, bytes: u64) -> io::Result<String> {
    let mut read = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
    file.take(bytes).read_to_end(&mut read)?;
    Ok(String::from_utf8_lossy(&read).into_owned())
}

/// The end of a file, from the start of a word: half a secret would not be recognised.
pub(super) fn last_lines(file: &mut File) -> io::Result<String> {
    let (text, is_cut) = (tail(file, TAIL_BYTES)?, file.metadata()?.len() > TAIL_BYTES);
    let whole = text.trim_start_matches(|it: char| is_cut && !it.is_whitespace());
    Ok(whole.trim().to_owned())
}
