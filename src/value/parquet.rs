//! Reads a Parquet file as a table, within bounds on the memory that it takes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use ::parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use ::parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use ::parquet::data_type::DataType;
use ::parquet::errors::ParquetError;
use ::parquet::file::reader::{FileReader, SerializedFileReader};
use ::parquet::schema::types::ColumnDescriptor;

use super::datum::{Datum, Table};
use super::scalars::{date, decimal, time};

/// The most rows times columns. A cell takes 24 bytes, besides its text.
const MAX_CELLS: usize = 20_000_000;
/// The most bytes that the pages may unpack to, and the most bytes of text in the cells.
const MAX_BYTES: usize = 512 << 20;
const ROWS_IN_BATCH: usize = 4096;

/// Why a file was not read.
enum Refusal {
    TooManyCells,
    TooManyBytes,
    Damaged,
    /// The library's own words, such as for a compression that it was built without.
    Library(ParquetError),
}

impl From<ParquetError> for Refusal {
    fn from(cause: ParquetError) -> Self {
        Self::Library(cause)
    }
}

/// Reads the file. The error completes "a Parquet file …".
pub(super) fn read(bytes: &[u8]) -> Result<Table, String> {
    // The library panics on some damaged pages.
    let table = catch_unwind(AssertUnwindSafe(|| read_table(bytes)));
    table.unwrap_or(Err(Refusal::Damaged)).map_err(|refusal| match refusal {
        Refusal::TooManyCells => format!("of more than {} million cells", MAX_CELLS / 1_000_000),
        Refusal::TooManyBytes => format!("that unpacks to more than {} MiB", MAX_BYTES >> 20),
        Refusal::Damaged => "that is damaged".into(),
        Refusal::Library(cause) => format!("that is damaged or not supported ({cause})"),
    })
}

fn read_table(bytes: &[u8]) -> Result<Table, Refusal> {
    let file = SerializedFileReader::new(bytes::Bytes::copy_from_slice(bytes))?;
    let (groups, schema) =
        (file.metadata().row_groups(), file.metadata().file_metadata().schema_descr());
    let rows = total(groups.iter().map(|group| group.num_rows()))?;
    if rows.saturating_mul(schema.num_columns().max(1)) > MAX_CELLS {
        return Err(Refusal::TooManyCells);
    }
    let chunks = || groups.iter().flat_map(|group| group.columns());
    // The library would panic at a negative one.
    total(chunks().flat_map(|chunk| {
        [
            chunk.dictionary_page_offset().unwrap_or(0),
            chunk.data_page_offset(),
            chunk.compressed_size(),
        ]
    }))?;
    if total(chunks().map(|chunk| chunk.uncompressed_size()))? > MAX_BYTES {
        return Err(Refusal::TooManyBytes);
    }
    let mut columns = Vec::<(Rc<str>, Vec<Datum>)>::new();
    let mut text_bytes = 0;
    for (index, column) in schema.columns().iter().enumerate() {
        let name = schema.get_column_root(index).name();
        let is_nested = column.path().parts().len() > 1 || column.max_rep_level() > 0;
        // pandas stores an index that has no name under this one.
        if name.starts_with("__index_level_")
            || (is_nested && columns.last().is_some_and(|(last, _)| **last == *name))
        {
            continue;
        }
        let mut reader = CellReader { column, cells: Vec::with_capacity(rows), rows, text_bytes };
        if is_nested {
            reader.cells.resize(rows, Datum::Unreadable("a column of nested values".into()));
        } else {
            for group in 0..groups.len() {
                reader.read_chunk(file.get_row_group(group)?.get_column_reader(index)?)?;
            }
        }
        if reader.cells.len() != rows {
            return Err(Refusal::Damaged);
        }
        text_bytes = reader.text_bytes;
        columns.push((name.into(), reader.cells));
    }
    Ok(Table { rows, columns })
}

/// The sum of counts that a file states.
fn total(mut counts: impl Iterator<Item = i64>) -> Result<usize, Refusal> {
    let sum = counts.try_fold(0_usize, |sum, count| sum.checked_add(count.try_into().ok()?));
    sum.ok_or(Refusal::Damaged)
}

/// Gathers the cells of one column that is not nested.
struct CellReader<'a> {
    column: &'a ColumnDescriptor,
    cells: Vec<Datum>,
    /// How many cells the file says that there are.
    rows: usize,
    /// The bytes of text in the whole table so far.
    text_bytes: usize,
}

impl CellReader<'_> {
    /// Adds the cells of one row group.
    fn read_chunk(&mut self, chunk: ColumnReader) -> Result<(), Refusal> {
        let column = self.column;
        match chunk {
            ColumnReader::BoolColumnReader(chunk) => self.add(chunk, |value| Datum::Bool(*value)),
            ColumnReader::Int32ColumnReader(chunk) => self
                .add(chunk, |value| integer(column, (*value).into(), value.cast_unsigned().into())),
            ColumnReader::Int64ColumnReader(chunk) => {
                self.add(chunk, |value| integer(column, *value, value.cast_unsigned()))
            }
            ColumnReader::Int96ColumnReader(chunk) => {
                self.add(chunk, |value| time(value.to_micros(), 1_000_000))
            }
            ColumnReader::FloatColumnReader(chunk) => {
                // By way of its shortest spelling, so that 0.1 stays within a bound of 0.1.
                self.add(chunk, |value| Datum::float(value.to_string().parse().unwrap_or(f64::NAN)))
            }
            ColumnReader::DoubleColumnReader(chunk) => {
                self.add(chunk, |value| Datum::float(*value))
            }
            ColumnReader::ByteArrayColumnReader(chunk) => {
                self.add(chunk, |value| binary(column, value.data()))
            }
            ColumnReader::FixedLenByteArrayColumnReader(chunk) => {
                self.add(chunk, |value| binary(column, value.data()))
            }
        }
    }

    fn add<T: DataType>(
        &mut self,
        mut chunk: ColumnReaderImpl<T>,
        decode: impl Fn(&T::T) -> Datum,
    ) -> Result<(), Refusal> {
        loop {
            let (mut levels, mut values) = (Vec::new(), Vec::new());
            let (rows, ..) =
                chunk.read_records(ROWS_IN_BATCH, Some(&mut levels), None, &mut values)?;
            if rows == 0 {
                return Ok(());
            }
            if self.cells.len() + rows > self.rows {
                return Err(Refusal::Damaged);
            }
            let mut values = values.iter();
            for row in 0..rows {
                // A column that cannot have missing values has no levels.
                let cell = match levels.get(row) {
                    Some(0) => Datum::Null,
                    _ => decode(values.next().ok_or(Refusal::Damaged)?),
                };
                self.text_bytes += cell.as_str().map_or(0, str::len);
                if self.text_bytes > MAX_BYTES {
                    return Err(Refusal::TooManyBytes);
                }
                self.cells.push(cell);
            }
        }
    }
}

/// Decodes an integer, whose bits are given both as `signed` and as `unsigned`.
fn integer(column: &ColumnDescriptor, signed: i64, unsigned: u64) -> Datum {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(timestamp)), _) if timestamp.unit == TimeUnit::NANOS => {
            time(signed, 1_000_000_000)
        }
        (_, ConvertedType::TIMESTAMP_MICROS) => time(signed, 1_000_000),
        (_, ConvertedType::TIMESTAMP_MILLIS) => time(signed, 1000),
        (_, ConvertedType::DATE) => date(signed),
        (_, ConvertedType::DECIMAL) => decimal(signed.into(), column.type_scale()),
        (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Datum::Number(unsigned.into()),
        (Some(LogicalType::Time(_)), _)
        | (_, ConvertedType::TIME_MILLIS | ConvertedType::TIME_MICROS) => {
            Datum::Unreadable("a time of day".into())
        }
        _ => Datum::Number(signed.into()),
    }
}

/// Decodes text, a UUID, or a decimal, which is big-endian in two's complement.
fn binary(column: &ColumnDescriptor, bytes: &[u8]) -> Datum {
    let decoded = match (column.logical_type_ref(), column.converted_type()) {
        (_, ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON) => {
            str::from_utf8(bytes).ok().map(|text| Datum::Text(text.into()))
        }
        (Some(LogicalType::Uuid), _) => {
            uuid::Uuid::from_slice(bytes).ok().map(|id| Datum::Text(id.to_string().into()))
        }
        (_, ConvertedType::DECIMAL) if bytes.len() <= size_of::<i128>() => {
            let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
            let digits = bytes.iter().fold(sign, |digits, byte| digits << 8 | i128::from(*byte));
            Some(decimal(digits, column.type_scale()))
        }
        _ => None,
    };
    decoded.unwrap_or_else(|| Datum::Unreadable("a column of this type".into()))
}

#[cfg(test)]
mod tests {
    use ::parquet::data_type::Int64Type;
    use ::parquet::file::writer::SerializedFileWriter;
    use ::parquet::schema::parser::parse_message_type;

    use super::*;

    /// A file with one column, in which all rows but the first are missing.
    fn file_of(rows: usize) -> Vec<u8> {
        let schema = parse_message_type("message table { optional int64 n; }").unwrap();
        let mut file =
            SerializedFileWriter::new(Vec::new(), schema.into(), <_>::default()).unwrap();
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let mut levels = vec![0; rows];
        levels[0] = 1;
        column.typed::<Int64Type>().write_batch(&[7], Some(&levels), None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        file.into_inner().unwrap()
    }

    #[test]
    fn a_file_is_read_whatever_its_name_and_damage_is_no_panic() {
        let file = file_of(2);
        assert_eq!(Datum::of_file("part-0", &file).to_string(), r#"[{"n":7},{"n":null}]"#);
        for at in 0..file.len() {
            assert!(read(&file[..at]).is_err());
            for byte in [0, 0x7f, 0xff] {
                let mut damaged = file.clone();
                damaged[at] = byte;
                let columns = read(&damaged).map(|table| table.columns).unwrap_or_default();
                assert!(columns.iter().all(|(_, cells)| cells.len() <= 2));
            }
        }
    }

    #[test]
    fn a_small_file_of_very_many_rows_is_refused() {
        assert_eq!(read(&file_of(MAX_CELLS + 1)).unwrap_err(), "of more than 20 million cells");
    }
}
