//! Gives a fork to the client that ran its parent, as a transcript that the client can resume.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::cut::CutTranscript;
use crate::error::{Error, Result};
use crate::event::{Drafter, SessionId, Timestamp};
use crate::import::client::Client;
use crate::import::file::Format;
use crate::import::formats::IMPORTERS;
use crate::import::hook::{self, HookConfig};
use crate::session::{OpenSession, SessionWriter};
use crate::store::{self, Store};

/// How to resume the agent from a fork.
#[derive(Serialize)]
pub(crate) struct Handover {
    /// The client's name.
    pub(crate) client: &'static str,
    /// The client's id for the new session.
    id: String,
    /// Where the new session's transcript is.
    pub(crate) transcript: PathBuf,
    /// The command that resumes the agent, to be run in the checkout.
    pub(crate) command: Vec<String>,
}

/// The format that the session or its nearest imported ancestor came from, if any.
fn format_of(store: &Store, session: &OpenSession) -> Option<&'static Format> {
    let mut own_log_first = session.history.segments().rev();
    let source = own_log_first.find_map(|segment| store.summary(&segment.session).ok()?.source)?;
    IMPORTERS.iter().map(|importer| importer.format()).find(|format| format.name == source.format)
}

/// The client that can resume the session, if any.
pub(crate) fn client_of(store: &Store, session: &OpenSession) -> Option<Client> {
    Client::named(format_of(store, session)?.name)
}

/// Whether the session is that of an agent whose calls say what they did to its files.
pub(crate) fn has_file_tools(store: &Store, session: &OpenSession) -> bool {
    format_of(store, session).is_some_and(|format| format.has_file_tools)
}

/// Writes `cut` where its client looks for transcripts, and installs hooks in the folder `checkout`
/// that record the resumed agent into `fork`.
pub(crate) fn hand_over(
    store: &Store,
    fork: &SessionId,
    cut: &CutTranscript,
    checkout: &Path,
) -> Result<Handover> {
    let project = checkout.canonicalize().map_err(|cause| Error::io("find", checkout, cause))?;
    let now = store::now();
    let handover = match cut.client {
        Client::ClaudeCode => new_claude_session(&project)?,
        Client::Codex => new_codex_session(now)?,
    };
    let Handover { id, transcript, .. } = &handover;
    // By this event, an import knows that the client's new id means the fork.
    let imported = Drafter::new(store.config()?.masker).own_event(&cut.source_as(id), now)?;
    SessionWriter::new(store, fork).append(&[imported])?.all()?;
    write_private(transcript, |out| cut.write_as(id, &project, out))
        .map_err(|cause| Error::io("write", transcript, cause))?;
    store.remember_transcript(fork, transcript)?;
    hook::install(
        store,
        &HookConfig { client: cut.client, project, keep_content: true, scan: false },
    )?;
    tracing::debug!(%fork, client = handover.client, "handed the fork over");
    Ok(handover)
}

/// Chooses an id and a file for a new session in `project`, as Claude Code would.
fn new_claude_session(project: &Path) -> Result<Handover> {
    /// Claude Code names the folder for a longer path with a hash of its own.
    const MAX_FOLDER_NAME: usize = 200;
    let id = uuid::Builder::from_random_bytes(random_array()?).into_uuid().to_string();
    let dashed =
        |unit: u16| char::from_u32(unit.into()).filter(char::is_ascii_alphanumeric).unwrap_or('-');
    let name: String = project.to_string_lossy().encode_utf16().map(dashed).collect();
    let transcript = client_home("CLAUDE_CONFIG_DIR", ".claude")?
        .join("projects")
        .join(&name[..name.len().min(MAX_FOLDER_NAME)])
        .join(format!("{id}.jsonl"));
    let argument =
        if name.len() > MAX_FOLDER_NAME { transcript.display().to_string() } else { id.clone() };
    let command = vec!["claude".into(), "--resume".into(), argument];
    Ok(Handover { client: Client::ClaudeCode.name(), id, transcript, command })
}

/// Chooses an id and a file for a session that starts `now`, as Codex would.
fn new_codex_session(now: Timestamp) -> Result<Handover> {
    let millis = now.millis().unsigned_abs();
    let id =
        uuid::Builder::from_unix_timestamp_millis(millis, &random_array()?).into_uuid().to_string();
    let to_the_second = now.as_str()[..19].replace(':', "-");
    let transcript = client_home("CODEX_HOME", ".codex")?
        .join("sessions")
        .join(now.date().replace('-', "/"))
        .join(format!("rollout-{to_the_second}-{id}.jsonl"));
    let command = vec!["codex".into(), "resume".into(), id.clone()];
    Ok(Handover { client: Client::Codex.name(), id, transcript, command })
}

/// `N` random bytes, where `N` is at most the length of a UUID.
fn random_array<const N: usize>() -> Result<[u8; N]> {
    let random = store::random_bytes()?;
    Ok(std::array::from_fn(|index| random[index]))
}

/// The client's own folder: the one that `variable` names, or else `default` in the user's home.
fn client_home(variable: &str, default: &str) -> Result<PathBuf> {
    let named = std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    named.or_else(|| Some(std::env::home_dir()?.join(default))).ok_or_else(|| {
        Error::refused("the client's home folder is not known").hint(format!("set {variable}"))
    })
}

/// Creates a file that only its owner may read, since a transcript holds secrets.
fn write_private(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(".".as_ref());
    fs::create_dir_all(folder)?;
    let mut file = BufWriter::with_capacity(256 << 10, tempfile::NamedTempFile::new_in(folder)?);
    fill(&mut file)?;
    file.into_inner()?.persist_noclobber(path)?;
    Ok(())
}
