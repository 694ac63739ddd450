//! Which declared checks are for which stages and files.

use crate::error::Result;
use crate::review::evidence::Evidence;
use crate::review::plan::{Check, Plan};
use crate::review::survey::{Stage, matches_boundary};

/// Whether the path `name` fits `pattern`, in which `*` stands for any run of characters but `/`.
fn is_match(pattern: &str, name: &str) -> bool {
    pattern.split('/').count() == name.split('/').count()
        && pattern
            .split('/')
            .zip(name.split('/'))
            .all(|(pattern, name)| is_component_match(pattern, name))
}

fn is_component_match(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(between) = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) else {
        return false;
    };
    middle.split('*').try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

/// Whether `check` is of the file that the log calls `name`.
pub(super) fn checks_file(check: &Check, plan: &Plan, name: &str) -> bool {
    check.file.as_deref().is_some_and(|pattern| is_match(&plan.name_in_log(pattern), name))
}

/// Whether any of `checks` is of any of these files.
pub(in crate::review) fn checks_any_file(checks: &[&Check], plan: &Plan, names: &[String]) -> bool {
    names.iter().any(|name| checks.iter().any(|check| checks_file(check, plan, name)))
}

/// Whether `check` forbids a call with this stack to go unchecked.
pub(in crate::review) fn requires_every_call(check: &Check, stack: &[String]) -> bool {
    !check.optional
        && (check.has_row_rules() || check.command.is_some())
        && check.stage.as_ref().is_some_and(|name| matches_boundary(name, stack))
}

/// Whether `check` is for `stage`. One that names only a file is for the stage that wrote it last.
fn is_for_stage(
    evidence: &Evidence<'_>,
    plan: &Plan,
    check: &Check,
    stage: &Stage,
) -> Result<bool> {
    if let Some(name) = &check.stage {
        return Ok(matches_boundary(name, &stage.stack));
    }
    let last_writes = evidence.last_writes(stage.pipeline)?;
    let mut files = stage.steps().filter_map(|step| last_writes.get(&step)).flatten();
    Ok(files.any(|name| checks_file(check, plan, name)))
}

/// The checks that the plan has for a stage, in every pipeline that it is a stage of.
pub(super) fn checks_for<'p>(
    evidence: &Evidence<'p>,
    plan: &Plan,
    stage: &Stage,
) -> Result<Vec<&'p Check>> {
    let mut checks = Vec::<&Check>::new();
    for stage in evidence.survey.stages_rooted_at(stage.root) {
        for &check in &evidence.survey.pipelines[stage.pipeline].checks {
            let is_listed = checks.iter().any(|listed| std::ptr::eq(*listed, check));
            if !is_listed && is_for_stage(evidence, plan, check, stage)? {
                checks.push(check);
            }
        }
    }
    Ok(checks)
}

/// A problem for each check, of the whole plan or of a job, that found nothing to check.
pub(in crate::review) fn unmatched_checks(
    evidence: &Evidence<'_>,
    plan: &Plan,
) -> Result<Vec<String>> {
    let mut problems =
        unmatched_among(evidence, plan, &plan.checks, evidence.survey.stages.iter())?;
    problems.extend(unmatched_job_checks(evidence, plan)?);
    problems.dedup();
    Ok(problems)
}

/// A problem for each check of a job that found nothing to check in one of that job's good runs.
pub(in crate::review) fn unmatched_job_checks(
    evidence: &Evidence<'_>,
    plan: &Plan,
) -> Result<Vec<String>> {
    let survey = evidence.survey;
    let mut problems = Vec::new();
    for (index, pipeline) in survey.pipelines.iter().enumerate() {
        if let Some(job) = pipeline.job
            && survey.current_run(index).is_some_and(|run| run.succeeded)
        {
            problems.extend(unmatched_among(evidence, plan, &job.checks, survey.stages_in(index))?);
        }
    }
    problems.dedup();
    Ok(problems)
}

fn unmatched_among<'s>(
    evidence: &Evidence<'_>,
    plan: &Plan,
    checks: &[Check],
    stages: impl Iterator<Item = &'s Stage> + Clone,
) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    'checks: for check in checks.iter().filter(|check| !check.optional) {
        for stage in stages.clone() {
            if is_for_stage(evidence, plan, check, stage)? {
                continue 'checks;
            }
        }
        let what = if check.stage.is_some() { "no stage is called" } else { "no stage wrote" };
        problems.push(format!("a check was not made: {what} {}", check.subject()));
    }
    Ok(problems)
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
