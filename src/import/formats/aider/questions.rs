//! The questions that Aider asks before it acts, and who answered them.

use crate::import::formats::conversation::Decider;

/// What the command line says about who answers Aider's questions.
#[derive(Default)]
pub(super) struct Permissions {
    /// Whether Aider answers them itself: no to a shell command, and yes to all else.
    is_yes_always: bool,
    /// Whether the prompt came as an option. With nobody at the keyboard, the answer is then yes.
    has_message: bool,
}

/// A question that Aider asked, with the first letter of its answer.
pub(super) struct Question<'a> {
    pub(super) text: &'a str,
    answer: char,
}

impl Permissions {
    pub(super) fn of_command_line(line: &str) -> Self {
        let has =
            |options: &[&str]| line.split([' ', '=']).any(|word| options.contains(&word.trim()));
        Self {
            is_yes_always: has(&["--yes", "--yes-always"]),
            has_message: has(&["-m", "--msg", "--message", "-f", "--message-file"]),
        }
    }

    pub(super) fn mode(&self) -> Option<String> {
        self.is_yes_always.then(|| "yes-always".to_owned())
    }

    /// Who gave the answer. `--yes-always` can be set where the history does not show it, so only
    /// an answer that it never gives is known to be a person's.
    pub(super) fn decider(&self, question: &Question<'_>) -> Option<Decider> {
        let is_about_shell = question.text.starts_with("Run shell command");
        let could_be_automatic = match question.answer {
            // The versions that word it in another way let the option run commands.
            'y' => !is_about_shell || self.has_message || !question.text.contains("(Y)es"),
            'n' => is_about_shell,
            _ => false,
        };
        if self.is_yes_always {
            Some(Decider::Mode)
        } else {
            (!could_be_automatic).then_some(Decider::Person)
        }
    }
}

impl<'a> Question<'a> {
    pub(super) fn in_notice(notice: &'a str) -> Option<Self> {
        let (text, answer) = notice.rsplit_once(' ')?;
        let is_answer = ["y", "n", "a", "s", "d", "yes", "no"].contains(&answer);
        let answer = answer.chars().next().filter(|_| is_answer)?;
        (text.ends_with(['?', ':', ']']) && text.contains('?')).then_some(Self { text, answer })
    }

    pub(super) fn is_accepted(&self) -> bool {
        matches!(self.answer, 'y' | 'a')
    }

    /// What stands between `opening` and `ending` in it, as older versions name a file.
    pub(super) fn between(&self, opening: &str, ending: &str) -> Option<&'a str> {
        Some(self.text.strip_prefix(opening)?.split_once(ending)?.0)
    }
}
