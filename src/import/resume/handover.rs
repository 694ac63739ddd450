//! Gives a fork to the client that ran its parent, as a transcript that the client can resume.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::cut::Cut;
use super::hook::{self, HookConfig};
use super::live::Client;
use crate::error::{Error, Result};
use crate::event::{Drafter, EventHash, SessionId, Source};
use crate::fold::Seq;
use crate::session::{OpenSession, SessionWriter};
use crate::store::{self, Store};

/// Claude Code names a folder with a longer path by a hash of its own.
const MAX_PROJECT_NAME: usize = 200;

#[derive(Serialize)]
pub(crate) struct Handover {
    pub(crate) client: &'static str,
    /// The client's id for the new session.
    id: String,
    pub(crate) transcript: PathBuf,
    /// To be run in the checkout.
    pub(crate) command: Vec<String>,
}

/// The client whose transcript the history came from, if it came from one.
pub(crate) fn client_of(store: &Store, view: &OpenSession) -> Option<Client> {
    let format = |session| Some(store.summary(session).ok()?.source?.format);
    let format = view.history.segments().rev().find_map(|segment| format(&segment.session))?;
    Client::ALL.into_iter().find(|client| client.name() == format)
}

/// `kept` is in log order. With no `transcript`, it is the one that gave the last of them.
pub(crate) fn cut_transcript(
    store: &Store,
    parent: &OpenSession,
    kept: &[Seq],
    transcript: Option<&Path>,
) -> Result<Cut> {
    let last = kept.last().copied().unwrap_or_default();
    let segments = parent.history.segments().filter(|it| it.end.next_seq > u64::from(last));
    let remembered =
        segments.filter_map(|it| store.transcript_of(&it.session)).find(|it| it.is_file());
    let path = transcript.map(Path::to_owned).or(remembered).ok_or_else(|| {
        Error::refused("the session's transcript is gone, or was not recorded with content")
            .hint("name it with --transcript FILE, or import it with --content")
    })?;
    let kept: foldhash::HashSet<EventHash> =
        kept.iter().map(|step| parent.graph.hash(*step)).collect();
    Cut::of(store, &parent.history, &path, |step| kept.contains(&step))
}

/// Writes the transcript where the client looks for it, and has the hooks record into `fork`.
pub(crate) fn hand_over(
    store: &Store,
    fork: &SessionId,
    cut: &Cut,
    dir: &Path,
) -> Result<Handover> {
    let project = dir.canonicalize().map_err(|cause| Error::io("find", dir, cause))?;
    let (random, now) = (store::random_bytes()?, store::now());
    let (id, transcript, command) = match cut.client {
        Client::ClaudeCode => {
            let id = uuid::Builder::from_random_bytes(std::array::from_fn(|at| random[at]))
                .into_uuid()
                .to_string();
            let dashed = |unit: u16| {
                char::from_u32(unit.into()).filter(char::is_ascii_alphanumeric).unwrap_or('-')
            };
            let name: String = project.to_string_lossy().encode_utf16().map(dashed).collect();
            let folder = home("CLAUDE_CONFIG_DIR", ".claude")?.join("projects");
            let file =
                folder.join(&name[..name.len().min(MAX_PROJECT_NAME)]).join(format!("{id}.jsonl"));
            let named =
                if name.len() > MAX_PROJECT_NAME { file.display().to_string() } else { id.clone() };
            (id, file, ["claude".to_owned(), "--resume".into(), named])
        }
        Client::Codex => {
            let millis = now.millis().unsigned_abs();
            let id = uuid::Builder::from_unix_timestamp_millis(
                millis,
                &std::array::from_fn(|at| random[at]),
            );
            let id = id.into_uuid().to_string();
            let folder =
                home("CODEX_HOME", ".codex")?.join("sessions").join(now.date().replace('-', "/"));
            let file =
                folder.join(format!("rollout-{}-{id}.jsonl", now.as_str()[..19].replace(':', "-")));
            (id.clone(), file, ["codex".to_owned(), "resume".into(), id])
        }
    };
    let (text, source) = cut.renamed(&id, &project);
    // By this event an import knows the new id for the fork's.
    let line = json!({ "event": Source::EVENT, "data": source });
    SessionWriter::new(store, fork)
        .append(&[Drafter::new(store.config()?.masker).own(&line, now)?])?
        .all()?;
    write_private(&transcript, &text).map_err(|cause| Error::io("write", &transcript, cause))?;
    store.remember_transcript(fork, &transcript)?;
    hook::install(store, &HookConfig { client: cut.client, project, keep_content: true })?;
    Ok(Handover { client: cut.client.name(), id, transcript, command: command.into() })
}

fn home(variable: &str, default: &str) -> Result<PathBuf> {
    let named = std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let home = named.or_else(|| Some(std::env::home_dir()?.join(default)));
    home.ok_or_else(|| {
        Error::refused("the client's home folder is not known").hint(format!("set {variable}"))
    })
}

/// A transcript holds secrets, so only its owner may read it.
fn write_private(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(".".as_ref());
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist_noclobber(path).map(drop).map_err(Into::into)
}
