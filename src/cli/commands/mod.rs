//! One file a command. The doc comments here and on each `Args` are the help text.

mod append;
mod archive;
mod audit;
mod blame;
mod cat;
mod changes;
mod checkpoint;
mod completions;
mod context;
mod continuing;
mod cost;
mod demo;
mod diagnose;
mod diff;
mod drive;
mod erase;
mod experiment;
mod export;
mod fork;
mod graph;
mod hold;
mod hook;
mod import;
mod judge;
mod key;
mod man;
mod mcp;
mod metrics;
mod prove;
mod proxy;
mod pull;
mod push;
mod remove;
mod replay;
mod restore;
mod review;
mod run;
mod search;
mod serve;
mod sessions;
mod show;
mod status;
mod verify;
mod view;
mod why;

use super::context::Context;
use crate::error::Result;

// Every command. Clap would show a doc comment here, or on any `Args`, as help.
#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Import agents' transcripts and traces
    ///
    /// The format is told from the bytes: Claude Code, Codex, Copilot CLI, Gemini CLI, OpenCode, Pi, Cline, Aider, Cursor, SWE-agent, mini-swe-agent, ATIF, OTLP, events.jsonl, or a list of OpenAI or Anthropic messages. A transcript brings the subagent files that lie beside it. Importing again adds only what is new. A bad line is reported and skipped.
    Import(import::Args),
    /// Record Claude Code or Codex as it runs
    ///
    /// The hooks never block or fail the agent. They record what `import` would, so importing the transcript later adds nothing twice.
    #[command(subcommand)]
    Hook(hook::Args),
    /// Append events, one JSON object a line, and print each hash once it is durable
    ///
    /// A line is {event, timestamp?, session_id?, task_id?, data?, deps?, parts?, content?, mark?}. It stops at the first bad line, and keeps what came before. Without -s, a line goes to its own session_id.
    Append(append::Args),
    /// Run a Python script or any agent, record its steps, and reuse or continue them
    ///
    /// The program needs no changes. Python is scanned down to its functions; any other command is recorded through a proxy for its model calls. Its input, output and exit code are its own, and the report goes to stderr. Without -s, a new session is started if the current one has ended or was imported.
    Run(run::Args),
    /// Record the model calls of a program that `run` cannot start
    ///
    /// It prints the variables that send a program's calls to it. It listens on loopback only, and forwards to the addresses that those variables had, or else to the vendors'.
    Proxy(proxy::Args),
    /// List the sessions with their titles, projects and costs, each fork under its parent
    Sessions(sessions::Args),
    /// Find text in the prompts, commands, outputs and paths of the whole store
    ///
    /// A step is one hit, and is shown with the first place that matches. The first search of a session reads all its content, and leaves an index in the cache.
    Search(search::Args),
    /// Check a session's history, and print it as a timeline
    ///
    /// With --execute, it runs the recorded code instead, with model and network replies, the clock and random numbers served from the log, and says whether every step reproduced.
    Replay(replay::Args),
    /// Print the execution graph with its trust states, folded to stages
    ///
    /// All the runs and agents of the session are in it, joined by the files and tables they share.
    Graph(graph::Args),
    /// Look at the store in a browser, or write a session to one HTML file
    ///
    /// The page has the graph, a slider that replays the log, a timeline, search, and forks side by side. You can judge and fork from it.
    View(view::Args),
    /// Compare two runs, sessions or forks: their code, data and trust
    Diff(diff::Args),
    /// Print one event in full, with its links, verdicts and content
    Show(show::Args),
    /// Print one item of an event's content
    Cat(cat::Args),
    /// Name the root causes, what they taint, and where to fork
    Status(status::Args),
    /// Explain a step's state, or say which step produced a file
    Why(why::Args),
    /// Record a verdict on a step, or trust a whole run, and print what it changed
    Judge(judge::Args),
    /// Start a new session from a trusted step, keeping the work before it
    ///
    /// Nothing is copied, and the parent keeps all its steps. The report says what must be redone, what is kept, and what the dropped steps did that a fork cannot undo.
    Fork(fork::Args),
    /// Judge a session's stages, by checks or by a model, and repair what is wrong
    ///
    /// With --repair it takes the root cause, gets new source for that scope, forks at the last trusted boundary, runs a copy of your files, and reviews what changed, until all is trusted or the budget ends. If it is stopped, the same command goes on from there. It exits with 0 only if all is trusted.
    Review(review::Args),
    /// Run the jobs in a TOML file, each only once the jobs that it needs are trusted
    ///
    /// Each job is run, reviewed and, with --repair, repaired. A drive that stopped short goes on from there.
    Drive(drive::Args),
    /// Print a hand-off for the next agent: trusted outputs, open problems and failed attempts
    Context(context::Args),
    /// Compare ways of showing a run to a reviewer, in forks of one session, with a blind judge
    Experiment(experiment::Args),
    /// List what agents did to the world, and who allowed it
    Audit(audit::Args),
    /// Give each line of a file its step, session, prompt and trust state
    Blame(blame::Args),
    /// Print a session's net change as a patch
    Changes(changes::Args),
    /// Say what the model calls cost, by session, model, day or project
    Cost(cost::Args),
    /// Make a key to sign checkpoints and verdicts with
    #[command(subcommand)]
    Key(key::Args),
    /// Sign a session's history, and print the checkpoint
    Checkpoint(checkpoint::Args),
    /// Print a proof that one event is in a signed log, or that the log has only grown
    ///
    /// `agentlog verify --proof` checks it, with no store.
    Prove(prove::Args),
    /// Check every byte of the store, a session or an archive, and any signature or proof
    Verify(verify::Args),
    /// Write a session to a tar.gz, or move old sessions to the store's archive
    Archive(archive::Args),
    /// Verify an archive, and bring all of it into the store
    ///
    /// It extends a shorter copy of the same history, mends a damaged one, and never overwrites a different one. Restoring twice is harmless.
    Restore(restore::Args),
    /// Send a session, its ancestors and their content to a bucket or a folder
    ///
    /// It sends only what is new, and overwrites nothing. Whatever was erased in this store is erased there too.
    Push(push::Args),
    /// Verify and take sessions from a bucket or a folder
    ///
    /// It takes only what is new, and mends a damaged log or lost content. Whatever is erased there is erased in this store too, unless a hold forbids it.
    Pull(pull::Args),
    /// Write a verified session, or one step's lineage, for another tool, or as an audit report
    Export(export::Args),
    /// Remove content for good, from every session, cache and archive of the store
    ///
    /// The logs stay whole, and record who erased and why. Equal content is stored once, so it goes from every session that has it; --dry-run shows which.
    Erase(erase::Args),
    /// Remove whole sessions, and free the content that no other session uses
    ///
    /// A legal hold, a retention period or a fork keeps a session. A record of each removal stays, with the session's last hash. It waits for commands that are writing.
    Remove(remove::Args),
    /// Place a legal hold on a session, which blocks its removal and the erasure of its content
    Hold(hold::Args),
    /// Count agents, tool calls, model calls and tokens, and rate them
    Metrics(metrics::Args),
    /// Show a session's unresolved failures, unsupported claims and corrections, and which step to review first
    Diagnose(diagnose::Args),
    /// Serve the HTTP API, an OTLP receiver and the viewer
    ///
    /// Every call needs a token, and only what is durable is acknowledged. GET /v1/openapi.json describes the API.
    Serve(serve::Args),
    /// Give an agent its own graph as MCP tools, on standard input and output
    Mcp(mcp::Args),
    /// Run the whole job on an example: record, review, repair, run again, archive, verify
    Demo(demo::Args),
    /// Print completions for a shell
    ///
    /// For bash, put `source <(agentlog completions bash)` in ~/.bashrc; likewise for zsh. For fish, save them as ~/.config/fish/completions/agentlog.fish.
    Completions(completions::Args),
    /// Print the man page, or write one for each command
    Man(man::Args),
}

impl Command {
    pub(super) fn run(self, context: &mut Context<'_>) -> Result<()> {
        match self {
            Self::Import(args) => import::run(&args, context),
            Self::Hook(args) => hook::run(&args, context),
            Self::Append(args) => append::run(&args, context),
            Self::Run(args) => run::run(&args, context),
            Self::Proxy(args) => proxy::run(&args, context),
            Self::Sessions(args) => sessions::run(&args, context),
            Self::Search(args) => search::run(&args, context),
            Self::Replay(args) => replay::run(&args, context),
            Self::Graph(args) => graph::run(&args, context),
            Self::Diff(args) => diff::run(&args, context),
            Self::Show(args) => show::run(&args, context),
            Self::Cat(args) => cat::run(&args, context),
            Self::Status(args) => status::run(&args, context),
            Self::Why(args) => why::run(&args, context),
            Self::Judge(args) => judge::run(&args, context),
            Self::Fork(args) => fork::run(&args, context),
            Self::Review(args) => review::run(args, context),
            Self::Drive(args) => drive::run(args, context),
            Self::Context(args) => context::run(&args, context),
            Self::Experiment(args) => experiment::run(args, context),
            Self::Audit(args) => audit::run(&args, context),
            Self::Blame(args) => blame::run(&args, context),
            Self::Changes(args) => changes::run(&args, context),
            Self::Cost(args) => cost::run(&args, context),
            Self::Key(args) => key::run(&args, context),
            Self::Checkpoint(args) => checkpoint::run(&args, context),
            Self::Prove(args) => prove::run(&args, context),
            Self::Verify(args) => verify::run(&args, context),
            Self::Archive(args) => archive::run(&args, context),
            Self::Restore(args) => restore::run(&args, context),
            Self::Push(args) => push::run(&args, context),
            Self::Pull(args) => pull::run(&args, context),
            Self::Export(args) => export::run(&args, context),
            Self::Erase(args) => erase::run(&args, context),
            Self::Remove(args) => remove::run(&args, context),
            Self::Hold(args) => hold::run(&args, context),
            Self::Metrics(args) => metrics::run(&args, context),
            Self::Diagnose(args) => diagnose::run(&args, context),
            Self::View(args) => view::run(&args, context),
            Self::Serve(args) => serve::run(&args, context),
            Self::Mcp(args) => mcp::run(&args, context),
            Self::Completions(args) => completions::run(&args, context),
            Self::Man(args) => man::run(&args, context),
            Self::Demo(args) => demo::run(&args, context),
        }
    }
}
