//! Rewrites any JSON text as canonical JSON (RFC 8785), in one pass.
//!
//! A general parser will not do: a log must refuse what such parsers silently change (a repeated
//! key, an integer past 2^53), and a tree for each event would cost more than hashing it.

use std::ops::Range;

use super::json::{Json, compare_keys, is_small_integer, number_literal, skip_plain};
use super::limits::{MAX_DEPTH, MAX_SAFE_INTEGER};
use crate::error::{Error, Result, excerpt};

const ONE_A_LINE: &str = r#"write one JSON object a line, such as {"event":"tool_called"}"#;

/// Rewrites JSON in canonical form. It keeps its buffers from one text to the next.
#[derive(Default)]
pub(super) struct Canonicalizer {
    /// The canonical text so far.
    out: String,
    /// The members of every object that is still open, outermost first.
    members: Vec<Member>,
    /// A copy of an object while its members are put in order.
    scratch: String,
}

/// Where `"key":value` lies in the output.
#[derive(Clone, Copy)]
struct Member {
    start: usize,
    colon: usize,
    end: usize,
}

impl Member {
    fn key(self) -> Range<usize> {
        self.start..self.colon
    }
}

impl Canonicalizer {
    fn start<'a>(&'a mut self, text: &'a str) -> Parser<'a> {
        self.out.clear();
        self.members.clear();
        Parser { buffers: self, text, at: 0, copied: 0 }
    }

    /// The canonical form of the first value in `text`, and the text after that value.
    pub(super) fn first<'t>(&mut self, text: &'t str) -> Result<(Json<'_>, &'t str)> {
        let mut parser = self.start(text);
        parser.value(0)?;
        let end = parser.finish();
        Ok((Json(&self.out), &text[end..]))
    }

    /// Like [`Canonicalizer::first`], but gives the members of an object, unsorted and perhaps
    /// repeated: an input line is taken apart at once, so ordering it would be wasted.
    pub(super) fn members<'t>(
        &mut self,
        text: &'t str,
    ) -> Result<(impl Iterator<Item = (&str, Json<'_>)>, &'t str)> {
        let mut parser = self.start(text);
        if !parser.eat(b'{') {
            parser.value(0)?;
            return Err(Error::refused("an event must be a JSON object").hint(ONE_A_LINE));
        }
        parser.unsorted_members(1)?;
        let end = parser.finish();
        let split = |member: &Member| {
            (
                &self.out[member.start + 1..member.colon - 1],
                Json(&self.out[member.colon + 1..member.end]),
            )
        };
        Ok((self.members.iter().map(split), &text[end..]))
    }
}

/// One pass over a text, writing its canonical form. Most of a text is canonical already, and is
/// copied in long runs.
struct Parser<'a> {
    buffers: &'a mut Canonicalizer,
    text: &'a str,
    at: usize,
    /// The text from here up to `at` belongs in the output as it is, and is not there yet.
    copied: usize,
}

impl Parser<'_> {
    /// Copies the pending run of text to the output.
    fn flush(&mut self) {
        self.buffers.out.push_str(&self.text[self.copied..self.at]);
        self.copied = self.at;
    }

    /// Where in the output `at` falls.
    #[inline]
    fn position(&self) -> usize {
        self.buffers.out.len() + self.at - self.copied
    }

    /// Completes the output, and returns the offset of the next value in the text.
    fn finish(mut self) -> usize {
        self.peek();
        self.flush();
        self.at
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        match self.text.as_bytes().get(self.at) {
            Some(&byte) if byte > b' ' => Some(byte),
            _ => self.peek_past_space(),
        }
    }

    fn peek_past_space(&mut self) -> Option<u8> {
        self.flush();
        let rest = self.text[self.at..].bytes();
        self.at += rest.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count();
        self.copied = self.at;
        self.text.as_bytes().get(self.at).copied()
    }

    /// Passes over `byte` if it comes next.
    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Reads any value. `depth` counts the containers around it.
    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<()> {
        match self.peek() {
            Some(b'"') => self.string(),
            Some(b'{' | b'[') => self.container(depth + 1),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => {
                let word = ["true", "false", "null"]
                    .into_iter()
                    .find(|word| self.text[self.at..].starts_with(word));
                self.at += word.ok_or_else(|| self.expected("a value"))?.len();
                Ok(())
            }
        }
    }

    /// Reads an object or an array.
    fn container(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::refused(format!("the JSON nests deeper than {MAX_DEPTH} levels"))
                .hint("flatten it, or store it as a string under `content`"));
        }
        if self.eat(b'{') {
            let first = self.buffers.members.len();
            self.unsorted_members(depth)?;
            self.flush();
            return self.buffers.sort_members(first);
        }
        self.eat(b'[');
        let mut more = self.peek() != Some(b']');
        while more {
            self.value(depth)?;
            more = self.eat(b',');
        }
        if self.eat(b']') { Ok(()) } else { Err(self.expected("`,` or `]`")) }
    }

    /// Reads from after an object's `{` to after its `}`, and notes where each member lies.
    fn unsorted_members(&mut self, depth: usize) -> Result<()> {
        let mut more = self.peek() != Some(b'}');
        while more {
            if self.peek() != Some(b'"') {
                return Err(self.expected("a key in double quotes"));
            }
            let start = self.position();
            self.string()?;
            let colon = self.position();
            if !self.eat(b':') {
                return Err(self.expected("`:`"));
            }
            self.value(depth)?;
            self.buffers.members.push(Member { start, colon, end: self.position() });
            more = self.eat(b',');
        }
        if self.eat(b'}') { Ok(()) } else { Err(self.expected("`,` or `}`")) }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<()> {
        self.at += 1;
        loop {
            self.at = skip_plain(self.text.as_bytes(), self.at);
            if self.text.as_bytes().get(self.at) == Some(&b'"') {
                self.at += 1;
                return Ok(());
            }
            self.rewrite_escape()?;
        }
    }

    fn number(&mut self) -> Result<()> {
        let start = self.at;
        let literal =
            &self.text[start..start + number_literal(&self.text.as_bytes()[start..]).len()];
        if !is_small_integer(literal.as_bytes()) {
            if literal.parse::<f64>().is_ok_and(|value| value.abs() > MAX_SAFE_INTEGER) {
                return Err(Error::refused(format!(
                    "the number {} is past ±(2^53-1), where JSON readers lose digits",
                    excerpt(literal)
                ))
                .hint("write it as a string"));
            }
            let value: f64 =
                serde_json::from_str(literal).map_err(|_| self.expected("a number"))?;
            self.flush();
            self.buffers.out.push_str(ryu_js::Buffer::new().format_finite(value));
            self.copied += literal.len();
        }
        self.at += literal.len();
        Ok(())
    }

    /// Writes the escape at `at` in canonical form. Anything else that can end a run of plain
    /// characters, but for a quote, is an error.
    fn rewrite_escape(&mut self) -> Result<()> {
        match self.text.as_bytes().get(self.at) {
            Some(b'\\') => self.flush(),
            Some(_) => return Err(self.expected("an escape for this control character")),
            None => return Err(self.expected("a closing quote")),
        }
        let character = self.escape()?;
        push_char(&mut self.buffers.out, character);
        self.copied = self.at;
        Ok(())
    }

    fn escape(&mut self) -> Result<char> {
        let decoded = match self.text.as_bytes().get(self.at + 1) {
            Some(b'u') => return self.unicode_escape(),
            Some(&byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.expected("a JSON escape (a backslash itself is written \\\\)")),
        };
        self.at += 2;
        Ok(decoded)
    }

    /// Reads a `\u` escape, or the two of a surrogate pair.
    fn unicode_escape(&mut self) -> Result<char> {
        let first = self.code_unit().ok_or_else(|| self.expected("\\u and four hex digits"))?;
        let second = if (0xd800..0xdc00).contains(&first) { self.code_unit() } else { None };
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next();
        decoded.and_then(Result::ok).ok_or_else(|| {
            Error::refused(format!("lone surrogate \\u{first:04x} in a string"))
                .hint("the text was cut in the middle of a character; replace it with \\ufffd")
        })
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.text.get(self.at..self.at + 6)?.strip_prefix("\\u")?;
        let unit =
            digits.chars().try_fold(0, |unit, digit| Some(unit * 16 + digit.to_digit(16)?))?;
        self.at += 6;
        u16::try_from(unit).ok()
    }

    /// The error for finding something other than `what` at `at`.
    #[cold]
    fn expected(&self, what: &str) -> Error {
        let column = self.text[..self.at].chars().count() + 1;
        let found = match self.text[self.at..].chars().next() {
            Some(found) => format!("found {found:?}"),
            None => "the line ends".to_owned(),
        };
        Error::refused(format!("not valid JSON: expected {what} at column {column}, but {found}"))
            .hint(ONE_A_LINE)
    }
}

impl Canonicalizer {
    /// Puts in order the object at the end of the output, whose members start at `first`.
    fn sort_members(&mut self, first: usize) -> Result<()> {
        let (members, out) = (&mut self.members[first..], self.out.as_bytes());
        let order = |a: &Member, b: &Member| compare_keys(&out[a.key()], &out[b.key()]);
        if !members.is_sorted_by(|a, b| order(a, b).is_lt()) {
            let start = members[0].start;
            members.sort_unstable_by(order);
            if let Some([twice, _]) = members.array_windows().find(|[a, b]| order(a, b).is_eq()) {
                return Err(duplicate_key(&self.out[twice.start + 1..twice.colon - 1]));
            }
            self.scratch.clear();
            self.scratch.push_str(&self.out[start..]);
            self.out.truncate(start);
            for member in members {
                self.out.push_str(&self.scratch[member.start - start..member.end - start]);
                self.out.push(',');
            }
            self.out.pop();
            self.out.push('}');
        }
        self.members.truncate(first);
        Ok(())
    }
}

/// The error for an object that has `key` twice.
pub(super) fn duplicate_key(key: &str) -> Error {
    Error::refused(format!("duplicate key \"{}\"", excerpt(key)))
        .hint("readers disagree on which value wins, so keep only one")
}

/// Appends `character` as it stands in a canonical JSON string.
fn push_char(out: &mut String, character: char) {
    match character {
        '"' => out.push_str("\\\""),
        '\\' => out.push_str("\\\\"),
        '\u{8}' => out.push_str("\\b"),
        '\u{c}' => out.push_str("\\f"),
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        '\0'..='\u{1f}' => out.push_str(&format!("\\u{:04x}", u32::from(character))),
        _ => out.push(character),
    }
}

/// Appends `text` as a canonical JSON string.
pub(super) fn push_string(out: &mut String, text: &str) {
    out.push('"');
    text.chars().for_each(|character| push_char(out, character));
    out.push('"');
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::event::json::check_value;
    use crate::testing::seeded;

    fn canonical(text: &str) -> Result<String> {
        let mut canonicalizer = Canonicalizer::default();
        let (json, rest) = canonicalizer.first(text)?;
        if rest.is_empty() { Ok(json.0.to_owned()) } else { Err(Error::refused("trailing text")) }
    }

    fn is_canonical(text: &str) -> bool {
        check_value(text.as_bytes(), 0, 0) == Some(text.len())
    }

    #[test]
    fn rewrites_to_the_one_form() {
        for (input, output) in [
            (r#" { "b" : [ 1.0, -0, 1E3 ], "a" : null } "#, r#"{"a":null,"b":[1,0,1000]}"#),
            ("[1e-7,0.000001,-9007199254740991,0.10]", "[1e-7,0.000001,-9007199254740991,0.1]"),
            (r#""\u00e9\/\u000a\u001F\u007f\ud83d\ude00""#, "\"é/\\n\\u001f\u{7f}😀\""),
            (r#"{"\uffff":1,"\ud83d\ude00":2}"#, "{\"😀\":2,\"\u{ffff}\":1}"),
            (r#"{"a!":1,"a\n":2,"a":3,"a\"":4}"#, r#"{"a":3,"a\n":2,"a!":1,"a\"":4}"#),
        ] {
            assert_eq!(canonical(input).unwrap(), output);
            assert!(is_canonical(output) && !is_canonical(input), "{input}");
        }
    }

    #[test]
    fn refuses_what_would_change_silently() {
        let too_deep = "[".repeat(65) + &"]".repeat(65);
        for (input, cause) in [
            (r#"{"a":1,"b":2,"\u0061":3}"#, "duplicate key \"a\""),
            ("9007199254740992", "past ±(2^53-1)"),
            ("-1e17", "past ±(2^53-1)"),
            ("1e999", "past ±(2^53-1)"),
            (r#""\ud83d""#, "lone surrogate"),
            (r#""\ude00\ud83d""#, "lone surrogate"),
            (r#""\ud83d\u0041""#, "lone surrogate"),
            (&too_deep, "deeper than 64"),
            (r#"{"a":1,}"#, "column 8"),
            ("[01]", "expected a number"),
            ("NaN", "expected a value"),
        ] {
            let error = canonical(input).unwrap_err().to_string();
            assert!(error.contains(cause), "{input}: {error}");
            assert!(!is_canonical(input), "{input}");
        }
        assert!(is_canonical(&canonical(&too_deep[1..129]).unwrap()));
    }

    /// The slow, obvious way to write RFC 8785.
    fn reference(value: &Value) -> String {
        match value {
            Value::Number(number) => ryu_js::Buffer::new().format(number.as_f64().unwrap()).into(),
            Value::Array(items) => {
                format!("[{}]", items.iter().map(reference).collect::<Vec<_>>().join(","))
            }
            Value::Object(map) => {
                let mut members: Vec<_> = map.iter().collect();
                members.sort_by_key(|(key, _)| key.encode_utf16().collect::<Vec<_>>());
                let write = |(key, value): (&String, _)| {
                    format!("{}:{}", Value::from(key.as_str()), reference(value))
                };
                format!("{{{}}}", members.into_iter().map(write).collect::<Vec<_>>().join(","))
            }
            other => other.to_string(),
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let text = || "[ab \"\\\\\n\u{1}\u{7f}é\u{e000}\u{ffff}😀,:\\]}]{0,10}";
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            (-(1_i64 << 53) + 1..1 << 53).prop_map(Value::from),
            (-1.0..1.0, -30..15).prop_map(|(x, power)| Value::from(x * 10_f64.powi(power))),
            text().prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 40, 6, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded(400))]

        #[test]
        fn agrees_with_the_reference(value in values()) {
            let text = canonical(&format!("{value:#}")).unwrap();
            prop_assert_eq!(&text, &reference(&value));
            prop_assert!(is_canonical(&text));
            let length = value.as_object().map_or(0, serde_json::Map::len);
            prop_assert_eq!(Json(&text).members().count(), length);
            prop_assert_eq!(Json(&text).items().count(), value.as_array().map_or(0, Vec::len));
        }

        #[test]
        fn checker_and_writer_agree_on_any_edit(
            value in values(),
            at in any::<prop::sample::Index>(),
            edit in "[ 0-9eE.+,:\"\\\\u{}\\[\\]é-]?",
        ) {
            let mut characters: Vec<_> = reference(&value).chars().map(String::from).collect();
            *at.get_mut(&mut characters) = edit;
            let text = characters.concat();
            let rewritten = canonical(&text).ok();
            prop_assert_eq!(is_canonical(&text), rewritten.as_ref() == Some(&text));
            prop_assert!(rewritten.is_none() || serde_json::from_str::<Value>(&text).is_ok());
        }
    }
}
