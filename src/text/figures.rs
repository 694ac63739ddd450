//! Counts, sizes and times, as a reader wants them.

/// A callback for progress. It is given what is being done, how much of it is done, and how much
/// there is.
pub(crate) type Progress<'a> = &'a mut dyn FnMut(&str, u64, u64);

/// A count with its digits in groups, as in `1,234,567`.
pub(crate) fn number(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A count and its noun, as in `1 step` and `2 steps`.
pub(crate) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{} {noun}s", number(count)),
    }
}

/// A number of bytes in decimal units, as in `1.5 kB`.
pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..999_950 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// A limit that is a whole number of kibibytes, as in `64 KiB` or `16 MiB`.
pub(crate) fn size_limit(bytes: u64) -> String {
    if bytes < 1 << 20 { format!("{} KiB", bytes >> 10) } else { format!("{} MiB", bytes >> 20) }
}

/// A length of time, as in `12 ms` or `1 h 5 min`.
pub(crate) fn duration(millis: f64) -> String {
    match (millis / 1000.0) as u64 {
        0 => format!("{millis:.0} ms"),
        1..60 => format!("{:.1} s", millis / 1000.0),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// US dollars, as in `$1,234.50`. Less than ten cents has four places, and is never shown as nothing.
pub(crate) fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.000_05 {
        return "<$0.0001".to_owned();
    }
    if usd > 0.0 && usd < 0.1 {
        return format!("${usd:.4}");
    }
    let cents = (usd * 100.0).round() as u64;
    format!("${}.{:02}", number(cents / 100), cents % 100)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well() {
        assert_eq!([0, 999, 1_234_567].map(number), ["0", "999", "1,234,567"]);
        assert_eq!(
            [0.0, 1e-6, 0.0045, 0.999, 1234.5].map(dollars),
            ["$0.00", "<$0.0001", "$0.0045", "$1.00", "$1,234.50"]
        );
        assert_eq!([999, 1_500, 999_999].map(size), ["999 B", "1.5 kB", "1.0 MB"]);
        assert_eq!(
            [12.0, 1500.0, 61e3, 3.9e6].map(duration),
            ["12 ms", "1.5 s", "1 min 1 s", "1 h 5 min"]
        );
    }
}
