//! Stored values and tables as plain data, and how two of them differ. Pure.

mod change;
mod datum;
mod decode;
mod delimited;
mod shape;
mod stored;

pub(crate) use self::change::DataChange;
pub(crate) use self::datum::{Datum, Table};
