//! The words of a simple command, as far as its text alone gives them.

use tree_sitter::Node;

/// The name and arguments of a simple command. One that is known only when it runs is empty.
pub(crate) fn words_of(command: Node<'_>, script: &str) -> Vec<String> {
    let mut words: Vec<_> = command.child_by_field_name("name").into_iter().collect();
    words.extend(command.children_by_field_name("argument", &mut command.walk()));
    words.into_iter().map(|word| literal(word, script).unwrap_or_default()).collect()
}

/// The value of a word without its quotes. `None` if the shell would expand something in it.
pub(crate) fn literal(word: Node<'_>, script: &str) -> Option<String> {
    let text = script.get(word.byte_range())?;
    if word.kind() != "raw_string" && text.contains(['$', '`']) {
        return None;
    }
    shlex::split(text).filter(|words| words.len() == 1)?.pop()
}
