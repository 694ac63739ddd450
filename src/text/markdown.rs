//! Text from a log, made fit for a page of Markdown.

/// Escapes `text`, so that neither Markdown nor a terminal acts on it, and cuts it to 300
/// characters.
pub(crate) fn as_text(text: &str) -> String {
    as_text_up_to(text, 300)
}

/// Like [`as_text`], with at most `width` characters of `text`.
pub(crate) fn as_text_up_to(text: &str, width: usize) -> String {
    let mut escaped = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(width) {
        match character {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | ':' | '@' | '$' => {
                escaped.extend(['\\', character]);
            }
            '"' | '\'' => escaped.push(character),
            _ if character.is_whitespace() => escaped.push(' '),
            _ if character.is_alphanumeric() => escaped.push(character),
            _ => escaped.extend(character.escape_debug()),
        }
    }
    escaped.extend(characters.next().map(|_| '…'));
    escaped
}
