//! A job as a user declares it.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::error::{Error, Result, excerpt, nearest};
use crate::event::{Command, Target};
use crate::fold::Seq;
use crate::review::checks::{Bounds, Check};
use crate::review::evidence::{Evidence, Role};
use crate::review::plan::{Plan, Words};
use crate::session::Run;
use crate::value::Datum;

/// `{item}`, or a path into it, such as `{item.id}`.
static PLACEHOLDER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\{item(?:\.([^{}]+))?\}").ok());

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::review) struct Job {
    pub(in crate::review) name: String,
    /// What follows `python`.
    run: Words,
    #[serde(default)]
    pub(super) needs: Vec<String>,
    pub(in crate::review) task: Option<String>,
    /// Whether an agent writes the script, if it is not there.
    #[serde(default)]
    pub(super) author: bool,
    #[serde(default)]
    pub(in crate::review) boundaries: Vec<String>,
    #[serde(default, rename = "check")]
    pub(in crate::review) checks: Vec<Check>,
    pub(in crate::review) for_each: Option<Output>,
    pub(super) when: Option<Gate>,
}

/// A part of a file that an earlier job wrote.
#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "a table such as { file = 'items.json', at = 'items' }")]
pub(in crate::review) struct Output {
    pub(super) file: String,
    #[serde(default)]
    pub(super) at: String,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { file = 'score.json', at = 'score', min = 0.5 }"
)]
pub(super) struct Gate {
    file: String,
    #[serde(default)]
    at: String,
    min: Option<f64>,
    max: Option<f64>,
    equals: Option<Datum>,
}

fn has_placeholder(text: &str) -> bool {
    PLACEHOLDER.as_ref().is_some_and(|it| it.is_match(text))
}

fn fill(template: &str, item: Option<&Datum>) -> Result<String> {
    let (mut filled, mut copied) = (String::new(), 0);
    for found in PLACEHOLDER.iter().flat_map(|it| it.captures_iter(template)) {
        let (whole, path) = (found.get_match(), found.get(1).map_or("", |it| it.as_str()));
        let part = item.and_then(|it| it.at(path));
        let part = part.ok_or_else(|| {
            Error::refused(format!(
                "an item has no `{path}`: {}",
                excerpt(&item.map(Datum::spelt).unwrap_or_default())
            ))
        })?;
        filled.extend([&template[copied..whole.start()], &part.spelt()]);
        copied = whole.end();
    }
    Ok(filled + &template[copied..])
}

impl Output {
    /// The step that last wrote the file, and that part of it. It is read from the log, as judged.
    pub(in crate::review) fn read(
        &self,
        evidence: &Evidence<'_>,
        plan: &Plan,
    ) -> Result<Option<(Seq, Datum)>> {
        let name = plan.name_of(&self.file);
        let writes =
            Run::latest(evidence.survey.runs.iter()).into_iter().flat_map(|run| &run.writes);
        let Some(step) = writes.filter(|it| it.1 == name).map(|it| it.0).max() else {
            return Ok(None);
        };
        let file = evidence.files(&[step], Role::Wrote)?.into_iter().find(|it| it.name == name);
        let data = file.map(|it| evidence.datum(&it)).transpose()?;
        Ok(data
            .and_then(|it| it.at(&self.at))
            .filter(|it| !matches!(it, Datum::Unreadable(_)))
            .map(|it| (step, it)))
    }
}

impl Gate {
    pub(super) fn output(&self, item: Option<&Datum>) -> Result<Output> {
        Ok(Output { file: fill(&self.file, item)?, at: fill(&self.at, item)? })
    }

    /// Why it is closed, if it is. With no condition, it is open for anything that Python calls true.
    pub(super) fn objection(&self, value: &Datum) -> Result<Option<String>> {
        let (bounds, shown) =
            (Bounds { min: self.min, max: self.max }, excerpt(&value.to_string()));
        let name = if self.at.is_empty() { &self.file } else { &self.at };
        let is_equal = |wanted: &Datum| {
            wanted == value || wanted.as_f64().is_some_and(|it| value.as_f64() == Some(it))
        };
        let wanted = match (&self.equals, self.min.or(self.max), value.as_f64()) {
            (Some(wanted), ..) if !is_equal(wanted) => wanted.to_string(),
            (_, Some(_), None) => {
                return Err(Error::refused(format!("`{name}` is {shown}, which is no number")));
            }
            (_, Some(_), Some(number)) if !bounds.holds(number) => bounds.to_string(),
            (None, None, number)
                if number == Some(0.0)
                    || value.len() == Some(0)
                    || [Datum::Null, Datum::Bool(false)].contains(value) =>
            {
                "true".into()
            }
            _ => return Ok(None),
        };
        Ok(Some(format!("`{name}` is {shown}, and not {wanted}")))
    }
}

impl Job {
    /// The script or module, and the arguments with their placeholders.
    pub(super) fn target(&self) -> (Target, &[String]) {
        match (self.run.0.as_str(), self.run.1.split_first()) {
            ("-m", Some((module, args))) => (Target::Module(module.clone()), args),
            (script, _) => (Target::Script(script.into()), &self.run.1),
        }
    }

    pub(super) fn args(&self, item: Option<&Datum>) -> Result<Vec<String>> {
        self.target().1.iter().map(|it| fill(it, item)).collect()
    }

    pub(in crate::review) fn could_run(&self, command: &Command) -> bool {
        let (target, args) = self.target();
        let fits = |(template, given): (&String, &String)| {
            let fixed: Vec<_> = PLACEHOLDER.iter().flat_map(|it| it.split(template)).collect();
            match fixed[..] {
                [start, .., end] => given.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
                _ => template == given,
            }
        };
        target == command.target
            && args.len() == command.args.len()
            && args.iter().zip(&command.args).all(fits)
    }

    fn problem(&self, all: &[Self]) -> Option<String> {
        let (target, args) = self.target();
        let uses_item = args.iter().any(|it| has_placeholder(it));
        let unknown = self.needs.iter().find(|name| all.iter().all(|it| it.name != **name));
        Some(match unknown {
            Some(name) => {
                let near = nearest(name, all.iter().map(|it| it.name.as_str()))
                    .map(|it| format!("; did you mean {it}?"));
                format!("needs {name}, which is no job{}", near.unwrap_or_default())
            }
            _ if all.iter().filter(|it| it.name == self.name).count() > 1 => {
                "is listed twice".into()
            }
            _ if all
                .iter()
                .filter(|it| it.target() == self.target() && it.for_each == self.for_each)
                .count()
                > 1 =>
            {
                "has the same `run` as another".into()
            }
            _ if ["python", "python3"].contains(&self.run.0.as_str()) => {
                "starts its `run` with python: give only what follows that".into()
            }
            _ if has_placeholder(&self.run.0) => {
                "has {item} in its script's name, and it can stand only in arguments".into()
            }
            _ if self.for_each.is_some() && !uses_item => {
                "has `for_each`, but no {item} in its `run`".into()
            }
            _ if self.for_each.is_none()
                && (uses_item
                    || self.when.as_ref().is_some_and(|it| has_placeholder(&it.file))) =>
            {
                "has {item}, but no `for_each`".into()
            }
            _ if self.needs.is_empty() && (self.for_each.is_some() || self.when.is_some()) => {
                "reads an earlier job's output, so it `needs` that job".into()
            }
            _ if self.author && (self.task.is_none() || matches!(target, Target::Module(_))) => {
                "has `author`, which needs a `task` and a script".into()
            }
            _ => return None,
        })
    }

    /// Checks the jobs, and puts each after those that it needs.
    pub(in crate::review) fn put_in_order(jobs: &mut [Self]) -> Result<()> {
        if let Some(at) = jobs.iter().position(|it| it.name.trim().is_empty()) {
            return Err(Error::refused(format!("job number {} has no name", at + 1)));
        }
        if let Some(problem) =
            jobs.iter().find_map(|it| Some(format!("the job {} {}", it.name, it.problem(jobs)?)))
        {
            return Err(Error::refused(problem));
        }
        for placed in 0..jobs.len() {
            let is_ready = |job: &Self| {
                job.needs.iter().all(|name| jobs[..placed].iter().any(|it| it.name == *name))
            };
            let Some(next) = jobs[placed..].iter().position(is_ready) else {
                let names: Vec<_> = jobs[placed..].iter().map(|it| it.name.as_str()).collect();
                return Err(Error::refused(format!(
                    "these jobs wait for one another: {}",
                    names.join(", ")
                )));
            };
            jobs[placed..=placed + next].rotate_right(1);
        }
        Ok(())
    }
}
