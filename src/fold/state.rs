//! The trust state of a step.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};

/// How far a step can be trusted, given its own verdict and those upstream of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum State {
    /// It is trusted, and so is all that is upstream: a fork can start here.
    Trusted,
    /// It is trusted, but something upstream has no verdict.
    Provisional,
    /// It has no verdict.
    Unreviewed,
    /// Something upstream is failed, suspect or superseded.
    Tainted,
    /// It was judged wrong.
    Failed,
    /// It was judged doubtful.
    Suspect,
    /// It has been replaced.
    Superseded,
    /// It is no part of the work.
    NotPipelineStep,
}

impl State {
    /// Every state, in the order of their numbers.
    pub(crate) const ALL: [Self; 8] = [
        Self::Trusted,
        Self::Provisional,
        Self::Unreviewed,
        Self::Tainted,
        Self::Failed,
        Self::Suspect,
        Self::Superseded,
        Self::NotPipelineStep,
    ];

    /// Its name in text and in JSON.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Trusted => "trusted",
            Self::Provisional => "provisional",
            Self::Unreviewed => "unreviewed",
            Self::Tainted => "tainted",
            Self::Failed => "failed",
            Self::Suspect => "suspect",
            Self::Superseded => "superseded",
            Self::NotPipelineStep => "not_pipeline_step",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl JsonSchema for State {
    fn schema_name() -> Cow<'static, str> {
        "State".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": Self::ALL })
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
