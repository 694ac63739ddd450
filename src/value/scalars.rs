//! Dates, times and decimals, as Arrow and Parquet store them, as plain data.

use chrono::DateTime;

use super::datum::Datum;

const SECONDS_IN_DAY: i64 = 86_400;

/// The date that is `days` after the Unix epoch, as ISO 8601 text.
pub(super) fn date(days: i64) -> Datum {
    let midnight = days.checked_mul(SECONDS_IN_DAY).and_then(DateTime::from_timestamp_secs);
    midnight.map_or_else(out_of_range, |time| Datum::Text(time.date_naive().to_string().into()))
}

/// The time that is `ticks` after the Unix epoch, as ISO 8601 text with no zone.
pub(super) fn time(ticks: i64, ticks_in_second: i64) -> Datum {
    let nanos = ticks.rem_euclid(ticks_in_second) * (1_000_000_000 / ticks_in_second);
    let time = DateTime::from_timestamp(ticks.div_euclid(ticks_in_second), nanos as u32);
    time.map_or_else(out_of_range, |time| Datum::Text(format!("{:?}", time.naive_utc()).into()))
}

/// The number `digits` × 10^-`scale`. With a fraction, it is the nearest float.
pub(super) fn decimal(digits: i128, scale: i32) -> Datum {
    match i64::try_from(digits) {
        Ok(whole) if scale == 0 => Datum::Number(whole.into()),
        _ => Datum::float(format!("{digits}e{}", -i64::from(scale)).parse().unwrap_or(f64::NAN)),
    }
}

fn out_of_range() -> Datum {
    Datum::Unreadable("a time".into())
}
