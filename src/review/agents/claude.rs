//! Claude Code, through `claude -p`.

use serde_json::Value;

use super::agent::{Agent, AgentFailure, AgentReply, AgentRequest};
use super::program::{Program, empty_folder, ended_badly};
use crate::event::Usage;

/// No tools, hooks, plugins or memory. `--bare` would also turn off signing in without a key.
const FLAGS: [&str; 8] = [
    "--print",
    "--output-format",
    "json",
    "--safe-mode",
    "--strict-mcp-config",
    "--no-session-persistence",
    "--tools",
    "",
];

/// An agent of the kind `claude`.
pub(super) struct Claude {
    pub(super) program: Program,
    pub(super) model: Option<String>,
}

impl Agent for Claude {
    fn answer(&self, request: &AgentRequest<'_>) -> Result<AgentReply, AgentFailure> {
        let folder = empty_folder()?;
        let mut process = self.program.process();
        process
            .args(FLAGS)
            .args(["--system-prompt", request.instructions, "--json-schema", request.schema])
            .args(self.model.iter().map(|model| format!("--model={model}")))
            .current_dir(folder.path());
        let finished = self.program.run(process, request.package)?;
        let result: Value = serde_json::from_str(&finished.stdout).unwrap_or_default();
        // Giving up on the schema is a bad answer, which has been paid for, and no failure to answer.
        let gave_up = result["subtype"] == "error_max_structured_output_retries";
        let why_stopped = match result["stop_reason"].as_str() {
            Some("refusal") => Some("the model refused"),
            Some("max_tokens") => Some("it was cut off at the token limit"),
            _ => None,
        }
        .filter(|_| result["structured_output"].is_null());
        let has_answered = gave_up || why_stopped.is_some();
        if !has_answered && (!finished.status.success() || result["is_error"] != false) {
            return Err(ended_badly(&finished, result["result"].as_str()));
        }
        let tokens = |field: &str| result["usage"][field].as_u64();
        let usage = tokens("input_tokens").map(|input| Usage {
            input: Some(input),
            output: tokens("output_tokens"),
            cache_read: tokens("cache_read_input_tokens"),
            cache_write: tokens("cache_creation_input_tokens"),
            ..Usage::default()
        });
        if let Some(problem) = why_stopped {
            return Err(AgentFailure::Stopped { problem: problem.into(), usage });
        }
        let answer = match &result["structured_output"] {
            Value::Null => result["result"].as_str().unwrap_or_default().into(),
            structured => structured.to_string(),
        };
        Ok(AgentReply { answer, usage })
    }
}
