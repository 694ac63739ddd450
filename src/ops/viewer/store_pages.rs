//! The answers behind the pages about a whole store, where they need more than the API gives.

use std::path::Path;

use serde::Serialize;

use crate::analysis::cost::{Cost, CostGrouping, CostReport};
use crate::error::{Error, Result};
use crate::event::{Digest, SessionId, Timestamp};
use crate::ops::blame::{Blame, BlameRequest};
use crate::ops::context::Context;
use crate::ops::cost::CostRequest;
use crate::ops::sessions::SessionsRequest;
use crate::ops::{self, SessionFilter};
use crate::text::counted;

/// A digest that changes with the files of `session`, or of any session, for the page to poll.
pub(crate) fn files_version(
    context: &mut Context<'_>,
    session: Option<&SessionId>,
) -> Result<Digest> {
    context.store_at_once().files_version(session)
}

/// A cost, in the words that the commands use for it.
#[derive(Serialize)]
struct ShownCost {
    usd: f64,
    calls: u64,
    /// Such as `$1.20+`.
    short: String,
    /// Such as `$1.20 or more, with 2 unpriced calls`.
    text: String,
}

impl ShownCost {
    fn of(cost: &Cost) -> Self {
        Self { usd: cost.usd, calls: cost.calls, short: cost.short_text(), text: cost.text() }
    }
}

/// The sessions of the home page.
#[derive(Serialize)]
pub(crate) struct SessionRows {
    sessions: Vec<SessionRow>,
    /// How many are left out, as they are not among the latest.
    older: usize,
    /// The error of each session that cannot be read.
    unreadable: Vec<String>,
}

#[derive(Serialize)]
struct SessionRow {
    session_id: SessionId,
    parent: Option<SessionId>,
    depth: usize,
    title: Option<String>,
    project: Option<String>,
    branch: Option<String>,
    client: Option<String>,
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    /// For a fork that no import made, when it was made.
    forked_at: Option<Timestamp>,
    events: u64,
    cost: Option<ShownCost>,
    is_archived: bool,
}

/// The sessions that `filter` leaves, each fork after its parent.
///
/// With `latest`, it reads the logs of only so many, and the first screen need not wait for the rest.
pub(crate) fn session_rows(
    context: &mut Context<'_>,
    filter: SessionFilter,
    latest: Option<usize>,
) -> Result<SessionRows> {
    let list = ops::sessions::sessions(
        context,
        &SessionsRequest { filter, latest, ..SessionsRequest::default() },
    )?;
    let rows = list.sessions.into_iter().map(|listed| SessionRow {
        forked_at: (listed.summary.parent.is_some() && listed.summary.source.is_none())
            .then_some(listed.summary.first_at),
        session_id: listed.summary.session_id,
        parent: listed.summary.parent,
        depth: listed.depth,
        title: listed.description.title,
        project: listed.description.project,
        branch: listed.description.branch,
        client: listed.description.client,
        started_at: listed.description.started_at,
        ended_at: listed.description.ended_at,
        events: listed.summary.events,
        cost: listed.cost.as_ref().map(ShownCost::of),
        is_archived: listed.archive.is_some(),
    });
    Ok(SessionRows {
        sessions: rows.collect(),
        older: list.older,
        unreadable: messages(&list.failures),
    })
}

fn messages(errors: &[Error]) -> Vec<String> {
    errors.iter().map(Error::to_string).collect()
}

/// What the model calls cost over time, and by one other thing.
#[derive(Serialize)]
pub(crate) struct CostPage {
    total: ShownCost,
    days: Vec<CostLine>,
    rows: Vec<CostLine>,
    /// A sentence for each thing that limits the figures.
    caveats: Vec<String>,
    prices_date: &'static str,
    unreadable: Vec<String>,
}

#[derive(Serialize)]
struct CostLine {
    key: Option<String>,
    title: Option<String>,
    cost: ShownCost,
}

/// The cost of the sessions that `filter` leaves, by day and `by` something else.
pub(crate) fn cost_page(
    context: &mut Context<'_>,
    filter: &SessionFilter,
    by: CostGrouping,
) -> Result<CostPage> {
    let mut report = |by| ops::cost::cost(context, &CostRequest { filter: filter.clone(), by });
    let (days, grouped) = (report(CostGrouping::Day)?, report(by)?);
    let lines = |report: CostReport| {
        let rows = report.rows.into_iter();
        rows.map(|row| CostLine { cost: ShownCost::of(&row.cost), key: row.key, title: row.title })
            .collect()
    };
    let unpriced = days.unpriced.iter().map(|calls| {
        let model = calls.model.as_deref().unwrap_or("an unnamed model");
        format!("no price for {} of {model}: {}", counted(calls.calls, "call"), calls.reason.text())
    });
    Ok(CostPage {
        total: ShownCost::of(&days.total),
        caveats: unpriced.chain(days.caveats.iter().cloned()).collect(),
        prices_date: days.prices_date,
        unreadable: messages(&days.failures),
        days: lines(days),
        rows: lines(grouped),
    })
}

/// A file's blame, with the text of its lines.
#[derive(Serialize)]
pub(crate) struct BlamePage {
    #[serde(flatten)]
    blame: Blame,
    /// For each line, with secrets masked. Null where it is withheld.
    texts: Vec<Option<String>>,
}

/// Blames `file`, which is looked for in the store's project if it is not in the current folder.
///
/// Unless it `shows_all_lines`, only the lines that a step wrote have their text, since a token
/// opens the store and not the other files of the machine.
pub(crate) fn blame_page(
    context: &mut Context<'_>,
    file: &Path,
    filter: SessionFilter,
    shows_all_lines: bool,
) -> Result<BlamePage> {
    let store = context.store_at_once();
    let file = if file.exists() { file.to_owned() } else { store.project()?.join(file) };
    let blame =
        ops::blame::blame(context, &BlameRequest { file, filter, ..BlameRequest::default() })?;
    let masker = store.config()?.masker;
    let texts = blame.lines.iter().map(|line| {
        let is_shown = shows_all_lines || line.hash.is_some();
        is_shown.then(|| masker.mask(&line.text).unwrap_or_else(|| line.text.clone()))
    });
    Ok(BlamePage { texts: texts.collect(), blame })
}
