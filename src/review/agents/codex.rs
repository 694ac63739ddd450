//! Codex, through `codex exec`.

use serde_json::Value;

use super::{Agent, Failure, Program, Reply, Request, empty_folder, ended_badly, usage_within};
use crate::checkout::create;

/// With a shell, even a read-only one, it could send the model files that were never masked.
const FLAGS: &str = "exec --json --ephemeral --skip-git-repo-check --sandbox read-only \
    --disable shell_tool --disable view_image --disable hooks --disable apps --disable plugins";

pub(super) struct Codex {
    pub(super) program: Program,
    pub(super) model: Option<String>,
}

impl Agent for Codex {
    fn answer(&self, request: &Request<'_>) -> Result<Reply, Failure> {
        let folder = empty_folder()?;
        let schema = folder.path().join("schema.json");
        create(&schema, request.schema.as_bytes()).map_err(Failure::Lasting)?;
        let done = self.program.run(
            &format!("{}\n\n{}", request.instructions, request.package),
            |command| {
                command
                    .args(FLAGS.split_whitespace())
                    .arg("--output-schema")
                    .arg(&schema)
                    .arg("--cd")
                    .arg(folder.path());
                command.args(self.model.iter().map(|it| format!("--model={it}"))).arg("-");
            },
        )?;
        let events: Vec<Value> =
            done.stdout.lines().filter_map(|it| serde_json::from_str(it).ok()).collect();
        let last = |kind: &str| events.iter().rfind(|it| it["type"] == kind);
        let Some(usage) =
            last("turn.completed").filter(|_| done.status.success()).map(|it| &it["usage"])
        else {
            return Err(ended_badly(
                &done,
                last("turn.failed").and_then(|it| it["error"]["message"].as_str()),
            ));
        };
        let message = events
            .iter()
            .rfind(|it| it["type"] == "item.completed" && it["item"]["type"] == "agent_message");
        Ok(Reply {
            answer: message.and_then(|it| it["item"]["text"].as_str()).unwrap_or_default().into(),
            usage: usage_within(
                &usage["input_tokens"],
                &usage["cached_input_tokens"],
                &usage["output_tokens"],
            ),
        })
    }
}
