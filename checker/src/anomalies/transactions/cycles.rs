//! Committed transactions as a dependency graph.
//!
//! Kafka lets the writes of two transactions interleave, so cycles of write-write edges are permitted. A cycle of reads
//! is not. The two kinds are searched separately, so that the first cannot hide the second.

use std::collections::BTreeMap;

use highwater_history::Partition;

use super::TransactionChecker;
use crate::Edge;
use crate::facts::RunFacts;
use crate::facts::markers::TxnOutcome;
use crate::findings::time;
use crate::graph::{Dependencies, Lifetime};

struct Graph<'a> {
    facts: &'a RunFacts,
    edge: Edge,
    /// Each edge, with a partition in which it can be seen.
    edges: BTreeMap<(usize, usize), Partition>,
}

impl TransactionChecker<'_, '_> {
    pub(super) fn cycles(&mut self) {
        let (facts, all) = (self.facts, &self.facts.transactions.all);
        let mut writes = BTreeMap::new();
        for (partition, log) in &facts.logs {
            let committed =
                log.final_records().filter(|(_, it)| self.has_outcome(it.record, TxnOutcome::Committed));
            let writers: Vec<_> =
                committed.filter_map(|(_, stored)| facts.transactions.of(stored.record)).collect();
            writes.extend(
                writers
                    .windows(2)
                    .filter(|pair| pair[0] != pair[1])
                    .map(|pair| ((pair[0], pair[1]), *partition)),
            );
        }
        // A transaction that was committed too early is reported separately.
        let is_whole = |index: &usize| {
            all[*index].is_acknowledged_commit()
                && !self.broken.contains(index)
                && !self.excused.contains(index)
        };
        let reads = (0..all.len()).filter(is_whole).flat_map(|reader| {
            let read = all[reader]
                .read_from
                .iter()
                .filter(move |(writer, _)| **writer != reader && is_whole(writer));
            read.map(move |(writer, record)| ((*writer, reader), facts.records[*record].partition))
        });
        for (edge, edges) in [(Edge::WriteWrite, writes), (Edge::WriteRead, reads.collect())] {
            self.judge.report_cycles(&Graph { facts, edge, edges }, true);
        }
    }
}

impl Dependencies for Graph<'_> {
    /// An index into `Transactions::all`.
    type Op = usize;

    fn data_edges(&self, mut visit: impl FnMut(usize, usize, Edge)) {
        self.edges.keys().for_each(|(from, to)| visit(*from, *to, self.edge));
    }

    /// Real-time order is checked for each record, in `anomalies::cycles`.
    fn lifetime(&self, op: usize) -> Lifetime {
        Lifetime { invoked: self.facts.transactions.all[op].began, completed: None }
    }

    fn name(&self, op: usize) -> String {
        format!("transaction {}", op + 1)
    }

    fn summary(&self, op: usize) -> String {
        let transaction = &self.facts.transactions.all[op];
        format!(
            "producer {} began it at {}, and sent {} records",
            transaction.client,
            time(transaction.began),
            transaction.records.len()
        )
    }

    fn because(&self, from: usize, to: usize, edge: Edge) -> String {
        let (first, second, partition) = (self.name(from), self.name(to), self.edges[&(from, to)]);
        match edge {
            Edge::WriteRead => format!("{second} read what {first} wrote to partition {partition}"),
            _ => format!("a record of {first} comes just before one of {second} in partition {partition}"),
        }
    }
}
