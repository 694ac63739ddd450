//! Adds to a graph of stages the shapes of the tables on its edges and in its files.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::stage_graph::{EdgeData, StageGraph};
use super::tables::Dataflow;
use crate::error::Result;
use crate::fold::Graph;

/// How many hidden statements an edge is followed through, for what it carries.
const MAX_HIDDEN_STEPS: usize = 200;

/// Fills in the `data` of each edge and the `tables` of each node.
pub(crate) fn add_shapes(
    stages: &mut StageGraph,
    graph: &Graph,
    dataflow: &Dataflow<'_>,
) -> Result<()> {
    let enclosing = graph.enclosing();
    let shown: BTreeSet<_> = stages.nodes.iter().map(|node| node.step).collect();
    let edges = stages.edges.iter().enumerate().map(|(index, edge)| ((edge.from, edge.to), index));
    let edge_between: HashMap<_, _> = edges.collect();
    // The latest come first, in case there is too much to read.
    for node in stages.nodes.iter_mut().rev().filter(|node| node.has_data) {
        let inputs = dataflow.inputs(node.step)?.values;
        for file in inputs.iter().chain(&dataflow.outputs(node.step)?).filter(|value| value.is_file)
        {
            if node.reads.contains(&file.name) || node.writes.contains(&file.name) {
                node.tables.extend(dataflow.shape(file)?.map(|shape| (file.name.clone(), shape)));
            }
        }
        let (mut to_visit, mut passed_through) = (inputs, BTreeSet::new());
        while let Some(value) = to_visit.pop() {
            let Some(producer) = value.producer else { continue };
            let mut givers =
                std::iter::successors(Some(producer), |step| enclosing[*step as usize]);
            if let Some(index) =
                givers.find_map(|giver| edge_between.get(&(graph.hash(giver), node.hash)))
            {
                let data = &mut stages.edges[*index].data;
                data.extend(
                    dataflow.shape(&value)?.map(|shape| EdgeData { name: value.name, shape }),
                );
            } else if !shown.contains(&producer)
                && passed_through.len() < MAX_HIDDEN_STEPS
                && passed_through.insert(producer)
            {
                to_visit.extend(dataflow.inputs(producer)?.values);
            }
        }
    }
    Ok(())
}
