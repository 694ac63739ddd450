//! `agentlog demo`

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::checkout::write_new_file;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, Output};
use crate::error::{Error, Result};
use crate::text::shell_word;

/// Embeds the named files of `examples/market`, each with its name.
macro_rules! example {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../examples/market/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = example! {
    "jobs.toml" "fix.patch" "segment.py" "market_demand.py" "coverage.py" "synthesis.py"
    "data/accounts.csv" "data/mentions.csv" "data/capabilities.csv"
};

/// The session that the repair is made in.
const FORK: &str = "market-fork-1";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Work in this new folder, and keep it to explore [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub(super) fn run(args: &Args, Context { out, .. }: &mut Context<'_>) -> Result<()> {
    let temporary =
        tempfile::tempdir().map_err(|cause| Error::io("write in", &std::env::temp_dir(), cause))?;
    let dir = args.dir.as_deref().unwrap_or(temporary.path());
    if dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::refused(format!("{} is not empty", dir.display()))
            .hint("give --dir a new folder"));
    }

    for (name, text) in FILES {
        write_new_file(&dir.join(name), text.as_bytes())?;
    }
    let program = std::env::current_exe()
        .map_err(|cause| Error::io("find", "this program".as_ref(), cause))?;
    Demo { program, dir, out }.play()?;
    match &args.dir {
        Some(dir) => out.hint(format_args!("the stores are in {}; try `agentlog sessions` there", dir.display())),
        None => out.hint("`agentlog demo --dir DIR` keeps these stores; `agentlog run SCRIPT` records a pipeline of yours"),
    }
    Ok(())
}

/// Runs this program on the example in `dir`, and explains each command.
struct Demo<'a> {
    program: PathBuf,
    dir: &'a Path,
    out: &'a mut Output,
}

impl Demo<'_> {
    fn play(&mut self) -> Result<()> {
        self.explain("Four jobs do market research: segment, market demand, coverage and synthesis. They and\ntheir data were made for this demo. Every command below is really run, and no model is used.")?;
        self.show_expecting_exit(&["drive", "jobs.toml", "-s", "market"], 1)?;
        self.explain("The script ended well, and its output looks plausible. A check found the fault before\nany other job could build on it. This is what was recorded:")?;
        self.show(&["graph"])?;
        self.explain("An agent could write the repair. Here it is a patch that ships with the demo. It is tried\nin a fork, on a copy, and the work before the fault is reused.")?;
        self.show(&["drive", "jobs.toml", "--patch", "fix.patch", "--apply"])?;
        self.show(&["sessions"])?;
        self.explain("The next agent is told this, and none of how it was made:")?;
        self.show(&["context", "--max-bytes", "2500"])?;
        self.explain("Hand the fork to someone else, who checks it in a store of their own.")?;
        self.show(&["archive", "-o", "market.tar.gz"])?;
        let head = self.json_field(&["status", "--json"], "/head")?;
        self.show(&["--store", "theirs", "restore", "market.tar.gz"])?;
        self.show(&["--store", "theirs", "verify", "-s", FORK, "--expect", &head])?;
        self.explain(
            "Now change `failed` to `trusted` in their copy of the log, as a forger would.",
        )?;
        let log = self.dir.join("theirs/sessions/market/events.jsonl");
        let forge =
            |text: String| std::fs::write(&log, text.replace(":\"failed\"", ":\"trusted\""));
        std::fs::read_to_string(&log)
            .and_then(forge)
            .map_err(|cause| Error::io("edit", &log, cause))?;
        self.show_expecting_exit(&["--store", "theirs", "verify", "-s", FORK], 1)?;
        self.explain("The forgery is caught, by file and line. That is the whole job.")
    }

    /// Prints `text` as a shell comment.
    fn explain(&mut self, text: &str) -> Result<()> {
        writeln!(
            self.out,
            "{}\n",
            self.out.paint.with(DIM, format_args!("# {}", text.replace('\n', "\n# ")))
        )
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        // Without this, a store above the folder would be found and written to.
        command.env("AGENTLOG_STORE", ".agentlog").env_remove("AGENTLOG_SESSION");
        command.args(arguments).current_dir(self.dir).stdin(Stdio::null());
        command
    }

    fn show(&mut self, arguments: &[&str]) -> Result<()> {
        self.show_expecting_exit(arguments, 0)
    }

    /// Prints a command and runs it. Any exit code but `expected` ends the demo.
    fn show_expecting_exit(&mut self, arguments: &[&str], expected: i32) -> Result<()> {
        let words: Vec<_> = arguments.iter().map(|word| shell_word(word)).collect();
        writeln!(
            self.out,
            "{}",
            self.out.paint.with(BOLD, format_args!("$ agentlog {}", words.join(" ")))
        )?;
        self.out.flush()?;
        let status = self
            .command(arguments)
            .status()
            .map_err(|cause| Error::io("run", &self.program, cause))?;
        writeln!(self.out)?;
        if status.code() != Some(expected) {
            return Err(Error::refused(format!(
                "that command ended with {status}, not {expected}"
            )));
        }
        Ok(())
    }

    /// The string at the JSON pointer `field` in a command's output.
    fn json_field(&self, arguments: &[&str], field: &str) -> Result<String> {
        let output = self
            .command(arguments)
            .output()
            .map_err(|cause| Error::io("run", &self.program, cause))?;
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        report
            .pointer(field)
            .and_then(Value::as_str)
            .map(str::to_owned)
            .ok_or_else(|| Error::refused(format!("`agentlog {}` gave no {field}", arguments[0])))
    }
}
