//! The TOML file that says what to check, whom to ask, and which jobs to run.

use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use super::agents::AgentSettings;
use super::checks::Check;
use super::jobs::Job;
use crate::checkout::contained;
use crate::error::{Error, Result};
use crate::event::Command;
use crate::store::{MAX_SETTINGS_BYTES, Store, parse_size, parse_toml};

/// A misspelt key is refused: a check that was ignored would let a fault be trusted.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Plan {
    pub(super) goal: Option<String>,
    pub(super) boundaries: Vec<String>,
    pub(crate) reviewer: AgentSettings,
    pub(super) repairer: Option<AgentSettings>,
    pub(super) author: Option<AgentSettings>,
    pub(super) judge: Option<AgentSettings>,
    pub(crate) limits: Limits,
    pub(super) copy: CopySettings,
    #[serde(rename = "check")]
    pub(super) checks: Vec<Check>,
    #[serde(rename = "job")]
    pub(super) jobs: Vec<Job>,
    /// Where its paths start and its commands run.
    #[serde(skip)]
    pub(super) folder: PathBuf,
    /// The folder from which the log names files.
    #[serde(skip)]
    pub(super) root: PathBuf,
    #[serde(skip)]
    pub(super) text: String,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) tokens: u64,
    pub(crate) repairs: usize,
    pub(super) attempts: usize,
    pub(super) rounds: u32,
    pub(super) receipt_retries: u32,
    pub(super) unit_nodes: NonZeroUsize,
    pub(super) unit_edges: NonZeroUsize,
    pub(super) section_units: NonZeroUsize,
    pub(super) section_nodes: NonZeroUsize,
    pub(super) section_edges: NonZeroUsize,
    pub(super) section_tokens: NonZeroUsize,
    pub(super) overlap: usize,
    pub(super) inline_characters: usize,
    pub(super) run_timeout: Option<Timeout>,
}

impl Default for Limits {
    fn default() -> Self {
        let at_least_one = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            tokens: 2_000_000,
            repairs: 6,
            attempts: 2,
            rounds: 3,
            receipt_retries: 2,
            unit_nodes: at_least_one(256),
            unit_edges: at_least_one(512),
            section_units: at_least_one(8),
            section_nodes: at_least_one(300),
            section_edges: at_least_one(600),
            section_tokens: at_least_one(100_000),
            overlap: 1,
            inline_characters: 4000,
            run_timeout: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CopySettings {
    /// What a copy holds besides the working folder.
    pub(super) include: Vec<PathBuf>,
    /// Folders that a copy links to, and does not hold.
    pub(super) share: Vec<PathBuf>,
    #[serde(deserialize_with = "size")]
    pub(super) max_size: u64,
}

impl Default for CopySettings {
    fn default() -> Self {
        Self { include: Vec::new(), share: Vec::new(), max_size: 2 << 30 }
    }
}

fn size<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    parse_size(&String::deserialize(from)?).map_err(de::Error::custom)
}

/// Seconds, or a text such as `90s` or `5m`.
#[derive(Clone, Copy)]
pub(super) struct Timeout(pub(super) Duration);

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        let time = match toml::Value::deserialize(from)? {
            toml::Value::String(text) => humantime::parse_duration(&text).ok(),
            toml::Value::Integer(seconds) => seconds.try_into().ok().map(Duration::from_secs),
            other => other.as_float().and_then(|it| Duration::try_from_secs_f64(it).ok()),
        };
        let time = time.filter(|it| !it.is_zero() && *it <= YEAR).map(Self);
        time.ok_or_else(|| {
            de::Error::custom("expected a time such as '90s' or '5m', of at most a year")
        })
    }
}

/// A program and its arguments: a list, or one text that is split as a shell would, and no more.
#[derive(Clone, Debug, serde::Serialize)]
pub(super) struct Words(pub(super) String, pub(super) Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let words: Option<Vec<String>> = match toml::Value::deserialize(from)? {
            toml::Value::String(line) => shlex::split(&line),
            other => other.try_into().ok(),
        };
        let mut words = words.unwrap_or_default().into_iter();
        let first = words.next().filter(|it| !it.is_empty());
        let first = first
            .ok_or_else(|| de::Error::custom("expected a command, as a text or a list of texts"))?;
        Ok(Self(first, words.collect()))
    }
}

impl Words {
    /// To be run in `folder`, where a program that is named by a path is found too.
    pub(super) fn command(&self, folder: &Path) -> std::process::Command {
        let is_path = Path::new(&self.0).components().count() > 1;
        let mut command = std::process::Command::new(if is_path {
            folder.join(&self.0)
        } else {
            self.0.as_str().into()
        });
        command.args(&self.1).current_dir(folder);
        command
    }
}

impl Plan {
    /// With no file, a plan that declares nothing.
    pub(crate) fn load(store: &Store, path: Option<&Path>) -> Result<Self> {
        let mut plan = path.map_or_else(
            || Ok(Self::default()),
            |path| Self::read(path).map_err(|it| it.at(path.display())),
        )?;
        let folder = path
            .and_then(Path::parent)
            .filter(|it| !it.as_os_str().is_empty())
            .unwrap_or(".".as_ref());
        plan.folder = folder.canonicalize().map_err(|cause| Error::io("find", folder, cause))?;
        plan.root = store.project()?;
        Ok(plan)
    }

    fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read =
            |file: std::fs::File| file.take(MAX_SETTINGS_BYTES as u64 + 1).read_to_end(&mut bytes);
        std::fs::File::open(path)
            .and_then(read)
            .map_err(|cause| Error::refused(cause.to_string()))?;
        let mut plan: Self = parse_toml(&bytes)
            .map_err(|it| it.hint("docs/review.md and docs/jobs.md list the keys"))?;
        plan.text = crate::text::decode(&bytes).into();
        plan.all_checks().try_for_each(Check::validate)?;
        Job::put_in_order(&mut plan.jobs)?;
        Ok(plan)
    }

    pub(super) fn all_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().chain(self.jobs.iter().flat_map(|job| &job.checks))
    }

    /// What the log calls a path of this plan.
    pub(super) fn name_of(&self, path: &str) -> String {
        let written =
            Path::new(std::path::MAIN_SEPARATOR_STR).join(contained(&self.folder.join(path)));
        // The log has links resolved, but the end of the path may be a pattern, or not there yet.
        let resolved = written.ancestors().find_map(|start| {
            let rest = written
                .strip_prefix(start)
                .ok()?
                .components()
                .filter(|it| *it != Component::CurDir);
            Some(start.canonicalize().ok()?.components().chain(rest).collect::<PathBuf>())
        });
        let full = resolved.unwrap_or(written);
        full.strip_prefix(&self.root).unwrap_or(&full).to_string_lossy().into()
    }

    /// The job whose command this is.
    pub(super) fn job_of(&self, command: &Command) -> Option<&Job> {
        let here = self.name_of(".");
        let is_here = command.folder == if here.is_empty() { "." } else { &here };
        let mut jobs = self.jobs.iter().filter(|job| is_here && job.could_run(command));
        // A job that spells the command out comes before one that could fan out to it.
        jobs.clone().find(|job| job.for_each.is_none()).or_else(|| jobs.next())
    }
}
