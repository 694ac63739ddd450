//! Diagnostics on standard error, for `-v` and `AGENTLOG_LOG`.
//!
//! They name sessions, paths, counts and times, and never content or a secret. Libraries' own
//! diagnostics stay off, since they can hold the bodies and headers of requests.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::error::{Error, Result, excerpt};

const VARIABLE: &str = "AGENTLOG_LOG";

/// Starts printing diagnostics, if they are asked for. `verbosity` is how often `-v` was given.
pub(super) fn start(verbosity: u8) -> Result<()> {
    let filter = match (verbosity, std::env::var(VARIABLE).unwrap_or_default().trim()) {
        (0, "") => return Ok(()),
        (0, text) => text.parse().map_err(|cause| {
            Error::usage(format!("{VARIABLE}: `{}` is not a filter", excerpt(text)))
                .hint("give a level such as `debug`, or a part and a level such as `agentlog::store=trace`")
                .caused_by(cause)
        })?,
        (1, _) => Targets::new().with_default(LevelFilter::DEBUG),
        _ => Targets::new().with_default(LevelFilter::TRACE),
    };
    let only_ours = Targets::new().with_target("agentlog", LevelFilter::TRACE);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(tracing_subscriber::fmt::time::uptime());
    // This fails only if the program that calls `main` has a subscriber of its own, which then stays.
    let _ = tracing_subscriber::registry().with(only_ours).with(filter).with(lines).try_init();
    Ok(())
}
