//! Erases content from the whole store, or shows what an erasure would take.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use crate::error::{Error, Result};
use crate::event::{ContentId, SessionId};
pub(crate) use crate::governance::TextSearch;
use crate::governance::{
    self, ErasedText, ErasurePlan, ErasureScope, items_of_event, items_of_session,
};
use crate::import::file_waiting_traces;
use crate::session::SessionChoice;
use crate::store::Store;

/// What to erase, and on whose word.
pub(crate) struct EraseRequest {
    pub(crate) session: SessionChoice,
    pub(crate) target: EraseTarget,
    /// Whether to also erase the items that repeat the text of these.
    pub(crate) with_quotes: bool,
    /// Whether to spare the items that another session uses too, the session's own forks aside.
    pub(crate) keep_shared: bool,
    pub(crate) mode: EraseMode,
}

/// The items of content to erase.
pub(crate) enum EraseTarget {
    /// Those of the event that a REF names, or only its item called `name`.
    Event { reference: String, name: Option<String> },
    /// Those of all the session's own events.
    Session,
    /// The items with these ids.
    Items(Vec<ContentId>),
}

/// Which text to erase from the whole store, and on whose word.
pub(crate) struct EraseMatchingRequest {
    /// It is found in any letter case and however it is escaped, and is stored nowhere.
    pub(crate) text: String,
    pub(crate) mode: EraseMode,
}

/// Whether to carry the erasure out.
pub(crate) enum EraseMode {
    /// Only work out what would go.
    DryRun,
    /// Erase, and record who did and why in each session that is affected.
    Erase { by: String, reason: String },
}

/// What an erasure took, or in a dry run would take.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Erased {
    #[serde(flatten)]
    pub(crate) plan: ErasurePlan,
    /// False for a dry run.
    pub(crate) erased: bool,
    /// For the erasure of a text: which items got copies, and where it remains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matching: Option<TextSearch>,
    /// What could not be done, here or in finishing an earlier erasure. A dry run that found
    /// something in the way lists the refusal that the erasure would meet.
    #[serde(skip)]
    pub(crate) problems: Vec<Error>,
}

/// The outcome of finishing an erasure that was cut short.
#[derive(Serialize)]
pub(crate) struct FinishedErasure {
    /// Whether there was such an erasure.
    pub(crate) was_under_way: bool,
    /// Whether damage keeps it from being finished.
    pub(crate) stays_unfinished: bool,
    /// What could not be done.
    #[serde(skip)]
    pub(crate) problems: Vec<Error>,
}

/// Erases content wherever the store has it. Refuses if a hold or a retention rule is in the way.
///
/// Except in a dry run, an erasure that was cut short is finished first.
pub(crate) fn erase(context: &mut Context<'_>, request: &EraseRequest) -> Result<Erased> {
    let store = context.store_for_erasing();
    let is_dry_run = matches!(request.mode, EraseMode::DryRun);
    let mut problems = if is_dry_run { Vec::new() } else { settle_store(context)? };
    let scope = scope_of(context, store, request)?;
    let plan =
        context.reading("looking for the content", None, || ErasurePlan::of(store, &scope))?;
    if let EraseMode::Erase { by, reason } = &request.mode {
        let erase = || governance::erase(store, &plan, by, reason);
        problems.extend(context.reading("erasing", None, erase)?);
    } else if !plan.blockers.is_empty() {
        problems.push(Error::refused("this erasure would be refused"));
    }
    Ok(Erased { plan, erased: !is_dry_run, matching: None, problems })
}

/// Like [`erase`], for every item that holds a text. Each gets a copy without it, where one can be made.
pub(crate) fn erase_matching(
    context: &mut Context<'_>,
    request: &EraseMatchingRequest,
) -> Result<Erased> {
    let text = ErasedText::new(&request.text)?;
    let store = context.store_for_erasing();
    if !store.exists()? {
        return Err(store.no_sessions());
    }
    let mut problems = Vec::new();
    if let EraseMode::Erase { by, reason } = &request.mode {
        text.require_absent_from(by, reason)?;
        problems = settle_store(context)?;
    }
    let search = context.reading("looking for the text", None, || TextSearch::of(store, &text))?;
    let plan = context.reading("planning", None, || ErasurePlan::of_text(store, &search))?;
    if let EraseMode::Erase { by, reason } = &request.mode {
        let erase = || governance::erase_text(store, &plan, &text, &search, by, reason);
        problems.extend(context.reading("erasing", None, erase)?);
    } else if !plan.blockers.is_empty() {
        problems.push(Error::refused("this erasure would be refused"));
    }
    let erased = !matches!(request.mode, EraseMode::DryRun);
    Ok(Erased { plan, erased, matching: Some(search), problems })
}

/// Finishes any earlier erasure, and returns its problems. Then it files the spans that are waiting,
/// since they may hold the content too, and only a log can have it erased.
fn settle_store(context: &mut Context<'_>) -> Result<Vec<Error>> {
    let problems = finish_erasure(context)?.problems;
    for failure in &file_waiting_traces(context.store_for_erasing(), Duration::ZERO)?.failures {
        context.observer.warn(failure);
    }
    Ok(problems)
}

/// Finishes an erasure or a removal that was cut short, if there is one.
pub(crate) fn finish_erasure(context: &mut Context<'_>) -> Result<FinishedErasure> {
    let store = context.store_for_erasing();
    let was_removing = store.is_removing();
    governance::finish_removal(store)?;
    let problems = governance::finish_erasure(store)?;
    Ok(FinishedErasure {
        was_under_way: was_removing || problems.is_some(),
        stays_unfinished: store.is_erasing(),
        problems: problems.unwrap_or_default(),
    })
}

/// Finds the items that the request is about.
fn scope_of(
    context: &mut Context<'_>,
    store: &Store,
    request: &EraseRequest,
) -> Result<ErasureScope> {
    let scope = |ids, owner: Option<SessionId>| ErasureScope {
        ids,
        with_quotes: request.with_quotes,
        only_of: owner.filter(|_| request.keep_shared),
    };
    Ok(match &request.target {
        EraseTarget::Event { reference, name } => {
            let (session, seq) = context.resolve(&request.session, reference)?;
            // An inherited event belongs to the ancestor that wrote it.
            let owner = session.event(seq)?.get().session_id().parse()?;
            scope(items_of_event(&session, seq, name.as_deref())?, Some(owner))
        }
        EraseTarget::Session => {
            let session_id = request.session.id(store)?;
            scope(items_of_session(&store.history(&session_id)?)?, Some(session_id))
        }
        EraseTarget::Items(ids) => scope(require_known(store, ids)?, None),
    })
}

/// The size of each of `ids`. Refuses if the store knows nothing of one of them.
fn require_known(store: &Store, ids: &[ContentId]) -> Result<BTreeMap<ContentId, u64>> {
    let mut content = store.content();
    let with_size = |id: &ContentId| match content.metadata(*id)? {
        Some(item) => Ok((*id, item.size)),
        None => Err(Error::not_found(format!("the store has no content {id}"))),
    };
    ids.iter().map(with_size).collect()
}
