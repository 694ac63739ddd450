//! Numbers the records that have no id of their own.

use foldhash::HashMap;

/// Counts how often each name has come up.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(in crate::import::formats) struct Counter(HashMap<String, usize>);

impl Counter {
    /// Counts `name` once more, and returns its count, which starts at 1.
    pub(in crate::import::formats) fn next(&mut self, name: &str) -> usize {
        let count = self.0.entry(name.to_owned()).or_default();
        *count += 1;
        *count
    }

    /// Counts `name` once more, and returns it, with its count if it has come up before.
    pub(in crate::import::formats) fn unique(&mut self, name: &str) -> String {
        match self.next(name) {
            1 => name.to_owned(),
            count => format!("{name}/{count}"),
        }
    }
}
