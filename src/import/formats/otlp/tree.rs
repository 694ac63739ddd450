//! Puts the spans of one session under their parents, and decides which account for the tokens.

use foldhash::{HashMap, HashSet};

use super::conventions::Role;
use super::span::Span;
use crate::event::Usage;
use crate::import::output::ledger::Ledger;

/// An index into [`SpanTree::nodes`].
pub(super) type NodeIndex = usize;

/// A span, and what its place in the tree says about it.
pub(super) struct SpanNode {
    pub(super) span: Span,
    pub(super) key: String,
    pub(super) parent: Option<NodeIndex>,
    /// The span's times, adjusted to put it within its parent, since clocks differ between services.
    pub(super) start: u64,
    pub(super) end: u64,
    /// The span's tokens, unless a span under it has some too: ancestors repeat their children's.
    pub(super) usage: Option<Usage>,
    /// Whether a model call lies under it.
    pub(super) contains_model_call: bool,
    /// Whether a span that failed lies under it.
    pub(super) contains_failure: bool,
}

/// The spans that are about to join a session.
pub(super) struct SpanTree {
    /// In depth-first order, so each parent comes before its children.
    pub(super) nodes: Vec<SpanNode>,
    /// The keys of the steps that an earlier import counted, and whose tokens a late child repeats.
    pub(super) overcounted: Vec<String>,
}

impl SpanTree {
    /// Builds the tree of `spans`, given the `ledger` of the session that they join.
    pub(super) fn of(mut spans: Vec<Span>, ledger: &Ledger) -> Self {
        // An exporter that retries sends a span twice.
        let mut keys = HashSet::default();
        spans.retain(|span| keys.insert(span.key()));
        spans.sort_by(|a, b| (a.start, a.end, &a.id).cmp(&(b.start, b.end, &b.id)));
        let mut nodes = depth_first(spans, &keys);
        let above_usage = ancestors_of_usage(&nodes, ledger);
        for index in (0..nodes.len()).rev() {
            let (earlier, rest) = nodes.split_at_mut(index);
            let node = &mut rest[0];
            if above_usage.contains(&node.key) {
                node.contains_model_call = true;
                node.usage = None;
            }
            if let Some(parent) = node.parent.map(|parent| &mut earlier[parent]) {
                parent.end = parent.end.max(node.end);
                parent.contains_model_call |=
                    node.contains_model_call || node.span.role == Role::Model;
                parent.contains_failure |= node.contains_failure || node.span.failed;
            }
        }
        let mut overcounted: Vec<_> = above_usage
            .iter()
            .flat_map(|key| [key.clone(), format!("{key}:usage")])
            .filter(|key| ledger.get(key).is_some_and(|entry| entry.usage().is_some()))
            .collect();
        overcounted.sort();
        Self { nodes, overcounted }
    }
}

/// The nodes of `spans`, whose `keys` are given, in depth-first order.
///
/// A span whose parent is absent, or that is in a loop of parents, becomes a root.
fn depth_first(spans: Vec<Span>, keys: &HashSet<String>) -> Vec<SpanNode> {
    let mut children = HashMap::<_, Vec<_>>::default();
    let mut roots = Vec::new();
    for (position, span) in spans.iter().enumerate() {
        match span.parent_key().filter(|key| keys.contains(key)) {
            Some(parent) => children.entry(parent).or_default().push(position),
            None => roots.push(position),
        }
    }
    let mut unvisited: Vec<_> = spans.into_iter().map(Some).collect();
    let mut nodes = Vec::<SpanNode>::with_capacity(unvisited.len());
    for root in roots.into_iter().chain(0..unvisited.len()) {
        let mut stack = vec![(root, None::<NodeIndex>)];
        while let Some((position, parent)) = stack.pop() {
            let Some(span) = unvisited[position].take() else { continue };
            let key = span.key();
            let own_children = children.remove(&key).unwrap_or_default();
            stack.extend(own_children.into_iter().rev().map(|child| (child, Some(nodes.len()))));
            let start = span.start.max(parent.map_or(0, |parent| nodes[parent].start));
            nodes.push(SpanNode {
                key,
                parent,
                start,
                end: span.end.max(start),
                usage: span.usage,
                contains_model_call: false,
                contains_failure: false,
                span,
            });
        }
    }
    nodes
}

/// The keys of the spans above any that has tokens, whether that one is in `nodes` or in the log.
fn ancestors_of_usage(nodes: &[SpanNode], ledger: &Ledger) -> HashSet<String> {
    let mut parent_of = HashMap::default();
    let mut with_usage = Vec::new();
    for (key, entry) in ledger.by_key() {
        if let Some(parent) = &entry.parent_span {
            let trace = key.split(':').next().unwrap_or_default();
            parent_of.insert(key, format!("{trace}:{parent}"));
        }
        if entry.usage().is_some() {
            with_usage.push(key);
        }
    }
    for node in nodes {
        if let Some(parent) = node.span.parent_key() {
            parent_of.insert(&node.key, parent);
        }
        if node.usage.is_some() {
            with_usage.push(&node.key);
        }
    }
    let mut ancestors = HashSet::default();
    for start in with_usage {
        let mut key = start;
        // In a loop of parents, a span must not count as its own ancestor.
        while let Some(parent) = parent_of.get(key)
            && parent != start
            && ancestors.insert(parent.clone())
        {
            key = parent;
        }
    }
    ancestors
}
