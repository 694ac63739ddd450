//! What the tools of Cline's SDK do, and how their calls ended.

use crate::import::formats::cline::number_after;
use crate::import::formats::conversation::{CallEnd, CallResult, Decider, Replacement, ToolAction};
use crate::import::input::json::{RawJson, RawObject};
use crate::text::shell_word;

/// What an error says if its call was not let run, and who that shows to have decided.
const REFUSALS: [(&str, Option<Decider>); 10] = [
    ("was denied by user", Some(Decider::Person)),
    ("User rejected the tool call", Some(Decider::Person)),
    ("User denied the tool execution", Some(Decider::Person)),
    ("The user denied this edit", Some(Decider::Person)),
    ("cancelled because the user sent a follow-up", Some(Decider::Person)),
    ("is disabled by policy", Some(Decider::Rule)),
    ("was blocked by a runtime hook", Some(Decider::Hook)),
    ("requires approval", None),
    ("approval request timed out", None),
    ("NOT a tool or system failure", None),
];
const INTERRUPTIONS: [&str; 3] =
    ["Command was aborted", "execution was interrupted", "Run aborted"];

/// What a call of the tool `name` asks for.
pub(super) fn action_of(name: &str, input: Option<RawJson<'_>>) -> ToolAction {
    let arguments = input.map(RawJson::object).unwrap_or_default();
    let strings = |lists: &[&str], fields: &[&str]| -> Vec<String> {
        let string = |item: RawJson<'_>| {
            item.as_string().or_else(|| fields.iter().find_map(|field| item.object().string(field)))
        };
        items_of(input, lists).into_iter().filter_map(string).collect()
    };
    match name {
        "run_commands" => ToolAction::Shell { command: script_of(input), folder: None },
        "read_files" => ToolAction::Read {
            paths: strings(&["files", "file_paths", "paths"], &["path", "file_path", "filePath"]),
        },
        "search_codebase" => ToolAction::Search { path: None },
        "fetch_web_content" => ToolAction::Fetch { urls: strings(&["requests"], &["url"]) },
        "web_search" => ToolAction::WebSearch,
        "apply_patch" => ToolAction::Patch { patch: strings(&[], &["input"]).concat() },
        "editor" => edit_of(&arguments).unwrap_or_default(),
        // The documents of a teammate that works in the background may not have been written yet.
        "team_run_task" if is_in_background(&arguments) => ToolAction::Unknown,
        "spawn_agent" | "team_run_task" => ToolAction::Delegate,
        "skills" | "ask_question" | "submit_and_exit" | "switch_to_act_mode" => {
            ToolAction::Internal
        }
        "attempt_completion" => ToolAction::Internal,
        _ if name.starts_with("team_") && !name.contains("__") => ToolAction::Internal,
        _ => ToolAction::Unknown,
    }
}

pub(super) fn is_in_background(arguments: &RawObject<'_>) -> bool {
    arguments.string("runMode").is_some_and(|mode| mode == "async")
}

/// The things that a call names. Cline takes one or a list, bare or under one of the names `lists`.
fn items_of<'a>(input: Option<RawJson<'a>>, lists: &[&str]) -> Vec<RawJson<'a>> {
    let Some(input) = input else { return Vec::new() };
    let named = lists.iter().find_map(|list| input.object().get(list)).unwrap_or(input);
    if named.is_array() { named.items() } else { vec![named] }
}

/// The commands of one call, as a script.
fn script_of(input: Option<RawJson<'_>>) -> String {
    let command = |item: RawJson<'_>| {
        let fields = item.object();
        let program = item.as_string().or(fields.string("command")).or(fields.string("cmd"))?;
        let words = fields.items("args").into_iter().map(RawJson::text);
        let quoted = words.map(|word| format!(" {}", shell_word(&word)));
        Some(program + &quoted.collect::<String>())
    };
    let mut commands: Vec<_> =
        items_of(input, &["commands"]).into_iter().filter_map(command).collect();
    let last = commands.len().saturating_sub(1);
    // Each has a shell of its own, so a change of folder does not outlast it.
    for command in commands[..last].iter_mut().filter(|command| command.contains("cd ")) {
        *command = format!("(\n{command}\n)");
    }
    commands.join("\n")
}

fn edit_of(arguments: &RawObject<'_>) -> Option<ToolAction> {
    let path = arguments.string("path")?;
    let new = arguments.get("new_text").and_then(RawJson::as_string);
    Some(match (arguments.string("old_text"), new) {
        (_, None) => ToolAction::Change { path },
        _ if arguments.get("insert_line").is_some() => ToolAction::Change { path },
        (Some(old), Some(new)) => ToolAction::Edit {
            path,
            replacements: vec![Replacement { old, new, is_for_all: false }],
        },
        (None, Some(text)) => ToolAction::Write { path, text },
    })
}

/// What the `tool_result` block says. A call of several commands or files fails if one of them does.
pub(super) fn result_of(block: &RawObject<'_>) -> CallResult {
    let content = block.get("content");
    let text = content.and_then(RawJson::as_string);
    let parts = match &text {
        Some(text) => vec![RawObject::in_text(text)],
        None => items_of(content, &[]).into_iter().map(RawJson::object).collect(),
    };
    let is_operation = |part: &RawObject<'_>| part.has("query") && part.has("success");
    let operations: Vec<_> = parts.iter().filter(|part| is_operation(part)).collect();
    let whole = || content.map(RawJson::text);
    if block.is_true("is_error") {
        let error = parts.first().and_then(|part| part.string("error")).or_else(whole);
        return failure(error.as_deref().unwrap_or_default(), error.clone(), true);
    }
    if operations.is_empty() {
        // A subagent's report comes with how its run ended, and an MCP tool's with its own flag.
        let first = parts.first().cloned().unwrap_or_default();
        let end = match first.string("finishReason").as_deref() {
            Some("aborted") => CallEnd::Interrupted,
            Some("error" | "mistake_limit" | "max_iterations") => CallEnd::Failed,
            _ if first.is_true("isError") => CallEnd::Failed,
            _ => CallEnd::Succeeded,
        };
        let report = first.string("text").filter(|_| first.has("iterations"));
        return CallResult { end, output: report.or_else(whole), ..CallResult::default() };
    }
    let output = |part: &&RawObject<'_>| {
        let heading = part.string("query").filter(|_| operations.len() > 1);
        let text = part.text("result").or_else(|| part.text("error"));
        heading.into_iter().chain(text).collect::<Vec<_>>().join("\n")
    };
    let output = operations.iter().map(output).collect::<Vec<_>>().join("\n\n");
    match operations.iter().find(|part| part.flag("success") == Some(false)) {
        Some(failed) => failure(&failed.string("error").unwrap_or_default(), Some(output), false),
        None => CallResult {
            end: CallEnd::Succeeded,
            is_new_file: output.starts_with("File created successfully at: ").then_some(true),
            output: Some(output),
            ..CallResult::default()
        },
    }
}

/// The result of a call that gave `error`. Only one that `may_not_have_run` can have been refused.
fn failure(error: &str, output: Option<String>, may_not_have_run: bool) -> CallResult {
    let refusal = REFUSALS.iter().find(|(words, _)| may_not_have_run && error.contains(words));
    let end = match refusal {
        Some(_) => CallEnd::Refused,
        None if INTERRUPTIONS.iter().any(|words| error.contains(words)) => CallEnd::Interrupted,
        None => CallEnd::Failed,
    };
    CallResult {
        end,
        output,
        exit_code: number_after("Command exited with code ", error),
        decided_by: refusal.and_then(|(_, decider)| *decider),
        ..CallResult::default()
    }
}
