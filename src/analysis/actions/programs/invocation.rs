//! A simple command, and what classing it gives besides its actions.

use crate::analysis::actions::findings::Findings;
use crate::shell::program_name;

/// A simple command, with its words expanded.
pub(in crate::analysis::actions) struct Invocation<'a> {
    /// The program, and then its arguments.
    pub(in crate::analysis::actions) words: &'a [String],
    /// The text on its standard input, if that is known.
    pub(in crate::analysis::actions) input: Option<&'a str>,
}

impl<'a> Invocation<'a> {
    fn program(&self) -> &'a str {
        self.words.first().map_or("", String::as_str)
    }

    /// The program's name, without its folder.
    pub(super) fn name(&self) -> &'a str {
        program_name(self.program())
    }

    pub(super) fn arguments(&self) -> &'a [String] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Whether the program is given by a path that is not where programs are installed.
    pub(super) fn is_given_by_local_path(&self) -> bool {
        let folder = self.program().rsplit_once('/').map(|(folder, _)| folder);
        folder.is_some_and(|folder| !folder.ends_with("/bin") && !folder.ends_with("/sbin"))
    }

    /// Notes that the effect of the program, or of its `subcommand`, cannot be told.
    ///
    /// It is taken to read any secret file that it is given.
    pub(super) fn is_unknown(&self, found: &mut Findings<'_>, subcommand: &str) {
        let name = if self.name().is_empty() { "$COMMAND" } else { self.name() };
        found.unknown(format!("{name} {subcommand}").trim_end());
        for word in self.arguments().iter().filter(|word| !word.contains(char::is_whitespace)) {
            let value = word.rsplit('=').next().unwrap_or_default();
            if !value.starts_with('-') && !value.contains("://") && !value.ends_with("process.env")
            {
                found.reads(value);
            }
        }
    }
}

/// What a command runs in turn, and what it prints.
#[derive(Default)]
pub(in crate::analysis::actions) struct Outcome {
    pub(in crate::analysis::actions) nested: Vec<Nested>,
    /// `None` unless its arguments show that.
    pub(in crate::analysis::actions) printed: Option<String>,
}

impl Outcome {
    pub(super) fn printing(text: Option<String>) -> Self {
        Self { nested: Vec::new(), printed: text }
    }
}

impl From<Nested> for Outcome {
    fn from(nested: Nested) -> Self {
        Self { nested: vec![nested], printed: None }
    }
}

/// Something that a command runs.
pub(in crate::analysis::actions) struct Nested {
    pub(in crate::analysis::actions) code: NestedCode,
    /// The folder in which it starts, if that is another.
    pub(in crate::analysis::actions) folder: Option<String>,
    /// The machine or container on which it runs, if that is another.
    pub(in crate::analysis::actions) machine: Option<String>,
    /// Whether the folder and the variables that it leaves hold for the commands after it.
    pub(in crate::analysis::actions) is_in_same_shell: bool,
}

/// The form in which a command is given what it runs.
pub(in crate::analysis::actions) enum NestedCode {
    Command(Vec<String>),
    Script { text: String, arguments: Vec<String> },
}

impl Nested {
    fn new(code: NestedCode) -> Self {
        Self { code, folder: None, machine: None, is_in_same_shell: false }
    }

    pub(super) fn command(words: &[String]) -> Self {
        Self::new(NestedCode::Command(words.to_vec()))
    }

    /// A script whose `$1` and so on are `arguments`.
    pub(super) fn script(text: &str, arguments: &[String]) -> Self {
        Self::new(NestedCode::Script { text: text.to_owned(), arguments: arguments.to_vec() })
    }

    pub(super) fn in_folder(self, folder: Option<&str>) -> Self {
        Self { folder: folder.map(Into::into), ..self }
    }

    pub(super) fn on_machine(self, machine: &str) -> Self {
        Self { machine: Some(machine.to_owned()), ..self }
    }

    pub(super) fn in_same_shell(self) -> Self {
        Self { is_in_same_shell: true, ..self }
    }
}
