//! Writes a session in another tool's format, or the whole store as Parquet tables.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::context::Context;
use super::subject::Subject;
use super::warnings;
use crate::error::{Error, Result};
use crate::event::{EventHash, PrivateKey, SessionId};
pub(crate) use crate::export::{ExportFormat, ParquetExported};
use crate::export::{ExportSource, export_fleet, write_file_atomically};
use crate::governance::require_signing_key;
use crate::session::SessionChoice;
use crate::store::Store;

/// What to export, and in which format.
pub(crate) struct ExportRequest {
    /// It parses from its name, such as `csv`.
    pub(crate) format: ExportFormat,
    pub(crate) session: SessionChoice,
    /// A REF, or the name of a file or a table, to export only that and all that it rests on.
    pub(crate) lineage_of: Option<String>,
    /// Whether to include prompts, outputs, private paths and all other content.
    pub(crate) with_content: bool,
    /// For a signed format, a file with the private key. By default, the one that the settings name.
    pub(crate) key_file: Option<PathBuf>,
}

/// Where an export goes.
pub(crate) enum ExportDestination<'a> {
    /// A file, which is written whole or left as it was.
    File(&'a Path),
    /// A writer, which should be buffered. It is flushed at the end.
    Writer(&'a mut dyn Write),
}

/// The history that was exported.
#[derive(Debug)]
pub(crate) struct Exported {
    /// Its last event.
    pub(crate) head: EventHash,
}

/// Which sessions to export as Parquet tables, and where.
pub(crate) struct ExportParquetRequest {
    /// Only this session and its ancestors. By default, every session.
    pub(crate) session: Option<SessionId>,
    /// A new or empty folder, or that of an earlier export.
    pub(crate) folder: PathBuf,
}

/// Verifies a session, and writes it out. The same log always gives the same bytes.
pub(crate) fn export(
    context: &mut Context<'_>,
    request: &ExportRequest,
    destination: ExportDestination<'_>,
) -> Result<Exported> {
    let store = context.store_for_copying()?;
    let key = signing_key(store, request)?;
    let source = open_source(context, store, request, key)?;
    let session = source.session();
    warnings::of_trust(context.observer, session);
    let (format, with_content) = (request.format, request.with_content);
    tracing::debug!(session = %session.id(), format = format.name(), with_content, "exporting");
    let write = |out: &mut dyn Write| format.write(&source, out);
    match destination {
        ExportDestination::Writer(out) => write(out)?,
        ExportDestination::File(path) => {
            context.reading("exporting", None, || write_file_atomically(store, path, write))?;
            if with_content {
                store.note_copy(session.id(), path);
            }
        }
    }
    Ok(Exported { head: session.history.head() })
}

/// Adds what is new in the store to a folder of Parquet tables.
pub(crate) fn export_parquet(
    context: &mut Context<'_>,
    request: &ExportParquetRequest,
) -> Result<ParquetExported> {
    let store = context.store_for_copying()?;
    export_fleet(store, request.session.as_ref(), &request.folder, &mut |doing, done, total| {
        context.observer.progress(doing, done, Some(total));
    })
}

/// The key to sign with, if the format is signed.
fn signing_key(store: &Store, request: &ExportRequest) -> Result<Option<PrivateKey>> {
    if request.format.is_signed() {
        return require_signing_key(store, request.key_file.as_deref()).map(Some);
    }
    match request.key_file {
        Some(_) => Err(Error::usage("only in-toto is signed, so only it takes --key")),
        None => Ok(None),
    }
}

/// Opens and verifies the session, and narrows it to a lineage if one was asked for.
fn open_source(
    context: &mut Context<'_>,
    store: &Store,
    request: &ExportRequest,
    key: Option<PrivateKey>,
) -> Result<ExportSource> {
    let open =
        |session_id: &SessionId| ExportSource::open(store, session_id, request.with_content, key);
    let Some(subject) = &request.lineage_of else {
        return open(&context.session_id(&request.session)?);
    };
    let (session, found) = Subject::find(context, &request.session, subject)?;
    let mut source = open(session.id())?;
    match found {
        Subject::Step(step) => source.narrow_to(step, None),
        Subject::File(file) => {
            if file.matches_disk == Some(false) {
                context.observer.warn(
                    &"the file on disk is not the one that was recorded, which this is about",
                );
            }
            source.narrow_to(file.producer, Some(file.name));
        }
    }
    Ok(source)
}
