//! Runs one of the user's checks on one stage.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::time::Duration;

use serde::Serialize;

use super::findings::{CheckStatus, Finding};
use super::matching::checks_file;
use super::rows::{BrokenRule, RowFindings, check_rows, why_no_rows};
use super::trace::Symptom;
use crate::checkout::{without_root, write_new_file};
use crate::error::{Error, Result};
use crate::event::Digest;
use crate::fold::Seq;
use crate::review::evidence::Evidence;
use crate::review::plan::{Check, CommandLine, Plan, Timeout};
use crate::run::{ProgramOutput, run_to_completion};
use crate::value::Datum;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// How much of a command's last line is kept as its finding.
const MAX_FINDING_WORDS: usize = 200;

/// A digest that changes with `checks`, and with any file that their commands name.
///
/// It is of the JSON `[checks, [key of each file]]`. Logs hold it, so a change to that text makes
/// every check run again.
pub(super) fn digest_of_checks(checks: &[&Check], plan: &Plan) -> String {
    let words =
        checks.iter().filter_map(|check| check.command.as_ref()).flat_map(CommandLine::words);
    let files = words.map(|word| plan.folder.join(word)).filter(|path| path.is_file());
    let digests = files.map(|path| File::open(path).and_then(Digest::of_stream));
    let file_keys: Vec<_> = digests.map(|digest| digest.unwrap_or(Digest::of(b"")).key()).collect();
    format!(
        "{:016x}",
        Digest::of(serde_json::json!([checks, file_keys]).to_string().as_bytes()).key()
    )
}

/// One declared check, on one call.
pub(super) struct DeclaredCheck<'a> {
    pub(super) evidence: &'a Evidence<'a>,
    pub(super) plan: &'a Plan,
    pub(super) check: &'a Check,
    pub(super) root: Seq,
    /// `root`, and all that ran inside it.
    pub(super) steps: &'a [Seq],
}

/// What declared checks found of one call.
#[derive(Default)]
pub(super) struct DeclaredFindings {
    pub(super) findings: Vec<Finding>,
    /// The failures that can be followed back through the data.
    pub(super) symptoms: Vec<Symptom>,
}

impl DeclaredFindings {
    pub(super) fn extend(&mut self, more: Self) {
        self.findings.extend(more.findings);
        self.symptoms.extend(more.symptoms);
    }
}

/// What a check's command reads on its standard input.
#[derive(Serialize)]
struct CommandInput<'a> {
    stage: &'a str,
    value: &'a Datum,
    /// The result of each stage that this one used.
    upstream: BTreeMap<&'a str, Datum>,
    /// For each file that the stage read or wrote, the path of a copy.
    files: BTreeMap<String, String>,
}

impl DeclaredCheck<'_> {
    /// Checks the call's result, or each file of the check that the call wrote.
    pub(super) fn run(&self) -> Result<DeclaredFindings> {
        let Self { evidence, plan, check, .. } = *self;
        let Some(pattern) = &check.file else {
            return self.check_value(&evidence.value(self.root, &check.at)?, None);
        };
        let mut files = evidence.files_written(self.steps)?;
        files.retain(|file| checks_file(check, plan, &file.name));
        if files.is_empty() && !check.optional {
            return Ok(
                self.of_whole_check(CheckStatus::Failed, format!("it did not write {pattern}"))
            );
        }
        let mut found = DeclaredFindings::default();
        for file in files {
            found.extend(self.check_value(&evidence.datum(&file)?, Some(&file.name))?);
        }
        Ok(found)
    }

    /// One finding, which is about no single rule.
    fn of_whole_check(&self, status: CheckStatus, detail: String) -> DeclaredFindings {
        let finding =
            Finding { rule: format!("the check of {}", self.check.subject()), status, detail };
        DeclaredFindings { findings: vec![finding], symptoms: Vec::new() }
    }

    /// Checks `whole`, which is the content of `file` if there is one, and otherwise the result.
    fn check_value(&self, whole: &Datum, file: Option<&str>) -> Result<DeclaredFindings> {
        let check = self.check;
        let Some(value) = whole.at(&check.at) else {
            let status = if matches!(whole, Datum::Unreadable(_)) {
                CheckStatus::Unknown
            } else {
                CheckStatus::Failed
            };
            return Ok(self.of_whole_check(status, format!("there is nothing at `{}`", check.at)));
        };
        // A command can still read a file that is only not text.
        if let Datum::Unreadable(what) = &value
            && (file.is_none() || !value.is_binary_file())
        {
            return Ok(self.of_whole_check(CheckStatus::Unknown, format!("{what} cannot be read")));
        }
        let RowFindings { mut findings, mut broken } =
            match file.and_then(|file| why_no_rows(file, whole)) {
                _ if !check.has_row_rules() => RowFindings::default(),
                Some(detail) => {
                    let finding =
                        Finding { rule: "its rows".into(), status: CheckStatus::Unknown, detail };
                    RowFindings { findings: vec![finding], broken: Vec::new() }
                }
                None => {
                    let is_csv =
                        file.is_some_and(Datum::is_delimited) && matches!(whole, Datum::Table(_));
                    check_rows(check, &value, is_csv, self.rows_of_kept_argument()?)
                }
            };
        if let Some(command) = &check.command {
            let finding = self.run_command(command, &value)?;
            // A command on a stage may compare it with its inputs, and so says nothing of those.
            broken.extend(
                (finding.status == CheckStatus::Failed && file.is_some())
                    .then_some(BrokenRule::Command),
            );
            findings.push(finding);
        }
        let location: Vec<_> =
            file.into_iter().chain([check.at.as_str()]).filter(|part| !part.is_empty()).collect();
        if !location.is_empty() {
            for finding in &mut findings {
                finding.rule = format!("in {}, {}", location.join(" at "), finding.rule);
            }
        }
        let table = (!broken.is_empty()).then(|| value.table()).flatten();
        let symptom = |rule| Some(Symptom::of(rule, table.clone()?, file.is_some()));
        // The count of a text is of its lines, and that of a map of its keys. Those are no rows.
        let has_rows = matches!(value, Datum::Table(_) | Datum::List(_));
        broken.retain(|rule| {
            has_rows || !matches!(rule, BrokenRule::Rows(_) | BrokenRule::KeepsRows(_))
        });
        Ok(DeclaredFindings {
            findings,
            symptoms: broken.into_iter().filter_map(symptom).collect(),
        })
    }

    /// The length of the argument that `keeps_rows` names, or for a statement, of that variable as
    /// the statement found it.
    fn rows_of_kept_argument(&self) -> Result<Option<u64>> {
        let Some(name) = &self.check.keeps_rows else { return Ok(None) };
        let details = self.evidence.step(self.root)?;
        let mut arguments =
            details.list("inputs").iter().filter(|argument| argument["type"] != "str");
        if let Some(argument) = arguments.find(|argument| argument["name"] == **name) {
            return Ok(argument["shape"][0].as_u64());
        }
        let variables = self.evidence.dataflow.inputs(self.root)?.values;
        Ok(variables
            .iter()
            .find(|it| details.is_statement && it.name == *name)
            .and_then(|it| it.rows()))
    }

    fn run_command(&self, command: &CommandLine, value: &Datum) -> Result<Finding> {
        let Self { evidence, steps, .. } = *self;
        let graph = evidence.journal.graph();
        let folder = tempfile::tempdir()
            .map_err(|cause| Error::io("write in", &std::env::temp_dir(), cause))?;
        let mut input = CommandInput {
            stage: graph.name(self.root),
            value,
            upstream: BTreeMap::new(),
            files: BTreeMap::new(),
        };
        for step in evidence.survey.inputs(graph, steps) {
            if let Some(result) = evidence.result(step)? {
                input.upstream.insert(graph.name(step), evidence.datum(&result)?);
            }
        }
        let files = evidence.files_read(steps)?.into_iter().chain(evidence.files_written(steps)?);
        for (number, file) in files.enumerate() {
            let Some(item) = file.item else { continue };
            let Some(bytes) = evidence.journal.bytes(&item)? else { continue };
            let copy =
                folder.path().join(number.to_string()).join(without_root(file.name.as_ref()));
            write_new_file(&copy, &bytes)?;
            input.files.insert(file.name, copy.to_string_lossy().into());
        }
        let input = serde_json::to_vec(&input).map_err(Error::encoding)?;
        let time_limit = self.check.timeout.map_or(DEFAULT_TIMEOUT, Timeout::duration);
        let finished = run_to_completion(command.to_process(&self.plan.folder), &input, time_limit);
        Ok(finding_of_command(command, finished))
    }
}

/// Exit code 0 passes and 1 fails. Any other end says that the check itself is broken, which is no
/// fault of the stage.
fn finding_of_command(command: &CommandLine, finished: io::Result<ProgramOutput>) -> Finding {
    let (status, detail) = match finished {
        Err(cause) => (CheckStatus::Unknown, cause.to_string()),
        Ok(ProgramOutput { status, stdout, stderr, .. }) => {
            let last_line =
                stderr.lines().chain(stdout.lines()).rfind(|line| !line.trim().is_empty());
            let words: Vec<_> =
                last_line.unwrap_or_default().split_whitespace().take(MAX_FINDING_WORDS).collect();
            match status.code() {
                Some(0) => (CheckStatus::Passed, String::new()),
                Some(1) => (CheckStatus::Failed, words.join(" ")),
                _ => (CheckStatus::Unknown, format!("it ended with {status}: {}", words.join(" "))),
            }
        }
    };
    Finding { rule: format!("`{}`", command.words().collect::<Vec<_>>().join(" ")), status, detail }
}
