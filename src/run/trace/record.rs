//! The records that the preloaded library writes. `python/native/trace/` is the other side of this.

/// The id of a process, as the system gives it.
pub(super) type ProcessId = u32;
/// Tells a pipe or an open file from every other.
pub(super) type StreamKey = u64;

/// One thing that a process did.
#[derive(Debug, PartialEq)]
pub(super) struct Record {
    pub(super) process: ProcessId,
    /// When, in nanoseconds since 1970.
    pub(super) time: u64,
    pub(super) action: Action,
}

/// What a process did.
#[derive(Debug, PartialEq)]
pub(super) enum Action {
    /// Became an interpreter that runs under the scanner.
    ScannerStarted,
    /// It is a new copy of `parent`.
    Forked {
        parent: ProcessId,
        is_shell: bool,
    },
    /// It has become a program.
    Started(ProgramStart),
    /// It is an interpreter that asks to be scanned, and has opened these descriptors for that.
    AskedForScanner {
        output: i32,
        watch_log: i32,
    },
    /// It has ended with this code, which may be said twice: by itself, and by its parent.
    Ended {
        code: i32,
    },
    Used(StreamUse, Stream),
    /// It has made two sockets that lead to one another.
    PairedSockets([StreamKey; 2]),
    Connected {
        port: u16,
    },
    Removed {
        path: String,
    },
    /// It has given a file or folder a new name. With `keeps_old`, that is a hard link.
    Renamed {
        from: String,
        to: String,
        keeps_old: bool,
    },
    /// Something that needs no answer, such as the scanner's start.
    Other,
}

/// How a process became a program.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ProgramStart {
    pub(super) parent: ProcessId,
    pub(super) folder: String,
    /// The program's file.
    pub(super) program: String,
    /// Its command line, or the first 8 KiB of that.
    pub(super) words: Vec<String>,
    pub(super) is_shell: bool,
    /// False if the library cannot be loaded into it, so that nothing more will be heard of it.
    pub(super) is_traced: bool,
}

/// What a process did with a file or a pipe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StreamUse {
    /// Opened it to read, or read from it.
    Read,
    /// Emptied it, to write it anew.
    Replaced,
    /// Made it as an empty temporary file.
    Created,
    /// Opened it to add to it.
    Appended,
    /// Opened it to read and write.
    Updated,
    /// Wrote to it. Only a shell says so, and a process that has made a pipe.
    Wrote,
    /// Started with it as standard input.
    InheritedInput,
    /// Started with it as standard output or error.
    InheritedOutput,
}

/// A file or a pipe.
#[derive(Debug, PartialEq)]
pub(super) struct Stream {
    pub(super) key: StreamKey,
    /// Empty for a pipe.
    pub(super) path: String,
    /// When a file was last changed, in nanoseconds since 1970. `None` if it is empty.
    pub(super) changed: Option<u64>,
}

impl Record {
    /// Reads the first record of `bytes`, and says how many it took. `None` if it is not all there.
    ///
    /// Any process can write to the log, so a line that is no record is passed over.
    pub(super) fn read(bytes: &[u8]) -> Option<(Self, usize)> {
        const MAX_TEXT_BYTES: u64 = 1 << 16;
        let start = memchr::memchr(b'\n', bytes)? + 1;
        let line = str::from_utf8(&bytes[..start - 1]).unwrap_or_default();
        let (kind, numbers) = line.split_once(' ').unwrap_or_default();
        let numbers: Vec<u64> = numbers.split(' ').filter_map(|it| it.parse().ok()).collect();
        let [process, parent, time, a, b, length @ ..=MAX_TEXT_BYTES] = numbers[..] else {
            return Some((Self { process: 0, time: 0, action: Action::Other }, start));
        };
        let end = start + length as usize;
        let text = String::from_utf8_lossy(bytes.get(start..end)?);
        let action = Action::of(kind, parent as ProcessId, [a, b], &text);
        Some((Self { process: process as ProcessId, time, action }, end))
    }
}

impl Action {
    fn of(kind: &str, parent: ProcessId, [a, b]: [u64; 2], text: &str) -> Self {
        let mut texts = text.split_terminator('\0').map(String::from);
        let mut next = || texts.next().unwrap_or_default();
        let stream = || Stream { key: a, path: text.to_owned(), changed: (b != 0).then_some(b) };
        match kind {
            "F" => Self::Forked { parent, is_shell: a == 1 },
            "S" | "X" => Self::Started(ProgramStart {
                parent,
                folder: next(),
                program: next(),
                words: texts.collect(),
                is_shell: kind == "S" && a == 1,
                is_traced: kind == "S",
            }),
            "Q" => {
                Self::AskedForScanner { output: a as i32, watch_log: text.parse().unwrap_or(-1) }
            }
            "P" => Self::ScannerStarted,
            "E" => Self::Ended { code: a as i32 },
            "r" => Self::Used(StreamUse::Read, stream()),
            "w" => Self::Used(StreamUse::Replaced, stream()),
            "t" => Self::Used(StreamUse::Created, stream()),
            "a" => Self::Used(StreamUse::Appended, stream()),
            "u" => Self::Used(StreamUse::Updated, stream()),
            "o" => Self::Used(StreamUse::Wrote, stream()),
            "I" => Self::Used(StreamUse::InheritedInput, stream()),
            "O" => Self::Used(StreamUse::InheritedOutput, stream()),
            "p" => Self::PairedSockets([a, b]),
            "c" => Self::Connected { port: a as u16 },
            "d" => Self::Removed { path: next() },
            "m" | "l" => Self::Renamed { from: next(), to: next(), keeps_old: kind == "l" },
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_read_whole_or_not_yet_and_any_other_line_is_passed_over() {
        let bytes = b"m 7 0 5 0 0 9\n/a\nb\0/cd\0E 7";
        let renamed = Action::Renamed { from: "/a\nb".into(), to: "/cd".into(), keeps_old: false };
        assert_eq!(
            Record::read(bytes),
            Some((Record { process: 7, time: 5, action: renamed }, 23))
        );
        assert!((0..23).all(|end| Record::read(&bytes[..end]).is_none()));
        for line in [&b"\n"[..], b"\xff 1\n", b"r 1 1 1 1 1 99999999999\n"] {
            let (record, length) = Record::read(line).unwrap();
            assert_eq!((record.action, length), (Action::Other, line.len()));
        }
    }
}
