//! The list of export formats.

use std::io::Write;
use std::str::FromStr;

use super::exporter::{ExportWriter, Exporter};
use super::source::ExportSource;
use super::{csv, in_toto, openlineage, otlp, prov, report};
use crate::error::{Error, Result, excerpt};

/// Every format, in the order in which help lists them.
const EXPORTERS: &[&dyn Exporter] = &[
    &prov::ProvJson,
    &openlineage::OpenLineage,
    &in_toto::InToto,
    &otlp::OtlpJson,
    &csv::Csv,
    &report::AuditReport,
];

/// A format that a session can be exported in. It parses from its name.
#[derive(Clone, Copy)]
pub(crate) struct ExportFormat(&'static dyn Exporter);

impl ExportFormat {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        EXPORTERS.iter().copied().map(Self)
    }

    pub(crate) fn name(self) -> &'static str {
        self.0.name()
    }

    /// Whether its output is signed, so that the source must have a key.
    pub(crate) fn is_signed(self) -> bool {
        self.0.is_signed()
    }

    /// Writes `source` to `out` in this format, and flushes `out`.
    pub(crate) fn write(self, source: &ExportSource, out: &mut dyn Write) -> Result<()> {
        let mut out = ExportWriter::new(out);
        self.0.write(source, &mut out)?;
        out.flush()
    }
}

impl FromStr for ExportFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::all().find(|format| format.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::all().map(Self::name).collect();
            Error::usage(format!("there is no export format `{}`", excerpt(name)))
                .hint(format!("the formats are {}", names.join(", ")))
        })
    }
}
