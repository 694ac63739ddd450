//! What an event is, in a line.

use crate::event::own::{
    ActionsClassed, EffectEnded, FilesSeen, Gap, Intent, OwnData, PlaceNoted, SourceLoaded,
    SourceRecord,
};
use crate::event::{Event, Facts, Json, Kind, Outcome, Source, Usage, signer_of};
use crate::text::{clean, clip, counted, duration, number};

/// Fields of `data` that [`details`] leaves out: it shows them in its own way, or they only link
/// events.
const HIDDEN_FIELDS: &[&str] = &[
    "agent_id",
    "source_ids",
    "record_id",
    "ordinal",
    "parent_span",
    "untimed",
    "inferred",
    "reads",
    "writes",
    "named_files",
    "used_steps",
    "actions",
    "decided_by",
    "acts_as",
    "created_file",
    "ends_turn",
    "usage",
    "success",
    "exit_code",
    "duration_ms",
    "status",
    "subject",
    "same_as",
    "copied_from",
    "signature",
    "changes_trust",
    "intent",
    "digests",
    "intents",
    "request_parts",
];

/// The further fields that are left out for a step of a scanned run. `show` prints them.
const HIDDEN_FIELDS_OF_SCANNED: &[&str] = &[
    "run_id",
    "stack",
    "is_process",
    "in_child_process",
    "started_by_call",
    "file",
    "line",
    "glue",
    "via",
    "inputs",
    "outputs",
    "databases",
    "reused",
    "saved_ms",
    "saved_tokens",
    "model",
    "name",
];

/// The fields that are also left out for a run's model calls and tool calls.
const HIDDEN_FIELDS_OF_AGENT: &[&str] = &["recording", "not_reusable", "repeated", "tool_name"];

/// Fields that are left out if they have this JSON as their value.
const USUAL_VALUES: [(&str, &str); 3] =
    [("permission_mode", "\"default\""), ("effects", "[]"), ("http_status", "200")];

/// What to call a step or other event.
pub(crate) struct EventTitle {
    /// A few words that are safe to print.
    pub(crate) text: String,
    /// The fields of `data` that the text shows, and that [`details`] should leave out.
    pub(crate) fields_used: &'static [&'static str],
}

/// The title of `event`: its type in plain words, and its name if it has one.
pub(crate) fn event_title(event: Event<'_>) -> EventTitle {
    let data = event.data();
    let field = |name: &str| data.get_str(name).map(|text| clip(&text, 80));
    let labelled = |label: &str, name: &str| {
        field(name).map_or(label.to_owned(), |text| format!("{label} {text}"))
    };
    let type_name = || clip(event.type_name(), 80);
    let (text, fields_used): (_, &[&str]) = match (event.kind(), event.type_name()) {
        (Kind::ToolCalled, _) => (field("tool_name").unwrap_or_else(type_name), &["tool_name"]),
        (Kind::LlmCalled, _) => (labelled("model", "model"), &["model"]),
        (Kind::TaskAssigned, _) if event.content_named("prompt").is_some() => {
            ("prompt".into(), &[])
        }
        (Kind::AgentSpawned, _) => {
            (labelled("start agent", "agent_type"), &["agent_type", "parent_agent"])
        }
        (Kind::ResultReceived, _) => ("agent finished".into(), &[]),
        (Kind::ErrorOccurred, _) => (labelled("error", "error_type"), &["error_type"]),
        (Kind::CheckpointSaved, _) => {
            (labelled("checkpoint", "checkpoint_type"), &["checkpoint_type"])
        }
        (Kind::RunStarted, _) => (labelled("run", "name"), &["name", "command_key"]),
        (Kind::RunFinished, _) => ("run ended".into(), &[]),
        (_, SourceLoaded::TYPE) => (labelled("source", "path"), &["path", "run_id"]),
        (_, Intent::TYPE) => (labelled("about to", "name"), &["name"]),
        (_, EffectEnded::TYPE) => (labelled("effect:", "name"), &["name", "run_id"]),
        (_, "context_added") => (labelled("context", "context_type"), &["context_type"]),
        (_, Gap::TYPE) => (labelled("gap in the record:", "cause"), &["cause"]),
        (_, FilesSeen::TYPE) => {
            let count = counted(data.get("files").map_or(0, |list| list.items().count()), "file");
            let what =
                if event.content_named("folder").is_some() { "listed" } else { "found changes to" };
            (format!("{what} {count}"), &["files", "unsettled", "after"])
        }
        (_, SourceRecord::TYPE) => (labelled("source record", "record_type"), &["record_type"]),
        (_, ActionsClassed::TYPE) => ("earlier actions classed".into(), &[]),
        (_, PlaceNoted::TYPE) => ("working folder".into(), &[]),
        (_, Source::TYPE) => {
            let client = [field("format"), field("client_version")]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>();
            (
                format!("imported from {} on {}", client.join(" "), event.timestamp().date()),
                &["format", "client_version", "family", "session_id"],
            )
        }
        (Kind::SessionForked, _) => (
            fork_title(event),
            &["boundary", "forced", "keep_trusted", "parent", "parent_size", "salvage", "moved"],
        ),
        (kind, _) if kind.is_step() && is_served_model_call(event) => {
            (labelled("model", "model"), &["model", "name"])
        }
        (kind, _) if kind.is_step() => (field("name").unwrap_or_else(type_name), &["name"]),
        _ => (type_name(), &[]),
    };
    EventTitle { text, fields_used }
}

/// Whether `event` is a model call that was served from the log. Its type is not `llm_called`,
/// since no model was called.
fn is_served_model_call(event: Event<'_>) -> bool {
    let data = event.data();
    data.get("reused").is_some_and(Json::is_true) && data.get_str("model").is_some()
}

/// Says which session a `session_forked` left, where, and on what terms.
fn fork_title(event: Event<'_>) -> String {
    let Some(fork) = event.fork() else {
        return "forked".to_owned();
    };
    let place = match fork.boundary {
        _ if fork.moved => "where two copies of it went different ways".to_owned(),
        _ if fork.salvage => "after its last valid event".to_owned(),
        Some(boundary) => format!("at {}", boundary.short()),
        None => "at its start".to_owned(),
    };
    let flags = [
        (fork.keep_trusted, ", keeping trusted steps"),
        (fork.forced, ", forced (not a trusted step)"),
    ];
    let flags: String = flags.into_iter().filter_map(|(set, text)| set.then_some(text)).collect();
    format!("session {} forked from {} {place}{flags}", event.session_id(), fork.parent)
}

/// An outcome in words, as in `ok`, `failed (exit 2)` or `partial`. It may be a later one than that
/// in `facts`, whose exit code and status are then left out.
pub(crate) fn outcome_text(outcome: Outcome, facts: &Facts<'_>) -> String {
    let own = facts.outcome() == Some(outcome);
    let status = facts.status.as_deref().filter(|_| own).map(|status| clip(status, 40));
    match (outcome, facts.exit_code.filter(|code| own && *code != 0.0)) {
        (Outcome::Succeeded, _) => "ok".to_owned(),
        (Outcome::Failed, _) if own && facts.is_refusal() => "denied".to_owned(),
        (Outcome::Failed, Some(code)) => format!("failed (exit {code})"),
        (Outcome::Failed, None) => status
            .filter(|status| status != "failed")
            .map_or("failed".into(), |why| format!("failed ({why})")),
        (Outcome::Other, _) => status.unwrap_or_else(|| "returned".to_owned()),
    }
}

/// Time, tokens, links and the rest of `data` but for the fields in `used`, each as a short phrase.
pub(crate) fn details(event: Event<'_>, facts: &Facts<'_>, used: &[&str]) -> Vec<String> {
    let mut phrases: Vec<_> = facts.duration_ms.map(duration).into_iter().collect();
    phrases.extend(facts.usage.map(usage_text));
    if event.kind() == Kind::VerdictRecorded && event.data().get("signature").is_some() {
        phrases.push(
            if signer_of(event).is_some() { "signed" } else { "its signature is invalid" }
                .to_owned(),
        );
    }
    phrases.extend(facts.same_as.map(|hash| format!("same as {}", hash.short())));
    phrases.extend(facts.copied_from.map(|hash| format!("copied from {}", hash.short())));
    phrases.extend(event.task_id().map(|task| format!("task {}", clip(&task, 40))));
    let is_scanned = facts.run_id.is_some() && event.data().get("stack").is_some();
    let hidden = if is_scanned { HIDDEN_FIELDS_OF_SCANNED } else { &[] };
    if is_scanned && event.data().get("reused").is_some_and(Json::is_true) {
        phrases.insert(0, "reused".to_owned());
    }
    let shown = |key: &str| ![HIDDEN_FIELDS, hidden, used].iter().any(|list| list.contains(&key));
    let plain = |value: Json<'_>| clip(&value.as_str().unwrap_or(value.text().into()), 80);
    let is_of_agent =
        is_scanned && ["model", "tool_name"].iter().any(|it| event.data().get(it).is_some());
    let says_nothing = |key: &str, value: Json<'_>| {
        USUAL_VALUES.contains(&(key, value.text()))
            || (is_of_agent && HIDDEN_FIELDS_OF_AGENT.contains(&key))
    };
    let mut fields =
        event.data().members().filter(|(key, value)| shown(key) && !says_nothing(key, *value));
    phrases.extend(
        fields.by_ref().take(8).map(|(key, value)| format!("{}={}", clean(key), plain(value))),
    );
    phrases.extend(fields.next().map(|_| "…".to_owned()));
    phrases
}

/// As in `1,200 tokens in, 80 out`.
fn usage_text(usage: Usage) -> String {
    let inputs = [usage.input, usage.cache_read, usage.cache_write].into_iter().flatten();
    let [input, output] = [inputs.reduce(u64::saturating_add), usage.output]
        .map(|count| count.map_or("?".to_owned(), number));
    format!("{}{input} tokens in, {output} out", if usage.estimated { "about " } else { "" })
}
