//! Finds text anywhere in the store.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::context::Context;
use super::selection::{Selection, SessionFilter, select};
use super::warnings;
pub(crate) use crate::analysis::CallOutcome;
use crate::analysis::actions::actions_of;
pub(crate) use crate::analysis::search::{Excerpt, NotSearched, Part, PatternOptions};
use crate::analysis::search::{Finder, Match, Pattern};
use crate::analysis::{Period, ScopedSession, event_title};
use crate::error::{Error, Result};
use crate::event::{ActionKind, EventHash, SessionId, Timestamp};
use crate::fold::{Graph, Seq, State};
use crate::session::{HOW_TO_KEEP, OpenSession};
use crate::store::Store;
use crate::text::counted;

/// What to search for. A hit has to fit one value of each list that is not empty.
#[derive(Default)]
pub(crate) struct SearchRequest {
    /// If it is empty, every step that fits the lists is a hit.
    pub(crate) text: String,
    pub(crate) options: PatternOptions,
    pub(crate) parts: Vec<Part>,
    /// Names of tools, in any letter case.
    pub(crate) tools: Vec<String>,
    pub(crate) outcomes: Vec<CallOutcome>,
    pub(crate) states: Vec<State>,
    /// Kinds of action, as `audit` lists them.
    pub(crate) actions: Vec<ActionKind>,
    pub(crate) sessions: SessionFilter,
    /// The most hits to give.
    pub(crate) limit: Option<usize>,
}

/// What a search found.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct SearchResults {
    /// Newest first, up to the limit.
    pub(crate) hits: Vec<Hit>,
    /// How many hits there are in all.
    pub(crate) total: u64,
    /// How many sessions have one.
    pub(crate) sessions_with_hits: u64,
    /// How many sessions were searched.
    pub(crate) sessions_searched: u64,
    pub(crate) not_searched: NotSearched,
    /// The searched sessions whose record is known to lack something.
    pub(crate) sessions_with_gaps: Vec<SessionId>,
    /// Why each of the other sessions could not be searched.
    #[serde(rename = "unreadable")]
    #[schemars(with = "Vec<String>")]
    #[serde(serialize_with = "crate::error::serialize_messages")]
    pub(crate) failures: Vec<Error>,
}

/// An event that holds the text. A step and its amendments are one hit.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Hit {
    /// The session that wrote it, unless one session was asked for.
    pub(crate) session_id: SessionId,
    /// That session's title.
    pub(crate) title: Option<String>,
    /// That session's project.
    pub(crate) project: Option<String>,
    pub(crate) hash: EventHash,
    pub(crate) timestamp: Timestamp,
    /// Whether its source gave no time, so that `timestamp` only keeps it in order.
    pub(crate) untimed: bool,
    /// The name of the step or its tool, or what other event it is.
    pub(crate) name: String,
    pub(crate) outcome: Option<CallOutcome>,
    /// Its state in that session. Null if it is no step.
    pub(crate) state: Option<State>,
    /// Where in the event the excerpt is from.
    pub(crate) part: Part,
    pub(crate) excerpt: Excerpt,
}

/// A match, with the position of its session in the scope.
struct Candidate {
    session: usize,
    found: Match,
}

/// Searches the chosen sessions. Each event is found once, however many forks share it.
pub(crate) fn search(context: &mut Context<'_>, request: &SearchRequest) -> Result<SearchResults> {
    if request.text.is_empty() && request.actions.is_empty() && !request.is_about_steps() {
        return Err(Error::usage("there is nothing to search for")
            .hint("give some text, or a tool, an outcome, a state or an action"));
    }
    let pattern = Pattern::new(&request.text, request.options)?;
    let Selection { scope, failures, .. } = select(context, &request.sessions)?;
    let store = context.store();
    let mut finder = Finder::new(store, &pattern, &request.parts, scope.period)?;
    let mut results = SearchResults { failures, ..SearchResults::default() };
    let mut newest = Vec::new();
    for (position, session) in scope.sessions.iter().enumerate() {
        context.observer.progress("searching", position as u64, Some(scope.sessions.len() as u64));
        match results.add_session(store, &mut finder, session, request) {
            Ok(matches) => newest
                .extend(matches.into_iter().map(|found| Candidate { session: position, found })),
            Err(error) => results.failures.push(error),
        }
        if request.limit.is_some_and(|limit| newest.len() / 2 > limit) {
            keep_newest(&mut newest, request.limit);
        }
    }
    keep_newest(&mut newest, request.limit);
    results.hits = describe_hits(context, &scope.sessions, newest)?;
    results.not_searched = finder.not_searched();
    results.warn_of_limits(context);
    Ok(results)
}

/// Puts the newest first, and drops those past `limit`.
fn keep_newest(candidates: &mut Vec<Candidate>, limit: Option<usize>) {
    candidates.sort_by_key(|it| Reverse((it.found.time, it.session, it.found.seq)));
    candidates.truncate(limit.unwrap_or(usize::MAX));
}

impl SearchRequest {
    /// Whether it has a condition that only a step can meet. An action can also be an intent.
    fn is_about_steps(&self) -> bool {
        !(self.tools.is_empty() && self.outcomes.is_empty() && self.states.is_empty())
    }

    /// Drops those of `matches` whose step took none of the wanted actions.
    fn keep_actions(
        &self,
        store: &Store,
        session: &ScopedSession,
        matches: &mut Vec<Match>,
    ) -> Result<()> {
        let rules = store.config()?.audit;
        let mut taken =
            actions_of(session, Period::default(), &rules, &mut store.content())?.actions;
        taken.retain(|action| action.kinds.iter().any(|kind| self.actions.contains(kind)));
        let steps: HashSet<_> = taken.iter().map(|action| action.hash).collect();
        matches.retain(|found| steps.contains(&found.hash));
        Ok(())
    }

    /// Whether the step of `found` has a wanted tool, outcome and state.
    fn wants(&self, session: &OpenSession, found: &Match) -> Result<bool> {
        let graph = &session.graph;
        let Some(step) = step_of(graph, found) else { return Ok(false) };
        let is_tool = |tool: &String| graph.name(step).eq_ignore_ascii_case(tool);
        let outcome = CallOutcome::of(graph, step);
        Ok((self.tools.is_empty() || self.tools.iter().any(is_tool))
            && (self.outcomes.is_empty() || outcome.is_some_and(|it| self.outcomes.contains(&it)))
            && (self.states.is_empty() || self.states.contains(&session.trust()?.state(step))))
    }
}

/// The step that holds `found`, or that the event which holds it amends.
fn step_of(graph: &Graph, found: &Match) -> Option<Seq> {
    let seq = Seq::try_from(found.seq).ok().filter(|seq| *seq < graph.len())?;
    if graph.is_step(seq) { Some(seq) } else { graph.amended_at(seq) }
}

impl SearchResults {
    /// Searches one session, counts what it finds, and returns the matches.
    fn add_session(
        &mut self,
        store: &Store,
        finder: &mut Finder<'_>,
        session: &ScopedSession,
        request: &SearchRequest,
    ) -> Result<Vec<Match>> {
        let found = finder.find(session)?;
        let mut matches = found.matches;
        if !request.actions.is_empty() && !matches.is_empty() {
            request.keep_actions(store, session, &mut matches)?;
        }
        if request.is_about_steps() && !matches.is_empty() {
            let opened = OpenSession::open_among_many(store, session.history.clone())?;
            let wanted = |found| Ok(request.wants(&opened, &found)?.then_some(found));
            matches = matches
                .into_iter()
                .filter_map(|found| wanted(found).transpose())
                .collect::<Result<_>>()?;
        }
        self.total += matches.len() as u64;
        self.sessions_with_hits += u64::from(!matches.is_empty());
        self.sessions_searched += 1;
        self.sessions_with_gaps.extend(found.has_gaps.then(|| session.id().clone()));
        Ok(matches)
    }

    /// Says where the text could be, and not have been found.
    fn warn_of_limits(&self, context: &mut Context<'_>) {
        let NotSearched { not_kept, erased, erased_in_part, missing, not_text } = self.not_searched;
        let reasons = [
            (not_kept, "not kept"),
            (erased, "erased"),
            (erased_in_part, "erased in part"),
            (missing, "missing or corrupt"),
            // Binary content is usual and holds little text, so it matters only if nothing is found.
            (if self.total == 0 { not_text } else { 0 }, "binary"),
        ];
        let clauses: Vec<_> = (reasons.into_iter().filter(|(count, _)| *count > 0))
            .map(|(count, reason)| format!("{} {reason}", counted(count, "item")))
            .collect();
        if !clauses.is_empty() {
            context
                .observer
                .warn(&format_args!("some content was not searched: {}", clauses.join(", ")));
        }
        if not_kept + missing > 0 {
            context.observer.hint(&HOW_TO_KEEP);
        }
        if let count @ 1.. = self.sessions_with_gaps.len() {
            context.observer.note(&format_args!(
                "there are gaps in the record of {}, such as {}; `status` names a session's gaps",
                counted(count, "searched session"),
                self.sessions_with_gaps[0]
            ));
        }
    }
}

/// Gives each candidate its step and its session's title. The order stays as it is.
fn describe_hits(
    context: &mut Context<'_>,
    sessions: &[ScopedSession],
    candidates: Vec<Candidate>,
) -> Result<Vec<Hit>> {
    let mut by_session = BTreeMap::<_, Vec<_>>::new();
    for (rank, Candidate { session, found }) in candidates.into_iter().enumerate() {
        by_session.entry(session).or_default().push((rank, found));
    }
    let store = context.store();
    let (mut content, mut hits) = (store.content(), BTreeMap::new());
    for (position, matches) in by_session {
        let description = sessions[position].description(&mut content)?;
        let session = OpenSession::open_among_many(store, sessions[position].history.clone())?;
        warnings::of_withdrawals(context.observer, &session, &session.pending().inheritance);
        let (graph, trust) = (&session.graph, session.trust()?);
        for (rank, found) in matches {
            let step = step_of(graph, &found);
            let event = session.event(step.unwrap_or(found.seq as Seq))?;
            let name = match step {
                Some(step) => graph.name(step).to_owned(),
                None => event_title(event.get()).text,
            };
            let hit = Hit {
                session_id: session.id().clone(),
                title: description.title.clone(),
                project: description.project.clone(),
                hash: found.hash,
                timestamp: found.time,
                untimed: event.get().facts().untimed,
                name,
                outcome: step.and_then(|step| CallOutcome::of(graph, step)),
                state: step.map(|step| trust.state(step)),
                part: found.part,
                excerpt: found.excerpt,
            };
            hits.insert(rank, hit);
        }
    }
    Ok(hits.into_values().collect())
}
