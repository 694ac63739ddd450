//! Looks for the text in one item, and makes the copy that has a marker in its place.

use std::io::Read;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde::de::IgnoredAny;

use super::spellings::ErasedText;
use crate::event::MAX_CONTENT_BYTES;
use crate::event::own::ContentCopied;
use crate::text::decode_if_valid;

const MARKER: &[u8] = ContentCopied::MARKER.as_bytes();
/// A shorter run of the letters of base64 is not decoded.
const MIN_BASE64_LETTERS: usize = 12;
/// A run of this many that does not decode to text is taken for an image or another file.
const MIN_ENCODED_FILE_LETTERS: usize = 1000;

/// What an item has of the text.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::governance::erasure) enum Examined {
    /// It does not hold the text.
    Clean,
    /// The text was not found, but part of the item is binary, and could hold it in another form.
    PartlyReadable,
    /// It holds the text, and these are its bytes without it.
    Copy { bytes: Vec<u8>, is_partly_readable: bool },
    /// It holds the text, and to take that out would break it.
    NotCopyable,
}

/// Looks for `text` in an item's `bytes`.
pub(in crate::governance::erasure) fn examine(text: &ErasedText, bytes: &[u8]) -> Examined {
    let Some(unpacked) = decompressed(bytes) else { return examine_uncompressed(text, bytes) };
    // The header of a gzip file can hold a name.
    match (examine_binary(text, bytes), examine_uncompressed(text, &unpacked)) {
        (Examined::NotCopyable, _) | (_, Examined::Copy { .. } | Examined::NotCopyable) => {
            Examined::NotCopyable
        }
        _ if unpacked.len() == MAX_CONTENT_BYTES => Examined::PartlyReadable,
        (_, inner) => inner,
    }
}

/// Up to 128 MiB of what a gzip or zstd file holds. `None` for anything else.
fn decompressed(bytes: &[u8]) -> Option<Vec<u8>> {
    let reader: Box<dyn Read> = match bytes {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(bytes).ok()?),
        _ => return None,
    };
    let mut unpacked = Vec::new();
    reader.take(MAX_CONTENT_BYTES as u64).read_to_end(&mut unpacked).ok().map(|_| unpacked)
}

fn examine_uncompressed(text: &ErasedText, bytes: &[u8]) -> Examined {
    let encode: Option<fn(u16) -> [u8; 2]> = match bytes {
        [0xff, 0xfe, ..] => Some(u16::to_le_bytes),
        [0xfe, 0xff, ..] => Some(u16::to_be_bytes),
        _ => None,
    };
    let utf16 = encode.and_then(|encode| Some((encode, decode_if_valid(bytes)?)));
    match utf16.filter(|(_, decoded)| !decoded.contains('\0')) {
        // Bytes of another kind can start with the same mark.
        Some((encode, decoded)) => match examine_text(text, decoded.as_bytes()) {
            Examined::Copy { bytes: copy, is_partly_readable } => {
                let marked = format!("\u{feff}{}", String::from_utf8_lossy(&copy));
                let bytes = marked.encode_utf16().flat_map(encode).collect();
                Examined::Copy { bytes, is_partly_readable }
            }
            _ if !text.places_in(bytes).is_empty() => Examined::NotCopyable,
            other => other,
        },
        None if memchr::memchr(0, bytes).is_some() => examine_binary(text, bytes),
        None => examine_text(text, bytes),
    }
}

/// A binary item gets no copy, since lengths and checksums in it would no longer hold.
fn examine_binary(text: &ErasedText, bytes: &[u8]) -> Examined {
    match text.places_in(bytes).is_empty() && !text.is_in_wide_characters(bytes) {
        true => Examined::PartlyReadable,
        false => Examined::NotCopyable,
    }
}

fn examine_text(text: &ErasedText, bytes: &[u8]) -> Examined {
    let mut places = text.places_in(bytes);
    let mut is_partly_readable = false;
    let mut decoded = Vec::new();
    for run in base64_runs(bytes) {
        decoded.clear();
        let is_base64 =
            BASE64_STANDARD_NO_PAD.decode_vec(&bytes[run.clone()], &mut decoded).is_ok();
        match is_base64.then(|| str::from_utf8(&decoded).ok()).flatten() {
            Some(decoded) => places.extend(text.is_in(decoded).then_some(run)),
            None => is_partly_readable |= run.len() >= MIN_ENCODED_FILE_LETTERS,
        }
    }
    if places.is_empty() {
        return if is_partly_readable { Examined::PartlyReadable } else { Examined::Clean };
    }
    places.sort_by_key(|place| place.start);
    let was_json = is_json(bytes);
    let copy =
        if was_json { json_with_markers(bytes, &places) } else { with_markers(bytes, &places) };
    // A marker and the bytes beside it could spell the text again.
    let is_sound = copy.len() <= MAX_CONTENT_BYTES
        && text.places_in(&copy).is_empty()
        && (!was_json || is_json(&copy));
    if is_sound {
        Examined::Copy { bytes: copy, is_partly_readable }
    } else {
        Examined::NotCopyable
    }
}

/// The stretches of `bytes` that could be base64, without their padding.
fn base64_runs(bytes: &[u8]) -> Vec<Range<usize>> {
    const IS_LETTER: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
            byte += 1;
        }
        table
    };
    let is_letter = |byte: &u8| IS_LETTER[usize::from(*byte)];
    let (mut runs, mut start) = (Vec::new(), 0);
    // No run starts before the last other byte of a window, so most bytes are skipped.
    while let Some(window) = bytes.get(start..start + MIN_BASE64_LETTERS) {
        if let Some(other) = window.iter().rposition(|byte| !is_letter(byte)) {
            start += other + 1;
            continue;
        }
        let end = start + bytes[start..].iter().take_while(|byte| is_letter(byte)).count();
        // The letter after a backslash belongs to an escape such as `\n`.
        start += bytes[..start].iter().rev().take_while(|byte| **byte == b'\\').count() % 2;
        runs.extend((end - start >= MIN_BASE64_LETTERS).then_some(start..end));
        start = end;
    }
    runs
}

/// Whether `bytes` are JSON, or lines of it. A bare number or word counts as plain text.
fn is_json(bytes: &[u8]) -> bool {
    matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'[' | b'"'))
        && serde_json::Deserializer::from_slice(bytes)
            .into_iter::<IgnoredAny>()
            .all(|it| it.is_ok())
}

/// `bytes` with a marker for each of `places`, which are in order and may overlap.
fn with_markers(bytes: &[u8], places: &[Range<usize>]) -> Vec<u8> {
    let (mut copy, mut copied) = (Vec::with_capacity(bytes.len()), 0);
    for place in places {
        if place.start >= copied {
            copy.extend_from_slice(&bytes[copied..place.start]);
            copy.extend_from_slice(MARKER);
        }
        copied = copied.max(place.end);
    }
    copy.extend_from_slice(&bytes[copied..]);
    copy
}

/// Like [`with_markers`], for valid JSON. An escape goes whole or not at all, and so does a number,
/// whose marker becomes a string.
fn json_with_markers(json: &[u8], places: &[Range<usize>]) -> Vec<u8> {
    let mut copy = Vec::with_capacity(json.len());
    let (mut at, mut is_in_string, mut replaced_until) = (0, false, 0);
    let mut places = places.iter().peekable();
    while at < json.len() {
        let end = (at + token_len(&json[at..], is_in_string)).min(json.len());
        let is_replaced_already = at < replaced_until;
        while let Some(place) = places.next_if(|place| place.start < end) {
            replaced_until = replaced_until.max(place.end);
        }
        if at >= replaced_until {
            copy.extend_from_slice(&json[at..end]);
        } else if !is_replaced_already {
            let quote: &[u8] = if is_in_string { b"" } else { b"\"" };
            copy.extend([quote, MARKER, quote].concat());
        }
        is_in_string ^= json[at] == b'"';
        at = end;
    }
    copy
}

/// The length of the escape, number or word that `json` starts with, or else 1.
fn token_len(json: &[u8], is_in_string: bool) -> usize {
    match json {
        // A character past U+FFFF is two escapes.
        [
            b'\\',
            b'u',
            b'd' | b'D',
            b'8' | b'9' | b'a' | b'b' | b'A' | b'B',
            _,
            _,
            b'\\',
            b'u',
            ..,
        ] => 12,
        [b'\\', b'u', ..] => 6,
        [b'\\', ..] => 2,
        _ if is_in_string => 1,
        _ => {
            let is_bare = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
            json.iter().take_while(is_bare).count().max(1)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn examined(text: &str, bytes: &[u8]) -> Examined {
        examine(&ErasedText::new(text).unwrap(), bytes)
    }

    fn copy(bytes: impl Into<Vec<u8>>) -> Examined {
        Examined::Copy { bytes: bytes.into(), is_partly_readable: false }
    }

    #[test]
    fn every_spelling_gives_way_to_the_marker() {
        for (text, item, expected) in [
            ("personxq", "/home/Personxq/a PERSONXQ", "/home/#/a #"),
            ("Zoë", "ZOË zoe\u{308} zoe", "# # zoe"),
            ("zoe\u{308}", r#"["Zo\u00EB","\u005ao\u00cb","zoe\u0308"]"#, r##"["#","#","#"]"##),
            ("zoë", r#"{"a":"{\"b\":\"zo\\u00eb\"}"}"#, r##"{"a":"{\"b\":\"#\"}"}"##),
            ("zoë", r"zo%C3%AB zo&#235; zo\303\253 zo\xc3\xab zo\xeb", "# # # # #"),
            ("émile", r#"["C:\\\u00c9mile\\a"]"#, r##"["C:\\#\\a"]"##),
            ("Ann O'Lee", r"Ann\ O\'Lee ann+o%27lee Ann O&apos;Lee", "# # #"),
            (r"corp\ann", r#"["CORP\\ann"]"#, r##"["#"]"##),
            ("a/ann", r#"["a\/ann"]"#, r##"["#"]"##),
            ("𠮷田", r#"["\ud842\udfb7\u7530"]"#, r##"["#"]"##),
            ("Weiß", "WEISS", "#"),
            ("ΝΊΚΟΣ", "Νίκος", "#"),
            ("nelson", r#"["a\nelson","C:\\nelson"]"#, r##"["a#","C:\\#"]"##),
            ("555123", r#"{"n":-15551234.5,"s":"555123"}"#, r##"{"n":"#","s":"#"}"##),
            ("555123", "555123", "#"),
            ("ann", "{\"a\":\"annann\"}\n{\"b\":\"ann\"}", "{\"a\":\"##\"}\n{\"b\":\"#\"}"),
            ("personxq", r#"["x\naGVsbG8gcGVyc29ueHEh y"]"#, r#"["x\n# y"]"#),
        ] {
            let expected = expected.replace('#', ContentCopied::MARKER);
            assert_eq!(examined(text, item.as_bytes()), copy(expected), "{item}");
        }
    }

    #[test]
    fn text_in_another_encoding_keeps_that_encoding() {
        assert_eq!(examined("zoë", b"caf\xe9 Zo\xeb"), copy(b"caf\xe9 _ERASED_"));
        assert_eq!(examined("zoë", "zo날".as_bytes()), Examined::Clean);
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        assert_eq!(examined("zoë", &utf16("\u{feff}a Zoë")), copy(utf16("\u{feff}a _ERASED_")));
    }

    #[test]
    fn what_a_marker_would_break_gets_no_copy() {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        gzip.write_all("ann ".repeat(50).as_bytes()).unwrap();
        let (gzip, zstd) = (gzip.finish().unwrap(), zstd::bulk::compress(b"ann", 1).unwrap());
        for item in [&b"\0\x03Ann"[..], b"A\0n\0n\0", b"a\0\0\0n\0\0\0n\0\0\0", &gzip, &zstd] {
            assert_eq!(examined("ann", item), Examined::NotCopyable, "{item:?}");
        }
        assert_eq!(examined("bob", &gzip), Examined::Clean);
        assert_eq!(examined(r#"a":1"#, br#"{"a":1}"#), Examined::NotCopyable);
        assert_eq!(examined("d_x", b"d_xx"), Examined::NotCopyable);
    }

    #[test]
    fn binary_and_encoded_files_are_not_called_clean() {
        assert_eq!(examined("ann", b"PK\x03\x04\0\0"), Examined::PartlyReadable);
        assert_eq!(examined("ann", "/9j/".repeat(300).as_bytes()), Examined::PartlyReadable);
    }

    #[test]
    fn a_text_that_cannot_be_erased_is_refused() {
        for text in ["", "ab", "  a  ", "rase", &"x".repeat(201)] {
            assert!(ErasedText::new(text).is_err(), "{text}");
        }
        assert!(ErasedText::new(&"ǖ'".repeat(100)).is_ok());
    }
}
