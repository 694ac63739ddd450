//! Finds the edits in a reply, in each of Aider's edit formats, and says what they do to a file.

use serde_json::json;

use crate::import::formats::common::search_replace::{BlockSyntax, SearchReplace};
use crate::import::formats::conversation::{Call, Replacement, ToolAction};

pub(super) const BLOCKS: BlockSyntax = BlockSyntax { lengths: 5..=9, ends_at_divider: true };
/// What Aider has a model put around a file, if backticks will not do.
const TAG_FENCES: [&str; 5] = ["source", "code", "pre", "codeblock", "sourcecode"];

/// One edit that a reply asks for.
pub(super) struct Edit {
    /// The file's name, as the model wrote it. Empty if it gave none.
    pub(super) name: String,
    pub(super) change: Change,
}

#[derive(Clone)]
pub(super) enum Change {
    /// It replaces whole lines. With no `old` ones, it adds to the end of the file.
    Replace { old: String, new: String },
    /// It gives all the text of the file.
    Whole(String),
    /// The reply ends inside the file's listing, and so has lost the space at its end.
    Unfinished(String),
}

/// A file, and what a reply asked to have done to it.
#[derive(Clone)]
pub(super) struct EditedFile {
    pub(super) path: String,
    pub(super) changes: Vec<Change>,
    /// Whether `changes` are sure to be all that was done to it.
    pub(super) is_certain: bool,
}

impl EditedFile {
    /// Its changes as replacements, if each of them is one.
    fn replacements(&self, changes: &[Change]) -> Option<Vec<Replacement>> {
        let replacement = |change: &Change| match change {
            Change::Replace { old, new } if self.is_certain && !old.trim().is_empty() => {
                Some(Replacement { old: old.clone(), new: new.clone(), is_for_all: false })
            }
            _ => None,
        };
        changes.iter().map(replacement).collect::<Option<_>>().filter(|_| !changes.is_empty())
    }

    pub(super) fn to_call(&self, id: String, is_empty: bool) -> Call {
        let path = with_slashes(&self.path);
        let (name, action) = match &self.changes[..] {
            // Of several listings of one file, Aider takes the first.
            [Change::Whole(text), ..] => ("write", ToolAction::Write { path, text: text.clone() }),
            [Change::Unfinished(_), ..] => ("write", ToolAction::Change { path }),
            [Change::Replace { old, new }]
                if is_empty && self.is_certain && old.trim().is_empty() =>
            {
                ("edit", ToolAction::Write { path, text: new.clone() })
            }
            changes => match self.replacements(changes) {
                Some(replacements) => ("edit", ToolAction::Edit { path, replacements }),
                None => ("edit", ToolAction::Change { path }),
            },
        };
        let edits = self.changes.iter().map(|change| match change {
            Change::Replace { old, new } => json!({ "search": old, "replace": new }),
            Change::Whole(text) | Change::Unfinished(text) => json!({ "content": text }),
        });
        let input = match &action {
            ToolAction::Write { text, .. } => json!({ "file_path": self.path, "content": text }),
            _ => json!({ "file_path": self.path, "blocks": edits.collect::<Vec<_>>() }),
        };
        Call {
            id,
            name: name.to_owned(),
            input: Some(input.to_string()),
            action,
            ..Call::default()
        }
    }

    /// What taking its changes back does.
    pub(super) fn undoing(&self) -> ToolAction {
        let path = with_slashes(&self.path);
        let reversed = self.changes.iter().rev().map(|change| match change {
            Change::Replace { old, new } => Change::Replace { old: new.clone(), new: old.clone() },
            other => other.clone(),
        });
        match self.replacements(&reversed.collect::<Vec<_>>()) {
            Some(replacements) => ToolAction::Edit { path, replacements },
            None => ToolAction::Change { path },
        }
    }
}

/// `path` with forward slashes. On Windows, Aider names one file in both ways.
pub(super) fn with_slashes(path: &str) -> String {
    path.replace('\\', "/")
}

/// The edits in `reply`, which was asked for in the edit format `format`.
///
/// After `/code` or `/architect` the format need not have been announced, so the reply has to tell.
pub(super) fn edits_in(reply: &str, format: &str) -> Vec<Edit> {
    let lines: Vec<_> = reply.lines().collect();
    match format.trim_start_matches("editor-") {
        "whole" => listings(&lines),
        "diff" | "diff-fenced" => blocks(&lines),
        "udiff" | "udiff-simple" => hunks(&lines),
        "patch" => Vec::new(),
        _ => [blocks, hunks, listings]
            .iter()
            .map(|find| find(&lines))
            .find(|edits| !edits.is_empty())
            .unwrap_or_default(),
    }
}

/// The line that closes the listing that `line` opens, if it opens one.
fn closing_fence(line: &str) -> Option<String> {
    let backticks = line.len() - line.trim_start_matches('`').len();
    if backticks >= 3 {
        return Some("`".repeat(backticks.min(4)));
    }
    let (tag, _) = line.strip_prefix('<')?.split_once('>')?;
    TAG_FENCES.contains(&tag).then(|| format!("</{tag}>"))
}

/// The name of a file, without the Markdown that a model put around it.
fn name_in(line: &str) -> &str {
    line.trim().trim_start_matches('#').trim_matches([' ', '*', '`', ':'])
}

fn blocks(lines: &[&str]) -> Vec<Edit> {
    let mut name = "";
    let edit = |SearchReplace { line, old, new }| {
        let before = lines[..line].iter().rev().take(3).map(|line| line.trim());
        let is_fence = |line: &str| closing_fence(line).is_some() || line.starts_with("</");
        // The name stands before the fence or inside it. A block with none is for the same file.
        let named = before
            .map(|line| match line.strip_prefix("```") {
                Some(rest) if rest.contains(['.', '/']) => rest,
                _ => line,
            })
            .find(|line| !is_fence(line))
            .filter(|line| !line.is_empty() && !line.ends_with(" REPLACE") && *line != "...");
        name = named.map_or(name, name_in);
        Edit { name: name.to_owned(), change: Change::Replace { old, new } }
    };
    BLOCKS.blocks(lines).into_iter().map(edit).collect()
}

fn listings(lines: &[&str]) -> Vec<Edit> {
    let mut edits = Vec::new();
    let mut next = 0;
    while let Some(line) = lines.get(next) {
        let name = next.checked_sub(1).map_or("", |before| name_in(lines[before]));
        next += 1;
        let Some(fence) = closing_fence(line) else { continue };
        let body = lines[next..].iter().take_while(|line| !line.starts_with(&fence));
        next += body.clone().count() + 1;
        let text = body.flat_map(|line| [*line, "\n"]).collect();
        let change =
            if next > lines.len() { Change::Unfinished(text) } else { Change::Whole(text) };
        edits.push(Edit { name: name.to_owned(), change });
    }
    edits
}

/// The hunks of the unified diffs in `lines`. Aider finds each by its text, and not by its numbers.
fn hunks(lines: &[&str]) -> Vec<Edit> {
    let (mut edits, mut name, mut is_in_diff) = (Vec::new(), "", false);
    let (mut old, mut new) = (String::new(), String::new());
    let mut rest = lines.iter().copied().chain(["```"]).peekable();
    while let Some(line) = rest.next() {
        let new_file = rest.next_if(|next| line.starts_with("--- ") && next.starts_with("+++ "));
        if new_file.is_some() || line.starts_with("```") || line.starts_with('@') {
            let (old, new) = (std::mem::take(&mut old), std::mem::take(&mut new));
            if old != new {
                edits.push(Edit { name: name.to_owned(), change: Change::Replace { old, new } });
            }
            if let Some(new_file) = new_file {
                let has_prefixes = line.starts_with("--- a/") || line.starts_with("--- /dev/null");
                name = new_file["+++ ".len()..].trim();
                name = name.strip_prefix("b/").filter(|_| has_prefixes).unwrap_or(name);
            } else if line.starts_with("```") {
                is_in_diff = line.starts_with("```diff");
            }
        } else if is_in_diff {
            let (sign, text) = line.split_at_checked(1).unwrap_or((" ", ""));
            for (side, own_sign) in [(&mut old, "-"), (&mut new, "+")] {
                if sign == " " || sign == own_sign {
                    side.extend([text, "\n"]);
                }
            }
        }
    }
    edits
}
