//! Reads a column that the scanner stored as an Arrow IPC stream of one field and one batch.
//!
//! It stores so the Arrow and polars columns that have dates, or numbers of which some are missing.

use polars_arrow_format::ipc::planus::ReadAsRoot;
use polars_arrow_format::ipc::{
    DateUnit, MessageHeaderRef, MessageRef, Precision, RecordBatchRef, TimeUnit, TypeRef,
};

use super::datum::Datum;
use super::scalars::{date, decimal, time};

/// The most rows of a column of the null type, which takes no bytes however long it is.
const MAX_NULL_ROWS: usize = 10_000_000;

/// The cells of the column. `None` if it is malformed, nested, a dictionary, or of another rare type.
pub(super) fn cells(mut stream: &[u8]) -> Option<Vec<Datum>> {
    let (MessageHeaderRef::Schema(schema), _) = next_message(&mut stream)? else { return None };
    let (MessageHeaderRef::RecordBatch(batch), body) = next_message(&mut stream)? else {
        return None;
    };
    let cell_type = schema.fields().ok()??.get(0)?.ok()?.type_().ok()??;
    let rows = usize::try_from(batch.length().ok()?).ok()?;
    if matches!(cell_type, TypeRef::Null(_)) {
        return (rows <= MAX_NULL_ROWS).then(|| vec![Datum::Null; rows]);
    }
    if batch.compression().ok()?.is_some() {
        return None;
    }
    let (validity, values) = (buffer(batch, body, 0)?, buffer(batch, body, 1)?);
    let cell = |row: usize| match validity.is_empty() || bit(validity, row)? {
        true => cell_at(cell_type, values, row),
        false => Some(Datum::Null),
    };
    (0..rows).map(cell).collect()
}

/// Takes the next message and its body off `stream`.
fn next_message<'a>(stream: &mut &'a [u8]) -> Option<(MessageHeaderRef<'a>, &'a [u8])> {
    let [0xff, 0xff, 0xff, 0xff, size @ ..] = *stream.split_off(..8)?.first_chunk::<8>()? else {
        return None;
    };
    let message =
        MessageRef::read_as_root(stream.split_off(..u32::from_le_bytes(size) as usize)?).ok()?;
    let body = stream.split_off(..usize::try_from(message.body_length().ok()?).ok()?)?;
    Some((message.header().ok()??, body))
}

/// Whether the column in `stream` is of times that have a zone. [`cells`] gives those in UTC.
pub(super) fn has_zone(mut stream: &[u8]) -> bool {
    let mut zone = || {
        let (MessageHeaderRef::Schema(schema), _) = next_message(&mut stream)? else { return None };
        match schema.fields().ok()??.get(0)?.ok()?.type_().ok()?? {
            TypeRef::Timestamp(timestamp) => timestamp.timezone().ok()?,
            _ => None,
        }
    };
    zone().is_some_and(|zone| !zone.is_empty())
}

fn buffer<'a>(batch: RecordBatchRef<'_>, body: &'a [u8], index: usize) -> Option<&'a [u8]> {
    let place = batch.buffers().ok()??.get(index)?;
    body.get(usize::try_from(place.offset()).ok()?..)?.get(..usize::try_from(place.length()).ok()?)
}

fn bit(bits: &[u8], index: usize) -> Option<bool> {
    Some(bits.get(index / 8)? >> (index % 8) & 1 == 1)
}

/// Decodes the cell at `row` of a buffer of `values` that have one width.
fn cell_at(cell_type: TypeRef<'_>, values: &[u8], row: usize) -> Option<Datum> {
    macro_rules! read {
        ($type:ty) => {
            <$type>::from_le_bytes(*values.as_chunks().0.get(row)?)
        };
    }
    Some(match cell_type {
        TypeRef::Bool(_) => Datum::Bool(bit(values, row)?),
        TypeRef::Int(int) => Datum::Number(match (int.bit_width().ok()?, int.is_signed().ok()?) {
            (8, true) => read!(i8).into(),
            (16, true) => read!(i16).into(),
            (32, true) => read!(i32).into(),
            (64, true) => read!(i64).into(),
            (8, false) => read!(u8).into(),
            (16, false) => read!(u16).into(),
            (32, false) => read!(u32).into(),
            (64, false) => read!(u64).into(),
            _ => return None,
        }),
        TypeRef::FloatingPoint(float) => match float.precision().ok()? {
            Precision::Single => Datum::float(read!(f32).into()),
            Precision::Double => Datum::float(read!(f64)),
            Precision::Half => return None,
        },
        TypeRef::Decimal(number) if number.bit_width().ok()? == 128 => {
            decimal(read!(i128), number.scale().ok()?)
        }
        TypeRef::Date(day) if day.unit().ok()? == DateUnit::Day => date(read!(i32).into()),
        TypeRef::Timestamp(timestamp) => {
            let ticks_in_second = match timestamp.unit().ok()? {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1000,
                TimeUnit::Microsecond => 1_000_000,
                TimeUnit::Nanosecond => 1_000_000_000,
            };
            time(read!(i64), ticks_in_second)
        }
        _ => return None,
    })
}
