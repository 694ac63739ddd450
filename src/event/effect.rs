//! What a step did to the outside world, which a fork cannot undo.

use bytemuck::{Pod, Zeroable};

use super::facts::Facts;
use super::json::Json;
use super::kind::Kind;

/// A set of kinds of effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Effects(u8);

/// The name of each bit. `unknown` is for a tool that may or may not change anything.
const NAMES: [&str; 6] = ["command", "file", "network", "database", "agent", "unknown"];

impl Effects {
    /// The set that holds only `name`, or `unknown` if no effect has that name.
    fn named(name: &str) -> Self {
        Self(1 << NAMES.iter().position(|known| *known == name).unwrap_or(NAMES.len() - 1))
    }

    /// What the event states in `effects` and `writes`; without `effects`, what its tool implies.
    pub(crate) fn of(kind: Kind, facts: &Facts<'_>) -> Self {
        let mut effects = match (facts.effects, kind) {
            (Some(stated), _) => {
                let names = stated.items().filter_map(Json::as_str);
                names.fold(Self::default(), |all, name| all.with(Self::named(&name)))
            }
            (None, Kind::ToolCalled) => Self::of_tool(facts.standard_tool()),
            (None, Kind::AgentSpawned) => Self::named("agent"),
            (None, _) => Self::default(),
        };
        for written in facts.writes.into_iter().flat_map(Json::items) {
            let table = written.get("table").is_some();
            effects = effects.with(Self::named(if table { "database" } else { "file" }));
        }
        effects
    }

    /// What a call of `tool` is taken to do, going by its name.
    pub(crate) fn of_tool(tool: &str) -> Self {
        implied_by_tool(tool).map_or(Self::default(), Self::named)
    }

    pub(crate) fn runs_commands(self) -> bool {
        self.0 & Self::named("command").0 != 0
    }

    /// Whether it is the effect of a tool that writes or edits the files which it is given.
    pub(crate) fn changes_named_files(self) -> bool {
        self.0 & Self::named("file").0 != 0
    }

    pub(crate) fn may_change_files(self) -> bool {
        self.may_change_unnamed_files() || self.changes_named_files()
    }

    /// Whether it may change files that it does not list in `writes`, as a command can.
    pub(crate) fn may_change_unnamed_files(self) -> bool {
        self.0 & Self::named("command").with(Self::named("unknown")).0 != 0
    }

    /// The union of two sets.
    #[must_use]
    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn names(self) -> impl Iterator<Item = &'static str> {
        (0..).zip(NAMES).filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, name)| name)
    }
}

/// The effect of a tool, by its name in any case. `None` only for tools known to be harmless, since
/// a missed effect is worse than a doubtful one.
fn implied_by_tool(tool: &str) -> Option<&'static str> {
    let mut buffer = [0; 24];
    let Some(name) = buffer.get_mut(..tool.len()) else {
        return Some("unknown");
    };
    name.copy_from_slice(tool.as_bytes());
    name.make_ascii_lowercase();
    Some(match &*name {
        b"read" | b"grep" | b"glob" | b"ls" | b"notebookread" | b"read_file" | b"list_dir"
        | b"view_image" | b"todowrite" | b"todoread" | b"update_plan" | b"enterplanmode"
        | b"exitplanmode" | b"askuserquestion" | b"toolsearch" | b"tool_search" | b"skill"
        | b"taskoutput" | b"bashoutput" | b"structuredoutput" => {
            return None;
        }
        b"bash" | b"powershell" | b"shell" | b"local_shell" | b"shell_command" | b"exec"
        | b"exec_command" | b"write_stdin" | b"command_execution" => "command",
        b"write" | b"edit" | b"multiedit" | b"notebookedit" | b"apply_patch" | b"file_change" => {
            "file"
        }
        b"webfetch" | b"websearch" | b"web_search" => "network",
        b"task" | b"agent" | b"spawn_agent" => "agent",
        _ => "unknown",
    })
}
