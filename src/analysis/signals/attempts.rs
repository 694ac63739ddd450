//! Works out what one call tried to do, and how that went.

use super::answer::{CheckKind, ExpectedReason, QUOTE_WIDTH};
use super::command_line::{CommandLine, ShellState};
use super::extent::language_of_report;
use super::output::{CallOutput, FailingLines};
use super::programs::{Check, Purpose};
use super::steps::{RecordedStep, StepReader};
use crate::error::Result;
use crate::event::{ContentId, Effects, Outcome};
use crate::shell::{ShellParser, is_among};
use crate::text::one_line;

/// The tools that report on a command which is still running.
const POLLING_TOOLS: [&str; 4] = ["TaskOutput", "BashOutput", "write_stdin", "wait"];
/// The tools by which an agent keeps its own affairs in order, and which do none of the work.
const BOOKKEEPING_TOOLS: &str = "KillShell TaskCreate TaskGet TaskList TaskStop TaskUpdate";
/// The commands that can end a merge conflict.
const ENDS_CONFLICT: [&str; 6] =
    ["git cherry-pick", "git commit", "git merge", "git rebase", "git reset", "git stash"];

/// What a call tried to do. A failure is resolved by a later success with the same goal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Goal {
    /// To run a program, such as `git push`.
    Program(String),
    /// To change the file of this name.
    File(String),
    /// To use this tool, or to take the step of this name.
    Named(String),
    /// To run the very command that has this id, whose text is not there.
    Input(ContentId),
    /// To finish a merge that stopped at a conflict.
    Merge,
    /// To get an answer from the model.
    ModelAnswer,
    /// To get on with the work in any way.
    Progress,
}

/// What one call tried, and how that went.
#[derive(Default)]
pub(super) struct Attempt {
    /// Its command, or the names of its files.
    pub(super) about: Option<String>,
    pub(super) reached: Vec<Goal>,
    pub(super) passed: Vec<Check>,
    /// The checks that it started, and of which it shows no result.
    pub(super) undecided: Vec<Check>,
    pub(super) failure: Option<Failure>,
    /// The line of its output that shows the failure.
    pub(super) error: Option<String>,
    pub(super) stash_end: Option<StashEnd>,
}

/// What became of the changes that `git stash` put aside.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StashEnd {
    Restored,
    /// The work went on without them.
    LeftBehind,
}

/// How a call failed.
pub(super) enum Failure {
    Expected(ExpectedReason),
    Missed(Goal),
    Check(CheckFailure),
}

/// A test, a linter or a build that failed.
pub(super) struct CheckFailure {
    /// The checks of its command line that may be the one that failed. Never empty.
    pub(super) suspects: Vec<Check>,
    /// Its command and the lines that say what failed. `None` if they name nothing in particular.
    pub(super) mentions: Option<String>,
    pub(super) reported_success: bool,
}

/// Reads the calls of a session in order.
#[derive(Default)]
pub(super) struct AttemptReader {
    parser: ShellParser,
    /// The commands that are still running, by the id that the client gave each.
    running: foldhash::HashMap<String, CommandLine>,
    is_stashed: bool,
}

impl AttemptReader {
    pub(super) fn read(
        &mut self,
        call: &RecordedStep,
        reader: &mut StepReader<'_>,
    ) -> Result<Attempt> {
        let graph = reader.graph;
        if graph.is_refused(call.seq) {
            return Ok(Attempt::expected(ExpectedReason::Stopped));
        }
        let has_failed = graph.has_failed(call.seq);
        let line = self.command_line_of(call, reader)?;
        let is_success = graph.outcome(call.seq) == Some(Outcome::Succeeded);
        let may_hide_failure = |line: &CommandLine| !is_success || line.checks().next().is_some();
        let needs_output = has_failed || line.as_ref().is_some_and(may_hide_failure);
        let output = if needs_output { reader.text(call)? } else { None };
        let output = CallOutput::new(&output.unwrap_or_default());
        let mut attempt = match line {
            _ if has_failed && output.says_cancelled() => {
                Attempt::expected(ExpectedReason::Cancelled)
            }
            _ if needs_output && output.says_interrupted() => {
                Attempt::expected(ExpectedReason::Stopped)
            }
            Some(line) if output.running_id().is_some() || output.says_running() => {
                let undecided = line.checks().cloned().collect();
                self.running.extend(output.running_id().map(|id| (id.to_owned(), line)));
                Attempt { undecided, ..Attempt::default() }
            }
            Some(line) => {
                let ended = EndedCommand {
                    line: &line,
                    output: &output,
                    has_failed: has_failed || output.says_failed(),
                    is_success: is_success && !output.says_failed(),
                    exit_code: call.exit_code,
                };
                let stash_end = line.restores_stash.then_some(StashEnd::Restored);
                Attempt { stash_end, ..ended.attempt() }
            }
            None => {
                let mut attempt = attempt_of_tool(call, &output, reader)?;
                if self.is_stashed && attempt.reached.iter().any(|it| matches!(it, Goal::File(_))) {
                    self.is_stashed = false;
                    attempt.stash_end = Some(StashEnd::LeftBehind);
                }
                attempt
            }
        };
        let error = attempt.error.as_deref().or_else(|| output.error_line());
        attempt.error = error.map(|line| one_line(line, QUOTE_WIDTH));
        Ok(attempt)
    }

    /// The command line that `call` runs, or else the running one that it reports on.
    fn command_line_of(
        &mut self,
        call: &RecordedStep,
        reader: &mut StepReader<'_>,
    ) -> Result<Option<CommandLine>> {
        let tool = call.tool.as_str();
        if POLLING_TOOLS.contains(&tool) {
            let input = reader.input(call)?.unwrap_or_default();
            let input: serde_json::Value = serde_json::from_str(&input).unwrap_or_default();
            let fields = ["task_id", "bash_id", "session_id", "cell_id"];
            let id = fields.iter().find_map(|field| input.get(field)).map(ToString::to_string);
            return Ok(id.and_then(|id| self.running.get(id.trim_matches('"'))).cloned());
        }
        if !Effects::of_tool(tool).runs_commands() {
            return Ok(None);
        }
        let Some(input) = reader.input(call)? else { return Ok(None) };
        let start = ShellState { folder: call.folder.clone(), is_stashed: self.is_stashed };
        let line = CommandLine::of_call(&mut self.parser, tool, &input, &start);
        self.is_stashed = line.as_ref().map_or(self.is_stashed, |line| line.state.is_stashed);
        Ok(line)
    }
}

impl Attempt {
    fn expected(reason: ExpectedReason) -> Self {
        Self { failure: Some(Failure::Expected(reason)), ..Self::default() }
    }
}

/// The attempt of a call that runs no command, or none whose text is there.
fn attempt_of_tool(
    call: &RecordedStep,
    output: &CallOutput,
    reader: &mut StepReader<'_>,
) -> Result<Attempt> {
    let (tool, effects) = (reader.graph.name(call.seq), Effects::of_tool(&call.tool));
    let files = if effects.changes_named_files() { reader.file_names(call)? } else { Vec::new() };
    let mut goals: Vec<_> = files.iter().cloned().map(Goal::File).collect();
    goals.push(match call.input {
        Some(input) if effects.runs_commands() => Goal::Input(input.id),
        _ => Goal::Named(tool.to_owned()),
    });
    let about = (!files.is_empty()).then(|| files.join(", "));
    if !reader.graph.has_failed(call.seq) {
        return Ok(Attempt { about, reached: goals, ..Attempt::default() });
    }
    let failure = match effects.names().all(|effect| effect == "network") {
        true => Failure::Expected(ExpectedReason::Lookup),
        false if output.says_malformed() || is_among(BOOKKEEPING_TOOLS, &call.tool) => {
            Failure::Missed(Goal::Progress)
        }
        false => Failure::Missed(goals.swap_remove(0)),
    };
    Ok(Attempt { about, failure: Some(failure), ..Attempt::default() })
}

/// A command line that has ended.
struct EndedCommand<'a> {
    line: &'a CommandLine,
    output: &'a CallOutput,
    /// What the client says of it. With neither, the client does not say.
    has_failed: bool,
    is_success: bool,
    exit_code: Option<f64>,
}

impl EndedCommand<'_> {
    fn attempt(&self) -> Attempt {
        let mut attempt = Attempt { about: Some(self.line.text.clone()), ..Attempt::default() };
        let checks: Vec<_> = self.line.checks().cloned().collect();
        let lines = self.output.failing_lines();
        let suspects = self.suspects(&checks, &lines);
        if let Some(first) = suspects.first() {
            attempt.passed = checks.iter().take_while(|check| *check != first).cloned().collect();
            attempt.error = lines.all().next().map(str::to_owned);
            let named = [&lines.of_tests[..], &lines.of_compilers].concat();
            // Tests that could not be built have not failed one by one.
            let was_not_built = first.kind == CheckKind::Test && !lines.of_compilers.is_empty();
            attempt.failure = Some(Failure::Check(CheckFailure {
                mentions: (!named.is_empty() && !was_not_built)
                    .then(|| self.line.text.clone() + &named.join("\n")),
                suspects: suspects.into_iter().map(|it| self.as_reported(it, &named)).collect(),
                reported_success: !self.has_failed,
            }));
            return attempt;
        }
        let programs = self.line.actions().map(|name| Goal::Program(name.to_owned()));
        if !self.has_failed {
            let ends_conflict = self.line.actions().any(|name| ENDS_CONFLICT.contains(&name));
            let files = self.line.written.iter().cloned().map(Goal::File);
            let reached = programs.chain(files).chain(ends_conflict.then_some(Goal::Merge));
            // A pipe also hides that the check was never started.
            let has_run = !self.is_malformed() || self.output.shows_passing_tests();
            let passed = if has_run { checks } else { Vec::new() };
            let (undecided, passed) = passed.into_iter().partition(|it| self.hides_result_of(it));
            return Attempt { reached: reached.collect(), passed, undecided, ..attempt };
        }
        // In `a && b`, the work is done once `b` has worked, whichever of them failed.
        attempt.failure = Some(match programs.last() {
            _ if self.is_malformed() || self.line.purposes.contains(&Purpose::Experiment) => {
                Failure::Missed(Goal::Progress)
            }
            Some(_) if self.output.says_conflict() => Failure::Missed(Goal::Merge),
            Some(goal) => Failure::Missed(goal),
            None => match self.line.written.last() {
                Some(file) if self.output.says_denied() => {
                    Failure::Missed(Goal::File(file.clone()))
                }
                _ => Failure::Expected(ExpectedReason::Lookup),
            },
        });
        if self.is_search_without_match() || self.output.shows_passing_tests() {
            attempt.passed = checks.into_iter().filter(|it| !self.hides_result_of(it)).collect();
        }
        attempt
    }

    /// A check that failed, with what its output and the `failing_lines` of that add to its extent.
    fn as_reported(&self, mut check: Check, failing_lines: &[&str]) -> Check {
        let extent = &mut check.extent;
        extent.language = extent.language.or_else(|| language_of_report(&failing_lines.join("\n")));
        // The wrong runner or the wrong folder is mended by running the right one.
        if failing_lines.is_empty() && self.output.says_no_project() {
            (extent.language, extent.folder) = (None, None);
        }
        check
    }

    /// Whether neither the output nor the exit code of `check` is seen.
    fn hides_result_of(&self, check: &Check) -> bool {
        let hidden = self.line.hidden.iter().find(|hidden| hidden.check == *check);
        hidden.is_some_and(|hidden| !(hidden.may_be_echoed && self.output.echoes_success()))
    }

    fn is_malformed(&self) -> bool {
        self.exit_code == Some(127.0) || self.output.says_malformed()
    }

    /// Whether its exit code is that of a last command which only looks, as in `make | grep error`.
    fn is_search_without_match(&self) -> bool {
        self.line.purposes.last() == Some(&Purpose::Lookup) && self.output.error_line().is_none()
    }

    /// Those of `checks` that may have failed. Empty if none did.
    fn suspects(&self, checks: &[Check], lines: &FailingLines<'_>) -> Vec<Check> {
        let is_exit_code_of_check =
            matches!(self.line.purposes.last(), Some(Purpose::Check(_))) && checks.len() == 1;
        if self.is_success && is_exit_code_of_check && !self.output.ends_in_test_failure() {
            return Vec::new();
        }
        let of_kind = |is_test: bool| -> Vec<_> {
            let wanted = checks.iter().filter(|check| (check.kind == CheckKind::Test) == is_test);
            Some(wanted.cloned().collect::<Vec<_>>())
                .filter(|found| !found.is_empty())
                .unwrap_or_else(|| checks.to_vec())
        };
        let may_be_another_command = self.is_malformed()
            || self.is_search_without_match()
            || self.line.ends_with_action()
            || (self.line.ends_with_search && !self.output.ends_with_error());
        match lines {
            _ if !lines.of_tests.is_empty() => of_kind(true),
            _ if !lines.of_compilers.is_empty() => of_kind(false),
            _ if !lines.of_tasks.is_empty() => checks.to_vec(),
            _ if self.has_failed && !may_be_another_command => checks.to_vec(),
            _ => Vec::new(),
        }
    }
}
