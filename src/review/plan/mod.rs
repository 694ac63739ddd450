//! The TOML file that says what to check, whom to ask, and which jobs to run.

mod agent;
mod check;
mod job;
mod limits;
mod values;

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

pub(crate) use self::agent::{AgentKind, AgentOverrides, AgentSettings};
pub(super) use self::check::{Bounds, BuiltInCheck, Check, ColumnType, UniqueKey};
pub(super) use self::job::{FilePart, Job};
use self::limits::CopySettings;
pub(super) use self::limits::Limits;
pub(super) use self::values::{CommandLine, Timeout};
use crate::checkout::without_root;
use crate::error::{Error, Result};
use crate::event::Command;
use crate::store::{MAX_SETTINGS_BYTES, Store, parse_toml, read_start};

/// A user's `review.toml` or `jobs.toml`.
///
/// A misspelt key is refused: a check that was ignored would let a fault be trusted.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Plan {
    /// What the work is for, which every agent is told.
    pub(super) goal: Option<String>,
    /// The functions that are stages, at any depth.
    pub(super) boundaries: Vec<String>,
    pub(crate) reviewer: AgentSettings,
    repairer: Option<AgentSettings>,
    author: Option<AgentSettings>,
    judge: Option<AgentSettings>,
    pub(crate) limits: Limits,
    pub(super) copy: CopySettings,
    /// The checks for every pipeline. A job has its own besides.
    #[serde(rename = "check")]
    pub(super) checks: Vec<Check>,
    /// Each after those that it needs.
    #[serde(rename = "job")]
    pub(super) jobs: Vec<Job>,
    /// Where its paths start and its commands run.
    #[serde(skip)]
    pub(super) folder: PathBuf,
    /// The folder from which the log names files.
    #[serde(skip)]
    pub(super) project_root: PathBuf,
    /// The file as it was written. Empty if there is none.
    #[serde(skip)]
    pub(super) text: String,
}

impl Plan {
    /// Reads and validates the plan at `path`. With no path, it is a plan that declares nothing.
    pub(crate) fn load(store: &Store, path: Option<&Path>) -> Result<Self> {
        let mut plan = match path {
            Some(path) if !path.exists() => {
                return Err(Error::no_such_file(path));
            }
            Some(path) => Self::read(path).map_err(|error| error.at(path.display()))?,
            None => Self::default(),
        };
        let parent = path.and_then(Path::parent).filter(|parent| !parent.as_os_str().is_empty());
        let folder = parent.unwrap_or(".".as_ref());
        plan.folder = folder.canonicalize().map_err(|cause| Error::io("find", folder, cause))?;
        plan.project_root = store.project()?;
        Ok(plan)
    }

    fn read(path: &Path) -> Result<Self> {
        let bytes = read_start(path, MAX_SETTINGS_BYTES as u64 + 1)
            .map_err(|cause| Error::refused(cause.to_string()).caused_by(cause))?;
        let mut plan: Self = parse_toml(&bytes)
            .map_err(|error| error.hint("docs/review.md and docs/jobs.md list the keys"))?;
        plan.text = crate::text::decode(&bytes).into();
        for check in plan.checks.iter().chain(plan.jobs.iter().flat_map(|job| &job.checks)) {
            check.validate()?;
        }
        job::validate_jobs(&plan.jobs)?;
        job::sort_jobs(&mut plan.jobs)?;
        Ok(plan)
    }

    /// Who writes repairs: `[repairer]`, or else the reviewer.
    pub(super) fn repairer(&self) -> &AgentSettings {
        self.repairer.as_ref().unwrap_or(&self.reviewer)
    }

    /// Who writes a missing script: `[author]`, or else the repairer.
    pub(super) fn author(&self) -> &AgentSettings {
        self.author.as_ref().unwrap_or(self.repairer())
    }

    /// Who scores finished work: `[judge]`, or else the reviewer.
    pub(super) fn judge(&self) -> &AgentSettings {
        self.judge.as_ref().unwrap_or(&self.reviewer)
    }

    /// What the log calls a path that is written in this plan.
    pub(super) fn name_in_log(&self, path: &str) -> String {
        let absolute =
            Path::new(std::path::MAIN_SEPARATOR_STR).join(without_root(&self.folder.join(path)));
        // The log has links resolved, but the end of the path may be a pattern, or not there yet.
        let resolved = absolute.ancestors().find_map(|start| {
            let rest = absolute
                .strip_prefix(start)
                .ok()?
                .components()
                .filter(|part| *part != Component::CurDir);
            Some(start.canonicalize().ok()?.components().chain(rest).collect::<PathBuf>())
        });
        let full = resolved.unwrap_or(absolute);
        full.strip_prefix(&self.project_root).unwrap_or(&full).to_string_lossy().into()
    }

    /// Where a file that the log names is on the disk.
    pub(super) fn path_on_disk(&self, name_in_log: &str) -> PathBuf {
        self.project_root.join(name_in_log)
    }

    /// The job whose command this is.
    pub(super) fn job_of(&self, command: &Command) -> Option<&Job> {
        let own_folder = self.name_in_log(".");
        if command.folder != if own_folder.is_empty() { "." } else { &own_folder } {
            return None;
        }
        // A job that spells the command out comes before one that could fan out to it.
        self.jobs
            .iter()
            .filter(|job| job.could_run(command))
            .min_by_key(|job| job.for_each.is_some())
    }
}
