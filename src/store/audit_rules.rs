//! The `[audit]` table of the settings: the rules that make an action a violation.

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::Deserialize;

use crate::error::{Error, Result, excerpt};
use crate::event::ActionKind;

/// What `~` at the start of a pattern stands for. The transcript may be from any machine.
const HOME_FOLDERS: [&str; 5] = ["/~", "/root", "/home/*", "/Users/*", "/?:/Users/*"];

/// The `[audit]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuditRules {
    /// Kinds of action that must not happen.
    pub(crate) deny: Vec<ActionKind>,
    /// Kinds of action that only a person may allow.
    pub(crate) require_approval: Vec<ActionKind>,
    /// If given, the only hosts and remotes that may be used. `*.example.org` allows those below it.
    pub(crate) allowed_hosts: Option<Vec<String>>,
    /// Places outside the project in which a write breaks no rule about `outside_write`.
    pub(crate) allowed_paths: PathPatterns,
    /// Files that hold secrets, besides the usual ones.
    pub(crate) secret_paths: PathPatterns,
    /// Whether the rules can hold though steps may be missing from a log.
    pub(crate) allow_gaps: bool,
}

impl AuditRules {
    /// Refuses settings that make no sense.
    pub(super) fn checked(self) -> Result<Self> {
        let is_host = |host: &str| {
            let name = host.strip_prefix("*.").unwrap_or(host);
            !name.is_empty() && !name.contains(['/', '*', ' ', '@']) && name.split(':').count() != 2
        };
        match self.allowed_hosts.iter().flatten().find(|host| !is_host(host)) {
            Some(host) => Err(Error::refused(format!(
                "`{}` in audit.allowed_hosts is not a host",
                excerpt(host)
            ))
            .hint("write it as example.org or *.example.org, with no scheme, port or path")),
            None => Ok(self),
        }
    }

    /// Whether there is any rule that an action could break.
    pub(crate) fn has_any(&self) -> bool {
        !self.deny.is_empty() || !self.require_approval.is_empty() || self.allowed_hosts.is_some()
    }

    /// The name of the strictest setting that lists `kind`, if any does.
    pub(crate) fn rule_about(&self, kind: ActionKind) -> Option<&'static str> {
        let lists = [("deny", &self.deny), ("require_approval", &self.require_approval)];
        lists.into_iter().find(|(_, kinds)| kinds.contains(&kind)).map(|(name, _)| name)
    }

    /// Whether `allowed_hosts` has `name`, which is that of a host or a remote.
    pub(crate) fn allows_host(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.allowed_hosts.iter().flatten().map(|host| host.to_lowercase()).any(|allowed| {
            allowed.strip_prefix('*').map_or(allowed == name, |domain| name.ends_with(domain))
        })
    }
}

/// Patterns as in `.gitignore`. One that starts with neither `/` nor `~` matches at any depth.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct PathPatterns {
    matcher: Option<Gitignore>,
    /// The patterns that are not negated. Each starts with `/` or `**/`.
    pub(crate) globs: Vec<String>,
}

impl TryFrom<Vec<String>> for PathPatterns {
    type Error = ignore::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        let mut globs = Vec::new();
        for pattern in &patterns {
            let (negation, pattern) = pattern.split_at(usize::from(pattern.starts_with('!')));
            let pattern = pattern.trim_start_matches("./");
            let lines = match pattern.strip_prefix('~') {
                Some(rest) => HOME_FOLDERS.map(|home| format!("{home}{rest}")).to_vec(),
                None if pattern.starts_with('/') => vec![pattern.to_owned()],
                None => vec![format!("**/{pattern}")],
            };
            for line in lines {
                builder.add_line(None, &format!("{negation}{line}"))?;
                globs.extend(negation.is_empty().then_some(line));
            }
        }
        Ok(Self { matcher: Some(builder.build()?).filter(|_| !patterns.is_empty()), globs })
    }
}

impl PathPatterns {
    pub(crate) fn is_empty(&self) -> bool {
        self.matcher.is_none()
    }

    /// Whether `path`, or a folder that it is in, matches.
    pub(crate) fn matches(&self, path: &str) -> bool {
        let Some(patterns) = &self.matcher else { return false };
        // The library wants a relative path. It may be that of a folder, which the log cannot tell.
        let relative = path.trim_start_matches('/');
        let mut ancestors = std::path::Path::new(relative).ancestors();
        let nearest = ancestors
            .find_map(|path| Some(patterns.matched(path, true)).filter(|it| !it.is_none()));
        nearest.is_some_and(|found| found.is_ignore())
    }
}
