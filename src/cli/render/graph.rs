//! A session's graph of stages as text, DOT or Mermaid.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::steps::state_word;
use crate::analysis::{StageEdge, StageGraph, StageNode};
use crate::cli::output::{BAD, BOLD, DIM, Output};
use crate::error::Result;
use crate::event::EventHash;
use crate::fold::{Reach, State};
use crate::text::{clean, clip, counted, listed, number};

const MAX_NAME: usize = 60;
const MAX_LISTED: usize = 4;
/// Where the name of a stage starts in its line, after its hash and state.
const NAME_COLUMN: usize = 29;

/// The nodes of one run, or of one agent outside any run.
struct NodeGroup<'a> {
    title: String,
    /// Each is followed by the nodes inside it.
    nodes: Vec<&'a StageNode>,
}

/// Groups the nodes by run and agent, in the order in which those first appear.
fn groups(graph: &StageGraph) -> Vec<NodeGroup<'_>> {
    if graph.is_path {
        return vec![NodeGroup { title: String::new(), nodes: graph.nodes.iter().collect() }];
    }
    let mut children = HashMap::<_, Vec<_>>::default();
    for node in &graph.nodes {
        children.entry(node.parent).or_default().push(node);
    }
    let runs: HashMap<_, _> = graph.runs.iter().map(|run| (&run.run_id, run)).collect();
    let mut groups = Vec::new();
    let mut positions = BTreeMap::new();
    for top in children.remove(&None).unwrap_or_default() {
        let position = *positions.entry((&top.run_id, &top.agent_id)).or_insert(groups.len());
        if position == groups.len() {
            let name = top.run_id.as_ref().and_then(|id| runs.get(id)?.name.clone());
            let agent = top.agent_id.as_ref().map(|agent| format!("agent {agent}"));
            let parts: Vec<_> = [name, agent, top.run_id.clone()].into_iter().flatten().collect();
            groups.push(NodeGroup {
                title: clip(&parts.join(" · "), 2 * MAX_NAME),
                nodes: Vec::new(),
            });
        }
        let mut pending = vec![top];
        while let Some(node) = pending.pop() {
            groups[position].nodes.push(node);
            pending.extend(children.remove(&Some(node.hash)).into_iter().flatten().rev());
        }
    }
    groups
}

/// What else there is to say of a node: whether it only saw a fault, how many steps are folded into
/// it, and whether it was reused.
fn remarks(node: &StageNode) -> Vec<String> {
    let folded = (node.folded > 0).then(|| format!("{} inside", counted(node.folded, "step")));
    let seen = (node.reach == Some(Reach::Seen)).then(|| "no sign of use".to_owned());
    seen.into_iter().chain(folded).chain(node.reused.then(|| "reused".to_owned())).collect()
}

fn warning_lines(node: &StageNode) -> impl Iterator<Item = String> {
    node.warnings.iter().map(|warning| format!("! {}", clean(&warning.text)))
}

/// For each node, the names of those with an edge to it. A name that is not unique gets a hash.
fn upstream_names(graph: &StageGraph) -> HashMap<EventHash, Vec<String>> {
    let names: HashMap<_, _> = graph.nodes.iter().map(|node| (node.hash, &node.name)).collect();
    let mut uses = HashMap::<_, usize>::default();
    for node in &graph.nodes {
        *uses.entry(&node.name).or_default() += 1;
    }
    let mut sources = HashMap::<_, Vec<_>>::default();
    for edge @ StageEdge { from, to, .. } in &graph.edges {
        let name = names[from];
        let hash = if uses[name] > 1 { format!(" {}", &from.short()[..6]) } else { String::new() };
        let source = clip(name, MAX_NAME) + &hash;
        let about: Vec<_> = evidence_of(edge)
            .into_iter()
            .map(|phrase| clip(&phrase, MAX_NAME))
            .chain(shapes_on(edge))
            .collect();
        let about =
            if about.is_empty() { String::new() } else { format!(" ({})", about.join("; ")) };
        sources.entry(*to).or_default().push(source + &about);
    }
    sources
}

/// What an edge on the way between two steps rests on.
fn evidence_of(edge: &StageEdge) -> Option<String> {
    edge.evidence.as_ref()?.phrase()
}

/// The rows and columns of what an edge carries. Several values are told apart by their names.
fn shapes_on(edge: &StageEdge) -> Option<String> {
    let shapes = edge.data.iter().take(MAX_LISTED).map(|data| match edge.data.len() {
        1 => data.shape.to_string(),
        _ => format!("{}: {}", clip(&data.name, MAX_NAME), data.shape),
    });
    let more = (edge.data.len() > MAX_LISTED).then(|| "…".to_owned());
    (!edge.data.is_empty()).then(|| shapes.chain(more).collect::<Vec<_>>().join(", "))
}

/// What to write on an edge that is drawn.
fn edge_label(edge: &StageEdge) -> String {
    let files = Some(listed(edge.via.iter(), MAX_LISTED)).filter(|files| !files.is_empty());
    evidence_of(edge).or(files).into_iter().chain(shapes_on(edge)).collect::<Vec<_>>().join(", ")
}

/// The name of a file that a node read or wrote, with its shape if it holds a table.
fn file_with_shape(node: &StageNode, name: &str) -> String {
    // Where it did both, the one shape would be taken for that of each.
    let is_rewritten = node.reads.contains(name) && node.writes.contains(name);
    let shape = node.tables.get(name).filter(|_| !is_rewritten);
    clip(name, MAX_NAME) + &shape.map_or(String::new(), |shape| format!(" ({shape})"))
}

/// The first few of `phrases`, which are clipped already, and how many more there are.
fn first_few(phrases: impl ExactSizeIterator<Item = String>) -> String {
    let more = phrases.len().saturating_sub(MAX_LISTED) as u64;
    let more = (more > 0).then(|| format!("{} more", number(more)));
    phrases.take(MAX_LISTED).chain(more).collect::<Vec<_>>().join(", ")
}

/// A node's name, and its command or file.
fn title(node: &StageNode) -> String {
    let label = label_after_name(node).map_or(String::new(), |label| format!(" {label}"));
    clip(&node.name, MAX_NAME) + &label
}

/// A node's label, less the program at the start of a command if the node is named after that.
fn label_after_name(node: &StageNode) -> Option<&str> {
    let label = node.label.as_deref()?;
    let (program, arguments) = label.split_once(' ').unwrap_or((label, ""));
    let is_repeated = program.rsplit('/').next() == Some(&node.name);
    Some(if is_repeated { arguments } else { label }).filter(|it| !it.is_empty())
}

/// Prints a line for each node, indented by its depth, under the title of its group.
pub(in crate::cli) fn text(out: &mut Output, graph: &StageGraph) -> Result<()> {
    let sources = upstream_names(graph);
    let paint = out.paint;
    for (index, NodeGroup { title, nodes }) in groups(graph).into_iter().enumerate() {
        if !title.is_empty() {
            writeln!(out, "{}{}", if index > 0 { "\n" } else { "" }, paint.with(BOLD, title))?;
        }
        for node in nodes {
            let mut phrases = vec![paint.with(BOLD, clip(&node.name, MAX_NAME))];
            phrases.extend(label_after_name(node).map(str::to_owned));
            phrases.extend((node.success == Some(false)).then(|| paint.with(BAD, "error")));
            phrases.extend(
                sources
                    .get(&node.hash)
                    .map(|names| format!("← {}", first_few(names.iter().cloned()))),
            );
            let places = [("reads", &node.reads), ("writes", &node.writes)];
            let places = places.into_iter().filter(|(_, names)| !names.is_empty());
            let places = places.map(|(verb, names)| {
                format!(
                    "{verb} {}",
                    first_few(names.iter().map(|name| file_with_shape(node, name)))
                )
            });
            phrases.extend(places.chain(remarks(node)).map(|phrase| paint.with(DIM, phrase)));
            let state = state_word(node.is_statement, node.state);
            writeln!(
                out,
                "  {}  {}  {}{}",
                paint.hash(node.hash),
                paint.state(node.state, format_args!("{state:11}")),
                "  ".repeat(node.depth as usize - 1),
                phrases.join("  ")
            )?;
            for warning in warning_lines(node) {
                let indent = NAME_COLUMN + 2 * node.depth as usize;
                writeln!(out, "{:indent$}{}", "", paint.with(BAD, warning))?;
            }
        }
    }
    Ok(())
}

/// The fill of a node. The state is always written out too, so the colour is only a help.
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

/// The lines of a node's label: its name, its state with any remarks, and its warnings.
fn label(node: &StageNode) -> impl Iterator<Item = String> {
    let error = (node.success == Some(false)).then(|| "error".to_owned());
    let about: Vec<_> = [state_word(node.is_statement, node.state).to_owned()]
        .into_iter()
        .chain(error)
        .chain(remarks(node))
        .collect();
    [title(node), about.join(", ")].into_iter().chain(warning_lines(node))
}

/// A node's identifier in DOT and Mermaid, which must start with a letter.
fn node_id(hash: EventHash) -> String {
    format!("n{}", hash.short())
}

/// A read of a file or table that no node wrote, or a write that no node read.
struct ExternalAccess {
    /// Numbers the box that is drawn for it. All reads of one name share a box, as do all writes.
    number: usize,
    /// Its name, and its shape if it holds a table.
    label: String,
    step: EventHash,
    is_write: bool,
}

/// The first few reads and writes of each node that no edge shows.
fn external_accesses(graph: &StageGraph) -> Vec<ExternalAccess> {
    let on_edges: BTreeSet<_> = (graph.edges.iter())
        .flat_map(|edge| {
            edge.via.iter().flat_map(|name| [(name, edge.from, true), (name, edge.to, false)])
        })
        .collect();
    let mut accesses = Vec::new();
    let mut numbers = BTreeMap::new();
    for node in &graph.nodes {
        for (names, is_write) in [(&node.reads, false), (&node.writes, true)] {
            let external =
                names.iter().filter(|name| !on_edges.contains(&(*name, node.hash, is_write)));
            for name in external.take(MAX_LISTED) {
                let next = numbers.len();
                let number = *numbers.entry((name, is_write)).or_insert(next);
                accesses.push(ExternalAccess {
                    number,
                    label: file_with_shape(node, name),
                    step: node.hash,
                    is_write,
                });
            }
        }
    }
    accesses
}

/// Prints the graph in Graphviz's DOT language.
pub(in crate::cli) fn dot(out: &mut Output, graph: &StageGraph) -> Result<()> {
    let escaped =
        |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    writeln!(
        out,
        "digraph agentlog {{\n  rankdir=LR;\n  node [shape=box, style=\"rounded,filled\"];"
    )?;
    for (index, NodeGroup { title, nodes }) in groups(graph).into_iter().enumerate() {
        writeln!(out, "  subgraph cluster_{index} {{\n    label=\"{}\";", escaped(&title))?;
        for node in nodes {
            let label = label(node).map(|line| escaped(&line)).collect::<Vec<_>>().join("\\n");
            writeln!(
                out,
                "    {} [label=\"{label}\", fillcolor=\"{}\"];",
                node_id(node.hash),
                colour(node.state)
            )?;
        }
        writeln!(out, "  }}")?;
    }
    for edge in &graph.edges {
        let label = escaped(&edge_label(edge));
        writeln!(out, "  {} -> {} [label=\"{label}\"];", node_id(edge.from), node_id(edge.to))?;
    }
    for (node, parent) in graph.nodes.iter().filter_map(|node| Some((node.hash, node.parent?))) {
        writeln!(out, "  {} -> {} [style=dotted];", node_id(node), node_id(parent))?;
    }
    for ExternalAccess { number, label, step, is_write } in external_accesses(graph) {
        let (file, step) = (format!("f{number}"), node_id(step));
        writeln!(out, "  {file} [label=\"{}\", shape=note, style=\"\"];", escaped(&label))?;
        let (from, to) = if is_write { (step, file) } else { (file, step) };
        writeln!(out, "  {from} -> {to};")?;
    }
    writeln!(out, "}}")
}

/// Prints the graph as a Mermaid flowchart.
pub(in crate::cli) fn mermaid(out: &mut Output, graph: &StageGraph) -> Result<()> {
    // Labels are read as HTML and as Markdown, so all but the plainest characters become codes.
    let escaped = |text: &str| -> String {
        let is_plain =
            |character: char| character.is_alphanumeric() || " ,./·…×".contains(character);
        text.chars()
            .map(|character| {
                if is_plain(character) {
                    character.into()
                } else {
                    format!("#{};", u32::from(character))
                }
            })
            .collect()
    };
    writeln!(out, "flowchart LR")?;
    for (index, NodeGroup { title, nodes }) in groups(graph).into_iter().enumerate() {
        writeln!(out, "  subgraph g{index}[\"{} \"]", escaped(&title))?;
        for node in nodes {
            let label = label(node).map(|line| escaped(&line)).collect::<Vec<_>>().join("<br>");
            writeln!(out, "    {}[\"{label}\"]:::{}", node_id(node.hash), node.state)?;
        }
        writeln!(out, "  end")?;
    }
    for edge in &graph.edges {
        let label = match escaped(&edge_label(edge)) {
            label if label.is_empty() => label,
            label => format!("|\"{label}\"|"),
        };
        writeln!(out, "  {} -->{label} {}", node_id(edge.from), node_id(edge.to))?;
    }
    for (node, parent) in graph.nodes.iter().filter_map(|node| Some((node.hash, node.parent?))) {
        writeln!(out, "  {} -.-> {}", node_id(node), node_id(parent))?;
    }
    for ExternalAccess { number, label, step, is_write } in external_accesses(graph) {
        let (file, step) = (format!("f{number}[/\"{}\"/]", escaped(&label)), node_id(step));
        let (from, to) = if is_write { (step, file) } else { (file, step) };
        writeln!(out, "  {from} --> {to}")?;
    }
    for state in graph.nodes.iter().map(|node| node.state).collect::<BTreeSet<_>>() {
        writeln!(out, "  classDef {state} fill:{},color:#000", colour(state))?;
    }
    Ok(())
}
