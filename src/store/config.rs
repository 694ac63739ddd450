//! A store's settings, in `config.toml`.

use serde::Deserialize;

use super::Store;
use crate::error::{Error, Result};
use crate::event::Masker;

pub(super) const TEMPLATE: &str = "\
# Keep prompts, arguments and outputs when importing, as --content does.
# content = true

# Regular expressions to mask, besides the built-in ones.
# secret_patterns = ['acme-[0-9a-f]{32}']
";

const MAX_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Config {
    /// Whether imports keep content without being asked.
    pub(crate) content: bool,
    pub(crate) masker: Masker,
}

/// A misspelt setting is refused: ignoring one could leave a secret unmasked.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    content: bool,
    secret_patterns: Vec<String>,
}

impl Store {
    pub(crate) fn config(&self) -> Result<Config> {
        let path = self.root.join("config.toml");
        let bytes = self.files.read_small(&path, MAX_BYTES + 1)?.unwrap_or_default();
        parse(&bytes).map_err(|error| {
            error.at(path.display()).hint("the settings are `content` and `secret_patterns`")
        })
    }
}

fn parse(bytes: &[u8]) -> Result<Config> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::refused("the file is past the limit of 64 KiB"));
    }
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let settings: Settings = toml::from_str(&text).map_err(|error| {
        let before = text.get(..error.span().unwrap_or_default().start).unwrap_or_default();
        Error::refused(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
    })?;
    Ok(Config { content: settings.content, masker: Masker::new(&settings.secret_patterns)? })
}
