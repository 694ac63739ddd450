//! A store's settings, in `config.toml`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, de};

use super::audit_rules::AuditRules;
use super::disk::Files;
use super::prices::PriceSettings;
use super::thresholds::IndicatorThresholds;
use crate::error::{Error, Result};
use crate::event::{MAX_CONTENT_BYTES, Masker, Policy};
use crate::text::decode;

/// The `config.toml` of a new store: every setting, commented out.
pub(super) const TEMPLATE: &str = "\
# Keep prompts, arguments and outputs when importing, as --content does.
# content = true

# Regular expressions to mask, besides the built-in ones.
# secret_patterns = ['acme-[0-9a-f]{32}']

# Sign each session when it ends, and each archive. A relative path starts at the store's parent.
# signing_key = '/etc/agentlog/audit.key'

# Whose verdicts can make a step trusted: public keys, and names that need no signature.
# [policy]
# judges = ['checks']
# forbid_self_trust = true

[retention]
# Content cannot be erased while an event that names it is younger than this.
# keep_for = '180d'

[run]
# A larger value or file is hashed but not stored. At most 128M.
# max_value_size = '64M'

# After this many calls of a function, or rounds of a loop, the rest are not steps of their own.
# max_calls = 100

# Libraries that keep no state between calls, so that a step which uses them can be reused.
# stateless_libraries = ['shapely']

# Tools that a continue may run again unasked, and tools that it must take to have effects.
# read_only_tools = ['search']
# tools_with_effects = ['refund']

[indicators]
# A value past a bound is in that band. A target may be a range. These suit short, unattended runs.
# agent_success_rate = { target = 90, warning = 80, critical = 60 }
# tools_per_agent = { target = [10, 20], warning = 30, critical = 50 }
# iterations = { target = [1, 2], warning = 2, critical = 4 }
# tokens = { target = 100_000, warning = 150_000, critical = 200_000 }
# minutes = { target = 15, warning = 30, critical = 60 }

# Make `agentlog audit` exit with 1 for these actions.
# [audit]
# deny = ['force_push', 'sudo']
# require_approval = ['push', 'secret']
# allowed_hosts = ['*.github.com', 'origin']
# allowed_paths = ['/tmp']
# secret_paths = ['config/prod/*.yaml']
# allow_gaps = false

# Dollars for a million tokens, to add to the built-in prices or replace them from a day on.
# [prices]
# aliases = { prod-chat = 'gpt-5.4' }
# [[prices.models]]
# names = ['house-model']
# from = 2026-06-01
# input = 3
# output = 15
# cache_read = 0.3
";

/// The largest file of settings.
pub(crate) const MAX_SETTINGS_BYTES: usize = 64 << 10;

/// A store's settings, checked and ready for use. [`TEMPLATE`] explains each.
#[derive(Default)]
pub(crate) struct Config {
    /// Whether imports keep content without being asked.
    pub(crate) content: bool,
    pub(crate) masker: Masker,
    pub(crate) run: RunSettings,
    pub(crate) indicators: IndicatorThresholds,
    pub(crate) audit: AuditRules,
    pub(crate) prices: PriceSettings,
    pub(crate) signing_key: Option<PathBuf>,
    pub(crate) policy: Option<Policy>,
    pub(crate) keep_for: Option<Duration>,
}

/// The `[run]` table: limits on what the recorder keeps, and what it cannot see for itself.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunSettings {
    #[serde(deserialize_with = "value_size")]
    pub(crate) max_value_size: u64,
    pub(crate) max_calls: NonZeroU32,
    pub(crate) stateless_libraries: Vec<String>,
    /// Whether a step that read the clock or entropy may be reused, as a recording.
    pub(crate) reuse_clock_and_entropy: bool,
    pub(crate) read_only_tools: Vec<String>,
    pub(crate) tools_with_effects: Vec<String>,
}

impl Default for RunSettings {
    fn default() -> Self {
        let max_calls = const { NonZeroU32::new(100).unwrap() };
        Self {
            max_value_size: 64 << 20,
            max_calls,
            stateless_libraries: Vec::new(),
            reuse_clock_and_entropy: true,
            read_only_tools: Vec::new(),
            tools_with_effects: Vec::new(),
        }
    }
}

/// Parses a count of bytes, in which K, M, G and T are powers of 1024.
pub(crate) fn parse_size(text: &str) -> Result<u64> {
    let digits = text.trim_end_matches(|unit: char| unit.is_ascii_alphabetic());
    let unit = text[digits.len()..].to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|known| *known == unit.trim_end_matches(['I', 'B']));
    let bytes = digits
        .trim()
        .parse::<u64>()
        .ok()
        .zip(power)
        .and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes.ok_or_else(|| Error::usage("write a size such as 500M or 20G"))
}

/// Reads `max_value_size`, which is a number or a size with a unit.
fn value_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let size = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => parse_size(&text).ok(),
        other => other.as_integer().and_then(|bytes| bytes.try_into().ok()),
    };
    let size = size.filter(|size| *size <= MAX_CONTENT_BYTES as u64);
    size.ok_or_else(|| de::Error::custom("expected a size such as '64M', of at most 128M"))
}

/// `config.toml` as it is written. A misspelt setting is refused, since ignoring one could leave a
/// secret unmasked.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    content: bool,
    secret_patterns: Vec<String>,
    run: RunSettings,
    indicators: IndicatorThresholds,
    audit: AuditRules,
    prices: PriceSettings,
    signing_key: Option<PathBuf>,
    policy: Option<Policy>,
    retention: RetentionSettings,
}

/// The `[retention]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RetentionSettings {
    keep_for: Option<String>,
}

/// Parses a file of settings, in any encoding that an editor may have saved it in.
pub(crate) fn parse_toml<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    if bytes.len() > MAX_SETTINGS_BYTES {
        return Err(Error::refused("the file is past the limit of 64 KiB"));
    }
    let text = decode(bytes);
    toml::from_str(&text).map_err(|error| {
        let before = text.get(..error.span().unwrap_or_default().start).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        Error::refused(format!("line {line}: {}", error.message())).caused_by(error)
    })
}

impl Config {
    /// Reads and checks the file at `path`. An absent file gives the defaults.
    pub(super) fn read(files: &Files, path: &Path) -> Result<Self> {
        read_with(files, path, parse)
    }

    /// Reads and checks only the policy.
    pub(super) fn read_policy(files: &Files, path: &Path) -> Result<Option<Policy>> {
        read_with(files, path, |bytes| {
            parse_toml::<ConfigFile>(bytes)?.policy.map(Policy::checked).transpose()
        })
    }
}

/// Gives `parse` the bytes of the file, and adds the path and a hint to its error.
fn read_with<T>(files: &Files, path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let bytes = files.read_small(path, MAX_SETTINGS_BYTES + 1)?.unwrap_or_default();
    parse(&bytes).map_err(|error| {
        error.at(path.display()).hint(
            "the settings are `content`, `secret_patterns`, `signing_key`, and the tables \
             [policy], [retention], [run], [indicators], [audit] and [prices]; a new store's config.toml shows each",
        )
    })
}

fn parse(bytes: &[u8]) -> Result<Config> {
    let settings: ConfigFile = parse_toml(bytes)?;
    let keep_for =
        settings.retention.keep_for.as_deref().map(humantime::parse_duration).transpose();
    Ok(Config {
        content: settings.content,
        masker: Masker::new(&settings.secret_patterns)?,
        run: settings.run,
        indicators: settings.indicators.checked()?,
        audit: settings.audit.checked()?,
        prices: settings.prices.checked()?,
        signing_key: settings.signing_key,
        policy: settings.policy.map(Policy::checked).transpose()?,
        keep_for: keep_for.map_err(|cause| {
            Error::refused(format!("retention.keep_for: {cause}")).caused_by(cause)
        })?,
    })
}
