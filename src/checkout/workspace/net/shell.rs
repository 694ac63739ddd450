//! What a shell script did, or may have done, to files. It is found by parsing, with no look at the disk.

use tree_sitter::Node;

use super::programs::{Behaviour, UnnamedWrites, behaviour, behaviour_on_unknown_files, operands};
use crate::shell::{
    GLOB_MARKS, GitCommand, Redirection, ShellParser, is_among, literal, program_name,
    script_of_shell, word_nodes, wrapped_by,
};
use crate::text::paths::{is_absolute, joined, last_part, parent};

/// How deep the syntax of a script is followed, with that of each `sh -c` in it.
const MAX_DEPTH: u32 = 200;
/// A command with more words may have written anything.
const MAX_WORDS: usize = 1000;
/// Stands for a word whose value is known only when the script runs.
const UNKNOWN_WORD: &str = "$";

/// Something that a command did to files, or may have done.
#[derive(Debug, PartialEq)]
pub(in crate::checkout) enum FileEffect {
    /// It removed this file or folder, which need not have been there if it was forced.
    Removed { path: String, is_forced: bool },
    /// It gave a file another name.
    Moved { from: String, to: String },
    /// It moved a file or a folder. Unless `is_new_name`, `to` may be the folder into which that went.
    MovedFileOrFolder { from: String, to: String, is_new_name: bool },
    /// It set or cleared the executable bit of a file.
    ModeSet { path: String, executable: bool },
    /// It may have written or removed this file or folder.
    MayWrite(String),
    /// It may have written any file in `folder` whose name ends in `ending`.
    MayWriteMatching { folder: String, ending: String },
    /// It may have written any file whose name is in this text.
    MayWriteMentioned(String),
    /// It may have written any file. It ran in `folder`, if that is known.
    MayWriteAny { kind: UnnamedWrites, folder: Option<String> },
}

/// A script that a call ran.
pub(in crate::checkout) struct Script {
    pub(in crate::checkout) text: String,
    /// The folder in which it started, if that is known.
    pub(in crate::checkout) folder: Option<String>,
    /// Whether it ended with the exit code 0.
    pub(in crate::checkout) succeeded: bool,
}

/// Reads scripts as Bash does. One reader serves for many.
#[derive(Default)]
pub(in crate::checkout) struct ScriptReader {
    parser: ShellParser,
    /// The folder that the script has moved to, if that is known.
    folder: Option<String>,
    effects: Vec<FileEffect>,
}

/// Where in a script a node stands.
#[derive(Clone, Copy)]
struct Position<'a> {
    script: &'a str,
    depth: u32,
    /// Whether the script's success shows that this part ran and succeeded.
    is_certain: bool,
}

impl ScriptReader {
    /// The effects of `script`, in the order of its text.
    pub(in crate::checkout) fn effects_of(&mut self, script: &Script) -> Vec<FileEffect> {
        self.folder.clone_from(&script.folder);
        self.read_script(Position { script: &script.text, depth: 0, is_certain: script.succeeded });
        std::mem::take(&mut self.effects)
    }

    fn read_script(&mut self, at: Position<'_>) {
        let Some(tree) = self.parser.parse(at.script) else {
            return self.may_write_any(UnnamedWrites::Writer);
        };
        let has_error = tree.root_node().has_error();
        self.read_node(
            tree.root_node(),
            Position { is_certain: at.is_certain && !has_error, ..at },
        );
        if has_error {
            self.may_write_any(UnnamedWrites::Program);
        }
    }

    fn read_node(&mut self, node: Node<'_>, at: Position<'_>) {
        if at.depth > MAX_DEPTH {
            return self.may_write_any(UnnamedWrites::Writer);
        }
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        let last_statement =
            children.iter().rposition(|it| it.is_named() && it.kind() != "comment");
        let has = |token| children.iter().any(|child| child.kind() == token);
        let has_alternative = has("||") || has("&");
        let outer_folder = self.folder.clone();
        for (index, child) in children.iter().enumerate() {
            let decides_success = match node.kind() {
                "program" => Some(index) == last_statement && !has_alternative,
                "list" | "redirected_statement" => !has_alternative,
                _ => false,
            };
            let is_certain = at.is_certain && decides_success;
            self.read_node(*child, Position { depth: at.depth + 1, is_certain, ..at });
        }
        match node.kind() {
            "subshell" | "command_substitution" => self.folder = outer_folder,
            "command" => {
                let words = word_nodes(node).into_iter().map(|word| value_of(word, at.script));
                self.read_command(&words.collect::<Vec<_>>(), at);
            }
            "file_redirect" => self.read_redirection(node, at.script),
            _ => {}
        }
    }

    fn read_redirection(&mut self, node: Node<'_>, script: &str) {
        let Some(redirection) = Redirection::of(node, script) else { return };
        let word = value_of(redirection.target, script);
        if !redirection.writes() || redirection.takes_descriptor() || word.starts_with("/dev/") {
            return;
        }
        // Output that goes to a computed name is nearly always a log or a temporary file.
        if self.path_of(&word).is_some() {
            self.may_write(&word)
        } else {
            self.may_write_any(UnnamedWrites::Program)
        }
    }

    fn read_command(&mut self, mut words: &[String], at: Position<'_>) {
        if words.len() > MAX_WORDS {
            return self.may_write_any(UnnamedWrites::Writer);
        }
        let outer_folder = self.folder.clone();
        let mut is_given_files = false;
        while let Some(wrapped) = wrapped_by(words) {
            match program_name(&words[0]) {
                "xargs" => is_given_files = true,
                "env" if wrapped.options.has("-S --split-string") => {
                    self.may_write_any(UnnamedWrites::Program)
                }
                _ => {}
            }
            if let Some(folder) = wrapped.folder {
                self.folder = self.path_of(folder);
            }
            words = wrapped.command;
        }
        let Some((program, mut arguments)) = words.split_first() else {
            self.folder = outer_folder;
            return;
        };
        let is_system_program =
            !program.contains('/') || program.starts_with("/usr/") || program.starts_with("/bin/");
        let program = if is_system_program { last_part(program) } else { program };
        match program {
            _ if is_given_files => self.add(behaviour_on_unknown_files(words), at),
            "cd" | "pushd" | "popd" => {
                self.folder = operands(arguments).first().and_then(|folder| self.path_of(folder));
                return;
            }
            _ if is_system_program && let Some(script) = script_of_shell(words) => {
                self.read_script(Position { script, depth: at.depth + 1, ..at });
            }
            _ => {
                if program == "git" {
                    let git = GitCommand::of(arguments);
                    git.folders().for_each(|folder| self.folder = self.path_of(folder));
                    arguments = git.words;
                }
                match self.certain_effects(program, arguments).filter(|_| at.is_certain) {
                    Some(effects) => self.effects.extend(effects),
                    None => self.add(behaviour(program, arguments), at),
                }
            }
        }
        self.folder = outer_folder;
    }

    /// What a plain `rm`, `mv` or `chmod` has done if it succeeded. `None` for any other command.
    fn certain_effects(&self, program: &str, arguments: &[String]) -> Option<Vec<FileEffect>> {
        let (program, arguments) = match (program, arguments) {
            ("git", [action, rest @ ..]) => (action.as_str(), rest),
            other => other,
        };
        let is_plain =
            |word: &String| !word.starts_with('-') || is_among("-- -f -r -R -rf -fr -v -q", word);
        let words = Some(operands(arguments)).filter(|_| arguments.iter().all(is_plain))?;
        let path = |word: &str| self.path_of(word).filter(|_| !word.contains(GLOB_MARKS));
        let extension =
            |word: &str| std::path::Path::new(word).extension().is_some() && !word.ends_with('/');
        match (program, &words[..]) {
            ("rm", _) => {
                let is_forced = arguments.iter().any(|word| is_among("-f -rf -fr", word));
                words
                    .iter()
                    .map(|word| Some(FileEffect::Removed { path: path(word)?, is_forced }))
                    .collect()
            }
            // A name with no extension may be that of a folder.
            ("mv", [from, to]) if extension(from) && extension(to) => {
                Some(vec![FileEffect::Moved { from: path(from)?, to: path(to)? }])
            }
            ("mv", [sources @ .., folder])
                if folder.ends_with('/') && sources.iter().all(|it| extension(it)) =>
            {
                let moved = |from: &&str| {
                    Some(FileEffect::Moved {
                        from: path(from)?,
                        to: joined(Some(&path(folder)?), last_part(from)),
                    })
                };
                sources.iter().map(moved).collect()
            }
            ("mv", [from, to]) => {
                let (from, is_folder) = (path(from)?, to.ends_with('/'));
                let is_new_name = is_folder || extension(to);
                let to = path(to)?;
                let to = if is_folder { joined(Some(&to), last_part(&from)) } else { to };
                Some(vec![FileEffect::MovedFileOrFolder { from, to, is_new_name }])
            }
            ("chmod", [mode, files @ ..]) if words.len() == arguments.len() => {
                let executable = is_among("+x u+x a+x ug+x 700 750 755 775 777 0755", mode);
                let is_known = executable || is_among("u-x a-x 600 644 664 0644", mode);
                let set = |word: &&str| Some(FileEffect::ModeSet { path: path(word)?, executable });
                is_known.then(|| files.iter().map(set).collect())?
            }
            _ => None,
        }
    }

    fn add(&mut self, behaviour: Behaviour<'_>, at: Position<'_>) {
        match behaviour {
            Behaviour::Nothing => {}
            Behaviour::Writes(words) => words.into_iter().for_each(|word| self.may_write(word)),
            Behaviour::InlineCode => {
                let mention = FileEffect::MayWriteMentioned(at.script.to_owned());
                if !self.effects.contains(&mention) {
                    self.effects.push(mention);
                }
                self.may_write_any(UnnamedWrites::Program);
            }
            Behaviour::WritesUnnamed(kind) => self.may_write_any(kind),
        }
    }

    fn may_write(&mut self, word: &str) {
        let Some(path) = self.path_of(word) else {
            return self.may_write_any(UnnamedWrites::Writer);
        };
        let glob = path.find(GLOB_MARKS).filter(|_| word.contains(GLOB_MARKS));
        self.effects.push(match glob {
            None => FileEffect::MayWrite(path),
            Some(start) => FileEffect::MayWriteMatching {
                folder: parent(&path[..start]).to_owned(),
                ending: path.rsplit(['*', '?', ']', '}']).next().unwrap_or_default().to_owned(),
            },
        });
    }

    fn may_write_any(&mut self, kind: UnnamedWrites) {
        self.effects.push(FileEffect::MayWriteAny { kind, folder: self.folder.clone() });
    }

    /// The full path for `word`, if it and the folder that it starts from are known.
    fn path_of(&self, word: &str) -> Option<String> {
        let has_start = self.folder.is_some() || is_absolute(word);
        let is_known = has_start && ![UNKNOWN_WORD, "", "-"].contains(&word);
        is_known.then(|| joined(self.folder.as_deref(), word))
    }
}

/// The value of a word without its quotes, or [`UNKNOWN_WORD`] if the shell would expand something in it.
fn value_of(word: Node<'_>, script: &str) -> String {
    literal(word, script).unwrap_or_else(|| UNKNOWN_WORD.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effects(text: &str) -> String {
        let script = Script { text: text.into(), folder: Some("/p".into()), succeeded: true };
        let describe = |effect: FileEffect| match effect {
            FileEffect::Removed { path, .. } => format!("-{path}"),
            FileEffect::Moved { from, to } => format!("{from}>{to}"),
            FileEffect::MovedFileOrFolder { from, to, .. } => format!("{from}?>{to}"),
            FileEffect::ModeSet { path, executable } => format!("{path}:{executable}"),
            FileEffect::MayWrite(path) => format!("?{path}"),
            FileEffect::MayWriteMatching { folder, ending } => format!("?{folder}/*{ending}"),
            FileEffect::MayWriteMentioned(_) => "mentioned".to_owned(),
            FileEffect::MayWriteAny { kind, .. } => format!("{kind:?}"),
        };
        ScriptReader::default()
            .effects_of(&script)
            .into_iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn a_command_is_graded_by_what_it_runs() {
        for (script, wanted) in [
            ("ls -l | grep rm 2>&1 >/dev/null; git status && git add -A", ""),
            ("echo 'rm a' # rm b", ""),
            ("git checkout -b new; git reset HEAD a; sed -n 1p a", ""),
            ("cargo test", "Program"),
            ("./ls", "Program"),
            ("cargo fmt --check", "Program"),
            ("npm run lint:fix", "Formatter"),
            ("git -C . stash", "Git"),
            ("find . -name '*.c' | xargs -n 1 sed -i s/a/b/", "Writer"),
            ("for f in a b; do rm $f; done", "Writer"),
            ("cd $X && rm a", "Writer"),
            ("sed -i '' 's/a/b/' a src/*.c", "?/p/a ?/p/src/*.c"),
            ("perl -pi -e s/a/b/ a", "?/p/a"),
            ("cat > 'a b' <<'E'\nrm c\nE", "?/p/a b"),
            ("(cd sub; cp a b); git checkout main -- c", "?/p/sub/b ?/p/c"),
            ("python3 - <<E\nopen('a', 'w')\nE", "mentioned Program"),
        ] {
            assert_eq!(effects(script), wanted, "{script}");
        }
        assert!(
            effects(&format!("{}ls{}", "$(".repeat(5000), ")".repeat(5000))).contains("Writer")
        );
    }

    #[test]
    fn only_what_success_proves_is_taken_as_done() {
        for (script, wanted) in [
            ("cd sub && rm -f a && git mv b.c ../d.c", "-/p/sub/a /p/sub/b.c>/p/d.c"),
            ("ls; bash -c 'chmod +x a'", "/p/a:true"),
            ("sudo -u me env -C sub rm a", "-/p/sub/a"),
            ("mv a.c lib/", "/p/a.c>/p/lib/a.c"),
            ("mv a.c lib", "/p/a.c?>/p/lib"),
            ("rm a; ls", "?/p/a"),
            ("rm a || true", "?/p/a"),
            ("true || rm a", "?/p/a"),
            ("rm a &", "?/p/a"),
            ("rm -i a", "?/p/a"),
            ("if false; then rm a; fi", "?/p/a"),
            ("git rm --cached a", ""),
        ] {
            assert_eq!(effects(script), wanted, "{script}");
        }
    }
}
