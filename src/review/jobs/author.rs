//! Has an agent write a job's script.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::spec::Job;
use crate::checkout::create;
use crate::error::{Error, Result};
use crate::event::{Command, Target};
use crate::review::ask::{Dialogue, Silence, Task, Turn};
use crate::review::context::{DEFAULT_HAND_OFF_BYTES, HandOff};
use crate::review::controller::{ReviewLoop, hire};
use crate::review::journal::Journal;
use crate::review::ledger::AUTHORED;
use crate::review::package::{AuthorPackage, Captured, JobRequest, Rejected};
use crate::review::receipt::{AuthorReceipt, parse};
use crate::review::repair::syntax_problem;
use crate::run::interpreter;

const MAX_BOUNDARIES: usize = 100;

struct Request {
    package: AuthorPackage,
    python: PathBuf,
}

impl Dialogue for Request {
    type Outcome = AuthorReceipt;

    fn package(&mut self, _: &Journal<'_>, rejected: Option<Rejected>) -> Result<impl Serialize> {
        Ok(AuthorPackage { rejected, ..self.package.clone() })
    }

    fn read(&mut self, _: &Journal<'_>, answer: &str) -> Result<Turn<AuthorReceipt>> {
        Ok(match parse::<AuthorReceipt>(answer) {
            Err(problem) => Turn::Rejected(problem),
            Ok(receipt) if receipt.source.trim().is_empty() => {
                Turn::Rejected("it has no source".into())
            }
            Ok(receipt) if receipt.source.contains("[masked:") => {
                Turn::Rejected("the source looks like it holds a secret".into())
            }
            Ok(receipt)
                if receipt.boundaries.len() > MAX_BOUNDARIES
                    || receipt.boundaries.iter().any(|it| it.len() > 200) =>
            {
                Turn::Rejected(format!(
                    "give at most {MAX_BOUNDARIES} boundaries, each the name of a function"
                ))
            }
            Ok(receipt) => syntax_problem(&self.python, &receipt.source)?
                .map_or(Turn::Done(receipt), Turn::Rejected),
        })
    }
}

impl ReviewLoop<'_> {
    /// Writes the script if the job asks for that and it is not there. Gives why it could not.
    pub(super) fn author(&mut self, job: &Job, command: &Command) -> Result<Option<String>> {
        let Target::Script(script) = &command.target else { return Ok(None) };
        let (plan, path) = (self.plan, self.plan.folder.join(script));
        if !job.author || path.symlink_metadata().is_ok() {
            return Ok(None);
        }
        let author = hire(plan, &[&plan.author, &plan.repairer])?;
        let author = author.ok_or_else(|| {
            Error::refused(format!("{script} is not there, and there is nobody to write it"))
                .hint("name an agent under [author], or with --reviewer")
        })?;
        let context = HandOff::of(&self.journal, &self.survey()?, plan, DEFAULT_HAND_OFF_BYTES)?;
        let mut checks = json!(job.checks);
        for check in checks.as_array_mut().into_iter().flatten().filter_map(|it| it.as_object_mut())
        {
            check.retain(|_, it| {
                ![json!(null), json!(""), json!([]), json!({}), json!(false)].contains(it)
            });
        }
        let package = AuthorPackage {
            job_request: JobRequest {
                goal: plan.goal.clone(),
                job: Some(job.name.clone()),
                task: job.task.clone(),
            },
            command: command.words().into_iter().map(Into::into).collect(),
            boundaries: job.boundaries.clone(),
            checks,
            context: Captured::of(json!(context)),
            rejected: None,
        };
        self.say(format_args!("asking {} to write {script}", author.name));
        let mut request = Request { package, python: interpreter(self.options.python.clone()) };
        let receipt = match self.converse(&author, Task::Author, false, &mut request)? {
            Ok((receipt, _)) => receipt,
            Err(Silence::NoAnswer(problem)) => return Ok(Some(problem)),
            Err(Silence::OverBudget) => {
                self.is_over_budget = true;
                return Ok(Some(format!("{script} is not written")));
            }
        };
        let data = json!({ "job": job.name, "by": author.name, "path": plan.name_of(script), "boundaries": receipt.boundaries });
        let content = vec![
            self.journal.item("source", &receipt.source)?,
            self.journal.item("summary", receipt.summary)?,
        ];
        self.journal.write(AUTHORED, data, content)?;
        // A copy made before now lacks the script.
        self.workspace = None;
        create(&path, receipt.source.as_bytes()).map(|()| None)
    }
}
