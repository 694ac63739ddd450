//! What the scanner says. A message is a line of JSON, and then the bytes that it lists.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::event::MAX_CONTENT_BYTES;
use crate::fold::Seq;

/// A step's number within its run.
pub(super) type StepId = u64;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(super) enum Message {
    /// The scanner is set up, and the script is about to start.
    Ready {
        python: String,
        watched: bool,
    },
    Source {
        path: String,
        size: usize,
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// A file's bytes, which steps then refer to by `id`.
    Blob {
        id: u64,
        size: usize,
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// The script has set an environment variable.
    Variable {
        name: String,
        value: String,
    },
    Begin(Step),
    Step(Step),
    Find {
        name: String,
        keys: Vec<String>,
    },
    Fetch {
        step: Seq,
        names: Vec<String>,
    },
    End {
        faults: Vec<String>,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Step {
    pub(super) id: StepId,
    pub(super) event: Option<String>,
    /// The call that it is a part of.
    pub(super) inside: Option<StepId>,
    /// Each with how the edge was found.
    pub(super) deps: Vec<(StepId, String)>,
    pub(super) data: Map<String, Value>,
    pub(super) previews: Map<String, Value>,
    items: Vec<(String, usize)>,
    pub(super) blobs: BTreeMap<String, u64>,
    /// Whether it was fully observed, so that an equal record makes it the same as another.
    pub(super) comparable: bool,
    #[serde(skip)]
    pub(super) content: Vec<(String, Vec<u8>)>,
}

impl Step {
    pub(super) fn text(&self, field: &str) -> Option<&str> {
        self.data.get(field)?.as_str()
    }

    pub(super) fn is(&self, field: &str) -> bool {
        self.data.get(field) == Some(&Value::Bool(true))
    }

    pub(super) fn item(&self, name: &str) -> Option<&[u8]> {
        self.content.iter().find(|(its, _)| its == name).map(|(_, bytes)| &bytes[..])
    }
}

impl Message {
    /// `None` at the end, which for a script that was killed may come inside a message.
    pub(super) fn read(input: &mut impl BufRead) -> Result<Option<Self>, String> {
        let mut line = Vec::new();
        let read = input.by_ref().take(MAX_CONTENT_BYTES as u64).read_until(b'\n', &mut line);
        if read.is_err() || !line.ends_with(b"\n") {
            return Ok(None);
        }
        let mut message: Self = serde_json::from_slice(&line).map_err(|error| error.to_string())?;
        let mut take = |size: usize| {
            let mut bytes = Vec::with_capacity(size.min(MAX_CONTENT_BYTES));
            input.by_ref().take(size as u64).read_to_end(&mut bytes).ok()?;
            (bytes.len() == size).then_some(bytes)
        };
        let is_whole = match &mut message {
            Self::Source { size, bytes, .. } | Self::Blob { size, bytes, .. } => {
                take(*size).map(|taken| *bytes = taken)
            }
            Self::Step(step) => {
                let items = step.items.drain(..).map(|(name, size)| Some((name, take(size)?)));
                items.collect::<Option<_>>().map(|content| step.content = content)
            }
            _ => Some(()),
        };
        Ok(is_whole.map(|()| message))
    }

    /// About how much memory it holds.
    pub(super) fn weight(&self) -> usize {
        1000 + match self {
            Self::Source { size, .. } | Self::Blob { size, .. } => *size,
            Self::Step(step) => step.content.iter().map(|(_, bytes)| bytes.len()).sum(),
            _ => 0,
        }
    }
}
