//! Follows the starts and ends of processes.

use super::{Lineage, Process, ProcessEnd, ProcessIndex};
use crate::run::trace::programs::why_unseen;
use crate::run::trace::record::{ProcessId, ProgramStart};

const NOT_LOADED: &str = "it is linked statically, to another C library, or runs with other rights";
const LEFT_RUNNING: &str = "it was still running when the command ended";

impl Lineage {
    /// Takes in that the process `id` is a new copy of `parent`.
    pub(super) fn fork(&mut self, id: ProcessId, parent: ProcessId, is_shell: bool, time: u64) {
        // A process whose parent cannot be seen is at least one of the command's.
        let parent = self.by_id.get(&parent).copied().unwrap_or_default();
        let child = self.add_child(id, parent, time);
        // The copy of a shell can be heard of after its parent has become another program.
        if is_shell && !self.processes[parent].start.is_shell && parent != 0 {
            self.processes[child].parent = self.processes[parent].parent;
            self.processes[child].start.is_shell = true;
        }
    }

    /// Adds a process that knows what its parent knows now.
    fn add_child(&mut self, id: ProcessId, parent: ProcessIndex, time: u64) -> ProcessIndex {
        let mut deps = self.knowledge_of(parent, "parent");
        let spawning = self.processes[parent].scanner.as_ref().and_then(|it| it.spawning.clone());
        deps.extend(spawning.iter().flat_map(|(_, deps)| deps).map(|step| (*step, "parent")));
        // A child can be heard of only after later steps have ended.
        if spawning.as_ref().is_some_and(|(step, _)| self.has_reported(parent, *step)) {
            let latest = self.processes[parent].scanner.iter().flat_map(|it| &it.last_steps);
            deps.extend(latest.map(|step| (*step, "parent")));
        }
        let child = Process {
            id: self.new_id(),
            start: self.processes[parent].start.clone(),
            parent: Some(parent),
            started_by: spawning.map(|(step, _)| step),
            started_at: time,
            deps,
            has_used_proxy: self.processes[parent].has_used_proxy,
            ..Process::default()
        };
        let index = self.processes.len();
        self.processes.push(child);
        if let Some(scanner) = &mut self.processes[parent].scanner {
            scanner.children.push(index);
        }
        self.by_id.insert(id, index);
        self.unreported.insert(index);
        index
    }

    /// Takes in that the process `id` has become a program. `running` is what it was before, if known.
    pub(super) fn start(
        &mut self,
        id: ProcessId,
        running: Option<ProcessIndex>,
        start: ProgramStart,
        time: u64,
    ) {
        let index = match running {
            // It has steps of its own as the program that it was, which stay under that name.
            Some(old) if self.processes[old].has_parts || self.processes[old].scanner.is_some() => {
                let index = self.add_child(id, old, time);
                self.processes[index].replaced_parent = true;
                index
            }
            Some(same) => {
                self.hand_children_to_parent(same);
                same
            }
            None => {
                let parent = self.by_id.get(&start.parent).copied().unwrap_or_default();
                self.add_child(id, parent, time)
            }
        };
        let unseen = match start.is_traced {
            true => *(self.unseen_programs.entry(start.program.clone()))
                .or_insert_with(|| why_unseen(&start.program)),
            false => Some(NOT_LOADED),
        };
        let (program, process) = (start.program.clone(), &mut self.processes[index]);
        process.start = start;
        process.is_program = true;
        if process.started_at == 0 {
            process.started_at = time;
        }
        if let Some(reason) = unseen {
            self.lose_sight(index, reason);
        }
        if self.places.is_in_project(&program) || self.files.contains_key(&program) {
            self.read_file(index, program, None, time);
        }
    }

    /// A shell's copy is about to become a program. What it started before, as for `a > >(b)`, is no
    /// part of that program.
    fn hand_children_to_parent(&mut self, index: ProcessIndex) {
        let Process { parent, is_program: false, .. } = self.processes[index] else { return };
        for later in self.processes[index + 1..].iter_mut().filter(|it| it.parent == Some(index)) {
            later.parent = parent;
        }
    }

    /// Marks the process as one whose files cannot be seen.
    pub(in crate::run::trace) fn lose_sight(
        &mut self,
        process: ProcessIndex,
        reason: &'static str,
    ) {
        if self.processes[process].unseen.is_none() {
            self.processes[process].unseen = Some(reason);
            self.unseen.push(process);
        }
    }

    /// Takes in the end of a process, and of the programs that it was before.
    pub(super) fn end(&mut self, index: ProcessIndex, end: ProcessEnd) {
        let mut next = Some(index);
        while let Some(process) = next.map(|index| &mut self.processes[index]) {
            process.end = Some(end);
            next = process.parent.filter(|_| process.replaced_parent);
        }
    }

    /// The command line that the process `id` last started with.
    pub(in crate::run::trace) fn start_of(
        &self,
        id: ProcessId,
    ) -> Option<(ProcessIndex, &ProgramStart)> {
        self.by_id.get(&id).map(|index| (*index, &self.processes[*index].start))
    }

    /// The code with which the command was seen to end.
    pub(in crate::run::trace) fn exit_code(&self) -> Option<i32> {
        self.processes[0].end?.code
    }

    /// Reports all that is left, now that the command has ended with `code`.
    pub(in crate::run::trace) fn finish(&mut self, code: Option<i32>, time: u64) {
        self.unreported.clone().into_iter().rev().for_each(|index| self.end_scanning(index));
        let is_command = |mut index: ProcessIndex| loop {
            match self.processes[index].parent {
                Some(parent) if self.processes[index].replaced_parent => index = parent,
                parent => return parent.is_none(),
            }
        };
        let running = self.unreported.iter().filter(|it| self.processes[**it].end.is_none());
        for (index, is_command) in running.map(|it| (*it, is_command(*it))).collect::<Vec<_>>() {
            let process = &mut self.processes[index];
            process.end = Some(ProcessEnd { code: code.filter(|_| is_command), time });
            if !is_command && process.is_program {
                process.unseen.get_or_insert(LEFT_RUNNING);
            }
        }
        for index in self.unreported.clone().into_iter().skip_while(|it| *it == 0).chain([0]) {
            self.report_end(index, false);
        }
    }
}
