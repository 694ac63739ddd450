//! What is written beside the log of a session that has ended.

use super::metrics::assess_session;
use super::summary::summary_markdown;
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::store::Store;

/// Puts beside the log of a session that has ended its reports, and if a key is set, a checkpoint.
pub(crate) fn close_session(store: &Store, session: &SessionId) -> Result<()> {
    let sign =
        || store.signing_key()?.map(|key| store.sign(&store.history(session)?, &key)).transpose();
    let signed = sign().map_err(|error| error.at(format_args!("{session} was not signed")));
    let write = || {
        let assessment = assess_session(store, session)?;
        let json = serde_json::to_string_pretty(&assessment).map_err(Error::encoding)?;
        store.write_derived(session, "metrics.json", &(json + "\n"))?;
        store.write_derived(session, "summary.md", &summary_markdown(store, session, &assessment)?)
    };
    signed.and(
        write()
            .map_err(|error| error.at(format_args!("the reports on {session} were not written"))),
    )
}
