//! A value or a file as plain data, for checks and inspections.

use std::fmt;
use std::rc::Rc;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Number;

/// A list of objects with more keys than this is no table.
const MAX_COLUMNS: usize = 1000;

/// A value as plain data. It is like JSON, but keys keep their order, parts can be shared, and a
/// table is held by column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Datum {
    Null,
    Bool(bool),
    Number(Number),
    Text(Rc<str>),
    List(Rc<[Datum]>),
    Map(Rc<[(Rc<str>, Datum)]>),
    Table(Rc<Table>),
    /// What has no plain form, by the name of its kind.
    Unreadable(Rc<str>),
}

/// Rows of named cells, held by column.
#[derive(Debug, PartialEq)]
pub(crate) struct Table {
    pub(crate) rows: usize,
    /// The name and the `rows` cells of each column.
    pub(crate) columns: Vec<(Rc<str>, Vec<Datum>)>,
}

impl Table {
    /// How the name of a column ends if it holds a level of a frame's index.
    pub(crate) const INDEX: &str = "(index)";

    /// How many of the first columns hold a frame's index.
    pub(crate) fn index_columns(&self) -> usize {
        self.columns.iter().take_while(|(name, _)| name.ends_with(Self::INDEX)).count()
    }

    pub(crate) fn column(&self, name: &str) -> Option<&[Datum]> {
        self.columns.iter().find(|(column, _)| **column == *name).map(|(_, cells)| &cells[..])
    }

    /// Row number `at`, as a map from the names of the columns.
    pub(crate) fn row(&self, at: usize) -> Datum {
        let cell = |cells: &[Datum]| cells.get(at).cloned().unwrap_or(Datum::Null);
        Datum::Map(self.columns.iter().map(|(name, cells)| (name.clone(), cell(cells))).collect())
    }
}

impl Datum {
    /// A float as data. NaN is a missing value, as it is to pandas, and an infinity is kept as its
    /// name.
    pub(crate) fn float(number: f64) -> Self {
        match Number::from_f64(number) {
            Some(number) => Self::Number(number),
            None if number.is_nan() => Self::Null,
            None => Self::Text(number.to_string().into()),
        }
    }

    /// The member `key` of a map, or the item at that position in a list.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map(members) => {
                members.iter().find(|(name, _)| **name == *key).map(|(_, value)| value)
            }
            Self::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// The part that a path of keys and positions, joined by dots, leads to.
    pub(crate) fn at(&self, path: &str) -> Option<Self> {
        if let Some(found) = self.get(path) {
            return Some(found.clone());
        }
        path.split_terminator('.').try_fold(self.clone(), |here, key| match &here {
            Self::Table(table) => {
                table.column(key).map(|cells| Self::List(cells.into())).or_else(|| {
                    key.parse().ok().filter(|row| *row < table.rows).map(|row| table.row(row))
                })
            }
            _ => here.get(key).cloned(),
        })
    }

    /// Whether it, or any part of it, has no plain form.
    pub(crate) fn has_unreadable(&self) -> bool {
        match self {
            Self::Unreadable(_) => true,
            Self::List(items) => items.iter().any(Self::has_unreadable),
            Self::Map(members) => members.iter().any(|(_, member)| member.has_unreadable()),
            Self::Table(table) => {
                table.columns.iter().flat_map(|(_, cells)| cells).any(Self::has_unreadable)
            }
            _ => false,
        }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn as_f64(&self) -> Option<f64> {
        if let Self::Number(number) = self { number.as_f64() } else { None }
    }

    /// The items of a list; none for anything else.
    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Text as itself, and anything else as JSON.
    pub(crate) fn spelt(&self) -> String {
        self.as_str().map_or_else(|| self.to_string(), Into::into)
    }

    /// The number of rows of a table, items of a list, keys of a map, or lines of a text.
    pub(crate) fn len(&self) -> Option<usize> {
        match self {
            Self::Table(table) => Some(table.rows),
            Self::List(items) => Some(items.len()),
            Self::Map(members) => Some(members.len()),
            Self::Text(text) => Some(text.lines().count()),
            _ => None,
        }
    }

    /// The value as a table; `None` if it is unreadable or would have too many columns.
    ///
    /// A list of maps has their keys for columns, and a map is one row. Any other list, and any
    /// other value, has the one column `value`.
    pub(crate) fn table(&self) -> Option<Rc<Table>> {
        let rows = match self {
            Self::Table(table) => return Some(table.clone()),
            Self::Unreadable(_) => return None,
            Self::List(items) => items,
            other => std::slice::from_ref(other),
        };
        if !rows.iter().all(|row| matches!(row, Self::Map(_))) {
            return Some(Rc::new(Table {
                rows: rows.len(),
                columns: vec![("value".into(), rows.into())],
            }));
        }
        let mut columns = Vec::new();
        let mut positions = foldhash::HashMap::default();
        for (at, row) in rows.iter().enumerate() {
            let Self::Map(members) = row else { continue };
            for (name, cell) in members.iter() {
                let position = *positions.entry(name).or_insert_with(|| {
                    columns.push((name.clone(), vec![Self::Null; rows.len()]));
                    columns.len() - 1
                });
                let (_, cells) = &mut columns[position];
                cells[at] = cell.clone();
                if columns.len() > MAX_COLUMNS && rows.len() > 1 {
                    return None;
                }
            }
        }
        Some(Rc::new(Table { rows: rows.len(), columns }))
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_unit(),
            Self::Bool(value) => to.serialize_bool(*value),
            Self::Number(number) => number.serialize(to),
            Self::Text(text) => to.serialize_str(text),
            Self::List(items) => to.collect_seq(items.iter()),
            Self::Map(members) => {
                to.collect_map(members.iter().map(|(key, value)| (&**key, value)))
            }
            Self::Table(table) => to.collect_seq((0..table.rows).map(|at| table.row(at))),
            Self::Unreadable(kind) => {
                let mut map = to.serialize_map(Some(1))?;
                map.serialize_entry("$unreadable", &**kind)?;
                map.end()
            }
        }
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(DatumVisitor)
    }
}

/// Builds a [`Datum`] from any JSON, keeping the order of its keys.
struct DatumVisitor;

impl<'de> Visitor<'de> for DatumVisitor {
    type Value = Datum;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Datum, E> {
        Ok(Datum::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Datum, E> {
        Ok(Datum::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Datum, E> {
        Ok(Datum::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Datum, E> {
        Ok(Datum::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Datum, E> {
        Ok(Datum::float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Datum, E> {
        Ok(Datum::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Datum, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Datum::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Datum, A::Error> {
        let members = std::iter::from_fn(|| members.next_entry::<String, Datum>().transpose());
        let members = members.map(|member| member.map(|(key, value)| (key.into(), value)));
        members.collect::<Result<_, _>>().map(Datum::Map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, text: &str) -> Datum {
        Datum::of_file(name, text.as_bytes())
    }

    #[test]
    fn a_csv_column_is_numbers_only_if_all_of_it_is() {
        assert_eq!(
            file("t.CSV", "\u{feff}zip,n,x\r\n01234,1.5,1\r\n9,,a\r\n").to_string(),
            r#"[{"zip":"01234","n":1.5,"x":"1"},{"zip":"9","n":null,"x":"a"}]"#
        );
    }

    #[test]
    fn a_file_is_text_in_the_encoding_of_its_mark_or_else_bytes() {
        let utf16: Vec<_> = "\u{feff}é\n1\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(Datum::of_file("t.csv", &utf16).to_string(), r#"[{"é":1}]"#);
        assert_eq!(Datum::of_file("t.png", b"\x89PNG"), Datum::Unreadable(Datum::BYTES.into()));
    }

    #[test]
    fn a_path_leads_through_keys_positions_and_columns() {
        let data = file("d.json", r#"{"z":[{"a":1},{"b":2}],"a.b":3}"#);
        let at = |path| data.at(path).map(|found| found.to_string());
        assert_eq!([at("z.1.b"), at("a.b"), at("z.2")], [Some("2".into()), Some("3".into()), None]);
        assert_eq!(data.at("").unwrap(), data);
        let table = Datum::Table(data.at("z").unwrap().table().unwrap());
        assert_eq!(table.at("b").unwrap().to_string(), "[null,2]");
    }
}
