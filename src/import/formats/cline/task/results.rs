//! Finds the results of a reply's calls in the next request, and says how each call ended.
//!
//! A result is mostly plain text under a heading such as `[read_file for 'a.txt'] Result:`.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::tools::{ToolUse, is_tool};
use crate::import::formats::cline::number_after;
use crate::import::formats::conversation::{CallEnd, CallResult, Decider};

/// How the parts of a request start that are not results.
const OTHER_PARTS: [&str; 18] = [
    "<environment_details>",
    "<task>",
    "<feedback>",
    "<hook_context",
    "<explicit_instructions",
    "# task_progress",
    "# Todo List",
    "# TODO LIST",
    "[TASK RESUMPTION]",
    "[ERROR] You did not use a tool",
    "[Image]",
    "Files attached by the user",
    "New instructions for task continuation",
    "New message to respond to",
    "(The user did not provide a new message",
    "The user provided the following feedback",
    "The user has provided feedback on the results",
    "You seem to be having trouble proceeding",
];
/// How the results start of calls that were not run, since another was run or refused.
const NOT_RUN: [&str; 3] = ["Tool [", "Skipping tool ", "Tool was interrupted and not executed"];

/// One block of a request.
#[derive(Clone, Default)]
pub(super) struct Part {
    pub(super) text: String,
    /// The id of the call whose result it is, if it gives one.
    pub(super) call: Option<String>,
    pub(super) is_error: bool,
}

/// The heading of a result.
struct Heading<'a> {
    tool: &'a str,
    /// The call's main argument, if it names that.
    subject: Option<&'a str>,
    /// What follows it in the same part.
    rest: &'a str,
}

fn heading_of(text: &str) -> Option<Heading<'_>> {
    let text = text.strip_prefix('[')?;
    let tool = &text[..text.find([' ', ']'])?];
    let tool =
        if tool == "subagents" { "use_subagents" } else { Some(tool).filter(|it| is_tool(it))? };
    let (heading, rest) = text.split_once("] Result:")?;
    let subject = heading.split_once(" for '").and_then(|(_, it)| it.strip_suffix('\''));
    Some(Heading { tool, subject, rest: rest.strip_prefix([' ', '\n']).unwrap_or(rest) })
}

/// How many of `parts` are results of the tool `name`.
pub(super) fn count_results(parts: &[Part], name: &str) -> usize {
    parts.iter().filter_map(|part| heading_of(&part.text)).filter(|it| it.tool == name).count()
}

fn starts_with_any(text: &str, openings: &[&str]) -> bool {
    openings.iter().any(|opening| text.trim_start().starts_with(opening))
}

/// The parts of a request as the user was shown it: one text, with a blank line between parts.
pub(super) fn split_request(request: &str) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    for paragraph in request.split("\n\n") {
        let labelled =
            ["[Tool]\n", "[Tool (Error)]\n"].iter().find_map(|it| paragraph.strip_prefix(it));
        let name = paragraph.strip_prefix('[').and_then(|it| it.split([' ', ']']).next());
        let starts_part = labelled.is_some()
            || name.is_some_and(|name| is_tool(name) || name == "subagents")
            || starts_with_any(paragraph, &OTHER_PARTS)
            || starts_with_any(paragraph, &NOT_RUN);
        match parts.last_mut().filter(|_| !starts_part) {
            Some(part) => part.text.extend(["\n\n", paragraph]),
            None => parts
                .push(Part { text: labelled.unwrap_or(paragraph).to_owned(), ..Part::default() }),
        }
    }
    for part in &mut parts {
        // Older versions have the heading in a part of its own.
        if heading_of(&part.text).is_some_and(|heading| heading.rest.starts_with('\n')) {
            part.text = part.text.replacen("] Result:\n\n", "] Result:\n", 1);
        }
    }
    parts
}

/// The folder that a request says the agent works in.
pub(super) fn working_folder(request: &str) -> Option<&str> {
    let (_, details) = request.rsplit_once("<environment_details>")?;
    let (_, rest) = details.split_once("\n# Current Working Directory (")?;
    rest.lines().next()?.strip_suffix(") Files").filter(|folder| !folder.starts_with("Primary: "))
}

/// A call that is known only by the heading of its result.
fn call_in(heading: &Heading<'_>) -> ToolUse {
    let argument = match heading.tool {
        "execute_command" => "command",
        "read_file" | "write_to_file" | "replace_in_file" | "list_files" => "path",
        "web_fetch" => "url",
        _ => "subject",
    };
    ToolUse::new(heading.tool, heading.subject.map(|subject| (argument, subject.to_owned())))
}

/// The result of each of `calls` among `parts`, and the parts that are no results.
///
/// If the list of calls `may_be_short`, a result that fits none of them adds one.
pub(super) fn pair(
    calls: &mut Vec<ToolUse>,
    parts: Vec<Part>,
    may_be_short: bool,
) -> (Vec<Option<Part>>, Vec<Part>) {
    let mut results = vec![None; calls.len()];
    // The positions of the calls with each id or name. All of them are under the empty one.
    let mut waiting = HashMap::<String, VecDeque<usize>>::default();
    for (position, call) in calls.iter().enumerate() {
        for name in call.id.iter().chain([&call.name, &String::new()]) {
            waiting.entry(name.clone()).or_default().push_back(position);
        }
    }
    let (mut others, mut parts) = (Vec::new(), parts.into_iter().peekable());
    while let Some(part) = parts.next() {
        let heading = heading_of(&part.text);
        let is_other = |part: &Part| starts_with_any(&part.text, &OTHER_PARTS);
        let mut take = |name: &str| {
            let queue = waiting.get_mut(name)?;
            std::iter::from_fn(|| queue.pop_front()).find(|position| results[*position].is_none())
        };
        let mut position = part.call.as_deref().and_then(&mut take).or_else(|| match &heading {
            Some(heading) => take(heading.tool),
            None if is_other(&part) => None,
            None => take(""),
        });
        if let Some(heading) = heading.as_ref().filter(|_| position.is_none() && may_be_short) {
            position = Some(calls.len());
            calls.push(call_in(heading));
            results.push(None);
        }
        let Some(position) = position else {
            others.push(part);
            continue;
        };
        let text = match heading {
            Some(Heading { rest: "", .. }) => {
                let body =
                    parts.next_if(|next| !is_other(next) && heading_of(&next.text).is_none());
                body.map(|body| body.text).unwrap_or_default()
            }
            Some(heading) => heading.rest.to_owned(),
            None => part.text.clone(),
        };
        results[position] = Some(Part { text, ..part });
    }
    (results, others)
}

/// How `call` ended, by its result.
pub(super) fn outcome_of(call: &ToolUse, result: Part) -> CallResult {
    let text = result.text.as_str();
    let says = |openings: &[&str]| starts_with_any(text, openings);
    let is_shell = call.name == "execute_command";
    // The error of a rule is wrapped as any other.
    let error = text.strip_prefix("The tool execution failed with the following error:\n<error>\n");
    let is_blocked = error.is_some_and(|error| {
        let first_line = error.lines().next().unwrap_or_default();
        first_line.contains(" is blocked by the .clineignore file")
            || first_line.starts_with("Command execution blocked by ")
    });
    let allowed_by =
        call.shown.was_asked.map(|it| if it { Decider::Person } else { Decider::Settings });
    let (end, decided_by) = match text {
        _ if says(&["The user denied this operation"]) => (CallEnd::Refused, Some(Decider::Person)),
        _ if is_blocked => (CallEnd::Refused, Some(Decider::Rule)),
        _ if error.is_some_and(|it| it.starts_with("Tool '") && it.contains("in PLAN MODE")) => {
            (CallEnd::Refused, Some(Decider::Mode))
        }
        _ if says(&NOT_RUN[1..]) => (CallEnd::Refused, None),
        _ if says(&["Task was interrupted before", "Command was cancelled by the user"]) => {
            (CallEnd::Interrupted, None)
        }
        _ if error.is_some() || result.is_error || says(&NOT_RUN) => (CallEnd::Failed, None),
        _ if call.name == "use_mcp_tool" && says(&["Error:\n"]) => (CallEnd::Failed, allowed_by),
        // Only later versions give a command's exit code, and some commands are left running.
        _ if is_shell => (CallEnd::NotRecorded, allowed_by),
        _ => (CallEnd::Succeeded, allowed_by),
    };
    let exit_code = ["Command executed successfully (exit code ", "Command failed with exit code "]
        .iter()
        .find_map(|opening| number_after(opening, text))
        .filter(|_| is_shell);
    let is_new_file = call.shown.is_new_file;
    CallResult { end, decided_by, exit_code, is_new_file, output: Some(result.text), before: None }
}
