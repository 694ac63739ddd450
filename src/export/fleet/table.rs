//! One Parquet file, written a row at a time. Every column may be null.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};

const GROUP_ROWS: usize = 64 << 10;
const GROUP_BYTES: usize = 64 << 20;

/// Spark refuses nanoseconds, and widens unsigned numbers.
#[derive(Clone, Copy)]
pub(super) enum Type {
    Text,
    Number,
    Flag,
    /// Microseconds, in UTC.
    Time,
}

pub(super) type Schema = &'static [(&'static str, Type)];

#[derive(Default)]
struct Column {
    is_set: Vec<i16>,
    texts: Vec<ByteArray>,
    numbers: Vec<i64>,
    flags: Vec<bool>,
}

pub(super) struct Table {
    path: PathBuf,
    schema: Schema,
    columns: Vec<Column>,
    /// The column that the next cell goes to.
    next: usize,
    bytes: usize,
    writer: Option<SerializedFileWriter<NamedTempFile>>,
}

/// Engines pass over a name that starts with a dot, as this one's does.
pub(super) fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut builder = tempfile::Builder::new();
    // An engine often runs as another user, so the umask decides who may read.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    builder.tempfile_in(folder)
}

impl Table {
    pub(super) fn new(path: PathBuf, schema: Schema) -> Self {
        let columns = schema.iter().map(|_| Column::default()).collect();
        Self { path, schema, columns, next: 0, bytes: 0, writer: None }
    }

    fn cell(&mut self, is_set: bool) -> &mut Column {
        let column = &mut self.columns[self.next];
        column.is_set.push(is_set.into());
        self.next = (self.next + 1) % self.schema.len();
        column
    }

    pub(super) fn text(&mut self, text: Option<impl ToString>) -> &mut Self {
        let text = text.map(|text| ByteArray::from(text.to_string().into_bytes()));
        self.bytes += text.as_ref().map_or(0, ByteArray::len);
        self.cell(text.is_some()).texts.extend(text);
        self
    }

    pub(super) fn number(&mut self, number: Option<impl TryInto<i64>>) -> &mut Self {
        let number = number.and_then(|number| number.try_into().ok());
        self.cell(number.is_some()).numbers.extend(number);
        self
    }

    pub(super) fn flag(&mut self, flag: bool) -> &mut Self {
        self.cell(true).flags.push(flag);
        self
    }

    pub(super) fn end_row(&mut self) -> Result<()> {
        let is_full = self.columns[0].is_set.len() >= GROUP_ROWS || self.bytes >= GROUP_BYTES;
        if is_full { self.write_group().map_err(|cause| self.failed(cause)) } else { Ok(()) }
    }

    fn failed(&self, cause: ParquetError) -> Error {
        Error::io("write", &self.path, io::Error::other(cause))
    }

    fn open(&self) -> Result<SerializedFileWriter<NamedTempFile>, ParquetError> {
        let field = |(name, kind): &(&str, Type)| match kind {
            Type::Text => format!("optional binary {name} (STRING);"),
            Type::Number => format!("optional int64 {name};"),
            Type::Flag => format!("optional boolean {name};"),
            Type::Time => format!("optional int64 {name} (TIMESTAMP(MICROS, true));"),
        };
        let fields: String = self.schema.iter().map(field).collect();
        let schema = Arc::new(parse_message_type(&format!("message row {{ {fields} }}"))?);
        let settings =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        SerializedFileWriter::new(temporary_beside(&self.path)?, schema, Arc::new(settings.build()))
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let mut writer = self.writer.take().map_or_else(|| self.open(), Ok)?;
        if !self.columns[0].is_set.is_empty() {
            let mut group = writer.next_row_group()?;
            for (column, (_, kind)) in self.columns.iter_mut().map(std::mem::take).zip(self.schema)
            {
                let (Some(mut out), is_set) = (group.next_column()?, Some(&column.is_set[..]))
                else {
                    break;
                };
                match kind {
                    Type::Text => {
                        out.typed::<ByteArrayType>().write_batch(&column.texts, is_set, None)
                    }
                    Type::Flag => out.typed::<BoolType>().write_batch(&column.flags, is_set, None),
                    _ => out.typed::<Int64Type>().write_batch(&column.numbers, is_set, None),
                }?;
                out.close()?;
            }
            group.close()?;
        }
        (self.writer, self.bytes) = (Some(writer), 0);
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.writer.is_none() && self.columns[0].is_set.is_empty()
    }

    /// Puts the file in its place, whole.
    pub(super) fn finish(mut self) -> Result<()> {
        let mut finish = || {
            self.write_group()?;
            let Some(writer) = self.writer.take() else { return Ok(()) };
            let file = writer.into_inner()?;
            file.as_file().sync_data()?;
            file.persist(&self.path).map(drop).map_err(|error| error.error.into())
        };
        finish().map_err(|cause| self.failed(cause))
    }
}
