//! LEGACY: the old names of methods. Each only calls the new one.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::{
    CheckedLines, Content, Cursor, History, HookJob, SessionStorage, SnapshotKind, Store, Writer,
};
use crate::error::Result;
use crate::event::{Chain, ContentId, Digest, EventHash, SessionId, Timestamp};

impl Store {
    pub(crate) fn residence(&self, session: &SessionId) -> Result<Option<SessionStorage>> {
        self.storage_of(session)
    }

    pub(crate) fn shelve(
        &self,
        history: &History,
        today: Timestamp,
        with_content: bool,
    ) -> Result<Option<PathBuf>> {
        self.move_to_archive(history, today, with_content)
    }

    pub(crate) fn shelved_files(&self) -> Result<Vec<PathBuf>> {
        self.archive_files()
    }

    pub(crate) fn make_whole(&self, session: &SessionId, head: EventHash) -> Result<()> {
        self.complete_prefix(session, head)
    }

    pub(crate) fn receive_lines(
        &self,
        session: &SessionId,
        (start, after): (u64, Option<EventHash>),
        (bytes, end): (&[u8], Chain),
        storage: &SessionStorage,
    ) -> Result<()> {
        self.append_lines(session, start, after, CheckedLines { bytes, end }, storage)
    }

    pub(crate) fn move_tail(
        &self,
        history: &History,
        shared: u64,
        to: &SessionId,
        (bytes, end): (&[u8], Chain),
    ) -> Result<PathBuf> {
        self.split_off_tail(history, shared, to, CheckedLines { bytes, end })
    }

    pub(crate) fn take_ticket(
        &self,
        client: &str,
        session: SessionId,
        time: Timestamp,
    ) -> Result<(HookJob, File)> {
        self.start_hook_job(client, session, time)
    }

    pub(crate) fn tickets(&self) -> Vec<HookJob> {
        self.hook_jobs()
    }

    pub(crate) fn await_tickets(&self, jobs: &[HookJob], timeout: Duration) -> bool {
        self.wait_for_hook_jobs(jobs, timeout)
    }

    pub(crate) fn lost_tickets(&self) -> Vec<(HookJob, String)> {
        self.failed_hook_jobs().into_iter().map(|failed| (failed.job, failed.cause)).collect()
    }

    pub(crate) fn return_ticket(&self, job: &HookJob) -> Result<()> {
        self.finish_hook_job(job)
    }
}

impl History {
    pub(crate) fn place_of(&self, seq: u64) -> String {
        self.file_and_line(seq)
    }

    pub(crate) fn save_snapshot(
        &self,
        (name, version): (&'static str, &'static str),
        cursor: Cursor,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) {
        self.write_snapshot(SnapshotKind { name, version }, cursor, write)
    }

    pub(crate) fn load_snapshot<T>(
        &self,
        (name, version): (&'static str, &'static str),
        read: impl Fn(&mut dyn Read, u64) -> Option<T>,
    ) -> Option<(T, Cursor)> {
        self.read_snapshot(SnapshotKind { name, version }, read)
    }
}

impl Content {
    pub(crate) fn bury(&mut self, items: &BTreeMap<ContentId, u64>) -> Result<()> {
        self.write_tombstones(items)
    }

    pub(crate) fn describe(&mut self, id: ContentId) -> Result<Option<(u64, Option<Digest>)>> {
        Ok(self.metadata(id)?.map(|item| (item.size, item.digest)))
    }
}

impl Writer<'_> {
    pub(crate) fn rest(&mut self) {
        self.release_files();
    }
}
