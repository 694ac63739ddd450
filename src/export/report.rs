//! The audit report: a history in Markdown, for a reader who is no engineer.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use super::ExportSource;
use super::record::Record;
use crate::error::{Error, Result};
use crate::event::{EventHash, GAP, HOLD, Kind, Policy, Timestamp};
use crate::fold::{Seq, Standing, State};
use crate::text::{as_text, counted, number};

const MAX_ROWS: usize = 200;

/// Lines, of which only the first are kept.
#[derive(Default)]
struct Lines(Vec<String>, usize);

impl Lines {
    fn push(&mut self, line: String) {
        self.1 += 1;
        self.0.extend((self.0.len() < MAX_ROWS).then_some(line));
    }

    fn or(self, heading: &str, nothing: &str) -> String {
        match self.1 - self.0.len() {
            _ if self.0.is_empty() => nothing.to_owned(),
            0 => format!("{heading}{}", self.0.join("\n")),
            more => format!(
                "{heading}{}\n\nThere are {} more. `agentlog export csv` has them all.",
                self.0.join("\n"),
                number(more as u64)
            ),
        }
    }
}

#[derive(Default)]
struct Findings {
    span: Option<(Timestamp, Timestamp)>,
    states: BTreeMap<State, u64>,
    /// For each agent, how often it took each kind of step.
    work: BTreeMap<String, BTreeMap<String, u64>>,
    steps: foldhash::HashMap<EventHash, Seq>,
    erased: BTreeSet<crate::event::ContentId>,
    verdicts: Lines,
    rules: Lines,
    failures: Lines,
    repairs: Lines,
    erasures: Lines,
    gaps: Lines,
}

pub(super) fn write(export: &ExportSource, out: &mut dyn Write) -> Result<()> {
    let mut found = Findings::default();
    export.each(|record| {
        found.add(export, &record);
        Ok(())
    })?;
    let history = &export.view.history;
    writeln!(
        out,
        "# Audit report: {}\n\n{}",
        as_text(history.session().as_str()),
        found.in_short(export)
    )
    .map_err(Error::output)?;
    let work = found.work_done();
    let Findings { verdicts, mut rules, failures, repairs, erasures, gaps, erased, .. } = found;
    if let Some(policy) = &export.view.pending().policy {
        let sentence = policy_sentence(policy);
        rules.push(format!("- By the settings of the store that this was read in: {sentence}"));
    }
    let approvals = verdicts.or(
        "A signed judgement was made with the key named. An unsigned name is only what the writer claimed.\n\n\
         | When | Who | Judged | Step | Evidence | Record |\n|---|---|---|---|---|---|\n",
        "Nobody has judged any step.",
    );
    let unexplained = match erased.len() {
        0 => String::new(),
        count => format!(
            "\n\nOf {} that are erased, this record does not say who erased them, or why.",
            counted(count, "item")
        ),
    };
    let sections = [
        ("What ran", work),
        (
            "Who approved what",
            format!("{approvals}\n\n{}", rules.or("", "No rule limited who could approve.")),
        ),
        ("What failed", failures.or("", "No step reported a failure, and none was judged wrong.")),
        (
            "What was repaired or forced",
            repairs
                .or("", "Nothing was repaired, and the work never went back to an earlier point."),
        ),
        (
            "What was erased",
            erasures.or(
                "Erasure removes text and files. The record of each step stays.\n\n",
                "No erasure or legal hold is recorded.",
            ) + &unexplained,
        ),
        ("Gaps in the record", gaps.or("", "The recorder reported none.")),
        ("How to check this", how_to_check(export)?),
    ];
    sections.iter().try_for_each(|(title, text)| {
        writeln!(out, "\n## {title}\n\n{text}").map_err(Error::output)
    })
}

fn when(time: Timestamp) -> String {
    format!("{} {}", time.date(), &time.as_str()[11..16])
}

fn step_named(export: &ExportSource, step: Seq) -> String {
    format!(
        "{} (`{}`)",
        as_text(export.view.graph.name(step)),
        export.view.graph.hash(step).short()
    )
}

impl Findings {
    fn add(&mut self, export: &ExportSource, record: &Record) {
        let (first, last) = self.span.unwrap_or((record.timestamp, record.timestamp));
        let (id, time) = (format!("`{}`", record.hash.short()), when(record.timestamp));
        let who = record.agent.as_deref().map_or("someone unnamed".to_owned(), as_text);
        let why = record
            .text("reason")
            .map_or(String::new(), |reason| format!(" The reason given: {}", as_text(reason)));
        let linked = |relation: &str| {
            let links = record.links.iter().filter(|link| link.relation == relation);
            links
                .filter_map(|link| Some(step_named(export, *self.steps.get(&link.hash)?)))
                .collect::<Vec<_>>()
        };
        let outside = || {
            record
                .text("subject")
                .and_then(EventHash::from_hex)
                .map_or("a step".to_owned(), |it| format!("`{}`", it.short()))
        };
        let subject = linked("subject").pop().unwrap_or_else(outside);
        let items = record.artifacts.iter().filter_map(|artifact| artifact.content.as_ref());
        match (record.kind, record.event.as_str()) {
            (Kind::VerdictRecorded, _) => {
                self.verdicts.push(verdict_row(record, &who, &subject, linked("evidence")))
            }
            (Kind::RepairApplied, _) => {
                self.repairs.push(format!("- {time}: {who} repaired {subject}. Record {id}."))
            }
            (Kind::SessionForked, _) => self.repairs.push(format!(
                "- {time}: {} Record {id}.",
                fork_sentence(record, linked("boundary").pop())
            )),
            (Kind::ContentErased, _) => {
                self.erasures.push(format!(
                    "- {time}: {who} erased {} (record {id}).{why}",
                    counted(record.artifacts.len(), "item")
                ));
                return items.for_each(|item| _ = self.erased.remove(&item.id));
            }
            (_, HOLD) => {
                let verb =
                    if record.data.get("held") == Some(&true.into()) { "placed" } else { "lifted" };
                self.erasures
                    .push(format!("- {time}: {who} {verb} a legal hold (record {id}).{why}"));
            }
            (_, GAP) => self.gaps.push(format!(
                "- {time}: part of the work may be missing: {}. Record {id}.",
                as_text(&record.text("cause").unwrap_or_default().replace('_', " "))
            )),
            (_, Policy::EVENT) => self
                .rules
                .push(format!("- From {time}: {} Record {id}.", policy_sentence(&record.policy()))),
            (kind, _) if kind.is_step() => {
                if !record.data.contains_key("untimed") {
                    self.span = Some((first.min(record.timestamp), last.max(record.end())));
                }
                self.add_step(export, record);
            }
            _ => {}
        }
        self.erased.extend(items.filter(|item| item.erased).map(|item| item.id));
    }

    fn add_step(&mut self, export: &ExportSource, record: &Record) {
        self.steps.insert(record.hash, record.seq);
        let is_live = record.live == Some(true);
        record
            .state
            .filter(|_| is_live)
            .into_iter()
            .for_each(|it| *self.states.entry(it).or_default() += 1);
        let name = if record.kind == Kind::LlmCalled { "model call" } else { &record.name };
        if !export.view.graph.is_glue(record.seq) {
            *self
                .work
                .entry(record.agent.clone().unwrap_or_default())
                .or_default()
                .entry(name.to_owned())
                .or_default() += 1;
        }
        let what = match record.state {
            Some(State::Failed) => "was judged wrong",
            Some(State::Suspect) => "was judged doubtful",
            _ if record.has_failed() => "reported a failure",
            _ => return,
        };
        let fate = if is_live { "" } else { " It is no part of the final work." };
        self.failures.push(format!(
            "- {}: {} {what}.{fate}",
            when(record.timestamp),
            step_named(export, record.seq)
        ));
    }

    fn in_short(&self, export: &ExportSource) -> String {
        let scope = export.lineage.as_ref().map_or("the whole session".to_owned(), |(step, _)| {
            let step = step_named(export, *step);
            let file =
                export.file.as_deref().map(|it| format!("{}, as it was written by ", as_text(it)));
            format!("{}{step}, and all that it rests on", file.unwrap_or_default())
        });
        let span = self.span.map_or(String::new(), |(first, last)| {
            format!(", from {} to {}", when(first), when(last))
        });
        let mut lines = vec![format!(
            "This report covers {scope}: {}{span}. A step is one thing that an agent or a program did. \
             Times are in UTC, as their writer stated them.\n\nOf the {} that make up the final work:\n",
            counted(self.steps.len(), "step"),
            counted(self.states.values().sum::<u64>(), "step"),
        )];
        lines.extend(self.states.iter().map(|(state, count)| {
            let meaning = match state {
                State::Trusted => "approved, as is all that they rest on",
                State::Provisional => "approved, but resting on work with no judgement that counts",
                State::Unreviewed => "with no judgement that counts",
                State::Tainted => "resting on a step that is wrong, doubtful or replaced",
                State::Failed => "judged wrong",
                State::Suspect => "judged doubtful",
                State::Superseded => "replaced by later work",
                State::NotPipelineStep => "in no need of review",
            };
            format!("- {} {meaning}", number(*count))
        }));
        let causes = Standing::of(&export.view.graph, &export.trust)
            .root_causes
            .into_iter()
            .filter(|it| export.covers(*it));
        let causes: Vec<_> = causes.take(10).map(|step| step_named(export, step)).collect();
        lines.extend((!causes.is_empty()).then(|| {
            format!(
                "\n**The final work still holds a fault**, which starts at {}.",
                causes.join(", ")
            )
        }));
        lines.join("\n")
    }

    fn work_done(&self) -> String {
        let mut rows = Lines::default();
        for (agent, steps) in &self.work {
            let mut kinds: Vec<_> = steps.iter().collect();
            kinds.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            let named: Vec<_> = kinds
                .iter()
                .take(12)
                .map(|(name, count)| format!("{} ({})", as_text(name), number(**count)))
                .collect();
            let more = if kinds.len() > named.len() { ", and others" } else { "" };
            rows.push(format!(
                "| {} | {} | {}{more} |",
                as_text(agent),
                number(steps.values().sum()),
                named.join(", ")
            ));
        }
        rows.or("| Agent | Steps | What they were |\n|---|---|---|\n", "No step is recorded.")
    }
}

fn verdict_row(record: &Record, who: &str, subject: &str, mut evidence: Vec<String>) -> String {
    let who = match record.signer.as_ref().and_then(|key| key.split('+').nth(1)) {
        Some(key) => format!("{who}, signed with key `{key}`"),
        None if record.data.contains_key("signature") => {
            format!("{who}, **with a signature that is not valid**")
        }
        None => format!("{who}, unsigned"),
    };
    let judged = match record.text("verdict").unwrap_or_default() {
        "trusted" if record.data.get("upstream") == Some(&true.into()) => {
            "approved, with all that it rests on"
        }
        "trusted" => "approved",
        "failed" => "wrong",
        "suspect" => "doubtful",
        "superseded" => "replaced",
        _ => "in no need of review",
    };
    let barred =
        if record.admitted == Some(false) { ". **The rules do not let this count**" } else { "" };
    evidence.truncate(5);
    evidence.extend(
        record
            .text("basis")
            .and_then(EventHash::from_hex)
            .map(|it| format!("the check or review in `{}`", it.short())),
    );
    let reason =
        record.artifacts.iter().find(|it| it.name == "reason").and_then(|it| it.content.as_ref());
    evidence.extend(reason.map(|item| match &item.text {
        Some(text) => format!("“{}”", as_text(text)),
        None if item.erased => "a written reason, since erased".to_owned(),
        None => "a written reason, left out here".to_owned(),
    }));
    let evidence = if evidence.is_empty() { "none given".to_owned() } else { evidence.join("; ") };
    format!(
        "| {} | {who} | {judged}{barred} | {subject} | {evidence} | `{}` |",
        when(record.timestamp),
        record.hash.short()
    )
}

fn fork_sentence(record: &Record, boundary: Option<String>) -> String {
    let (is_set, session) =
        (|field| record.data.get(field) == Some(&true.into()), as_text(&record.session_id));
    let stated =
        record.text("boundary").and_then(EventHash::from_hex).map(|it| format!("`{}`", it.short()));
    match boundary.or(stated) {
        _ if is_set("salvage") => {
            format!("**the record was damaged**, and {session} went on from its last sound event.")
        }
        Some(step) if is_set("forced") => format!(
            "the work went on in {session} from {step}. **This was forced: that step was not approved.**"
        ),
        Some(step) => format!(
            "the work went back to {step}, which was approved, and went on from there in {session}."
        ),
        None => format!("the work started again in {session}."),
    }
}

fn policy_sentence(policy: &Policy) -> String {
    let names = policy.judges.as_ref().map(|judges| {
        let name = |judge: &str| {
            judge
                .split_once('+')
                .map_or(as_text(judge), |(name, _)| format!("{} (by signature)", as_text(name)))
        };
        judges.iter().map(String::as_str).map(name).collect::<Vec<_>>().join(", ")
    });
    let who = names.map_or("anyone".to_owned(), |names| {
        if names.is_empty() { "nobody".to_owned() } else { format!("only {names}") }
    });
    let own = if policy.forbid_self_trust { ", and no agent its own work" } else { "" };
    format!("{who} may approve{own}.")
}

fn how_to_check(export: &ExportSource) -> Result<String> {
    let history = &export.view.history;
    let signed = match history.checkpoint()? {
        Some(checkpoint) => format!(
            "It comes with a signed statement, called a checkpoint, for its first {}. This report has not checked that signature.",
            counted(checkpoint.size, "event")
        ),
        None => "It has not been signed, so whoever holds it could have rewritten it.".to_owned(),
    };
    Ok(format!(
        "This report is only a reading of the record, which has {} and was intact when it was read. {signed}\n\n\
         1. Ask for the record as an archive, and get the signer's public key by another route.\n\
         2. Run the first command below, adding `--checkpoint FILE` if you kept a checkpoint. It fails if the record was changed.\n\
         3. Run the others. They make this report again, and `show` prints any record cited in it.\n\n\
         ```sh\nagentlog verify ARCHIVE --public-key KEY --expect {}\nagentlog restore ARCHIVE\nagentlog export report{} -s {}\nagentlog show RECORD\n```",
        counted(history.len(), "event"),
        history.head(),
        export.lineage_of().map_or(String::new(), |step| format!(" {}", step.short())),
        history.session(),
    ))
}
