//! An item of content as the page shows it: a table, the fields of an object, or text.

use serde::Serialize;

use crate::analysis::{in_reading_order, is_bulk, state_name};
use crate::error::Result;
use crate::event::Event;
use crate::event::own::is_record_of_erasure;
use crate::session::ContentItem;
use crate::store::{Content, StoredItem};
use crate::value::{Datum, Table};

/// The items that are shown as they were written, even where they could be read as JSON.
const TEXT_ITEMS: [&str; 6] = ["code", "patch", "source", "prompt", "text", "thinking"];
/// How deep the fields of an object are shown as fields. What lies deeper is shown as JSON.
const FIELD_DEPTH: u8 = 2;

/// How much of an item is shown. Lengths are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// A larger item is not read.
    pub(super) item: u64,
    /// For all the text of one item.
    pub(super) text: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) cell: usize,
}

impl Limits {
    /// Until the reader asks for all.
    pub(crate) const START: Self =
        Self { item: 32 << 20, text: 20_000, rows: 50, columns: 40, cell: 300 };
    /// After that.
    pub(crate) const ALL: Self =
        Self { item: 32 << 20, text: 4 << 20, rows: 5000, columns: 200, cell: 5000 };
    /// In an exported file, which has no server to ask for more.
    pub(super) const IN_FILE: Self =
        Self { item: 8 << 20, text: 256 << 10, rows: 500, columns: 100, cell: 2000 };
}

/// An item, with as much of it as the limits allow.
#[derive(Serialize)]
pub(super) struct ShownItem {
    pub(super) name: String,
    file: Option<String>,
    written: bool,
    is_value: bool,
    size: u64,
    masked: bool,
    /// Whether it is the copy of an erased item.
    copy: bool,
    /// `present`, or why it is not shown.
    state: &'static str,
    pub(super) view: Option<View>,
    /// Whether the view leaves some of it out.
    pub(super) cut: bool,
}

/// The form in which data is drawn. Numbers go as text, since a browser would round the long ones.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum View {
    Text {
        text: String,
    },
    Table {
        columns: Vec<String>,
        /// How many of the first columns are a frame's index.
        index_columns: usize,
        rows: Vec<Vec<Option<String>>>,
        /// How many rows and columns there are in all.
        shape: [usize; 2],
    },
    Fields {
        fields: Vec<(String, View)>,
    },
    Unreadable {
        unreadable: String,
    },
}

/// The items of `event` that a person would want to see, in the order to read them. The rest is the
/// scanner's own, or what a review was given.
pub(super) fn items_to_show(event: Event<'_>) -> Vec<ContentItem> {
    let is_shown = |item: &ContentItem| {
        let is_wanted_bulk =
            item.is_value || item.name.starts_with("file:") || item.name == "source";
        let is_plan_of_scanner = item.name == "changes" && event.data().get("stack").is_some();
        !is_record_of_erasure(event)
            && !is_plan_of_scanner
            && (is_wanted_bulk || !is_bulk(event, &item.name))
    };
    let (order, mut items) = (in_reading_order(event), ContentItem::all(event));
    items.retain(is_shown);
    items.sort_by_cached_key(|item| order.iter().position(|(name, _)| *name == item.name));
    items
}

/// Reads `item` as data. The error is the name of the reason why it cannot be shown.
pub(super) fn read_data(
    item: &ContentItem,
    content: &mut Content,
    limits: Limits,
) -> Result<Result<Datum, &'static str>> {
    if item.reference.size > limits.item {
        return Ok(Err("too_large"));
    }
    Ok(match content.read(&item.reference)? {
        StoredItem::Present(bytes) if TEXT_ITEMS.contains(&&*item.name) => {
            Ok(Datum::Text(String::from_utf8_lossy(&bytes).into()))
        }
        StoredItem::Present(bytes) => Ok(item.datum_for_reader(&bytes)),
        absent => Err(state_name(&absent)),
    })
}

/// A cell of a table, as text.
pub(super) fn cell_text(cell: &Datum) -> String {
    if matches!(cell, Datum::Unreadable(_)) { "(no plain form)".to_owned() } else { cell.spelt() }
}

impl ShownItem {
    /// Only what the log itself says of `item`, and in `state`, why that is all.
    pub(super) fn unread(item: &ContentItem, state: &'static str) -> Self {
        Self {
            name: item.name.clone(),
            file: item.file.as_ref().map(|file| file.path.clone()),
            written: item.file.as_ref().is_some_and(|file| file.is_write),
            is_value: item.is_value,
            size: item.reference.size,
            masked: item.reference.masked,
            copy: false,
            state,
            view: None,
            cut: false,
        }
    }

    pub(super) fn read(item: &ContentItem, content: &mut Content, limits: Limits) -> Result<Self> {
        let data = match read_data(item, content, limits)? {
            Ok(data) => data,
            Err(state) => return Ok(Self::unread(item, state)),
        };
        let mut shortener = Shortener::new(limits);
        let view = Some(shortener.view(&data, FIELD_DEPTH, limits.text));
        let copy = content.is_copy(&item.reference)?;
        Ok(Self { view, cut: shortener.has_cut, copy, ..Self::unread(item, "present") })
    }
}

/// Holds text and tables to the limits, and notes whether that left anything out.
pub(super) struct Shortener {
    limits: Limits,
    pub(super) has_cut: bool,
}

impl Shortener {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, has_cut: false }
    }

    /// The start of `text`, with an ellipsis if that is not all.
    fn start(&mut self, text: &str, limit: usize) -> String {
        let start = &text[..text.floor_char_boundary(limit)];
        self.has_cut |= start.len() < text.len();
        if start.len() < text.len() { format!("{start}…") } else { text.to_owned() }
    }

    pub(super) fn text(&mut self, text: &str) -> String {
        self.start(text, self.limits.text)
    }

    pub(super) fn cell(&mut self, text: &str) -> String {
        self.start(text, self.limits.cell)
    }

    pub(super) fn fits_cell(&self, text: &str) -> bool {
        text.len() <= self.limits.cell
    }

    /// The first of `rows`.
    pub(super) fn rows<'a, T>(&mut self, rows: &'a [T]) -> &'a [T] {
        self.first(rows, self.limits.rows)
    }

    /// The first of `columns`.
    pub(super) fn columns<'a, T>(&mut self, columns: &'a [T]) -> &'a [T] {
        self.first(columns, self.limits.columns)
    }

    fn first<'a, T>(&mut self, all: &'a [T], limit: usize) -> &'a [T] {
        self.has_cut |= all.len() > limit;
        &all[..all.len().min(limit)]
    }

    fn table(&mut self, table: &Table) -> View {
        let columns = self.columns(&table.columns);
        let index_columns = table.index_columns().min(columns.len());
        self.has_cut |= table.rows > self.limits.rows;
        let mut rows = vec![Vec::new(); table.rows.min(self.limits.rows)];
        for (_, cells) in columns {
            for (row, cell) in rows.iter_mut().zip(cells) {
                row.push((*cell != Datum::Null).then(|| self.cell(&cell_text(cell))));
            }
        }
        View::Table {
            columns: columns.iter().map(|(name, _)| self.cell(name)).collect(),
            index_columns,
            rows,
            shape: [table.rows, table.columns.len() - index_columns],
        }
    }

    /// `data` as a table, as the fields of an object down to `depth`, or else as about `room` bytes of text.
    fn view(&mut self, data: &Datum, depth: u8, room: usize) -> View {
        let items = data.items();
        let is_rows = !items.is_empty() && items.iter().all(|item| matches!(item, Datum::Map(_)));
        let holds_table = items.iter().any(|item| matches!(item, Datum::Table(_)));
        let members: Vec<_> = match data {
            _ if (is_rows || matches!(data, Datum::Table(_)))
                && let Some(rows) = data.table() =>
            {
                return self.table(&rows);
            }
            Datum::Unreadable(kind) => return View::Unreadable { unreadable: kind.to_string() },
            Datum::Map(members) => {
                members.iter().map(|(key, value)| (key.to_string(), value)).collect()
            }
            _ if holds_table => (0..).map(|at: usize| at.to_string()).zip(items).collect(),
            _ => Vec::new(),
        };
        if depth == 0 || !(1..=self.limits.rows).contains(&members.len()) {
            return View::Text { text: self.start(&data.spelt(), room) };
        }
        let share = (room / members.len()).max(self.limits.cell);
        let field =
            |(key, value): (String, _)| (self.cell(&key), self.view(value, depth - 1, share));
        View::Fields { fields: members.into_iter().map(field).collect() }
    }
}
