//! What the output of a call says: which lines show a failure, and why the call did not run.

use super::pattern::Pattern;

/// The most failing lines that are kept of one output.
const MAX_LINES: usize = 50;
/// The start of a line, and the label that a task runner may put there, as `[test]` or `app:test:`.
const LINE_START: &str = r"^(?:\[[[:alnum:]:._-]+\] |[[:alnum:]@/_-]+:[[:alnum:]:_-]+: )?\s*";

/// A line by which a test runner reports a failure.
static TEST_FAILURE: Pattern = Pattern::new(
    LINE_START,
    &[
        // Go, Jest, Vitest, pytest, unittest and Gradle
        r"--- FAIL: ",
        r"FAIL(?:ED)?(?:$|[\s:])",
        r"ERROR:? \S+(?:\.py\b| \(\S+\)$)",
        r"\S.* FAILED(?:$|\s+\[)",
        r"panic: ",
        // Cargo, TAP, Node, Mocha and Playwright
        r"test result: FAILED",
        r"error: test (?:run )?failed",
        r"not ok \d+\b[^#]*$",
        r"[#ℹ] fail [1-9]",
        r"[1-9]\d* (?:failing|failed|fail)$",
        // The totals of pytest, Jest, Vitest, RSpec, Minitest, ExUnit, Maven, PHPUnit, .NET and CTest
        r"=* ?(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)(?:, \d+ \w+)* in \d",
        r"(?:Tests?|Test Suites|Test Files):?\s.*\b[1-9]\d* failed",
        r"(?:Executed )?\d+ (?:examples?|runs?|tests?|doctests?)\b.*\b[1-9]\d* (?:failures?|errors?|failed)\b",
        r"Tests(?: run)?: \d+,.*\b(?:Failures|Errors): [1-9]",
        r"Failed! +- Failed: +[1-9]",
        r"\d+% tests passed, [1-9]",
    ],
);

/// A line by which a compiler or a linter reports a fault.
static DIAGNOSTIC: Pattern = Pattern::new(
    LINE_START,
    &[
        r"\S+\.\w+:\d+(?::\d+)?:? (?:- )?(?:fatal )?error\b",
        r"\S+\.go:\d+:\d+: ",
        r"\S+\.\w+:\d+:\d+: (?:[A-Z]{1,4}\d{3,4}\b|[CWEF]: )",
        r"\S+\(\d+,\d+\): error ",
        r"\S+\.\w+:\[\d+,\d+\] ",
        r"error(?:\[E\d+\]: |: could not compile|: aborting due to)",
        r"\d+:\d+\s+error\s",
        r"✖ \d+ problems? \([1-9]",
        r"Found [1-9]\d* errors?(?:\.?$| in | \(\d+ fixed, [1-9])",
        r"[1-9]\d* (?:issues?:|errors?, \d+ warnings?)",
        r"\d+ files? inspected, [1-9]\d* offenses? detected$",
    ],
);

/// A line by which a task runner reports that its task failed.
static TASK_FAILURE: Pattern = Pattern::new(
    LINE_START,
    &[
        r"ERROR task failed",
        r"g?make(?:\[\d+\])?: \*\*\* .*Error \d+$",
        r"npm (?:ERR!|error) (?:Test failed|Lifecycle script|code ELIFECYCLE)",
        r"ELIFECYCLE\s",
        r"error Command failed with exit code",
        r"error: Recipe `.*` failed",
        r"(?:BUILD|Build) FAIL(?:ED|URE)",
        r"ninja: build stopped",
    ],
);

/// A line by which a test runner reports that tests passed.
static TESTS_PASSED: Pattern = Pattern::new(
    LINE_START,
    &[r"ok\s", r"(?:PASS|OK)\b", r"test result: ok", r".*\b\d+ (?:passed|passing)\b"],
);

/// Says that a call was not understood, or had nothing to do.
static MALFORMED: Pattern = Pattern::words(&[
    r"command not found",
    r"sh: \d+: \S+: not found",
    r"Agent type \S+ not found",
    r"(?:unknown|unrecognized|invalid|illegal) (?:flag|option|argument|command|skill)",
    r"usage:",
    r"parse error near",
    r"syntax error near",
    r"no matches found",
    r"cd:.*no such file",
    r"InputValidationError",
    r"No changes to make",
    r"nothing to commit",
]);

/// Says that a check found no project of its own in the folder.
static NO_PROJECT: Pattern = Pattern::words(&[
    r"ENOENT.*package\.json",
    r"missing script",
    r"could not find `Cargo\.toml",
    r"go\.mod file not found",
    r"(?:does not contain|cannot find) main module",
    r"(?:directory|no tasks?\b.*) (?:not found|found|defined)",
    r"no (?:rule to make target|makefile found|Go files|tests ran|tests found)",
]);
/// A line by which a script tells that a command exited with 0.
static SUCCESS_ECHOED: Pattern =
    Pattern::new("(?i)", &[r"(?:^|[=: ])0$", r"\b(?:ok|pass(?:ed)?|success|succeeded)$"]);

static CONFLICT: Pattern =
    Pattern::new("(?m)^", &[r"CONFLICT \(", "Automatic merge failed", "error: could not apply"]);
static DENIED: Pattern = Pattern::words(&[
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "no space left",
]);
static INTERRUPTED: Pattern = Pattern::new(
    r"(?m)^",
    &[r"\[Request interrupted by user", r"Interrupted by user", r"aborted by user"],
);
static CANCELLED: Pattern = Pattern::new(
    r"^(?:<tool_use_error>)?",
    &["Sibling tool call errored", "Cancelled: parallel tool call"],
);
/// The words before the id of a command that goes on running.
static STILL_RUNNING: Pattern = Pattern::new(
    r"(?m)^",
    &[
        r"Command (?:running in|was manually|did not complete).*background.*ID: ",
        r"Process running with session ID ",
        r"Script running with cell ID ",
    ],
);
/// A line that a client puts before what a command printed.
static HEADER: Pattern = Pattern::new(
    "^",
    &[
        "Exit code",
        "Wall time",
        "Chunk ID",
        "Process exited",
        "Original token count",
        "Output:$",
        "Script (?:failed|completed|error:)$",
        r#"\{"chunk_id""#,
    ],
);
static ERROR_WORD: Pattern = Pattern::new(
    "(?i)",
    &[
        r"error\b",
        r"exception\b",
        r"\bfatal\b",
        r"\bfail",
        r"\brejected\b",
        r"\bdenied\b",
        r"\bnot found\b",
        "✗",
    ],
);

/// What a call returned, as plain lines.
pub(super) struct CallOutput(String);

/// The lines of an output that show a check to have failed.
pub(super) struct FailingLines<'a> {
    pub(super) of_tests: Vec<&'a str>,
    pub(super) of_compilers: Vec<&'a str>,
    pub(super) of_tasks: Vec<&'a str>,
}

impl<'a> FailingLines<'a> {
    /// All of them, with the most telling first.
    pub(super) fn all(&self) -> impl Iterator<Item = &'a str> {
        let (bare, named): (Vec<&str>, _) = self.of_tests.iter().partition(|line| line.len() < 8);
        [named, self.of_compilers.clone(), self.of_tasks.clone(), bare].into_iter().flatten()
    }
}

impl CallOutput {
    pub(super) fn new(text: &str) -> Self {
        let plain = anstream::adapter::strip_str(text).to_string();
        // A script of Codex prints each command's result as JSON.
        if plain.starts_with("Script ") {
            let lines = plain.replace(r#""output":""#, "\n").replace(r"\n", "\n");
            return Self(lines.replace(r"\t", "\t"));
        }
        Self(plain)
    }

    /// The lines that the command itself printed, but for empty ones.
    fn lines(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.lines().map(str::trim_end).filter(|line| !line.is_empty() && !HEADER.is_match(line))
    }

    pub(super) fn failing_lines(&self) -> FailingLines<'_> {
        let matching = |pattern: &Pattern| {
            self.lines().filter(|line| pattern.is_match(line)).take(MAX_LINES).collect()
        };
        FailingLines {
            of_tests: matching(&TEST_FAILURE),
            of_compilers: matching(&DIAGNOSTIC),
            of_tasks: matching(&TASK_FAILURE),
        }
    }

    /// Whether its last line is a test runner's report of a failure.
    pub(super) fn ends_in_test_failure(&self) -> bool {
        self.lines().next_back().is_some_and(|line| TEST_FAILURE.is_match(line))
    }

    pub(super) fn shows_passing_tests(&self) -> bool {
        self.lines().any(|line| TESTS_PASSED.is_match(line))
    }

    /// Whether it speaks of an error, after the last report of passing tests if it has one.
    pub(super) fn ends_with_error(&self) -> bool {
        let mut last = self.lines().rev().take_while(|line| !TESTS_PASSED.is_match(line));
        last.any(|line| ERROR_WORD.is_match(line))
    }

    pub(super) fn echoes_success(&self) -> bool {
        self.lines().any(|line| SUCCESS_ECHOED.is_match(line))
    }

    pub(super) fn says_no_project(&self) -> bool {
        self.lines().take(5).any(|line| NO_PROJECT.is_match(line))
    }

    /// The line that best says what went wrong: the first that speaks of an error, or else the last.
    pub(super) fn error_line(&self) -> Option<&str> {
        let line = self.lines().find(|line| ERROR_WORD.is_match(line));
        let line = line.or_else(|| self.lines().next_back())?;
        Some(line.trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>"))
    }

    pub(super) fn says_malformed(&self) -> bool {
        self.lines().take(5).any(|line| MALFORMED.is_match(line))
    }

    pub(super) fn says_conflict(&self) -> bool {
        CONFLICT.is_match(&self.0)
    }

    /// Whether it says that the system did not let a file be written.
    pub(super) fn says_denied(&self) -> bool {
        DENIED.is_match(&self.0)
    }

    pub(super) fn says_interrupted(&self) -> bool {
        INTERRUPTED.is_match(&self.0)
    }

    pub(super) fn says_cancelled(&self) -> bool {
        CANCELLED.is_match(&self.0)
    }

    /// The id under which the command goes on running, if it has not ended.
    pub(super) fn running_id(&self) -> Option<&str> {
        STILL_RUNNING.text_after(&self.0)?.split(|it: char| !it.is_ascii_alphanumeric()).next()
    }

    /// Whether it is Claude Code's report of a command in the background that has not ended.
    pub(super) fn says_running(&self) -> bool {
        self.0.contains("<status>running</status>")
    }

    /// Whether it is Claude Code's report of a command in the background that ended in failure.
    pub(super) fn says_failed(&self) -> bool {
        self.0.contains("<status>failed</status>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shows_failure(line: &str) -> bool {
        CallOutput::new(line).failing_lines().all().next().is_some()
    }

    #[test]
    fn each_runner_is_known_by_its_report_of_a_failure() {
        for line in [
            "[test] --- FAIL: TestParse (0.00s)",
            "FAIL\texample.com/app [build failed]",
            "\x1b[31mFAILED\x1b[0m tests/test_a.py::test_b - assert 1 == 2",
            "===== 2 failed, 10 passed in 0.31s =====",
            "1 error in 0.12s",
            "FAILED (failures=1)",
            "test result: FAILED. 3 passed; 1 failed; 0 ignored",
            "Tests:       1 failed, 4 passed, 5 total",
            "web:test:  Test Files  1 failed | 2 passed (3)",
            "  2 failing",
            "# fail 1",
            "12 examples, 1 failure",
            "5 runs, 9 assertions, 0 failures, 2 errors, 0 skips",
            "[ERROR] Tests run: 4, Failures: 1, Errors: 0, Skipped: 0",
            "Tests: 3, Assertions: 3, Failures: 1.",
            "Failed!  - Failed:     1, Passed:     2",
            "67% tests passed, 1 tests failed out of 3",
            "a.c:3:5: error: expected ';'",
            "a.py:3: error: Incompatible types",
            "a.py:1:8: F401 `os` imported but unused",
            "src/a.ts(3,5): error TS2322: no",
            "error[E0308]: mismatched types",
            "✖ 3 problems (1 error, 2 warnings)",
            "make: *** [Makefile:2: test] Error 1",
            "Script completed\nOutput:\n{\"exit_code\":0,\"output\":\"..F\\n1 failed in 0.1s\\n\"}",
        ] {
            assert!(shows_failure(line), "{line}");
        }
    }

    #[test]
    fn a_passing_report_is_no_failure() {
        for line in [
            "test result: ok. 3 passed; 0 failed; 0 ignored",
            "10 passed, 2 xfailed in 0.31s",
            "12 examples, 0 failures",
            "Tests run: 4, Failures: 0, Errors: 0",
            "100% tests passed, 0 tests failed out of 3",
            "--- PASS: TestFAILED (0.00s)",
            "    a_test.go:12: the request failed, as it should",
            "not ok 3 # TODO later",
            "# fail 0",
            "a.c:3:5: warning: unused variable",
            "✖ 2 problems (0 errors, 2 warnings)",
            "Found 2 errors (2 fixed, 0 remaining).",
            "0 issues.",
        ] {
            assert!(!shows_failure(line), "{line}");
        }
    }
}
