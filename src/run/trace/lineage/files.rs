//! Follows what processes read and write, through files and through pipes.

use std::collections::BTreeSet;
use std::path::Path;

use super::{FileVersion, FileWrite, Lineage, ProcessIndex, Progress};
use crate::run::identity::StepId;
use crate::run::system::change_time;
use crate::run::trace::places::{git_folder_of_object, real_path};
use crate::run::trace::record::{Stream, StreamUse};

/// A process gets a further step once it has this many files to report, so that each event fits.
const MAX_FILES_IN_STEP: usize = 500;
/// How many files of a folder that is renamed are followed.
const MAX_FILES_IN_FOLDER: usize = 10_000;
/// A compiler writes an object, and perhaps a list of headers.
const MAX_OUTPUTS_OF_ONE_JOB: usize = 2;
/// A file's time is that of the system's last tick, which can be this many nanoseconds ago.
const CLOCK_TICK: u64 = 10_000_000;

impl Lineage {
    /// Takes in what a process did with a file or a pipe.
    pub(super) fn use_stream(
        &mut self,
        index: ProcessIndex,
        how: StreamUse,
        stream: Stream,
        time: u64,
    ) {
        let Stream { key, path, changed } = stream;
        let process = &self.processes[index];
        let is_shell = process.start.is_shell;
        let is_inherited = matches!(how, StreamUse::InheritedInput | StreamUse::InheritedOutput);
        let is_opened = !is_inherited && how != StreamUse::Wrote && !path.is_empty();
        let is_input = matches!(how, StreamUse::Read | StreamUse::InheritedInput);
        let is_outer = !is_opened && self.outer_streams.contains(&key);
        let is_project_file = self.places.is_in_project(&path) && !self.places.is_ignored(&path);
        if is_outer && is_project_file && !is_input {
            self.output_files.entry(path).or_insert(changed.is_some());
            return;
        }
        // A shell only passes its streams on, unless it says that it reads or writes them.
        if (is_inherited && is_shell) || (is_outer && !is_project_file) {
            return;
        }
        if path.is_empty() {
            let key = self.paired_sockets.get(&key).copied().unwrap_or(key);
            if is_input && !process.pipes.contains(&key) {
                self.before_new_input(index);
                self.processes[index].pipes.insert(key);
            } else if !is_input {
                self.processes[index].writes_to_pipe = true;
                self.pipe_writers.entry(key).or_default().insert(index);
            }
            return;
        }
        match git_folder_of_object(&path) {
            Some(folder) if is_input => return self.read_file(index, folder, None, time),
            Some(folder) => return self.add_to_file(index, folder, FileWrite::Written, true),
            None if self.places.is_ignored(&path) => return,
            None => {}
        }
        let opened = if is_shell { FileWrite::Prepared } else { FileWrite::Written };
        match how {
            StreamUse::Read | StreamUse::InheritedInput => {
                self.read_file(index, path, changed, time)
            }
            StreamUse::Created => self.replace_file(index, path, FileWrite::Prepared),
            StreamUse::Replaced => self.replace_file(index, path, opened),
            StreamUse::Updated if changed.is_some() && !is_shell => {
                self.read_file(index, path.clone(), changed, time);
                self.add_to_file(index, path, opened, false);
            }
            StreamUse::Appended | StreamUse::Updated => {
                self.add_to_file(index, path, opened, changed.is_some());
            }
            StreamUse::Wrote | StreamUse::InheritedOutput => {
                self.add_to_file(index, path, FileWrite::Written, changed.is_some());
            }
        }
        let process = &self.processes[index];
        if process.reads.len() >= MAX_FILES_IN_STEP {
            self.report_inputs(index);
        } else if process.writes.len() >= MAX_FILES_IN_STEP {
            self.report_so_far(index, Some(time.saturating_sub(CLOCK_TICK)));
        }
    }

    /// A shell is done with a write at once, so what it learns later is not in that.
    fn before_new_input(&mut self, index: ProcessIndex) {
        if self.processes[index].start.is_shell {
            self.report_so_far_if_written(index);
        }
    }

    /// Makes the process depend on what the file holds now, which was last `changed` at that time.
    pub(super) fn read_file(
        &mut self,
        index: ProcessIndex,
        path: String,
        changed: Option<u64>,
        time: u64,
    ) {
        let is_own = self
            .files
            .get(&path)
            .map(|file| file.step.is_none() && file.writers.iter().eq([&index]));
        if is_own == Some(true) && !self.files[&path].has_older_start
            || is_own.is_none() && self.places.is_installed(&path)
        {
            return;
        }
        let mut sources = self.sources_of_file(&path, Some(index), changed, time);
        sources.extend(self.table_writers.get(&path).into_iter().flatten().map(|it| (*it, "read")));
        let writer = self.files.get(&path).and_then(|file| file.step);
        if self.processes[index].known_reads.insert(path.clone(), writer) == Some(writer) {
            return;
        }
        self.before_new_input(index);
        let process = &mut self.processes[index];
        process.deps.extend(sources);
        process.reads.insert(path);
    }

    /// The steps that wrote what the file holds now, or may have. It reports any that are still to come.
    pub(super) fn sources_of_file(
        &mut self,
        path: &str,
        reader: Option<ProcessIndex>,
        changed: Option<u64>,
        time: u64,
    ) -> Vec<(StepId, &'static str)> {
        let writers = self.files.get(path).map(|file| file.writers.clone()).unwrap_or_default();
        for writer in writers.into_iter().filter(|writer| Some(*writer) != reader) {
            self.report_now(writer, Some(changed.unwrap_or(time.saturating_sub(CLOCK_TICK))));
        }
        let mut sources = Vec::new();
        for unseen in self.unseen.clone().into_iter().filter(|unseen| Some(*unseen) != reader) {
            if changed.is_some_and(|changed| self.was_running_at(unseen, changed)) {
                sources.extend(self.output_of(unseen, "unseen"));
            }
        }
        if let Some(file) = self.files.get(path) {
            sources.extend(file.step.map(|step| (step, "read")));
            let around =
                file.scanned_step.filter(|(process, step)| self.has_reported(*process, *step));
            sources.extend(around.map(|(_, step)| (step, "process")));
        }
        sources.extend(self.jobs_that_made(path).into_iter().map(|step| (step, "process")));
        sources
    }

    /// Takes in that a step of the process has written the file.
    pub(super) fn note_output(&mut self, index: ProcessIndex, path: &str, is_addition: bool) {
        self.files.entry(path.to_owned()).and_modify(|file| file.process = Some(index));
        let (mut next, is_output) = (Some(index), self.places.is_in_project(path));
        while let Some(process) = next.map(|index| &mut self.processes[index]) {
            process.has_added_to_file |= is_addition;
            if is_output && process.outputs.len() <= MAX_OUTPUTS_OF_ONE_JOB {
                process.outputs.insert(path.to_owned());
            }
            next = process.parent;
        }
    }

    /// The ended processes around the file's writer that made little else, as `gcc` does through `as`.
    ///
    /// A reader follows those too, so that a verdict on one of them reaches it. It does not follow a
    /// script with several outputs, or a fault in one of those would taint the readers of all.
    fn jobs_that_made(&mut self, path: &str) -> Vec<StepId> {
        let (mut jobs, mut next) = (Vec::new(), self.files.get(path).and_then(|file| file.process));
        while let Some(index) = next.filter(|it| *it != 0 && self.processes[*it].end.is_some()) {
            self.report_end(index, false);
            let process = &self.processes[index];
            let is_script = process.start.is_shell || process.scanner.is_some();
            let limit = if is_script { 1 } else { MAX_OUTPUTS_OF_ONE_JOB };
            if process.has_added_to_file || process.outputs.len() > limit {
                break;
            }
            if process.has_parts && process.progress == Progress::Reported {
                jobs.push(process.id);
            }
            next = process.parent;
        }
        jobs
    }

    fn was_running_at(&self, index: ProcessIndex, time: u64) -> bool {
        let process = &self.processes[index];
        process.started_at <= time + CLOCK_TICK && process.end.is_none_or(|end| time <= end.time)
    }

    /// Reports what other processes did with the file as it was, since it is about to be another.
    pub(super) fn end_version(&mut self, path: &str, by: Option<ProcessIndex>) {
        let writers = self.files.remove(path).map(|file| file.writers).unwrap_or_default();
        for writer in writers.into_iter().filter(|writer| Some(*writer) != by) {
            if self.processes[writer].writes.get(path) == Some(&FileWrite::Prepared) {
                self.processes[writer].writes.remove(path);
            } else {
                self.report_now(writer, None);
            }
        }
        let has_read =
            |it: &&ProcessIndex| Some(**it) != by && self.processes[**it].reads.contains(path);
        for reader in self.unreported.iter().filter(has_read).copied().collect::<Vec<_>>() {
            if self.processes[reader].end.is_some() {
                self.report_end(reader, false);
            } else {
                self.report_inputs(reader);
            }
        }
    }

    fn replace_file(&mut self, index: ProcessIndex, path: String, write: FileWrite) {
        self.end_version(&path, Some(index));
        self.files.insert(path.clone(), FileVersion { writers: [index].into(), ..<_>::default() });
        self.processes[index].writes.insert(path, write);
    }

    /// Makes the process one of the file's writers. `has_bytes` says whether the file had any.
    pub(super) fn add_to_file(
        &mut self,
        index: ProcessIndex,
        path: String,
        write: FileWrite,
        has_bytes: bool,
    ) {
        let new = || FileVersion { has_older_start: has_bytes, ..<_>::default() };
        let file = self.files.entry(path.clone()).or_insert_with(new);
        if write == FileWrite::Written {
            // Whoever only opened the file for this process wrote nothing of it.
            file.writers.retain(|other| {
                let writes = &mut self.processes[*other].writes;
                writes.get(&path) != Some(&FileWrite::Prepared) || writes.remove(&path).is_none()
            });
        }
        file.writers.insert(index);
        let known = self.processes[index].writes.entry(path).or_insert(write);
        if *known != FileWrite::Written {
            *known = write;
        }
    }

    /// Takes in that a process removed the file at `path`.
    pub(super) fn remove(&mut self, index: ProcessIndex, path: &str) {
        let path = real_path(path);
        if self.places.is_ignored(&path) {
            return;
        }
        // A temporary file that the command made is not worth a step when it goes.
        let was_made = self.files.get(&path).is_some_and(|file| {
            let is_own = file.step.is_none() && file.writers.iter().eq([&index]);
            !file.has_older_start && (is_own || !self.places.is_in_project(&path))
        });
        if was_made {
            self.end_version(&path, Some(index));
            self.processes[index].writes.remove(&path);
        } else {
            self.replace_file(index, path, FileWrite::Removed);
        }
        if self.processes[index].writes.len() >= MAX_FILES_IN_STEP {
            self.report_so_far(index, None);
        }
    }

    /// Takes in that a process gave a file, or a folder with all in it, a new name.
    pub(super) fn rename(
        &mut self,
        index: ProcessIndex,
        paths: [&str; 2],
        keeps_old: bool,
        time: u64,
    ) {
        let [from, to] = paths.map(real_path);
        // What the command wrote there is known even if the folder has since been moved again.
        let prefix = format!("{from}/");
        let known =
            self.files.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        let mut inside: BTreeSet<_> = known.map(|name| format!("/{name}")).collect();
        if Path::new(&to).is_dir() {
            let found = walkdir::WalkDir::new(&to).into_iter().flatten().take(MAX_FILES_IN_FOLDER);
            let files = found.filter(|entry| entry.file_type().is_file());
            inside.extend(
                files.filter_map(|it| Some(it.path().to_str()?.strip_prefix(&to)?.to_owned())),
            );
        } else if inside.is_empty() {
            inside.insert(String::new());
        }
        for name in inside {
            let [from, to] = [&from, &to].map(|path| format!("{path}{name}"));
            if !self.places.is_ignored(&from) {
                self.read_file(index, from.clone(), None, time);
            }
            // A rename changes the file's time, so it may be the work of any process that was not seen.
            if !self.files.contains_key(&from) {
                for unseen in self.unseen.clone().into_iter().filter(|it| *it != index) {
                    let output = self.output_of(unseen, "unseen");
                    self.processes[index].deps.extend(output);
                }
            }
            if !self.places.is_ignored(&to) {
                self.replace_file(index, to, FileWrite::Written);
            }
            if !keeps_old {
                self.remove(index, &from);
            }
        }
    }

    /// Gives a process that was not seen the files that its command line names: as written if they
    /// changed while it ran, and otherwise as read.
    pub(super) fn guess_files(&mut self, index: ProcessIndex) {
        let start = self.processes[index].start.clone();
        for word in start.words.iter().skip(1).filter_map(|word| word.rsplit('=').next()) {
            let Ok(path) = Path::new(&start.folder).join(word).canonicalize() else { continue };
            let (Some(changed), Some(path)) = (change_time(&path), path.to_str()) else { continue };
            let is_known = self.files.get(path).is_some_and(|file| !file.writers.is_empty());
            // The clock of files is coarse, so one that was written just before the start may seem later.
            let is_surely_later = changed >= self.processes[index].started_at;
            if self.places.is_ignored(path) || is_known {
                continue;
            }
            if self.was_running_at(index, changed)
                && (is_surely_later || !self.files.contains_key(path))
            {
                self.replace_file(index, path.to_owned(), FileWrite::Written);
            } else {
                self.read_file(index, path.to_owned(), None, 0);
            }
        }
    }

    /// Takes in any further change to the files that were reported while the process had them open.
    pub(super) fn look_at_early_files(&mut self, index: ProcessIndex) {
        for (path, reported_at) in std::mem::take(&mut self.processes[index].reported_early) {
            let process = &self.processes[index];
            let is_still_its_own = self.files.get(&path).is_some_and(|file| {
                file.writers.is_empty()
                    && file.step.is_some_and(|it| process.written_in.contains(&it))
            });
            if is_still_its_own && change_time(path.as_ref()) > Some(reported_at) {
                self.add_to_file(index, path, FileWrite::Written, true);
            }
        }
    }
}
