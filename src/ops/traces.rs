//! Takes OpenTelemetry spans as they arrive, and files each trace once it is whole or silent.

use std::time::Duration;

use super::context::Context;
use crate::error::Result;
use crate::import::{TraceFiling, file_waiting_traces, receive_traces};

pub(crate) use crate::import::is_compressed;

/// Makes the spans of an OTLP export, given as JSON, durable. Returns how many lacked their ids.
pub(crate) fn receive(context: &mut Context<'_>, json: &str) -> Result<u64> {
    let (rejected, report) = receive_traces(context.store_at_once(), json)?;
    warn_of_problems(context, &report);
    Ok(rejected)
}

/// Files each unfinished trace that has had no new span for `silence`, as far as it goes.
pub(crate) fn file_silent(context: &mut Context<'_>, silence: Duration) -> Result<()> {
    let report = file_waiting_traces(context.store_at_once(), silence)?;
    warn_of_problems(context, &report);
    Ok(())
}

fn warn_of_problems(context: &mut Context<'_>, report: &TraceFiling) {
    report.failures.iter().for_each(|failure| context.observer.warn(failure));
    report.problems.iter().for_each(|problem| context.observer.warn(&problem.message));
}
