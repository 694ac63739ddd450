//! The files that the steps of runs read and wrote, which the graph draws between those steps.

use foldhash::HashMap;
use serde::Serialize;

use crate::event::{Access, Event, Facts, Resource};
use crate::fold::{Graph, Seq};

/// A file or a table, from one write of it to the next.
#[derive(Serialize)]
pub(super) struct FileVersion {
    name: String,
    /// Null if no step is known to have written it.
    writer: Option<Seq>,
    readers: Vec<Seq>,
}

/// What last happened to a file.
#[derive(Clone, Copy)]
enum Latest {
    /// It is in the list of versions, at this position.
    Listed(usize),
    /// This step wrote it, outside any run. It is listed once a run reads it.
    WrittenBy(Seq),
}

/// Gathers the versions from one event after another.
#[derive(Default)]
pub(super) struct FileVersions {
    versions: Vec<FileVersion>,
    /// By each key of the file.
    latest: HashMap<[u8; 32], Latest>,
}

impl FileVersions {
    pub(super) fn add(&mut self, event: Event<'_>, facts: &Facts<'_>) {
        if !event.kind().is_step() {
            return;
        }
        let step = event.seq() as Seq;
        // Most transcripts have no run, and so no file to draw.
        let may_read_listed = facts.run_id.is_some() || !self.versions.is_empty();
        let [reads, named] =
            [facts.reads, facts.named_files].map(|list| list.filter(|_| may_read_listed));
        let name_in_run = |access: &Access<'_>| match &access.place {
            Resource::File(name) | Resource::Table(name)
                if facts.run_id.is_some() && !access.is_absent =>
            {
                Some(name.to_string())
            }
            _ => None,
        };
        let reads = Access::list(event, reads).map(|read| (name_in_run(&read), read));
        // A function names its source file, which is not drawn.
        for (name, read) in reads.chain(Access::list(event, named).map(|read| (None, read))) {
            let writer = match read.keys().find_map(|key| self.latest.get(&key).copied()) {
                Some(Latest::Listed(position)) => {
                    self.versions[position].readers.push(step);
                    continue;
                }
                Some(Latest::WrittenBy(writer)) => Some(writer),
                None => None,
            };
            if let Some(name) = name {
                self.list(&read, FileVersion { name, writer, readers: vec![step] });
            }
        }
        for write in Access::list(event, facts.writes) {
            match name_in_run(&write) {
                Some(name) => {
                    self.list(&write, FileVersion { name, writer: Some(step), readers: Vec::new() })
                }
                None => self.latest.extend(write.keys().map(|key| (key, Latest::WrittenBy(step)))),
            }
        }
    }

    fn list(&mut self, access: &Access<'_>, version: FileVersion) {
        self.latest.extend(access.keys().map(|key| (key, Latest::Listed(self.versions.len()))));
        self.versions.push(version);
    }

    /// The versions, with no link that `graph` does not have, as where the file had changed meanwhile.
    pub(super) fn finish(self, graph: &Graph) -> Vec<FileVersion> {
        let (mut versions, mut unexplained) = (self.versions, Vec::new());
        for version in &mut versions {
            let Some(writer) = version.writer else { continue };
            let is_unlinked =
                |reader: &mut Seq| !graph.upstream(*reader).any(|(step, _)| step == writer);
            let readers: Vec<_> = version.readers.extract_if(.., is_unlinked).collect();
            if !readers.is_empty() {
                unexplained.push(FileVersion { name: version.name.clone(), writer: None, readers });
            }
        }
        versions.extend(unexplained);
        versions
    }
}
