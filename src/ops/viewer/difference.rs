//! How the content of two paired steps differs: cell by cell, or line by line.

use indexmap::IndexMap;
use serde::Serialize;

use super::cells::{CellDifference, differing_texts};
use super::item::{Limits, Shortener, items_to_show, read_data};
use crate::error::Result;
use crate::event::Event;
use crate::fold::Seq;
use crate::session::{ContentItem, OpenSession};
use crate::store::Content;
use crate::unified_diff::hunks;
use crate::value::{Datum, Table};

/// How deep objects and tuples are taken apart, to compare the tables in them.
const MAX_DEPTH: u8 = 3;

/// All that differs between two steps.
#[derive(Serialize)]
pub(crate) struct StepDifference {
    parts: Vec<(String, Difference)>,
    /// Whether the limits left some of it out.
    cut: bool,
}

/// How one value, file or text differs.
#[derive(Serialize)]
#[serde(untagged)]
enum Difference {
    Cells(CellDifference),
    Lines {
        patch: String,
    },
    /// Each side on one line. Null where a side has no such thing.
    Values {
        values: [Option<String>; 2],
    },
    /// Why it cannot be compared, or not wholly: an item's `state`, `binary`, `in_part` or `hidden`.
    Unknown {
        unknown: &'static str,
    },
}

impl StepDifference {
    /// Compares a step of one session with a step of another.
    pub(super) fn between(
        steps: [(&OpenSession, Seq); 2],
        content: &mut Content,
        limits: Limits,
    ) -> Result<Self> {
        let mut sides = IndexMap::<String, [Option<ContentItem>; 2]>::new();
        for (side, (session, step)) in steps.into_iter().enumerate() {
            for event in session.with_amendments(step)? {
                for item in items_to_show(event.get()) {
                    let label = label_of(event.get(), &item);
                    sides.entry(label).or_default()[side] = Some(item);
                }
            }
        }
        // Changed code is shown by file, and the scanner's `output` is only a preview of the values.
        sides.shift_remove("code");
        if sides
            .values()
            .any(|items| items.iter().all(|item| item.as_ref().is_some_and(|item| item.is_value)))
        {
            sides.shift_remove("preview of output");
        }
        let mut comparer = Comparer { shortener: Shortener::new(limits), parts: Vec::new() };
        for (label, items) in sides {
            let [old_id, new_id] =
                items.each_ref().map(|item| item.as_ref().map(|item| item.reference.id));
            if old_id == new_id {
                continue;
            }
            let [old, new] =
                items.map(|item| item.map(|item| read_data(&item, content, limits)).transpose());
            match (old?.transpose(), new?.transpose()) {
                (Ok(old), Ok(new)) => comparer.add_item(label, [old.as_ref(), new.as_ref()]),
                (Err(unknown), _) | (_, Err(unknown)) => {
                    comparer.parts.push((label, Difference::Unknown { unknown }))
                }
            }
        }
        Ok(Self { parts: comparer.parts, cut: comparer.shortener.has_cut })
    }
}

fn label_of(event: Event<'_>, item: &ContentItem) -> String {
    let is_preview =
        event.data().get("stack").is_some() && ["input", "output"].contains(&&*item.name);
    match &item.file {
        Some(file) => {
            format!("{}, as {}", file.path, if file.is_write { "written" } else { "read" })
        }
        None if is_preview => format!("preview of {}", item.name),
        None => item.name.trim_start_matches("value:").to_owned(),
    }
}

/// Gathers the differences between the data of two sides.
struct Comparer {
    shortener: Shortener,
    parts: Vec<(String, Difference)>,
}

impl Comparer {
    /// Adds how two items differ, whose bytes do. What it cannot show of that, it says.
    fn add_item(&mut self, label: String, sides: [Option<&Datum>; 2]) {
        let count = self.parts.len();
        self.add(&label, sides, MAX_DEPTH);
        let unknown = match &self.parts[count..] {
            [] if sides.iter().any(|side| matches!(side, Some(Datum::Unreadable(_)))) => "binary",
            [] => "hidden",
            [(_, Difference::Unknown { .. })] => return,
            _ if sides.into_iter().flatten().any(Datum::has_unreadable) => "in_part",
            _ => return,
        };
        self.parts.push((label, Difference::Unknown { unknown }));
    }

    /// Adds how `sides` differ, unless they are equal. Their members are compared apart, down to `depth`.
    fn add(&mut self, label: &str, sides: [Option<&Datum>; 2], depth: u8) {
        if sides[0] == sides[1] {
            return;
        }
        if let Some(depth) = depth.checked_sub(1)
            && let [Some(old), Some(new)] = sides.map(|side| side.and_then(members))
        {
            let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
            for name in self
                .shortener
                .rows(&names.filter(|name| old.get(*name) != new.get(*name)).collect::<Vec<_>>())
            {
                let members = [&old, &new].map(|side| side.get(*name).copied());
                self.add(&format!("{label} › {name}"), members, depth);
            }
            return;
        }
        let is_binary = sides.iter().any(|side| matches!(side, Some(Datum::Unreadable(_))));
        let texts = sides.map(|side| side.map(Datum::spelt));
        let difference = match sides.map(|side| side.and_then(rows_of)) {
            _ if is_binary => Difference::Unknown { unknown: "binary" },
            [Some(old), Some(new)] => {
                Difference::Cells(CellDifference::between([&old, &new], &mut self.shortener))
            }
            _ if texts.iter().flatten().any(|text| text.contains('\n')) => {
                // How the texts end is worth a remark only if it differs.
                let end =
                    if texts.iter().flatten().any(|text| text.ends_with('\n')) { "" } else { "\n" };
                let [old, new] = texts.map(|text| text.map_or(String::new(), |text| text + end));
                Difference::Lines { patch: self.shortener.text(&hunks(&old, &new)) }
            }
            _ => Difference::Values { values: differing_texts(sides, &mut self.shortener) },
        };
        self.parts.push((self.shortener.cell(label), difference));
    }
}

/// The members of an object, or the items of a tuple or a list that holds tables.
fn members(data: &Datum) -> Option<IndexMap<String, &Datum>> {
    match data {
        Datum::Map(members) => {
            Some(members.iter().map(|(name, value)| (name.to_string(), value)).collect())
        }
        Datum::List(items) if items.iter().any(|item| matches!(item, Datum::Table(_))) => {
            Some(items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect())
        }
        _ => None,
    }
}

fn rows_of(data: &Datum) -> Option<std::rc::Rc<Table>> {
    matches!(data, Datum::Table(_) | Datum::List(_)).then(|| data.table()).flatten()
}
