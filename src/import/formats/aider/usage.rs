//! Reads the tokens that Aider prints after a reply.

use crate::event::Usage;

/// The tokens in a notice such as `Tokens: 2.3k sent, 1.1k cache hit, 41 received. Cost: …`.
///
/// They are estimates. Large figures are rounded, and while it streams, Aider counts by itself.
pub(super) fn usage_in(notice: &str) -> Option<Usage> {
    let (figures, _) = notice.strip_prefix("Tokens: ")?.split_once(" received")?;
    let mut usage = Usage { estimated: true, ..Usage::default() };
    for figure in figures.split(", ") {
        let (count, name) = figure.split_once(' ').unwrap_or((figure, "received"));
        let bucket = match name {
            "sent" => &mut usage.input,
            "received" => &mut usage.output,
            "cache write" => &mut usage.cache_write,
            "cache hit" | "cached" => &mut usage.cache_read,
            _ => continue,
        };
        *bucket = Some(count_in(count)?);
    }
    let cached = usage.cache_read.unwrap_or(0) + usage.cache_write.unwrap_or(0);
    // Whether `sent` includes a cache's tokens once, twice or not at all depends on the version.
    usage.input = usage.input.map(|sent| sent.checked_sub(cached).unwrap_or(sent));
    Some(usage)
}

/// The tokens in `12 prompt tokens, 3 completion tokens`, which old versions print before a reply.
pub(super) fn usage_before_reply(notice: &str) -> Option<Usage> {
    let (input, rest) = notice.split_once(" prompt tokens, ")?;
    let (output, _) = rest.split_once(" completion tokens")?;
    Some(Usage { input: Some(count_in(input)?), output: count_in(output), ..Usage::default() })
}

/// The number that is written as `12`, `1,234`, `2.3k` or `15k`.
fn count_in(text: &str) -> Option<u64> {
    let (digits, unit) = text.strip_suffix('k').map_or((text, 1.0), |digits| (digits, 1000.0));
    let count = digits.replace(',', "").parse::<f64>().ok()? * unit;
    (0.0..1e12).contains(&count).then(|| count.round() as u64)
}
