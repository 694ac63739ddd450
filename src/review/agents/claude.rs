//! Claude Code, through `claude -p`.

use serde_json::Value;

use super::{Agent, Failure, Program, Reply, Request, empty_folder, ended_badly};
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

pub(super) struct Claude {
    pub(super) program: Program,
    pub(super) model: Option<String>,
}

impl Agent for Claude {
    fn answer(&self, request: &Request<'_>) -> Result<Reply, Failure> {
        let folder = empty_folder()?;
        let done = self.program.run(request.package, |command| {
            command.args(FLAGS).args([
                "--system-prompt",
                request.instructions,
                "--json-schema",
                request.schema,
            ]);
            command
                .args(self.model.iter().map(|it| format!("--model={it}")))
                .current_dir(folder.path());
        })?;
        let result: Value = serde_json::from_str(&done.stdout).unwrap_or_default();
        // Giving up on the schema is a bad answer, which has been paid for, and no failure to answer.
        let gave_up = result["subtype"] == "error_max_structured_output_retries";
        if !gave_up && (!done.status.success() || result["is_error"] != false) {
            return Err(ended_badly(&done, result["result"].as_str()));
        }
        let buckets = [
            "input_tokens",
            "output_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
        ];
        let usage = Some(Usage::from_buckets(buckets.map(|it| result["usage"][it].as_u64())))
            .filter(|it| it.input.is_some());
        let answer = match &result["structured_output"] {
            Value::Null => result["result"].as_str().unwrap_or_default().into(),
            structured => structured.to_string(),
        };
        Ok(Reply { answer, usage })
    }
}
