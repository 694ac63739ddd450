//! A map of a session as text, DOT or Mermaid.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::steps::state_word;
use crate::analysis::{StageEdge, StageGraph, StageNode};
use crate::cli::output::{BAD, BOLD, DIM, HASH, Output};
use crate::error::Result;
use crate::event::EventHash;
use crate::fold::State;
use crate::text::{clip, counted, listed};

const MAX_NAME: usize = 60;
const MAX_LISTED: usize = 4;

/// The nodes of each run, or of each agent outside any run, under a title. A parent comes first.
fn groups(map: &StageGraph) -> Vec<(String, Vec<&StageNode>)> {
    let mut inside = HashMap::<_, Vec<_>>::default();
    map.nodes.iter().for_each(|node| inside.entry(node.parent).or_default().push(node));
    let runs: HashMap<_, _> = map.runs.iter().map(|run| (&run.run_id, run)).collect();
    let (mut groups, mut places) = (Vec::<(String, Vec<_>)>::new(), BTreeMap::new());
    for top in inside.remove(&None).unwrap_or_default() {
        let at = *places.entry((&top.run_id, &top.agent_id)).or_insert(groups.len());
        if at == groups.len() {
            let name = top.run_id.as_ref().and_then(|id| runs.get(id)?.name.clone());
            let agent = top.agent_id.as_ref().map(|agent| format!("agent {agent}"));
            let words: Vec<_> = [name, agent, top.run_id.clone()].into_iter().flatten().collect();
            groups.push((clip(&words.join(" · "), 2 * MAX_NAME), Vec::new()));
        }
        let mut pending = vec![top];
        while let Some(node) = pending.pop() {
            groups[at].1.push(node);
            pending.extend(inside.remove(&Some(node.hash)).into_iter().flatten().rev());
        }
    }
    groups
}

fn remarks(node: &StageNode) -> Vec<String> {
    let folded = (node.folded > 0).then(|| format!("{} inside", counted(node.folded, "step")));
    folded.into_iter().chain(node.reused.then(|| "reused".to_owned())).collect()
}

pub(in crate::cli) fn text(out: &mut Output, map: &StageGraph) -> Result<()> {
    let names: HashMap<_, _> = map.nodes.iter().map(|node| (node.hash, &node.name)).collect();
    let mut uses = HashMap::<_, usize>::default();
    map.nodes.iter().for_each(|node| *uses.entry(&node.name).or_default() += 1);
    let mut sources = HashMap::<_, Vec<_>>::default();
    for StageEdge { from, to, .. } in &map.edges {
        let name = names[from];
        let source =
            if uses[name] > 1 { format!("{name} {}", &from.short()[..6]) } else { name.clone() };
        sources.entry(*to).or_default().push(source);
    }
    let paint = out.paint;
    for (index, (title, nodes)) in groups(map).into_iter().enumerate() {
        if !title.is_empty() {
            writeln!(out, "{}{}", if index > 0 { "\n" } else { "" }, paint.with(BOLD, title))?;
        }
        for node in nodes {
            let mut phrases = vec![paint.with(BOLD, clip(&node.name, MAX_NAME))];
            phrases.extend((node.success == Some(false)).then(|| paint.with(BAD, "error")));
            phrases.extend(
                sources.get(&node.hash).map(|it| format!("← {}", listed(it.iter(), MAX_LISTED))),
            );
            let places = [("reads", &node.reads), ("writes", &node.writes)];
            let places = places.into_iter().filter(|(_, names)| !names.is_empty());
            let places =
                places.map(|(verb, names)| format!("{verb} {}", listed(names.iter(), MAX_LISTED)));
            phrases.extend(places.chain(remarks(node)).map(|phrase| paint.with(DIM, phrase)));
            let state = state_word(node.glue, node.state);
            writeln!(
                out,
                "  {}  {}  {}{}",
                paint.with(HASH, node.hash.short()),
                paint.state(node.state, format_args!("{state:11}")),
                "  ".repeat(node.depth as usize - 1),
                phrases.join("  ")
            )?;
        }
    }
    Ok(())
}

/// The state is always written out too, so the colour is only a help.
fn colour(state: State) -> &'static str {
    match state {
        State::Trusted => "#c8e6c9",
        State::Failed | State::Suspect => "#ef9a9a",
        State::Tainted => "#ffcc80",
        State::Provisional => "#fff59d",
        State::Unreviewed => "#ffffff",
        State::Superseded | State::NotPipelineStep => "#e0e0e0",
    }
}

fn label(node: &StageNode) -> [String; 2] {
    let error = (node.success == Some(false)).then(|| "error".to_owned());
    let about: Vec<_> = [state_word(node.glue, node.state).to_owned()]
        .into_iter()
        .chain(error)
        .chain(remarks(node))
        .collect();
    [clip(&node.name, MAX_NAME), about.join(", ")]
}

fn id(hash: EventHash) -> String {
    format!("n{}", hash.short())
}

/// The files and tables that come from no step or go to none, with the step at their other end.
fn loose_ends(map: &StageGraph) -> Vec<(usize, &String, EventHash, bool)> {
    let joined: BTreeSet<_> = (map.edges.iter())
        .flat_map(|edge| {
            edge.via.iter().flat_map(|name| [(name, edge.from, true), (name, edge.to, false)])
        })
        .collect();
    let (mut ends, mut numbers) = (Vec::new(), BTreeMap::new());
    for node in &map.nodes {
        for (names, is_write) in [(&node.reads, false), (&node.writes, true)] {
            let loose = names.iter().filter(|name| !joined.contains(&(*name, node.hash, is_write)));
            for name in loose.take(MAX_LISTED) {
                let next = numbers.len();
                ends.push((
                    *numbers.entry((name, is_write)).or_insert(next),
                    name,
                    node.hash,
                    is_write,
                ));
            }
        }
    }
    ends
}

pub(in crate::cli) fn dot(out: &mut Output, map: &StageGraph) -> Result<()> {
    let escaped =
        |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    writeln!(
        out,
        "digraph agentlog {{\n  rankdir=LR;\n  node [shape=box, style=\"rounded,filled\"];"
    )?;
    for (index, (title, nodes)) in groups(map).into_iter().enumerate() {
        writeln!(out, "  subgraph cluster_{index} {{\n    label=\"{}\";", escaped(&title))?;
        for node in nodes {
            let label = label(node).map(|line| escaped(&line)).join("\\n");
            writeln!(
                out,
                "    {} [label=\"{label}\", fillcolor=\"{}\"];",
                id(node.hash),
                colour(node.state)
            )?;
        }
        writeln!(out, "  }}")?;
    }
    for edge in &map.edges {
        let label = escaped(&listed(edge.via.iter(), MAX_LISTED));
        writeln!(out, "  {} -> {} [label=\"{label}\"];", id(edge.from), id(edge.to))?;
    }
    for (node, parent) in map.nodes.iter().filter_map(|node| Some((node.hash, node.parent?))) {
        writeln!(out, "  {} -> {} [style=dotted];", id(node), id(parent))?;
    }
    for (number, name, step, is_write) in loose_ends(map) {
        let (file, step) = (format!("f{number}"), id(step));
        writeln!(
            out,
            "  {file} [label=\"{}\", shape=note, style=\"\"];",
            escaped(&clip(name, MAX_NAME))
        )?;
        let (from, to) = if is_write { (step, file) } else { (file, step) };
        writeln!(out, "  {from} -> {to};")?;
    }
    writeln!(out, "}}")
}

pub(in crate::cli) fn mermaid(out: &mut Output, map: &StageGraph) -> Result<()> {
    // Labels are read as HTML and as Markdown, so all but the plainest characters become codes.
    let escaped = |text: &str| -> String {
        let is_plain = |it: char| it.is_alphanumeric() || " ,./·…".contains(it);
        text.chars()
            .map(|it| if is_plain(it) { it.into() } else { format!("#{};", u32::from(it)) })
            .collect()
    };
    writeln!(out, "flowchart LR")?;
    for (index, (title, nodes)) in groups(map).into_iter().enumerate() {
        writeln!(out, "  subgraph g{index}[\"{} \"]", escaped(&title))?;
        for node in nodes {
            let label = label(node).map(|line| escaped(&line)).join("<br>");
            writeln!(out, "    {}[\"{label}\"]:::{}", id(node.hash), node.state)?;
        }
        writeln!(out, "  end")?;
    }
    for edge in &map.edges {
        let label = match escaped(&listed(edge.via.iter(), MAX_LISTED)) {
            label if label.is_empty() => label,
            label => format!("|\"{label}\"|"),
        };
        writeln!(out, "  {} -->{label} {}", id(edge.from), id(edge.to))?;
    }
    for (node, parent) in map.nodes.iter().filter_map(|node| Some((node.hash, node.parent?))) {
        writeln!(out, "  {} -.-> {}", id(node), id(parent))?;
    }
    for (number, name, step, is_write) in loose_ends(map) {
        let (file, step) =
            (format!("f{number}[/\"{}\"/]", escaped(&clip(name, MAX_NAME))), id(step));
        let (from, to) = if is_write { (step, file) } else { (file, step) };
        writeln!(out, "  {from} --> {to}")?;
    }
    for state in map.nodes.iter().map(|node| node.state).collect::<BTreeSet<_>>() {
        writeln!(out, "  classDef {state} fill:{},color:#000", colour(state))?;
    }
    Ok(())
}
