//! Searches many histories, and reads the events that they share only once.

use std::path::PathBuf;

use foldhash::HashMap;

use super::history::History;
use super::scan::Position;
use crate::error::Result;
use crate::event::Event;

/// What a search has found in each log so far. A thousand forks then cost one reading of their parent.
pub(crate) struct SharedScan<T, F> {
    /// Gives what is wanted of an event, if anything is.
    pick: F,
    logs: HashMap<PathBuf, ScannedLog<T>>,
}

/// The start of one log file, as far as any history has needed it.
struct ScannedLog<T> {
    end: Position,
    /// Each with the `seq` of its event, in log order.
    found: Vec<(u64, T)>,
}

impl<T, F: FnMut(Event<'_>) -> Option<T>> SharedScan<T, F> {
    pub(crate) fn new(pick: F) -> Self {
        Self { pick, logs: HashMap::default() }
    }

    /// Gives `each` what was picked from the events of `history`, with the `seq` of each, in order.
    ///
    /// At damage it fails, having given all that comes before.
    pub(crate) fn scan(&mut self, history: &History, mut each: impl FnMut(u64, &T)) -> Result<()> {
        for segment in history.segments() {
            let unread = || ScannedLog { end: Position::default(), found: Vec::new() };
            let ScannedLog { end, found } =
                self.logs.entry(segment.path.clone()).or_insert_with(unread);
            let mut outcome = Ok(());
            if end.offset < segment.size {
                outcome = history.scan_segment(segment, end, |event, _| {
                    found.extend((self.pick)(event).map(|picked| (event.seq(), picked)));
                    Ok(())
                });
            }
            let inherited = found.iter().take_while(|(seq, _)| *seq < segment.end.next_seq);
            inherited.for_each(|(seq, picked)| each(*seq, picked));
            outcome?;
        }
        Ok(())
    }
}
