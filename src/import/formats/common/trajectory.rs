//! Formats that hold a whole run in one JSON document, which is rewritten as the run grows.
//!
//! Their ids are often absent or shared, so a run joins a session only if it goes on from it.

use serde_json::json;

use super::ImportReport;
use super::item::{Item, Siblings};
use super::raw::Object;
use super::sink::Sink;
use super::survey::Survey;
use super::target::Importer;
use super::transcript::{Entry, Transcript};
use crate::error::Result;
use crate::event::{Digest, Kind};

/// Turns a document into its items, in order.
type Parser = fn(&Entry, &Object<'_>, &mut ImportReport) -> Vec<Item>;

/// A file may hold several documents, in an array or one a line.
pub(super) fn import(
    importer: &mut Importer<'_>,
    file: &Survey,
    report: &mut ImportReport,
    parse: Parser,
) -> Result<()> {
    let mut transcript = Transcript::open(&file.path)?;
    let mut is_first = true;
    while let Some(entry) = transcript.next(report)? {
        let is_only = std::mem::take(&mut is_first) && transcript.peek(report)?.is_none();
        importer.claim(is_only.then(|| vec![file.session.as_str()]));
        let record = Object::parse(&entry.json);
        let survey =
            if is_only { Some(file.clone()) } else { Survey::of_record(&file.path, &record) };
        match survey.filter(|it| it.format == file.format) {
            Some(survey) => import_run(importer, survey, parse(&entry, &record, report), report)?,
            None => report.skip(&file.path, Some(entry.line), "skipped: it is no trajectory"),
        }
    }
    Ok(())
}

pub(super) fn import_run(
    importer: &mut Importer<'_>,
    mut survey: Survey,
    items: Vec<Item>,
    report: &mut ImportReport,
) -> Result<()> {
    survey.started = items.iter().find_map(|item| item.time);
    let wanted = survey.session.clone();
    for tried in 1.. {
        let mut sink = importer.sink(&importer.session_for(&survey, report)?, &survey)?;
        if goes_on_from(&mut sink, &items)? {
            let outcome = sink.emit_all(items, report);
            return outcome.and(sink.finish(report));
        }
        survey.session = match tried {
            1 => format!("{wanted}-{}", shape(&items)),
            _ => format!("{wanted}-{}-{tried}", shape(&items)),
        };
    }
    Ok(())
}

fn goes_on_from(sink: &mut Sink<'_>, items: &[Item]) -> Result<bool> {
    if !sink.ledger().events.iter().any(|logged| logged.is_step) {
        return Ok(true);
    }
    let mut shares_a_step = false;
    for item in items.iter().filter(|item| item.is_step() || item.subject.is_some()) {
        if sink.logged(&item.key).is_some() {
            if !sink.holds_same(&item.key, item)? {
                return Ok(false);
            }
            shares_a_step = true;
        }
    }
    Ok(shares_a_step)
}

/// Tells most runs apart by their start. It takes only what the log shows anyway, so that a
/// session's name lets nobody test a guess at its content.
fn shape(items: &[Item]) -> String {
    let first_call = items.iter().position(|item| Kind::of(&item.event) == Kind::LlmCalled);
    let start = items.iter().take(first_call.map_or(1, |at| at + 1));
    let sizes = |item: &Item| item.content.iter().map(|(_, text)| text.len()).collect::<Vec<_>>();
    let facts: Vec<_> = start.map(|item| json!([item.time, item.data, sizes(item)])).collect();
    Digest::of(json!(facts).to_string().as_bytes()).to_string()[..6].to_owned()
}

/// The items of a run, in which each step follows the one before.
#[derive(Default)]
pub(super) struct Thread {
    pub(super) items: Vec<Item>,
    /// The keys of the steps that the next step follows.
    pub(super) frontier: Vec<String>,
    siblings: Siblings,
}

impl Thread {
    pub(super) fn follow(&mut self, step: Item) {
        let deps = std::mem::replace(&mut self.frontier, vec![step.key.clone()]);
        self.items.push(step.after(deps));
    }

    /// Adds a call that `response` made, beside any others that it made.
    pub(super) fn branch(&mut self, response: &str, call: Item) {
        self.frontier.retain(|key| key != response);
        self.frontier.push(call.key.clone());
        self.items.push(self.siblings.link(response, call));
    }
}
