//! Finds the SEARCH/REPLACE blocks in which a model asks for edits.

use std::ops::RangeInclusive;

use crate::import::formats::conversation::Replacement;

/// How a client reads the lines that mark out a block.
pub(in crate::import::formats) struct BlockSyntax {
    /// How many times a marker repeats its character.
    pub(in crate::import::formats) lengths: RangeInclusive<usize>,
    /// Whether a second row of `=` ends the block. Otherwise it is part of the new text.
    pub(in crate::import::formats) ends_at_divider: bool,
}

/// One complete block.
pub(in crate::import::formats) struct SearchReplace {
    /// The index of its first line.
    pub(in crate::import::formats) line: usize,
    pub(in crate::import::formats) old: String,
    pub(in crate::import::formats) new: String,
}

impl BlockSyntax {
    /// The complete blocks in `lines`, which have no line ends.
    pub(in crate::import::formats) fn blocks(&self, lines: &[&str]) -> Vec<SearchReplace> {
        let is_divider = |line: &str| self.is_marker(line, &['='], "");
        let is_end = |line: &str| {
            self.is_marker(line, &['>', '+'], " REPLACE")
                || (self.ends_at_divider && is_divider(line))
        };
        let text = |lines: &[&str]| lines.iter().flat_map(|line| [*line, "\n"]).collect();
        let mut blocks = Vec::new();
        let mut rest = lines.iter().enumerate();
        let mut find = |is_wanted: &dyn Fn(&str) -> bool| {
            rest.find(|(_, line)| is_wanted(line)).map(|(index, _)| index)
        };
        while let Some(line) = find(&|line| self.is_marker(line, &['<', '-'], " SEARCH"))
            && let Some(divider) = find(&is_divider)
            && let Some(end) = find(&is_end)
        {
            let (old, new) = (text(&lines[line + 1..divider]), text(&lines[divider + 1..end]));
            blocks.push(SearchReplace { line, old, new });
        }
        blocks
    }

    /// Whether `line` is a row of one of `characters`, and then `word`.
    fn is_marker(&self, line: &str, characters: &[char], word: &str) -> bool {
        let line = line.trim();
        let rest = line.trim_start_matches(characters);
        self.lengths.contains(&(line.len() - rest.len()))
            && rest.strip_suffix('>').unwrap_or(rest) == word
    }
}

impl SearchReplace {
    pub(in crate::import::formats) fn to_replacement(&self) -> Replacement {
        Replacement { old: self.old.clone(), new: self.new.clone(), is_for_all: false }
    }
}
