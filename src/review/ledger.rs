//! The controller's memory, as a fold over its own events. `docs/events.md` lists their fields.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::event::{ContentId, ContentRef, Event, EventHash, Json, Kind, SessionId};
use crate::fold::Seq;

pub(super) const REVIEW_STARTED: &str = "agentlog.review_started";
pub(super) const REVIEW_FINISHED: &str = "agentlog.review_finished";
pub(super) const CHECKED: &str = "agentlog.checked";
pub(super) const REQUEST: &str = "agentlog.request";
pub(super) const RECEIPT: &str = "agentlog.receipt";
pub(super) const REPAIR_PLANNED: &str = "agentlog.repair_planned";
pub(super) const REPAIR_JUDGED: &str = "agentlog.repair_judged";
pub(super) const FILES_APPLIED: &str = "agentlog.files_applied";
pub(super) const DRIVE_STARTED: &str = "agentlog.drive_started";
pub(super) const DRIVE_FINISHED: &str = "agentlog.drive_finished";
pub(super) const AUTHORED: &str = "agentlog.authored";

/// What a review has cost, with its abandoned forks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ReviewCost {
    pub(crate) requests: u64,
    /// Of instructions, schemas and packages.
    pub(crate) bytes_sent: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    /// Whether any of the tokens are estimates.
    pub(crate) estimated: bool,
}

impl ReviewCost {
    pub(super) fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

pub(super) fn estimated_tokens(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(4)
}

/// A review that has not finished. A controller that finds one goes on with it.
#[derive(Default)]
pub(super) struct Open {
    pub(super) started: Seq,
    pub(super) spent: ReviewCost,
    /// The receipt and the answer that each agent gave to each package.
    pub(super) answers: HashMap<(String, ContentId), (EventHash, ContentRef)>,
    /// A request counts at its estimate until its receipt says more.
    unanswered: Option<(u64, bool)>,
}

#[derive(Clone)]
pub(super) struct Checked {
    /// A digest of the checks.
    pub(super) checks: String,
    pub(super) findings: Option<ContentRef>,
    pub(super) at: Seq,
}

#[derive(Clone)]
pub(super) struct Change {
    pub(super) path: String,
    pub(super) before: ContentRef,
    pub(super) after: ContentRef,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AttemptState {
    /// It has not been judged yet.
    Open,
    Kept,
    Abandoned,
}

#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) planned: Seq,
    pub(super) parent: SessionId,
    pub(super) fork: SessionId,
    pub(super) step: EventHash,
    pub(super) name: String,
    pub(super) by: String,
    pub(super) changes: Vec<Change>,
    pub(super) patch: Option<ContentRef>,
    pub(super) summary: Option<ContentRef>,
    /// The user's own patch, if it came from one.
    pub(super) given: Option<ContentRef>,
    /// In a drive, the commands that had been reached.
    pub(super) scope: Option<ContentRef>,
    /// Whether this history goes through its fork.
    pub(super) is_applied: bool,
    pub(super) fate: AttemptState,
    pub(super) reason: Option<ContentRef>,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) open: Option<Open>,
    /// Where the last finished review began, and what it cost.
    pub(super) finished: Option<(Seq, ReviewCost)>,
    pub(super) attempts: Vec<Attempt>,
    pub(super) checked: HashMap<EventHash, Checked>,
    /// Who gave each verdict, if it says, and why.
    pub(super) verdicts: HashMap<Seq, (String, Option<ContentRef>)>,
    /// When repairs were last written to the user's files.
    pub(super) applied: Seq,
    pub(super) last_run: Seq,
    /// The start of a pass over the jobs that has not reached their end.
    pub(super) drive: Option<Seq>,
    /// The boundaries that the author of each job declared.
    pub(super) authored: BTreeMap<String, Vec<String>>,
}

fn hash_in(data: Json<'_>, field: &str) -> Option<EventHash> {
    EventHash::from_hex(&data.get_str(field)?)
}

fn texts(list: Option<Json<'_>>) -> impl Iterator<Item = String> {
    list.into_iter().flat_map(Json::items).filter_map(Json::as_str).map(Into::into)
}

impl Ledger {
    /// An event that lacks a field is passed over: it can come only from another's log.
    pub(super) fn step(&mut self, event: Event<'_>) -> Option<()> {
        let (at, data) = (event.seq() as Seq, event.data());
        let text = |field| data.get_str(field).map(String::from);
        match (event.kind(), event.type_name()) {
            (Kind::VerdictRecorded, _) => {
                self.verdicts
                    .insert(at, (text("by").unwrap_or_default(), event.content_named("reason")));
            }
            (Kind::RunStarted, _) => {
                self.last_run = at;
                // A run that the user starts is new work, and gets a review and a budget of its own.
                let is_users = self.drive.is_none() && data.get("in_copy").is_none();
                self.open.take_if(|_| is_users);
            }
            (Kind::RepairApplied, _) => self.attempt_in(event.session_id())?.is_applied = true,
            (_, REVIEW_STARTED) => self.open = Some(Open { started: at, ..Open::default() }),
            (_, REVIEW_FINISHED) => {
                self.finished = self.open.take().map(|it| (it.started, it.spent))
            }
            (_, CHECKED) => {
                let findings = event.content_named("findings");
                self.checked.insert(
                    hash_in(data, "step")?,
                    Checked { checks: text("checks")?, findings, at },
                );
            }
            (_, REQUEST) => self.open.as_mut()?.request(data.get("bytes")?.as_u64()?),
            (_, RECEIPT) => self.open.as_mut()?.receipt(event)?,
            (_, REPAIR_PLANNED) => self.attempts.push(Attempt::planned_by(event)?),
            (_, REPAIR_JUDGED) => {
                let attempt = self.attempt_in(&text("fork")?)?;
                attempt.fate = if text("outcome")? == "kept" {
                    AttemptState::Kept
                } else {
                    AttemptState::Abandoned
                };
                attempt.reason = event.content_named("reason");
                self.open.as_mut()?.spent = serde_json::from_str(data.get("spent")?.text()).ok()?;
            }
            (_, FILES_APPLIED) => self.applied = at,
            (_, DRIVE_STARTED) => self.drive = Some(at),
            (_, DRIVE_FINISHED) => self.drive = None,
            (_, AUTHORED) => {
                drop(self.authored.insert(text("job")?, texts(data.get("boundaries")).collect()))
            }
            _ => {}
        }
        Some(())
    }

    fn attempt_in(&mut self, fork: &str) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|it| it.fork.as_str() == fork)
    }

    /// The attempts of the review that is open.
    pub(super) fn recent_attempts(&self) -> impl Iterator<Item = &Attempt> {
        let started = self.open.as_ref().map_or(Seq::MAX, |it| it.started);
        self.attempts.iter().filter(move |it| it.planned > started)
    }

    pub(super) fn spent(&self) -> ReviewCost {
        self.open.as_ref().map(|it| it.spent).unwrap_or_default()
    }
}

impl Open {
    fn request(&mut self, bytes: u64) {
        let (spent, tokens) = (&mut self.spent, estimated_tokens(bytes as usize));
        self.unanswered = Some((tokens, spent.estimated));
        spent.requests += 1;
        spent.bytes_sent = spent.bytes_sent.saturating_add(bytes);
        (spent.input_tokens, spent.estimated) = (spent.input_tokens.saturating_add(tokens), true);
    }

    fn receipt(&mut self, event: Event<'_>) -> Option<()> {
        if let Some(((estimate, was_estimated), usage)) =
            self.unanswered.take().zip(event.facts().usage)
        {
            let inputs = [usage.input, usage.cache_read, usage.cache_write].into_iter().flatten();
            let spent = &mut self.spent;
            spent.input_tokens =
                inputs.fold(spent.input_tokens.saturating_sub(estimate), u64::saturating_add);
            spent.output_tokens = spent.output_tokens.saturating_add(usage.output.unwrap_or(0));
            spent.estimated = was_estimated || usage.estimated;
        }
        let key = (event.data().get_str("agent")?.into(), event.content_named("package")?.id);
        self.answers.insert(key, (event.hash(), event.content_named("answer")?));
        Some(())
    }
}

impl Attempt {
    fn planned_by(event: Event<'_>) -> Option<Self> {
        let data = event.data();
        let change = |(number, path)| {
            let [before, after] =
                ["before", "after"].map(|side| event.content_named(&format!("{side}:{number}")));
            Some(Change { path, before: before?, after: after? })
        };
        Some(Self {
            planned: event.seq() as Seq,
            parent: event.session_id().parse().ok()?,
            fork: data.get_str("fork")?.parse().ok()?,
            step: hash_in(data, "step")?,
            name: data.get_str("name")?.into(),
            by: data.get_str("by")?.into(),
            changes: texts(data.get("files")).enumerate().map(change).collect::<Option<_>>()?,
            patch: event.content_named("patch"),
            summary: event.content_named("summary"),
            given: event.content_named("given"),
            scope: event.content_named("scope"),
            is_applied: false,
            fate: AttemptState::Open,
            reason: None,
        })
    }
}
