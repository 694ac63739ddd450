//! The settings that a step gives Git, with `-c`, `git config` or `git remote`.

use crate::analysis::actions::findings::Findings;
use crate::shell::is_among;

/// How many settings of one step are kept. A step with more is `unknown`.
const MAX_SETTINGS: usize = 64;

/// Keeps `setting`, which is `key=value`, for the commands that follow.
pub(super) fn add_setting(setting: String, found: &mut Findings<'_>) {
    match found.git_settings.len() < MAX_SETTINGS {
        true => found.git_settings.push(setting),
        false => found.past_limit(),
    }
}

/// One setting, as in `section.subsection.name=value`.
struct Setting<'a> {
    section: String,
    subsection: &'a str,
    name: String,
    value: &'a str,
}

impl<'a> Setting<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let (key, value) = text.split_once('=').unwrap_or((text, "true"));
        let (section, rest) = key.split_once('.')?;
        let (subsection, name) = rest.rsplit_once('.').unwrap_or(("", rest));
        Some(Self { section: section.to_lowercase(), subsection, name: name.to_lowercase(), value })
    }

    /// Whether it is about `remote`. The usual remote, whose name is empty, may be any.
    fn is_about(&self, remote: &str) -> bool {
        self.section == "remote" && (remote.is_empty() || self.subsection == remote)
    }
}

/// The addresses and proxies to which `settings` may send a use of `remote`.
pub(super) fn addresses_of(remote: &str, settings: &[String]) -> Vec<String> {
    let address = |setting: Setting<'_>| match (setting.section.as_str(), setting.name.as_str()) {
        ("url", "insteadof" | "pushinsteadof") => Some(setting.subsection.to_owned()),
        ("http" | "https", "proxy") => Some(setting.value.to_owned()),
        (_, "proxy" | "pushurl" | "url") if setting.is_about(remote) => {
            Some(setting.value.to_owned())
        }
        _ => None,
    };
    settings.iter().filter_map(|text| Setting::of(text)).filter_map(address).collect()
}

/// Whether `settings` make a push to `remote` a forced one.
pub(super) fn forces_push(remote: &str, settings: &[String]) -> bool {
    let all = settings.iter().filter_map(|text| Setting::of(text));
    all.filter(|setting| setting.is_about(remote)).any(|setting| match setting.name.as_str() {
        "mirror" => !is_among("0 false no off", &setting.value.to_lowercase()),
        "push" => setting.value.starts_with('+'),
        _ => false,
    })
}
