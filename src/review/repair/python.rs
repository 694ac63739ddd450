//! Asks the pipeline's own interpreter about its source. `python/repair/scope.py` answers.
//!
//! An inner error that is a `String` says what is wrong with the source.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::run::run_to_completion;

const SCRIPT: &str = include_str!("../../../python/repair/scope.py");
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// What the script reads. With only a `source`, it checks that module's syntax.
#[derive(Default, Serialize)]
struct ScriptInput<'a> {
    source: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_statement: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_cell: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replacement: Option<&'a str>,
}

/// What the script prints.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ScriptOutput {
    /// The line that the scope starts at.
    pub(super) first_line: usize,
    /// The scope's text; or after a replacement, the whole module's.
    pub(super) source: String,
    /// What else the module imports and defines.
    pub(super) outline: String,
    problem: Option<String>,
}

fn run_script(python: &Path, input: &ScriptInput<'_>) -> Result<Result<ScriptOutput, String>> {
    let mut command = Command::new(python);
    command.args(["-I", "-S", "-c", SCRIPT]);
    let cannot_read = |reason: &str| {
        Error::refused(format!("{} cannot read the source: {reason}", python.display()))
            .hint("name a Python of 3.10 or later with --python")
    };
    let input = serde_json::to_vec(input).map_err(Error::encoding)?;
    let finished = run_to_completion(command, &input, TIME_LIMIT)
        .map_err(|cause| cannot_read(&cause.to_string()).caused_by(cause))?;
    let mut output: ScriptOutput = serde_json::from_str(&finished.stdout)
        .map_err(|cause| cannot_read(&finished.stderr).caused_by(cause))?;
    Ok(output.problem.take().map_or(Ok(output), Err))
}

/// Why `source` is not a valid module, if it is not.
pub(in crate::review) fn syntax_problem(python: &Path, source: &str) -> Result<Option<String>> {
    Ok(run_script(python, &ScriptInput { source, ..ScriptInput::default() })?.err())
}

/// What a repair may replace.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ScopeKind {
    Function,
    Statement,
    /// The statements from one `# %%` to the next.
    Cell,
}

/// The function, statement or cell at a line of a module: all that a repairer may replace.
pub(super) struct SourceScope<'a> {
    pub(super) python: &'a Path,
    pub(super) module: &'a str,
    pub(super) line: u64,
    pub(super) kind: ScopeKind,
}

impl SourceScope<'_> {
    fn input<'s>(&'s self, replacement: Option<&'s str>) -> ScriptInput<'s> {
        ScriptInput {
            source: self.module,
            line: Some(self.line),
            is_statement: Some(self.kind != ScopeKind::Function),
            is_cell: Some(self.kind == ScopeKind::Cell),
            replacement,
        }
    }

    /// Its text and first line, and an outline of the rest of the module.
    pub(super) fn extract(&self) -> Result<Result<ScriptOutput, String>> {
        run_script(self.python, &self.input(None))
    }

    /// The whole module, with `replacement` in the scope's place.
    pub(super) fn replace(&self, replacement: &str) -> Result<Result<String, String>> {
        Ok(run_script(self.python, &self.input(Some(replacement)))?.map(|output| output.source))
    }
}
