//! Tells what the words after `agentlog run` start: a Python script, or any other program.

use std::path::{Path, PathBuf};

use super::environment::is_program;
use crate::event::Target;
use crate::store::read_start;

/// Python's flags that take no value, and that leave the scanner able to start.
const PLAIN_FLAGS: [&str; 9] = ["-u", "-B", "-O", "-OO", "-b", "-bb", "-q", "-s", "-P"];

/// A command line, as it is to be run.
#[derive(Debug, PartialEq)]
pub(crate) struct CommandLine {
    pub(crate) target: Target,
    pub(crate) args: Vec<String>,
    /// The interpreter and its flags, if the line starts with one.
    pub(crate) python: Option<(PathBuf, Vec<String>)>,
}

impl CommandLine {
    /// Reads the words `first` and `rest`, which were typed in the current folder.
    pub(crate) fn read(first: String, rest: Vec<String>) -> Self {
        if let Some(command) = Self::of_interpreter(&first, &rest) {
            return command;
        }
        let is_other = !is_python_code(first.as_ref()) && is_program(&first, ".".as_ref());
        let target = if is_other { Target::Program(first) } else { Target::Script(first) };
        Self { target, args: rest, python: None }
    }

    /// The line, if it starts an interpreter on a script or a module in a way that can be scanned.
    pub(super) fn of_interpreter(first: &str, rest: &[String]) -> Option<Self> {
        let flags = rest.iter().take_while(|word| PLAIN_FLAGS.contains(&word.as_str())).count();
        let (target, args) = match &rest[flags..] {
            _ if !is_interpreter(first) => return None,
            [flag, module, args @ ..] if flag == "-m" => (Target::Module(module.clone()), args),
            [script, args @ ..] if !script.starts_with('-') => {
                (Target::Script(script.clone()), args)
            }
            _ => return None,
        };
        Some(Self {
            target,
            args: args.to_vec(),
            python: Some((first.into(), rest[..flags].to_vec())),
        })
    }
}

/// Whether `program` is named as Python is, such as `python3.12` or `.venv/bin/python`.
fn is_interpreter(program: &str) -> bool {
    let version = program.rsplit('/').next().and_then(|name| name.strip_prefix("python"));
    version.is_some_and(|version| version.chars().all(|it| it.is_ascii_digit() || it == '.'))
}

/// Whether `path` is for Python to run. Any file is, unless it starts as another program does.
fn is_python_code(path: &Path) -> bool {
    let Ok(start) = read_start(path, 200) else { return path.join("__main__.py").is_file() };
    let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let names_python = memchr::memmem::find(first_line, b"python").is_some();
    let is_compiled = start.contains(&0) && !start.starts_with(b"PK");
    let has_python_name =
        path.extension().is_some_and(|it| it.as_encoded_bytes().starts_with(b"py"));
    has_python_name || names_python || !(start.starts_with(b"#!") || is_compiled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_is_scanned_however_it_is_named_and_anything_else_is_a_program() {
        let read = |line: &str| {
            let mut words = line.split(' ').map(String::from);
            CommandLine::read(words.next().unwrap(), words.collect())
        };
        let scanned = read(".venv/bin/python3.12 -u -m pytest -q");
        assert_eq!(
            (scanned.target, scanned.args),
            (Target::Module("pytest".into()), vec!["-q".into()])
        );
        assert_eq!(scanned.python, Some((".venv/bin/python3.12".into(), vec!["-u".into()])));
        assert_eq!(read("python agent.py -u").target, Target::Script("agent.py".into()));
        assert_eq!(read("absent.py").target, Target::Script("absent.py".into()));
        assert_eq!(read("sh job.sh").target, Target::Program("sh".into()));
        assert_eq!(read("/bin/sh job.sh").target, Target::Program("/bin/sh".into()));

        let folder = tempfile::tempdir().unwrap();
        for (text, is_python) in
            [("#!/bin/sh\n", false), ("#!/usr/bin/env python3\n", true), ("x = 1\n", true)]
        {
            let path = folder.path().join("job");
            std::fs::write(&path, text).unwrap();
            assert_eq!(matches!(read(path.to_str().unwrap()).target, Target::Script(_)), is_python);
        }
    }
}
