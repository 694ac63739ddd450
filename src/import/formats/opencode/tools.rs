//! What each of OpenCode's tools does, and how a call of it ended.

use super::session::json_of;
use crate::import::formats::conversation::{
    Call, CallEnd, CallResult, Decider, Replacement, ToolAction,
};
use crate::import::input::json::RawObject;

/// The model's id for the call in `part`. `opencode run` of OpenCode 2 prints it as `id`.
pub(super) fn call_id(part: &RawObject<'_>) -> Option<String> {
    part.string("callID").or_else(|| part.string("id"))
}

/// What a tool said of a call in this `state`. `opencode run` of OpenCode 2 prints it a level down.
pub(super) fn metadata_of<'a>(state: &RawObject<'a>) -> RawObject<'a> {
    let metadata = state.object("metadata");
    if metadata.has("providerCall") { metadata.object("metadata") } else { metadata }
}

/// The call that a `part` of the type `tool` records.
pub(super) fn call(id: String, part: &RawObject<'_>) -> Call {
    let (name, state) = (part.name("tool").unwrap_or_default(), part.object("state"));
    Call {
        id,
        input: json_of(&state, "input").map(without_spaces),
        action: action(&name, &state).unwrap_or_default(),
        is_run_by_server: part.object("metadata").is_true("providerExecuted"),
        name,
    }
}

/// `json` with no space between its tokens, so that an export gives the same text as the database.
fn without_spaces(json: &str) -> String {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let mut text = json.to_owned();
    text.retain(|letter| {
        is_in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_in_string || !letter.is_ascii_whitespace()
    });
    text
}

pub(super) fn is_delegation(part: &RawObject<'_>) -> bool {
    matches!(part.name("tool").as_deref(), Some("task" | "subagent"))
}

/// `None` for a tool that is not built in, or a call that lacks an argument.
fn action(name: &str, state: &RawObject<'_>) -> Option<ToolAction> {
    let input = state.object("input");
    let path = || input.string("filePath").or_else(|| input.string("path"));
    Some(match name {
        "bash" | "shell" => {
            ToolAction::Shell { command: input.string("command")?, folder: input.string("workdir") }
        }
        "read" => ToolAction::Read { paths: vec![path()?] },
        "grep" | "lsp" => ToolAction::Search { path: path() },
        "write" => ToolAction::Write { path: path()?, text: whole_string(&input, "content")? },
        "edit" => edit(path()?, &input, &state.object("metadata").object("filediff")),
        "multiedit" => {
            let edits = input.items("edits").into_iter().map(|edit| replacement(&edit.object()));
            match edits.collect() {
                Some(replacements) => ToolAction::Edit { path: path()?, replacements },
                None => ToolAction::Change { path: path()? },
            }
        }
        "apply_patch" | "patch" => ToolAction::Patch { patch: input.string("patchText")? },
        "webfetch" => ToolAction::Fetch { urls: vec![input.string("url")?] },
        "websearch" | "codesearch" => ToolAction::WebSearch,
        "task" | "subagent" => ToolAction::Delegate,
        // Each call in a batch has a part of its own.
        "batch" | "glob" | "invalid" | "list" | "lsp_diagnostics" | "lsp_hover" | "plan_enter"
        | "plan_exit" | "question" | "skill" | "StructuredOutput" | "todoread" | "todowrite" => {
            ToolAction::Internal
        }
        _ => return None,
    })
}

/// A string, even an empty one.
fn whole_string(object: &RawObject<'_>, name: &str) -> Option<String> {
    object.get(name)?.as_string()
}

fn replacement(edit: &RawObject<'_>) -> Option<Replacement> {
    let (old, new) = (edit.string("oldString")?, whole_string(edit, "newString")?);
    Some(Replacement { old, new, is_for_all: edit.is_true("replaceAll") })
}

/// An edit of the file at `path`. Some versions give all its text before and after in `diff`.
fn edit(path: String, input: &RawObject<'_>, diff: &RawObject<'_>) -> ToolAction {
    let Some(mut edit) = replacement(input) else {
        return match whole_string(input, "oldString").zip(whole_string(input, "newString")) {
            Some((_, text)) => ToolAction::Write { path, text },
            None => ToolAction::Change { path },
        };
    };
    // OpenCode also accepts text that only nearly matches, and may run a formatter afterwards.
    if let Some((old, new)) = diff.string("before").zip(whole_string(diff, "after"))
        && (edit.is_for_all || old.replacen(&edit.old, &edit.new, 1) != new)
    {
        edit = Replacement { old, new, is_for_all: false };
    }
    ToolAction::Edit { path, replacements: vec![edit] }
}

/// What the call in `part` returned. `None` if it has not ended.
pub(super) fn result(part: &RawObject<'_>) -> Option<CallResult> {
    let state = part.object("state");
    match state.name("status")?.as_str() {
        "completed" => Some(completion(&part.name("tool").unwrap_or_default(), &state)),
        "error" => Some(failure(&part.name("tool").unwrap_or_default(), &state)),
        "pending" | "streaming" | "running" => None,
        _ => Some(CallResult { output: state.text("output"), ..CallResult::default() }),
    }
}

/// The result of a call that OpenCode calls completed, which a failed command is too.
fn completion(tool: &str, state: &RawObject<'_>) -> CallResult {
    let (metadata, output) = (metadata_of(state), state.text("output"));
    let is_shell = matches!(tool, "bash" | "shell");
    let exit_code = metadata.integer("exit").filter(|_| is_shell);
    let was_aborted = || {
        let note = output.as_deref().and_then(|output| output.rsplit_once("metadata>\n"));
        note.is_some_and(|(_, note)| note.contains("User aborted the command"))
    };
    let end = match tool {
        // This tool stands in for a call whose name or arguments were wrong.
        "invalid" => CallEnd::Failed,
        "execute" if metadata.is_true("error") => CallEnd::Failed,
        _ if !is_shell || exit_code.is_some() => CallEnd::Succeeded,
        _ if was_aborted() => CallEnd::Interrupted,
        // A command that was killed has a null for its code.
        _ if metadata.has("exit") || metadata.is_true("timeout") => CallEnd::Failed,
        _ => CallEnd::NotRecorded,
    };
    // OpenCode 2 says only in its words whether the file was there.
    let existed_by_words = || match output.as_deref()?.split_once(" file successfully: ")?.0 {
        "Created" => Some(false),
        "Wrote" => Some(true),
        _ => None,
    };
    let existed = metadata.flag("exists").or(metadata.flag("existed")).or_else(existed_by_words);
    CallResult {
        end,
        exit_code,
        output,
        before: metadata.object("filediff").string("before"),
        is_new_file: existed.filter(|_| tool == "write").map(|existed| !existed),
        decided_by: None,
    }
}

fn failure(tool: &str, state: &RawObject<'_>) -> CallResult {
    const REJECTED: &str = "The user rejected permission to use this specific tool call";
    let (error, metadata) = (state.object("error"), metadata_of(state));
    let text = error.string("message").or_else(|| state.text("error")).unwrap_or_default();
    let reason = text.trim_start_matches("Error: ");
    // The same words before a path are the system's.
    let is_permission = |name: &str| [tool, "edit", "external_directory"].contains(&name);
    let is_interrupted = metadata.is_true("interrupted")
        || error.kind() == "aborted"
        || ["Tool execution aborted", "Tool execution interrupted", "Cancelled"].contains(&reason);
    let (end, decided_by) = if let Some(rest) = reason.strip_prefix(REJECTED) {
        // `opencode run` rejects in the same words without asking anyone, but gives no feedback.
        let has_feedback = rest.starts_with(" with the following feedback");
        (CallEnd::Refused, has_feedback.then_some(Decider::Person))
    } else if reason == "The user declined this tool call" {
        (CallEnd::Refused, Some(Decider::Person))
    } else if reason.starts_with("The user has specified a rule which prevents you")
        || reason.strip_prefix("Permission denied: ").is_some_and(is_permission)
    {
        (CallEnd::Refused, Some(Decider::Rule))
    } else if error.kind() == "permission.rejected"
        || reason.starts_with("This non-interactive run cannot ask the user for permission")
    {
        (CallEnd::Refused, None)
    } else if is_interrupted {
        (CallEnd::Interrupted, None)
    } else {
        (CallEnd::Failed, None)
    };
    // The model is shown what an interrupted command had printed.
    let printed = metadata.string("output").filter(|_| is_interrupted);
    let output = printed.map_or(text.clone(), |printed| format!("{printed}\n{text}"));
    CallResult { end, decided_by, output: Some(output), ..CallResult::default() }
}
