//! One Parquet file, written a row at a time.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// A row group is written out once it has this many rows, or this many bytes of text.
const MAX_GROUP_ROWS: usize = 64 << 10;
const MAX_GROUP_TEXT_BYTES: usize = 64 << 20;

/// A table's name, and the name and type of each column. Every column may hold nulls.
pub(super) struct TableSchema {
    pub(super) name: &'static str,
    pub(super) columns: &'static [(&'static str, ColumnType)],
}

/// The type of a column.
#[derive(Clone, Copy)]
pub(super) enum ColumnType {
    Text,
    /// A signed integer, since Spark widens an unsigned one.
    Number,
    Flag,
    /// Microseconds in UTC, since Spark refuses nanoseconds.
    Time,
}

/// Writes one file of a table. Give it a cell for each column in order, and then end the row.
///
/// The file appears at its path only when it is finished.
pub(super) struct TableWriter {
    path: PathBuf,
    schema: &'static TableSchema,
    /// The rows that have not been written out yet.
    buffers: Vec<ColumnBuffer>,
    /// How many bytes of text those hold.
    buffered_text_bytes: usize,
    /// The column that the next cell goes to.
    next_column: usize,
    /// The temporary file, once a row group has been written to it.
    file: Option<SerializedFileWriter<NamedTempFile>>,
}

/// The cells of one column in a row group. Only the list of the column's type is used.
#[derive(Default)]
struct ColumnBuffer {
    /// For each row, 1 if it has a value and 0 if it is null.
    definition_levels: Vec<i16>,
    texts: Vec<ByteArray>,
    numbers: Vec<i64>,
    flags: Vec<bool>,
}

impl TableWriter {
    pub(super) fn new(path: PathBuf, schema: &'static TableSchema) -> Self {
        let buffers = schema.columns.iter().map(|_| ColumnBuffer::default()).collect();
        Self { path, schema, buffers, buffered_text_bytes: 0, next_column: 0, file: None }
    }

    pub(super) fn text(&mut self, text: Option<impl ToString>) -> &mut Self {
        let text = text.map(|text| ByteArray::from(text.to_string().into_bytes()));
        self.buffered_text_bytes += text.as_ref().map_or(0, ByteArray::len);
        self.start_cell(text.is_some()).texts.extend(text);
        self
    }

    /// Adds a number or a time. One that does not fit in 64 signed bits becomes null.
    pub(super) fn number(&mut self, number: Option<impl TryInto<i64>>) -> &mut Self {
        let number = number.and_then(|number| number.try_into().ok());
        self.start_cell(number.is_some()).numbers.extend(number);
        self
    }

    pub(super) fn flag(&mut self, flag: bool) -> &mut Self {
        self.start_cell(true).flags.push(flag);
        self
    }

    pub(super) fn end_row(&mut self) -> Result<()> {
        if self.buffered_rows() >= MAX_GROUP_ROWS
            || self.buffered_text_bytes >= MAX_GROUP_TEXT_BYTES
        {
            let file = self.write_row_group().map_err(|cause| self.cannot_write(cause))?;
            self.file = Some(file);
        }
        Ok(())
    }

    /// Whether it has been given no row.
    pub(super) fn is_empty(&self) -> bool {
        self.file.is_none() && self.buffered_rows() == 0
    }

    /// Writes the remaining rows, and moves the file to its path.
    pub(super) fn finish(mut self) -> Result<()> {
        let mut finish = || -> Result<(), ParquetError> {
            let temporary = self.write_row_group()?.into_inner()?;
            temporary.as_file().sync_data()?;
            temporary.persist(&self.path).map_err(|failure| failure.error)?;
            Ok(())
        };
        finish().map_err(|cause| self.cannot_write(cause))
    }

    /// Moves on to the next column, and returns the buffer in which to put the cell's value.
    fn start_cell(&mut self, has_value: bool) -> &mut ColumnBuffer {
        let buffer = &mut self.buffers[self.next_column];
        buffer.definition_levels.push(has_value.into());
        self.next_column = (self.next_column + 1) % self.schema.columns.len();
        buffer
    }

    fn buffered_rows(&self) -> usize {
        self.buffers[0].definition_levels.len()
    }

    /// Writes any buffered rows to the file, which it creates if need be and hands to the caller.
    fn write_row_group(&mut self) -> Result<SerializedFileWriter<NamedTempFile>, ParquetError> {
        let mut file = self.file.take().map_or_else(|| self.create_file(), Ok)?;
        if self.buffered_rows() == 0 {
            return Ok(file);
        }
        let mut group = file.next_row_group()?;
        for buffer in self.buffers.iter_mut().map(std::mem::take) {
            let Some(mut column) = group.next_column()? else { break };
            let levels = Some(&buffer.definition_levels[..]);
            match column.untyped() {
                ColumnWriter::ByteArrayColumnWriter(out) => {
                    out.write_batch(&buffer.texts, levels, None)
                }
                ColumnWriter::BoolColumnWriter(out) => out.write_batch(&buffer.flags, levels, None),
                ColumnWriter::Int64ColumnWriter(out) => {
                    out.write_batch(&buffer.numbers, levels, None)
                }
                _ => Err(ParquetError::General("a column has a type that no table uses".into())),
            }?;
            column.close()?;
        }
        group.close()?;
        self.buffered_text_bytes = 0;
        Ok(file)
    }

    fn create_file(&self) -> Result<SerializedFileWriter<NamedTempFile>, ParquetError> {
        let field = |(name, kind): &(&str, ColumnType)| match kind {
            ColumnType::Text => format!("optional binary {name} (STRING);"),
            ColumnType::Number => format!("optional int64 {name};"),
            ColumnType::Flag => format!("optional boolean {name};"),
            ColumnType::Time => format!("optional int64 {name} (TIMESTAMP(MICROS, true));"),
        };
        let fields: String = self.schema.columns.iter().map(field).collect();
        let schema = parse_message_type(&format!("message row {{ {fields} }}"))?;
        let compression = Compression::ZSTD(ZstdLevel::default());
        let properties = WriterProperties::builder().set_compression(compression).build();
        let temporary = temporary_beside(&self.path)?;
        SerializedFileWriter::new(temporary, Arc::new(schema), Arc::new(properties))
    }

    fn cannot_write(&self, cause: ParquetError) -> Error {
        Error::io("write", &self.path, io::Error::other(cause))
    }
}

/// A temporary file in the folder of `path`, which is created if need be.
///
/// Its name starts with a dot, so query engines pass over it.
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
