//! The first page of a session's report: the task, what was said, and what came of it.

use std::collections::BTreeMap;

use super::actions::ActionCounts;
use super::lines::CappedLines;
use super::wording::{state_meaning, step_label};
use crate::analysis::actions::{Action, RuleChecks, actions_of, check_rules};
use crate::analysis::signals::{QuotedStep, Signals, signals_of};
use crate::analysis::{
    Conversation, Ending, Period, Said, SaidKind, ScopedSession, SessionDescription, gaps_of,
};
use crate::checkout::{Certainty, ChangedFile, NetChange, ProjectFolders, net_change};
use crate::error::Result;
use crate::event::Timestamp;
use crate::export::source::ExportSource;
use crate::fold::TrustSummary;
use crate::text::{as_text, as_text_up_to, counted, number, one_line};

/// The most characters that are quoted of the task, and of the last reply.
const LONG_QUOTE: usize = 800;
/// The most characters that are quoted of anything else.
const SHORT_QUOTE: usize = 240;
/// How many of the things that people said, and of each kind of signal, a first page has room for.
const MAX_ON_FIRST_PAGE: usize = 8;
const MAX_ROOT_CAUSES: usize = 10;

/// All that the first page says of one session, but for its cost.
pub(super) struct Brief<'a> {
    source: &'a ExportSource,
    period: Period,
    pub(super) description: SessionDescription,
    conversation: Conversation,
    signals: Signals,
    pub(super) actions: Vec<Action>,
    /// What the rules in the settings make of the actions.
    pub(super) checks: RuleChecks,
    pub(super) change: NetChange,
}

impl<'a> Brief<'a> {
    /// Reads `session`, which `source` has verified. Its actions, and what people said after the task, are those in `period`.
    pub(super) fn of(
        source: &'a ExportSource,
        session: &ScopedSession,
        period: Period,
    ) -> Result<Self> {
        let (store, opened) = (&source.store, source.session());
        let (mut content, rules) = (store.content(), store.config()?.audit);
        let description = session.description(&mut content)?.clone();
        let actions = actions_of(session, period, &rules, &mut content)?.actions;
        let mut checks = RuleChecks::default();
        actions.iter().for_each(|action| check_rules(action, &rules, &mut checks));
        let folders = ProjectFolders {
            root: None,
            project: description.project.as_deref(),
            of_step: &|step| description.folders.of_step(step).map(Into::into),
        };
        let change = net_change(store, opened, &folders)?;
        let conversation = Conversation::of(opened, &mut content, session.first_seq())?;
        let signals = signals_of(store, opened)?;
        Ok(Self { source, period, description, conversation, signals, actions, checks, change })
    }

    /// The page, as paragraphs that each start with what they are about.
    pub(super) fn to_markdown(&self, cost: &str) -> String {
        let mut counts = ActionCounts::default();
        counts.add(&self.actions);
        let paragraphs = [
            ("Task", self.task()),
            ("Agent", self.agent()),
            ("What people said along the way", self.remarks(MAX_ON_FIRST_PAGE)),
            ("Outcome", self.outcome()),
            ("Actions and approvals", counts.sentences() + &violations_sentence(&self.checks)),
            ("Net change", self.change_sentences()),
            ("Cost", cost.to_owned()),
            ("Verdicts", verdict_sentences(self.source)),
            ("Gaps", self.gaps()),
        ];
        let paragraphs = paragraphs.map(|(topic, text)| match text.starts_with('-') {
            true => format!("**{topic}.**\n\n{text}"),
            false => format!("**{topic}.** {text}"),
        });
        paragraphs.join("\n\n")
    }

    /// Recorded words in quotation marks, or why they are not given.
    fn quote(&self, text: Option<&str>, width: usize) -> String {
        match text {
            _ if !self.source.with_content => "words left out".to_owned(),
            Some(text) => format!("“{}”", as_text_up_to(&one_line(text, width + 1), width)),
            None => "words not kept, or erased".to_owned(),
        }
    }

    /// Where the task is among what people said.
    fn task_position(&self) -> Option<usize> {
        self.conversation
            .said
            .iter()
            .position(|said| matches!(said.kind, SaidKind::Prompt | SaidKind::Command))
    }

    fn task(&self) -> String {
        match self.task_position().map(|position| &self.conversation.said[position]) {
            Some(task) if self.source.with_content => {
                format!(
                    "{} (`{}`)",
                    self.quote(task.text.as_deref(), LONG_QUOTE),
                    task.hash.short()
                )
            }
            Some(task) => format!(
                "It is in `{}`. This report leaves out prompts, commands and paths; `--content` includes them.",
                task.hash.short()
            ),
            None => "No prompt is recorded.".to_owned(),
        }
    }

    fn agent(&self) -> String {
        let description = &self.description;
        let private = |text: String| self.source.with_content.then_some(text);
        let branches = description.branches.join(", then ");
        let times = description.started_at.map(|first| (first, description.ended_at));
        let clauses = [
            Some(description.client.as_deref().map_or("Not named".to_owned(), as_text)),
            description
                .project
                .as_ref()
                .and_then(|folder| private(format!("in {}", as_text(folder)))),
            private(format!("on {}", as_text(&branches))).filter(|_| !branches.is_empty()),
            times.map(|(first, last)| {
                let end = last.map(|last| format!(" to {}", last.to_the_minute()));
                format!("from {}{} UTC", first.to_the_minute(), end.unwrap_or_default())
            }),
        ];
        clauses.into_iter().flatten().collect::<Vec<_>>().join(", ") + "."
    }

    /// What people said besides the task.
    fn later_words(&self) -> Vec<&Said> {
        let task = self.task_position();
        let said = self.conversation.said.iter().enumerate();
        let later = said.filter(|(position, _)| Some(*position) != task).map(|(_, said)| said);
        later.filter(|said| said.time.is_none_or(|time| self.period.contains(time))).collect()
    }

    fn is_correction(&self, said: &Said) -> bool {
        self.signals.corrections.iter().any(|correction| correction.said.hash == said.hash)
    }

    /// A list of up to `limit` things that people said, with their corrections before any others.
    fn remarks(&self, limit: usize) -> String {
        let mut chosen: Vec<_> = self.later_words().into_iter().enumerate().collect();
        let total = chosen.len();
        chosen.sort_by_key(|(_, said)| {
            (!self.is_correction(said), said.kind == SaidKind::Interruption)
        });
        chosen.truncate(limit);
        chosen.sort_by_key(|(position, _)| *position);
        let lines: Vec<_> = chosen.iter().map(|(_, said)| self.remark_line(said)).collect();
        match total.saturating_sub(limit) {
            _ if total == 0 => "Nothing more is recorded.".to_owned(),
            0 => lines.join("\n"),
            more => format!("{}\n- and {} more.", lines.join("\n"), number(more as u64)),
        }
    }

    /// All that people said besides the task. `None` if the first page has it all.
    pub(super) fn all_remarks(&self) -> Option<String> {
        let said = self.later_words();
        let lines: CappedLines = said.iter().map(|said| self.remark_line(said)).collect();
        (said.len() > MAX_ON_FIRST_PAGE).then(|| lines.to_markdown_naming("replay", "", ""))
    }

    fn remark_line(&self, said: &Said) -> String {
        let occasion = match said.kind {
            SaidKind::WhileWorking => Some("while the agent worked"),
            SaidKind::Undelivered => Some("never delivered"),
            SaidKind::Answer => Some("in answer to a question"),
            SaidKind::ReasonForRefusal => Some("refusing a call"),
            _ => None,
        };
        let correction = self.is_correction(said).then_some("**seems a correction**");
        let time = said.time.map(Timestamp::to_the_minute);
        let heading: Vec<_> =
            [time.as_deref(), occasion, correction].into_iter().flatten().collect();
        let words = match said.kind {
            SaidKind::Interruption => "interrupted the agent".to_owned(),
            _ => self.quote(said.text.as_deref(), SHORT_QUOTE),
        };
        let colon = if heading.is_empty() { "" } else { ": " };
        format!("- {}{colon}{words} (`{}`)", heading.join(", "), said.hash.short())
    }

    /// How the record ends, in a few words.
    pub(super) fn ending(&self) -> &'static str {
        match self.conversation.ending.map(|(ending, _)| ending) {
            Some(Ending::Replied) => "with the agent's reply",
            Some(Ending::PromptUnanswered) => "with a prompt that has no reply",
            Some(Ending::Interrupted) => "with an interruption",
            Some(Ending::Error) => "with an error",
            Some(Ending::InMidWork) => "in the middle of the work",
            Some(Ending::RunSucceeded) => "with a run that succeeded",
            Some(Ending::RunFailed) => "with a run that failed",
            Some(Ending::RunUnfinished) => "with a run that did not finish",
            None => "with no sign of how it went",
        }
    }

    /// How many things in it need a reader's attention.
    pub(super) fn open_problems(&self) -> usize {
        self.signals.unsupported_claims.len() + self.signals.unresolved_failures.len()
    }

    fn outcome(&self) -> String {
        let last = self
            .conversation
            .ending
            .map_or(String::new(), |(_, hash)| format!(" (`{}`)", hash.short()));
        let mut text = format!("The record ends {}{last}.", self.ending());
        if let Some(reply) =
            self.conversation.last_reply.as_ref().filter(|_| self.source.with_content)
        {
            let words = self.quote(reply.text.as_deref(), LONG_QUOTE);
            text += &format!(
                " The agent's last words, which nothing here confirms: {words} (`{}`)",
                reply.hash.short()
            );
        }
        let claims = self.signals.unsupported_claims.iter().take(MAX_ON_FIRST_PAGE).map(|found| {
            let (claim, check) = (self.cited(&found.claim), self.cited(&found.failure.call));
            format!("\n- **Success is claimed** in {claim}, after a check had failed: {check}.")
        });
        let failures =
            (self.signals.unresolved_failures.iter().take(MAX_ON_FIRST_PAGE)).map(|failure| {
                format!(
                    "\n- Nothing later makes good the failure of {}.",
                    self.cited(&failure.call)
                )
            });
        let lines: Vec<_> = claims.chain(failures).collect();
        match self.open_problems() - lines.len() {
            _ if lines.is_empty() => text,
            0 => format!("{text}\n{}", lines.concat()),
            more => format!("{text}\n{}\n- `agentlog diagnose` lists {more} more.", lines.concat()),
        }
    }

    fn cited(&self, step: &QuotedStep) -> String {
        let words = step.quote.as_deref().filter(|_| self.source.with_content);
        let words =
            words.map_or_else(|| as_text(&step.name), |words| self.quote(Some(words), SHORT_QUOTE));
        format!("{words} (`{}`)", step.hash.short())
    }

    /// The size of the patch, as in `3 files, +10 −2`.
    pub(super) fn change_size(&self) -> String {
        let change = &self.change;
        let files = change.files_in_patch();
        format!("{}, +{} −{}", counted(files, "file"), number(change.added), number(change.removed))
    }

    fn change_sentences(&self) -> String {
        let change = &self.change;
        let count =
            |certainty| change.files.iter().filter(|file| file.certainty == certainty).count();
        let (left_out, exact) = (count(Certainty::LeftOut), count(Certainty::Exact));
        let exact = if exact == 0 { "none".to_owned() } else { number(exact as u64) };
        let sentences = [
            Some(match change.files.len() - left_out {
                0 => "The record gives no change to the text of a file.".to_owned(),
                _ => format!(
                    "{} lines. The record proves the change exactly for {exact} of those files.",
                    self.change_size()
                ),
            }),
            (left_out > 0).then(|| {
                format!("It cannot give the change to {}.", counted(left_out, "other file"))
            }),
            (!change.steps_without_paths.is_empty()).then(|| {
                format!(
                    "The store lacks the names of the files that {} wrote.",
                    counted(change.steps_without_paths.len(), "step")
                )
            }),
            (!change.unobserved_steps.is_empty()).then(|| {
                format!(
                    "{} may have changed files that are not known.",
                    counted(change.unobserved_steps.len(), "command")
                )
            }),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// A row for each changed file. `None` if there is none, or their names are left out.
    pub(super) fn file_table(&self) -> Option<String> {
        let row = |file: &ChangedFile| {
            let lines = file
                .added
                .zip(file.removed)
                .map_or("not known".to_owned(), |(added, removed)| format!("+{added} −{removed}"));
            let doubt = file.doubts.first().map_or("none".to_owned(), |doubt| {
                format!("{} (`{}`)", doubt.text, doubt.step.short())
            });
            let last =
                file.steps.last().map_or(String::new(), |step| format!("`{}`", step.short()));
            format!("| {} | {lines} | {doubt} | {last} |", as_text(&file.path))
        };
        let rows: CappedLines = self.change.files.iter().map(row).collect();
        let heading = "| File | Lines | Doubt | Last step |\n|---|---|---|---|\n";
        (self.source.with_content && !rows.is_empty())
            .then(|| rows.to_markdown_naming("changes", heading, ""))
    }

    fn gaps(&self) -> String {
        let mut clauses: Vec<_> =
            gaps_of(self.source.session()).iter().map(|gap| as_text(gap)).collect();
        if let count @ 1.. = self.signals.unread_steps {
            clauses.push(format!(
                "the content of {} was not kept, or was erased",
                counted(count, "step")
            ));
        }
        match clauses.is_empty() {
            true => "None is noted.".to_owned(),
            false => format!("Part of the work may be missing or misread: {}.", clauses.join("; ")),
        }
    }
}

/// The labels of the exported steps at which the faults in the final work start.
pub(super) fn root_causes(source: &ExportSource) -> Vec<String> {
    (TrustSummary::of(source.graph(), &source.trust).root_causes.into_iter())
        .filter(|step| source.includes(*step))
        .take(MAX_ROOT_CAUSES)
        .map(|step| step_label(source.graph(), step))
        .collect()
}

/// How many of the exported steps are in each state, and where any fault starts.
pub(super) fn verdict_sentences(source: &ExportSource) -> String {
    let mut states = BTreeMap::<_, u64>::new();
    for step in source.graph().live().filter(|step| source.includes(*step)) {
        *states.entry(source.trust.state(step)).or_default() += 1;
    }
    let steps = counted(states.values().sum::<u64>(), "step");
    let mut text = format!("Of the {steps} that no fork or later run has replaced:\n");
    for (state, count) in states {
        text += &format!("\n- {} {}", number(count), state_meaning(state));
    }
    match root_causes(source).join(", ") {
        causes if causes.is_empty() => text,
        causes => {
            format!("{text}\n\n**The final work still holds a fault**, which starts at {causes}.")
        }
    }
}

/// Says how many actions break the rules in the settings. Empty if none is known to.
pub(super) fn violations_sentence(checks: &RuleChecks) -> String {
    checks.violations.first().map_or(String::new(), |first| {
        let count = counted(checks.violations.len(), "violation");
        format!(" **{count} of this store's audit rules**, starting with `{}`.", first.hash.short())
    })
}
