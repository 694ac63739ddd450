//! What a call's shell command shows of files: its here-documents, and the programs that it runs.

use tree_sitter::Node;

use super::lines::UNKNOWN_LINE;
use crate::shell::{
    CallInput, GitCommand, Redirection, ShellParser, literal, program_name, words_of,
};
use crate::text::paths::joined;

/// Programs that put text in a file which someone else may have written.
const COPYING_PROGRAMS: [&str; 14] = [
    "cp", "curl", "gh", "git", "hg", "jj", "ln", "mv", "patch", "rsync", "svn", "tar", "unzip",
    "wget",
];
/// The commands of Git that leave the files alone.
const HARMLESS_GIT: [&str; 8] =
    ["add", "branch", "commit", "diff", "log", "push", "show", "status"];
/// Parts of a script that need not run, or that run in a folder of their own.
const UNCERTAIN_PARTS: [&str; 7] = [
    "case_statement",
    "command_substitution",
    "for_statement",
    "function_definition",
    "if_statement",
    "subshell",
    "while_statement",
];

/// A text that a command wrote to a file, as `cat > FILE <<EOF` does.
#[derive(Debug, PartialEq)]
pub(super) struct HereDocument {
    /// The file, from the folder in which the command started.
    pub(super) path: String,
    /// A line that the shell would expand is given as unknown.
    pub(super) text: String,
    pub(super) is_appended: bool,
}

/// What one call's script does.
#[derive(Default)]
pub(in crate::checkout) struct Script {
    pub(super) here_documents: Vec<HereDocument>,
    /// The words of each simple command. One that is known only when it runs is empty.
    commands: Vec<Vec<String>>,
}

/// A node of a script, and what follows for it if the script succeeded.
#[derive(Clone, Copy)]
struct Part<'a> {
    node: Node<'a>,
    /// Whether it surely ran.
    is_sure: bool,
    /// Whether it surely succeeded, because the script's status is its own.
    has_succeeded: bool,
}

impl Part<'_> {
    /// Its children in order. What follows `&&` surely ran only if the whole list succeeded.
    fn children(self, script: &str) -> Vec<Self> {
        let (node, kind) = (self.node, self.node.kind());
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        let has_alternative = kind == "list" && child_of_kind(node, "||").is_some();
        let is_sure = self.is_sure && !UNCERTAIN_PARTS.contains(&kind) && !has_alternative;
        let has_succeeded = self.has_succeeded && !has_alternative && !hides_status(node, script);
        let last = children
            .iter()
            .rfind(|child| child.kind() == "&" || (child.is_named() && child.kind() != "comment"));
        let mut is_conditional = false;
        let part_of = |child: &Node<'_>| {
            let passes_status = match kind {
                "list" | "redirected_statement" | "heredoc_redirect" => true,
                "program" | "compound_statement" => last.is_some_and(|it| it.id() == child.id()),
                _ => false,
            };
            let is_sure = is_sure && (has_succeeded || !is_conditional);
            // The grammar puts the redirections of `a && cat` after the whole list.
            is_conditional |= matches!(child.kind(), "&&" | "||")
                || (kind == "redirected_statement" && child.kind() == "list");
            (is_sure, has_succeeded && passes_status)
        };
        let parts = children.iter().zip(children.iter().map(part_of));
        parts
            .map(|(&node, (is_sure, has_succeeded))| Self { node, is_sure, has_succeeded })
            .collect()
    }
}

/// Whether the line goes on after the here-document of `statement` so that a failure may not show.
fn hides_status(statement: Node<'_>, script: &str) -> bool {
    let redirect = child_of_kind(statement, "heredoc_redirect");
    let rest_of_line = redirect.and_then(|it| script.get(it.start_byte()..)?.lines().next());
    rest_of_line.is_some_and(|rest| rest.contains(['|', ';']) || rest.trim_end().ends_with('&'))
}

impl Script {
    /// Parses the command in a call's `input`. `None` if it has none, or one that is too long.
    pub(in crate::checkout) fn in_input(input: &str) -> Option<Self> {
        let command = CallInput::of(input)?.command()?;
        Self::parse(&command.text, command.folder.as_deref().unwrap_or("."))
    }

    fn parse(text: &str, start_folder: &str) -> Option<Self> {
        let tree = ShellParser::default().parse(text)?;
        let (mut script, mut folder) = (Self::default(), Some(start_folder.to_owned()));
        let mut pending = vec![Part { node: tree.root_node(), is_sure: true, has_succeeded: true }];
        let mut may_have_ended = false;
        while let Some(part) = pending.pop() {
            let (node, is_sure) = (part.node, part.is_sure && !may_have_ended);
            match node.kind() {
                "command" => {
                    let words = words_of(node, text);
                    if matches!(words.first().map(String::as_str), Some("cd" | "pushd" | "popd")) {
                        let to = words.get(1).filter(|to| is_sure && !to.starts_with('-'));
                        folder = to.and_then(|to| known_path(folder.as_deref(), to));
                    }
                    may_have_ended |= words == ["exit", "0"];
                    script.commands.push(words);
                }
                "heredoc_redirect" if is_sure => {
                    script.here_documents.extend(here_document(node, text, folder.as_deref()));
                }
                _ => {}
            }
            pending.extend(part.children(text).into_iter().rev());
        }
        Some(script)
    }

    /// Whether it may bring in text that it did not write, as a checkout or a copy does.
    pub(in crate::checkout) fn may_copy(&self) -> bool {
        self.commands.iter().any(|words| match &words[..] {
            [git, arguments @ ..] if git == "git" && is_harmless_git(arguments) => false,
            _ => words.iter().any(|word| is_copying_program(word)),
        })
    }

    /// Whether it runs Git with one of these commands.
    pub(super) fn runs_git(&self, actions: &[&str]) -> bool {
        self.commands.iter().any(|words| {
            let mut from_git = words.iter().skip_while(|word| program_name(word) != "git");
            from_git.any(|word| actions.contains(&word.as_str()))
        })
    }
}

/// Whether `program` may put text in a file which someone else wrote.
pub(super) fn is_copying_program(program: &str) -> bool {
    COPYING_PROGRAMS.contains(&program_name(program))
}

fn is_harmless_git(arguments: &[String]) -> bool {
    GitCommand::of(arguments).words.first().is_some_and(|it| HARMLESS_GIT.contains(&it.as_str()))
}

/// The file and text of `redirect`, if it feeds a plain `cat` or `tee` that writes one file.
fn here_document(redirect: Node<'_>, script: &str, folder: Option<&str>) -> Option<HereDocument> {
    let statement = redirect.parent()?;
    let mut command = statement.child_by_field_name("body")?;
    // The grammar gives the redirections of `a && cat` to the whole list.
    while command.kind() == "list" && child_of_kind(command, "||").is_none() {
        command = command.named_children(&mut command.walk()).last()?;
    }
    let words = words_of(command, script);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let (path, is_appended) = match words[..] {
        ["tee", path] => (path.to_owned(), false),
        ["tee", "-a", path] => (path.to_owned(), true),
        ["cat"] => {
            let output = [statement, redirect].map(|it| child_of_kind(it, "file_redirect"));
            let output = Redirection::of(output.into_iter().flatten().next()?, script)
                .filter(|output| [">", ">>"].contains(&output.operator))?;
            (literal(output.target, script)?, output.operator == ">>")
        }
        _ => return None,
    };
    let delimiter = script.get(child_of_kind(redirect, "heredoc_start")?.byte_range())?;
    let is_expanded = !delimiter.contains(['\'', '"', '\\']);
    let strips_tabs = child_of_kind(redirect, "<<-").is_some();
    // The grammar leaves the first line's indentation out of the body.
    let body = child_of_kind(redirect, "heredoc_body")?.byte_range();
    let start = script.get(..body.start)?.rfind('\n')? + 1;
    let end = script.get(..child_of_kind(redirect, "heredoc_end")?.start_byte())?.rfind('\n')? + 1;
    let mut text = String::new();
    for line in script.get(start..end)?.lines() {
        text += match line {
            _ if is_expanded && line.contains(['$', '`', '\\']) => UNKNOWN_LINE,
            _ if strips_tabs => line.trim_start_matches('\t'),
            _ => line,
        };
        text.push('\n');
    }
    Some(HereDocument { path: known_path(folder, &path)?, text, is_appended })
}

fn child_of_kind<'a>(node: Node<'a>, kind: &str) -> Option<Node<'a>> {
    node.children(&mut node.walk()).find(|child| child.kind() == kind)
}

/// `path` as seen from `folder`. `None` if that is not known.
fn known_path(folder: Option<&str>, path: &str) -> Option<String> {
    match path.chars().next()? {
        '/' => Some(path.to_owned()),
        '~' => None,
        _ => Some(joined(Some(folder?), path)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(script: &str) -> String {
        let show = |it: &HereDocument| {
            format!("{}{} {:?}", if it.is_appended { ">>" } else { ">" }, it.path, it.text)
        };
        Script::parse(script, ".").unwrap().here_documents.iter().map(show).collect()
    }

    #[test]
    fn a_here_document_is_read_with_its_file() {
        assert_eq!(written("cat > a <<'E'\n  $x\ny\nE"), r#">a "  $x\ny\n""#);
        assert_eq!(written("cat <<E >> /a\n$x\ny\nE\n"), r#">>/a "\0\ny\n""#);
        assert_eq!(written("cd b && cat > 'a c' <<-E\n\tx\n\tE"), r#">b/a c "x\n""#);
        assert_eq!(written("tee -a a >/dev/null <<E\nx\nE"), r#">>a "x\n""#);
    }

    #[test]
    fn a_here_document_counts_if_success_shows_that_it_ran() {
        for script in [
            "b; mkdir -p d && cd d && cat > a <<E\nx\nE\n# done\n",
            "mkdir -p d && cat > d/a <<E && b\nx\nE",
            "cat > d/a <<E && b\nx\nE\ntrue",
            "cd d && b; c || exit 1; cat > a <<E\nx\nE\ntrue",
        ] {
            assert_eq!(written(script), r#">d/a "x\n""#, "{script}");
        }
    }

    #[test]
    fn a_here_document_that_may_go_elsewhere_is_left_out() {
        for script in [
            "python > a <<E\nx\nE",
            "cat 2> a <<E\nx\nE",
            "cat <<E | sort > a\nx\nE",
            "cd $D; cat > a <<E\nx\nE",
            "test -f a || cat > a <<E\nx\nE",
            "if b; then cat > a <<E\nx\nE\nfi",
            "false && cat > a <<E\nx\nE\ntrue",
            "false && tee a <<E\nx\nE\ntrue",
            "false && cat > a <<E || true\nx\nE",
            "false && cat > a <<E && b || true\nx\nE",
            "false && { cat > a <<E\nx\nE\n}\ntrue",
            "false && cd b; cat > a <<E\nx\nE",
            "test -f a && exit 0\ncat > a <<E\nx\nE",
        ] {
            assert_eq!(written(script), "", "{script}");
        }
    }

    #[test]
    fn a_checkout_or_a_copy_brings_in_the_text_of_others() {
        let may_copy = |script| Script::parse(script, ".").unwrap().may_copy();
        assert!(may_copy("make && git pull") && may_copy("ls | xargs /bin/cp -t ."));
        assert!(!may_copy("sed -i s/a/b/ f && git commit -m 'cp it'"));
    }
}
