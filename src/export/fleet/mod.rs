//! Exports a whole store as Parquet tables, for queries over many sessions. See `docs/fleet.md`.

#[cfg(feature = "parquet")]
mod folder;
mod outcome;
#[cfg(feature = "parquet")]
mod rows;
#[cfg(feature = "parquet")]
mod table;
#[cfg(feature = "parquet")]
mod update;

pub(crate) use self::outcome::ParquetExported;
#[cfg(feature = "parquet")]
pub(crate) use self::update::export_fleet;

/// Refuses, in a build that cannot write Parquet.
#[cfg(not(feature = "parquet"))]
pub(crate) fn export_fleet(
    _store: &crate::store::Store,
    _only: Option<&crate::event::SessionId>,
    _folder: &std::path::Path,
    _progress: crate::text::Progress<'_>,
) -> crate::error::Result<ParquetExported> {
    Err(crate::error::Error::refused("this agentlog was built without the `parquet` feature"))
}
