//! A job as a user declares it, under `[[job]]`.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::check::{Bounds, Check};
use super::values::CommandLine;
use crate::error::{Error, Result, excerpt, nearest};
use crate::event::{Command, Target};
use crate::value::Datum;

/// `{item}`, or a path into it, such as `{item.id}`.
static PLACEHOLDER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\{item(?:\.([^{}]+))?\}").ok());

/// A Python command that a drive runs, with what it needs and how it is checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::review) struct Job {
    pub(in crate::review) name: String,
    /// What follows `python`.
    run: CommandLine,
    /// The jobs that must be trusted before it starts.
    #[serde(default)]
    pub(in crate::review) needs: Vec<String>,
    /// What it is to do, for its reviewer and its author.
    pub(in crate::review) task: Option<String>,
    /// Whether an agent writes the script, if it is not there.
    #[serde(default)]
    pub(in crate::review) author: bool,
    #[serde(default)]
    pub(in crate::review) boundaries: Vec<String>,
    #[serde(default, rename = "check")]
    pub(in crate::review) checks: Vec<Check>,
    /// A list, for each item of which it runs once.
    pub(in crate::review) for_each: Option<FilePart>,
    pub(in crate::review) when: Option<Condition>,
}

/// A part of a file that an earlier job wrote.
#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "a table such as { file = 'items.json', at = 'items' }")]
pub(in crate::review) struct FilePart {
    pub(in crate::review) file: String,
    /// Keys joined by dots. Empty for the whole file.
    #[serde(default)]
    pub(in crate::review) at: String,
}

/// What a value that an earlier job wrote has to be, for a job to run.
#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { file = 'score.json', at = 'score', min = 0.5 }"
)]
pub(in crate::review) struct Condition {
    file: String,
    #[serde(default)]
    at: String,
    min: Option<f64>,
    max: Option<f64>,
    equals: Option<Datum>,
}

fn has_placeholder(text: &str) -> bool {
    PLACEHOLDER.as_ref().is_some_and(|placeholder| placeholder.is_match(text))
}

/// `template` with each placeholder replaced by that part of `item`.
fn fill_placeholders(template: &str, item: Option<&Datum>) -> Result<String> {
    let mut filled = String::new();
    let mut copied_to = 0;
    for captures in PLACEHOLDER.iter().flat_map(|placeholder| placeholder.captures_iter(template)) {
        let whole = captures.get_match();
        let path = captures.get(1).map_or("", |path| path.as_str());
        let Some(part) = item.and_then(|item| item.at(path)) else {
            let item = excerpt(&item.map(Datum::spelt).unwrap_or_default());
            return Err(Error::refused(format!("an item has no `{path}`: {item}")));
        };
        filled.extend([&template[copied_to..whole.start()], &part.spelt()]);
        copied_to = whole.end();
    }
    Ok(filled + &template[copied_to..])
}

impl Condition {
    /// Where its value is, for this item of a job that fans out.
    pub(in crate::review) fn subject(&self, item: Option<&Datum>) -> Result<FilePart> {
        Ok(FilePart {
            file: fill_placeholders(&self.file, item)?,
            at: fill_placeholders(&self.at, item)?,
        })
    }

    /// Why `value` does not meet it, if it does not. With no bounds and no `equals`, it is met by
    /// anything that Python calls true.
    pub(in crate::review) fn why_unmet(&self, value: &Datum) -> Result<Option<String>> {
        let name = if self.at.is_empty() { &self.file } else { &self.at };
        let shown = excerpt(&value.to_string());
        let unmet =
            |wanted: &dyn std::fmt::Display| Some(format!("`{name}` is {shown}, and not {wanted}"));
        let number = value.as_f64();
        if let Some(wanted) = &self.equals
            && wanted != value
            && (number.is_none() || wanted.as_f64() != number)
        {
            return Ok(unmet(wanted));
        }
        if self.min.or(self.max).is_some() {
            let number = number.ok_or_else(|| {
                Error::refused(format!("`{name}` is {shown}, which is no number"))
            })?;
            let bounds = Bounds { min: self.min, max: self.max };
            return Ok(if bounds.contains(number) { None } else { unmet(&bounds) });
        }
        let is_false = number == Some(0.0)
            || value.len() == Some(0)
            || matches!(value, Datum::Null | Datum::Bool(false));
        Ok(if self.equals.is_none() && is_false { unmet(&true) } else { None })
    }
}

impl Job {
    /// The script or module that it runs.
    pub(in crate::review) fn target(&self) -> Target {
        match (self.run.program.as_str(), self.run.args.first()) {
            ("-m", Some(module)) => Target::Module(module.clone()),
            (script, _) => Target::Script(script.into()),
        }
    }

    /// Its arguments, with their placeholders.
    fn arg_templates(&self) -> &[String] {
        match self.target() {
            Target::Module(_) => &self.run.args[1..],
            Target::Script(_) | Target::Program(_) => &self.run.args,
        }
    }

    /// Its arguments, for this item if it fans out.
    pub(in crate::review) fn args(&self, item: Option<&Datum>) -> Result<Vec<String>> {
        self.arg_templates().iter().map(|template| fill_placeholders(template, item)).collect()
    }

    /// Whether `command` is what this job runs, for some item.
    pub(super) fn could_run(&self, command: &Command) -> bool {
        let templates = self.arg_templates();
        let fits = |(template, arg): (&String, &String)| {
            let fixed: Vec<_> =
                PLACEHOLDER.iter().flat_map(|placeholder| placeholder.split(template)).collect();
            match fixed[..] {
                [start, .., end] => arg.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
                _ => template == arg,
            }
        };
        self.target() == command.target
            && templates.len() == command.args.len()
            && templates.iter().zip(&command.args).all(fits)
    }

    /// What is wrong with this job among `jobs`, as the end of a sentence about it.
    fn problem(&self, jobs: &[Self]) -> Option<String> {
        let names = || jobs.iter().map(|job| job.name.as_str());
        if let Some(unknown) = self.needs.iter().find(|needed| names().all(|name| name != *needed))
        {
            let suggestion =
                nearest(unknown, names()).map(|name| format!("; did you mean {name}?"));
            return Some(format!(
                "needs {unknown}, which is no job{}",
                suggestion.unwrap_or_default()
            ));
        }
        let runs_the_same = |job: &&Self| {
            job.target() == self.target()
                && job.arg_templates() == self.arg_templates()
                && job.for_each == self.for_each
        };
        let has_item_in_args = self.arg_templates().iter().any(|arg| has_placeholder(arg));
        let has_item_in_condition =
            self.when.as_ref().is_some_and(|when| has_placeholder(&when.file));
        let problem = if names().filter(|name| *name == self.name).count() > 1 {
            "is listed twice"
        } else if jobs.iter().filter(runs_the_same).count() > 1 {
            "has the same `run` as another"
        } else if ["python", "python3"].contains(&self.run.program.as_str()) {
            "starts its `run` with python: give only what follows that"
        } else if has_placeholder(&self.run.program) {
            "has {item} in its script's name, and it can stand only in arguments"
        } else if self.for_each.is_some() && !has_item_in_args {
            "has `for_each`, but no {item} in its `run`"
        } else if self.for_each.is_none() && (has_item_in_args || has_item_in_condition) {
            "has {item}, but no `for_each`"
        } else if self.needs.is_empty() && (self.for_each.is_some() || self.when.is_some()) {
            "reads an earlier job's output, so it `needs` that job"
        } else if self.author && (self.task.is_none() || matches!(self.target(), Target::Module(_)))
        {
            "has `author`, which needs a `task` and a script"
        } else {
            return None;
        };
        Some(problem.into())
    }
}

/// Refuses the first job that is wrongly declared.
pub(super) fn validate_jobs(jobs: &[Job]) -> Result<()> {
    if let Some(index) = jobs.iter().position(|job| job.name.trim().is_empty()) {
        return Err(Error::refused(format!("job number {} has no name", index + 1)));
    }
    match jobs.iter().find_map(|job| Some((&job.name, job.problem(jobs)?))) {
        Some((name, problem)) => Err(Error::refused(format!("the job {name} {problem}"))),
        None => Ok(()),
    }
}

/// Puts each job after those that it needs, and otherwise keeps their order.
pub(super) fn sort_jobs(jobs: &mut [Job]) -> Result<()> {
    for placed in 0..jobs.len() {
        let (sorted, rest) = jobs.split_at(placed);
        let is_ready = |job: &Job| {
            job.needs.iter().all(|name| sorted.iter().any(|earlier| earlier.name == *name))
        };
        let Some(next) = rest.iter().position(is_ready) else {
            let names: Vec<_> = rest.iter().map(|job| job.name.as_str()).collect();
            return Err(Error::refused(format!(
                "these jobs wait for one another: {}",
                names.join(", ")
            )));
        };
        jobs[placed..=placed + next].rotate_right(1);
    }
    Ok(())
}
