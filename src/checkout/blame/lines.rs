//! Gives each different line a number, so that texts are compared as lists of numbers.

use foldhash::HashMap;

use crate::event::own::ContentCopied;

/// Words that stand alone on lines of any program. A line with no other word tells nothing of who
/// wrote it.
const COMMON_WORDS: [&str; 32] = [
    "begin", "break", "continue", "default", "div", "do", "done", "else", "end", "endif", "err",
    "error", "esac", "except", "false", "fi", "finally", "if", "import", "nil", "none", "null",
    "ok", "pass", "raise", "return", "self", "span", "test", "then", "true", "try",
];

/// A line's exact text, without its line end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct LineId(u32);

impl LineId {
    /// Stands for lines that are not known. It matches nothing, not even itself.
    pub(super) const UNKNOWN: Self = Self(0);
}

/// Stands for [`LineId::UNKNOWN`] in a text. No text file has this line.
pub(super) const UNKNOWN_LINE: &str = "\0";

/// The lines that have been met so far.
pub(super) struct LineTable {
    ids: HashMap<String, LineId>,
    /// The first line that was met with each form of [`without_layout`].
    first_by_form: HashMap<String, LineId>,
    facts: Vec<LineFacts>,
}

struct LineFacts {
    /// Equal for lines that differ only in indentation and alignment.
    form: LineId,
    is_telling: bool,
    has_erased_text: bool,
}

impl Default for LineTable {
    fn default() -> Self {
        let mut table =
            Self { ids: HashMap::default(), first_by_form: HashMap::default(), facts: Vec::new() };
        table.id(UNKNOWN_LINE);
        table
    }
}

impl LineTable {
    pub(super) fn id(&mut self, line: &str) -> LineId {
        if let Some(id) = self.ids.get(line) {
            return *id;
        }
        let id = LineId(self.facts.len() as u32);
        let form = *self.first_by_form.entry(without_layout(line)).or_insert(id);
        let has_erased_text = line.contains(ContentCopied::MARKER);
        self.facts.push(LineFacts { form, is_telling: has_uncommon_word(line), has_erased_text });
        self.ids.insert(line.to_owned(), id);
        id
    }

    pub(super) fn ids(&mut self, text: &str) -> Vec<LineId> {
        text.lines().map(|line| self.id(line)).collect()
    }

    /// A value that is equal for lines which differ only in indentation and alignment.
    pub(super) fn form(&self, line: LineId) -> LineId {
        self.facts[line.0 as usize].form
    }

    pub(super) fn forms(&self, lines: &[LineId]) -> Vec<LineId> {
        lines.iter().map(|line| self.form(*line)).collect()
    }

    pub(super) fn has_erased_text(&self, line: LineId) -> bool {
        self.facts[line.0 as usize].has_erased_text
    }

    /// Whether the line says enough to be known again without its neighbours, as `}` does not.
    pub(super) fn is_telling(&self, line: LineId) -> bool {
        self.facts[line.0 as usize].is_telling
    }
}

/// The line without its indentation, and with one space for each run of spaces outside quotes.
fn without_layout(line: &str) -> String {
    let mut form = String::with_capacity(line.len());
    let (mut open_quote, mut is_escaped) = (None, false);
    for character in line.trim_start_matches('\u{FEFF}').trim().chars() {
        match (open_quote, character) {
            (None, ' ' | '\t') if form.ends_with(' ') => continue,
            (None, '\t') => {
                form.push(' ');
                continue;
            }
            (None, '"' | '\'' | '`') => open_quote = Some(character),
            (Some(quote), _) if quote == character && !is_escaped => open_quote = None,
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;
        form.push(character);
    }
    form
}

fn has_uncommon_word(line: &str) -> bool {
    let is_common = |word: &str| COMMON_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word));
    line.split(|character: char| !character.is_alphanumeric() && character != '_')
        .any(|word| !word.is_empty() && !is_common(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layout_is_ignored_except_inside_quotes() {
        assert_eq!(without_layout("\tname\t  string  // x "), "name string // x");
        assert_eq!(without_layout(r#"a  = "b\"  c"   + d"#), r#"a = "b\"  c" + d"#);
    }

    #[test]
    fn punctuation_and_common_words_tell_nothing() {
        for line in ["", "  }),", "if err != nil {", "} else {", "return None", "</div>"] {
            assert!(!has_uncommon_word(line), "{line}");
        }
        for line in ["x = 1", "return total", "合計"] {
            assert!(has_uncommon_word(line), "{line}");
        }
    }
}
