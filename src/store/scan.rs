//! Reads the lines of one log file. Lines check independently, so all cores share that work.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr};

use super::disk::OpenFile;
use super::parallel::in_parallel;
use crate::error::{Error, Result};
use crate::event::{Chain, Event, EventHash, LineLayout, MAX_EVENT_BYTES, OwnedEvent, SessionId};

/// How much of a file a worker takes at a time. It is small enough to stay in a core's cache
/// between being read and being hashed.
const BLOCK: u64 = if cfg!(test) { 2 << 10 } else { 256 << 10 };
/// Few lines are shorter than this, so it tells how many to make room for.
const SHORT_LINE_BYTES: usize = 300;
/// How much is read to find the end of a line, at each try. Most lines are short.
const LINE_READS: [usize; 3] = [4 << 10, 32 << 10, MAX_EVENT_BYTES + 1];
const NO_END: &str = "the line has no end, or is longer than 1 MiB";

/// A position between two lines of a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    pub(super) offset: u64,
    pub(super) chain: Chain,
}

impl Position {
    /// The position just after `event`, whose line starts at `offset`.
    pub(super) fn after(event: Event<'_>, offset: u64) -> Self {
        Self { offset: offset + event.line().len() as u64 + 1, chain: Chain::after(event) }
    }
}

/// Passes each valid event of `session` from `at` up to byte `end` to `each`, with its offset.
///
/// Leaves `at` after the last one. If that is short of `end`, returns what is wrong there.
///
/// `each` is a trait object, so that the threads behind this are compiled once, and not for each caller.
pub(super) fn scan(
    file: &OpenFile,
    session: &SessionId,
    at: &mut Position,
    end: u64,
    each: &mut dyn FnMut(Event<'_>, u64) -> Result<()>,
) -> Result<Option<String>> {
    let start = at.offset;
    let blocks = end.saturating_sub(start).div_ceil(BLOCK);
    let check = |number: u64| {
        let from = start + number * BLOCK;
        Block::read(file, from..end.min(from + BLOCK), number == 0, end)
    };
    let mut follow = |block: Result<Block>| -> Result<Option<String>> {
        let block = block?;
        for (range, layout) in &block.lines {
            let event = Event::new(&block.text[range.clone()], layout);
            if let Err(cause) = at.chain.check_next(event, session, at.offset == 0) {
                return Ok(Some(cause));
            }
            each(event, at.offset)?;
            *at = Position::after(event, at.offset);
        }
        Ok(block.damage.map(str::to_owned))
    };
    let run = |blocks: &mut dyn Iterator<Item = Result<Block>>| {
        blocks.filter_map(|block| follow(block).transpose()).next().transpose()
    };
    let damage = in_parallel(blocks, check, run)?;
    Ok(damage.or_else(|| (at.offset < end).then(|| "the file ends too soon".to_owned())))
}

/// The lines that start within one stretch of the file, up to the first bad one.
#[derive(Default)]
struct Block {
    text: String,
    lines: Vec<(Range<usize>, LineLayout)>,
    damage: Option<&'static str>,
}

impl Block {
    /// Reads and checks the lines that start in `own`. The last may run on as far as `end`.
    fn read(file: &OpenFile, own: Range<u64>, starts_a_line: bool, end: u64) -> Result<Self> {
        /// How much is read past the block at first, in the hope that its last line ends there.
        const OVERHANG: u64 = 2 << 10;
        // The byte before the block tells whether a line starts at its first byte.
        let from = own.start - u64::from(!starts_a_line);
        let own_len = (own.end - from) as usize;
        let mut bytes = file.read(from, (end.min(own.end + OVERHANG) - from) as usize)?;
        let first = if starts_a_line {
            0
        } else if let Some(newline) = memchr(b'\n', &bytes[..bytes.len().min(own_len - 1)]) {
            newline + 1
        } else {
            return Ok(Self::default());
        };
        let last_newline = |bytes: &[u8]| Some(own_len + memchr(b'\n', bytes.get(own_len - 1..)?)?);
        if last_newline(&bytes).is_none() {
            let rest = from + bytes.len() as u64;
            bytes.extend(file.read(rest, (end - rest).min(MAX_EVENT_BYTES as u64) as usize)?);
        }
        bytes.truncate(last_newline(&bytes).unwrap_or(bytes.len()));
        // What comes before the first line may be half a character.
        bytes[..first].fill(b' ');
        Ok(Self::check(bytes, first))
    }

    /// Checks the lines of `bytes` from `start` on. There is no newline before `start`.
    fn check(bytes: Vec<u8>, mut start: usize) -> Self {
        let mut damage = None;
        let text = String::from_utf8(bytes).unwrap_or_else(|error| {
            damage = Some("the line is not UTF-8");
            String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]).into()
        });
        let mut lines = Vec::with_capacity(text.len() / SHORT_LINE_BYTES);
        let mut scratch = Vec::new();
        for newline in memchr_iter(b'\n', text.as_bytes()) {
            match LineLayout::check(&text[start..newline], &mut scratch) {
                Ok(layout) => lines.push((start..newline, layout)),
                Err(cause) => {
                    damage = Some(cause);
                    break;
                }
            }
            start = newline + 1;
        }
        let damage = damage.or((start < text.len()).then_some(NO_END));
        Self { text, lines, damage }
    }
}

/// The bytes from `offset` up to the next newline, if there is one within a line's length.
fn read_line(file: &OpenFile, offset: u64) -> Result<Option<Vec<u8>>> {
    for len in LINE_READS {
        let mut bytes = file.read(offset, len)?;
        if let Some(newline) = memchr(b'\n', &bytes) {
            bytes.truncate(newline);
            return Ok(Some(bytes));
        }
    }
    Ok(None)
}

/// The event on the line at `offset`, or what is wrong with it.
pub(super) fn event_at(file: &OpenFile, offset: u64) -> Result<Result<OwnedEvent, &'static str>> {
    Ok(read_line(file, offset)?.ok_or(NO_END).and_then(OwnedEvent::check))
}

/// Like [`event_at`], where a bad line is damage to the log of `session`.
pub(super) fn require_event_at(
    file: &OpenFile,
    session: &SessionId,
    offset: u64,
) -> Result<OwnedEvent> {
    event_at(file, offset)?.map_err(|cause| damage(file, session, offset, cause))
}

/// The start of the line that holds the byte at `offset`, or as far back as a line can reach.
pub(super) fn line_start(file: &OpenFile, offset: u64) -> Result<u64> {
    let mut from = offset;
    for reach in LINE_READS {
        from = offset.saturating_sub(reach as u64);
        if let Some(newline) = memrchr(b'\n', &file.read(from, (offset - from) as usize)?) {
            return Ok(from + newline as u64 + 1);
        }
    }
    Ok(from)
}

/// The event whose line ends exactly at `end`.
pub(super) fn event_before(file: &OpenFile, end: u64) -> Result<Option<OwnedEvent>> {
    let start = line_start(file, end.saturating_sub(1))?;
    let ends_there = |event: &OwnedEvent| start + event.get().line().len() as u64 + 1 == end;
    Ok(event_at(file, start)?.ok().filter(ends_there))
}

/// Passes on every line in `range` that is valid by itself. Returns how many were not.
pub(super) fn scan_leniently(
    file: &OpenFile,
    range: Range<u64>,
    mut each: impl FnMut(Event<'_>),
) -> Result<u64> {
    let (mut line, mut scratch, mut bad) = (Vec::new(), Vec::new(), 0);
    file.blocks(range.start, range.end, |_, block| {
        let mut start = 0;
        for newline in memchr_iter(b'\n', block) {
            line.extend_from_slice(&block[start..newline]);
            let text = std::str::from_utf8(&line).unwrap_or_default();
            match LineLayout::check(text, &mut scratch) {
                Ok(layout) => each(Event::new(text, &layout)),
                Err(_) => bad += 1,
            }
            line.clear();
            start = newline + 1;
        }
        if line.len() <= MAX_EVENT_BYTES {
            line.extend_from_slice(&block[start..]);
        }
        Ok(())
    })?;
    Ok(bad)
}

/// Passes on the valid events before `end` that have a `wanted` hash. No other line is checked.
pub(super) fn pick(
    file: &OpenFile,
    end: u64,
    wanted: &(dyn Fn(&EventHash) -> bool + Sync),
    each: &mut dyn FnMut(Event<'_>),
) -> Result<()> {
    let find = |number: u64| -> Result<Vec<u64>> {
        let from = number * BLOCK;
        let own_len = BLOCK.min(end - from) as usize;
        let bytes = file.read(from, own_len + 128)?;
        let after_newlines =
            memchr_iter(b'\n', &bytes[..own_len.min(bytes.len())]).map(|at| at + 1);
        let starts = (number == 0).then_some(0).into_iter().chain(after_newlines);
        let is_wanted = |start: &usize| {
            LineLayout::claimed_hash(&bytes[*start..]).is_some_and(|hash| wanted(&hash))
        };
        Ok(starts
            .filter(is_wanted)
            .map(|start| from + start as u64)
            .filter(|at| *at < end)
            .collect())
    };
    in_parallel(end.div_ceil(BLOCK), find, |blocks| {
        for offsets in blocks {
            for offset in offsets? {
                if let Ok(event) = event_at(file, offset)? {
                    each(event.get());
                }
            }
        }
        Ok(())
    })
}

/// The error for damage at `offset`, with file, line and the way out.
pub(super) fn damage(file: &OpenFile, session: &SessionId, offset: u64, cause: &str) -> Error {
    let mut line = 1;
    let counted = file.blocks(0, offset, |_, block| {
        line += memchr_iter(b'\n', block).count();
        Ok(())
    });
    if let Err(error) = counted {
        return error;
    }
    let hint = if cause.contains("CRLF") {
        "turn each CRLF back into LF, and keep the store's .gitattributes".to_owned()
    } else if line == 1 {
        "no event before it can be salvaged; `agentlog restore` or `pull` mends it from an archive or a remote".to_owned()
    } else {
        format!(
            "`agentlog restore` or `pull` mends it from an archive or a remote that has these events; failing that, `agentlog fork --salvage -s {session}` goes on from the last valid event"
        )
    };
    Error::damaged(format!("{}: line {line}: {cause}", file.path.display())).hint(hint)
}
