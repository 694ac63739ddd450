//! The audit report: a history in Markdown, for a reader who is no engineer.
//!
//! `brief` makes the first page, with `actions` and `cost`. `findings` sorts the records into lists,
//! `wording` puts one record into words, and this file lays out the report on one session. `sessions`
//! lays out that on many.

mod actions;
mod brief;
mod cost;
mod findings;
mod lines;
mod sessions;
mod wording;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use self::actions::action_table;
use self::brief::{Brief, verdict_sentences};
use self::cost::{cost_by_session, cost_sentences};
use self::findings::Findings;
use self::lines::CappedLines;
pub(crate) use self::sessions::{Choice, SessionsReport};
use self::wording::{content_flag, policy_sentence, step_label};
use super::exporter::{ExportWriter, Exporter};
use super::source::ExportSource;
use crate::analysis::{FaultSpread, Period, Scope, ScopedSession, UNSEEN_USES, gaps_of};
use crate::error::Result;
use crate::text::{as_text, counted, number};

const MAX_STEP_NAMES_PER_AGENT: usize = 12;

/// The `report` format.
pub(super) struct AuditReport;

impl Exporter for AuditReport {
    fn name(&self) -> &'static str {
        "report"
    }

    fn write(&self, source: &ExportSource, out: &mut ExportWriter<'_>) -> Result<()> {
        let mut findings = Findings::of(source)?;
        if let Some(policy) = &source.session().pending().policy {
            let rule = policy_sentence(policy);
            findings
                .policies
                .push(format!("- By the settings of the store that this was read in: {rule}"));
        }
        let title = as_text(source.session().id().as_str());
        writeln!(out, "# Audit report: {title}\n\n{}", coverage(source, &findings))?;

        // A lineage is only some steps of a session, whose task, change and cost are not theirs.
        let whole = source.lineage.is_none().then(|| whole_session(source)).transpose()?;
        let first_page =
            whole.as_ref().map_or_else(|| verdict_sentences(source), |(_, page)| page.clone());
        let withdrawn = "\n\n**These figures count later judgements that are not in this record.** \
                         A reading of this record alone will not show them.\n\n";
        writeln!(out, "\n{first_page}{}", findings.withdrawals.to_markdown(withdrawn, ""))?;

        let mut section = |title: &str, text: String| writeln!(out, "\n## {title}\n\n{text}");
        if let Some(text) = spread_of_faults(source)? {
            section("What the fault reached", text)?;
        }
        if let Some((brief, _)) = &whole {
            section(
                "What was done to the world",
                action_table(&brief.actions, source.with_content),
            )?;
            brief.file_table().map_or(Ok(()), |table| section("Which files changed", table))?;
            brief.all_remarks().map_or(Ok(()), |list| section("All that people said", list))?;
        }
        section("What ran", work_table(&findings))?;
        section("Who approved what", approvals(&findings))?;
        let no_failure =
            "No step reported a failure, and no judgement that counts finds one wrong.";
        section("What failed", findings.failures.to_markdown("", no_failure))?;
        section("What was refused", findings.refusals.to_markdown("", "No refusal is recorded."))?;
        let no_repair = "No repair, fork or rewind is recorded.";
        section("What was repaired or forced", findings.repairs.to_markdown("", no_repair))?;
        section("What was erased", erasures(&findings))?;
        section("Gaps in the record", gaps(source, &findings))?;
        section("How to check this", how_to_check(source)?)
    }
}

/// What the report covers.
fn coverage(source: &ExportSource, findings: &Findings) -> String {
    let period = findings.period.as_ref().map_or(String::new(), |period| {
        format!(", from {} to {}", period.start.to_the_minute(), period.end.to_the_minute())
    });
    format!(
        "This report covers {}: {}{period}. A step is one thing that an agent or a program did. \
         Times are in UTC, as their writer stated them.",
        scope(source),
        counted(findings.steps.len(), "step"),
    )
}

/// What there is to say of the session as a whole, and its first page.
fn whole_session(source: &ExportSource) -> Result<(Brief<'_>, String)> {
    let session = ScopedSession::new(source.history().clone(), true);
    let brief = Brief::of(source, &session, Period::default())?;
    let scope = Scope { sessions: vec![session], period: Period::default() };
    let page = brief.to_markdown(&cost_sentences(&cost_by_session(&source.store, &scope)?));
    Ok((brief, page))
}

/// For each root cause, the steps that used it. `None` if there is none, or the log cannot tell.
fn spread_of_faults(source: &ExportSource) -> Result<Option<String>> {
    let graph = source.graph();
    if !graph.has_evidence_of_use() {
        return Ok(None);
    }
    let mut content = source.with_content.then(|| source.store.content());
    let spreads = FaultSpread::of_root_causes(source.session(), &source.trust, content.as_mut())?;
    let mut paragraphs = Vec::new();
    for spread in spreads.iter().filter(|spread| source.includes(spread.fault)) {
        let (fault, used) = (step_label(graph, spread.fault), counted(spread.used, "step"));
        let used = if spread.used == 0 { "no step" } else { &used };
        let seen = spread.seen_sentence().unwrap_or_default();
        let mut text =
            format!("In the whole session, {used} used {fault}. {seen}").trim_end().to_owned();
        let users = spread.used_by.iter().filter(|user| source.includes(user.step));
        for (index, user) in users.enumerate() {
            let (step, through) = (step_label(graph, user.step), user.through.short());
            let evidence =
                user.evidence.phrase().map_or(String::new(), |it| format!(", by {}", as_text(&it)));
            text += &format!(
                "{}\n- {step} used `{through}`{evidence}.",
                if index == 0 { "\n" } else { "" }
            );
        }
        paragraphs.push(text);
    }
    Ok((!paragraphs.is_empty()).then(|| format!("{}\n\n{UNSEEN_USES}", paragraphs.join("\n\n"))))
}

fn scope(source: &ExportSource) -> String {
    let Some(lineage) = &source.lineage else { return "the whole session".to_owned() };
    let step = step_label(source.graph(), lineage.step);
    match &lineage.file {
        Some(file) => {
            format!("{}, as it was left by {step}, and all that it rests on", as_text(file))
        }
        None => format!("{step}, and all that it rests on"),
    }
}

/// A row for each agent, with the steps that it took most often, and then the steps that did not run.
fn work_table(findings: &Findings) -> String {
    let mut rows = CappedLines::default();
    for (agent, counts) in &findings.work {
        let total = number(counts.values().sum());
        rows.push(format!("| {} | {total} | {} |", as_text(agent), commonest_names(counts)));
    }
    let heading = "| Agent | Steps | What they were |\n|---|---|---|\n";
    let table = rows.to_markdown(heading, "No step is recorded.");
    if findings.reused.is_empty() {
        return table;
    }
    format!(
        "{table}\n\nFor {} more, an earlier result was taken from the record, and the work was not done again: {}.",
        counted(findings.reused.values().sum::<u64>(), "step"),
        commonest_names(&findings.reused)
    )
}

/// The names of steps with their counts, as in `model call (6), clean (2)`.
fn commonest_names(counts: &BTreeMap<String, u64>) -> String {
    let mut by_frequency: Vec<_> = counts.iter().collect();
    by_frequency.sort_by_key(|(_, count)| Reverse(**count));
    let listed: Vec<_> = (by_frequency.iter().take(MAX_STEP_NAMES_PER_AGENT))
        .map(|(name, count)| format!("{} ({})", as_text(name), number(**count)))
        .collect();
    let more = if counts.len() > listed.len() { ", and others" } else { "" };
    listed.join(", ") + more
}

fn approvals(findings: &Findings) -> String {
    let no_verdict = if findings.withdrawals.is_empty() {
        "No judgement is recorded."
    } else {
        "This record itself holds no judgement."
    };
    let verdicts = findings.verdicts.to_markdown(
        "A signed judgement was made with the key named. An unsigned name is only what the writer claimed.\n\n\
         | When | Who | Judged | Step | Evidence | Record |\n|---|---|---|---|---|---|\n",
        no_verdict,
    );
    let policies = findings.policies.to_markdown("", "No rule on who may approve is recorded.");
    format!("{verdicts}\n\n{policies}")
}

fn erasures(findings: &Findings) -> String {
    let recorded = findings.erasures.to_markdown(
        "Erasure removes text and files. The record of each step stays. Where this report quotes \
         `_ERASED_`, it quotes a copy from which a text was taken out.\n\n",
        "No erasure or legal hold is recorded.",
    );
    match findings.unexplained_erasures.len() {
        0 => recorded,
        count => format!(
            "{recorded}\n\nOf {} that are erased, this record does not say who erased them, or why.",
            counted(count, "item")
        ),
    }
}

/// What the whole session is known to lack, and the exported calls whose end is not known.
fn gaps(source: &ExportSource, findings: &Findings) -> String {
    let mut lines = CappedLines::default();
    for gap in gaps_of(source.session()) {
        lines.push(format!("- {}.", as_text(&gap)));
    }
    if findings.calls_without_outcome > 0 {
        let calls = counted(findings.calls_without_outcome, "tool call");
        lines.push(format!("- for {calls}, the record does not say whether it worked."));
    }
    lines.to_markdown(
        "Part of the work may be missing or misread:\n\n",
        "None is noted. What the recorder could not see, or was never given, leaves no note.",
    )
}

/// The commands with which a reader can check the report against the log.
fn how_to_check(source: &ExportSource) -> Result<String> {
    let history = source.history();
    let signed = match history.checkpoint()? {
        Some(checkpoint) => format!(
            "It comes with a signed statement, called a checkpoint, for its first {}. This report has not checked that signature.",
            counted(checkpoint.size, "event")
        ),
        None => "No signed statement comes with it, so whoever holds it could have rewritten it."
            .to_owned(),
    };
    Ok(format!(
        "This report is only a reading of the record, which has {} and was intact when it was read. {signed}\n\n\
         1. Ask for the record as an archive, and get the signer's public key by another route.\n\
         2. Run the first command below, adding `--checkpoint FILE` if you kept a checkpoint. It fails if the record was changed.\n\
         3. Run the others. They make this report again, and `show` prints any record cited in it.\n\n\
         ```sh\nagentlog verify ARCHIVE --public-key KEY --expect {}\nagentlog restore ARCHIVE\nagentlog export report{}{} -s {}\nagentlog show RECORD\n```",
        counted(history.len(), "event"),
        history.head(),
        source.lineage_of().map_or(String::new(), |step| format!(" {}", step.short())),
        content_flag(source.with_content),
        history.session(),
    ))
}
