//! The spans of one session under their parents, and which of them account for the tokens.

use foldhash::{HashMap, HashSet};

use super::conventions::Role;
use super::span::Span;
use crate::event::Usage;
use crate::import::ledger::Ledger;

pub(super) struct Node {
    pub(super) span: Span,
    pub(super) key: String,
    pub(super) parent: Option<usize>,
    /// Clocks differ between services, so these are widened to put each span within its parent.
    pub(super) start: u64,
    pub(super) end: u64,
    /// `None` if a span under it has usage too: ancestors repeat that of their children.
    pub(super) usage: Option<Usage>,
    pub(super) wraps_model: bool,
    pub(super) wraps_failure: bool,
}

pub(super) struct Tree {
    /// Each parent comes before its children.
    pub(super) nodes: Vec<Node>,
    /// Spans that an earlier import counted, and whose usage a late child turns out to hold.
    pub(super) overcounted: Vec<String>,
}

impl Tree {
    pub(super) fn of(mut spans: Vec<Span>, ledger: &Ledger) -> Self {
        // An exporter that retries sends a span twice.
        let mut seen = HashSet::default();
        spans.retain(|span| seen.insert(span.key_of(&span.id)));
        spans.sort_by(|a, b| (a.start, a.end, &a.id).cmp(&(b.start, b.end, &b.id)));
        let mut nodes = parents_first(spans, &seen);
        let covered = above_usage(&nodes, ledger);
        for at in (0..nodes.len()).rev() {
            let node = &mut nodes[at];
            node.wraps_model |= covered.contains(&node.key);
            node.usage.take_if(|_| covered.contains(&node.key));
            let is_model = node.wraps_model || node.span.role == Role::Model;
            let (end, failed) = (node.end, node.wraps_failure || node.span.failed);
            if let Some(parent) = node.parent.map(|parent| &mut nodes[parent]) {
                parent.end = parent.end.max(end);
                parent.wraps_model |= is_model;
                parent.wraps_failure |= failed;
            }
        }
        let counted = covered.iter().flat_map(|key| [key.clone(), format!("{key}:usage")]);
        let mut overcounted: Vec<_> =
            counted.filter(|key| ledger.get(key).is_some_and(|it| it.usage.is_some())).collect();
        overcounted.sort();
        Self { nodes, overcounted }
    }
}

/// A span whose parent is absent, or that is in a loop of parents, becomes a root.
fn parents_first(spans: Vec<Span>, present: &HashSet<String>) -> Vec<Node> {
    let (mut children, mut roots) = (HashMap::<_, Vec<_>>::default(), Vec::new());
    for (at, span) in spans.iter().enumerate() {
        match span.parent.as_ref().map(|id| span.key_of(id)).filter(|key| present.contains(key)) {
            Some(parent) => children.entry(parent).or_default().push(at),
            None => roots.push(at),
        }
    }
    let mut spans: Vec<_> = spans.into_iter().map(Some).collect();
    let mut nodes = Vec::<Node>::with_capacity(spans.len());
    for root in roots.into_iter().chain(0..spans.len()) {
        let mut stack = vec![(root, None)];
        while let Some((at, parent)) = stack.pop() {
            let Some(span) = spans[at].take() else { continue };
            let key = span.key_of(&span.id);
            let below = children.remove(&key).unwrap_or_default();
            stack.extend(below.into_iter().rev().map(|child| (child, Some(nodes.len()))));
            let start = span.start.max(parent.map_or(0, |parent: usize| nodes[parent].start));
            let (end, usage) = (span.end.max(start), span.usage);
            let (wraps_model, wraps_failure) = (false, false);
            nodes.push(Node { span, key, parent, start, end, usage, wraps_model, wraps_failure });
        }
    }
    nodes
}

/// The keys of the spans above any that has usage, whether it is here or in the log.
fn above_usage(nodes: &[Node], ledger: &Ledger) -> HashSet<String> {
    let parent_key = |key: &str, parent: &str| Some(format!("{}:{parent}", key.split(':').next()?));
    let (mut parents, mut metered) = (HashMap::default(), Vec::new());
    for (key, at) in &ledger.by_key {
        let logged = &ledger.events[*at];
        parents
            .extend(logged.parent_span.as_ref().and_then(|it| Some((key, parent_key(key, it)?))));
        metered.extend(logged.usage.map(|_| key));
    }
    for node in nodes {
        parents.extend(node.span.parent.as_ref().map(|it| (&node.key, node.span.key_of(it))));
        metered.extend(node.usage.map(|_| &node.key));
    }
    let mut covered = HashSet::default();
    for first in metered {
        let mut key = first;
        while let Some(parent) = parents.get(key).filter(|parent| *parent != first) {
            if !covered.insert(parent.clone()) {
                break;
            }
            key = parent;
        }
    }
    covered
}
