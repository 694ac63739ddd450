//! Reads tool calls and their outputs. Only the output's text says whether a call worked.

use super::reader::{CodexReader, CurrentRecord, ToolCall};
use crate::error::Result;
use crate::event::Kind;
use crate::import::formats::common::paths::in_folder;
use crate::import::input::json::RawObject;

impl CodexReader<'_, '_> {
    /// Reads an item whose type ends in `_call`.
    pub(super) fn read_tool_call(
        &mut self,
        current: CurrentRecord<'_>,
        item: &RawObject<'_>,
    ) -> Result<()> {
        let kind = item.kind();
        let tool = item.name("name").unwrap_or_else(|| kind.trim_end_matches("_call").to_owned());
        let input = ["arguments", "input", "action"].iter().find_map(|field| item.text(field));
        let input_text = input.as_deref().unwrap_or_default();
        let patched = PatchedFiles::of(input_text, self.threads[current.thread].folder.as_deref());
        let awaits_agents =
            tool == "wait_agent" || (tool == "wait" && input_text.contains("\"ids\""));
        let mut step = current
            .origin
            .event(Kind::ToolCalled, "")
            .set("tool_name", tool)
            .content("input", input);
        step.key = match item.name("call_id").or_else(|| item.name("id")) {
            Some(id) => id,
            None => {
                let plain = self.next_position(current, &kind);
                self.key_for(current, &plain, &step)?
            }
        };
        let is_no_copy = self.sink.entry(&step.key).is_none();
        let thread = &mut self.threads[current.thread];
        thread.has_diverged |= is_no_copy && thread.subagent.is_some();
        let response = self.response_for_call(current, &step.key)?;
        let thread = &mut self.threads[current.thread];
        thread.frontier.retain(|key| *key != response);
        thread.frontier.push(step.key.clone());
        let step =
            thread.siblings.link(&response, step.files("reads", &patched.existing, &patched.all));
        let call = ToolCall { time: current.origin.time, paths: patched.all, awaits_agents };
        thread.calls.insert(step.key.clone(), call);
        self.emit_step(current, step)
    }

    /// Reads an item whose type ends in `_output`, which amends its call.
    pub(super) fn read_tool_output(
        &mut self,
        current: CurrentRecord<'_>,
        item: &RawObject<'_>,
    ) -> Result<()> {
        let key = item.name("call_id").unwrap_or_default();
        let output = item.text("output").or_else(|| item.text("tools"));
        let thread = &mut self.threads[current.thread];
        // Whether the session's own log has the call must not count, or a second import would differ.
        let call = match thread.calls.get(&key) {
            Some(call) => call.clone(),
            None if self.sink.entry(&key).is_some_and(|call| call.is_inherited) => {
                ToolCall::default()
            }
            None => {
                let step = current.origin.context("", "result_without_call", output);
                return self.add_input_step(current, "result", step);
            }
        };
        if let Some(response) = &mut thread.response {
            response.has_tool_output = true;
        }
        let result =
            current.origin.amendment(&key, format!("{key}:result")).duration_since(call.time);
        if call.awaits_agents {
            // The call came before the work that it reports, so the report is a step of its own.
            self.emit(result.returned(None))?;
            let step = current.origin.context(format!("{key}:report"), "subagent_report", output);
            return self.add_step(current, step);
        }
        let outcome = ToolOutcome::of(output.unwrap_or_default());
        let written = if outcome.success == Some(true) { &call.paths[..] } else { &[] };
        let result = result
            .set("success", outcome.success)
            .set("exit_code", outcome.exit_code)
            .set("status", outcome.status)
            .content("output", Some(outcome.text).filter(|text| !text.is_empty()))
            .files("writes", written, &call.paths);
        self.emit(result)
    }
}

/// What a call's output says about how the call went.
struct ToolOutcome {
    success: Option<bool>,
    exit_code: Option<i64>,
    /// Set where `success` is not known.
    status: Option<&'static str>,
    /// The output, without the JSON that old versions wrap it in.
    text: String,
}

impl ToolOutcome {
    fn of(output: String) -> Self {
        let wrapper = RawObject::in_text(&output);
        let header = output.split("Output:").next().unwrap_or_default();
        let wrapped_code = wrapper.object("metadata").integer("exit_code");
        let exit_code = wrapped_code.or_else(|| header.lines().find_map(stated_exit_code));
        let success = match exit_code {
            Some(code) => Some(code == 0),
            None if output.starts_with("Script failed") => Some(false),
            None if output.starts_with("Script completed") || output.starts_with("Success.") => {
                Some(true)
            }
            // With no exit code, a refusal and a success read alike, so neither is claimed.
            None => None,
        };
        let status = match success {
            Some(_) => None,
            None if header.contains("Process running with session ID") => Some("running"),
            None => Some("returned"),
        };
        let unwrapped = wrapped_code.and_then(|_| wrapper.get("output")?.as_string());
        Self { success, exit_code, status, text: unwrapped.unwrap_or(output) }
    }
}

fn stated_exit_code(line: &str) -> Option<i64> {
    let prefixes = ["Exit code:", "Process exited with code"];
    prefixes.iter().find_map(|prefix| line.strip_prefix(prefix))?.trim().parse().ok()
}

/// The files that a patch in a call's input names.
#[derive(Default)]
struct PatchedFiles {
    all: Vec<String>,
    /// Those that it updates or deletes, and so reads.
    existing: Vec<String>,
}

impl PatchedFiles {
    /// Finds the patch in `input`, if it has one. Relative paths are taken to lie in `folder`.
    fn of(input: &str, folder: Option<&str>) -> Self {
        const MAX_FILES: usize = 1000;
        let mut files = Self::default();
        if !input.contains("*** Begin Patch") {
            return files;
        }
        let arguments = RawObject::in_text(input);
        let workdir = arguments.string("workdir").map(|workdir| in_folder(folder, &workdir));
        let patch = ["command", "cmd", "input"].iter().find_map(|field| arguments.text(field));
        // In a script, the patch is a string with its newlines escaped.
        let lines = patch.as_deref().unwrap_or(input).lines().flat_map(|line| {
            line.split_terminator(if line.contains("*** Begin Patch\\n") { "\\n" } else { "\n" })
        });
        for (action, path) in lines.filter_map(|line| line.strip_prefix("*** ")?.split_once(": ")) {
            let must_exist = match action {
                "Update File" | "Delete File" => true,
                "Add File" | "Move to" => false,
                _ => continue,
            };
            let path = in_folder(workdir.as_deref().or(folder), path.trim());
            if files.all.len() < MAX_FILES && !files.all.contains(&path) {
                if must_exist {
                    files.existing.push(path.clone());
                }
                files.all.push(path);
            }
        }
        files
    }
}
