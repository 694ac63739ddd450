//! Tool calls, and their results.

use super::{Here, Reader};
use crate::error::Result;
use crate::event::{Digest, Kind, Timestamp};
use crate::import::item::{CONTEXT_ADDED, in_folder};
use crate::import::raw::Object;

#[derive(Clone, Default)]
pub(super) struct Call {
    pub(super) turn: usize,
    /// The agent that made the call.
    pub(super) agent: String,
    pub(super) time: Option<Timestamp>,
    /// The files it writes, if it succeeds.
    writes: Vec<String>,
    names_file: bool,
    /// Set for a call that starts a subagent.
    pub(super) task: Option<Task>,
}

#[derive(Clone, Default)]
pub(super) struct Task {
    pub(super) agent_type: Option<String>,
    pub(super) model: Option<String>,
    pub(super) subagent: Option<String>,
}

impl Reader<'_, '_> {
    pub(super) fn tool_use(
        &mut self,
        here: &Here<'_>,
        response: &str,
        turn: usize,
        block: &Object<'_>,
    ) -> Result<()> {
        let key = block.name("id").unwrap_or_else(|| format!("{}:call", here.id));
        if self.calls.contains_key(&key) {
            return Ok(());
        }
        let (tool, input) = (block.name("name").unwrap_or_default(), block.object("input"));
        let path = input.string("file_path").or_else(|| input.string("notebook_path"));
        let folder = here.record.string("cwd");
        let paths: Vec<_> =
            path.map(|path| in_folder(folder.as_deref(), &path)).into_iter().collect();
        let (reads, writes) = match tool.as_str() {
            "Read" | "NotebookRead" => (&paths[..], &[][..]),
            "Edit" | "MultiEdit" | "NotebookEdit" => (&paths[..], &paths[..]),
            "Write" => (&[][..], &paths[..]),
            _ => (&[][..], &[][..]),
        };
        let step =
            here.step(Kind::ToolCalled, &key).set("tool_name", &tool).files("reads", reads, &paths);
        let step = step.content("input", block.get("input").map(|input| input.json().to_owned()));
        let step = self.turns[turn].siblings.link(response, step);
        self.emit_for(&here.agent, step)?;
        let frontier = &mut self.turns[turn].frontier;
        frontier.retain(|step| step != response);
        frontier.push(key.clone());

        let task = matches!(tool.as_str(), "Task" | "Agent").then(|| Task {
            agent_type: input.name("subagent_type"),
            model: input.name("model"),
            subagent: None,
        });
        let prompt = input.string("prompt").filter(|_| task.is_some());
        let (agent, time, writes) = (here.agent.clone(), here.origin.time, writes.to_vec());
        self.calls.insert(
            key.clone(),
            Call { turn, agent, time, writes, names_file: !paths.is_empty(), task },
        );
        let addressed = input.name("resume").or_else(|| input.name("to"));
        self.call_made(here, &key, addressed, prompt.map(|prompt| Digest::of(prompt.as_bytes())))
    }

    pub(super) fn tool_result(&mut self, here: &Here<'_>, block: &Object<'_>) -> Result<()> {
        let key = block.name("tool_use_id").unwrap_or_default();
        let mut output = block.text("content");
        if self.sink.logged(&key).is_none() {
            // The call is in some earlier file, but the model still saw what it returned.
            let key = format!("{key}:result");
            let deps = std::mem::replace(&mut self.turns[here.turn].frontier, vec![key.clone()]);
            let step = here
                .tagged(here.origin.custom(CONTEXT_ADDED, key))
                .set("context_type", "result_without_call");
            return self.emit_for(&here.agent, step.content("text", output).after(deps));
        }
        let call = self.calls.get(&key).cloned();
        if call.as_ref().is_none_or(|call| call.turn != here.turn) {
            self.turns[here.turn].frontier.push(key.clone());
        }
        let call = call.unwrap_or_default();
        let success = !block.is_true("is_error");
        let exit_code = output.as_deref().filter(|_| !success).and_then(exit_code);
        if call.task.is_some() {
            self.task_returned(here, &key, success, &mut output)?;
        }
        let result = here.origin.amendment(&key, format!("{key}:result")).since(call.time);
        let decision = here.record.object("permissionDecision").name("decision");
        let is_denied =
            decision.is_some_and(|it| it != "accept") || output.as_deref().is_some_and(is_refusal);
        let result = result
            .set("success", success)
            .set("status", (!success && is_denied).then_some("denied"));
        let result = result.set("exit_code", exit_code).content("output", output);
        let result =
            result.content("before", call.names_file.then(|| text_before(here.record)).flatten());
        let written = if success { &call.writes[..] } else { &[] };
        self.emit(result.files("writes", written, &call.writes)).map(drop)
    }
}

fn is_refusal(output: &str) -> bool {
    let openings =
        ["The user doesn't want to ", "Claude requested permissions to ", "Permission to use "];
    openings.iter().any(|opening| output.starts_with(opening))
}

/// All that the file held when the tool opened it, if the result says.
fn text_before(record: &Object<'_>) -> Option<String> {
    let details = record.object("toolUseResult");
    let file = details.object("file");
    let is_whole =
        file.count("startLine") == Some(1) && file.count("numLines") == file.count("totalLines");
    details.get("originalFile").or(file.get("content").filter(|_| is_whole))?.as_string()
}

fn exit_code(output: &str) -> Option<i32> {
    output.lines().next()?.strip_prefix("Exit code ")?.trim().parse().ok()
}
