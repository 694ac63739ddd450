//! Puts one record into plain words, as a line of Markdown. All recorded text in it is escaped.

use crate::event::Policy;
use crate::event::own::PolicyChanged;
use crate::export::record::{EventRecord, OutsideWithdrawal};
use crate::fold::{Graph, Seq, State};
use crate::text::{as_text, counted};

const MAX_CITED_STEPS: usize = 5;

/// The flag, with a space before it, that a printed `export report` needs to make the same report.
pub(super) fn content_flag(with_content: bool) -> &'static str {
    if with_content { " --content" } else { "" }
}

/// A step's name and short hash.
pub(super) fn step_label(graph: &Graph, step: Seq) -> String {
    format!("{} (`{}`)", as_text(graph.name(step)), graph.hash(step).short())
}

/// What a state says of the steps that are in it.
pub(super) fn state_meaning(state: State) -> &'static str {
    match state {
        State::Trusted => "approved, as is all that they rest on",
        State::Provisional => "approved, but resting on work with no judgement that counts",
        State::Unreviewed => "with no judgement that counts",
        State::Tainted => "resting on a step that is wrong, doubtful or replaced",
        State::Failed => "judged wrong",
        State::Suspect => "judged doubtful",
        State::Superseded => "replaced by later work",
        State::NotPipelineStep => "in no need of review",
    }
}

/// The plain word for a verdict, given its name in the log.
fn verdict_meaning(verdict: &str) -> &'static str {
    match verdict {
        "trusted" => "approved",
        "failed" => "wrong",
        "suspect" => "doubtful",
        "superseded" => "replaced",
        _ => "in no need of review",
    }
}

/// A row of the table of verdicts. `cited_steps` are the labels of the steps given as evidence.
pub(super) fn verdict_row(record: &EventRecord, subject: &str, cited_steps: Vec<String>) -> String {
    let judged = match record.text("verdict").unwrap_or_default() {
        "trusted" if record.flag("upstream") => "approved, with all that it rests on",
        verdict => verdict_meaning(verdict),
    };
    judgement_row(record, judged, subject, cited_steps)
}

/// The row of an `agentlog.contained` in the table of verdicts.
pub(super) fn containment_row(record: &EventRecord, fault: &str) -> String {
    judgement_row(record, "to have spread no further than what used it", fault, Vec::new())
}

fn judgement_row(
    record: &EventRecord,
    judged: &str,
    subject: &str,
    cited_steps: Vec<String>,
) -> String {
    // A public key is `NAME+ID+BYTES`.
    let signature = match record.signer.as_ref().and_then(|key| key.split('+').nth(1)) {
        Some(key_id) => &format!("signed with key `{key_id}`"),
        None if record.data.contains_key("signature") => "**with a signature that is not valid**",
        None => "unsigned",
    };
    let barred =
        if record.admitted == Some(false) { ". **The rules do not let this count**" } else { "" };
    format!(
        "| {} | {}, {signature} | {judged}{barred} | {subject} | {} | `{}` |",
        record.timestamp.to_the_minute(),
        actor(record),
        evidence_cell(record, cited_steps),
        record.hash.short()
    )
}

/// What a verdict rests on: the steps that it cites, a check or a review, and its written reason.
fn evidence_cell(record: &EventRecord, cited_steps: Vec<String>) -> String {
    let mut evidence = cited_steps;
    evidence.truncate(MAX_CITED_STEPS);
    if let Some(basis) = record.hash_in("basis") {
        evidence.push(format!("the check or review in `{}`", basis.short()));
    }
    let reason = record.artifacts.iter().find(|artifact| artifact.name == "reason");
    if let Some(reason) = reason.and_then(|artifact| artifact.content.as_ref()) {
        evidence.push(match &reason.text {
            Some(text) => format!("“{}”", as_text(text)),
            None if reason.erased => "a written reason, since erased".to_owned(),
            None => "a written reason, left out here".to_owned(),
        });
    }
    if evidence.is_empty() { "none given".to_owned() } else { evidence.join("; ") }
}

/// The line for trust that an ancestor withdrew from the step labelled `step`.
pub(super) fn withdrawal_line(withdrawal: &OutsideWithdrawal, step: &str) -> String {
    let change = match withdrawal.verdict.map(|verdict| verdict.to_string()).as_deref() {
        None => format!("{step} was given a new outcome"),
        Some("trusted") => format!("the approval of {step} no longer covers what it rests on"),
        Some(verdict) => format!("{step} was judged {}", verdict_meaning(verdict)),
    };
    format!(
        "- In {}, which this work came from, {change}. Record `{}` there.",
        as_text(&withdrawal.session_id),
        withdrawal.hash.short()
    )
}

/// The line for a step that was judged at fault or reported a failure; `None` for any other step.
pub(super) fn failure_line(graph: &Graph, record: &EventRecord) -> Option<String> {
    let failure = match record.state {
        Some(State::Failed) => "was judged wrong",
        Some(State::Suspect) => "was judged doubtful",
        _ if graph.has_failed(record.seq) => "reported a failure",
        _ => return None,
    };
    let dropped =
        if record.is_live_step() { "" } else { " A fork or a later run has replaced it." };
    let (time, step) = (record.timestamp.to_the_minute(), step_label(graph, record.seq));
    Some(format!("- {time}: {step} {failure}.{dropped}"))
}

pub(super) fn repair_line(record: &EventRecord, subject: &str) -> String {
    event_line(record, &format!("{} repaired {subject}.", actor(record)))
}

/// The line for a fork. `boundary` is the label of the step that it was made at.
pub(super) fn fork_line(record: &EventRecord, boundary: Option<String>) -> String {
    let session = as_text(&record.session_id);
    let sentence = match boundary {
        _ if record.flag("moved") => {
            format!(
                "two copies of the record had gone different ways, and this one went on as {session}."
            )
        }
        _ if record.flag("salvage") => {
            format!("**the record was damaged**, and {session} went on from its last sound event.")
        }
        Some(step) if record.flag("forced") => format!(
            "the work went on in {session} from {step}. **This was forced: that step was not approved.**"
        ),
        Some(step) => format!(
            "the work went back to {step}, which was approved, and went on from there in {session}."
        ),
        None => format!("the work started again in {session}."),
    };
    event_line(record, &sentence)
}

pub(super) fn erasure_line(record: &EventRecord) -> String {
    decision_line(record, &format!("erased {}", counted(record.artifacts.len(), "item")))
}

pub(super) fn hold_line(record: &EventRecord) -> String {
    let action = if record.flag("held") { "placed a legal hold" } else { "lifted a legal hold" };
    decision_line(record, action)
}

pub(super) fn refusal_line(graph: &Graph, record: &EventRecord) -> String {
    let (time, step) = (record.timestamp.to_the_minute(), step_label(graph, record.seq));
    format!("- {time}: permission for {step} was refused.")
}

/// The line for a prompt with which a user took the conversation back.
pub(super) fn rewind_line(record: &EventRecord) -> String {
    let sentence = "the conversation was rewound to an earlier point, and went on from there. \
                    The steps in between still count here, since what they did may not have been undone.";
    event_line(record, sentence)
}

pub(super) fn policy_line(record: &EventRecord) -> String {
    let policy = record.data_as::<PolicyChanged>().map(Policy::from).unwrap_or_default();
    let (time, id) = (record.timestamp.to_the_minute(), record.hash.short());
    format!("- From {time}: {} Record `{id}`.", policy_sentence(&policy))
}

/// Who may approve under `policy`.
pub(super) fn policy_sentence(policy: &Policy) -> String {
    let judge_label = |judge: &String| match judge.split_once('+') {
        Some((name, _key)) => format!("{} (by signature)", as_text(name)),
        None => as_text(judge),
    };
    let labels = |judges: &[String]| judges.iter().map(judge_label).collect::<Vec<_>>().join(", ");
    let who = match policy.judges.as_deref().map(labels) {
        None => "anyone".to_owned(),
        Some(labels) if labels.is_empty() => "nobody".to_owned(),
        Some(labels) => format!("only {labels}"),
    };
    let own_work = if policy.forbid_self_trust { ", and no agent its own work" } else { "" };
    format!("{who} may approve{own_work}.")
}

/// A list item with the record's time, `sentence`, and the record's hash.
fn event_line(record: &EventRecord, sentence: &str) -> String {
    format!("- {}: {sentence} Record `{}`.", record.timestamp.to_the_minute(), record.hash.short())
}

/// A list item that says when someone took `action`, and the reason that they gave.
fn decision_line(record: &EventRecord, action: &str) -> String {
    let reason = record.text("reason").map(as_text);
    let reason = reason.map_or(String::new(), |reason| format!(" The reason given: {reason}"));
    let (time, id) = (record.timestamp.to_the_minute(), record.hash.short());
    format!("- {time}: {} {action} (record `{id}`).{reason}", actor(record))
}

/// Who did what the record tells of.
fn actor(record: &EventRecord) -> String {
    record.agent.as_deref().map_or("someone unnamed".to_owned(), as_text)
}
