//! Which brokers held one log, over time.

use std::collections::BTreeSet;

use highwater_history::{NodeId, PartitionState, Stamp};

use super::leadership::SEARCH_LIMIT;

struct Assignment {
    not_before: Stamp,
    seen_at: Stamp,
    replicas: BTreeSet<NodeId>,
    /// The replicas that the leader certainly knows of: the original ones, and new ones that have been in the ISR.
    established: BTreeSet<NodeId>,
}

#[derive(Default)]
pub struct Assignments(Vec<Assignment>);

/// The replicas of a log during a period of time.
pub struct Replicas {
    pub at_some_time: BTreeSet<NodeId>,
    pub throughout: BTreeSet<NodeId>,
    /// The smallest number of replicas. Kafka caps `min.insync.replicas` at it.
    pub fewest: u32,
}

impl Assignments {
    pub fn change(&mut self, [not_before, seen_at]: [Stamp; 2], state: &PartitionState) {
        let (last, replicas) = (self.0.last(), BTreeSet::from_iter(state.replicas.iter().copied()));
        let is_established = |node: &NodeId| {
            state.isr.contains(node) || last.is_none_or(|last| last.established.contains(node))
        };
        let established = replicas.iter().copied().filter(is_established).collect();
        if last.is_none_or(|last| (&last.replicas, &last.established) != (&replicas, &established)) {
            self.0.push(Assignment { not_before, seen_at, replicas, established });
        }
    }

    /// The replicas between two times. None if the history does not show them, or they changed too often to search.
    pub fn during(&self, from: Stamp, to: Stamp) -> Option<Replicas> {
        let later = &self.0[self.0.partition_point(|it| it.seen_at <= from).saturating_sub(1)..];
        let possible = &later[..later.partition_point(|it| it.not_before <= to)];
        let (first, others) = possible.split_first().filter(|_| possible.len() <= SEARCH_LIMIT)?;
        let stays = |node: &NodeId| others.iter().all(|it| it.replicas.contains(node));
        Some(Replicas {
            at_some_time: possible.iter().flat_map(|it| &it.replicas).copied().collect(),
            throughout: first.replicas.iter().copied().filter(stays).collect(),
            fewest: possible.iter().map(|it| it.established.len() as u32).min()?,
        })
    }
}
