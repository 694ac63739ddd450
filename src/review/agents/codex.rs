//! Codex, through `codex exec`.

use serde_json::Value;

use super::agent::{Agent, AgentFailure, AgentReply, AgentRequest, usage_including_cached};
use super::program::{Program, empty_folder, ended_badly};
use crate::checkout::write_new_file;

/// No tools. With a shell, even a read-only one, it could send the model files that were never masked.
const FLAGS: &str = "exec --json --ephemeral --skip-git-repo-check --sandbox read-only \
    --disable shell_tool --disable view_image --disable hooks --disable apps --disable plugins";

/// An agent of the kind `codex`.
pub(super) struct Codex {
    pub(super) program: Program,
    pub(super) model: Option<String>,
}

impl Agent for Codex {
    fn answer(&self, request: &AgentRequest<'_>) -> Result<AgentReply, AgentFailure> {
        let folder = empty_folder()?;
        let schema = folder.path().join("schema.json");
        write_new_file(&schema, request.schema.as_bytes()).map_err(AgentFailure::Permanent)?;
        let mut process = self.program.process();
        process.args(FLAGS.split_whitespace()).arg("--output-schema").arg(&schema);
        process.arg("--cd").arg(folder.path());
        process.args(self.model.iter().map(|model| format!("--model={model}"))).arg("-");
        let prompt = format!("{}\n\n{}", request.instructions, request.package);
        let finished = self.program.run(process, &prompt)?;

        let events: Vec<Value> =
            finished.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let last_event = |kind: &str| events.iter().rfind(|event| event["type"] == kind);
        let Some(completed) = last_event("turn.completed").filter(|_| finished.status.success())
        else {
            let message =
                last_event("turn.failed").and_then(|event| event["error"]["message"].as_str());
            return Err(ended_badly(&finished, message));
        };
        let message = events.iter().rfind(|event| {
            event["type"] == "item.completed" && event["item"]["type"] == "agent_message"
        });
        let usage = &completed["usage"];
        Ok(AgentReply {
            answer: message
                .and_then(|event| event["item"]["text"].as_str())
                .unwrap_or_default()
                .into(),
            usage: usage_including_cached(
                &usage["input_tokens"],
                &usage["cached_input_tokens"],
                &usage["output_tokens"],
            ),
        })
    }
}
