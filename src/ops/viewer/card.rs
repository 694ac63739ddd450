//! One event as the page shows it: in a row, in the conversation, or in the panel.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::flags::may_hold_reply;
use super::item::{Limits, Shortener, ShownItem, View, items_to_show};
use super::markdown;
use crate::analysis::{
    Dataflow, about_up_to, answers_in, details, event_title, outcome_text, reason_for_refusal,
};
use crate::checkout::patch_of_call;
use crate::error::Result;
use crate::event::{
    Access, ContentRef, Event, EventHash, Facts, Kind, Outcome, Resource, SessionId, signer_of,
};
use crate::fold::Seq;
use crate::ops::context::Context;
use crate::session::OpenSession;
use crate::store::{Content, Store};
use crate::text::{clip, one_line};

const MAX_ITEMS: usize = 40;
/// The most characters of a path, and of any other text, in a row.
const MAX_PATH: usize = 1000;
const MAX_PREVIEW: usize = 200;

/// How much a card holds.
#[derive(Clone, Copy)]
pub(crate) enum CardDetail {
    /// Enough for a row of a list.
    Brief,
    /// With its data, and only the names of its content.
    WithoutContent,
    /// With as much of each item of its content as these limits allow.
    Full(Limits),
}

/// One event, as the page shows it.
#[derive(Serialize)]
pub(crate) struct Card {
    seq: u64,
    hash: EventHash,
    outcome: Option<String>,
    details: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signer: Option<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    data: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) items: Vec<ShownItem>,
    #[serde(flatten)]
    summary: Option<Summary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    arguments: Vec<Argument>,
    /// What a call of a file tool asked to change.
    #[serde(skip_serializing_if = "Option::is_none")]
    edit: Option<Edit>,
    /// The files that an agent's call wrote or removed, as the client or a hook saw it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    written: Vec<String>,
    /// What a person said in the call's result: why it was refused, or the answer to its question.
    #[serde(skip_serializing_if = "Option::is_none")]
    said: Option<String>,
    /// A model's words, parsed as Markdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<Vec<markdown::Node>>,
}

/// What a row says of an event's content.
#[derive(Serialize)]
struct Summary {
    /// What it was about, in a few words.
    about: Option<String>,
    /// The file that a call was about.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// The name and the start of each argument of a function, by which its calls are told apart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    previews: Vec<(String, String)>,
}

/// An argument of a scanned call, or a variable that a statement took.
#[derive(Serialize)]
struct Argument {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    shape: Vec<u64>,
    preview: Option<String>,
    /// The step that gave this very value, and its name there. That step's card has it whole.
    source: Option<(Seq, String)>,
}

#[derive(Serialize)]
struct Edit {
    patch: String,
    cut: bool,
    /// Whether the call wrote a whole file whose earlier text is not known, so that all counts as added.
    lacks_earlier_text: bool,
}

/// Makes cards, reading content as it needs to.
pub(super) struct CardMaker<'a> {
    content: Content,
    detail: CardDetail,
    /// Needed for the arguments on a full card.
    dataflow: Option<Dataflow<'a>>,
}

/// The cards of the events at `events` in a session's history. A number past its end gets none.
pub(crate) fn cards(
    context: &mut Context<'_>,
    id: &SessionId,
    events: &[Seq],
    detail: CardDetail,
) -> Result<Vec<Card>> {
    let store = context.store_at_once();
    let (history, mut found) = (store.history(id)?, Vec::new());
    for seq in events.iter().copied().map(u64::from) {
        history.scan_range(seq..seq + 1, |event| {
            found.push(event.to_owned());
            Ok(())
        })?;
    }
    let needs_graph = matches!(detail, CardDetail::Full(_))
        && found.iter().any(|event| takes_values(event.get()));
    let session = needs_graph.then(|| OpenSession::open(store, id)).transpose()?;
    let mut maker = CardMaker::new(store, detail, session.as_ref());
    found.iter().map(|event| maker.card(event.get())).collect()
}

/// Whether `event` is a scanned call with arguments, or a statement or a cell.
fn takes_values(event: Event<'_>) -> bool {
    let has = |field| event.data().get(field).is_some();
    event.kind().is_step() && has("run_id") && (has("inputs") || event.is_statement_or_cell())
}

impl<'a> CardMaker<'a> {
    pub(super) fn new(store: &Store, detail: CardDetail, session: Option<&'a OpenSession>) -> Self {
        let dataflow = session.map(|session| Dataflow::new(store, session));
        Self { content: store.content(), detail, dataflow }
    }

    /// Drops what it remembers of earlier steps, so that a long history takes no more memory.
    pub(super) fn forget_steps(&mut self) {
        self.dataflow.iter().for_each(Dataflow::forget_steps);
    }

    pub(super) fn card(&mut self, event: Event<'_>) -> Result<Card> {
        // The page has the duration already.
        let mut facts = event.facts();
        facts.duration_ms = None;
        let mut card = Card {
            seq: event.seq(),
            hash: event.hash(),
            outcome: facts.outcome().map(|outcome| outcome_text(outcome, &facts)),
            details: details(event, &facts, event_title(event).fields_used),
            signer: event.verdict().and_then(|_| signer_of(event)).map(|key| key.label()),
            data: Value::Null,
            items: Vec::new(),
            summary: None,
            arguments: Vec::new(),
            edit: None,
            written: Vec::new(),
            said: None,
            reply: None,
        };
        match self.detail {
            CardDetail::Brief => card.summary = Some(self.summary(event)?),
            CardDetail::WithoutContent => {
                card.data = event.data().to_value();
                card.items = items_to_show(event)
                    .iter()
                    .map(|item| ShownItem::unread(item, "left_out"))
                    .collect();
            }
            CardDetail::Full(limits) => {
                card.data = event.data().to_value();
                card.summary = Some(self.summary(event)?);
                for item in items_to_show(event) {
                    // Of a step that touched many files, only the first are read.
                    let is_surplus = item.file.is_some() && card.items.len() >= MAX_ITEMS;
                    card.items.push(match is_surplus {
                        true => ShownItem::unread(&item, "too_many"),
                        false => ShownItem::read(&item, &mut self.content, limits)?,
                    });
                }
                card.arguments = self.arguments(event)?;
                card.edit = self.edit(event, limits)?;
                card.written = self.written(event, &facts)?;
                card.said = said_in(&facts, &card.items).map(Into::into);
                let reply = text_in(&card.items, "text").filter(|_| may_hold_reply(event, &facts));
                card.reply = reply.and_then(markdown::parse);
            }
        }
        Ok(card)
    }

    fn text(&mut self, item: Option<ContentRef>) -> Result<Option<String>> {
        let item = item.filter(|item| item.size <= Limits::START.item);
        item.map_or(Ok(None), |item| self.content.text(&item))
    }

    fn summary(&mut self, event: Event<'_>) -> Result<Summary> {
        let previews = self.text(event.content_named("input").filter(|_| takes_values(event)))?;
        let previews: BTreeMap<String, String> =
            previews.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        let previews =
            previews.into_iter().map(|(name, text)| (name, one_line(&text, MAX_PREVIEW)));
        Ok(Summary {
            about: about_up_to(event, &mut self.content, MAX_PREVIEW)?,
            path: self.text(event.content_named("path"))?.map(|path| clip(&path, MAX_PATH)),
            previews: previews.collect(),
        })
    }

    fn arguments(&self, event: Event<'_>) -> Result<Vec<Argument>> {
        let Some(dataflow) = self.dataflow.as_ref().filter(|_| takes_values(event)) else {
            return Ok(Vec::new());
        };
        let step = event.seq() as Seq;
        let mut previews = dataflow.argument_previews(step)?;
        let arguments = dataflow.arguments(step)?.into_iter().map(|(argument, source)| Argument {
            preview: previews.remove(&argument.name),
            source: source.and_then(|source| Some((source.producer?, source.name))),
            name: argument.name,
            type_name: argument.type_name,
            shape: argument.lengths,
        });
        Ok(arguments.collect())
    }

    fn written(&mut self, event: Event<'_>, facts: &Facts<'_>) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for write in Access::list(event, facts.writes) {
            if let Resource::PrivateFile(item) = write.place {
                paths.extend(self.text(Some(item))?.map(|path| clip(&path, MAX_PATH)));
            }
        }
        Ok(paths)
    }

    fn edit(&mut self, event: Event<'_>, limits: Limits) -> Result<Option<Edit>> {
        let input = event.standard_input().filter(|_| event.kind() == Kind::ToolCalled);
        let Some(input) = self.text(input)? else { return Ok(None) };
        let (facts, before) = (event.facts(), self.text(event.content_named("before"))?);
        let tool = facts.standard_tool();
        let Some(patch) = patch_of_call(tool, &input, before.as_deref()) else { return Ok(None) };
        let mut shortener = Shortener::new(limits);
        let patch = shortener.text(&patch);
        let lacks_earlier_text = tool == "Write" && before.is_none();
        Ok(Some(Edit { patch, cut: shortener.has_cut, lacks_earlier_text }))
    }
}

/// As much of the item `name` as is shown, if it is text.
fn text_in<'a>(items: &'a [ShownItem], name: &str) -> Option<&'a str> {
    match &items.iter().find(|item| item.name == name)?.view {
        Some(View::Text { text }) => Some(text),
        _ => None,
    }
}

fn said_in<'a>(facts: &Facts<'_>, items: &'a [ShownItem]) -> Option<&'a str> {
    let output = text_in(items, "output")?;
    if facts.is_refusal() {
        return reason_for_refusal(output);
    }
    let is_question = facts.tool_name.as_deref() == Some("AskUserQuestion");
    (is_question && facts.outcome() == Some(Outcome::Succeeded)).then(|| answers_in(output))
}
