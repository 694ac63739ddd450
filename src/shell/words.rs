//! The words and redirections of a simple command, as far as its text alone gives them.

use tree_sitter::Node;

/// The characters that make a word a pattern for several files.
pub(crate) const GLOB_MARKS: [char; 4] = ['*', '?', '[', '{'];

/// The part of `script` that `node` stands for.
pub(crate) fn text_of<'s>(node: Node<'_>, script: &'s str) -> &'s str {
    script.get(node.byte_range()).unwrap_or_default()
}

/// The nodes of the name and the arguments of a simple command.
pub(crate) fn word_nodes(command: Node<'_>) -> Vec<Node<'_>> {
    let mut words: Vec<_> = command.child_by_field_name("name").into_iter().collect();
    words.extend(command.children_by_field_name("argument", &mut command.walk()));
    words
}

/// The name and arguments of a simple command. One that is known only when it runs is empty.
pub(crate) fn words_of(command: Node<'_>, script: &str) -> Vec<String> {
    word_nodes(command).into_iter().map(|word| literal(word, script).unwrap_or_default()).collect()
}

/// The value of a word without its quotes. `None` if the shell would expand something in it.
pub(crate) fn literal(word: Node<'_>, script: &str) -> Option<String> {
    let text = text_of(word, script);
    if word.kind() != "raw_string" && text.contains(['$', '`']) {
        return None;
    }
    shlex::split(text).filter(|words| words.len() == 1)?.pop()
}

/// A redirection to or from a file or a descriptor.
pub(crate) struct Redirection<'a> {
    /// Such as `<`, `>>` or `2>&`.
    pub(crate) operator: &'a str,
    pub(crate) target: Node<'a>,
}

impl<'a> Redirection<'a> {
    /// Reads a node of the kind `file_redirect`. `None` if it has no target.
    pub(crate) fn of(node: Node<'a>, script: &'a str) -> Option<Self> {
        let target = node.child_by_field_name("destination")?;
        let operator = script.get(node.start_byte()..target.start_byte())?.trim_end();
        Some(Self { operator, target })
    }

    pub(crate) fn writes(&self) -> bool {
        self.operator.contains('>')
    }

    /// Whether its operator is one that takes a descriptor, as in `2>&1`.
    pub(crate) fn takes_descriptor(&self) -> bool {
        self.operator.ends_with('&')
    }
}
