//! A verified history, or one step's lineage, in the formats of other tools.
//!
//! An [`ExportSource`] is the session to export. It is read as a series of records, one an event,
//! which an `Exporter` writes in its format. To add a format, implement that trait in a file of its
//! own and list it in `format.rs`. The Parquet tables in `fleet` cover a whole store, and stand apart.
//!
//! Nothing here reads the clock, so one log always gives the same bytes. Records are written as
//! they are read; only the graph is held in memory.

mod agent_trace;
mod csv;
mod exporter;
mod file;
mod fleet;
mod format;
mod in_toto;
mod openlineage;
mod otlp;
mod prov;
mod reader;
mod record;
mod report;
mod source;
mod spool;

pub(crate) use self::agent_trace::{AgentTrace, TracedFile, TracedStep};
pub(crate) use self::file::write_file_atomically;
pub(crate) use self::fleet::{ParquetExported, export_fleet};
pub(crate) use self::format::ExportFormat;
pub(crate) use self::report::{Choice, SessionsReport};
pub(crate) use self::source::ExportSource;
