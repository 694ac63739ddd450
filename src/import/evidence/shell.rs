//! The files that a shell command names, found by parsing it.
//!
//! The disk is not asked, since the command may have run long ago and elsewhere. So a word counts as
//! a file if it stands where one does, or is shaped like one.

use tree_sitter::Node;

use crate::shell::{
    GLOB_MARKS, Redirection, ShellParser, is_among, literal, script_of_shell, text_of,
    without_wrappers, words_of,
};
use crate::text::paths::{last_part, resolved};

const MAX_FILES: usize = 100;
/// How deep `sh -c` is followed.
const MAX_NESTING: u32 = 4;

/// Programs whose every plain argument is a file, whatever its shape.
const TAKE_FILES: [&str; 14] = [
    ".", "cat", "cmp", "cp", "diff", "head", "less", "mv", "nl", "sort", "source", "tail", "tee",
    "wc",
];
/// Programs that do not look into the files that they name.
const READ_NO_FILES: [&str; 9] =
    ["[", "echo", "export", "find", "ls", "mkdir", "printf", "test", "which"];
/// Further programs that do their own work, and start none of the project's.
const START_NOTHING: &str = "awk basename cd chmod curl cut date dirname du false file gh git grep \
    jq kill ln lsof pgrep pkill ps pwd rg rm rmdir sed set sleep stat touch tr tree true uniq wait";
/// Words that come before the script or the program that a command is really about.
const LAUNCHERS: &str = "agentlog bash deno node perl php poetry Rscript ruby run sh uv zsh";
const SCRIPT_EXTENSIONS: &str = "js mjs php pl py R rb sh ts";

/// A file that a command names.
#[derive(Debug, PartialEq)]
pub(super) struct NamedFile {
    /// Absolute, if the command's folder is known.
    pub(super) path: String,
    pub(super) may_be_read: bool,
    pub(super) may_be_written: bool,
}

/// What the shell commands of one call refer to.
#[derive(Default)]
pub(in crate::import) struct CommandFacts {
    /// Each once.
    pub(super) files: Vec<NamedFile>,
    /// The folders of which they read every file that has an extension, or every file at all.
    pub(super) globs: Vec<(String, Option<String>)>,
    /// Whether they run a program such as a build, a test or a deployment. That may read any of the
    /// project's files, and whatever an earlier one left.
    pub(super) reads_project: bool,
    /// Whether they give Git the changes since the last commit, or have it show them.
    pub(super) reads_changes: bool,
    pub(super) commits: bool,
    /// Whether they push or show the last commit.
    pub(super) reads_commit: bool,
    /// Whether they may start code of the project, and so a run that agentlog records.
    pub(in crate::import) may_start_run: bool,
    /// The folder that the command being read has moved to, if that is known.
    folder: Option<String>,
}

/// Finds what commands refer to. One serves for many.
#[derive(Default)]
pub(super) struct CommandReader(ShellParser);

impl CommandReader {
    /// Adds to `found` what `command` refers to when it starts in `folder`.
    pub(super) fn read(&mut self, command: &str, folder: Option<&str>, found: &mut CommandFacts) {
        found.folder = folder.map(Into::into);
        self.walk(command, found, 0);
    }

    /// Goes through the simple commands and redirections of `script`, in the order of its text.
    fn walk(&mut self, script: &str, found: &mut CommandFacts, nesting: u32) {
        let Some(tree) = (nesting <= MAX_NESTING).then(|| self.0.parse(script)).flatten() else {
            return found.may_read_anything();
        };
        let mut cursor = tree.walk();
        // For each subshell around the cursor: where it ends, and the folder to go back to there.
        let mut subshells = Vec::new();
        loop {
            let node = cursor.node();
            while let Some((_, folder)) = subshells.pop_if(|(end, _)| *end <= node.start_byte()) {
                found.folder = folder;
            }
            match node.kind() {
                "subshell" | "command_substitution" => {
                    subshells.push((node.end_byte(), found.folder.clone()));
                }
                "command" => {
                    if let Some(inner) = found.add_command(&words_of(node, script)) {
                        self.walk(inner, found, nesting + 1);
                    }
                }
                "file_redirect" => found.add_redirection(node, script),
                "heredoc_body" => found.add_quoted_names(text_of(node, script)),
                "for_statement" => {
                    for value in node.children_by_field_name("value", &mut node.walk()) {
                        found.add_if_file(&literal(value, script).unwrap_or_default());
                    }
                }
                _ => {}
            }
            if !cursor.goto_first_child() {
                while !cursor.goto_next_sibling() {
                    if !cursor.goto_parent() {
                        return;
                    }
                }
            }
        }
    }
}

/// The folder of `path`, and the extension of its file if that has one.
pub(super) fn folder_and_extension(path: &str) -> (&str, Option<&str>) {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    (folder, name.rsplit_once('.').map(|(_, extension)| extension))
}

/// Whether `word` ends as the name of a file does: in an extension, or in a name after a slash.
fn is_shaped_like_file(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or_default();
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| {
        extension.len() <= 12
            && extension.starts_with(|first: char| first.is_ascii_alphabetic())
            && extension.chars().all(|it| it.is_ascii_alphanumeric())
    });
    has_extension || (word.starts_with("./") && !name.is_empty() && !name.starts_with('.'))
}

/// Whether a command runs a script, or code in its own text. Such a one is taken to read only the
/// files that it names, or every script would use all that came before it.
fn runs_one_script(words: &[String]) -> bool {
    for word in words {
        let name = last_part(word);
        match folder_and_extension(word).1 {
            Some(extension) if is_among(SCRIPT_EXTENSIONS, extension) => return true,
            _ if is_among("-c -e", word) => return true,
            _ if word == "-m" => return false,
            _ if word.starts_with('-') || name.starts_with("python") => {}
            _ if is_among(LAUNCHERS, name) => {}
            _ => return false,
        }
    }
    true
}

impl CommandFacts {
    /// For a command whose files cannot all be told.
    fn may_read_anything(&mut self) {
        (self.reads_project, self.reads_changes) = (true, true);
    }

    fn add(&mut self, word: &str, may_be_read: bool, may_be_written: bool) {
        if may_be_read && word.contains(GLOB_MARKS) {
            let path = resolved(self.folder.as_deref(), word);
            let (folder, extension) = folder_and_extension(&path);
            self.globs.push((
                folder.to_owned(),
                extension.filter(|it| !it.contains(GLOB_MARKS)).map(Into::into),
            ));
        }
        let is_plain = !word.is_empty()
            && word.len() <= 1024
            && !word.contains(['*', '?', '|', '(', '{', '\\', '\n', '^'])
            && !word.contains("://")
            && !word.starts_with("/dev/");
        if !is_plain {
            return;
        }
        let path = resolved(self.folder.as_deref(), word);
        if let Some(known) = self.files.iter_mut().find(|file| file.path == path) {
            known.may_be_read |= may_be_read && !known.may_be_written;
            known.may_be_written |= may_be_written;
        } else if self.files.len() < MAX_FILES {
            self.files.push(NamedFile { path, may_be_read, may_be_written });
        } else {
            self.may_read_anything();
        }
    }

    fn add_if_file(&mut self, word: &str) {
        if is_shaped_like_file(word) && word.split(' ').count() <= 3 {
            self.add(word, true, false);
        }
    }

    /// Adds the names in quotes in `code`, which is a program in some other language.
    fn add_quoted_names(&mut self, code: &str) {
        let between_quotes = code.split(['"', '\'']).skip(1).step_by(2);
        between_quotes.filter(|text| !text.contains(' ')).for_each(|text| self.add_if_file(text));
    }

    fn add_redirection(&mut self, node: Node<'_>, script: &str) {
        let Some(redirection) = Redirection::of(node, script) else { return };
        let word = literal(redirection.target, script).filter(|_| !redirection.takes_descriptor());
        if let Some(word) = word {
            let may_be_written = redirection.writes();
            self.add(
                &word,
                !may_be_written || redirection.operator.ends_with(">>"),
                may_be_written,
            );
        }
    }

    /// Adds the files of a simple command. If that runs a shell on a script, returns the script.
    fn add_command<'w>(&mut self, words: &'w [String]) -> Option<&'w str> {
        let words = without_wrappers(words);
        let (program, arguments) = words.split_first()?;
        let name = last_part(program);
        if program.contains('/') && !program.starts_with("/usr/") && !program.starts_with("/bin/") {
            self.add(program, true, false);
        }
        let is_utility = is_among(START_NOTHING, name)
            || TAKE_FILES.iter().chain(&READ_NO_FILES).any(|it| *it == name);
        self.reads_project |= !is_utility && !runs_one_script(words);
        self.may_start_run |= program == "." || program == "source" || !is_utility;
        if program == "git" {
            self.add_git_command(arguments);
        }
        match (name, arguments) {
            ("cd", [folder, ..]) if !folder.is_empty() => {
                self.folder = Some(resolved(self.folder.as_deref(), folder));
            }
            _ if let Some(script) = script_of_shell(words) => return Some(script),
            (program, _) if READ_NO_FILES.contains(&program) => {}
            (program, _) => self.add_arguments(program, arguments),
        }
        None
    }

    fn add_git_command(&mut self, arguments: &[String]) {
        let has = |actions| arguments.iter().take(3).any(|word| is_among(actions, word));
        let names_files = arguments.iter().any(|word| is_shaped_like_file(word));
        self.commits |= has("commit");
        self.reads_changes |= has("commit") || (has("add diff stash") && !names_files);
        self.reads_commit |= has("push show");
    }

    fn add_arguments(&mut self, program: &str, arguments: &[String]) {
        let edits_in_place = matches!(program, "sed" | "perl")
            && arguments.iter().any(|word| word.starts_with("-i") || word == "-pi");
        let is_recursive = |word: &String| word.starts_with('-') && word.contains(['r', 'R', 'a']);
        if program == "cp" && arguments.iter().any(is_recursive) {
            self.may_read_anything();
        }
        let mut before = "";
        for (index, word) in arguments.iter().enumerate() {
            let (flag, value) = match word.split_once('=') {
                Some((flag, value)) if !flag.contains(' ') => (flag, value),
                _ => (before, word.as_str()),
            };
            before = word;
            let is_last = index + 1 == arguments.len();
            let is_copy = matches!(program, "cp" | "mv" | "ln" | "install");
            let is_output = matches!(flag, "-o" | "--out" | "--output" | "of") && program != "grep";
            let is_file = match TAKE_FILES.contains(&program) || is_output {
                true => value.contains(|it: char| it.is_alphabetic() || it == '*'),
                false => is_shaped_like_file(value) && value.split(' ').count() <= 3,
            };
            if value.starts_with('-') {
            } else if !is_file {
                self.add_quoted_names(value);
            } else if is_output || (is_copy && is_last) {
                self.add(value, false, true);
            } else {
                self.add(value, true, edits_in_place || program == "tee");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file of `command` in `/p`, after `<` if it may be read and `>` if it may be written.
    fn files(command: &str) -> String {
        let describe = |file: NamedFile| {
            let marks = [(file.may_be_read, "<"), (file.may_be_written, ">")];
            marks.iter().filter(|mark| mark.0).map(|mark| mark.1).collect::<String>() + &file.path
        };
        let mut found = CommandFacts::default();
        CommandReader::default().read(command, Some("/p"), &mut found);
        found.files.into_iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn files_are_found_by_where_they_stand() {
        for (command, wanted) in [
            ("sed s/a/b/ in.txt | sort > out 2>&1", "</p/in.txt >/p/out"),
            ("cd sub && python ../x.py --data=a.csv", "</p/x.py </p/sub/a.csv"),
            (
                "cp 'my notes.md' Backup; tee -a log <Makefile",
                "</p/my notes.md >/p/Backup <>/p/log </p/Makefile",
            ),
            ("n=$(wc -l a.txt); bash -lc 'cat b.txt >> c.txt'", "</p/a.txt </p/b.txt <>/p/c.txt"),
            ("(cd sub; cat a.txt); cat b.txt", "</p/sub/a.txt </p/b.txt"),
            ("timeout 5 env A=1 ./run -o result", "</p/run >/p/result"),
            (
                "for f in a.py b.py; do sed -i s/x/y/ \"$f\" c.py; done",
                "</p/a.py </p/b.py <>/p/c.py",
            ),
            ("python -c \"print(open('t.json').read())\"", "</p/t.json"),
            ("python - <<'E'\nrows = load(\"r.csv\")\nE", "</p/r.csv"),
        ] {
            assert_eq!(files(command), wanted, "{command}");
        }
    }

    #[test]
    fn a_program_may_read_the_project_and_a_script_or_a_utility_does_not() {
        let reads_project = |command: &str| {
            let mut found = CommandFacts::default();
            CommandReader::default().read(command, None, &mut found);
            found.reads_project
        };
        for command in ["make", "uv run pytest a.py", "python -m app", "cd x; helm upgrade", "./a"]
        {
            assert!(reads_project(command), "{command}");
        }
        let many: String = (0..200).map(|number| format!(" {number}.c")).collect();
        for command in ["cp -r a b", &format!("cat {many}"), &"ls;".repeat(100_000)] {
            assert!(reads_project(command), "{command}");
        }
        for command in ["ls | wc", "uv run a.py", "python3 -c 'f()'", "./a.sh", "sh -c 'ls'"] {
            assert!(!reads_project(command), "{command}");
        }
    }

    #[test]
    fn words_that_only_mention_a_file_are_not_files() {
        for command in [
            "echo see a.txt # cat b.txt",
            "git commit -m 'mend the parser in a.py'",
            "curl https://example.com/a.json >/dev/null",
            "cat *.txt $FILE.txt",
            "pip install pandas==2.1",
            "if ( then '",
        ] {
            assert_eq!(files(command), "", "{command}");
        }
        assert_eq!(files(&"(".repeat(50_000)), "");
    }
}
