//! Which sessions a question about the whole store is put to.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{Months, NaiveDate};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::observer::Observer;
use crate::analysis::{Period, Scope, ScopedSession, SessionDescription};
use crate::error::{Error, Result, excerpt};
use crate::event::own::ContentCopied;
use crate::event::{SessionId, Timestamp};
use crate::session::SessionChoice;
use crate::store::{self, Store};
use crate::text::counted;

/// Conditions on sessions, all of which must hold. With none, every session is meant.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SessionFilter {
    /// Only this session, with the history that it inherits.
    pub(crate) session: Option<SessionId>,
    /// Only sessions that began in this folder or below it: its whole path, or a part such as its name.
    pub(crate) project: Option<String>,
    /// Only sessions that were on this Git branch.
    pub(crate) branch: Option<String>,
    /// Only sessions of this client, such as `claude-code` or `codex`.
    pub(crate) client: Option<String>,
    /// Only from this time on: a date, a month, a time, or an age such as `7d`. No zone means UTC.
    pub(crate) since: Option<String>,
    /// Only up to this time. A date or a month counts to its end.
    pub(crate) until: Option<String>,
}

/// The sessions that a filter leaves.
pub(super) struct Selection {
    pub(super) scope: Scope,
    /// Why each session that cannot be read is left out. An answer without them is incomplete.
    pub(super) failures: Vec<Error>,
    /// How many sessions are left out because the store lacks what the filter asks about.
    pub(super) left_out: usize,
}

/// How a session fares under a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    /// It is left out only because something that the filter asks about is not recorded.
    NotKnown,
    /// It fits if an erased name in the path of its project is the one that the filter has there.
    IfErasedNameFits,
    Yes,
}

impl Fit {
    pub(super) fn of<T>(value: Option<T>, is_wanted: impl FnOnce(T) -> bool) -> Self {
        value.map_or(Self::NotKnown, |value| if is_wanted(value) { Self::Yes } else { Self::No })
    }
}

impl SessionFilter {
    /// The whole store, unless `choice` allows only one session.
    pub(super) fn allowed_by(choice: &SessionChoice) -> Self {
        let session = choice.named().filter(|_| matches!(choice, SessionChoice::Only(_))).cloned();
        Self { session, ..Self::default() }
    }

    /// The period from `since` to `until`.
    pub(super) fn period(&self) -> Result<Period> {
        let now = store::now();
        let since = self.since.as_deref().map(|text| span_named(text, now)).transpose()?;
        let until = self.until.as_deref().map(|text| span_named(text, now)).transpose()?;
        match (since.map(|(start, _)| start), until.map(|(_, end)| end)) {
            (Some(since), Some(until)) if since > until => {
                Err(Error::usage("the period ends before it starts"))
            }
            (since, until) => Ok(Period { since, until }),
        }
    }

    /// Whether it has a condition that only a session's description can settle.
    pub(crate) fn needs_description(&self) -> bool {
        let conditions = [&self.project, &self.branch, &self.client, &self.since, &self.until];
        conditions.iter().any(|condition| condition.is_some())
    }

    /// How a session fares under all the conditions but `session`.
    pub(super) fn fit(&self, period: Period, session: &SessionDescription) -> Fit {
        let branches = Some(&session.branches).filter(|branches| !branches.is_empty());
        let times = session.started_at.zip(session.ended_at.or(session.started_at));
        let fits = [
            self.project.as_ref().map(|wanted| project_fit(session.project.as_deref(), wanted)),
            self.branch.as_ref().map(|wanted| Fit::of(branches, |all| all.contains(wanted))),
            (self.client.as_ref())
                .map(|wanted| Fit::of(session.client.as_ref(), |name| is_client(name, wanted))),
            (!period.is_all_time())
                .then(|| Fit::of(times, |(first, last)| period.overlaps(first, last))),
        ];
        fits.into_iter().flatten().min().unwrap_or(Fit::Yes)
    }
}

/// Opens the sessions that `filter` leaves. One that cannot be read does not keep out the others.
///
/// It notes if there are none, since an empty answer would not tell a misspelt filter from a quiet store.
pub(super) fn select(context: &mut Context<'_>, filter: &SessionFilter) -> Result<Selection> {
    let selection = select_without_note(context, filter)?;
    if selection.scope.sessions.is_empty() && selection.failures.is_empty() {
        context.observer.note(&"no session matches");
    }
    Ok(selection)
}

/// Like [`select`], for an operation that refuses if there are none.
pub(super) fn select_without_note(
    context: &mut Context<'_>,
    filter: &SessionFilter,
) -> Result<Selection> {
    let (store, period) = (context.store(), filter.period()?);
    let (candidates, mut failures) = match &filter.session {
        Some(session) => (vec![ScopedSession::new(store.history(session)?, true)], Vec::new()),
        None => every_session(store)?,
    };
    let (mut sessions, mut unsure, mut content) =
        (Vec::new(), UnsureFits::default(), store.content());
    for session in candidates {
        let fit = match filter.needs_description() {
            true => session.description(&mut content).map(|found| filter.fit(period, found)),
            false => Ok(Fit::Yes),
        };
        match fit {
            Ok(fit) => sessions.extend(unsure.includes(fit).then_some(session)),
            Err(error) => failures.push(error),
        }
    }
    unsure.warn(context.observer);
    Ok(Selection { scope: Scope { sessions, period }, failures, left_out: unsure.left_out })
}

/// The sessions that `filter` leaves, for a question that takes each of them whole.
///
/// Refuses if one cannot be read, since it may belong among them.
pub(super) fn select_whole(
    context: &mut Context<'_>,
    filter: &SessionFilter,
) -> Result<BTreeSet<SessionId>> {
    let all = context.store().sessions()?;
    if all.is_empty() || (filter.session.is_none() && !filter.needs_description()) {
        context.note_if_empty()?;
        return Ok(all.into_iter().collect());
    }
    let Selection { scope, mut failures, .. } = select(context, filter)?;
    if !scope.period.is_all_time() && !scope.sessions.is_empty() {
        context.observer.note(&"a session that is partly in the period is counted whole");
    }
    failures
        .pop()
        .map_or_else(|| Ok(scope.sessions.iter().map(|it| it.id().clone()).collect()), Err)
}

/// Counts the sessions of which it is not sure that they fit a filter.
#[derive(Default)]
pub(super) struct UnsureFits {
    left_out: usize,
    included: usize,
}

impl UnsureFits {
    /// Takes note of `fit`, and says whether its session is included.
    pub(super) fn includes(&mut self, fit: Fit) -> bool {
        self.left_out += usize::from(fit == Fit::NotKnown);
        self.included += usize::from(fit == Fit::IfErasedNameFits);
        fit >= Fit::IfErasedNameFits
    }

    pub(super) fn warn(&self, observer: &mut dyn Observer) {
        if self.left_out > 0 {
            observer.warn(&format_args!(
                "left out {} for which the store does not have what the filter asks about",
                counted(self.left_out, "session")
            ));
            observer.hint(
                &"`agentlog sessions` shows what is known of each; only an import with --content keeps a title, a project and a branch",
            );
        }
        if self.included > 0 {
            observer.warn(&format_args!(
                "included {} whose project has an erased name in its path, and so may be another",
                counted(self.included, "session")
            ));
        }
    }
}

/// Every session that can be opened, oldest first, and the errors of the rest.
fn every_session(store: &Store) -> Result<(Vec<ScopedSession>, Vec<Error>)> {
    let (mut summaries, mut failures) = store.summaries()?;
    if summaries.is_empty() && failures.is_empty() {
        return Err(store.no_sessions());
    }
    summaries.sort_by_key(|summary| summary.first_at);
    let (mut sessions, mut histories) = (Vec::new(), store.histories());
    for (_, summary) in Store::fork_trees(&summaries).into_iter().flatten() {
        match histories.open(&summary.session_id) {
            Ok(history) => sessions.push(ScopedSession::new(history, false)),
            Err(error) => failures.push(error),
        }
    }
    Ok((sessions, failures))
}

fn project_fit(project: Option<&str>, wanted: &str) -> Fit {
    let fits_as_it_stands =
        |path: &str| has_folders(&path.replace(ContentCopied::MARKER, "\0"), wanted);
    match project {
        None => Fit::NotKnown,
        Some(path) if !has_folders(path, wanted) => Fit::No,
        Some(path) if fits_as_it_stands(path) || wanted.contains(ContentCopied::MARKER) => Fit::Yes,
        Some(_) => Fit::IfErasedNameFits,
    }
}

/// Whether `path` has the folders of `wanted` in a row, in any case.
///
/// A whole path must be its start, and also fits where a name in `path` has been erased.
fn has_folders(path: &str, wanted: &str) -> bool {
    let [all, sought] = [path, wanted]
        .map(|path| path.split(['/', '\\']).filter(|name| !name.is_empty()).collect::<Vec<_>>());
    let is_same = |(name, other): (&&str, &&str)| name.to_lowercase() == other.to_lowercase();
    if wanted.starts_with(['/', '\\']) || sought.is_empty() {
        let fits =
            |pair: (&&str, &&str)| is_same(pair) || ContentCopied::could_stand_for(pair.0, pair.1);
        return all.len() >= sought.len() && all.iter().zip(&sought).all(fits);
    }
    all.windows(sought.len()).any(|row| row.iter().zip(&sought).all(is_same))
}

/// Whether `wanted` is the client's name or its first word: `claude` and `Claude Code` are `claude-code`.
fn is_client(name: &str, wanted: &str) -> bool {
    let wanted = wanted.trim().to_lowercase().replace([' ', '_'], "-");
    name.strip_prefix(&wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

/// The first and the last millisecond of the day, month, time or age that `text` names.
fn span_named(text: &str, now: Timestamp) -> Result<(Timestamp, Timestamp)> {
    let text = text.trim();
    let dashed = text.replace(['/', '.'], "-");
    let date = |text: &str| NaiveDate::parse_from_str(text, "%Y-%m-%d").ok();
    let is_year_first = text.bytes().take_while(u8::is_ascii_digit).count() == 4;
    let midnight = |day: NaiveDate| Some(day.and_hms_opt(0, 0, 0)?.and_utc().timestamp_millis());
    let days =
        |first: NaiveDate, next: Option<NaiveDate>| Some((midnight(first)?, midnight(next?)? - 1));
    let day = |day: NaiveDate| days(day, day.succ_opt());
    let month = |first: NaiveDate| days(first, first.checked_add_months(Months::new(1)));
    let ago = |age: Duration| now.millis().checked_sub(age.as_millis().try_into().ok()?);
    let moment = || {
        let time = Timestamp::parse(text).map(|time| time.millis());
        time.or_else(|| ago(humantime::parse_duration(text).ok()?)).map(|time| (time, time))
    };
    let span = match text.to_lowercase().as_str() {
        "today" => date(now.date()).and_then(day),
        "yesterday" => date(now.date()).and_then(|today| day(today.pred_opt()?)),
        _ if is_year_first => (date(&dashed).and_then(day))
            .or_else(|| month(date(&format!("{dashed}-01"))?))
            .or_else(moment),
        _ => moment(),
    };
    let span = span
        .and_then(|(first, last)| Timestamp::from_millis(first).zip(Timestamp::from_millis(last)));
    span.ok_or_else(|| {
        Error::usage(format!("`{}` is not a date", excerpt(text))).hint(
            "put the year first, as in 2026-01-31 or 2026-01, since 01/02 could be either of two days; \
             or give an age such as 7d",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_or_a_month_counts_from_its_start_to_its_end() {
        let now = Timestamp::parse("2026-03-10 12:00").unwrap();
        let span = |text| span_named(text, now).map(|(first, last)| format!("{first} {last}")).ok();
        for day in ["2026-03-09", "2026/3/9", " 2026.03.09", "Yesterday"] {
            assert_eq!(span(day).unwrap(), "2026-03-09T00:00:00.000Z 2026-03-09T23:59:59.999Z");
        }
        assert_eq!(span("2024-02").unwrap(), "2024-02-01T00:00:00.000Z 2024-02-29T23:59:59.999Z");
        assert_eq!(span("2 days").unwrap(), "2026-03-08T12:00:00.000Z 2026-03-08T12:00:00.000Z");
        assert_eq!(
            span("2026-03-01T01:00+01:00").unwrap(),
            "2026-03-01T00:00:00.000Z 2026-03-01T00:00:00.000Z"
        );
        for unclear in ["01/02/2026", "01/02/03", "", "2026-13", "99999999999years"] {
            assert_eq!(span(unclear), None, "{unclear}");
        }
    }

    #[test]
    fn a_project_is_matched_by_whole_folders() {
        for wanted in ["cli", "Work/CLI", "/srv/work", "/srv/work/cli/"] {
            assert!(has_folders("/srv/work/cli", wanted), "{wanted}");
        }
        for other in ["cl", "/work/cli", "srv/cli", "/srv/work/cli/docs"] {
            assert!(!has_folders("/srv/work/cli", other), "{other}");
        }
        assert!(has_folders(r"C:\work\cli", "work/cli"));
    }

    #[test]
    fn an_erased_name_may_be_any() {
        let fits = ["/home/user/cli", "cli", "shop"]
            .map(|wanted| project_fit(Some("/home/_ERASED_/cli"), wanted));
        assert_eq!(fits, [Fit::IfErasedNameFits, Fit::Yes, Fit::No]);
    }
}
