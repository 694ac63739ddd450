//! What a push or a pull did.

use crate::cli::output::Output;
use crate::error::Result;
use crate::remote::{Change, Report};
use crate::text::counted;

const MAX_LISTED: usize = 50;

/// `verb` is `sent` or `received`, and `ahead` is what to say if the receiving side has more.
pub(in crate::cli) fn print(
    out: &mut Output,
    report: Report,
    json: bool,
    [verb, ahead]: [&str; 2],
) -> Result<()> {
    report.warnings.iter().for_each(|warning| out.warn(warning));

    let mut print = || {
        if json {
            return out.json(&report);
        }
        let (same, changed): (Vec<_>, Vec<_>) =
            report.sessions.iter().partition(|it| it.change == Change::Unchanged);
        out.list("", changed.into_iter(), MAX_LISTED, |it| {
            let what = match it.change {
                Change::Created => format!("new: {} {verb}", counted(it.new_events, "event")),
                Change::Ahead => ahead.to_owned(),
                Change::Diverged => "diverged".to_owned(),
                _ => format!("{} {verb}", counted(it.new_events, "event")),
            };
            Ok(format!("{}  {what}", it.session_id))
        })?;
        for (count, what, noun) in [
            (same.len() as u64, "Up to date", "session"),
            (report.content_items, &format!("Content {verb}"), "item"),
            (report.content_erased, "Content erased", "item"),
        ] {
            if count > 0 {
                writeln!(out, "{what}: {}", counted(count, noun))?;
            }
        }
        Ok(())
    };
    let printed = print();
    out.fail_with(report.failures).and(printed)
}
