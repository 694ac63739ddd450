//! Runs a user's checks on one stage.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::spec::Check;
use super::{Finding, Status, rows};
use crate::checkout::{contained, create};
use crate::error::{Error, Result};
use crate::event::Digest;
use crate::fold::Seq;
use crate::review::evidence::{Evidence, Role};
use crate::review::plan::{Plan, Words};
use crate::review::survey::{Stage, is_named};
use crate::run::finish;
use crate::value::Datum;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// `*` stands for any run of characters but `/`.
fn is_match(pattern: &str, name: &str) -> bool {
    let is_part = |(pattern, mut name): (&str, &str)| {
        let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        let Some(inner) = name.strip_prefix(start).and_then(|it| it.strip_suffix(end)) else {
            return false;
        };
        name = inner;
        middle.split('*').all(|piece| name.split_once(piece).map(|it| name = it.1).is_some())
    };
    pattern.split('/').count() == name.split('/').count()
        && pattern.split('/').zip(name.split('/')).all(is_part)
}

impl Check {
    pub(in crate::review) fn is_of_file(&self, plan: &Plan, name: &str) -> bool {
        self.file.as_deref().is_some_and(|it| is_match(&plan.name_of(it), name))
    }

    /// Whether a call with this stack may not go unchecked.
    pub(in crate::review) fn must_see(&self, stack: &[String]) -> bool {
        !self.optional
            && (self.reads_rows() || self.command.is_some())
            && self.stage.as_ref().is_some_and(|it| is_named(it, stack))
    }

    /// One that names only a file is for the stage that wrote the file last.
    pub(super) fn is_for(
        &self,
        evidence: &Evidence<'_>,
        plan: &Plan,
        stage: &Stage,
    ) -> Result<bool> {
        if let Some(name) = &self.stage {
            return Ok(is_named(name, &stage.stack));
        }
        let written = evidence.last_written(stage.pipeline)?;
        Ok(stage
            .steps()
            .filter_map(|it| written.get(&it))
            .flatten()
            .any(|it| self.is_of_file(plan, it)))
    }
}

/// It changes with the checks, and with any file that their commands name.
pub(super) fn digest(checks: &[&Check], plan: &Plan) -> String {
    let words = checks
        .iter()
        .filter_map(|it| it.command.as_ref())
        .flat_map(|it| [&it.0].into_iter().chain(&it.1));
    let files = words.map(|word| plan.folder.join(word)).filter(|path| path.is_file());
    let files: Vec<_> =
        files.map(|path| Digest::of(&std::fs::read(path).unwrap_or_default()).key()).collect();
    format!("{:016x}", Digest::of(serde_json::json!([checks, files]).to_string().as_bytes()).key())
}

/// `steps` are `root` and all that ran inside it.
pub(super) fn run(
    evidence: &Evidence<'_>,
    plan: &Plan,
    check: &Check,
    root: Seq,
    steps: &[Seq],
) -> Result<Vec<Finding>> {
    let problem = |status, detail: String| Finding {
        rule: format!("the check of {}", check.subject()),
        status,
        detail,
    };
    let mut subjects = Vec::new();
    match (&check.file, evidence.result(root)?) {
        (Some(_), _) => {
            for file in evidence
                .files(steps, Role::Wrote)?
                .into_iter()
                .filter(|it| check.is_of_file(plan, &it.name))
            {
                subjects.push((evidence.datum(&file)?, Some(file.name)));
            }
        }
        (None, Some(result)) => subjects.push((evidence.datum(&result)?, None)),
        (None, None) => subjects.push((Datum::Null, None)),
    }
    let mut findings = Vec::new();
    if let (Some(file), true, false) = (&check.file, subjects.is_empty(), check.optional) {
        findings.push(problem(Status::Failed, format!("it did not write {file}")));
    }
    let details = evidence.step(root)?;
    let mut arguments = details.data["inputs"].as_array().into_iter().flatten();
    let kept = arguments
        .find(|it| it["name"].as_str() == check.keeps_rows.as_deref() && it["type"] != "str");
    for (whole, file) in subjects {
        let Some(data) = whole.at(&check.at) else {
            let status = if matches!(whole, Datum::Unreadable(_)) {
                Status::Unknown
            } else {
                Status::Failed
            };
            findings.push(problem(status, format!("there is nothing at `{}`", check.at)));
            continue;
        };
        let first = findings.len();
        // A command can still read a file that is only not text.
        if let Datum::Unreadable(what) = &data
            && (file.is_none() || **what != *Datum::BYTES)
        {
            findings.push(problem(Status::Unknown, format!("{what} cannot be read")));
            continue;
        }
        if check.reads_rows() {
            let is_csv = file.is_some() && matches!(whole, Datum::Table(_));
            findings.extend(rows::hold(
                check,
                &data,
                is_csv,
                kept.and_then(|it| it["shape"][0].as_u64()),
            ));
        }
        if let Some(words) = &check.command {
            let limit = check.timeout.map_or(DEFAULT_TIMEOUT, |it| it.0);
            findings.push(command(evidence, plan, words, limit, &data, (root, steps))?);
        }
        let places: Vec<_> = file
            .iter()
            .chain([&check.at])
            .filter(|it| !it.is_empty())
            .map(String::as_str)
            .collect();
        for finding in findings[first..].iter_mut().filter(|_| !places.is_empty()) {
            finding.rule = format!("in {}, {}", places.join(" at "), finding.rule);
        }
    }
    Ok(findings)
}

/// What a check's command reads on its standard input.
#[derive(Serialize)]
struct Input<'a> {
    stage: &'a str,
    value: &'a Datum,
    /// The result of each stage that this one used.
    upstream: BTreeMap<&'a str, Datum>,
    /// For each file that the stage read or wrote, the path of a copy.
    files: BTreeMap<String, String>,
}

fn command(
    evidence: &Evidence<'_>,
    plan: &Plan,
    words: &Words,
    limit: Duration,
    value: &Datum,
    (root, steps): (Seq, &[Seq]),
) -> Result<Finding> {
    let graph = evidence.journal.graph();
    let folder =
        tempfile::tempdir().map_err(|cause| Error::io("write in", &std::env::temp_dir(), cause))?;
    let mut input =
        Input { stage: graph.name(root), value, upstream: BTreeMap::new(), files: BTreeMap::new() };
    for step in evidence.survey.inputs(graph, steps, false) {
        if let Some(result) = evidence.result(step)? {
            input.upstream.insert(graph.name(step), evidence.datum(&result)?);
        }
    }
    let files = [evidence.files(steps, Role::Read)?, evidence.files(steps, Role::Wrote)?].concat();
    for (number, file) in files.into_iter().enumerate() {
        if let Some(bytes) = file.item.map(|it| evidence.journal.bytes(&it)).transpose()?.flatten()
        {
            let copy = folder.path().join(number.to_string()).join(contained(file.name.as_ref()));
            create(&copy, &bytes)?;
            input.files.insert(file.name, copy.to_string_lossy().into());
        }
    }
    let input = serde_json::to_vec(&input).unwrap_or_default();
    // Any exit but 0 and 1 says that the check itself is broken, which is no fault of the stage.
    let (status, detail) = match finish(words.command(&plan.folder), &input, limit) {
        Err(cause) => (Status::Unknown, cause.to_string()),
        Ok(done) => {
            let said = [&done.stdout, &done.stderr]
                .into_iter()
                .find_map(|it| it.lines().rfind(|it| !it.trim().is_empty()));
            let said =
                said.unwrap_or_default().split_whitespace().take(200).collect::<Vec<_>>().join(" ");
            match done.status.code() {
                Some(0) => (Status::Passed, String::new()),
                Some(1) => (Status::Failed, said),
                _ => (Status::Unknown, format!("it ended with {}: {said}", done.status)),
            }
        }
    };
    Ok(Finding {
        rule: format!("`{}`", [std::slice::from_ref(&words.0), &words.1].concat().join(" ")),
        status,
        detail,
    })
}

#[cfg(test)]
mod tests {
    use super::is_match;

    #[test]
    fn a_star_stands_for_part_of_one_name() {
        let names = ["out/a-1.csv", "out/a.csv", "out/x/a-1.csv", "out/a-1.csv.gz"];
        let matches = |pattern| names.map(|name| u8::from(is_match(pattern, name)));
        assert_eq!(matches("out/*.csv"), [1, 1, 0, 0]);
        assert_eq!(matches("*/a*-*.csv*"), [1, 0, 0, 1]);
        assert_eq!(matches("out/a.*.csv"), [0; 4]);
    }
}
