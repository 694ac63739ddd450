//! The tools of a task, and what their calls do.

use serde_json::{Map, Value};

use crate::event::Timestamp;
use crate::import::formats::cline::between;
use crate::import::formats::common::search_replace::{BlockSyntax, SearchReplace};
use crate::import::formats::conversation::ToolAction;
use crate::import::input::json::{RawJson, RawObject};

pub(super) const BLOCKS: BlockSyntax =
    BlockSyntax { lengths: 3..=usize::MAX, ends_at_divider: false };

/// The tools that list names, or act only on the conversation.
const INTERNAL_TOOLS: [&str; 14] = [
    "list_files",
    "list_files_top_level",
    "list_files_recursive",
    "ask_followup_question",
    "attempt_completion",
    "plan_mode_respond",
    "plan_mode_response",
    "act_mode_respond",
    "load_mcp_documentation",
    "new_task",
    "condense",
    "summarize_task",
    "focus_chain",
    "use_skill",
];
const OTHER_TOOLS: [&str; 17] = [
    "execute_command",
    "read_file",
    "write_to_file",
    "replace_in_file",
    "new_rule",
    "apply_patch",
    "search_files",
    "list_code_definition_names",
    "browser_action",
    "inspect_site",
    "web_fetch",
    "web_search",
    "use_mcp_tool",
    "access_mcp_resource",
    "use_subagents",
    "generate_explanation",
    "report_bug",
];

/// A call that a model asked for.
#[derive(Clone, Default)]
pub(super) struct ToolUse {
    pub(super) name: String,
    /// Its arguments, as a JSON object.
    pub(super) input: String,
    /// The id that the model gave it, if it was not written as XML.
    pub(super) id: Option<String>,
    pub(super) shown: ShownCall,
}

/// What the user was shown of a call.
#[derive(Clone, Copy, Default)]
pub(super) struct ShownCall {
    pub(super) time: Option<Timestamp>,
    /// Whether the user was asked to allow it. `None` if it needs no permission, or was not shown.
    pub(super) was_asked: Option<bool>,
    pub(super) is_new_file: Option<bool>,
}

pub(super) fn is_tool(name: &str) -> bool {
    INTERNAL_TOOLS.contains(&name) || OTHER_TOOLS.contains(&name)
}

impl ToolUse {
    pub(super) fn new<'a>(
        name: &str,
        arguments: impl IntoIterator<Item = (&'a str, String)>,
    ) -> Self {
        let arguments = arguments.into_iter().map(|(name, value)| (name.to_owned(), value.into()));
        let input = Value::Object(arguments.collect::<Map<_, _>>()).to_string();
        Self { name: name.to_owned(), input, ..Self::default() }
    }

    pub(super) fn argument(&self, name: &str) -> Option<String> {
        RawObject::in_text(&self.input).get(name).map(RawJson::text)
    }

    pub(super) fn is_internal(&self) -> bool {
        INTERNAL_TOOLS.contains(&&*self.name)
    }

    /// What it does, given its `output` if it has one.
    pub(super) fn action(&self, output: &str) -> ToolAction {
        self.known_action(output).unwrap_or_default()
    }

    fn known_action(&self, output: &str) -> Option<ToolAction> {
        let path = || self.argument("path").or_else(|| self.argument("absolutePath"));
        Some(match self.name.as_str() {
            "execute_command" => {
                ToolAction::Shell { command: self.argument("command")?, folder: None }
            }
            "read_file" => ToolAction::Read { paths: vec![path()?] },
            "search_files" | "list_code_definition_names" => ToolAction::Search { path: path() },
            "write_to_file" | "new_rule" | "replace_in_file" => self.change_of(path()?, output),
            "apply_patch" => ToolAction::Patch { patch: self.argument("input")? },
            "web_fetch" | "browser_action" | "inspect_site" => {
                ToolAction::Fetch { urls: Vec::from_iter(self.argument("url")) }
            }
            "web_search" => ToolAction::WebSearch,
            "use_subagents" => ToolAction::Delegate,
            _ if self.is_internal() => ToolAction::Internal,
            _ => return None,
        })
    }

    /// What it does to the file at `path`. The user and the editor's formatter can both change the
    /// file before it is saved, and `output` then says so, and quotes the whole of it.
    fn change_of(&self, path: String, output: &str) -> ToolAction {
        let (notes, quoted) =
            output.split_once("<final_file_content path=").unwrap_or((output, ""));
        let saved = between(quoted, "\">\n", "\n</final_file_content>");
        if notes.starts_with("The user made the following updates") {
            return ToolAction::Change { path };
        }
        if self.name != "replace_in_file" {
            let asked = || Some(self.argument("content")?.trim_end().to_owned() + "\n");
            return match saved.map(str::to_owned).or_else(asked) {
                Some(text) => ToolAction::Write { path, text },
                None => ToolAction::Change { path },
            };
        }
        let diff = self.argument("diff").unwrap_or_default();
        let blocks = BLOCKS.blocks(&diff.lines().collect::<Vec<_>>());
        let is_exact = !notes.contains("applied the following auto-formatting")
            && !blocks.is_empty()
            && blocks.iter().all(|block| !block.old.is_empty());
        if is_exact {
            ToolAction::Edit {
                path,
                replacements: blocks.iter().map(SearchReplace::to_replacement).collect(),
            }
        } else {
            ToolAction::Change { path }
        }
    }
}
