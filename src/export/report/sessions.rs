//! The report on many sessions, such as those of a project over a period.

use std::io::Write;

use super::actions::{ActionCounts, action_table};
use super::brief::{Brief, root_causes, violations_sentence};
use super::cost::{cost_by_session, cost_sentences};
use super::wording::content_flag;
use crate::analysis::actions::{Action, RuleChecks};
use crate::analysis::cost::Cost;
use crate::analysis::{Scope, ScopedSession, gaps_of};
use crate::error::Result;
use crate::event::Timestamp;
use crate::export::exporter::ExportWriter;
use crate::export::source::{ExportSource, refusal};
use crate::governance::verify_together;
use crate::store::Store;
use crate::text::{Progress, as_text, as_text_up_to, counted, number};

const TITLE_WIDTH: usize = 80;

/// A report on some sessions, all of which have been verified.
#[derive(Default)]
pub(crate) struct SessionsReport {
    with_content: bool,
    /// What the sessions were chosen by, in words.
    opening: String,
    cost: String,
    actions: Vec<Action>,
    checks: RuleChecks,
    /// For each session, its row of the table and its own page.
    rows: Vec<String>,
    pages: Vec<String>,
    lines_added: u64,
    lines_removed: u64,
    /// How many sessions changed files, hold a fault, have a verdict, have open problems, and have gaps.
    with_changes: u64,
    with_faults: u64,
    with_verdicts: u64,
    with_problems: u64,
    with_gaps: u64,
}

/// How the sessions of a report were chosen.
pub(crate) struct Choice {
    /// Each condition besides the period, as in `in the project shop`.
    pub(crate) conditions: Vec<String>,
    /// How many sessions are left out since the store lacks what a condition asks about.
    pub(crate) left_out: usize,
}

impl SessionsReport {
    /// Verifies and reads each session of `scope`. Refuses if one does not verify.
    pub(crate) fn of(
        store: &Store,
        scope: &Scope,
        choice: &Choice,
        with_content: bool,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let ids: Vec<_> = scope.sessions.iter().map(|session| session.id().clone()).collect();
        verify_together(store, &ids)?.require_intact().map_err(refusal)?;
        let costs = cost_by_session(store, scope)?;
        let mut report = Self {
            with_content,
            opening: opening(scope, choice),
            cost: cost_sentences(&costs),
            ..Self::default()
        };
        let (mut sessions, mut content) = (Vec::new(), store.content());
        for session in &scope.sessions {
            sessions.push((session.description(&mut content)?.started_at, session));
        }
        sessions.sort_by_key(|(started, _)| *started);
        for (done, (_, session)) in (0..).zip(sessions) {
            progress("reporting", done, scope.sessions.len() as u64);
            let source =
                ExportSource::of_verified(store, session.history.clone(), with_content, None)?;
            let row =
                costs.rows.iter().find(|row| row.key.as_deref() == Some(session.id().as_str()));
            let brief = Brief::of(&source, session, scope.period)?;
            report.add(&source, session, brief, row.map(|row| row.cost).unwrap_or_default());
        }
        Ok(report)
    }

    fn add(
        &mut self,
        source: &ExportSource,
        session: &ScopedSession,
        brief: Brief<'_>,
        cost: Cost,
    ) {
        let (graph, id) = (source.graph(), as_text(session.id().as_str()));
        let title = brief.description.title.as_deref().filter(|_| self.with_content);
        let title =
            title.map_or(String::new(), |title| format!(": {}", as_text_up_to(title, TITLE_WIDTH)));
        let mut counts = ActionCounts::default();
        counts.add(&brief.actions);
        let has_fault = !root_causes(source).is_empty();
        let problems = match brief.open_problems() {
            _ if has_fault => ", **holds a fault**".to_owned(),
            0 => String::new(),
            count => format!(", **{}**", counted(count, "open problem")),
        };
        self.rows.push(format!(
            "| {} | {id}{title} | {}{problems} | {} | {} | {} |",
            brief
                .description
                .started_at
                .map_or("not recorded".to_owned(), Timestamp::to_the_minute),
            brief.ending(),
            counts.kinds(),
            brief.change_size(),
            as_text(&cost.short_text()),
        ));
        let inherited = session.history.own().fork.as_ref().map_or(String::new(), |fork| {
            format!(
                "It is a fork of {}. Its net change and verdicts cover what it inherits too.\n\n",
                as_text(fork.parent.as_str())
            )
        });
        self.pages.push(format!(
            "### {id}{title}\n\n{inherited}{}\n\n**Record.** {}, of which the last is `{}`.",
            brief.to_markdown(&format!("{}.", as_text(&cost.text()))),
            counted(session.history.len(), "event"),
            session.history.head(),
        ));
        // A fork's change holds that of its parent, which would then count twice.
        if session.history.ancestors().is_empty() {
            self.lines_added += brief.change.added;
            self.lines_removed += brief.change.removed;
        }
        self.with_changes += u64::from(!brief.change.files.is_empty());
        self.with_faults += u64::from(has_fault);
        self.with_verdicts +=
            u64::from((0..graph.len()).any(|seq| graph.verdict_at(seq).is_some()));
        self.with_problems += u64::from(brief.open_problems() > 0);
        self.with_gaps += u64::from(!gaps_of(source.session()).is_empty());
        self.checks.violations.extend(brief.checks.violations);
        self.actions.extend(brief.actions);
    }

    pub(crate) fn write(&self, out: &mut dyn Write) -> Result<()> {
        let out = &mut ExportWriter::new(out);
        writeln!(
            out,
            "# Audit report: {}\n\n{}\n\n{}",
            counted(self.rows.len(), "session"),
            self.opening,
            self.totals()
        )?;
        let mut section = |title: &str, text: String| writeln!(out, "\n## {title}\n\n{text}");
        let heading =
            "| Began | Session | Ends | Actions | Net change | Cost |\n|---|---|---|---|---|---|";
        section("Sessions", format!("{heading}\n{}", self.rows.join("\n")))?;
        section("What was done to the world", action_table(&self.actions, self.with_content))?;
        section("Each session", self.pages.join("\n\n"))?;
        section("How to check this", how_to_check(self.with_content))?;
        out.flush()
    }

    fn totals(&self) -> String {
        let mut counts = ActionCounts::default();
        counts.add(&self.actions);
        let sessions = |count: u64| {
            if count == 0 { "no session".to_owned() } else { counted(count, "session") }
        };
        let paragraphs = [
            format!(
                "**Outcome.** A failure that was not made good, or a claim of success after a failed check, is found in {}.",
                sessions(self.with_problems)
            ),
            format!(
                "**Actions and approvals.** {}{}",
                counts.sentences(),
                violations_sentence(&self.checks)
            ),
            format!(
                "**Net change.** Files were changed in {}. Without forks, their patches add up to +{} −{} lines.",
                sessions(self.with_changes),
                number(self.lines_added),
                number(self.lines_removed)
            ),
            format!("**Cost.** {}", self.cost),
            format!(
                "**Verdicts.** A judgement is recorded in {}. The final work holds a known fault in {}.",
                sessions(self.with_verdicts),
                sessions(self.with_faults)
            ),
            format!(
                "**Gaps.** Part of the work is known to be missing or misread in {}.",
                sessions(self.with_gaps)
            ),
        ];
        paragraphs.join("\n\n")
    }
}

fn how_to_check(with_content: bool) -> String {
    let flag = content_flag(with_content);
    format!("\
This report is only a reading of the records, which were intact when they were read. It has checked no signature. \
Where it quotes `_ERASED_`, it quotes a copy from which a text was taken out. \
For any session, ask for its archive and the signer's public key, and run the commands below. `LAST` is the hash \
that its page ends with, and `show` prints any record that is cited.

```sh
agentlog verify ARCHIVE --public-key KEY --expect LAST
agentlog restore ARCHIVE
agentlog export report{flag} -s SESSION
agentlog show RECORD
```")
}

/// What the report covers.
fn opening(scope: &Scope, choice: &Choice) -> String {
    let period = [(scope.period.since, "from"), (scope.period.until, "up to")]
        .into_iter()
        .filter_map(|(time, word)| Some(format!("{word} {}", time?.to_the_minute())));
    let conditions: Vec<_> = choice.conditions.iter().map(|it| as_text(it)).chain(period).collect();
    let covered = match conditions.is_empty() {
        true => "every session in the store".to_owned(),
        false => format!("only the sessions {}", conditions.join(", ")),
    };
    let mut text =
        format!("This report covers {covered}. Times are in UTC, as their writer stated them.");
    if !scope.period.is_all_time() {
        text += " Actions, costs and what people said along the way are those of the period. A task, an outcome, a net change and a verdict are of the whole session.";
    }
    if choice.left_out > 0 {
        text += &format!(
            " **It leaves out {}** for which the store does not say whether they belong.",
            counted(choice.left_out, "session")
        );
    }
    text
}
