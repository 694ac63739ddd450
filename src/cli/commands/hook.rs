use std::io;
use std::path::PathBuf;

use serde_json::json;

use super::one_of;
use crate::cli::Context;
use crate::error::{Error, Result};
use crate::import::Client;
use crate::import::hook::{Hook, install, record, uninstall, work};
use crate::store::Ticket;
use crate::text::clean;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Args {
    /// Add the hooks to this folder's settings for the client, keeping what is there
    Install(Settings),
    /// Take the hooks out again
    Uninstall(Place),
    /// Take one call from the client on standard input; this is what the hooks run
    Record(Settings),
    #[command(hide = true)]
    Work {
        #[command(flatten)]
        settings: Settings,
        #[arg(long)]
        ticket: String,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct Place {
    /// The agent to record
    #[arg(value_parser = one_of(&Client::ALL, Client::name))]
    client: Client,
    /// The project's folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    project: PathBuf,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Settings {
    #[command(flatten)]
    place: Place,
    /// Keep prompts, arguments, outputs and changed files, with secrets masked; a checkout needs them
    #[arg(long)]
    content: bool,
}

impl Place {
    fn folder(&self) -> Result<PathBuf> {
        let folder = self.project.canonicalize().ok().filter(|folder| folder.is_dir());
        folder
            .ok_or_else(|| Error::refused(format!("there is no folder {}", self.project.display())))
    }
}

impl Settings {
    fn hook(&self, project: PathBuf) -> Hook {
        Hook { client: self.place.client, project, keep_content: self.content }
    }

    /// A project that has been moved must not stop the recording.
    fn installed(&self) -> Hook {
        self.hook(self.place.folder().unwrap_or_else(|_| self.place.project.clone()))
    }
}

pub(super) fn run(args: &Args, Context { store, out, .. }: &mut Context<'_>) -> Result<()> {
    match args {
        Args::Install(settings) => {
            let hook = settings.hook(settings.place.folder()?);
            let keeps_content = hook.keep_content || store.config()?.content;
            let edited = install(store, &hook)?;
            let done = if edited.changed { "Installed in" } else { "Already in" };
            writeln!(out, "{done} {}", clean(&edited.file.display().to_string()))?;
            if hook.client == Client::Codex && edited.changed {
                out.note("Codex passes over a hook until you approve it: start `codex` here, trust the project, and review the hooks");
            }
            if !keeps_content {
                out.note("prompts, outputs and files will not be kept, so a fork cannot resume the agent; --content keeps them");
            }
            out.hint("sessions that start here from now on are recorded; `agentlog diagnose` examines the last one");
            Ok(())
        }
        Args::Uninstall(place) => {
            let edited = uninstall(place.client, &place.folder()?)?;
            let done = if edited.changed { "Removed from" } else { "There were none in" };
            writeln!(out, "{done} {}", clean(&edited.file.display().to_string()))
        }
        // The client shows this message to the user, and goes on.
        Args::Record(settings) => match record(store, &settings.installed(), io::stdin()) {
            Ok(None) => Ok(()),
            Ok(Some(warning)) => {
                out.json(&json!({ "systemMessage": format!("agentlog: {warning}") }))
            }
            Err(error) => {
                out.json(&json!({ "systemMessage": format!("agentlog could not record: {error}") }))
            }
        },
        Args::Work { settings, ticket } => {
            let ticket = Ticket::parse(ticket).ok_or_else(|| Error::usage("that is no ticket"))?;
            work(store, &settings.installed(), &ticket, io::stdin())
        }
    }
}
