//! A verified history, or one step's lineage, in the formats of other tools.
//!
//! Nothing here reads the clock, so one log always gives the same bytes. Records are written as
//! they are read; only the graph is held.

mod file;
#[cfg(feature = "parquet")]
mod fleet;
mod in_toto;
mod openlineage;
mod otlp;
mod prov;
mod record;
mod report;
mod spool;
mod table;

use std::io::Write;

pub(crate) use self::file::write_file_atomically;
pub(crate) use self::fleet::{ParquetExported, export_fleet};
use self::record::{Reader, Record};
use crate::error::{Error, Result};
use crate::event::{ContentRef, EventHash, Kind, PrivateKey, SessionId};
use crate::fold::{Seq, Trust};
use crate::governance::verify_session;
use crate::session::OpenSession;
use crate::store::Store;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExportFormat {
    Prov,
    OpenLineage,
    InToto,
    Otlp,
    Csv,
    Report,
}

impl ExportFormat {
    const ALL: [Self; 6] =
        [Self::Prov, Self::OpenLineage, Self::InToto, Self::Otlp, Self::Csv, Self::Report];

    pub(crate) fn name(self) -> &'static str {
        ["prov", "openlineage", "in-toto", "otlp", "csv", "report"][self as usize]
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter()
    }

    pub(crate) fn is_signed(self) -> bool {
        self == Self::InToto
    }

    pub(crate) fn write(
        self,
        source: &ExportSource,
        key: Option<&PrivateKey>,
        out: &mut dyn Write,
    ) -> Result<()> {
        source.write(self, key, out)?;
        out.flush().map_err(Error::output)
    }
}

impl std::str::FromStr for ExportFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::all().find(|format| format.name() == name);
        found.ok_or_else(|| Error::usage(format!("there is no export format `{name}`")))
    }
}

pub(crate) struct ExportSource {
    store: Store,
    view: OpenSession,
    trust: Arc<Trust>,
    with_content: bool,
    /// The step whose lineage it is, and which events belong to that.
    lineage: Option<(Seq, Vec<bool>)>,
    /// The file whose lineage it is, by its name in the log.
    file: Option<String>,
}

impl ExportSource {
    /// Refuses a log that does not verify.
    pub(crate) fn open(store: &Store, session: &SessionId, with_content: bool) -> Result<Self> {
        let refused = |error: Error| error.at("nothing was exported");
        // It is opened first, so that it holds no event that was not checked.
        let view = store
            .history(session)
            .and_then(|history| OpenSession::open_uncached(store, history))
            .map_err(refused)?;
        verify_session(store, session, None)?
            .damage
            .into_iter()
            .next()
            .map_or(Ok(()), Err)
            .map_err(refused)?;
        view.require_settings()?;
        let trust = view.trust()?;
        Ok(Self { store: store.reopen(), view, trust, with_content, lineage: None, file: None })
    }

    pub(crate) fn session(&self) -> &OpenSession {
        &self.view
    }

    /// Keeps the step, its upstream, and the verdicts that bear on those. Repairs, forks, erasures
    /// and policies stay too, since they tell how it came to be.
    pub(crate) fn narrow_to(&mut self, step: Seq, file: Option<String>) {
        let graph = &self.view.graph;
        let mut covered = graph.with_upstream([step].into_iter());
        let grounds: Vec<_> = (0..=step)
            .filter(|it| covered[*it as usize])
            .filter_map(|it| self.trust.ground(graph, it)?.1)
            .collect();
        for seq in (0..graph.len()).filter(|seq| !graph.is_step(*seq)) {
            covered[seq as usize] = match graph.judgement_at(seq) {
                Some((subject, _)) => covered[subject as usize],
                None => matches!(
                    graph.kind(seq),
                    Kind::RepairApplied | Kind::SessionForked | Kind::ContentErased | Kind::Own
                ),
            };
        }
        grounds.into_iter().for_each(|verdict| covered[verdict as usize] = true);
        (self.lineage, self.file) = (Some((step, covered)), file);
    }

    fn covers(&self, seq: Seq) -> bool {
        self.lineage.as_ref().is_none_or(|(_, covered)| covered[seq as usize])
    }

    fn lineage_of(&self) -> Option<EventHash> {
        self.lineage.as_ref().map(|(step, _)| self.view.graph.hash(*step))
    }

    /// The session's own first event, which no other session has.
    fn identity(&self) -> EventHash {
        self.view.graph.hash(self.view.history.own().start.next_seq as Seq)
    }

    fn each(&self, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let mut reader = Reader::new(self, self.store.content());
        self.view.history.scan(|event| reader.read(event)?.map_or(Ok(()), &mut take))
    }

    /// Not if masking changed them.
    fn exact_bytes(&self, item: &record::Item) -> Result<Option<Vec<u8>>> {
        Ok(self
            .store
            .content()
            .exact(&ContentRef { id: item.id, size: item.size, masked: item.masked })?
            .ok())
    }

    /// Only an in-toto statement needs `key`.
    fn write(
        &self,
        format: ExportFormat,
        key: Option<&PrivateKey>,
        out: &mut dyn Write,
    ) -> Result<()> {
        match (format, key) {
            (ExportFormat::Prov, _) => prov::write(self, out),
            (ExportFormat::OpenLineage, _) => openlineage::write(self, out),
            (ExportFormat::InToto, Some(key)) => in_toto::write(self, key, out),
            (ExportFormat::InToto, None) => {
                Err(Error::refused("an in-toto statement has to be signed"))
            }
            (ExportFormat::Otlp, _) => otlp::write(self, out),
            (ExportFormat::Csv, _) => table::write(self, out),
            (ExportFormat::Report, _) => report::write(self, out),
        }
    }
}
