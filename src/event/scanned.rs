//! What the scanner keeps as content: how a run was started, and each step's record.

use serde::{Deserialize, Serialize};

/// A bookkeeping event with the text of one module that a run loaded.
pub(crate) const SOURCE_LOADED: &str = "agentlog.source";

/// The `command` of a `run_started`. Runs with equal commands retire one another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Command {
    /// The working folder, named as files are in `reads`.
    pub(crate) folder: String,
    #[serde(flatten)]
    pub(crate) target: Target,
    pub(crate) args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    Script(String),
    Module(String),
}

impl Command {
    /// What follows `python` on a command line.
    pub(crate) fn words(&self) -> Vec<&str> {
        let start = match &self.target {
            Target::Script(script) => vec![script.as_str()],
            Target::Module(module) => vec!["-m", module],
        };
        start.into_iter().chain(self.args.iter().map(String::as_str)).collect()
    }
}

/// The `machine` of a `run_started`: what was true only where it ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Machine {
    /// The folder that held the store, from which relative names start.
    pub(crate) root: String,
    pub(crate) python: String,
    pub(crate) max_calls: u32,
    pub(crate) hash_seed: String,
}

/// A kind of input or output, its name, and its digest.
pub(crate) type Entry = (String, String, String);

/// All that a step read and gave. Steps with equal records are joined by `same_as`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// A digest of the function's name and arguments: what is known before it runs.
    pub(crate) key: String,
    pub(crate) inputs: Vec<Entry>,
    pub(crate) outputs: Vec<Entry>,
}
