//! Tells whether this process was started by an agent that is being recorded.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::event::{Masker, SessionId};
use crate::import::client::Client;
use crate::import::file::TranscriptFile;
use crate::import::input::json::RawObject;
use crate::import::output::destination::Destination;
use crate::import::report::ImportReport;
use crate::store::{SessionStorage, Store};

/// How long to wait for a session's first hook, in a store that has had hooks before.
const MAX_WAIT: Duration = Duration::from_millis(1000);

/// The session of the agent whose command this process is, if the store has that session.
///
/// Where one agent has started another, it is the session that was last written to.
pub(crate) fn enclosing_session(store: &Store) -> Result<Option<SessionId>> {
    let ids_of = |client: Client| {
        client
            .session_variables()
            .iter()
            .filter_map(move |name| Some((client, std::env::var(name).ok()?)))
    };
    let named: Vec<_> =
        Client::ALL.into_iter().flat_map(ids_of).filter(|(_, id)| !id.is_empty()).collect();
    if named.is_empty() || !store.exists()? {
        return Ok(None);
    }
    let started = Instant::now();
    loop {
        let mut found = Vec::new();
        for (client, id) in &named {
            let file = TranscriptFile::new(
                Path::new(""),
                client.format(),
                Some(id.clone()),
                &RawObject::default(),
            );
            let destination = Destination::new(store, Masker::default(), false);
            let session = destination.choose_session(&file, &mut ImportReport::default())?;
            if store.storage_of(&session)? == Some(SessionStorage::Live) {
                found.push((store.summary(&session)?.last_at, session));
            }
        }
        if !found.is_empty() || !store.has_had_hooks() || started.elapsed() >= MAX_WAIT {
            return Ok(found.into_iter().max_by_key(|(time, _)| *time).map(|(_, session)| session));
        }
        thread::sleep(Duration::from_millis(50));
    }
}
