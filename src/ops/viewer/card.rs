//! One event as the page's panel shows it, with the start of each item of its content.

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::{
    about, details, event_title, in_reading_order, is_bulk, outcome_text, state_name,
};
use crate::error::Result;
use crate::event::own::is_record_of_erasure;
use crate::event::{Event, EventHash, SessionId, signer_of};
use crate::fold::Seq;
use crate::ops::context::Context;
use crate::session::ContentItem;
use crate::store::{Content, Store, StoredItem};
use crate::value::{Datum, Table};

const MAX_ITEMS: usize = 40;
const MAX_ITEM_BYTES: u64 = 8 << 20;
const MAX_ROWS: usize = 50;
const MAX_COLUMNS: usize = 40;
const MAX_CELL: usize = 300;
/// For all the text of one item.
const MAX_TEXT: usize = 20_000;

/// How much a card holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CardDetail {
    /// Enough for a row of a list.
    Brief,
    /// With its data, and only the names of its content.
    WithoutContent,
    /// With the start of each item of its content too.
    Full,
}

/// One event, as the page shows it.
#[derive(Serialize)]
pub(crate) struct Card {
    seq: u64,
    hash: EventHash,
    about: Option<String>,
    outcome: Option<String>,
    details: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signer: Option<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    data: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    items: Vec<Value>,
}

/// Makes cards, reading content as it needs to.
pub(super) struct CardMaker {
    content: Content,
    detail: CardDetail,
}

/// The cards of the events at `events` in a session's history. A number past its end gets none.
pub(crate) fn cards(
    context: &mut Context<'_>,
    session: &SessionId,
    events: &[Seq],
    detail: CardDetail,
) -> Result<Vec<Card>> {
    let store = context.store_at_once();
    let (history, mut maker) = (store.history(session)?, CardMaker::new(store, detail));
    let mut cards = Vec::new();
    for seq in events.iter().copied().map(u64::from) {
        history.scan_range(seq..seq + 1, |event| maker.card(event).map(|card| cards.push(card)))?;
    }
    Ok(cards)
}

/// Whether a person would want to see an item. The rest is the scanner's own, or what a review was given.
pub(super) fn is_shown(event: Event<'_>, item: &ContentItem) -> bool {
    let is_wanted_bulk = item.is_value || item.name.starts_with("file:") || item.name == "source";
    !is_record_of_erasure(event) && (is_wanted_bulk || !is_bulk(event, &item.name))
}

impl CardMaker {
    pub(super) fn new(store: &Store, detail: CardDetail) -> Self {
        Self { content: store.content(), detail }
    }

    pub(super) fn card(&mut self, event: Event<'_>) -> Result<Card> {
        // The page has the duration already.
        let mut facts = event.facts();
        facts.duration_ms = None;
        let mut card = Card {
            seq: event.seq(),
            hash: event.hash(),
            about: None,
            outcome: facts.outcome().map(|outcome| outcome_text(outcome, &facts)),
            details: details(event, &facts, event_title(event).fields_used),
            signer: event.verdict().and_then(|_| signer_of(event)).map(|key| key.label()),
            data: Value::Null,
            items: Vec::new(),
        };
        if self.detail != CardDetail::WithoutContent {
            card.about = about(event, &mut self.content)?;
        }
        if self.detail != CardDetail::Brief {
            let (order, mut items) = (in_reading_order(event), ContentItem::all(event));
            items.retain(|item| is_shown(event, item));
            items.truncate(MAX_ITEMS);
            items.sort_by_cached_key(|item| order.iter().position(|(name, _)| *name == item.name));
            card.items = items.iter().map(|item| self.item(item)).collect::<Result<_>>()?;
            card.data = event.data().to_value();
        }
        Ok(card)
    }

    fn item(&mut self, item: &ContentItem) -> Result<Value> {
        let reference = item.reference;
        let (state, view) = match self.detail {
            CardDetail::WithoutContent => ("left_out", Value::Null),
            _ if reference.size > MAX_ITEM_BYTES => ("too_large", Value::Null),
            _ => match self.content.read(&reference)? {
                StoredItem::Present(bytes)
                    if ["code", "patch", "source"].contains(&&*item.name) =>
                {
                    ("present", text(&String::from_utf8_lossy(&bytes), MAX_TEXT))
                }
                StoredItem::Present(bytes) => ("present", view(&item.datum(&bytes), 2, MAX_TEXT)),
                absent => (state_name(&absent), Value::Null),
            },
        };
        Ok(json!({
            "name": item.name,
            "file": item.file.as_ref().map(|file| &file.path),
            "written": item.file.as_ref().is_some_and(|file| file.is_write),
            "is_value": item.is_value,
            "size": reference.size,
            "masked": reference.masked,
            "copy": !view.is_null() && self.content.is_copy(&reference)?,
            "state": state,
            "view": view,
        }))
    }
}

fn start(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

fn text(text: &str, limit: usize) -> Value {
    json!({ "text": start(text, limit), "cut": text.len() > limit })
}

fn cell(text: &str) -> String {
    if text.len() > MAX_CELL { format!("{}…", start(text, MAX_CELL)) } else { text.to_owned() }
}

fn table(table: &Table) -> Value {
    let columns = || table.columns.iter().take(MAX_COLUMNS);
    // Numbers go as text too, since a browser would round the long ones.
    let spelt = |datum: &Datum| (*datum != Datum::Null).then(|| cell(&datum.spelt()));
    let row = |row: usize| columns().map(|(_, cells)| spelt(&cells[row])).collect::<Vec<_>>();
    json!({
        "columns": columns().map(|(name, _)| cell(name)).collect::<Vec<_>>(),
        "rows": (0..table.rows.min(MAX_ROWS)).map(row).collect::<Vec<_>>(),
        "shape": [table.rows, table.columns.len()],
    })
}

/// How the page shows `data`, in about `room` bytes: as a table, as the fields of an object down to `depth`, or else as text.
fn view(data: &Datum, depth: u8, room: usize) -> Value {
    let is_rows =
        !data.items().is_empty() && data.items().iter().all(|item| matches!(item, Datum::Map(_)));
    match data {
        _ if (is_rows || matches!(data, Datum::Table(_)))
            && let Some(rows) = data.table() =>
        {
            table(&rows)
        }
        Datum::Map(members) if depth > 0 && (1..=MAX_ROWS).contains(&members.len()) => {
            let share = (room / members.len()).max(MAX_CELL);
            let field = |(key, value): &(std::rc::Rc<str>, Datum)| {
                json!([cell(key), view(value, depth - 1, share)])
            };
            json!({ "fields": members.iter().map(field).collect::<Vec<_>>() })
        }
        Datum::Unreadable(kind) => json!({ "unreadable": &**kind }),
        _ => text(&data.spelt(), room),
    }
}
