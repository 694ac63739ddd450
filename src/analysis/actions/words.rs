//! Expands the words of a script as far as its own text allows.
//!
//! A part that is known only when the script runs is left in the word, starting with `$`.

use tree_sitter::Node;

use super::script::{CommandInputs, MAX_COST, ScriptReader, named_children};
use crate::shell::text_of;

/// How many words one pair of braces may give.
const MAX_ALTERNATIVES: usize = 64;

impl ScriptReader<'_, '_> {
    /// The words that `node` becomes: several for `"$@"`, braces, or a variable with spaces in it.
    pub(super) fn words(&mut self, node: Node<'_>, script: &str) -> Vec<String> {
        if let ("\"$@\"" | "$@" | "$*", Some(all)) =
            (text_of(node, script), &self.variables.arguments)
        {
            self.cost += all.iter().map(|word| word.len() + 1).sum::<usize>();
            return if self.cost > MAX_COST { Vec::new() } else { all.clone() };
        }
        let word = self.word(node, script);
        let in_braces =
            word.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
        match (node.kind(), in_braces) {
            ("simple_expansion" | "expansion" | "command_substitution", _)
                if !word.contains('$') =>
            {
                word.split_whitespace().map(Into::into).collect()
            }
            ("concatenation", Some((start, (list, end))))
                if (2..=MAX_ALTERNATIVES).contains(&list.split(',').count())
                    && !text_of(node, script).contains(['"', '\'']) =>
            {
                list.split(',').map(|middle| format!("{start}{middle}{end}")).collect()
            }
            _ => vec![word],
        }
    }

    /// The text of a word without its quotes. The commands that are substituted in it are classed.
    pub(super) fn word(&mut self, node: Node<'_>, script: &str) -> String {
        let word = self.within_limits(0, |this| this.expanded(node, script));
        self.cost += word.len();
        word
    }

    fn expanded(&mut self, node: Node<'_>, script: &str) -> String {
        let text = text_of(node, script);
        match node.kind() {
            "word" | "number" => without_escapes(text, |_| true),
            "raw_string" => text.trim_matches('\'').to_owned(),
            "ansi_c_string" => without_escapes(&text.replace("\\n", "\n"), |next| next == '\'')
                .trim_start_matches('$')
                .trim_matches('\'')
                .to_owned(),
            "concatenation" => {
                let parts: Vec<_> = node.children(&mut node.walk()).collect();
                parts.into_iter().map(|part| self.word(part, script)).collect()
            }
            "string" => self.quoted(node, script),
            "simple_expansion" | "expansion" => {
                self.sequence(node, script, CommandInputs::default());
                let name = text.trim_start().trim_start_matches('$').trim_matches(['{', '}']);
                // The default in `${NAME:-default}` does not count if the value is known.
                let name = name.split(":-").next().unwrap_or_default();
                let value = self.variables.get(name, self.found.folder.as_deref());
                value.unwrap_or_else(|| text.trim_start().to_owned())
            }
            "command_substitution" => {
                match self.statement(node, script, CommandInputs::default()) {
                    Some(printed) => printed.trim_end().to_owned(),
                    None => "$OUTPUT".to_owned(),
                }
            }
            "process_substitution" => {
                self.statement(node, script, CommandInputs::default());
                "/dev/fd/63".to_owned()
            }
            _ => {
                self.sequence(node, script, CommandInputs::default());
                text.to_owned()
            }
        }
    }

    /// The text of a string in double quotes.
    fn quoted(&mut self, node: Node<'_>, script: &str) -> String {
        let plain = |start: usize, end: usize| {
            without_escapes(script.get(start..end).unwrap_or_default(), |next| {
                "\"$\\`\n".contains(next)
            })
        };
        let (mut text, mut start) = (String::new(), node.start_byte() + 1);
        for part in named_children(node).into_iter().filter(|part| part.kind() != "string_content")
        {
            // The parser counts the space before an expansion as part of it.
            let part_start = part.end_byte() - text_of(part, script).trim_start().len();
            text += &plain(start, part_start);
            text += &self.word(part, script);
            start = part.end_byte();
        }
        text + &plain(start, node.end_byte().saturating_sub(1))
    }
}

/// `text` without each backslash that stands before a character which `is_escaped`.
fn without_escapes(text: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut characters = text.chars().peekable();
    let mut plain = String::new();
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| character == '\\' && is_escaped(*next));
        plain.extend(escaped.or(Some(character)).filter(|_| escaped != Some('\n')));
    }
    plain
}
