//! Reads a value in the scanner's stored form, which `docs/format.md` describes, as plain data.

mod columns;

use std::rc::Rc;

use super::datum::{Datum, Table};
use super::stored::split;
use super::{arrow_ipc, scalars};

/// How much a value may grow by decoding. A shared part is spelt out wherever it stands, so a small
/// value could stand for a vast one.
const MAX_SHARED_NODES: usize = 10_000_000;
const MAX_SHARED_DEPTH: usize = 32;

impl Datum {
    /// Decodes a value that the scanner stored. Whatever has no plain form becomes
    /// [`Datum::Unreadable`].
    pub(crate) fn of_value(bytes: &[u8]) -> Self {
        Self::decode(bytes, false)
    }

    /// Like [`Datum::of_value`], for a person to look at. The levels of a frame's index are its first
    /// columns, whose names end in [`Table::INDEX`]. A time that had a zone ends in `UTC`, which it
    /// is given in, and a duration is given in seconds.
    pub(crate) fn of_value_for_reader(bytes: &[u8]) -> Self {
        Self::decode(bytes, true)
    }

    fn decode(bytes: &[u8], is_for_reader: bool) -> Self {
        let Some((tree, buffers)) = split::<Self>(bytes) else {
            return Self::Unreadable("a value that was masked or is too deep".into());
        };
        Decoder {
            buffers,
            is_for_reader,
            numbered: Vec::new(),
            numbering_lost: false,
            allowance: MAX_SHARED_NODES,
        }
        .value(&tree)
    }

    /// Takes the size of this value from `allowance`. `None` if it is larger than that, or deeper
    /// than `depth`.
    fn spend_size(&self, allowance: &mut usize, depth: usize) -> Option<()> {
        *allowance = allowance.checked_sub(1 + self.as_str().map_or(0, |text| text.len() / 16))?;
        let mut inside = |part: &Self| part.spend_size(allowance, depth.checked_sub(1)?);
        match self {
            Self::List(items) => items.iter().try_for_each(inside),
            Self::Map(members) => members.iter().try_for_each(|(_, member)| inside(member)),
            Self::Table(table) => {
                table.columns.iter().flat_map(|(_, cells)| cells).try_for_each(inside)
            }
            _ => Some(()),
        }
    }
}

/// Walks the tree of one stored value.
struct Decoder<'a> {
    buffers: Vec<&'a [u8]>,
    /// See [`Datum::of_value_for_reader`].
    is_for_reader: bool,
    /// The mutable objects, by the numbers that a `ref` uses. `None` while one is being read.
    numbered: Vec<Option<Datum>>,
    /// Whether something was passed over that may have held such objects, so that later numbers are
    /// unknown.
    numbering_lost: bool,
    /// How many more nodes may be made that the stored value does not spell out.
    allowance: usize,
}

fn text<'n>(node: &'n Datum, field: &str) -> Option<&'n str> {
    node.get(field)?.as_str()
}

fn count(node: &Datum) -> Option<usize> {
    let Datum::Number(number) = node else { return None };
    number.as_u64()?.try_into().ok()
}

impl<'a> Decoder<'a> {
    /// Decodes any node, and numbers it if it is mutable.
    fn value(&mut self, node: &Datum) -> Datum {
        let kind = matches!(node, Datum::Map(_)).then(|| text(node, "$")).flatten();
        let is_mutable = match kind {
            None => matches!(node, Datum::List(_) | Datum::Map(_)),
            Some("reduce") => node.get("mutable") == Some(&Datum::Bool(true)),
            Some(kind) => MUTABLE.contains(&kind),
        };
        let number = (is_mutable && !self.numbering_lost).then(|| {
            self.numbered.push(None);
            self.numbered.len() - 1
        });
        let value = match (kind, node) {
            (Some(kind), _) => self.tagged(kind, node).unwrap_or_else(|| {
                self.numbering_lost = true;
                Datum::Unreadable(text(node, "type").unwrap_or(kind).into())
            }),
            (None, Datum::List(items)) => Datum::List(self.values(items).into()),
            (None, other) => self.members(other),
        };
        if let Some(number) = number {
            self.numbered[number] = Some(value.clone());
        }
        value
    }

    fn values(&mut self, nodes: &[Datum]) -> Vec<Datum> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    /// Decodes the list in the field `name` of `node`.
    fn field(&mut self, node: &Datum, name: &str) -> Option<Vec<Datum>> {
        self.items(node.get(name)?)
    }

    /// Decodes the members of a map, without giving the map itself a number.
    fn members(&mut self, node: &Datum) -> Datum {
        match node {
            _ if text(node, "$") == Some("dict") => {
                self.tagged("dict", node).unwrap_or(Datum::Null)
            }
            Datum::Map(members) => Datum::Map(
                members.iter().map(|(key, member)| (key.clone(), self.value(member))).collect(),
            ),
            atom => atom.clone(),
        }
    }

    fn buffer(&self, node: &Datum, field: &str) -> Option<&'a [u8]> {
        self.buffers.get(count(node.get(field)?)?).copied()
    }

    /// The object that has this number.
    fn shared(&mut self, number: &Datum) -> Option<Datum> {
        let shared = self.numbered.get(count(number)?).cloned().flatten();
        let shared = shared
            .filter(|shared| shared.spend_size(&mut self.allowance, MAX_SHARED_DEPTH).is_some());
        Some(shared.unwrap_or_else(|| Datum::Unreadable("a shared object".into())))
    }

    /// Decodes a node whose `$` is `kind`; `None` if it has no plain form.
    fn tagged(&mut self, kind: &str, node: &Datum) -> Option<Datum> {
        Some(match kind {
            "ref" => self.shared(node.get("to")?)?,
            "list" | "tuple" | "set" | "frozenset" => {
                Datum::List(self.field(node, "items")?.into())
            }
            "dict" => {
                let (keys, values) = (self.field(node, "keys")?, self.field(node, "values")?);
                Datum::Map(keys.iter().map(|key| key.spelt().into()).zip(values).collect())
            }
            "float" => Datum::float(text(node, "value")?.parse().ok()?),
            "complex" | "int" => node.get("value")?.clone(),
            "path" => node.get("text")?.clone(),
            "zone" => node.get("key")?.clone(),
            "name" | "member" => node.get("name")?.clone(),
            "bytes" | "bytearray" => Datum::Unreadable(kind.into()),
            "nan" | "pandas.NA" | "pandas.NaT" => Datum::Null,
            "object" => match self.members(node.get("fields")?) {
                Datum::Map(fields) => Datum::Map(
                    fields.iter().filter(|(name, _)| !name.starts_with("__")).cloned().collect(),
                ),
                other => other,
            },
            "reduce" => self.reduced(node)?,
            "numpy.scalar" | "numpy.nan" => self.cells(node)?.pop()?,
            "numpy.array" => array_of(self.cells(node)?, node)?,
            "pandas.array" | "pyarrow.array" | "pandas.index" => {
                Datum::List(self.cells(node)?.into())
            }
            _ => self.counted_table(node)?,
        })
    }

    /// Decodes a table, and passes over the numbers of the `objects` in it that are not read.
    fn counted_table(&mut self, node: &Datum) -> Option<Datum> {
        let Some(objects) = node.get("objects").and_then(count).filter(|_| !self.numbering_lost)
        else {
            return self.table(node);
        };
        self.allowance = self.allowance.checked_sub(objects)?;
        // The table itself has been given the first of the numbers.
        let end = self.numbered.len() + objects.checked_sub(1)?;
        let labels = node.get("labels")?;
        self.numbering_lost =
            labels.get("levels").is_some() || labels.at("data.identity").is_some();
        let table = self.table(node)?;
        self.numbered.resize(end, None);
        self.numbering_lost = false;
        Some(table)
    }

    /// Decodes an object that was stored by pickle's protocol, if its class is a well-known one.
    fn reduced(&mut self, node: &Datum) -> Option<Datum> {
        let call = text(node.get("call")?, "name")?;
        let packed = node.get("args")?.get("0").and_then(|first| self.buffer(first, "buffer"));
        // Every part is read, in the scanner's order, so that its objects get their numbers.
        let args = self.field(node, "args")?;
        let state = self.value(node.get("state")?);
        let items = self.field(node, "items")?;
        let pairs = self.field(node, "pairs")?;
        self.members(node.get("own")?);
        let pair = |[key, value]: &[Datum; 2]| (key.spelt().into(), value.clone());
        Some(match (call, packed) {
            ("datetime:date" | "datetime:datetime", Some([high, low, month, day, time @ ..])) => {
                // Python packs these in bytes, and keeps its `fold` flag in the month's top bit.
                let date =
                    format!("{:04}-{:02}-{day:02}", u16::from_be_bytes([*high, *low]), month & 127);
                let time = match time {
                    [h, m, s, 0, 0, 0] => format!("T{h:02}:{m:02}:{s:02}"),
                    [h, m, s, a, b, c] => {
                        format!("T{h:02}:{m:02}:{s:02}.{:06}", u32::from_be_bytes([0, *a, *b, *c]))
                    }
                    _ => String::new(),
                };
                Datum::Text((date + &time).into())
            }
            ("decimal:Decimal", _) => Datum::float(args.first()?.as_str()?.parse().ok()?),
            ("collections:Counter", _) => args.first()?.clone(),
            ("collections:OrderedDict" | "collections:defaultdict", _) => {
                Datum::Map(pairs.as_chunks().0.iter().map(pair).collect())
            }
            ("collections:deque", _) => Datum::List(items.into()),
            // A named tuple, or an object that is all in its state.
            ("copyreg:__newobj__", _) if args.len() > 1 => Datum::List(args[1..].into()),
            ("copyreg:__newobj__", _) if matches!(state, Datum::Map(_)) => {
                state.get("__dict__").unwrap_or(&state).clone()
            }
            _ => Datum::Unreadable(call.into()),
        })
    }

    /// Decodes a data frame or a series. An index with names, as grouping leaves one, becomes the
    /// first columns.
    fn table(&mut self, node: &Datum) -> Option<Datum> {
        let rows = count(node.get("rows")?)?;
        let mut columns = Vec::new();
        for (name, data) in node.get("names")?.items().iter().zip(node.get("data")?.items()) {
            let name =
                name.as_str().filter(|name| *name != "None" && !name.is_empty()).unwrap_or("value");
            let cells = self.cells(data).filter(|cells| cells.len() == rows);
            self.numbering_lost |= cells.is_none() && node.get("objects").is_some();
            columns.push((Rc::from(name), cells));
        }
        if let Some(index) = node.get("index") {
            self.numbering_lost |= node.get("objects").is_some();
            let levels =
                index.get("levels").map(Datum::items).zip(index.get("codes").map(Datum::items));
            for (at, name) in index.get("names")?.items().iter().enumerate().rev() {
                let is_new = |name: &&str| columns.iter().all(|(column, _)| **column != **name);
                let name = match name.as_str() {
                    name if self.is_for_reader => {
                        format!("{} {}", name.unwrap_or_default(), Table::INDEX)
                    }
                    Some(name) if is_new(&name) => name.to_owned(),
                    _ => continue,
                };
                let name = if self.is_for_reader { name.trim_start() } else { &name };
                let cells = match levels {
                    Some((levels, codes)) => self.categorical(levels.get(at)?, codes.get(at)?),
                    None => self.cells(index),
                };
                columns.insert(0, (name.into(), cells.filter(|cells| cells.len() == rows)));
            }
            self.numbering_lost |= ["attrs", "extra"]
                .iter()
                .any(|field| node.get(field).and_then(Datum::len) > Some(0));
        }
        let mut filled = Vec::new();
        for (name, cells) in columns {
            let unread = || {
                self.allowance = self.allowance.checked_sub(rows)?;
                Some(vec![Datum::Unreadable("a column of this type".into()); rows])
            };
            filled.push((name, cells.or_else(unread)?));
        }
        (!filled.is_empty() || rows <= MAX_SHARED_NODES)
            .then(|| Datum::Table(Rc::new(Table { rows, columns: filled })))
    }

    /// Says of each of `times` that it is in UTC, if they had a zone and are for a reader.
    fn marked_as_utc(&self, mut times: Vec<Datum>, has_zone: bool) -> Vec<Datum> {
        for time in times.iter_mut().filter(|_| has_zone && self.is_for_reader) {
            if let Datum::Text(text) = time {
                *text = format!("{text} UTC").into();
            }
        }
        times
    }

    /// Decodes a column whose `codes` are positions in its `levels`.
    fn categorical(&mut self, levels: &Datum, codes: &Datum) -> Option<Vec<Datum>> {
        let levels = self.cells(levels)?;
        let level = |code: &Datum| {
            count(code).and_then(|at| levels.get(at).cloned()).unwrap_or(Datum::Null)
        };
        Some(self.cells(codes)?.iter().map(level).collect())
    }

    /// Decodes the cells of a column or an array, in any of the forms that they are stored in.
    fn cells(&mut self, node: &Datum) -> Option<Vec<Datum>> {
        if node.get("items").is_some() {
            return self.field(node, "items");
        }
        if matches!(text(node, "$"), Some("pyarrow.ipc" | "polars.ipc")) {
            let stream = self.buffer(node, "buffer")?;
            return Some(
                self.marked_as_utc(arrow_ipc::cells(stream)?, arrow_ipc::has_zone(stream)),
            );
        }
        if let Some(lengths) = self.buffer(node, "lengths") {
            let mut rest = self.buffer(node, "buffer")?;
            let next = |length: &[u8; 8]| {
                let length = usize::try_from(i64::from_le_bytes(*length)).ok();
                let text = str::from_utf8(rest.split_off(..length.unwrap_or(0))?).ok()?;
                rest.split_off_first();
                Some(length.map_or(Datum::Null, |_| Datum::Text(text.into())))
            };
            return lengths.as_chunks().0.iter().map(next).collect();
        }
        if let Some(bytes) = self.buffer(node, "buffer") {
            let dtype = text(node, "dtype")?;
            return numbers(dtype, bytes)
                .or_else(|| durations(dtype, bytes).filter(|_| self.is_for_reader));
        }
        if let Some([start, stop, step]) = node.get("range").map(Datum::items) {
            let [start, stop, step] = [start.as_f64()?, stop.as_f64()?, step.as_f64()?];
            let length = ((stop - start) / step).ceil() as usize;
            self.allowance = self.allowance.checked_sub(length)?;
            return Some(
                (0..length)
                    .map(|at| Datum::Number(((start + step * at as f64) as i64).into()))
                    .collect(),
            );
        }
        match text(node, "$")? {
            "categories" => {
                let cells = self.categorical(node.get("of")?, node.get("data")?);
                if node.get("identity") == Some(&Datum::Null) && !self.numbering_lost {
                    self.numbered.push(None);
                }
                cells
            }
            "masked" => {
                let cells =
                    self.cells(node.get("data")?)?.into_iter().zip(self.cells(node.get("mask")?)?);
                Some(
                    cells
                        .map(
                            |(cell, hidden)| {
                                if hidden == Datum::Bool(true) { Datum::Null } else { cell }
                            },
                        )
                        .collect(),
                )
            }
            "periods" => None,
            "times" => {
                let cells = self.cells(node.get("data")?)?;
                Some(self.marked_as_utc(
                    cells,
                    node.get("zone").is_some_and(|zone| *zone != Datum::Null),
                ))
            }
            _ => self.cells(node.get("data")?),
        }
    }
}

/// The tagged kinds that the scanner numbers.
const MUTABLE: [&str; 14] = [
    "list",
    "nan",
    "numpy.nan",
    "dict",
    "set",
    "bytearray",
    "object",
    "numpy.array",
    "pandas.array",
    "pandas.index",
    "pandas.DataFrame",
    "pandas.Series",
    "polars.DataFrame",
    "polars.Series",
];

/// Arranges the `cells` of a NumPy array by its shape. One dimension gives a list, and two a table
/// whose columns are numbered.
fn array_of(mut cells: Vec<Datum>, node: &Datum) -> Option<Datum> {
    let shape: Vec<_> = node.get("shape")?.items().iter().map(count).collect::<Option<_>>()?;
    let [rows, width] = shape[..] else {
        return if shape.is_empty() {
            cells.pop()
        } else {
            (shape.len() == 1).then(|| Datum::List(cells.into()))
        };
    };
    if rows.checked_mul(width) != Some(cells.len()) || cells.is_empty() {
        return (rows == 0).then(|| Datum::List([].into()));
    }
    let (down, across) = if text(node, "order") == Some("F") { (1, rows) } else { (width, 1) };
    let column = |at: usize| {
        (
            at.to_string().into(),
            (0..rows).map(|row| cells[row * down + at * across].clone()).collect(),
        )
    };
    Some(Datum::Table(Rc::new(Table { rows, columns: (0..width).map(column).collect() })))
}

/// Decodes a buffer of NumPy's `dtype`: booleans, numbers or times, little-endian.
fn numbers(dtype: &str, bytes: &[u8]) -> Option<Vec<Datum>> {
    macro_rules! read {
        ($type:ty, $make:expr) => {
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|bytes| $make(<$type>::from_le_bytes(*bytes).into()))
                .collect()
        };
    }
    Some(match dtype.strip_prefix(['<', '|'])? {
        "b1" => bytes.iter().map(|byte| Datum::Bool(*byte != 0)).collect(),
        "i1" => read!(i8, Datum::Number),
        "i2" => read!(i16, Datum::Number),
        "i4" => read!(i32, Datum::Number),
        "i8" => read!(i64, Datum::Number),
        "u1" => read!(u8, Datum::Number),
        "u2" => read!(u16, Datum::Number),
        "u4" => read!(u32, Datum::Number),
        "u8" => read!(u64, Datum::Number),
        "f4" => read!(f32, Datum::float),
        "f8" => read!(f64, Datum::float),
        other => {
            let nanos: i128 = match other.strip_prefix("M8")? {
                "[D]" => 86_400_000_000_000,
                "[s]" => 1_000_000_000,
                "[ms]" => 1_000_000,
                "[us]" => 1000,
                "[ns]" => 1,
                _ => return None,
            };
            read!(i64, |ticks| iso_time(ticks, nanos))
        }
    })
}

/// Decodes numpy's `timedelta64`, as text such as `1.5 s`.
fn durations(dtype: &str, bytes: &[u8]) -> Option<Vec<Datum>> {
    let units = ["<m8[s]", "<m8[ms]", "<m8[us]", "<m8[ns]"];
    let decimals = 3 * units.iter().position(|unit| *unit == dtype)? as i32;
    let duration = |bytes: &[u8; 8]| match i64::from_le_bytes(*bytes) {
        i64::MIN => Datum::Null,
        ticks => Datum::Text(format!("{} s", scalars::decimal(ticks.into(), decimals)).into()),
    };
    Some(bytes.as_chunks().0.iter().map(duration).collect())
}

/// A NumPy time as ISO 8601 text. Its least value, `NaT`, is a missing one.
fn iso_time(ticks: i128, nanos_in_tick: i128) -> Datum {
    let nanos = ticks * nanos_in_tick;
    let seconds = i64::try_from(nanos.div_euclid(1_000_000_000)).ok();
    match seconds.and_then(|seconds| {
        chrono::DateTime::from_timestamp(seconds, nanos.rem_euclid(1_000_000_000) as u32)
    }) {
        _ if ticks == i64::MIN.into() => Datum::Null,
        Some(time) => Datum::Text(format!("{:?}", time.naive_utc()).into()),
        None => Datum::Unreadable("a time".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(stored: &str) -> String {
        Datum::of_value(stored.as_bytes()).to_string()
    }

    #[test]
    fn a_reader_gets_the_index_the_zone_and_durations_and_a_check_does_not() {
        let mut stored = concat!(
            r#"{"$":"pandas.frame","rows":1,"names":["at","lag"],"#,
            r#""data":[{"$":"times","zone":"Europe/Paris","data":{"dtype":"<M8[ms]","buffer":0}},"#,
            r#"{"$":"times","zone":null,"data":{"dtype":"<m8[ms]","buffer":0}}],"#,
            r#""index":{"$":"pandas.index","names":[null],"range":[7,8,1]}}"#,
            "\n[8]\n"
        )
        .as_bytes()
        .to_vec();
        stored.extend(61_000_i64.to_le_bytes());
        assert_eq!(
            Datum::of_value_for_reader(&stored).to_string(),
            r#"[{"(index)":7,"at":"1970-01-01T00:01:01 UTC","lag":"61.0 s"}]"#
        );
        assert_eq!(
            Datum::of_value(&stored).to_string(),
            r#"[{"at":"1970-01-01T00:01:01","lag":{"$unreadable":"a column of this type"}}]"#
        );
    }

    #[test]
    fn a_shared_object_stands_wherever_it_is_named_and_a_cycle_is_cut() {
        assert_eq!(
            plain(
                r#"{"z":{"$":"tuple","items":[[1]]},"a":{"$":"ref","to":1},"me":{"$":"ref","to":0}}"#
            ),
            r#"{"z":[[1]],"a":[1],"me":{"$unreadable":"a shared object"}}"#
        );
    }

    #[test]
    fn after_what_cannot_be_read_no_number_is_guessed() {
        assert_eq!(
            plain(r#"[{"$":"opaque","type":"t"},[1],[2],{"$":"ref","to":2}]"#),
            r#"[{"$unreadable":"t"},[1],[2],{"$unreadable":"a shared object"}]"#
        );
    }

    #[test]
    fn sizes_that_lie_give_no_data() {
        let table = r#"{"$":"t","rows":99999999999,"names":["a"],"data":[{"$":"x"}]}"#;
        let longer = "{\"$\":\"numpy.scalar\",\"dtype\":\"|u1\",\"buffer\":0}\n[1]\nab";
        let wide = r#"{"$":"numpy.array","shape":[99999999999,0],"items":[]}"#;
        for stored in [table, longer, wide] {
            assert!(matches!(Datum::of_value(stored.as_bytes()), Datum::Unreadable(_)), "{stored}");
        }
    }
}
