//! Stored values and tables as plain data, and how two of them differ. Pure.

mod arrow_ipc;
mod by_rows;
mod change;
mod datum;
mod decode;
mod delimited;
mod file;
#[cfg(feature = "parquet")]
mod parquet;
mod scalars;
mod shape;
mod stored;

pub(crate) use self::change::DataChange;
pub(crate) use self::datum::{Datum, Table};
