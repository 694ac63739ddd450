//! A scratch folder to run the binary in.

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use regex::{Captures, Regex};
use serde_json::Value;
use tempfile::TempDir;

pub struct Sandbox {
    dir: TempDir,
    /// The short hashes seen so far. Salts and the clock change them, so snapshots number them.
    hashes: RefCell<Vec<String>>,
}

pub fn project_file(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path).display().to_string()
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self { dir: tempfile::tempdir().unwrap(), hashes: RefCell::default() };
        // Without it, a store above the temporary folder would be found.
        std::fs::create_dir(sandbox.path(".agentlog")).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn log(&self, session: &str) -> PathBuf {
        self.path(&format!(".agentlog/sessions/{session}/events.jsonl"))
    }

    /// `line` is split as a shell would, and `#3` stands for the third hash seen.
    pub fn command(&self, line: &str) -> Command {
        let hash = |number: &Captures<'_>| {
            self.hashes.borrow()[number[1].parse::<usize>().unwrap() - 1].clone()
        };
        let line = Regex::new(r"#(\d+)").unwrap().replace_all(line, hash);
        let mut command = Command::new(env!("CARGO_BIN_EXE_agentlog"));
        command.args(shlex::split(&line).unwrap()).current_dir(self.dir.path());
        for variable in [
            "AGENTLOG_STORE",
            "AGENTLOG_SESSION",
            "AGENTLOG_LOG",
            "AGENTLOG_TOKEN",
            "CLICOLOR_FORCE",
            "NO_COLOR",
        ] {
            command.env_remove(variable);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn call(&self, line: &str, input: &[u8]) -> Output {
        let mut child = self.command(line).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A command that refuses its input may close the pipe early.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap()
        })
    }

    pub fn ok_with(&self, line: &str, input: &str) -> String {
        let output = self.call(line, input.as_bytes());
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn ok(&self, line: &str) -> String {
        self.ok_with(line, "")
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// Runs each line, and gives what a terminal would show, with stderr marked by `!`.
    pub fn transcript(&self, lines: &[&str]) -> String {
        let run = |line: &&str| {
            let (line, input) = line.split_once(" <<< ").unwrap_or((line, ""));
            let Output { status, stdout, stderr } = self.call(line, input.as_bytes());
            let errors: String = String::from_utf8(stderr)
                .unwrap()
                .lines()
                .map(|line| format!("! {line}\n"))
                .collect();
            let code = if status.success() { String::new() } else { format!("[{status}]\n") };
            let stdout = String::from_utf8(stdout).unwrap();
            let end = if stdout.is_empty() || stdout.ends_with('\n') { "" } else { "\n" };
            self.normalise(&format!("$ agentlog {line}\n{stdout}{end}{errors}{code}"))
        };
        lines.iter().map(run).collect::<Vec<_>>().join("\n")
    }

    pub fn normalise(&self, text: &str) -> String {
        let number = |found: &Captures<'_>| {
            let (mut hashes, short) = (self.hashes.borrow_mut(), &found[0][..12]);
            let known = hashes.iter().position(|known| known == short).unwrap_or(hashes.len());
            if known == hashes.len() {
                hashes.push(short.to_owned());
            }
            format!(
                "{:_<12}{}",
                format!("#{}", known + 1),
                if found[0].len() > 12 { "…" } else { "" }
            )
        };
        let text =
            Regex::new(r"\b[0-9a-f]{12}(?:[0-9a-f]{52})?\b").unwrap().replace_all(text, number);
        // Every time in the inputs is on 2 October 2026. Any other, or one with no date, may be now.
        let time = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d\.\d{3}Z)?)?|\d\d:\d\d:\d\d";
        let hide = |found: &Captures<'_>| match found[0].starts_with("2026-10-02") {
            true => found[0].to_owned(),
            false => found[0].replace(|digit: char| digit.is_ascii_digit(), "n"),
        };
        let text = Regex::new(time).unwrap().replace_all(&text, hide);
        let dir = self.dir.path().canonicalize().unwrap().display().to_string();
        text.replace(&dir, ".").replace(&project_file(""), "")
    }
}
