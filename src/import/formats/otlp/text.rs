//! The content of a span, which may have to wait on disk for the rest of its trace.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::event::{Digest, Drafter, Payload};
use crate::import::output::event::ParsedEvent;

/// An item of a span's content. Only a masked one can be serialised.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum SpanText {
    /// The text as it came.
    #[serde(skip)]
    Plain(String),
    /// What identifies the text after masking, and if content is `kept`, that text itself.
    #[serde(rename = "sealed")]
    Masked { kept: Option<String>, digest: Digest, size: u64, masked: bool },
}

impl SpanText {
    /// Masks the text, and forgets it unless content is kept.
    pub(super) fn mask(&mut self, drafter: &Drafter, keep_content: bool) -> Result<()> {
        if let Self::Plain(text) = self {
            let Payload { bytes, digest, size, masked, .. } =
                drafter.payload("text", std::mem::take(text), keep_content)?;
            let kept = String::from_utf8(bytes).ok().filter(|_| keep_content);
            *self = Self::Masked { kept, digest, size, masked };
        }
        Ok(())
    }
}

impl ParsedEvent {
    /// Adds a span's `text`, if it has any, as the item of content called `name`.
    pub(super) fn span_text(mut self, name: &str, text: Option<&SpanText>) -> Self {
        match text.cloned() {
            Some(SpanText::Plain(text)) => self.content(name, Some(text)),
            Some(SpanText::Masked { kept, digest, size, masked }) => {
                self.masked_content.push(Payload {
                    name: name.to_owned(),
                    keep: kept.is_some(),
                    bytes: kept.unwrap_or_default().into_bytes(),
                    size,
                    digest,
                    masked,
                    id: None,
                });
                self
            }
            None => self,
        }
    }
}
