//! Any program that reads a request on its standard input, and prints a receipt.

use serde_json::{Value, json};

use super::{Agent, Failure, Program, Reply, Request, ended_badly};
use crate::event::Usage;

impl Agent for Program {
    fn answer(&self, request: &Request<'_>) -> Result<Reply, Failure> {
        let Request { task, instructions, schema, package } = request;
        let (task, instructions) = (json!(task), json!(instructions));
        let input = format!(
            "{{\"task\":{task},\"instructions\":{instructions},\"schema\":{schema},\"package\":{package}}}\n"
        );
        let done = self.run(&input, |_| {})?;
        if !done.status.success() {
            return Err(ended_badly(&done, None));
        }
        let answer: Value = serde_json::from_str(&done.stdout).unwrap_or_default();
        let usage = serde_json::from_value::<Usage>(answer["usage"].clone())
            .ok()
            .filter(|it| it.input.is_some());
        Ok(Reply { answer: done.stdout, usage })
    }
}
