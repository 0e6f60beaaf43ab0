//! Picks the shortest cycle of a strongly connected component, as its example.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::Cycle;
use super::span_graph::{CyclicComponent, SpanGraph};
use crate::Edge;

/// No operation has an edge to itself.
const SHORTEST_POSSIBLE: usize = 2;

/// The shortest cycle, if it has fewer operations than `to_beat`.
///
/// Every cycle has a backward edge, so the search starts from the target of each, shortest edge first. Trying them all
/// takes quadratic time, so once `budget` is spent any cycle will do.
pub fn cycle<Op: Copy>(
    span: &SpanGraph<Op>,
    component: &CyclicComponent,
    mut to_beat: usize,
    budget: &mut usize,
) -> Option<Cycle<Op>> {
    let good_enough = |length, budget| length == SHORTEST_POSSIBLE || (budget == 0 && length != usize::MAX);
    if good_enough(to_beat, *budget) {
        return None;
    }
    let edges = component.nodes.iter().flat_map(|node| span.graph.edges(*node));
    let backward = edges.filter(|edge| *edge.weight() != Edge::RealTime && edge.target() < edge.source());
    let mut starts: Vec<_> = backward
        .filter(|edge| component.follows(*edge))
        .map(|edge| (edge.source().index() - edge.target().index(), edge.target()))
        .collect();
    starts.sort_unstable();
    let mut best = None;
    for (_, start) in starts {
        if let Some(cycle) = through(span, component, start, to_beat, budget) {
            to_beat = cycle.len();
            best = Some(cycle);
        }
        if good_enough(to_beat, *budget) {
            break;
        }
    }
    best
}

/// A breadth-first search in which only operations add to the length, and moments do not.
fn through<Op: Copy>(
    span: &SpanGraph<Op>,
    component: &CyclicComponent,
    start: NodeIndex,
    to_beat: usize,
    budget: &mut usize,
) -> Option<Cycle<Op>> {
    let mut reached_by = HashMap::default();
    let mut queue = VecDeque::from([(start, 1)]);
    while let Some((node, length)) = queue.pop_front().filter(|(_, length)| *length < to_beat) {
        for edge in span.graph.edges(node) {
            *budget = budget.saturating_sub(1);
            let next = edge.target();
            if !component.follows(edge) {
                continue;
            }
            let Entry::Vacant(unreached) = reached_by.entry(next) else { continue };
            unreached.insert((node, *edge.weight()));
            if next == start {
                return Some(trace(span, &reached_by, start));
            } else if next.index() < span.ops.len() {
                queue.push_back((next, length + 1));
            } else {
                queue.push_front((next, length));
            }
        }
    }
    None
}

fn trace<Op: Copy>(
    span: &SpanGraph<Op>,
    reached_by: &HashMap<NodeIndex, (NodeIndex, Edge)>,
    start: NodeIndex,
) -> Cycle<Op> {
    let back = std::iter::successors(Some(reached_by[&start]), |(node, _)| {
        (*node != start).then(|| reached_by[node])
    });
    let mut cycle: Cycle<Op> =
        back.filter_map(|(node, edge)| Some((*span.ops.get(node.index())?, edge))).collect();
    cycle.reverse();
    cycle
}
