//! `agentlog changes`

use std::path::Path;

use crate::checkout::{Certainty, ChangeKind, ChangedFile, NetChange, RootSource};
use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::{Error, Result};
use crate::ops::changes::{ChangesRequest, changes};
use crate::text::{clean, clean_except, counted, listed, number};

/// The most lines for the files of one certainty, on stderr.
const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// List the files with their counts of lines and their certainty, in place of the patch
    #[arg(long)]
    stat: bool,
    /// Start the paths from this folder of the session's machine [default: the project]
    #[arg(long, value_name = "DIR")]
    root: Option<String>,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let root = args.root.as_deref().map(absolute).transpose()?;
    let answer =
        changes(&mut context.ops(), &ChangesRequest { session: args.session.choice()?, root })?;
    let (out, net) = (&mut *context.out, &answer.net);
    if args.format.json {
        return out.json(&answer);
    }
    if args.stat {
        print_table(out, net)?;
    } else {
        match out.is_terminal {
            true => write!(out, "{}", clean_except(&net.patch, &['\n', '\t']))?,
            false => out.write_all(net.patch.as_bytes())?,
        }
        report_inexact_files(out, net);
    }
    answer.gaps.iter().for_each(|gap| out.warn(gap));
    report_limits(out, net);
    Ok(())
}

/// `folder` from the top of its file system. One with the letter of a drive may be of another machine.
fn absolute(folder: &str) -> Result<String> {
    if folder.get(1..2) == Some(":") {
        return Ok(folder.to_owned());
    }
    let path =
        std::path::absolute(folder).map_err(|cause| Error::io("find", Path::new(folder), cause))?;
    Ok(path.to_string_lossy().into_owned())
}

fn print_table(out: &mut Output, net: &NetChange) -> Result<()> {
    for file in &net.files {
        let change = match file.change {
            ChangeKind::Added => 'A',
            ChangeKind::Modified => 'M',
            ChangeKind::Deleted => 'D',
            ChangeKind::Renamed => 'R',
            ChangeKind::Unknown => '?',
        };
        let lines = |sign: char, count: Option<u64>| {
            count.map(|count| format!("{sign}{}", number(count))).unwrap_or_default()
        };
        let (added, removed) = (lines('+', file.added), lines('-', file.removed));
        let from = file.renamed_from.as_ref().map(|from| format!("{from} → ")).unwrap_or_default();
        let why = first_doubt(file).map(|doubt| format!("  ({doubt})")).unwrap_or_default();
        let (certainty, path) = (in_words(file.certainty), format!("{from}{}", file.path));
        writeln!(out, "{change} {added:>7} {removed:>7}  {certainty:<8}  {}{why}", clean(&path))?;
    }
    let in_patch = net.files_in_patch();
    let (added, removed) = (number(net.added), number(net.removed));
    writeln!(out, "{} in the patch, +{added} -{removed}", counted(in_patch, "file"))
}

fn in_words(certainty: Certainty) -> &'static str {
    match certainty {
        Certainty::Exact => "exact",
        Certainty::Likely => "likely",
        Certainty::Doubtful => "doubtful",
        Certainty::LeftOut => "left out",
    }
}

/// The gravest reason why `file` is not exact, with its step.
fn first_doubt(file: &ChangedFile) -> Option<String> {
    file.doubts.first().map(|doubt| format!("{}, step {}", doubt.text, doubt.step.short()))
}

/// Names the files that are not exact. Those with the same reason and step share a line.
fn report_inexact_files(out: &mut Output, net: &NetChange) {
    for certainty in [Certainty::LeftOut, Certainty::Doubtful, Certainty::Likely] {
        let mut by_doubt = indexmap::IndexMap::<_, Vec<_>>::new();
        for file in net.files.iter().filter(|file| file.certainty == certainty) {
            by_doubt
                .entry(first_doubt(file).unwrap_or_default())
                .or_default()
                .push(file.path.as_str());
        }
        let count: usize = by_doubt.values().map(Vec::len).sum();
        let files = counted(count, "file");
        match certainty {
            _ if count == 0 => continue,
            Certainty::LeftOut => out.warn(format_args!("{files} left out of the patch:")),
            Certainty::Doubtful => out.warn(format_args!("{files} in the patch, but in doubt:")),
            _ => {
                out.note(format_args!("{files} likely right, though the record does not prove it:"))
            }
        }
        let mut unnamed = count;
        for (doubt, paths) in by_doubt.iter().take(MAX_LISTED) {
            let named = &paths[..paths.len().min(MAX_LISTED)];
            out.aside(format_args!("  {}: {doubt}", named.join(", ")));
            unnamed -= named.len();
        }
        if unnamed > 0 {
            out.aside(format_args!("  … and {} more, which --stat lists", number(unnamed as u64)));
        }
    }
}

/// Says what the answer as a whole may lack.
fn report_limits(out: &mut Output, net: &NetChange) {
    if let Some(first) = net.steps_without_paths.first() {
        let steps = counted(net.steps_without_paths.len(), "step");
        out.warn(format_args!(
            "{steps} wrote files whose names are not in the store, from step {} on",
            first.short()
        ));
        out.hint("content is kept only by `agentlog import --content` and `agentlog hook install --content`");
    } else if net.files.is_empty() {
        out.note("the record shows no net change");
    }
    if !net.changed_back.is_empty() {
        out.note(format_args!("changed, and changed back: {}", listed(net.changed_back.iter(), 5)));
    }
    if let Some(last) = net.unobserved_steps.last() {
        let steps = counted(net.unobserved_steps.len(), "step");
        out.note(format_args!(
            "{steps} ran commands or tools that may have changed files which the record never names; the last is {}",
            last.short()
        ));
    }
    let Some(root) = net.root.as_ref().filter(|_| !net.files.is_empty()) else { return };
    match net.root_source {
        RootSource::Guessed => {
            out.warn(format_args!(
                "the record does not name the project, so the paths start from {root}"
            ));
            out.hint("choose the folder with --root, or import the transcript again");
        }
        RootSource::Repository => {
            out.note(format_args!("the paths start from the top of the repository, {root}"))
        }
        RootSource::Given | RootSource::Project => {}
    }
}
