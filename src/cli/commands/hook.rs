//! `agentlog hook`

use std::io;
use std::path::PathBuf;

use crate::cli::args::one_of;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::Result;
use crate::ops::hook::{
    Client, HookRequest, InstalledHooks, SettingsEdit, UninstallHooksRequest, install_hooks,
    record_hook_call, run_hook_worker, scan_python, uninstall_hooks,
};
use crate::text::clean;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Args {
    /// Add the hooks to this folder's settings for the client, keeping what is there
    Install(RecordingArgs),
    /// Take the hooks out again
    Uninstall(ProjectArgs),
    /// Take one call from the client on standard input; this is what the hooks run
    Record(RecordingArgs),
    // The background process that `record` starts.
    #[command(hide = true)]
    Work {
        #[command(flatten)]
        recording: RecordingArgs,
        #[arg(long = "ticket")]
        job: String,
    },
    // The process that a Python interpreter starts, under `--scan`, to record its run.
    #[command(hide = true)]
    Scan {
        #[command(flatten)]
        recording: RecordingArgs,
        process: u32,
        words: Vec<String>,
    },
}

// Which agent, in which project.
#[derive(clap::Args)]
pub(in crate::cli) struct ProjectArgs {
    /// The client to record
    #[arg(value_parser = one_of(&Client::ALL, Client::name))]
    client: Client,
    /// The project's folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    project: PathBuf,
}

// Which agent to record, and what to keep.
#[derive(clap::Args)]
pub(in crate::cli) struct RecordingArgs {
    #[command(flatten)]
    target: ProjectArgs,
    /// Keep prompts, arguments, outputs and changed files, with secrets masked; a checkout needs them
    #[arg(long)]
    content: bool,
    /// Also scan the Python that the agent's commands start, down to its functions and files
    #[arg(long)]
    scan: bool,
}

impl RecordingArgs {
    fn request(&self) -> HookRequest {
        HookRequest {
            client: self.target.client,
            project: self.target.project.clone(),
            keep_content: self.content,
            scan: self.scan,
        }
    }
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    match args {
        Args::Install(recording) => {
            let request = recording.request();
            let installed = install_hooks(&mut context.ops(), &request)?;
            print_installed(context.out, request.client, &installed)
        }
        Args::Uninstall(ProjectArgs { client, project }) => {
            let request = UninstallHooksRequest { client: *client, project: project.clone() };
            let edit = uninstall_hooks(&mut context.ops(), &request)?;
            let done = if edit.changed { "Removed from" } else { "There were none in" };
            print_edit(context.out, done, &edit)
        }
        Args::Record(recording) => {
            match record_hook_call(
                &mut context.ops_for_programs(),
                &recording.request(),
                &mut io::stdin(),
            ) {
                Some(reply) => context.out.json(&reply),
                None => Ok(()),
            }
        }
        Args::Work { recording, job } => run_hook_worker(
            &mut context.ops_for_programs(),
            &recording.request(),
            job,
            &mut io::stdin(),
        ),
        Args::Scan { recording, process, words } => context.call_printing(|ops, out| {
            scan_python(ops, &recording.request(), (*process, words), |library| {
                let mut out = out.get();
                writeln!(out, "{library}").and_then(|()| out.flush())
            })
        }),
    }
}

fn print_installed(out: &mut Output, client: Client, installed: &InstalledHooks) -> Result<()> {
    let edit = &installed.edit;
    print_edit(out, if edit.changed { "Installed in" } else { "Already in" }, edit)?;
    if client == Client::Codex && edit.changed {
        out.note("Codex passes over a hook until you approve it: start `codex` here, trust the project, and review the hooks");
    }
    if !installed.keeps_content {
        out.note("prompts, outputs and files will not be kept, so a fork cannot resume the agent; --content keeps them");
    }
    out.hint("sessions that start here from now on are recorded; `agentlog diagnose` examines the last one");
    Ok(())
}

fn print_edit(out: &mut Output, done: &str, edit: &SettingsEdit) -> Result<()> {
    writeln!(out, "{done} {}", clean(&edit.file.display().to_string()))
}
