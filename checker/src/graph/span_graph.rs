//! The graph of one span of operations, and which kinds of cycle each of its components has.

use std::cell::OnceCell;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::{EdgeFiltered, EdgeRef};

use super::{DataEdge, Lifetime};
use crate::{Edge, Kind};

/// The first nodes are the operations, in order. The others are moments, one for each completion.
///
/// Real-time edges would be quadratic if drawn directly. Instead an operation points to the moment of its
/// completion, each moment to the next, and the last moment before an invocation to that operation.
pub struct SpanGraph<Op> {
    pub ops: Vec<Op>,
    pub graph: DiGraph<(), Edge>,
}

/// A strongly connected component, and one kind of cycle that it holds.
pub struct CyclicComponent<'a> {
    pub kind: Kind,
    pub nodes: &'a [NodeIndex],
    parts: &'a Parts,
}

/// The strongly connected components that remain when only some kinds of edge are followed.
struct Parts {
    kinds: &'static [Edge],
    /// None for a node that is on no cycle.
    of_node: Vec<Option<u32>>,
}

impl CyclicComponent<'_> {
    /// Whether this edge is on a cycle of the component's kind.
    pub fn follows(&self, edge: EdgeReference<Edge>) -> bool {
        let [source, target] = [edge.source(), edge.target()].map(|node| self.parts.of_node[node.index()]);
        source.is_some() && source == target && self.parts.kinds.contains(edge.weight())
    }
}

impl<Op: Copy + Ord> SpanGraph<Op> {
    /// An operation without a data edge is left out: real-time order is transitive, so no cycle needs it.
    pub fn new(mut edges: Vec<DataEdge<Op>>, lifetime: impl Fn(Op) -> Lifetime) -> Self {
        edges.sort_unstable_by_key(|(from, to, edge)| (*to, *from, *edge));
        edges.dedup();
        let mut ops: Vec<Op> = edges.iter().flat_map(|(from, to, _)| [*from, *to]).collect();
        ops.sort_unstable();
        ops.dedup();
        let lifetimes: Vec<Lifetime> = ops.iter().map(|op| lifetime(*op)).collect();
        let completed = |(index, lifetime): (usize, &Lifetime)| Some((lifetime.completed?, index));
        let mut completions: Vec<_> = lifetimes.iter().enumerate().filter_map(completed).collect();
        completions.sort_unstable();

        let nodes = ops.len() + completions.len();
        let mut graph = DiGraph::with_capacity(nodes, edges.len() + nodes + completions.len());
        for _ in 0..nodes {
            graph.add_node(());
        }
        let mut link = |from, to, edge| graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), edge);
        let moment = |index| ops.len() + index;
        for (index, (_, op)) in completions.iter().enumerate() {
            link(*op, moment(index), Edge::RealTime);
            if index > 0 {
                link(moment(index - 1), moment(index), Edge::RealTime);
            }
        }
        for (op, Lifetime { invoked, .. }) in lifetimes.iter().enumerate() {
            if let Some(index) = completions.partition_point(|(at, _)| at < invoked).checked_sub(1) {
                link(moment(index), op, Edge::RealTime);
            }
        }
        let node = |op| ops.partition_point(|other| *other < op);
        for (from, to, edge) in edges {
            link(node(from), node(to), edge);
        }
        Self { ops, graph }
    }

    /// Names each component by the fewest kinds of edge that close a cycle in it, as Elle does.
    pub fn each_cyclic_component(&self, mut visit: impl FnMut(CyclicComponent)) {
        let mut components = self.components(Edge::ALL);
        if components.is_empty() {
            return;
        }
        components.iter_mut().for_each(|nodes| nodes.sort_unstable());
        components.sort_unstable();
        let whole = self.parts(Edge::ALL, &components);
        let [writes, data, timed_writes] = [
            &[Edge::WriteWrite][..],
            &[Edge::WriteWrite, Edge::WriteRead],
            &[Edge::WriteWrite, Edge::RealTime],
        ]
        .map(|kinds| (kinds, OnceCell::new()));
        for nodes in &components {
            let mut report = |kind, (kinds, parts): &(&'static [Edge], OnceCell<Parts>)| {
                let parts = parts.get_or_init(|| self.parts(kinds, &self.components(kinds)));
                let cyclic = nodes.iter().any(|node| parts.of_node[node.index()].is_some());
                if cyclic {
                    visit(CyclicComponent { kind, nodes, parts });
                }
                cyclic
            };
            if report(Kind::WriteCycle, &writes) {
                continue;
            }
            let named =
                [report(Kind::DependencyCycle, &data), report(Kind::RealTimeWriteCycle, &timed_writes)];
            if named == [false, false] {
                visit(CyclicComponent { kind: Kind::RealTimeDependencyCycle, nodes, parts: &whole });
            }
        }
    }

    /// Kosaraju's algorithm, because petgraph's Tarjan recurses, and a long cycle would overflow the stack.
    fn components(&self, kinds: &[Edge]) -> Vec<Vec<NodeIndex>> {
        let mut components =
            kosaraju_scc(&EdgeFiltered::from_fn(&self.graph, |edge| kinds.contains(edge.weight())));
        components.retain(|nodes| nodes.len() > 1);
        components
    }

    fn parts(&self, kinds: &'static [Edge], components: &[Vec<NodeIndex>]) -> Parts {
        let mut of_node = vec![None; self.graph.node_count()];
        for (part, nodes) in (0..).zip(components) {
            nodes.iter().for_each(|node| of_node[node.index()] = Some(part));
        }
        Parts { kinds, of_node }
    }
}
