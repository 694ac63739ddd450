//! Which code a check ran on: its language, its folder, and the tests that it left out.

use crate::shell::is_among;
use crate::text::paths::{is_absolute, joined, last_part, parent, relative_to};

/// For each language, the programs that check no other. `make` and its like may check any.
const LANGUAGES: [(&str, &str); 16] = [
    (
        "Python",
        "pytest py.test unittest nose python ruff flake pylint black mypy pyright py_compile",
    ),
    (
        "JavaScript",
        "jest vitest mocha ava karma playwright cypress node deno ng eslint biome oxlint tsc vue-tsc \
        vite next webpack npm pnpm yarn bun",
    ),
    ("Go", "go gotestsum ginkgo golangci-lint staticcheck"),
    ("Rust", "cargo rustc"),
    ("Ruby", "rspec rails rubocop ruby"),
    ("PHP", "phpunit pest php phpstan phpcs psalm composer"),
    ("JVM", "mvn mvnw gradle gradlew sbt javac kotlinc ktlint"),
    (".NET", "dotnet"),
    ("Swift", "swift swiftlint xcodebuild"),
    ("Elixir", "mix"),
    ("Dart", "dart flutter"),
    ("Zig", "zig"),
    ("Haskell", "cabal stack"),
    ("C", "gcc g++ cc c++ clang clang++ clang-tidy ctest"),
    ("Shell", "bats shellcheck"),
    ("Perl", "prove perl"),
];
/// Words in the report of a failed test that only one language's runner prints.
const REPORTS: [(&str, &str); 3] =
    [("Go", "--- FAIL: "), ("Python", ".py::"), ("Rust", "test result: FAILED")];
/// Words that show a report to name the tests that failed, and not only to count them.
const NAMES_A_TEST: [&str; 5] = ["::", "--- FAIL: ", " ... FAILED", ".test.", ".spec."];
/// Flags whose value is the folder to work in.
const FOLDER_FLAGS: &str = "-C --prefix --cwd --dir --directory";
/// Flags whose value names tests or files to leave out.
const SKIP_FLAGS: &str = "--deselect --ignore --ignore-glob -skip --skip --exclude --exclude-pattern \
    --testPathIgnorePatterns --grep-invert --test-skip-pattern";
/// Flags that leave out tests by a mark, which the report of a failure does not show.
const SKIP_MARK_FLAGS: &str = "--exclude-group --exclude-tags --exclude-tag";

/// Which code a check ran on. What is `None` is not known, and is taken to fit any.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Extent {
    pub(super) language: Option<&'static str>,
    /// It is relative to the session's folder if that is not known.
    pub(super) folder: Option<String>,
    pub(super) left_out: Vec<LeftOut>,
    /// Whether `git stash` had put the changes aside.
    pub(super) is_stashed: bool,
}

/// Tests that a run was told to leave out.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum LeftOut {
    /// Those whose name or file matches this pattern.
    Named(String),
    /// Those with this mark.
    Marked(String),
}

impl LeftOut {
    /// What `flag` leaves out, if it has this `value`.
    pub(super) fn by(flag: &str, value: &str) -> Option<Self> {
        let negated = value.split_once("not ").map(|(_, rest)| rest.to_owned());
        match flag {
            "-k" => negated.map(Self::Named),
            "-m" => negated.map(Self::Marked),
            "-Dtest" | "--filter" if value.contains('!') => Some(Self::Named(value.to_owned())),
            _ if is_among(SKIP_FLAGS, flag) => Some(Self::Named(value.to_owned())),
            _ if value == "-short" || is_among(SKIP_MARK_FLAGS, flag) => {
                Some(Self::Marked(value.to_owned()))
            }
            _ => None,
        }
    }

    /// Whether a test that failed with these `mentions` may be among them.
    fn may_hold(&self, mentions: &str) -> bool {
        let Self::Named(pattern) = self else { return true };
        let mentions_in_lower_case = mentions.to_lowercase();
        let is_mentioned = |choice: &str| {
            let mut words = choice.split(|it: char| !it.is_alphanumeric() && it != '_');
            words.all(|word| mentions_in_lower_case.contains(word))
        };
        let pattern = pattern.to_lowercase();
        !NAMES_A_TEST.iter().any(|sign| mentions.contains(sign))
            || pattern.split(['|', ',', ' ']).any(is_mentioned)
    }
}

impl Extent {
    /// Whether a run of this extent can reach what failed in an `earlier` one, whose command and
    /// failing lines are `mentions`. `names_failure` says that this run asks for it by name.
    pub(super) fn reaches(&self, earlier: &Self, mentions: &str, names_failure: bool) -> bool {
        let is_same_language = self.language.zip(earlier.language).is_none_or(|(a, b)| a == b);
        let mut newly_left_out = self.left_out.iter().filter(|it| !earlier.left_out.contains(it));
        let folders = self.folder.as_deref().zip(earlier.folder.as_deref());
        let is_in_reach = |(own, earlier): (&str, &str)| {
            let is_mentioned = mentions.contains(last_part(own));
            is_absolute(own) != is_absolute(earlier)
                || holds(own, earlier)
                || (holds(earlier, own) && (is_mentioned || names_failure))
        };
        is_same_language
            && folders.is_none_or(is_in_reach)
            && !newly_left_out.any(|tests| tests.may_hold(mentions))
    }
}

fn holds(outer: &str, inner: &str) -> bool {
    outer.is_empty() || relative_to(outer, inner).is_some()
}

/// The only language that `program` checks.
pub(super) fn language_of_program(program: &str) -> Option<&'static str> {
    LANGUAGES.iter().find(|(_, programs)| is_among(programs, program)).map(|(name, _)| *name)
}

/// The language whose test runner printed `report`.
pub(super) fn language_of_report(report: &str) -> Option<&'static str> {
    REPORTS.iter().find(|(_, sign)| report.contains(sign)).map(|(name, _)| *name)
}

/// Where `cd path` leads from `folder`. `None` if the text does not tell.
pub(super) fn folder_after(folder: Option<&str>, path: &str) -> Option<String> {
    let is_known = !path.is_empty() && !path.starts_with(['-', '~']);
    (is_known && (folder.is_some() || is_absolute(path)))
        .then(|| joined(folder, path))
        .filter(|folder| !folder.starts_with(".."))
}

/// The folder in which the command `words` works, if it is started in `folder`.
pub(super) fn folder_of_command(folder: Option<&str>, words: &[String]) -> Option<String> {
    let mut before = "";
    for word in words {
        let (flag, value) = word.split_once('=').unwrap_or((before, word));
        before = word;
        if is_among(FOLDER_FLAGS, flag) {
            return folder_after(folder, value);
        }
        if flag == "--manifest-path" && value.contains('/') {
            return folder_after(folder, parent(value));
        }
    }
    folder.map(str::to_owned)
}
