//! What a search looks for, and the words around a place where it is found.

use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, Result};

/// The most characters in a pattern.
const MAX_PATTERN: usize = 2000;
/// How many bytes of its line are shown on each side of a match.
const CONTEXT_BYTES: usize = 80;
/// How many bytes of a match are shown.
const MATCH_BYTES: usize = 200;

/// How to read the text of a pattern.
#[derive(Clone, Copy, Default)]
pub(crate) struct PatternOptions {
    pub(crate) is_regex: bool,
    pub(crate) is_case_sensitive: bool,
}

/// Text or a regular expression, ready to be searched for.
pub(crate) struct Pattern(Regex);

/// The first match in a text, with some of its line on each side. An ellipsis marks a cut.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Excerpt {
    pub(crate) before: String,
    pub(crate) matched: String,
    pub(crate) after: String,
}

impl Pattern {
    /// In a regular expression, `^` and `$` match at each line.
    pub(crate) fn new(text: &str, options: PatternOptions) -> Result<Self> {
        if text.chars().count() > MAX_PATTERN {
            return Err(Error::usage(format!("a search is limited to {MAX_PATTERN} characters")));
        }
        let source = if options.is_regex { text.to_owned() } else { regex::escape(text) };
        let built = RegexBuilder::new(&source)
            .case_insensitive(!options.is_case_sensitive)
            .multi_line(true)
            .crlf(true)
            .build();
        built.map(Self).map_err(|cause| {
            // The message draws the pattern over several lines, and gives the reason on the last.
            let message = cause.to_string();
            let reason = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::usage(format!("the regular expression cannot be used: {reason}"))
                .hint("without --regex, the text is searched for as it is")
        })
    }

    pub(super) fn first_in(&self, text: &[u8]) -> Option<Excerpt> {
        let found = self.0.find(text)?;
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let near_before = &text[found.start().saturating_sub(CONTEXT_BYTES)..found.start()];
        let before = near_before.rsplit(is_line_end).next().unwrap_or_default();
        let near_after = &text[found.end()..text.len().min(found.end() + CONTEXT_BYTES)];
        let after = near_after.split(is_line_end).next().unwrap_or_default();
        let matched = &found.as_bytes()[..found.len().min(MATCH_BYTES)];
        let mark = |is_cut: bool| if is_cut { "…" } else { "" };
        let is_cut_before =
            text[..found.start() - before.len()].last().is_some_and(|byte| !is_line_end(byte));
        let is_cut_after =
            text.get(found.end() + after.len()).is_some_and(|byte| !is_line_end(byte));
        Some(Excerpt {
            before: format!("{}{}", mark(is_cut_before), whole_characters(before).trim_start()),
            matched: format!("{}{}", whole_characters(matched), mark(matched.len() < found.len())),
            after: format!("{}{}", whole_characters(after).trim_end(), mark(is_cut_after)),
        })
    }
}

/// A stretch of text, without any character that its ends cut in two.
fn whole_characters(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| chunk.valid()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(pattern: &str, is_regex: bool, text: &str) -> Option<String> {
        let pattern = Pattern::new(pattern, PatternOptions { is_regex, ..<_>::default() }).unwrap();
        let Excerpt { before, matched, after } = pattern.first_in(text.as_bytes())?;
        Some(format!("{before}[{matched}]{after}"))
    }

    #[test]
    fn an_excerpt_keeps_to_its_line_and_to_whole_characters() {
        assert_eq!(shown("ÜBER", false, "a\r\n  ist über uns\r\nb").unwrap(), "ist [über] uns");
        let long = format!("{0}x{0}", "€".repeat(40));
        assert_eq!(shown("x", false, &long).unwrap(), format!("…{0}[x]{0}…", "€".repeat(26)));
        assert_eq!(shown("a.c", false, "abc"), None);
        assert_eq!(shown("^a.c$", true, "x\r\nabc\r\n").unwrap(), "[abc]");
    }
}
