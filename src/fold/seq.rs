//! The number by which every fold refers to an event.

/// An event's `seq`, which is also its node in the graph. Edges only point to smaller numbers, so
/// log order is a topological order and no fold needs recursion.
pub(crate) type Seq = u32;
