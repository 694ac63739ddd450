//! The tools that ask what was done, in this session or in any other.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::tool::{Caller, OfferedTool, Tool, to_json};
use crate::error::Result;
use crate::ops::Context;
use crate::ops::changes::{ChangesRequest, changes};
use crate::ops::diagnose::{DiagnoseRequest, diagnose};
use crate::serve::questions::{
    AuditQuestion, BlameQuestion, CostQuestion, SearchQuestion, SessionsQuestion, WhyQuestion,
};

pub(super) fn all() -> Vec<OfferedTool> {
    vec![
        OfferedTool::question::<SessionsQuestion>(
            "sessions",
            "The recorded sessions, with their titles, projects, branches, dates and costs.",
        ),
        OfferedTool::question::<SearchQuestion>(
            "search",
            "Find text in the prompts, commands, outputs and paths of every session, newest first.",
        ),
        OfferedTool::question::<AuditQuestion>(
            "audit",
            "Pushes, deletions, installs, network use, reads of secrets and the like, and who allowed each.",
        ),
        OfferedTool::question::<BlameQuestion>(
            "blame",
            "For each line of a file, the step that wrote it, with its session, prompt and trust state.",
        ),
        OfferedTool::question::<WhyQuestion>(
            "why",
            "The steps and prompts behind a file, one of its lines or a commit, in any session.",
        ),
        OfferedTool::question::<CostQuestion>(
            "cost",
            "What the model calls cost in dollars, by session, model, day or project.",
        ),
        OfferedTool::of::<ChangesTool>(),
        OfferedTool::of::<DiagnoseTool>(),
    ]
}

/// The arguments of `changes`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ChangesTool {}

impl Tool for ChangesTool {
    const NAME: &str = "changes";
    const ABOUT: &str = "A session's net change to files, as a patch, and the files that the record cannot give exactly.";

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        to_json(changes(context, &ChangesRequest { session: caller.session(), root: None })?)
    }
}

/// The arguments of `diagnose`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiagnoseTool {}

impl Tool for DiagnoseTool {
    const NAME: &str = "diagnose";
    const ABOUT: &str = "A session's unresolved failures, claims of success after a failing check, and corrections by a person.";

    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value> {
        to_json(diagnose(
            context,
            &DiagnoseRequest { session: caller.session(), fail_on: Vec::new() },
        )?)
    }
}
