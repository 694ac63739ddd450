//! What a shell script did, or may have done, to files. It is found by parsing, with no look at the disk.

use tree_sitter::{Node, Parser};

use super::programs::{
    Behaviour, Sweep, behaviour, behaviour_on_unknown_files, is_among, operands,
};
use crate::checkout::workspace::names::{file_name, is_absolute, joined};

/// A longer script is not parsed, and may have written anything.
const MAX_SCRIPT_BYTES: usize = 256 << 10;
/// How deep the syntax of a script is followed, with that of each `sh -c` in it.
const MAX_DEPTH: u32 = 200;
/// A command with more words may have written anything.
const MAX_WORDS: usize = 1000;
/// Programs that run the rest of their line as a command.
const WRAPPERS: &str = "command env exec nice nohup sudo time timeout";
const SHELLS: &str = "bash dash sh zsh";
/// Stands for a word whose value is known only when the script runs.
const UNKNOWN_WORD: &str = "$";

/// Something that a command did to files, or may have done.
#[derive(Debug, PartialEq)]
pub(super) enum FileEffect {
    /// It removed this file or folder, which need not have been there if it was forced.
    Removed { path: String, is_forced: bool },
    /// It gave a file another name.
    Moved { from: String, to: String },
    /// It set or cleared the executable bit of a file.
    ModeSet { path: String, executable: bool },
    /// It may have written or removed this file or folder.
    MayWrite(String),
    /// It may have written any file in `folder` whose name ends in `ending`.
    MayWriteMatching { folder: String, ending: String },
    /// It may have written any file whose name is in this text.
    MayWriteMentioned(String),
    /// It may have written any file. It ran in `folder`, if that is known.
    Sweep { kind: Sweep, folder: Option<String> },
}

/// A script that a call ran.
pub(super) struct Script {
    pub(super) text: String,
    /// The folder in which it started, if that is known.
    pub(super) folder: Option<String>,
    /// Whether it ended with the exit code 0.
    pub(super) succeeded: bool,
}

/// Reads scripts as Bash does. One reader serves for many.
pub(super) struct ScriptReader {
    parser: Parser,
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
    pub(super) fn new() -> Self {
        let mut parser = Parser::new();
        // Without its language a parser finds nothing, which the tests would show.
        let _ = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        Self { parser, folder: None, effects: Vec::new() }
    }

    /// The effects of `script`, in the order of its text.
    pub(super) fn effects_of(&mut self, script: &Script) -> Vec<FileEffect> {
        self.folder.clone_from(&script.folder);
        self.read_script(Position { script: &script.text, depth: 0, is_certain: script.succeeded });
        std::mem::take(&mut self.effects)
    }

    fn read_script(&mut self, at: Position<'_>) {
        let is_short = at.script.len() <= MAX_SCRIPT_BYTES;
        let Some(tree) = is_short.then(|| self.parser.parse(at.script, None)).flatten() else {
            return self.sweep(Sweep::Writer);
        };
        let has_error = tree.root_node().has_error();
        self.read_node(
            tree.root_node(),
            Position { is_certain: at.is_certain && !has_error, ..at },
        );
        if has_error {
            self.sweep(Sweep::Program);
        }
    }

    fn read_node(&mut self, node: Node<'_>, at: Position<'_>) {
        if at.depth > MAX_DEPTH {
            return self.sweep(Sweep::Writer);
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
                let mut words: Vec<_> = node.child_by_field_name("name").into_iter().collect();
                words.extend(node.children_by_field_name("argument", &mut node.walk()));
                let words: Vec<_> =
                    words.into_iter().map(|word| literal(word, at.script)).collect();
                self.read_command(&words, at);
            }
            "file_redirect" => self.read_redirection(node, at.script),
            _ => {}
        }
    }

    fn read_redirection(&mut self, node: Node<'_>, script: &str) {
        let Some(target) = node.child_by_field_name("destination") else { return };
        let operator = script.get(node.start_byte()..target.start_byte()).unwrap_or_default();
        let (word, is_to_stream) = (literal(target, script), operator.trim_end().ends_with('&'));
        if !operator.contains('>') || is_to_stream || word.starts_with("/dev/") {
            return;
        }
        // Output that goes to a computed name is nearly always a log or a temporary file.
        if self.path_of(&word).is_some() {
            self.may_write(&word)
        } else {
            self.sweep(Sweep::Program)
        }
    }

    fn read_command(&mut self, mut words: &[String], at: Position<'_>) {
        if words.len() > MAX_WORDS {
            return self.sweep(Sweep::Writer);
        }
        while words.first().is_some_and(|word| is_among(WRAPPERS, file_name(word))) {
            words = after_wrapper(words);
        }
        let Some((program, mut arguments)) = words.split_first() else { return };
        let outer_folder = self.folder.clone();
        let is_system_program =
            !program.contains('/') || program.starts_with("/usr/") || program.starts_with("/bin/");
        let program = if is_system_program { file_name(program) } else { program };
        match (program, arguments) {
            ("cd" | "pushd" | "popd", _) => {
                self.folder = operands(arguments).first().and_then(|folder| self.path_of(folder));
                return;
            }
            (_, [flag, script, ..])
                if is_among(SHELLS, program) && is_among("-c -lc -ec", flag) =>
            {
                self.read_script(Position { script, depth: at.depth + 1, ..at });
            }
            ("xargs", _) => self.add(behaviour_on_unknown_files(after_wrapper(words)), at),
            _ => {
                while program == "git"
                    && let [flag, rest @ ..] = arguments
                    && flag.starts_with('-')
                {
                    if flag == "-C" {
                        self.folder = rest.first().and_then(|folder| self.path_of(folder));
                    }
                    arguments =
                        rest.get(usize::from(is_among("-C -c", flag))..).unwrap_or_default();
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
                        to: joined(&path(folder)?, file_name(from)),
                    })
                };
                sources.iter().map(moved).collect()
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
                self.sweep(Sweep::Program);
            }
            Behaviour::Sweeps(kind) => self.sweep(kind),
        }
    }

    fn may_write(&mut self, word: &str) {
        let Some(path) = self.path_of(word) else { return self.sweep(Sweep::Writer) };
        let glob = path.find(GLOB_MARKS).filter(|_| word.contains(GLOB_MARKS));
        self.effects.push(match glob {
            None => FileEffect::MayWrite(path),
            Some(start) => FileEffect::MayWriteMatching {
                folder: path[..start].rsplit_once('/').unwrap_or_default().0.to_owned(),
                ending: path.rsplit(['*', '?', ']', '}']).next().unwrap_or_default().to_owned(),
            },
        });
    }

    fn sweep(&mut self, kind: Sweep) {
        self.effects.push(FileEffect::Sweep { kind, folder: self.folder.clone() });
    }

    /// The full path for `word`, if it and the folder that it starts from are known.
    fn path_of(&self, word: &str) -> Option<String> {
        let folder = self.folder.as_deref().or(is_absolute(word).then_some(""))?;
        (![UNKNOWN_WORD, "", "-"].contains(&word)).then(|| joined(folder, word))
    }
}

const GLOB_MARKS: [char; 4] = ['*', '?', '[', '{'];

/// The command that the wrapper at the start of `words` runs.
fn after_wrapper(words: &[String]) -> &[String] {
    let is_for_wrapper = |word: &&String| {
        word.starts_with(|it: char| "-{".contains(it) || it.is_ascii_digit()) || word.contains('=')
    };
    let rest = words.get(1..).unwrap_or_default();
    &rest[rest.iter().take_while(is_for_wrapper).count()..]
}

/// The value of a word without its quotes, or [`UNKNOWN_WORD`] if the shell would expand something in it.
fn literal(word: Node<'_>, script: &str) -> String {
    let text = script.get(word.byte_range()).unwrap_or_default();
    let is_expanded = word.kind() != "raw_string" && text.contains(['$', '`']);
    let words = shlex::split(text).filter(|words| words.len() == 1 && !is_expanded);
    words.and_then(|mut words| words.pop()).unwrap_or_else(|| UNKNOWN_WORD.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effects(text: &str) -> String {
        let script = Script { text: text.into(), folder: Some("/p".into()), succeeded: true };
        let describe = |effect: FileEffect| match effect {
            FileEffect::Removed { path, .. } => format!("-{path}"),
            FileEffect::Moved { from, to } => format!("{from}>{to}"),
            FileEffect::ModeSet { path, executable } => format!("{path}:{executable}"),
            FileEffect::MayWrite(path) => format!("?{path}"),
            FileEffect::MayWriteMatching { folder, ending } => format!("?{folder}/*{ending}"),
            FileEffect::MayWriteMentioned(_) => "mentioned".to_owned(),
            FileEffect::Sweep { kind, .. } => format!("{kind:?}"),
        };
        ScriptReader::new()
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
            ("mv a.c lib/", "/p/a.c>/p/lib/a.c"),
            ("mv a.c lib", "?/p/a.c ?/p/lib"),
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
