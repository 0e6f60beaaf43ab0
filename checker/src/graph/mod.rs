//! `G0`, `G1c` and their `-realtime` forms: operations that must each come before the other.
//!
//! Every kind of history is searched here, through [`Dependencies`]. Operations are sorted so that real-time edges only
//! go forward. A cycle needs a backward edge, so it lies within a span of operations that backward data edges cover. A
//! graph is built only for each such span, and so not at all for a history without a backward edge.

mod shortest;
mod span_graph;

use std::collections::BTreeMap;

use crate::findings::{Findings, Key, MAX_EXAMPLES};
use crate::{CycleStep, Edge, Example, Kind};
use span_graph::SpanGraph;

/// How many edges the search may follow to find shorter examples than the first ones.
const SEARCH_BUDGET: usize = 1_000_000;

/// What a history shows about the order of its operations. An operation may hold any number of sends and polls.
pub trait Dependencies {
    /// If one operation completed before another was invoked, it must sort first. The more data edges also go forward
    /// in this order, the less there is to search.
    type Op: Copy + Ord;

    /// Visits each write-write and write-read edge, with its source first. Repeats and self-edges do no harm.
    fn data_edges(&self, visit: impl FnMut(Self::Op, Self::Op, Edge));

    fn lifetime(&self, op: Self::Op) -> Lifetime;

    fn name(&self, op: Self::Op) -> String;

    /// Who ran it and what it did.
    fn summary(&self, op: Self::Op) -> String;

    /// One edge in words.
    fn because(&self, from: Self::Op, to: Self::Op, edge: Edge) -> String;
}

/// On any clock. There is a real-time edge wherever one `completed` is below another's `invoked`.
#[derive(Clone, Copy)]
pub struct Lifetime {
    pub invoked: u64,
    /// None unless it is known to have taken effect by then.
    pub completed: Option<u64>,
}

/// Each operation, with the edge to the next.
type Cycle<Op> = Vec<(Op, Edge)>;

/// The strongly connected components of one kind.
struct Components<Op> {
    count: u64,
    /// Shortest first.
    examples: Vec<Cycle<Op>>,
}

/// `excuse` gives the reason why a kind of cycle is permitted, if it is.
pub fn judge<D: Dependencies>(
    history: &D,
    findings: &mut Findings,
    excuse: impl Fn(Kind) -> Option<&'static str>,
) {
    for (kind, Components { count, examples }) in search(history) {
        let explanation = [meaning(kind)].into_iter().chain(excuse(kind)).collect::<Vec<_>>().join(" ");
        let key = Key { permitted: excuse(kind).is_some(), kind, cause: None };
        findings.add_all(
            key,
            count,
            explanation,
            examples.iter().map(|cycle| example(history, cycle)).collect(),
        );
    }
}

fn search<D: Dependencies>(history: &D) -> BTreeMap<Kind, Components<D::Op>> {
    let mut found = BTreeMap::new();
    let mut budget = SEARCH_BUDGET;
    for edges in edges_within(history, &backward_spans(history)) {
        let span = SpanGraph::new(edges, |op| history.lifetime(op));
        span.each_cyclic_component(|component| {
            let known = found.entry(component.kind).or_insert(Components { count: 0, examples: Vec::new() });
            known.count += 1;
            let to_beat = known.examples.get(MAX_EXAMPLES - 1).map_or(usize::MAX, Vec::len);
            if let Some(cycle) = shortest::cycle(&span, &component, to_beat, &mut budget) {
                known
                    .examples
                    .insert(known.examples.partition_point(|kept| kept.len() <= cycle.len()), cycle);
                known.examples.truncate(MAX_EXAMPLES);
            }
        });
    }
    found
}

/// The first and last operation of each span that backward edges cover, in order.
fn backward_spans<D: Dependencies>(history: &D) -> Vec<(D::Op, D::Op)> {
    let mut spans = Vec::new();
    history.data_edges(|from, to, _| {
        if to < from {
            spans.push((to, from));
        }
    });
    spans.sort_unstable();
    spans.dedup_by(|next, merged| {
        let overlaps = next.0 <= merged.1;
        if overlaps {
            merged.1 = merged.1.max(next.1);
        }
        overlaps
    });
    spans
}

type DataEdge<Op> = (Op, Op, Edge);

fn edges_within<D: Dependencies>(history: &D, spans: &[(D::Op, D::Op)]) -> Vec<Vec<DataEdge<D::Op>>> {
    let mut edges = vec![Vec::new(); spans.len()];
    if spans.is_empty() {
        return edges;
    }
    // Edges mostly come grouped by their target, so its span is looked up once for them all.
    let mut latest = None;
    history.data_edges(|from, to, edge| {
        let index = match latest {
            Some((op, index)) if op == to => index,
            _ => latest.insert((to, spans.partition_point(|(_, last)| *last < to))).1,
        };
        let inside = |(first, last): &(D::Op, D::Op)| *first <= from && from <= *last && *first <= to;
        if spans.get(index).is_some_and(inside)
            && from != to
            && edges[index].last() != Some(&(from, to, edge))
        {
            edges[index].push((from, to, edge));
        }
    });
    edges
}

fn meaning(kind: Kind) -> &'static str {
    match kind {
        Kind::WriteCycle => {
            "Transactions' records are interleaved, so that no order of the transactions fits the log."
        }
        Kind::DependencyCycle => {
            "Operations form a dependency cycle through the records that they sent and polled."
        }
        Kind::RealTimeWriteCycle => {
            "A record is in the log before another whose send had completed before its own \
            began."
        }
        _ => "What consumers polled contradicts the order in which the operations ran in real time.",
    }
}

fn example<D: Dependencies>(history: &D, cycle: &Cycle<D::Op>) -> Example {
    let steps = cycle.iter().zip(cycle.iter().cycle().skip(1)).map(|((op, edge), (next, _))| CycleStep {
        operation: history.name(*op),
        summary: history.summary(*op),
        edge: *edge,
        because: history.because(*op, *next, *edge),
    });
    let detail = format!(
        "a cycle of {} operations: each must come before the next, and the last before the first",
        cycle.len()
    );
    Example { detail, cycle: steps.collect(), ..Example::default() }
}
