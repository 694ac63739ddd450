//! Values that several tables of a plan share: times and command lines.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A length of time, written as seconds or as a text such as `90s` or `5m`.
#[derive(Clone, Copy)]
pub(in crate::review) struct Timeout(Duration);

impl Timeout {
    pub(in crate::review) fn duration(self) -> Duration {
        self.0
    }
}

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        let time = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => humantime::parse_duration(&text).ok(),
            toml::Value::Integer(seconds) => seconds.try_into().ok().map(Duration::from_secs),
            other => other.as_float().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        };
        let time = time.filter(|time| !time.is_zero() && *time <= YEAR).map(Self);
        time.ok_or_else(|| {
            de::Error::custom("expected a time such as '90s' or '5m', of at most a year")
        })
    }
}

/// A program and its arguments, written as a list, or as one text that is split as a shell would.
/// No shell runs it.
#[derive(Clone, Debug)]
pub(in crate::review) struct CommandLine {
    pub(in crate::review) program: String,
    pub(in crate::review) args: Vec<String>,
}

impl CommandLine {
    /// The command whose program is the first of `words`, if there is one.
    pub(super) fn from_words(words: Vec<String>) -> Option<Self> {
        let mut words = words.into_iter();
        Some(Self { program: words.next()?, args: words.collect() })
    }

    /// The program, and then its arguments.
    pub(in crate::review) fn words(&self) -> impl Iterator<Item = &str> {
        [&self.program].into_iter().chain(&self.args).map(String::as_str)
    }

    /// A process that runs in `folder`, where a program that is named by a path is found too.
    pub(in crate::review) fn to_process(&self, folder: &Path) -> Command {
        let is_path = Path::new(&self.program).components().count() > 1;
        let mut command =
            Command::new(if is_path { folder.join(&self.program) } else { (&self.program).into() });
        command.args(&self.args).current_dir(folder);
        command
    }
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let words = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(line) => shlex::split(&line),
            other => other.try_into().ok(),
        };
        let command =
            words.and_then(Self::from_words).filter(|command| !command.program.is_empty());
        command.ok_or_else(|| de::Error::custom("expected a command, as a text or a list of texts"))
    }
}

/// As `[program, [args]]`. That text goes into the digest of a check, which logs hold.
impl Serialize for CommandLine {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.program, &self.args).serialize(serializer)
    }
}
