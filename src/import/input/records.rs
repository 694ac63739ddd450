//! Splits input into JSON records, however it was saved.
//!
//! It undoes gzip, zstd, UTF-16 and a BOM, and takes one record a line, an array of records, or
//! pretty-printed records. It does not parse them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::skim;
use crate::error::{Error, Result};
use crate::event::MAX_CONTENT_BYTES;
use crate::text::{decode_stream, decode_utf8};

/// Any source of bytes.
type Input = Box<dyn Read + Send>;

/// Opens a file that the user named. A missing or forbidden one is a refusal, since the mistake is theirs.
pub(crate) fn open_input(path: &Path) -> Result<File> {
    match File::open(path) {
        Ok(_) if path.is_dir() => Err(Error::refused(format!("{} is a folder", path.display()))),
        Ok(file) => Ok(file),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            Err(Error::no_such_file(path).caused_by(cause))
        }
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            Err(Error::refused(format!("cannot open {}: {cause}", path.display())).caused_by(cause))
        }
        Err(cause) => Err(Error::io("open", path, cause)),
    }
}

/// The first 4 KiB of a file, decompressed and as UTF-8. Fewer if the rest cannot be read.
pub(in crate::import) fn read_start(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    if let Ok(input) = decompress_and_decode(Box::new(open_input(path)?)) {
        // Whatever goes on to read the file reports the cause.
        let _ = input.take(4 << 10).read_to_end(&mut start);
    }
    Ok(start)
}

/// All the text of a file, however it was saved. It may be at most 128 MiB.
pub(in crate::import) fn read_text(path: &Path) -> Result<String> {
    let cannot_read = |cause| Error::refused(format!("cannot read {}: {cause}", path.display()));
    // Opening a pipe would block.
    if !path.is_file() {
        return Err(Error::no_such_file(path));
    }
    let input = File::open(path).and_then(|file| decompress_and_decode(Box::new(file)));
    let mut bytes = Vec::new();
    let limit = MAX_CONTENT_BYTES as u64 + 1;
    input.and_then(|input| input.take(limit).read_to_end(&mut bytes)).map_err(cannot_read)?;
    if bytes.len() > MAX_CONTENT_BYTES {
        return Err(Error::refused(format!("{} is past the limit of 128 MiB", path.display())));
    }
    Ok(decode_utf8(&bytes).into_owned())
}

/// Whether `bytes` start as gzip or zstd does.
pub(crate) fn is_compressed(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]
    )
}

/// `input` as UTF-8, whatever its compression and encoding.
fn decompress_and_decode(mut input: Input) -> io::Result<Input> {
    let mut magic = Vec::new();
    input.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = io::Cursor::new(magic.clone()).chain(input);
    let bytes: Input = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
        _ if is_compressed(&magic) => Box::new(zstd::Decoder::new(whole)?),
        _ => Box::new(whole),
    };
    Ok(Box::new(decode_stream(bytes)))
}

/// The bytes of one record, which need not be valid JSON.
pub(crate) struct Record<'a> {
    /// The line it starts on, from 1.
    pub(crate) line: u64,
    pub(crate) bytes: &'a [u8],
    /// False if the input ended first, so that a writer may still be adding to it.
    pub(crate) terminated: bool,
}

/// How the input separates its records.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// The next record will tell.
    Unknown,
    /// One record a line.
    Lines,
    /// The items of an array.
    Array,
    /// Records of many lines, one after another.
    Pretty,
}

/// Where the reading of a record stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    EndOfRecord,
    EndOfInput,
    TooLong,
}

/// Reads a stream one record at a time, holding only that record in memory.
pub(crate) struct Records {
    input: BufReader<Input>,
    layout: Layout,
    /// The line that the input has reached, from 1.
    line: u64,
    record: Vec<u8>,
    /// The last line was too long, and its rest is still to be skipped.
    is_in_long_line: bool,
    has_ended: bool,
    /// How many arrays of records have begun.
    array_count: u64,
}

/// Finds where a JSON value ends without parsing it.
#[derive(Default)]
struct ValueScanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl ValueScanner {
    /// The offset of the value's last byte, if that is among these next `bytes`.
    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = usize::from(std::mem::take(&mut self.escaped));
        loop {
            if self.in_string {
                let Some(length) = skim::string_end(&bytes[at..], 0) else {
                    self.escaped = skim::ends_in_escape(&bytes[at..]);
                    return None;
                };
                (at, self.in_string) = (at + length, false);
            }
            at += bytes[at..].iter().position(|byte| b"\"{}[],".contains(byte))?;
            match bytes[at] {
                b'"' => self.in_string = true,
                b'{' | b'[' => self.depth += 1,
                _ if self.depth == 0 => return Some(at),
                b',' => {}
                _ if self.depth == 1 => return Some(at),
                _ => self.depth -= 1,
            }
            at += 1;
        }
    }
}

impl Records {
    /// Starts to read `input`, through a buffer of `buffer_bytes`.
    pub(crate) fn new(input: impl Read + Send + 'static, buffer_bytes: usize) -> Result<Self> {
        let input = decompress_and_decode(Box::new(input)).map_err(|cause| unreadable(1, cause))?;
        Ok(Self {
            input: BufReader::with_capacity(buffer_bytes, input),
            layout: Layout::Unknown,
            line: 1,
            record: Vec::new(),
            is_in_long_line: false,
            has_ended: false,
            array_count: 0,
        })
    }

    /// Counts lines from `line`, for input that is the later part of a file.
    pub(in crate::import) fn starting_at(self, line: u64) -> Self {
        Self { line, ..self }
    }

    /// Takes the input to end after `limit` bytes of text.
    pub(in crate::import) fn ending_after(self, limit: u64) -> Self {
        let buffer_bytes = self.input.capacity();
        let input: Input = Box::new(self.input.take(limit));
        Self { input: BufReader::with_capacity(buffer_bytes, input), ..self }
    }

    /// How many arrays of records have begun so far.
    pub(in crate::import) fn array_count(&self) -> u64 {
        self.array_count
    }

    /// The next record. `idle` is called before each read that might wait for more input.
    ///
    /// After an error, the next call goes on with the next record, if one can be found.
    pub(crate) fn next(&mut self, idle: &mut impl FnMut()) -> Result<Option<Record<'_>>> {
        while std::mem::take(&mut self.is_in_long_line) {
            self.record.clear();
            self.is_in_long_line =
                self.take_until(idle, |bytes| memchr::memchr(b'\n', bytes))? == Stop::TooLong;
        }
        self.record.clear();
        if !self.find_start(idle)? {
            return Ok(None);
        }
        let line = self.line;
        let mut stop = Stop::EndOfInput;
        if matches!(self.layout, Layout::Unknown | Layout::Lines) {
            stop = self.take_until(idle, |bytes| memchr::memchr(b'\n', bytes))?;
            let pretty = self.layout == Layout::Unknown && self.record.trim_ascii() == b"{";
            self.layout = if pretty { Layout::Pretty } else { Layout::Lines };
        }
        if self.layout != Layout::Lines {
            let mut scanner = ValueScanner {
                depth: usize::from(!self.record.is_empty()),
                ..ValueScanner::default()
            };
            stop = self.take_until(idle, |bytes| scanner.end_in(bytes))?;
        }
        if stop == Stop::TooLong {
            self.is_in_long_line = true;
            // Only a newline shows where the next record starts.
            self.has_ended = self.layout != Layout::Lines;
            return Err(Error::refused(format!(
                "line {line}: the line is past the limit of 128 MiB"
            ))
            .hint("write one JSON object a line"));
        }
        let terminated = stop == Stop::EndOfRecord;
        Ok(Some(Record { line, bytes: self.record.trim_ascii_end(), terminated }))
    }

    /// Makes sure that the buffer is not empty. False at the end of the input.
    fn fill(&mut self, idle: &mut impl FnMut()) -> Result<bool> {
        if self.input.buffer().is_empty() && !self.has_ended {
            idle();
            let filled = self.input.fill_buf().map(|bytes| !bytes.is_empty());
            self.has_ended = !matches!(filled, Ok(true));
            filled.map_err(|cause| unreadable(self.line, cause))?;
        }
        Ok(!self.has_ended)
    }

    /// Skips what lies between records. False at the end of the input.
    fn find_start(&mut self, idle: &mut impl FnMut()) -> Result<bool> {
        while self.fill(idle)? {
            match (self.input.buffer()[0], self.layout) {
                (b'\n', _) => self.line += 1,
                // The last three are a BOM, which files joined by `cat` have in the middle.
                (b' ' | b'\t' | b'\r' | 0xef | 0xbb | 0xbf, _) | (b',', Layout::Array) => {}
                (b'[', Layout::Unknown) => {
                    self.layout = Layout::Array;
                    self.array_count += 1;
                }
                (b']', Layout::Array) => self.layout = Layout::Unknown,
                _ => return Ok(true),
            }
            self.input.consume(1);
        }
        if std::mem::replace(&mut self.layout, Layout::Lines) == Layout::Array {
            return Err(Error::refused(format!(
                "line {}: the input ends inside its array",
                self.line
            ))
            .hint("the file was cut short, or lacks its closing `]`"));
        }
        Ok(false)
    }

    /// Adds to the record up to and including the byte that `end` finds.
    fn take_until(
        &mut self,
        idle: &mut impl FnMut(),
        mut end: impl FnMut(&[u8]) -> Option<usize>,
    ) -> Result<Stop> {
        while self.fill(idle)? {
            let bytes = self.input.buffer();
            let found = end(bytes);
            let taken = &bytes[..found.map_or(bytes.len(), |at| at + 1)];
            if self.record.len() + taken.len() > MAX_CONTENT_BYTES + 1 {
                return Ok(Stop::TooLong);
            }
            self.line += match self.layout {
                Layout::Unknown | Layout::Lines => u64::from(found.is_some()),
                Layout::Array | Layout::Pretty => memchr::memchr_iter(b'\n', taken).count() as u64,
            };
            self.record.extend_from_slice(taken);
            self.input.consume(taken.len());
            if found.is_some() {
                return Ok(Stop::EndOfRecord);
            }
        }
        Ok(Stop::EndOfInput)
    }
}

/// The error for a failed read, which is either the system's or the decompressor's.
fn unreadable(line: u64, cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(_) => Error::io("read", "the input".as_ref(), cause),
        None => Error::refused(format!("line {line}: cannot decompress the input: {cause}"))
            .hint("the file is cut short or corrupt")
            .caused_by(cause),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn split(bytes: Vec<u8>) -> Vec<Result<(u64, String), String>> {
        // A tiny buffer puts a refill inside every record.
        let mut records = Records::new(io::Cursor::new(bytes), 3).unwrap();
        let owned =
            |record: Record<'_>| (record.line, String::from_utf8_lossy(record.bytes).into());
        let mut next = || records.next(&mut || {}).map(|record| record.map(owned));
        std::iter::from_fn(|| next().map_err(|error| error.to_string()).transpose()).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_records() {
        let text = "{\"a\":\"é]\"}\n\n{\"b\":\"\\\"\"}";
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(text.as_bytes()).unwrap();
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        for saved in [
            text.into(),
            format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")).into(),
            text.replace("\n\n", "\n\n\u{feff}").into(),
            format!("[{} ]\n", text.replace("\n\n", ",\n\n")).into(),
            units().flat_map(u16::to_le_bytes).collect(),
            units().flat_map(u16::to_be_bytes).collect(),
            gzip.finish().unwrap(),
            zstd::encode_all(text.as_bytes(), 1).unwrap(),
        ] {
            let expected = [Ok((1, "{\"a\":\"é]\"}".into())), Ok((3, "{\"b\":\"\\\"\"}".into()))];
            assert_eq!(split(saved), expected);
        }
    }

    #[test]
    fn pretty_printed_records_are_whole() {
        let records = split("{\n \"a\": {\n }\n}\n{\n}\n".into());
        assert_eq!(records, [Ok((1, "{\n \"a\": {\n }\n}".into())), Ok((5, "{\n}".into()))]);
    }

    #[test]
    fn a_cut_file_is_an_error_after_its_whole_records() {
        let cut = Err("line 2: the input ends inside its array".into());
        assert_eq!(split("[{},\n".into()), [Ok((1, "{}".into())), cut]);
        let mut packed = zstd::encode_all(&b"{}\n{}\n"[..], 1).unwrap();
        packed.pop();
        assert!(split(packed).last().unwrap().as_ref().unwrap_err().contains("cannot decompress"));
    }
}
