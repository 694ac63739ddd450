//! Reads the items of a long sequence, which the scanner stores column by column.

use std::rc::Rc;

use super::{Decoder, MAX_SHARED_DEPTH, count, iso_time, text};
use crate::value::datum::Datum;

/// The kinds of row that the scanner numbers.
const MUTABLE_ROWS: [&str; 4] = ["list", "set", "dict", "object"];

impl Decoder<'_> {
    /// Decodes a list of nodes, or a node that stands for one.
    pub(super) fn items(&mut self, node: &Datum) -> Option<Vec<Datum>> {
        if let Datum::List(nodes) = node {
            return Some(self.values(nodes));
        }
        match text(node, "$")? {
            "mixed" => self.mixed(node),
            "leaves" => {
                let kind = text(node, "of")?;
                let items = node.get("items")?.items();
                // A timestamp is its ticks, their unit, and any zone.
                let has_zone =
                    |item: &Datum| item.as_str().is_some_and(|text| text.split(' ').count() > 2);
                let are_zoned = kind == "pandas:Timestamp" && items.iter().all(has_zone);
                Some(
                    self.marked_as_utc(
                        items.iter().map(|item| leaf(kind, item)).collect(),
                        are_zoned,
                    ),
                )
            }
            "refs" => node.get("to")?.items().iter().map(|to| self.shared(to)).collect(),
            "repeat" => {
                let item = self.value(node.get("item")?);
                let copy = |_| {
                    item.spend_size(&mut self.allowance, MAX_SHARED_DEPTH).map(|()| item.clone())
                };
                (0..count(node.get("count")?)?).map(copy).collect()
            }
            "nans" => self.numbered_rows(node, |_, count| Some(vec![Datum::Null; count])),
            "rows" if MUTABLE_ROWS.contains(&text(node, "kind")?) => {
                self.numbered_rows(node, |decoder, _| decoder.rows(node))
            }
            "rows" => self.rows(node),
            _ => None,
        }
    }

    /// Each letter of `from` takes the next item of one part.
    fn mixed(&mut self, node: &Datum) -> Option<Vec<Datum>> {
        let parts =
            node.get("parts")?.items().iter().map(|part| Some(self.items(part)?.into_iter()));
        let mut parts: Vec<_> = parts.collect::<Option<_>>()?;
        let next = |letter| parts.get_mut((letter as usize).checked_sub('0' as usize)?)?.next();
        text(node, "from")?.chars().map(next).collect()
    }

    /// Gives the node's `count` rows their numbers, before `read` numbers what is in them.
    fn numbered_rows(
        &mut self,
        node: &Datum,
        read: impl FnOnce(&mut Self, usize) -> Option<Vec<Datum>>,
    ) -> Option<Vec<Datum>> {
        let count = count(node.get("count")?)?;
        self.allowance = self.allowance.checked_sub(count)?;
        let first = self.numbered.len();
        let end = if self.numbering_lost { first } else { first + count };
        self.numbered.resize(end, None);
        let rows = read(self, count)?;
        for (place, row) in self.numbered.get_mut(first..end)?.iter_mut().zip(&rows) {
            *place = Some(row.clone());
        }
        Some(rows)
    }

    fn rows(&mut self, node: &Datum) -> Option<Vec<Datum>> {
        let name = |key: &Datum| Rc::<str>::from(key.spelt());
        let is_object = text(node, "kind") == Some("object");
        let row = |keys: Option<Vec<Rc<str>>>, values: Vec<Datum>| match keys {
            None => Datum::List(values.into()),
            Some(keys) => {
                let members = keys.into_iter().zip(values);
                Datum::Map(
                    members.filter(|(key, _)| !is_object || !key.starts_with("__")).collect(),
                )
            }
        };
        if let Some(columns) = node.get("columns") {
            let names =
                node.get("names").map(|names| names.items().iter().map(name).collect::<Vec<_>>());
            let columns = columns.items().iter().map(|column| self.items(column));
            let columns: Vec<_> = columns.collect::<Option<_>>()?;
            let names = names.filter(|names| names.len() == columns.len());
            let cells = |at: usize| {
                columns.iter().map(|cells| cells.get(at).cloned()).collect::<Option<_>>()
            };
            return (0..columns.first()?.len())
                .map(|at| Some(row(names.clone(), cells(at)?)))
                .collect();
        }
        let mut keys = match node.get("keys") {
            Some(keys) => Some(self.items(keys)?.into_iter()),
            None => None,
        };
        let mut values = self.items(node.get("values")?)?.into_iter();
        let next = |length: &Datum| {
            let length = count(length)?;
            let keys = keys.as_mut().map(|keys| keys.take(length).map(|key| name(&key)).collect());
            Some(row(keys, values.by_ref().take(length).collect()))
        };
        node.get("lengths")?.items().iter().map(next).collect()
    }
}

/// Decodes one item of a column of the class `kind`.
fn leaf(kind: &str, item: &Datum) -> Datum {
    let decoded = match (kind, item.as_str()) {
        ("decimal:Decimal", Some(text)) => text.parse().ok().map(Datum::float),
        ("pandas:Timestamp", Some(text)) => timestamp(text),
        // The date and the time of day, without the zone.
        ("datetime:datetime", Some(text)) => {
            let end = if text.get(19..20) == Some(".") { 26 } else { 19 };
            text.get(..end).map(|time| Datum::Text(time.into()))
        }
        ("builtins:bytes" | "datetime:timedelta" | "pandas:Timedelta", _) => None,
        _ => Some(item.clone()),
    };
    decoded.unwrap_or_else(|| Datum::Unreadable(kind.into()))
}

/// Decodes a count of ticks and their unit, as in `86400 s`.
fn timestamp(text: &str) -> Option<Datum> {
    let mut words = text.split(' ');
    let ticks: i64 = words.next()?.parse().ok()?;
    let nanos_in_tick = match words.next()? {
        "s" => 1_000_000_000,
        "ms" => 1_000_000,
        "us" => 1_000,
        _ => 1,
    };
    Some(iso_time(ticks.into(), nanos_in_tick))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(items: &str, more: &str) -> String {
        Datum::of_value(format!(r#"[{{"$":"list","items":{items}}}{more}]"#).as_bytes()).to_string()
    }

    #[test]
    fn rows_are_put_together_and_numbered_a_column_at_a_time() {
        let rows = r#"{"$":"rows","count":2,"kind":"dict","names":["day","tags"],"columns":[
            {"$":"mixed","from":"10","parts":[
                {"$":"leaves","of":"pandas:Timestamp","items":["86400 s"]},
                {"$":"nans","count":1}]},
            {"$":"rows","count":2,"kind":"list","lengths":[0,2],"values":["a","b"]}]}"#;
        assert_eq!(
            plain(&rows.replace('\n', ""), r#",{"$":"ref","to":6}"#),
            r#"[[{"day":null,"tags":[]},{"day":"1970-01-02T00:00:00","tags":["a","b"]}],["a","b"]]"#
        );
    }

    #[test]
    fn counts_that_lie_give_no_data() {
        for kind in ["repeat", "nans"] {
            let items =
                format!(r#"{{"$":"{kind}","count":99999999999,"item":"{}"}}"#, "x".repeat(9999));
            assert_eq!(plain(&items, ""), r#"[{"$unreadable":"list"}]"#);
        }
    }
}
