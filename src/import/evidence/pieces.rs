//! The pieces of a text by which it can be known again: names, numbers, phrases and unusual words.
//!
//! A piece is reduced to a fingerprint, which is equal however a model is likely to write it out: in
//! JSON or not, in another letter case, or for a number, with separators.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;

use super::common_words::is_common;

/// How many words in a row make a phrase.
const PHRASE_WORDS: usize = 6;
/// How many of the last words are kept. A power of two makes the ring quick.
const RING_WORDS: usize = PHRASE_WORDS.next_power_of_two();
/// How many make one in a short text, where there is less to choose from.
const SHORT_PHRASE_WORDS: usize = 4;
/// One phrase in this many is a piece. A copy of some length is still likely to hold one.
const PHRASE_SAMPLING: u64 = 4;
/// A longer word is encoded data.
const MAX_WORD_BYTES: usize = 200;
/// A hash is often cut to this many digits.
const SHORT_HASH_DIGITS: usize = 7;

/// Flags for the kinds of byte. Those of a word's bytes, joined, say which tests it can be spared.
const LOWER: u8 = 1;
const UPPER: u8 = 2;
const DIGIT: u8 = 4;
const UNDERSCORE: u8 = 8;
/// Words that stand either side of one, as in `pay-7.internal:48213`, make one name. A comma joins
/// only thousands.
const JOINER: u8 = 16;
const NOT_ASCII: u8 = 32;
const BACKSLASH: u8 = 64;
const ASCII_WORD: u8 = LOWER | UPPER | DIGIT | UNDERSCORE;

/// The flag of `byte`, or 0.
#[inline(always)]
fn kind_of(byte: u8) -> u8 {
    const KINDS: [u8; 256] = {
        let (mut kinds, mut byte) = ([NOT_ASCII; 256], 0_u8);
        while byte < 128 {
            kinds[byte as usize] = match byte {
                b'a'..=b'z' => LOWER,
                b'A'..=b'Z' => UPPER,
                b'0'..=b'9' => DIGIT,
                b'_' => UNDERSCORE,
                b'.' | b'-' | b':' | b'@' | b',' => JOINER,
                b'\\' => BACKSLASH,
                _ => 0,
            };
            byte += 1;
        }
        kinds
    };
    KINDS[usize::from(byte)]
}

/// Numbers the texts from 1, in the order that they were given.
pub(super) type TextNumber = u32;

/// What sort of text a piece is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PieceKind {
    /// A number under 10, which says something only right after a short text gave it.
    Digit,
    /// A number under 1,000, or a year, which says something only soon after.
    SmallNumber,
    /// A plain word, of which the same is true.
    Word,
    /// A few words in a row, of which the same is true.
    ShortPhrase,
    /// An identifier, a file's name, an address or the like.
    Name,
    Number,
    Phrase,
}

impl PieceKind {
    /// Whether it is as likely to come back by chance, unless its source is short and recent.
    pub(super) fn is_weak(self) -> bool {
        self < Self::Name
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Digit | Self::SmallNumber | Self::Number)
    }
}

/// A piece of a text.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub(super) fingerprint: u64,
    pub(super) kind: PieceKind,
    /// Where it is in the text.
    pub(super) range: Range<usize>,
}

/// How a text is to be read.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// Whether to give the weak pieces too.
    pub(super) weak_pieces: bool,
    /// Whether the text is a tool's arguments, whose names say nothing.
    pub(super) is_arguments: bool,
    /// Whether to give each number also as it might be rounded.
    pub(super) roundings: bool,
}

/// The fingerprint of `text` as a whole.
#[inline]
pub(super) fn fingerprint(text: &[u8]) -> u64 {
    FixedState::default().hash_one(text)
}

/// Gives `take` each piece of `text`, in order.
pub(super) fn for_each_piece(text: &[u8], reading: Reading, take: impl FnMut(Piece)) {
    let mut reader = PieceReader {
        text,
        reading,
        take,
        recent_words: [(0, 0); _],
        word_count: 0,
        last_folder: usize::MAX / 2..usize::MAX / 2,
    };
    let mut at = 0;
    let may_matter = |byte: &u8| kind_of(*byte) & !JOINER != 0;
    while let Some(skipped) = text.get(at..).and_then(|rest| rest.iter().position(may_matter)) {
        at += skipped;
        at = match text[at] {
            // In JSON, the letter after a backslash stands for a space.
            b'\\' if matches!(text.get(at + 1), Some(b'n' | b't' | b'r' | b'\\')) => at + 2,
            _ if is_word_at(text, at) => reader.read_run(at),
            _ => at + 1,
        };
    }
}

/// Whether the byte at `at` is part of a word. Arrows, dashes and box drawing are not.
#[inline(always)]
fn is_word_at(text: &[u8], at: usize) -> bool {
    const SYMBOLS_START: u8 = 0xe2;
    match text.get(at) {
        Some(byte) if byte.is_ascii() => kind_of(*byte) & ASCII_WORD != 0,
        Some(_) => !text[at.saturating_sub(2)..=at].contains(&SYMBOLS_START),
        None => false,
    }
}

/// Whether `words` are two that start with capitals, as the name of a person or a firm does.
fn is_proper_name(words: &[u8]) -> bool {
    let is_capitalized = |word: &[u8]| {
        word.split_first().is_some_and(|(first, rest)| {
            first.is_ascii_uppercase() && rest.len() >= 3 && rest.iter().all(u8::is_ascii_lowercase)
        })
    };
    let mut words = words.split(|byte| *byte == b' ');
    words.clone().all(is_capitalized)
        && words.any(|word| word.len() >= 5 && !is_common(&word.to_ascii_lowercase()))
}

/// Goes through one text.
struct PieceReader<'a, F> {
    text: &'a [u8],
    reading: Reading,
    take: F,
    /// The fingerprint and the start of each of the last words, as a ring.
    recent_words: [(u64, usize); RING_WORDS],
    word_count: usize,
    /// The last word that had a slash after it.
    last_folder: Range<usize>,
}

impl<F: FnMut(Piece)> PieceReader<'_, F> {
    #[inline]
    fn give(&mut self, kind: PieceKind, fingerprint: u64, range: Range<usize>) {
        if self.reading.weak_pieces || !kind.is_weak() {
            (self.take)(Piece { fingerprint, kind, range });
        }
    }

    /// Reads the words from `start` that are joined with no space. Returns where they end.
    fn read_run(&mut self, start: usize) -> usize {
        let text = self.text;
        let is_digit_at = |at: usize| text.get(at).is_some_and(u8::is_ascii_digit);
        let is_thousands_at = |at: usize| {
            text[at] == b','
                && is_digit_at(at - 1)
                && (1..=4).all(|n| is_digit_at(at + n) == (n < 4))
        };
        let goes_on_at = |at: usize| {
            is_word_at(text, at)
                || (is_word_at(text, at + 1)
                    && (text[at] != b',' || is_thousands_at(at))
                    && text[at].is_ascii())
        };
        let (mut end, mut kinds) = (start, 0);
        while let Some(kind) = text.get(end).copied().map(kind_of)
            && (kind & ASCII_WORD != 0 || (kind & (JOINER | NOT_ASCII) != 0 && goes_on_at(end)))
        {
            kinds |= kind;
            end += 1;
        }
        let (run, rest) = (&text[start..end], &text[end..]);
        let is_argument_name = self.reading.is_arguments && rest.starts_with(b"\":");
        // The folders of a path are much the same in every call. An address or a number is no folder.
        let is_folder = rest.starts_with(b"/")
            && !run.iter().any(|byte| b".:".contains(byte))
            && kinds != DIGIT;
        if kinds & NOT_ASCII != 0 {
            self.read_unspaced_script(start..end);
        }
        if !is_folder && self.last_folder.end + 1 == start {
            self.read_path_end(self.last_folder.start..end);
        }
        if is_folder {
            self.last_folder = start..end;
        }
        if run.len() > MAX_WORD_BYTES
            || run.starts_with(b"masked:")
            || is_argument_name
            || is_folder
            || (kinds == DIGIT && self.is_line_number(start..end))
        {
            return end;
        }
        if kinds & JOINER == 0 && kinds != DIGIT {
            self.read_word(start..end, kinds);
        } else if !self.read_number(start..end) {
            self.read_joined_words(start..end);
        }
        end
    }

    /// Gives the last two parts of a path such as `api/me`, unless the file's name will do.
    fn read_path_end(&mut self, range: Range<usize>) {
        let path = &self.text[range.clone()];
        if path.len() >= 6
            && !path.contains(&b'.')
            && !path.to_ascii_lowercase().split(|it| *it == b'/').all(is_common)
        {
            self.give(PieceKind::Name, fingerprint(path), range);
        }
    }

    /// Gives every few characters in a row of Chinese or Japanese, which put no space between words.
    fn read_unspaced_script(&mut self, run: Range<usize>) {
        const CHARACTER_BYTES: usize = 3;
        let text = self.text;
        for (kind, characters) in [(PieceKind::Word, 4), (PieceKind::Phrase, 12)] {
            for (start, window) in
                (run.start..).zip(text[run.clone()].windows(characters * CHARACTER_BYTES))
            {
                if window.iter().step_by(CHARACTER_BYTES).all(|first| (0xe3..=0xe9).contains(first))
                {
                    self.give(kind, fingerprint(window), start..start + window.len());
                }
            }
        }
    }

    /// Whether these digits are the number that a tool has put before a line of a file.
    fn is_line_number(&self, run: Range<usize>) -> bool {
        let after = &self.text[run.end..];
        (after.starts_with(b"\t") || after.starts_with("→".as_bytes()))
            && self.text[..run.start]
                .iter()
                .rfind(|byte| **byte != b' ')
                .is_none_or(|byte| *byte == b'\n')
    }

    fn read_joined_words(&mut self, run: Range<usize>) {
        let whole = &self.text[run.clone()];
        let mut start = run.start;
        for word in whole.split(|byte| kind_of(*byte) == JOINER) {
            // The short numbers in a date or a version mean nothing by themselves.
            let is_fragment = || word.len() < 4 && whole.iter().any(|byte| b".-".contains(byte));
            let kinds = word.iter().fold(0, |kinds, byte| kinds | kind_of(*byte));
            if kinds != DIGIT || is_fragment() || !self.read_number(start..start + word.len()) {
                self.read_word(start..start + word.len(), kinds);
            }
            start += word.len() + 1;
        }
        // A search gives a file as `name.py:12:text`, and a later call only as `name.py`.
        self.give_joined_name(run.clone());
        if whole.contains(&b':') {
            let mut start = run.start;
            for part in whole.split(|byte| *byte == b':') {
                self.give_joined_name(start..start + part.len());
                start += part.len() + 1;
            }
        }
    }

    fn give_joined_name(&mut self, range: Range<usize>) {
        let name = &self.text[range.clone()];
        if name.len() >= 5 && name.iter().any(|byte| kind_of(*byte) == JOINER && *byte != b',') {
            self.give(PieceKind::Name, fingerprint(name), range);
        }
    }

    /// Reads one word, whose bytes are of these `kinds`.
    fn read_word(&mut self, range: Range<usize>, kinds: u8) {
        let word = &self.text[range.clone()];
        let mut lowered;
        let lower = if kinds & UPPER == 0 {
            word
        } else {
            lowered = [0; MAX_WORD_BYTES];
            lowered.iter_mut().zip(word).for_each(|(to, from)| *to = from.to_ascii_lowercase());
            &lowered[..word.len()]
        };
        let print = fingerprint(lower);
        let has_inner_capital = || {
            kinds & UPPER != 0
                && word
                    .array_windows()
                    .any(|[a, b]| a.is_ascii_lowercase() && b.is_ascii_uppercase())
        };
        if word.len() > SHORT_HASH_DIGITS && word.iter().all(u8::is_ascii_hexdigit) {
            let start = range.start..range.start + SHORT_HASH_DIGITS;
            self.give(PieceKind::Name, fingerprint(&lower[..SHORT_HASH_DIGITS]), start);
        }
        if word.len() >= 5 {
            if kinds & (DIGIT | UNDERSCORE) != 0 || has_inner_capital() {
                self.give(PieceKind::Name, print, range.clone());
            } else if self.reading.weak_pieces && !is_common(lower) {
                self.give(PieceKind::Word, print, range.clone());
            }
        }
        self.recent_words[self.word_count % RING_WORDS] = (print, range.start);
        self.word_count += 1;
        if kinds == UPPER | LOWER
            && word.len() >= 4
            && word[0].is_ascii_uppercase()
            && let Some((print, start)) = self.last_words(2)
            && is_proper_name(&self.text[start..range.end])
        {
            self.give(PieceKind::Name, print, start..range.end);
        }
        if let Some((print, start)) = self.last_words(PHRASE_WORDS)
            && (print >> 32) % PHRASE_SAMPLING == 0
        {
            self.give(PieceKind::Phrase, print, start..range.end);
        }
        if self.reading.weak_pieces
            && let Some((print, start)) = self.last_words(SHORT_PHRASE_WORDS)
        {
            self.give(PieceKind::ShortPhrase, print, start..range.end);
        }
    }

    /// The fingerprint of the last `count` words, and where they start.
    #[inline(always)]
    fn last_words(&self, count: usize) -> Option<(u64, usize)> {
        let first = self.word_count.checked_sub(count)?;
        let words = (0..count).map(|index| self.recent_words[(first + index) % RING_WORDS].0);
        let print = words.fold(0, |print: u64, word| print.rotate_left(7) ^ word);
        Some((print, self.recent_words[first % RING_WORDS].1))
    }

    /// Reads the text in `range` if it is a number, and says whether it was.
    fn read_number(&mut self, range: Range<usize>) -> bool {
        let written = &self.text[range.clone()];
        if !written.iter().all(|byte| byte.is_ascii_digit() || b".,".contains(byte))
            || written.iter().filter(|byte| **byte == b'.').count() > 1
        {
            return false;
        }
        let mut plain = String::from_utf8_lossy(written);
        if written.contains(&b',') {
            plain.to_mut().retain(|character| character != ',');
        }
        self.give_number(&plain, range.clone());
        if self.reading.roundings
            && plain.contains('.')
            && let Ok(value) = plain.parse::<f64>()
        {
            let as_percent = (value < 1.0).then_some(value * 100.0);
            for value in [value].into_iter().chain(as_percent).filter(|value| *value > 0.0) {
                for places in usize::from(value < 10.0)..=3 {
                    self.give_number(&format!("{value:.places$}"), range.clone());
                }
            }
        }
        true
    }

    fn give_number(&mut self, number: &str, range: Range<usize>) {
        let number = match number.contains('.') {
            true => number.trim_end_matches('0').trim_end_matches('.'),
            false => number,
        };
        let significant = number.trim_matches(['0', '.']).len();
        let is_year = number.len() == 4 && (number.starts_with("19") || number.starts_with("20"));
        let is_fraction = significant == 3 && number.starts_with("0.");
        let kind = match significant {
            _ if number.len() == 1 => PieceKind::Digit,
            _ if is_fraction => PieceKind::Number,
            4.. if !is_year || number.contains('.') => PieceKind::Number,
            _ => PieceKind::SmallNumber,
        };
        if !["", "0", "1"].contains(&number) {
            self.give(kind, fingerprint(number.as_bytes()), range);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text of each piece of `later`, other than a phrase, that `earlier` has too.
    fn shared<'a>(earlier: &str, later: &'a str) -> Vec<&'a str> {
        let reading = Reading { weak_pieces: true, is_arguments: false, roundings: true };
        let (mut known, mut found) = (Vec::new(), Vec::new());
        for_each_piece(earlier.as_bytes(), reading, |piece| known.push(piece.fingerprint));
        let reading = Reading { is_arguments: true, roundings: false, ..reading };
        for_each_piece(later.as_bytes(), reading, |piece| {
            found.extend(known.contains(&piece.fingerprint).then(|| &later[piece.range]));
        });
        found
    }

    #[test]
    fn a_piece_is_known_again_as_a_model_would_write_it() {
        assert_eq!(shared("sum 1234567.50", "It is $1,234,567.5."), ["1,234,567.5"]);
        assert_eq!(shared("accuracy=0.87349", "87.3% right, or 0.87"), ["87.3", "0.87"]);
        assert_eq!(shared("a\nload_rows", r#"{"code":"a\nload_rows()"}"#), ["load_rows"]);
        assert_eq!(shared("src/tax.py:12:x", "/home/p/src/tax.py"), ["tax.py"]);
        assert_eq!(shared("winner: ZANZIBAR", "→Zanzibar won"), ["Zanzibar"]);
        assert_eq!(shared("at 9fceb02d0ae5", "git show 9fceb02"), ["9fceb02"]);
        assert!(shared("on db-7:5432", "postgres://db-7:5432/x").contains(&"db-7:5432"));
        assert_eq!(shared("担当：佐藤健太", "佐藤健太さん"), ["佐藤健太"]);
        assert_eq!(shared("by 2027-03-19", "DUE:2027-03-19"), ["2027", "2027-03-19"]);
        assert_eq!(shared("GET /api/me", "fetch('/api/me')"), ["api/me"]);
        assert!(shared("| Zorblat Foods |", "for Zorblat Foods.").contains(&"Zorblat Foods"));
        assert_eq!(shared("it rose in the north", "so it rose in the east"), ["it rose in the"]);
    }

    #[test]
    fn every_piece_of_any_bytes_lies_inside_them() {
        let parts = ["a/", "Zorb ", "1", ",234", ".", ":", "\\", "\"", "→", "佐", "\t", "-", " "];
        let mut rng = crate::testing::SeededRng(0);
        for _ in 0..5000 {
            let mut text: Vec<_> =
                (0..12).flat_map(|_| parts[rng.below(parts.len())].bytes()).collect();
            text.remove(rng.below(text.len()));
            let reading = Reading { weak_pieces: true, is_arguments: true, roundings: true };
            for_each_piece(&text, reading, |piece| assert!(!text[piece.range].is_empty()));
        }
    }

    #[test]
    fn what_any_text_might_hold_is_no_piece() {
        assert!(shared("File created successfully", "created it successfully").is_empty());
        assert!(shared("[masked:credential]", "key=[masked:credential]").is_empty());
        assert!(shared("v0.4.2 of 2024-10-14", "4 or 14").is_empty());
        assert!(shared("    17→a\n    18\tb", "17 or 18").is_empty());
        assert!(shared("file_path /my_project/a", r#"{"file_path":"/my_project/b"}"#).is_empty());
    }
}
