//! Agent Trace 0.1.0 (<https://agent-trace.dev>): which conversation wrote which lines.
//!
//! It is about a file or a commit, and not a session, so it is no `Exporter`. A line that no recorded
//! step wrote is left out, since the record does not show that a person did.

use std::io::Write;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::event::{Digest, EventHash, SessionId, Timestamp};
use crate::fold::State;

const SPECIFICATION: &str = "0.1.0";
/// The most characters that the specification allows in a model's id.
const MAX_MODEL_ID: usize = 250;
/// The provider of each family of models, as models.dev names it.
const PROVIDERS: [(&str, &str); 4] =
    [("claude", "anthropic"), ("codex", "openai"), ("gemini", "google"), ("gpt", "openai")];

/// One trace record.
pub(crate) struct AgentTrace<'a> {
    /// The commit in which the lines have their numbers.
    pub(crate) commit: Option<&'a str>,
    pub(crate) timestamp: Timestamp,
    pub(crate) files: Vec<TracedFile<'a>>,
    /// The kinds of reason why it may be incomplete. Their sentences may name private folders.
    pub(crate) limits: Value,
}

/// A file, by its path from the top of the repository.
pub(crate) struct TracedFile<'a> {
    pub(crate) path: &'a str,
    /// The number and the step of each line that has one, in order.
    pub(crate) lines: Vec<(usize, TracedStep<'a>)>,
}

/// A step that wrote a line.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TracedStep<'a> {
    pub(crate) hash: EventHash,
    pub(crate) session_id: &'a SessionId,
    pub(crate) state: State,
    pub(crate) prompt: Option<EventHash>,
    pub(crate) model: Option<&'a str>,
}

/// Neighbouring lines of one step.
struct StepRange<'a> {
    first: usize,
    last: usize,
    step: TracedStep<'a>,
}

impl AgentTrace<'_> {
    /// Writes it as JSON, and flushes `out`. Its id is made from all the rest.
    pub(crate) fn write(&self, out: &mut dyn Write) -> Result<()> {
        let files = self.files.iter().filter(|file| !file.lines.is_empty());
        let steps = files.clone().flat_map(TracedFile::steps_as_json);
        let mut record = json!({
            "version": SPECIFICATION,
            "timestamp": self.timestamp,
            "tool": { "name": "agentlog", "version": env!("CARGO_PKG_VERSION") },
            "files": files.clone().map(TracedFile::as_json).collect::<Value>(),
            "metadata": { "agentlog": { "ranges": steps.collect::<Value>(), "limits": self.limits } },
        });
        if let Some(commit) = self.commit {
            record["vcs"] = json!({ "type": "git", "revision": commit });
        }
        let digest = Digest::of(record.to_string().as_bytes()).0;
        let id = uuid::Builder::from_custom_bytes(std::array::from_fn(|at| digest[at])).into_uuid();
        record["id"] = id.to_string().into();
        writeln!(out, "{record:#}").and_then(|()| out.flush()).map_err(Error::output)
    }
}

impl TracedFile<'_> {
    fn ranges(&self) -> impl Iterator<Item = StepRange<'_>> {
        let is_next = |above: &(usize, TracedStep<'_>), below: &(usize, TracedStep<'_>)| {
            above.0 + 1 == below.0 && above.1.hash == below.1.hash
        };
        self.lines.chunk_by(is_next).map(|lines| {
            let (first, step) = lines[0];
            StepRange { first, last: first + lines.len() - 1, step }
        })
    }

    /// The file, with a conversation for each session and model.
    fn as_json(&self) -> Value {
        let mut conversations = IndexMap::<_, Vec<_>>::new();
        for range in self.ranges() {
            conversations.entry((range.step.session_id, range.step.model)).or_default().push(range);
        }
        let conversations = (conversations.iter())
            .map(|((session, model), ranges)| conversation(session, *model, ranges));
        json!({ "path": self.path, "conversations": conversations.collect::<Value>() })
    }

    /// The step and state of each range, for which the specification has no field.
    fn steps_as_json(&self) -> impl Iterator<Item = Value> {
        self.ranges().map(|StepRange { first, last, step }| {
            json!({
                "path": self.path,
                "start_line": first,
                "end_line": last,
                "session_id": step.session_id,
                "hash": step.hash,
                "state": step.state,
            })
        })
    }
}

fn conversation(session: &SessionId, model: Option<&str>, ranges: &[StepRange<'_>]) -> Value {
    let prompts = ranges.iter().filter_map(|range| Some(("prompt", range.step.prompt?)));
    let related: IndexSet<_> =
        prompts.chain(ranges.iter().map(|it| ("step", it.step.hash))).collect();
    let link = |(kind, hash)| json!({ "type": kind, "url": format!("urn:agentlog:event:{hash}") });
    let lines =
        |range: &StepRange<'_>| json!({ "start_line": range.first, "end_line": range.last });
    json!({
        "url": format!("urn:agentlog:session:{session}"),
        // With no model, the step is a program's, and the record does not say who wrote that.
        "contributor": match model {
            Some(model) => json!({ "type": "ai", "model_id": model_id(model) }),
            None => json!({ "type": "unknown" }),
        },
        "ranges": ranges.iter().map(lines).collect::<Value>(),
        "related": related.into_iter().map(link).collect::<Value>(),
    })
}

/// `provider/model` for a model of a known family, and otherwise the name as it was recorded.
fn model_id(model: &str) -> String {
    let provider = PROVIDERS.iter().find(|(family, _)| model.starts_with(family));
    let id = provider.map_or(model.to_owned(), |(_, provider)| format!("{provider}/{model}"));
    id.chars().take(MAX_MODEL_ID).collect()
}
