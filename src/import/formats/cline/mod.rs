//! Cline's transcripts, in both of the forms that it has had.
//!
//! A [`session`] is a document of messages, as its SDK writes it for the CLI from 3.0 and the
//! extension from 4.0. A [`task`] is the folder that earlier versions keep. Both are rewritten in
//! place.

mod session;
mod task;

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::event::{Timestamp, Usage};
use crate::import::file::{FileGroup, Format, TranscriptFile};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::input::records::read_text;
use crate::import::location::{Location, UserFolders};
use crate::import::output::destination::Destination;
use crate::import::report::ImportReport;

static FORMAT: Format =
    Format { has_unmarked_copies: true, has_all_text: true, ..Format::with_file_tools("cline") };

/// The folders of the editors that run the extension, in the user's folder of settings.
const EDITORS: [&str; 8] = [
    "Code",
    "Code - Insiders",
    "Code - OSS",
    "VSCodium",
    "Cursor",
    "Windsurf",
    "Trae",
    "Antigravity",
];
/// Where their servers keep the same, on a remote machine.
const EDITOR_SERVERS: [&str; 6] = [
    ".vscode-server/data",
    ".vscode-server-insiders/data",
    ".vscode-remote/data",
    ".cursor-server/data",
    ".windsurf-server/data",
    ".local/share/code-server",
];

/// The importer of Cline's sessions and tasks.
pub(super) struct Cline;

impl Importer for Cline {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        session::detect(path, record).or_else(|| task::detect(path, record))
    }

    fn locations(&self, folders: &UserFolders) -> Vec<Location> {
        let data = (folders.variable("CLINE_DATA_DIR"))
            .unwrap_or_else(|| folders.variable_or("CLINE_DIR", ".cline").join("data"));
        let sessions = Location {
            path: folders.variable("CLINE_SESSION_DATA_DIR").unwrap_or(data.join("sessions")),
            max_depth: 2,
            is_transcript: session::is_messages_file,
        };
        let tasks = [data].into_iter().chain(extension_folders(folders)).map(|folder| Location {
            path: folder.join("tasks"),
            max_depth: 2,
            is_transcript: task::is_main_file,
        });
        [sessions].into_iter().chain(tasks).collect()
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        if group.first().is_bare_list {
            task::import(destination, group, report)
        } else {
            destination.import_session(group, session::read, report)
        }
    }
}

/// The folders in which editors let the extension keep its data.
fn extension_folders(folders: &UserFolders) -> impl Iterator<Item = PathBuf> {
    let settings = if cfg!(windows) {
        folders.variable_or("APPDATA", "AppData/Roaming")
    } else if cfg!(target_os = "macos") {
        folders.home.join("Library/Application Support")
    } else {
        folders.variable_or("XDG_CONFIG_HOME", ".config")
    };
    let editors = EDITORS.map(|editor| settings.join(editor));
    let servers = EDITOR_SERVERS.map(|server| folders.home.join(server));
    let roots = editors.into_iter().chain(servers);
    roots.map(|root| root.join("User/globalStorage/saoudrizwan.claude-dev"))
}

/// The text of a file that only adds details to a transcript. Empty if it cannot be read.
fn read_details(path: &Path) -> String {
    read_text(path).unwrap_or_default()
}

/// The time of a message.
fn time_of(message: &RawObject<'_>) -> Option<Timestamp> {
    Timestamp::from_millis(message.integer("ts")?)
}

/// What `text` has between the first `opening` and the last `closing`.
fn between<'a>(text: &'a str, opening: &str, closing: &str) -> Option<&'a str> {
    Some(text.split_once(opening)?.1.rsplit_once(closing)?.0)
}

/// The number that follows `opening` at the start of `text`.
fn number_after(opening: &str, text: &str) -> Option<i64> {
    let rest = text.strip_prefix(opening)?;
    rest.split(|it: char| !it.is_ascii_digit() && it != '-').next()?.parse().ok()
}

/// The tokens in the four fields `names`: input, output, and reads and writes of the cache.
///
/// Cline writes zeros where the model's server reported nothing.
fn usage_in(
    figures: &RawObject<'_>,
    names: [&str; 4],
    input_includes_cache: bool,
) -> Option<Usage> {
    let counts = names.map(|name| figures.count(name));
    let [input, output, cache_read, cache_write] = counts;
    let cached = cache_read.unwrap_or(0) + cache_write.unwrap_or(0);
    let input =
        input.map(|all| all.checked_sub(cached).filter(|_| input_includes_cache).unwrap_or(all));
    let usage = Usage { input, output, cache_read, cache_write, ..Usage::default() };
    counts.iter().any(|count| *count > Some(0)).then_some(usage)
}
