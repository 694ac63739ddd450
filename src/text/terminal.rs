//! Makes recorded text safe for a terminal. All of it passes through [`clean`] before it is
//! printed.

use std::borrow::Cow;
use std::fmt::Write;

use super::figures::number;

/// Whether a terminal would act on `character`, or reorder the text around it.
pub(crate) fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of `text`, with every control character spelt out.
pub(crate) fn clean(text: &str) -> Cow<'_, str> {
    clean_except(text, &[])
}

/// Like [`clean`], but leaves the `allowed` characters as they are.
pub(crate) fn clean_except<'a>(text: &'a str, allowed: &[char]) -> Cow<'a, str> {
    let must_escape = |character: char| is_unsafe(character) && !allowed.contains(&character);
    // A fold has no branch, so it checks many bytes at once.
    let is_plain_ascii = text.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte));
    if is_plain_ascii || !text.contains(must_escape) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::new();
    for character in text.chars() {
        let _ = match character {
            _ if !must_escape(character) => shown.write_char(character),
            '\n' | '\r' | '\t' => write!(shown, "{}", character.escape_default()),
            '\0'..='\x7f' => write!(shown, "\\x{:02x}", u32::from(character)),
            _ => write!(shown, "{}", character.escape_unicode()),
        };
    }
    Cow::Owned(shown)
}

/// The first `width` characters of `text`, cleaned, with an ellipsis if there were more.
pub(crate) fn clip(text: &str, width: usize) -> String {
    match text.char_indices().nth(width) {
        Some((cut, _)) => format!("{}…", clean(&text[..cut])),
        None => clean(text).into(),
    }
}

/// The start of `text` on one line, with each run of white space as one space. It is not cleaned.
pub(crate) fn one_line(text: &str, width: usize) -> String {
    let spaced = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    let mut characters = spaced.skip(1);
    let mut line: String = characters.by_ref().take(width).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}

/// Up to `limit` names, and how many more there are.
pub(crate) fn listed<'a>(names: impl ExactSizeIterator<Item = &'a String>, limit: usize) -> String {
    let more = names.len().saturating_sub(limit) as u64;
    let mut shown: Vec<_> = names.take(limit).map(|name| clip(name, 60)).collect();
    shown.extend((more > 0).then(|| format!("{} more", number(more))));
    shown.join(", ")
}

/// Quotes `word`, if need be, so that a shell reads it back as it is.
pub(crate) fn shell_word(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(
            clean("a\x1b[2J\r\n\x07\x7f\u{9b}\u{202e}é"),
            r"a\x1b[2J\r\n\x07\x7f\u{9b}\u{202e}é"
        );
        assert_eq!(clean_except("a\tb\x08", &['\t']), "a\tb\\x08");
        assert_eq!(clip("ééé\x1b", 2), "éé…");
    }
}
