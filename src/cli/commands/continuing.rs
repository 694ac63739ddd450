//! The flags of a continue, which `run`, `fork` and `proxy` share.

use std::path::PathBuf;

use crate::cli::args::variable;
use crate::ops::continuing::ContinueRequest;

// Clap would show a doc comment here as help.
#[derive(clap::Args)]
pub(super) struct ContinueArgs {
    /// Go on from the kept steps, which are served from the log: none is paid for or done twice
    ///
    /// The program starts from the top, with its code as it is now. If an effect might be repeated, nothing runs, and the step is named.
    #[arg(id = "continue", long = "continue")]
    is_wanted: bool,
    /// With --continue: give this tool or function the JSON value in FILE as its result
    #[arg(long, value_name = "STEP=FILE", requires = "continue", value_parser = step_and_file)]
    set: Vec<(String, PathBuf)>,
    /// With --set: who sets it [default: $USER]
    #[arg(long, value_name = "NAME", requires = "set")]
    by: Option<String>,
    /// With --continue: let the effects of the steps of this name happen again
    #[arg(long, value_name = "NAME", requires = "continue")]
    allow_repeat: Vec<String>,
    /// With --continue: print what would be served, paid for and repeated, and change nothing
    #[arg(long, requires = "continue")]
    dry_run: bool,
}

impl ContinueArgs {
    /// `None` without `--continue`.
    pub(super) fn request(&self) -> Option<ContinueRequest> {
        let user = || Some(variable("USER").or(variable("LOGNAME"))?.to_string_lossy().into());
        self.is_wanted.then(|| ContinueRequest {
            set: self.set.clone(),
            by: self.by.clone().or_else(user).unwrap_or_else(|| "the user".into()),
            allow_repeat: self.allow_repeat.clone(),
            dry_run: self.dry_run,
        })
    }
}

fn step_and_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(step, file)| !step.is_empty() && !file.is_empty());
    let (step, file) = parts.ok_or("write a step and a file, as in refund=result.json")?;
    Ok((step.to_owned(), file.into()))
}
