//! The output of `codex exec --json`: one stream a run, with no times, prompts or model calls.

use std::path::Path;

use foldhash::HashSet;

use super::ImportReport;
use super::codex::usage_of;
use super::item::{Counter, Item, Origin};
use super::raw::Object;
use super::sink::Sink;
use super::survey::{Format, Group, Survey};
use super::transcript::Transcript;
use crate::error::Result;
use crate::event::{Kind, Usage};

const TURN_COMPLETED: &str = "turn_completed";

pub(super) fn detect(path: &Path, record: &Object<'_>) -> Option<Survey> {
    let kind = record.kind();
    let ours = kind == "thread.started"
        || kind == "turn.started"
        || (kind.starts_with("item.") && record.has("item"));
    ours.then(|| Survey::new(path, Format::CodexExec, record.name("thread_id"), record))
}

pub(super) fn read(group: &Group, sink: &mut Sink<'_>, report: &mut ImportReport) -> Result<()> {
    for survey in group.transcripts() {
        let runs = number_runs(&survey.path, sink)?;
        // A file can hold the runs of several threads, and each thread has its own running total.
        let mut thread_total = logged_total(sink);
        parse(&survey.path, report, |stream, mut item, report| {
            let run = runs.get(stream.index).copied().unwrap_or(stream.index + 1);
            item.key = format!("{run}:{}", item.key);
            item.subject = item.subject.map(|subject| format!("{run}:{subject}"));
            if let Some(total) = stream
                .total
                .filter(|_| item.event == TURN_COMPLETED && sink.logged(&item.key).is_none())
            {
                let same_thread = stream.thread.as_ref().is_none_or(|id| *id == survey.session);
                let before = if same_thread {
                    std::mem::replace(&mut thread_total, total)
                } else {
                    Usage::default()
                };
                item = item.set("usage", increase(before, total));
            }
            sink.emit(item, report).map(drop)
        })?;
    }
    Ok(())
}

fn logged_total(sink: &Sink<'_>) -> Usage {
    let sum = |bucket: usize| {
        let counts =
            sink.ledger().events.iter().filter_map(|logged| logged.usage?.buckets()[bucket]);
        counts.reduce(u64::saturating_add)
    };
    Usage::from_buckets([0, 1, 2, 3].map(sum))
}

/// Usage is a running total. One that went down has started again, and counts whole.
fn increase(before: Usage, total: Usage) -> Usage {
    let (before, now) = (before.buckets(), total.buckets());
    if (0..4).any(|at| now[at].unwrap_or(0) < before[at].unwrap_or(0)) {
        return total;
    }
    Usage::from_buckets([0, 1, 2, 3].map(|at| Some(now[at]? - before[at].unwrap_or(0))))
}

/// Which run of the session each stream of the file is.
///
/// Item ids restart in every run of a thread. So a stream is a run that was imported before only if
/// one of the two is the start of the other, content and all.
fn number_runs(path: &Path, sink: &mut Sink<'_>) -> Result<Vec<usize>> {
    let mut sizes = Vec::new();
    for run in
        sink.ledger().by_key.keys().filter_map(|key| key.split_once(':')?.0.parse::<u16>().ok())
    {
        sizes.resize(sizes.len().max(usize::from(run) + 1), 0);
        sizes[usize::from(run)] += 1;
    }
    // For each stream, its number of items, and for each run, how many of them that run has.
    let mut streams: Vec<(usize, Vec<usize>)> = Vec::new();
    let mut seen = HashSet::default();
    parse(path, &mut ImportReport::default(), |stream, item, _| {
        streams.resize(stream.index + 1, (0, vec![0; sizes.len()]));
        if !seen.insert((stream.index, item.key.clone())) {
            return Ok(());
        }
        let (items, shared) = &mut streams[stream.index];
        *items += 1;
        for (run, shared) in shared.iter_mut().enumerate() {
            *shared += usize::from(sink.holds_same(&format!("{run}:{}", item.key), &item)?);
        }
        Ok(())
    })?;
    let mut unused = sizes.len().max(1)..;
    let mut runs = Vec::new();
    for (items, shared) in streams {
        let is_same = |run: &usize| sizes[*run] > 0 && shared[*run] >= items.min(sizes[*run]);
        let same = (0..sizes.len()).filter(is_same).find(|run| !runs.contains(run));
        runs.extend(same.or_else(|| unused.next()));
    }
    Ok(runs)
}

#[derive(Default)]
struct Stream {
    index: usize,
    thread: Option<String>,
    total: Option<Usage>,
    counter: Counter,
    calls: HashSet<String>,
}

fn parse(
    path: &Path,
    report: &mut ImportReport,
    mut each: impl FnMut(&Stream, Item, &mut ImportReport) -> Result<()>,
) -> Result<()> {
    let mut transcript = Transcript::open(path)?;
    let (mut stream, mut begun) = (Stream::default(), false);
    while let Some(entry) = transcript.next(report)? {
        let record = Object::parse(&entry.json);
        if record.kind() == "thread.started" {
            let index = stream.index + usize::from(std::mem::take(&mut begun));
            stream = Stream { index, thread: record.name("thread_id"), ..Stream::default() };
        }
        for item in stream.items(Origin { entry: &entry, time: record.time() }, &record) {
            begun = true;
            each(&stream, item, report)?;
        }
    }
    Ok(())
}

impl Stream {
    fn items(&mut self, origin: Origin<'_>, record: &Object<'_>) -> Vec<Item> {
        let kind = record.kind();
        let key = format!("{kind}#{}", self.counter.next(&kind));
        let error = |message| origin.step(Kind::ErrorOccurred, &key).content("message", message);
        vec![match kind.as_str() {
            "thread.started" | "turn.started" | "item.updated" => return Vec::new(),
            "item.started" | "item.completed" => {
                return self.item(origin, &record.object("item"), key, kind == "item.completed");
            }
            "turn.completed" => {
                self.total = usage_of(&record.object("usage"));
                let [input, output, ..] =
                    self.total.unwrap_or_default().buckets().map(Option::unwrap_or_default);
                origin.custom(TURN_COMPLETED, format!("{key}:{input}-{output}"))
            }
            "turn.failed" => error(record.object("error").text("message"))
                .set("error_type", "turn_failed")
                .set("recoverable", false),
            "error" => error(record.text("message")).set("error_type", "client_error"),
            _ => origin.source_record(&kind, &key),
        }]
    }

    fn item(
        &mut self,
        origin: Origin<'_>,
        item: &Object<'_>,
        fallback_key: String,
        completed: bool,
    ) -> Vec<Item> {
        let (kind, key) = (item.kind(), item.name("id").unwrap_or(fallback_key));
        let answer = |name| {
            origin
                .step(Kind::LlmCalled, &key)
                .set("inferred", true)
                .content(name, item.text("text"))
        };
        let (tool, input) = match kind.as_str() {
            "command_execution" => (kind.clone(), item.text("command")),
            "file_change" => (kind.clone(), item.get("changes").map(|list| list.json().to_owned())),
            "web_search" => (kind.clone(), item.text("query")),
            "collab_tool_call" => (kind.clone(), item.text("prompt")),
            "mcp_tool_call" => {
                let [server, tool] =
                    ["server", "tool"].map(|part| item.name(part).unwrap_or_default());
                (format!("{server}.{tool}"), item.text("arguments"))
            }
            _ if !completed => return Vec::new(),
            "agent_message" => return vec![answer("text")],
            "reasoning" => return vec![answer("thinking")],
            "error" => {
                let warning =
                    origin.step(Kind::ErrorOccurred, key).content("message", item.text("message"));
                return vec![warning.set("error_type", "client_warning").set("recoverable", true)];
            }
            _ => return vec![origin.source_record(&kind, key)],
        };
        let paths: Vec<_> = item
            .items("changes")
            .iter()
            .filter_map(|change| change.object().string("path"))
            .collect();
        let mut items = Vec::new();
        let is_first = self.calls.insert(key.clone());
        if is_first {
            let call = origin
                .step(Kind::ToolCalled, &key)
                .set("tool_name", tool)
                .content("input", input.clone());
            items.push(call.files("reads", &paths, &paths));
        }
        if completed {
            // A search that has only started does not yet show its query.
            let result = outcome(origin.amendment(&key, format!("{key}:result")), item, &paths);
            items
                .push(result.content("input", input.filter(|_| !is_first && kind == "web_search")));
        }
        items
    }
}

fn outcome(result: Item, item: &Object<'_>, paths: &[String]) -> Item {
    let (status, exit_code) = (item.name("status"), item.integer("exit_code"));
    let abandoned = item.kind() == "command_execution" && exit_code.is_none();
    let output = (item.text("aggregated_output").or_else(|| item.object("result").text("content")))
        .or_else(|| item.object("error").text("message"));
    let result = result.content("output", output);
    match status.as_deref() {
        Some("failed" | "declined") => {
            result.set("success", false).set("status", status).set("exit_code", exit_code)
        }
        // The client reports a command that it gave up on as completed, with no exit code.
        _ if abandoned => result.set("status", "abandoned"),
        _ => {
            let success = exit_code.is_none_or(|code| code == 0);
            result.set("success", success).set("exit_code", exit_code).files("writes", paths, paths)
        }
    }
}
