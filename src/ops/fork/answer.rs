//! What a fork kept, what it dropped, and what was checked out.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::checkout::{Conflict, LeftOutFile, WrittenFiles};
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::import::Handover;
use crate::ops::spread::Spread;
use crate::ops::steps::{Step, StepList, StepSource};
use crate::session::{Forked, OpenSession};
use crate::store::Store;

/// A new fork. Its steps are named as they stand in the parent.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Fork {
    /// The new session.
    pub(crate) session_id: SessionId,
    pub(crate) parent: SessionId,
    /// Null for a restart or a salvage.
    pub(crate) boundary: Option<Step>,
    /// Whether the boundary was not trusted.
    pub(crate) forced: bool,
    /// The live steps that it dropped.
    pub(crate) redo: StepList,
    /// The live steps that it kept.
    pub(crate) kept: StepList,
    /// For each of the parent's first five root causes, what used it and what only saw it.
    pub(crate) spread: Vec<Spread>,
    /// The dropped steps that acted on the outside world, or may have. A fork does not undo that.
    pub(crate) effects: StepsWithEffects,
    /// Only if a checkout was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) checkout: Option<CheckedOutFiles>,
    /// How to resume the agent in the checkout. Only if its client was given a transcript.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub(crate) resume: Option<Handover>,
    /// For a salvage, how many valid events came before the damage.
    #[serde(skip)]
    pub(crate) salvaged_events: Option<u64>,
}

impl Fork {
    pub(super) fn new(store: &Store, parent: OpenSession, forked: Forked) -> Result<Self> {
        let source = StepSource::new(store, parent)?;
        let parent = source.session();
        Ok(Self {
            parent: parent.id().clone(),
            boundary: forked.boundary.map(|step| source.step(step)),
            forced: forked.data.forced,
            redo: source.list(forked.redo(parent)),
            kept: source.list(forked.kept(parent)),
            effects: StepsWithEffects(source.list(forked.effects(parent))),
            spread: Spread::of_root_causes(&source)?,
            checkout: None,
            resume: None,
            salvaged_events: forked.data.salvage.then(|| parent.history.len()),
            session_id: forked.session,
        })
    }

    /// How many of the kept steps come after the boundary. With no boundary, none does.
    pub(crate) fn kept_after_boundary(&self) -> usize {
        let Some(boundary) = &self.boundary else { return 0 };
        self.kept.len() - self.kept.steps.partition_point(|step| *step <= boundary.seq)
    }
}

/// Steps that acted on the outside world, in log order.
#[derive(JsonSchema)]
#[schemars(with = "Vec<StepWithEffects>", inline, description = "")]
pub(crate) struct StepsWithEffects(StepList);

/// A step, and how it acted on the outside world.
#[derive(Serialize, JsonSchema)]
struct StepWithEffects<'a> {
    hash: EventHash,
    /// Any of `command`, `file`, `network`, `database`, `agent` and `unknown`.
    kinds: Vec<&'static str>,
    name: &'a str,
}

impl StepsWithEffects {
    pub(crate) fn steps(&self) -> &StepList {
        &self.0
    }
}

impl Step {
    /// The ways in which it acted on the outside world, such as `file` or `network`.
    pub(crate) fn effect_kinds(&self) -> Vec<&'static str> {
        self.source.graph().effects(self.seq).names().collect()
    }
}

impl Serialize for StepsWithEffects {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let graph = self.0.source.graph();
        serializer.collect_seq(self.0.steps.iter().map(|&step| StepWithEffects {
            hash: graph.hash(step),
            kinds: graph.effects(step).names().collect(),
            name: graph.name(step),
        }))
    }
}

/// What a checkout wrote, and what it could not.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CheckedOutFiles {
    /// The files that were written, other than those in `masked`.
    pub(crate) files: Vec<String>,
    /// The files that had a secret masked, and so were written under another name.
    pub(crate) masked: Vec<String>,
    /// The written files that a command or a dropped step may have changed unseen.
    pub(crate) doubtful: Vec<String>,
    pub(crate) left_out: Vec<LeftOutFile>,
    /// The changes of kept steps that overlap those of dropped ones, and so were not applied.
    pub(crate) conflicts: Vec<Conflict>,
    /// The Git commit that an agent's session started from, if that is known.
    pub(crate) commit: Option<String>,
    /// Whether the folder is a Git worktree of that commit. If not, it has no `.git`.
    pub(crate) worktree: bool,
    #[serde(skip)]
    pub(crate) folder: PathBuf,
    /// Whether there may have been files of which the log knows nothing.
    #[serde(skip)]
    pub(crate) is_partial: bool,
}

impl CheckedOutFiles {
    pub(super) fn new(folder: &Path, written: WrittenFiles) -> Self {
        let as_text =
            |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect();
        Self {
            files: as_text(&written.files),
            masked: as_text(&written.masked),
            doubtful: as_text(&written.doubtful),
            left_out: written.left_out,
            conflicts: written.conflicts,
            commit: None,
            worktree: false,
            folder: folder.to_owned(),
            is_partial: written.is_partial,
        }
    }
}
