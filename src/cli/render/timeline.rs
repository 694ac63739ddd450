//! The rows that `replay` prints: one for each event, with its content below it.

use foldhash::HashMap;

use super::steps::state_word;
use crate::analysis::{details, outcome_text, preview, title};
use crate::cli::output::{BAD, BOLD, DIM, GOOD, HASH, Output};
use crate::error::{Error, Result};
use crate::event::{Event, Facts, Json, Kind, Outcome, Source};
use crate::fold::{Graph, Seq, Trust};
use crate::session::HOW_TO_KEEP;
use crate::store::{Content, Stored};
use crate::text::{clip, counted, size};

/// The width of the hash, time and state columns.
const MARGIN: usize = 12 + 2 + 8 + 2 + 11 + 2;
const MAX_DEPTH: usize = 8;

pub(in crate::cli) struct Timeline {
    pub(in crate::cli) content: Content,
    full: bool,
    date: String,
    /// How many agents lie between each agent and the top.
    depths: HashMap<String, usize>,
    not_kept: u64,
    missing: u64,
    shortened: bool,
}

impl Timeline {
    pub(in crate::cli) fn new(content: Content, full: bool) -> Self {
        Self {
            content,
            full,
            date: String::new(),
            depths: HashMap::default(),
            not_kept: 0,
            missing: 0,
            shortened: false,
        }
    }

    /// Call for every event, printed or not, so that agents nest the same under any filter.
    pub(in crate::cli) fn observe(&mut self, event: Event<'_>) {
        if let (Kind::AgentSpawned, Some(agent)) = (event.kind(), event.data().get_str("agent_id"))
        {
            let parent = event
                .data()
                .get_str("parent_agent")
                .and_then(|parent| self.depths.get(&*parent).copied());
            self.depths.insert(agent.into(), (parent.unwrap_or(0) + 1).min(MAX_DEPTH));
        }
    }

    pub(in crate::cli) fn print(
        &mut self,
        out: &mut Output,
        graph: &Graph,
        trust: &Trust,
        event: Event<'_>,
    ) -> Result<()> {
        let (paint, facts, seq) = (out.paint, event.facts(), event.seq() as Seq);
        let time = event.timestamp();
        // An import says its own date, which is not that of the events around it.
        if !facts.untimed && event.type_name() != Source::EVENT && self.date != time.date() {
            time.date().clone_into(&mut self.date);
            writeln!(out, "{}", paint.with(BOLD, format_args!("{} (UTC)", self.date)))?;
        }
        let step = if graph.is_step(seq) { Some(seq) } else { graph.amended_at(seq) };
        let agent = step.map_or("", |step| graph.agent(step));
        let calls = event.data().get("stack").map_or(0, |stack| stack.items().count());
        let depth = self.depths.get(agent).copied().unwrap_or(0)
            + calls.saturating_sub(usize::from(!facts.glue));
        let nest = paint.with(DIM, "│ ".repeat(depth.min(MAX_DEPTH)));
        let state = match graph.is_step(seq) {
            true => paint.state(
                trust.state(seq),
                format_args!("{:11}", state_word(graph.is_glue(seq), trust.state(seq))),
            ),
            false => " ".repeat(11),
        };
        let mut row = self.headline(out, graph, event, &facts);
        if !agent.is_empty() {
            row.insert_str(0, &paint.with(DIM, format_args!("[{}] ", clip(agent, 24))));
        }
        let below = self.content_lines(event, &mut row, out)?;
        let time = if facts.untimed { "--:--:--" } else { time.time_of_day() };
        writeln!(out, "{}  {time}  {state}  {nest}{row}", paint.with(HASH, event.hash().short()))?;
        for (name, line) in below {
            writeln!(
                out,
                "{} {nest}{} {line}",
                paint.with(DIM, format_args!("{name:>0$}", MARGIN - 1)),
                paint.with(DIM, '┆')
            )?;
        }
        Ok(())
    }

    fn headline(&self, out: &Output, graph: &Graph, event: Event<'_>, facts: &Facts<'_>) -> String {
        let (paint, seq) = (out.paint, event.seq() as Seq);
        let named =
            |step: Seq| format!("{} ({})", graph.hash(step).short(), clip(graph.name(step), 60));
        let (title, used): (_, &[&str]) = match (graph.judgement_at(seq), graph.amended_at(seq)) {
            (Some((step, verdict)), _) => {
                let upstream = event.data().get("upstream").is_some_and(Json::is_true);
                let reach = if upstream { ", with all upstream" } else { "" };
                (format!("verdict on {}: {verdict}{reach}", named(step)), &["verdict", "upstream"])
            }
            (_, Some(step)) if preview::is_snapshot(event) => {
                let count = event.data().get("writes").map_or(0, |list| list.items().count());
                (
                    format!("{} changed {}", named(step), counted(count, "file")),
                    &["files_seen", "unsettled"],
                )
            }
            (_, Some(step)) => (format!("added to {}", named(step)), &[]),
            _ => title(event),
        };
        let mut phrases = vec![if graph.is_step(seq) { paint.with(BOLD, title) } else { title }];
        match if graph.is_step(seq) { graph.outcome(seq) } else { facts.outcome() } {
            Some(outcome @ Outcome::Succeeded) => {
                phrases.push(paint.with(GOOD, outcome_text(outcome, facts)))
            }
            Some(outcome @ Outcome::Failed) => {
                phrases.push(paint.with(BAD, outcome_text(outcome, facts)))
            }
            Some(outcome) => phrases.push(outcome_text(outcome, facts)),
            None if event.kind() == Kind::ToolCalled => {
                phrases.push(paint.with(DIM, "no outcome recorded"))
            }
            None => {}
        }
        if graph.is_step(seq) && !graph.is_live(seq) {
            phrases.push(
                if graph.is_dropped(seq) { "dropped by a fork" } else { "retired by a later run" }
                    .into(),
            );
        }
        phrases
            .extend(details(event, facts, used).into_iter().map(|phrase| paint.with(DIM, phrase)));
        phrases.join(" · ")
    }

    fn changed_files(&mut self, event: Event<'_>) -> Result<Vec<(String, String)>> {
        let limit = if self.full { usize::MAX } else { 5 };
        let is_whole = event.content_named("folder").is_some();
        let listed = event.data().get("writes").or(event.data().get("files"));
        let mut files = listed.into_iter().flat_map(Json::items).filter(|_| !is_whole || self.full);
        let mut lines = Vec::new();
        for file in files.by_ref().take(limit) {
            let path = file.get_str("path_in").and_then(|name| event.content_named(&name));
            if let Some(Stored::Present(path)) =
                path.map(|path| self.content.read(&path)).transpose()?
            {
                let label = if file.get("absent").is_some() { "deleted" } else { "file" };
                lines.push((label.to_owned(), clip(&String::from_utf8_lossy(&path), 240)));
            }
        }
        if let more @ 1.. = files.count() {
            self.shortened = true;
            lines.push((String::new(), format!("… {}", counted(more, "more file"))));
        }
        Ok(lines)
    }

    /// Each line with the name it stands under. What cannot be shown is noted in `row`.
    fn content_lines(
        &mut self,
        event: Event<'_>,
        row: &mut String,
        out: &Output,
    ) -> Result<Vec<(String, String)>> {
        let (mut below, mut absent) = (Vec::new(), Vec::new());
        if event.kind() == Kind::ContentErased {
            *row += &format!(" · {}", counted(event.content().count(), "item"));
            return Ok(below);
        }
        if preview::is_snapshot(event) {
            return self.changed_files(event);
        }
        let has_input = event.content_named("input").is_some();
        for (name, item) in preview::in_reading_order(event) {
            let is_source = name == "source" && self.full;
            if preview::is_bulk(event, &name) && !is_source {
                continue;
            }
            let stored = self.content.read(&item)?;
            let label = clip(&name, 20);
            // A call's paths were taken from its input, which is shown.
            let repeats =
                has_input && name.starts_with("path") && event.data().get("source_ids").is_some();
            match stored {
                Stored::Missing => {
                    self.missing += 1;
                    below.push((label, out.paint.with(BAD, "missing or corrupt")));
                }
                _ if repeats => {}
                Stored::Erased => below.push((label, out.paint.with(DIM, "erased"))),
                Stored::NotKept => absent.push(format!("{label} {}", size(item.size))),
                Stored::Present(bytes) => {
                    let (lines, cut) = preview::lines(&name, &bytes, self.full);
                    self.shortened |= cut;
                    let mut label =
                        Some(if item.masked { format!("{label} (masked)") } else { label });
                    below.extend(
                        lines.into_iter().map(|line| (label.take().unwrap_or_default(), line)),
                    );
                }
            }
        }
        if !absent.is_empty() {
            self.not_kept += absent.len() as u64;
            *row += &out.paint.with(DIM, format_args!(" · not kept: {}", absent.join(", ")));
        }
        Ok(below)
    }

    /// Says what was not shown, and fails if that is because of damage.
    pub(in crate::cli) fn finish(&mut self, out: &mut Output) -> Result<()> {
        if self.not_kept > 0 {
            let count = counted(std::mem::take(&mut self.not_kept), "item");
            writeln!(out, "\nContent was not kept ({count}). To see it, {HOW_TO_KEEP}.")?;
        }
        if std::mem::take(&mut self.shortened) {
            out.hint("long content is shortened; --full shows all of it, and `agentlog cat REF NAME` one item");
        }
        match self.missing {
            0 => Ok(()),
            missing => Err(Error::damaged(format!(
                "content is missing or corrupt ({})",
                counted(missing, "item")
            ))
            .hint(HOW_TO_KEEP)),
        }
    }
}
