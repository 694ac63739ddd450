//! The tools that stand for those of every client.
//!
//! Each client has its own names and arguments for running a command or editing a file. An importer
//! says in `acts_as` which of these a call does, and gives its arguments in the form that Claude Code
//! or Codex has for that. All that reads calls then needs to know only those two clients' tools.

use serde::Serialize;

use super::envelope::{ContentRef, Event};
use super::facts::Facts;

/// The item of content that has a call's arguments in the standard form, if its `input` does not.
pub(crate) const NORMALIZED_INPUT: &str = "input_normalized";

/// What a call does, whatever its client calls the tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StandardTool {
    Shell,
    #[serde(rename = "powershell")]
    PowerShell,
    Read,
    Search,
    Write,
    Edit,
    Patch,
    Fetch,
    WebSearch,
    Delegate,
    Internal,
}

/// The name by which to judge a call of `tool_name` that `acts_as` a [`StandardTool`], or does not.
pub(crate) fn standard_tool_name<'a>(tool_name: Option<&'a str>, acts_as: Option<&str>) -> &'a str {
    match acts_as.unwrap_or_default() {
        "shell" => "Bash",
        "powershell" => "PowerShell",
        "read" => "Read",
        "search" => "Grep",
        "write" => "Write",
        "edit" => "MultiEdit",
        "patch" => "apply_patch",
        "fetch" => "WebFetch",
        "web_search" => "WebSearch",
        "delegate" => "Agent",
        "internal" => "TodoWrite",
        _ => tool_name.unwrap_or_default(),
    }
}

impl Facts<'_> {
    /// For a call, the [name by which to judge it](standard_tool_name).
    pub(crate) fn standard_tool(&self) -> &str {
        standard_tool_name(self.tool_name.as_deref(), self.acts_as.as_deref())
    }
}

impl Event<'_> {
    /// For a call, its arguments in the form that its [standard tool](Facts::standard_tool) takes.
    pub(crate) fn standard_input(self) -> Option<ContentRef> {
        self.content_named(NORMALIZED_INPUT).or_else(|| self.content_named("input"))
    }

    /// For the result of a write, whether it made a new file, if its data says.
    pub(crate) fn created_file(self) -> Option<bool> {
        self.data().get("created_file")?.as_bool()
    }
}
