//! The steps that wrote the lines of a file or a commit.

use indexmap::IndexMap;

use crate::cli::output::{BOLD, DIM, Output};
use crate::error::Result;
use crate::ops::blame::{CitedStep, CommitBlame, CommitEvidence, LineMatch};
use crate::text::{clean, clip, counted, number};

const PROMPT_WIDTH: usize = 100;
/// How many of a commit's files with lines of no step are named.
const MAX_FILES: usize = 10;

/// Lists `steps` under their sessions and prompts.
pub(in crate::cli) fn print_steps(out: &mut Output, steps: &[CitedStep]) -> Result<()> {
    let (paint, mut sessions) = (out.paint, IndexMap::<_, Vec<_>>::new());
    for step in steps {
        sessions.entry(&step.session_id).or_default().push(step);
    }
    for (session, steps) in sessions {
        let lines = counted(steps.iter().map(|step| step.lines).sum::<usize>(), "line");
        let (session, date) = (paint.with(BOLD, session), steps[0].timestamp.date());
        writeln!(out, "\nSession {session}, {date}: {lines}")?;
        for steps in steps.chunk_by(|one, next| one.prompt == next.prompt) {
            writeln!(out, "  {}", prompt_of(out, steps[0]))?;
            for step in steps {
                let lines = paint.with(DIM, format_args!("{:>10}", counted(step.lines, "line")));
                writeln!(out, "  {lines}  {}", paint.step_with_state(&step.step)?)?;
                states_elsewhere(step).try_for_each(|state| writeln!(out, "{:14}{state}", ""))?;
            }
        }
    }
    Ok(())
}

/// Says in which session a step was taken, and after which prompt.
pub(in crate::cli) fn print_context(out: &mut Output, step: &CitedStep) -> Result<()> {
    let model =
        step.model.as_ref().map_or(String::new(), |model| format!(" by {}", clip(model, 60)));
    writeln!(
        out,
        "It was written{model} on {}, in session {}.",
        step.timestamp.date(),
        step.session_id
    )?;
    writeln!(out, "{}", prompt_of(out, step))?;
    states_elsewhere(step).try_for_each(|state| writeln!(out, "{state}"))
}

fn prompt_of(out: &Output, step: &CitedStep) -> String {
    let Some(prompt) = &step.prompt else { return "No prompt is recorded".to_owned() };
    let text =
        prompt.text.as_ref().map_or("(not kept)".to_owned(), |text| clip(text, PROMPT_WIDTH));
    format!("Prompt {}: {text}", out.paint.hash(prompt.hash))
}

fn states_elsewhere(step: &CitedStep) -> impl Iterator<Item = String> {
    step.elsewhere.iter().map(|other| {
        let state = if other.live { other.state.name() } else { "no longer live" };
        format!("In session {} the step is {state}.", other.session_id)
    })
}

pub(in crate::cli) fn print_commit(out: &mut Output, found: &CommitBlame) -> Result<()> {
    let paint = out.paint;
    writeln!(
        out,
        "Commit {}  {}",
        paint.with(BOLD, format_args!("{:.12}", found.commit)),
        clip(&found.subject, 200)
    )?;
    writeln!(
        out,
        "It added {}: {} by recorded steps, and {} with no step.",
        counted(found.added_lines, "line"),
        number((found.added_lines - found.lines_without_step) as u64),
        number(found.lines_without_step as u64)
    )?;
    let lines = found.files.iter().flat_map(|file| &file.lines);
    if let count @ 1.. = lines.filter(|line| line.matched == Some(LineMatch::Reformatted)).count() {
        writeln!(out, "The layout of {} changed after the step.", counted(count, "line"))?;
    }
    print_steps(out, &found.steps)?;
    let without_step = found.files.iter().filter_map(|file| {
        let count = file.lines.iter().filter(|line| line.hash.is_none()).count();
        (count > 0).then(|| format!("{:>10}  {}", counted(count, "line"), clean(&file.file)))
    });
    out.section("No recorded step is known to have written:", without_step, MAX_FILES, Ok)?;
    let Some(made_by) = &found.made_by else {
        return writeln!(out, "\nThe record does not show the call that made it.");
    };
    let evidence = match made_by.evidence {
        CommitEvidence::Hash => "whose output has its hash",
        CommitEvidence::TimeAndSubject => "which committed with its subject in that second",
    };
    writeln!(
        out,
        "\nIt was made in session {} by this call, {evidence}:",
        made_by.call.session_id
    )?;
    writeln!(out, "  {}", prompt_of(out, &made_by.call))?;
    writeln!(out, "  {}", paint.step_with_state(&made_by.call.step)?)
}
