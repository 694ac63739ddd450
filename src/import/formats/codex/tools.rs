//! Tool calls and their outputs. Only the output's text says whether a call worked.

use super::{Here, Reader};
use crate::error::Result;
use crate::event::{Kind, Timestamp};
use crate::import::item::{CONTEXT_ADDED, Item, in_folder};
use crate::import::raw::Object;

#[derive(Clone, Default)]
pub(super) struct Call {
    time: Option<Timestamp>,
    /// The files that its patch touches.
    paths: Vec<String>,
    /// Whether its output is what subagents reported.
    awaits_agents: bool,
}

impl Reader<'_, '_> {
    pub(super) fn call(&mut self, here: Here<'_>, item: &Object<'_>) -> Result<()> {
        let kind = item.kind();
        let tool = item.name("name").unwrap_or_else(|| kind.trim_end_matches("_call").to_owned());
        let input = ["arguments", "input", "action"].iter().find_map(|field| item.text(field));
        let (paths, reads) = patched_files(
            input.as_deref().unwrap_or_default(),
            self.threads[here.thread].folder.as_deref(),
        );
        let awaits_agents = tool == "wait_agent"
            || (tool == "wait" && input.as_ref().is_some_and(|input| input.contains("\"ids\"")));
        let mut step =
            here.origin.step(Kind::ToolCalled, "").set("tool_name", tool).content("input", input);
        step.key = match item.name("call_id").or_else(|| item.name("id")) {
            Some(id) => id,
            None => {
                let plain = self.place(here, &kind);
                self.claim(here, plain, &step)?
            }
        };
        let is_own = self.sink.logged(&step.key).is_none();
        self.threads[here.thread].diverged |=
            is_own && self.threads[here.thread].subagent.is_some();
        let response = self.response_for_call(here, &step.key)?;
        let state = &mut self.threads[here.thread];
        state.frontier.retain(|key| *key != response);
        state.frontier.push(step.key.clone());
        let step = state.siblings.link(&response, step.files("reads", &reads, &paths));
        state.calls.insert(step.key.clone(), Call { time: here.origin.time, paths, awaits_agents });
        self.emit_step(here, step)
    }

    pub(super) fn call_output(&mut self, here: Here<'_>, item: &Object<'_>) -> Result<()> {
        let key = item.name("call_id").unwrap_or_default();
        let output = item.text("output").or_else(|| item.text("tools"));
        // Whether the log has the call must not decide this, or a second import would differ.
        let call = self.threads[here.thread].calls.get(&key).cloned();
        if call.is_none() && !self.sink.logged(&key).is_some_and(|call| call.inherited) {
            let step =
                here.origin.custom(CONTEXT_ADDED, "").set("context_type", "result_without_call");
            return self.input_step(here, "result", step.content("text", output));
        }
        let state = &mut self.threads[here.thread];
        state.response.iter_mut().for_each(|response| response.answered = true);
        let call = call.unwrap_or_default();
        let result = here.origin.amendment(&key, format!("{key}:result")).since(call.time);
        if call.awaits_agents {
            // The call came before the work that it reports, so the report is a step of its own.
            self.sink.emit(result.set("status", "returned"), self.report)?;
            let report = here.origin.custom(CONTEXT_ADDED, format!("{key}:report"));
            return self.follow(
                here,
                report.set("context_type", "subagent_report").content("text", output),
            );
        }
        let (result, worked) = outcome(result, output.unwrap_or_default());
        let written = if worked { &call.paths[..] } else { &[] };
        self.sink.emit(result.files("writes", written, &call.paths), self.report).map(drop)
    }
}

/// Adds what `output` says of the call, and tells whether the call surely did its work.
fn outcome(result: Item, output: String) -> (Item, bool) {
    let wrapped = Object::in_text(&output);
    let header = output.split("Output:").next().unwrap_or_default();
    let stated = |line: &str| {
        let code = line
            .strip_prefix("Exit code:")
            .or_else(|| line.strip_prefix("Process exited with code"))?;
        code.trim().parse().ok()
    };
    let in_metadata = wrapped.object("metadata").integer("exit_code");
    let exit_code = in_metadata.or_else(|| header.lines().find_map(stated));
    let success = match exit_code {
        Some(code) => Some(code == 0),
        None if output.starts_with("Script failed") => Some(false),
        // With no exit code, a refusal and a success read alike, so neither is claimed.
        None => (output.starts_with("Script completed") || output.starts_with("Success."))
            .then_some(true),
    };
    let status = match success {
        Some(_) => None,
        None if header.contains("Process running with session ID") => Some("running"),
        None => Some("returned"),
    };
    let text = in_metadata.and_then(|_| wrapped.get("output")?.as_string());
    let result = result.set("success", success).set("exit_code", exit_code).set("status", status);
    (
        result.content("output", Some(text.unwrap_or(output)).filter(|text| !text.is_empty())),
        success == Some(true),
    )
}

/// The files named by a patch in a call's input, and those of them that must already exist.
fn patched_files(input: &str, folder: Option<&str>) -> (Vec<String>, Vec<String>) {
    const MAX_FILES: usize = 1000;
    let (mut all, mut read) = (Vec::new(), Vec::new());
    if !input.contains("*** Begin Patch") {
        return (all, read);
    }
    let arguments = Object::in_text(input);
    let workdir = arguments.string("workdir").map(|workdir| in_folder(folder, &workdir));
    let patch = ["command", "cmd", "input"].iter().find_map(|field| arguments.text(field));
    // In a script, the patch is a string with its newlines escaped.
    let lines = patch.as_deref().unwrap_or(input).lines();
    let lines = lines.flat_map(|line| {
        line.split_terminator(if line.contains("*** Begin Patch\\n") { "\\n" } else { "\n" })
    });
    for (action, path) in lines.filter_map(|line| line.strip_prefix("*** ")?.split_once(": ")) {
        let path = in_folder(workdir.as_deref().or(folder), path.trim());
        let touches = matches!(action, "Add File" | "Update File" | "Delete File" | "Move to");
        if touches && all.len() < MAX_FILES && !all.contains(&path) {
            read.extend(matches!(action, "Update File" | "Delete File").then(|| path.clone()));
            all.push(path);
        }
    }
    (all, read)
}
