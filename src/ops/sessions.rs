//! The sessions that a store holds.

use std::cmp::Reverse;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use super::selection::{Fit, SessionFilter, UnsureFits};
pub(crate) use crate::analysis::SessionDescription;
use crate::analysis::cost::{Cost, HistoryCost, PriceList};
use crate::analysis::{Period, describe_folded};
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::fold::DescriptionFold;
use crate::session::{SessionChoice, fold_pair_with_cache};
pub(crate) use crate::store::SessionSummary;
use crate::store::{SessionStorage, Store, in_parallel};
use crate::text::counted;

/// Which sessions to list.
#[derive(Default)]
pub(crate) struct SessionsRequest {
    pub(crate) filter: SessionFilter,
    /// Only those whose title holds this text, in any letter case.
    pub(crate) title: Option<String>,
    /// Only those that cost at least this many dollars.
    pub(crate) min_cost: Option<f64>,
    /// Only look at this many, with their forks: those that were last written to.
    pub(crate) latest: Option<usize>,
}

impl SessionsRequest {
    fn fit(&self, period: Period, description: &SessionDescription, cost: Option<Cost>) -> Fit {
        let has_title = self.title.as_ref().map(|wanted| {
            Fit::of(description.title.as_ref(), |title| {
                title.to_lowercase().contains(&wanted.to_lowercase())
            })
        });
        let has_cost = self.min_cost.map(|least| {
            // Calls with no price could make up the difference.
            let decisive = cost.filter(|cost| cost.usd >= least || cost.unpriced_calls == 0);
            Fit::of(decisive, |cost| cost.usd >= least)
        });
        has_title.into_iter().chain(has_cost).fold(self.filter.fit(period, description), Fit::min)
    }
}

/// The sessions of a store.
#[derive(Serialize, JsonSchema)]
pub(crate) struct SessionList {
    /// Oldest first, and each fork after its parent.
    pub(crate) sessions: Vec<ListedSession>,
    /// How many were not looked at, as they are not among the latest.
    #[serde(skip)]
    pub(crate) older: usize,
    /// Why each of the other sessions cannot be read.
    #[serde(skip)]
    pub(crate) failures: Vec<Error>,
    /// If the store has no session at all, an error that says so and how to make one.
    #[serde(skip)]
    pub(crate) if_empty: Option<Error>,
}

/// A session in a list.
///
/// `started_at` and `ended_at` say when its work was done. `first_at` and `last_at` are the times of
/// the two ends of its log; an import's first event is dated by the import, so it can be the later.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ListedSession {
    #[serde(flatten)]
    pub(crate) summary: SessionSummary,
    #[serde(flatten)]
    pub(crate) description: SessionDescription,
    /// What its own model calls cost. Null if the log or the settings cannot be read.
    pub(crate) cost: Option<Cost>,
    /// How many ancestors it has in the store.
    pub(crate) depth: usize,
    /// Whether commands use it when none is named.
    pub(crate) current: bool,
    /// Whether it is only the read-only start of a session from another store.
    pub(crate) prefix: bool,
    /// The archive that it has been moved to.
    pub(crate) archive: Option<String>,
}

/// Lists the sessions. One that cannot be read does not keep the others from being listed.
pub(crate) fn sessions(
    context: &mut Context<'_>,
    request: &SessionsRequest,
) -> Result<SessionList> {
    let (store, period) = (context.store(), request.filter.period()?);
    if let Some(session) = &request.filter.session {
        store.require(session)?;
    }
    let (mut summaries, failures) = store.summaries()?;
    let if_empty = (summaries.is_empty() && failures.is_empty()).then(|| store.no_sessions());
    summaries.sort_by_key(|summary| summary.first_at);
    let (current, mut content) = (store.current()?, store.content());
    let prices = store.config().and_then(|config| PriceList::new(&config.prices));
    let prices = prices
        .inspect_err(|error| context.observer.warn(&format_args!("no cost is given: {error}")))
        .ok();
    let mut trees = Store::fork_trees(&summaries);
    if let Some(count) = request.latest {
        trees.sort_by_key(|tree| Reverse(tree.iter().map(|(_, summary)| summary.last_at).max()));
        trees.truncate(count);
    }
    let mut listed: Vec<_> = trees.into_iter().flatten().collect();
    let older = summaries.len() - listed.len();
    let wanted = request.filter.session.as_ref();
    listed.retain(|(_, summary)| wanted.is_none_or(|wanted| *wanted == summary.session_id));
    let ids: Vec<_> = listed.iter().map(|(_, summary)| &summary.session_id).collect();
    let folded = fold_sessions(store, &ids, prices.as_ref());
    let (mut sessions, mut unsure) = (Vec::new(), UnsureFits::default());
    for ((depth, summary), folded) in listed.into_iter().zip(folded) {
        let id = &summary.session_id;
        // A session that is damaged between its ends is still listed, so that it can be salvaged.
        let read =
            folded.and_then(|(found, cost)| Ok((describe_folded(found, &mut content)?, cost)));
        let (description, cost) =
            read.inspect_err(|error| context.observer.warn_of(error)).unwrap_or_default();
        if !unsure.includes(request.fit(period, &description, cost)) {
            continue;
        }
        let residence = store.require(id)?;
        let archive = match &residence {
            SessionStorage::Archived(path) => {
                Some(path.strip_prefix(store.root()).unwrap_or(path).display().to_string())
            }
            _ => None,
        };
        sessions.push(ListedSession {
            summary: summary.clone(),
            description,
            cost,
            depth,
            current: current.as_ref() == Some(id),
            prefix: residence == SessionStorage::Prefix,
            archive,
        });
    }
    unsure.warn(context.observer);
    Ok(SessionList { sessions, older, failures, if_empty })
}

/// What the log of each session says of it, and what its own calls cost.
///
/// It uses all cores, since the first list after an import has to read every log.
fn fold_sessions(
    store: &Store,
    ids: &[&SessionId],
    prices: Option<&PriceList>,
) -> Vec<Result<(DescriptionFold, Option<Cost>)>> {
    // An archived session stays unpacked for as long as its history is open.
    const OPEN_AT_ONCE: usize = 64;
    let (mut histories, mut folded) = (store.histories(), Vec::new());
    for ids in ids.chunks(OPEN_AT_ONCE) {
        let opened: Vec<_> = ids.iter().map(|id| histories.open(id)).collect();
        let fold = |index: u64| {
            let history = opened[index as usize].as_ref().map_err(Error::clone)?;
            let (description, calls) = fold_pair_with_cache(history)?;
            Ok((
                description,
                prices.map(|prices| HistoryCost::of_calls(history, &calls, prices).own),
            ))
        };
        in_parallel(opened.len() as u64, fold, |results| folded.extend(results));
    }
    folded
}

/// Notes if spans have arrived that are in no session yet, and so in no list.
pub(crate) fn note_unfiled_traces(context: &mut Context<'_>) -> Result<()> {
    if let count @ 1.. = context.store().incoming().waiting(Duration::ZERO)?.len() {
        let traces = counted(count, "unfinished trace");
        context.observer.note(&format_args!(
            "the spans of {traces} are not in a session yet; `agentlog serve` files them"
        ));
    }
    Ok(())
}

/// One session's head, size and origin.
pub(crate) fn summary(context: &mut Context<'_>, session: &SessionId) -> Result<SessionSummary> {
    require(context, session)?;
    context.store_at_once().summary(session)
}

/// Refuses unless the session exists.
pub(crate) fn require(context: &mut Context<'_>, session: &SessionId) -> Result<()> {
    context.store_at_once().require(session).map(drop)
}

/// Refuses unless the store's settings can be read, without which nothing can be recorded.
pub(crate) fn require_settings(context: &mut Context<'_>) -> Result<()> {
    context.store_at_once().config().map(drop)
}

/// The id of every session, whether or not it can be read.
pub(crate) fn ids(context: &mut Context<'_>) -> Result<Vec<SessionId>> {
    context.store().sessions()
}

/// The id of the session that `choice` means.
pub(crate) fn id_of(context: &mut Context<'_>, choice: &SessionChoice) -> Result<SessionId> {
    context.session_id(choice)
}
