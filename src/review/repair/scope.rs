//! Asks the pipeline's own interpreter about its source. `python/repair/scope.py` answers.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::run::finish;

const SCRIPT: &str = include_str!("../../../python/repair/scope.py");

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Found {
    pub(super) first_line: usize,
    pub(super) source: String,
    pub(super) outline: String,
    problem: Option<String>,
}

/// The function or statement at a line of a module.
pub(super) struct Scope<'a> {
    pub(super) python: &'a Path,
    pub(super) source: &'a str,
    pub(super) line: u64,
    pub(super) is_statement: bool,
}

/// The inner error is what is wrong with the source.
fn ask(python: &Path, request: &Value) -> Result<Result<Found, String>> {
    let mut command = Command::new(python);
    command.args(["-I", "-S", "-c", SCRIPT]);
    let failed = |said: String| {
        Error::refused(format!("{} cannot read the source: {said}", python.display()))
            .hint("name a Python of 3.10 or later with --python")
    };
    let done = finish(command, request.to_string().as_bytes(), Duration::from_secs(120))
        .map_err(|it| failed(it.to_string()))?;
    let mut found: Found = serde_json::from_str(&done.stdout).map_err(|_| failed(done.stderr))?;
    Ok(found.problem.take().map_or(Ok(found), Err))
}

/// Why `source` is no module, if it is none.
pub(in crate::review) fn syntax_problem(python: &Path, source: &str) -> Result<Option<String>> {
    Ok(ask(python, &json!({ "source": source }))?.err())
}

impl Scope<'_> {
    fn request(&self) -> Value {
        json!({ "source": self.source, "line": self.line, "is_statement": self.is_statement })
    }

    pub(super) fn find(&self) -> Result<Result<Found, String>> {
        ask(self.python, &self.request())
    }

    /// The whole module, with `replacement` in the scope's place.
    pub(super) fn replace(&self, replacement: &str) -> Result<Result<String, String>> {
        let mut request = self.request();
        request["replacement"] = replacement.into();
        Ok(ask(self.python, &request)?.map(|it| it.source))
    }
}
