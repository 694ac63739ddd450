//! Finds a text in any letter case, and however each of its characters is escaped.

use std::collections::BTreeSet;
use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use crate::error::{Error, Result};
use crate::event::own::ContentCopied;

/// A shorter text would turn up by chance in almost every item.
const MIN_BYTES: usize = 3;
const MAX_CHARACTERS: usize = 200;
const MAX_PATTERN_BYTES: usize = 64 << 20;

/// The text to erase. It has no `Debug` or `Display`, so that no message or diagnostic can show it.
pub(crate) struct ErasedText {
    text: String,
    in_utf8: Regex,
    /// Also takes a character as its byte in Latin-1, which in UTF-8 would be part of another.
    in_other_bytes: Regex,
    /// In UTF-16 or UTF-32, in either order of bytes.
    in_wide_characters: Regex,
}

impl ErasedText {
    /// Refuses a text that is too short or too long, or that a copy could not be without.
    pub(crate) fn new(text: &str) -> Result<Self> {
        if text.trim().len() < MIN_BYTES || text.chars().count() > MAX_CHARACTERS {
            return Err(Error::usage("the text to erase must have 3 bytes to 200 characters")
                .hint("give the name as it is written in the content"));
        }
        let composed: String = text.nfc().collect();
        let narrow = |with_latin1| {
            let pattern = pattern_of(&composed, |character| spellings_of(character, with_latin1));
            format!("(?i){pattern}")
        };
        let wide = WIDE_ENCODINGS.map(|encode| pattern_of(&composed, |it| literal(&encode(it))));
        let erased = Self {
            text: text.to_owned(),
            in_utf8: compile(&narrow(false))?,
            in_other_bytes: compile(&narrow(true))?,
            in_wide_characters: compile(&wide.join("|"))?,
        };
        if erased.is_in(ContentCopied::MARKER) {
            let marker = ContentCopied::MARKER;
            return Err(Error::usage(format!(
                "the text is part of {marker}, which would replace it"
            ))
            .hint("give more of it, such as the whole name"));
        }
        Ok(erased)
    }

    /// Refuses a name or a reason that holds the text, since both go into the log.
    pub(crate) fn require_absent_from(&self, by: &str, reason: &str) -> Result<()> {
        if self.is_in(by) || self.is_in(reason) {
            return Err(Error::usage(
                "--by and --reason go into the log, so they must not hold the text",
            )
            .hint("name the request by its number"));
        }
        Ok(())
    }

    /// The text as it was given.
    pub(super) fn as_bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }

    pub(crate) fn is_in(&self, text: &str) -> bool {
        self.in_utf8.is_match(text.as_bytes())
    }

    /// Where it stands in `bytes`, in order.
    pub(super) fn places_in(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let pattern =
            if str::from_utf8(bytes).is_ok() { &self.in_utf8 } else { &self.in_other_bytes };
        let place = |found: regex::bytes::Match<'_>| {
            found.start() + backslashes_before_escape(found.as_bytes())..found.end()
        };
        pattern.find_iter(bytes).map(place).collect()
    }

    pub(super) fn is_in_wide_characters(&self, bytes: &[u8]) -> bool {
        self.in_wide_characters.is_match(bytes)
    }
}

/// How many backslashes at the start of a match are not its own, as two are in `\\\u00c9`.
///
/// Each level of JSON doubles a backslash, so an escape's own number is a power of two.
fn backslashes_before_escape(found: &[u8]) -> usize {
    let count = found.iter().take_while(|byte| **byte == b'\\').count();
    let is_unicode_escape = found.get(count) == Some(&b'u') && count > 0;
    if is_unicode_escape { count - (1 << count.trailing_zeros()) } else { 0 }
}

fn compile(pattern: &str) -> Result<Regex> {
    // The cause is dropped, since it would quote the pattern.
    (RegexBuilder::new(pattern).unicode(false).size_limit(MAX_PATTERN_BYTES).build())
        .map_err(|_| Error::usage("the text to erase is too long to search for"))
}

/// The pattern for `text`, given the pattern that `spell` makes for one character.
fn pattern_of(text: &str, spell: impl Fn(char) -> String) -> String {
    let any_form = |character| {
        let forms = forms_of(character).into_iter();
        any_of(forms.map(|form| form.chars().map(&spell).collect()))
    };
    text.chars().map(any_form).collect()
}

/// A character in each letter case, with its accents joined to it and apart, as macOS writes names.
fn forms_of(character: char) -> BTreeSet<String> {
    let (lower, upper) =
        (character.to_lowercase().to_string(), character.to_uppercase().to_string());
    let mut cases = vec![character.to_string(), upper.to_lowercase(), lower, upper];
    // Unicode's default mapping leaves out the Greek final sigma and the Turkish dotted capital.
    match character {
        'Σ' | 'σ' => cases.push("ς".to_owned()),
        'İ' => cases.push("i".to_owned()),
        'i' => cases.push("İ".to_owned()),
        _ => {}
    }
    cases.into_iter().flat_map(|case| [case.nfd().collect(), case]).collect()
}

/// The pattern for one character: as it is, or escaped as in JSON, a URL, HTML, Python or Git.
///
/// It is for use without regard to ASCII case. An escape may have any number of backslashes, since
/// JSON is often kept inside JSON.
fn spellings_of(character: char, with_latin1: bool) -> String {
    let (code, text) = (u32::from(character), character.to_string());
    let each_byte = |spell: fn(u8) -> String| text.bytes().map(spell).collect::<String>();
    let mut spellings = vec![
        text.encode_utf16().map(|unit| format!(r"\\+u{unit:04x}")).collect(),
        format!("&#0*{code};"),
        format!("&#x0*{code:x};"),
        each_byte(|byte| format!("%(?:25)?{byte:02x}")),
    ];
    if character.is_ascii_alphanumeric() {
        spellings.push(text);
        return any_of(spellings);
    }
    spellings.push(each_byte(|byte| format!(r"\\+x{byte:02x}")));
    spellings.push(each_byte(|byte| format!(r"\\+{byte:03o}")));
    spellings.extend(short_escape(character).map(str::to_owned));
    let backslashes = if character.is_ascii() { r"\\*" } else { "" };
    spellings.push(format!("{backslashes}{}", literal(text.as_bytes())));
    if let Ok(byte @ 0x80..) = u8::try_from(code) {
        spellings.push(format!(r"\\+x{byte:02x}"));
        spellings.extend(with_latin1.then(|| literal(&[byte])));
    }
    any_of(spellings)
}

/// The pattern for an escape that does not give the character's number.
fn short_escape(character: char) -> Option<&'static str> {
    Some(match character {
        '\n' => r"\\+n",
        '\r' => r"\\+r",
        '\t' => r"\\+t",
        ' ' => r"\+",
        '&' => "&amp;",
        '\'' => "&apos;",
        '"' => "&quot;",
        '<' => "&lt;",
        '>' => "&gt;",
        _ => return None,
    })
}

/// Each gives the bytes of a character.
const WIDE_ENCODINGS: [fn(char) -> Vec<u8>; 4] = [
    |character| character.to_string().encode_utf16().flat_map(u16::to_le_bytes).collect(),
    |character| character.to_string().encode_utf16().flat_map(u16::to_be_bytes).collect(),
    |character| u32::from(character).to_le_bytes().into(),
    |character| u32::from(character).to_be_bytes().into(),
];

fn literal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!(r"\x{byte:02x}")).collect()
}

fn any_of(patterns: impl IntoIterator<Item = String>) -> String {
    format!("(?:{})", patterns.into_iter().collect::<Vec<_>>().join("|"))
}
