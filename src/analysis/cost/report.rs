//! The cost of a scope: its total, its rows, its forks, and what limits those figures.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collector::{CallCollector, CountedCall};
use super::forks::ForkCost;
use super::price_list::{Charge, PriceList, TABLE_DATE, UnpricedReason};
use super::total::{Cost, as_seq, rounded};
use crate::analysis::scope::{Period, Scope, ScopedSession};
use crate::error::{Error, Result};
use crate::event::own::GapCause;
use crate::event::{EventHash, SessionId, Usage};
use crate::fold::ModelCallsFold;
use crate::session::fold_history_with_cache;
use crate::store::Content;
use crate::text::counted;

/// What each row of a report stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CostGrouping {
    #[default]
    Session,
    Model,
    /// A day in UTC.
    Day,
    /// The folder in which a session began.
    Project,
}

impl CostGrouping {
    pub(crate) const ALL: [Self; 4] = [Self::Session, Self::Model, Self::Day, Self::Project];

    pub(crate) fn name(self) -> &'static str {
        ["session", "model", "day", "project"][self as usize]
    }
}

/// What the model calls of some sessions cost. Each call counts once.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CostReport {
    pub(crate) total: Cost,
    pub(crate) by: CostGrouping,
    /// Days in their order, and anything else with the dearest first.
    pub(crate) rows: Vec<CostRow>,
    /// Each fork among the sessions.
    pub(crate) forks: Vec<ForkCost>,
    /// The calls that have no price, by model and reason.
    pub(crate) unpriced: Vec<UnpricedCalls>,
    /// A sentence for each other thing that limits the figures.
    pub(crate) caveats: Vec<String>,
    pub(crate) period: Period,
    /// The day on which the built-in prices were last checked.
    pub(crate) prices_date: &'static str,
    /// Whether the settings add to those prices.
    pub(crate) has_price_settings: bool,
    /// Why each session that could not be read is left out.
    #[serde(skip)]
    pub(crate) failures: Vec<Error>,
}

/// The calls of one session, model, day or project.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct CostRow {
    /// The session's id, the model, the day or the project's folder. Null: not recorded.
    pub(crate) key: Option<String>,
    /// For a session, its title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) title: Option<String>,
    /// For a session, its last event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) head: Option<EventHash>,
    #[serde(flatten)]
    pub(crate) cost: Cost,
    pub(crate) tokens: TokenTotals,
    /// The call that cost most. Null if none has a price.
    pub(crate) dearest_call: Option<DearestCall>,
}

/// The recorded tokens of some calls, priced or not.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct TokenTotals {
    pub(crate) input: u64,
    pub(crate) output: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write: u64,
    /// The part of `cache_write` that is known to have been kept for an hour.
    pub(crate) cache_write_1h: u64,
}

/// The call of a row that cost most.
#[derive(Serialize, JsonSchema)]
pub(crate) struct DearestCall {
    pub(crate) session_id: SessionId,
    pub(crate) hash: EventHash,
    #[serde(serialize_with = "rounded")]
    pub(crate) usd: f64,
}

/// Calls of one model that have no price for one reason.
#[derive(Serialize, JsonSchema)]
pub(crate) struct UnpricedCalls {
    pub(crate) model: Option<String>,
    pub(crate) reason: UnpricedReason,
    pub(crate) calls: u64,
    /// The session of the first of them.
    pub(crate) session_id: SessionId,
    /// The first of them.
    pub(crate) hash: EventHash,
}

impl CostReport {
    /// Prices the calls in `scope`. A session that cannot be read does not keep out the others.
    ///
    /// Of content, it reads only the titles or projects that its rows need.
    pub(crate) fn of(
        scope: &Scope,
        by: CostGrouping,
        prices: &PriceList,
        content: &mut Content,
    ) -> Self {
        let mut builder = ReportBuilder {
            by,
            period: scope.period,
            prices,
            collector: CallCollector::default(),
            sessions: Vec::new(),
            total: Cost::default(),
            rows: BTreeMap::new(),
            forks: Vec::new(),
            unpriced: BTreeMap::new(),
            omissions: Omissions::default(),
        };
        let add = |session| builder.add_session(session, content).err();
        let failures = scope.sessions.iter().filter_map(add).collect();
        builder.finish(failures)
    }

    /// Says that the figures leave out the sessions behind `failures`.
    pub(crate) fn add_failures(&mut self, failures: Vec<Error>) {
        if !failures.is_empty() {
            let sessions = counted(failures.len(), "session");
            self.caveats.push(format!("left out {sessions} that could not be read"));
            self.total.has_gaps = true;
            self.failures.extend(failures);
        }
    }
}

/// A session that has been added to a report.
struct AddedSession {
    id: SessionId,
    /// The key of its row, if rows are sessions or projects.
    row_key: Option<String>,
    /// Whether the time at which it began is known, and that of no step. Its calls then bear that time.
    has_only_start: bool,
}

/// What the figures of a report leave out, besides unpriced calls.
#[derive(Default)]
struct Omissions {
    /// For each cause of a gap, how many sessions have one.
    gaps: BTreeMap<String, u64>,
    reviewed_sessions: u64,
    untimed_calls: u64,
    calls_dated_by_session: u64,
}

/// A report that is being made.
struct ReportBuilder<'a> {
    by: CostGrouping,
    period: Period,
    prices: &'a PriceList,
    /// It knows a session by its position in `sessions`.
    collector: CallCollector<usize>,
    sessions: Vec<AddedSession>,
    total: Cost,
    rows: BTreeMap<Option<String>, CostRow>,
    forks: Vec<ForkCost>,
    unpriced: BTreeMap<(Option<String>, UnpricedReason), UnpricedCalls>,
    omissions: Omissions,
}

impl ReportBuilder<'_> {
    /// Adds a session, or after an error, nothing of it.
    fn add_session(&mut self, session: &ScopedSession, content: &mut Content) -> Result<()> {
        let history = &session.history;
        let (calls, _) = fold_history_with_cache::<ModelCallsFold>(history)?;
        let fork = ForkCost::of(history, &calls, self.prices)?;
        let first = as_seq(session.first_seq());
        let gap_causes = calls.gap_causes(first);
        let has_only_start = calls.calls().any(|(_, call)| call.untimed) && {
            let description = session.description(content)?;
            description.started_at.is_some() && description.ended_at.is_none()
        };
        let row_key = self.start_row(session, &gap_causes, content)?;

        if history.ancestors().is_empty() {
            self.end_tree();
        }
        self.collector.add(&calls, session.first_seq(), self.sessions.len());
        self.sessions.push(AddedSession { id: session.id().clone(), row_key, has_only_start });
        self.forks.extend(fork);
        self.total.has_gaps |= !gap_causes.is_empty();
        for cause in gap_causes {
            *self.omissions.gaps.entry(cause).or_default() += 1;
        }
        self.omissions.reviewed_sessions += u64::from(calls.last_review_receipt >= Some(first));
        Ok(())
    }

    /// Makes the row of a session or its project, if the rows are of those, and returns its key.
    fn start_row(
        &mut self,
        session: &ScopedSession,
        gap_causes: &BTreeSet<String>,
        content: &mut Content,
    ) -> Result<Option<String>> {
        let (key, title, head) = match self.by {
            CostGrouping::Model | CostGrouping::Day => return Ok(None),
            CostGrouping::Project => (session.description(content)?.project.clone(), None, None),
            CostGrouping::Session => {
                let title = session.description(content)?.title.clone();
                (Some(session.id().to_string()), title, Some(session.history.head()))
            }
        };
        let row = self.rows.entry(key.clone()).or_default();
        (row.title, row.head) = (title, head);
        row.cost.has_gaps |= !gap_causes.is_empty();
        Ok(key)
    }

    /// Prices the calls that the collector holds.
    fn end_tree(&mut self) {
        let (period, calls) = (self.period, self.collector.end_tree());
        calls.filter(|counted| period.contains(counted.call.time)).for_each(|call| self.add(&call));
    }

    fn add(&mut self, CountedCall { hash, call, owner }: &CountedCall<usize>) {
        let (session, charge) = (&self.sessions[*owner], self.prices.charge(call));
        let key = match self.by {
            CostGrouping::Session | CostGrouping::Project => session.row_key.clone(),
            CostGrouping::Model => call.model.clone(),
            CostGrouping::Day => {
                (!call.untimed || session.has_only_start).then(|| call.time.date().to_owned())
            }
        };
        self.total.add(&charge);
        self.rows.entry(key).or_default().add(&charge, &session.id, *hash);
        let count = call.usage.call_count();
        if session.has_only_start {
            self.omissions.calls_dated_by_session += count;
        }
        match charge.priced {
            Ok(_) if session.has_only_start => {}
            Ok(_) if call.untimed => self.omissions.untimed_calls += count,
            Ok(_) => {}
            Err(reason) => {
                let first = || UnpricedCalls {
                    model: call.model.clone(),
                    reason,
                    calls: 0,
                    session_id: session.id.clone(),
                    hash: *hash,
                };
                self.unpriced.entry((call.model.clone(), reason)).or_insert_with(first).calls +=
                    count;
            }
        }
    }

    fn finish(mut self, failures: Vec<Error>) -> CostReport {
        self.end_tree();
        let mut caveats = self.total.caveats();
        caveats.extend(self.omissions.caveats());
        let unplaced = self.rows.get(&None).filter(|_| self.by == CostGrouping::Project);
        if let Some(calls @ 1..) = unplaced.map(|row| row.cost.calls) {
            caveats.push(format!(
                "for {}, the store does not have the project; importing a transcript again with --content adds it",
                counted(calls, "call")
            ));
        }
        let mut rows: Vec<_> =
            self.rows.into_iter().map(|(key, row)| CostRow { key, ..row }).collect();
        if self.by != CostGrouping::Day {
            rows.sort_by(|a, b| b.cost.usd.total_cmp(&a.cost.usd));
        }
        let mut unpriced: Vec<_> = self.unpriced.into_values().collect();
        unpriced.sort_by_key(|group| std::cmp::Reverse(group.calls));
        let mut report = CostReport {
            total: self.total,
            by: self.by,
            rows,
            forks: self.forks,
            unpriced,
            caveats,
            period: self.period,
            prices_date: TABLE_DATE,
            has_price_settings: self.prices.has_settings(),
            failures: Vec::new(),
        };
        report.add_failures(failures);
        report
    }
}

impl CostRow {
    fn add(&mut self, charge: &Charge<'_>, session_id: &SessionId, hash: EventHash) {
        self.cost.add(charge);
        if let Some(usage) = &charge.call.usage.tokens {
            self.tokens.add(usage);
        }
        if let Ok(priced) = &charge.priced
            && self.dearest_call.as_ref().is_none_or(|dearest| priced.usd > dearest.usd)
        {
            let session_id = session_id.clone();
            self.dearest_call = Some(DearestCall { session_id, hash, usd: priced.usd });
        }
    }
}

impl TokenTotals {
    fn add(&mut self, usage: &Usage) {
        let counts = [
            (&mut self.input, usage.input),
            (&mut self.output, usage.output),
            (&mut self.cache_read, usage.cache_read),
            (&mut self.cache_write, usage.cache_write),
            (&mut self.cache_write_1h, usage.cache_write_1h.min(usage.cache_write)),
        ];
        for (total, count) in counts {
            *total = total.saturating_add(count.unwrap_or(0));
        }
    }
}

impl Omissions {
    fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.untimed_calls > 0 {
            caveats.push(format!(
                "for {}, no time was recorded, so the prices are those of the day in the log, which may be that of the import",
                counted(self.untimed_calls, "call")
            ));
        }
        if self.calls_dated_by_session > 0 {
            caveats.push(format!(
                "for {}, no time was recorded, so the day is that on which the session began",
                counted(self.calls_dated_by_session, "call")
            ));
        }
        for (cause, sessions) in &self.gaps {
            let (sessions, meaning) = (counted(*sessions, "session"), GapCause::meaning(cause));
            caveats.push(format!("calls may be missing from {sessions}: {meaning}"));
        }
        if self.reviewed_sessions > 0 {
            caveats.push(format!(
                "in {}, what agentlog's own reviewers used is not counted",
                counted(self.reviewed_sessions, "session")
            ));
        }
        caveats
    }
}
