//! Compares what an importer has read with what a session holds under the same key.

use super::event::{NamedText, ParsedEvent};
use super::sink::SessionSink;
use crate::error::Result;
use crate::event::Digest;

/// How a text stands to the one of its name in the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::import) enum TextMatch {
    /// The log had no such text before this import.
    NotInLog,
    /// They are equal, as far as can be told.
    Same,
    /// It starts with the log's text, and goes on.
    Grown,
    /// It is shorter than the log's. Only a digest of that is sure to be kept, so it may be its start.
    Shorter,
    Different,
}

impl SessionSink<'_> {
    /// Compares `item` with the latest text of its name that the log had under `key`.
    pub(in crate::import) fn compare_text(
        &mut self,
        key: &str,
        item: &NamedText,
    ) -> Result<TextMatch> {
        let Some(old) = self.entry(key).and_then(|entry| entry.old_content(&item.name)) else {
            return Ok(TextMatch::NotInLog);
        };
        // A text that is too large to store is reported when its event is written.
        let Ok(payload) = self.drafter.payload(&item.name, item.text.clone(), false) else {
            return Ok(TextMatch::Same);
        };
        let Some(start) = payload.bytes.get(..usize::try_from(old.size).unwrap_or(usize::MAX))
        else {
            return Ok(if old.masked || payload.masked {
                TextMatch::Same
            } else {
                TextMatch::Shorter
            });
        };
        // What was masked depends on the rules of the day, so it cannot be compared.
        let starts_alike = old.masked
            || payload.masked
            || self.content.names(old.id, Digest::of(start))?.unwrap_or(true);
        Ok(match (starts_alike, start.len() == payload.bytes.len()) {
            (true, true) => TextMatch::Same,
            (true, false) => TextMatch::Grown,
            (false, _) => TextMatch::Different,
        })
    }

    /// Whether the session has `key` with the same content as `event`, as far as can be told.
    pub(in crate::import) fn holds_same(&mut self, key: &str, event: &ParsedEvent) -> Result<bool> {
        let Some(index) = self.index_of(key) else {
            return Ok(false);
        };
        let entry = &self.ledger.entries[index];
        // A dry run takes no digests of the events that it adds.
        let has_no_digests = !entry.is_old && self.buffer.is_none();
        for NamedText { name, text } in &event.content {
            let payload = self.drafter.payload(name, text.clone(), false)?;
            let is_same = match entry.old_content(name) {
                // What was masked depends on the rules of the day, so it cannot be compared.
                Some(old) if old.masked || payload.masked => true,
                Some(old) => self.content.names(old.id, payload.digest)?.unwrap_or(true),
                None => has_no_digests || entry.new_digests.contains(&payload.digest),
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `key`, or a numbered variant of it if the session has other content under it.
    ///
    /// A key that is only a position can be taken: by another file's line, or after a bad line has
    /// been mended.
    pub(in crate::import) fn available_key(
        &mut self,
        key: &str,
        event: &ParsedEvent,
    ) -> Result<String> {
        let mut candidate = key.to_owned();
        let mut number = 1;
        while self.entry(&candidate).is_some() && !self.holds_same(&candidate, event)? {
            number += 1;
            candidate = format!("{key}/{number}");
        }
        Ok(candidate)
    }
}
