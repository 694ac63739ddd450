//! A remote in memory, whose requests fail on demand.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::error::{Error, Result};
use crate::remote::{Objects, Remote};

/// What the remote holds, and what is to go wrong with it.
#[derive(Default)]
pub(crate) struct RemoteState {
    pub(crate) objects: BTreeMap<String, Vec<u8>>,
    /// The names that were read or written.
    pub(crate) touched: Vec<String>,
    /// After this many more requests, one fails: before it takes effect, or after.
    pub(crate) fault: Option<(usize, bool)>,
    /// What another machine writes just before the next piece of a log is.
    pub(crate) rival: BTreeMap<String, Vec<u8>>,
}

/// An object store in memory. Clones share its state.
#[derive(Clone, Default)]
pub(crate) struct MemoryObjects(Arc<Mutex<RemoteState>>);

impl MemoryObjects {
    pub(crate) fn remote(&self) -> Remote {
        Remote::new(Box::new(self.clone()), "remote")
    }

    pub(crate) fn held(&self) -> MutexGuard<'_, RemoteState> {
        self.0.lock().unwrap()
    }

    fn request<T>(&self, name: &str, effect: impl FnOnce(&mut RemoteState) -> T) -> Result<T> {
        let mut held = self.held();
        held.touched.push(name.to_owned());
        let Some((_, takes_effect)) = held.fault.take_if(|(left, _)| *left == 0) else {
            held.fault.iter_mut().for_each(|(left, _)| *left -= 1);
            return Ok(effect(&mut held));
        };
        if takes_effect {
            effect(&mut held);
        }
        Err(Error::io("reach", "remote".as_ref(), std::io::ErrorKind::TimedOut.into()))
    }
}

impl Objects for MemoryObjects {
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let below = |name: &String| Some(name.strip_prefix(folder)?.strip_prefix('/')?.to_owned());
        self.request(folder, |held| held.objects.keys().filter_map(below).collect())
    }

    fn get(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        self.request(name, |held| {
            held.objects.get(name).map(|bytes| bytes[..bytes.len().min(limit)].into())
        })
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        self.request(name, |RemoteState { objects, rival, .. }| {
            if name.starts_with("sessions/") {
                objects.append(rival);
            }
            let is_free = !objects.contains_key(name);
            objects.entry(name.to_owned()).or_insert(bytes);
            is_free
        })
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.request(name, |held| drop(held.objects.remove(name)))
    }
}
