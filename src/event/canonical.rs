//! Rewrites any JSON text as canonical JSON (RFC 8785), in one pass.
//!
//! A general parser will not do: a log must refuse what such parsers silently change (a repeated
//! key, an integer past 2^53), and a tree for each event would cost more than hashing it.

use std::ops::Range;

use super::json::{Json, compare_keys, is_small_integer, number_literal, skip_plain};
use super::{MAX_DEPTH, MAX_SAFE_INTEGER};
use crate::error::{Error, Result, excerpt};

/// Holds the buffers, which are reused from one text to the next.
#[derive(Default)]
pub(super) struct Canonicalizer {
    out: String,
    /// The members of every object that is still open, outermost first.
    members: Vec<Member>,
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
    /// The canonical form of the first value in `text`, and the text after that value.
    pub(super) fn first<'t>(&mut self, text: &'t str) -> Result<(Json<'_>, &'t str)> {
        self.out.clear();
        self.members.clear();
        let mut input = Input { text, at: 0 };
        self.value(&mut input, 0)?;
        input.peek();
        Ok((Json(&self.out), &text[input.at..]))
    }

    fn value(&mut self, input: &mut Input<'_>, depth: usize) -> Result<()> {
        match input.peek() {
            Some(b'"') => self.string(input),
            Some(b'{' | b'[') if depth >= MAX_DEPTH => {
                Err(Error::refused(format!("the JSON nests deeper than {MAX_DEPTH} levels"))
                    .hint("flatten it, or store it as a string under `content`"))
            }
            Some(b'{') => self.object(input, depth + 1),
            Some(b'[') => self.array(input, depth + 1),
            Some(b'-' | b'0'..=b'9') => self.number(input),
            _ => {
                let word = ["true", "false", "null"].into_iter().find(|word| input.eat(word));
                self.out.push_str(word.ok_or_else(|| input.expected("a value"))?);
                Ok(())
            }
        }
    }

    /// Copies `byte` if it comes next.
    #[inline]
    fn copy(&mut self, input: &mut Input<'_>, byte: u8) -> bool {
        let found = input.peek() == Some(byte);
        if found {
            input.at += 1;
            self.out.push(char::from(byte));
        }
        found
    }

    fn array(&mut self, input: &mut Input<'_>, depth: usize) -> Result<()> {
        self.copy(input, b'[');
        if self.copy(input, b']') {
            return Ok(());
        }
        loop {
            self.value(input, depth)?;
            if self.copy(input, b']') {
                return Ok(());
            }
            if !self.copy(input, b',') {
                return Err(input.expected("`,` or `]`"));
            }
        }
    }

    fn object(&mut self, input: &mut Input<'_>, depth: usize) -> Result<()> {
        self.copy(input, b'{');
        let first = self.members.len();
        while input.peek() != Some(b'}') || self.members.len() > first {
            let start = self.out.len();
            if input.peek() != Some(b'"') {
                return Err(input.expected("a key in double quotes"));
            }
            self.string(input)?;
            let colon = self.out.len();
            if !self.copy(input, b':') {
                return Err(input.expected("`:`"));
            }
            self.value(input, depth)?;
            self.members.push(Member { start, colon, end: self.out.len() });
            if !self.copy(input, b',') {
                break;
            }
        }
        self.sort_members(first)?;
        self.members.truncate(first);
        if self.copy(input, b'}') { Ok(()) } else { Err(input.expected("`,` or `}`")) }
    }

    fn sort_members(&mut self, first: usize) -> Result<()> {
        let (members, out) = (&mut self.members[first..], self.out.as_bytes());
        let order = |a: &Member, b: &Member| compare_keys(&out[a.key()], &out[b.key()]);
        if members.is_sorted_by(|a, b| order(a, b).is_lt()) {
            return Ok(());
        }
        let start = members[0].start;
        members.sort_unstable_by(order);
        if let Some(pair) = members.windows(2).find(|pair| out[pair[0].key()] == out[pair[1].key()])
        {
            let key = excerpt(&self.out[pair[0].key()]);
            return Err(Error::refused(format!("duplicate key {key}"))
                .hint("readers disagree on which value wins, so keep only one"));
        }
        self.scratch.clear();
        for member in members {
            self.scratch.push_str(&self.out[member.start..member.end]);
            self.scratch.push(',');
        }
        self.scratch.pop();
        self.out.truncate(start);
        self.out.push_str(&self.scratch);
        Ok(())
    }

    fn string(&mut self, input: &mut Input<'_>) -> Result<()> {
        let bytes = input.text.as_bytes();
        let mut copied = input.at;
        input.at += 1;
        loop {
            input.at = skip_plain(bytes, input.at);
            match bytes.get(input.at) {
                Some(b'"') => {
                    input.at += 1;
                    self.out.push_str(&input.text[copied..input.at]);
                    return Ok(());
                }
                Some(b'\\') => {
                    self.out.push_str(&input.text[copied..input.at]);
                    push_char(&mut self.out, input.escape()?);
                    copied = input.at;
                }
                Some(_) => return Err(input.expected("an escape for this control character")),
                None => return Err(input.expected("a closing quote")),
            }
        }
    }

    fn number(&mut self, input: &mut Input<'_>) -> Result<()> {
        let rest = &input.text[input.at..];
        let literal = &rest[..number_literal(rest.as_bytes()).len()];
        if is_small_integer(literal.as_bytes()) {
            self.out.push_str(literal);
        } else {
            if literal.parse::<f64>().is_ok_and(|value| value.abs() > MAX_SAFE_INTEGER) {
                return Err(Error::refused(format!(
                    "the number {} is past ±(2^53-1), where JSON readers lose digits",
                    excerpt(literal)
                ))
                .hint("write it as a string"));
            }
            let value: f64 =
                serde_json::from_str(literal).map_err(|_| input.expected("a number"))?;
            self.out.push_str(ryu_js::Buffer::new().format_finite(value));
        }
        input.at += literal.len();
        Ok(())
    }
}

struct Input<'a> {
    text: &'a str,
    at: usize,
}

impl Input<'_> {
    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.text[self.at..].starts_with(word);
        self.at += if found { word.len() } else { 0 };
        found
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

    #[cold]
    fn expected(&self, what: &str) -> Error {
        let column = self.text[..self.at].chars().count() + 1;
        let found = match self.text[self.at..].chars().next() {
            Some(found) => format!("found {found:?}"),
            None => "the line ends".to_owned(),
        };
        Error::refused(format!("not valid JSON: expected {what} at column {column}, but {found}"))
            .hint(r#"write one JSON object a line, such as {"event":"tool_called"}"#)
    }
}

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
