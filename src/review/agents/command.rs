//! Any program that reads a request on its standard input, and prints a receipt.

use serde::Deserialize;
use serde_json::{Value, json};

use super::agent::{Agent, AgentFailure, AgentReply, AgentRequest};
use super::program::{Program, ended_badly};
use crate::event::Usage;

/// An agent of the kind `command`.
pub(super) struct CommandAgent {
    pub(super) program: Program,
}

impl Agent for CommandAgent {
    fn answer(&self, request: &AgentRequest<'_>) -> Result<AgentReply, AgentFailure> {
        let AgentRequest { task, instructions, schema, package } = request;
        // The schema goes in as text, so that its fields keep their order.
        let input = format!(
            "{{\"task\":{},\"instructions\":{},\"schema\":{schema},\"package\":{package}}}\n",
            json!(task),
            json!(instructions)
        );
        let finished = self.program.run(self.program.process(), &input)?;
        if !finished.status.success() {
            return Err(ended_badly(&finished, None));
        }
        let answer: Value = serde_json::from_str(&finished.stdout).unwrap_or_default();
        let usage = Usage::deserialize(&answer["usage"]).ok().filter(|usage| usage.input.is_some());
        Ok(AgentReply { answer: finished.stdout, usage })
    }
}
