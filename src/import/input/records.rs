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
use crate::text::decode_stream;

type Input = Box<dyn Read + Send>;

/// Opens a file that the user named; that it is not there is their mistake, not the system's.
pub(crate) fn open_input(path: &Path) -> Result<File> {
    match File::open(path) {
        Ok(_) if path.is_dir() => Err(Error::refused(format!("{} is a folder", path.display()))),
        Ok(file) => Ok(file),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            Err(Error::refused(format!("there is no file {}", path.display())))
        }
        Err(cause) => Err(Error::io("open", path, cause)),
    }
}

/// Whether it starts as gzip or zstd does.
pub(crate) fn is_compressed(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]
    )
}

fn decode(mut input: Input) -> io::Result<Input> {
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

pub(crate) struct Record<'a> {
    /// The line it starts on, from 1.
    pub(crate) line: u64,
    pub(crate) bytes: &'a [u8],
    /// False if the input ended first, so that a writer may still be adding to it.
    pub(crate) terminated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Unknown,
    Lines,
    Array,
    Pretty,
}

pub(crate) struct Records {
    input: BufReader<Input>,
    shape: Shape,
    line: u64,
    record: Vec<u8>,
    /// The last line was too long, and its rest is still to be skipped.
    overlong: bool,
    ended: bool,
}

/// Finds where a JSON value ends without parsing it.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// The place of the value's last byte, if that is among these next `bytes`.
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
    pub(crate) fn new(input: impl Read + Send + 'static, buffer_bytes: usize) -> Result<Self> {
        let input = decode(Box::new(input)).map_err(|cause| unreadable(1, cause))?;
        Ok(Self {
            input: BufReader::with_capacity(buffer_bytes, input),
            shape: Shape::Unknown,
            line: 1,
            record: Vec::new(),
            overlong: false,
            ended: false,
        })
    }

    /// The next record. `idle` is called before each read that might wait for more input.
    ///
    /// After an error, the next call goes on with the next record, if one can be found.
    pub(crate) fn next(&mut self, idle: &mut impl FnMut()) -> Result<Option<Record<'_>>> {
        while std::mem::take(&mut self.overlong) {
            self.record.clear();
            self.overlong = self.take_until(idle, |bytes| memchr::memchr(b'\n', bytes))?.is_none();
        }
        self.record.clear();
        if !self.find_start(idle)? {
            return Ok(None);
        }
        let line = self.line;
        let mut terminated = Some(false);
        if matches!(self.shape, Shape::Unknown | Shape::Lines) {
            terminated = self.take_until(idle, |bytes| memchr::memchr(b'\n', bytes))?;
            let pretty = self.shape == Shape::Unknown && self.record.trim_ascii() == b"{";
            self.shape = if pretty { Shape::Pretty } else { Shape::Lines };
        }
        if self.shape != Shape::Lines {
            let mut nesting =
                Nesting { depth: usize::from(!self.record.is_empty()), ..Nesting::default() };
            terminated = self.take_until(idle, |bytes| nesting.end_in(bytes))?;
        }
        let Some(terminated) = terminated else {
            (self.overlong, self.ended) = (true, self.shape != Shape::Lines);
            return Err(Error::refused(format!(
                "line {line}: the line is past the limit of 128 MiB"
            ))
            .hint("write one JSON object a line"));
        };
        Ok(Some(Record { line, bytes: self.record.trim_ascii_end(), terminated }))
    }

    fn fill(&mut self, idle: &mut impl FnMut()) -> Result<bool> {
        if self.input.buffer().is_empty() && !self.ended {
            idle();
            let filled = self.input.fill_buf().map(|bytes| !bytes.is_empty());
            self.ended = !matches!(filled, Ok(true));
            filled.map_err(|cause| unreadable(self.line, cause))?;
        }
        Ok(!self.ended)
    }

    /// Skips what lies between records. False at the end of the input.
    fn find_start(&mut self, idle: &mut impl FnMut()) -> Result<bool> {
        while self.fill(idle)? {
            match (self.input.buffer()[0], self.shape) {
                (b'\n', _) => self.line += 1,
                // The last three are a BOM, which files joined by `cat` have in the middle.
                (b' ' | b'\t' | b'\r' | 0xef | 0xbb | 0xbf, _) | (b',', Shape::Array) => {}
                (b'[', Shape::Unknown) => self.shape = Shape::Array,
                (b']', Shape::Array) => self.shape = Shape::Unknown,
                _ => return Ok(true),
            }
            self.input.consume(1);
        }
        if std::mem::replace(&mut self.shape, Shape::Lines) == Shape::Array {
            return Err(Error::refused(format!(
                "line {}: the input ends inside its array",
                self.line
            ))
            .hint("the file was cut short, or lacks its closing `]`"));
        }
        Ok(false)
    }

    /// Adds to the record up to and including the byte that `end` finds, and says whether it found
    /// one. `None` if the record grew too long first.
    fn take_until(
        &mut self,
        idle: &mut impl FnMut(),
        mut end: impl FnMut(&[u8]) -> Option<usize>,
    ) -> Result<Option<bool>> {
        while self.fill(idle)? {
            let bytes = self.input.buffer();
            let found = end(bytes);
            let taken = &bytes[..found.map_or(bytes.len(), |at| at + 1)];
            if self.record.len() + taken.len() > MAX_CONTENT_BYTES + 1 {
                return Ok(None);
            }
            self.line += match self.shape {
                Shape::Unknown | Shape::Lines => u64::from(found.is_some()),
                Shape::Array | Shape::Pretty => memchr::memchr_iter(b'\n', taken).count() as u64,
            };
            self.record.extend_from_slice(taken);
            self.input.consume(taken.len());
            if found.is_some() {
                return Ok(Some(true));
            }
        }
        Ok(Some(false))
    }
}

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
