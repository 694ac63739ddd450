//! What used a fault, and what only saw it.

use crate::cli::output::{DIM, Output};
use crate::error::Result;
use crate::ops::spread::Spread;
use crate::text::{counted, number};

const MAX_LISTED: usize = 5;
/// More are listed where each is known to have used the fault.
const MAX_LISTED_WITH_EVIDENCE: usize = 10;

/// Lists the steps that used the fault with their evidence, and counts those that only saw it.
pub(in crate::cli) fn print_spread(out: &mut Output, spread: &Spread) -> Result<()> {
    let (paint, found, has_evidence) = (out.paint, &spread.found, spread.tells_use_from_sight());
    let steps = counted(found.used, "step");
    match (found.used, found.seen) {
        (0, 0) => writeln!(out, "  It taints no other step.")?,
        (0, _) => writeln!(out, "  No step is known to have used it.")?,
        _ if has_evidence => writeln!(out, "  It taints {steps} that used it:")?,
        _ => writeln!(out, "  It taints {steps}:")?,
    }
    let limit = if has_evidence { MAX_LISTED_WITH_EVIDENCE } else { MAX_LISTED };
    for (step, evidence, through) in spread.users().take(limit) {
        writeln!(out, "    {}", paint.step(&step)?)?;
        if let Some(phrase) = evidence.phrase().filter(|_| has_evidence) {
            writeln!(
                out,
                "      {}",
                paint.with(DIM, format_args!("by {phrase}, from {through}"))
            )?;
        }
    }
    if let more @ 1.. = found.used - found.used_by.len().min(limit) {
        writeln!(out, "    … and {} more", number(more as u64))?;
    }
    found.seen_sentence().map_or(Ok(()), |sentence| writeln!(out, "  {sentence}"))
}
