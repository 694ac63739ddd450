//! What the scanner keeps as content: how a run was started, and each step's record.

use serde::{Deserialize, Serialize, Serializer};

use super::envelope::Event;
use super::kind::Kind;

/// The items in which the scanner keeps its own digests and plans, and nothing that a program gave.
pub(crate) const SCANNERS_OWN_ITEMS: [&str; 4] = ["record", "restore", "identity", "draws"];

impl Event<'_> {
    /// Whether it is a call of a tool whose function the scanner watched, so that the log has what
    /// it did, whatever the tool's name suggests.
    pub(crate) fn is_scanned_tool_call(self) -> bool {
        let has = |field| self.data().get(field).is_some();
        let not_reusable = self.data().get_str("not_reusable").unwrap_or_default();
        self.kind() == Kind::ToolCalled
            && ["run_id", "line", "effects"].into_iter().all(has)
            && !has("degraded")
            && !not_reusable.starts_with("native code cannot be watched")
    }
}

/// What a run executed: the item `command` of a `run_started`.
///
/// Runs with equal commands retire one another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Command {
    /// The working folder, named as files are in `reads`.
    pub(crate) folder: String,
    #[serde(flatten)]
    pub(crate) target: Target,
    pub(crate) args: Vec<String>,
}

/// What a command starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    /// The path of a script.
    Script(String),
    /// The name of a module, as it is given to `python -m`.
    Module(String),
    /// The path or name of any other program. It is traced, and its model calls go through the proxy.
    Program(String),
}

impl Command {
    /// The command line: for a script or a module, what follows `python`.
    pub(crate) fn words(&self) -> Vec<&str> {
        let flag = matches!(self.target, Target::Module(_)).then_some("-m");
        let args = self.args.iter().map(String::as_str);
        flag.into_iter().chain([self.target.name()]).chain(args).collect()
    }
}

impl Target {
    /// The path or name of the script, module or program.
    pub(crate) fn name(&self) -> &str {
        let (Self::Script(name) | Self::Module(name) | Self::Program(name)) = self;
        name
    }
}

/// What was true only where a run was made: the item `machine` of a `run_started`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Machine {
    /// The folder that held the store, from which relative names start.
    pub(crate) root: String,
    /// The interpreter, as a path or as a name on the `PATH`.
    pub(crate) python: String,
    /// How many calls of one function were steps of their own.
    pub(crate) max_calls: u32,
    /// The value of `PYTHONHASHSEED`.
    pub(crate) hash_seed: String,
    /// The interpreter's own flags, if the user gave it as a command: `python -u agent.py`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) python_flags: Option<Vec<String>>,
}

/// One input or output of a step. In JSON it is `[kind, name, digest]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub(crate) struct Observation {
    /// Such as `argument`, `code`, `file` or `result`.
    pub(crate) kind: String,
    /// Empty where a step has only one of that kind.
    pub(crate) name: String,
    /// A text that is equal for equal values. For some kinds it is the value itself.
    pub(crate) digest: String,
}

impl Observation {
    /// Whether the scanner had no time to hash the value. Its digest then equals no other.
    pub(crate) fn is_unhashed(&self) -> bool {
        self.digest.starts_with("unhashed")
    }
}

impl Serialize for Observation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [&self.kind, &self.name, &self.digest].serialize(serializer)
    }
}

/// All that a step read and gave: its item `record`. Steps with equal records are joined by `same_as`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// A digest of the function's name and arguments, which is all that is known before it runs.
    pub(crate) key: String,
    pub(crate) inputs: Vec<Observation>,
    pub(crate) outputs: Vec<Observation>,
}

impl Record {
    /// The digest of its code, if it is the record of a statement or a cell.
    pub(crate) fn statement_code(&self) -> Option<&str> {
        let is_code = |input: &&Observation| input.kind == "code" && input.name == "statement";
        Some(&self.inputs.iter().find(is_code)?.digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_observation_is_an_array_of_three() {
        let json = r#"{"key":"k","inputs":[["file","in.csv","ab"]],"outputs":[]}"#;
        let record: Record = serde_json::from_str(json).unwrap();
        assert_eq!(record.inputs[0].name, "in.csv");
        assert_eq!(serde_json::to_string(&record).unwrap(), json);
    }
}
