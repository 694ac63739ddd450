//! Times: many spellings in, one out.

use std::fmt;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize, Serializer};

/// A UTC time to the millisecond, held as `2026-01-04T12:00:00.000Z`, which sorts as time does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Timestamp([u8; 24]);

impl Timestamp {
    pub(crate) const EPOCH: Self = Self(*b"1970-01-01T00:00:00.000Z");

    /// Parses the stored spelling, and no other.
    #[inline]
    pub(crate) fn from_stored(text: &str) -> Option<Self> {
        const SHAPE: &[u8; 24] = b"0000-00-00T00:00:00.000Z";
        let bytes: [u8; 24] = text.as_bytes().try_into().ok()?;
        let fits =
            |at: usize| bytes[at].wrapping_sub(SHAPE[at]) <= if SHAPE[at] == b'0' { 9 } else { 0 };
        let shaped = (0..SHAPE.len()).fold(true, |all, at| all & fits(at));
        let time = Self(bytes);
        (shaped && time.date_time().is_some()).then_some(time)
    }

    /// Parses RFC 3339 and its relatives, RFC 2822, and Unix time. No zone means UTC.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::from_stored(text).or_else(|| {
            let text = text.trim();
            let time = DateTime::parse_from_rfc3339(text)
                .or_else(|_| DateTime::parse_from_rfc2822(text))
                .map(|time| time.to_utc())
                .ok()
                .or_else(|| parse_unix(text))
                .or_else(|| parse_iso_like(text))?;
            Self::from_millis(time.timestamp_millis())
        })
    }

    /// The time that is `millis` after the Unix epoch; `None` outside the years 0 to 9999.
    pub(crate) fn from_millis(millis: i64) -> Option<Self> {
        let time = DateTime::from_timestamp_millis(millis)?;
        let text = time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
        Self::from_stored(&text)
    }

    /// Milliseconds since the Unix epoch.
    pub(crate) fn millis(&self) -> i64 {
        self.date_time().map_or(0, |time| time.and_utc().timestamp_millis())
    }

    pub(crate) fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0).unwrap_or_default()
    }

    pub(crate) fn as_bytes(&self) -> &[u8; 24] {
        &self.0
    }

    /// The date, as in `2026-01-04`.
    pub(crate) fn date(&self) -> &str {
        &self.as_str()[..10]
    }

    /// The time to the second, as in `12:00:00`.
    pub(crate) fn time_of_day(&self) -> &str {
        &self.as_str()[11..19]
    }

    /// The date and the time to the minute, as in `2026-01-04 12:00`.
    pub(crate) fn to_the_minute(self) -> String {
        format!("{} {:.5}", self.date(), self.time_of_day())
    }

    fn date_time(&self) -> Option<NaiveDateTime> {
        let number = |from: usize, to: usize| {
            self.0[from..to].iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'))
        };
        NaiveDate::from_ymd_opt(number(0, 4).cast_signed(), number(5, 7), number(8, 10))?
            .and_hms_milli_opt(number(11, 13), number(14, 16), number(17, 19), number(20, 23))
    }
}

/// Parses Unix time in seconds, milliseconds, microseconds or nanoseconds, which are told apart by
/// their number of digits.
fn parse_unix(text: &str) -> Option<DateTime<Utc>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let millis = match whole.len() {
        9 | 10 => format!("{whole}{fraction:0<3.3}"),
        12 | 13 => whole.to_owned(),
        15 | 16 => whole[..whole.len() - 3].to_owned(),
        18 | 19 => whole[..whole.len() - 6].to_owned(),
        _ => return None,
    };
    DateTime::from_timestamp_millis(millis.parse().ok()?)
}

/// Parses the looser spellings that put the year first. No others are taken, since `01/02/2026`
/// could be either of two days.
fn parse_iso_like(text: &str) -> Option<DateTime<Utc>> {
    const FORMATS: [&str; 4] =
        ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y%m%d %H%M%S%.f", "%Y-%m-%d %H%M%S%.f"];
    let text = text.to_ascii_uppercase();
    let text = text.strip_suffix("UTC").or_else(|| text.strip_suffix("GMT")).unwrap_or(&text);
    let text = text.trim_end().replace('T', " ").replace(',', ".").replace('/', "-");
    let time = FORMATS.iter().find_map(|format| {
        let zoned = DateTime::parse_from_str(&text, &format!("{format} %#z"));
        let naive = || NaiveDateTime::parse_from_str(&text, format).map(|time| time.and_utc());
        zoned.map(|time| time.to_utc()).or_else(|_| naive()).ok()
    });
    let midnight = || NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok()?.and_hms_opt(0, 0, 0);
    time.or_else(|| midnight().map(|time| time.and_utc())).filter(|time| time.year() >= 1000)
}

impl TryFrom<String> for Timestamp {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::from_stored(&text).ok_or("expected a time such as 2026-01-04T12:00:00.000Z")
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_agree() {
        for text in [
            "2026-01-04T12:00:00.000Z",
            "2026-01-04T12:00:00Z",
            "2026-01-04t12:00:00z",
            "2026-01-04T13:00:00+01:00",
            "2026-01-04T07:00:00.000-0500",
            "2026-01-04 14:00:00+02",
            "2026-01-04 12:00:00 +0000",
            "2026-01-04 12:00:00 UTC",
            "2026-01-04 12:00:00,000",
            "2026/01/04 12:00:00",
            "2026-01-04T12:00:00.000999",
            "2026-01-04T12:00Z",
            "20260104T120000Z",
            "Sun, 04 Jan 2026 12:00:00 GMT",
            " 1767528000 ",
            "1767528000.0",
            "1767528000000",
            "1767528000000000",
            "1767528000000000000",
        ] {
            let time = Timestamp::parse(text).unwrap_or_else(|| panic!("{text}"));
            assert_eq!(time.as_str(), "2026-01-04T12:00:00.000Z", "{text}");
        }
        assert_eq!(Timestamp::parse("1767528000.25").unwrap().millis(), 1_767_528_000_250);
    }

    #[test]
    fn doubtful_spellings_are_refused() {
        for text in ["", "yesterday", "01/02/2026", "01/02/26", "12", "2026-02-30T12:00:00.000Z"] {
            assert_eq!(Timestamp::parse(text), None, "{text}");
        }
        assert_eq!(Timestamp::from_stored("2026-01-04T12:00:00Z"), None);
        assert_eq!(Timestamp::from_millis(i64::MAX), None);
    }
}
