//! Checks and reads canonical JSON (RFC 8785) in place, without building a tree.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use serde_json::Value;

use super::limits::{MAX_DEPTH, MAX_SAFE_INTEGER};

/// One value in canonical form. Accessors give `None`, or nothing, for a value of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Json<'a>(pub(super) &'a str);

impl<'a> Json<'a> {
    /// The JSON text itself; a string keeps its quotes.
    pub(crate) fn text(self) -> &'a str {
        self.0
    }

    /// The value of a string, which is borrowed unless it has escapes.
    #[inline]
    pub(crate) fn as_str(self) -> Option<Cow<'a, str>> {
        let [b'"', .., b'"'] = self.0.as_bytes() else { return None };
        let inner = &self.0[1..self.0.len() - 1];
        if memchr::memchr(b'\\', inner.as_bytes()).is_some() {
            serde_json::from_str(self.0).ok().map(Cow::Owned)
        } else {
            Some(Cow::Borrowed(inner))
        }
    }

    pub(crate) fn as_bool(self) -> Option<bool> {
        self.0.parse().ok()
    }

    pub(crate) fn as_f64(self) -> Option<f64> {
        self.0.parse().ok()
    }

    pub(crate) fn as_u64(self) -> Option<u64> {
        self.0.parse().ok()
    }

    pub(crate) fn is_true(self) -> bool {
        self.0 == "true"
    }

    pub(crate) fn is_null(self) -> bool {
        self.0 == "null"
    }

    #[inline]
    pub(crate) fn is_object(self) -> bool {
        self.opens_with(b'{')
    }

    #[inline]
    pub(crate) fn is_array(self) -> bool {
        self.opens_with(b'[')
    }

    #[inline]
    fn opens_with(self, bracket: u8) -> bool {
        self.0.as_bytes().first() == Some(&bracket)
    }

    /// The items of an array.
    pub(crate) fn items(self) -> impl Iterator<Item = Json<'a>> {
        Items(self.inside(b'['))
    }

    /// Members in stored order. Keys keep their escapes, so compare them with plain names only.
    pub(crate) fn members(self) -> impl Iterator<Item = (&'a str, Json<'a>)> {
        Members(Entries(self.inside(b'{')))
    }

    /// Like [`Json::members`], with the range of this object's text that each value takes up.
    pub(super) fn member_spans(self) -> impl Iterator<Item = (&'a str, Json<'a>, Range<usize>)> {
        // Before each value stand a brace or a comma, the key in its quotes, and a colon.
        const PUNCTUATION: usize = r#","":"#.len();
        let mut end = 0;
        self.members().map(move |(key, value)| {
            let start = end + key.len() + PUNCTUATION;
            end = start + value.0.len();
            (key, value, start..end)
        })
    }

    /// Members in stored order, with each key as a JSON string.
    pub(crate) fn entries(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        Entries(self.inside(b'{'))
    }

    /// The text after the opening `bracket`. It is empty if the value starts otherwise.
    #[inline]
    fn inside(self, bracket: u8) -> &'a str {
        if self.opens_with(bracket) { &self.0[1..] } else { "" }
    }

    /// The value as a tree.
    ///
    /// Containers are built here, because `serde_json::from_str` gives the key that marks its
    /// `RawValue` a meaning of its own.
    pub(crate) fn to_value(self) -> Value {
        if self.is_object() {
            let member = |(key, value): (Self, Self)| Some((key.as_str()?, value.to_value()));
            self.entries().filter_map(member).collect()
        } else if self.is_array() {
            self.items().map(Self::to_value).collect()
        } else {
            serde_json::from_str(self.0).unwrap_or_default()
        }
    }

    /// The value of the member `name`, found by a walk of the object as far as its place in the order.
    pub(crate) fn get(self, name: &str) -> Option<Json<'a>> {
        let mut rest = self.inside(b'{');
        loop {
            let key = take_value(&mut rest)?.0.as_bytes();
            let key = key.get(1..key.len() - 1)?;
            if key.first().is_some_and(u8::is_ascii_lowercase)
                && key.first() > name.as_bytes().first()
            {
                return None;
            }
            let value = take_value(&mut rest)?;
            if key == name.as_bytes() {
                return Some(value);
            }
        }
    }

    pub(crate) fn get_str(self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name)?.as_str()
    }
}

/// What is left of an array.
///
/// This and the next two are types of their own, and not `iter::from_fn`, so that they can be inlined.
struct Items<'a>(&'a str);

/// What is left of an object, with each key as a JSON string.
struct Entries<'a>(&'a str);

/// What is left of an object, with each key without its quotes.
struct Members<'a>(Entries<'a>);

impl<'a> Iterator for Items<'a> {
    type Item = Json<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        take_value(&mut self.0)
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = (Json<'a>, Json<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some((take_value(&mut self.0)?, take_value(&mut self.0)?))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Json<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = self.0.next()?;
        Some((key.0.get(1..key.0.len() - 1)?, value))
    }
}

/// Takes the leading value and the separator after it.
#[inline(always)]
fn take_value<'a>(rest: &mut &'a str) -> Option<Json<'a>> {
    let bytes = rest.as_bytes();
    let end = match *bytes.first()? {
        b']' | b'}' => return None,
        b'"' => skip_string(bytes, 0)?,
        b'[' | b'{' => skip_container(bytes)?,
        _ => bytes.iter().position(|byte| matches!(byte, b',' | b']' | b'}'))?,
    };
    let value = Json(rest.get(..end)?);
    *rest = rest.get(end + 1..)?;
    Some(value)
}

/// The offset just after the string that starts at `start`.
#[inline(always)]
fn skip_string(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at = skip_plain(bytes, at);
        match *bytes.get(at)? {
            b'"' => return Some(at + 1),
            _ => at += 2,
        }
    }
}

/// The length of the object or array that `bytes` starts with.
fn skip_container(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match *bytes.get(at)? {
            b'"' => at = skip_string(bytes, at)? - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth <= 1 => return Some(at + 1),
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// The first quote, backslash or control character at or after `at`, eight bytes at a time.
#[inline]
pub(super) fn skip_plain(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the top bit of the first byte of `word` that is below `limit`, and of no earlier one.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let found = below(word, 0x20)
            | below(word ^ (ONES * u64::from(b'"')), 1)
            | below(word ^ (ONES * u64::from(b'\\')), 1);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|&byte| byte >= 0x20 && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

/// Orders two canonical JSON strings, quotes included, by their UTF-16 code units.
#[inline]
pub(super) fn compare_keys(left: &[u8], right: &[u8]) -> Ordering {
    match (left.get(1), right.get(1)) {
        (Some(a @ b'a'..=b'z'), Some(b @ b'a'..=b'z')) if a != b => a.cmp(b),
        _ => compare_whole_keys(left, right),
    }
}

fn compare_whole_keys(left: &[u8], right: &[u8]) -> Ordering {
    for (&a, &b) in left.iter().zip(right).skip(1) {
        if a == b'\\' || b == b'\\' || (a != b && a.min(b) >= 0x80) {
            let decode = |key| serde_json::from_slice::<String>(key).unwrap_or_default();
            return decode(left).encode_utf16().cmp(decode(right).encode_utf16());
        }
        if a != b {
            // The closing quote ends a key, so it sorts before every character.
            return (a != b'"', a).cmp(&(b != b'"', b));
        }
    }
    Ordering::Equal
}

/// The end of the value at `start`, if it is canonical. `depth` counts the containers around it.
pub(super) fn check_value(bytes: &[u8], start: usize, depth: usize) -> Option<usize> {
    #[inline(always)]
    fn word_at<const N: usize>(bytes: &[u8], start: usize, word: &[u8; N]) -> Option<usize> {
        (bytes[start..].first_chunk() == Some(word)).then_some(start + N)
    }
    match *bytes.get(start)? {
        b'"' => check_string(bytes, start),
        b'{' | b'[' if depth >= MAX_DEPTH => None,
        b'{' => word_at(bytes, start, b"{}").or_else(|| check_members(bytes, start + 1, depth + 1)),
        b'[' => word_at(bytes, start, b"[]").or_else(|| check_items(bytes, start + 1, depth + 1)),
        b't' => word_at(bytes, start, b"true"),
        b'f' => word_at(bytes, start, b"false"),
        b'n' => word_at(bytes, start, b"null"),
        _ => check_number(bytes, start),
    }
}

/// The end of the object whose first key is at `at`, if it is canonical.
fn check_members(bytes: &[u8], mut at: usize, depth: usize) -> Option<usize> {
    let mut previous: &[u8] = &[];
    loop {
        let colon = check_string(bytes, at)?;
        let key = &bytes[at..colon];
        let in_order = previous.is_empty() || compare_keys(previous, key).is_lt();
        if !in_order || bytes.get(colon) != Some(&b':') {
            return None;
        }
        previous = key;
        at = check_value(bytes, colon + 1, depth)? + 1;
        match *bytes.get(at - 1)? {
            b',' => {}
            b'}' => return Some(at),
            _ => return None,
        }
    }
}

/// The end of the array whose first item is at `at`, if it is canonical.
fn check_items(bytes: &[u8], mut at: usize, depth: usize) -> Option<usize> {
    loop {
        at = check_value(bytes, at, depth)? + 1;
        match *bytes.get(at - 1)? {
            b',' => {}
            b']' => return Some(at),
            _ => return None,
        }
    }
}

/// The end of the string at `start`, if it is canonical.
#[inline(always)]
pub(super) fn check_string(bytes: &[u8], start: usize) -> Option<usize> {
    if bytes.get(start) != Some(&b'"') {
        return None;
    }
    let mut at = start + 1;
    loop {
        at = skip_plain(bytes, at);
        match bytes.get(at..)? {
            [b'"', ..] => return Some(at + 1),
            [b'\\', b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't', ..] => at += 2,
            [b'\\', b'u', b'0', b'0', b'0', b'0'..=b'7' | b'b' | b'e' | b'f', ..]
            | [b'\\', b'u', b'0', b'0', b'1', b'0'..=b'9' | b'a'..=b'f', ..] => at += 6,
            _ => return None,
        }
    }
}

/// The end of the number at `start`, if it is canonical.
fn check_number(bytes: &[u8], start: usize) -> Option<usize> {
    let literal = number_literal(&bytes[start..]);
    let canonical = is_small_integer(literal) || {
        let value: f64 = std::str::from_utf8(literal).ok()?.parse().ok()?;
        value.abs() <= MAX_SAFE_INTEGER
            && ryu_js::Buffer::new().format_finite(value).as_bytes() == literal
    };
    canonical.then_some(start + literal.len())
}

/// The leading run of characters that a number can hold.
#[inline]
pub(super) fn number_literal(bytes: &[u8]) -> &[u8] {
    let in_number = |byte: &u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    &bytes[..bytes.iter().take_while(|byte| in_number(byte)).count()]
}

/// Whether `literal` is a whole number of at most 15 digits with no sign or leading zero. Such a
/// number is canonical as it stands, and needs no round trip through a float.
#[inline]
pub(super) fn is_small_integer(literal: &[u8]) -> bool {
    match literal {
        [b'0'] => true,
        [b'1'..=b'9', rest @ ..] => rest.len() < 15 && rest.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}
