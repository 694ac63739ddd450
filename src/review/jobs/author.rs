//! Has an agent write a job's script.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::checkout::write_new_file;
use crate::error::{Error, Result};
use crate::event::own::{AgentTask, ScriptAuthored};
use crate::event::{Command, Target};
use crate::review::agents::ReviewerWithRetries;
use crate::review::dialogue::{AuthorReceipt, Dialogue, Exchange, Turn, parse_receipt};
use crate::review::files::MASK_START;
use crate::review::hand_off::{DEFAULT_HAND_OFF_BYTES, HandOff};
use crate::review::journal::Journal;
use crate::review::package::{AuthorPackage, JobRequest, Rejection, Untrusted};
use crate::review::plan::{Check, Job};
use crate::review::repair::syntax_problem;
use crate::review::review_loop::ReviewLoop;
use crate::run::interpreter;

const MAX_BOUNDARIES: usize = 100;
const MAX_BOUNDARY_BYTES: usize = 200;

/// Writes the job's script, if the job asks for that and it is not there. Returns why it could not.
pub(super) fn write_missing_script(
    review: &mut ReviewLoop<'_>,
    job: &Job,
    command: &Command,
) -> Result<Option<String>> {
    let Target::Script(script) = &command.target else { return Ok(None) };
    let plan = review.plan;
    let path = plan.folder.join(script);
    if !job.author || path.symlink_metadata().is_ok() {
        return Ok(None);
    }
    let author = ReviewerWithRetries::new(plan.author(), &plan.folder)?.ok_or_else(|| {
        Error::refused(format!("{script} is not there, and there is nobody to write it"))
            .hint("name an agent under [author], or with --reviewer")
    })?;
    let hand_off = HandOff::of(&review.journal, &review.survey()?, plan, DEFAULT_HAND_OFF_BYTES)?;
    let package = AuthorPackage {
        job_request: JobRequest {
            goal: plan.goal.clone(),
            job: Some(job.name.clone()),
            task: job.task.clone(),
        },
        command: command.words().into_iter().map(Into::into).collect(),
        boundaries: job.boundaries.clone(),
        checks: job.checks.iter().map(without_unset_keys).collect(),
        context: Untrusted::new(json!(hand_off)),
        rejected: None,
    };
    review.messenger.announce(&format!("asking {} to write {script}", author.name));
    let mut request = AuthorRequest { package, python: interpreter(review.options.python.clone()) };
    let journal = &mut review.journal;
    let AuthorReceipt { source, summary, boundaries } =
        match review.messenger.exchange(journal, &author, &mut request)? {
            Exchange::Answered { answer, .. } => answer,
            Exchange::NoAnswer(problem) => return Ok(Some(problem)),
            Exchange::OverBudget => return Ok(Some(format!("{script} is not written"))),
        };
    let authored = ScriptAuthored {
        job: job.name.clone(),
        by: author.name,
        path: plan.name_in_log(script),
        boundaries,
    };
    let content = vec![journal.payload("source", &source)?, journal.payload("summary", summary)?];
    journal.record(&authored, content)?;
    // A copy made before now lacks the script.
    review.runner.discard_copy();
    write_new_file(&path, source.as_bytes())?;
    Ok(None)
}

/// A check as JSON, with only the keys that its author set.
fn without_unset_keys(check: &Check) -> Value {
    let unset = [json!(null), json!(""), json!([]), json!({}), json!(false)];
    let mut check = json!(check);
    if let Some(keys) = check.as_object_mut() {
        keys.retain(|_, value| !unset.contains(value));
    }
    check
}

/// A request for a whole script.
struct AuthorRequest {
    package: AuthorPackage,
    /// The interpreter that must be able to parse it.
    python: PathBuf,
}

impl AuthorRequest {
    /// Why the script cannot be used, worded for its author.
    fn problem_with(
        &self,
        AuthorReceipt { source, boundaries, .. }: &AuthorReceipt,
    ) -> Result<Option<String>> {
        if source.trim().is_empty() {
            return Ok(Some("it has no source".into()));
        }
        if source.contains(MASK_START) {
            return Ok(Some("the source looks like it holds a secret".into()));
        }
        if boundaries.len() > MAX_BOUNDARIES
            || boundaries.iter().any(|name| name.len() > MAX_BOUNDARY_BYTES)
        {
            return Ok(Some(format!(
                "give at most {MAX_BOUNDARIES} boundaries, each the name of a function"
            )));
        }
        syntax_problem(&self.python, source)
    }
}

impl Dialogue for AuthorRequest {
    type Answer = AuthorReceipt;

    const TASK: AgentTask = AgentTask::Author;

    fn shows_nodes(&self) -> bool {
        false
    }

    fn package(&self, rejected: Option<Rejection>) -> serde_json::Result<Value> {
        serde_json::to_value(AuthorPackage { rejected, ..self.package.clone() })
    }

    fn read_answer(&mut self, _: &Journal<'_>, answer: &str) -> Result<Turn<AuthorReceipt>> {
        Ok(match parse_receipt(answer) {
            Ok(receipt) => self.problem_with(&receipt)?.map_or(Turn::Done(receipt), Turn::Rejected),
            Err(problem) => Turn::Rejected(problem),
        })
    }
}
