//! What Gemini CLI's tools do, and how their calls ended.

use crate::import::formats::conversation::{CallEnd, CallResult, Decider, Replacement, ToolAction};
use crate::import::input::json::{RawJson, RawObject};
use crate::text::paths::is_absolute;

/// Whether the record of a call has its result.
pub(super) fn has_ended(call: &RawObject<'_>) -> bool {
    let status = call.string("status").unwrap_or_default();
    ["success", "error", "cancelled"].contains(&status.as_str()) || call.get("result").is_some()
}

/// Whether a call has not ended, and only its result will say exactly what it wrote or read.
pub(super) fn awaits_details(call: &RawObject<'_>) -> bool {
    let name = call.string("name").unwrap_or_default();
    !has_ended(call) && ["write_file", "replace", "read_many_files"].contains(&name.as_str())
}

/// The file or folder that a call names, by its whole path if the record has that.
pub(super) fn path_of(call: &RawObject<'_>) -> Option<String> {
    let names = ["file_path", "absolute_path", "dir_path", "path"];
    let arguments = call.object("args");
    let named = || names.iter().find_map(|name| arguments.string(name));
    call.object("resultDisplay").string("filePath").or_else(named)
}

pub(super) fn action_of(call: &RawObject<'_>) -> ToolAction {
    known_action(call).unwrap_or_default()
}

fn known_action(call: &RawObject<'_>) -> Option<ToolAction> {
    let arguments = call.object("args");
    Some(match call.string("name")?.as_str() {
        "run_shell_command" => ToolAction::Shell {
            command: arguments.string("command")?,
            folder: arguments.string("dir_path").or_else(|| arguments.string("directory")),
        },
        "read_file" => ToolAction::Read { paths: vec![path_of(call)?] },
        "read_many_files" => ToolAction::Read { paths: files_read(call) },
        "grep_search" | "search_file_content" => ToolAction::Search { path: path_of(call) },
        "write_file" | "replace" => change_of(call)?,
        "web_fetch" => {
            let text = arguments.string("url").or_else(|| arguments.string("prompt"))?;
            ToolAction::Fetch { urls: urls_in(&text) }
        }
        "google_web_search" => ToolAction::WebSearch,
        "invoke_agent"
        | "delegate_to_agent"
        | "codebase_investigator"
        | "generalist"
        | "cli_help"
        | "browser_agent" => ToolAction::Delegate,
        "list_directory"
        | "glob"
        | "write_todos"
        | "update_topic"
        | "ask_user"
        | "activate_skill"
        | "get_internal_docs"
        | "enter_plan_mode"
        | "exit_plan_mode"
        | "complete_task"
        | "save_memory"
        | "list_background_processes"
        | "read_background_output"
        | "list_mcp_resources" => ToolAction::Internal,
        name if name.starts_with("tracker_") => ToolAction::Internal,
        // In some versions, each subagent is a tool of its own name.
        _ if call.has("agentId") || call.object("resultDisplay").is_true("isSubagentProgress") => {
            ToolAction::Delegate
        }
        _ => return None,
    })
}

/// What a write or an edit did. The client mends arguments that do not fit the file, so the text
/// that it says the file then had comes first.
fn change_of(call: &RawObject<'_>) -> Option<ToolAction> {
    let (path, arguments) = (path_of(call)?, call.object("args"));
    let text = |fields: &RawObject<'_>, name| fields.get(name)?.as_string();
    let display = call.object("resultDisplay");
    let after = text(&display, "newContent");
    let Some(old) = arguments.string("old_string") else {
        let given = text(&arguments, "content").or_else(|| text(&arguments, "new_string"));
        return Some(ToolAction::Write { path, text: after.or(given)? });
    };
    let is_for_all =
        arguments.is_true("allow_multiple") || arguments.count("expected_replacements") > Some(1);
    let asked = Replacement { old, new: text(&arguments, "new_string")?, is_for_all };
    let replacement = match display.string("originalContent").zip(after) {
        Some((old, new)) if !gives(&asked, &old, &new) => {
            Replacement { old, new, is_for_all: false }
        }
        _ => asked,
    };
    Some(ToolAction::Edit { path, replacements: vec![replacement] })
}

/// Whether `replacement` turns `before` into `after`.
fn gives(replacement: &Replacement, before: &str, after: &str) -> bool {
    let Replacement { old, new, .. } = replacement;
    let count = before.matches(old).count();
    // The lengths come first, so that no text larger than the record's is built.
    count.checked_mul(new.len()) == (after.len() + count * old.len()).checked_sub(before.len())
        && before.replace(old, new) == after
}

/// The files that `read_many_files` showed, or else the patterns that are plain paths.
fn files_read(call: &RawObject<'_>) -> Vec<String> {
    let output = output_of(&call.one_or_many("result")).unwrap_or_default();
    let headings = output.lines().filter_map(|it| it.strip_prefix("--- ")?.strip_suffix(" ---"));
    let shown = headings.filter(|path| is_absolute(path));
    let shown: Vec<_> = shown.map(str::to_owned).collect();
    if !shown.is_empty() {
        return shown;
    }
    let patterns = ["paths", "include"].into_iter().flat_map(|it| call.object("args").items(it));
    patterns.filter_map(RawJson::as_string).filter(|it| !it.contains(['*', '?', '{'])).collect()
}

fn urls_in(text: &str) -> Vec<String> {
    let words = text.split_whitespace().map(|it| it.trim_matches([',', '.', ';', '"', '\'']));
    let urls = words.filter(|word| word.starts_with("http://") || word.starts_with("https://"));
    urls.map(str::to_owned).collect()
}

/// The text of a result, which is a function's response and any parts that go with it.
pub(super) fn output_of(parts: &[RawJson<'_>]) -> Option<String> {
    let text = |part: &RawJson<'_>| {
        let fields = part.object();
        let Some(response) = fields.object("functionResponse").get("response") else {
            return fields.get("text").unwrap_or(*part).text();
        };
        let texts = ["error", "output"].map(|name| response.object().get(name).map(RawJson::text));
        let texts: Vec<_> = texts.into_iter().flatten().collect();
        if texts.is_empty() { response.text() } else { texts.join("\n") }
    };
    (!parts.is_empty()).then(|| parts.iter().map(text).collect::<Vec<_>>().join("\n"))
}

/// The result of a call that [has ended](has_ended).
pub(super) fn result_of(call: &RawObject<'_>) -> CallResult {
    let mut parts = call.one_or_many("result");
    // When the client shortens one result, it gives each call of the response all of theirs.
    let id_of = |part: &RawJson<'_>| part.object().object("functionResponse").string("id");
    let id = call.string("id");
    if parts.iter().any(|part| id_of(part) == id) {
        parts.retain(|part| id_of(part).is_none() || id_of(part) == id);
    }
    let output = output_of(&parts);
    let text = output.as_deref().unwrap_or_default();
    let status = call.string("status").unwrap_or_default();
    let decided_by = refuser(&status, text);
    let (end, exit_code) = match status.as_str() {
        _ if decided_by.is_some() => (CallEnd::Refused, None),
        "success" if call.string("name").is_some_and(|name| name == "run_shell_command") => {
            end_of_command(text, &last_line_shown(call))
        }
        "success" => (end_of_subagent(text), None),
        "error" => (CallEnd::Failed, None),
        "cancelled" => (CallEnd::Interrupted, None),
        _ => (CallEnd::NotRecorded, None),
    };
    let display = call.object("resultDisplay");
    let is_new_file = display.flag("isNewFile").or_else(|| {
        let says = |openings: [&str; 2]| openings.iter().any(|it| text.starts_with(it));
        let is_new = says(["Successfully created and wrote", "Created new file"]);
        let is_known = is_new || says(["Successfully overwrote", "Successfully modified"]);
        (is_known && display.has("fileDiff")).then_some(is_new)
    });
    let before = display.get("originalContent").filter(|_| is_new_file == Some(false));
    let before = before.and_then(RawJson::as_string);
    CallResult { end, exit_code, output, before, is_new_file, decided_by }
}

/// Who refused a call that ended with this status and text, if anyone did.
fn refuser(status: &str, text: &str) -> Option<Decider> {
    const BY_PERSON: [&str; 2] = ["User denied execution", "User did not allow tool call"];
    let line = text.lines().next()?;
    match status {
        "cancelled" => BY_PERSON.iter().any(|it| line.contains(it)).then_some(Decider::Person),
        "error" if !line.starts_with("Tool execution ") => None,
        "error" if line.starts_with("Tool execution blocked") => Some(Decider::Hook),
        "error" if line.contains("denied by policy") => Some(Decider::Rule),
        "error" if line.contains("requires user confirmation") => Some(Decider::Mode),
        _ => None,
    }
}

/// The client calls it a success when a subagent gives up, and tells the reason in the text.
fn end_of_subagent(text: &str) -> CallEnd {
    let reason = text.strip_prefix("Subagent '").and_then(|rest| rest.lines().nth(1));
    match reason.and_then(|line| line.strip_prefix("Termination Reason: ")) {
        None | Some("GOAL") => CallEnd::Succeeded,
        Some("ABORTED") => CallEnd::Interrupted,
        Some(_) => CallEnd::Failed,
    }
}

/// How a command ended, and its exit code. The client calls it a success whatever the code.
///
/// Lines after the output give the code, which newer versions leave out if it is 0. `last_shown`
/// tells such a line from one that the command printed.
fn end_of_command(text: &str, last_shown: &str) -> (CallEnd, Option<i64>) {
    let text = text.trim_end().trim_end_matches("</untrusted_context>").trim_end();
    let wrapped = text.strip_prefix("<untrusted_context").and_then(|rest| rest.split_once('\n'));
    let text = wrapped.map_or(text, |(_, text)| text);
    if text.starts_with("Command was cancelled by user") {
        return (CallEnd::Interrupted, None);
    } else if text.starts_with("Command was automatically cancelled") {
        return (CallEnd::Failed, None);
    }
    let mut lines = text.lines().rev().peekable();
    let mut take = |name: &str| lines.next_if(|it| it.starts_with(name))?.strip_prefix(name);
    let is_whole = take("Process Group PGID: ").is_some() || text.starts_with("Output: ");
    take("Background PIDs: ");
    let is_killed = take("Signal: ").is_some_and(|signal| !["(none)", "0"].contains(&signal));
    let (code, code_before) = (take("Exit Code: "), take("Exit Code: "));
    let is_printed = code_before.is_none() && code == last_shown.strip_prefix("Exit Code: ");
    match code.filter(|_| !is_printed).map(str::parse) {
        _ if is_killed => (CallEnd::Failed, None),
        Some(Ok(code)) => (CallEnd::Succeeded, Some(code)),
        None if is_whole => (CallEnd::Succeeded, Some(0)),
        // It went to the background, or a model summarised its output.
        _ => (CallEnd::NotRecorded, None),
    }
}

/// The last line of a command's output as the person saw it, which is text or a terminal's cells.
fn last_line_shown(call: &RawObject<'_>) -> String {
    let Some(display) = call.get("resultDisplay") else { return String::new() };
    let row = |row: RawJson<'_>| -> String {
        row.items().into_iter().filter_map(|cell| cell.object().string("text")).collect()
    };
    let rows = || display.items().into_iter().map(row).collect::<Vec<_>>().join("\n");
    let text = display.as_string().unwrap_or_else(rows);
    text.trim_end().lines().next_back().unwrap_or_default().to_owned()
}
