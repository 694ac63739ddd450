//! Turns input lines into drafts, up to the first bad line.

use std::io::Read;

use crate::error::{Error, Result};
use crate::event::{Draft, Drafter};
use crate::import::Records;
use crate::store;

/// The drafts of consecutive lines of input.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) drafts: Vec<Draft>,
    /// The line number of each draft.
    pub(super) lines: Vec<u64>,
    /// The size of their input.
    pub(super) bytes: usize,
    /// What stopped the input after these drafts.
    pub(super) error: Option<Error>,
}

impl Batch {
    /// Takes the drafts, and leaves an empty batch with room for as many drafts.
    pub(super) fn take(&mut self) -> Self {
        let room = self.drafts.len() + 16;
        let (drafts, lines) = (Vec::with_capacity(room), Vec::with_capacity(room));
        std::mem::replace(self, Self { drafts, lines, ..Self::default() })
    }
}

/// Drafts every line of `input`, and returns the last batch.
///
/// Before a read that may wait, `hand_over` gets the drafts so far, and
/// says whether more are wanted.
pub(super) fn draft_all(
    input: impl Read + Send + 'static,
    buffer_bytes: usize,
    drafter: &mut Drafter,
    mut hand_over: impl FnMut(&mut Batch) -> bool,
) -> Batch {
    let mut batch = Batch::default();
    let mut drafted = |batch: &mut Batch, input| -> Result<()> {
        let mut records = Records::new(input, buffer_bytes)?;
        let (mut now, mut wanted) = (None, true);
        while wanted {
            let record = records.next(&mut || {
                now = None;
                wanted &= batch.drafts.is_empty() || hand_over(batch);
            })?;
            let Some(record) = record else { break };
            let at_line = |error: Error| error.at(format_args!("line {}", record.line));
            let mut text = str::from_utf8(record.bytes).map_err(|_| at_line(not_utf8()))?;
            batch.bytes += text.len();
            while !text.is_empty() {
                let (draft, rest) =
                    drafter.input(text, *now.get_or_insert_with(store::now)).map_err(at_line)?;
                // Another object may follow on the line, but anything else spoils the whole of it.
                if !rest.is_empty() && !rest.starts_with('{') {
                    return Err(at_line(trailing_text(rest)));
                }
                batch.drafts.push(draft);
                batch.lines.push(record.line);
                text = rest;
            }
        }
        Ok(())
    };
    batch.error = drafted(&mut batch, input).err();
    batch
}

fn not_utf8() -> Error {
    Error::refused("the line is not UTF-8").hint("save the file as UTF-8, or as UTF-16 with a BOM")
}

fn trailing_text(rest: &str) -> Error {
    Error::refused(format!("not valid JSON: `{}` follows the object", crate::error::excerpt(rest)))
        .hint("write one JSON object a line, with nothing after it")
}
