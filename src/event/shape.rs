//! A short cut for bulk input, where line after line differs only in its values.
//!
//! Once a plain line has been drafted the long way, its shape is known to be valid and its keys are
//! in order. A line of the same shape then needs only its values checked and copied.

use std::ops::Range;

use super::data;
use super::draft::Draft;
use super::json::{Json, is_small_integer, number_literal, skip_plain};
use super::timestamp::Timestamp;

/// The most values that a shape leaves open.
const MAX_HOLES: usize = 24;

/// A set of values that are canonical as they stand, and that no field's type tells apart.
#[derive(Clone, Copy)]
enum Class {
    PlainString,
    SmallInteger,
    Boolean,
}

impl Class {
    const ALL: [Self; 3] = [Self::PlainString, Self::SmallInteger, Self::Boolean];

    /// The length of the value of this class that `text` starts with.
    #[inline]
    fn length(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::PlainString => {
                let end = skip_plain(text.strip_prefix(b"\"")?, 0) + 1;
                (text.get(end) == Some(&b'"')).then_some(end + 1)
            }
            Self::SmallInteger => {
                Some(number_literal(text)).filter(|it| is_small_integer(it)).map(<[u8]>::len)
            }
            Self::Boolean if text.starts_with(b"true") => Some(4),
            Self::Boolean => text.starts_with(b"false").then_some(5),
        }
    }
}

pub(super) struct Shape {
    /// The input: each open value with the text before it, and then the text after the last.
    holes: Vec<(String, Class)>,
    tail: String,
    /// The canonical `data`: each open value with the text before it, by its place in `holes`.
    data: Vec<(String, usize)>,
    data_tail: String,
    task_id: Option<usize>,
    timestamp: Option<usize>,
    /// What the shape was learnt from, for all that it does not leave open.
    model: Draft,
}

impl Shape {
    /// The shape of `line`, which gave `draft`; `None` unless it is flat and has no links.
    pub(super) fn learn(line: &str, draft: &Draft) -> Option<Self> {
        let data = Json(&draft.text[..draft.data_end]);
        if draft.links.is_some()
            || line.contains(['\\', '['])
            || !data::plainly_fits(draft.kind, data)
        {
            return None;
        }
        let (mut holes, mut keys, mut copied) = (Vec::new(), Vec::new(), 0);
        for (depth, key, value) in scalars(line)? {
            let is_open = depth == 2 || key == "task_id" || key == "timestamp";
            let fits =
                |class: &Class| class.length(line[value.clone()].as_bytes()) == Some(value.len());
            match Class::ALL.into_iter().find(fits).filter(|_| is_open) {
                Some(class) => {
                    holes.push((line[copied..value.start].to_owned(), class));
                    keys.push((depth, key));
                    copied = value.end;
                }
                None if is_open => return None,
                None => {}
            }
        }
        let hole = |depth, key: &str| keys.iter().position(|known| *known == (depth, key));
        // Other text in these two fields would be a link.
        if holes.len() > MAX_HOLES || hole(2, "subject").or(hole(2, "same_as")).is_some() {
            return None;
        }
        let member = |(index, (key, _)): (usize, (&str, _))| {
            Some((format!("{}\"{key}\":", if index == 0 { '{' } else { ',' }), hole(2, key)?))
        };
        let members: Vec<_> = data.members().enumerate().map(member).collect::<Option<_>>()?;
        Some(Self {
            data_tail: if members.is_empty() { data.0 } else { "}" }.to_owned(),
            data: members,
            tail: line[copied..].to_owned(),
            task_id: hole(1, "task_id"),
            timestamp: hole(1, "timestamp"),
            holes,
            model: draft.clone(),
        })
    }

    /// The draft of `line`, not yet masked, if it has this shape.
    pub(super) fn draft(&self, line: &str, now: Timestamp) -> Option<Draft> {
        let (mut values, mut rest) = ([""; MAX_HOLES], line);
        for ((before, class), value) in self.holes.iter().zip(&mut values) {
            rest = rest.strip_prefix(before.as_str())?;
            (*value, rest) = rest.split_at_checked(class.length(rest.as_bytes())?)?;
        }
        if rest != self.tail {
            return None;
        }
        let timestamp = self
            .timestamp
            .map_or(Some(now), |at| Timestamp::parse(values[at].trim_matches('"')))?;
        let mut text = String::with_capacity(line.len());
        for (before, at) in &self.data {
            text.push_str(before);
            text.push_str(values[*at]);
        }
        text.push_str(&self.data_tail);
        let data_end = text.len();
        text.push_str(&self.model.text[self.model.data_end..self.model.event_end]);
        let event_end = text.len();
        text.push_str(self.task_id.map_or("", |at| values[at]));
        let (kind, session_id) = (self.model.kind, self.model.session_id.clone());
        Some(Draft { text, data_end, event_end, kind, timestamp, session_id, links: None })
    }
}

/// The depth, key and place of each scalar in valid JSON that has no arrays or escapes.
///
/// `None` if it nests deeper than `data`.
fn scalars(line: &str) -> Option<Vec<(u8, &str, Range<usize>)>> {
    let (mut found, mut depth, mut key, mut at) = (Vec::new(), 0, None, 0);
    while let Some(byte) = line.as_bytes().get(at) {
        let length = match byte {
            b'"' => Class::PlainString.length(&line.as_bytes()[at..])?,
            b'-' | b'0'..=b'9' | b'a'..=b'z' => {
                line[at..].find([',', '}', ' ', '\t', '\r', '\n'])?
            }
            _ => 1,
        };
        match byte {
            b'{' if depth == 2 => return None,
            b'{' => (depth, key) = (depth + 1, None),
            b'}' => depth -= 1,
            b'"' if key.is_none() => key = Some(&line[at + 1..at + length - 1]),
            b'"' | b'-' | b'0'..=b'9' | b'a'..=b'z' => {
                found.push((depth, key.take()?, at..at + length))
            }
            _ => {}
        }
        at += length;
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::event::input::Drafter;
    use crate::event::secret::Masker;
    use crate::testing::seeded;

    const LINES: [&str; 6] = [
        r#"{"event":"tool_called","timestamp":A,"task_id":B,"data":{"tool_name":C,"duration_ms":D}}"#,
        r#"{ "data": { "z": A, "é": B, "password": C }, "event": "mine", "session_id": "s" }"#,
        r#"{"event":"step_captured","data":{"name":A,"success":B},"task_id":C}"#,
        r#"{"event":"mine","data":{"subject":A,"timestamp":B}}"#,
        r#"{"event":A,"data":{},"session_id":B}"#,
        r#"{"event":"x","timestamp":A} {"event":B}"#,
    ];
    const VALUES: [&str; 16] = [
        r#""a""#,
        r#""a""#,
        r#""é,}""#,
        r#""""#,
        r#""@a""#,
        r#""a\n""#,
        r#""2026-01-04 12:00""#,
        r#""token=abcd1234""#,
        "7",
        "1767528000",
        "07",
        "1.0",
        "-1",
        "true",
        "false",
        "null",
    ];

    fn outcome(drafter: &mut Drafter, line: &str) -> String {
        format!("{:?}", drafter.input(line, Timestamp::EPOCH))
    }

    #[test]
    fn a_repeated_shape_is_drafted_without_parsing() {
        let line = |name: &str| {
            format!(r#"{{"event":"tool_called","data":{{"tool_name":"{name}","a":1}}}}"#)
        };
        let first = Drafter::new(Masker::default()).input(&line("a"), Timestamp::EPOCH).unwrap().0;
        let second = Shape::learn(&line("a"), &first).unwrap().draft(&line("bc"), Timestamp::EPOCH);
        assert_eq!(second.unwrap().text, r#"{"a":1,"tool_name":"bc"}"tool_called""#);
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn the_short_cut_changes_no_outcome(
            template in select(&LINES[..]),
            fillings in prop::collection::vec([select(&VALUES[..]), select(&VALUES[..]), select(&VALUES[..]), select(&VALUES[..])], 150),
        ) {
            let mut seasoned = Drafter::new(Masker::default());
            for values in fillings {
                let line = ["A", "B", "C", "D"].iter().zip(values).fold(template.to_owned(), |line, (hole, value)| line.replace(hole, value));
                prop_assert_eq!(outcome(&mut seasoned, &line), outcome(&mut Drafter::new(Masker::default()), &line));
            }
        }
    }
}
