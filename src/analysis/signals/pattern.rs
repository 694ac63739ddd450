//! A built-in regular expression, written as a list of alternatives.

use std::sync::OnceLock;

use regex::Regex;

/// Matches where any of its alternatives does. It is compiled when it is first used.
pub(super) struct Pattern {
    /// What stands before each alternative, such as flags or an anchor.
    prefix: &'static str,
    alternatives: &'static [&'static str],
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub(super) const fn new(prefix: &'static str, alternatives: &'static [&'static str]) -> Self {
        Self { prefix, alternatives, compiled: OnceLock::new() }
    }

    /// Alternatives that start at the start of a word, and match in any case.
    pub(super) const fn words(alternatives: &'static [&'static str]) -> Self {
        Self::new(r"(?i)\b", alternatives)
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    /// What follows the first match in `text`.
    pub(super) fn text_after<'a>(&self, text: &'a str) -> Option<&'a str> {
        Some(&text[self.regex()?.find(text)?.end()..])
    }

    fn regex(&self) -> Option<&Regex> {
        let compile = || {
            // With Unicode's word boundaries, text that is not all ASCII is searched far more slowly.
            let source = format!("{}(?:{})", self.prefix, self.alternatives.join("|"))
                .replace(r"\b", r"(?-u:\b)")
                .replace(r"\w", "[0-9A-Za-z_]")
                .replace(r"\d", "[0-9]");
            let regex = Regex::new(&source);
            debug_assert!(regex.is_ok(), "{regex:?}");
            regex.ok()
        };
        self.compiled.get_or_init(compile).as_ref()
    }
}
