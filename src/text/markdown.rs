//! Text from a log, made fit for a page of Markdown.

/// So that neither Markdown nor a terminal acts on a name from the log.
pub(crate) fn as_text(text: &str) -> String {
    let mut plain = String::new();
    let mut long = text.chars();
    for character in long.by_ref().take(300) {
        match character {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | ':' | '@' | '$' => {
                plain.extend(['\\', character]);
            }
            '"' | '\'' => plain.push(character),
            _ if character.is_whitespace() => plain.push(' '),
            _ if character.is_alphanumeric() => plain.push(character),
            _ => plain.extend(character.escape_debug()),
        }
    }
    plain.extend(long.next().map(|_| '…'));
    plain
}
